#!/usr/bin/env bash
# Starts conda-forge's nginx. As root it would look up the group "nobody", which Debian lacks.
((EUID != 0)) || set -- "$@" -g "user root $(id -gn);"
exec "$(dirname "$0")/common/sbin/nginx" "$@"
