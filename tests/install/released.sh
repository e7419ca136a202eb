#!/usr/bin/env bash
# released.sh PREFIX: programs of the last release keep working with the sley installed in PREFIX.
# Its examples build against the new headers, and their old binaries pass their old tests on the new
# libraries.
set -euo pipefail
root=$(realpath "$(dirname "$0")/../..")
source "$root/scripts/packages.sh"
release=22018ae
prefix=$(realpath "$1")
export SLEY_SERVERS=${SLEY_SERVERS:-$root/build/servers}
cd "$root"
need_to_test git libhiredis-dev libhttp-parser-dev

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work" # The servers that the tests start drop their privileges.
git archive "$release" | tar -x -C "$work"
cd "$work"

say "the examples of $release build against the new headers"
find examples -name '*.c' -print0 | xargs -0 "${CC:-cc}" -std=c11 -D_GNU_SOURCE -fsyntax-only \
    -Wall -Wextra -Wconversion -Werror -I"$prefix/include" \
    -isystem "$(pkg-config --variable=includedir libpq)"

say "building $release"
cmake -G Ninja -B build -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS_DEBUG=-O0 -DCMAKE_SKIP_RPATH=ON \
    -DBUILD_TESTING=OFF -DSLEY_REQUIRE_ALL=ON >/dev/null
cmake --build build >/dev/null

say "every name that $release exports is still there"
names() { nm -D --defined-only "$1"/libsley*.so | awk 'NF == 3 { print $3 }' | sort -u; }
mkdir old
find build -name 'libsley*.so' -exec cp {} old \;
gone=$(comm -23 <(names old) <(names "$prefix/lib"))
[[ -z $gone ]] || fail "these are gone: $gone"

say "its binaries pass its tests on the new libraries"
export LD_LIBRARY_PATH=$prefix/lib SLEY_EXAMPLES=$work/build/examples
[[ $(ldd build/examples/echo) == *"$prefix/lib/libsley.so"* ]] || fail "the old library is in use"
# Some tests are taken from this tree, with its helpers. The old find_the_race test expects a failed
# search to log one line and no dump, and the others fail if a process is stalled for a moment.
replaced=(find_the_race aggregator proxy rpc timers)
for name in "${replaced[@]}"; do
    ln -sf "$root/tests/examples/${name}_test.py" tests/examples
done
realpath -z tests/examples/*_test.py | xargs -0 -n1 -P "$(nproc)" python3 -B
