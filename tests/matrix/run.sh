#!/usr/bin/env bash
# Runs the test programs on other kernels, processors, libraries and build settings.
set -euo pipefail
root=$(realpath "$(dirname "$(realpath "$0")")/../..")
cd "$root"
source scripts/packages.sh
source scripts/debian.sh
source tests/matrix/machine.sh
export SLEY_SERVERS=${SLEY_SERVERS:-$root/build/servers}
unpacked=$root/build/debian

configurations=(linux-6.1 aarch64 musl no-liburing lto hardened seccomp newest)

# Ends this configuration, and gives the table the reason.
skip() {
    echo "$*" >"$out/skipped"
    exit 1
}

need_x86_64() { [[ $(uname -m) == x86_64 ]] || skip "it needs an x86-64 host"; }

# build PRESET CMAKE_OPTION...
build() {
    cmake --preset "$1" -B "$out" -DBUILD_TESTING=ON -DSLEY_EXAMPLES=OFF "${@:2}" >"$out/configured"
    cmake --build "$out" ${programs[@]:+--target} "${programs[@]/%/_test}"
}

# build_all PRESET CMAKE_OPTION...: for this machine, with every optional library.
build_all() {
    # shellcheck disable=SC2119 # No further package.
    need_to_test
    build "$@" -DSLEY_REQUIRE_ALL=ON
}

# build_against PREFIX PRESET CMAKE_OPTION...: with no library of this machine's, and no C++.
build_against() {
    build "${@:2}" -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_CXX_COMPILER=NO \
        -DCMAKE_DISABLE_FIND_PACKAGE_PkgConfig=ON \
        -DCMAKE_FIND_ROOT_PATH="$1" -DCMAKE_FIND_ROOT_PATH_MODE_{INCLUDE,LIBRARY}=ONLY
}

# suite [COMMAND...]: COMMAND runs ctest. Scripts are left out, and all simulated seeds but one.
suite() {
    local names=${programs[*]:-.*}
    "$@" ctest --test-dir "$out" --parallel "${CTEST_PARALLEL_LEVEL:-$(nproc)}" --no-tests=error \
        --output-on-failure --output-junit "$out/results.xml" --test-output-size-passed 1000000 \
        --tests-regex "^(${names// /|})(\.|$)" \
        --exclude-regex '^(api|trace|gdb|valgrind|cpp_headers)\.|\.sim\.([2-9]|[0-9][0-9]+)$'
}

run_linux-6.1() {
    need_x86_64
    need qemu-system-x86 e2fsprogs
    in_debian "$unpacked/kernel" amd64 unpack_kernel
    export SLEY_TEST_SLOWDOWN=4 CTEST_PARALLEL_LEVEL=1
    build_all debug
    suite in_machine "$unpacked/kernel" "$out" env SLEY_TEST_SLOWDOWN=$SLEY_TEST_SLOWDOWN
}

run_aarch64() {
    need_x86_64
    need_to_build gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user python3
    in_debian "$unpacked/arm64" arm64 unpack libcmocka{0,-dev} liburing{2,-dev}
    export SLEY_TEST_SLOWDOWN=4 SLEY_TEST_EMULATOR=qemu-aarch64
    # Return addresses are signed, as newer systems have it, with a cipher that is quick to emulate.
    export QEMU_LD_PREFIX=/usr/aarch64-linux-gnu QEMU_CPU=max,pauth-impdef=on
    build_against "$unpacked/arm64" debug -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
        -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc -DCMAKE_CROSSCOMPILING_EMULATOR=qemu-aarch64 \
        -DCMAKE_C_FLAGS=-mbranch-protection=standard
    suite
}

