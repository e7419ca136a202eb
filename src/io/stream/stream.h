/* A stream's state, and the transport that carries its bytes. */
#ifndef SLEY_IO_STREAM_STREAM_H
#define SLEY_IO_STREAM_STREAM_H

#include "io/demux/frames.h"
#include "io/handle/bound_op.h"
#include "io/stream/buffer.h"

#include <sley/stream.h>

/* Input stops being received, and writes wait, at this many buffered bytes. */
enum { SLEY__STREAM_MARK = 64 * 1024 };

/* The most that a peek may ask for, and by default the largest frame. */
enum { SLEY__PEEK_LIMIT = 16 * 1024 * 1024 };

/* What differs between kinds of stream. Buffering, framing and cancelling lie above it. No call
 * blocks, or calls back before it returns. Failures are negative errno values. */
typedef struct sley__transport {
    /* Starts calling sley__stream_received(), until sley__stream_receive_ended(). If it is NULL,
     * all input is awaited and then read. */
    int (*receive)(sley_stream *s, sley_loop *loop);
    /* Calls sley__stream_readable() once `read` is worth trying. It counts as receiving. With
     * `drained`, `read` has just given -EAGAIN. NULL for a file. */
    int (*await_input)(sley_stream *s, sley_loop *loop, bool drained);
    /* Asks for that end, with nothing lost. One that can stop at once clears `receiving` instead.
     */
    void (*pause)(sley_stream *s, sley_loop *loop);
    /* While it is not receiving: a count, 0 at the end, or -EAGAIN. After -EMFILE, -ENOMEM or
     * -ETOOMANYREFS nothing is lost, and only the op that waits fails. */
    ssize_t (*read)(sley_stream *s, void *buffer, size_t capacity);
    /* Gives back the last `count` bytes received, which a close finds unread. Optional. */
    void (*unread)(sley_stream *s, size_t count);
    /* How much it took, or -EAGAIN. If it is NULL, so is `await_room`: all output then goes through
     * `send`, at any time, which takes all or fails. */
    ssize_t (*write)(sley_stream *s, const struct iovec parts[], size_t count);
    /* As `write`, but together with the rest of the tick's, and then calls sley__stream_sent().
     * For tick hooks only, and for output that no op waits for. Optional. */
    void (*send)(sley_stream *s, sley_loop *loop, const void *data, size_t size);
    /* Calls sley__stream_has_room() once a write is worth trying. */
    int (*await_room)(sley_stream *s, sley_loop *loop);
    int (*shutdown)(sley_stream *s);
    /* From a thread that closes an idle stream from afar: lets the peer see the end. Optional. */
    void (*hang_up)(sley_stream *s);
    /* Breaks the connection, and stops receiving with no further call. */
    void (*reset)(sley_stream *s, sley_loop *loop);
    /* While no `send` is out: lets go of the loop, with no further call. */
    void (*detach)(sley_stream *s, sley_loop *loop);
    /* `s->binding.close_state` has changed. Sees the output delivered, and calls
     * sley__binding_finish() if the stream is closed, else sley__stream_leave(). `loop` is NULL if
     * the stream is unbound. */
    void (*part)(sley_stream *s, sley_loop *loop);
    /* A descriptor whose bytes the kernel can move without blocking, or a failure. Optional. */
    int (*splice_fd)(const sley_stream *s);
    /* From any thread. The addresses are optional. */
    int (*fd)(const sley_stream *s);
    int (*peer_addr)(const sley_stream *s, sley_addr *out);
    int (*local_addr)(const sley_stream *s, sley_addr *out);
    void (*free)(sley_stream *s);
} sley__transport;

/* Part of a transport's own struct.
 *
 * Ending an op can cancel others on the same stream, and can even close it. So ops are ended one
 * at a time and under a reference, and never from another op's `start` or `cancel`: those leave it
 * to the tick hook. */
struct sley_stream {
    sley__binding binding;
    const sley__transport *transport;
    struct sley__layers *layers; /* NULL if it has none. */
    sley__tick_hook tick_hook;
    sley_op *unbinder;
    bool broken;  /* After the close, the peer is to get what was written, and then a reset. */
    bool exiting; /* The process is, whether or not the stream is closed. */

    uint16_t small_pieces; /* The loop's count of them, when this stream last looked. */
    sley__buffer input;
    sley__list readers;
    sley__block *loan, *older_loan; /* What peeks have lent. */
    size_t searched;                /* No delimiter begins within this many bytes of the input. */
    uint64_t searched_for;
    size_t placed; /* Input after the buffered, in the first reader's memory: see stream_pull.c. */
    bool receiving;
    bool polling; /* While it is receiving: that is by `await_input`. */
    uint8_t bulk; /* Input is pulled until this many more small pieces have come in a row. */
    uint8_t
        throttled_reads; /* How many more pulls make way for the small pieces of other streams. */
    bool input_ended;
    bool backlog; /* It is not receiving, and the transport probably has more. */
    bool loan_in_use : 1;
    bool read_cancelled : 1; /* And no read has made up for the input that it missed. */
    bool claimed;            /* A demux or a copy has the input. */
    sley__frames *frames;

