/* A stream's life: binding, failing, unbinding and closing. */
#include "io/stream/stream.h"

#include "core/op/op_info.h"
#include "io/layer/layer.h"
#include "io/net/endpoint.h"
#include "io/stream/reader.h"

#include <sley/pipe.h>

#include <stdlib.h>

static sley_stream *stream_of(sley__binding *binding)
{
    return sley__container_of(binding, sley_stream, binding);
}

void sley__stream_op_describe(const sley_op *op, sley__op_info *out)
{
    const sley_stream *s = sley__stream_of_op(op);
    sley_addr peer;
    if (!out->detailed)
        return;
    if (sley_stream_peer_addr(s, &peer) == 0)
        sley__describe_addr(out, "peer", &peer);
    if (s->transport->fd(s) >= 0)
        sley__op_info_add(out, "fd %d", s->transport->fd(s));
}

/* ---- Failing ---- */

bool sley__connection_is_broken(ssize_t result)
{
    switch (-result) {
    case ECONNABORTED:
    case ECONNREFUSED:
    case ECONNRESET:
    case EHOSTUNREACH:
    case ENETUNREACH:
    case ENOTCONN:
    case EPIPE:
    case ETIMEDOUT:
        return true;
    default:
        return false;
    }
}

void sley__stream_fail(sley_stream *s, sley_loop *loop, int error)
{
    if (s->error == 0)
        s->error = error;
    sley__buffer_clear(&s->output);
    sley__output_count_unsent(s, loop, false);
    sley__stream_serve_later(s, loop);
}

void sley__stream_abort(sley_stream *s, sley_loop *loop, int error)
{
    s->transport->reset(s, loop);
    sley__input_end(s, loop, error);
}

void sley_stream_reset(sley_stream *s)
{
    if (s && sley__binding_bind_here(&s->binding) == 0)
        sley__stream_abort(s, sley__tls.loop, -ECONNABORTED);
}

/* ---- Unbinding ---- */

static bool is_awaited(const sley_stream *s)
{
    return sley__stream_has_waiting_ops(s) || !sley__list_empty(&s->peer_waits);
}

bool sley__stream_quiesce(sley_stream *s, sley_loop *loop)
{
    return sley__stream_pause(s, loop) && !s->in_flight;
}

void sley__stream_leave(sley_stream *s, sley_loop *loop)
{
    s->transport->detach(s, loop);
    s->blocked = false;
    sley__output_count_unsent(s, loop, false);
    sley__tick_hook_cancel(&s->tick_hook, loop);
    sley__binding_leave(&s->binding, is_awaited(s) || s->unbinder);
}

/* Pauses the input once the output is out, and tells whether the stream may leave its loop now. */
static bool ready_to_unbind(sley_stream *s, sley_loop *loop)
{
    return sley_stream_unsent(s) == 0 && !sley__layers_hold_output(s) &&
           sley__stream_quiesce(s, loop);
}

/* The stream may be another thread's when this returns. */
static void serve_unbinder(sley_stream *s, sley_loop *loop)
{
    bool busy = is_awaited(s);
    if (!busy && !ready_to_unbind(s, loop))
        return;
    sley_op *op = s->unbinder;
    s->unbinder = NULL;
    if (!busy)
        sley__stream_leave(s, loop);
    sley__op_end(op, loop, busy ? -EBUSY : 0);
}

static ssize_t unbind_start(sley_op *op, sley_loop *loop)
{
    sley_stream *s = sley__stream_of_op(op);
    if (!sley__binding_loop(&s->binding) && !sley__binding_closed(&s->binding))
        return 0;
    int status = sley__binding_admit(&s->binding, loop);
    if (status < 0)
        return status;
    if (s->unbinder || s->claimed || is_awaited(s))
        return -EBUSY;
    if (ready_to_unbind(s, loop)) {
        sley__stream_leave(s, loop);
        return 0;
    }
    s->unbinder = op;
    sley__stream_serve_later(s, loop);
    return SLEY__PENDING;
}

static void unbind_cancel(sley_op *op, sley_loop *loop)
{
    sley__stream_of_op(op)->unbinder = NULL;
    sley__op_end(op, loop, -ECANCELED);
}

sley_op *sley_stream_unbind(sley_stream *s)
{
    static const sley__op_class cls = {
        .name = "unbind",
        .start = unbind_start,
        .cancel = unbind_cancel,
        .destroy = sley__bound_op_destroy,
    };
    return s ? sley__bound_op_new(&cls, sizeof(sley__bound_op), &s->binding)
             : sley__op_ready(-EBADF);
}

