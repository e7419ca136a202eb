/* Conditions: waiting under a mutex for a change. */
#ifndef SLEY_COND_H
#define SLEY_COND_H

#include <sley/mutex.h>

SLEY_BEGIN_DECLS

/** Every call works from any thread. It is ready when zeroed, needs no clean-up, and may be freed
 * as soon as the last wait on it has returned. */
typedef struct sley_cond {
    uint64_t opaque[4];
} sley_cond;

/** Describes unlocking `m`, waiting for a notify, and locking `m` again. Only a notify wakes it,
 * but others may lock `m` first, so test the condition again.
 *
 * Yields:  0; -EPERM at once, with a log line, if `m` is not locked, or if the wait is awaited by a
 *          task that neither locked `m` nor runs as a part of the task that did.
 * Cancel:  yields -ECANCELED, unless a notify has already picked it. Either way `m` is held when
 *          it ends: locking again cannot be cancelled, and a wait that never starts never unlocks.
 * Borrows: `c` and `m` until the op has ended. */
SLEY_API SLEY_USE sley_op *sley_cond_wait(sley_cond *c, sley_mutex *m);

/** Wakes the oldest waiter, if there is one. The caller need not hold the mutex. */
SLEY_API void sley_cond_notify_one(sley_cond *c);

/** Wakes all who are waiting now. The caller need not hold the mutex. */
SLEY_API void sley_cond_notify_all(sley_cond *c);

SLEY_END_DECLS

#endif
