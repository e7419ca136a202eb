/* Runs an op on another executor, inside the caller's scope. */
#include "core/loop/turn.h"
#include "core/op/op_info.h"
#include "platform/host/lock.h"

#include <sley/combine.h>

#include <assert.h>

typedef enum side { CALLER, REMOTE } side;

/* Messages to the remote side. */
enum {
    ARRIVING = 1,
    WITHDRAWN = 2, /* The caller has taken the op back before it arrived. */
    CANCEL_BODY = 4,
    CANCEL_MEMBERS = 8,
    WAIT_OVER = 16,
};

/* Messages to the caller's side. */
enum {
    RELAYED = 1, /* The caller's scope is to be cancelled. */
    WAITING = 2, /* A remote sley_scope_wait() waits for the members of the caller's scope. */
    BODY_ENDED = 4,
    ALL_ENDED = 8,
    MEMBER_FAILED = 16, /* With ALL_ENDED: the remote scope has a `failure`. */
};

/* What the remote scope copies from the caller's scope. */
typedef struct inherited {
    uint8_t body_flags;
    bool cancelled : 1, fail_fast : 1, closed_to_wait : 1, has_context : 1;
    sley__reach reach;
} inherited;

/* One sley_on(). The op that crosses to the other executor is the body. Ops that the body starts
 * are members of the caller's scope, and may outlast the body. So there are three ops:
 *
 *   `on`            on the caller's loop, ends when the body has;
 *   `remote_scope`  on the remote loop, holds the body and those members;
 *   `proxy`         a member of the caller's scope, ends when `remote_scope` has, and frees this.
 *
 * The fields are in three groups of cache lines: the caller's, the shared, and the remote side's.
 */
typedef struct crossing {
    sley__wrapper on;
    sley_op proxy;
    sley__remote_wait remote_wait;
    sley_executor *ex;
    bool on_ended, withdrawn;
    /* After a withdrawal, the later of the queued job and `proxy` frees this. */
    atomic_bool released_once;

    sley__lock lock;
    sley__job jobs[2]; /* For each side. Queued while that side has `pending` messages. */
    sley_loop *caller_loop;
    union {
        sley_op *body;
        ssize_t result;
    };
    uint8_t pending[2];
    bool remote_ended;
    inherited inherited;

    sley__scope remote_scope;
    sley_loop *remote_loop;
    const sley__context_value *context; /* Set by the caller, if `inherited.has_context`. */
    ssize_t failure;
    sley_ns cancel_at;
    bool waiting;
} crossing;

/* Records of whole cache lines begin on one. */
enum {
    CROSSING_SIZE = (sizeof(crossing) + SLEY__CACHE_LINE - 1) / SLEY__CACHE_LINE * SLEY__CACHE_LINE
};

static_assert(offsetof(crossing, lock) / SLEY__CACHE_LINE ==
                  (offsetof(crossing, remote_scope) - 1) / SLEY__CACHE_LINE,
              "what both sides use lies in one cache line");

/* Tells whether the body would do nothing if it began cancelled, and so need not cross at all. */
static bool can_withdraw(const crossing *self)
{
    return !(self->on.op.flags & (SLEY__OP_HAS_TASK | SLEY__OP_HAS_HANDLER | SLEY__OP_RESISTS));
}

static void release_withdrawn(crossing *self)
{
    if (atomic_exchange(&self->released_once, true))
        sley__op_free(&self->on.op);
}

/* The receiving side's loop cannot close before the job has run, since one of the ops is pending.
 */
static void send_and_unlock(crossing *self, side to, unsigned messages)
{
    bool queues_job = !self->pending[to];
    self->pending[to] |= (uint8_t)messages;
    sley__lock_release(&self->lock, 0);
    if (queues_job)
        sley__loop_send(to == CALLER ? self->caller_loop : self->remote_loop, &self->jobs[to]);
}

static unsigned take_messages(crossing *self, side of)
{
    unsigned messages = self->pending[of];
    self->pending[of] = 0;
    return messages;
}

