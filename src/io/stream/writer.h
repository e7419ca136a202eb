/* An op that writes to a stream, and the ways in which output reaches the transport. */
#ifndef SLEY_IO_STREAM_WRITER_H
#define SLEY_IO_STREAM_WRITER_H

#include "io/stream/stream.h"

typedef enum sley__write_kind {
    SLEY__WRITE_COPIED, /* It ends once its bytes are copied to the stream's output. */
    SLEY__WRITE_DIRECT, /* It goes out from the caller's memory, and ends once the transport has it.
                         */
    SLEY__WRITE_FLUSH,  /* It waits among the writers until the earlier ones have ended. */
    SLEY__WRITE_FLUSHER, /* A flush past that point: it waits for the output to be sent. */
    SLEY__WRITE_SHUTDOWN,
    SLEY__WRITE_PUSH, /* sley__stream_push(). It becomes direct once any of its bytes are taken. */
} sley__write_kind;

typedef struct sley__writer {
    sley__bound_op base;
    sley__write_kind kind;
    uint64_t size;      /* In all. For a flusher, what the stream's `sent` has to reach. */
    size_t left;        /* The bytes in the parts from `next` on. */
    struct iovec *next; /* Advanced, and trimmed, as bytes are taken. */
    struct iovec parts[];
} sley__writer;

/* In a SLEY__WRITE_PUSH, this lies in memory after the only part. */
typedef struct sley__pusher {
    sley__push_fn *push;
    size_t size;
    char arg[];
} sley__pusher;

static inline sley__pusher *sley__pusher_of(sley__writer *w)
{
    return (sley__pusher *)(w->parts + 1);
}

ssize_t sley__write_start(sley_op *op, sley_loop *loop);
void sley__write_cancel(sley_op *op, sley_loop *loop);

/* Moves past `count` bytes that have been taken. */
void sley__writer_skip(sley__writer *w, size_t count);

/* ---- Handing bytes to the transport ---- */

static inline bool sley__output_can_transmit(const sley_stream *s)
{
    return !s->blocked && !s->in_flight && s->error == 0;
}

/* Writes the output, and then the rest of `w` if that is given, until the transport is full. */
void sley__output_transmit(sley_stream *s, sley_loop *loop, sley__writer *w);

/* Lends the output, which is not empty, to the transport's `send`. False as that is. */
SLEY__INLINE bool sley__output_send(sley_stream *s, sley_loop *loop)
{
    enum { MAX_SEND = 1 << 30 };
    size_t size = s->output.size < MAX_SEND ? s->output.size : MAX_SEND;
    s->in_flight = sley__block_ref(s->output.block);
    bool queued = s->transport->send(s, loop, sley__buffer_data(&s->output), size);
    if (sley__unlikely(!queued))
        sley__block_drop(&s->in_flight);
    return queued;
}

/* Acts on the `result` of a write or a send, and polls for room if it was short. The transport was
 * offered `offered` bytes: the first `buffered` from the output, and the rest from `w`. */
void sley__output_account(sley_stream *s, sley_loop *loop, sley__writer *w, size_t buffered,
                          size_t offered, ssize_t result);

static inline bool sley__output_has_room(sley_stream *s, sley_loop *loop)
{
    if (s->output.size >= SLEY__HIGH_WATER_MARK)
        sley__output_transmit(s, loop, NULL);
    return s->output.size < SLEY__HIGH_WATER_MARK;
}

/* These three give an op's result, or SLEY__PENDING. */
ssize_t sley__output_await_sent(sley_stream *s, sley_loop *loop);
ssize_t sley__output_begin_flush(sley_stream *s, sley_loop *loop, sley__writer *w);
ssize_t sley__output_end(sley_stream *s, sley_loop *loop);

/* ---- On a stream with layers ---- */

/* Does what can be done for the writer whose turn it is, or for a write that copies. Each gives the
 * result, or SLEY__PENDING. */
ssize_t sley__layers_advance(sley_stream *s, sley_loop *loop, sley__writer *w);
ssize_t sley__layers_write_copy(sley_stream *s, sley_loop *loop, const struct iovec *parts,
                                size_t size);

/* The layers' part of the stream's tick hook. */
void sley__layers_at_tick_end(sley_stream *s, sley_loop *loop);

#endif
