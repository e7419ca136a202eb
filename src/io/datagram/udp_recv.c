/* The receiving side of a UDP socket: hands each datagram to a demux's wait or to a receive. */
#include "io/datagram/udp.h"

#include "core/op/op_info.h"
#include "io/net/addr.h"
#include "io/net/endpoint.h"

#include <string.h>

typedef struct recv_op {
    sley__udp_op base;
    void *buf;
    size_t cap;
    sley_addr *from;
} recv_op;

static bool is_wanted(const sley_udp *u)
{
    return (u->source.demux || !sley__list_empty(&u->receives)) && !u->leaving;
}

/* Tells whether it has left a datagram in `*lone`, as sley__recv_queue_fill() may. */
static bool fill_recv_queue(sley_udp *u, sley__datagram *lone)
{
    int status = sley__recv_queue_fill(&u->recv_queue, u->fd, u->is_unix, lone);
    if (status < 0)
        u->held_error = status;
    u->sort_is_last = false;
    return status > 0;
}

static bool has_result(const sley_udp *u)
{
    return u->held_error || !sley__recv_queue_empty(&u->recv_queue);
}

static void store_sender(const sley__datagram *datagram, sley_addr *out)
{
    *out = (sley_addr){.length = datagram->from_length};
    memcpy(&out->storage, datagram->from, out->length);
    if (out->storage.ss_family == AF_INET6)
        sley__addr_unmap(out);
    out->local = datagram->local.ip;
}

static ssize_t deliver(const recv_op *recv, const sley__datagram *datagram)
{
    if (recv->from)
        store_sender(datagram, recv->from);
    return sley__copy_message(recv->buf, recv->cap, datagram->data, datagram->size);
}

static ssize_t take_result(sley_udp *u, const recv_op *recv)
{
    if (u->held_error)
        return sley__udp_take_held_error(u);
    sley__datagram datagram = sley__recv_queue_oldest(&u->recv_queue);
    sley__recv_queue_remove(&u->recv_queue);
    return deliver(recv, &datagram);
}

void sley__udp_fail_receives(sley_udp *u, sley_loop *loop, int error)
{
    for (recv_op *recv; (recv = sley__udp_oldest(&u->receives));)
        sley__udp_op_end(&recv->base, &u->receives, loop, error);
    sley__demux_fail(&u->source, loop, error);
}

/* Hands out one datagram or error, and tells whether it could. A wait that is there gets its reply
 * at once, ahead of any timer. That there is none is believed only once `*settled`: when the tasks
 * that might start one have had their turn. */
static bool sort_one(sley_udp *u, sley_loop *loop, bool *settled)
{
    sley_demux *demux = u->source.demux;
    recv_op *recv = sley__udp_oldest(&u->receives);
    if (!(recv && u->held_error)) {
        if (sley__recv_queue_empty(&u->recv_queue))
            return false;
        sley__datagram datagram = sley__recv_queue_oldest(&u->recv_queue);
        if (demux && sley__demux_match(demux, loop, datagram.data, datagram.size)) {
            sley__recv_queue_remove(&u->recv_queue);
            return true;
        }
        if (demux && !*settled)
            return false;
        if (!recv) {
            sley__recv_queue_remove(&u->recv_queue);
            sley__demux_unmatched(demux, loop, datagram.data, datagram.size);
            return true;
        }
    }
    sley__udp_op_end(&recv->base, &u->receives, loop, take_result(u, recv));
    if (sley__list_empty(&u->receives))
        *settled = false; /* That receiver may come back for the next. */
    return true;
}

/* The caller holds a reference: ending an op, like a hook, may close the socket. */
static void sort(sley_udp *u, sley_loop *loop, bool settled)
{
    while (!sley__binding_closed(&u->binding) && is_wanted(u)) {
        if (sort_one(u, loop, &settled))
            continue;
        int status = sley__udp_listen(u, loop);
        if (status < 0)
            sley__udp_fail_receives(u, loop, status);
        return;
    }
}

