/* Mutexes: locks that may be held across an await. */
#ifndef SLEY_MUTEX_H
#define SLEY_MUTEX_H

#include <sley/base.h>

SLEY_BEGIN_DECLS

/** Every call works from any thread. It is unlocked when zeroed, needs no clean-up, and may be
 * freed as soon as it is unlocked and the last wait on it has returned. It is not re-entrant:
 * sley_monitor is. */
typedef struct sley_mutex {
    uint64_t opaque[8];
} sley_mutex;

/** Describes locking `m`. Waiters are woken oldest first. A caller that is already running may get
 * the lock ahead of a waiter that is still waking, and that waiter then gets it next.
 *
 * Yields:  0, with the lock held.
 * Cancel:  yields -ECANCELED, without the lock.
 * Borrows: `m` until the op has ended. */
SLEY_API SLEY_USE sley_op *sley_mutex_lock(sley_mutex *m);

/** Locks `m` unless it is held or is reserved for a waiter, and tells whether it did. */
SLEY_API bool sley_mutex_try_lock(sley_mutex *m);

/** Unlocks `m`, whoever locked it. No waiter runs inside this call. If `m` is not locked, it only
 * logs a line. */
SLEY_API void sley_mutex_unlock(sley_mutex *m);

SLEY_END_DECLS

#endif
