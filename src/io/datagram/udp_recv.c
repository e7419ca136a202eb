/* The receiving side of a datagram socket: gives each datagram to a demux's wait or to a receive.
 *
 * Datagrams come from the kernel in batches, and those that nothing waits for are held. Without a
 * demux, the next batch is taken only for a receive that finds nothing held, so a flood waits in
 * the kernel. With a demux, each tick takes all that is waiting, since any of it may be a reply. So
 * the replies that finish work never queue behind the requests that start more. */
#include "io/datagram/udp.h"

#include "core/op/op_info.h"
#include "io/net/addr.h"
#include "io/net/endpoint.h"

#include <string.h>

/* The kernel counts at least this much of a socket's buffer for a datagram, beside its bytes. */
enum { KERNEL_OVERHEAD = 512 };

typedef struct recv_op {
    sley__bound_op base;
    void *buf;
    size_t cap;
    sley_addr *from;
} recv_op;

/* The header of a held datagram. */
typedef struct sender {
    sley__local_ip local;
    socklen_t length;
    char address[];
} sender;

/* ---- Serving receives ---- */

/* `from` may be NULL. */
SLEY__INLINE void store_sender(sley_addr *from, const sley__datagram *datagram)
{
    if (from) {
        sley__addr_store(from, datagram->from, datagram->from_length);
        if (from->storage.ss_family == AF_INET6)
            sley__addr_unmap(from);
        sley__udp_note_local(from, &datagram->local);
    }
}

void sley__udp_sender_of(const sley__message *held, sley_addr *out)
{
    const sender *from = (const sender *)held->bytes;
    store_sender(out, &(sley__datagram){.from = from->address,
                                        .from_length = from->length,
                                        .local = from->local});
}

SLEY__INLINE ssize_t deliver(const recv_op *recv, const sley__datagram *datagram)
{
    store_sender(recv->from, datagram);
    return sley__copy_message(recv->buf, recv->cap, datagram->data, datagram->size);
}

/* Gives the result for a receive from what the socket holds, or SLEY__PENDING. */
static ssize_t take_held(sley_udp *u, const recv_op *recv)
{
    if (u->held_error)
        return sley__udp_take_held_error(u);
    sley__message *message = sley__demux_take_oldest(&u->source);
    if (!message)
        return SLEY__PENDING;
    if (recv->from)
        sley__udp_sender_of(message, recv->from);
    ssize_t result =
        sley__copy_message(recv->buf, recv->cap, sley__message_data(message), message->size);
    sley__message_free(message);
    return result;
}

static recv_op *next_receive(const sley_udp *u)
{
    return sley__bound_op_next(&u->binding, &u->receives);
}

/* The caller holds a reference, here and wherever ops end: ending one may close the socket. */
static void serve_from_held(sley_udp *u, sley_loop *loop)
{
    for (recv_op *recv; (recv = next_receive(u));) {
        ssize_t result = take_held(u, recv);
        if (result == SLEY__PENDING)
            return;
        sley__bound_op_end(&recv->base, &u->receives, loop, result);
    }
}

void sley__udp_fail_receives(sley_udp *u, sley_loop *loop, int error)
{
    sley__bound_op_end_all(&u->receives, loop, error);
    sley__demux_fail(&u->source, loop, error);
}

void sley__udp_serve_receives(sley_udp *u, sley_loop *loop)
{
    serve_from_held(u, loop);
    int status = sley__udp_listen(u, loop);
    if (status < 0)
        sley__udp_fail_receives(u, loop, status);
}

/* ---- Taking datagrams from the kernel ---- */

void sley__udp_note_error(sley_udp *u, int error)
{
    /* A router's "too big" is about a datagram that was sent. From a receive, -EMSGSIZE would mean
     * that a datagram had arrived and was cut short. */
    if (error != -EMSGSIZE || u->is_unix)
        u->held_error = error;
    else if (!u->send_failure)
        u->send_failure = error;
}

/* When receives fall behind on a socket that also gets replies, the kernel would drop replies and
 * requests alike. So sley goes on reading, and drops only what has no wait. */
static bool sheds_load(const sley_udp *u)
{
    return !u->is_unix && u->source.demux && sley__demux_has_slow_taker(u->source.demux);
}