void sley__stream_at_tick_end(sley__tick_hook *tick_hook, sley_loop *loop)
{
    sley_stream *s = sley__container_of(tick_hook, sley_stream, tick_hook);
    sley__binding_ref(&s->binding);
    if (sley__binding_is_open(&s->binding))
        sley__input_at_tick_end(s, loop);
    if (sley__binding_is_open(&s->binding))
        sley__output_at_tick_end(s, loop);
    if (!sley__list_empty(&s->peer_waits) && sley__binding_is_open(&s->binding))
        sley__peer_waits_serve(s, loop);
    if (sley__binding_is_open(&s->binding) && s->unbinder)
        serve_unbinder(s, loop);
    sley__binding_unref(&s->binding);
}

/* ---- Closing ---- */

void sley__stream_unread(sley_stream *s)
{
    if (sley__stream_is_file(s) && !s->layers)
        s->transport->unread(s, s->input.size + s->placed);
    s->placed = 0;
    sley__buffer_clear(&s->input);
}

static void close_stream(sley__binding *binding, sley_loop *loop)
{
    sley_stream *s = stream_of(binding);
    sley__stream_unread(s);
    if (!loop && s->layers && s->layers->top->open) /* Its closing messages need a loop. */
        loop = sley__binding_adopt(binding);
    if (loop) {
        if (s->frames)
            sley__frames_stop(s->frames, loop);
        sley__input_close(s, loop);
        sley__output_close(s, loop);
        sley__peer_waits_serve(s, loop);
        if (s->unbinder) {
            sley_op *op = s->unbinder;
            s->unbinder = NULL;
            sley__op_end(op, loop, -EBADF);
        }
    }
    if (s->layers)
        sley__layers_close(s);
    if (loop) {
        sley__output_pump(s, loop);
        sley__output_count_unsent(s, loop, s->blocked && s->output.size != 0);
    }
    s->transport->wind_down(s, loop);
}

/* Lets the peer of an idle socket see the end before the close call returns.
 *
 * A writer on the stream's thread sets `writing` and then reads `closed`. The closing thread has
 * set `closed` and here reads `writing`. All four are sequentially consistent, so either that write
 * is refused, or it is seen here. */
static void begin_remote_close(sley__binding *binding)
{
    sley_stream *s = stream_of(binding);
    bool plain_socket = sley__stream_is_socket(s) && !s->shared && !s->layers;
    if (plain_socket && !s->broken && !atomic_load(&s->writing))
        (void)s->transport->shutdown(s);
}

static void evict(sley__binding *binding, sley_loop *loop, bool exiting)
{
    sley_stream *s = stream_of(binding);
    s->exiting = exiting;
    if (!sley__stream_closed(s)) {
        if (s->frames)
            sley__frames_stop(s->frames, loop);
        sley__output_abandon(s, loop);
        sley__output_pump(s, loop);
    }
    s->transport->wind_down(s, loop);
}

static void free_stream(sley__binding *binding)
{
    sley_stream *s = stream_of(binding);
    sley__loans_drop(s, 0);
    free(s->frames);
    if (s->layers)
        sley__layers_free(s);
    s->transport->free(s);
}

void sley__stream_init(sley_stream *s, const sley__transport *transport)
{
    static const sley__binding_class cls = {
        .noun = "stream",
        .close = close_stream,
        .begin_remote_close = begin_remote_close,
        .evict = evict,
        .free = free_stream,
    };
    *s = (sley_stream){.transport = transport};
    sley__binding_init(&s->binding, &cls);
}

void sley_stream_close(sley_stream *s)
{
    if (s)
        sley__binding_close(&s->binding);
}

void sley__stream_close_broken(sley_stream *s)
{
    if (sley__binding_closed(&s->binding))
        return;
    s->broken = true;
    sley__binding_close(&s->binding);
}

void sley_stream_share(sley_stream *s)
{
    if (s && sley__stream_is_socket(s))
        s->shared = true;
}

/* ---- The descriptor and the addresses ---- */

int sley_stream_fd(const sley_stream *s) { return s ? s->transport->fd(s) : -EBADF; }

int sley_stream_peer_addr(const sley_stream *s, sley_addr *out)
{
    if (!s || !out)
        return s ? -EINVAL : -EBADF;
    return sley__stream_is_socket(s) ? s->transport->peer_addr(s, out) : -ENOTSOCK;
}

int sley_stream_local_addr(const sley_stream *s, sley_addr *out)
{
    if (!s || !out)
        return s ? -EINVAL : -EBADF;
    return sley__stream_is_socket(s) ? s->transport->local_addr(s, out) : -ENOTSOCK;
}
