#!/usr/bin/env bash
# Installs the build in BUILD_DIR outside the checkout, and uses it in each way that a user can.
set -euo pipefail
build=$(realpath "${1:?usage: run.sh BUILD_DIR}")
root=$(realpath "$(dirname "$0")/../..")
source "$root/scripts/packages.sh"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp "$root"/tests/install/{CMakeLists.txt,user.c,user.cpp} "$work"
cd "$work"

cmake --install "$build" --prefix "$work/first" >/dev/null
mv first prefix # An installed tree can be moved.
library=$(find "$work/prefix" -name libsley.so)
export LD_LIBRARY_PATH=${library%/*} PKG_CONFIG_PATH=${library%/*}/pkgconfig
strict=(-Wall -Wextra -Wconversion -Werror)
read -ra cflags < <(pkg-config --cflags sley)
read -ra shared < <(pkg-config --cflags --libs sley)
read -ra static < <(pkg-config --cflags --libs --static sley)

# expect PROGRAM shared|static OUTPUT
expect() {
    local output linked=static
    [[ $(readelf --dynamic "$1") == *'[libsley.so.0]'* ]] && linked=shared
    [[ $linked == "$2" ]] || fail "$1 is linked to the $linked library"
    [[ $(readelf -lW "$1" | grep GNU_STACK) == *' RW '* ]] || fail "$1 has an executable stack"
    output=$(timeout 30 "$1") || fail "$1 failed: $output"
    [[ $output == "$3" ]] || fail "$1 printed '$output' instead of '$3'"
}

# with_cmake FOLDER CMAKE_OPTION...
with_cmake() {
    CFLAGS='' CXX=false cmake -G Ninja -S . -B "$1" -DCMAKE_EXPORT_COMPILE_COMMANDS=ON "${@:2}" >/dev/null
    cmake --build "$1"
    expect "$1/shared" shared hello
    expect "$1/static" static hello
    [[ $(grep -c 'command.*-fstack-clash-protection.*user\.c' "$1/compile_commands.json") == 2 ]] ||
        fail "CMake does not pass stack probes on to users"
}

# readme_block LANGUAGE: the first fenced block of that language.
readme_block() { sed -n "/^\`\`\`$1\$/,/^\`\`\`\$/{/^\`\`\`\$/q;/^\`\`\`/!p}" "$root/README.md"; }

say "the shared library exports what the headers declare, and nothing else"
cat prefix/include/sley/*.h | cc -fpreprocessed -dD -E -P -w - | tr '\n' ' ' |
    grep -oP '(?<!#define )SLEY_API [^;]*?\K\bsley_\w+(?=\()' | sort -u >declared
nm -D --defined-only "${library%.so}"*.so |
    awk 'NF == 3 && $2 != "A" { sub(/@.*/, "", $3); print $3 }' | sort >exported
diff declared exported || fail "< is declared but not exported, > is exported but not declared"

say "the static library has only names of sley's"
if nm -g --defined-only "${library%.so}"*.a 2>/dev/null | grep -E '^\S+ \w ' | grep -v ' sley_'; then
    fail "these names could clash with a user's"
fi

say "each header stands alone, in C and in C++"
for header in prefix/include/sley/*.h; do
    echo "#include <sley/${header##*/}>" >header.c
    cc -std=c11 "${strict[@]}" "${cflags[@]}" -fsyntax-only header.c
    g++ -std=c++17 "${strict[@]}" "${cflags[@]}" -fsyntax-only -x c++ header.c
done

[[ ${cflags[*]} == *-fstack-clash-protection* ]] || fail "pkg-config lacks the stack probes"
for compiler in "gcc -std=c11" "clang -std=c11" "g++ -std=c++17"; do
    say "pkg-config with $compiler"
    read -ra compile <<<"$compiler"
    "${compile[@]}" "${strict[@]}" user.c "${shared[@]}" -o by-pkg-config
    expect ./by-pkg-config shared hello
    "${compile[@]}" "${strict[@]}" -static user.c "${static[@]}" -o by-pkg-config
    expect ./by-pkg-config static hello
done

for compiler in g++ clang++; do
    say "sley.hpp with $compiler"
    "$compiler" -std=c++17 "${strict[@]}" user.cpp "${shared[@]}" -o lambdas
    expect ./lambdas shared hello
    "$compiler" -std=c++17 -static-libstdc++ user.cpp "${shared[@]}" -o lambdas
    expect ./lambdas shared hello
    "$compiler" -std=c++17 -static user.cpp "${static[@]}" -o lambdas
    expect ./lambdas static hello
done
[[ $(readelf --dynamic "$library") != *c++* ]] || fail "the library needs a C++ runtime"

say "find_package"
with_cmake found -DCMAKE_PREFIX_PATH="$work/prefix"

say "as a subproject"
LD_LIBRARY_PATH='' with_cmake nested -DSLEY_SOURCE="$root"

say "the README's program prints what the README says"
readme_block c >readme.c
cc -std=c11 "${strict[@]}" readme.c "${shared[@]}" -o readme
expect ./readme shared "$(readme_block text)"
