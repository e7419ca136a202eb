/* Holds the datagrams that a UDP socket has taken from the kernel and not yet handed out. */
#ifndef SLEY_IO_DATAGRAM_UDP_RECV_QUEUE_H
#define SLEY_IO_DATAGRAM_UDP_RECV_QUEUE_H

#include "io/datagram/udp_scratch.h"

/* Empty when zeroed. */
typedef struct sley__recv_queue {
    char *bytes;
    size_t taken, used, capacity;
    sley__udp_scratch *scratch;
    bool drained; /* The last fill left the kernel with nothing. */
} sley__recv_queue;

static inline bool sley__recv_queue_empty(const sley__recv_queue *recv_queue)
{
    return recv_queue->taken == recv_queue->used;
}

/* Takes a bounded part of what the kernel has into an empty receive queue. Returns 0, or the error
 * that stopped it: an ICMP error, or -ENOMEM.
 *
 * Given `lone`, it returns 1 if there was just one datagram. That is then in `*lone` and not in the
 * receive queue, and stays valid until the thread's next fill. */
int sley__recv_queue_fill(sley__recv_queue *recv_queue, int fd, bool is_unix, sley__datagram *lone);

/* The datagram is aligned for 64-bit reads, and stays valid until the next fill. */
sley__datagram sley__recv_queue_oldest(const sley__recv_queue *recv_queue);
void sley__recv_queue_remove(sley__recv_queue *recv_queue);

/* Due on the thread that filled it, before the socket leaves that thread. The datagrams stay. */
void sley__recv_queue_leave_thread(sley__recv_queue *recv_queue);

void sley__recv_queue_free(sley__recv_queue *recv_queue);

#endif
