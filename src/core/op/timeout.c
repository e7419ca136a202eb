/* The wrappers that cancel their child on time: timeout, deadline and shield. */
#include "core/loop/loop.h"
#include "core/op/mistake.h"
#include "core/op/op_info.h"

#include <sley/combine.h>

typedef struct limit {
    sley__wrapper wrapper;
    sley__alarm alarm;
    sley_ns time;
    bool absolute;
    bool timed_out;
} limit;

static void time_is_up(sley__alarm *alarm, sley_loop *loop)
{
    limit *self = sley__container_of(alarm, limit, alarm);
    /* A shield's alarm is set once the shield is cancelled, and a timeout's is cleared then. */
    self->timed_out = !sley__op_cancelled(&self->wrapper.op);
    sley__wrapper_cancel(&self->wrapper.op, loop);
}

static void arm(limit *self, sley_loop *loop)
{
    if (self->time == SLEY_FOREVER)
        return;
    if (self->absolute)
        sley__alarm_set(&self->alarm, loop, self->time, time_is_up);
    else
        sley__alarm_set_after(&self->alarm, loop, self->time, time_is_up);
}

static ssize_t limit_child_ended(sley_op *op, sley_loop *loop, uint32_t index, ssize_t result)
{
    limit *self = (limit *)op;
    (void)index;
    self->wrapper.child = NULL;
    sley__alarm_clear(&self->alarm, loop);
    return result == -ECANCELED && self->timed_out ? -ETIMEDOUT : result;
}

static ssize_t timeout_start(sley_op *op, sley_loop *loop)
{
    limit *self = (limit *)op;
    /* A task runs inside its start, and that time must count, so its alarm is set first. Any other
     * child may end at once, and then needs no alarm. */
    bool arm_first = op->flags & SLEY__OP_HAS_TASK;
    if (arm_first && !sley__op_cancelled(op))
        arm(self, loop);
    ssize_t result = sley__wrapper_start_child(&self->wrapper, loop);
    if (result != SLEY__PENDING)
        sley__alarm_clear(&self->alarm, loop);
    else if (!arm_first && !sley__op_cancelled(op))
        arm(self, loop);
    return result;
}

static void timeout_cancel(sley_op *op, sley_loop *loop)
{
    sley__alarm_clear(&((limit *)op)->alarm, loop);
    sley__wrapper_cancel(op, loop);
}

static void shield_cancel(sley_op *op, sley_loop *loop)
{
    limit *self = (limit *)op;
    if (self->time > 0)
        arm(self, loop);
    else
        sley__wrapper_cancel(op, loop);
}

static ssize_t shield_start(sley_op *op, sley_loop *loop)
{
    limit *self = (limit *)op;
    unsigned flags = op->flags & SLEY__OP_TO_ONLY_CHILD;
    if ((flags & SLEY__OP_DOWNWARD) == SLEY__OP_CANCELLED && self->time > 0) {
        flags &= ~(unsigned)SLEY__OP_CANCELLED;
        arm(self, loop);
    }
    ssize_t result = sley__wrapper_start_with(&self->wrapper, loop, flags);
    if (result != SLEY__PENDING)
        sley__alarm_clear(&self->alarm, loop);
    return result;
}

static void describe(const sley_op *op, sley__op_info *out)
{
    const limit *self = (const limit *)op;
    sley__op_info_add_alarm(out, "due", &self->alarm);
}

static const sley__op_class timeout_class = {.name = "timeout",
                                             .start = timeout_start,
                                             .cancel = timeout_cancel,
                                             .destroy = sley__wrapper_destroy,
                                             .child_ended = limit_child_ended,
                                             .starts_cancelled = true,
                                             .describe = describe};
static const sley__op_class shield_class = {.name = "shield",
                                            .transparent = true,
                                            .start = shield_start,
                                            .cancel = shield_cancel,
                                            .destroy = sley__wrapper_destroy,
                                            .child_ended = limit_child_ended,
                                            .starts_cancelled = true,
                                            .describe = describe};

SLEY__INLINE sley_op *limit_new(const sley__op_class *cls, sley_ns time, bool absolute, sley_op *op)
{
    limit *self = sley__wrapper_new(cls, sizeof *self, op);
    if (self) {
        self->alarm.ring = NULL;
        self->time = time;
        self->absolute = absolute;
        self->timed_out = false;
    }
    return (sley_op *)self;
}

sley_op *sley_timeout(sley_ns after, sley_op *op)
{
    sley__check_duration(after);
    return limit_new(&timeout_class, after, false, op);
}

sley_op *sley_deadline(sley_ns steady, sley_op *op)
{
    return limit_new(&timeout_class, steady, true, op);
}

sley_op *sley_shield(sley_ns grace, sley_op *op)
{
    sley__check_duration(grace);
    op = limit_new(&shield_class, grace, false, op);
    if (op)
        op->flags |= SLEY__OP_RESISTS;
    return op;
}
