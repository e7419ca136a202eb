/* A loop's alarms on the steady clock. They do not keep the loop running. */
#ifndef SLEY_CORE_TIME_ALARM_H
#define SLEY_CORE_TIME_ALARM_H

#include "core/time/coalescing.h"
#include "platform/io/clock.h"

typedef struct sley__alarms {
    /* The last tick found no deadline before `none_until`. So no alarm is due for as long as the
     * coarse clock still reads `coarse_stamp`, which is 0 if that is not known. */
    sley_ns coarse_stamp, none_until;
    sley_ns checked_at;
    sley__coalescing coalescing;
    sley__wheel wheel;
} sley__alarms;

/* An alarm is unset when zeroed, and again when it rings. These take one that is unset. */
void sley__alarm_set(sley__alarm *alarm, sley_loop *loop, sley_ns deadline, sley__ring_fn *ring);
void sley__alarm_set_after(sley__alarm *alarm, sley_loop *loop, sley_ns duration,
                           sley__ring_fn *ring);

/* Makes it ring after the jobs of this tick, or of the first tick if the loop is not running. */
void sley__alarm_set_due(sley__alarm *alarm, sley_loop *loop, sley__ring_fn *ring);

/* Takes an alarm that is set. */
void sley__alarm_remove(sley__alarm *alarm, sley_loop *loop);

static inline bool sley__alarm_is_set(const sley__alarm *alarm) { return alarm->ring; }

/* Unsets the alarm if it is set. */
static inline void sley__alarm_clear(sley__alarm *alarm, sley_loop *loop)
{
    if (sley__alarm_is_set(alarm))
        sley__alarm_remove(alarm, loop);
}

/* ---- For the loop ---- */

/* True if no alarm can be due. It is cheap, and may give false although none is. */
SLEY__INLINE bool sley__alarms_none_due(const sley__alarms *alarms)
{
    return alarms->wheel.count == 0 ||
           (alarms->coarse_stamp && alarms->coarse_stamp == sley__clock_coarse());
}

/* When the thread must wake. */
sley_ns sley__alarms_next(const sley__alarms *alarms);

/* Reads the clock, and marks the alarms that are due as expired. sley__wheel_ring() rings them. */
void sley__alarms_expire(sley_loop *loop);

static inline bool sley__alarms_expired(const sley__alarms *alarms)
{
    return !sley__list_empty(&alarms->wheel.expired);
}

#endif
