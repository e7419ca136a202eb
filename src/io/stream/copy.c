/* Copies one stream to another.
 *
 * Small pieces go through the streams' buffers, and so share the tick's system calls. While large
 * ones keep coming, the kernel moves them: by sendfile from a file, and otherwise by splice through
 * a pipe. On anything unusual, the end of the input included, the copy falls back to the buffers,
 * whose reads and writes report it. */
#include "core/op/parent.h"
#include "io/stream/stream.h"
#include "platform/host/fork.h"
#include "platform/io/descriptor.h"
#include "platform/io/pipe.h"

#include <sley/sley.h>

enum {
    LARGE_PIECE = 8 * 1024,
    BULK = 128 * 1024, /* This much in large pieces is worth opening a pipe for. */
    SMALL_STREAK = 4,  /* After this many small pieces in a row, the pipe is closed. */
    PIPE_SIZE = 256 * 1024,
    LARGE_PIPE_SIZE = 1024 * 1024,
    LARGE_PIPES = 8,         /* Only the first few pipes get the large size. */
    MAX_PIPES = 64,          /* Pipes count against a limit that all of a user's processes share. */
    MAX_PIECE = 1024 * 1024, /* A cancelled write of up to this much is completed. */
};

/* After this long without input, the pipe is given up. */
#define PIPE_IDLE_LIMIT SLEY_MS(50)

typedef struct copy {
    sley_stream *from, *to;
    size_t most, copied;
    size_t *progress;
    size_t bulk; /* How much has come in large pieces. */
    bool buffered_only;
    int pipe[2];
    size_t piped;
    int from_fd, to_fd; /* Valid while their streams are neither closed nor broken. */
} copy;

/* Relaxed: it guards no other data. */
static atomic_int open_pipes;

static void forget_pipes(void) { open_pipes = 0; }

SLEY__AT_FORK(NULL, NULL, forget_pipes)

static size_t allowance(const copy *c, size_t size)
{
    return size < c->most - c->copied ? size : c->most - c->copied;
}

static void count(copy *c, size_t size)
{
    c->copied += size;
    if (c->progress)
        *c->progress = c->copied;
}

/* ---- Through the buffers ---- */

/* Gives the size of the piece, 0 at the end, or a failure. */
static ssize_t copy_piece(copy *c)
{
    const sley__buffer *input = &c->from->input;
    ssize_t result = 0;
    do /* A close can take the input away before this task runs again. */
        result = sley_await(sley__stream_fill(c->from, 1));
    while (result > 0 && input->size == 0);
    if (result <= 0)
        return result;
    size_t size = allowance(c, input->size < MAX_PIECE ? input->size : MAX_PIECE);
    sley__block *block = sley__block_ref(input->block);
    result = sley_await(sley_write(c->to, sley__buffer_data(input), size));
    sley__block_drop(&block);
    if (result < 0)
        return result;
    sley_consume(c->from, size);
    count(c, size);
    c->bulk = size < LARGE_PIECE ? 0 : c->bulk + size;
    return result;
}

/* ---- Through the kernel. Each gives 0 to fall back to the buffers, or a failure. ---- */

static int splice_fd(const sley_stream *s)
{
    if (sley__binding_closed(&s->binding) || s->layers || !sley__can_splice())
        return -ENOTSUP;
    return s->transport->splice_fd(s);
}

/* Whether the next input lies in the kernel. */
static bool may_bypass_buffers(const copy *c)
{
    const sley_stream *s = c->from;
    return c->copied < c->most && s->input.size == 0 && !sley__stream_input_ended(s) &&
           !sley__binding_closed(&s->binding);
}

static ssize_t fall_back(copy *c, ssize_t result)
{
    if (result == -ECANCELED || sley__connection_is_broken(result))
        return result;
    c->buffered_only = result < 0 && result != -ENODATA;
    return 0;
}

static ssize_t await_push(copy *c, sley__push_fn *push)
{
    ssize_t size = sley_await(
        sley__stream_push(c->to, push, (struct iovec){0}, (const void *)&c, sizeof(copy *)));
    if (size > 0)
        count(c, (size_t)size);
    return size;
}

static ssize_t push_from_file(sley_stream *to, struct iovec bytes, const void *arg, size_t size)
{
    (void)to, (void)bytes, (void)size;
    const copy *c = *(copy *const *)arg;
    if (!may_bypass_buffers(c))
        return -ENODATA;
    return sley__send_cached_file(c->to_fd, c->from_fd, allowance(c, MAX_PIECE));
}

static ssize_t send_file(copy *c)
{
    ssize_t size = 0;
    while (may_bypass_buffers(c) && !sley__stream_receiving(c->from) &&
           (size = await_push(c, push_from_file)) > 0)
        continue;
    return fall_back(c, size);
}

static ssize_t push_from_pipe(sley_stream *to, struct iovec bytes, const void *arg, size_t size)
{
    (void)to, (void)bytes, (void)size;
    const copy *c = *(copy *const *)arg;
    return sley__splice_out(c->to_fd, c->pipe[0], c->piped);
}

/* Gives how much is now in the pipe, 0 if that is nothing, or a failure. */
static ssize_t fill_pipe(copy *c)
{
    sley_stream *s = c->from;
    for (bool waited = false; may_bypass_buffers(c); waited = true) {
        ssize_t size = -EAGAIN;
        if (!sley__stream_receiving(s))
            size = sley__splice_in(c->pipe[1], c->from_fd, allowance(c, LARGE_PIPE_SIZE));
        if (sley__connection_is_broken(size)) { /* The kernel reports that only once. */
            sley__stream_receive_ended(s, sley__tls.loop, (int)size);
            return 0;
        }
        if (size != -EAGAIN || waited)
            return size == -EAGAIN ? 0 : size;
        size = sley_await(sley_timeout(PIPE_IDLE_LIMIT, sley__stream_await_input(s)));
        if (size < 0)
            return size == -ECANCELED ? size : 0;
    }
    return 0;
}

