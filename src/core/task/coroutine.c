/* The coroutine as an op: how it takes its turns, awaits, is cancelled and ends. */
#include "core/task/coroutine.h"

#include "core/loop/turn.h"
#include "core/op/op_info.h"
#include "core/op/start.h"
#include "core/task/fairness.h"
#include "core/task/yield.h"
#include "platform/io/threads.h"

#include <assert.h>
#include <string.h>

static_assert(sizeof(sley__coroutine) == sizeof(sley_coroutine) &&
                  offsetof(sley__coroutine, result) == offsetof(sley_coroutine, result),
              "a coroutine matches its public struct");
static_assert(sizeof(sley_op *) == sizeof(ssize_t), "the place of a result can hold an op");

/* A coroutine runs on the stack of whatever starts it, so starts may nest only this deep. */
enum { MOST_NESTED_STARTS = 32 };

typedef struct turn {
    sley__call call;
    const sley_op *op;
} turn;

/* The first turn, inside whatever starts it. Gives the coroutine's result, or SLEY__PENDING.
 * Having no fiber, a coroutine counts its streak of awaits in the thread's. */
SLEY__INLINE ssize_t take_first_turn(sley__coroutine *self, sley_loop *loop)
{
    turn t;
    unsigned streak = loop->thread_fiber.streak;
    loop->thread_fiber.streak = 0;
    t.op = &self->op;
    sley__call_enter(&t.call, loop, self->scope);
    t.call.is_coroutine = true;
    bool ended = self->hooks->resume((sley_coroutine *)self);
    sley__call_leave(&t.call, loop);
    loop->thread_fiber.streak = streak;
    return ended ? sley__result(self->result) : SLEY__PENDING;
}

const sley_op *sley__coroutine_running(const sley_loop *loop)
{
    return loop->call && loop->call->is_coroutine ? ((const turn *)loop->call)->op : NULL;
}

/* ---- Jobs ---- */

static sley__coroutine *coroutine_of(const sley__job *job)
{
    return sley__container_of(job, sley__coroutine, job);
}

/* Any later turn. A job runs inside no callback, and the loop itself ends the turn. */
SLEY__INLINE void go_on(sley__coroutine *self, sley_loop *loop)
{
    turn t = {{.scope = self->scope, .depth = 1, .is_coroutine = true}, &self->op};
    sley__turn_enter(loop, NULL);
    loop->thread_fiber.streak = 0;
    loop->call = &t.call;
    bool ended;
    SLEY__CALL_USER(ended = self->hooks->resume((sley_coroutine *)self));
    loop->call = NULL;
    if (ended)
        sley__op_end(&self->op, loop, sley__result(self->result));
}

static void resume(sley__job *job, sley_loop *loop) { go_on(coroutine_of(job), loop); }

static void resume_after_yield(sley__job *job, sley_loop *loop)
{
    sley__coroutine *self = coroutine_of(job);
    *self->answer = sley__op_cancelled(&self->op) ? -ECANCELED : 0;
    go_on(self, loop);
}

static void resume_after_start(sley__job *job, sley_loop *loop)
{
    sley__coroutine *self = coroutine_of(job);
    sley__call call;
    sley_op *unstarted;
    memcpy(&unstarted, self->answer, sizeof *self->answer);
    loop->thread_fiber.streak = 0;
    sley__call_enter(&call, loop, self->scope);
    bool waits = sley_coroutine_await((sley_coroutine *)self, unstarted, self->answer);
    sley__call_leave(&call, loop);
    if (!waits)
        resume(job, loop);
}

const sley_op *sley__job_coroutine(const sley__job *job)
{
    bool resumes =
        job->run == resume || job->run == resume_after_yield || job->run == resume_after_start;
    return resumes ? &coroutine_of(job)->op : NULL;
}

bool sley__job_ends_coroutine_yield(const sley__job *job) { return job->run == resume_after_yield; }

/* Gives true, which is what an await returns when it suspends. */
SLEY__INLINE bool queue(sley__coroutine *self, sley_loop *loop,
                        void (*run)(sley__job *job, sley_loop *loop))
{
    self->job.run = run;
    sley__loop_queue(loop, &self->job);
    return true;
}

/* ---- Awaiting ---- */

