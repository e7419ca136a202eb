#!/usr/bin/env bash
# Builds sley's shapes and one meter into PROGRAM, against the library installed in PREFIX.
set -euo pipefail
usage="usage: build_sley.sh PREFIX PROGRAM METER"
prefix=$(realpath "${1:?$usage}") program=${2:?$usage} meter=${3:?$usage}
here=$(dirname "$0")

if [[ -x $program && -z $(find "$here" "$here/../bench.h" "$meter" "$prefix/include" -type f \
    \( -name '*.[ch]' -o -name '*.sh' \) -newer "$program") ]]; then
    exit
fi
"${CC:-cc}" -std=c11 -O2 -g -DNDEBUG -Wall -Wextra -fstack-clash-protection -pthread \
    -o "$program" "$meter" "$here"/sley/*.c -I"$prefix/include" -L"$prefix/lib" \
    -lsley-dns -lsley-http -lsley-redis -lsley-tls -lsley -Wl,-rpath,"$prefix/lib"
