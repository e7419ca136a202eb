/* A lock that costs no atomic update while one thread keeps it to itself. */
#ifndef SLEY_PLATFORM_HOST_BIASED_LOCK_H
#define SLEY_PLATFORM_HOST_BIASED_LOCK_H

#include "platform/host/lock.h"
#include "platform/host/thread_state.h"

#include <stdbool.h>

/* When one thread takes the plain lock many times in a row, the lock becomes biased to it. That
 * owner then enters by setting a flag. Any other thread must first revoke the bias, with a barrier
 * for the whole process. Where the system has no such barrier, this is just the plain lock.
 * Unlocked when zeroed. */
typedef struct sley__biased_lock {
    /* The thread that has the bias, or 0. Written under the plain lock. Revoking only sets the
     * lowest bit: no other thread may ever get the bias, since this one may still write `inside`.
     */
    atomic_uintptr_t owner;
    sley__lock plain;
    atomic_bool inside; /* The owner holds the lock, or is about to. */
    bool held_plainly;
    uint8_t doublings; /* Of the streak that earns the bias. */
    uint32_t last_holder, streak;
    uint32_t granted_at; /* Microseconds, wrapping around. */
} sley__biased_lock;

/* Tells living threads apart. It is even. */
SLEY__INLINE uintptr_t sley__thread_identity(void) { return (uintptr_t)&sley__tls; }

void sley__biased_lock_acquire_plainly(sley__biased_lock *lock);

/* Takes the lock if it is biased to the calling thread.
 *
 * Relaxed: a revoking thread marks `owner`, makes every thread pass a full barrier, and then reads
 * `inside`. If that barrier falls after the store here, the revoker sees the flag and waits. If it
 * falls before, the second load here sees the bias gone. Only the compiler must keep the two in
 * order. Other threads' earlier writes were acquired with the plain lock, when the bias was
 * granted. */
SLEY__INLINE bool sley__biased_lock_enter(sley__biased_lock *lock)
{
    uintptr_t me = sley__thread_identity();
    if (atomic_load_explicit(&lock->owner, memory_order_relaxed) != me)
        return false;
    atomic_store_explicit(&lock->inside, true, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
    if (sley__likely(atomic_load_explicit(&lock->owner, memory_order_relaxed) == me))
        return true;
    atomic_store_explicit(&lock->inside, false, memory_order_release);
    return false;
}

/* Release: a revoking thread acquires the flag, and with it all that the owner wrote. */
SLEY__INLINE void sley__biased_lock_leave(sley__biased_lock *lock)
{
    atomic_store_explicit(&lock->inside, false, memory_order_release);
}

SLEY__INLINE void sley__biased_lock_acquire(sley__biased_lock *lock)
{
    if (!sley__biased_lock_enter(lock))
        sley__biased_lock_acquire_plainly(lock);
}

SLEY__INLINE void sley__biased_lock_release(sley__biased_lock *lock)
{
    if (lock->held_plainly) {
        lock->held_plainly = false;
        sley__lock_release(&lock->plain, 0);
    } else {
        sley__biased_lock_leave(lock);
    }
}

#endif
