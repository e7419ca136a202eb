/* Reads the system's clocks. */
#ifndef SLEY_OS_CLOCK_H
#define SLEY_OS_CLOCK_H

#include <sley/base.h>

#include <time.h>

static inline sley_ns sley__clock_read(clockid_t clock)
{
    struct timespec t;
    clock_gettime(clock, &t);
    return SLEY_S(t.tv_sec) + t.tv_nsec;
}

static inline sley_ns sley__clock_steady(void) { return sley__clock_read(CLOCK_MONOTONIC); }
static inline sley_ns sley__clock_wall(void) { return sley__clock_read(CLOCK_REALTIME); }

/* The steady clock as of the kernel's last tick, 1 to 10 ms apart. Several times cheaper. */
static inline sley_ns sley__clock_coarse(void) { return sley__clock_read(CLOCK_MONOTONIC_COARSE); }

/* `time` is zero or more. */
static inline struct timespec sley__timespec(sley_ns time)
{
    return (struct timespec){.tv_sec = time / SLEY_S(1), .tv_nsec = time % SLEY_S(1)};
}

/* Saturates. */
static inline sley_ns sley__ns_add(sley_ns a, sley_ns b)
{
    sley_ns sum;
    if (__builtin_add_overflow(a, b, &sum))
        return b > 0 ? INT64_MAX : INT64_MIN;
    return sum;
}

#endif
