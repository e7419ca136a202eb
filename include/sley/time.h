/* Clocks, sleeps and timers. */
#ifndef SLEY_TIME_H
#define SLEY_TIME_H

#include <sley/base.h>

SLEY_BEGIN_DECLS

/* A wait never ends early by the system's clock, and equal deadlines fire in the order set. */

/** The steady clock (CLOCK_MONOTONIC). */
SLEY_API sley_ns sley_now(void);

/** The wall clock: UTC, since 1970. */
SLEY_API sley_ns sley_wall_now(void);

/** Describes a wait for `duration` from its start. Zero or less is sley_yield().
 *
 * Yields:  0.
 * Cancel:  yields -ECANCELED. */
SLEY_API SLEY_USE sley_op *sley_sleep(sley_ns duration);

/** As sley_sleep(), until sley_now() reaches `steady`. If that time has passed, it ends in the next
 * tick. In a sley_any_of() or sley_any_ok() it then ends at once, and so beats the ops that are
 * named after it. */
SLEY_API SLEY_USE sley_op *sley_sleep_until(sley_ns steady);

/** As sley_sleep_until(), on the wall clock, and follows at once when that clock is set. It needs a
 * back end and one descriptor for the loop, so it can also yield -EMFILE or -ENOMEM. */
SLEY_API SLEY_USE sley_op *sley_sleep_until_wall(sley_ns utc);

/** A time that any number of ops can wait for, and that other code can change. A zeroed timer is
 * ready for use, has already expired, and needs no clean-up. While a wait is pending it must not
 * move, and belongs to that wait's thread: from another, calls change nothing and log a line. */
typedef struct sley_timer {
    uint64_t opaque[10];
} sley_timer;

/** Sets the expiry to `duration` from now, on the steady clock.
 *
 * Returns: how many pending waits it ended, with -ECANCELED. */
SLEY_API size_t sley_timer_expires_after(sley_timer *t, sley_ns duration);

/** As sley_timer_expires_after(), for a point on the steady clock. */
SLEY_API size_t sley_timer_expires_at(sley_timer *t, sley_ns steady);

/** As sley_timer_expires_after(), for a point on the wall clock. */
SLEY_API size_t sley_timer_expires_at_wall(sley_timer *t, sley_ns utc);

/** Ends the pending waits with -ECANCELED, and keeps the expiry.
 *
 * Returns: how many it ended. */
SLEY_API size_t sley_timer_cancel(sley_timer *t);

/** As sley_timer_cancel(), for the oldest wait only. */
SLEY_API size_t sley_timer_cancel_one(sley_timer *t);

/** Sets a new expiry on the timer's clock. Pending waits stay, and end then. */
SLEY_API void sley_timer_move(sley_timer *t, sley_ns when);

/** The expiry, on the timer's clock. */
SLEY_API sley_ns sley_timer_expiry(const sley_timer *t);

/** Describes a wait until the timer expires. An expiry in the past is as for sley_sleep_until().
 *
 * Yields:  0; -ECANCELED if the timer is set or cancelled first; -EXDEV while another thread waits
 *          on it; on the wall clock, also as sley_sleep_until_wall().
 * Cancel:  yields -ECANCELED, and leaves the timer as it is.
 * Borrows: `t` until the op has ended. */
SLEY_API SLEY_USE sley_op *sley_timer_wait(sley_timer *t);

/** As sley_timer_wait(), then moves the expiry on by whole periods until it is in the future, so
 * that ticks do not drift.
 *
 * Yields:  how many periods it moved, 1 or more; -EINVAL if `period` is not positive. */
SLEY_API SLEY_USE sley_op *sley_timer_tick(sley_timer *t, sley_ns period);

SLEY_END_DECLS

#endif
