/* Makes a stream of a connected socket, with the transport that suits its family. */
#ifndef SLEY_IO_CONNECTION_H
#define SLEY_IO_CONNECTION_H

#include "io/tcp.h"
#include "io/unix.h"

#include <stdlib.h>

static inline bool sley__family_is_ip(int family)
{
    return family == AF_INET || family == AF_INET6;
}

/* Memory for a connection, which comes first so that its lack costs no connection. It is given to
 * sley__connection_init() or to free(). NULL if there is none. */
static inline void *sley__connection_alloc(int family)
{
    return malloc(sley__family_is_ip(family) ? sizeof(sley__tcp) : sizeof(sley__unix));
}

/* Makes an unbound stream that owns the connected `fd`. */
static inline sley_stream *sley__connection_init(void *memory, int fd, sley_addr *peer)
{
    if (sley__family_is_ip(peer->storage.ss_family))
        return sley__tcp_init(memory, fd, peer);
    return sley__unix_init(memory, fd, peer);
}

#endif
