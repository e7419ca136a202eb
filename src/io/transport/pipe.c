/* The transport of a pipe, a terminal or another device that can be polled.
 *
 * O_NONBLOCK is shared with whoever else has the descriptor, so transfers use one that was opened
 * afresh. Polls keep to the first: a named pipe that is opened after its last writer has left never
 * reports the hang-up. */
#include "io/transport/pipe.h"

#include "io/transport/fd_stream.h"
#include "platform/io/descriptor.h"

#include <limits.h>
#include <stdlib.h>

/* What a terminal that polls writable has room for. */
enum { TERMINAL_ROOM = 256 };

typedef struct pipe_stream {
    sley__fd_stream base;
    sley__fd_facts facts; /* `blocking` is about `transfer_fd`. */
    int transfer_fd;
    int original;
} pipe_stream;

static pipe_stream *pipe_of(const sley_stream *s)
{
    return sley__container_of(s, pipe_stream, base.stream);
}

/* ---- Transfers ---- */

static int pipe_await_input(sley_stream *s, sley_loop *loop, bool drained)
{
    return pipe_of(s)->facts.readable ? sley__fd_stream_await_input(s, loop, drained) : -EBADF;
}

static ssize_t pipe_read(sley_stream *s, void *buffer, size_t capacity)
{
    const pipe_stream *p = pipe_of(s);
    /* A terminal with VMIN and VTIME at 0 reads as ended whenever it is empty. */
    bool terminal = p->facts.type == SLEY__FD_TERMINAL;
    int events = terminal || p->facts.blocking ? sley__fd_events(p->base.fd, POLLIN) : POLLIN;
    if (!events)
        return -EAGAIN;
    ssize_t result = sley__fd_read(p->transfer_fd, buffer, capacity);
    /* That is how a terminal says that its other side has closed. */
    return result == -EIO && events & POLLHUP ? 0 : result;
}

static ssize_t write_parts(const pipe_stream *p, const struct iovec parts[], size_t count)
{
    if (p->facts.type == SLEY__FD_PIPE)
        return sley__pipe_write(p->transfer_fd, parts, count);
    ssize_t result = sley__fd_write(p->transfer_fd, parts, count);
    return result == -EIO && sley__fd_events(p->base.fd, 0) & POLLHUP ? -EPIPE : result;
}

static ssize_t pipe_write(sley_stream *s, const struct iovec parts[], size_t count)
{
    const pipe_stream *p = pipe_of(s);
    if (!p->facts.writable)
        return -EBADF;
    if (!p->facts.blocking)
        return write_parts(p, parts, count);
    if (!sley__fd_events(p->base.fd, POLLOUT))
        return -EAGAIN;
    size_t room = p->facts.type == SLEY__FD_PIPE ? PIPE_BUF : TERMINAL_ROOM;
    struct iovec part = {parts->iov_base, parts->iov_len < room ? parts->iov_len : room};
    return write_parts(p, &part, 1);
}

static int pipe_splice_fd(const sley_stream *s)
{
    const pipe_stream *p = pipe_of(s);
    return p->facts.type == SLEY__FD_PIPE && !p->facts.blocking ? p->transfer_fd : -ENOTSUP;
}

/* ---- Ending ---- */

static void pipe_close(sley__fd_stream *f)
{
    pipe_stream *p = pipe_of(&f->stream);
    if (p->transfer_fd != f->fd)
        sley__fd_close(p->transfer_fd);
    p->transfer_fd = -EBADF;
    sley__fd_stream_close(f);
}

/* Only a close tells the other end anything. */
static void close_early(sley_stream *s, sley_loop *loop)
{
    sley__fd_stream_detach(s, loop);
    sley__stream_input_stopped(s);
    s->blocked = false;
    pipe_close(sley__fd_stream_of(s));
}

static int pipe_shutdown(sley_stream *s)
{
    const pipe_stream *p = pipe_of(s);
    if (p->facts.type != SLEY__FD_PIPE || p->facts.readable)
        return 0;
    bool held_open =
        sley__fd_is_standard(p->original) && sley__fd_same_file(p->original, p->base.fd);
    close_early(s, sley__binding_loop(&s->binding));
    return held_open ? sley__fd_blank(p->original) : 0;
}

/* At exit the descriptor goes as soon as it can: a child that is stuck writing to this pipe, or
 * waits for its end, may be the one that has yet to read another. */
static bool pipe_delivered(sley__fd_stream *f)
{
    if (f->stream.binding.close_state == SLEY__EXITING)
        close_early(&f->stream, sley__binding_loop(&f->stream.binding));
    return true;
}

static void pipe_free(sley_stream *s) { free(pipe_of(s)); }

static const sley__close_ops close_ops = {.delivered = pipe_delivered, .close = pipe_close};

static const sley__transport transport = {
    .kind = SLEY__TRANSPORT_PIPE,
    .await_input = pipe_await_input,
    .pause = sley__fd_stream_pause,
    .read = pipe_read,
    .write = pipe_write,
    .await_room = sley__fd_stream_await_room,
    .shutdown = pipe_shutdown,
    .reset = close_early,
    .detach = sley__fd_stream_detach,
    .part = sley__fd_stream_part,
    .splice_fd = pipe_splice_fd,
    .fd = sley__fd_stream_fd,
    .free = pipe_free,
};

/* ---- Opening ---- */

/* A standard descriptor's flag is not trusted even if it is set, because a shell may clear it. */
static void avoid_blocking(pipe_stream *p)
{
    bool standard = sley__fd_is_standard(p->original);
    if (!standard && !p->facts.blocking)
        return;
    int again = p->facts.type == SLEY__FD_DEVICE ? -1 : sley__fd_reopen(p->base.fd, &p->facts);
    if (again >= 0)
        p->transfer_fd = again;
    else if (!standard)
        sley__fd_stop_blocking(p->base.fd);
    p->facts.blocking = again < 0 && standard;
}

sley_stream *sley__pipe_stream_new(int fd, int original, const sley__fd_facts *facts)
{
    pipe_stream *p = malloc(sizeof *p);
    if (!p)
        return NULL;
    *p = (pipe_stream){.facts = *facts, .transfer_fd = fd, .original = original};
    sley__fd_stream_init(&p->base, &transport, &close_ops, fd);
    p->base.stream.shared = true;
    avoid_blocking(p);
    return &p->base.stream;
}
