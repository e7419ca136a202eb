#!/usr/bin/env bash
# Builds sley's shapes and one meter into PROGRAM, against the library installed in PREFIX.
set -euo pipefail
usage="usage: build_sley.sh PREFIX PROGRAM METER"
prefix=$(realpath "${1:?$usage}") program=${2:?$usage} meter=${3:?$usage}
here=$(dirname "$0")
borrowed=("$here"/../examples/{aggregator/server,http_server/{folder,request,server}}.c
    "$here/../tests/sim/aggregator_trial.c")

if [[ -x $program && -z $(find "$here" "${borrowed[@]%/*}" "$prefix/include" -type f \
    \( -name '*.[ch]' -o -name '*.sh' \) -newer "$program") ]]; then
    exit
fi
# A run path yields to LD_LIBRARY_PATH, with which --with puts another build under the program.
"${CC:-cc}" -std=c11 -O2 -g -DNDEBUG -D_GNU_SOURCE -Wall -Wextra -fstack-clash-protection -pthread \
    -o "$program" "$meter" "$here"/sley/*.c "${borrowed[@]}" -I"$prefix/include" -L"$prefix/lib" \
    -lsley-dns -lsley-http -lsley-redis -lsley-tls -lsley -lhttp_parser \
    -Wl,--enable-new-dtags,-rpath,"$prefix/lib"
