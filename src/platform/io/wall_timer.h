/* A descriptor that turns readable at a time on the wall clock, however that is stepped. */
#ifndef SLEY_PLATFORM_IO_WALL_TIMER_H
#define SLEY_PLATFORM_IO_WALL_TIMER_H

#include "platform/io/clock.h"
#include "platform/io/descriptor.h"
#include "platform/linux/host/timespec.h"
#include "platform/sim/sim.h"

#include <sys/timerfd.h>

/* The descriptor, or a negative errno. */
static inline int sley__wall_timer_open(void)
{
    if (sley__simulated())
        return sley__sim_wall_timer_open();
    return sley__fd_own(timerfd_create(CLOCK_REALTIME, TFD_CLOEXEC | TFD_NONBLOCK));
}

/* Also makes it unreadable until then. */
static inline void sley__wall_timer_set(int fd, sley_ns utc)
{
    if (sley__simulated()) {
        sley__sim_wall_timer_set(utc);
        return;
    }
    struct itimerspec when = {.it_value = sley__timespec(utc > 0 ? utc : 1)};
    timerfd_settime(fd, TFD_TIMER_ABSTIME, &when, NULL);
}

static inline void sley__wall_timer_close(int fd) { sley__fd_close(fd); }

#endif
