/* Futures: wrappers whose record outlives their end, and which any thread may reach. */
#include "core/loop/inspect_hooks.h"
#include "core/op/op_info.h"
#include "core/op/promise.h"
#include "core/op/start.h"
#include "core/op/waiter.h"

#include <sley/future.h>

/* The bits of the lock word. The count of references is there too, so the last holder of an ended
 * future learns from one load that it may free the future. */
enum { DONE = 2, CANCEL_ASKED = 4, REFERENCE = 8 };

struct sley_future {
    sley__wrapper wrapper;
    sley__wait_list joins;
    sley__job job;   /* Carries the start to its executor, and later a cancel to its loop. */
    sley_loop *loop; /* NULL until it starts. Under the lock. */
    ssize_t result;
};

/* A future that has no op. */
typedef struct promise {
    sley_future future;
    const sley__promise_class *cls;
    max_align_t state[];
} promise;

static const sley__op_class promise_class = {.name = "future"};

/* NULL if the future has an op. */
static const sley__promise_class *promise_class_of(const sley_future *f)
{
    return sley__unlikely(f->wrapper.op.cls == &promise_class) ? ((const promise *)f)->cls : NULL;
}

SLEY__INLINE void unlock_and_drop(sley_future *f, uintptr_t bits)
{
    if (bits >= (uintptr_t)2 * REFERENCE) {
        sley__lock_release(&f->joins.lock, bits - REFERENCE);
        return;
    }
    const sley__promise_class *cls = promise_class_of(f);
    if (cls && cls->free)
        cls->free(sley__promise_state(f));
    sley__op_free(&f->wrapper.op);
}

static ssize_t future_start(sley_op *op, sley_loop *loop)
{
    sley_future *f = (sley_future *)op;
    return f->result = sley__wrapper_start_child(&f->wrapper, loop);
}

static ssize_t future_child_ended(sley_op *op, sley_loop *loop, uint32_t index, ssize_t result)
{
    return ((sley_future *)op)->result = sley__wrapper_child_ended(op, loop, index, result);
}

/* Publishes the result, and drops the op's own reference. */
static void future_destroy(sley_op *op)
{
    sley_future *f = (sley_future *)op;
    uintptr_t bits = sley__lock_acquire(&f->joins.lock);
    if (sley__list_empty(&f->joins.waiters)) {
        unlock_and_drop(f, bits | DONE);
        return;
    }
    sley__list joins = sley__wait_list_latch(&f->joins, SIZE_MAX, f->result);
    unlock_and_drop(f, bits | DONE);
    sley__waiters_wake(joins);
}

static void future_describe(const sley_op *op, sley__op_info *out)
{
    out->joinable = true;
    sley__op_info_add(out, "%#zx", (size_t)op);
}

static const sley__op_class future_class = {.name = "future",
                                            .start = future_start,
                                            .cancel = sley__wrapper_cancel,
                                            .destroy = future_destroy,
                                            .child_ended = future_child_ended,
                                            .starts_cancelled = true,
                                            .describe = future_describe};

SLEY__INLINE sley_future *future_alloc(const sley__op_class *cls, size_t size)
{
    unsigned kind = size <= SLEY__RECORD_TASK_SIZE ? SLEY__RECORD_FUTURE : sley__record_kind(size);
    sley_future *f = sley__op_new_as(cls, size, kind);
    if (sley__likely(f)) {
        atomic_init(&f->joins.lock, (uintptr_t)2 * REFERENCE);
        f->joins.waiters = (sley__list){0};
        f->loop = NULL;
    }
    return f;
}

SLEY__INLINE sley_future *future_new(sley_op *op)
{
    sley_future *f = sley__likely(op) ? future_alloc(&future_class, sizeof *f) : NULL;
    if (sley__likely(f))
        f->wrapper.child = op;
    else
        sley_discard(op);
    return f;
}

sley_future *sley__promise_new(const sley__promise_class *cls, size_t state_size)
{
    sley_future *f = future_alloc(&promise_class, sizeof(promise) + state_size);
    if (f) {
        f->wrapper.child = NULL;
        ((promise *)f)->cls = cls;
    }
    return f;
}

void *sley__promise_state(sley_future *f) { return ((promise *)f)->state; }