SLEY__INLINE bool wants_input(const sley_udp *u)
{
    if (!sley__binding_is_open(&u->binding))
        return false;
    if (u->source.demux)
        return !sley__message_queue_full(&u->source.held) || sheds_load(u);
    return !sley__list_empty(&u->receives) && !sley__message_queue_oldest(&u->source.held);
}

static void hold(sley_udp *u, sley_loop *loop, const sley__datagram *datagram)
{
    sley__message *message = sley__message_queue_push(
        &u->source.held, sizeof(sender) + datagram->from_length, datagram->data, datagram->size);
    if (!message) {
        u->held_error = -ENOMEM;
        return;
    }
    sender *from = (sender *)message->bytes;
    from->local = datagram->local;
    from->length = datagram->from_length;
    memcpy(from->address, datagram->from, datagram->from_length);
    /* At once, so that the hook runs before the tasks that later datagrams wake. Otherwise, and if
     * this fails, sley__udp_listen() does it for the whole batch. */
    if (u->source.demux && sley__demux_has_hook(&u->source.demux->options) &&
        sley__binding_is_open(&u->binding))
        (void)sley__demux_settle_later(u->source.demux, loop);
}

/* Gives a datagram to the op that waits for it, and tells whether there is one. */
static bool give_to_op(sley_udp *u, sley_loop *loop, const sley__datagram *datagram)
{
    if (u->source.demux) {
        ssize_t result;
        sley_op *wait =
            sley__demux_deliver(u->source.demux, datagram->data, datagram->size, &result);
        if (wait) {
            store_sender(((sley__demux_wait *)wait)->from, datagram);
            sley__op_end(wait, loop, result);
        }
        return wait != NULL;
    }
    recv_op *recv = next_receive(u);
    if (!recv || sley__message_queue_oldest(&u->source.held))
        return false;
    sley__bound_op_end(&recv->base, &u->receives, loop, deliver(recv, datagram));
    return true;
}

/* Cuts apart the datagrams that the kernel has joined, and hands out or holds each. */
static void dispatch(sley_udp *u, sley_loop *loop, const sley__datagram *joined, bool may_hold)
{
    sley__datagram datagram = *joined;
    size_t left = joined->size;
    do {
        datagram.size = joined->segment && joined->segment < left ? joined->segment : left;
        if (!give_to_op(u, loop, &datagram) && may_hold)
            hold(u, loop, &datagram);
        datagram.data = (const char *)datagram.data + datagram.size;
        left -= datagram.size;
    } while (left > 0);
}

/* Takes one batch. Gives how much of the kernel's buffer it filled at least; 0 if there was none.
 */
static size_t receive_batch(sley_udp *u, sley_loop *loop)
{
    if (!u->scratch && !(u->scratch = sley__udp_scratch_ref(loop))) {
        u->held_error = -ENOMEM;
        return 0;
    }
    sley__datagram batch[SLEY__UDP_BATCH];
    const sley__datagrams *calls = sley__datagram_calls();
    int count = (u->is_unix ? calls->receive_unix : calls->receive)(u->fd, u->scratch->room, batch);
    u->drained = count == -EAGAIN || (count > 0 && count < SLEY__UDP_BATCH && !u->is_unix);
    if (count == -EAGAIN)
        return 0;
    if (count < 0) {
        sley__udp_note_error(u, count);
        return SLEY__UDP_MAX_IPV6; /* So that an error that never clears is soon given up on. */
    }
    bool may_hold = !sley__message_queue_full(&u->source.held);
    size_t filled = 0;
    /* Ending an op may start a receive on any socket, or close this one. */
    sley__udp_scratch *scratch = sley__udp_scratch_ref(loop);
    scratch->busy = true;
    for (int i = 0; i < count; i++) {
        filled += batch[i].size + KERNEL_OVERHEAD;
        dispatch(u, loop, &batch[i], may_hold);
    }
    scratch->busy = false;
    sley__udp_scratch_unref(loop);
    return filled;
}

/* Takes what was waiting when the poll ended, and tells whether there was anything. That cannot
 * have been more than the kernel's buffer holds, so a flood does not keep the loop here. */
static bool receive_waiting(sley_udp *u, sley_loop *loop)
{
    size_t total = 0, filled = 1;
    while (filled > 0 && !u->drained && wants_input(u)) {
        if (total >= SLEY__MESSAGE_QUEUE_LIMIT && total >= sley__datagram_calls()->capacity(u->fd))
            break;
        filled = receive_batch(u, loop);
        total += filled;
        if (u->held_error)
            serve_from_held(u, loop);
    }
    return total > 0;
}

