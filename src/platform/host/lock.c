/* Waits for a lock that another thread holds. */
#include "platform/host/lock.h"

#include <sched.h>
#include <time.h>

enum { SPINS = 100, YIELDS = 200, NAP_NS = 50 * 1000 };

void sley__back_off(unsigned tries)
{
    if (tries < SPINS)
        sley__relax();
    else if (tries < YIELDS)
        sched_yield();
    else /* Yielding does not let a thread of lower real-time priority run. */
        nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
}

uintptr_t sley__lock_contend(sley__lock *lock)
{
    for (unsigned tries = 0;; tries++) {
        uintptr_t bits = atomic_load_explicit(lock, memory_order_relaxed);
        if (!(bits & SLEY__LOCKED) &&
            atomic_compare_exchange_weak_explicit(lock, &bits, bits | SLEY__LOCKED,
                                                  memory_order_acquire, memory_order_relaxed))
            return bits;
        sley__back_off(tries);
    }
}
