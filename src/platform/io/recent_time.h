/* Reads the steady clock for less, where a reading that is a few microseconds old will do.
 *
 * The processor's cycle counter costs less than half as much to read. It is never converted to a
 * time. It only tells that the last reading of the clock is still recent. */
#ifndef SLEY_PLATFORM_IO_RECENT_TIME_H
#define SLEY_PLATFORM_IO_RECENT_TIME_H

#include "platform/io/clock.h"

/* A reading is used for this many cycles, which is 5 us at 3.2 GHz. */
enum { SLEY__RECENT_CYCLES = 16384 };

/* For one thread. Ready when zeroed. */
typedef struct sley__recent_time {
    sley_ns time;
    uint64_t cycles;  /* The counter, from before `time` was read. */
    bool uses_cycles; /* Otherwise every reading is fresh. */
} sley__recent_time;

SLEY__INLINE uint64_t sley__cycles(void)
{
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    return 0;
#endif
}

/* Takes a fresh reading. */
sley_ns sley__recent_time_refresh(sley__recent_time *recent);

/* Gives a reading that is at most SLEY__RECENT_CYCLES old. A counter that has
 * jumped either way, as after a move to another processor, causes a fresh reading. */
SLEY__INLINE sley_ns sley__recent_time_get(sley__recent_time *recent)
{
    if (sley__likely(recent->uses_cycles && sley__cycles() - recent->cycles < SLEY__RECENT_CYCLES))
        return recent->time;
    return sley__recent_time_refresh(recent);
}

#endif
