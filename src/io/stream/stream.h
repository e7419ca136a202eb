/* A stream's state, and the transport that carries its bytes.
 *
 * Reads are made in read.c and served in stream_input.c. Writes are made in write.c and served in
 * stream_output.c. */
#ifndef SLEY_IO_STREAM_STREAM_H
#define SLEY_IO_STREAM_STREAM_H

#include "core/task/fairness.h"
#include "io/demux/frames.h"
#include "io/handle/bound_op.h"
#include "io/stream/buffer.h"

#include <sley/stream.h>

/* With this many bytes buffered, a stream stops reading ahead, and its writes wait. */
enum { SLEY__HIGH_WATER_MARK = 64 * 1024 };

/* The most that a peek may ask for, and by default the largest frame. */
enum { SLEY__PEEK_LIMIT = 16 * 1024 * 1024 };

/* The kind says which of a transport's calls exist, and so how its bytes travel. */
typedef enum sley__transport_kind {
    SLEY__TRANSPORT_TCP,  /* The back end can read ahead on it. It can also be polled. */
    SLEY__TRANSPORT_UNIX, /* Any other socket. It is polled, and then read. */
    SLEY__TRANSPORT_PIPE, /* Or a terminal or a device. It is polled, and then read. */
    SLEY__TRANSPORT_FILE, /* It cannot be polled. What would block is done on another thread. */
} sley__transport_kind;

/* What differs between kinds of stream. Buffering, framing and cancelling lie above it. No call
 * blocks, or calls back before it returns. Failures are negative errno values. */
typedef struct sley__transport {
    sley__transport_kind kind;

    /* ---- Every kind ---- */

    /* Gives a count, 0 at the end, or -EAGAIN. After -EMFILE, -ENOMEM or -ETOOMANYREFS nothing is
     * lost, and only the op that waits fails. It is not called during a receive or a poll. */
    ssize_t (*read)(sley_stream *s, void *buffer, size_t capacity);
    /* Asks a receive or a poll to end, with nothing lost. If it ends at once, this calls
     * sley__stream_input_stopped(). */
    void (*pause)(sley_stream *s, sley_loop *loop);
    /* Ends the sending side. For a socket, any thread may call it. */
    int (*shutdown)(sley_stream *s);
    /* Breaks the connection, and ends a receive or a poll without calling back. */
    void (*reset)(sley_stream *s, sley_loop *loop);
    /* Cancels its requests without calling back, and lets go of the loop. No `send` is in flight.
     */
    void (*detach)(sley_stream *s, sley_loop *loop);
    /* The stream's close state has changed. Sees the output delivered, and then calls
     * sley__binding_finish() if the stream is closed, or else sley__stream_leave(). `loop` is NULL
     * if the stream is unbound. */
    void (*wind_down)(sley_stream *s, sley_loop *loop);
    /* Gives a descriptor whose bytes the kernel can move without blocking, or a failure. */
    int (*splice_fd)(const sley_stream *s);
    int (*fd)(const sley_stream *s); /* From any thread. */
    void (*free)(sley_stream *s);

    /* ---- TCP and files ---- */

    /* Starts calling sley__stream_received(), until sley__stream_receive_ended(). */
    int (*receive)(sley_stream *s, sley_loop *loop);

    /* ---- Every kind but files ---- */

    const struct sley__close_ops *close_ops;
    /* Polls, and calls sley__stream_readable() once `read` is worth trying. With `drained`, the
     * last `read` gave -EAGAIN. */
    int (*await_input)(sley_stream *s, sley_loop *loop, bool drained);
    /* Gives how much it took, or -EAGAIN. */
    ssize_t (*write)(sley_stream *s, const struct iovec parts[], size_t count);
    /* Polls, and calls sley__stream_has_room() once `write` is worth trying. */
    int (*await_room)(sley_stream *s, sley_loop *loop);

    /* ---- Every kind but pipes ---- */

    /* Queues a write, and later calls sley__stream_sent(). A socket's goes out with the rest of the
     * tick's sends, so it is used only in the tick hook, for output that no op waits for. A file
     * has all its output written this way, at any time, and takes all or fails. False if there
     * is no memory, which happens only for a socket. */
    bool (*send)(sley_stream *s, sley_loop *loop, const void *data, size_t size);

    /* ---- Sockets, from any thread ---- */

    int (*peer_addr)(const sley_stream *s, sley_addr *out);
    int (*local_addr)(const sley_stream *s, sley_addr *out);

    /* ---- Files ---- */

    /* Moves the offset back over the last `count` bytes received, which a close finds unread. */
    void (*unread)(sley_stream *s, size_t count);
    /* Output is about to begin, after a time with none. */
    void (*turn_to_output)(sley_stream *s);
} sley__transport;

