/* Reads the clocks: the system's, or on a simulated thread the virtual ones. */
#ifndef SLEY_PLATFORM_IO_CLOCK_H
#define SLEY_PLATFORM_IO_CLOCK_H

#include "platform/host/thread.h"
#include "platform/sim/sim.h"

#include <time.h>

static inline sley_ns sley__clock_read_with(int (*get)(clockid_t, struct timespec *),
                                            clockid_t clock)
{
    struct timespec t;
    get(clock, &t);
    return SLEY_S(t.tv_sec) + t.tv_nsec;
}

static inline sley_ns sley__clock_read(clockid_t clock)
{
    return sley__clock_read_with(sley__get_time, clock);
}

static inline sley_ns sley__clock_steady(void) { return sley__clock_read(CLOCK_MONOTONIC); }
static inline sley_ns sley__clock_wall(void) { return sley__clock_read(CLOCK_REALTIME); }

/* The steady clock as of the kernel's last tick, 1 to 10 ms apart. Several times cheaper. */
static inline sley_ns sley__clock_coarse(void) { return sley__clock_read(CLOCK_MONOTONIC_COARSE); }

/* Saturates. */
static inline sley_ns sley__ns_add(sley_ns a, sley_ns b)
{
    sley_ns sum;
    if (__builtin_add_overflow(a, b, &sum))
        return b > 0 ? INT64_MAX : INT64_MIN;
    return sum;
}

#endif
