/* Waits for a lock that another thread holds. */
#include "platform/host/lock.h"

#include "platform/host/thread.h"

enum { FIRST_SPINS = 8, SPINS = 100, YIELDS = 200 };

void sley__back_off(unsigned tries)
{
    if (tries < SPINS)
        sley__relax();
    else
        sley__thread_yield(tries >= YIELDS);
}

/* Each look takes the cache line from the holder, so the spin between two looks doubles. */
uintptr_t sley__lock_contend(sley__lock *lock)
{
    for (unsigned tries = 0;;) {
        uintptr_t bits = atomic_load_explicit(lock, memory_order_relaxed);
        if (!(bits & SLEY__LOCKED) &&
            atomic_compare_exchange_weak_explicit(lock, &bits, bits | SLEY__LOCKED,
                                                  memory_order_acquire, memory_order_relaxed))
            return bits;
        unsigned next_look = 2 * tries + FIRST_SPINS;
        do
            sley__back_off(tries++);
        while (tries < next_look && tries < SPINS);
    }
}
