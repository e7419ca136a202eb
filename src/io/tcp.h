/* The transport of a TCP connection. */
#ifndef SLEY_IO_TCP_H
#define SLEY_IO_TCP_H

#include "io/linger.h"
#include "io/stream.h"

#include <netinet/in.h>

typedef struct sley__tcp {
    sley_stream stream;
    int fd;
    sley__request receive;
    sley__request send; /* Or the poll for room. */
    sley__linger linger;
    socklen_t peer_length;
    struct sockaddr_in6 peer; /* Kept, because the kernel forgets it at a reset. */
} sley__tcp;

/* Memory for a connection, which comes first so that its lack costs no connection. It is given to
 * sley__tcp_init() or to free(). NULL if there is none. */
sley__tcp *sley__tcp_alloc(void);

/* Makes an unbound stream that owns the connected `fd`. */
sley_stream *sley__tcp_init(sley__tcp *tcp, int fd, sley_addr *peer);

#endif
