#!/usr/bin/env bash
# daemon.sh KIND PORT: becomes a server on 127.0.0.1:PORT that keeps its files in this folder.
# The file `settings` holds more lines of its configuration; for nginx, those of the http block.
set -euo pipefail
kind=$1 port=$2

use_servers_in() {
    local folder
    for folder in "$1"/usr/{bin,sbin} "$1"/usr/lib/postgresql/*/bin; do
        PATH=$folder:$PATH
    done
    for folder in "$1"/usr/lib/*-linux-*; do
        export LD_LIBRARY_PATH=$folder${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
    done
}

# One process, so that no worker outlives a kill or runs as a user who cannot read the folder.
run_nginx() {
    cat >nginx.conf <<END
daemon off;
master_process off;
pid nginx.pid;
events { worker_connections 1000; }
http {
    access_log off;
    $(printf '%s_temp_path temp; ' client_body proxy fastcgi uwsgi scgi)
    include settings;
}
END
    exec nginx -e stderr -p "$PWD" -c nginx.conf
}

run_redis() {
    printf '%s\n' 'bind 127.0.0.1' "port $port" 'save ""' 'include settings' >redis.conf
    exec redis-server ./redis.conf
}

# Each line of `settings` is one argument.
run_s_server() {
    local arguments
    mapfile -t arguments <settings
    exec openssl s_server -accept "127.0.0.1:$port" "${arguments[@]}"
}

# It has no upstream server, so it asks nobody else.
run_dnsmasq() {
    exec dnsmasq --keep-in-foreground --conf-file=settings --no-resolv --no-hosts --pid-file= \
        --bind-interfaces --listen-address=127.0.0.1 --port="$port" --log-facility=- \
        --user="$(id -un)" --group="$(id -gn)"
}

# initdb takes a second, so its first result is kept beside the unpacked servers, and copied.
# The arguments run a command as the server's user.
make_postgres_data() {
    local kept=$SLEY_SERVERS/postgres-data.tar
    if [[ -f $kept ]]; then
        "$@" tar -x <"$kept"
        return
    fi
    "$@" initdb --no-sync --no-locale --wal-segsize=1 -E UTF8 -A trust -U test data
    if [[ -d $SLEY_SERVERS/usr && -w $SLEY_SERVERS ]]; then
        tar -cf "$kept.$$" data
        mv "$kept.$$" "$kept"
    fi
}

# It refuses to run as root. The user `test` needs no password for the database `postgres`.
run_postgres() {
    local as=(setpriv --pdeathsig QUIT)
    if ((EUID == 0)); then
        as+=(--reuid nobody --regid "$(id -g nobody)" --clear-groups)
        chown -R nobody .
        if [[ -d $SLEY_SERVERS/usr ]] && ! "${as[@]}" test -x "$SLEY_SERVERS/usr"; then
            [[ -d usr ]] || cp -a "$SLEY_SERVERS/usr" usr
            use_servers_in "$PWD"
        fi
    fi
    if [[ ! -d data ]]; then
        make_postgres_data "${as[@]}"
        cat settings >>data/postgresql.conf
    fi
    exec "${as[@]}" postgres -D data -h 127.0.0.1 -p "$port" -k '' -F -c jit=off
}

PATH=$PATH:/usr/sbin
use_servers_in "$SLEY_SERVERS"
"run_$kind"
