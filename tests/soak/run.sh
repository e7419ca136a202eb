#!/usr/bin/env bash
# Builds the soak's servers, and soaks them on every back end at once: run.sh [SECONDS]
set -euo pipefail
cd "$(dirname "$0")/../.."
source scripts/packages.sh
seconds=${1:-1200}
[[ $# -le 1 && $seconds =~ ^[1-9][0-9]*$ ]] || fail "soak takes a whole number of seconds"

# SLEY_BUILD may name a build that is configured already.
build=${SLEY_BUILD:-build/soak}
need_to_build_all python3 openssl
[[ -v SLEY_BUILD ]] ||
    cmake --preset release -B "$build" -DBUILD_TESTING=OFF -DSLEY_REQUIRE_ALL=ON >/dev/null
cmake --build "$build" --target soak_servers

runs=()
trap 'kill "${runs[@]}" 2>/dev/null || true' EXIT
for backend in io_uring epoll; do
    SLEY_BACKEND=$backend python3 -B tests/soak/soak.py "$build" "$seconds" &
    runs+=($!)
done
failed=0
for run in "${runs[@]}"; do
    wait "$run" || failed=1
done
runs=()
((!failed)) || fail "the soak failed"
