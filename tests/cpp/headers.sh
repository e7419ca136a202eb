#!/usr/bin/env bash
# Compiles every public header with COMPILER, in each version of C++ from 17 on.
set -euo pipefail
compiler=${1:?usage: headers.sh COMPILER}
command -v "$compiler" >/dev/null || exit 77
cd "$(dirname "$0")/../.."
shopt -s nullglob

flags=(-Wall -Wextra -Wconversion -Wshadow -Wpedantic -Werror -fsyntax-only -x c++)
folders=(include ext/*/include)
headers=()
for header in include/sley/*.h* ext/*/include/sley/*.h*; do
    # An extension's header may include that of a library which is not installed.
    if [[ $header == ext/* ]] &&
        ! "$compiler" "${folders[@]/#/-I}" -E -x c++ "$header" >/dev/null; then
        echo "left out: $header"
    else
        headers+=(-include "$header")
    fi
done

for version in -std=c++17 -std=c++20 -std=c++2b '-std=c++20 -fno-exceptions -fno-rtti'; do
    read -ra language <<<"$version"
    echo "$compiler $version"
    "$compiler" "${language[@]}" "${flags[@]}" "${folders[@]/#/-I}" "${headers[@]}" \
        tests/cpp/macros.cpp
done

# Each misuse must be refused for its own reason. One run of the compiler reports them all.
errors=$("$compiler" -std=c++20 "${flags[@]}" -Iinclude tests/cpp/misuses.txt 2>&1 || true)
refused() {
    [[ $(grep -c "error.*$2" <<<"$errors") == "$1" ]] || {
        echo "$errors"
        exit 1
    }
}
refused 1 'a bool is no result code'
refused 3 'nodiscard'
refused 1 'would never run'
