/* A datagram socket. udp.c opens and closes it, udp_recv.c receives, and udp_send.c sends. A Unix
 * datagram socket is the same, but sends through unix_send_queues.c. */
#ifndef SLEY_IO_DATAGRAM_UDP_H
#define SLEY_IO_DATAGRAM_UDP_H

#include "io/datagram/udp_outbox.h"
#include "io/datagram/udp_scratch.h"
#include "io/demux/demux.h"
#include "io/handle/bound_op.h"
#include "platform/io/socket.h"

struct sley_udp {
    sley__binding binding;
    int fd;
    bool speaks_ipv4, speaks_ipv6, is_unix;
    bool reports_local; /* It is bound to a wildcard, and told which address a datagram came to. */
    sley__socket_file file;
    bool lingering; /* It is leaving its loop, and holds the loop until the outbox is empty. */
    sley__hold_timeout linger_timeout;
    int held_error; /* For the next op: an ICMP error, or the lack of memory to receive. */

    sley__list receives;
    sley__demux_source source; /* Its `held` has the datagrams, with or without a demux. */
    sley__request readable;
    sley__tick_hook recv_hook;
    sley__udp_scratch *scratch; /* A reference, from the first receive on a loop. */
    bool drained;               /* The kernel was found empty, and no poll has ended since. */

    sley__list sends; /* The sends and flushes that wait, oldest first. */
    size_t flushes;   /* How many of a UDP socket's are flushes. */
    sley__tick_hook send_hook;
    sley__request writable;
    bool counted_unsent; /* See sley__exit_count_unsent(). */
    int send_failure;    /* The first since the last flush. */
    sley_ns next_log_at;
    sley__outbox outbox;

    sley__table send_queues; /* A Unix socket's, by destination. */
    sley_addr unix_peer;     /* Zero unless a Unix socket is connected. */
};

static inline sley_udp *sley__udp_of(sley__binding *binding)
{
    return sley__container_of(binding, sley_udp, binding);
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

/* Lets a lingering socket leave its loop, if its outbox is empty. The caller holds a reference. */
void sley__udp_leave_if_done(sley_udp *u, sley_loop *loop);

/* ---- udp_addr.c ---- */

/* Logs that the socket cannot reach the family of `addr`, and returns -EAFNOSUPPORT. */
int sley__udp_refuse_family(const sley_addr *addr);

/* Checks a destination, and puts it in the form that the outbox compares. */
int sley__udp_destination(const sley_udp *u, const sley_addr *addr, sley__ip_addr *out);

/* A sender's address notes which of this machine's addresses it sent to. The public `local` has no
 * room for the interface of a link-local one, so that follows the IPv6 address in `storage`. */
static inline void sley__udp_note_local(sley_addr *sender, const sley__local_ip *local)
{
    sender->local = local->ip;
    if (local->scope != 0)
        memcpy((char *)&sender->storage + sizeof(struct sockaddr_in6), &local->scope,
               sizeof local->scope);
}

static inline sley__local_ip sley__udp_noted_local(const sley_addr *sender)
{
    sley__local_ip local = {.ip = sender->local};
    if (IN6_IS_ADDR_LINKLOCAL(&local.ip))
        memcpy(&local.scope, (const char *)&sender->storage + sizeof(struct sockaddr_in6),
               sizeof local.scope);
    return local;
}

/* ---- udp_send.c ---- */

/* Sends what the outbox holds, and serves the ops that wait for that. */
void sley__udp_send_queued(sley_udp *u, sley_loop *loop);
/* Ends the waiting sends and flushes. */
void sley__udp_fail_sends(sley_udp *u, sley_loop *loop, int error);
/* Gives up on what the outbox holds, and logs it. */
void sley__udp_drop_queued(sley_udp *u, int error);

/* ---- unix_send_queues.c ---- */

/* As sley_udp_sendv() and sley_udp_flush(), for a Unix socket and parts that have been checked. */
sley_op *sley__unix_datagram_send(sley_udp *u, const struct iovec parts[], size_t n,
                                  const sley_addr *to);
sley_op *sley__unix_datagram_flush(sley_udp *u);
void sley__unix_datagram_fail_sends(sley_udp *u, sley_loop *loop, int error);

/* ---- udp_recv.c ---- */

/* Reads the sender of a datagram that the socket holds. */
void sley__udp_sender_of(const sley__message *held, sley_addr *out);

/* Arranges for the next input, or what the socket holds, to be handed out. Ends no op. */
int sley__udp_listen(sley_udp *u, sley_loop *loop);
/* Gives the waiting receives what the socket holds, and listens for more. */
void sley__udp_serve_receives(sley_udp *u, sley_loop *loop);
/* Keeps an error of the socket, such as an ICMP error, for the op that is to report it. */
void sley__udp_note_error(sley_udp *u, int error);
/* Ends the waiting receives, and the demux's waits. */
void sley__udp_fail_receives(sley_udp *u, sley_loop *loop, int error);
/* Leaves the loop with nothing that would receive. The held datagrams stay. */
void sley__udp_stop_receiving(sley_udp *u, sley_loop *loop);

#endif
