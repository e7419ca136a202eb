/* A stream's output: gathers a tick's writes, and holds writers back when the peer is slow. */
#include "io/stream.h"

#include "io/layer.h"

#include <sley/library.h>

#include <limits.h>

enum {
    RESCUE_LIMIT = 1024 * 1024, /* How much of an interrupted write is copied to complete it. */
    MAX_PARTS = 64,             /* In one call of the transport. */
    MAX_SEND = 1 << 30,
    MAX_PIECE = 256 * 1024,
};

typedef enum write_kind {
    WRITE_COPIED,
    WRITE_DIRECT, /* From the caller's memory, so it ends when the transport has it all. */
    WRITE_FLUSH,  /* Among the writers until those before it have ended; then a flusher. */
    WRITE_FLUSHER,
    WRITE_SHUTDOWN,
    WRITE_PUSH, /* Direct, once its `pusher` has taken any of its bytes. */
} write_kind;

typedef struct writer {
    sley__stream_op base;
    write_kind kind;
    uint64_t size;      /* For a flusher: what `sent` has to reach. */
    size_t left;        /* The bytes in the parts from `next` on. */
    struct iovec *next; /* Advanced, and trimmed, as bytes are taken. */
    struct iovec parts[];
} writer;

/* Follows the one part of a WRITE_PUSH. */
typedef struct pusher {
    sley__push_fn *push;
    size_t size;
    char arg[];
} pusher;

static pusher *pusher_of(writer *w) { return (pusher *)(w->parts + 1); }

static writer *first_of(const sley__list *list)
{
    return list->first ? sley__container_of(list->first, writer, base.link) : NULL;
}

static sley__list *list_of(sley_stream *s, const writer *w)
{
    return w->kind == WRITE_FLUSHER ? &s->flushers : &s->writers;
}

static bool has_waiters(const sley_stream *s)
{
    return !sley__list_empty(&s->writers) || !sley__list_empty(&s->flushers);
}

static bool half_done(const writer *w) { return w->kind == WRITE_DIRECT && w->left != w->size; }

/* ---- Handing bytes to the transport ---- */

static bool can_transmit(const sley_stream *s)
{
    return !s->blocked && !s->in_flight && s->error == 0;
}

static void skip(writer *w, size_t count)
{
    w->left -= count;
    while (count != 0) {
        size_t step = count < w->next->iov_len ? count : w->next->iov_len;
        w->next->iov_base = (char *)w->next->iov_base + step;
        w->next->iov_len -= step;
        count -= step;
        if (w->next->iov_len == 0)
            w->next++;
    }
}

/* The transport was offered `offered` bytes: the first `buffered` from the output, and the rest
 * from `w`. */
static void account(sley_stream *s, sley_loop *loop, writer *w, size_t buffered, size_t offered,
                    ssize_t result)
{
    if (result == -ENOMEM || result == -ENOBUFS) { /* The connection lives, but has a gap. */
        sley__stream_abort(s, loop, (int)result);
        return;
    }
    if (result < 0 && result != -EAGAIN) {
        sley__stream_fail(s, loop, (int)result);
        return;
    }
    size_t taken = result < 0 ? 0 : (size_t)result;
    size_t own = taken < buffered ? taken : buffered;
    sley__buffer_consume(&s->output, own);
    s->sent += own;
    if (w)
        skip(w, taken - own);
    if (taken == offered)
        return;
    int status = s->transport->await_room(s, loop);
    s->blocked = status == 0;
    if (status < 0)
        sley__stream_abort(s, loop, status);
}

SLEY__INLINE void send_output(sley_stream *s, sley_loop *loop)
{
    s->in_flight = sley__block_ref(s->output.block);
    s->in_flight_size = s->output.size < MAX_SEND ? s->output.size : MAX_SEND;
    s->transport->send(s, loop, sley__buffer_data(&s->output), s->in_flight_size);
}

