/* What the transports of sockets, pipes and terminals share: a descriptor that can be polled. */
#ifndef SLEY_IO_TRANSPORT_FD_STREAM_H
#define SLEY_IO_TRANSPORT_FD_STREAM_H

#include "io/stream/stream.h"
#include "io/transport/linger.h"

/* A TCP stream, and part of another transport's own struct. What a stream needs only while it sends
 * or lingers is allocated apart, so that an idle connection is small. */
typedef struct sley__fd_stream {
    sley_stream stream;
    sley__request receive;        /* A receive, or a poll for input. */
    struct sley__fd_output *room; /* The poll for room, or NULL. */
    sley__linger *linger;         /* NULL unless it lingers. */
    sley_ns linger_limit;         /* From sley_stream_set_linger(). */
    struct sley__grace *grace;    /* That of the server that accepted it, or NULL. */
    atomic_int fd;                /* -EBADF once it is closed. */
    /* TCP: room for an IPv6 socket address. It is kept, because the kernel forgets it at a reset.
     */
    char ip_peer[28];
} sley__fd_stream;

static inline sley__fd_stream *sley__fd_stream_of(const sley_stream *s)
{
    return sley__container_of(s, sley__fd_stream, stream);
}

/* The transport's `fd`. Relaxed: only the stream's own thread transfers or closes. */
static inline int sley__fd_stream_fd(const sley_stream *s)
{
    return atomic_load_explicit(&sley__fd_stream_of(s)->fd, memory_order_relaxed);
}

void sley__fd_stream_init(sley__fd_stream *f, const sley__transport *transport, int fd);

/* Closes the descriptor, which no request uses. */
void sley__fd_stream_close(sley__fd_stream *f);

/* ---- Hooks for a transport ---- */

int sley__fd_stream_receive(sley_stream *s, sley_loop *loop); /* For TCP only. */
int sley__fd_stream_await_input(sley_stream *s, sley_loop *loop, bool drained);
void sley__fd_stream_pause(sley_stream *s, sley_loop *loop);
int sley__fd_stream_await_room(sley_stream *s, sley_loop *loop);
void sley__fd_stream_detach(sley_stream *s, sley_loop *loop);
/* Closes the descriptor of a stream that lives on. */
void sley__fd_stream_close_early(sley_stream *s, sley_loop *loop);
void sley__fd_stream_wind_down(sley_stream *s, sley_loop *loop);

/* ---- Hooks for the transport of a socket ---- */

ssize_t sley__fd_stream_write(sley_stream *s, const struct iovec parts[], size_t count);
bool sley__fd_stream_send(sley_stream *s, sley_loop *loop, const void *data, size_t size);
int sley__fd_stream_shutdown(sley_stream *s);
int sley__fd_stream_splice_fd(const sley_stream *s);
int sley__fd_stream_local_addr(const sley_stream *s, sley_addr *out);

#endif