static ssize_t splice_while_it_pays(copy *c)
{
    for (int small = 0; small < SMALL_STREAK;) {
        ssize_t size = fill_pipe(c);
        if (size <= 0)
            return fall_back(c, size);
        small = size < LARGE_PIECE ? small + 1 : 0;
        for (c->piped = (size_t)size; c->piped != 0; c->piped -= (size_t)size)
            if ((size = await_push(c, push_from_pipe)) <= 0)
                return fall_back(c, size);
    }
    return 0;
}

/* What `to` has not taken becomes unread input again. */
static void empty_pipe(copy *c)
{
    sley__buffer *input = &c->from->input;
    size_t size = c->piped;
    c->piped = 0;
    if (size == 0 || sley__binding_closed(&c->from->binding))
        return;
    if (sley__buffer_reserve(input, size) &&
        sley__pipe_read(c->pipe[0], sley__buffer_data(input), size) == (ssize_t)size)
        input->size = size;
    else
        sley__stream_abort(c->from, sley__tls.loop,
                           -ENOMEM); /* Later input must not follow a gap. */
}

static ssize_t splice_through_pipe(copy *c)
{
    ssize_t status = 0;
    int others = atomic_fetch_add_explicit(&open_pipes, 1, memory_order_relaxed);
    if (others < MAX_PIPES && sley__pipe_open(c->pipe) == 0) {
        sley__pipe_resize(c->pipe[0], others < LARGE_PIPES ? LARGE_PIPE_SIZE : PIPE_SIZE);
        status = splice_while_it_pays(c);
        empty_pipe(c);
        sley__fd_close(c->pipe[0]);
        sley__fd_close(c->pipe[1]);
    }
    atomic_fetch_sub_explicit(&open_pipes, 1, memory_order_relaxed);
    return status;
}

/* Gives 0 at once while input that was read ahead is still coming through the buffer. */
static ssize_t copy_in_kernel(copy *c)
{
    sley_stream *s = c->from;
    if (!may_bypass_buffers(c))
        return 0;
    c->from_fd = splice_fd(s);
    c->to_fd = splice_fd(c->to);
    c->buffered_only = c->from_fd < 0 || c->to_fd < 0 || sley__stream_is_file(c->to);
    if (c->buffered_only)
        return 0;
    if (sley__stream_is_file(s))
        return send_file(c);
    if (!sley__stream_pause(s, sley__tls.loop)) {
        ssize_t result = sley_await(sley_timeout(PIPE_IDLE_LIMIT, sley__stream_await_input(s)));
        if (result < 0 || !may_bypass_buffers(c))
            return result == -ECANCELED ? result : 0;
    }
    c->bulk = 0;
    return splice_through_pipe(c);
}

/* ---- The op ---- */

static ssize_t copy_all(copy *c)
{
    /* Of a file, a stated size says at once that much is to come. */
    if (sley__stream_is_file(c->from) && c->most != SIZE_MAX)
        c->bulk = c->most < BULK ? 0 : BULK;
    while (c->copied < c->most) {
        ssize_t result = c->bulk >= BULK && !c->buffered_only ? copy_in_kernel(c) : 0;
        if (result < 0 || (c->copied < c->most && (result = copy_piece(c)) <= 0))
            return result;
    }
    return 0;
}

static ssize_t run_copy(void *arg)
{
    copy *c = arg;
    ssize_t result = sley__binding_bind_here(&c->from->binding);
    if (result == 0)
        result = sley__binding_bind_here(&c->to->binding);
    if (result < 0)
        return result;
    if (c->from->claimed || c->from->unbinder || !sley__list_empty(&c->from->readers)) {
        sley_log("sley_copy needs its source's input to itself, but a read, a demux or another "
                 "copy has it");
        return -EBUSY;
    }
    c->from->claimed = true;
    result = copy_all(c);
    c->from->claimed = false;
    if (result < 0)
        return result;
    result = sley_await(sley_flush(c->to));
    return result < 0 && result != -ECANCELED ? result : (ssize_t)c->copied;
}

/* Wraps the copying task, and holds references to the streams for it. */
typedef struct copy_op {
    sley__wrapper wrapper;
    sley_stream *from, *to;
} copy_op;

static void release_streams(sley_op *op)
{
    sley__binding_unref(&((copy_op *)op)->from->binding);
    sley__binding_unref(&((copy_op *)op)->to->binding);
    sley__wrapper_destroy(op);
}

sley_op *sley_copy_n(sley_stream *from, sley_stream *to, size_t most, size_t *copied)
{
    static const sley__op_class cls = {
        .name = "copy",
        .start = sley__wrapper_start,
        .cancel = sley__wrapper_cancel,
        .destroy = release_streams,
        .child_ended = sley__wrapper_child_ended,
    };
    if (copied)
        *copied = 0;
    if (!from || !to)
        return sley__op_ready(-EBADF);
    copy c = {.from = from, .to = to, .most = most, .progress = copied};
    copy_op *self = sley__wrapper_new(&cls, sizeof *self, sley_task_copy(run_copy, &c, sizeof c));
    if (!self)
        return NULL;
    self->from = from;
    self->to = to;
    sley__binding_ref(&from->binding);
    sley__binding_ref(&to->binding);
    return &self->wrapper.op;
}

sley_op *sley_copy(sley_stream *from, sley_stream *to)
{
    return sley_copy_n(from, to, SIZE_MAX, NULL);
}
