/* What the programs and the load generators agree on for framed calls and for the proxy. */
#ifndef STREAMS_H
#define STREAMS_H

#include "aggregator.h"

enum {
    CALLS_IN_FLIGHT = 1000,
    CALL_SIZE = 64,
    CALL_SLOTS = 1024, /* A call's number, modulo this, is that of its caller. */
};

/* A request, and also its reply. */
typedef struct {
    uint32_t length; /* Of the rest, big-endian. */
    uint32_t seq;
    char body[CALL_SIZE - 2 * sizeof(uint32_t)];
} call_frame;

static inline call_frame first_call(uint32_t caller)
{
    call_frame frame = {htonl(CALL_SIZE - sizeof frame.length), caller, {0}};
    memset(frame.body, (int)caller, sizeof frame.body);
    return frame;
}

/* For the programs with no demux: checks each whole reply in `data` against its call, and gives
 * `call_again` the caller's next request. Keeps the rest in `data`, and returns its size. */
static inline size_t take_replies(char *data, size_t size, call_frame calls[CALL_SLOTS],
                                  void (*call_again)(const call_frame *request))
{
    size_t at = 0;
    for (uint32_t header[2]; size - at >= sizeof header; at += CALL_SIZE) {
        memcpy(header, data + at, sizeof header);
        if (size - at < sizeof *header + ntohl(*header))
            break;
        call_frame *call = &calls[header[1] % CALL_SLOTS];
        CHECK(memcmp(call, data + at, CALL_SIZE) == 0);
        call->seq += CALL_SLOTS;
        call_again(call);
    }
    memmove(data, data + at, size - at);
    return size - at;
}

/* Where a proxy on 127.0.0.1:PORT connects to. */
static inline struct sockaddr_in proxy_target(int port) { return backend_address(0, port); }

/* A blocking connection. Closing it resets it, which leaves no port in TIME_WAIT. */
static inline int connect_to(struct sockaddr_in address)
{
    int on = 1, fd = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0);
    CHECK(setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger)) ==
          0);
    CHECK(connect(fd, (struct sockaddr *)&address, sizeof address) == 0);
    return fd;
}

#endif
