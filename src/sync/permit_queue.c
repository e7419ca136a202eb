/* Decides who takes next from a mutex, a semaphore or one side of a channel. */
#include "sync/permit_queue.h"

#include "core/op/op_info.h"
#include "platform/host/spin.h"

#define PERSISTENCE SLEY_US(10)

static const sley__taker_class *class_of(const sley__taker *taker)
{
    return (const sley__taker_class *)taker->op.cls;
}

static sley__list *list_of(const sley__taker *taker)
{
    return taker->lost ? &taker->turnstile->losers : &taker->turnstile->waiters;
}

static void enlist(sley__taker *taker, bool lost)
{
    taker->lost = lost;
    taker->listed = true;
    sley__list_push(list_of(taker), &taker->link);
}

static void unlist(sley__taker *taker)
{
    taker->listed = false;
    sley__list_remove(list_of(taker), &taker->link);
}

static void heed_notice(sley__job *job, sley_loop *loop)
{
    sley__taker *taker = sley__container_of(job, sley__taker, notice);
    sley__turnstile *turnstile = taker->turnstile;
    const sley__taker_class *cls = class_of(taker);
    size_t available = cls->lock(taker);
    turnstile->notified -= taker->want;
    if (taker->lost)
        turnstile->kept -= taker->want;
    ssize_t result = SLEY__PENDING;
    if (taker->withdrawn)
        result = -ECANCELED;
    else if (taker->lost || sley__turnstile_spares(turnstile, available, taker->want))
        result = cls->take(taker);
    else
        enlist(taker, true);
    cls->unlock(taker);
    if (result != SLEY__PENDING)
        sley__op_end(&taker->op, loop, result);
}

ssize_t sley__taker_start(sley_op *op, sley_loop *loop)
{
    sley__taker *taker = (sley__taker *)op;
    const sley__taker_class *cls = class_of(taker);
    ssize_t result = SLEY__PENDING;
    if (sley__turnstile_admits(taker->turnstile, cls->lock(taker), taker->want)) {
        result = cls->take(taker);
    } else {
        taker->loop = loop;
        taker->notice.run = heed_notice;
        taker->withdrawn = false;
        enlist(taker, false);
    }
    cls->unlock(taker);
    return result;
}

/* Tells whether the loop would spin, with nothing else to do, as soon as `op` waited. */
static bool would_only_spin(const sley_op *op, const sley_loop *loop)
{
    return sley__taker_may_persist(loop) && op->flags & SLEY__OP_AWAITED &&
           (loop->task->fiber == &loop->thread_fiber || loop->task->fiber->parked_before) &&
           sley__queue_empty(&loop->tick) && sley__queue_empty(&loop->ready) &&
           sley__queue_empty(&loop->deferred) && sley__list_empty(&loop->chores) &&
           sley__inbox_empty(&loop->inbox);
}

ssize_t sley__taker_persist(sley_op *op, sley_loop *loop, ssize_t (*attempt)(sley_op *op),
                            sley_ns pause)
{
    for (sley_ns spent = 0; spent < PERSISTENCE && would_only_spin(op, loop); spent += pause) {
        sley__spin_for(pause);
        ssize_t result = attempt(op);
        if (result != -EAGAIN) {
            sley__spin_paid(&loop->inbox.spin);
            return result;
        }
    }
    return sley__taker_start(op, loop);
}

void sley__taker_cancel(sley_op *op, sley_loop *loop)
{
    sley__taker *taker = (sley__taker *)op;
    class_of(taker)->lock(taker);
    bool listed = taker->listed;
    if (listed)
        unlist(taker);
    else /* A queued job cannot be taken back, so that job ends the op and passes the notice on. */
        taker->withdrawn = true;
    class_of(taker)->unlock(taker);
    if (listed)
        sley__op_end(op, loop, -ECANCELED);
}

void sley__taker_describe(const sley_op *op, sley__portrait *out)
{
    const sley__taker *taker = (const sley__taker *)op;
    sley__portrait_add(out, "wants %zu from queue %p", taker->want, (void *)taker->turnstile);
}

void sley__turnstile_notify(sley__turnstile *self, size_t available, sley__queue *notices)
{
    while (available > self->notified && sley__turnstile_has_queue(self)) {
        sley__list *list = sley__list_empty(&self->losers) ? &self->waiters : &self->losers;
        sley__taker *taker = sley__container_of(list->first, sley__taker, link);
        if (taker->want > available - self->notified)
            return;
        unlist(taker);
        self->notified += taker->want;
        if (taker->lost)
            self->kept += taker->want;
        sley__queue_push(notices, &taker->notice);
    }
}

void sley__notices_send(sley__queue *notices)
{
    for (sley__job *job; (job = sley__queue_pop(notices));)
        sley__loop_send(sley__container_of(job, sley__taker, notice)->loop, job);
}

__attribute__((flatten)) void sley__turnstile_notify_and_unlock(sley__turnstile *self,
                                                                size_t available, sley__lock *lock,
                                                                uintptr_t bits)
{
    sley__queue notices = {0};
    sley__turnstile_notify(self, available, &notices);
    sley__lock_release(lock, bits);
    sley__notices_send(&notices);
}
