/* Takes what each kind of read asks for out of the input that has arrived. */
#include "io/layer/layer.h"
#include "io/stream/reader.h"
#include "platform/host/libc.h"

#include <sley/library.h>

enum { DIRECT_DECODE = 1024 }; /* A read this large is worth a call of a layer. */

static void consume(sley_stream *s, size_t count)
{
    sley__buffer_consume(&s->input, count);
    s->searched = s->searched > count ? s->searched - (uint32_t)count : 0;
}

static ssize_t copy_out(sley_stream *s, const sley__reader *r, size_t count)
{
    if (count != 0) {
        memcpy(r->target, sley__buffer_data(&s->input), count);
        consume(s, count);
    }
    return (ssize_t)count;
}

/* The terminator fits: either the last of the `count` bytes is a newline, which it replaces, or the
 * caller's buffer has more room than that. */
static ssize_t copy_line_out(sley_stream *s, const sley__reader *r, size_t count)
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

/* The loan is a reference to the block, which keeps the bytes that are in it from moving. */
static ssize_t lend(sley_stream *s, const sley__reader *r)
{
    sley__block *block = s->input.block;
    if (s->input.size == 0)
        return 0;
    if (s->loans != block || s->live_loans == 0)
        s->live_loans++;
    if (s->loans != block) {
        block->older_loan = s->loans;
        s->loans = sley__block_ref(block);
    }
    *(const void **)r->target = sley__buffer_data(&s->input);
    return (ssize_t)s->input.size;
}

void sley__loans_drop(sley_stream *s, unsigned kept)
{
    sley__block **place = &s->loans;
    for (; kept != 0; kept--)
        place = &(*place)->older_loan;
    for (sley__block *block; (block = *place);) {
        *place = block->older_loan;
        sley__block_drop(&block);
    }
}

/* Gives the size up to and including the delimiter, or 0. */
static size_t search(sley_stream *s, const sley__delimited_reader *d)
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
                                     : sley__find_bytes(from, span, d->delimiter, d->size);
    if (found)
        return (size_t)(found - data) + d->size;
    size_t searched = window - d->size + 1;
    s->searched = searched < UINT32_MAX ? (uint32_t)searched : UINT32_MAX;
    return 0;
}

ssize_t sley__reader_take(sley_stream *s, const sley__reader *r)
{
    size_t buffered = s->input.size;
    switch (r->kind) {
    case SLEY__READ_SOME:
        if (buffered != 0)
            return copy_out(s, r, buffered < r->size ? buffered : r->size);
        break;
    case SLEY__READ_EXACT:
        if (buffered >= r->size)
            return copy_out(s, r, r->size);
        break;
    case SLEY__READ_PEEK:
        if (buffered >= r->size)
            return lend(s, r);
        break;
    case SLEY__READ_FILL:
    case SLEY__READ_AWAIT:
        if (buffered >= r->size)
            return (ssize_t)buffered;
        break;
    case SLEY__READ_UNTIL:
    case SLEY__READ_LINE: {
        size_t count = search(s, (const sley__delimited_reader *)r);
        if (count != 0)
            return r->kind == SLEY__READ_LINE ? copy_line_out(s, r, count) : copy_out(s, r, count);
        if (buffered >= r->size)
            return -EMSGSIZE;
        break;
    }
    }
    return SLEY__PENDING;
}

/* Nothing more will reach the buffer. `error` is 0 after a clean end. */
static ssize_t take_rest(sley_stream *s, const sley__reader *r, int error)
{
    if (error != 0 || s->input.size == 0)
        return error;
    return r->kind == SLEY__READ_LINE ? copy_line_out(s, r, s->input.size) : -ENODATA;
}

ssize_t sley__reader_take_end(sley_stream *s, sley_loop *loop, const sley__reader *r)
{
    return s->layers ? sley__reader_take_decoded(s, loop, r) : take_rest(s, r, s->error);
}

/* Doubling would copy a large read's bytes over and over. The room still grows with what has come,
 * so a peer that only promises much has little reserved. If this fails, the decoding tries for
 * less. */
static void reserve_for_large_read(sley_stream *s, const sley__reader *r)
{
    sley__buffer *input = &s->input;
    if (input->size < SLEY__HIGH_WATER_MARK || sley__buffer_room(input) >= SLEY_LAYER_PIECE)
        return;
    size_t shortfall = sley__reader_shortfall(s, r), most = 7 * input->size;
    (void)sley__buffer_reserve(input, (shortfall < most ? shortfall : most) + SLEY_LAYER_PIECE);
}

ssize_t sley__reader_take_decoded(sley_stream *s, sley_loop *loop, const sley__reader *r)
{
    bool direct = r->kind == SLEY__READ_SOME && r->size >= DIRECT_DECODE;
    ssize_t result;
    do {
        reserve_for_large_read(s, r);
        ssize_t count = sley__layers_decode(s, loop, direct ? r->target : NULL, r->size);
        if (count <= 0)
            return count == -EAGAIN ? SLEY__PENDING : take_rest(s, r, (int)count);
        result = direct ? count : sley__reader_take(s, r);
    } while (result == SLEY__PENDING);
    return result;
}

ssize_t sley__reader_decode_piece(sley_stream *s, sley_loop *loop, const sley__reader *r,
                                  const char *data, size_t size)
{
    bool kept = sley__layers_lend(s, data, size);
    ssize_t result = r ? sley__reader_take(s, r) : SLEY__PENDING;
    if (r && result == SLEY__PENDING && kept)
        result = sley__reader_take_decoded(s, loop, r);
    if (!kept || !sley__layers_end_loan(s))
        sley__stream_abort(s, loop, -ENOMEM);
    return result;
}

void sley_consume(sley_stream *s, size_t n)
{
    if (!s || n == 0 || sley__binding_bind_here(&s->binding) < 0)
        return;
    if (sley__unlikely(s->placed != 0))
        sley__reader_give_back(s, sley__first_reader(s));
    if (n > s->input.size) {
        sley_log("sley_consume was asked for %zu bytes, but %zu are buffered: "
                 "consume no more than sley_peek gave",
                 n, s->input.size);
        return;
    }
    consume(s, n);
}
