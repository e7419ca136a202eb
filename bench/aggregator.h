/* What the aggregator's servers and its load generator agree on. */
#ifndef AGGREGATOR_H
#define AGGREGATOR_H

#include "bench.h"

enum {
    ID = 8,          /* Every datagram is an id and a body. */
    MOST_HALF = 600, /* A reply's body has half the size of the request's. */
    MOST_IN_FLIGHT = 16384,
    AGGREGATOR_SOCKET_BUFFER = 4 << 20,
};

#define TIMEOUT_BODY "timeout"

static inline int aggregator_timeout_ms(void) { return setting("BENCH_TIMEOUT_MS", 1000); }

static inline int with_large_buffer(int fd)
{
    int size = AGGREGATOR_SOCKET_BUFFER;
    CHECK(setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &size, sizeof size) == 0);
    return fd;
}

/* The back ends have the server's port, on 127.0.0.2 and 127.0.0.3. */
static inline struct sockaddr_in backend_address(int index, int port)
{
    struct sockaddr_in address = loopback(port);
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK + 1 + (uint32_t)index);
    return address;
}

static inline int backend_socket(int index, int port)
{
    struct sockaddr_in address = backend_address(index, port);
    int fd = with_large_buffer(socket(AF_INET, SOCK_DGRAM, 0));
    CHECK(connect(fd, (struct sockaddr *)&address, sizeof address) == 0);
    return fd;
}

/* Prints "ready", with the buffer already in place. */
static inline int front_socket(int port)
{
    struct sockaddr_in address = loopback(port);
    int fd = with_large_buffer(socket(AF_INET, SOCK_DGRAM, 0));
    CHECK(bind(fd, (struct sockaddr *)&address, sizeof address) == 0);
    announce_ready();
    return fd;
}

#endif
