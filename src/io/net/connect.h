/* Connects to one address. */
#ifndef SLEY_IO_NET_CONNECT_H
#define SLEY_IO_NET_CONNECT_H

#include <sley/tcp.h>

/* Where a connection leaves from. Anywhere, when zeroed. */
typedef struct sley__origin {
    sley_addr addr;
    sley_socket_options options; /* Its `local_address` is not kept alive: use `addr`. */
} sley__origin;

/* Whether `peer` is of a family that the origin can reach. */
bool sley__origin_suits(const sley__origin *origin, const sley_addr *peer);

/* As sley_connect(), from an origin that suits `peer`. It touches `*out` only if it succeeds. */
sley_op *sley__connect(sley_stream **out, const sley_addr *peer, const sley__origin *origin);

#endif
