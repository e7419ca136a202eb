/* Monitor Objects: a re-entrant lock and its condition. */
#include "sync/mutex.h"

#include <sley/cond.h>
#include <sley/library.h>
#include <sley/monitor.h>

#include <assert.h>

/* The monitor's owner is that of its mutex. */
typedef struct monitor {
    sley_mutex mutex;
    sley_cond cond;
    size_t reentries; /* The owner's to touch. 0 whenever the mutex changes hands. */
} monitor;

static_assert(sizeof(monitor) <= sizeof(sley_monitor), "a monitor fits its public struct");

typedef struct monitor_op {
    sley__wrapper wrapper;
    monitor *monitor;
    size_t reentries; /* That a wait has given up. */
} monitor_op;

static monitor *inside(sley_monitor *m) { return (monitor *)(void *)m; }

static bool owns(const sley__fiber *fiber, monitor *self)
{
    return fiber && fiber == sley__mutex_owner(&self->mutex);
}

static sley_op *monitor_op_new(const sley__op_class *cls, sley_monitor *m, sley_op *child)
{
    monitor_op *self = sley__wrapper_new(cls, sizeof *self, child);
    if (self)
        self->monitor = inside(m);
    return (sley_op *)self;
}

static bool is_awaited(const sley_op *op)
{
    if (!(op->flags & SLEY__OP_AWAITED))
        sley_log("sley_%s has no owner: await it, bare or inside wrappers such as sley_timeout, "
                 "and not in sley_any_of or its kin",
                 op->cls->name);
    return op->flags & SLEY__OP_AWAITED;
}

static ssize_t enter_start(sley_op *op, sley_loop *loop)
{
    monitor *m = ((monitor_op *)op)->monitor;
    if (!is_awaited(op))
        return -EPERM;
    if (!owns(sley__fiber_awaiting(op), m))
        return sley__wrapper_start(op, loop);
    m->reentries++;
    return 0;
}

sley_op *sley_monitor_enter(sley_monitor *m)
{
    static const sley__op_class cls = {.name = "monitor_enter",
                                       .start = enter_start,
                                       .cancel = sley__wrapper_cancel,
                                       .destroy = sley__wrapper_destroy,
                                       .child_ended = sley__wrapper_child_ended};
    return monitor_op_new(&cls, m, sley_mutex_lock(&inside(m)->mutex));
}

void sley_monitor_leave(sley_monitor *m)
{
    monitor *self = inside(m);
    if (!owns(sley__fiber_running(), self))
        sley_log("sley_monitor_leave was not called by the monitor's owner: leave once for each "
                 "enter, from the task or thread that entered");
    else if (self->reentries > 0)
        self->reentries--;
    else
        sley_mutex_unlock(&self->mutex);
}

static ssize_t wait_start(sley_op *op, sley_loop *loop)
{
    monitor_op *self = (monitor_op *)op;
    if (!is_awaited(op))
        return -EPERM;
    if (!owns(sley__fiber_awaiting(op), self->monitor)) {
        sley_log("sley_monitor_wait was started without its lock: enter the monitor first");
        return -EPERM;
    }
    self->reentries = self->monitor->reentries;
    self->monitor->reentries = 0;
    return sley__wrapper_start(op, loop); /* With its lock and not cancelled, it always waits. */
}

static ssize_t wait_child_ended(sley_op *op, sley_loop *loop, uint32_t index, ssize_t result)
{
    monitor_op *self = (monitor_op *)op;
    self->monitor->reentries = self->reentries;
    return sley__wrapper_child_ended(op, loop, index, result);
}

sley_op *sley_monitor_wait(sley_monitor *m)
{
    static const sley__op_class cls = {.name = "monitor_wait",
                                       .start = wait_start,
                                       .cancel = sley__wrapper_cancel,
                                       .destroy = sley__wrapper_destroy,
                                       .child_ended = wait_child_ended};
    return monitor_op_new(&cls, m, sley_cond_wait(&inside(m)->cond, &inside(m)->mutex));
}

void sley_monitor_notify_one(sley_monitor *m) { sley_cond_notify_one(&inside(m)->cond); }
void sley_monitor_notify_all(sley_monitor *m) { sley_cond_notify_all(&inside(m)->cond); }