/* ---- On the remote loop ---- */

static crossing *crossing_of(void *remote_scope)
{
    return sley__container_of(remote_scope, crossing, remote_scope);
}

static void remote_body_ended(sley__scope *remote_scope, ssize_t result)
{
    crossing *self = crossing_of(remote_scope);
    self->result = result;
    if (remote_scope->members > 0) { /* Otherwise remote_destroy() is about to send it. */
        sley__lock_acquire(&self->lock);
        send_and_unlock(self, CALLER, BODY_ENDED);
    }
}

static void remote_relay(sley__scope *remote_scope, sley_ns deadline, ssize_t failure)
{
    crossing *self = crossing_of(remote_scope);
    sley__lock_acquire(&self->lock);
    if (deadline < self->cancel_at)
        self->cancel_at = deadline;
    if (!self->failure)
        self->failure = failure;
    send_and_unlock(self, CALLER, RELAYED);
    /* The caller's side will answer with a cancel. It is done here at once as well, so that the
     * code that called sley_scope_cancel() sees the effect. */
    if (deadline == 0 && remote_scope->reach == SLEY__REACH_ALL)
        sley__op_cancel(&remote_scope->branch.op, self->remote_loop);
    else if (deadline == 0 && remote_scope->reach == SLEY__REACH_MEMBERS &&
             !remote_scope->cancelled)
        sley__scope_cancel_members(remote_scope, self->remote_loop);
}

/* A sley_scope_wait() cannot be cancelled, so the remote scope lasts until WAIT_OVER comes. */
static void remote_drained(sley__scope *remote_scope)
{
    crossing *self = crossing_of(remote_scope);
    if (!self->waiting) {
        self->waiting = true;
        sley__lock_acquire(&self->lock);
        send_and_unlock(self, CALLER, WAITING);
    }
}

static void remote_describe(const sley_op *op, sley__op_info *out)
{
    const crossing *self = crossing_of((sley_op *)op);
    out->home = self->caller_loop;
    out->home_body = &self->on.op;
    out->home_members = &self->proxy;
    sley__op_info_add(out, "%#zx, from another executor", (size_t)self);
}

static ssize_t remote_start(sley_op *op, sley_loop *loop)
{
    crossing *self = crossing_of(op);
    self->remote_scope.strand = sley__scope_of(op)->strand;
    self->remote_scope.cancelled |= sley__op_cancelled(op);
    unsigned flags =
        self->inherited.body_flags | (op->flags & (SLEY__OP_CANCELLED | SLEY__OP_WATCHED));
    return sley__scope_start_body(&self->remote_scope, loop, flags);
}

static void send_end_and_unlock(crossing *self)
{
    send_and_unlock(self, CALLER,
                    BODY_ENDED | ALL_ENDED | (self->remote_scope.failure ? MEMBER_FAILED : 0));
}

static void remote_destroy(sley_op *op)
{
    crossing *self = crossing_of(op);
    sley__lock_acquire(&self->lock);
    self->remote_ended = true;
    if (self->pending[REMOTE]) { /* The queued job uses the record, so that job reports the end. */
        self->remote_loop->reserved++;
        sley__lock_release(&self->lock, 0);
    } else {
        send_end_and_unlock(self);
    }
}

static void receive_on_remote(sley__job *job, sley_loop *loop)
{
    crossing *self = sley__container_of(job, crossing, jobs[REMOTE]);
    sley__lock_acquire(&self->lock);
    unsigned messages = take_messages(self, REMOTE);
    if (self->remote_ended) {
        loop->reserved--;
        send_end_and_unlock(self);
        return;
    }
    sley__lock_release(&self->lock, 0);
    /* Cancels come first. While a wait is pending, they cannot end the scope and free the record.
     */
    if (messages & CANCEL_BODY && messages & CANCEL_MEMBERS)
        sley__op_cancel(&self->remote_scope.branch.op, loop);
    else if (messages & CANCEL_MEMBERS)
        sley__scope_cancel_members(&self->remote_scope, loop);
    else if (messages & CANCEL_BODY && self->remote_scope.body)
        sley__op_cancel(self->remote_scope.body, loop);
    if (messages & WAIT_OVER) {
        self->waiting = false;
        sley__scope_end_waits(&self->remote_scope, loop);
    }
}