SLEY__INLINE bool start_and_wait(sley__coroutine *self, sley_loop *loop, sley_op *op,
                                 unsigned flags, bool may_yield_after)
{
    self->awaited = op;
    self->job.run = NULL;
    ssize_t result = sley__op_start(op, loop, &self->op, flags);
    if (result == SLEY__PENDING)
        return true;
    self->job.run = resume;
    *self->answer = result;
    return may_yield_after && sley__task_must_yield(loop, &loop->thread_fiber) &&
           queue(self, loop, resume);
}

/* The flags with which a coroutine that is cancelled, debugged or simulated starts an op. */
enum { UNUSUAL = SLEY__OP_CANCELLED | SLEY__OP_WATCHED | SLEY__OP_PREEMPTIBLE };

__attribute__((noinline)) static bool await_slowly(sley__coroutine *self, sley_loop *loop,
                                                   sley_op *op)
{
    if (loop->task) {
        *self->answer = sley_await(op);
        return false;
    }
    if (!op) { /* Others get a turn first, since they may free some memory. */
        *self->answer = -ENOMEM;
        return queue(self, loop, resume);
    }
    /* Bytes that a peek lends may be gone after a turn of others, so that turn comes first. */
    bool lends = op->flags & SLEY__OP_LENDS;
    if (lends && sley__task_must_yield(loop, &loop->thread_fiber)) {
        memcpy(self->answer, &op, sizeof *self->answer);
        return queue(self, loop, resume_after_start);
    }
    if (self->op.flags & SLEY__OP_PREEMPTIBLE)
        (void)sley__thread_preempt();
    unsigned flags = sley__op_cancelled(&self->op) ? sley__op_flags_when_cancelled(op) : 0;
    return start_and_wait(self, loop, op, flags | sley__op_watch, !lends);
}

bool sley_coroutine_await(sley_coroutine *co, sley_op *op, ssize_t *result)
{
    sley__coroutine *self = (sley__coroutine *)co;
    sley_loop *loop = sley__tls.loop;
    self->answer = result;
    if (sley__unlikely(loop->task || !op || op->flags & SLEY__OP_LENDS))
        return await_slowly(self, loop, op);
    if (op->cls == &sley__yield_class && !sley__op_cancelled(&self->op)) {
        sley__op_free(op); /* The coroutine's own job saves a trip through the queue. */
        return queue(self, loop, resume_after_yield);
    }
    if (sley__unlikely(self->op.flags & UNUSUAL))
        return await_slowly(self, loop, op);
    return start_and_wait(self, loop, op, 0, true);
}

SLEY__COLD static bool yield_slowly(sley__coroutine *self, sley_loop *loop)
{
    return await_slowly(self, loop, sley_yield());
}

bool sley_coroutine_yield(sley_coroutine *co, ssize_t *result)
{
    sley__coroutine *self = (sley__coroutine *)co;
    sley_loop *loop = sley__tls.loop;
    self->answer = result;
    if (sley__unlikely(loop->task || sley__op_cancelled(&self->op)))
        return yield_slowly(self, loop);
    return queue(self, loop, resume_after_yield);
}

/* ---- The op ---- */

static bool is_nested_too_deep(const sley_loop *loop)
{
    return loop->call && loop->call->depth >= MOST_NESTED_STARTS;
}

SLEY__COLD static ssize_t start_slowly(sley__coroutine *self, sley_loop *loop)
{
    sley__turn timed;
    self->op.flags |= loop->thread.op.flags & SLEY__OP_PREEMPTIBLE;
    if (is_nested_too_deep(loop)) {
        queue(self, loop, resume);
        return SLEY__PENDING;
    }
    if (sley__observing)
        sley__turn_of_coroutine(&timed, loop, &self->op);
    ssize_t result = take_first_turn(self, loop);
    if (sley__observing)
        sley__turn_end(&timed, loop);
    return result;
}

SLEY__INLINE ssize_t start_in(sley__coroutine *self, sley_loop *loop, sley__scope *scope)
{
    self->scope = scope;
    self->job.run = resume;
    if (sley__unlikely(loop->observed || is_nested_too_deep(loop)))
        return start_slowly(self, loop);
    return take_first_turn(self, loop);
}

static ssize_t coroutine_start(sley_op *op, sley_loop *loop)
{
    ssize_t result = start_in((sley__coroutine *)op, loop, sley__scope_of(op));
    loop->start_error = 0;
    return result;
}

static void coroutine_cancel(sley_op *op, sley_loop *loop)
{
    sley__coroutine *self = (sley__coroutine *)op;
    if (!self->job.run)
        sley__op_cancel(self->awaited, loop);
}

