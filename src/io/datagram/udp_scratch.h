/* The memory that a loop's datagram sockets share for receiving, so that each costs little. */
#ifndef SLEY_IO_DATAGRAM_UDP_SCRATCH_H
#define SLEY_IO_DATAGRAM_UDP_SCRATCH_H

#include "core/loop/loop.h"
#include "platform/io/datagram.h"

#include <stdlib.h>

typedef struct sley__udp_scratch {
    sley__recv_scratch *room;
    size_t refs;
    bool busy; /* A socket is handing out the datagrams in `room`. */
} sley__udp_scratch;

/* Gives the loop's, which is made if need be. NULL if there is no memory. */
static inline sley__udp_scratch *sley__udp_scratch_ref(sley_loop *loop)
{
    sley__udp_scratch *scratch = loop->udp_scratch;
    if (!scratch) {
        scratch = calloc(1, sizeof *scratch);
        if (!scratch || !(scratch->room = sley__datagram_calls()->create_scratch())) {
            free(scratch);
            return NULL;
        }
        loop->udp_scratch = scratch;
    }
    scratch->refs++;
    return scratch;
}

static inline void sley__udp_scratch_unref(sley_loop *loop)
{
    if (--loop->udp_scratch->refs > 0)
        return;
    sley__datagram_calls()->destroy_scratch(loop->udp_scratch->room);
    free(loop->udp_scratch);
    loop->udp_scratch = NULL;
}

#endif
