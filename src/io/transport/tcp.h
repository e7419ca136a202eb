/* The transport of a TCP connection. */
#ifndef SLEY_IO_TRANSPORT_TCP_H
#define SLEY_IO_TRANSPORT_TCP_H

#include "io/transport/fd_stream.h"

/* Makes an unbound stream that owns the connected `fd`, and later frees `tcp`. */
sley_stream *sley__tcp_init(sley__fd_stream *tcp, int fd, sley_addr *peer);

#endif
