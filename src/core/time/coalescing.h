/* Lets alarms that are dense share the thread's wake-ups, each of which costs microseconds.
 *
 * Alarms are dense once more than four have expired within 250 us. The thread then wakes no more
 * often than every 90 us. After the longest recent gap between alarms, it wakes as late as it may.
 * So of several groups of periodic sleepers the first falls back, and takes in the others. */
#ifndef SLEY_CORE_TIME_COALESCING_H
#define SLEY_CORE_TIME_COALESCING_H

#include "core/time/wheel.h"

/* For one wheel. Ready when zeroed. */
typedef struct sley__coalescing {
    bool dense;
    size_t in_window; /* How many have expired since the window began. */
    sley_ns window_end, last_expiry, longest_gap, no_wake_up_until;
} sley__coalescing;

/* For each new alarm. A lone task that paces itself with very short sleeps must not look dense, so
 * one that is due within the window starts the count again. */
static inline void sley__coalescing_note_alarm(sley__coalescing *c, sley_ns deadline)
{
    if (deadline < c->window_end)
        c->in_window = 0;
}

/* After sley__wheel_expire() has given `count`, which is not 0. */
void sley__coalescing_note_expiry(sley__coalescing *c, const sley__wheel *wheel, sley_ns now,
                                  size_t count);

/* When to wake for an alarm at `deadline`: at most 100 us later, even if the clock was stepped. */
sley_ns sley__coalescing_wake_time(const sley__coalescing *c, sley_ns deadline);

#endif
