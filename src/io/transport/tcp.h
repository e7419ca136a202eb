/* The transport of a TCP connection. */
#ifndef SLEY_IO_TRANSPORT_TCP_H
#define SLEY_IO_TRANSPORT_TCP_H

#include "io/transport/fd_stream.h"

typedef struct sley__tcp {
    sley__fd_stream base;
    socklen_t peer_length;
    /* Room for an IPv6 socket address. It is kept, because the kernel forgets it at a reset. */
    char peer[28];
} sley__tcp;

/* Makes an unbound stream that owns the connected `fd`, and later frees `tcp`. */
sley_stream *sley__tcp_init(sley__tcp *tcp, int fd, sley_addr *peer);

#endif
