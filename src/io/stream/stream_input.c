/* Serves a stream's reads in their order, and chooses how each gets input from the transport.
 *
 * The file follows a read: it starts, takes buffered input or chooses a route, and is served again
 * when the transport calls back. */
#include "io/layer/layer.h"
#include "io/stream/reader.h"

#include <sley/library.h>

/* How a read gets the input that the buffer lacks. */
typedef enum route {
    ROUTE_RECEIVE,    /* The transport reads ahead, and hands over each piece as it arrives. */
    ROUTE_POLL,       /* The transport says when it has input, which the stream then pulls. */
    ROUTE_PULL,       /* The stream calls the transport's `read` now: see stream_pull.c. */
    ROUTE_PULL_LATER, /* It does so when the tick ends. */
    ROUTE_NONE,       /* The input has ended. */
} route;

typedef enum read_stage { STARTING, WAITING, JUST_PULLED } read_stage;

static ssize_t serve(sley_stream *s, sley_loop *loop, const sley__reader *r, read_stage stage);

/* ---- Starting and cancelling ---- */

ssize_t sley__read_start(sley_op *op, sley_loop *loop)
{
    sley__reader *r = (sley__reader *)op;
    sley_stream *s = sley__stream_of_op(op);
    int status = sley__binding_admit(&s->binding, loop);
    if (status < 0)
        return status;
    if (sley__unlikely(s->claimed) && r->kind < SLEY__READ_FILL) {
        sley_log("a stream was read while a demux or a copy has its input: end that first, "
                 "or take other messages through the demux's option `unmatched`");
        return -EBUSY;
    }
    if (s->loans) {
        s->live_loans = 0;
        sley__stream_serve_later(s, loop);
    }
    ssize_t result = sley__list_empty(&s->readers) ? serve(s, loop, r, STARTING) : SLEY__PENDING;
    if (result == SLEY__PENDING)
        sley__list_push(&s->readers, &r->base.link);
    return result;
}

/* Ends a read that has taken nothing. */
static void interrupt(sley_stream *s, sley_loop *loop, sley__reader *r, int reason)
{
    if (sley__unlikely(s->placed != 0) && r == sley__first_reader(s))
        sley__reader_give_back(s, r);
    s->read_interrupted = true;
    sley__bound_op_end(&r->base, &s->readers, loop, reason);
}

void sley__read_cancel(sley_op *op, sley_loop *loop)
{
    sley_stream *s = sley__stream_of_op(op);
    /* The next read is served later, because it may be a loser of the same race, which is about to
     * be cancelled too. */
    if (sley__list_has_several(&s->readers))
        sley__stream_serve_later(s, loop);
    interrupt(s, loop, (sley__reader *)op, -ECANCELED);
}

void sley__input_close(sley_stream *s, sley_loop *loop)
{
    for (sley__reader *r; (r = sley__first_reader(s));)
        interrupt(s, loop, r, -EBADF);
}

/* ---- Choosing the route ---- */

static bool can_receive(const sley_stream *s)
{
    return (s->transport->kind == SLEY__TRANSPORT_TCP && !s->shared) || sley__stream_is_file(s);
}

SLEY__INLINE route choose_route(const sley_stream *s, const sley__reader *r, read_stage stage)
{
    if (s->input_state == SLEY__INPUT_ENDED)
        return ROUTE_NONE;
    if (r->kind == SLEY__READ_AWAIT)
        return ROUTE_POLL;
    if (s->input_state == SLEY__INPUT_READY) {
        /* A flood is pulled one piece at a time, so that it starves no other stream. But in
         * any_of(read, x), with x always ready, each read is cancelled before the tick ends. So a
         * read that follows a cancelled one ignores the throttle. */
        bool throttled =
            stage == STARTING && sley__throttle_is_on(&s->throttle) && !s->read_interrupted;
        return stage == JUST_PULLED || throttled ? ROUTE_PULL_LATER : ROUTE_PULL;
    }
    if (!can_receive(s))
        return ROUTE_POLL;
    if (s->layers || sley__stream_is_file(s))
        return ROUTE_RECEIVE;
    /* What is received is copied once more than what is pulled. */
    bool bulk = s->bulk || s->placed != 0 || sley__reader_shortfall(s, r) >= SLEY__BULK;
    return bulk ? ROUTE_POLL : ROUTE_RECEIVE;
}

/* ---- Taking the route ---- */

/* A receive that is under way has to end first. The read is then served again. */
SLEY__INLINE int start_poll(sley_stream *s, sley_loop *loop)
{
    if (s->input_state == SLEY__INPUT_POLLING || !sley__stream_pause(s, loop))
        return 0;
    int status = s->transport->await_input(s, loop, s->input_state == SLEY__INPUT_DRAINED);
    if (status == 0)
        s->input_state = SLEY__INPUT_POLLING;
    return status;
}

int sley__stream_receive(sley_stream *s, sley_loop *loop)
{
    if (sley__stream_receiving(s) || sley__stream_input_ended(s))
        return 0;
    if (!can_receive(s))
        return start_poll(s, loop);
    int status = s->transport->receive(s, loop);
    if (status == 0)
        s->input_state = SLEY__INPUT_RECEIVING;
    return status;
}

/* A read has got part of what it needs. The rest may be in the kernel already, and then has to beat
 * the read's timeout. A huge read is left out, or a fast peer could hold up every timer. */
static void expect_more(const sley_stream *s, sley_loop *loop)
{
    if (s->input.size + s->placed < SLEY__PEEK_LIMIT)
        sley__loop_poll_again(loop);
}

