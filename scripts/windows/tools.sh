#!/usr/bin/env bash
# Installs into FOLDER what building and testing for Windows takes: MinGW, Wine, cmocka, and the
# libraries that those in ext/ depend on. c-ares and libpq take minutes to build, so they are
# installed only if `all` follows FOLDER.
set -euo pipefail
tools=$(realpath -m "${1:?usage: tools.sh FOLDER [all]}")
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

# cross_build NAME PART OPTION...: builds ./NAME with CMake, and installs its folder PART into ./root.
cross_build() {
    cmake -S "$1" -B "$1/build" -G Ninja --toolchain "$root/cmake/mingw-clang.cmake" \
        -DSLEY_WINDOWS_TOOLS="$tools" -DCMAKE_C_FLAGS='-w -O1' -DCMAKE_INSTALL_PREFIX="$tools/$1" \
        "${@:3}" >/dev/null
    cmake --build "$1/build" >/dev/null
    cmake --install "$1/build/$2" --prefix root >/dev/null
}

# conda-forge has no nghttp2 for Windows.
build_nghttp2() {
    unpack_source nghttp2
    cross_build nghttp2 lib -DENABLE_LIB_ONLY=ON -DENABLE_STATIC_LIB=ON -DENABLE_SHARED_LIB=OFF \
        -DENABLE_DOC=OFF
    # Otherwise the header declares the calls as those of a DLL.
    sed -i '1i #define NGHTTP2_STATICLIB' root/include/nghttp2/nghttp2.h
}

build_c_ares() {
    unpack_source c-ares
    cross_build c-ares . -DCARES_STATIC=ON -DCARES_SHARED=OFF -DCARES_BUILD_TOOLS=OFF
    sed -i '1i #define CARES_STATICLIB' root/include/ares.h
}

# From version 17, libpq cancels a statement without a thread.
build_libpq() {
    local gcc=("$tools"/mingw/lib/gcc/x86_64-w64-mingw32/*) name
    local compiler="clang --target=x86_64-w64-windows-gnu --sysroot=$tools/mingw/x86_64-w64-mingw32/sysroot/usr"
    unpack_source postgresql-17
    for name in crypto ssl; do # The linker looks for MinGW's names.
        ln -s "$tools/libraries/Library/lib/lib$name.lib" "lib$name.dll.a"
    done
    (cd postgresql-17 && ./configure --quiet --host=x86_64-w64-mingw32 --prefix="$tools/libpq" \
        --without-icu --without-readline --without-zlib --with-ssl=openssl \
        --with-includes="$tools/libraries/Library/include" --with-libraries="$OLDPWD" \
        CC="$compiler" CFLAGS='-O1 -Qunused-arguments' LDFLAGS="-fuse-ld=lld -L${gcc[0]}" AR=llvm-ar)
    make -s -j "$(nproc)" -C postgresql-17/src/interfaces/libpq install prefix="$PWD/root" COPT=-w WIN32RES= >/dev/null
    cp postgresql-17/src/include/{postgres_ext,pg_config_ext}.h root/include
    sed -i "/^Requires/d; s|^prefix=.*|prefix=$tools/libpq|" root/lib/pkgconfig/libpq.pc
}

need clang lld llvm cmake ninja-build patchelf pkg-config python3 xz-utils
mkdir -p "$tools"
SLEY_WINDOWS_TOOLS=$tools need_mingw
release=trixie in_debian "$tools/wine" amd64 unpack_wine
in_debian "$tools/cmocka" amd64 build_cmocka
CONDA_SUBDIR=win-64 CONDA_OVERRIDE_WIN=10 install_conda_packages "$tools/libraries" openssl=3 libcurl=8 zlib=1
# libcurl's DLL finds its own dependencies, whose .pc files name folders of the builder's machine.
sed -i '/^Requires/d; /^Libs:/s/-lcurl .*/-lcurl/' \
    "$tools/libraries/Library/lib/pkgconfig/libcurl.pc"
in_debian "$tools/nghttp2" amd64 build_nghttp2
if [[ ${2:-} == all ]]; then
    need make perl bison flex bzip2
    release=trixie in_debian "$tools/c-ares" amd64 build_c_ares
    release=trixie in_debian "$tools/libpq" amd64 build_libpq
fi
