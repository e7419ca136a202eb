/* The UDP socket, whose life is in udp.c and whose two directions are in udp_send.c and
 * udp_recv.c. A Unix datagram socket is the same, but sends through udp_lanes.c. */
#ifndef SLEY_IO_DATAGRAM_UDP_H
#define SLEY_IO_DATAGRAM_UDP_H

#include "core/op/op.h"
#include "io/datagram/udp_outbox.h"
#include "io/datagram/udp_recv_queue.h"
#include "io/demux/demux.h"
#include "platform/io/socket.h"

/* Why a socket is leaving its loop. Meanwhile it receives nothing, and holds the loop until its
 * outbox is empty. A later reason overrides an earlier one. */
typedef enum sley__udp_leaving {
    SLEY__UDP_STAYING,
    SLEY__UDP_EXITING,
    SLEY__UDP_EVICTED,
    SLEY__UDP_CLOSED,
} sley__udp_leaving;

struct sley_udp {
    sley__binding binding;
    int fd;
    bool speaks_ipv4, speaks_ipv6, is_unix;
    bool is_wildcard; /* It is told which address each datagram came to. */
    sley__socket_file file;
    sley__udp_leaving leaving;
    sley__hold_timeout hold_timeout;
    int held_error; /* For the next op: an ICMP error, or the lack of memory to receive. */

    sley__list receives;
    sley__demux_source source;
    sley__recv_queue recv_queue;
    sley__request readable;
    sley__job sort_job;
    bool sort_queued;
    bool sort_is_last; /* That job is behind every task that was ready when the receive queue
                          filled. */

    sley__list sends; /* And flushes. Empty whenever the outbox is. */
    size_t flushes;
    sley__tick_hook send_hook;
    sley__request writable;
    int send_failure; /* The first since the last flush. */
    sley_ns quiet_until;
    sley__outbox outbox;

    sley__list queue_ops; /* A Unix socket's waiting sends and flushes, oldest first. */
    sley__table send_queues;
    sley_addr unix_peer; /* Zero unless it is connected. */
};

/* The start of each of its ops. */
typedef struct sley__udp_op {
    sley_op op;
    sley_udp *u;
    sley__link link;
} sley__udp_op;

SLEY__INLINE void *sley__udp_op_new(const sley__op_class *cls, size_t size, sley_udp *u)
{
    sley__udp_op *op = sley__op_new(cls, size);
    if (op) {
        op->u = u;
        sley__binding_ref(&u->binding);
    }
    return op;
}

void sley__udp_op_destroy(sley_op *op);

/* The oldest op in `list`, or NULL. */
static inline void *sley__udp_oldest(const sley__list *list)
{
    return list->first ? sley__container_of(list->first, sley__udp_op, link) : NULL;
}

static inline void sley__udp_op_end(sley__udp_op *op, sley__list *list, sley_loop *loop,
                                    ssize_t result)
{
    sley__list_remove(list, &op->link);
    sley__op_end(&op->op, loop, result);
}

static inline int sley__udp_take_held_error(sley_udp *u)
{
    int error = u->held_error;
    u->held_error = 0;
    return error;
}

/* ---- udp.c ---- */

/* For calls that may change a socket, but do not bind it. */
static inline int sley__udp_check_thread(sley_udp *u)
{
    return u ? sley__binding_check_thread(&u->binding) : -EBADF;
}

/* Completes a socket's leaving, if nothing is left to wait for. The caller holds a reference. */
void sley__udp_leave_if_done(sley_udp *u, sley_loop *loop);

/* ---- udp_addr.c ---- */

/* Logs that the socket cannot reach that family, and returns -EAFNOSUPPORT. */
int sley__udp_refuse_family(const sley_addr *addr);

/* Checks a destination, and puts it in the form that the outbox compares. */
int sley__udp_destination(const sley_udp *u, const sley_addr *addr, sley__ip_addr *out);
void sley__udp_widen_addr(const sley__ip_addr *ip, sley_addr *out);

/* ---- udp_send.c ---- */

/* Sends what is queued, and serves the ops that wait for that. */
void sley__udp_send_queued(sley_udp *u, sley_loop *loop);
/* Ends the waiting sends and flushes. */
void sley__udp_fail_sends(sley_udp *u, sley_loop *loop, int error);
/* Gives up on what is queued, and logs it. */
void sley__udp_drop_queued(sley_udp *u, int error);

/* ---- udp_lanes.c ---- */

/* As sley_udp_sendv() and sley_udp_flush(), for a Unix socket and parts that have been checked. */
sley_op *sley__send_queues_send(sley_udp *u, const struct iovec parts[], size_t n,
                                const sley_addr *to);
sley_op *sley__send_queues_flush(sley_udp *u);
void sley__send_queues_fail(sley_udp *u, sley_loop *loop, int error);

/* ---- udp_recv.c ---- */

/* Arranges for the next input, or what the socket holds, to be handed out. Ends no op. */
int sley__udp_listen(sley_udp *u, sley_loop *loop);
void sley__udp_fail_receives(sley_udp *u, sley_loop *loop, int error);

#endif
