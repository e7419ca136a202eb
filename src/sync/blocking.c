/* Users' own calls on the shared pool of threads that may block. */
#include "sync/blocking.h"

#include "base/options.h"
#include "core/loop/turn.h"
#include "platform/io/threads.h"

#include <sley/library.h>

enum { MOST_THREADS = 4096 };

static sley__blocking_pool pool = SLEY__BLOCKING_POOL("sley-blocking", SLEY__BLOCKING_THREADS);

typedef struct blocking_op {
    sley__blocking_job job;
    sley__blocking_call call;
    sley_task_fn *fn;
    sley_fn *interrupt; /* May be NULL. */
    void *arg;
} blocking_op;

static ssize_t start(sley_op *op, sley_loop *loop)
{
    ((blocking_op *)op)->call.context = sley__scope_of(op)->context;
    return sley__blocking_start(op, loop);
}

static ssize_t work(sley__blocking_job *job)
{
    blocking_op *self = (blocking_op *)job;
    if (sley__tls.io->threads->delay_call)
        sley__tls.io->threads->delay_call();
    sley__tls.blocking_call = &self->call;
    ssize_t result = self->fn(self->arg);
    sley__tls.blocking_call = NULL;
    return result;
}

static void call_interrupt(sley_op *op)
{
    ((blocking_op *)op)->interrupt(((blocking_op *)op)->arg);
}

/* The op ends on this thread, so it outlasts the hook even if its function has just returned. */
static void cancel(sley_op *op, sley_loop *loop)
{
    blocking_op *self = (blocking_op *)op;
    if (sley__blocking_withdraw(&self->job)) {
        sley__op_end(op, loop, -ECANCELED);
        return;
    }
    self->call.cancelled = true;
    if (self->interrupt)
        sley__call_hook(call_interrupt, op, loop);
}

sley_op *sley_blocking_interruptible(sley_task_fn *fn, sley_fn *interrupt, void *arg)
{
    static const sley__blocking_class cls = {.op = {.name = "blocking",
                                                    .start = start,
                                                    .cancel = cancel,
                                                    .destroy = sley__blocking_destroy},
                                             .work = work};
    if (!fn) {
        sley_log("sley_blocking needs a function");
        return sley__op_ready(-EINVAL);
    }
    blocking_op *self = sley__blocking_new(&cls, sizeof *self, &pool);
    if (self) {
        atomic_init(&self->call.cancelled, false);
        self->fn = fn;
        self->interrupt = interrupt;
        self->arg = arg;
    }
    return (sley_op *)self;
}

sley_op *sley_blocking(sley_task_fn *fn, void *arg)
{
    return sley_blocking_interruptible(fn, NULL, arg);
}

sley_op *sley_blocking_room(void) { return sley__blocking_room(&pool); }

int sley_blocking_configure(const sley_blocking_options *options)
{
    if (!sley__options_known(options))
        return -EINVAL;
    sley_blocking_options chosen = options ? *options : (sley_blocking_options){0};
    if (chosen.threads > MOST_THREADS || chosen.idle < 0) {
        sley_log("sley_blocking_configure takes up to %d threads, and no negative idle time",
                 MOST_THREADS);
        return -EINVAL;
    }
    return sley__blocking_set_limits(&pool,
                                     chosen.threads ? chosen.threads : SLEY__BLOCKING_THREADS,
                                     chosen.queue ? chosen.queue : SLEY__BLOCKING_QUEUE,
                                     chosen.idle ? chosen.idle : SLEY__BLOCKING_IDLE);
}