sley_future *sley__promise_of(void *state)
{
    return &sley__container_of(state, promise, state)->future;
}

void sley__promise_resolve(sley_future *f, ssize_t result)
{
    f->result = result;
    future_destroy(&f->wrapper.op);
}

static void refuse(sley_future *f, int error)
{
    sley_discard(f->wrapper.child);
    sley__promise_resolve(f, error);
}

/* sley__start_here() in one frame, since the CPU mispredicts the return of each frame under which a
 * new task has parked. */
__attribute__((flatten)) sley_future *sley_spawn(sley_op *op)
{
    sley_loop *loop = sley__loop_get();
    sley_future *f = future_new(op);
    if (sley__unlikely(!f || !loop)) {
        if (f)
            refuse(f, -ENOMEM);
        return f;
    }
    sley__scope *scope = sley__loop_scope(loop);
    unsigned flags = sley__scope_count_member(scope, loop) | SLEY__OP_LISTED;
    op = &f->wrapper.op;
    f->loop = loop;
    sley__list_push(&scope->branch.children, &op->link);
    (void)sley__op_prepare(op, &scope->branch.op, flags);
    ssize_t result = future_start(op, loop);
    if (result != SLEY__PENDING) { /* Nobody has the handle yet, so this takes no lock. */
        sley__list_remove(&scope->branch.children, &op->link);
        op->flags |= SLEY__OP_CANCELLED;
        sley__lock_release(&f->joins.lock, DONE | REFERENCE);
        sley__scope_member_ended_at_once(scope, loop, result);
    }
    sley__turn_leave_if_outermost(loop);
    return f;
}

/* Starts a future of sley_spawn_on(), on its executor. */
static void arrive(sley__job *job, sley_loop *loop)
{
    sley_future *f = sley__container_of(job, sley_future, job);
    uintptr_t bits = sley__lock_acquire(&f->joins.lock);
    f->loop = loop;
    sley__lock_release(&f->joins.lock, bits);
    if (bits & CANCEL_ASKED)
        f->wrapper.op.flags |= SLEY__OP_CANCELLED;
    sley__turn_enter(loop, NULL);
    sley__start_here(loop, &f->wrapper.op);
}

sley_future *sley_spawn_on(sley_executor *ex, sley_op *op)
{
    sley_future *f = future_new(op);
    if (!f)
        return NULL;
    f->job.run = arrive;
    int error = sley__executor_submit(ex, &f->job, __func__);
    if (error)
        refuse(f, error);
    return f;
}

sley_future *sley__future_insert(sley_op *member, sley_loop *loop)
{
    enum { OF_A_MEMBER = SLEY__OP_LISTED | SLEY__OP_SWEPT };
    sley_future *f = future_alloc(&future_class, sizeof *f);
    if (sley__unlikely(!f))
        return NULL;
    sley_op *op = &f->wrapper.op;
    f->loop = loop;
    f->wrapper.child = member;
    op->parent = member->parent;
    op->flags = member->flags & (OF_A_MEMBER | SLEY__OP_CANCELLED);
    sley__list_replace(&((sley__branch *)op->parent)->children, &member->link, &op->link);
    member->parent = op;
    member->flags &= (uint16_t)~OF_A_MEMBER;
    return f;
}

bool sley_future_done(sley_future *f, ssize_t *result)
{
    bool done = !f || sley__lock_peek(&f->joins.lock) & DONE;
    if (done && result)
        *result = f ? f->result : -ENOMEM;
    return done;
}

__attribute__((noinline)) static void drop_reference(sley_future *f)
{
    unlock_and_drop(f, sley__lock_acquire(&f->joins.lock));
}

/* The last holder of an op that has ended takes no lock, and needs no stack frame. */
void sley_future_release(sley_future *f)
{
    if (!f)
        return;
    if (sley__lock_peek(&f->joins.lock) == (DONE | REFERENCE) && !promise_class_of(f))
        sley__op_free(&f->wrapper.op);
    else
        drop_reference(f);
}

/* An op that has ended counts as cancelled, so a late call does nothing. */
static void cancel_at_home(sley__job *job, sley_loop *loop)
{
    sley_future *f = sley__container_of(job, sley_future, job);
    sley__op_cancel(&f->wrapper.op, loop);
    sley_future_release(f);
}

