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
    SLEY__READ_FILL,
    SLEY__READ_AWAIT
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

ssize_t sley__read_start(sley_op *op, sley_loop *loop);
void sley__read_cancel(sley_op *op, sley_loop *loop);

/* Each gives the op's result, or SLEY__PENDING. The first takes from the buffer. */
ssize_t sley__reader_take(sley_stream *s, const sley__reader *r);

/* For a read that the buffer alone cannot serve, on a stream with layers. */
ssize_t sley__reader_take_decoded(sley_stream *s, sley_loop *loop, const sley__reader *r);

/* For a read that nothing more will arrive for. */
ssize_t sley__reader_take_end(sley_stream *s, const sley__reader *r, int error);

/* ---- Pulling: the transport's `read` puts input straight where it is wanted ---- */

enum {
    SLEY__LARGE_PIECE = 16 * 1024, /* Worth a system call of its own. */
    SLEY__BULK = 32 * 1024,        /* Worth giving up reading ahead for. */
    SLEY__BULK_PATIENCE = 4,       /* Small pieces in a row, after which that resumes. */
};

/* How many more bytes than are buffered a waiting read is known to need. */
static inline size_t sley__reader_shortfall(const sley_stream *s, const sley__reader *r)
{
    bool sized =
        r->kind == SLEY__READ_EXACT || r->kind == SLEY__READ_PEEK || r->kind == SLEY__READ_FILL;
    return sized && r->size > s->input.size ? r->size - s->input.size : 0;
}

/* Whether pulling pays, for a read that has to wait. A file's transport receives in steps of the
 * mark, so a read that has gathered that much has met a disk, and goes on that way. */
static inline bool sley__reader_pulls(const sley_stream *s, const sley__reader *r)
{
    bool small = r->size < SLEY__LARGE_PIECE && !s->bulk;
    if ((small && s->transport->await_input) || s->layers || r->kind == SLEY__READ_AWAIT)
        return false;
    if (!s->transport->await_input)
        return s->input.size < SLEY__STREAM_MARK || s->placed != 0;
    return (r->kind == SLEY__READ_SOME && r->size >= SLEY__LARGE_PIECE) || s->bulk ||
           sley__reader_shortfall(s, r) >= SLEY__LARGE_PIECE;
}

/* Whether a flood is to go on in small steps, one a tick, as other streams are in conversation. */
bool sley__stream_makes_way(sley_stream *s, const sley_loop *loop);

/* Reads once for the first reader, while the stream is not receiving. Gives what `read` gave, and
 * stores the op's result if it has one now. */
ssize_t sley__reader_pull(sley_stream *s, const sley__reader *r, ssize_t *result);

/* Moves the bytes that were `placed` with the first reader into the buffer. It cannot fail. */
void sley__reader_give_back(sley_stream *s);

static inline sley__reader *sley__first_reader(const sley_stream *s)
{
    return sley__bound_op_first(&s->readers);
}

#endif