/* For a transport that has no `write`: sends the output, with the next piece of `w` added. */
static void send_piece(sley_stream *s, sley_loop *loop, writer *w)
{
    if (!can_transmit(s))
        return;
    size_t size = !w ? 0 : w->left < MAX_PIECE ? w->left : MAX_PIECE;
    if (size != 0 && !sley__buffer_reserve(&s->output, size)) {
        sley__stream_abort(s, loop, -ENOMEM);
        return;
    }
    for (size_t step; size != 0; size -= step) {
        step = size < w->next->iov_len ? size : w->next->iov_len;
        sley__buffer_put(&s->output, w->next->iov_base, step);
        skip(w, step);
    }
    if (s->output.size != 0)
        send_output(s, loop);
}

/* Writes the output, and then the rest of `w` if that is given, until the transport is full.
 * Not inlined, to keep its array off the stack of tasks whose writes are only copied. */
__attribute__((noinline)) static void transmit(sley_stream *s, sley_loop *loop, writer *w)
{
    if (s->layers)
        (void)sley__layers_settle(s);
    if (!s->transport->write) {
        send_piece(s, loop, w);
        return;
    }
    while (can_transmit(s) && (s->output.size != 0 || (w && w->left != 0))) {
        struct iovec parts[MAX_PARTS];
        size_t count = 0;
        size_t buffered = s->output.size;
        size_t borrowed = 0;
        if (buffered != 0)
            parts[count++] = (struct iovec){sley__buffer_data(&s->output), buffered};
        for (size_t i = 0; w && borrowed < w->left && count < MAX_PARTS; i++) {
            parts[count++] = w->next[i];
            borrowed += w->next[i].iov_len;
        }
        ssize_t result = s->transport->write(s, parts, count);
        account(s, loop, w, buffered, buffered + borrowed, result);
    }
}

/* See close_from_afar(). Release: a thread that reads false may end the sending side. */
static void note_if_idle(sley_stream *s)
{
    if (s->output.size == 0 && sley__list_empty(&s->writers))
        atomic_store_explicit(&s->writing, false, memory_order_release);
}

/* ---- Serving the ops ---- */

static int write_refusal(const sley_stream *s)
{
    if (s->error != 0)
        return s->error;
    return s->output_ended ? -EPIPE : 0;
}

static bool has_room(sley_stream *s, sley_loop *loop)
{
    if (s->output.size >= SLEY__STREAM_MARK)
        transmit(s, loop, NULL);
    return s->output.size < SLEY__STREAM_MARK;
}

/* Appends `size` bytes from `parts`. False if there is no memory. */
SLEY__INLINE bool copy_in(sley_stream *s, sley_loop *loop, const struct iovec *parts, size_t size)
{
    if (size == 0)
        return true;
    if (!sley__buffer_reserve(&s->output, size))
        return false;
    for (; size != 0; size -= parts->iov_len, parts++)
        sley__buffer_put(&s->output, parts->iov_base, parts->iov_len);
    sley__stream_tend_later(s, loop);
    return true;
}

/* Gives the result of a write that copies, or SLEY__PENDING. */
SLEY__INLINE ssize_t write_copy(sley_stream *s, sley_loop *loop, const struct iovec *parts,
                                size_t size)
{
    bool room = has_room(s, loop);
    int status = write_refusal(s);
    if (status < 0)
        return status;
    if (!room)
        return SLEY__PENDING;
    return copy_in(s, loop, parts, size) ? (ssize_t)size : -ENOMEM;
}

static ssize_t write_direct(sley_stream *s, sley_loop *loop, writer *w)
{
    int status = write_refusal(s);
    if (status < 0)
        return status;
    transmit(s, loop, w);
    if (w->left == 0 && (s->transport->write || !s->in_flight))
        return (ssize_t)w->size;
    return s->error != 0 ? s->error : SLEY__PENDING;
}

static ssize_t await_sent(sley_stream *s, sley_loop *loop)
{
    transmit(s, loop, NULL);
    return s->output.size != 0 ? SLEY__PENDING : s->error;
}