/* What a stream has asked of its transport, or last heard from it. */
typedef enum __attribute__((packed)) sley__input_state {
    SLEY__INPUT_IDLE,      /* Nothing is asked, and the transport probably has no input. */
    SLEY__INPUT_DRAINED,   /* The same, for certain: the last `read` gave -EAGAIN. */
    SLEY__INPUT_READY,     /* Nothing is asked, and the transport probably has input. */
    SLEY__INPUT_ENDED,     /* No more will arrive. `error` tells whether the end was clean. */
    SLEY__INPUT_POLLING,   /* The transport will call sley__stream_readable(). */
    SLEY__INPUT_RECEIVING, /* The transport calls sley__stream_received() as input arrives. */
} sley__input_state;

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
    sley_op *unbinder; /* The sley_stream_unbind() that waits, if any. */
    bool broken;       /* After the close, the peer is to get what was written, and then a reset. */
    bool exiting;      /* The process is exiting, whether or not the stream is closed. */
    /* Other processes may hold the descriptor. So the stream reads only for an op that waits, and
     * its close neither discards input nor ends the sending side. */
    atomic_bool shared;

    sley__input_state input_state;
    sley__throttle throttle;
    sley__buffer input;
    sley__list readers;
    /* The blocks that peeks have lent, newest first. All but the first `live_loans` have expired,
     * because another read has started since, and are dropped when the tick ends. */
    sley__block *loans;
    uint64_t searched_for; /* The key of a delimiter. */
    uint32_t searched;     /* That delimiter does not begin within this many bytes of the input. */
    uint32_t
        placed; /* Input after the buffered, in the first reader's memory: see stream_pull.c. */
    unsigned live_loans;
    uint8_t bulk; /* Input counts as bulk until this many more small pieces have come in a row. */
    bool read_interrupted; /* A read was cancelled, and no pull has completed a read since. */
    bool claimed;          /* A demux or a copy has the input. */
    sley__frames *frames;
    sley__list peer_waits; /* Ops of sley_peer_gone(). */

    sley__buffer output;
    sley__list writers;
    sley__list flushers;
    sley__block *in_flight; /* The output's block, while the transport's `send` uses it. */
    uint64_t sent;          /* How many bytes the transport has ever taken from `output`. */
    int error;              /* What broke the stream, or 0. */
    bool blocked;           /* The transport is full, and is being polled for room. */
    bool counted_unsent;    /* See sley__output_count_unsent(). */
    bool output_ended;
    atomic_bool
        writing; /* Output may be unsent. Another thread that closes the stream reads this. */
};

static inline bool sley__stream_is_file(const sley_stream *s)
{
    return s->transport->kind == SLEY__TRANSPORT_FILE;
}

static inline bool sley__stream_is_socket(const sley_stream *s)
{
    return s->transport->kind == SLEY__TRANSPORT_TCP || s->transport->kind == SLEY__TRANSPORT_UNIX;
}

/* Whether a receive or a poll for input is under way. */
static inline bool sley__stream_receiving(const sley_stream *s)
{
    return s->input_state == SLEY__INPUT_POLLING || s->input_state == SLEY__INPUT_RECEIVING;
}

static inline bool sley__stream_input_ended(const sley_stream *s)
{
    return s->input_state == SLEY__INPUT_ENDED;
}

/* ---- For transports. The callbacks need a reference to the stream. ---- */

void sley__stream_init(sley_stream *s, const sley__transport *transport);

void sley__stream_received(sley_stream *s, sley_loop *loop, const char *data, size_t size);
/* `result` is 0 at the end of the stream, -EAGAIN after a pause, or a failure. */
void sley__stream_receive_ended(sley_stream *s, sley_loop *loop, int result);
/* A poll for input has ended. The stream reads if an op waits; with `drain`, also if none does. */
void sley__stream_readable(sley_stream *s, sley_loop *loop, bool drain);
void sley__stream_sent(sley_stream *s, sley_loop *loop, size_t offered, ssize_t result);
void sley__stream_has_room(sley_stream *s, sley_loop *loop);

/* The transport has ended its receive or poll, if it had one, and will not call back. */
static inline void sley__stream_input_stopped(sley_stream *s)
{
    if (sley__stream_receiving(s))
        s->input_state = SLEY__INPUT_IDLE;
}

