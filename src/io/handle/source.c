/* An object from which ops take items, oldest op first, when its descriptor turns readable. */
#include "io/handle/source.h"

#include "platform/io/descriptor.h"

#include <stdlib.h>

static const sley__source_class *class_of(const sley__source *source)
{
    return (const sley__source_class *)source->binding.cls;
}

static sley__source_wait *oldest(const sley__source *source)
{
    sley__link *link = source->waits.first;
    return link ? sley__container_of(link, sley__source_wait, link) : NULL;
}

void sley__source_wait_end(sley__source_wait *wait, sley_loop *loop, ssize_t result)
{
    sley__list_remove(&wait->source->waits, &wait->link);
    sley__op_end(&wait->op, loop, result);
}

static void on_readable(sley__request *request, ssize_t result, const void *data);

/* Gives SLEY__PENDING, or why the source cannot be watched. */
static ssize_t watch(sley__source *source, sley_loop *loop)
{
    if (sley__request_active(&source->readable))
        return SLEY__PENDING;
    int events = class_of(source)->drains ? POLLIN | SLEY__POLL_DRAINED : POLLIN;
    int status =
        sley__backend_poll(loop->backend, &source->readable, source->fd, events, on_readable);
    return status < 0 ? status : SLEY__PENDING;
}

static void on_readable(sley__request *request, ssize_t result, const void *data)
{
    (void)data;
    sley__source *source = sley__container_of(request, sley__source, readable);
    sley_loop *loop = sley__tls.loop;
    sley__binding_ref(&source->binding);
    if (class_of(source)->woken)
        class_of(source)->woken(source);
    for (sley__source_wait *wait; (wait = oldest(source));) {
        ssize_t outcome = class_of(source)->take(source, wait);
        if (outcome == -EAGAIN)
            outcome = result < 0 ? result : watch(source, loop);
        if (outcome == SLEY__PENDING)
            break;
        sley__source_wait_end(wait, loop, outcome);
    }
    sley__binding_unref(&source->binding);
}

static void stop_watching(sley__source *source, sley_loop *loop)
{
    sley__backend_cancel(loop->backend, &source->readable);
    sley__backend_release(loop->backend, source->fd);
}

void sley__source_stop(sley__source *source, sley_loop *loop)
{
    for (sley__source_wait *wait; (wait = oldest(source));)
        sley__source_wait_end(wait, loop, -EBADF);
    if (loop)
        stop_watching(source, loop);
}

void sley__source_close(sley__binding *binding, sley_loop *loop)
{
    sley__source *source = (sley__source *)binding;
    sley__source_stop(source, loop);
    sley__fd_close(source->fd);
    sley__binding_finish(binding);
}

void sley__source_evict(sley__binding *binding, sley_loop *loop, bool exiting)
{
    (void)exiting;
    sley__source *source = (sley__source *)binding;
    stop_watching(source, loop);
    if (!oldest(source)) /* Only exit leaves ops waiting. */
        sley__binding_unbind(binding);
}

void sley__source_free(sley__binding *binding) { free(binding); }

void sley__source_init(sley__source *source, const sley__source_class *cls, int fd)
{
    *source = (sley__source){.fd = fd};
    sley__binding_init(&source->binding, &cls->binding);
}

void *sley__source_wait_new(const sley__op_class *cls, size_t size, sley__source *source)
{
    sley__source_wait *wait = sley__op_new(cls, size);
    if (wait) {
        wait->source = source;
        sley__binding_ref(&source->binding);
    }
    return wait;
}

ssize_t sley__source_wait_start(sley_op *op, sley_loop *loop)
{
    sley__source_wait *wait = (sley__source_wait *)op;
    sley__source *source = wait->source;
    ssize_t result = sley__binding_bind(&source->binding, loop);
    if (result < 0)
        return result;
    result = oldest(source) ? -EAGAIN : class_of(source)->take(source, wait);
    if (result == -EAGAIN)
        result = watch(source, loop);
    if (result == SLEY__PENDING)
        sley__list_push(&source->waits, &wait->link);
    return result;
}

void sley__source_wait_cancel(sley_op *op, sley_loop *loop)
{
    sley__source_wait_end((sley__source_wait *)op, loop, -ECANCELED);
}

void sley__source_wait_destroy(sley_op *op)
{
    sley__binding_unref(&((sley__source_wait *)op)->source->binding);
    sley__op_free(op);
}
