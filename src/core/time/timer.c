/* Timers: an expiry that waits share, and that can be moved. */
#include "core/loop/loop.h"
#include "core/op/mistake.h"
#include "core/op/op_info.h"
#include "core/time/wall.h"

#include <sley/library.h>
#include <sley/time.h>

#include <assert.h>

/* `alarm.deadline` always holds the expiry. The alarm is set only while there are waits. */
typedef struct timer {
    sley__alarm alarm;
    sley__list waits;
    /* The loop of the waits, or NULL. It is atomic only so that use from another thread can be
     * detected without a data race, and all accesses are relaxed. */
    _Atomic(sley_loop *) loop;
    bool on_wall;
} timer;

static_assert(sizeof(timer) <= sizeof(sley_timer), "a timer fits its public struct");

typedef struct wait_op {
    sley_op op;
    sley__link link;
    timer *timer; /* NULL once `result` is latched. */
    union {
        sley_ns period; /* 0 for a plain wait. */
        ssize_t result;
    };
} wait_op;

static timer *inside(sley_timer *t) { return (timer *)(void *)t; }
static wait_op *wait_at(sley__link *link) { return sley__container_of(link, wait_op, link); }

static sley_loop *loop_of(const timer *t)
{
    return atomic_load_explicit(&t->loop, memory_order_relaxed);
}

static void set_loop(timer *t, sley_loop *loop)
{
    atomic_store_explicit(&t->loop, loop, memory_order_relaxed);
}

static bool used_elsewhere(const timer *t)
{
    sley_loop *loop = loop_of(t);
    if (sley__likely(loop == sley__tls.loop || !loop))
        return false;
    sley_log("a timer was used while another thread waits on it: sley_post the call to that loop");
    return true;
}

static void disarm(timer *t, sley_loop *loop)
{
    if (t->on_wall)
        sley__wall_remove(&t->alarm, loop);
    else
        sley__alarm_remove(&t->alarm, loop);
    set_loop(t, NULL);
}

/* Fixes a wait's result before any wait ends, since ending one may cancel the others. */
static void latch(wait_op *wait, ssize_t result)
{
    wait->timer = NULL;
    wait->result = result;
}

/* Callers do this last, because the timer may be freed as soon as a wait has ended. */
static size_t end_latched(sley__list waits, sley_loop *loop)
{
    size_t count = 0;
    for (sley__link *link; (link = sley__list_pop(&waits)); count++)
        sley__op_end(&wait_at(link)->op, loop, wait_at(link)->result);
    return count;
}

static sley_ns now_for(const timer *t)
{
    return t->on_wall ? sley__clock_wall() : sley__clock_steady();
}

/* Moves the expiry on by whole periods, and gives how far the old expiry is in the past. */
static sley_ns advance(timer *t, sley_ns period)
{
    sley_ns late = now_for(t) - t->alarm.deadline;
    late = late > 0 ? late : 0;
    t->alarm.deadline = sley__ns_add(t->alarm.deadline + late - late % period, period);
    return late;
}

/* The oldest wait that has a period moves the expiry. */
static void expire(sley__alarm *alarm, sley_loop *loop)
{
    timer *t = sley__container_of(alarm, timer, alarm);
    sley__list waits = sley__list_take(&t->waits);
    sley_ns late = -1;
    sley__list_for_each (link, &waits) {
        sley_ns period = wait_at(link)->period;
        if (period && late < 0)
            late = advance(t, period);
        latch(wait_at(link), period ? late / period + 1 : 0);
    }
    set_loop(t, NULL);
    end_latched(waits, loop);
}

