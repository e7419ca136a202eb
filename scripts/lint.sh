#!/usr/bin/env bash
# Runs every linter over the paths given, or over the whole project, and fails if any objects.
set -euo pipefail
root=$(dirname "$(dirname "$(realpath "$0")")")
source "$root/scripts/packages.sh"

paths=()
for path in "${@:-$root}"; do
    paths+=("$(realpath -e --relative-to="$root" "$path")")
done
cd "$root"
need_to_lint
mapfile -t files < <(find "${paths[@]}" \( -path ./build -o -name .git -o -name '.*cache' \) \
    -prune -o -type f -print | sed 's|^\./||' | sort)
failed=()
[[ " ${files[*]} " != *" tests/fuzz/http.c "* ]] || tests/fuzz/unpack_llhttp.sh

# check NAME PATTERN EXCEPT COMMAND...: gives COMMAND the files that match PATTERN and not EXCEPT.
check() {
    local name=$1 pattern=$2 except=${3:-^$} file chosen=()
    for file in "${files[@]}"; do
        [[ $file =~ $pattern && ! $file =~ $except ]] && chosen+=("$file")
    done
    ((${#chosen[@]})) || return 0
    say "$name: ${#chosen[@]} files"
    "${@:4}" "${chosen[@]}" || failed+=("$name")
}

# tidy STANDARD FILE...: for the system whose flags are in `system`.
tidy() {
    local folder flags=("$1" -Wall -Wextra -Wconversion -Werror "${system[@]}")
    shift
    flags+=('-DSLEY_TEST_SUPPORT=""' '-DSLEY_SERVERS=""' '-DPLUG_IN=""')
    flags+=(-isystem "$(pkg-config --variable=includedir libpq)")
    flags+=(-isystem build/llhttp/usr/share/include/llhttp)
    for folder in $(pkg-config --cflags-only-I glib-2.0); do
        flags+=(-isystem "${folder#-I}")
    done
    for folder in include src tests ext/*/include; do
        flags+=("-I$folder")
    done
    # Without carets the compiler does not count the warnings that it hid in system headers.
    printf '%s\0' "$@" | xargs -0 -P "$(nproc)" -I{} \
        clang-tidy --quiet --checks="${checks_off:-}" {} -- "${flags[@]}" -fno-caret-diagnostics
}

# Protocol text must read the same in every locale.
no_locale() {
    local classes='is(alpha|alnum|space|upper|lower|print|graph|punct|cntrl|blank)|to(lower|upper)'
    ! grep -HnE "\\b(strn?casecmp|strcasestr|$classes|strto(d|f|ld)|atof|str[fp]time)\\([^)]" "$@"
}

# Only src/platform, and one file named platform.* for each other part, asks which system it is on.
no_system() { ! grep -HnwE '_WIN(32|64)|__(linux|unix|MINGW32|MINGW64)__|_MSC_VER' "$@"; }

check system '^(src|include|ext|examples|tests)/.*\.(c|h|cpp|hpp)$' '^src/platform/|/platform\.[ch]$' no_system
check locale '^(src|ext)/.*\.[ch]$' '/tests/' no_locale
check clang-format '\.(c|h|cpp|hpp)$' '' clang-format --dry-run --Werror
check layers '^src/' '' python3 scripts/check_layers.py
check flake8 '\.py$' '' flake8
check mypy '\.py$' '^tests/|_test\.py$' mypy
check shellcheck '\.sh$|^dev$|^\.ci/run$' '' shellcheck
# The peers' libraries are installed for the benchmarks alone, so their headers may be absent.
system=(-D_GNU_SOURCE -DSLEY_HAVE_URING -Itests/support/linux)
check clang-tidy '\.c$' '^bench/peers/|[/_]windows[/.]' tidy -std=c11
# clang 14's analyser does not see a coroutine's promise being constructed, and calls it garbage.
checks_off='-clang-analyzer-*' check clang-tidy-c++ '\.cpp$' '^bench/peers/' tidy -std=c++20
# cmocka's header is the same for every system. As in the tests' build, sys/syscall.h is empty.
install -D -m 644 /dev/null build/lint/sys/syscall.h
system=(--target=x86_64-w64-windows-gnu --sysroot="$SLEY_WINDOWS_TOOLS/mingw/x86_64-w64-mingw32/sysroot/usr"
    -Ibuild/lint -idirafter /usr/include -D_WIN32_WINNT=0x0A00 -DNO{GDI,USER,SERVICE} -D__X86INTRIN_H -Wno-sign-{conversion,compare})
# windows.h pastes a lower-case suffix on its numbers, and abort() calls its handler directly.
checks_off=-readability-uppercase-literal-suffix,-bugprone-signal-handler
check clang-tidy-windows '[/_]windows(/.*)?\.c$' '' tidy -std=c11

((${#failed[@]} == 0)) || fail "findings from: ${failed[*]}"
