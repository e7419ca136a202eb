/* Rows for TLS: its handshakes, and every stream op over it. */
#include "stream_scenes.h"

#include "support/conformance/conformance.h"
#include "support/daemon.h"
#include "support/streams.h"

#include <sley/tls.h>

static sley_tls *client, *server;

static struct scene {
    struct server listening;
    sley_stream *near, *far;
    sley_future *peer;
    char why[SLEY_TLS_WHY];
} s;

static int set_up(void **state)
{
    (void)state;
    sley_tls_options trusting = {.ca_file = certificate_path("ca.pem")};
    sley_tls_options showing = {.cert_file = certificate_path("good.pem"),
                                .key_file = certificate_path("good.key")};
    return sley_tls_client_create(&client, &trusting, NULL) |
           sley_tls_server_create(&server, &showing, NULL);
}

static int tear_down(void **state)
{
    (void)state;
    sley_tls_destroy(client);
    sley_tls_destroy(server);
    return 0;
}

static int tls_pair(sley_stream **writer, sley_stream **reader)
{
    int status = sley_stream_pair(writer, reader);
    if (status < 0)
        return status;
    return (int)sley_await(sley_all_ok(sley_tls_start(*writer, "localhost", client, NULL),
                                       sley_tls_accept(*reader, server, NULL)));
}

static void open_plain(void)
{
    s = (struct scene){0};
    check_equal(sley_stream_pair(&s.near, &s.far), 0);
}

static void open_listener(void) { s = (struct scene){.listening = server_open(LOOPBACK4, NULL)}; }

static ssize_t accept_and_secure(void *unused)
{
    ssize_t result = s.far ? 0 : sley_await(sley_accept(s.listening.listener, &s.far));
    return result < 0 ? result : sley_await(sley_tls_accept(s.far, server, unused));
}

static void start_server(void) { s.peer = sley_spawn(sley_task(accept_and_secure, NULL)); }
static void start_client(void)
{
    s.peer = sley_spawn(sley_tls_start(s.far, "localhost", client, NULL));
}

MAKER(make_start, sley_tls_start(s.near, "localhost", client, LEND(s.why)))
MAKER(make_accept, sley_tls_accept(s.near, server, LEND(s.why)))
MAKER(make_connect, sley_tls_connect((sley_stream **)lend((void *)&s.near, sizeof(void *)),
                                     s.listening.address, client, LEND(s.why)))

static void audit_handshake(ssize_t result)
{
    sley_tls_info info;
    if (!took_effect(result, 0)) {
        check(!s.listening.listener || !s.near);
        (void)sley_future_stop(s.peer);
    } else if (sley_await(sley_join(s.peer)) == 0 || !check(loop_was_closed())) {
        check(sley_tls_get_info(s.near, &info) == 0 && s.why[0] == '\0');
        send_text(s.near, "secret");
        check(receives(s.far, "secret"));
    }
    sley_future_release(s.peer);
    drop_streams(s.near, s.far);
    server_close(&s.listening);
}

static const struct row rows[] = {
    ROW(sley_tls_start, "", open_plain, make_start, start_server, audit_handshake, WORKS, 4),
    ROW(sley_tls_accept, "", open_plain, make_accept, start_client, audit_handshake, WORKS, 4),
    ROW(sley_tls_connect, "", open_listener, make_connect, start_server, audit_handshake,
        EXCLUSIVE | WORKS, 4),
    ROWS_OF_STREAM("_on_tls", tls_pair, 0, 16, 32),
};

RUN_ROWS(rows, set_up, tear_down)