static ssize_t write_by_push(sley_stream *s, sley_loop *loop, writer *w)
{
    transmit(s, loop, NULL);
    int status = write_refusal(s);
    if (status < 0 || !can_transmit(s))
        return status < 0 ? status : SLEY__PENDING;
    const pusher *p = pusher_of(w);
    ssize_t result = p->push(s, w->parts[0], p->arg, p->size);
    if (result == -EAGAIN || sley__connection_is_broken(result)) {
        account(s, loop, NULL, 0, 1, result);
        return s->error != 0 ? s->error : SLEY__PENDING;
    }
    if (result <= 0 || w->size == 0)
        return result;
    w->kind = WRITE_DIRECT;
    skip(w, (size_t)result);
    return write_direct(s, loop, w);
}

static ssize_t end_output(sley_stream *s, sley_loop *loop)
{
    ssize_t result = await_sent(s, loop);
    if (result != 0 || s->output_ended)
        return result;
    s->output_ended = true;
    int status = s->transport->shutdown(s);
    return status == -ENOTCONN ? -ECONNRESET : status;
}

static ssize_t begin_flush(sley_stream *s, sley_loop *loop, writer *w)
{
    w->kind = WRITE_FLUSHER;
    w->size = s->sent + s->output.size;
    return await_sent(s, loop);
}

/* ---- Serving the ops of a stream with layers ---- */

/* Gives 0 once the handshakes are done; else a failure or SLEY__PENDING. */
static ssize_t await_handshakes(sley_stream *s, sley_loop *loop)
{
    int status = s->error != 0 ? s->error : sley__layers_open(s, loop);
    if (status != -EAGAIN)
        return status;
    status = sley__stream_receive(s, loop);
    return status < 0 ? status : SLEY__PENDING;
}

static int encode_refusal(const sley_stream *s)
{
    if (s->error != 0 || s->layers->failure != 0)
        return s->error != 0 ? s->error : s->layers->failure;
    if (s->layers->finished || s->output_ended)
        return -EPIPE;
    return s->layers->top->cls->encode ? 0 : -ENOTSUP;
}

static int encode_in(sley_stream *s, sley_loop *loop, const struct iovec *parts, size_t size)
{
    sley__stream_tend_later(s, loop);
    return sley__layers_write(s, loop, parts, size);
}

static ssize_t encode_copy(sley_stream *s, sley_loop *loop, const struct iovec *parts, size_t size)
{
    ssize_t status = await_handshakes(s, loop);
    if (status != 0)
        return status;
    bool room = has_room(s, loop);
    status = encode_refusal(s);
    if (status == 0)
        status = room ? encode_in(s, loop, parts, size) : SLEY__PENDING;
    return status != 0 ? status : (ssize_t)size;
}

/* Encodes no faster than the transport takes. */
static ssize_t encode_direct(sley_stream *s, sley_loop *loop, writer *w)
{
    for (;;) {
        transmit(s, loop, NULL);
        ssize_t status = await_handshakes(s, loop);
        if (status == 0)
            status = encode_refusal(s);
        if (status != 0)
            return status;
        if (s->output.size >= (w->left != 0 ? SLEY__STREAM_MARK : 1))
            return SLEY__PENDING;
        if (w->left == 0)
            return (ssize_t)w->size;
        size_t size = w->left < SLEY__STREAM_MARK ? w->left : SLEY__STREAM_MARK;
        (void)sley__layers_write(s, loop, w->next, size);
        skip(w, size);
    }
}

/* The closing messages cannot be taken back, so they wait until nothing else is unsent. */
static ssize_t finish_layers(sley_stream *s, sley_loop *loop)
{
    ssize_t result = await_sent(s, loop);
    if (result == 0)
        result = sley__layers_finish(s);
    return result != 0 ? result : end_output(s, loop);
}

