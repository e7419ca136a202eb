/* Waits for a stream's peer to close or reset, and takes no input. */
#include "core/op/parent.h"
#include "io/stream/stream.h"
#include "platform/io/descriptor.h"

typedef struct peer_wait {
    sley__bound_op base;
    sley__request poll;
} peer_wait;

/* Gives the op's result, or SLEY__PENDING, from the stream's state and its descriptor's `events`.
 * The socket's own error is left for a read or a write to take. */
static ssize_t verdict(const sley_stream *s, int events)
{
    if (s->error != 0)
        return s->error;
    if (sley__stream_is_file(s))
        return SLEY__PENDING;
    if (s->transport->fd(s) < 0) /* A shutdown has closed the pipe. */
        return -EBADF;
    if (sley__stream_is_socket(s) && events & POLLERR)
        return -ECONNRESET;
    if (events & (POLLRDHUP | POLLHUP))
        return 0;
    return events & POLLERR ? -EPIPE : SLEY__PENDING;
}

static void end_wait(peer_wait *self, sley_loop *loop, ssize_t result)
{
    sley__backend_cancel(loop->backend, &self->poll);
    sley__bound_op_end(&self->base, &sley__stream_of_op(&self->base.op)->peer_waits, loop, result);
}

static void on_news(sley__request *request, ssize_t events, const void *data)
{
    (void)data;
    peer_wait *self = sley__container_of(request, peer_wait, poll);
    const sley_stream *s = sley__stream_of_op(&self->base.op);
    /* -EINVAL is for a device that cannot be polled. Like a file, it has no peer. */
    ssize_t result = events >= 0 ? verdict(s, (int)events) : events;
    if (result != SLEY__PENDING && events != -EINVAL && sley__binding_is_open(&s->binding))
        end_wait(self, sley__tls.loop, result);
}

static ssize_t wait_start(sley_op *op, sley_loop *loop)
{
    peer_wait *self = (peer_wait *)op;
    sley_stream *s = sley__stream_of_op(op);
    int status = sley__binding_admit(&s->binding, loop);
    if (status < 0)
        return status;
    int fd = sley__stream_is_file(s) ? -1 : s->transport->fd(s);
    /* A rival that is ready would cancel this wait before the back end had looked. */
    bool looks_now = fd >= 0 && sley__op_leads_race(op);
    ssize_t result = verdict(s, looks_now ? sley__fd_events(fd, POLLRDHUP) : 0);
    if (result != SLEY__PENDING)
        return result;
    self->poll = (sley__request){0};
    status = fd < 0 ? 0 : sley__backend_poll(loop->backend, &self->poll, fd, POLLRDHUP, on_news);
    if (status < 0)
        return status;
    sley__list_push(&s->peer_waits, &self->base.link);
    return SLEY__PENDING;
}

static void wait_cancel(sley_op *op, sley_loop *loop)
{
    end_wait((peer_wait *)op, loop, -ECANCELED);
}

sley_op *sley_peer_gone(sley_stream *s)
{
    static const sley__op_class cls = {.name = "peer_gone",
                                       .start = wait_start,
                                       .cancel = wait_cancel,
                                       .destroy = sley__bound_op_destroy,
                                       .describe = sley__stream_op_describe};
    return s ? sley__bound_op_new(&cls, sizeof(peer_wait), &s->binding) : sley__op_ready(-EBADF);
}

void sley__peer_waits_serve(sley_stream *s, sley_loop *loop)
{
    ssize_t result = sley__stream_closed(s) ? -EBADF : verdict(s, 0);
    for (peer_wait *wait; result != SLEY__PENDING && (wait = sley__bound_op_first(&s->peer_waits));)
        end_wait(wait, loop, result);
}

void sley__peer_waits_detach(sley_stream *s, sley_loop *loop)
{
    sley__list_for_each (link, &s->peer_waits)
        sley__backend_cancel(loop->backend, &sley__container_of(link, peer_wait, base.link)->poll);
    if (!sley__list_empty(&s->peer_waits) && sley__binding_is_open(&s->binding))
        sley__stream_serve_later(s, loop);
}
