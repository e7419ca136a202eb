/* Framed calls, the proxy, and echo servers whose idle connections hold no buffer. */
#include "cases.h"

#include "../streams.h"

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

static void framed_calls(int port) { serve_sessions(port, make_calls, NULL); }

static ssize_t relay(sley_stream *client, void *address)
{
    sley_stream *target;
    CHECK(sley_await(sley_connect(&target, address, NULL)) == 0);
    ssize_t result = sley_await(sley_all_ok(sley_copy(client, target), sley_copy(target, client)));
    sley_stream_close(target);
    return result;
}

static void proxy(int port)
{
    char target[SLEY_ADDR_TEXT];
    snprintf(target, sizeof target, "%s:%d", inet_ntoa(proxy_target(port).sin_addr), port);
    serve_sessions(port, relay, target);
}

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

static void task_echo(int port) { serve_sessions(port, echo_in_place, NULL); }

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

static void handler_echo(int port)
{
    for (sley_listener *listener = listen_on(port);;) {
        connection *c = malloc(sizeof *c);
        CHECK(c && sley_await(sley_accept(listener, &c->stream)) == 0);
        await_input(c);
    }
}

const bench_case stream_cases[] = {
    {"framed-calls", .serve = framed_calls},
    {"proxy", .serve = proxy},
    {"task-echo", .serve = task_echo},
    {"handler-echo", .serve = handler_echo},
    {0},
};
