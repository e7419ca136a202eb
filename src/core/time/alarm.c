/* A loop's alarms on the steady clock, and how seldom the clock must be read for them. */
#include "core/time/alarm.h"

#include "core/loop/loop.h"
#include "platform/io/clock.h"

#include <sley/time.h>

#include <string.h>

/* Waits this long may begin a little later than they were asked for. */
#define LONG_WAIT SLEY_MS(250)
/* More than the coarse clock ever stands still for. */
#define CALM_SPAN SLEY_MS(25)
/* When more than DENSE alarms ring together, the next wake-up waits for REST to gather more. */
#define REST SLEY_US(100)
enum { DENSE = 4 };
/* A backlog rings in parts, which lets I/O in and keeps what each part wakes in the cache. */
enum { MOST_IN_A_TICK = 512 };

/* A simulated program's own looks at a clock take time, or a busy wait would never end. */
#define LOOK 25

SLEY__INLINE sley_ns look_at(clockid_t clock)
{
    if (sley__simulated())
        sley__sim_pass(LOOK);
    return sley__clock_read(clock);
}

sley_ns sley_now(void) { return look_at(CLOCK_MONOTONIC); }
sley_ns sley_wall_now(void) { return look_at(CLOCK_REALTIME); }

__attribute__((noinline)) sley_ns sley__coarse_now(void) { return sley__clock_coarse(); }

SLEY__INLINE void add(sley__alarms *alarms, sley__alarm *alarm)
{
    sley_loop *loop = sley__container_of(alarms, sley_loop, alarms);
    sley__wheel_add(&alarms->wheel, alarm);
    if (sley__unlikely(loop->watched))
        sley__embed_wake_by(loop, alarm->deadline);
}

__attribute__((noinline)) sley_ns sley__alarms_stamp(sley__alarms *alarms)
{
    sley_ns now = sley__clock_steady();
    for (sley__link *link; (link = sley__list_pop(&alarms->unstamped));) {
        sley__alarm *alarm = sley__container_of(link, sley__alarm, link);
        alarm->deadline = sley__ns_add(now, -alarm->deadline);
        add(alarms, alarm);
    }
    return now;
}

void sley__alarm_set(sley__alarm *alarm, sley_loop *loop, sley_ns deadline, sley__ring_fn *ring)
{
    sley__alarms *alarms = &loop->alarms;
    alarm->deadline = deadline > 0 ? deadline : 0;
    alarm->ring = ring;
    alarms->count++;
    /* With the cursor far behind, all that follow would share a slot and have to move again. */
    if (alarms->wheel.count == 0 && deadline > sley__ns_add(alarms->wheel.cursor, SLEY_S(1))) {
        sley_ns recently = sley__coarse_now();
        if (recently > alarms->wheel.cursor)
            alarms->wheel.cursor = recently;
    }
    if (deadline < alarms->calm_until)
        alarms->calm_at = 0;
    add(alarms, alarm);
}

__attribute__((noinline, flatten)) static void set_from_now(sley__alarm *alarm, sley_loop *loop,
                                                            sley_ns duration, sley__ring_fn *ring)
{
    sley__alarm_set(alarm, loop, sley__ns_add(sley__alarms_stamp(&loop->alarms), duration), ring);
}

/* Most long waits are timeouts that never ring. One that a task is about to park on is therefore
 * not stamped with the time until the loop leaves its tasks, or the kernel's tick comes. It can
 * only end later for that, never early. */
void sley__alarm_set_after(sley__alarm *alarm, sley_loop *loop, sley_ns duration,
                           sley__ring_fn *ring)
{
    sley__alarms *alarms = &loop->alarms;
    if (duration < LONG_WAIT || !loop->task || !loop->task->awaited) {
        set_from_now(alarm, loop, duration, ring);
        return;
    }
    alarm->deadline = -duration;
    alarm->ring = ring;
    alarms->count++;
    sley__list_push(&alarms->unstamped, &alarm->link);
}

void sley__alarms_forget(sley__alarms *alarms)
{
    memset(alarms, 0, sizeof *alarms);
    alarms->forgetful = true;
}

SLEY__COLD static void remove_unless_forgotten(sley__alarms *alarms, sley__alarm *alarm)
{
    sley__alarms_settle(alarms);
    if (sley__wheel_holds(&alarms->wheel, alarm)) {
        alarms->count--;
        sley__wheel_remove(&alarms->wheel, alarm);
    }
}

void sley__alarm_remove(sley__alarm *alarm, sley_loop *loop)
{
    sley__alarms *alarms = &loop->alarms;
    alarm->ring = NULL;
    if (sley__unlikely(alarms->forgetful)) {
        remove_unless_forgotten(alarms, alarm);
        return;
    }
    alarms->count--;
    if (alarm->deadline < 0)
        sley__list_remove(&alarms->unstamped, &alarm->link);
    else
        sley__wheel_remove(&alarms->wheel, alarm);
}

sley_ns sley__alarms_next(sley__alarms *alarms)
{
    sley__alarms_settle(alarms);
    sley_ns next = sley__wheel_next(&alarms->wheel);
    return next > alarms->rung_at && next < alarms->rest_until ? alarms->rest_until : next;
}

void sley__alarms_ring(sley_loop *loop)
{
    sley__alarms *alarms = &loop->alarms;
    if (alarms->count == 0)
        return;
    sley_ns coarse = sley__clock_coarse(), now = sley__alarms_stamp(alarms);
    size_t most = loop->goal == SLEY__GOAL_POLL ? SIZE_MAX : MOST_IN_A_TICK;
    size_t rung = sley__wheel_ring(&alarms->wheel, loop, now, most);
    alarms->count -= rung;
    alarms->rung_at = now;
    if (rung > DENSE)
        alarms->rest_until = now + REST;
    alarms->calm_until = now + CALM_SPAN;
    alarms->calm_at = sley__wheel_next(&alarms->wheel) >= alarms->calm_until ? coarse : 0;
}
