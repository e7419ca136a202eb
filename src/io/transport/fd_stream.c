/* What the transports of sockets, pipes and terminals share: a descriptor that can be polled. */
#include "io/transport/fd_stream.h"

#include "io/net/endpoint.h"
#include "memory/reserve.h"
#include "platform/io/pipe.h"
#include "platform/io/socket.h"

/* A send, or a poll for room. */
typedef struct sley__fd_output {
    sley__request request;
    sley__fd_stream *stream;
} fd_output;

/* For polls. A send that has no memory is made at once instead. */
static sley__reserve spare_outputs;

void sley__fd_stream_init(sley__fd_stream *f, const sley__transport *transport, int fd)
{
    *f = (sley__fd_stream){.fd = fd};
    sley__stream_init(&f->stream, transport);
}

void sley__fd_stream_close(sley__fd_stream *f)
{
    int fd = sley__fd_stream_fd(&f->stream);
    atomic_store_explicit(&f->fd, -EBADF, memory_order_relaxed);
    if (fd >= 0)
        sley__fd_close(fd);
}

/* ---- Completions ---- */

static sley_loop *enter(sley__fd_stream *f)
{
    sley__binding_ref(&f->stream.binding);
    return sley__binding_loop(&f->stream.binding);
}

static void leave(sley__fd_stream *f, sley_loop *loop)
{
    if (f->linger)
        (void)sley__linger_try_to_end(f, loop);
    sley__binding_unref(&f->stream.binding);
}

static void leave_after_input(sley__fd_stream *f, sley_loop *loop)
{
    if (f->linger) {
        sley__linger_note_input(f);
        (void)sley__linger_try_to_end(f, loop);
    }
    sley__binding_unref(&f->stream.binding);
}

static void on_received(sley__request *request, ssize_t result, const void *data)
{
    sley__fd_stream *f = sley__container_of(request, sley__fd_stream, receive);
    sley_loop *loop = enter(f);
    if (result > 0)
        sley__stream_received(&f->stream, loop, data, (size_t)result);
    else
        sley__stream_receive_ended(&f->stream, loop, (int)result);
    leave_after_input(f, loop);
}

static void on_readable(sley__request *request, ssize_t result, const void *data)
{
    (void)data;
    sley__fd_stream *f = sley__container_of(request, sley__fd_stream, receive);
    sley_loop *loop = enter(f);
    if (result > 0)
        sley__stream_readable(&f->stream, loop, sley__linger_drains(f));
    else
        sley__stream_receive_ended(&f->stream, loop, (int)result);
    leave_after_input(f, loop);
}

static void on_sent(sley__request *request, ssize_t result, const void *data)
{
    (void)data;
    fd_output *send = sley__container_of(request, fd_output, request);
    sley__fd_stream *f = send->stream;
    size_t offered = request->size;
    sley__record_free(send, sizeof *send);
    sley_loop *loop = enter(f);
    sley__stream_sent(&f->stream, loop, offered, result);
    leave(f, loop);
}

static void free_room_poll(sley__fd_stream *f)
{
    sley__reserve_free(&spare_outputs, f->room, sizeof *f->room);
    f->room = NULL;
}

static void on_room(sley__request *request, ssize_t result, const void *data)
{
    (void)data;
    sley__fd_stream *f = sley__container_of(request, fd_output, request)->stream;
    free_room_poll(f);
    sley_loop *loop = enter(f);
    if (result < 0)
        sley__stream_abort(&f->stream, loop, (int)result);
    sley__stream_has_room(&f->stream, loop);
    leave(f, loop);
}

/* ---- Hooks for a transport ---- */

int sley__fd_stream_receive(sley_stream *s, sley_loop *loop)
{
    return sley__backend_receive(loop->backend, &sley__fd_stream_of(s)->receive,
                                 sley__fd_stream_fd(s), on_received);
}

int sley__fd_stream_await_input(sley_stream *s, sley_loop *loop, bool drained)
{
    return sley__backend_await_input(loop->backend, &sley__fd_stream_of(s)->receive,
                                     sley__fd_stream_fd(s), drained, on_readable);
}

void sley__fd_stream_pause(sley_stream *s, sley_loop *loop)
{
    sley__request *request = &sley__fd_stream_of(s)->receive;
    if (request->kind == SLEY__REQUEST_RECEIVE) {
        sley__backend_pause(loop->backend, request);
    } else {
        sley__backend_cancel(loop->backend, request);
        sley__stream_input_stopped(s);
    }
}

int sley__fd_stream_await_room(sley_stream *s, sley_loop *loop)
{
    sley__fd_stream *f = sley__fd_stream_of(s);
    f->room = sley__reserve_alloc(&spare_outputs, sizeof *f->room);
    if (!f->room)
        return -ENOMEM;
    *f->room = (fd_output){.stream = f};
    int status = sley__backend_poll(loop->backend, &f->room->request, sley__fd_stream_fd(s),
                                    POLLOUT, on_room);
    if (status < 0)
        free_room_poll(f);
    return status;
}

void sley__fd_stream_detach(sley_stream *s, sley_loop *loop)
{
    sley__fd_stream *f = sley__fd_stream_of(s);
    sley__backend_cancel(loop->backend, &f->receive);
    if (f->room) {
        sley__backend_cancel(loop->backend, &f->room->request);
        free_room_poll(f);
    }
    sley__peer_waits_detach(s, loop);
    if (sley__fd_stream_fd(s) >= 0)
        sley__backend_release(loop->backend, sley__fd_stream_fd(s));
}

void sley__fd_stream_close_early(sley_stream *s, sley_loop *loop)
{
    sley__fd_stream_detach(s, loop);
    sley__stream_input_stopped(s);
    s->blocked = false;
    s->transport->close_ops->close(sley__fd_stream_of(s));
}

void sley__fd_stream_wind_down(sley_stream *s, sley_loop *loop)
{
    sley__linger_begin(sley__fd_stream_of(s), loop);
}

/* ---- Hooks for the transport of a socket ---- */

ssize_t sley__fd_stream_write(sley_stream *s, const struct iovec parts[], size_t count)
{
    if (count == 1)
        return sley__socket_send(sley__fd_stream_fd(s), parts->iov_base, parts->iov_len);
    return sley__socket_sendv(sley__fd_stream_fd(s), parts, count);
}

bool sley__fd_stream_send(sley_stream *s, sley_loop *loop, const void *data, size_t size)
{
    fd_output *send = sley__record_alloc(sizeof *send);
    if (sley__unlikely(!send))
        return false;
    *send = (fd_output){.stream = sley__fd_stream_of(s)};
    sley__backend_send(loop->backend, &send->request, sley__fd_stream_fd(s), data, (uint32_t)size,
                       on_sent);
    return true;
}

int sley__fd_stream_shutdown(sley_stream *s)
{
    return sley__socket_shutdown(sley__fd_stream_fd(s), SHUT_WR);
}

int sley__fd_stream_splice_fd(const sley_stream *s)
{
    return sley__fd_unless_blocking(sley__fd_stream_fd(s));
}

int sley__fd_stream_local_addr(const sley_stream *s, sley_addr *out)
{
    return sley__endpoint_local_addr(sley__fd_stream_fd(s), out);
}