static void init_remote_scope(crossing *self, unsigned messages)
{
    static const sley__scope_kind kind = {
        .body_ended = remote_body_ended, .relay = remote_relay, .drained = remote_drained};
    static const sley__op_class cls = {.name = "on",
                                       .start = remote_start,
                                       .cancel = sley__scope_cancel,
                                       .destroy = remote_destroy,
                                       .child_ended = sley__scope_child_ended,
                                       .starts_cancelled = true,
                                       .describe = remote_describe};
    self->remote_scope.branch.op = (sley_op){.cls = &cls};
    sley__scope_init(&self->remote_scope, &kind, self->body);
    self->remote_scope.cancelled = self->inherited.cancelled || messages & CANCEL_MEMBERS;
    self->remote_scope.fail_fast = self->inherited.fail_fast;
    self->remote_scope.closed_to_wait = self->inherited.closed_to_wait;
    self->remote_scope.context = self->inherited.has_context ? self->context : NULL;
    self->remote_scope.reach = self->inherited.reach;
    if (messages & CANCEL_BODY)
        self->inherited.body_flags |= SLEY__OP_CANCELLED;
    self->failure = 0;
    self->cancel_at = SLEY_FOREVER;
    self->waiting = false;
}

static void arrive(sley__job *job, sley_loop *loop)
{
    crossing *self = sley__container_of(job, crossing, jobs[REMOTE]);
    sley__lock_acquire(&self->lock);
    if (self->pending[REMOTE] & WITHDRAWN) {
        /* The message stays pending, so the job is never sent again. */
        sley__lock_release(&self->lock, 0);
        release_withdrawn(self);
        return;
    }
    self->remote_loop = loop;
    self->jobs[REMOTE].run = receive_on_remote;
    unsigned messages = take_messages(self, REMOTE);
    sley__lock_release(&self->lock, 0);
    init_remote_scope(self, messages);
    sley__turn_enter(loop, NULL);
    sley__scope_adopt(sley__loop_scope(loop), loop, &self->remote_scope.branch.op);
}

/* ---- On the caller's loop ---- */

static void receive_on_caller(sley__job *job, sley_loop *loop)
{
    crossing *self = sley__container_of(job, crossing, jobs[CALLER]);
    sley__lock_acquire(&self->lock);
    unsigned messages = take_messages(self, CALLER);
    sley_ns cancel_at = messages & RELAYED ? self->cancel_at : 0;
    ssize_t failure = messages & RELAYED ? self->failure : 0;
    sley__lock_release(&self->lock, 0);
    if (messages & RELAYED)
        sley__scope_cancel_at((sley__scope *)self->proxy.parent, loop, cancel_at, failure);
    if (messages & WAITING)
        sley__scope_add_remote_wait((sley__scope *)self->proxy.parent, loop, &self->remote_wait);
    if (messages & BODY_ENDED && !self->on_ended)
        sley__op_end(&self->on.op, loop, self->result);
    if (messages & ALL_ENDED)
        sley__op_end(&self->proxy, loop, messages & MEMBER_FAILED ? self->remote_scope.failure : 0);
}

static void send_to_remote_and_unlock(crossing *self, unsigned messages)
{
    if (self->remote_ended)
        sley__lock_release(&self->lock, 0);
    else
        send_and_unlock(self, REMOTE, messages);
}

static void send_to_remote(crossing *self, unsigned messages)
{
    sley__lock_acquire(&self->lock);
    send_to_remote_and_unlock(self, messages);
}

static void end_remote_wait(sley__remote_wait *remote_wait)
{
    send_to_remote(sley__container_of(remote_wait, crossing, remote_wait), WAIT_OVER);
}