void sley_future_cancel(sley_future *f)
{
    if (sley_future_done(f, NULL))
        return;
    uintptr_t bits = sley__lock_acquire(&f->joins.lock);
    bool is_first = !(bits & (DONE | CANCEL_ASKED));
    sley__wake_up owed = {0};
    if (is_first && f->loop && f->loop != sley__tls.loop) {
        /* The job is queued under the lock, because the loop may close once the future is done. The
         * wake-up is a system call, so that follows the unlock. */
        f->job.run = cancel_at_home;
        owed = sley__loop_send_begin(f->loop, &f->job);
        bits += REFERENCE;
    }
    const sley__promise_class *cls = promise_class_of(f);
    bool cancel_promise = is_first && cls && cls->cancel;
    bool at_home = f->loop && f->loop == sley__tls.loop && !(bits & DONE);
    sley__lock_release(&f->joins.lock, bits | CANCEL_ASKED);
    sley__nudge_end(owed);
    if (at_home)
        sley__op_cancel(&f->wrapper.op, sley__tls.loop);
    else if (cancel_promise)
        cls->cancel(sley__promise_state(f));
}

typedef struct join {
    sley__waiter waiter;
    sley__deadlock_candidate candidate;
    bool is_candidate;
} join;

static sley_future *joined_by(const sley_op *op)
{
    return sley__container_of(((const sley__waiter *)op)->list, sley_future, joins);
}

static ssize_t join_start(sley_op *op, sley_loop *loop)
{
    sley_future *f = joined_by(op);
    uintptr_t bits = sley__lock_acquire(&f->joins.lock);
    if (!(bits & DONE))
        sley__waiter_add((sley__waiter *)op, loop);
    sley__lock_release(&f->joins.lock, bits);
    return bits & DONE ? f->result : SLEY__PENDING;
}

static void join_destroy(sley_op *op)
{
    join *self = (join *)op;
    if (self->is_candidate)
        sley__deadlock_candidate_remove(&self->candidate, self->waiter.loop);
    sley_future_release(joined_by(op));
    sley__op_free(op);
}

static void join_describe(const sley_op *op, sley__op_info *out)
{
    out->awaits = joined_by(op);
    sley__op_info_add(out, "future %#zx", (size_t)out->awaits);
}

/* A join that has to wait for an op could be part of a deadlock, so it is registered. */
static ssize_t join_start_as_candidate(sley_op *op, sley_loop *loop)
{
    join *self = (join *)op;
    ssize_t result = join_start(op, loop);
    self->is_candidate = result == SLEY__PENDING && !promise_class_of(joined_by(op));
    if (self->is_candidate)
        sley__deadlock_candidate_add(&self->candidate, op, loop);
    return result;
}

__attribute__((noinline)) static sley_op *join_new(sley_future *f)
{
    static const sley__op_class cls = {.name = "join",
                                       .keeps_result = true,
                                       .start = join_start_as_candidate,
                                       .cancel = sley__waiter_cancel,
                                       .destroy = join_destroy,
                                       .describe = join_describe};
    join *self = sley__waiter_new(&cls, sizeof *self, &f->joins);
    if (self) {
        self->is_candidate = false;
        sley__lock_release(&f->joins.lock, sley__lock_acquire(&f->joins.lock) + REFERENCE);
    }
    return (sley_op *)self;
}

sley_op *sley_join(sley_future *f)
{
    ssize_t result;
    return sley_future_done(f, &result) ? sley__op_ready(result) : join_new(f);
}

ssize_t sley_future_stop(sley_future *f)
{
    static const sley__op_class cls = {.name = "stop",
                                       .start = join_start,
                                       .destroy = sley__op_leave_on_stack,
                                       .starts_cancelled = true,
                                       .describe = join_describe};
    ssize_t result;
    sley_future_cancel(f);
    /* A thread that has no memory for a loop has nothing to run meanwhile either. */
    for (unsigned tries = 0; !sley_future_done(f, NULL) && !sley_this_loop(); tries++)
        sley__back_off(tries);
    if (sley_future_done(f, &result))
        return result;
    sley__waiter wait = {.op = {.cls = &cls, .flags = SLEY__OP_RESISTS}, .list = &f->joins};
    return sley_await(&wait.op);
}
