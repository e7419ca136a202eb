/* A stream's input: buffers what arrives, and serves reads of every kind from it. */
#include "io/stream.h"

#include "io/layer.h"

#include <sley/library.h>

#include <limits.h>
#include <stdlib.h>

enum {
    DIRECT_READ = 16 * 1024, /* A read this large is worth a system call of its own. */
    DIRECT_DECODE = 1024,    /* And this large, a call of a layer. */
};

typedef enum read_kind {
    READ_SOME,
    READ_EXACT,
    READ_UNTIL,
    READ_LINE,
    READ_PEEK,
    READ_FILL,
    READ_AWAIT
} read_kind;

typedef struct reader {
    sley__stream_op base;
    void *target; /* The buffer, or where a peek stores its pointer. */
    size_t size;
    read_kind kind;
} reader;

typedef struct delimited_reader {
    reader reader;
    uint64_t key; /* Stands for the delimiter, so that a later read can resume this one's search. */
    size_t size;
    char delimiter[];
} delimited_reader;

static reader *first_reader(const sley_stream *s)
{
    return s->readers.first ? sley__container_of(s->readers.first, reader, base.link) : NULL;
}

/* ---- Taking from the buffer. Each gives the op's result, or SLEY__PENDING. ---- */

static void consume(sley_stream *s, size_t count)
{
    sley__buffer_consume(&s->input, count);
    s->searched = s->searched > count ? s->searched - count : 0;
}

static ssize_t copy_out(sley_stream *s, const reader *r, size_t count)
{
    if (count != 0) {
        memcpy(r->target, sley__buffer_data(&s->input), count);
        consume(s, count);
    }
    return (ssize_t)count;
}

/* Of the `count` bytes, the last is a newline, or they are fewer than the buffer holds. */
static ssize_t copy_line_out(sley_stream *s, const reader *r, size_t count)
{
    if (memchr(sley__buffer_data(&s->input), '\0', count))
        return -EILSEQ;
    char *line = r->target;
    size_t length = (size_t)copy_out(s, r, count);
    if (line[length - 1] == '\n')
        length -= length > 1 && line[length - 2] == '\r' ? 2 : 1;
    line[length] = '\0';
    return (ssize_t)count;
}

static ssize_t lend(sley_stream *s, const reader *r)
{
    if (s->input.size == 0)
        return 0;
    if (s->loan != s->input.block) {
        sley__block_drop(&s->older_loan);
        s->older_loan = s->loan;
        s->loan = sley__block_ref(s->input.block);
    }
    s->loan_in_use = true;
    *(const void **)r->target = sley__buffer_data(&s->input);
    return (ssize_t)s->input.size;
}

/* Gives the size up to and including the delimiter, or 0. */
static size_t search(sley_stream *s, const delimited_reader *d)
{
    size_t window = s->input.size < d->reader.size ? s->input.size : d->reader.size;
    if (s->searched_for != d->key) {
        s->searched_for = d->key;
        s->searched = 0;
    }
    if (window < s->searched + d->size)
        return 0;
    const char *data = sley__buffer_data(&s->input);
    const char *from = data + s->searched;
    size_t span = window - s->searched;
    const char *found = d->size == 1 ? memchr(from, d->delimiter[0], span)
                                     : memmem(from, span, d->delimiter, d->size);
    if (found)
        return (size_t)(found - data) + d->size;
    s->searched = window - d->size + 1;
    return 0;
}

static ssize_t take(sley_stream *s, const reader *r)
{
    size_t buffered = s->input.size;
    switch (r->kind) {
    case READ_SOME:
        if (buffered != 0)
            return copy_out(s, r, buffered < r->size ? buffered : r->size);
        break;
    case READ_EXACT:
        if (buffered >= r->size)
            return copy_out(s, r, r->size);
        break;
    case READ_PEEK:
        if (buffered >= r->size)
            return lend(s, r);
        break;
    case READ_FILL:
    case READ_AWAIT:
        if (buffered >= r->size)
            return (ssize_t)buffered;
        break;
    case READ_UNTIL:
    case READ_LINE: {
        size_t count = search(s, (const delimited_reader *)r);
        if (count != 0)
            return r->kind == READ_LINE ? copy_line_out(s, r, count) : copy_out(s, r, count);
        if (buffered >= r->size)
            return -EMSGSIZE;
        break;
    }
    }
    return SLEY__PENDING;
}