static void proxy_cancel(sley_op *op, sley_loop *loop)
{
    (void)loop;
    send_to_remote(sley__container_of(op, crossing, proxy), CANCEL_MEMBERS);
}

static void proxy_destroy(sley_op *op)
{
    crossing *self = sley__container_of(op, crossing, proxy);
    if (self->withdrawn)
        release_withdrawn(self);
    else
        sley__op_free(&self->on.op);
}

static void proxy_describe(const sley_op *op, sley__op_info *out)
{
    const crossing *self = sley__container_of(op, crossing, proxy);
    out->is_redundant = !self->on_ended;
    sley__op_info_add(out, "%#zx, still running on another executor", (size_t)self);
}

static ssize_t on_start(sley_op *op, sley_loop *loop)
{
    static const sley__op_class proxy_class = {.name = "started by on",
                                               .start = sley__op_stay_pending,
                                               .cancel = proxy_cancel,
                                               .destroy = proxy_destroy,
                                               .starts_cancelled = true,
                                               .describe = proxy_describe};
    crossing *self = (crossing *)op;
    if (sley__op_cancelled(op) && can_withdraw(self))
        return -ECANCELED;
    sley__scope *scope = sley__scope_of(op);

    self->remote_wait.end = end_remote_wait;
    self->on_ended = self->withdrawn = self->remote_ended = false;
    atomic_init(&self->released_once, false);
    atomic_init(&self->lock, 0);
    self->jobs[CALLER].run = receive_on_caller;
    self->jobs[REMOTE].run = arrive;
    self->pending[CALLER] = 0;
    self->pending[REMOTE] = ARRIVING;
    self->caller_loop = loop;
    self->body = self->on.child;
    self->inherited = (inherited){.body_flags = op->flags & SLEY__OP_DOWNWARD,
                                  .cancelled = scope->cancelled,
                                  .fail_fast = scope->fail_fast,
                                  .closed_to_wait = !sley__scope_in_body(op),
                                  .has_context = scope->context != NULL,
                                  .reach = sley__scope_reach(op)};
    if (scope->context)
        self->context = scope->context;

    int error = sley__executor_submit(self->ex, &self->jobs[REMOTE], "sley_on");
    if (error)
        return op->flags & SLEY__OP_SKIPPED ? -ECANCELED : error;
    self->on.child = NULL;
    self->proxy = (sley_op){.cls = &proxy_class};
    return sley__scope_adopt(scope, loop, &self->proxy);
}

static void on_cancel(sley_op *op, sley_loop *loop)
{
    crossing *self = (crossing *)op;
    sley__lock_acquire(&self->lock);
    self->withdrawn = self->pending[REMOTE] & ARRIVING && can_withdraw(self);
    send_to_remote_and_unlock(self, self->withdrawn ? WITHDRAWN : CANCEL_BODY);
    if (!self->withdrawn)
        return;
    sley_discard(self->body);
    sley__op_end(op, loop, -ECANCELED);
    sley__op_end(&self->proxy, loop, 0);
}

static void on_destroy(sley_op *op)
{
    crossing *self = (crossing *)op;
    if (self->on.child)
        sley__wrapper_destroy(op);
    else
        self->on_ended = true; /* `proxy` ends later, and frees the record. */
}

static void on_describe(const sley_op *op, sley__op_info *out)
{
    sley__op_info_add(out, "%#zx, runs on another executor", (size_t)op);
}

sley_op *sley_on(sley_executor *ex, sley_op *op)
{
    static const sley__op_class cls = {.name = "on",
                                       .start = on_start,
                                       .cancel = on_cancel,
                                       .destroy = on_destroy,
                                       .starts_cancelled = true,
                                       .describe = on_describe};
    crossing *self = sley__wrapper_new(&cls, CROSSING_SIZE, op);
    if (self)
        self->ex = ex;
    return (sley_op *)self;
}
