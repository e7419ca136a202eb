/* A stream's input: has the transport receive, and serves the waiting reads in their order. */
#include "io/layer/layer.h"
#include "io/stream/reader.h"

#include <sley/library.h>

/* ---- Asking the transport ---- */

static int note_receiving(sley_stream *s, bool polling, int status)
{
    s->receiving = status == 0;
    s->polling = polling;
    s->backlog = false;
    return status;
}

int sley__stream_receive(sley_stream *s, sley_loop *loop)
{
    if (s->receiving || s->input_ended)
        return 0;
    if (!s->transport->receive)
        return note_receiving(s, true, s->transport->await_input(s, loop, false));
    return note_receiving(s, false, s->transport->receive(s, loop));
}

/* A receive that is under way ends first, and this is then called again. */
static int await_input(sley_stream *s, sley_loop *loop, bool drained)
{
    if (s->input_ended || (s->receiving && s->polling) || !sley__stream_pause(s, loop))
        return 0;
    return note_receiving(s, true, s->transport->await_input(s, loop, drained));
}

static void end_input(sley_stream *s, sley_loop *loop, int result)
{
    s->input_ended = true;
    if (result < 0)
        sley__stream_fail(s, loop, result);
}

/* The transport's `read` has given no bytes. Gives the op's result, or SLEY__PENDING. */
static ssize_t read_nothing(sley_stream *s, sley_loop *loop, ssize_t result)
{
    if (result == -EMFILE || result == -ENOMEM || result == -ETOOMANYREFS)
        return result;
    if (result != -EAGAIN)
        end_input(s, loop, (int)result);
    return SLEY__PENDING;
}

/* ---- Serving the first reader. Each gives its result, or SLEY__PENDING. ---- */

SLEY__INLINE bool prefers_polling(const sley_stream *s, const sley__reader *r)
{
    if (r->kind == SLEY__READ_AWAIT || !s->transport->receive)
        return true;
    return s->transport->await_input && !s->layers &&
           (s->bulk || s->placed || sley__reader_shortfall(s, r) >= SLEY__BULK);
}

/* Sees to it that more will arrive. */
SLEY__INLINE ssize_t ask_for_more(sley_stream *s, sley_loop *loop, const sley__reader *r,
                                  bool drained)
{
    if (s->input.block && s->placed == 0)
        sley__buffer_pack(&s->input);
    int status =
        prefers_polling(s, r) ? await_input(s, loop, drained) : sley__stream_receive(s, loop);
    return status < 0 ? status : SLEY__PENDING;
}

static ssize_t take_end(sley_stream *s, const sley__reader *r)
{
    if (s->placed != 0)
        sley__reader_give_back(s);
    return sley__reader_take_end(s, r, s->error);
}

/* A file cannot be awaited. What its cache lacks is received, and so comes through the buffer. */
static ssize_t go_on_in_file(sley_stream *s, sley_loop *loop, const sley__reader *r, bool cached)
{
    if (cached) {
        sley__stream_tend_later(s, loop);
        return SLEY__PENDING;
    }
    if (s->placed != 0)
        sley__reader_give_back(s);
    return ask_for_more(s, loop, r, false);
}

/* One read at a time, so that a flood on one stream starves no other. */
static ssize_t pull(sley_stream *s, sley_loop *loop, const sley__reader *r)
{
    ssize_t result = SLEY__PENDING;
    ssize_t count = sley__reader_pull(s, r, &result);
    if (count <= 0) {
        if (s->placed == 0)
            sley__buffer_pack(&s->input);
        result = read_nothing(s, loop, count);
    }
    if (result != SLEY__PENDING)
        return result;
    if (s->input_ended)
        return take_end(s, r);
    return s->transport->await_input ? ask_for_more(s, loop, r, count == -EAGAIN)
                                     : go_on_in_file(s, loop, r, count > 0);
}

static ssize_t pull_through_layers(sley_stream *s, sley_loop *loop, const sley__reader *r)
{
    if (s->layers->bottom->lent_size != 0)
        return ask_for_more(s, loop, r, false);
    ssize_t count = sley__layers_pull(s);
    s->backlog = false;
    ssize_t result = count > 0 ? SLEY__PENDING : read_nothing(s, loop, count);
    if (result == SLEY__PENDING)
        result = sley__reader_take_decoded(s, loop, r);
    return result != SLEY__PENDING ? result : ask_for_more(s, loop, r, false);
}

