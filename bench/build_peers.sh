#!/usr/bin/env bash
# Builds the peers and the load generators into FOLDER, skipping those that are up to date.
# With `wide` after FOLDER, it builds those of the sweep instead.
set -euo pipefail
mkdir -p "${1:?usage: build_peers.sh FOLDER}"
out=$(realpath "$1")
prefix=$out/env common=$out/common
cd "$(dirname "$0")"
source ../scripts/packages.sh
includes=(-I. -isystem "$prefix/include" -isystem "$common/include")

# Debian's versions of these are years old, which would flatter sley.
conda_packages=(asio=1.36 go-nocgo=1.26 libboost-devel=1.91 liburing=2.14 libuv=1.52)
# Apart, because ./dev builds sley's extensions against these libraries too, and against no others.
common_packages=(libcurl=8.23 libhiredis=1.3 nginx=1.31 openssl=3.6)

# compile TARGET SOURCE FLAG...
compile() {
    local target=$1 source=$2 compiler=(gcc -std=gnu11)
    [[ $source == *.c ]] || compiler=(g++ -std=c++20)
    "${compiler[@]}" -O2 -DNDEBUG -Wall -pthread "${includes[@]}" "$source" -o "$target" \
        -L"$prefix/lib" -L"$common/lib" -Wl,-rpath,"$prefix/lib:$common/lib" "${@:3}"
}

copy() { cp "$2" "$1"; }

compile_go() {
    CGO_ENABLED=0 GOCACHE=$out/go-cache "$prefix/bin/go" build -o "$1" "$2"
}

compile_tokio() {
    mkdir -p "$out/tokio-src" # A copy keeps Cargo.lock out of the checkout.
    cp -R "$2/." "$out/tokio-src"
    cargo build --quiet --release --offline --manifest-path "$out/tokio-src/Cargo.toml" \
        --target-dir "$out/tokio-target" \
        --config 'source.crates-io.replace-with="debian"' \
        --config 'source.debian.directory="/usr/share/cargo/registry"'
    cp "$out/tokio-target/release/tokio-peer" "$1"
}

# program NAME BUILDER SOURCE FLAG...
# Staleness goes by contents rather than by times, so that checkouts can share one folder.
program() {
    local target=$out/$1 builder=$2 source=$3 inputs=("$3") digest
    if [[ $builder == compile ]]; then
        read -ra inputs <<<"$(gcc -MM -MG -MT '' "${includes[@]}" "$source" | tr -d ':\\\n')"
    fi
    digest=$({
        echo "$* ${conda_packages[*]} ${common_packages[*]}"
        declare -f "$builder"
        find "${inputs[@]}" -type f -print0 | sort -z | xargs -0 cat
    } | sha256sum)
    [[ -x $target && -f $target.digest && $(<"$target.digest") == "$digest" ]] && return
    say "building $1"
    "$builder" "$target.new" "${@:3}"
    mv "$target.new" "$target"
    echo "$digest" >"$target.digest"
}

exec 9>"$out/lock"
flock 9
need gcc g++ libc6-dev cargo libevent-dev libst-dev librust-tokio-dev
install_conda_packages "$prefix" "${conda_packages[@]}"
install_conda_packages "$common" "${common_packages[@]}"

asio_flags=(-Wno-mismatched-new-delete -Wno-subobject-linkage -lssl -lcrypto)
program load compile load/echo.c -luring -lssl -lcrypto
if [[ ${2:-} == wide ]]; then
    program wide-raw compile wide/peers/raw.c
    program wide-libuv compile wide/peers/libuv.c -lhiredis -luv
    program wide-asio compile wide/peers/asio.cpp "${asio_flags[@]}"
    program wide-go compile_go wide/peers/peer.go
    exit
fi
program tail-load compile load/tail.c -luring -lm
for name in accept aggregator calls idle overload proxy; do
    program "$name-load" compile "load/$name.c"
done
program raw-epoll compile peers/raw_epoll.c
program raw-uring compile peers/raw_uring.c -luring
program raw-calls compile peers/raw_calls.c
program libuv compile peers/libuv.c -luv
program libevent compile peers/libevent.c -l:libevent_pthreads.a -l:libevent_core.a
program pthreads compile peers/pthreads.c
program curl compile peers/curl.c -lcurl
program hiredis compile peers/hiredis.c -lhiredis -luv
program st compile peers/st.c -l:libst.a -Wl,-z,noexecstack
program asio compile peers/asio.cpp "${asio_flags[@]}"
program asio-uring compile peers/asio_uring.cpp "${asio_flags[@]}" -luring
program fiber compile peers/fiber.cpp -lboost_fiber -lboost_context
program nginx copy peers/nginx.sh
program go compile_go peers/peer.go
program tokio compile_tokio peers/tokio
