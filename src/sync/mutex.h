/* What conditions and monitors need of a mutex. */
#ifndef SLEY_SYNC_MUTEX_H
#define SLEY_SYNC_MUTEX_H

#include "core/op/op_info.h"
#include "sync/permit_queue.h"

#include <sley/mutex.h>

typedef struct sley__mutex {
    sley__lock lock; /* Its word also has the holder, so locking is one exchange and no store. */
    sley__permit_queue permits;
} sley__mutex;

static inline sley__mutex *sley__mutex_inside(sley_mutex *m) { return (sley__mutex *)(void *)m; }

/* The stack of the task or thread that awaited the lock, so that tasks which call one another count
 * as one owner. NULL if `m` is unlocked, or if the lock was started or was part of a combinator.
 * The stack may have ended, so it is only to be compared. */
const sley__fiber *sley__mutex_owner(sley_mutex *m);

/* Who holds `m`, in the form that sley__mutex_take() wants. 0 if it is unlocked. */
uintptr_t sley__mutex_hold(sley_mutex *m);

/* The stack that awaits a started op through one-child wrappers, or NULL. */
static inline const sley__fiber *sley__fiber_awaiting(const sley_op *op)
{
    const sley__task *task = sley__task_awaiting(op);
    return task ? task->fiber : NULL;
}

/* The caller's stack; NULL in a callback, or on a thread that has no loop. */
static inline const sley__fiber *sley__fiber_running(void)
{
    const sley_loop *loop = sley__tls.loop;
    return loop && loop->task ? loop->task->fiber : NULL;
}

/* The `lock` and `unlock` hooks of a mutex's acquirer, and what its `take` calls. */
size_t sley__mutex_acquirer_lock(sley__acquirer *acquirer);
void sley__mutex_acquirer_unlock(sley__acquirer *acquirer);
void sley__mutex_take(sley__acquirer *acquirer, uintptr_t hold);

/* Its `describe`. */
void sley__mutex_describe(const sley_op *op, struct sley__op_info *out);

#endif
