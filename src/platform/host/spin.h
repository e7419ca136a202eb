/* Decides whether a thread spins before it sleeps. */
#ifndef SLEY_PLATFORM_HOST_SPIN_H
#define SLEY_PLATFORM_HOST_SPIN_H

#include "platform/host/lock.h"
#include "platform/io/clock.h"

/* The longest spin: about what sleeping and waking cost when the CPU halts in between. */
#define SLEY__SPIN SLEY_US(50)

/* Between a spinning thread's looks at a queue: each takes the cache line away from a sender. */
#define SLEY__GLANCE 500

/* Spins until sley__clock_real() has reached `until`, and gives its time. A simulated thread's own
 * clock would stand still meanwhile. */
static inline sley_ns sley__spin_until(sley_ns until)
{
    sley_ns now;
    do
        sley__relax();
    while ((now = sley__clock_real()) < until);
    return now;
}

static inline void sley__spin_for(sley_ns pause) { sley__spin_until(sley__clock_real() + pause); }

/* A thread takes the habit up when another wakes it quickly, and drops it when a spin is in vain.
 * On a crowded machine the two share a CPU, so wake-ups are quick and yet every spin is in vain:
 * the other cannot run during it. So each such spin doubles the sleeps that pass before the next
 * try. Ready when zeroed, and for one thread. */
typedef struct sley__spin {
    bool on;
    uint16_t penalty; /* The sleeps that the next spin in vain will cost. */
    uint16_t to_sit_out;
    int cpus; /* Usable ones; 0 until it matters. With 1 it never spins. */
} sley__spin;

/* Before a sleep. Gives what sley__spin_woken() takes. */
static inline sley_ns sley__spin_before_sleep(sley__spin *spin)
{
    if (spin->to_sit_out == 0)
        return spin->cpus == 1 ? 0 : sley__clock_steady();
    spin->to_sit_out--;
    return 0;
}

/* Another thread has ended that sleep. With 0, it does nothing. */
void sley__spin_woken(sley__spin *spin, sley_ns began);

/* What a spin waited for has come in time. */
static inline void sley__spin_paid(sley__spin *spin)
{
    spin->penalty = (uint16_t)(spin->penalty * 3 / 4);
}

/* A whole spin has gone by without that. */
void sley__spin_in_vain(sley__spin *spin);

#endif
