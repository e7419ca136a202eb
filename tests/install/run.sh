#!/usr/bin/env bash
# Makes the packages, and uses each outside the checkout in each way that a user can.
set -euo pipefail
root=$(realpath "$(dirname "$0")/../..")
source "$root/scripts/packages.sh"
need_to_build_all binutils clang g++ git

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
"$root/scripts/package.sh" packages
mkdir user
cp -r "$root"/tests/install/{CMakeLists.txt,user.c,user.cpp} "$root/examples/aggregator" user
cd user

strict=(-Wall -Wextra -Wconversion -Werror)
demo_passed='[1-9][0-9]* successes'

# use PREFIX: pkg-config and the loader find the sley that is installed there.
use() {
    library=$(find "$1" -name libsley.so)
    export LD_LIBRARY_PATH=${library%/*} PKG_CONFIG_PATH=${library%/*}/pkgconfig
    read -ra cflags < <(pkg-config --cflags sley)
    read -ra shared < <(pkg-config --cflags --libs sley)
    read -ra static < <(pkg-config --cflags --libs --static sley)
}

# expect PROGRAM shared|static PATTERN: it is linked so, succeeds, and prints that.
expect() {
    local output linked=static
    [[ $(readelf --dynamic "$1") == *'[libsley.so.0]'* ]] && linked=shared
    [[ $linked == "$2" ]] || fail "$1 is linked to the $linked library"
    [[ $(readelf -lW "$1" | grep GNU_STACK) == *' RW '* ]] || fail "$1 has an executable stack"
    output=$(timeout 60 "$1") || fail "$1 failed: $output"
    [[ $output =~ $3 ]] || fail "$1 printed '$output', which is not '$3'"
}

aggregator_by_pkg_config() {
    cc -std=c11 "${strict[@]}" aggregator/*.c "${shared[@]}" -o shared
    expect ./shared shared "$demo_passed"
    cc -std=c11 "${strict[@]}" -static aggregator/*.c "${static[@]}" -o static
    expect ./static static "$demo_passed"
}

# aggregator_by_cmake FOLDER CMAKE_OPTION...
aggregator_by_cmake() {
    CFLAGS='' CXX=false cmake -G Ninja -S . -B "$1" -DCMAKE_EXPORT_COMPILE_COMMANDS=ON "${@:2}" >/dev/null
    cmake --build "$1" --target shared static
    expect "$1/shared" shared "$demo_passed"
    expect "$1/static" static "$demo_passed"
    local probes='command.*-fstack-clash-protection.*aggregator/main\.c'
    [[ $(grep -c "$probes" "$1/compile_commands.json") == 2 ]] ||
        fail "CMake does not pass stack probes on to users"
}

say "from the source tarball"
tar -C .. -xf ../packages/sley-*.tar.gz
source=$(echo "$work"/sley-*)
cmake -G Ninja -S "$source" -B ../build -DBUILD_TESTING=OFF -DSLEY_EXAMPLES=OFF \
    -DCMAKE_BUILD_TYPE=Debug >/dev/null # The packages are optimised, which takes long.
cmake --build ../build
cmake --install ../build --prefix "$work/first" >/dev/null
mv ../first prefix # An installed tree can be moved.
use "$PWD/prefix"
aggregator_by_pkg_config
aggregator_by_cmake found -DCMAKE_PREFIX_PATH="$PWD/prefix"

say "a plug-in that links the static library cannot be unloaded"
read -ra private < <(pkg-config --libs-only-other --static sley)
cc -shared -fPIC "${cflags[@]}" user.c "${library%.so}.a" "${private[@]}" -o plug-in.so
[[ $(readelf --dynamic plug-in.so) == *NODELETE* ]] || fail "dlclose would unmap sley's handlers"

say "the shared libraries have a soname, and a version on each name"
for each in "${library%.so}"*.so; do
    [[ $(readelf --dynamic "$each") == *"soname: [${each##*/}.0]"* ]] || fail "$each has no soname"
    if nm -D --defined-only "$each" | grep -v 'SLEY_0\.1$'; then
        fail "these names of $each have no version"
    fi
done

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

say "the static libraries keep a program's branch protection, and claim no shadow stack"
ld -r --whole-archive "${library%.so}"*.a -o all.o
[[ $(readelf --notes all.o) =~ feature:\ (IBT|BTI)$'\n'?$ ]] || fail "$(readelf --notes all.o)"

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
    expect ./by-pkg-config shared '^hello$'
    "${compile[@]}" "${strict[@]}" -static user.c "${static[@]}" -o by-pkg-config
    expect ./by-pkg-config static '^hello$'
done

for compiler in g++ clang++; do
    say "sley.hpp with $compiler"
    "$compiler" -std=c++17 "${strict[@]}" user.cpp "${shared[@]}" -o lambdas
    expect ./lambdas shared '^hello$'
    "$compiler" -std=c++17 -static-libstdc++ user.cpp "${shared[@]}" -o lambdas
    expect ./lambdas shared '^hello$'
    "$compiler" -std=c++17 -static user.cpp "${static[@]}" -o lambdas
    expect ./lambdas static '^hello$'
done
[[ $(readelf --dynamic "$library") != *c++* ]] || fail "the library needs a C++ runtime"

say "from the Debian packages"
for package in ../packages/*.deb; do
    [[ $package == *-dev_* ]] || dpkg-deb --extract "$package" debian
done
[[ -z $(find debian -name '*.h' -o -name '*.a') ]] || fail "they hold more than programs need to run"
dpkg-deb --extract ../packages/libsley-dev_*.deb debian
use "$PWD/debian"
aggregator_by_cmake found-debian -DCMAKE_PREFIX_PATH="$PWD/debian/usr"
"$root/tests/install/with_apt.sh" ../packages
while read -r name; do
    [[ -f debian/usr/share/man/man3/$name.3 ]] || fail "$name has no man page"
done <declared

say "from a git URL, through FetchContent"
git=(git -C "$source" -c user.name=sley -c user.email=sley@localhost)
"${git[@]}" init --quiet --initial-branch=main
"${git[@]}" add --all
"${git[@]}" commit --quiet --no-gpg-sign --message=release
unset LD_LIBRARY_PATH PKG_CONFIG_PATH
aggregator_by_cmake fetched -DSLEY_URL="file://$source"
