#!/usr/bin/env bash
# Runs a Windows program under the Wine that tools.sh has installed in FOLDER.
set -euo pipefail
tools=${1:?usage: wine.sh FOLDER PROGRAM [ARGUMENT...]}
programs=$tools/wine/usr/lib/wine
export WINEPREFIX=$tools/prefix WINEDEBUG=${WINEDEBUG:--all} LC_ALL=C.UTF-8
# The DLLs of OpenSSL, libcurl, zlib and libpq.
export WINEPATH="Z:$tools/libraries/Library/bin;Z:$tools/libpq/bin"
# No installers, no menu entries, and no debugger that would wait for a person after a crash.
export WINEDLLOVERRIDES='mscoree,mshtml,winedbg.exe,winemenubuilder.exe='
unset DISPLAY WAYLAND_DISPLAY
unset TMPDIR # Debian's Wine frees this variable's value, and aborts.
# One server holds the sockets and files of all programs, and does not raise its own limit. Once it
# has run out, it cannot open the DLLs of a new program.
ulimit -n hard

# Debian's user32.dll needs zlib1.dll, which Wine does not put into a new prefix. Without it, wineboot
# and any program that uses user32.dll exit with 53, the low byte of STATUS_DLL_NOT_FOUND. It goes
# beside the system's DLLs, so that a program finds it whatever its environment is.
zlib=$WINEPREFIX/drive_c/windows/system32/zlib1.dll

# Wine's server and services stay for a minute after the last program. They are started here, since
# they would otherwise hold that program's output open. A second server exits with a failure.
{
    flock 9
    [[ -e $zlib ]] || install -D "$tools/wine/usr/x86_64-w64-mingw32/lib/zlib1.dll" "$zlib"
    if "$programs/wineserver" -p60 9>&- &>/dev/null &&
        ! WINEDEBUG=fixme-all "$programs/wine64" wineboot 9>&- &>"$tools/boot.log"; then
        echo "Wine did not start: see $tools/boot.log" >&2
        exit 1
    fi
} 9>"$tools/prefix.lock" </dev/null
exec "$programs/wine64" "${@:2}"
