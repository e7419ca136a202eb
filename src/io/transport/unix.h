/* The transport of a Unix stream socket, and of any other family but IP. */
#ifndef SLEY_IO_TRANSPORT_UNIX_H
#define SLEY_IO_TRANSPORT_UNIX_H

#include "io/transport/fd_stream.h"

typedef struct sley__unix {
    sley__fd_stream base;
    struct sockaddr_storage peer;
    sley__buffer fds;  /* The descriptors that have arrived and not been taken, as ints. */
    unsigned most_fds; /* From sley_stream_expect_fds(). */
    uint8_t peer_length;
    bool has_dropped_fds;
} sley__unix;

static inline sley__unix *sley__unix_of(const sley_stream *s)
{
    return sley__container_of(s, sley__unix, base.stream);
}

/* 0 if `s` is a Unix socket; otherwise -EBADF or -ENOTSUP. */
int sley__unix_check(const sley_stream *s);

/* The transport's `read`, which also queues descriptors. */
ssize_t sley__unix_read(sley_stream *s, void *buffer, size_t capacity);

void sley__unix_close_fds(sley__unix *u);

/* Makes an unbound stream that owns the connected `fd`, and later frees `u`. */
sley_stream *sley__unix_init(sley__unix *u, int fd, const sley_addr *peer);

#endif
