/* Ends an op on its own thread, from any other. */
#include "core/op/completion.h"

#include "core/loop/inbox.h"

static void end_op(sley__job *job, sley_loop *loop)
{
    sley__op_end((sley_op *)(void *)job - 1, loop, ((sley__completion *)job)->result);
}

void sley__completion_send(sley__completion *completion, sley_loop *loop, ssize_t result)
{
    completion->job.run = end_op;
    completion->result = result;
    (void)sley__loop_send(loop, &completion->job); /* A loop with a pending op is open. */
}
