/* Reader-writer locks that may be held across an await. */
#ifndef SLEY_RWLOCK_H
#define SLEY_RWLOCK_H

#include <sley/base.h>

SLEY_BEGIN_DECLS

/** Admits any number of readers, or one writer. Waiters are woken oldest first, so a waiting writer
 * holds back later readers and nobody starves. For that reason a reader must not lock it again.
 *
 * Every call works from any thread. It is unlocked when zeroed, needs no clean-up, must not move
 * once used, and may be freed as soon as it is unlocked and the last wait on it has returned. */
typedef struct sley_rwlock {
    uint64_t opaque[88];
} sley_rwlock;

/** Describes locking `l` for reading.
 *
 * Yields:  0, with the lock held.
 * Cancel:  yields -ECANCELED, without the lock.
 * Borrows: `l` until the op has ended. */
SLEY_API SLEY_USE sley_op *sley_rwlock_read(sley_rwlock *l);

/** As sley_rwlock_read(), for writing. */
SLEY_API SLEY_USE sley_op *sley_rwlock_write(sley_rwlock *l);

/** Locks `l` for reading unless it would have to wait, and tells whether it did. */
SLEY_API bool sley_rwlock_try_read(sley_rwlock *l);

/** Locks `l` for writing unless it would have to wait, and tells whether it did. */
SLEY_API bool sley_rwlock_try_write(sley_rwlock *l);

/** Releases one read lock, whoever took it. No waiter runs inside this call. If there is no reader,
 * it only logs a line. */
SLEY_API void sley_rwlock_read_unlock(sley_rwlock *l);

/** The same for the write lock. */
SLEY_API void sley_rwlock_write_unlock(sley_rwlock *l);

SLEY_END_DECLS

#endif
