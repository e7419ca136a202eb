#!/usr/bin/env bash
# Builds the counted program against the library installed in PREFIX, and runs the check.
set -euo pipefail
prefix=${1:?usage: run.sh PREFIX [OPTION...]}
bench=$(dirname "$(dirname "$(realpath "$0")")")
source "$bench/../scripts/packages.sh"

need python3 openssl strace valgrind
"$bench/build_sley.sh" "$prefix" "$prefix/counted" "$bench/check/marks.c"
PYTHONPATH=$bench:$bench/../tests/examples \
    exec python3 -B "$bench/check/counts.py" "$prefix/counted" "${@:2}"
