#!/usr/bin/env bash
# Installs the packages in FOLDER with apt, in a bare tree of Debian 12, and builds programs there.
set -euo pipefail
root=$(realpath "$(dirname "$0")/../..")
source "$root/scripts/packages.sh"
source "$root/scripts/debian.sh"
folder=$(realpath "${1:?usage: with_apt.sh FOLDER}")
need mmdebstrap

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"
cp "$folder"/*.deb "$root"/tests/install/{user.c,in_bare_tree.sh} "$work"
mirror=$(debian_mirror)
[[ $mirror ]] || fail "apt has no source of Debian 12"

say "with apt, in a bare tree"
# shellcheck disable=SC2016 # mmdebstrap gives each hook the tree as $1.
mmdebstrap --quiet --variant=apt --skip=cleanup/apt --dpkgopt=force-unsafe-io \
    --customize-hook='mkdir "$1/user"' --customize-hook="sync-in $work /user" \
    --customize-hook='chroot "$1" env -i PATH=/usr/sbin:/usr/bin bash /user/in_bare_tree.sh' \
    bookworm /dev/null "deb $mirror bookworm main"
