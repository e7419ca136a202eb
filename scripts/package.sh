#!/usr/bin/env bash
# Makes the source tarball, and from that the Debian packages, in FOLDER.
set -euo pipefail
root=$(dirname "$(dirname "$(realpath "$0")")")
source "$root/scripts/packages.sh"
out=$(realpath -m "${1:-$root/build/packages}")

need_to_build_all dpkg-dev file
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
configure=(cmake -G Ninja -DBUILD_TESTING=OFF -DSLEY_EXAMPLES=OFF --log-level=WARNING)

"${configure[@]}" -S "$root" -B "$work/source" >/dev/null
cpack --config "$work/source/CPackSourceConfig.cmake" -B "$work" >/dev/null
tar -C "$work" -xf "$work"/sley-*.tar.gz --transform 's|^[^/]*|unpacked|'

"$work/unpacked/scripts/reference.sh" "$work/reference"
"${configure[@]}" -S "$work/unpacked" -B "$work/binary" -DCMAKE_INSTALL_PREFIX=/usr \
    -DSLEY_REQUIRE_ALL=ON -DSLEY_REFERENCE="$work/reference" >/dev/null
cmake --build "$work/binary"
cpack --config "$work/binary/CPackConfig.cmake" -B "$work" >/dev/null

mkdir -p "$out"
for package in "$work"/*.{tar.gz,deb}; do
    mv "$package" "$out"
    say "wrote $out/${package##*/}"
done
