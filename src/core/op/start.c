/* Starts ops beside their starter. */
#include "core/op/start.h"

#include <sley/library.h>

SLEY__COLD static int no_memory(const char *call, sley_op *op)
{
    sley_log("%s: there is no memory to begin the op", call);
    sley_discard(op);
    return -ENOMEM;
}

/* One frame, since the CPU mispredicts the return of each that a task parks under. */
__attribute__((flatten)) static int start(sley_loop *loop, sley_op *op, const char *call)
{
    loop->refusal = 0;
    ssize_t result = sley__start_here(loop, op);
    if (sley__likely(result != loop->refusal || result == 0))
        return 0;
    return result == -ENOMEM ? no_memory(call, NULL) : (int)result;
}

__attribute__((noinline)) static int start_any(sley_op *op, const char *call)
{
    sley_loop *loop = sley__loop_get();
    return loop && op ? start(loop, op, call) : no_memory(call, op);
}

int sley_start(sley_op *op)
{
    sley_loop *loop = sley__tls.loop;
    if (sley__likely(loop && op && sley__task_can_launch(op, loop)))
        return sley__task_launch(op, loop);
    return start_any(op, __func__);
}

typedef struct queued_start {
    sley__job job;
    sley_op *op;
} queued_start;

static void start_queued(sley__job *job, sley_loop *loop)
{
    sley_op *op = ((queued_start *)job)->op;
    sley__record_free(job, sizeof(queued_start));
    loop->turns++;
    start(loop, op, "sley_start_on");
}

int sley_start_on(sley_executor *ex, sley_op *op)
{
    queued_start *queued = op ? sley__record_alloc(sizeof *queued) : NULL;
    if (!queued)
        return no_memory(__func__, op);
    *queued = (queued_start){.job.run = start_queued, .op = op};
    int error = sley__executor_submit(ex, &queued->job, __func__);
    if (error) {
        sley__record_free(queued, sizeof *queued);
        sley_discard(op);
    }
    return error;
}
