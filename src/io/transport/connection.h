/* Makes a stream of a connected socket, with the transport that suits its family. */
#ifndef SLEY_IO_TRANSPORT_CONNECTION_H
#define SLEY_IO_TRANSPORT_CONNECTION_H

#include "io/transport/tcp.h"
#include "io/transport/unix.h"

_Static_assert(sizeof(sley__unix) <= (size_t)SLEY__RECORD_SIZES * SLEY__RECORD_STEP,
               "the larger kind of connection has to fit a record");

static inline bool sley__family_is_ip(int family)
{
    return family == AF_INET || family == AF_INET6;
}

static inline size_t sley__connection_size(int family)
{
    return sley__family_is_ip(family) ? sizeof(sley__fd_stream) : sizeof(sley__unix);
}

/* Allocates a connection, or gives NULL. Callers do this before they accept, so that a shortage
 * loses no client. It is a record, because malloc would keep the memory after a burst. */
static inline void *sley__connection_alloc(int family)
{
    return sley__record_alloc(sley__connection_size(family));
}

/* For memory that has not been given to sley__connection_init(). NULL is ignored. */
static inline void sley__connection_free(void *memory, int family)
{
    if (memory)
        sley__record_free(memory, sley__connection_size(family));
}

/* Makes an unbound stream that owns the connected `fd`. */
static inline sley_stream *sley__connection_init(void *memory, int fd, sley_addr *peer)
{
    if (sley__family_is_ip(peer->storage.ss_family))
        return sley__tcp_init(memory, fd, peer);
    return sley__unix_init(memory, fd, peer);
}

#endif
