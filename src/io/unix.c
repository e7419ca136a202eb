/* The transport of a Unix stream socket, which also serves the families that have none. */
#include "io/unix.h"

#include "os/socket.h"

#include <stdlib.h>

static sley__unix *unix_of(const sley_stream *s)
{
    return sley__container_of(s, sley__unix, base.stream);
}

/* ---- Parting ---- */

static size_t unread_by_peer(const sley__fd_stream *f) { return sley__socket_undelivered(f->fd); }

/* What was sent lies with the peer already. But input that a close finds unread would turn the
 * peer's clean end into a reset. */
static bool unix_delivered(sley__fd_stream *f)
{
    if (f->shared)
        return true;
    char discarded[4096];
    (void)sley__socket_shutdown(f->fd, SHUT_RDWR);
    while (!f->stream.input_ended && sley__socket_recv(f->fd, discarded, sizeof discarded) > 0)
        continue;
    return true;
}

static const sley__farewell farewell = {
    .undelivered = unread_by_peer,
    .delivered = unix_delivered,
    .close = sley__fd_stream_close,
};

/* ---- The transport ---- */

static void unix_reset(sley_stream *s, sley_loop *loop)
{
    sley__backend_cancel(loop->backend, &unix_of(s)->base.receive);
    (void)sley__socket_shutdown(sley__fd_stream_fd(s), SHUT_RDWR);
}

static int unix_peer_addr(const sley_stream *s, sley_addr *out)
{
    *out = unix_of(s)->peer;
    return 0;
}

static void unix_free(sley_stream *s) { free(unix_of(s)); }

static const sley__transport transport = {
    .receive = sley__fd_stream_await_input,
    .pause = sley__fd_stream_pause,
    .read = sley__fd_stream_recv,
    .write = sley__fd_stream_write,
    .send = sley__fd_stream_send,
    .await_room = sley__fd_stream_await_room,
    .shutdown = sley__fd_stream_shutdown,
    .hang_up = sley__fd_stream_hang_up,
    .reset = unix_reset,
    .detach = sley__fd_stream_detach,
    .part = sley__fd_stream_part,
    .fd = sley__fd_stream_fd,
    .peer_addr = unix_peer_addr,
    .local_addr = sley__fd_stream_local_addr,
    .free = unix_free,
};

sley_stream *sley__unix_init(sley__unix *u, int fd, const sley_addr *peer)
{
    *u = (sley__unix){.peer = *peer};
    sley__fd_stream_init(&u->base, &transport, &farewell, fd);
    return &u->base.stream;
}
