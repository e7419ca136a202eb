/* A stream's input: has the transport receive, and serves the waiting reads in their order. */
#include "io/layer.h"
#include "io/reader.h"

#include <sley/library.h>

#include <stdlib.h>

enum { DIRECT_READ = 16 * 1024 }; /* A read this large is worth a system call of its own. */

static sley__reader *first_reader(const sley_stream *s)
{
    return s->readers.first ? sley__container_of(s->readers.first, sley__reader, base.link) : NULL;
}

/* ---- Receiving ---- */

int sley__stream_receive(sley_stream *s, sley_loop *loop)
{
    if (s->receiving || s->input_ended)
        return 0;
    int status = s->transport->receive(s, loop);
    s->receiving = status == 0;
    s->backlog = false;
    return status;
}

/* A receive that is under way ends first, and this is then called again. */
static int await_input(sley_stream *s, sley_loop *loop)
{
    if (!sley__stream_pause(s, loop))
        return 0;
    int status = s->transport->await_input(s, loop);
    s->receiving = status == 0;
    return status;
}

/* Takes from the buffer, and sees to it that more will arrive if it has to wait. */
static ssize_t take_or_receive(sley_stream *s, sley_loop *loop, const sley__reader *r)
{
    ssize_t result = sley__reader_take(s, r);
    if (result != SLEY__PENDING)
        return result;
    if (sley__unlikely(s->layers || s->input_ended)) {
        result = s->layers ? sley__reader_take_decoded(s, loop, r)
                           : sley__reader_take_end(s, r, s->error);
        if (result != SLEY__PENDING)
            return result;
    }
    if (s->input.size != 0)
        sley__buffer_pack(&s->input);
    int status = r->kind == SLEY__READ_AWAIT ? await_input(s, loop) : sley__stream_receive(s, loop);
    return status < 0 ? status : SLEY__PENDING;
}

static void end_reader(sley_stream *s, sley_loop *loop, sley__reader *r, ssize_t result)
{
    sley__list_remove(&s->readers, &r->base.link);
    sley__op_end(&r->base.op, loop, result);
}

static void serve_readers(sley_stream *s, sley_loop *loop)
{
    for (sley__reader *r; s->parting == SLEY__STAYING && (r = first_reader(s));) {
        ssize_t result = take_or_receive(s, loop, r);
        if (result == SLEY__PENDING)
            return;
        end_reader(s, loop, r, result);
    }
}

static void end_input(sley_stream *s, sley_loop *loop, int result)
{
    s->input_ended = true;
    if (result < 0)
        sley__stream_fail(s, loop, result);
}

static bool discards_input(const sley_stream *s)
{
    return s->parting != SLEY__STAYING && s->parting != SLEY__EVICTED;
}

static bool writer_awaits_handshake(const sley_stream *s)
{
    return s->layers && !sley__layers_ready(s->layers) &&
           (!sley__list_empty(&s->writers) || sley__layers_hold_output(s));
}

bool sley__stream_wants_input(const sley_stream *s)
{
    return s->parting == SLEY__STAYING && (first_reader(s) || writer_awaits_handshake(s));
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
    sley__reader *r = first_reader(s);
    size_t direct = 0;
    if (r && r->kind == SLEY__READ_SOME && s->input.size == 0)
        direct = size < r->size ? size : r->size;
    if (direct < size) {
        if (!sley__buffer_reserve(&s->input, size - direct)) {
            sley__stream_abort(s, loop, -ENOMEM); /* A gap must not pass for the stream. */
            return;
        }
        sley__buffer_put(&s->input, data + direct, size - direct);
    }
    if (direct != 0) {
        memcpy(r->target, data, direct);
        end_reader(s, loop, r, (ssize_t)direct);
    }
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

/* In a large transfer, bytes go from the kernel straight to the caller while they keep coming. */
static bool reads_directly(const sley_stream *s, const sley__reader *r)
{
    return r->kind == SLEY__READ_SOME && r->size >= DIRECT_READ && s->input.size == 0 &&
           !s->input_ended && !s->layers;
}

/* The transport's `read` has given no bytes. These three give the op's result, or SLEY__PENDING. */
static ssize_t read_nothing(sley_stream *s, sley_loop *loop, ssize_t result)
{
    if (result == -EMFILE || result == -ENOMEM || result == -ETOOMANYREFS)
        return result;
    if (result != -EAGAIN)
        end_input(s, loop, (int)result);
    return SLEY__PENDING;
}

static ssize_t read_directly(sley_stream *s, sley_loop *loop, const sley__reader *r)
{
    ssize_t count = s->transport->read(s, r->target, r->size);
    return count > 0 ? count : read_nothing(s, loop, count);
}

static ssize_t read_buffered(sley_stream *s, sley_loop *loop)
{
    char *piece = malloc(SLEY__STREAM_MARK);
    ssize_t count = piece ? s->transport->read(s, piece, SLEY__STREAM_MARK) : -ENOMEM;
    if (count > 0)
        sley__stream_received(s, loop, piece, (size_t)count);
    free(piece);
    return count > 0 ? SLEY__PENDING : read_nothing(s, loop, count);
}

void sley__stream_readable(sley_stream *s, sley_loop *loop, bool drain)
{
    s->receiving = false;
    s->backlog = true;
    sley__reader *r = s->parting == SLEY__STAYING ? first_reader(s) : NULL;
    ssize_t result = SLEY__PENDING;
    if (r && r->kind == SLEY__READ_AWAIT)
        result = 0;
    else if (r && reads_directly(s, r))
        result = read_directly(s, loop, r);
    else if (drain || sley__stream_wants_input(s))
        result = read_buffered(s, loop);
    if (r && result != SLEY__PENDING)
        end_reader(s, loop, r, result);
    else if (result != SLEY__PENDING && writer_awaits_handshake(s))
        sley__stream_abort(s, loop, (int)result); /* No read is there to be told. */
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
    for (sley__reader *r; (r = first_reader(s));)
        end_reader(s, loop, r, -EBADF);
}

/* ---- The ops ---- */

ssize_t sley__read_start(sley_op *op, sley_loop *loop)
{
    sley__reader *r = (sley__reader *)op;
    sley_stream *s = r->base.stream;
    int status = sley__binding_bind(&s->binding, loop);
    if (status < 0)
        return status;
    if (sley__unlikely(s->parting != SLEY__STAYING))
        return -ESHUTDOWN;
    if (sley__unlikely(s->claimed) && r->kind < SLEY__READ_FILL) {
        sley_log("a stream was read while a demux or a copy has its input: end that first, "
                 "or take other messages through the demux's option `unmatched`");
        return -EBUSY;
    }
    if (s->loan) {
        s->loan_in_use = false;
        sley__stream_tend_later(s, loop);
    }
    if (sley__list_empty(&s->readers)) {
        ssize_t result = SLEY__PENDING;
        if (s->backlog && reads_directly(s, r))
            result = read_directly(s, loop, r);
        if (result == SLEY__PENDING)
            result = take_or_receive(s, loop, r);
        if (result != SLEY__PENDING)
            return result;
    }
    sley__list_push(&s->readers, &r->base.link);
    return SLEY__PENDING;
}

void sley__read_cancel(sley_op *op, sley_loop *loop)
{
    sley__reader *r = (sley__reader *)op;
    sley_stream *s = r->base.stream;
    /* The next in line may be a loser of the same race, about to be cancelled too. */
    if (s->readers.first != s->readers.last)
        sley__stream_tend_later(s, loop);
    end_reader(s, loop, r, -ECANCELED);
}
