/* What the aggregator's servers and its load generator agree on. */
#ifndef AGGREGATOR_H
#define AGGREGATOR_H

#include "bench.h"

enum {
    AGGREGATOR_TIMEOUT_MS = 1000, /* Never reached: the generator refuses "timeout". */
    AGGREGATOR_SOCKET_BUFFER = 4 << 20,
};

/* The back ends have the server's port, on 127.0.0.2 and 127.0.0.3. */
static inline struct sockaddr_in backend_address(int index, int port)
{
    struct sockaddr_in address = loopback(port);
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK + 1 + (uint32_t)index);
    return address;
}

#endif
