/* A stream's output: gathers a tick's writes, and holds writers back when the peer is slow. */
#include "io/layer/layer.h"
#include "io/stream/writer.h"
#include "platform/io/socket.h"

#include <sley/library.h>

#include <limits.h>

/* An interrupted write is completed if no more than this is left of it. */
enum { MOST_COPIED_REST = 1024 * 1024 };

static sley__list *list_of(sley_stream *s, const sley__writer *w)
{
    return w->kind == SLEY__WRITE_FLUSHER ? &s->flushers : &s->writers;
}

static bool has_waiters(const sley_stream *s)
{
    return !sley__list_empty(&s->writers) || !sley__list_empty(&s->flushers);
}

static bool half_done(const sley__writer *w)
{
    return w->kind == SLEY__WRITE_DIRECT && w->left != w->size;
}

/* A release store, because a closing thread that reads false ends the sending side, which must
 * follow the writes. See begin_remote_close() in stream.c. */
static void note_if_idle(sley_stream *s)
{
    if (s->output.size == 0 && sley__list_empty(&s->writers))
        atomic_store_explicit(&s->writing, false, memory_order_release);
}

/* ---- Serving the ops ---- */

static int write_refusal(const sley_stream *s)
{
    if (s->error != 0)
        return s->error;
    return s->output_ended ? -EPIPE : 0;
}

/* Appends `size` bytes from `parts`. False if there is no memory. */
SLEY__INLINE bool copy_in(sley_stream *s, sley_loop *loop, const struct iovec *parts, size_t size)
{
    if (size == 0)
        return true;
    if (!sley__buffer_reserve(&s->output, size))
        return false;
    for (; size != 0; size -= parts->iov_len, parts++)
        sley__buffer_put(&s->output, parts->iov_base, parts->iov_len);
    sley__stream_serve_later(s, loop);
    return true;
}

/* Gives the result of a write that copies, or SLEY__PENDING. */
SLEY__INLINE ssize_t write_copy(sley_stream *s, sley_loop *loop, const struct iovec *parts,
                                size_t size)
{
    bool room = sley__output_has_room(s, loop);
    int status = write_refusal(s);
    if (status < 0)
        return status;
    if (!room)
        return SLEY__PENDING;
    return copy_in(s, loop, parts, size) ? (ssize_t)size : -ENOMEM;
}

static ssize_t write_direct(sley_stream *s, sley_loop *loop, sley__writer *w)
{
    int status = write_refusal(s);
    if (status < 0)
        return status;
    sley__output_transmit(s, loop, w);
    if (w->left == 0 && !(sley__stream_is_file(s) && s->in_flight))
        return (ssize_t)w->size;
    return s->error != 0 ? s->error : SLEY__PENDING;
}

static ssize_t write_by_push(sley_stream *s, sley_loop *loop, sley__writer *w)
{
    sley__output_transmit(s, loop, NULL);
    int status = write_refusal(s);
    if (status < 0 || !sley__output_can_transmit(s))
        return status < 0 ? status : SLEY__PENDING;
    const sley__pusher *p = sley__pusher_of(w);
    ssize_t result = p->push(s, w->parts[0], p->arg, p->size);
    if (result == -EAGAIN || sley__connection_is_broken(result)) {
        sley__output_account(s, loop, NULL, 0, 1, result);
        return s->error != 0 ? s->error : SLEY__PENDING;
    }
    if (result <= 0 || w->size == 0)
        return result;
    w->kind = SLEY__WRITE_DIRECT;
    sley__writer_skip(w, (size_t)result);
    return write_direct(s, loop, w);
}

/* ---- Taking turns ---- */

/* Does what can be done for the writer whose turn it is, and gives its result or SLEY__PENDING. */
SLEY__INLINE ssize_t advance(sley_stream *s, sley_loop *loop, sley__writer *w)
{
    if (sley__unlikely(s->layers))
        return sley__layers_advance(s, loop, w);
    if (w->kind == SLEY__WRITE_COPIED)
        return write_copy(s, loop, w->next, w->left);
    if (w->kind == SLEY__WRITE_DIRECT)
        return write_direct(s, loop, w);
    if (w->kind == SLEY__WRITE_PUSH)
        return write_by_push(s, loop, w);
    return w->kind == SLEY__WRITE_SHUTDOWN ? sley__output_end(s, loop)
                                           : sley__output_begin_flush(s, loop, w);
}

static void end_writer(sley_stream *s, sley_loop *loop, sley__writer *w, ssize_t result)
{
    sley__bound_op_end(&w->base, list_of(s, w), loop, result);
}