static ssize_t advance_layered(sley_stream *s, sley_loop *loop, writer *w)
{
    if (w->kind == WRITE_COPIED)
        return encode_copy(s, loop, w->next, w->left);
    if (w->kind == WRITE_PUSH)
        return -ENOTSUP;
    if (w->kind == WRITE_DIRECT)
        return encode_direct(s, loop, w);
    (void)sley__layers_settle(s); /* First, because it can make a handshake due. */
    ssize_t status = await_handshakes(s, loop);
    if (status != 0)
        return status;
    return w->kind == WRITE_SHUTDOWN ? finish_layers(s, loop) : begin_flush(s, loop, w);
}

/* A shutdown has written the closing messages, and the transport has yet to follow. */
static bool is_finishing(const sley_stream *s)
{
    return s->layers && s->layers->finished && s->layers->failure == 0 && !s->output_ended &&
           s->error == 0;
}

/* ---- Taking turns ---- */

/* Does what can be done for the writer whose turn it is, and gives its result or SLEY__PENDING. */
SLEY__INLINE ssize_t advance(sley_stream *s, sley_loop *loop, writer *w)
{
    if (sley__unlikely(s->layers))
        return advance_layered(s, loop, w);
    if (w->kind == WRITE_COPIED)
        return write_copy(s, loop, w->next, w->left);
    if (w->kind == WRITE_DIRECT)
        return write_direct(s, loop, w);
    if (w->kind == WRITE_PUSH)
        return write_by_push(s, loop, w);
    return w->kind == WRITE_SHUTDOWN ? end_output(s, loop) : begin_flush(s, loop, w);
}

static void end_writer(sley_stream *s, sley_loop *loop, writer *w, ssize_t result)
{
    sley__list_remove(list_of(s, w), &w->base.link);
    sley__op_end(&w->base.op, loop, result);
}

/* Ends or moves on one op, and tells whether there was one. */
static bool serve_one(sley_stream *s, sley_loop *loop)
{
    writer *w = first_of(&s->writers);
    if (w) {
        ssize_t result = advance(s, loop, w);
        if (result != SLEY__PENDING || w->kind == WRITE_FLUSHER) {
            sley__list_remove(&s->writers, &w->base.link);
            if (result == SLEY__PENDING)
                sley__list_push(&s->flushers, &w->base.link);
            else
                sley__op_end(&w->base.op, loop, result);
            return true;
        }
    }
    w = first_of(&s->flushers);
    if (!w || (s->sent < w->size && s->error == 0))
        return false;
    end_writer(s, loop, w, s->sent < w->size ? s->error : 0);
    return true;
}

void sley__output_pump(sley_stream *s, sley_loop *loop)
{
    transmit(s, loop, NULL);
    while (s->parting == SLEY__STAYING && serve_one(s, loop))
        continue;
    if (is_finishing(s) && !sley__stream_closed(s))
        (void)end_output(s, loop);
    note_if_idle(s);
    if (s->unbinder && s->output.size == 0)
        sley__stream_tend_later(s, loop);
}

/* The writes have ended, so no op is left to fetch the input that a stalled layer needs. */
static void tend_layers(sley_stream *s, sley_loop *loop)
{
    if (s->layers->gathered.size != 0 && sley__layers_settle(s) < 0)
        sley__stream_tend_later(s, loop); /* For the reads, which fail too. */
    ssize_t status = sley__layers_hold_output(s) ? await_handshakes(s, loop) : 0;
    if (status != SLEY__PENDING && sley__layers_hold_output(s))
        sley__stream_abort(s, loop, (int)status);
}

void sley__output_tend(sley_stream *s, sley_loop *loop)
{
    if (sley__unlikely(s->layers))
        tend_layers(s, loop);
    if (has_waiters(s) || !s->transport->send || is_finishing(s)) {
        sley__output_pump(s, loop);
    } else if (s->unbinder) {
        transmit(s, loop, NULL);
    } else if (s->output.size != 0 && can_transmit(s)) {
        send_output(s, loop);
    }
    note_if_idle(s);
}

void sley__stream_sent(sley_stream *s, sley_loop *loop, ssize_t result)
{
    sley__block_drop(&s->in_flight);
    if (s->error == 0)
        account(s, loop, NULL, s->in_flight_size, s->in_flight_size, result);
    sley__output_pump(s, loop);
}

