/* The transport of a Unix stream socket, and of any other family but IP. */
#include "io/transport/unix.h"

#include "platform/io/socket.h"

#include <stdlib.h>

/* ---- Closing ---- */

static size_t unread_by_peer(const sley__fd_stream *f)
{
    return (size_t)sley__socket_undelivered(f->fd);
}

/* What was sent is in the peer's queue already, so there is nothing to wait for. But input that a
 * close finds unread would turn the peer's clean end into a reset, so it is discarded. */
static bool unix_delivered(sley__fd_stream *f)
{
    if (f->stream.shared)
        return true;
    char discarded[4096];
    (void)sley__socket_shutdown(f->fd, SHUT_RDWR);
    while (!sley__stream_input_ended(&f->stream) &&
           sley__socket_recv(f->fd, discarded, sizeof discarded) > 0)
        continue;
    return true;
}

static void unix_close(sley__fd_stream *f)
{
    sley__unix_close_fds(sley__unix_of(&f->stream));
    sley__fd_stream_close(f);
}

static const sley__close_ops close_ops = {
    .undelivered = unread_by_peer,
    .delivered = unix_delivered,
    .close = unix_close,
};

/* ---- The transport ---- */

static void unix_reset(sley_stream *s, sley_loop *loop)
{
    sley__backend_cancel(loop->backend, &sley__unix_of(s)->base.receive);
    (void)sley__socket_shutdown(sley__fd_stream_fd(s), SHUT_RDWR);
}

/* A splice would drop the descriptors that come with the bytes. */
static int unix_splice_fd(const sley_stream *s)
{
    return sley__unix_of(s)->most_fds != 0 ? -ENOTSUP : sley__fd_stream_splice_fd(s);
}

static int unix_peer_addr(const sley_stream *s, sley_addr *out)
{
    *out = (sley_addr){.storage = sley__unix_of(s)->peer, .length = sley__unix_of(s)->peer_length};
    return 0;
}

static void unix_free(sley_stream *s) { sley__record_free(sley__unix_of(s), sizeof(sley__unix)); }

static const sley__transport transport = {
    .kind = SLEY__TRANSPORT_UNIX,
    .await_input = sley__fd_stream_await_input,
    .pause = sley__fd_stream_pause,
    .read = sley__unix_read,
    .write = sley__fd_stream_write,
    .send = sley__fd_stream_send,
    .close_ops = &close_ops,
    .await_room = sley__fd_stream_await_room,
    .shutdown = sley__fd_stream_shutdown,
    .reset = unix_reset,
    .detach = sley__fd_stream_detach,
    .wind_down = sley__fd_stream_wind_down,
    .splice_fd = unix_splice_fd,
    .fd = sley__fd_stream_fd,
    .peer_addr = unix_peer_addr,
    .local_addr = sley__fd_stream_local_addr,
    .free = unix_free,
};

sley_stream *sley__unix_init(sley__unix *u, int fd, const sley_addr *peer)
{
    *u = (sley__unix){.peer = peer->storage, .peer_length = (uint8_t)peer->length};
    sley__fd_stream_init(&u->base, &transport, fd);
    return &u->base.stream;
}

int sley__unix_check(const sley_stream *s)
{
    if (!s)
        return -EBADF;
    bool is_unix = s->transport == &transport && sley__unix_of(s)->peer.ss_family == AF_UNIX;
    return is_unix ? 0 : -ENOTSUP;
}

int sley_stream_peer_credentials(const sley_stream *s, sley_credentials *out)
{
    int status = out ? sley__unix_check(s) : -EINVAL;
    return status < 0 ? status : sley__unix_credentials(sley__fd_stream_fd(s), out);
}
