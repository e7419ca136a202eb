#!/usr/bin/env bash
# Runs a Windows program under the Wine that tools.sh has installed in FOLDER.
set -euo pipefail
tools=${1:?usage: wine.sh FOLDER PROGRAM [ARGUMENT...]}
programs=$tools/wine/usr/lib/wine
export WINEPREFIX=$tools/prefix WINEDEBUG=${WINEDEBUG:--all} LC_ALL=C.UTF-8
# The DLLs of OpenSSL, libcurl and zlib, and the zlib that Wine's own DLLs need.
export WINEPATH="Z:$tools/libraries/Library/bin;Z:$tools/wine/usr/x86_64-w64-mingw32/lib"
# No installers, no menu entries, and no debugger that would wait for a person after a crash.
export WINEDLLOVERRIDES='mscoree,mshtml,winedbg.exe,winemenubuilder.exe='
unset DISPLAY WAYLAND_DISPLAY

# Wine's server and services stay for a minute after the last program. They are started here, since
# they would otherwise hold that program's output open. A second server exits with a failure.
mkdir -p "$WINEPREFIX"
{
    flock 9
    if "$programs/wineserver" -p60 9>&-; then
        "$programs/wine64" wineboot 9>&-
    fi
} 9>"$tools/prefix.lock" </dev/null &>/dev/null
exec "$programs/wine64" "${@:2}"
