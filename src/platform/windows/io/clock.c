/* Reads Windows' clocks. */
#include "platform/io/clock.h"

#include "platform/windows/io/file_time.h"

static sley_ns wall(void)
{
    FILETIME now;
    GetSystemTimePreciseAsFileTime(&now);
    return sley__wall_time_of(now);
}

/* Windows counts this in whole ticks of its timer. */
static sley_ns thread_cpu(void)
{
    FILETIME created, ended, kernel = {0}, user = {0};
    (void)GetThreadTimes(GetCurrentThread(), &created, &ended, &kernel, &user);
    return (sley__file_time_steps(kernel) + sley__file_time_steps(user)) * SLEY__FILE_TIME_NS;
}

/* The tick count drifts from the steady clock, so it cannot serve as the coarse one. */
const sley__clocks sley__host_clocks = {
    .steady = sley__clock_real,
    .wall = wall,
    .coarse = sley__clock_real,
    .thread_cpu = thread_cpu,
    .steady_for_user = sley__clock_real,
    .wall_for_user = wall,
};