/* For a read that the buffer cannot serve. Not inlined, so that the others save no registers. */
__attribute__((noinline)) static ssize_t fetch(sley_stream *s, sley_loop *loop,
                                               const sley__reader *r, bool starting)
{
    if (s->layers || s->input_ended) {
        ssize_t result = s->layers ? sley__reader_take_decoded(s, loop, r) : take_end(s, r);
        if (result != SLEY__PENDING)
            return result;
        if (s->receiving && !s->input.block)
            return SLEY__PENDING;
    }
    /* Reads whose rival is always ready are never there when a poll ends, or when the tick hook
     * runs.
     */
    if (sley__unlikely(s->read_cancelled) && s->backlog && r->kind != SLEY__READ_AWAIT) {
        s->read_cancelled = false;
        return s->layers ? pull_through_layers(s, loop, r) : pull(s, loop, r);
    }
    if (!s->backlog || !sley__reader_pulls(s, r))
        return ask_for_more(s, loop, r, false);
    if (!sley__stream_makes_way(s, loop) || !starting)
        return pull(s, loop, r);
    sley__stream_tend_later(s, loop);
    return SLEY__PENDING;
}

SLEY__INLINE ssize_t serve(sley_stream *s, sley_loop *loop, const sley__reader *r, bool starting)
{
    ssize_t result = sley__reader_take(s, r);
    if (result != SLEY__PENDING)
        return result;
    /* Between small messages the buffer is empty and the receive goes on, which is all it needs. */
    bool idle = s->receiving && !s->input.block && !s->layers && !s->bulk;
    if (sley__likely(idle && r->size < SLEY__BULK && r->kind != SLEY__READ_AWAIT))
        return SLEY__PENDING;
    return fetch(s, loop, r, starting);
}

/* ---- Taking turns ---- */

SLEY__INLINE void leave_line(sley_stream *s, sley__reader *r)
{
    if (sley__unlikely(s->placed != 0) && r == sley__first_reader(s))
        sley__reader_give_back(s);
    sley__list_remove(&s->readers, &r->base.link);
}

static void end_reader(sley_stream *s, sley_loop *loop, sley__reader *r, ssize_t result)
{
    leave_line(s, r);
    sley__op_end(&r->base.op, loop, result);
}

static void serve_readers(sley_stream *s, sley_loop *loop)
{
    for (sley__reader *r; (r = sley__bound_op_next(&s->binding, &s->readers));) {
        ssize_t result = serve(s, loop, r, false);
        if (result == SLEY__PENDING)
            return;
        end_reader(s, loop, r, result);
    }
}

/* ---- Hearing from the transport ---- */

static bool discards_input(const sley_stream *s)
{
    return !sley__binding_is_open(&s->binding) && s->binding.close_state != SLEY__EVICTED;
}

static bool writer_awaits_handshake(const sley_stream *s)
{
    return s->layers && !sley__layers_ready(s->layers) &&
           (!sley__list_empty(&s->writers) || sley__layers_hold_output(s));
}

bool sley__stream_wants_input(const sley_stream *s)
{
    return sley__binding_is_open(&s->binding) &&
           (sley__first_reader(s) || writer_awaits_handshake(s));
}

static void pause_if_full(sley_stream *s, sley_loop *loop, size_t buffered)
{
    if (buffered >= SLEY__STREAM_MARK && s->receiving && sley__list_empty(&s->readers))
        s->transport->pause(s, loop);
}

static void received_for_layers(sley_stream *s, sley_loop *loop, const char *data, size_t size)
{
    bool kept = sley__layers_lend(s, data, size);
    if (kept)
        serve_readers(s, loop);
    if (!kept || !sley__layers_end_loan(s))
        sley__stream_abort(s, loop, -ENOMEM);
    if (writer_awaits_handshake(s))
        sley__stream_tend_later(s, loop);
    pause_if_full(s, loop, s->layers->bottom->input.size);
}

