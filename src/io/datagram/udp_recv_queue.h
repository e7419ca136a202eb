/* Holds the datagrams that a UDP socket has taken from the kernel and not yet handed out. */
#ifndef SLEY_IO_DATAGRAM_UDP_RECV_QUEUE_H
#define SLEY_IO_DATAGRAM_UDP_RECV_QUEUE_H

#include "platform/io/datagram.h"

/* Empty when zeroed. */
typedef struct sley__intake {
    char *bytes;
    size_t taken, used, capacity;
    sley__landing *landing;
    bool drained; /* The last fill left the kernel with nothing. */
} sley__intake;

static inline bool sley__intake_empty(const sley__intake *intake)
{
    return intake->taken == intake->used;
}

/* Takes a bounded part of what the kernel has into an empty intake. Returns 0, or the error that
 * stopped it: an ICMP error, or -ENOMEM.
 *
 * Given `lone`, it returns 1 if there was just one datagram. That is then in `*lone` and not in the
 * intake, and stays valid until the thread's next fill. */
int sley__intake_fill(sley__intake *intake, int fd, bool is_unix, sley__datagram *lone);

/* The datagram is aligned for 64-bit reads, and stays valid until the next fill. */
sley__datagram sley__intake_oldest(const sley__intake *intake);
void sley__intake_remove(sley__intake *intake);

/* Due on the thread that filled it, before the socket leaves that thread. The datagrams stay. */
void sley__intake_leave_thread(sley__intake *intake);

void sley__intake_free(sley__intake *intake);

#endif
