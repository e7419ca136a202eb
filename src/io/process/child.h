/* What running a command needs of a child's handle. */
#ifndef SLEY_IO_PROCESS_CHILD_H
#define SLEY_IO_PROCESS_CHILD_H

#include <sley/process.h>
#include <sley/task.h>

/* Whether the arguments of a spawn make sense. If not, logs why. */
bool sley__spawn_is_valid(const char *const argv[], const sley_process_options *options);

/* Gives the child's status, or -EAGAIN. Until it is reaped, it and its group can be signalled. */
int sley__process_status(sley_process *p, bool reap);

/* Asks the child to end, or with `force` ends it. Returns as sley_process_kill() does. */
int sley__process_stop(sley_process *p, bool force);

/* Blocks until the child has ended, and does not reap it. */
void sley__process_await_end(sley_process *p);

/* An op that ends when the status is worth asking for again: the `first` time when the child's
 * handle is signalled, and later after a short sleep. It borrows `p`. */
sley_op *sley__process_next_check(sley_process *p, bool first);

/* An op that runs `fn` as a task, and calls `release` when the op is destroyed, run or not. */
sley_op *sley__task_owning(sley_task_fn *fn, void *arg, void (*release)(void *arg));

#endif
