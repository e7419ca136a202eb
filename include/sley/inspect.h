/* Seeing inside a running program. docs/debugging.md has the environment settings. */
#ifndef SLEY_INSPECT_H
#define SLEY_INSPECT_H

#include <sley/base.h>
#include <sley/executor.h>

SLEY_BEGIN_DECLS

/** Writes the tree of the calling thread's scopes, tasks and ops to `fd`: their names, what each
 * waits for, whether it is cancelled, and each parked task's backtrace. Subtrees that are alike are
 * shown once, with a count. It blocks until all is written, and logs a failure.
 *
 * Thread:  any, in a task, in a callback or outside both; not in a signal handler. */
SLEY_API void sley_dump(int fd);

/** The same for every loop of the process. Each describes itself between two turns. This blocks
 * for up to a second, and reports a loop that has not answered by then as stalled. */
SLEY_API void sley_dump_process(int fd);

/** A loop's counts since it opened, or the sums over a pool's workers. */
typedef struct sley_counters {
    uint64_t loops;          /**< How many are summed. */
    uint64_t turns;          /**< Of tasks and callbacks. */
    uint64_t tasks;          /**< Alive now, each with a stack of its own. */
    uint64_t queued;         /**< Waiting for a turn now. */
    uint64_t system_calls;   /**< To transfer data, to manage sockets, to sleep and to wake. */
    uint64_t bytes_received; /**< From sockets, pipes and terminals. */
    uint64_t bytes_sent;     /**< To the same. */
    sley_ns elapsed_ns;      /**< Since the loop opened. */
    sley_ns busy_ns;         /**< Not asleep in the loop. Up to the first reading, CPU time. */
    double busy_share; /**< The ratio of those two. Subtract two readings for a recent share. */
    sley_ns lag_ns;    /**< How long this reading waited for its turn; in a pool, the longest. */
    uint64_t reserved[4];
} sley_counters;

/** Describes reading the counters of a loop or a pool. Each loop reads its own in a turn, so this
 * waits while a loop is busy with a long turn, or while nobody runs it.
 *
 * Yields:  0; -EINVAL, logged, for NULL or a strand; -ESHUTDOWN, logged, if a loop has closed.
 * Cancel:  yields -ECANCELED, and leaves `*out` alone.
 * Thread:  any.
 * Borrows: `ex` and `out` until the op has ended. */
SLEY_API SLEY_USE sley_op *sley_counters_read(sley_executor *ex, sley_counters *out);

SLEY_END_DECLS

#endif