/* Ends one op, or moves a flush on to the flushers. False if no op can make progress. */
static bool serve_one(sley_stream *s, sley_loop *loop)
{
    sley__writer *w = sley__bound_op_next(&s->binding, &s->writers);
    if (w) {
        ssize_t result = advance(s, loop, w);
        if (result != SLEY__PENDING || w->kind == SLEY__WRITE_FLUSHER) {
            sley__list_remove(&s->writers, &w->base.link);
            if (result == SLEY__PENDING)
                sley__list_push(&s->flushers, &w->base.link);
            else
                sley__op_end(&w->base.op, loop, result);
            return true;
        }
    }
    w = sley__bound_op_next(&s->binding, &s->flushers);
    if (!w || (s->sent < w->size && s->error == 0))
        return false;
    end_writer(s, loop, w, s->sent < w->size ? s->error : 0);
    return true;
}

void sley__output_pump(sley_stream *s, sley_loop *loop)
{
    sley__output_transmit(s, loop, NULL);
    while (serve_one(s, loop))
        continue;
    if (sley__layers_finishing(s) && !sley__stream_closed(s))
        (void)sley__output_end(s, loop);
    note_if_idle(s);
    if (s->unbinder && s->output.size == 0) {
        sley__stream_serve_later(s, loop);
        sley__loop_poll_again(loop);
    }
}

void sley__output_at_tick_end(sley_stream *s, sley_loop *loop)
{
    if (sley__unlikely(s->layers))
        sley__layers_at_tick_end(s, loop);
    if (has_waiters(s) || s->transport->kind == SLEY__TRANSPORT_PIPE || sley__layers_finishing(s)) {
        sley__output_pump(s, loop);
    } else if (s->unbinder) {
        sley__output_transmit(s, loop, NULL);
    } else if (s->output.size != 0 && sley__output_can_transmit(s)) {
        if (!sley__output_send(s, loop))
            sley__output_pump(s, loop);
    }
    note_if_idle(s);
    if (sley__unlikely(s->blocked || s->counted_unsent))
        sley__output_count_unsent(s, loop, s->blocked && s->error == 0 && s->writing);
}

void sley__stream_sent(sley_stream *s, sley_loop *loop, size_t offered, ssize_t result)
{
    sley__block_drop(&s->in_flight);
    if (s->error == 0)
        sley__output_account(s, loop, NULL, offered, offered, result);
    else if (sley__tcp_resets_at_close()) /* A reset had to leave the socket open for this send. */
        s->transport->reset(s, loop);
    sley__output_pump(s, loop);
}

void sley__stream_has_room(sley_stream *s, sley_loop *loop)
{
    s->blocked = false;
    sley__output_count_unsent(s, loop, false);
    sley__output_pump(s, loop);
    /* A terminal, or a pipe that blocks, takes only a small piece for each poll. A write that it
     * has room for still has to beat its timeout. */
    if (s->blocked && s->transport->kind == SLEY__TRANSPORT_PIPE && has_waiters(s))
        sley__loop_poll_again(loop);
}

/* Copies what is left of a write that has begun, so that the op can end. */
static bool copy_rest(sley_stream *s, sley_loop *loop, const sley__writer *w)
{
    if (w->left > MOST_COPIED_REST)
        return false;
    if (!s->layers)
        return copy_in(s, loop, w->next, w->left);
    sley__stream_serve_later(s, loop);
    return sley__layers_write(s, loop, w->next, w->left) == 0;
}

/* Ends an op early, with `reason` if it has taken no effect. A write is completed or the stream is
 * reset: it is never left torn. */
static void interrupt(sley_stream *s, sley_loop *loop, sley__writer *w, int reason)
{
    ssize_t result = reason;
    if (half_done(w) && s->error != 0) {
        result = s->error;
    } else if (half_done(w) && copy_rest(s, loop, w)) {
        result = (ssize_t)w->size;
    } else if (half_done(w)) {
        sley__stream_abort(s, loop, -ECONNABORTED);
        result = reason == -ECANCELED ? -ECONNABORTED : reason;
    } else if (w->kind == SLEY__WRITE_SHUTDOWN && sley__layers_finishing(s)) {
        result = 0;
    }
    end_writer(s, loop, w, result);
}

void sley__output_close(sley_stream *s, sley_loop *loop)
{
    for (sley__writer *w;
         (w = sley__bound_op_first(&s->writers)) || (w = sley__bound_op_first(&s->flushers));)
        interrupt(s, loop, w, -EBADF);
}

/* The write cannot be completed: its memory may have gone with the stack of main(), and a layer's
 * library may have been torn down. */
