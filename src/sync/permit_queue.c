/* Decides who takes next from a mutex, a semaphore or one side of a channel. */
#include "sync/permit_queue.h"

#include "core/op/op_info.h"
#include "platform/host/spin.h"

/* How long an acquirer spins before it joins the queue. */
#define SPIN_LIMIT SLEY_US(10)

static const sley__acquirer_class *class_of(const sley__acquirer *acquirer)
{
    return (const sley__acquirer_class *)acquirer->op.cls;
}

static sley__list *list_of(const sley__acquirer *acquirer)
{
    return acquirer->overtaken ? &acquirer->permits->overtaken : &acquirer->permits->waiters;
}

static void enlist(sley__acquirer *acquirer, bool overtaken)
{
    acquirer->overtaken = overtaken;
    acquirer->listed = true;
    sley__list_push(list_of(acquirer), &acquirer->link);
}

static void unlist(sley__acquirer *acquirer)
{
    acquirer->listed = false;
    sley__list_remove(list_of(acquirer), &acquirer->link);
}

static void retry_when_notified(sley__job *job, sley_loop *loop)
{
    sley__acquirer *acquirer = sley__container_of(job, sley__acquirer, notification);
    sley__permit_queue *permits = acquirer->permits;
    const sley__acquirer_class *cls = class_of(acquirer);
    size_t available = cls->lock(acquirer);
    permits->notified -= acquirer->want;
    if (acquirer->overtaken)
        permits->reserved -= acquirer->want;
    ssize_t result = SLEY__PENDING;
    if (acquirer->withdrawn)
        result = -ECANCELED;
    else if (acquirer->overtaken ||
             sley__permit_queue_has_spare(permits, available, acquirer->want))
        result = cls->take(acquirer);
    else
        enlist(acquirer, true);
    cls->unlock(acquirer);
    if (result != SLEY__PENDING)
        sley__op_end(&acquirer->op, loop, result);
}

ssize_t sley__acquirer_start(sley_op *op, sley_loop *loop)
{
    sley__acquirer *acquirer = (sley__acquirer *)op;
    const sley__acquirer_class *cls = class_of(acquirer);
    ssize_t result = SLEY__PENDING;
    if (sley__permit_queue_admits(acquirer->permits, cls->lock(acquirer), acquirer->want)) {
        result = cls->take(acquirer);
    } else {
        acquirer->loop = loop;
        acquirer->notification.run = retry_when_notified;
        acquirer->withdrawn = false;
        enlist(acquirer, false);
    }
    cls->unlock(acquirer);
    return result;
}

/* Tells whether the loop would spin, with nothing else to do, as soon as `op` waited. */
static bool would_only_spin(const sley_op *op, const sley_loop *loop)
{
    return sley__acquirer_may_spin(loop) && op->flags & SLEY__OP_AWAITED &&
           (loop->task->fiber == &loop->thread_fiber || loop->task->fiber->parked_before) &&
           sley__queue_empty(&loop->tick) && sley__queue_empty(&loop->ready) &&
           sley__queue_empty(&loop->deferred) && sley__list_empty(&loop->tick_hooks);
}

ssize_t sley__acquirer_spin_then_start(sley_op *op, sley_loop *loop,
                                       ssize_t (*attempt)(sley_op *op), sley_ns pause)
{
    if (!would_only_spin(op, loop))
        return sley__acquirer_start(op, loop);
    sley__spinner spinner = sley__spinner_start(SPIN_LIMIT, pause);
    while (sley__inbox_empty(&loop->inbox) && sley__spinner_pause(&spinner)) {
        ssize_t result = attempt(op);
        if (result != -EAGAIN) {
            sley__spin_succeeded(&loop->inbox.spin);
            return result;
        }
    }
    return sley__acquirer_start(op, loop);
}

void sley__acquirer_cancel(sley_op *op, sley_loop *loop)
{
    sley__acquirer *acquirer = (sley__acquirer *)op;
    class_of(acquirer)->lock(acquirer);
    bool listed = acquirer->listed;
    if (listed)
        unlist(acquirer);
    else /* A queued job cannot be taken back, so that job ends the op and notifies the next waiter.
          */
        acquirer->withdrawn = true;
    class_of(acquirer)->unlock(acquirer);
    if (listed)
        sley__op_end(op, loop, -ECANCELED);
}

void sley__acquirer_describe(const sley_op *op, sley__op_info *out)
{
    const sley__acquirer *acquirer = (const sley__acquirer *)op;
    sley__op_info_add(out, "wants %zu from queue %#zx", acquirer->want, (size_t)acquirer->permits);
}

void sley__permit_queue_notify(sley__permit_queue *self, size_t available,
                               sley__queue *notifications)
{
    while (available > self->notified && sley__permit_queue_has_waiters(self)) {
        sley__list *list = sley__list_empty(&self->overtaken) ? &self->waiters : &self->overtaken;
        sley__acquirer *acquirer = sley__container_of(list->first, sley__acquirer, link);
        if (acquirer->want > available - self->notified)
            return;
        unlist(acquirer);
        self->notified += acquirer->want;
        if (acquirer->overtaken)
            self->reserved += acquirer->want;
        sley__queue_push(notifications, &acquirer->notification);
    }
}

void sley__notifications_send(sley__queue *notifications)
{
    for (sley__job *job; (job = sley__queue_pop(notifications));)
        sley__loop_send(sley__container_of(job, sley__acquirer, notification)->loop, job);
}

__attribute__((flatten)) void sley__permit_queue_notify_and_unlock(sley__permit_queue *self,
                                                                   size_t available,
                                                                   sley__lock *lock, uintptr_t bits)
{
    sley__queue notifications = {0};
    sley__permit_queue_notify(self, available, &notifications);
    sley__lock_release(lock, bits);
    sley__notifications_send(&notifications);
}
