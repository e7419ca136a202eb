/* Reports the readiness of users' descriptors, to an op or to a handler. */
#include "io/handle/watch.h"

#include "core/executor/pool.h"
#include "core/executor/strand.h"
#include "core/loop/turn.h"
#include "core/op/op_info.h"
#include "io/handle/binding.h"
#include "platform/io/descriptor.h"

#include <sley/library.h>
#include <sley/watch.h>

#include <stdlib.h>

enum {
    UNASKED = POLLERR | POLLHUP | POLLNVAL,
    KNOWN = UNASKED | POLLIN | POLLOUT | POLLPRI | POLLRDHUP | POLLRDNORM | POLLRDBAND |
            POLLWRNORM | POLLWRBAND,
};

static bool events_known(int events, const char *call)
{
    if (events & ~KNOWN)
        sley_log("%s was given the events %#x: use POLLIN, POLLOUT and their kin", call,
                 (unsigned)events);
    return !(events & ~KNOWN);
}

/* After this the descriptor may be closed, and its number used again. */
static void leave_backend(sley_loop *loop, sley__request *request, int fd)
{
    sley__backend_cancel(loop->backend, request);
    sley__backend_release(loop->backend, fd);
}

/* ---- Waits ---- */

typedef struct fd_wait {
    sley_op op;
    sley__request request;
    int fd, events;
} fd_wait;

static void wait_end(fd_wait *self, sley_loop *loop, ssize_t result)
{
    leave_backend(loop, &self->request, self->fd);
    sley__op_end(&self->op, loop, result);
}

static void wait_done(sley__request *request, ssize_t result, const void *data)
{
    (void)data;
    wait_end(sley__container_of(request, fd_wait, request), sley__tls.loop, result);
}

static ssize_t wait_start(sley_op *op, sley_loop *loop)
{
    fd_wait *self = (fd_wait *)op;
    /* A rival that is ready would cancel this wait before the back end had looked. */
    int ready = sley__op_leads_race(op) ? sley__fd_events(self->fd, self->events) : 0;
    if (ready && !(ready & POLLNVAL))
        return ready;
    /* If `fd` is closed, a back end that opens now could get that number for one of its own. */
    if (!loop->backend && !sley__fd_is_open(self->fd))
        return -EBADF;
    int status = sley__loop_open_backend(loop);
    if (status == 0)
        status =
            sley__backend_poll(loop->backend, &self->request, self->fd, self->events, wait_done);
    return status < 0 ? status : SLEY__PENDING;
}

static void wait_cancel(sley_op *op, sley_loop *loop) { wait_end((fd_wait *)op, loop, -ECANCELED); }

static void describe(const sley_op *op, sley__op_info *out)
{
    const fd_wait *self = (const fd_wait *)op;
    sley__op_info_add(out, "fd %d, events %#x", self->fd, (unsigned)self->events);
}

static sley_op *new_wait(const sley__op_class *cls, int fd, int events)
{
    fd_wait *self = sley__op_new(cls, sizeof *self);
    if (self)
        *self = (fd_wait){.op = self->op, .fd = fd, .events = events};
    return (sley_op *)self;
}

sley_op *sley_fd_wait(int fd, int events)
{
    static const sley__op_class cls = {
        .name = "fd_wait", .start = wait_start, .cancel = wait_cancel, .describe = describe};
    return events_known(events, __func__) ? new_wait(&cls, fd, events) : sley__op_ready(-EINVAL);
}

static ssize_t handle_wait_start(sley_op *op, sley_loop *loop)
{
    fd_wait *self = (fd_wait *)op;
    int status = sley__loop_open_backend(loop);
    if (status == 0)
        status = sley__handle_await(loop->backend, &self->request, self->fd, wait_done);
    return status < 0 ? status : SLEY__PENDING;
}

sley_op *sley__handle_wait(int handle)
{
    static const sley__op_class cls = {
        .name = "handle_wait", .start = handle_wait_start, .cancel = wait_cancel};
    return new_wait(&cls, handle, 0);
}

/* ---- Watches ---- */

/* A watch cycles through a poll, a job that calls the handler, and the next poll. */
struct sley_watch {
    sley__binding binding;
    sley__request request;
    sley__job job;
    sley_watch_fn *fn;
    void *arg;
    int fd;
    int events; /* The watch has a hold on its loop unless this is 0. */
    int found;  /* What the last poll gave. */
    bool due;   /* The job is queued or running, and has a reference. */
    /* The back end knows the descriptor. That lasts through a pause, so resuming is cheap. */
    bool registered;
};

static sley_watch *watch_of(sley__binding *binding)
{
    return sley__container_of(binding, sley_watch, binding);
}