void sley__stream_received(sley_stream *s, sley_loop *loop, const char *data, size_t size)
{
    if (discards_input(s))
        return;
    if (sley__unlikely(s->layers)) {
        received_for_layers(s, loop, data, size);
        return;
    }
    sley__reader *r = sley__first_reader(s);
    size_t direct = 0;
    if (r && r->kind <= SLEY__READ_EXACT && s->input.size == 0)
        direct = size >= r->size ? r->size : r->kind == SLEY__READ_SOME ? size : 0;
    if (size < SLEY__LARGE_PIECE) {
        loop->small_pieces++;
    } else if (s->input.size + size >= SLEY__BULK) {
        s->bulk = SLEY__BULK_PATIENCE;
        s->small_pieces = loop->small_pieces;
    }
    if (direct < size && !sley__buffer_append(&s->input, data + direct, size - direct)) {
        sley__stream_abort(s, loop, -ENOMEM); /* A gap must not pass for the stream. */
        return;
    }
    if (direct != 0) {
        memcpy(r->target, data, direct);
        end_reader(s, loop, r, (ssize_t)direct);
    }
    if (!sley__list_empty(&s->readers))
        serve_readers(s, loop);
    pause_if_full(s, loop, s->input.size);
}

void sley__stream_receive_ended(sley_stream *s, sley_loop *loop, int result)
{
    s->receiving = false;
    if (result == -EAGAIN)
        s->backlog = true;
    else
        end_input(s, loop, result);
    serve_readers(s, loop);
    if (s->unbinder || writer_awaits_handshake(s))
        sley__stream_tend_later(s, loop);
}

/* For small reads, for layers, and for input that no read waits for. */
static void read_through_scratch(sley_stream *s, sley_loop *loop, sley__reader *r)
{
    char *piece = loop->backend->scratch;
    ssize_t count = s->transport->read(s, piece, SLEY__SCRATCH_SIZE);
    s->backlog = count == SLEY__SCRATCH_SIZE;
    if (count > 0) {
        sley__stream_received(s, loop, piece, (size_t)count);
        return;
    }
    ssize_t result = read_nothing(s, loop, count);
    if (r && result != SLEY__PENDING)
        end_reader(s, loop, r, result);
    else if (result != SLEY__PENDING && writer_awaits_handshake(s))
        sley__stream_abort(s, loop, (int)result); /* No read is there to be told. */
}

void sley__stream_readable(sley_stream *s, sley_loop *loop, bool drain)
{
    s->receiving = false;
    s->backlog = true;
    sley__reader *r = sley__bound_op_next(&s->binding, &s->readers);
    if (r && r->kind == SLEY__READ_AWAIT)
        end_reader(s, loop, r, 0);
    else if (r ? !sley__reader_pulls(s, r) : drain || sley__stream_wants_input(s))
        read_through_scratch(s, loop, r);
    serve_readers(s, loop);
    if (writer_awaits_handshake(s))
        sley__stream_tend_later(s, loop);
}

void sley__input_tend(sley_stream *s, sley_loop *loop)
{
    /* No turn is under way, so whoever has started another read since a peek has also parked. */
    if (!s->loan_in_use) {
        sley__block_drop(&s->loan);
        sley__block_drop(&s->older_loan);
    }
    serve_readers(s, loop);
}

void sley__input_close(sley_stream *s, sley_loop *loop)
{
    for (sley__reader *r; (r = sley__first_reader(s));)
        end_reader(s, loop, r, -EBADF);
}

/* ---- The ops ---- */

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
    if (s->loan) {
        s->loan_in_use = false;
        sley__stream_tend_later(s, loop);
    }
    ssize_t result = sley__list_empty(&s->readers) ? serve(s, loop, r, true) : SLEY__PENDING;
    if (result != SLEY__PENDING && sley__likely(s->placed == 0))
        return result;
    sley__list_push(&s->readers, &r->base.link);
    if (result != SLEY__PENDING) /* It could not wait for the rest. */
        leave_line(s, r);
    return result;
}

void sley__read_cancel(sley_op *op, sley_loop *loop)
{
    sley__reader *r = (sley__reader *)op;
    sley_stream *s = sley__stream_of_op(op);
    /* The next in line may be a loser of the same race, about to be cancelled too. */
    if (s->readers.first != s->readers.last)
        sley__stream_tend_later(s, loop);
    s->read_cancelled = true;
    end_reader(s, loop, r, -ECANCELED);
}
