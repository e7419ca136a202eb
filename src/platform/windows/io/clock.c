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

/* The tick count drifts from the steady clock, so it cannot serve. The time must still move in
 * steps: while a loop has an alarm, it goes without a poll only if this time is unchanged. */
static sley_ns coarse(void) { return sley__clock_real() / SLEY_MS(1) * SLEY_MS(1); }

const sley__clocks sley__host_clocks = {
    .steady = sley__clock_real,
    .wall = wall,
    .coarse = coarse,
    .thread_cpu = thread_cpu,
    .steady_for_user = sley__clock_real,
    .wall_for_user = wall,
};
