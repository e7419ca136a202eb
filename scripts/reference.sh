#!/usr/bin/env bash
# Makes the reference in FOLDER/html and FOLDER/man, and fails if a public name is undocumented.
set -euo pipefail
root=$(dirname "$(dirname "$(realpath "$0")")")
source "$root/scripts/packages.sh"
SLEY_REFERENCE=$(realpath -m "${1:-$root/build/reference}")
export SLEY_REFERENCE

need doxygen python3
cd "$root"
mkdir -p "$SLEY_REFERENCE"
rm -rf "${SLEY_REFERENCE:?}"/{html,man}
doxygen docs/Doxyfile
# Doxygen also gives a page to each field of a struct, and `size.3` is not sley's to take.
find "$SLEY_REFERENCE/man" -type f ! -iname 'sley*' -delete
say "wrote $SLEY_REFERENCE/html/index.html, and pages for man -M $SLEY_REFERENCE/man"
