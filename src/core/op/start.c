/* Starts ops beside their starter. */
#include "core/op/start.h"

#include <sley/library.h>

SLEY__COLD static int no_memory(const char *call, sley_op *op)
{
    sley_log("%s: there is no memory to begin the op", call);
    sley_discard(op);
    return -ENOMEM;
}

/* Flattened into one frame, since the CPU mispredicts the return of each frame under which a new
 * task has parked. */
__attribute__((flatten)) static int start(sley_loop *loop, sley_op *op, const char *call)
{
    if (sley__unlikely(!loop || !op))
        return no_memory(call, op);
    loop->start_error = 0;
    ssize_t result = sley__start_here(loop, op);
    if (sley__likely(result != loop->start_error || result == 0))
        return 0;
    return result == -ENOMEM ? no_memory(call, NULL) : (int)result;
}

int sley_start(sley_op *op) { return start(sley__loop_get(), op, __func__); }

typedef struct queued_start {
    sley__job job;
    sley_op *op;
} queued_start;

static void start_queued(sley__job *job, sley_loop *loop)
{
    sley_op *op = ((queued_start *)job)->op;
    sley__record_free(job, sizeof(queued_start));
    sley__turn_enter(loop, NULL);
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