void sley__stream_has_room(sley_stream *s, sley_loop *loop)
{
    s->blocked = false;
    sley__output_pump(s, loop);
}

static bool rescue(sley_stream *s, sley_loop *loop, const writer *w)
{
    if (w->left > RESCUE_LIMIT)
        return false;
    if (s->layers)
        return encode_in(s, loop, w->next, w->left) == 0;
    return copy_in(s, loop, w->next, w->left);
}

/* Ends an op early, with `reason` if it has taken no effect. A write is completed or the stream is
 * reset: it is never left torn. */
static void interrupt(sley_stream *s, sley_loop *loop, writer *w, int reason)
{
    ssize_t result = reason;
    if (half_done(w) && s->error != 0) {
        result = s->error;
    } else if (half_done(w) && rescue(s, loop, w)) {
        result = (ssize_t)w->size;
    } else if (half_done(w)) {
        sley__stream_abort(s, loop, -ECONNABORTED);
        result = reason == -ECANCELED ? -ECONNABORTED : reason;
    } else if (w->kind == WRITE_SHUTDOWN && is_finishing(s)) {
        result = 0;
    }
    end_writer(s, loop, w, result);
}

void sley__output_close(sley_stream *s, sley_loop *loop)
{
    for (writer *w; (w = first_of(&s->writers)) || (w = first_of(&s->flushers));)
        interrupt(s, loop, w, -EBADF);
}

/* The write's memory may be gone, with the stack of main(), and so may a layer's library. */
void sley__output_abandon(sley_stream *s, sley_loop *loop)
{
    const writer *w = first_of(&s->writers);
    bool unencoded = s->exiting && s->layers && (sley__layers_forget(s) || s->layers->stalled);
    if (!(unencoded || (w && half_done(w) && w->left != 0)) || s->error != 0)
        return;
    sley_log("the process is exiting in the middle of a write, so its peer is reset");
    sley__stream_abort(s, loop, -ECONNABORTED);
}

/* ---- The ops ---- */

/* Binds the stream, and marks it as being written to before looking whether it is closed. */
SLEY__INLINE int begin_writing(sley_stream *s, sley_loop *loop)
{
    int status = sley__binding_bind(&s->binding, loop);
    if (status < 0)
        return status;
    if (sley__unlikely(s->parting != SLEY__STAYING))
        return -ESHUTDOWN;
    if (atomic_load_explicit(&s->writing, memory_order_relaxed))
        return 0;
    atomic_store(&s->writing, true);
    return sley__binding_closed(&s->binding) ? -EBADF : 0;
}

/* After a write or flush that had its turn at once, and may have done the work of others. */
SLEY__INLINE void finish_writing(sley_stream *s, sley_loop *loop)
{
    if (sley__unlikely(!sley__list_empty(&s->flushers) || s->unbinder))
        sley__stream_tend_later(s, loop);
    note_if_idle(s);
}

static ssize_t write_start(sley_op *op, sley_loop *loop)
{
    writer *w = (writer *)op;
    sley_stream *s = w->base.stream;
    int status = begin_writing(s, loop);
    if (status < 0)
        return status;
    /* Nothing says when a plain thread will next run its loop. */
    bool in_task = loop->task && sley__loop_in_turn(loop);
    if (!in_task && w->kind == WRITE_COPIED && sley__op_awaited_by_thread(op, loop))
        w->kind = WRITE_DIRECT;
    ssize_t result = sley__list_empty(&s->writers) ? advance(s, loop, w) : SLEY__PENDING;
    if (result == SLEY__PENDING)
        sley__list_push(list_of(s, w), &w->base.link);
    finish_writing(s, loop);
    return result;
}

static void write_cancel(sley_op *op, sley_loop *loop)
{
    writer *w = (writer *)op;
    sley__stream_tend_later(w->base.stream, loop);
    interrupt(w->base.stream, loop, w, -ECANCELED);
}

#define WRITE_CLASS(text)                                                        \
    {                                                                            \
        .name = (text), .start = write_start, .cancel = write_cancel,            \
        .destroy = sley__stream_op_destroy, .describe = sley__stream_op_describe \
    }

