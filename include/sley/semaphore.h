/* Semaphores: a count of units to wait for. */
#ifndef SLEY_SEMAPHORE_H
#define SLEY_SEMAPHORE_H

#include <sley/base.h>

SLEY_BEGIN_DECLS

/** Every call works from any thread. It has no units when zeroed, needs no clean-up, and may be
 * freed as soon as the last wait on it has returned. */
typedef struct sley_semaphore {
    uint64_t opaque[8];
} sley_semaphore;

/** Describes taking `n` units, all at once. Waiters are woken oldest first, so one that wants many
 * holds back later ones that want few. A caller that is already running may get in ahead of a
 * waiter that is still waking, and that waiter is then served next. Taking 0 units never waits.
 *
 * Yields:  0.
 * Cancel:  yields -ECANCELED and takes nothing.
 * Borrows: `s` until the op has ended. */
SLEY_API SLEY_USE sley_op *sley_semaphore_acquire(sley_semaphore *s, size_t n);

/** Takes `n` units if sley_semaphore_acquire() would not wait, and tells whether it did. */
SLEY_API bool sley_semaphore_try_acquire(sley_semaphore *s, size_t n);

/** Adds `n` units. No waiter runs inside this call. If the count would pass SIZE_MAX, it only logs
 * a line. */
SLEY_API void sley_semaphore_release(sley_semaphore *s, size_t n);

SLEY_END_DECLS

#endif
