/* Decides when a back end whose polls keep finding nothing may go without one.
 *
 * Only a system call can tell whether the kernel has news, and that costs as much as dozens of
 * short turns. So after some calls in a row have found none, ticks go without one for 20 us. */
#ifndef SLEY_PLATFORM_IO_QUIET_H
#define SLEY_PLATFORM_IO_QUIET_H

#include "platform/host/thread.h"

enum { SLEY__EMPTY_POLLS_TO_BE_QUIET = 16 };

typedef struct sley__quiet {
    unsigned empty_polls;
    sley_ns until;
} sley__quiet;

/* For each new request. */
static inline void sley__quiet_end(sley__quiet *quiet) { quiet->empty_polls = 0; }

/* For each wait. One that neither slept nor served a request was `empty`. */
static inline void sley__quiet_note_wait(sley__quiet *quiet, bool empty)
{
    if (!empty)
        sley__quiet_end(quiet);
    else if (++quiet->empty_polls >= SLEY__EMPTY_POLLS_TO_BE_QUIET)
        quiet->until = sley__clock_real() + SLEY_US(20);
}

static inline bool sley__quiet_lasts(const sley__quiet *quiet)
{
    return quiet->empty_polls >= SLEY__EMPTY_POLLS_TO_BE_QUIET && sley__clock_real() < quiet->until;
}

#endif
