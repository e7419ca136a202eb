/* An object from which ops take items, oldest op first, when its descriptor turns readable. */
#include "io/handle/pollable.h"

#include "platform/io/descriptor.h"

#include <stdlib.h>

static const sley__pollable_class *class_of(const sley__pollable *pollable)
{
    return (const sley__pollable_class *)pollable->binding.cls;
}

static sley__pollable_wait *oldest(const sley__pollable *pollable)
{
    sley__link *link = pollable->waits.first;
    return link ? sley__container_of(link, sley__pollable_wait, link) : NULL;
}

void sley__pollable_wait_end(sley__pollable_wait *wait, sley_loop *loop, ssize_t result)
{
    sley__list_remove(&wait->pollable->waits, &wait->link);
    sley__op_end(&wait->op, loop, result);
}

static void on_readable(sley__request *request, ssize_t result, const void *data);

/* Gives SLEY__PENDING, or why the pollable cannot be watched. */
static ssize_t watch(sley__pollable *pollable, sley_loop *loop)
{
    if (sley__request_active(&pollable->readable))
        return SLEY__PENDING;
    int events = class_of(pollable)->drains ? POLLIN | SLEY__POLL_DRAINED : POLLIN;
    int status =
        sley__backend_poll(loop->backend, &pollable->readable, pollable->fd, events, on_readable);
    return status < 0 ? status : SLEY__PENDING;
}

static void on_readable(sley__request *request, ssize_t result, const void *data)
{
    (void)data;
    sley__pollable *pollable = sley__container_of(request, sley__pollable, readable);
    sley_loop *loop = sley__tls.loop;
    sley__binding_ref(&pollable->binding);
    if (class_of(pollable)->woken)
        class_of(pollable)->woken(pollable);
    for (sley__pollable_wait *wait; (wait = oldest(pollable));) {
        ssize_t outcome = class_of(pollable)->take(pollable, wait);
        if (outcome == -EAGAIN)
            outcome = result < 0 ? result : watch(pollable, loop);
        if (outcome == SLEY__PENDING)
            break;
        sley__pollable_wait_end(wait, loop, outcome);
    }
    sley__binding_unref(&pollable->binding);
}

static void stop_watching(sley__pollable *pollable, sley_loop *loop)
{
    sley__backend_cancel(loop->backend, &pollable->readable);
    sley__backend_release(loop->backend, pollable->fd);
}

void sley__pollable_stop(sley__pollable *pollable, sley_loop *loop)
{
    for (sley__pollable_wait *wait; (wait = oldest(pollable));)
        sley__pollable_wait_end(wait, loop, -EBADF);
    if (loop)
        stop_watching(pollable, loop);
}

void sley__pollable_close(sley__binding *binding, sley_loop *loop)
{
    sley__pollable *pollable = (sley__pollable *)binding;
    sley__pollable_stop(pollable, loop);
    sley__fd_close(pollable->fd);
    sley__binding_finish(binding);
}

void sley__pollable_evict(sley__binding *binding, sley_loop *loop, bool exiting)
{
    (void)exiting;
    sley__pollable *pollable = (sley__pollable *)binding;
    stop_watching(pollable, loop);
    if (!oldest(pollable)) /* Only exit leaves ops waiting. */
        sley__binding_unbind(binding);
}

void sley__pollable_free(sley__binding *binding) { free(binding); }

void sley__pollable_init(sley__pollable *pollable, const sley__pollable_class *cls, int fd)
{
    *pollable = (sley__pollable){.fd = fd};
    sley__binding_init(&pollable->binding, &cls->binding);
}

void *sley__pollable_wait_new(const sley__op_class *cls, size_t size, sley__pollable *pollable)
{
    sley__pollable_wait *wait = sley__op_new(cls, size);
    if (wait) {
        wait->pollable = pollable;
        sley__binding_ref(&pollable->binding);
    }
    return wait;
}

ssize_t sley__pollable_wait_start(sley_op *op, sley_loop *loop)
{
    sley__pollable_wait *wait = (sley__pollable_wait *)op;
    sley__pollable *pollable = wait->pollable;
    ssize_t result = sley__binding_bind(&pollable->binding, loop);
    if (result < 0)
        return result;
    result = oldest(pollable) ? -EAGAIN : class_of(pollable)->take(pollable, wait);
    if (result == -EAGAIN)
        result = watch(pollable, loop);
    if (result == SLEY__PENDING)
        sley__list_push(&pollable->waits, &wait->link);
    return result;
}

void sley__pollable_wait_cancel(sley_op *op, sley_loop *loop)
{
    sley__pollable_wait_end((sley__pollable_wait *)op, loop, -ECANCELED);
}

void sley__pollable_wait_destroy(sley_op *op)
{
    sley__binding_unref(&((sley__pollable_wait *)op)->pollable->binding);
    sley__op_free(op);
}