static void set_events(sley_watch *w, sley_loop *loop, int events)
{
    if (events && !w->events)
        sley__loop_hold(loop);
    if (!events && w->events)
        sley__loop_release(loop);
    w->events = events;
}

static void withdraw(sley_watch *w, sley_loop *loop)
{
    if (w->registered)
        leave_backend(loop, &w->request, w->fd);
    w->registered = false;
    set_events(w, loop, 0);
}

static void on_ready(sley__request *request, ssize_t result, const void *data)
{
    (void)data;
    sley_watch *w = sley__container_of(request, sley_watch, request);
    w->found = (int)result;
    w->due = true;
    sley__binding_ref(&w->binding);
    sley__loop_queue(sley__tls.loop, &w->job);
}

static int arm(sley_watch *w, sley_loop *loop)
{
    w->registered = true;
    return sley__backend_poll(loop->backend, &w->request, w->fd, w->events, on_ready);
}

static void call_handler(void *arg)
{
    sley_watch *w = arg;
    w->fn(w->fd, w->found, w->arg);
}

static void report(sley_watch *w, sley_loop *loop)
{
    if (w->found < 0) {
        sley_log("descriptor %d can no longer be watched (%s): destroy a watch before closing it",
                 w->fd, sley_strerror(w->found));
        withdraw(w, loop);
        w->found = POLLNVAL;
    }
    w->found &= w->events | UNASKED;
    if (!w->found)
        return;
    sley__turn_enter(loop, NULL);
    /* A handler that destroys its watch must not let the strand move while it runs. */
    sley_strand *strand = w->binding.resource.strand;
    sley__strand_pin(strand, loop);
    sley_executor *host = loop->worker ? &loop->worker->pool->executor : &loop->executor;
    sley__executor_call(strand ? sley_strand_executor(strand) : host, loop, call_handler, w);
    sley__strand_unpin(strand);
}

static void run_handler_job(sley__job *job, sley_loop *loop)
{
    sley_watch *w = sley__container_of(job, sley_watch, job);
    if (w->events && !sley__binding_closed(&w->binding))
        report(w, loop);
    w->due = false;
    int status = w->events && !sley__binding_closed(&w->binding) ? arm(w, loop) : 0;
    if (status < 0)
        on_ready(&w->request, status, NULL);
    sley__binding_unref(&w->binding);
}

static void on_close(sley__binding *binding, sley_loop *loop)
{
    if (loop)
        withdraw(watch_of(binding), loop);
    sley__binding_finish(binding);
}

static void on_evict(sley__binding *binding, sley_loop *loop, bool exiting)
{
    withdraw(watch_of(binding), loop);
    if (!exiting)
        sley__binding_unbind(binding);
}

static void on_free(sley__binding *binding) { free(watch_of(binding)); }

static int change(sley_watch *w, sley_loop *loop, int events)
{
    if (events == w->events)
        return 0;
    sley__backend_cancel(loop->backend, &w->request);
    set_events(w, loop, events);
    int status = w->due || !events ? 0 : arm(w, loop);
    if (status < 0)
        withdraw(w, loop);
    return status;
}

int sley_watch_create(sley_watch **out, int fd, int events, sley_watch_fn *fn, void *arg)
{
    static const sley__binding_class cls = {
        .noun = "watch", .close = on_close, .evict = on_evict, .free = on_free};
    if (out)
        *out = NULL;
    if (!out || !fn) {
        sley_log("sley_watch_create needs a place for the watch, and a handler");
        return -EINVAL;
    }
    if (!events_known(events, __func__))
        return -EINVAL;
    if (!sley__fd_is_open(fd))
        return -EBADF;
    sley_watch *w = malloc(sizeof *w);
    if (!w)
        return -ENOMEM;
    *w = (sley_watch){.job.run = run_handler_job, .fn = fn, .arg = arg, .fd = fd};
    sley__binding_init(&w->binding, &cls);
    int status = sley__binding_bind_here(&w->binding);
    if (status == 0)
        status = change(w, sley__tls.loop, events);
    if (status == 0)
        *out = w;
    else
        sley_watch_destroy(w);
    return status;
}

int sley_watch_modify(sley_watch *w, int events)
{
    if (!w) {
        sley_log("sley_watch_modify needs a watch");
        return -EINVAL;
    }
    sley_loop *loop = sley__binding_loop(&w->binding);
    if (!loop) {
        sley_log("sley_watch_modify: the watch's loop has closed, so it can only be destroyed");
        return -ESHUTDOWN;
    }
    if (loop != sley__tls.loop) {
        sley_log("sley_watch_modify was called on a thread other than the watch's: post it there");
        return -EXDEV;
    }
    return events_known(events, __func__) ? change(w, loop, events) : -EINVAL;
}

void sley_watch_destroy(sley_watch *w)
{
    if (w)
        sley__binding_close(&w->binding);
}
