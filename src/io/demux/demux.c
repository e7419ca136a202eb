/* Hands each message to the op that waits for its sequence number. */
#include "io/demux/demux.h"

#include "base/options.h"
#include "core/op/op.h"
#include "core/op/op_info.h"

#include <sley/library.h>

#include <stdlib.h>
#include <string.h>

/* A wait keeps the source rather than the demux, which may be gone by the time that it starts. */
typedef struct seq_wait {
    sley__demux_wait base;
    union {
        sley__entry entry;
        sley__link link; /* In `close_waits`, for sley_demux_wait_closed(). */
    };
    sley__demux_source *source;
    sley_demux *demux;
    uint64_t serial;
    uint64_t seq;
    void *buf;
    size_t cap;
    void **copy; /* Gets an allocated copy instead of `buf`, if it is not NULL. */
} seq_wait;

/* Gives 0 if the wait's demux is still there, and bound to `loop`. */
SLEY__INLINE int bind_wait(const seq_wait *wait, sley_loop *loop)
{
    int status = sley__binding_admit(wait->source->binding, loop);
    return status == 0 && wait->source->serial != wait->serial ? -EBADF : status;
}

/* ---- Waiting for a message ---- */

SLEY__INLINE ssize_t take_message(seq_wait *wait, const void *message, size_t size)
{
    if (!wait->copy)
        return sley__copy_message(wait->buf, wait->cap, message, size);
    if (size > wait->cap)
        return -EMSGSIZE;
    *wait->copy = malloc(size > 0 ? size : 1);
    return *wait->copy ? sley__copy_message(*wait->copy, size, message, size) : -ENOMEM;
}

static ssize_t wait_start(sley_op *op, sley_loop *loop)
{
    seq_wait *wait = (seq_wait *)op;
    sley__demux_source *source = wait->source;
    int status = bind_wait(wait, loop);
    if (status < 0)
        return status;
    sley__message *held = sley__message_queue_oldest(&source->held)
                              ? sley__demux_take_by_seq(wait->demux, wait->seq)
                              : NULL;
    if (held) {
        ssize_t result = take_message(wait, sley__message_data(held), held->size);
        sley__demux_store_sender(source, held, wait->base.from);
        sley__message_free(held);
        return result;
    }
    /* First, because a source whose `held` is full may go on receiving only for a wait. */
    sley__table_add(&wait->demux->waits, &wait->entry, wait->seq);
    status = source->listen(source, loop);
    if (status == 0)
        return SLEY__PENDING;
    sley__table_remove(&wait->demux->waits, &wait->entry);
    return status;
}

static void wait_end(seq_wait *wait, sley_loop *loop, ssize_t result)
{
    sley__table_remove(&wait->demux->waits, &wait->entry);
    sley__op_end(&wait->base.op, loop, result);
}

static void wait_cancel(sley_op *op, sley_loop *loop)
{
    wait_end((seq_wait *)op, loop, -ECANCELED);
}

static void wait_destroy(sley_op *op)
{
    sley__binding_unref(((seq_wait *)op)->source->binding);
    sley__op_free(op);
}

static void describe(const sley_op *op, sley__op_info *out)
{
    sley__op_info_add(out, "reply %llu", (unsigned long long)((const seq_wait *)op)->seq);
}

static const sley__op_class wait_class = {.name = "recv_by_seq",
                                          .start = wait_start,
                                          .cancel = wait_cancel,
                                          .destroy = wait_destroy,
                                          .describe = describe};

static sley_op *wait_new(const sley__op_class *cls, sley_demux *d, uint64_t seq, void *buf,
                         size_t cap, void **copy, sley_addr *from)
{
    if (!d)
        return sley__op_ready(-EBADF);
    if (!buf && !copy && cap > 0)
        return sley__op_ready(-EINVAL);
    seq_wait *wait = sley__op_new(cls, sizeof *wait);
    if (!wait)
        return NULL;
    wait->base.from = from;
    wait->source = d->source;
    wait->demux = d;
    wait->serial = d->serial;
    wait->seq = seq;
    wait->buf = buf;
    wait->cap = cap < d->options.max_size ? cap : d->options.max_size;
    wait->copy = copy;
    sley__binding_ref(d->source->binding);
    return &wait->base.op;
}

sley_op *sley_recv_by_seq(sley_demux *d, uint64_t seq, void *buf, size_t cap)
{
    return wait_new(&wait_class, d, seq, buf, cap, NULL, NULL);
}

sley_op *sley_recv_by_seq_from(sley_demux *d, uint64_t seq, void *buf, size_t cap, sley_addr *from)
{
    if (from)
        *from = (sley_addr){0};
    return wait_new(&wait_class, d, seq, buf, cap, NULL, from);
}

