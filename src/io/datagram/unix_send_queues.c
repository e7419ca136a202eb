/* The sending side of a Unix datagram socket, where a full receiver makes its senders wait.
 *
 * A send goes straight to the kernel. A send that finds no room waits in a queue for its own
 * destination, so that it holds up no send to another. A socket polls as writable however full a
 * destination is, unless it is connected to that destination. So each queue polls a probe: a second
 * socket that is connected there, and never sends. */
#include "io/datagram/udp.h"

#include "base/backoff.h"
#include "platform/io/pipe.h"
#include "platform/io/socket.h"

#include <stdlib.h>

#define FIRST_PAUSE SLEY_MS(1)
#define LONGEST_PAUSE SLEY_MS(128)

/* The sends that wait for one destination. A queue is freed once it is empty and not `serving`. */
typedef struct queue {
    sley__entry entry;
    sley_udp *u;
    sley_addr to;
    sley__list sends;
    int probe; /* Negative if there is none. */
    bool serving;
    sley__request poll;
    sley__alarm alarm;
    sley__backoff backoff;
} queue;

typedef struct queue_op {
    sley__bound_op base;
    sley__link in_queue;
    queue *queue; /* NULL for a flush. */
    sley_addr to; /* Of length 0 for the connected peer. */
    size_t count;
    struct iovec parts[];
} queue_op;

/* ---- Finding a send queue ---- */

static uint64_t hash_of(const sley_addr *addr)
{
    char text[SLEY_ADDR_TEXT];
    return sley__key_with(0, sley_addr_format(addr, text));
}

static queue *find_queue(const sley_udp *u, const sley_addr *to)
{
    sley__entry *oldest =
        u->send_queues.keys ? sley__table_find(&u->send_queues, hash_of(to)) : NULL;
    for (sley__entry *e = oldest; e; e = e->newer == oldest ? NULL : e->newer) {
        queue *q = sley__container_of(e, queue, entry);
        if (sley_addr_equal(&q->to, to))
            return q;
    }
    return NULL;
}

static queue *open_queue(sley_udp *u, const sley_addr *to)
{
    queue *q = malloc(sizeof *q);
    if (q) {
        *q = (queue){.u = u, .to = *to, .probe = -1};
        sley__table_add(&u->send_queues, &q->entry, hash_of(to));
    }
    return q;
}

static void stop_waiting(queue *q, sley_loop *loop)
{
    sley__backend_cancel(loop->backend, &q->poll);
    sley__alarm_clear(&q->alarm, loop);
}

static void close_queue_if_empty(queue *q, sley_loop *loop)
{
    if (q->serving || !sley__list_empty(&q->sends))
        return;
    stop_waiting(q, loop);
    if (q->probe >= 0) {
        sley__backend_release(loop->backend, q->probe);
        sley__fd_close(q->probe);
    }
    sley__table_remove(&q->u->send_queues, &q->entry);
    free(q);
}

/* ---- Waiting for room ---- */

static void serve(queue *q, sley_loop *loop);

static void on_room(sley__request *request, ssize_t result, const void *data)
{
    (void)result;
    (void)data;
    serve(sley__container_of(request, queue, poll), sley__tls.loop);
}

static void on_pause_over(sley__alarm *alarm, sley_loop *loop)
{
    serve(sley__container_of(alarm, queue, alarm), loop);
}

static bool is_full(int fd) { return sley__fd_events(fd, POLLOUT) == 0; }

/* The probe connects anew each time, because the name may have passed to another socket. */
static bool probe_finds_destination_full(queue *q)
{
    if (q->to.length == 0)
        return false;
    if (q->probe < 0)
        q->probe = sley__socket_open(AF_UNIX, SOCK_DGRAM);
    return q->probe >= 0 && sley__socket_connect(q->probe, &q->to) == 0 && is_full(q->probe);
}

/* Room can also come with no event: the sender's buffer polls as writable only once three quarters
 * of it are free, and there may be no descriptor for a probe. So the send is also tried again on a
 * timer. */
static void await_room(queue *q, sley_loop *loop)
{
    if (probe_finds_destination_full(q) &&
        sley__backend_poll(loop->backend, &q->poll, q->probe, POLLOUT, on_room) == 0)
        return;
    if (is_full(q->u->fd))
        (void)sley__backend_poll(loop->backend, &q->poll, q->u->fd, POLLOUT, on_room);
    sley_ns pause = sley__backoff_next(&q->backoff, FIRST_PAUSE, LONGEST_PAUSE);
    sley__alarm_set_after(&q->alarm, loop, pause, on_pause_over);
}

/* ---- The ops ---- */

