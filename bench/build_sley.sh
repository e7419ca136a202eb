#!/usr/bin/env bash
# Builds sley's shapes and one meter into PROGRAM, against the library installed in PREFIX.
set -euo pipefail
usage="usage: build_sley.sh PREFIX PROGRAM METER"
prefix=$(realpath "${1:?$usage}") program=${2:?$usage} meter=${3:?$usage}
here=$(dirname "$0")
borrowed=("$here/../examples/aggregator/server.c" "$here/../tests/sim/aggregator_trial.c")

if [[ -x $program && -z $(find "$here" "${borrowed[@]%/*}" "$prefix/include" -type f \
    \( -name '*.[ch]' -o -name '*.[ch]pp' -o -name '*.sh' \) -newer "$program") ]]; then
    exit
fi
"${CC:-cc}" -std=c11 -O2 -g -DNDEBUG -D_GNU_SOURCE -Wall -Wextra -fstack-clash-protection -r \
    -o "$program.o" "$meter" "$here"/sley/*.c "${borrowed[@]}" -I"$prefix/include"
# --with puts another build under the program, through LD_LIBRARY_PATH, to which a run path yields.
# An older build lacks the newer calls. They are weak, so that only the rows which use them fail.
objcopy --wildcard --weaken-symbol='sley_*' "$program.o"
link=(-pthread "$program.o" -L"$prefix/lib" '-Wl,--no-as-needed' -lsley-dns -lsley-http -lsley-pg
    -lsley-redis -lsley-web -lsley-tls -lsley "-Wl,--enable-new-dtags,-rpath,$prefix/lib")
"${CC:-cc}" -o "$program" "${link[@]}"
# The coroutines are in a program of their own. The counts of bench/check have no use for it.
if [[ $meter == */meter.c ]]; then
    "${CXX:-c++}" -std=c++20 -O2 -g -DNDEBUG -Wall -Wextra -fstack-clash-protection \
        -o "$program-cpp" "$here/sley/coroutines.cpp" -I"$prefix/include" "${link[@]}"
fi