/* For a read that nothing more will arrive for. */
static ssize_t take_end(sley_stream *s, const reader *r, int error)
{
    if (error != 0 || s->input.size == 0)
        return error;
    return r->kind == READ_LINE ? copy_line_out(s, r, s->input.size) : -ENODATA;
}

/* For a read that the buffer alone cannot serve. */
static ssize_t take_decoded(sley_stream *s, sley_loop *loop, const reader *r)
{
    bool direct = r->kind == READ_SOME && r->size >= DIRECT_DECODE;
    ssize_t result;
    do {
        ssize_t count = sley__layers_decode(s, loop, direct ? r->target : NULL, r->size);
        if (count <= 0)
            return count == -EAGAIN ? SLEY__PENDING : take_end(s, r, (int)count);
        result = direct ? count : take(s, r);
    } while (result == SLEY__PENDING);
    return result;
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

/* As `take`, and sees to it that more will arrive if it has to wait. */
static ssize_t take_or_receive(sley_stream *s, sley_loop *loop, const reader *r)
{
    ssize_t result = take(s, r);
    if (result != SLEY__PENDING)
        return result;
    if (sley__unlikely(s->layers || s->input_ended)) {
        result = s->layers ? take_decoded(s, loop, r) : take_end(s, r, s->error);
        if (result != SLEY__PENDING)
            return result;
    }
    if (s->input.size != 0)
        sley__buffer_pack(&s->input);
    int status = r->kind == READ_AWAIT ? await_input(s, loop) : sley__stream_receive(s, loop);
    return status < 0 ? status : SLEY__PENDING;
}

static void end_reader(sley_stream *s, sley_loop *loop, reader *r, ssize_t result)
{
    sley__list_remove(&s->readers, &r->base.link);
    sley__op_end(&r->base.op, loop, result);
}

static void serve_readers(sley_stream *s, sley_loop *loop)
{
    for (reader *r; s->parting == SLEY__STAYING && (r = first_reader(s));) {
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
    reader *r = first_reader(s);
    size_t direct = 0;
    if (r && r->kind == READ_SOME && s->input.size == 0)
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
static bool reads_directly(const sley_stream *s, const reader *r)
{
    return r->kind == READ_SOME && r->size >= DIRECT_READ && s->input.size == 0 &&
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

static ssize_t read_directly(sley_stream *s, sley_loop *loop, const reader *r)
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
    reader *r = s->parting == SLEY__STAYING ? first_reader(s) : NULL;
    ssize_t result = SLEY__PENDING;
    if (r && r->kind == READ_AWAIT)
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
    for (reader *r; (r = first_reader(s));)
        end_reader(s, loop, r, -EBADF);
}

/* ---- The ops ---- */

static ssize_t read_start(sley_op *op, sley_loop *loop)
{
    reader *r = (reader *)op;
    sley_stream *s = r->base.stream;
    int status = sley__binding_bind(&s->binding, loop);
    if (status < 0)
        return status;
    if (sley__unlikely(s->parting != SLEY__STAYING))
        return -ESHUTDOWN;
    if (sley__unlikely(s->claimed) && r->kind < READ_FILL) {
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

static void read_cancel(sley_op *op, sley_loop *loop)
{
    reader *r = (reader *)op;
    sley_stream *s = r->base.stream;
    /* The next in line may be a loser of the same race, about to be cancelled too. */
    if (s->readers.first != s->readers.last)
        sley__stream_tend_later(s, loop);
    end_reader(s, loop, r, -ECANCELED);
}

#define READ_CLASS(text)                                                         \
    {                                                                            \
        .name = (text), .start = read_start, .cancel = read_cancel,              \
        .destroy = sley__stream_op_destroy, .describe = sley__stream_op_describe \
    }

static const sley__op_class read_classes[] = {
    [READ_SOME] = READ_CLASS("read"),         [READ_EXACT] = READ_CLASS("read_exact"),
    [READ_UNTIL] = READ_CLASS("read_until"),  [READ_LINE] = READ_CLASS("read_line"),
    [READ_PEEK] = READ_CLASS("peek"),         [READ_FILL] = READ_CLASS("fill"),
    [READ_AWAIT] = READ_CLASS("await_input"),
};

SLEY__INLINE sley_op *new_reader(sley_stream *s, read_kind kind, void *target, size_t size,
                                 size_t record_size)
{
    reader *r = sley__stream_op_new(&read_classes[kind], record_size, s);
    if (!r)
        return NULL;
    r->target = target;
    r->size = size;
    r->kind = kind;
    return &r->base.op;
}

static sley_op *refuse(const sley_stream *s) { return sley__op_ready(s ? -EINVAL : -EBADF); }

sley_op *sley_read(sley_stream *s, void *buf, size_t cap)
{
    if (!s || !buf || cap == 0)
        return refuse(s);
    return new_reader(s, READ_SOME, buf, cap, sizeof(reader));
}

sley_op *sley_read_exact(sley_stream *s, void *buf, size_t n)
{
    if (!s || (!buf && n != 0) || n > SSIZE_MAX)
        return refuse(s);
    return new_reader(s, READ_EXACT, buf, n, sizeof(reader));
}

/* A short delimiter is its own key, behind a leading 1. A long one gets a key that is never used
 * again, with the top bit set. */
static uint64_t key_of(const unsigned char *delimiter, size_t size)
{
    static _Atomic uint64_t unique = UINT64_C(1) << 63;
    if (size >= sizeof(uint64_t))
        return atomic_fetch_add_explicit(&unique, 1, memory_order_relaxed);
    uint64_t key = 1;
    for (size_t i = 0; i < size; i++)
        key = key << CHAR_BIT | delimiter[i];
    return key;
}

SLEY__INLINE sley_op *new_delimited_reader(sley_stream *s, read_kind kind, void *buf, size_t cap,
                                           const void *delim, size_t delim_size)
{
    if (!s || !buf || !delim || delim_size == 0 || delim_size > SSIZE_MAX)
        return refuse(s);
    sley_op *op = new_reader(s, kind, buf, cap, sizeof(delimited_reader) + delim_size);
    if (op) {
        delimited_reader *d = (delimited_reader *)op;
        d->key = key_of(delim, delim_size);
        d->size = delim_size;
        memcpy(d->delimiter, delim, delim_size);
    }
    return op;
}

sley_op *sley_read_until(sley_stream *s, void *buf, size_t cap, const void *delim,
                         size_t delim_size)
{
    return new_delimited_reader(s, READ_UNTIL, buf, cap, delim, delim_size);
}

sley_op *sley_read_line(sley_stream *s, char *line, size_t cap)
{
    return cap == 0 ? refuse(s) : new_delimited_reader(s, READ_LINE, line, cap, "\n", 1);
}

sley_op *sley_peek(sley_stream *s, const void **data, size_t min)
{
    if (data)
        *data = NULL;
    if (!s || !data)
        return refuse(s);
    if (min > SLEY__PEEK_LIMIT)
        return sley__op_ready(-EMSGSIZE);
    sley_op *op = new_reader(s, READ_PEEK, (void *)data, min, sizeof(reader));
    if (op)
        op->flags |= SLEY__OP_LENDS;
    return op;
}

sley_op *sley__stream_fill(sley_stream *s, size_t min)
{
    return new_reader(s, READ_FILL, NULL, min, sizeof(reader));
}

sley_op *sley__stream_await_input(sley_stream *s)
{
    return new_reader(s, READ_AWAIT, NULL, 1, sizeof(reader));
}

void sley_consume(sley_stream *s, size_t n)
{
    if (!s || n == 0 || sley__binding_bind_here(&s->binding) < 0)
        return;
    if (n > s->input.size) {
        sley_log("sley_consume was asked for %zu bytes, but %zu are buffered: "
                 "consume no more than sley_peek gave",
                 n, s->input.size);
        return;
    }
    consume(s, n);
}
