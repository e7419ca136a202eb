/* libuv's framed calls and proxy. */
#include "streams.h"

#include <uv.h>

enum { STREAM_BUFFER = 64 * 1024 }; /* What libuv suggests. */

static void listen_and_run(int port, uv_connection_cb on_connection)
{
    static uv_tcp_t server;
    uv_tcp_init(uv_default_loop(), &server);
    server.data = &port;
    CHECK(uv_tcp_open(&server, server_socket(SOCK_STREAM, port)) == 0);
    CHECK(uv_listen((uv_stream_t *)&server, 4096, on_connection) == 0);
    uv_run(server.loop, UV_RUN_DEFAULT);
}

/* ---- Framed calls ---- */

static struct {
    uv_tcp_t tcp;
    call_frame calls[CALL_SLOTS];
    char data[STREAM_BUFFER];
    size_t held;
} client;

/* The calls in flight never fill a send buffer. */
static void send_call(const call_frame *request)
{
    uv_try_write((uv_stream_t *)&client.tcp, &(uv_buf_t){(char *)request, CALL_SIZE}, 1);
}

static void lend_for_replies(uv_handle_t *handle, size_t hint, uv_buf_t *buf)
{
    *buf = uv_buf_init(client.data + client.held, STREAM_BUFFER - client.held);
}

static void on_replies(uv_stream_t *stream, ssize_t size, const uv_buf_t *buf)
{
    if (size < 0)
        uv_read_stop(stream);
    else
        client.held = take_replies(client.data, client.held + size, client.calls, send_call);
}

static void start_calls(uv_stream_t *server, int status)
{
    uv_tcp_init(server->loop, &client.tcp);
    CHECK(uv_accept(server, (uv_stream_t *)&client.tcp) == 0);
    uv_read_start((uv_stream_t *)&client.tcp, lend_for_replies, on_replies);
    for (uint32_t i = 0; i < CALLS_IN_FLIGHT; i++) {
        client.calls[i] = first_call(i);
        send_call(&client.calls[i]);
    }
}

static void framed_calls(int port) { listen_and_run(port, start_calls); }

/* ---- The proxy ---- */

typedef struct side {
    uv_tcp_t tcp;
    struct side *other;
    uv_write_t write;
    char data[STREAM_BUFFER];
} side;

static void lend_side(uv_handle_t *handle, size_t hint, uv_buf_t *buf)
{
    *buf = uv_buf_init(((side *)handle)->data, STREAM_BUFFER);
}

static void on_relayed(uv_write_t *write, int status);

static void relay(uv_stream_t *from, ssize_t size, const uv_buf_t *buf)
{
    side *s = (side *)from;
    uv_stream_t *to = (uv_stream_t *)s->other;
    int sent = size > 0 ? uv_try_write(to, &(uv_buf_t){s->data, size}, 1) : 0;
    if (sent == size)
        return;
    uv_read_stop(from);
    sent = sent > 0 ? sent : 0;
    if (size > 0)
        uv_write(&s->write, to, &(uv_buf_t){s->data + sent, size - sent}, 1, on_relayed);
}

static void on_relayed(uv_write_t *write, int status)
{
    if (status == 0)
        uv_read_start((uv_stream_t *)((side *)write->handle)->other, lend_side, relay);
}

static void start_relay(uv_stream_t *server, int status)
{
    side *sides = calloc(2, sizeof *sides);
    for (int i = 0; i < 2; i++) {
        sides[i].other = &sides[1 - i];
        uv_tcp_init(server->loop, &sides[i].tcp);
    }
    CHECK(uv_accept(server, (uv_stream_t *)&sides[0]) == 0);
    CHECK(uv_tcp_open(&sides[1].tcp, connect_to(proxy_target(*(int *)server->data))) == 0);
    for (int i = 0; i < 2; i++)
        uv_read_start((uv_stream_t *)&sides[i], lend_side, relay);
}

static void proxy(int port) { listen_and_run(port, start_relay); }
