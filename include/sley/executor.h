/* Executors: running callbacks on a loop, a pool or a strand. */
#ifndef SLEY_EXECUTOR_H
#define SLEY_EXECUTOR_H

#include <sley/base.h>

SLEY_BEGIN_DECLS

/** A callback. It runs in the root scope and cannot await. */
typedef void sley_fn(void *arg);

/** Queues `fn` on `ex`. It never runs inside this call. Loops and strands keep each poster's order;
 * pools promise none. A callback that is accepted always runs, at the latest when `ex` closes. A
 * closing executor still takes posts from its own callbacks, until one second after it has no op
 * left; a callback that posts itself should stop when sley_cancelled() is true.
 *
 * Returns: 0; -ENOMEM; or, with a log line, -ESHUTDOWN if `ex` is closed or closing on another
 *          thread, and -EINVAL if `ex` or `fn` is NULL.
 * Thread:  any. */
SLEY_API int sley_post(sley_executor *ex, sley_fn *fn, void *arg);

/** Calls `fn` at once if the caller is running in `ex`, as sley_running_in() tells. It also does so
 * if `ex` is an idle strand that may run on this thread, and the caller is running in the executor
 * below it. Otherwise, and when such calls are nested 32 deep, it is sley_post(). */
SLEY_API int sley_dispatch(sley_executor *ex, sley_fn *fn, void *arg);

/** As sley_post(), but `fn` does not begin, on any thread, until the calling callback has returned
 * or the calling task has parked. Only then does it join the queue of `ex`: this call takes no lock
 * and wakes nobody. Outside tasks and callbacks it is sley_post(). */
SLEY_API int sley_defer(sley_executor *ex, sley_fn *fn, void *arg);

/** Tells whether the caller is a task or callback of `ex`, or is called from one. */
SLEY_API bool sley_running_in(const sley_executor *ex);

/** Begins a work guard. Until sley_work_end(), sley_run() and sley_pool_join() do not end for lack
 * of work, and `ex` stays valid. A guard does not keep a loop or a pool from closing.
 *
 * Thread:  any. */
SLEY_API void sley_work_begin(sley_executor *ex);

/** Ends what one sley_work_begin() began.
 *
 * Thread:  any. */
SLEY_API void sley_work_end(sley_executor *ex);

/** Keeps `ex` valid after its loop or pool has closed. Calls on it then give -ESHUTDOWN.
 *
 * Returns: `ex`.
 * Thread:  any. */
SLEY_API sley_executor *sley_executor_ref(sley_executor *ex);

/** Drops one sley_executor_ref(). NULL is ignored. */
SLEY_API void sley_executor_unref(sley_executor *ex);

SLEY_END_DECLS

#endif