sley_op *sley_recv_by_seq_alloc(sley_demux *d, uint64_t seq, void **message)
{
    if (message)
        *message = NULL;
    return wait_new(&wait_class, d, seq, NULL, SIZE_MAX, message, NULL);
}

/* ---- Waiting for the close ---- */

static int close_result(const sley__demux_source *source, int error)
{
    return error == -ENODATA && source->ended_cleanly ? 0 : error;
}

static ssize_t close_wait_start(sley_op *op, sley_loop *loop)
{
    seq_wait *wait = (seq_wait *)op;
    int status = bind_wait(wait, loop);
    if (status == 0)
        status = wait->source->listen(wait->source, loop);
    if (status < 0)
        return close_result(wait->source, status);
    sley__list_push(&wait->demux->close_waits, &wait->link);
    return SLEY__PENDING;
}

static void close_wait_end(seq_wait *wait, sley_loop *loop, int error)
{
    sley__list_remove(&wait->demux->close_waits, &wait->link);
    sley__op_end(&wait->base.op, loop, close_result(wait->source, error));
}

static void close_wait_cancel(sley_op *op, sley_loop *loop)
{
    close_wait_end((seq_wait *)op, loop, -ECANCELED);
}

sley_op *sley_demux_wait_closed(sley_demux *d)
{
    static const sley__op_class cls = {.name = "demux_wait_closed",
                                       .start = close_wait_start,
                                       .cancel = close_wait_cancel,
                                       .destroy = wait_destroy};
    return wait_new(&cls, d, 0, NULL, 0, NULL, NULL);
}

/* ---- For the source ---- */

sley_op *sley__demux_deliver(sley_demux *demux, const void *message, size_t size, ssize_t *result)
{
    uint64_t seq;
    if (demux->waits.keys == 0 || !demux->options.seq_of(message, size, &seq, demux->options.arg))
        return NULL;
    sley__entry *entry = sley__table_find(&demux->waits, seq);
    if (!entry)
        return NULL;
    seq_wait *wait = sley__container_of(entry, seq_wait, entry);
    sley__table_remove(&demux->waits, entry);
    *result = take_message(wait, message, size);
    return &wait->base.op;
}

/* Ending a wait can run a user's cancel hook, and that may destroy the demux. */
void sley__demux_fail(sley__demux_source *source, sley_loop *loop, int error)
{
    size_t cursor = 0;
    sley__entry *entry;
    while (source->demux && (entry = sley__table_any(&source->demux->waits, &cursor)))
        wait_end(sley__container_of(entry, seq_wait, entry), loop, error);
    for (sley__link *link; source->demux && (link = source->demux->close_waits.first);)
        close_wait_end(sley__container_of(link, seq_wait, link), loop, error);
}

/* ---- Making and destroying ---- */

int sley__demux_create(sley_demux **out, sley__demux_source *source,
                       const sley_demux_options *options)
{
    if (options && !sley__reserved_zero(options->reserved, "making a demux"))
        return -EINVAL;
    if (!options || !options->seq_of) {
        sley_log("a demux needs the option seq_of, to read a message's number");
        return -EINVAL;
    }
    if (options->unmatched && options->unmatched_from) {
        sley_log("a demux takes the option unmatched or unmatched_from, not both");
        return -EINVAL;
    }
    if (source->demux)
        return -EBUSY;
    int status = sley__demux_has_hook(options) ? sley__binding_bind_here(source->binding) : 0;
    if (status < 0)
        return status;
    sley_demux *d = malloc(sizeof *d);
    if (!d)
        return -ENOMEM;
    *d = (sley_demux){
        .source = source, .serial = source->serial, .options = *options, .kept_from = UINT64_MAX};
    if (d->options.max_size == 0)
        d->options.max_size = SIZE_MAX;
    sley__binding_ref(source->binding);
    source->demux = d;
    if (sley__demux_has_hook(options))
        status = source->listen(source, sley__tls.loop);
    if (status < 0)
        sley_demux_destroy(d);
    else
        *out = d;
    return status;
}

static void run_destroy_job(sley__job *job, sley_loop *loop)
{
    (void)loop;
    sley_demux_destroy(sley__container_of(job, sley_demux, destroy_job));
}

void sley_demux_destroy(sley_demux *d)
{
    if (!d)
        return;
    sley__demux_source *source = d->source;
    d->destroy_job.run = run_destroy_job;
    if (sley__binding_send_if_remote(source->binding, &d->destroy_job))
        return;
    sley__demux_fail(source, sley__binding_loop(source->binding), -EBADF);
    sley__demux_suspend(d);
    source->demux = NULL;
    source->serial++;
    source->release(source, sley__binding_loop(source->binding));
    sley__table_free(&d->waits);
    free(d);
    sley__binding_unref(source->binding);
}
