/* The sending side of a UDP socket: sends, flushes, and waiting for room. */
#include "io/datagram/udp.h"

#include "core/task/task.h"
#include "io/net/addr.h"
#include "platform/io/clock.h"

#include <sley/library.h>

#include <limits.h>

typedef enum send_stage {
    UNQUEUED, /* It waits for room in the outbox. */
    QUEUED,   /* It waits until the outbox is empty, and then gives its size. */
    FLUSH,    /* The same, but it then gives the socket's failure, if any. */
} send_stage;

typedef struct send_op {
    sley__bound_op base;
    sley__ip_addr to; /* Of no family for the connected peer, until the op starts. */
    sley__local_ip local;
    uint32_t size;
    uint8_t stage;
    bool has_one_part;
    bool awaited_by_thread; /* Its loop may not run again soon, so nothing may stay queued. */
    struct iovec parts[];
} send_op;

/* ---- Emptying the outbox ---- */

static void note_failure(sley_udp *u, const sley__outbox_report *report)
{
    if (!u->send_failure)
        u->send_failure = report->failure;
    if (u->flushes > 0 || sley__clock_steady() < u->next_log_at)
        return;
    u->next_log_at = sley__clock_steady() + SLEY_S(1);
    sley_addr to;
    char text[SLEY_ADDR_TEXT];
    sley__addr_store(&to, &report->failed_to, sley__ip_addr_length(&report->failed_to));
    sley_log("dropped %zu datagram(s), the first for %s: %s%s", report->failures,
             sley_addr_format(&to, text), sley_strerror(report->failure),
             report->failure == -EACCES ? " (a broadcast needs sley_udp_allow_broadcast)" : "");
}

static void count_unsent(sley_udp *u)
{
    sley__exit_count_unsent(&sley__binding_loop(&u->binding)->exit_state, &u->counted_unsent,
                            !sley__outbox_empty(&u->outbox));
}

void sley__udp_drop_queued(sley_udp *u, int error)
{
    size_t dropped = sley__outbox_free(&u->outbox);
    count_unsent(u);
    if (dropped == 0)
        return;
    sley_log("dropped %zu datagram(s) that found no room: %s", dropped, sley_strerror(error));
    if (!u->send_failure)
        u->send_failure = error;
}

static void on_writable(sley__request *request, ssize_t result, const void *data)
{
    (void)data;
    sley_udp *u = sley__container_of(request, sley_udp, writable);
    if (result < 0)
        sley__udp_drop_queued(u, (int)result);
    sley__binding_ref(&u->binding);
    sley__udp_send_queued(u, sley__tls.loop);
    /* The send has met the error itself. Its report would end each new poll at once. */
    if (result == POLLERR && sley__request_active(&u->writable))
        sley__datagram_calls()->discard_error_reports(u->fd);
    sley__binding_unref(&u->binding);
}

static void hold_icmp_error(sley_udp *u, sley_loop *loop, int error)
{
    sley__udp_note_error(u, error);
    if (!sley__list_empty(&u->receives))
        (void)sley__udp_listen(u, loop); /* Those receives keep it listening already. */
}

/* Gives the kernel what it will take, and tells whether that was everything. Ends no op. */
static bool transmit(sley_udp *u, sley_loop *loop)
{
    sley__outbox_report report = sley__outbox_send(&u->outbox, u->fd);
    if (report.failure)
        note_failure(u, &report);
    if (report.icmp_error)
        hold_icmp_error(u, loop, report.icmp_error);
    if (!sley__outbox_empty(&u->outbox) && !sley__request_active(&u->writable)) {
        int status = sley__backend_poll(loop->backend, &u->writable, u->fd, POLLOUT, on_writable);
        if (status < 0)
            sley__udp_drop_queued(u, status);
    }
    count_unsent(u);
    return sley__outbox_empty(&u->outbox);
}

static int enqueue(sley_udp *u, send_op *send)
{
    int status = sley__outbox_add(&u->outbox, &send->to, &send->local, send->parts, send->size);
    if (status == 0)
        send->stage = QUEUED;
    return status;
}