static void run_sort_job(sley__job *job, sley_loop *loop)
{
    sley_udp *u = sley__container_of(job, sley_udp, sort_job);
    u->sort_queued = false;
    sort(u, loop, u->sort_is_last);
    sley__udp_leave_if_done(u, loop);
    sley__binding_unref(&u->binding);
}

static void on_readable(sley__request *request, ssize_t result, const void *data)
{
    (void)data;
    sley_udp *u = sley__container_of(request, sley_udp, readable);
    u->recv_queue.drained = false;
    sley__binding_ref(&u->binding);
    if (result < 0) {
        sley__udp_fail_receives(u, sley__tls.loop, (int)result);
    } else if (is_wanted(u)) {
        recv_op *recv = u->source.demux || u->held_error ? NULL : sley__udp_oldest(&u->receives);
        sley__datagram lone;
        if (!recv)
            fill_recv_queue(u, NULL);
        else if (fill_recv_queue(u, &lone))
            sley__udp_op_end(&recv->base, &u->receives, sley__tls.loop, deliver(recv, &lone));
        sort(u, sley__tls.loop, false);
    }
    sley__binding_unref(&u->binding);
}

/* The poll is active only while the receive queue is empty. */
int sley__udp_listen(sley_udp *u, sley_loop *loop)
{
    if (sley__recv_queue_empty(&u->recv_queue) &&
        (!u->held_error || sley__list_empty(&u->receives))) {
        if (sley__request_active(&u->readable))
            return 0;
        int events = POLLIN | (u->recv_queue.drained ? SLEY__POLL_DRAINED : 0);
        return sley__backend_poll(loop->backend, &u->readable, u->fd, events, on_readable);
    }
    if (!u->sort_queued) {
        u->sort_queued = true;
        u->sort_is_last = true;
        u->sort_job.run = run_sort_job;
        sley__binding_ref(&u->binding);
        sley__loop_queue(loop, &u->sort_job);
    }
    return 0;
}

/* ---- The op ---- */

static ssize_t recv_start(sley_op *op, sley_loop *loop)
{
    recv_op *recv = (recv_op *)op;
    sley_udp *u = recv->base.u;
    int status = sley__binding_bind(&u->binding, loop);
    if (status < 0)
        return status;
    if (!is_wanted(u)) {
        sley__datagram lone;
        if (!has_result(u) && !u->recv_queue.drained && !sley__request_active(&u->readable) &&
            fill_recv_queue(u, &lone))
            return deliver(recv, &lone);
        if (has_result(u))
            return take_result(u, recv);
    }
    sley__list_push(&u->receives, &recv->base.link);
    status = sley__udp_listen(u, loop);
    if (status == 0)
        return SLEY__PENDING;
    sley__list_remove(&u->receives, &recv->base.link);
    return status;
}

static void recv_cancel(sley_op *op, sley_loop *loop)
{
    sley__udp_op *recv = (sley__udp_op *)op;
    sley__udp_op_end(recv, &recv->u->receives, loop, -ECANCELED);
}

static void describe(const sley_op *op, sley__op_info *out)
{
    sley__describe_socket(out, ((const sley__udp_op *)op)->u->fd);
}

static const sley__op_class recv_class = {.name = "udp_recv",
                                          .start = recv_start,
                                          .cancel = recv_cancel,
                                          .destroy = sley__udp_op_destroy,
                                          .describe = describe};

sley_op *sley_udp_recv(sley_udp *u, void *buf, size_t cap, sley_addr *from)
{
    if (!u || (!buf && cap > 0))
        return sley__op_ready(u ? -EINVAL : -EBADF);
    recv_op *recv = sley__udp_op_new(&recv_class, sizeof *recv, u);
    if (!recv)
        return NULL;
    recv->buf = buf;
    recv->cap = cap;
    recv->from = from;
    return &recv->base.op;
}
