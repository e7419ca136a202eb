/* The transport of a TCP connection. */
#include "io/tcp.h"

#include "io/addr.h"
#include "io/endpoint.h"
#include "os/socket.h"

#include <stdlib.h>

static sley__tcp *tcp_of(const sley_stream *s) { return sley__container_of(s, sley__tcp, stream); }

/* ---- Completions ---- */

static sley_loop *enter(sley__tcp *tcp)
{
    sley__binding_ref(&tcp->stream.binding);
    return sley__binding_loop(&tcp->stream.binding);
}

static void leave(sley__tcp *tcp, sley_loop *loop)
{
    if (tcp->linger.active)
        sley__linger_step(tcp, loop);
    sley__binding_unref(&tcp->stream.binding);
}

static void on_received(sley__request *request, ssize_t result, const void *data)
{
    sley__tcp *tcp = sley__container_of(request, sley__tcp, receive);
    sley_loop *loop = enter(tcp);
    if (result > 0)
        sley__stream_received(&tcp->stream, loop, data, (size_t)result);
    else
        sley__stream_receive_ended(&tcp->stream, loop, (int)result);
    leave(tcp, loop);
}

static void on_sent(sley__request *request, ssize_t result, const void *data)
{
    (void)data;
    sley__tcp *tcp = sley__container_of(request, sley__tcp, send);
    sley_loop *loop = enter(tcp);
    sley__stream_sent(&tcp->stream, loop, result);
    leave(tcp, loop);
}

static void on_room(sley__request *request, ssize_t result, const void *data)
{
    (void)data;
    sley__tcp *tcp = sley__container_of(request, sley__tcp, send);
    sley_loop *loop = enter(tcp);
    if (result < 0)
        sley__stream_abort(&tcp->stream, loop, (int)result);
    sley__stream_has_room(&tcp->stream, loop);
    leave(tcp, loop);
}

/* ---- The transport ---- */

static int tcp_receive(sley_stream *s, sley_loop *loop)
{
    return sley__backend_receive(loop->backend, &tcp_of(s)->receive, tcp_of(s)->fd, on_received);
}

static void tcp_pause(sley_stream *s, sley_loop *loop)
{
    sley__backend_pause(loop->backend, &tcp_of(s)->receive);
}

static ssize_t tcp_read(sley_stream *s, void *buffer, size_t capacity)
{
    return sley__socket_recv(tcp_of(s)->fd, buffer, capacity);
}

static ssize_t tcp_write(sley_stream *s, const struct iovec parts[], size_t count)
{
    if (count == 1)
        return sley__socket_send(tcp_of(s)->fd, parts->iov_base, parts->iov_len);
    return sley__socket_sendv(tcp_of(s)->fd, parts, count);
}

static void tcp_send(sley_stream *s, sley_loop *loop, const void *data, size_t size)
{
    sley__tcp *tcp = tcp_of(s);
    sley__backend_send(loop->backend, &tcp->send, tcp->fd, data, (uint32_t)size, on_sent);
}

static int tcp_await_room(sley_stream *s, sley_loop *loop)
{
    return sley__backend_poll(loop->backend, &tcp_of(s)->send, tcp_of(s)->fd, POLLOUT, on_room);
}

static int tcp_shutdown(sley_stream *s) { return sley__socket_shutdown(tcp_of(s)->fd, SHUT_WR); }

static void tcp_reset(sley_stream *s, sley_loop *loop)
{
    sley__backend_cancel(loop->backend, &tcp_of(s)->receive);
    sley__tcp_reset(tcp_of(s)->fd);
}

static void tcp_detach(sley_stream *s, sley_loop *loop)
{
    sley__tcp *tcp = tcp_of(s);
    sley__backend_cancel(loop->backend, &tcp->receive);
    sley__backend_cancel(loop->backend, &tcp->send);
    sley__backend_release(loop->backend, tcp->fd);
}

static void tcp_part(sley_stream *s, sley_loop *loop) { sley__linger_begin(tcp_of(s), loop); }

static int tcp_fd(const sley_stream *s) { return tcp_of(s)->fd; }

static int tcp_peer_addr(const sley_stream *s, sley_addr *out)
{
    *out = (sley_addr){.length = tcp_of(s)->peer_length};
    memcpy(&out->storage, &tcp_of(s)->peer, out->length);
    return 0;
}

static int tcp_local_addr(const sley_stream *s, sley_addr *out)
{
    return sley__endpoint_local_addr(tcp_of(s)->fd, out);
}

static void tcp_free(sley_stream *s) { free(tcp_of(s)); }

static const sley__transport transport = {
    .receive = tcp_receive,
    .pause = tcp_pause,
    .read = tcp_read,
    .write = tcp_write,
    .send = tcp_send,
    .await_room = tcp_await_room,
    .shutdown = tcp_shutdown,
    .reset = tcp_reset,
    .detach = tcp_detach,
    .part = tcp_part,
    .fd = tcp_fd,
    .peer_addr = tcp_peer_addr,
    .local_addr = tcp_local_addr,
    .free = tcp_free,
};

sley__tcp *sley__tcp_alloc(void) { return malloc(sizeof(sley__tcp)); }

sley_stream *sley__tcp_init(sley__tcp *tcp, int fd, sley_addr *peer)
{
    sley__addr_unmap(peer);
    *tcp = (sley__tcp){.fd = fd, .peer_length = peer->length};
    memcpy(&tcp->peer, &peer->storage, sizeof tcp->peer);
    sley__stream_init(&tcp->stream, &transport);
    return &tcp->stream;
}
