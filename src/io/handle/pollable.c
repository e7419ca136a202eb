/* A handle from which ops take items, oldest op first. */
#include "io/handle/pollable.h"

#include "platform/io/descriptor.h"

#include <stdlib.h>

static const sley__pollable_class *class_of(const sley__pollable *p)
{
    return (const sley__pollable_class *)p->binding.cls;
}

void sley__pollable_init(sley__pollable *pollable, const sley__pollable_class *cls, int fd)
{
    *pollable = (sley__pollable){.fd = fd};
    sley__binding_init(&pollable->binding, &cls->binding);
}

/* ---- Waiting ---- */

static void on_news(sley__request *request, ssize_t result, const void *data);

/* For after a take has found nothing. Gives SLEY__PENDING, or why the back end cannot wait. */
static ssize_t await_news(sley__pollable *p, sley_loop *loop)
{
    if (sley__request_active(&p->request))
        return SLEY__PENDING;
    int status = class_of(p)->is_socket
                     ? sley__backend_await_input(loop->backend, &p->request, p->fd, true, on_news)
                     : sley__handle_await(loop->backend, &p->request, p->fd, on_news);
    return status < 0 ? status : SLEY__PENDING;
}

static void on_news(sley__request *request, ssize_t result, const void *data)
{
    (void)data;
    sley__pollable *p = sley__container_of(request, sley__pollable, request);
    sley_loop *loop = sley__tls.loop;
    sley__binding_ref(&p->binding);
    if (class_of(p)->woken)
        class_of(p)->woken(p);
    for (sley__bound_op *wait; (wait = sley__bound_op_next(&p->binding, &p->waits));) {
        ssize_t outcome = class_of(p)->take(p, wait);
        if (outcome == -EAGAIN)
            outcome = result < 0 ? result : await_news(p, loop);
        if (outcome == SLEY__PENDING)
            break;
        sley__bound_op_end(wait, &p->waits, loop, outcome);
    }
    sley__binding_unref(&p->binding);
}

ssize_t sley__pollable_wait_start(sley_op *op, sley_loop *loop)
{
    sley__bound_op *wait = (sley__bound_op *)op;
    sley__pollable *p = sley__pollable_of(wait);
    ssize_t result = sley__binding_admit(&p->binding, loop);
    if (result < 0)
        return result;
    result = sley__list_empty(&p->waits) ? class_of(p)->take(p, wait) : -EAGAIN;
    if (result == -EAGAIN)
        result = await_news(p, loop);
    if (result == SLEY__PENDING)
        sley__list_push(&p->waits, &wait->link);
    return result;
}

void sley__pollable_wait_cancel(sley_op *op, sley_loop *loop)
{
    sley__bound_op *wait = (sley__bound_op *)op;
    sley__bound_op_end(wait, &sley__pollable_of(wait)->waits, loop, -ECANCELED);
}

/* ---- Closing ---- */

static void leave_backend(sley__pollable *p, sley_loop *loop)
{
    sley__backend_cancel(loop->backend, &p->request);
    sley__backend_release(loop->backend, p->fd);
}

void sley__pollable_stop(sley__pollable *pollable, sley_loop *loop)
{
    sley__bound_op_end_all(&pollable->waits, loop, -EBADF);
    if (loop)
        leave_backend(pollable, loop);
}

void sley__pollable_close(sley__binding *binding, sley_loop *loop)
{
    sley__pollable *p = (sley__pollable *)binding;
    sley__pollable_stop(p, loop);
    sley__fd_close(p->fd);
    sley__binding_finish(binding);
}

void sley__pollable_evict(sley__binding *binding, sley_loop *loop, bool exiting)
{
    (void)exiting;
    sley__pollable *p = (sley__pollable *)binding;
    leave_backend(p, loop);
    sley__binding_leave(binding, !sley__list_empty(&p->waits));
}

void sley__pollable_free(sley__binding *binding) { free(binding); }