/* Gives SLEY__PENDING, or the read's result if it cannot wait. */
static ssize_t wait_by_route(sley_stream *s, sley_loop *loop, const sley__reader *r, route way)
{
    if (way == ROUTE_PULL_LATER) {
        sley__stream_serve_later(s, loop);
        return SLEY__PENDING;
    }
    int status = 0;
    if (way != ROUTE_NONE)
        status = way == ROUTE_POLL ? start_poll(s, loop) : sley__stream_receive(s, loop);
    /* Only another pull can add to what was placed. Otherwise the buffer gives up its spare room,
     * since the read may wait for long. */
    if (s->placed != 0 && (way != ROUTE_POLL || status < 0))
        sley__reader_give_back(s, r);
    else if (s->placed == 0 && s->input.block)
        sley__buffer_pack(&s->input);
    if (way == ROUTE_NONE)
        return sley__reader_take_end(s, loop, r);
    return status < 0 ? status : SLEY__PENDING;
}

/* For a read that the buffer cannot serve. Not inlined, so that other reads save no registers. */
__attribute__((noinline)) static ssize_t fetch(sley_stream *s, sley_loop *loop,
                                               const sley__reader *r, read_stage stage)
{
    ssize_t result = s->layers ? sley__reader_take_decoded(s, loop, r) : SLEY__PENDING;
    if (result != SLEY__PENDING)
        return result;
    if (s->input_state == SLEY__INPUT_READY)
        sley__throttle_update(&s->throttle, loop, s->bulk != 0);
    route way = choose_route(s, r, stage);
    if (way == ROUTE_PULL) {
        result = sley__reader_pull(s, loop, r);
        if (result != SLEY__PENDING)
            return result;
        expect_more(s, loop);
        way = choose_route(s, r, JUST_PULLED);
    }
    return wait_by_route(s, loop, r, way);
}

/* Gives the result of the read whose turn it is, or SLEY__PENDING. */
SLEY__INLINE ssize_t serve(sley_stream *s, sley_loop *loop, const sley__reader *r, read_stage stage)
{
    bool empty = !s->input.block;
    ssize_t result = empty && r->size != 0 ? SLEY__PENDING : sley__reader_take(s, r);
    if (result != SLEY__PENDING)
        return result;
    /* Between small messages the buffer is empty, and the route that is in use stays right. */
    bool steady = empty && sley__stream_receiving(s) && !s->layers && !s->bulk;
    if (sley__likely(steady && r->size < SLEY__BULK && r->kind != SLEY__READ_AWAIT))
        return SLEY__PENDING;
    return fetch(s, loop, r, stage);
}

static void serve_readers(sley_stream *s, sley_loop *loop)
{
    for (sley__reader *r; (r = sley__bound_op_next(&s->binding, &s->readers));) {
        ssize_t result = serve(s, loop, r, WAITING);
        if (result == SLEY__PENDING)
            return;
        sley__bound_op_end(&r->base, &s->readers, loop, result);
    }
}

/* ---- Hearing from the transport ---- */

/* Whether output waits for a layer that may need input: for its handshake, usually. */
static bool output_awaits_layers(const sley_stream *s)
{
    return s->layers && (!sley__list_empty(&s->writers) || sley__layers_hold_output(s));
}

/* Serves all that may have waited for input, or for receiving to stop. */
SLEY__INLINE void serve_waiters(sley_stream *s, sley_loop *loop)
{
    serve_readers(s, loop);
    if (sley__binding_is_open(&s->binding) && (s->unbinder || output_awaits_layers(s))) {
        sley__stream_serve_later(s, loop);
        sley__loop_poll_again(loop);
    }
}

void sley__stream_received(sley_stream *s, sley_loop *loop, const char *data, size_t size)
{
    sley__reader *r = sley__bound_op_next(&s->binding, &s->readers);
    ssize_t result = sley__reader_take_piece(s, loop, r, data, size);
    if (result != SLEY__PENDING)
        sley__bound_op_end(&r->base, &s->readers, loop, result);
    if (sley__unlikely(s->layers || !sley__list_empty(&s->readers)))
        serve_waiters(s, loop);
    const sley__buffer *unread = s->layers ? &s->layers->bottom->input : &s->input;
    if (!sley__list_empty(&s->readers))
        expect_more(s, loop);
    else if (unread->size >= SLEY__HIGH_WATER_MARK)
        (void)sley__stream_pause(s, loop);
}

void sley__input_end(sley_stream *s, sley_loop *loop, int result)
{
    s->input_state = SLEY__INPUT_ENDED;
    if (result < 0)
        sley__stream_fail(s, loop, result);
}

void sley__stream_receive_ended(sley_stream *s, sley_loop *loop, int result)
{
    if (result == -EAGAIN)
        s->input_state = SLEY__INPUT_READY;
    else
        sley__input_end(s, loop, result);
    serve_waiters(s, loop);
}

void sley__stream_readable(sley_stream *s, sley_loop *loop, bool drain)
{
    s->input_state = SLEY__INPUT_READY;
    sley__reader *r = sley__bound_op_next(&s->binding, &s->readers);
    if (r && r->kind == SLEY__READ_AWAIT)
        sley__bound_op_end(&r->base, &s->readers, loop, 0);
    else if (drain)
        (void)sley__reader_pull(s, loop, NULL);
    serve_waiters(s, loop);
}

void sley__input_at_tick_end(sley_stream *s, sley_loop *loop)
{
    /* At the end of a tick every caller of a peek has parked. But this hook also runs as a plain
     * thread's await returns, and that thread may not have. */
    if (s->loans && sley__loop_in_turn(loop))
        sley__loans_drop(s, s->live_loans);
    else if (s->loans && (s->live_loans == 0 || s->loans->older_loan))
        sley__stream_serve_later(s, loop);
    serve_readers(s, loop);
}
