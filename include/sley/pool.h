/* Pools: many loops behind one executor. */
#ifndef SLEY_POOL_H
#define SLEY_POOL_H

#include <sley/base.h>

SLEY_BEGIN_DECLS

/** A set of threads, the workers, each with a loop. Idle workers take over the queued callbacks and
 * ops of others that have not started, so a callback that blocks its worker does not hold back what
 * it posted. It does hold back that worker's started ops and unsent output. Every call works from
 * any thread. */
typedef struct sley_pool sley_pool;

/** Makes a pool with `threads` of its own, up to 4096. With -1 it has one for each CPU that the
 * affinity mask and the cgroup's limit allow; with 0, only threads that attach.
 *
 * Returns: 0; -EINVAL; or why a thread or its back end could not be made. */
SLEY_API int sley_pool_create(sley_pool **out, int threads);

/** The pool's executor, valid until the pool is destroyed. */
SLEY_API sley_executor *sley_pool_executor(sley_pool *pool);

/** Makes the calling thread a worker until the pool is stopped, or has no work outstanding once a
 * sley_pool_join() has started. Ops that a stop leaves unfinished stay on the thread's own loop.
 *
 * Returns: how many callbacks and task turns it ran; -EDEADLK inside a task or callback;
 *          -EINVAL, with a log line, if `pool` is NULL. */
SLEY_API ssize_t sley_pool_attach(sley_pool *pool);

/** Describes a wait until the pool has no queued callback, started op or work guard; or, if it is
 * stopped, until every worker has halted. The pool's own threads stay, and take more work.
 *
 * Yields:  0; -EDEADLK, with a log line, on one of the pool's workers; -EINVAL, likewise, if
 *          `pool` is NULL.
 * Cancel:  yields -ECANCELED. */
SLEY_API SLEY_USE sley_op *sley_pool_join(sley_pool *pool);

/** Halts every worker after its current turn, for good. Nothing is dropped: what is left runs
 * when the pool is destroyed. NULL is ignored. */
SLEY_API void sley_pool_stop(sley_pool *pool);

/** Closes every worker's loop, as sley_loop_close() does, and frees the pool. It waits as
 * sley_await() does, but cannot be cancelled; inside a callback it blocks the thread. On one of the
 * pool's workers it only logs a line. If work is left but the pool has no worker, it starts one,
 * and keeps trying while the system refuses. NULL is ignored. */
SLEY_API void sley_pool_destroy(sley_pool *pool);

SLEY_END_DECLS

#endif
