/* Tasks: functions that can await. */
#ifndef SLEY_TASK_H
#define SLEY_TASK_H

#include <sley/base.h>

SLEY_BEGIN_DECLS

/** A task's body. It must not be left by longjmp. A C++ exception that leaves it, or any callback,
 * ends the program through std::terminate. */
typedef ssize_t sley_task_fn(void *arg);

/** Describes a call of `fn`. If you await it, alone or inside ops such as sley_timeout() and
 * sley_into(), it runs on your own stack, as any call does. If it is started, or runs beside other
 * ops, it gets a stack of its own. It stays on the thread where it begins.
 *
 * Yields:  what `fn` returns; -ENOMEM if it needs a stack and there is none.
 * Cancel:  what it awaits is cancelled, and later awaits give -ECANCELED. `fn` runs to its end. */
SLEY_API SLEY_USE sley_op *sley_task(sley_task_fn *fn, void *arg);

/** As sley_task(), but `fn` gets a copy of the `size` bytes at `arg`, valid until it returns. */
SLEY_API SLEY_USE sley_op *sley_task_copy(sley_task_fn *fn, const void *arg, size_t size);

/** Gives `task`, which must be the op that sley_task() or sley_task_copy() returned, its own stack
 * of at least `bytes`. Sizes are rounded up to a power of two, from 64 KiB to 1 GiB.
 *
 * Yields:  as the task; -EINVAL, with a log line, for another kind of op or a larger size. */
SLEY_API SLEY_USE sley_op *sley_stack_size(size_t bytes, sley_op *task);

/** Describes a wait until everything that is ready has had a turn.
 *
 * Yields:  0.
 * Cancel:  yields -ECANCELED. */
SLEY_API SLEY_USE sley_op *sley_yield(void);

/** Tells whether the calling task is cancelled; in a callback, whether its scope is; and in
 * a function of sley_blocking(), whether that op is. */
SLEY_API bool sley_cancelled(void);

SLEY_END_DECLS

#endif
