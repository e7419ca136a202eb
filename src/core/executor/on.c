/* Runs an op on another executor, inside the caller's scope. */
#include "core/loop/turn.h"
#include "core/op/op_info.h"
#include "platform/host/lock.h"

#include <sley/combine.h>

#include <assert.h>

typedef enum side { HOME, AWAY } side;

/* What home has to tell the other side. */
enum {
    ARRIVING = 1,
    WITHDRAWN = 2, /* Taken back before it arrived. */
    CANCEL_BODY = 4,
    CANCEL_MEMBERS = 8,
    WAIT_OVER = 16,
};

/* What home is told. */
enum {
    RELAYED = 1, /* The caller's scope is to be cancelled. */
    WAITING = 2, /* For the rest of the caller's scope. */
    BODY_ENDED = 4,
    ALL_ENDED = 8,
};

/* What the stand-in for the caller's scope takes over from it. */
typedef struct heritage {
    uint8_t body_flags;
    bool cancelled, fail_fast, closed_to_wait;
    sley__reach reach;
} heritage;

/* At home, `near` ends with the op that crossed over. What that op starts belongs to the caller's
 * scope and may go on longer: `far` stands in for the scope there, and `bridge` for `far` here.
 *
 * Each side keeps to cache lines of its own, and only the one between them goes to and fro. */
typedef struct crossing {
    sley__wrapper near;
    sley_op bridge;
    sley__remote_wait remote_wait;
    sley_executor *ex;
    bool near_ended, withdrawn;
    atomic_bool one_left; /* After a withdrawal: of the job that is still queued, and the bridge. */

    sley__lock lock;
    sley__job jobs[2]; /* For each side. It is queued while that side has news. */
    sley_loop *home;
    union {
        sley_op *body;
        ssize_t result;
    };
    uint8_t news[2];
    bool far_ended;
    heritage heritage;

    sley__scope far;
    sley_loop *away;
    ssize_t failure;
    sley_ns cancel_at;
    bool waiting;
} crossing;

/* Records of whole cache lines begin on one. */
enum {
    CROSSING_SIZE = (sizeof(crossing) + SLEY__CACHE_LINE - 1) / SLEY__CACHE_LINE * SLEY__CACHE_LINE
};

static_assert(offsetof(crossing, lock) / SLEY__CACHE_LINE ==
                  (offsetof(crossing, far) - 1) / SLEY__CACHE_LINE,
              "what both sides use lies in one cache line");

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
static void tell_and_unlock(crossing *self, side to, unsigned news)
{
    bool send = !self->news[to];
    self->news[to] |= (uint8_t)news;
    sley__lock_release(&self->lock, 0);
    if (send)
        sley__loop_send(to == HOME ? self->home : self->away, &self->jobs[to]);
}

static unsigned take_news(crossing *self, side of)
{
    unsigned news = self->news[of];
    self->news[of] = 0;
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
        tell_and_unlock(self, HOME, BODY_ENDED);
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
    tell_and_unlock(self, HOME, RELAYED);
    /* What home is going to ask for is done now, so that the caller sees its own call. */
    if (deadline == 0 && far->reach == SLEY__REACH_ALL)
        sley__op_cancel(&far->branch.op, self->away);
    else if (deadline == 0 && far->reach == SLEY__REACH_MEMBERS && !far->cancelled)
        sley__scope_cancel_members(far, self->away);
}

/* The waits here cannot be cancelled, so `far` lasts until the answer comes. */
static void far_drained(sley__scope *far)
{
    crossing *self = of_far(far);
    if (!self->waiting) {
        self->waiting = true;
        sley__lock_acquire(&self->lock);
        tell_and_unlock(self, HOME, WAITING);
    }
}

static void far_describe(const sley_op *op, sley__op_info *out)
{
    const crossing *self = of_far((sley_op *)op);
    out->home = self->home;
    out->home_body = &self->near.op;
    out->home_members = &self->bridge;
    sley__op_info_add(out, "crossing %p", (const void *)self);
}

static ssize_t far_start(sley_op *op, sley_loop *loop)
{
    crossing *self = of_far(op);
    self->far.strand = sley__scope_of(op)->strand;
    self->far.cancelled |= sley__op_cancelled(op);
    unsigned flags =
        self->heritage.body_flags | (op->flags & (SLEY__OP_CANCELLED | SLEY__OP_WATCHED));
    return sley__scope_start_body(&self->far, loop, flags);
}

static void far_destroy(sley_op *op)
{
    crossing *self = of_far(op);
    sley__lock_acquire(&self->lock);
    self->far_ended = true;
    if (self->news[AWAY]) { /* Home frees the record, so that job must run first. */
        self->away->reserved++;
        sley__lock_release(&self->lock, 0);
    } else {
        tell_and_unlock(self, HOME, BODY_ENDED | ALL_ENDED);
    }
}