void sley__output_abandon(sley_stream *s, sley_loop *loop)
{
    const sley__writer *w = sley__bound_op_first(&s->writers);
    bool unencoded =
        s->exiting && s->layers && (sley__layers_drop_gathered(s) || s->layers->stalled);
    if (!(unencoded || (w && half_done(w) && w->left != 0)) || s->error != 0)
        return;
    sley_log("the process is exiting in the middle of a write, so its peer is reset");
    sley__stream_abort(s, loop, -ECONNABORTED);
}

/* ---- The ops ---- */

/* Binds the stream. It sets `writing` before it checks for a close: see begin_remote_close(). */
SLEY__INLINE int begin_writing(sley_stream *s, sley_loop *loop)
{
    int status = sley__binding_admit(&s->binding, loop);
    if (status < 0)
        return status;
    if (atomic_load_explicit(&s->writing, memory_order_relaxed))
        return 0;
    if (sley__unlikely(sley__stream_is_file(s)))
        s->transport->turn_to_output(s);
    atomic_store(&s->writing, true);
    return sley__binding_closed(&s->binding) ? -EBADF : 0;
}

/* A write that is served as it starts may have sent the output that other ops wait for. */
SLEY__INLINE void finish_writing(sley_stream *s, sley_loop *loop)
{
    if (sley__unlikely(!sley__list_empty(&s->flushers) || s->unbinder))
        sley__stream_serve_later(s, loop);
    note_if_idle(s);
}

ssize_t sley__write_start(sley_op *op, sley_loop *loop)
{
    sley__writer *w = (sley__writer *)op;
    sley_stream *s = sley__stream_of_op(op);
    int status = begin_writing(s, loop);
    if (status < 0)
        return status;
    /* A plain thread may not run its loop again for long, so its write is not left in the buffer.
     */
    bool in_task = loop->task && sley__loop_in_turn(loop);
    if (!in_task && w->kind == SLEY__WRITE_COPIED && sley__op_awaited_by_thread(op, loop))
        w->kind = SLEY__WRITE_DIRECT;
    ssize_t result = sley__list_empty(&s->writers) ? advance(s, loop, w) : SLEY__PENDING;
    if (result == SLEY__PENDING)
        sley__list_push(list_of(s, w), &w->base.link);
    finish_writing(s, loop);
    return result;
}

void sley__write_cancel(sley_op *op, sley_loop *loop)
{
    sley__writer *w = (sley__writer *)op;
    sley__stream_serve_later(sley__stream_of_op(op), loop);
    interrupt(sley__stream_of_op(op), loop, w, -ECANCELED);
}

/* Not inlined, so that a write that only adds to the output saves no registers. */
__attribute__((noinline)) static ssize_t try_write(sley_stream *s, const void *buf, size_t n)
{
    if (!s)
        return -EBADF;
    if ((!buf && n != 0) || n > SSIZE_MAX)
        return -EINVAL;
    sley_loop *loop = sley__loop_get();
    int status = loop ? begin_writing(s, loop) : -ENOMEM;
    if (status < 0)
        return status;
    if (!sley__list_empty(&s->writers))
        return s->error != 0 ? s->error : -EAGAIN;
    struct iovec part = {(void *)buf, n};
    ssize_t result =
        s->layers ? sley__layers_write_copy(s, loop, &part, n) : write_copy(s, loop, &part, n);
    finish_writing(s, loop);
    if (sley__unlikely(!sley__loop_in_turn(loop)) && result > 0)
        sley__output_count_unsent(s, loop, sley_stream_unsent(s) != 0);
    return result == SLEY__PENDING ? -EAGAIN : result;
}

/* Whether a write may skip all bookkeeping. If output is waiting, then `writing` is set, the stream
 * has neither failed nor been shut down, and a send is already arranged. */
static bool may_join_output(const sley_stream *s, size_t size)
{
    return sley__binding_is_here(&s->binding) && !sley__binding_closed(&s->binding) &&
           sley__binding_is_open(&s->binding) && !s->layers && sley__list_empty(&s->writers) &&
           s->output.size != 0 && s->output.size < SLEY__HIGH_WATER_MARK &&
           size <= sley__buffer_room(&s->output);
}

ssize_t sley_try_write(sley_stream *s, const void *buf, size_t n)
{
    if (!s || !buf || !may_join_output(s, n))
        return try_write(s, buf, n);
    sley__buffer_put(&s->output, buf, n);
    return (ssize_t)n;
}

size_t sley_stream_unsent(const sley_stream *s)
{
    return s ? s->output.size + (s->layers ? s->layers->gathered.size : 0) : 0;
}
