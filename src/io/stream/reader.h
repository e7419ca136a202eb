/* An op that reads from a stream. */
#ifndef SLEY_IO_STREAM_READER_H
#define SLEY_IO_STREAM_READER_H

#include "io/stream/stream.h"

typedef enum sley__read_kind {
    SLEY__READ_SOME,
    SLEY__READ_EXACT,
    SLEY__READ_UNTIL,
    SLEY__READ_LINE,
    SLEY__READ_PEEK,
    SLEY__READ_FILL, /* sley__stream_fill() */
    SLEY__READ_AWAIT /* sley__stream_await_input() */
} sley__read_kind;

typedef struct sley__reader {
    sley__bound_op base;
    void *target; /* The buffer, or where a peek stores its pointer. */
    size_t size;
    sley__read_kind kind;
} sley__reader;

typedef struct sley__delimited_reader {
    sley__reader reader;
    uint64_t key; /* Stands for the delimiter, so that a later read can resume this one's search. */
    size_t size;
    char delimiter[];
} sley__delimited_reader;

enum {
    SLEY__LARGE_PIECE = 16 * 1024, /* Worth a system call of its own. */
    SLEY__BULK = 32 * 1024,        /* Worth giving up reading ahead for, to save a copy. */
    SLEY__BULK_STREAK = 4,         /* After this many small pieces in a row, input is not bulk. */
};

static inline sley__reader *sley__first_reader(const sley_stream *s)
{
    return sley__bound_op_first(&s->readers);
}

/* How many more bytes than are buffered a waiting read is known to need. */
static inline size_t sley__reader_shortfall(const sley_stream *s, const sley__reader *r)
{
    bool sized =
        r->kind == SLEY__READ_EXACT || r->kind == SLEY__READ_PEEK || r->kind == SLEY__READ_FILL;
    return sized && r->size > s->input.size ? r->size - s->input.size : 0;
}

/* ---- stream_input.c ---- */

ssize_t sley__read_start(sley_op *op, sley_loop *loop);
void sley__read_cancel(sley_op *op, sley_loop *loop);

/* The transport has no more input. `result` is 0 for a clean end, or the failure. */
void sley__input_end(sley_stream *s, sley_loop *loop, int result);

/* ---- stream_take.c. Each of the first four gives the op's result, or SLEY__PENDING. ---- */

/* Takes from the buffer. */
ssize_t sley__reader_take(sley_stream *s, const sley__reader *r);

/* Has the layers decode what they hold, for a read that the buffer cannot serve. */
ssize_t sley__reader_take_decoded(sley_stream *s, sley_loop *loop, const sley__reader *r);

/* Has the layers decode from a piece where it lies, and keeps what they leave. `r` may be NULL. */
ssize_t sley__reader_decode_piece(sley_stream *s, sley_loop *loop, const sley__reader *r,
                                  const char *data, size_t size);

/* For a read that the buffer cannot serve, after the input has ended. */
ssize_t sley__reader_take_end(sley_stream *s, sley_loop *loop, const sley__reader *r);

/* Drops the blocks that peeks have lent, except for the newest `kept`. */
void sley__loans_drop(sley_stream *s, unsigned kept);

/* Takes from a piece that has just arrived, and buffers the rest. With a NULL `r` it buffers all.
 * Gives the op's result, or SLEY__PENDING. */
SLEY__INLINE ssize_t sley__reader_take_piece(sley_stream *s, sley_loop *loop, const sley__reader *r,
                                             const char *data, size_t size)
{
    if (!r && sley__stream_discards_input(s))
        return SLEY__PENDING;
    if (size < SLEY__LARGE_PIECE) {
        sley__fairness_count_small_piece(loop);
    } else if (s->input.size + size >= SLEY__BULK && !s->layers) {
        s->bulk = SLEY__BULK_STREAK;
        sley__throttle_update(&s->throttle, loop, false);
    }
    if (sley__unlikely(s->layers))
        return sley__reader_decode_piece(s, loop, r, data, size);
    size_t direct = 0;
    if (r && r->kind <= SLEY__READ_EXACT && s->input.size == 0)
        direct = size >= r->size ? r->size : r->kind == SLEY__READ_SOME ? size : 0;
    if (direct < size && !sley__buffer_append(&s->input, data + direct, size - direct)) {
        sley__stream_abort(s, loop, -ENOMEM); /* Later input must not follow a gap. */
        return SLEY__PENDING;
    }
    if (direct == 0)
        return r ? sley__reader_take(s, r) : SLEY__PENDING;
    memcpy(r->target, data, direct);
    return (ssize_t)direct;
}

/* ---- stream_pull.c ---- */

/* Calls the transport's `read` once, for the read whose turn it is. Gives the op's result, or
 * SLEY__PENDING. With a NULL `r`, a failure is a shortage that has left the input where it was. */
ssize_t sley__reader_pull(sley_stream *s, sley_loop *loop, const sley__reader *r);

/* Moves the bytes that were `placed` in the memory of `r` into the buffer. It cannot fail. */
void sley__reader_give_back(sley_stream *s, const sley__reader *r);

#endif
