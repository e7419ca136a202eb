#!/usr/bin/env bash
# Runs ten million random programs, or as many as are asked for, in a release build.
set -euo pipefail
cd "$(dirname "$(realpath "$0")")/../.."
source scripts/packages.sh

count=${1:-10000000}
count=${count//[,_]/}
[[ $# -le 1 && $count =~ ^[1-9][0-9]{0,14}$ ]] || fail "give one count, such as 100000"
need_to_build libcmocka-dev python3
say "building in build/release"
cmake --preset release -DBUILD_TESTING=ON >/dev/null
cmake --build build/release --target programs_test
SLEY_PROGRAMS=$count exec build/release/tests/programs/programs_test
