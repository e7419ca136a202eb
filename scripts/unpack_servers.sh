#!/usr/bin/env bash
# Unpacks Debian's servers into FOLDER for the tests, so that none is installed as a service.
set -euo pipefail
folder=$(realpath -m "${1:?usage: unpack_servers.sh FOLDER}")
source "$(dirname "$(realpath "$0")")/packages.sh"

[[ -d $folder/usr ]] && exit
if ! command -v apt-get >/dev/null; then
    say "without apt, the tests use nginx, redis-server, dnsmasq and postgres from PATH"
    exit
fi

mkdir -p "$folder"
work=$(mktemp -d "$folder/download.XXXXXX")
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p lists/partial cache
# Lists of its own, since the system's may be stale and only root can renew them.
apt=(-qq -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work/cache" -o Debug::NoLocking=1
    -o "APT::Sandbox::User=$(id -un)" --no-install-recommends)

say "unpacking the servers that the tests start into $folder"
# One unreachable source fails the update, though the others may have all that is wanted.
apt-get "${apt[@]}" update || true
postgresql=$(apt-cache "${apt[@]:0:5}" depends postgresql | grep -oP 'Depends: \Kpostgresql-\d+')
servers=(nginx redis-server redis-tools dnsmasq-base "$postgresql")
# The shared libraries that installing them would add. PostgreSQL runs without its JIT compiler.
mapfile -t libraries < <(apt-get "${apt[@]}" --simulate install "${servers[@]}" |
    awk '$1 == "Inst" && $2 ~ /^(lib|zlib)/ && $2 !~ /-perl$|llvm|z3/ && $3 !~ /^\[/ { print $2 }')
apt-get "${apt[@]}" download "${servers[@]}" "${libraries[@]}"
for package in ./*.deb; do
    dpkg-deb --extract "$package" root
done
if [[ -d root/lib ]]; then
    cp -a root/lib root/usr/
fi
mv root/usr "$folder/usr"