make_musl_libraries() {
    local prefix=$PWD/root
    mkdir root/{include,lib}
    ln -s /usr/include/{linux,asm-generic,x86_64-linux-gnu/asm} root/include/
    unpack_source cmocka
    unpack_source liburing
    CC=musl-gcc cmake -S cmocka -B cmocka/out -G Ninja -DCMAKE_INSTALL_PREFIX="$prefix" \
        -DCMAKE_INSTALL_LIBDIR=lib -DWITH_EXAMPLES=OFF
    cmake --build cmocka/out --target install
    (cd liburing && CPATH=$prefix/include ./configure --cc=musl-gcc --prefix="$prefix")
    CPATH=$prefix/include make -C liburing/src install includedir="$prefix/include" \
        libdir="$prefix/lib" libdevdir="$prefix/lib"
    musl-gcc -O2 -fPIC -D_GNU_SOURCE -c "$root/tests/matrix/find_object.c" -o root/lib/find_object.o
} >/dev/null

run_musl() {
    need_x86_64
    need_to_build musl-tools make python3
    in_debian "$unpacked/musl" amd64 make_musl_libraries
    build_against "$unpacked/musl" debug -DCMAKE_SYSTEM_PROCESSOR=x86_64 \
        -DCMAKE_C_COMPILER=musl-gcc -DCMAKE_C_FLAGS="-isystem '$unpacked/musl/include'" \
        -DCMAKE_C_STANDARD_LIBRARIES="'$unpacked/musl/lib/find_object.o' -Wl,--eh-frame-hdr"
    suite
}

run_no-liburing() {
    build_all debug -DSLEY_URING=OFF
    echo "io_uring is left out: this build has no liburing" >>"$out/configured"
    suite
}

run_lto() {
    build_all release -DCMAKE_INTERPROCEDURAL_OPTIMIZATION=ON
    suite
}

run_hardened() {
    local flags="-D_FORTIFY_SOURCE=3 -fstack-protector-strong -fPIE -fcf-protection=full"
    [[ $(uname -m) == aarch64 ]] && flags=${flags/-fcf-protection=full/-mbranch-protection=standard}
    build_all release -DCMAKE_{C,CXX,ASM}_FLAGS="$flags" \
        -DCMAKE_EXE_LINKER_FLAGS="-pie -Wl,-z,relro,-z,now" \
        -DCMAKE_SHARED_LINKER_FLAGS=-Wl,-z,relro,-z,now
    suite
}

run_seccomp() {
    build_all debug
    "${CC:-cc}" -Itests tests/matrix/without_io_uring.c -o "$out/without_io_uring"
    suite "$out/without_io_uring"
}

# The libraries of ext/, on the newest releases of their dependencies. conda-forge's libcurl needs an
# older OpenSSL than sley-tls can have, so OpenSSL has a prefix of its own.
run_newest() {
    local prefixes
    prefixes=$(realpath -m "${SLEY_PEERS:-$root/build/peers}")/newest
    install_conda_packages "$prefixes/clients" libcurl=8.23 libpq=18 c-ares=1.34 zlib=1.3
    install_conda_packages "$prefixes/openssl" openssl=4.0
    export PKG_CONFIG_PATH=$prefixes/openssl/lib/pkgconfig:$prefixes/clients/lib/pkgconfig
    if ((${#programs[@]} == 0)); then
        mapfile -t programs < <(basename --suffix=_test.c ext/*/tests/*_test.c)
        programs+=({cancel,fail}_{dns,http,redis,tls} cancel_pg)
    fi
    build_all debug
    suite
}

chosen=()
while (($#)) && [[ $1 != --only ]]; do
    declare -F "run_$1" >/dev/null || fail "no configuration '$1'; there are: ${configurations[*]}"
    chosen+=("$1")
    shift
done
(($# != 1)) || fail "--only needs the names of test programs, such as: --only task stack"
programs=("${@:2}")

folders=()
for name in "${chosen[@]:-${configurations[@]}}"; do
    out=$root/build/matrix-$name
    folders+=("$out")
    say "$name, at $SECONDS s"
    mkdir -p "$out"
    rm -f "$out"/{configured,results.xml,skipped}
    # The table gives the verdict. Within a condition, a failed step would not end the subshell.
    set +e
    (
        set -e
        "run_$name"
    )
    set -e
done
python3 -B tests/matrix/table.py "${folders[@]}"
