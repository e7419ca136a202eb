/* Makes the ops that read from a stream. */
#include "io/stream/reader.h"

#include <sley/library.h>

#include <limits.h>

#define READ_CLASS(text)                                                        \
    {                                                                           \
        .name = (text), .start = sley__read_start, .cancel = sley__read_cancel, \
        .destroy = sley__bound_op_destroy, .describe = sley__stream_op_describe \
    }

static const sley__op_class read_classes[] = {
    [SLEY__READ_SOME] = READ_CLASS("read"),         [SLEY__READ_EXACT] = READ_CLASS("read_exact"),
    [SLEY__READ_UNTIL] = READ_CLASS("read_until"),  [SLEY__READ_LINE] = READ_CLASS("read_line"),
    [SLEY__READ_PEEK] = READ_CLASS("peek"),         [SLEY__READ_FILL] = READ_CLASS("fill"),
    [SLEY__READ_AWAIT] = READ_CLASS("await_input"),
};

SLEY__INLINE sley_op *new_reader(sley_stream *s, sley__read_kind kind, void *target, size_t size,
                                 size_t record_size)
{
    sley__reader *r = sley__bound_op_new(&read_classes[kind], record_size, &s->binding);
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
    return new_reader(s, SLEY__READ_SOME, buf, cap, sizeof(sley__reader));
}

sley_op *sley_read_exact(sley_stream *s, void *buf, size_t n)
{
    if (!s || (!buf && n != 0) || n > SSIZE_MAX)
        return refuse(s);
    if (sley__unlikely(n == 0))
        sley_log_mistake("sley_read_exact of no bytes yields 0, which also means that the stream "
                         "has ended: compare the result with the size, or skip the read");
    return new_reader(s, SLEY__READ_EXACT, buf, n, sizeof(sley__reader));
}

/* Equal keys mean equal delimiters. Up to 7 bytes are packed into the key, after a leading 1. A
 * longer delimiter gets a new key each time, with the top bit set. */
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

SLEY__INLINE sley_op *new_delimited_reader(sley_stream *s, sley__read_kind kind, void *buf,
                                           size_t cap, const void *delim, size_t delim_size)
{
    if (!s || !buf || !delim || delim_size == 0 || delim_size > SSIZE_MAX)
        return refuse(s);
    sley_op *op = new_reader(s, kind, buf, cap, sizeof(sley__delimited_reader) + delim_size);
    if (op) {
        sley__delimited_reader *d = (sley__delimited_reader *)op;
        d->key = key_of(delim, delim_size);
        d->size = delim_size;
        memcpy(d->delimiter, delim, delim_size);
    }
    return op;
}

sley_op *sley_read_until(sley_stream *s, void *buf, size_t cap, const void *delim,
                         size_t delim_size)
{
    return new_delimited_reader(s, SLEY__READ_UNTIL, buf, cap, delim, delim_size);
}

sley_op *sley_read_line(sley_stream *s, char *line, size_t cap)
{
    return cap == 0 ? refuse(s) : new_delimited_reader(s, SLEY__READ_LINE, line, cap, "\n", 1);
}

sley_op *sley_peek(sley_stream *s, const void **data, size_t min)
{
    if (data)
        *data = NULL;
    if (!s || !data)
        return refuse(s);
    if (min > SLEY__PEEK_LIMIT)
        return sley__op_ready(-EMSGSIZE);
    sley_op *op = new_reader(s, SLEY__READ_PEEK, (void *)data, min, sizeof(sley__reader));
    if (op)
        op->flags |= SLEY__OP_LENDS;
    return op;
}

sley_op *sley__stream_fill(sley_stream *s, size_t min)
{
    return new_reader(s, SLEY__READ_FILL, NULL, min, sizeof(sley__reader));
}

sley_op *sley__stream_await_input(sley_stream *s)
{
    return new_reader(s, SLEY__READ_AWAIT, NULL, 1, sizeof(sley__reader));
}
