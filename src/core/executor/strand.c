/* Strands: executors that run one thing at a time on another. */
#include "core/executor/strand.h"

#include "core/executor/executor_scope.h"
#include "core/loop/tick.h"
#include "platform/host/libc.h"
#include "platform/host/lock.h"

#include <sley/library.h>

#include <stdlib.h>

/* Callbacks in a row, before the inner executor's other work has a turn. */
enum { BATCH = 64 };
/* Strands on strands. A post recurses through them. */
enum { MOST_NESTED = 32 };

/* The bits of the lock word. An ACTIVE strand is queued or running, and holds a reference. */
enum { ACTIVE = 2, DESTROYED = 4 };

/* Only callbacks go through the strand's queue. While it has started ops it is pinned to their
 * loop, so its tasks, handlers and callbacks all run on one thread, and cannot overlap. */
struct sley_strand {
    _Alignas(SLEY__CACHE_LINE) sley_executor executor;
    sley__lock lock;
    sley__queue queue;
    sley_loop *pinned;
    size_t pins;
    bool guarded; /* `job` went straight to the pinned loop, so a work guard keeps the inner
                     executor busy. */
    sley__job job;
    sley__executor_scope root; /* Its host is the inner executor. */
};

static const sley__executor_class strand_class;

static sley_strand *inner_strand(const sley_strand *strand)
{
    return strand->root.host->cls == &strand_class ? (sley_strand *)strand->root.host : NULL;
}

void sley__strand_pin(sley_strand *strand, sley_loop *loop)
{
    for (; strand; strand = inner_strand(strand)) {
        sley_executor_ref(&strand->executor);
        uintptr_t bits = sley__lock_acquire(&strand->lock);
        strand->pinned = loop;
        strand->pins++;
        sley__lock_release(&strand->lock, bits);
    }
}

void sley__strand_unpin(sley_strand *strand)
{
    for (sley_strand *inner; strand; strand = inner) {
        inner = inner_strand(strand);
        uintptr_t bits = sley__lock_acquire(&strand->lock);
        if (--strand->pins == 0)
            strand->pinned = NULL;
        sley__lock_release(&strand->lock, bits);
        sley_executor_unref(&strand->executor);
    }
}

/* Unlocks, and queues the strand's own job. The caller has reserved on the inner executor. */
static void schedule_and_unlock(sley_strand *strand, uintptr_t bits, sley_loop *here)
{
    sley_executor *inner = strand->root.host;
    /* An inner strand is pinned as well, and must keep its own order. */
    bool direct = strand->pinned && !inner_strand(strand);
    sley__wake_up owed = {0};
    if (direct) { /* Under the lock: the pin keeps that loop open. */
        strand->guarded = true;
        sley_work_begin(inner);
        owed = sley__loop_send_begin(strand->pinned, &strand->job);
    }
    sley__lock_release(&strand->lock, bits | ACTIVE);
    sley__nudge_end(owed);
    inner->cls->deliver(inner, here, direct ? NULL : &strand->job);
}

/* After a batch or a dispatch: queues the strand again if it has jobs, or else makes it inactive.
 */
static void pass_on(sley_strand *strand, sley_loop *here)
{
    sley_executor *inner = strand->root.host;
    uintptr_t bits = sley__lock_acquire(&strand->lock);
    if (sley__queue_empty(&strand->queue)) {
        sley__lock_release(&strand->lock, bits & ~(uintptr_t)ACTIVE);
        sley_executor_unref(&strand->executor);
    } else if (inner->cls->reserve(inner, here) == 0) {
        schedule_and_unlock(strand, bits, here);
    } else { /* The inner executor is closed, so this thread runs the accepted jobs. */
        sley__lock_release(&strand->lock, bits);
        sley__loop_queue(here, &strand->job);
    }
}

static void run_batch(sley__job *job, sley_loop *loop)
{
    sley_strand *strand = sley__container_of(job, sley_strand, job);
    sley_executor *guarded = NULL;
    for (int left = BATCH; left > 0; left--) {
        uintptr_t bits = sley__lock_acquire(&strand->lock);
        if (strand->guarded)
            guarded = strand->root.host;
        strand->guarded = false;
        job = sley__queue_pop(&strand->queue);
        sley__lock_release(&strand->lock, bits);
        if (!job)
            break;
        sley__executor_scope_run(&strand->root, loop, job);
        if (!sley__loop_next_turn(loop))
            break;
    }
    pass_on(strand, loop);
    sley_work_end(guarded);
}

static bool within(const sley__scope *scope, const sley_executor *ex)
{
    for (const sley_strand *strand = scope->strand; strand; strand = inner_strand(strand))
        if (&strand->executor == ex)
            return true;
    return false;
}

/* Asks about the running code, and about the tasks and callbacks that it is nested in. */
static bool running_in(const sley_executor *ex, const sley_loop *here)
{
    if (here->task && within(here->task->scope, ex))
        return true;
    for (const sley__call *call = here->call; call; call = call->outer)
        if (within(call->scope, ex) || (call->caller && within(call->caller->scope, ex)))
            return true;
    return false;
}

/* A destroyed strand takes work only from its own callbacks and tasks. */
static bool refuses(const sley_executor *ex, uintptr_t bits, const sley_loop *here)
{
    return bits & DESTROYED && !(here && running_in(ex, here));
}

