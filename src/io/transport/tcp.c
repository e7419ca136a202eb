/* The transport of a TCP connection. */
#include "io/transport/tcp.h"

#include "io/net/addr.h"
#include "platform/io/socket.h"

#include <assert.h>

static_assert(sizeof(sley__fd_stream) <= 416, "every idle connection pays for this");

/* ---- Closing ----
 *
 * Closing a socket with unread input, or input that comes later, resets the connection and drops
 * what the peer has not acknowledged. So the socket stays open, discarding input, until the peer
 * has closed or acknowledged everything. */

/* The kernel counts the end of the stream as one byte. Negative if it does not tell. */
static ssize_t count_unacknowledged(const sley__fd_stream *f)
{
    ssize_t count = sley__socket_undelivered(f->fd);
    return count > 0 && f->stream.output_ended ? count - 1 : count;
}

/* As far as is known. */
static size_t unacknowledged(const sley__fd_stream *f)
{
    ssize_t count = count_unacknowledged(f);
    return count > 0 ? (size_t)count : 0;
}

/* Input after the close is answered with a reset. Where that makes the peer drop what it has
 * acknowledged but not read, a peer that is still sending is given time to finish. */
static bool peer_has_all(const sley__fd_stream *f)
{
    if (sley__tcp_resets_at_close() && !sley__linger_peer_is_silent(f))
        return false;
    return count_unacknowledged(f) == 0;
}

static bool may_close(sley__fd_stream *f)
{
    sley_stream *s = &f->stream;
    if (sley__stream_closed(s) && s->broken)
        return unacknowledged(f) == 0;
    /* With no other holder, the input is nobody's and can be discarded, which avoids a reset. */
    if (s->shared && sley__stream_discards_input(s) && sley__socket_is_last_holder(f->fd))
        s->shared = false;
    /* The peer of a shared socket sees the end only at the last close, and may not acknowledge
     * until then. So this waits only while unread input would turn the close into a reset. */
    if (s->shared)
        return sley__stream_input_ended(s) || !sley__fd_readable(f->fd) || unacknowledged(f) == 0;
    if (!s->output_ended)
        (void)sley__fd_stream_shutdown(s);
    s->output_ended = true;
    return sley__stream_input_ended(s) || peer_has_all(f);
}

/* Windows resets the connections that are still open as a process ends, so they are closed first.
 */
static bool tcp_delivered(sley__fd_stream *f)
{
    sley_stream *s = &f->stream;
    if (f->fd >= 0 && !may_close(f))
        return false;
    if (s->binding.close_state == SLEY__EXITING && sley__tcp_resets_at_close())
        sley__fd_stream_close_early(s, sley__binding_loop(&s->binding));
    return true;
}

static void tcp_close(sley__fd_stream *f)
{
    const sley_stream *s = &f->stream;
    if (sley__stream_closed(s) && s->broken && !s->shared && s->error != -ECONNRESET)
        sley__tcp_reset(f->fd);
    sley__fd_stream_close(f);
}

static const sley__close_ops close_ops = {
    .undelivered = unacknowledged,
    .delivered = tcp_delivered,
    .close = tcp_close,
};

/* ---- The transport ---- */

static ssize_t tcp_read(sley_stream *s, void *buffer, size_t capacity)
{
    return sley__socket_recv(sley__fd_stream_fd(s), buffer, capacity);
}

static void tcp_reset(sley_stream *s, sley_loop *loop)
{
    sley__backend_cancel(loop->backend, &sley__fd_stream_of(s)->receive);
    sley__tcp_reset(sley__fd_stream_fd(s));
    /* A send that is queued cannot be cancelled, and needs the descriptor. */
    if (sley__tcp_resets_at_close() && !s->in_flight)
        sley__fd_stream_close_early(s, loop);
}

static int tcp_peer_addr(const sley_stream *s, sley_addr *out)
{
    const sley__fd_stream *f = sley__fd_stream_of(s);
    sley__addr_store(out, f->ip_peer, sizeof f->ip_peer);
    if (out->storage.ss_family == AF_INET)
        sley__addr_store(out, f->ip_peer, sizeof(struct sockaddr_in));
    return 0;
}

static void tcp_free(sley_stream *s)
{
    sley__record_free(sley__fd_stream_of(s), sizeof(sley__fd_stream));
}

static const sley__transport transport = {
    .kind = SLEY__TRANSPORT_TCP,
    .receive = sley__fd_stream_receive,
    .await_input = sley__fd_stream_await_input,
    .pause = sley__fd_stream_pause,
    .read = tcp_read,
    .write = sley__fd_stream_write,
    .send = sley__fd_stream_send,
    .close_ops = &close_ops,
    .await_room = sley__fd_stream_await_room,
    .shutdown = sley__fd_stream_shutdown,
    .reset = tcp_reset,
    .detach = sley__fd_stream_detach,
    .wind_down = sley__fd_stream_wind_down,
    .splice_fd = sley__fd_stream_splice_fd,
    .fd = sley__fd_stream_fd,
    .peer_addr = tcp_peer_addr,
    .local_addr = sley__fd_stream_local_addr,
    .free = tcp_free,
};

sley_stream *sley__tcp_init(sley__fd_stream *tcp, int fd, sley_addr *peer)
{
    sley__addr_unmap(peer);
    sley__fd_stream_init(tcp, &transport, fd);
    memcpy(tcp->ip_peer, &peer->storage, sizeof tcp->ip_peer);
    return &tcp->stream;
}
