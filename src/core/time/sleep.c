/* The ops that wait for a time. */
#include "core/loop/loop.h"
#include "core/op/mistake.h"
#include "core/op/op_info.h"
#include "core/time/wall.h"

#include <sley/time.h>

typedef struct sleep_op {
    sley_op op;
    sley__alarm alarm;
    sley_ns time;
} sleep_op;

static void wake_up(sley__alarm *alarm, sley_loop *loop)
{
    sley__op_end(&sley__container_of(alarm, sleep_op, alarm)->op, loop, 0);
}

static ssize_t start_for(sley_op *op, sley_loop *loop)
{
    sleep_op *self = (sleep_op *)op;
    sley__alarm_set_after(&self->alarm, loop, self->time, wake_up);
    return SLEY__PENDING;
}

static ssize_t start_until(sley_op *op, sley_loop *loop)
{
    sleep_op *self = (sleep_op *)op;
    if (sley__op_leads_race(op) && self->time <= sley__clock_steady())
        return 0;
    sley__alarm_set(&self->alarm, loop, self->time, wake_up);
    return SLEY__PENDING;
}

static ssize_t start_until_wall(sley_op *op, sley_loop *loop)
{
    sleep_op *self = (sleep_op *)op;
    if (sley__op_leads_race(op) && self->time <= sley__clock_wall())
        return 0;
    int error = sley__wall_set(&self->alarm, loop, self->time, wake_up);
    return error ? error : SLEY__PENDING;
}

static void cancel_steady(sley_op *op, sley_loop *loop)
{
    sley__alarm_remove(&((sleep_op *)op)->alarm, loop);
    sley__op_end(op, loop, -ECANCELED);
}

static void cancel_wall(sley_op *op, sley_loop *loop)
{
    sley__wall_remove(&((sleep_op *)op)->alarm, loop);
    sley__op_end(op, loop, -ECANCELED);
}

static void describe(const sley_op *op, sley__op_info *out)
{
    sley__op_info_add_alarm(out, "due", &((const sleep_op *)op)->alarm);
}

static void describe_wall(const sley_op *op, sley__op_info *out)
{
    sley_ns left = sley__ns_add(((const sleep_op *)op)->time, -sley_wall_now());
    sley__op_info_add_time(out, "due", left);
}

SLEY__INLINE sley_op *sleep_new(const sley__op_class *cls, sley_ns time)
{
    sleep_op *self = sley__op_new(cls, sizeof *self);
    if (self)
        self->time = time;
    return (sley_op *)self;
}

sley_op *sley_sleep(sley_ns duration)
{
    static const sley__op_class cls = {
        .name = "sleep", .start = start_for, .cancel = cancel_steady, .describe = describe};
    sley__check_duration(duration);
    return duration > 0 ? sleep_new(&cls, duration) : sley_yield();
}

sley_op *sley_sleep_until(sley_ns steady)
{
    static const sley__op_class cls = {
        .name = "sleep_until", .start = start_until, .cancel = cancel_steady, .describe = describe};
    return sleep_new(&cls, steady);
}

sley_op *sley_sleep_until_wall(sley_ns utc)
{
    static const sley__op_class cls = {.name = "sleep_until_wall",
                                       .start = start_until_wall,
                                       .cancel = cancel_wall,
                                       .describe = describe_wall};
    return sleep_new(&cls, utc);
}
