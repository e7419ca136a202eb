/* Runs an op on another executor, inside the caller's scope. */
#include "core/loop.h"
#include "core/portrait.h"
#include "os/lock.h"

#include <sley/combine.h>

/* What one side has to tell the other. */
enum {
    CANCEL_BODY = 1,
    CANCEL_MEMBERS = 2,
    RELAYED = 4, /* The caller's scope is to be cancelled. */
    BODY_ENDED = 8,
    ALL_ENDED = 16,
    WAITING = 32, /* For the rest of the caller's scope. */
    WAIT_OVER = 64,
};

/* News gathers while the job that carries it is queued. */
typedef struct mailbox {
    sley__job job;
    sley_loop *loop;
    unsigned news;
    bool queued;
} mailbox;

/* At home, `near` ends with the op that crossed over. What that op starts belongs to the caller's
 * scope and may go on longer: `far` stands in for the scope there, and `bridge` for `far` here. */
typedef struct crossing {
    sley__wrapper near;
    sley_executor *ex;
    sley_op bridge;
    sley__vigil vigil;
    bool near_ended;

    sley__scope far;
    unsigned body_flags;
    bool waiting;

    sley__lock lock;
    mailbox home, away;
    ssize_t result, failure;
    sley_ns cancel_at;
    bool far_ended;
    bool withdrawn;       /* Taken back before it arrived; its job is still queued. */
    atomic_bool one_left; /* Of that job and the bridge. */
} crossing;

/* Tells whether the op that is to cross would do nothing if it began cancelled. */
static bool can_withdraw(const crossing *self)
{
    return !(self->near.op.flags & (SLEY__OP_HAS_TASK | SLEY__OP_HAS_HANDLER | SLEY__OP_RESISTS));
}

static void leave_withdrawn(crossing *self)
{
    if (atomic_exchange(&self->one_left, true))
        sley__op_free(&self->near.op);
}

/* Unlocks. The side that is told cannot go away while its job is queued. */
static void tell_and_unlock(crossing *self, mailbox *box, unsigned news)
{
    bool send = !box->queued;
    box->news |= news;
    box->queued = true;
    sley__lock_release(&self->lock, 0);
    if (send)
        sley__loop_send(box->loop, &box->job);
}

static unsigned take_news(mailbox *box)
{
    unsigned news = box->news;
    box->news = 0;
    box->queued = false;
    return news;
}

/* ---- Away ---- */

static crossing *of_far(void *far) { return sley__container_of(far, crossing, far); }

static void far_body_ended(sley__scope *far, ssize_t result)
{
    crossing *self = of_far(far);
    self->result = result;
    if (far->members > 0) { /* Otherwise the end of all says it. */
        sley__lock_acquire(&self->lock);
        tell_and_unlock(self, &self->home, BODY_ENDED);
    }
}

static void far_relay(sley__scope *far, sley_ns deadline, ssize_t failure)
{
    crossing *self = of_far(far);
    sley__lock_acquire(&self->lock);
    if (deadline < self->cancel_at)
        self->cancel_at = deadline;
    if (!self->failure)
        self->failure = failure;
    tell_and_unlock(self, &self->home, RELAYED);
    /* What home is going to ask for is done now, so that the caller sees its own call. */
    if (deadline == 0 && far->reach == SLEY__REACH_ALL)
        sley__op_cancel(&far->branch.op, self->away.loop);
    else if (deadline == 0 && far->reach == SLEY__REACH_MEMBERS && !far->cancelled)
        sley__scope_cancel_members(far, self->away.loop);
}

/* The waits here cannot be cancelled, so `far` lasts until the answer comes. */
static void far_drained(sley__scope *far)
{
    crossing *self = of_far(far);
    if (!self->waiting) {
        self->waiting = true;
        sley__lock_acquire(&self->lock);
        tell_and_unlock(self, &self->home, WAITING);
    }
}