static ssize_t wait_start(sley_op *op, sley_loop *loop)
{
    wait_op *self = (wait_op *)op;
    timer *t = self->timer;
    if (used_elsewhere(t))
        return -EXDEV;
    if (sley__op_leads_race(op) && t->alarm.deadline <= now_for(t)) {
        if (!self->period)
            return 0;
        /* A tick moves the expiry, so older waits that share it have to end first. */
        if (sley__list_empty(&t->waits))
            return advance(t, self->period) / self->period + 1;
    }
    if (sley__list_empty(&t->waits)) {
        int error = 0;
        if (t->on_wall)
            error = sley__wall_set(&t->alarm, loop, t->alarm.deadline, expire);
        else
            sley__alarm_set(&t->alarm, loop, t->alarm.deadline, expire);
        if (error)
            return error;
        set_loop(t, loop);
    }
    sley__list_push(&t->waits, &self->link);
    return SLEY__PENDING;
}

static void wait_cancel(sley_op *op, sley_loop *loop)
{
    wait_op *self = (wait_op *)op;
    timer *t = self->timer;
    if (!t)
        return;
    sley__list_remove(&t->waits, &self->link);
    if (sley__list_empty(&t->waits))
        disarm(t, loop);
    sley__op_end(op, loop, -ECANCELED);
}

static void describe(const sley_op *op, sley__op_info *out)
{
    const timer *t = ((const wait_op *)op)->timer;
    if (t)
        sley__op_info_add_time(out, "due", sley__ns_add(t->alarm.deadline, -now_for(t)));
}

static sley_op *wait_new(sley_timer *t, sley_ns period)
{
    static const sley__op_class cls = {
        .name = "timer_wait", .start = wait_start, .cancel = wait_cancel, .describe = describe};
    wait_op *self = sley__op_new(&cls, sizeof *self);
    if (self) {
        self->timer = inside(t);
        self->period = period;
    }
    return (sley_op *)self;
}

sley_op *sley_timer_wait(sley_timer *t) { return wait_new(t, 0); }

sley_op *sley_timer_tick(sley_timer *t, sley_ns period)
{
    sley__check_duration(period);
    return period > 0 ? wait_new(t, period) : sley__op_ready(-EINVAL);
}

static size_t set_expiry(timer *t, sley_ns expiry, bool on_wall)
{
    if (used_elsewhere(t))
        return 0;
    sley__list waits = sley__list_take(&t->waits);
    if (!sley__list_empty(&waits))
        disarm(t, sley__tls.loop);
    sley__list_for_each (link, &waits)
        latch(wait_at(link), -ECANCELED);
    t->alarm.deadline = expiry > 0 ? expiry : 0;
    t->on_wall = on_wall;
    return end_latched(waits, sley__tls.loop);
}

size_t sley_timer_expires_after(sley_timer *t, sley_ns duration)
{
    sley__check_duration(duration);
    return set_expiry(inside(t), sley__ns_add(sley_now(), duration), false);
}

size_t sley_timer_expires_at(sley_timer *t, sley_ns steady)
{
    return set_expiry(inside(t), steady, false);
}

size_t sley_timer_expires_at_wall(sley_timer *t, sley_ns utc)
{
    return set_expiry(inside(t), utc, true);
}

size_t sley_timer_cancel(sley_timer *t)
{
    timer *self = inside(t);
    return used_elsewhere(self) ? 0 : set_expiry(self, self->alarm.deadline, self->on_wall);
}

size_t sley_timer_cancel_one(sley_timer *t)
{
    timer *self = inside(t);
    if (used_elsewhere(self) || sley__list_empty(&self->waits))
        return 0;
    wait_cancel(&wait_at(self->waits.first)->op, sley__tls.loop);
    return 1;
}

void sley_timer_move(sley_timer *t, sley_ns when)
{
    timer *self = inside(t);
    if (used_elsewhere(self))
        return;
    when = when > 0 ? when : 0;
    if (!sley__alarm_is_set(&self->alarm)) {
        self->alarm.deadline = when;
    } else if (self->on_wall) {
        sley__wall_move(&self->alarm, sley__tls.loop, when);
    } else {
        sley__alarm_remove(&self->alarm, sley__tls.loop);
        sley__alarm_set(&self->alarm, sley__tls.loop, when, expire);
    }
}

sley_ns sley_timer_expiry(const sley_timer *t)
{
    return ((const timer *)(const void *)t)->alarm.deadline;
}
