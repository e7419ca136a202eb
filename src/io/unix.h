/* The transport of a Unix stream socket, which also serves the families that have none. */
#ifndef SLEY_IO_UNIX_H
#define SLEY_IO_UNIX_H

#include "io/fd_stream.h"

typedef struct sley__unix {
    sley__fd_stream base;
    sley_addr peer;
} sley__unix;

/* Makes an unbound stream that owns the connected `fd`, and later frees `u`. */
sley_stream *sley__unix_init(sley__unix *u, int fd, const sley_addr *peer);

#endif