static int reserve(sley_executor *ex, sley_loop *here)
{
    sley_strand *strand = (sley_strand *)ex;
    sley_executor *inner = strand->root.host;
    if (refuses(ex, sley__lock_peek(&strand->lock), here))
        return -ESHUTDOWN;
    int error = inner->cls->reserve(inner, here);
    if (!error)
        sley_executor_ref(ex);
    return error;
}

static void deliver(sley_executor *ex, sley_loop *here, sley__job *job)
{
    sley_strand *strand = (sley_strand *)ex;
    sley_executor *inner = strand->root.host;
    uintptr_t bits = sley__lock_acquire(&strand->lock);
    if (job)
        sley__queue_push(&strand->queue, job);
    if (job && !(bits & ACTIVE)) {
        schedule_and_unlock(strand, bits, here); /* The reservation's reference passes to it. */
        return;
    }
    sley__lock_release(&strand->lock, bits);
    inner->cls->deliver(inner, here, NULL);
    sley_executor_unref(ex);
}

static int submit(sley_executor *ex, sley_loop *here, sley__job *job)
{
    /* An active strand normally takes jobs without asking the inner executor. While that is
     * closing, other threads could keep it open for ever that way, so each job needs a reservation.
     */
    if (sley__unlikely(sley__executor_closing(ex))) {
        int error = reserve(ex, here);
        if (!error)
            deliver(ex, here, job);
        return error;
    }
    sley_strand *strand = (sley_strand *)ex;
    sley_executor *inner = strand->root.host;
    uintptr_t bits = sley__lock_acquire(&strand->lock);
    int error = refuses(ex, bits, here) ? -ESHUTDOWN : 0;
    if (!error && !(bits & ACTIVE))
        error = inner->cls->reserve(inner, here);
    if (!error)
        sley__queue_push(&strand->queue, job);
    if (error || bits & ACTIVE) {
        sley__lock_release(&strand->lock, bits);
    } else {
        sley_executor_ref(ex);
        schedule_and_unlock(strand, bits, here);
    }
    return error;
}

static bool try_call(sley_executor *ex, sley_loop *here, sley_fn *fn, void *arg)
{
    sley_strand *strand = (sley_strand *)ex;
    sley_executor *inner = strand->root.host;
    if (sley__executor_try_call(ex, here, fn, arg))
        return true;
    if (!inner->cls->running_in(inner, here))
        return false;
    uintptr_t bits = sley__lock_acquire(&strand->lock);
    bool free_here = bits == 0 && (!strand->pinned || strand->pinned == here);
    sley__lock_release(&strand->lock, free_here ? ACTIVE : bits);
    if (free_here) {
        sley__executor_call(sley_executor_ref(ex), here, fn, arg);
        pass_on(strand, here);
    }
    return free_here;
}

static sley__scope *root(sley_executor *ex, sley_loop *here)
{
    (void)here;
    return &((sley_strand *)ex)->root.scope;
}

static void guard(sley_executor *ex, int change)
{
    sley_executor *inner = ((sley_strand *)ex)->root.host;
    inner->cls->guard(inner, change);
}

static void free_strand(sley_executor *ex)
{
    sley_executor_unref(((sley_strand *)ex)->root.host);
    sley__aligned_free(ex);
}

static const sley__executor_class strand_class = {.submit = submit,
                                                  .reserve = reserve,
                                                  .deliver = deliver,
                                                  .running_in = running_in,
                                                  .try_call = try_call,
                                                  .root = root,
                                                  .guard = guard,
                                                  .free = free_strand};

static void attach(sley__executor_scope *root, sley_loop *loop)
{
    sley__strand_pin(root->scope.strand, loop);
}

static void detach(sley__executor_scope *root) { sley__strand_unpin(root->scope.strand); }

int sley_strand_create(sley_strand **out, sley_executor *inner)
{
    if (out)
        *out = NULL;
    if (!out || !inner) {
        sley_log("sley_strand_create needs a place for the strand, and an inner executor");
        return -EINVAL;
    }
    int nested = 1;
    for (sley_executor *ex = inner; ex->cls == &strand_class; ex = ((sley_strand *)ex)->root.host)
        nested++;
    if (nested > MOST_NESTED) {
        sley_log("strands are nested more than %d deep: put them side by side", MOST_NESTED);
        return -E2BIG;
    }
    sley_strand *strand = sley__executor_new(&strand_class, sizeof *strand);
    if (!strand)
        return -ENOMEM;
    strand->executor.closing = inner->closing;
    strand->job.run = run_batch;
    strand->root = (sley__executor_scope){
        .host = sley_executor_ref(inner), .attach = attach, .detach = detach};
    sley__executor_scope_init(&strand->root);
    strand->root.scope.strand = strand;
    *out = strand;
    return 0;
}

sley_executor *sley_strand_executor(sley_strand *strand) { return (sley_executor *)strand; }

void sley_strand_destroy(sley_strand *strand)
{
    if (!strand)
        return;
    sley__lock_release(&strand->lock, sley__lock_acquire(&strand->lock) | DESTROYED);
    sley_executor_unref(&strand->executor);
}