static void far_describe(const sley_op *op, sley__portrait *out)
{
    out->may_cancel = true; /* Whatever lies above it at home may. */
    sley__portrait_add(out, "crossing %p", (void *)of_far((sley_op *)op));
}

static ssize_t far_start(sley_op *op, sley_loop *loop)
{
    crossing *self = of_far(op);
    self->far.strand = sley__scope_of(op)->strand;
    self->far.cancelled |= sley__op_cancelled(op);
    unsigned flags = self->body_flags | (op->flags & (SLEY__OP_CANCELLED | SLEY__OP_WATCHED));
    return sley__scope_start_body(&self->far, loop, flags);
}

static void far_destroy(sley_op *op)
{
    crossing *self = of_far(op);
    sley__lock_acquire(&self->lock);
    self->far_ended = true;
    if (self->away.queued) { /* Home frees the record, so that job must run first. */
        self->away.loop->reserved++;
        sley__lock_release(&self->lock, 0);
    } else {
        tell_and_unlock(self, &self->home, BODY_ENDED | ALL_ENDED);
    }
}

static void hear_away(sley__job *job, sley_loop *loop)
{
    crossing *self = sley__container_of(job, crossing, away.job);
    sley__lock_acquire(&self->lock);
    unsigned news = take_news(&self->away);
    if (self->far_ended) {
        loop->reserved--;
        tell_and_unlock(self, &self->home, BODY_ENDED | ALL_ENDED);
        return;
    }
    sley__lock_release(&self->lock, 0);
    /* Cancels come first: while a wait is pending, they cannot end `far` and free the record. */
    if (news & CANCEL_BODY && news & CANCEL_MEMBERS)
        sley__op_cancel(&self->far.branch.op, loop);
    else if (news & CANCEL_MEMBERS)
        sley__scope_cancel_members(&self->far, loop);
    else if (news & CANCEL_BODY && self->far.body)
        sley__op_cancel(self->far.body, loop);
    if (news & WAIT_OVER) {
        self->waiting = false;
        sley__scope_end_waits(&self->far, loop);
    }
}

static void arrive(sley__job *job, sley_loop *loop)
{
    crossing *self = sley__container_of(job, crossing, away.job);
    sley__lock_acquire(&self->lock);
    if (self->withdrawn) {
        sley__lock_release(&self->lock, 0);
        leave_withdrawn(self);
        return;
    }
    self->away.loop = loop;
    self->away.job.run = hear_away;
    unsigned news = take_news(&self->away);
    sley__lock_release(&self->lock, 0);
    if (news & CANCEL_BODY)
        self->body_flags |= SLEY__OP_CANCELLED;
    self->far.cancelled |= news & CANCEL_MEMBERS;
    loop->turns++;
    sley__scope_adopt(sley__loop_scope(loop), loop, &self->far.branch.op);
}

/* ---- At home ---- */

static void hear_at_home(sley__job *job, sley_loop *loop)
{
    crossing *self = sley__container_of(job, crossing, home.job);
    sley__lock_acquire(&self->lock);
    unsigned news = take_news(&self->home);
    sley_ns cancel_at = self->cancel_at;
    ssize_t failure = self->failure;
    sley__lock_release(&self->lock, 0);
    if (news & RELAYED)
        sley__scope_cancel_at((sley__scope *)self->bridge.parent, loop, cancel_at, failure);
    if (news & WAITING)
        sley__scope_keep_vigil((sley__scope *)self->bridge.parent, loop, &self->vigil);
    if (news & BODY_ENDED && !self->near_ended)
        sley__op_end(&self->near.op, loop, self->result);
    if (news & ALL_ENDED)
        sley__op_end(&self->bridge, loop, 0);
}

static void tell_away(crossing *self, unsigned news)
{
    sley__lock_acquire(&self->lock);
    if (self->far_ended)
        sley__lock_release(&self->lock, 0);
    else
        tell_and_unlock(self, &self->away, news);
}

