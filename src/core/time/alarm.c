/* A loop's alarms on the steady clock. */
#include "core/time/alarm.h"

#include "core/loop/loop.h"

#include <sley/time.h>

/* Longer than the coarse clock takes to change. */
#define COARSE_LAG SLEY_MS(25)

/* A backlog rings in parts, which lets I/O in and keeps what each part wakes in the cache. */
enum { MOST_IN_A_TICK = 512 };

sley_ns sley_now(void) { return sley__tls.io->clocks->steady_for_user(); }
sley_ns sley_wall_now(void) { return sley__tls.io->clocks->wall_for_user(); }

SLEY__INLINE void add(sley__alarm *alarm, sley_loop *loop, sley_ns deadline, sley__ring_fn *ring)
{
    sley__alarms *alarms = &loop->alarms;
    alarm->deadline = deadline > 0 ? deadline : 0;
    alarm->ring = ring;
    if (deadline < alarms->none_until) {
        alarms->coarse_stamp = 0;
        sley__coalescing_note_alarm(&alarms->coalescing, deadline);
    }
    sley__wheel_add(&alarms->wheel, alarm);
    if (sley__unlikely(loop->in_host))
        sley__embed_wake_by(loop, alarm->deadline);
}

/* The cursor of an empty wheel is brought up to date. If it stayed far behind, all new alarms
 * would share one slot of a high level, and would have to be moved again. */
void sley__alarm_set(sley__alarm *alarm, sley_loop *loop, sley_ns deadline, sley__ring_fn *ring)
{
    sley__wheel *wheel = &loop->alarms.wheel;
    if (wheel->count == 0 && deadline > sley__ns_add(wheel->cursor, SLEY_S(1))) {
        sley_ns recently = sley__clock_coarse();
        if (recently > wheel->cursor)
            wheel->cursor = recently;
    }
    add(alarm, loop, deadline, ring);
}

void sley__alarm_set_after(sley__alarm *alarm, sley_loop *loop, sley_ns duration,
                           sley__ring_fn *ring)
{
    sley__wheel *wheel = &loop->alarms.wheel;
    sley_ns now = sley__clock_steady();
    if (wheel->count == 0)
        wheel->cursor = now;
    add(alarm, loop, sley__ns_add(now, duration), ring);
}

void sley__alarm_set_due(sley__alarm *alarm, sley_loop *loop, sley__ring_fn *ring)
{
    sley__wheel *wheel = &loop->alarms.wheel;
    add(alarm, loop, 0, ring);
    if (sley__loop_in_turn(loop))
        sley__wheel_expire(wheel, wheel->cursor, SIZE_MAX);
}

void sley__alarm_remove(sley__alarm *alarm, sley_loop *loop)
{
    alarm->ring = NULL;
    sley__wheel_remove(&loop->alarms.wheel, alarm);
}

sley_ns sley__alarms_next(const sley__alarms *alarms)
{
    sley_ns next = sley__wheel_next(&alarms->wheel);
    return next <= alarms->checked_at ? next
                                      : sley__coalescing_wake_time(&alarms->coalescing, next);
}

__attribute__((noinline)) static void expire(sley_loop *loop)
{
    sley__alarms *alarms = &loop->alarms;
    sley_ns coarse = sley__clock_coarse(), now = sley__clock_steady();
    size_t most = loop->goal == SLEY__GOAL_POLL ? SIZE_MAX : MOST_IN_A_TICK;
    size_t count = sley__wheel_expire(&alarms->wheel, now, most);
    if (count > 0)
        sley__coalescing_note_expiry(&alarms->coalescing, &alarms->wheel, now, count);
    alarms->checked_at = now;
    alarms->none_until = now + COARSE_LAG;
    alarms->coarse_stamp = sley__wheel_next(&alarms->wheel) >= alarms->none_until ? coarse : 0;
}

void sley__alarms_expire(sley_loop *loop)
{
    if (loop->alarms.wheel.count != 0)
        expire(loop);
}
