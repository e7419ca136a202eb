/* What loops, pools and strands have in common. */
#ifndef SLEY_CORE_EXECUTOR_EXECUTOR_H
#define SLEY_CORE_EXECUTOR_EXECUTOR_H

#include "base/job.h"

#include <sley/executor.h>
#include <sley/loop.h>

#include <stdatomic.h>

/* `here` is the calling thread's loop, or NULL if it has none. */
typedef struct sley__executor_class {
    /* Queues a job: 0 or -ESHUTDOWN. */
    int (*submit)(sley_executor *ex, sley_loop *here, sley__job *job);
    /* Makes sure, with no lock or wake-up, that one `deliver` from this thread will be accepted: 0
     * or -ESHUTDOWN. The reservation counts as outstanding work. */
    int (*reserve)(sley_executor *ex, sley_loop *here);
    /* Queues a job under a reservation. A NULL job only gives the reservation back. */
    void (*deliver)(sley_executor *ex, sley_loop *here, sley__job *job);
    /* Tells whether the task or callback that `here` is running belongs to `ex`. */
    bool (*running_in)(const sley_executor *ex, const sley_loop *here);
    /* Calls `fn` now if the executor allows it, and tells whether it did. `here` as above. */
    bool (*try_call)(sley_executor *ex, sley_loop *here, sley_fn *fn, void *arg);
    /* The executor's root scope on `here`, which is running one of its jobs. */
    struct sley__scope *(*root)(sley_executor *ex, sley_loop *here);
    /* Adds 1 or -1 to the work guards. */
    void (*guard)(sley_executor *ex, int change);
    /* The last reference has gone. */
    void (*free)(sley_executor *ex);
} sley__executor_class;

struct sley_executor {
    const sley__executor_class *cls;
    atomic_size_t refs;
    const atomic_bool *closing; /* The flag of the loop or pool that runs its jobs. */
};

/* Allocates `size` zeroed bytes, in whole cache lines, that begin with an executor. That has one
 * reference, and the caller sets its `closing`. NULL if there is no memory. */
void *sley__executor_new(const sley__executor_class *cls, size_t size);

/* Relaxed: a job that slips past this is still run. */
static inline bool sley__executor_closing(const sley_executor *ex)
{
    return atomic_load_explicit(ex->closing, memory_order_relaxed);
}

/* Queues a job on `ex`, which may be NULL. A refusal is logged as that of the public `call`. */
int sley__executor_submit(sley_executor *ex, sley__job *job, const char *call);

/* Calls `fn` as a callback in the root scope of `ex`. */
void sley__executor_call(sley_executor *ex, sley_loop *here, sley_fn *fn, void *arg);

/* The `try_call` of an executor that allows it wherever it is running. */
bool sley__executor_try_call(sley_executor *ex, sley_loop *here, sley_fn *fn, void *arg);

/* Hands over what the turn that has just ended deferred. */
void sley__deferred_deliver(sley_loop *loop);

/* For a forked child: drops what the running turn has deferred, and makes the end of that turn call
 * the `deliver` of `trap`, which must not return. */
void sley__deferred_set_trap(sley_loop *loop, sley_executor *trap);

extern const sley__executor_class sley__loop_executor_class;

/* Tells whether `ex` is closing, and takes no more from the calling thread's chain of callbacks. */
bool sley__executor_too_late(const sley_executor *ex);

#endif
