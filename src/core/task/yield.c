/* The op that ends in the next tick. */
#include "core/task/yield.h"

#include "core/loop/loop.h"

static void yield_end(sley__job *job, sley_loop *loop)
{
    sley_op *op = &sley__container_of(job, sley__yield, job)->op;
    sley__op_end(op, loop, sley__op_cancelled(op) ? -ECANCELED : 0);
}

static ssize_t yield_start(sley_op *op, sley_loop *loop)
{
    sley__yield *self = (sley__yield *)op;
    self->job.run = yield_end;
    sley__loop_queue(loop, &self->job);
    return SLEY__PENDING;
}

const sley__op_class sley__yield_class = {.name = "yield", .start = yield_start};

sley_op *sley_yield(void) { return sley__op_new(&sley__yield_class, sizeof(sley__yield)); }