static const sley__op_class write_class = WRITE_CLASS("write");
static const sley__op_class flush_class = WRITE_CLASS("flush");
static const sley__op_class handshake_class = WRITE_CLASS("handshake");
static const sley__op_class shutdown_class = WRITE_CLASS("shutdown");

/* Keeps the parts that are not empty. */
SLEY__INLINE sley_op *new_writer(const sley__op_class *cls, write_kind kind, sley_stream *s,
                                 const struct iovec parts[], size_t count)
{
    if (!s)
        return sley__op_ready(-EBADF);
    size_t size = 0;
    for (size_t i = 0; i < count; i++) {
        if (parts[i].iov_len > SSIZE_MAX - size || (parts[i].iov_len != 0 && !parts[i].iov_base))
            return sley__op_ready(-EINVAL);
        size += parts[i].iov_len;
    }
    writer *w = sley__stream_op_new(cls, sizeof *w + count * sizeof *parts, s);
    if (!w)
        return NULL;
    w->kind = size < SLEY__STREAM_MARK ? kind : WRITE_DIRECT;
    w->size = size;
    w->left = size;
    w->next = w->parts;
    for (size_t i = 0, kept = 0; i < count; i++)
        if (parts[i].iov_len != 0)
            w->parts[kept++] = parts[i];
    return &w->base.op;
}

sley_op *sley_write(sley_stream *s, const void *buf, size_t n)
{
    return new_writer(&write_class, WRITE_COPIED, s, &(struct iovec){(void *)buf, n}, 1);
}

sley_op *sley_writev(sley_stream *s, const struct iovec parts[], size_t n)
{
    if ((!parts && n != 0) || n > SSIZE_MAX / sizeof *parts)
        return sley__op_ready(-EINVAL);
    return new_writer(&write_class, WRITE_COPIED, s, parts, n);
}

sley_op *sley__stream_push(sley_stream *s, sley__push_fn *push, struct iovec bytes, const void *arg,
                           size_t size)
{
    if (bytes.iov_len > SSIZE_MAX)
        return sley__op_ready(-EINVAL);
    writer *w =
        sley__stream_op_new(&write_class, sizeof *w + sizeof bytes + sizeof(pusher) + size, s);
    if (!w)
        return NULL;
    w->kind = WRITE_PUSH;
    w->size = w->left = bytes.iov_len;
    w->next = w->parts;
    w->parts[0] = bytes;
    *pusher_of(w) = (pusher){push, size};
    memcpy(pusher_of(w)->arg, arg, size);
    return &w->base.op;
}

sley_op *sley_flush(sley_stream *s) { return new_writer(&flush_class, WRITE_FLUSH, s, NULL, 0); }

sley_op *sley_handshake(sley_stream *s)
{
    return new_writer(&handshake_class, WRITE_FLUSH, s, NULL, 0);
}

sley_op *sley_stream_shutdown(sley_stream *s)
{
    return new_writer(&shutdown_class, WRITE_SHUTDOWN, s, NULL, 0);
}

ssize_t sley_try_write(sley_stream *s, const void *buf, size_t n)
{
    if (!s)
        return -EBADF;
    if ((!buf && n != 0) || n > SSIZE_MAX)
        return -EINVAL;
    sley_loop *loop = sley__loop_get();
    int status = loop ? begin_writing(s, loop) : -ENOMEM;
    if (status < 0)
        return status;
    if (!sley__list_empty(&s->writers))
        return s->error != 0 ? s->error : -EAGAIN;
    struct iovec part = {(void *)buf, n};
    ssize_t result = s->layers ? encode_copy(s, loop, &part, n) : write_copy(s, loop, &part, n);
    finish_writing(s, loop);
    return result == SLEY__PENDING ? -EAGAIN : result;
}

size_t sley_stream_unsent(const sley_stream *s)
{
    return s ? s->output.size + (s->layers ? s->layers->gathered.size : 0) : 0;
}
