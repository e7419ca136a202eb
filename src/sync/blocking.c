/* Users' own calls on the shared pool of threads that may block. */
#include "sync/blocking.h"

#include "base/options.h"
#include "platform/io/threads.h"

#include <sley/library.h>

enum { MOST_THREADS = 4096 };

static sley__blocking_pool pool = SLEY__BLOCKING_POOL("sley-blocking", SLEY__BLOCKING_THREADS);

typedef struct blocking_call {
    sley__blocking_job job;
    sley_task_fn *fn;
    void *arg;
} blocking_call;

static ssize_t call(sley__blocking_job *job)
{
    blocking_call *self = (blocking_call *)job;
    if (sley__tls.io->threads->delay_call)
        sley__tls.io->threads->delay_call();
    return self->fn(self->arg);
}

sley_op *sley_blocking(sley_task_fn *fn, void *arg)
{
    static const sley__blocking_class cls = {SLEY__BLOCKING_OP("blocking"), .work = call};
    if (!fn) {
        sley_log("sley_blocking needs a function");
        return sley__op_ready(-EINVAL);
    }
    blocking_call *self = sley__blocking_new(&cls, sizeof *self, &pool);
    if (self) {
        self->fn = fn;
        self->arg = arg;
    }
    return (sley_op *)self;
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
