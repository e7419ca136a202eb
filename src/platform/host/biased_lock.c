/* Grants and revokes a lock's bias. */
#include "platform/host/biased_lock.h"

#include "platform/host/barrier.h"
#include "platform/host/thread.h"

/* Revoking costs about as much as FIRST_STREAK atomic updates. A bias that is revoked within
 * LASTING_US did not pay, and doubles the streak that is needed for the next. */
enum { FIRST_STREAK = 1024, MOST_DOUBLINGS = 6, LASTING_US = 500 };

static uint32_t now_us(void) { return (uint32_t)(sley__clock_real() / 1000); }

SLEY__COLD static void revoke_bias(sley__biased_lock *lock)
{
    lock->owner = 0;
    sley__process_barrier();
    for (unsigned tries = 0; lock->inside; tries++)
        sley__back_off(tries);
    if (now_us() - lock->granted_at > LASTING_US)
        lock->doublings /= 2;
    else if (lock->doublings < MOST_DOUBLINGS)
        lock->doublings++;
}

SLEY__COLD static void number_this_thread(void)
{
    static _Atomic uint64_t threads;
    uint64_t number = ++threads;
    if (number < SLEY__NO_THREAD_NUMBER)
        sley__tls.number = (uint32_t)number;
}

void sley__biased_lock_acquire_plainly(sley__biased_lock *lock)
{
    if (sley__unlikely(sley__tls.number == SLEY__NO_THREAD_NUMBER))
        number_this_thread();
    uint32_t me = sley__tls.number;
    sley__lock_acquire(&lock->plain);
    /* Relaxed: it changes only under the plain lock. */
    if (sley__unlikely(atomic_load_explicit(&lock->owner, memory_order_relaxed)))
        revoke_bias(lock);
    lock->held_plainly = true;
    if (lock->last_holder != me) {
        lock->last_holder = me;
        lock->streak = 0;
    } else if (++lock->streak == (uint32_t)FIRST_STREAK << lock->doublings &&
               sley__process_barrier_available() && me != SLEY__NO_THREAD_NUMBER &&
               (!lock->first_owner || lock->first_owner == me)) {
        lock->owner = lock->first_owner = me;
        lock->granted_at = now_us();
    }
}