static ssize_t coroutine_child_ended(sley_op *op, sley_loop *loop, uint32_t index, ssize_t result)
{
    sley__coroutine *self = (sley__coroutine *)op;
    (void)index;
    *self->answer = result;
    queue(self, loop, resume);
    return SLEY__PENDING;
}

__attribute__((noinline)) static void destroy_as_callback(sley__coroutine *self, sley_loop *loop)
{
    sley__call call;
    sley__call_enter(&call, loop, self->scope);
    self->hooks->destroy((sley_coroutine *)self);
    sley__call_leave(&call, loop);
}

/* The hook needs no callback of its own before the start, or inside one in the same scope. */
static void coroutine_destroy(sley_op *op)
{
    sley__coroutine *self = (sley__coroutine *)op;
    sley_loop *loop = sley__tls.loop;
    bool in_place = !self->scope || (!loop->task && loop->call && loop->call->scope == self->scope);
    if (in_place)
        SLEY__CALL_USER(self->hooks->destroy((sley_coroutine *)self));
    else
        destroy_as_callback(self, loop);
}

static void describe(const sley_op *op, sley__op_info *out)
{
    const sley__coroutine *self = (const sley__coroutine *)op;
    out->child = self->job.run ? NULL : self->awaited;
    sley__op_info_add(out, out->child                                      ? "waiting"
                           : op == sley__coroutine_running(sley__tls.loop) ? "running"
                                                                           : "ready");
}

const sley__op_class sley__coroutine_class = {.name = "coroutine",
                                              .start = coroutine_start,
                                              .cancel = coroutine_cancel,
                                              .destroy = coroutine_destroy,
                                              .child_ended = coroutine_child_ended,
                                              .starts_cancelled = true,
                                              .keeps_result = true,
                                              .describe = describe};

size_t sley__coroutine_backtrace(const sley_op *op, uintptr_t functions[], size_t most)
{
    const sley_coroutine_class *hooks = ((const sley__coroutine *)op)->hooks;
    return hooks->backtrace ? hooks->backtrace((const sley_coroutine *)op, functions, most) : 0;
}

sley_op *sley_coroutine_op(sley_coroutine *co, const sley_coroutine_class *cls)
{
    sley__coroutine *self = (sley__coroutine *)co;
    self->op.cls = &sley__coroutine_class;
    self->op.index = 0;
    self->op.flags = SLEY__OP_HAS_TASK;
    self->op.record_kind = 0;
    self->op.height = 0;
    self->scope = NULL;
    self->hooks = cls;
    return &self->op;
}

/* sley__start_here() in one frame, for an op whose class and scope are known. */
__attribute__((flatten)) bool sley_coroutine_start(sley_coroutine *co,
                                                   const sley_coroutine_class *cls)
{
    sley_op *op = sley_coroutine_op(co, cls);
    sley_loop *loop = sley__loop_get();
    if (sley__unlikely(!loop)) {
        sley_discard(op);
        return true;
    }
    sley__scope *scope = sley__loop_scope(loop);
    unsigned flags = sley__scope_count_member(scope, loop);
    op->parent = &scope->branch.op;
    op->flags = (uint16_t)(flags | SLEY__OP_HAS_TASK | SLEY__OP_LISTED);
    sley__list_push(&scope->branch.children, &op->link);
    ssize_t result = start_in((sley__coroutine *)co, loop, scope);
    if (result != SLEY__PENDING) {
        sley__list_remove(&scope->branch.children, &op->link);
        coroutine_destroy(op);
        sley__scope_member_ended_at_once(scope, loop, result);
    }
    sley__turn_leave_if_outermost(loop);
    return result != SLEY__PENDING;
}

sley_future *sley_coroutine_future(sley_coroutine *co, const sley_coroutine_class *cls)
{
    sley__coroutine *self = (sley__coroutine *)co;
    self->hooks = cls;
    sley_future *f = sley__future_insert(&self->op, sley__tls.loop);
    if (sley__unlikely(!f))
        sley__op_cancel(&self->op, sley__tls.loop);
    return f;
}

bool sley_can_await(void) { return !sley__tls.loop || sley__tls.loop->task; }

void *sley_frame_alloc(size_t size) { return sley__record_alloc(size); }

void sley_frame_free(void *frame, size_t size) { sley__record_free(frame, size); }
