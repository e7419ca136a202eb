/* Servers. */
#include "cases.h"

#include "../../examples/aggregator/server.h"
#include "../../examples/http_server/server.h"
#include "../streams.h"

#include <sley/tls.h>

static ssize_t echo_bytes(sley_stream *s, void *unused)
{
    (void)unused;
    char data[BUFFER];
    ssize_t size;
    while ((size = sley_await(sley_read(s, data, sizeof data))) > 0)
        if ((size = sley_await(sley_write(s, data, (size_t)size))) < 0)
            break;
    return size;
}

static ssize_t echo_lines(sley_stream *s, void *unused)
{
    (void)unused;
    char line[BUFFER];
    ssize_t size;
    while ((size = sley_await(sley_read_until(s, line, sizeof line, "\n", 1))) > 0)
        if ((size = sley_await(sley_write(s, line, (size_t)size))) < 0)
            break;
    return size;
}

static const char *local_address(int port)
{
    static char text[SLEY_ADDR_TEXT];
    snprintf(text, sizeof text, "127.0.0.1:%d", port);
    return text;
}

sley_listener *listen_on(int port)
{
    sley_listener *listener;
    sley_socket_options options = {.backlog = 4096};
    CHECK(sley_listen(&listener, local_address(port), &options) == 0);
    announce_ready();
    return listener;
}

void serve_sessions(int port, sley_serve_fn *session, void *arg)
{
    CHECK(sley_await(sley_serve(listen_on(port), session, arg, NULL)) >= 0);
}

static void tcp_echo(int port) { serve_sessions(port, echo_bytes, NULL); }
static void line_echo(int port) { serve_sessions(port, echo_lines, NULL); }

static ssize_t stay_busy(void *channel)
{
    for (long item = 0;; item++)
        if (sley_await(sley_channel_send(channel, &item)) < 0 ||
            sley_await(sley_channel_recv(channel, &item)) < 0)
            return -ECANCELED;
}

static void busy_echo(int port)
{
    sley_channel *channel;
    CHECK(sley_channel_create(&channel, sizeof(long), 1) == 0);
    CHECK(sley_start(sley_task(stay_busy, channel)) == 0);
    tcp_echo(port);
}

static ssize_t compute(void *unused)
{
    (void)unused;
    while (sley_await(sley_yield()) == 0)
        compute_for_a_turn();
    return -ECANCELED;
}

static void loaded_echo(int port)
{
    CHECK(sley_start(sley_task(compute, NULL)) == 0);
    tcp_echo(port);
}

static sley_tls *tls;
static sley_serve_fn *tls_session;

static ssize_t over_tls(sley_stream *s, void *arg)
{
    ssize_t result = sley_await(sley_tls_accept(s, tls, NULL));
    return result < 0 ? result : tls_session(s, arg);
}

static void serve_tls(int port, sley_serve_fn *session)
{
    sley_tls_options options = {.cert_file = getenv("BENCH_CERT"), .key_file = getenv("BENCH_KEY")};
    CHECK(sley_tls_server_create(&tls, &options, NULL) == 0);
    tls_session = session;
    serve_sessions(port, over_tls, NULL);
}

static void tls_echo(int port) { serve_tls(port, echo_bytes); }
static void tls_line_echo(int port) { serve_tls(port, echo_lines); }

/* The example's own server, with its default limits. */
static ssize_t answer_http(sley_stream *s, void *unused)
{
    (void)unused;
    return answer_requests(s, &(struct site){.folder = -1, .idle = SLEY_S(30)});
}

static void http(int port) { serve_sessions(port, answer_http, NULL); }

static ssize_t echo_datagrams(void *udp)
{
    char data[BUFFER];
    for (sley_addr from;;) {
        ssize_t size = sley_await(sley_udp_recv(udp, data, sizeof data, &from));
        if (size >= 0)
            size = sley_await(sley_udp_send(udp, data, (size_t)size, &from));
        if (size < 0 && size != -ECONNREFUSED)
            return size;
    }
}

static void udp_echo(int port)
{
    sley_udp *udp;
    CHECK(sley_udp_open(&udp, local_address(port), NULL) == 0);
    announce_ready();
    CHECK(sley_await(sley_task(echo_datagrams, udp)) >= 0);
}

/* The example's own server. */
static void aggregator(int port)
{
    struct aggregator server;
    sley_addr backends[2] = {0};
    for (int i = 0; i < 2; i++) {
        struct sockaddr_in address = backend_address(i, port);
        memcpy(&backends[i].storage, &address, backends[i].length = sizeof address);
    }
    sley_ns timeout = SLEY_MS(aggregator_timeout_ms());
    CHECK(aggregator_open(&server, local_address(port), backends, timeout) == 0);
    announce_ready();
    CHECK(sley_await(aggregator_serve(&server)) >= 0);
}

const bench_case server_cases[] = {
    {"tcp-echo", .serve = tcp_echo},
    {"busy-echo", .serve = busy_echo},
    {"loaded-echo", .serve = loaded_echo},
    {"line-echo", .serve = line_echo},
    {"tls-echo", .serve = tls_echo},
    {"tls-line-echo", .serve = tls_line_echo},
    {"http", .serve = http},
    {"udp-echo", .serve = udp_echo},
    {"aggregator", .serve = aggregator},
    {0},
};
