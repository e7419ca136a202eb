#!/usr/bin/env bash
# Runs the tests under gcov, and fails if they leave too much of src/ and ext/*/src unvisited.
set -euo pipefail
cd "$(dirname "$(realpath "$0")")/.."
source scripts/packages.sh

least_lines=95
least_branches=85
out=build/coverage
# Unoptimised code that counts atomically is several times slower, most of all between threads.
export SLEY_TEST_SLOWDOWN=${SLEY_TEST_SLOWDOWN:-5}

need_to_test gcovr
say "building in $out"
cmake --preset coverage -DBUILD_TESTING=ON -DSLEY_REQUIRE_ALL=ON >/dev/null
cmake --build "$out"
find "$out" -name '*.gcda' -delete
tests=passed
ctest --test-dir "$out" --parallel "$(nproc)" --output-on-failure --no-tests=error "$@" ||
    tests=failed

rm -rf "$out/html"
mkdir "$out/html"
goals=met
# The failing side of an assert is the only thing left out: no correct run takes it.
gcovr "$out" --root . --filter src/ --filter 'ext/[^/]+/src/' -j "$(nproc)" \
    --exclude-branches-by-pattern '\s*assert\(.*' \
    --html-details "$out/html/index.html" --csv "$out/files.csv" --print-summary \
    --fail-under-line "$least_lines" --fail-under-branch "$least_branches" >"$out/totals.txt" ||
    goals=missed

printf '\n%-32s %12s %15s\n' "Worst files" "Missed lines" "Missed branches"
awk -F, 'NR > 1 { printf "%-32s %12d %15d\n", $1, $2 - $3, $5 - $6 }' "$out/files.csv" |
    sort -k3,3nr -k2,2nr | sed -n 1,15p
echo
cat "$out/totals.txt"
say "each file is shown in $out/html/index.html"
[[ $tests == passed ]] || fail "some tests failed; they are named above"
[[ $goals == met ]] || fail "the goals are $least_lines% of lines and $least_branches% of branches"
