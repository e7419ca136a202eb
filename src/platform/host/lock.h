/* A lock for a few instructions' work, in one bit of a word whose other bits are its user's. */
#ifndef SLEY_PLATFORM_HOST_LOCK_H
#define SLEY_PLATFORM_HOST_LOCK_H

#include "base/compiler.h"

#include <stdatomic.h>
#include <stdint.h>

/* Unlocked when zeroed. Unlocking is one store, which also publishes the user's bits, so a thread
 * that sees those bits unlocked may free the lock at once. */
typedef _Atomic(uintptr_t) sley__lock;

enum { SLEY__LOCKED = 1 };

uintptr_t sley__lock_contend(sley__lock *lock);

/* Waits a moment for another thread that is about to finish: longer, the more `tries` so far. */
void sley__back_off(unsigned tries);

/* Returns the user's bits. Acquire and release are all that mutual exclusion needs. */
SLEY__INLINE uintptr_t sley__lock_acquire(sley__lock *lock)
{
    uintptr_t bits = atomic_load_explicit(lock, memory_order_relaxed) & ~(uintptr_t)SLEY__LOCKED;
    if (sley__likely(atomic_compare_exchange_strong_explicit(
            lock, &bits, bits | SLEY__LOCKED, memory_order_acquire, memory_order_relaxed)))
        return bits;
    return sley__lock_contend(lock);
}

SLEY__INLINE void sley__lock_release(sley__lock *lock, uintptr_t bits)
{
    atomic_store_explicit(lock, bits, memory_order_release);
}

/* The whole word. If it is unlocked, all that the last holder wrote is visible. */
SLEY__INLINE uintptr_t sley__lock_peek(sley__lock *lock)
{
    return atomic_load_explicit(lock, memory_order_acquire);
}

/* Tells the CPU that this thread is waiting for another. */
SLEY__INLINE void sley__relax(void)
{
#ifdef __x86_64__
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb" ::: "memory"); /* `yield` takes no time on cores without SMT. */
#else
    atomic_signal_fence(memory_order_seq_cst);
#endif
}

#endif
