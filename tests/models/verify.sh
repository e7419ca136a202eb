#!/usr/bin/env bash
# Verifies each model, or those named, and that it fails without any one of its key steps.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
root=$here/../..
source "$root/scripts/packages.sh"

# Gives the first error that the verifier finds, or nothing after a complete search.
search() {
    WITHOUT=$1 ./pan -n -m100000 -w22 >log || true
    if grep -Eq 'too small|out of memory|MEMLIM' log || ! grep -q 'errors: ' log; then
        fail "the search is incomplete: see $PWD/log"
    fi
    sed -En 's/^pan:1: (assertion violated|invalid end state).*/\1/p' log
    grep -Eq '^pan:1: (assertion violated|invalid end state)|errors: 0' log ||
        fail "the model itself is faulty: see $PWD/log"
}

verify() {
    local name=$1 step steps error
    [[ -f $here/$name.pml ]] || fail "there is no model tests/models/$name.pml"
    mkdir -p "$root/build/models/$name"
    cd "$root/build/models/$name"
    cp "$here/$name.pml" "$here/common.inc" .
    spin -a "$name.pml" >&2
    "${CC:-cc}" -w -DSAFETY -DMEMLIM=1024 -o pan pan.c
    error=$(search '')
    [[ -z $error ]] || fail "$name: $error; for the steps, run ./pan -r in $PWD"
    echo "$name: holds in $(awk '/states, stored/ { print $1 }' log) states"
    mapfile -t steps < <(grep -oP 'KEPT\(\K\w+' "$name.pml" | sort -u)
    ((${#steps[@]})) || fail "$name has no key step"
    for step in "${steps[@]}"; do
        error=$(search "$step")
        [[ $error ]] || fail "$name still holds without its key step $step"
        echo "    without $step: $error"
    done
}

shopt -s inherit_errexit
need gcc libc6-dev spin
models=("$@")
((${#models[@]})) || models=("$here"/*.pml)
for model in "${models[@]}"; do
    verify "$(basename "$model" .pml)"
done