static ssize_t take_failure(sley_udp *u)
{
    int failure = u->send_failure;
    u->send_failure = 0;
    return failure || !sley__list_empty(&u->receives) ? failure : sley__udp_take_held_error(u);
}

static void send_end(send_op *send, sley_loop *loop, ssize_t result)
{
    sley_udp *u = sley__udp_of(send->base.binding);
    u->flushes -= send->stage == FLUSH;
    sley__bound_op_end(&send->base, &u->sends, loop, result);
}

/* Queues or ends the oldest waiting op, and tells whether it could. */
static bool serve_oldest(sley_udp *u, sley_loop *loop)
{
    send_op *send = sley__bound_op_next(&u->binding, &u->sends);
    if (!send)
        return false;
    if (send->stage == UNQUEUED) {
        if (sley__outbox_full(&u->outbox))
            return false;
        int status = enqueue(u, send);
        if (status < 0 || !send->awaited_by_thread)
            send_end(send, loop, status < 0 ? status : (ssize_t)send->size);
        return true;
    }
    if (!sley__outbox_empty(&u->outbox))
        return false;
    send_end(send, loop, send->stage == FLUSH ? take_failure(u) : (ssize_t)send->size);
    return true;
}

/* No task runs meanwhile, so no send is added, and the loop below ends. */
void sley__udp_send_queued(sley_udp *u, sley_loop *loop)
{
    sley__binding_ref(&u->binding);
    do {
        if (!sley__outbox_empty(&u->outbox) && !transmit(u, loop))
            break;
        while (serve_oldest(u, loop))
            continue;
    } while (!sley__outbox_empty(&u->outbox));
    sley__udp_leave_if_done(u, loop);
    sley__binding_unref(&u->binding);
}

static void on_tick_end(sley__tick_hook *tick_hook, sley_loop *loop)
{
    sley__udp_send_queued(sley__container_of(tick_hook, sley_udp, send_hook), loop);
}

/* ---- The ops ---- */

static ssize_t wait_in_queue(sley_udp *u, send_op *send)
{
    u->flushes += send->stage == FLUSH;
    sley__list_push(&u->sends, &send->base.link);
    return SLEY__PENDING;
}

static void send_interrupt(send_op *send, sley_loop *loop, int error)
{
    send_end(send, loop, send->stage == QUEUED ? (ssize_t)send->size : error);
}

static void send_cancel(sley_op *op, sley_loop *loop)
{
    send_interrupt((send_op *)op, loop, -ECANCELED);
}

void sley__udp_fail_sends(sley_udp *u, sley_loop *loop, int error)
{
    for (send_op *send; (send = sley__bound_op_first(&u->sends));)
        send_interrupt(send, loop, error);
}

/* A datagram that is too large to share a send with another of its size gains nothing from a copy
 * in the outbox. */
static bool may_bypass(const sley_udp *u, const send_op *send)
{
    return send->size > SLEY__UDP_MAX_IPV4 / 2 && send->has_one_part &&
           sley__outbox_empty(&u->outbox);
}

/* Not inlined, so that small sends save no registers for it. */
__attribute__((noinline)) static bool bypass(sley_udp *u, sley_loop *loop, const send_op *send)
{
    int error = 0;
    bool sent =
        sley__outbox_bypass(&u->outbox, u->fd, &send->to, &send->local, send->parts[0], &error);
    if (error)
        hold_icmp_error(u, loop, error);
    return sent;
}

static ssize_t send_start(sley_op *op, sley_loop *loop)
{
    send_op *send = (send_op *)op;
    sley_udp *u = sley__udp_of(send->base.binding);
    int status = sley__binding_admit(&u->binding, loop);
    if (status < 0)
        return status;
    if (send->to.any.sa_family == AF_UNSPEC) {
        if (u->outbox.peer.any.sa_family == AF_UNSPEC)
            return -EDESTADDRREQ;
        send->to = u->outbox.peer;
    }
    if (send->size > SLEY__UDP_MAX_IPV4 && send->to.any.sa_family == AF_INET)
        return -EMSGSIZE;

    send->awaited_by_thread = sley__op_awaited_by_thread(op, loop);
    if (!sley__list_empty(&u->sends) || sley__outbox_full(&u->outbox))
        return wait_in_queue(u, send);
    if (may_bypass(u, send) && bypass(u, loop, send))
        return (ssize_t)send->size;
    status = enqueue(u, send);
    if (status < 0)
        return status;
    if (send->awaited_by_thread)
        return transmit(u, loop) ? (ssize_t)send->size : wait_in_queue(u, send);
    if (!sley__request_active(&u->writable))
        sley__tick_hook_queue(loop, &u->send_hook, on_tick_end);
    return (ssize_t)send->size;
}

