/* Grants and revokes a lock's bias. */
#include "platform/host/biased_lock.h"

#include "platform/host/barrier.h"
#include "platform/host/thread.h"

/* Revoking costs about as much as FIRST_STREAK atomic updates. A bias that is revoked within
 * LASTING_US did not pay, and doubles the streak that is needed for the next. */
enum { FIRST_STREAK = 1024, MOST_DOUBLINGS = 6, LASTING_US = 500 };

enum { REVOKED = 1 };

static uint32_t now_us(void) { return (uint32_t)(sley__clock_real() / 1000); }

SLEY__COLD static void revoke_bias(sley__biased_lock *lock)
{
    lock->owner |= REVOKED;
    sley__process_barrier();
    for (unsigned tries = 0; lock->inside; tries++)
        sley__back_off(tries);
    if (now_us() - lock->granted_at > LASTING_US)
        lock->doublings /= 2;
    else if (lock->doublings < MOST_DOUBLINGS)
        lock->doublings++;
}

void sley__biased_lock_acquire_plainly(sley__biased_lock *lock)
{
    uintptr_t me = sley__thread_identity();
    sley__lock_acquire(&lock->plain);
    /* Relaxed: it changes only under the plain lock. */
    uintptr_t owner = atomic_load_explicit(&lock->owner, memory_order_relaxed);
    if (sley__unlikely(owner && !(owner & REVOKED)))
        revoke_bias(lock);
    lock->held_plainly = true;
    if (lock->last_holder != (uint32_t)me) {
        lock->last_holder = (uint32_t)me;
        lock->streak = 0;
    } else if (++lock->streak == (uint32_t)FIRST_STREAK << lock->doublings &&
               sley__process_barrier_available() && (!owner || owner == (me | REVOKED))) {
        lock->owner = me;
        lock->granted_at = now_us();
    }
}
