/* Servers, which a load generator drives from another process. */
#include "shapes.h"

#include "../streams.h"

#include <sley/tls.h>

sley_listener *listen_for_load(void)
{
    sley_listener *listener;
    CHECK(sley_listen(&listener, server_address(), &(sley_socket_options){.backlog = 4096}) == 0);
    announce_ready();
    return listener;
}

void serve_sessions(sley_serve_fn *session, void *arg)
{
    sley_serve_options options = {.executor = given.threads > 1 ? new_pool(given.threads) : NULL};
    CHECK(sley_await(sley_serve(listen_for_load(), session, arg, &options)) >= 0);
}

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

static void tcp_echo(void) { serve_sessions(echo_bytes, NULL); }
static void line_echo(void) { serve_sessions(echo_lines, NULL); }

static ssize_t stay_busy(void *channel)
{
    for (long item = 0;; item++)
        if (sley_await(sley_channel_send(channel, &item)) < 0 ||
            sley_await(sley_channel_recv(channel, &item)) < 0)
            return -ECANCELED;
}

static void busy_echo(void)
{
    sley_channel *channel;
    CHECK(sley_channel_create(&channel, sizeof(long), 1) == 0);
    CHECK(sley_start(sley_task(stay_busy, channel)) == 0);
    tcp_echo();
}

static long accepted;

static ssize_t compute(void *unused)
{
    (void)unused;
    while (sley_await(sley_yield()) == 0)
        compute_for_a_turn(accepted);
    return -ECANCELED;
}

static ssize_t count_and_echo(sley_stream *s, void *unused)
{
    accepted++;
    return echo_bytes(s, unused);
}

static void loaded_echo(void)
{
    CHECK(sley_start(sley_task(compute, NULL)) == 0);
    serve_sessions(count_and_echo, NULL);
}

static sley_tls *tls;
static sley_serve_fn *tls_session;

static ssize_t over_tls(sley_stream *s, void *arg)
{
    ssize_t result = sley_await(sley_tls_accept(s, tls, NULL));
    return result < 0 ? result : tls_session(s, arg);
}

static void serve_tls(sley_serve_fn *session)
{
    sley_tls_options options = {.cert_file = variable("BENCH_CERT"),
                                .key_file = variable("BENCH_KEY")};
    CHECK(sley_tls_server_create(&tls, &options, NULL) == 0);
    tls_session = session;
    serve_sessions(over_tls, NULL);
}

static void tls_echo(void) { serve_tls(echo_bytes); }
static void tls_line_echo(void) { serve_tls(echo_lines); }

static void udp_echo(void)
{
    sley_udp *udp;
    char data[BUFFER];
    CHECK(sley_udp_open(&udp, server_address(), NULL) == 0);
    announce_ready();
    for (sley_addr from;;) {
        ssize_t size = sley_await(sley_udp_recv(udp, data, sizeof data, &from));
        if (size >= 0)
            size = sley_await(sley_udp_send(udp, data, (size_t)size, &from));
        CHECK(size >= 0 || size == -ECONNREFUSED);
    }
}

/* ---- Framed calls and the proxy ---- */

static bool seq_of(const void *frame, size_t size, uint64_t *seq, void *unused)
{
    (void)unused;
    uint32_t header[2];
    if (size < sizeof header)
        return false;
    memcpy(header, frame, sizeof header);
    *seq = header[1];
    return true;
}

typedef struct {
    sley_stream *stream;
    sley_demux *replies;
    uint32_t number;
} caller;

static ssize_t keep_calling(void *arg)
{
    const caller *c = arg;
    for (call_frame request = first_call(c->number), reply;; request.seq += CALL_SLOTS) {
        ssize_t size = sley_await(sley_write(c->stream, &request, sizeof request));
        if (size >= 0)
            size = sley_await(sley_recv_by_seq(c->replies, request.seq, &reply, sizeof reply));
        if (size < 0)
            return size;
        CHECK(size == sizeof reply && memcmp(&request, &reply, sizeof reply) == 0);
    }
}

static ssize_t make_calls(sley_stream *s, void *unused)
{
    (void)unused;
    sley_length_prefix prefix = {.width = sizeof(uint32_t)};
    sley_demux_options options = {
        .seq_of = seq_of, .frame_size = sley_prefixed_frame_size, .arg = &prefix};
    caller c = {.stream = s};
    CHECK(sley_demux_stream(&c.replies, s, &options) == 0);
    for (; c.number < CALLS_IN_FLIGHT; c.number++)
        CHECK(sley_start(sley_task_copy(keep_calling, &c, sizeof c)) == 0);
    ssize_t result = sley_await(sley_scope_wait());
    sley_demux_destroy(c.replies);
    return result;
}

static void framed_calls(void) { serve_sessions(make_calls, NULL); }

static ssize_t relay(sley_stream *client, void *address)
{
    sley_stream *target;
    CHECK(sley_await(sley_connect(&target, address, NULL)) == 0);
    ssize_t result = sley_await(sley_all_ok(sley_copy(client, target), sley_copy(target, client)));
    sley_stream_close(target);
    return result;
}

static void proxy(void)
{
    char target[SLEY_ADDR_TEXT];
    int port = server_port();
    snprintf(target, sizeof target, "%s:%d", inet_ntoa(proxy_target(port).sin_addr), port);
    serve_sessions(relay, target);
}

/* ---- Echo servers whose idle connections hold no buffer ---- */

static ssize_t echo_in_place(sley_stream *s, void *unused)
{
    (void)unused;
    const void *data;
    ssize_t size;
    while ((size = sley_await(sley_peek(s, &data, 1))) > 0 &&
           (size = sley_await(sley_write(s, data, (size_t)size))) > 0)
        sley_consume(s, (size_t)size);
    return size;
}

static void task_echo(void) { serve_sessions(echo_in_place, NULL); }

typedef struct {
    sley_stream *stream;
    const void *data;
} connection;

static void on_input(ssize_t size, void *arg);

static void await_input(connection *c)
{
    CHECK(sley_start(sley_then(sley_peek(c->stream, &c->data, 1), on_input, c)) == 0);
}

/* The load never fills the output. */
static void on_input(ssize_t size, void *arg)
{
    connection *c = arg;
    if (size > 0 && sley_try_write(c->stream, c->data, (size_t)size) == size) {
        sley_consume(c->stream, (size_t)size);
        await_input(c);
    } else {
        sley_stream_close(c->stream);
        free(c);
    }
}

static void handler_echo(void)
{
    for (sley_listener *listener = listen_for_load();;) {
        connection *c = malloc(sizeof *c);
        CHECK(c && sley_await(sley_accept(listener, &c->stream)) == 0);
        await_input(c);
    }
}

static sley_op *copy_back(sley_stream *s, void *unused)
{
    (void)unused;
    return sley_copy(s, s);
}

static void ops_echo(void)
{
    CHECK(sley_await(sley_serve_ops(listen_for_load(), copy_back, NULL, NULL)) >= 0);
}

const shape server_shapes[] = {
    {"tcp-echo", .task = tcp_echo},
    {"line-echo", .task = line_echo},
    {"busy-echo", .task = busy_echo},
    {"loaded-echo", .task = loaded_echo},
    {"tls-echo", .task = tls_echo},
    {"tls-line-echo", .task = tls_line_echo},
    {"udp-echo", .task = udp_echo},
    {"framed-calls", .task = framed_calls},
    {"proxy", .task = proxy},
    {"task-echo", .task = task_echo},
    {"handler-echo", .task = handler_echo},
    {"ops-echo", .task = ops_echo},
    {0},
};