static const sley__op_class send_class = {.name = "udp_send",
                                          .start = send_start,
                                          .cancel = send_cancel,
                                          .destroy = sley__bound_op_destroy};

/* Checks the parts, and gives the datagram's size. */
static ssize_t measure(const struct iovec parts[], size_t n, size_t most)
{
    if (n > 0 && !parts)
        return -EINVAL;
    size_t size = 0;
    for (size_t i = 0; i < n; i++) {
        if (parts[i].iov_len > most - size)
            return -EMSGSIZE;
        if (parts[i].iov_len > 0 && !parts[i].iov_base)
            return -EINVAL;
        size += parts[i].iov_len;
    }
    return (ssize_t)size;
}

/* A reply leaves from the address that its request came to. */
static int set_addresses(send_op *send, const sley_udp *u, const sley_addr *to)
{
    send->local = (sley__local_ip){0};
    if (!to) {
        send->to.any.sa_family = AF_UNSPEC;
        return 0;
    }
    int status = sley__udp_destination(u, to, &send->to);
    if (u->reports_local && IN6_IS_ADDR_V4MAPPED(&to->local) == (send->to.any.sa_family == AF_INET))
        send->local = sley__udp_noted_local(to);
    return status;
}

/* Inlined, so that a datagram in one part pays for no loop. */
SLEY__INLINE sley_op *new_send(sley_udp *u, const struct iovec parts[], size_t n,
                               const sley_addr *to)
{
    ssize_t size = u ? measure(parts, n, u->is_unix ? INT_MAX : SLEY__UDP_MAX_IPV6) : -EBADF;
    if (size < 0)
        return sley__op_ready(size);
    if (u->is_unix)
        return sley__unix_datagram_send(u, parts, n, to);
    send_op *send = sley__bound_op_new(&send_class, sizeof *send + n * sizeof *parts, &u->binding);
    if (!send)
        return NULL;
    int status = set_addresses(send, u, to);
    if (status < 0) {
        sley_discard(&send->base.op);
        return sley__op_ready(status);
    }
    send->size = (uint32_t)size;
    send->has_one_part = n == 1;
    send->stage = UNQUEUED;
    for (size_t i = 0; i < n; i++)
        send->parts[i] = parts[i];
    return &send->base.op;
}

sley_op *sley_udp_sendv(sley_udp *u, const struct iovec parts[], size_t n, const sley_addr *to)
{
    return new_send(u, parts, n, to);
}

sley_op *sley_udp_send(sley_udp *u, const void *buf, size_t n, const sley_addr *to)
{
    return new_send(u, &(struct iovec){(void *)buf, n}, 1, to);
}

static ssize_t flush_start(sley_op *op, sley_loop *loop)
{
    send_op *flush = (send_op *)op;
    sley_udp *u = sley__udp_of(flush->base.binding);
    int status = sley__binding_admit(&u->binding, loop);
    if (status < 0)
        return status;
    u->flushes++;
    bool done = sley__list_empty(&u->sends) && transmit(u, loop);
    u->flushes--;
    return done ? take_failure(u) : wait_in_queue(u, flush);
}

static const sley__op_class flush_class = {.name = "udp_flush",
                                           .start = flush_start,
                                           .cancel = send_cancel,
                                           .destroy = sley__bound_op_destroy};

sley_op *sley_udp_flush(sley_udp *u)
{
    if (!u)
        return sley__op_ready(-EBADF);
    if (u->is_unix)
        return sley__unix_datagram_flush(u);
    send_op *flush = sley__bound_op_new(&flush_class, sizeof *flush, &u->binding);
    if (!flush)
        return NULL;
    flush->stage = FLUSH;
    return &flush->base.op;
}
