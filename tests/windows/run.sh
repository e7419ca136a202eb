#!/usr/bin/env bash
# Cross-builds for Windows, and runs the tests or the demo under Wine. ./dev windows calls it.
set -euo pipefail
root=$(realpath "$(dirname "$(realpath "$0")")/../..")
source "$root/scripts/packages.sh"
cd "$root"
out=build/windows
libraries=some

# build TARGET...
build() {
    scripts/windows/tools.sh "$SLEY_WINDOWS_TOOLS" "$libraries"
    say "building in $out"
    cmake --preset windows >/dev/null
    cmake --build "$out" --target "$@"
}

# The tests of the libraries talk to programs for Linux.
need_servers() {
    need openssl curl
    scripts/unpack_servers.sh "${SLEY_SERVERS:-build/servers}"
}

run_tests() { ctest --preset windows --parallel "$(($(nproc) + 1))" "$@"; }

case ${1:-} in
demo)
    (($# == 1)) || fail "demo takes no arguments"
    build aggregator
    say "running $out/examples/aggregator.exe under Wine"
    scripts/windows/wine.sh "$SLEY_WINDOWS_TOOLS" "$out/examples/aggregator.exe"
    ;;
'')
    libraries=all
    need_servers
    build all
    run_tests || status=$?
    python3 -B tests/windows/share.py "$out" "$SLEY_WINDOWS_TOOLS/cmocka/include"
    exit "${status:-0}"
    ;;
-*) fail "name the test programs to run, such as tcp and udp, or none for all" ;;
*)
    names="$*"
    [[ ! $names =~ dns|pg|simulated ]] || libraries=all
    [[ ! $names =~ dns|http|pg|redis|tls|web ]] || need_servers
    build "${@/%/_test}"
    run_tests --tests-regex "^(${names// /|})(\.iocp)?$"
    ;;
esac