/* Starts a receive, or a poll if the stream cannot receive. Does nothing if either is under way or
 * the input has ended. Returns 0 or a negative errno. */
int sley__stream_receive(sley_stream *s, sley_loop *loop);

/* Drops the buffered input. A file's offset is moved back to where that began. */
void sley__stream_unread(sley_stream *s);

/* Drops the output and resets the peer. Ops will yield `error`. */
void sley__stream_abort(sley_stream *s, sley_loop *loop, int error);

/* Pauses the input, and tells whether the stream has stopped receiving. */
static inline bool sley__stream_pause(sley_stream *s, sley_loop *loop)
{
    if (sley__stream_receiving(s))
        s->transport->pause(s, loop);
    return !sley__stream_receiving(s);
}

/* Pauses the input, and tells whether no receive, poll for input or send is under way. */
bool sley__stream_quiesce(sley_stream *s, sley_loop *loop);

/* Unbinds a stream that has quiesced and has no output. It may be another thread's when this
 * returns. */
void sley__stream_leave(sley_stream *s, sley_loop *loop);

static inline bool sley__stream_closed(const sley_stream *s)
{
    return s->binding.close_state == SLEY__CLOSING;
}

/* An evicted stream keeps its input, for the loop that it binds to next. */
static inline bool sley__stream_discards_input(const sley_stream *s)
{
    return sley__stream_closed(s) || s->binding.close_state == SLEY__EXITING;
}

/* ---- For sley_serve() ---- */

/* As sley_stream_close(), but the peer sees a reset after the output. The caller must hold a
 * reference, because the stream may have been closed already. */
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

/* Queues the tick hook, which serves the waiting ops and sends the output. */
static inline void sley__stream_serve_later(sley_stream *s, sley_loop *loop)
{
    sley__tick_hook_queue(loop, &s->tick_hook, sley__stream_at_tick_end);
}

/* Records what broke the stream, if nothing has yet, and drops the output. */
void sley__stream_fail(sley_stream *s, sley_loop *loop, int error);

/* A read that takes and lends nothing, and is allowed on a claimed stream. Yields the count once
 * `min` bytes are buffered; otherwise as sley_read_exact(). */
sley_op *sley__stream_fill(sley_stream *s, size_t min);

/* The same for one byte, except that it also ends, with 0, once the transport has input, which it
 * leaves there. The stream has no layer, and is no file. */
sley_op *sley__stream_await_input(sley_stream *s);

/* Writes to the stream's descriptor, without blocking. Gives a count, -EAGAIN or a failure. */
typedef ssize_t sley__push_fn(sley_stream *s, struct iovec bytes, const void *arg, size_t size);

/* A write that calls `push`, with a copy of `arg`, when all earlier output is with the kernel, and
 * again after -EAGAIN. With no `bytes` it yields what that gives. Otherwise the count is of
 * `bytes`, and their rest follows as in any large write. The stream is no file. */
sley_op *sley__stream_push(sley_stream *s, sley__push_fn *push, struct iovec bytes, const void *arg,
                           size_t size);

/* Whether a failed transfer means that the connection is lost, rather than that the call failed. */
bool sley__connection_is_broken(ssize_t result);

/* Ends the ops of sley_peer_gone() if the stream is closed or broken, or has no descriptor left. */
void sley__peer_waits_serve(sley_stream *s, sley_loop *loop);

/* Cancels their polls, because the descriptor is about to be released. */
void sley__peer_waits_detach(sley_stream *s, sley_loop *loop);

/* The tick hook's work, for each direction. */
void sley__input_at_tick_end(sley_stream *s, sley_loop *loop);
void sley__output_at_tick_end(sley_stream *s, sley_loop *loop);

/* Ends the ops that can end, and writes now whatever the transport takes. */
void sley__output_pump(sley_stream *s, sley_loop *loop);

/* Tells exit whether output waits for the loop to run: because the transport is full, or because a
 * plain thread has called sley_try_write(). Output that leaves within its tick is never counted. */
static inline void sley__output_count_unsent(sley_stream *s, sley_loop *loop, bool unsent)
{
    sley__exit_count_unsent(&loop->exit_state, &s->counted_unsent, unsent);
}

/* End the waiting ops of a stream that has been closed. */
void sley__input_close(sley_stream *s, sley_loop *loop);
void sley__output_close(sley_stream *s, sley_loop *loop);

/* Resets the peer if exit has left a write half done, so that it does not look complete. */
void sley__output_abandon(sley_stream *s, sley_loop *loop);

#endif
