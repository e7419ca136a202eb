/* An op that reads from a stream. */
#ifndef SLEY_IO_READER_H
#define SLEY_IO_READER_H

#include "io/stream.h"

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
    sley__stream_op base;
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

#endif
