/* Decides when a back end whose polls keep finding nothing may go without one.
 *
 * Only a system call can tell whether the kernel has news, and that costs as much as dozens of
 * short turns. So after some calls in a row have found none, ticks go without one for 15 us, and
 * for the few by which a recent time lags. */
#ifndef SLEY_PLATFORM_IO_QUIET_H
#define SLEY_PLATFORM_IO_QUIET_H

#include "platform/io/recent_time.h"

enum { SLEY__EMPTY_POLLS_TO_BE_QUIET = 16 };

typedef struct sley__quiet {
    unsigned empty_polls;
    sley_ns until;
    sley__recent_time now;
} sley__quiet;

/* For each new request. */
static inline void sley__quiet_end(sley__quiet *quiet) { quiet->empty_polls = 0; }

/* For each wait. One that neither slept nor served a request was `empty`. */
static inline void sley__quiet_note_wait(sley__quiet *quiet, bool empty)
{
    if (!empty)
        sley__quiet_end(quiet);
    else if (++quiet->empty_polls >= SLEY__EMPTY_POLLS_TO_BE_QUIET)
        quiet->until = sley__recent_time_refresh(&quiet->now) + SLEY_US(15);
}

static inline bool sley__quiet_lasts(sley__quiet *quiet)
{
    return quiet->empty_polls >= SLEY__EMPTY_POLLS_TO_BE_QUIET &&
           sley__recent_time_get(&quiet->now) < quiet->until;
}

#endif
