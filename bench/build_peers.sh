#!/usr/bin/env bash
# Builds the peers and the load generators into FOLDER/bin, skipping those that are up to date.
set -euo pipefail
mkdir -p "${1:?usage: build_peers.sh FOLDER}/bin"
out=$(realpath "$1")
prefix=$out/env common=$out/common
cd "$(dirname "$0")"
source ../scripts/packages.sh
includes=(-I. -isystem "$prefix/include" -isystem "$common/include")

# Debian's versions of these are years old, which would flatter sley.
conda_packages=(asio=1.36 go-nocgo=1.26 libboost-devel=1.91 liburing=2.14 libuv=1.52)
# Apart, because ./dev builds sley's extensions against these libraries too, and against no others.
common_packages=(libcurl=8.23 libhiredis=1.3 nginx=1.31 openssl=3.6 zlib=1.3)

# compile TARGET SOURCE FLAG...
compile() {
    local target=$1 source=$2 compiler=(gcc -std=gnu11)
    [[ $source == *.c ]] || compiler=(g++ -std=c++20)
    "${compiler[@]}" -O2 -DNDEBUG -Wall -pthread "${includes[@]}" "$source" -o "$target" \
        -L"$prefix/lib" -L"$common/lib" -Wl,-rpath,"$prefix/lib:$common/lib" "${@:3}"
}

copy() { cp "$2" "$1"; }

compile_go() {
    CGO_ENABLED=0 GOCACHE=$out/go-cache "$prefix/bin/go" build -o "$1" "$2"/*.go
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
    local target=$out/bin/$1 builder=$2 source=$3 inputs=("$3") digest
    if [[ $builder == compile ]]; then
        read -ra inputs <<<"$(gcc -MM -MG -MT '' "${includes[@]}" "$source" meter.c |
            tr -s ':\\\n' ' ')"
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

exec 9>"$out/bin/lock"
flock 9
need gcc g++ libc6-dev cargo libevent-dev libpq-dev libst-dev librust-tokio-dev
install_conda_packages "$prefix" "${conda_packages[@]}"
install_conda_packages "$common" "${common_packages[@]}"

# peer NAME SOURCE FLAG...: a program in C or C++, with the meter.
peer() { program "$1" compile "peers/$2" meter.c "${@:3}"; }

program load-echo compile load/echo.c -luring -lssl -lcrypto
program load-web compile load/web.c -luring -O3 # -O3 compares answers with vectors.
program load-tail compile load/tail.c -luring -lm
for name in accept aggregator calls idle overload proxy; do
    program "load-$name" compile "load/$name.c"
done
asio_flags=(-Wno-mismatched-new-delete -Wno-subobject-linkage -lssl -lcrypto)
peer raw-epoll raw_epoll.c
peer raw-uring raw_uring.c -luring
peer raw-calls raw_calls.c
peer libuv libuv.c -luv
peer libevent libevent.c -l:libevent_pthreads.a -l:libevent_core.a
peer pthreads pthreads.c
peer curl curl.c -lcurl
peer hiredis hiredis.c -lhiredis -luv
peer libpq libpq.c -lpq
peer st st.c -l:libst.a -Wl,-z,noexecstack
peer fiber fiber.cpp -lboost_fiber -lboost_context
program nginx copy peers/nginx.sh
program go compile_go peers/go
program tokio compile_tokio peers/tokio
peer asio asio.cpp "${asio_flags[@]}"
peer asio-uring asio.cpp "${asio_flags[@]}" -DASIO_HAS_IO_URING -DASIO_DISABLE_EPOLL -luring