static void hear_away(sley__job *job, sley_loop *loop)
{
    crossing *self = sley__container_of(job, crossing, jobs[AWAY]);
    sley__lock_acquire(&self->lock);
    unsigned news = take_news(self, AWAY);
    if (self->far_ended) {
        loop->reserved--;
        tell_and_unlock(self, HOME, BODY_ENDED | ALL_ENDED);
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

static void make_far(crossing *self, unsigned news)
{
    static const sley__scope_kind kind = {
        .body_ended = far_body_ended, .relay = far_relay, .drained = far_drained};
    static const sley__op_class cls = {.name = "from another executor",
                                       .start = far_start,
                                       .cancel = sley__scope_cancel,
                                       .destroy = far_destroy,
                                       .child_ended = sley__scope_child_ended,
                                       .starts_cancelled = true,
                                       .describe = far_describe};
    self->far.branch.op = (sley_op){.cls = &cls};
    sley__scope_init(&self->far, &kind, self->body);
    self->far.cancelled = self->heritage.cancelled || news & CANCEL_MEMBERS;
    self->far.fail_fast = self->heritage.fail_fast;
    self->far.closed_to_wait = self->heritage.closed_to_wait;
    self->far.reach = self->heritage.reach;
    if (news & CANCEL_BODY)
        self->heritage.body_flags |= SLEY__OP_CANCELLED;
    self->failure = 0;
    self->cancel_at = SLEY_FOREVER;
    self->waiting = false;
}

static void arrive(sley__job *job, sley_loop *loop)
{
    crossing *self = sley__container_of(job, crossing, jobs[AWAY]);
    sley__lock_acquire(&self->lock);
    if (self->news[AWAY] & WITHDRAWN) { /* The news stays, so the job is never sent again. */
        sley__lock_release(&self->lock, 0);
        leave_withdrawn(self);
        return;
    }
    self->away = loop;
    self->jobs[AWAY].run = hear_away;
    unsigned news = take_news(self, AWAY);
    sley__lock_release(&self->lock, 0);
    make_far(self, news);
    sley__turn_enter(loop, NULL);
    sley__scope_adopt(sley__loop_scope(loop), loop, &self->far.branch.op);
}

/* ---- At home ---- */

static void hear_at_home(sley__job *job, sley_loop *loop)
{
    crossing *self = sley__container_of(job, crossing, jobs[HOME]);
    sley__lock_acquire(&self->lock);
    unsigned news = take_news(self, HOME);
    sley_ns cancel_at = news & RELAYED ? self->cancel_at : 0;
    ssize_t failure = news & RELAYED ? self->failure : 0;
    sley__lock_release(&self->lock, 0);
    if (news & RELAYED)
        sley__scope_cancel_at((sley__scope *)self->bridge.parent, loop, cancel_at, failure);
    if (news & WAITING)
        sley__scope_add_remote_wait((sley__scope *)self->bridge.parent, loop, &self->remote_wait);
    if (news & BODY_ENDED && !self->near_ended)
        sley__op_end(&self->near.op, loop, self->result);
    if (news & ALL_ENDED)
        sley__op_end(&self->bridge, loop, 0);
}

static void tell_away_and_unlock(crossing *self, unsigned news)
{
    if (self->far_ended)
        sley__lock_release(&self->lock, 0);
    else
        tell_and_unlock(self, AWAY, news);
}

static void tell_away(crossing *self, unsigned news)
{
    sley__lock_acquire(&self->lock);
    tell_away_and_unlock(self, news);
}

static void end_remote_wait(sley__remote_wait *remote_wait)
{
    tell_away(sley__container_of(remote_wait, crossing, remote_wait), WAIT_OVER);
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
    static const sley__op_class bridge_class = {.name = "on another executor",
                                                .start = sley__op_stay_pending,
                                                .cancel = bridge_cancel,
                                                .destroy = bridge_destroy,
                                                .starts_cancelled = true};
    crossing *self = (crossing *)op;
    if (sley__op_cancelled(op) && can_withdraw(self))
        return -ECANCELED;
    sley__scope *scope = sley__scope_of(op);

    self->remote_wait.end = end_remote_wait;
    self->near_ended = self->withdrawn = self->far_ended = false;
    atomic_init(&self->one_left, false);
    atomic_init(&self->lock, 0);
    self->jobs[HOME].run = hear_at_home;
    self->jobs[AWAY].run = arrive;
    self->news[HOME] = 0;
    self->news[AWAY] = ARRIVING;
    self->home = loop;
    self->body = self->near.child;
    self->heritage = (heritage){.body_flags = op->flags & SLEY__OP_DOWNWARD,
                                .cancelled = scope->cancelled,
                                .fail_fast = scope->fail_fast,
                                .closed_to_wait = !sley__scope_in_body(op),
                                .reach = sley__scope_reach(op)};

    int error = sley__executor_submit(self->ex, &self->jobs[AWAY], "sley_on");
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
    self->withdrawn = self->news[AWAY] & ARRIVING && can_withdraw(self);
    tell_away_and_unlock(self, self->withdrawn ? WITHDRAWN : CANCEL_BODY);
    if (!self->withdrawn)
        return;
    sley_discard(self->body);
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

static void near_describe(const sley_op *op, sley__op_info *out)
{
    sley__op_info_add(out, "crossing %p", (const void *)op);
}

sley_op *sley_on(sley_executor *ex, sley_op *op)
{
    static const sley__op_class cls = {.name = "on",
                                       .start = near_start,
                                       .cancel = near_cancel,
                                       .destroy = near_destroy,
                                       .starts_cancelled = true,
                                       .describe = near_describe};
    crossing *self = sley__wrapper_new(&cls, CROSSING_SIZE, op);
    if (self)
        self->ex = ex;
    return (sley_op *)self;
}
