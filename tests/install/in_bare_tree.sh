#!/usr/bin/env bash
# What with_apt.sh runs in its tree, beside the packages and user.c.
set -euo pipefail
cd /user
export DEBIAN_FRONTEND=noninteractive

fail() {
    echo "error: $*" >&2
    exit 1
}

install() { apt-get install -y --no-install-recommends "$@" &>apt.log || fail "$(<apt.log)"; }
installed() { dpkg-query --show --showformat '${Package}\n'; }

# The core brings no library of the optional ones.
installed >before
install ./libsley0_*.deb
brought=$(installed | grep -vxFf before | xargs)
[[ $brought == "libsley0 liburing2" ]] || fail "libsley0 brings $brought"

install gcc libc6-dev pkg-config ./libsley-dev_*.deb
read -ra flags < <(pkg-config --cflags --libs sley)
cc user.c "${flags[@]}" -o user
[[ $(./user) == hello ]] || fail "the program failed"

# Each optional library is found, and links, with what its own packages bring.
install ./*.deb
for package in libsley-*-dev_*.deb; do
    name=${package#libsley-} name=${name%-dev_*}
    read -ra flags < <(pkg-config --cflags --libs "sley-$name")
    cc -include "sley/$name.h" user.c -Wl,--no-as-needed "${flags[@]}" -o user
    [[ $(./user) == hello && $(ldd user) == *"libsley-$name.so.0 => /"* ]] ||
        fail "the program failed with sley-$name"
    echo "sley-$name is installed, and a program runs with it"
done
