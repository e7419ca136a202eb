/* A UDP server that answers each request with the replies of two back ends. */
#ifndef AGGREGATOR_SERVER_H
#define AGGREGATOR_SERVER_H

#include <sley/sley.h>

/* Every datagram is an id and a body. */
enum { ID_SIZE = 8, MAX_DATAGRAM = 65535, MAX_IN_FLIGHT = 16384 };

struct backend {
    sley_udp *socket; /* Connected, so that nobody else can reply. */
    sley_demux *replies;
};

struct aggregator {
    sley_udp *socket;
    struct backend backends[2];
    sley_ns timeout;
    uint64_t next_id;
    size_t in_flight;
    sley_event room; /* Set when a request ends at the bound. */
};

/* Returns 0 or a negative errno. aggregator_close() is due either way. */
int aggregator_open(struct aggregator *a, const char *listen, const sley_addr backends[2],
                    sley_ns timeout);
void aggregator_close(struct aggregator *a);

/* Serves until cancelled. The requests then in flight are answered with "timeout". */
sley_op *aggregator_serve(struct aggregator *a);

#endif
