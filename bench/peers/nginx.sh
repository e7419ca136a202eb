#!/usr/bin/env bash
# conda-forge's nginx, in one process, as a program with the two HTTP shapes.
case $1 in
http-server,*) http2=off ;;
http2-server,*) http2=on ;;
*) exit 3 ;;
esac
# As root it would look up the group "nobody", which Debian lacks.
((EUID != 0)) || user="user root $(id -gn);"
cat >nginx.conf <<END
${user:-} daemon off; master_process off; pid nginx.pid; events { worker_connections 4096; }
http {
    access_log off; keepalive_requests 100000000;
    $(printf '%s_temp_path .; ' client_body proxy fastcgi uwsgi scgi)
    server { listen 127.0.0.1:$BENCH_PORT; http2 $http2; return 200 'Hello, World!'; }
}
END
while kill -0 $$ && sleep 0.01; do
    : <"/dev/tcp/127.0.0.1/$BENCH_PORT" && echo ready && break
done 2>/dev/null &
exec "$(dirname "$0")/../common/sbin/nginx" -p "$PWD" -c nginx.conf -e stderr