static void on_readable(sley__request *request, ssize_t result, const void *data)
{
    (void)data;
    sley_udp *u = sley__container_of(request, sley_udp, readable);
    sley_loop *loop = sley__tls.loop;
    u->drained = false;
    sley__binding_ref(&u->binding);
    if (result < 0) {
        sley__udp_fail_receives(u, loop, (int)result);
    } else {
        /* The error itself was handed out a tick ago, so its task has had time to read the report.
         */
        if (!receive_waiting(u, loop) && u->drained && result & POLLERR)
            sley__datagram_calls()->discard_error_reports(u->fd);
        sley__udp_serve_receives(u, loop);
    }
    sley__binding_unref(&u->binding);
}

static void on_tick_end(sley__tick_hook *hook, sley_loop *loop)
{
    sley_udp *u = sley__container_of(hook, sley_udp, recv_hook);
    sley__binding_ref(&u->binding);
    sley__udp_serve_receives(u, loop);
    sley__binding_unref(&u->binding);
}

int sley__udp_listen(sley_udp *u, sley_loop *loop)
{
    if (!sley__binding_is_open(&u->binding))
        return 0;
    bool holds_datagrams = sley__message_queue_oldest(&u->source.held);
    if ((u->held_error || (holds_datagrams && !u->source.demux)) && !sley__list_empty(&u->receives))
        sley__tick_hook_queue(loop, &u->recv_hook, on_tick_end);
    if (holds_datagrams && u->source.demux && sley__demux_settle_later(u->source.demux, loop) < 0)
        return -ENOMEM;
    if (sley__request_active(&u->readable) || !wants_input(u))
        return 0;
    return sley__backend_await_input(loop->backend, &u->readable, u->fd, u->drained, on_readable);
}

void sley__udp_stop_receiving(sley_udp *u, sley_loop *loop)
{
    sley__backend_cancel(loop->backend, &u->readable);
    sley__tick_hook_cancel(&u->recv_hook, loop);
    if (u->source.demux)
        sley__demux_suspend(u->source.demux);
    if (u->scratch)
        sley__udp_scratch_unref(loop);
    u->scratch = NULL;
    u->drained = false;
}

/* ---- The op ---- */

/* Whether a receive that starts now should ask the kernel itself, rather than wait for a poll. */
static bool may_receive_at_once(const sley_udp *u, const sley_loop *loop)
{
    return !u->drained && !u->source.demux && !sley__request_active(&u->readable) &&
           !(loop->udp_scratch && loop->udp_scratch->busy);
}

static ssize_t recv_start(sley_op *op, sley_loop *loop)
{
    recv_op *recv = (recv_op *)op;
    sley_udp *u = sley__udp_of(recv->base.binding);
    int status = sley__binding_admit(&u->binding, loop);
    if (status < 0)
        return status;
    if (sley__list_empty(&u->receives)) {
        ssize_t result = take_held(u, recv);
        if (result == SLEY__PENDING && may_receive_at_once(u, loop)) {
            (void)receive_batch(u, loop);
            result = take_held(u, recv);
        }
        if (result != SLEY__PENDING)
            return result;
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
    sley__bound_op *recv = (sley__bound_op *)op;
    sley__bound_op_end(recv, &sley__udp_of(recv->binding)->receives, loop, -ECANCELED);
}

static void describe(const sley_op *op, sley__op_info *out)
{
    sley__describe_socket(out, sley__udp_of(((const sley__bound_op *)op)->binding)->fd);
}

static const sley__op_class recv_class = {.name = "udp_recv",
                                          .start = recv_start,
                                          .cancel = recv_cancel,
                                          .destroy = sley__bound_op_destroy,
                                          .describe = describe};

sley_op *sley_udp_recv(sley_udp *u, void *buf, size_t cap, sley_addr *from)
{
    if (!u || (!buf && cap > 0))
        return sley__op_ready(u ? -EINVAL : -EBADF);
    recv_op *recv = sley__bound_op_new(&recv_class, sizeof *recv, &u->binding);
    if (!recv)
        return NULL;
    recv->buf = buf;
    recv->cap = cap;
    recv->from = from;
    return &recv->base.op;
}
