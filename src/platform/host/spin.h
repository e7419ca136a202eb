/* Spinning: the one way to do it, and the policy that decides whether a thread spins at all. */
#ifndef SLEY_PLATFORM_HOST_SPIN_H
#define SLEY_PLATFORM_HOST_SPIN_H

#include "platform/host/lock.h"
#include "platform/host/thread.h"

/* The longest spin: about what sleeping and waking cost when the CPU halts in between. */
#define SLEY__SPIN_LIMIT SLEY_US(50)

/* The pause between two checks of a queue. Each check takes the cache line away from a sender. */
#define SLEY__SPIN_PAUSE 500

/* One spin, timed by the system's clock, since a simulated clock would stand still:
 *
 *     sley__spinner spinner = sley__spinner_start(limit_ns, pause_ns);
 *     while (!condition && sley__spinner_pause(&spinner))
 *         continue;
 */
typedef struct sley__spinner {
    sley_ns now, until, pause_ns;
} sley__spinner;

static inline sley__spinner sley__spinner_start(sley_ns limit_ns, sley_ns pause_ns)
{
    sley_ns now = sley__clock_real();
    return (sley__spinner){now, now + limit_ns, pause_ns};
}

/* Pauses once, and tells whether the spin is still within its limit. */
static inline bool sley__spinner_pause(sley__spinner *spinner)
{
    sley_ns resume_at = spinner->now + spinner->pause_ns;
    do
        sley__relax();
    while ((spinner->now = sley__clock_real()) < resume_at);
    return spinner->now < spinner->until;
}

/* Whether one thread spins before it sleeps. Ready when zeroed.
 *
 * Spinning is turned on when another thread ends a sleep quickly, and off when a spin fails. If the
 * two threads share a CPU, wake-ups are quick and yet every spin fails, since the other thread
 * cannot run during it. So each failure doubles the sleeps that pass before the next try. */
typedef struct sley__spin {
    bool on;
    uint16_t penalty; /* What the next failure sets `sleeps_to_skip` to. */
    uint16_t sleeps_to_skip;
    int cpus; /* Usable CPUs, or 0 if they are not counted yet. With 1 the thread never spins. */
} sley__spin;

/* Before a sleep. Gives its start for sley__spin_woken(), or 0 if this sleep is not timed. */
static inline sley_ns sley__spin_before_sleep(sley__spin *spin)
{
    if (spin->sleeps_to_skip == 0)
        return spin->cpus == 1 ? 0 : sley__clock_real();
    spin->sleeps_to_skip--;
    return 0;
}

/* Another thread has ended the sleep that `began` then. Does nothing if `began` is 0. */
void sley__spin_woken(sley__spin *spin, sley_ns began);

/* What a spin waited for has come within the limit. */
static inline void sley__spin_succeeded(sley__spin *spin)
{
    spin->penalty = (uint16_t)(spin->penalty * 3 / 4);
}

/* A spin has reached SLEY__SPIN_LIMIT. */
void sley__spin_failed(sley__spin *spin);

#endif
