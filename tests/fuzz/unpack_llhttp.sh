#!/usr/bin/env bash
# Unpacks llhttp's source into build/llhttp. Installing Debian's package would bring Node.js along.
set -euo pipefail
cd "$(dirname "$0")/../.."
source scripts/packages.sh
source scripts/debian.sh

skip() { fail "llhttp cannot be unpacked: $*"; }

mkdir -p build
in_debian "$PWD/build/llhttp" "$(dpkg --print-architecture)" unpack node-llhttp
