#!/usr/bin/env bash
# Builds the fuzzer, and runs each target, or those named: run.sh [SECONDS [TARGET...]]
set -euo pipefail
cd "$(dirname "$0")/../.."
source scripts/packages.sh
seconds=${1:-30}
[[ $seconds =~ ^[1-9][0-9]*$ ]] || fail "fuzz takes a whole number of seconds for each target"
mapfile -t known < <(cut -d ' ' -f 1 tests/fuzz/seeds.txt | uniq)
for target in "${@:2}"; do
    [[ " ${known[*]} " == *" $target "* ]] || fail "no target '$target': use ${known[*]}"
done
(($# > 1)) || set -- "$seconds" "${known[@]}"
out=build/fuzz llhttp=build/llhttp/usr/share

# Only these steer the fuzzer. The rest of sley comes from the asan preset's build.
parsers=(
    src/io/{net/addr,stream/{buffer,stream_input,stream_take},demux/{demux,frames,length_prefix}}.c
    src/{inspect/{log,settings},platform/{sim/choose,linux/host/signal_name}}.c
    ext/{dns/src/{answer,platform},redis/src/{reader,value},tls/src/{failure,host,platform}}.c
    ext/web/src/{http1_parser,platform,sha1,ws_{decoder,inbox,key,random,url,utf8}}.c
)

build() {
    local modules=(hiredis libcares openssl) libraries source
    local flags=(-g '-fsanitize=fuzzer,address,undefined' -fno-sanitize-recover=all)
    need_to_build_all clang libclang-rt-dev libhiredis-dev
    tests/fuzz/unpack_llhttp.sh
    [[ -f build/asan/build.ninja ]] || cmake --preset asan -DBUILD_TESTING=OFF >/dev/null
    cmake --build build/asan --target sley-static
    rm -rf "$out/objects"
    mkdir -p "$out/objects"
    for source in "${parsers[@]}" tests/fuzz/*.c "$llhttp"/llhttp/*.c; do
        # llhttp steers the fuzzer too, but its own undefined behaviour is not sley's to find.
        [[ $source == "$llhttp"/* ]] && echo -n "-fno-sanitize=undefined "
        echo "$source -o $out/objects/${source//\//_}.o"
    done | xargs -L 1 -P "$(nproc)" clang -c -std=c11 -O1 -D_GNU_SOURCE "${flags[@]}" \
        -Iinclude -Isrc -Iext/{dns,redis,tls,web}/include -isystem "$llhttp/include/llhttp"
    ! pkg-config --exists liburing || modules+=(liburing)
    read -ra libraries < <(pkg-config --libs "${modules[@]}")
    clang "${flags[@]}" -o "$out/fuzz" "$out"/objects/*.o build/asan/libsley.a "${libraries[@]}"
}

# What earlier runs have added to the corpus is kept.
fuzz() {
    local target=$1 log=$out/$1.log corpus=$out/corpus/$1 name seed count=0
    mkdir -p "$corpus"
    while read -r name seed; do
        ((++count))
        [[ $name != "$target" ]] || printf %b "$seed" >"$corpus/seed-$count"
    done <tests/fuzz/seeds.txt
    if SLEY_FUZZ_TARGET=$target "$out/fuzz" "$corpus" -max_total_time="$seconds" -timeout=20 \
        -max_len=4096 -len_control=20 -malloc_limit_mb=64 -print_funcs=0 \
        -artifact_prefix="$out/$target-" &>"$log"; then
        echo "$target: $(grep '^Done ' "$log")"
    else
        grep -v '^#[0-9]' "$log" | tail -n 60 >&2
        say "to repeat it: SLEY_FUZZ_TARGET=$target $out/fuzz $(grep -o "$out/$target-[a-z].*" "$log")"
        return 1
    fi
}

build
export -f fuzz say
export out seconds
# shellcheck disable=SC2016 # The inner shell expands it.
printf '%s\n' "${@:2}" | xargs -n 1 -P "$(nproc)" bash -c 'fuzz "$0"' || fail "fuzzing found a fault"