static void end_vigil(sley__vigil *vigil)
{
    tell_away(sley__container_of(vigil, crossing, vigil), WAIT_OVER);
}

static void bridge_cancel(sley_op *op, sley_loop *loop)
{
    (void)loop;
    tell_away(sley__container_of(op, crossing, bridge), CANCEL_MEMBERS);
}

static void bridge_destroy(sley_op *op)
{
    crossing *self = sley__container_of(op, crossing, bridge);
    if (self->withdrawn)
        leave_withdrawn(self);
    else
        sley__op_free(&self->near.op);
}

static ssize_t near_start(sley_op *op, sley_loop *loop)
{
    static const sley__scope_kind far_kind = {
        .body_ended = far_body_ended, .relay = far_relay, .drained = far_drained};
    static const sley__op_class far_class = {
        "from another executor", far_start, sley__scope_cancel, far_destroy,
        sley__scope_child_ended, true,      far_describe};
    static const sley__op_class bridge_class = {"on another executor",
                                                sley__op_stay_pending,
                                                bridge_cancel,
                                                bridge_destroy,
                                                NULL,
                                                true,
                                                NULL};
    crossing *self = (crossing *)op;
    if (sley__op_cancelled(op) && can_withdraw(self))
        return -ECANCELED;
    sley__scope *scope = sley__scope_of(op);

    self->far.branch.op = (sley_op){.cls = &far_class};
    sley__scope_init(&self->far, &far_kind, self->near.child);
    self->far.cancelled = scope->cancelled;
    self->far.fail_fast = scope->fail_fast;
    self->far.closed_to_wait = !sley__scope_in_body(op);
    self->far.reach = sley__scope_reach(op);
    self->vigil.end = end_vigil;
    self->body_flags = op->flags & SLEY__OP_DOWNWARD;
    atomic_init(&self->lock, 0);
    self->home = (mailbox){.job.run = hear_at_home, .loop = loop};
    self->away = (mailbox){.job.run = arrive, .queued = true};
    self->failure = 0;
    self->cancel_at = SLEY_FOREVER;
    self->far_ended = self->near_ended = self->waiting = self->withdrawn = false;
    atomic_init(&self->one_left, false);

    int error = sley__executor_submit(self->ex, &self->away.job, "sley_on");
    if (error)
        return op->flags & SLEY__OP_SKIPPED ? -ECANCELED : error;
    self->near.child = NULL;
    self->bridge = (sley_op){.cls = &bridge_class};
    return sley__scope_adopt(scope, loop, &self->bridge);
}

static void near_cancel(sley_op *op, sley_loop *loop)
{
    crossing *self = (crossing *)op;
    sley__lock_acquire(&self->lock);
    if (!self->away.loop && can_withdraw(self))
        self->withdrawn = true;
    sley__lock_release(&self->lock, 0);
    if (!self->withdrawn) {
        tell_away(self, CANCEL_BODY);
        return;
    }
    sley_discard(self->far.body);
    sley__op_end(op, loop, -ECANCELED);
    sley__op_end(&self->bridge, loop, 0);
}

static void near_destroy(sley_op *op)
{
    crossing *self = (crossing *)op;
    if (self->near.child)
        sley__wrapper_destroy(op);
    else
        self->near_ended = true; /* The bridge ends later, and frees the record. */
}

static void near_describe(const sley_op *op, sley__portrait *out)
{
    sley__portrait_add(out, "crossing %p", (const void *)op);
}

sley_op *sley_on(sley_executor *ex, sley_op *op)
{
    static const sley__op_class cls = {"on", near_start, near_cancel,  near_destroy,
                                       NULL, true,       near_describe};
    crossing *self = sley__wrapper_new(&cls, sizeof *self, op);
    if (self)
        self->ex = ex;
    return (sley_op *)self;
}