static void end_op(queue_op *op, sley_loop *loop, ssize_t result)
{
    if (op->queue) {
        sley__list_remove(&op->queue->sends, &op->in_queue);
        close_queue_if_empty(op->queue, loop);
    }
    sley__bound_op_end(&op->base, &sley__udp_of(op->base.binding)->sends, loop, result);
}

/* Ends `op`, and the flushes that waited for nothing else. */
static void end_and_flush(queue_op *op, sley_loop *loop, ssize_t result)
{
    sley_udp *u = sley__udp_of(op->base.binding);
    sley__binding_ref(&u->binding);
    end_op(op, loop, result);
    while ((op = sley__bound_op_first(&u->sends)) && !op->queue)
        end_op(op, loop, sley__binding_closed(&u->binding) ? -EBADF : 0);
    sley__binding_unref(&u->binding);
}

void sley__unix_datagram_fail_sends(sley_udp *u, sley_loop *loop, int error)
{
    for (queue_op *op; (op = sley__bound_op_first(&u->sends));)
        end_op(op, loop, error);
}

static ssize_t try_send(const queue_op *op)
{
    return sley__datagram_calls()->send_unix(sley__udp_of(op->base.binding)->fd, &op->to, op->parts,
                                             op->count);
}

static void serve(queue *q, sley_loop *loop)
{
    sley_udp *u = q->u;
    sley__binding_ref(&u->binding);
    stop_waiting(q, loop);
    q->serving = true;
    while (q->sends.first && sley__binding_is_open(&u->binding)) {
        queue_op *op = sley__container_of(q->sends.first, queue_op, in_queue);
        ssize_t result = try_send(op);
        if (result == -EAGAIN) {
            await_room(q, loop);
            break;
        }
        q->backoff = (sley__backoff){0};
        end_and_flush(op, loop, result);
    }
    q->serving = false;
    close_queue_if_empty(q, loop);
    sley__binding_unref(&u->binding);
}

static ssize_t send_start(sley_op *base, sley_loop *loop)
{
    queue_op *op = (queue_op *)base;
    sley_udp *u = sley__udp_of(op->base.binding);
    int status = sley__binding_admit(&u->binding, loop);
    if (status < 0)
        return status;
    /* The connected peer has one queue however it is named, and gets replies if it has no name. */
    if (u->unix_peer.length != 0 && sley_addr_equal(&op->to, &u->unix_peer))
        op->to = (sley_addr){0};
    else if (op->to.length <= sizeof(sa_family_t) &&
             (op->to.length != 0 || u->unix_peer.length == 0))
        return -EDESTADDRREQ;
    op->queue = find_queue(u, &op->to);
    if (!op->queue) {
        ssize_t result = try_send(op);
        if (result != -EAGAIN)
            return result;
        op->queue = open_queue(u, &op->to);
        if (!op->queue)
            return -ENOMEM;
        await_room(op->queue, loop);
    }
    sley__list_push(&op->queue->sends, &op->in_queue);
    sley__list_push(&u->sends, &op->base.link);
    return SLEY__PENDING;
}

static ssize_t flush_start(sley_op *base, sley_loop *loop)
{
    queue_op *op = (queue_op *)base;
    sley_udp *u = sley__udp_of(op->base.binding);
    int status = sley__binding_admit(&u->binding, loop);
    if (status < 0 || sley__list_empty(&u->sends))
        return status;
    op->queue = NULL;
    sley__list_push(&u->sends, &op->base.link);
    return SLEY__PENDING;
}

static void cancel(sley_op *op, sley_loop *loop)
{
    end_and_flush((queue_op *)op, loop, -ECANCELED);
}

sley_op *sley__unix_datagram_send(sley_udp *u, const struct iovec parts[], size_t n,
                                  const sley_addr *to)
{
    static const sley__op_class cls = {.name = "udp_send",
                                       .start = send_start,
                                       .cancel = cancel,
                                       .destroy = sley__bound_op_destroy};
    if (to && to->storage.ss_family != AF_UNIX)
        return sley__op_ready(sley__udp_refuse_family(to));
    queue_op *op = sley__bound_op_new(&cls, sizeof *op + n * sizeof *parts, &u->binding);
    if (!op)
        return NULL;
    op->to = to ? *to : (sley_addr){0};
    op->count = n;
    for (size_t i = 0; i < n; i++)
        op->parts[i] = parts[i];
    return &op->base.op;
}

sley_op *sley__unix_datagram_flush(sley_udp *u)
{
    static const sley__op_class cls = {.name = "udp_flush",
                                       .start = flush_start,
                                       .cancel = cancel,
                                       .destroy = sley__bound_op_destroy};
    return sley__bound_op_new(&cls, sizeof(queue_op), &u->binding);
}
