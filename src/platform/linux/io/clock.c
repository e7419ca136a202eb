/* Reads Linux's clocks. */
#include "platform/io/clock.h"

#include <time.h>

SLEY__INLINE sley_ns read_clock(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return SLEY_S(time.tv_sec) + time.tv_nsec;
}

static sley_ns steady(void) { return read_clock(CLOCK_MONOTONIC); }
static sley_ns wall(void) { return read_clock(CLOCK_REALTIME); }
static sley_ns coarse(void) { return read_clock(CLOCK_MONOTONIC_COARSE); }
static sley_ns thread_cpu(void) { return read_clock(CLOCK_THREAD_CPUTIME_ID); }

const sley__clocks sley__host_clocks = {
    .steady = steady,
    .wall = wall,
    .coarse = coarse,
    .thread_cpu = thread_cpu,
    .steady_for_user = steady,
    .wall_for_user = wall,
};
