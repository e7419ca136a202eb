#!/usr/bin/env bash
# Installs into FOLDER what building and testing for Windows takes: MinGW, Wine and cmocka.
set -euo pipefail
tools=$(realpath -m "${1:?usage: tools.sh FOLDER}")
root=$(realpath "$(dirname "$(realpath "$0")")/../..")
source "$root/scripts/packages.sh"
source "$root/scripts/debian.sh"

skip() { fail "$@"; }

# Debian 12's Wine reads a TCP reset as a clean end, so this is Debian 13's, with the C library that
# it was built for. Its programs are pointed at that library, so they need no chroot and no root.
unpack_wine() {
    local program libraries=$tools/wine/usr/lib/x86_64-linux-gnu
    unpack wine wine64 libwine libz-mingw-w64 libc6 libgcc-s1 libunwind8 liblzma5 \
        libgnutls30t64 libp11-kit0 libidn2-0 libunistring5 libtasn1-6 libnettle8t64 libhogweed6t64 \
        libgmp10 libffi8
    for program in root/usr/lib/wine/{wine64,wineserver64}; do
        patchelf --set-interpreter "$libraries/ld-linux-x86-64.so.2" "$program"
        patchelf --force-rpath --set-rpath "$libraries" "$program"
    done
    # Debian's layout assumes that the files are installed in /usr.
    ln -sf wineserver64 root/usr/lib/wine/wineserver
    ln -s . root/usr/share/wine/wine
    cp root/usr/x86_64-w64-mingw32/lib/zlib1.dll root/usr/lib/x86_64-linux-gnu/wine/x86_64-windows/
}

build_cmocka() {
    unpack_source cmocka
    cmake -S cmocka -B cmocka/build -G Ninja --toolchain "$root/cmake/mingw-clang.cmake" \
        -DSLEY_WINDOWS_TOOLS="$tools" -DCMAKE_BUILD_TYPE=Release -DCMAKE_C_FLAGS=-w \
        -DWITH_STATIC_LIB=ON -DWITH_EXAMPLES=OFF >/dev/null
    cmake --build cmocka/build --target cmocka-static >/dev/null
    install -D cmocka/build/src/libcmocka-static.a root/lib/libcmocka.a
    install -D -m 644 cmocka/include/cmocka.h root/include/cmocka.h
}

need clang lld llvm cmake ninja-build patchelf python3 xz-utils
mkdir -p "$tools"
SLEY_WINDOWS_TOOLS=$tools need_mingw
release=trixie in_debian "$tools/wine" amd64 unpack_wine
in_debian "$tools/cmocka" amd64 build_cmocka
