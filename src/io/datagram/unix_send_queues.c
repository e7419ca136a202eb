/* The sending side of a Unix datagram socket, where a full receiver makes its senders wait.
 *
 * A send goes straight to the kernel. One that finds no room waits in its destination's send queue,
 * so that it holds up no other. The socket itself polls as writable however full a destination is,
 * unless it is connected there. So a send queue polls a probe: a socket that is, and never sends.
 */
#include "io/datagram/udp.h"

#include "platform/io/pipe.h"
#include "platform/io/socket.h"

#include <stdlib.h>

#define FIRST_PAUSE SLEY_MS(1)
#define LONGEST_PAUSE SLEY_MS(128)

/* It exists while a send waits in it, or while it is being served. */
typedef struct queue {
    sley__entry entry;
    sley_udp *u;
    sley_addr to;
    sley__list sends;
    int probe; /* Negative if there is none. */
    bool serving;
    sley__request poll;
    sley__alarm alarm;
    sley_ns pause;
} queue;

typedef struct queue_op {
    sley__udp_op base;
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
        queue *l = sley__container_of(e, queue, entry);
        if (sley_addr_equal(&l->to, to))
            return l;
    }
    return NULL;
}

static queue *open_queue(sley_udp *u, const sley_addr *to)
{
    queue *l = malloc(sizeof *l);
    if (l) {
        *l = (queue){.u = u, .to = *to, .probe = -1, .pause = FIRST_PAUSE};
        sley__table_add(&u->send_queues, &l->entry, hash_of(to));
    }
    return l;
}

static void stop_waiting(queue *l, sley_loop *loop)
{
    sley__backend_cancel(loop->backend, &l->poll);
    sley__alarm_clear(&l->alarm, loop);
}

static void close_queue_if_empty(queue *l, sley_loop *loop)
{
    if (l->serving || !sley__list_empty(&l->sends))
        return;
    stop_waiting(l, loop);
    if (l->probe >= 0) {
        sley__backend_release(loop->backend, l->probe);
        sley__fd_close(l->probe);
    }
    sley__table_remove(&l->u->send_queues, &l->entry);
    free(l);
}

/* ---- Waiting for room ---- */

static void serve(queue *l, sley_loop *loop);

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

/* It connects each time, because the name may have passed to another socket. */
static bool probe_finds_it_full(queue *l)
{
    if (l->to.length == 0)
        return false;
    if (l->probe < 0)
        l->probe = sley__socket_open(AF_UNIX, SOCK_DGRAM);
    return l->probe >= 0 && sley__socket_connect(l->probe, &l->to) == 0 && is_full(l->probe);
}

/* Room can also come with no event: the sender's buffer polls as writable only once three quarters
 * of it are free, and there may be no descriptor for a probe. Then it looks, ever less often. */
static void await_room(queue *l, sley_loop *loop)
{
    if (probe_finds_it_full(l) &&
        sley__backend_poll(loop->backend, &l->poll, l->probe, POLLOUT, on_room) == 0)
        return;
    if (is_full(l->u->fd))
        (void)sley__backend_poll(loop->backend, &l->poll, l->u->fd, POLLOUT, on_room);
    sley__alarm_set_after(&l->alarm, loop, l->pause, on_pause_over);
    if (l->pause < LONGEST_PAUSE)
        l->pause *= 2;
}

/* ---- The ops ---- */

static void end_op(queue_op *op, sley_loop *loop, ssize_t result)
{
    if (op->queue) {
        sley__list_remove(&op->queue->sends, &op->in_queue);
        close_queue_if_empty(op->queue, loop);
    }
    sley__udp_op_end(&op->base, &op->base.u->queue_ops, loop, result);
}

/* Also ends the flushes that waited only for it. */
static void end_and_flush(queue_op *op, sley_loop *loop, ssize_t result)
{
    sley_udp *u = op->base.u;
    sley__binding_ref(&u->binding);
    end_op(op, loop, result);
    while ((op = sley__udp_oldest(&u->queue_ops)) && !op->queue)
        end_op(op, loop, sley__binding_closed(&u->binding) ? -EBADF : 0);
    sley__binding_unref(&u->binding);
}

void sley__send_queues_fail(sley_udp *u, sley_loop *loop, int error)
{
    for (queue_op *op; (op = sley__udp_oldest(&u->queue_ops));)
        end_op(op, loop, error);
}

static ssize_t try_send(const queue_op *op)
{
    return sley__datagram_calls()->send_unix(op->base.u->fd, &op->to, op->parts, op->count);
}

static void serve(queue *l, sley_loop *loop)
{
    sley_udp *u = l->u;
    sley__binding_ref(&u->binding);
    stop_waiting(l, loop);
    l->serving = true;
    while (l->sends.first) {
        queue_op *op = sley__container_of(l->sends.first, queue_op, in_queue);
        ssize_t result = try_send(op);
        if (result == -EAGAIN) {
            await_room(l, loop);
            break;
        }
        l->pause = FIRST_PAUSE;
        end_and_flush(op, loop, result);
    }
    l->serving = false;
    close_queue_if_empty(l, loop);
    sley__binding_unref(&u->binding);
}

static ssize_t send_start(sley_op *base, sley_loop *loop)
{
    queue_op *op = (queue_op *)base;
    sley_udp *u = op->base.u;
    int status = sley__binding_bind(&u->binding, loop);
    if (status < 0)
        return status;
    /* So the connected peer has one send queue, and a reply reaches it even if it has no name. */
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
    sley__list_push(&u->queue_ops, &op->base.link);
    return SLEY__PENDING;
}

static ssize_t flush_start(sley_op *base, sley_loop *loop)
{
    queue_op *op = (queue_op *)base;
    sley_udp *u = op->base.u;
    int status = sley__binding_bind(&u->binding, loop);
    if (status < 0 || sley__list_empty(&u->queue_ops))
        return status;
    op->queue = NULL;
    sley__list_push(&u->queue_ops, &op->base.link);
    return SLEY__PENDING;
}

static void cancel(sley_op *op, sley_loop *loop)
{
    end_and_flush((queue_op *)op, loop, -ECANCELED);
}

sley_op *sley__send_queues_send(sley_udp *u, const struct iovec parts[], size_t n,
                                const sley_addr *to)
{
    static const sley__op_class cls = {
        .name = "udp_send", .start = send_start, .cancel = cancel, .destroy = sley__udp_op_destroy};
    if (to && to->storage.ss_family != AF_UNIX)
        return sley__op_ready(sley__udp_refuse_family(to));
    queue_op *op = sley__udp_op_new(&cls, sizeof *op + n * sizeof *parts, u);
    if (!op)
        return NULL;
    op->to = to ? *to : (sley_addr){0};
    op->count = n;
    for (size_t i = 0; i < n; i++)
        op->parts[i] = parts[i];
    return &op->base.op;
}

sley_op *sley__send_queues_flush(sley_udp *u)
{
    static const sley__op_class cls = {.name = "udp_flush",
                                       .start = flush_start,
                                       .cancel = cancel,
                                       .destroy = sley__udp_op_destroy};
    return sley__udp_op_new(&cls, sizeof(queue_op), u);
}
