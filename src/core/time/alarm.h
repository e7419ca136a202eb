/* A loop's alarms on the steady clock. They are not outstanding work. */
#ifndef SLEY_CORE_TIME_ALARM_H
#define SLEY_CORE_TIME_ALARM_H

#include "core/time/wheel.h"
#include "platform/io/clock.h"

typedef struct sley__alarms {
    size_t count;
    bool forgetful; /* Some alarms that are set are no longer in the wheel. */
    /* Long waits whose start the clock has not been read for; each deadline is minus its length. */
    sley__list unstamped;
    /* Nothing is due while the coarse clock reads `calm_at`; that covers deadlines from
     * `calm_until` on. */
    sley_ns calm_at, calm_until;
    sley_ns rung_at, rest_until; /* Dense alarms that lie between wake the thread together. */
    sley__wheel wheel;
} sley__alarms;

/* An alarm is unset when zeroed, and again when it rings. These take one that is unset. */
void sley__alarm_set(sley__alarm *alarm, sley_loop *loop, sley_ns deadline, sley__ring_fn *ring);
void sley__alarm_set_after(sley__alarm *alarm, sley_loop *loop, sley_ns duration,
                           sley__ring_fn *ring);

void sley__alarm_remove(sley__alarm *alarm, sley_loop *loop);

static inline bool sley__alarm_is_set(const sley__alarm *alarm) { return alarm->ring; }

/* Unsets the alarm if it is set. */
static inline void sley__alarm_clear(sley__alarm *alarm, sley_loop *loop)
{
    if (sley__alarm_is_set(alarm))
        sley__alarm_remove(alarm, loop);
}

/* For exit. Drops every alarm without touching it, since it may lie in a dead stack frame. */
void sley__alarms_forget(sley__alarms *alarms);

/* For the loop. Reads the clock, and starts the unstamped waits from then. */
sley_ns sley__alarms_stamp(sley__alarms *alarms);

/* Due before running code that may take long, unless that is a task resumed by another. */
SLEY__INLINE void sley__alarms_settle(sley__alarms *alarms)
{
    if (!sley__list_empty(&alarms->unstamped))
        sley__alarms_stamp(alarms);
}

/* The coarse clock, out of line: its buffer would keep callers from making tail calls. */
sley_ns sley__coarse_now(void);

/* Tells, cheaply, that there is no need to ring now. */
SLEY__INLINE bool sley__alarms_calm(const sley__alarms *alarms)
{
    return alarms->count == 0 || (alarms->calm_at && alarms->calm_at == sley__coarse_now());
}

/* When the thread must wake. */
sley_ns sley__alarms_next(sley__alarms *alarms);

/* Rings those that are due. */
void sley__alarms_ring(sley_loop *loop);

#endif
