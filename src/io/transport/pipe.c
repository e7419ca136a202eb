/* The transport of a pipe, a terminal or another device that can be polled. */
#include "io/transport/pipe.h"

#include "io/transport/fd_stream.h"
#include "platform/io/terminal.h"

#include <sley/terminal.h>

#include <stdlib.h>

typedef struct pipe_stream {
    sley__fd_stream base;
    sley__pipe pipe;
    int original;             /* The descriptor that the user gave: see sley__pipe_stream_new(). */
    sley__raw_mode *raw_mode; /* NULL unless this stream has made its terminal raw. */
} pipe_stream;

static const sley__pipes *platform(void) { return sley__tls.io->pipes; }

static pipe_stream *pipe_of(const sley_stream *s)
{
    return sley__container_of(s, pipe_stream, base.stream);
}

/* ---- Transfers ---- */

static int pipe_await_input(sley_stream *s, sley_loop *loop, bool drained)
{
    return pipe_of(s)->pipe.info.readable ? sley__fd_stream_await_input(s, loop, drained) : -EBADF;
}

static ssize_t pipe_read(sley_stream *s, void *buffer, size_t capacity)
{
    return platform()->read(&pipe_of(s)->pipe, buffer, capacity);
}

static ssize_t pipe_write(sley_stream *s, const struct iovec parts[], size_t count)
{
    const sley__pipe *pipe = &pipe_of(s)->pipe;
    return pipe->info.writable ? platform()->write(pipe, parts, count) : -EBADF;
}

static int pipe_splice_fd(const sley_stream *s)
{
    const pipe_stream *p = pipe_of(s);
    return p->pipe.info.type == SLEY__FD_PIPE && !p->pipe.info.blocking ? p->pipe.transfer_fd
                                                                        : -ENOTSUP;
}

/* ---- Ending ---- */

static void leave_raw_mode(pipe_stream *p)
{
    if (p->raw_mode)
        sley__raw_mode_leave(p->raw_mode);
    p->raw_mode = NULL;
}

static void pipe_close(sley__fd_stream *f)
{
    pipe_stream *p = pipe_of(&f->stream);
    leave_raw_mode(p);
    if (p->pipe.transfer_fd != f->fd)
        sley__fd_close(p->pipe.transfer_fd);
    p->pipe.fd = p->pipe.transfer_fd = -EBADF;
    sley__fd_stream_close(f);
}

/* A pipe has no shutdown or reset of its own: only a close tells the other end anything. */
static int pipe_shutdown(sley_stream *s)
{
    const pipe_stream *p = pipe_of(s);
    if (p->pipe.info.type != SLEY__FD_PIPE || p->pipe.info.readable)
        return 0;
    bool held_open = sley__fd_is_standard(p->original) && platform()->same(p->original, p->base.fd);
    sley__fd_stream_close_early(s, sley__binding_loop(&s->binding));
    return held_open ? platform()->redirect_to_null(p->original) : 0;
}

static void pipe_reset(sley_stream *s, sley_loop *loop)
{
    if (platform()->drop_output)
        platform()->drop_output(&pipe_of(s)->pipe);
    sley__fd_stream_close_early(s, loop);
}

/* At exit each pipe is closed as soon as its own output is out. A child may be blocked on this
 * pipe, and read the output that waits in another only after that. */
static bool pipe_delivered(sley__fd_stream *f)
{
    if (f->stream.binding.close_state == SLEY__EXITING)
        sley__fd_stream_close_early(&f->stream, sley__binding_loop(&f->stream.binding));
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
    .close_ops = &close_ops,
    .await_room = sley__fd_stream_await_room,
    .shutdown = pipe_shutdown,
    .reset = pipe_reset,
    .detach = sley__fd_stream_detach,
    .wind_down = sley__fd_stream_wind_down,
    .splice_fd = pipe_splice_fd,
    .fd = sley__fd_stream_fd,
    .free = pipe_free,
};

/* ---- Opening ---- */

sley_stream *sley__pipe_stream_new(int fd, int original, const sley__fd_info *info)
{
    pipe_stream *p = malloc(sizeof *p);
    if (!p)
        return NULL;
    *p = (pipe_stream){.pipe = {fd, fd, *info}, .original = original};
    sley__fd_stream_init(&p->base, &transport, fd);
    p->base.stream.shared = true;
    platform()->avoid_blocking(&p->pipe, sley__fd_is_standard(original));
    return &p->base.stream;
}

/* ---- Terminals ---- */

/* Gives the descriptor of a terminal that this thread may use, or a negative errno. */
static int terminal_fd(sley_stream *s)
{
    if (!s)
        return -EBADF;
    if (s->transport != &transport || pipe_of(s)->pipe.info.type != SLEY__FD_TERMINAL)
        return -ENOTTY;
    int status = sley__binding_check_thread(&s->binding);
    return status < 0 ? status : pipe_of(s)->pipe.fd;
}

int sley_terminal_set_raw(sley_stream *s, bool raw)
{
    int fd = terminal_fd(s);
    if (fd < 0)
        return fd;
    pipe_stream *p = pipe_of(s);
    if (!raw)
        leave_raw_mode(p);
    return raw && !p->raw_mode ? sley__raw_mode_enter(&p->raw_mode, fd) : 0;
}

int sley_terminal_size(sley_stream *s, int *columns, int *rows)
{
    if (!columns || !rows)
        return -EINVAL;
    *columns = *rows = 0;
    int fd = terminal_fd(s);
    return fd < 0 ? fd : sley__terminal_size(fd, columns, rows);
}