    sley__buffer output;
    sley__list writers;
    sley__list flushers;
    sley__block *in_flight; /* Lent to the transport's `send`. */
    size_t in_flight_size;
    uint64_t sent; /* Out of `output`, in all. */
    int error;     /* What broke the stream, or 0. */
    bool blocked;  /* Until the transport has room. */
    bool output_ended;
    atomic_bool writing; /* Tells a thread that closes it that output may be unsent. */
};

/* ---- For transports. The callbacks need a reference to the stream. ---- */

void sley__stream_init(sley_stream *s, const sley__transport *transport);

void sley__stream_received(sley_stream *s, sley_loop *loop, const char *data, size_t size);
/* `result` is 0 at the end of the stream, -EAGAIN after a pause, or a failure. */
void sley__stream_receive_ended(sley_stream *s, sley_loop *loop, int result);
/* In place of those two: receiving has ended, and the transport's `read` is worth trying. It is
 * tried if an op waits, or to `drain` a stream that is closing. */
void sley__stream_readable(sley_stream *s, sley_loop *loop, bool drain);
void sley__stream_sent(sley_stream *s, sley_loop *loop, ssize_t result);
void sley__stream_has_room(sley_stream *s, sley_loop *loop);

/* Starts receiving, unless it is or the input has ended. Returns 0 or a negative errno. */
int sley__stream_receive(sley_stream *s, sley_loop *loop);

/* Whether an op waits for the transport to receive. */
bool sley__stream_wants_input(const sley_stream *s);

/* Gives the buffered input back to a transport that can take it, and drops it. */
void sley__stream_unread(sley_stream *s);

/* Drops the output and resets the peer. Ops will yield `error`. */
void sley__stream_abort(sley_stream *s, sley_loop *loop, int error);

/* Pauses the input, and tells whether the stream has stopped receiving. */
static inline bool sley__stream_pause(sley_stream *s, sley_loop *loop)
{
    if (s->receiving)
        s->transport->pause(s, loop);
    return !s->receiving;
}

/* Pauses the input, and tells whether the stream has stopped both receiving and sending. */
bool sley__stream_quiet(sley_stream *s, sley_loop *loop);

/* Unbinds a quiet stream with no output. It may be another thread's when this returns. */
void sley__stream_leave(sley_stream *s, sley_loop *loop);

static inline bool sley__stream_closed(const sley_stream *s)
{
    return s->binding.close_state == SLEY__CLOSING;
}

/* ---- For sley_serve() ---- */

/* As sley_stream_close(), but the peer sees a reset after the output. The caller has a reference.
 */
void sley__stream_close_broken(sley_stream *s);

/* ---- Between the stream's own files ---- */

SLEY__INLINE sley_stream *sley__stream_of_op(const sley_op *op)
{
    return sley__container_of(((const sley__bound_op *)op)->binding, sley_stream, binding);
}

void sley__stream_op_describe(const sley_op *op, struct sley__op_info *out);

static inline bool sley__stream_has_waiting_ops(const sley_stream *s)
{
    return !sley__list_empty(&s->readers) || !sley__list_empty(&s->writers) ||
           !sley__list_empty(&s->flushers);
}

void sley__stream_at_tick_end(sley__tick_hook *tick_hook, sley_loop *loop);

static inline void sley__stream_tend_later(sley_stream *s, sley_loop *loop)
{
    sley__tick_hook_queue(loop, &s->tick_hook, sley__stream_at_tick_end);
}

/* Records what broke the stream, if nothing has yet, and drops the output. */
void sley__stream_fail(sley_stream *s, sley_loop *loop, int error);

/* A read that takes and lends nothing, and is allowed on a claimed stream. Yields the count once
 * `min` bytes are buffered; otherwise as sley_read_exact(). */
sley_op *sley__stream_fill(sley_stream *s, size_t min);

/* The same for one byte, except that it also ends, with 0, once the transport has input, which it
 * leaves there. The stream has no layer, and its transport has `await_input`. */
sley_op *sley__stream_await_input(sley_stream *s);

/* Writes to the stream's descriptor, without blocking. Gives a count, -EAGAIN or a failure. */
typedef ssize_t sley__push_fn(sley_stream *s, struct iovec bytes, const void *arg, size_t size);

/* A write that calls `push`, with a copy of `arg`, when all earlier output is with the kernel, and
 * again after -EAGAIN. With no `bytes` it yields what that gives. Otherwise the count is of
 * `bytes`, and their rest follows as in any large write. The transport has `write`. */
sley_op *sley__stream_push(sley_stream *s, sley__push_fn *push, struct iovec bytes, const void *arg,
                           size_t size);

/* Whether a failed transfer speaks of the connection, rather than of the call. */
bool sley__connection_is_broken(ssize_t result);

/* The halves of the tick hook. */
void sley__input_tend(sley_stream *s, sley_loop *loop);
void sley__output_tend(sley_stream *s, sley_loop *loop);

/* Ends the ops that can end, and writes now whatever the transport takes. */
void sley__output_pump(sley_stream *s, sley_loop *loop);

/* End the waiting ops of a stream that has been closed. */
void sley__input_close(sley_stream *s, sley_loop *loop);
void sley__output_close(sley_stream *s, sley_loop *loop);

/* At exit: resets the peer if a write is left half done. */
void sley__output_abandon(sley_stream *s, sley_loop *loop);

#endif
