/* Post, dispatch and defer, on any kind of executor. */
#include "core/executor/executor.h"

#include "core/loop/turn.h"
#include "platform/host/libc.h"

#include <sley/library.h>

#include <stdlib.h>
#include <string.h>

enum { MAX_DISPATCH_DEPTH = 32 };

/* How long callbacks may go on posting to a closing executor that has no op left. */
#define LAST_CALL SLEY_S(1)

typedef struct callback {
    sley__job job;
    sley_fn *fn;
    void *arg;
} callback;

typedef struct deferred {
    callback callback;
    sley_executor *ex;
} deferred;

SLEY__COLD static void free_slowly_and_run(callback *self, size_t size)
{
    callback copy = *self;
    sley__record_free(self, size);
    copy.fn(copy.arg);
}

SLEY__INLINE void run_and_free(sley__job *job, sley_loop *loop, size_t size)
{
    callback *self = (callback *)job;
    sley_fn *fn = self->fn;
    void *arg = self->arg;
    sley__turn_enter(loop, NULL);
    if (sley__record_try_free(self, size))
        fn(arg);
    else
        free_slowly_and_run(self, size);
}

static void run_posted(sley__job *job, sley_loop *loop)
{
    run_and_free(job, loop, sizeof(callback));
}

static void run_deferred(sley__job *job, sley_loop *loop)
{
    run_and_free(job, loop, sizeof(deferred));
}

uintptr_t sley__job_callback(const sley__job *job)
{
    bool posted = job->run == run_posted || job->run == run_deferred;
    return posted ? (uintptr_t)((const callback *)job)->fn : 0;
}

SLEY__COLD static int refused(const char *call, int error)
{
    if (error == -ESHUTDOWN)
        sley_log("%s: the executor is closed; queue work before its loop, pool or strand goes",
                 call);
    else if (error == -EINVAL)
        sley_log("%s was given a NULL executor or function", call);
    return error;
}

/* Whether a closing loop has been without ops for so long that it refuses its callbacks' posts. */
SLEY__COLD static bool last_call_is_past(sley_loop *loop)
{
    sley_ns now = sley__clock_steady();
    if (loop->root.members > 0)
        loop->last_call = 0;
    else if (!loop->last_call)
        loop->last_call = now + LAST_CALL;
    return loop->last_call && now > loop->last_call;
}

/* Relaxed: only the loop's own thread sets it. */
SLEY__INLINE bool is_closing(const sley_loop *here)
{
    return sley__unlikely(atomic_load_explicit(&here->closing, memory_order_relaxed));
}

/* An endless chain of callbacks would keep a loop or pool from ever closing. */
SLEY__INLINE bool too_late(const sley_executor *ex, sley_loop *here)
{
    return here && is_closing(here) && sley__executor_closing(ex) && last_call_is_past(here);
}

bool sley__executor_too_late(const sley_executor *ex) { return too_late(ex, sley__tls.loop); }

int sley__executor_submit(sley_executor *ex, sley__job *job, const char *call)
{
    if (!ex)
        return refused(call, -EINVAL);
    int error =
        too_late(ex, sley__tls.loop) ? -ESHUTDOWN : ex->cls->submit(ex, sley__tls.loop, job);
    return error ? refused(call, error) : 0;
}

SLEY__INLINE sley__job *callback_init(callback *posted, sley_fn *fn, void *arg)
{
    posted->job.run = run_posted;
    posted->fn = fn;
    posted->arg = arg;
    return &posted->job;
}

__attribute__((noinline)) static int post_anywhere(sley_executor *ex, sley_fn *fn, void *arg)
{
    if (sley__unlikely(!ex || !fn))
        return refused("sley_post", -EINVAL);
    callback *posted = sley__record_alloc(sizeof *posted);
    if (sley__unlikely(!posted))
        return -ENOMEM;
    int error = sley__executor_submit(ex, callback_init(posted, fn, arg), "sley_post");
    if (error)
        sley__record_free(posted, sizeof *posted);
    return error;
}

/* A post to the caller's own loop makes no call, and so saves no registers. */
int sley_post(sley_executor *ex, sley_fn *fn, void *arg)
{
    sley_loop *here = sley__tls.loop;
    if (sley__unlikely((sley_loop *)ex != here || !here || !fn || is_closing(here) ||
                       here->in_host))
        return post_anywhere(ex, fn, arg);
    callback *posted = sley__record_try_alloc(sizeof *posted);
    if (sley__unlikely(!posted))
        return post_anywhere(ex, fn, arg);
    sley__queue_push(&here->ready, callback_init(posted, fn, arg));
    return 0;
}

/* The calling thread's loop, if the caller is a task or a callback. */
static sley_loop *loop_in_turn(void)
{
    sley_loop *here = sley__tls.loop;
    return here && sley__loop_in_turn(here) ? here : NULL;
}

void sley__executor_call(sley_executor *ex, sley_loop *here, sley_fn *fn, void *arg)
{
    sley__call call;
    sley__call_enter(&call, here, ex->cls->root(ex, here));
    fn(arg);
    sley__call_leave(&call, here);
}

bool sley__executor_try_call(sley_executor *ex, sley_loop *here, sley_fn *fn, void *arg)
{
    if (!ex->cls->running_in(ex, here))
        return false;
    sley__executor_call(ex, here, fn, arg);
    return true;
}

int sley_dispatch(sley_executor *ex, sley_fn *fn, void *arg)
{
    sley_loop *here = loop_in_turn();
    if (here && ex && fn && (!here->call || here->call->depth < MAX_DISPATCH_DEPTH) &&
        ex->cls->try_call(ex, here, fn, arg))
        return 0;
    return sley_post(ex, fn, arg);
}

int sley_defer(sley_executor *ex, sley_fn *fn, void *arg)
{
    sley_loop *here = loop_in_turn();
    if (!here || !ex || !fn)
        return sley_post(ex, fn, arg);
    deferred *held = sley__record_alloc(sizeof *held);
    if (!held)
        return -ENOMEM;
    int error = too_late(ex, here) ? -ESHUTDOWN : ex->cls->reserve(ex, here);
    if (error) {
        sley__record_free(held, sizeof *held);
        return refused(__func__, error);
    }
    *held = (deferred){{.job.run = run_deferred, .fn = fn, .arg = arg}, ex};
    sley__queue_push(&here->deferred, &held->callback.job);
    return 0;
}

void sley__deferred_deliver(sley_loop *loop)
{
    for (sley__job *job; (job = sley__queue_pop(&loop->deferred));) {
        sley_executor *ex = ((deferred *)job)->ex;
        ex->cls->deliver(ex, loop, job);
    }
}

void sley__deferred_set_trap(sley_loop *loop, sley_executor *trap)
{
    static deferred only;
    only.ex = trap;
    loop->deferred = (sley__queue){&only.callback.job, &only.callback.job};
}

bool sley_running_in(const sley_executor *ex)
{
    sley_loop *here = loop_in_turn();
    return here && ex && ex->cls->running_in(ex, here);
}

void sley_work_begin(sley_executor *ex)
{
    if (sley_executor_ref(ex))
        ex->cls->guard(ex, 1);
}

void sley_work_end(sley_executor *ex)
{
    if (ex)
        ex->cls->guard(ex, -1);
    sley_executor_unref(ex);
}

void *sley__executor_new(const sley__executor_class *cls, size_t size)
{
    sley_executor *ex = sley__aligned_alloc(SLEY__CACHE_LINE, size);
    if (ex) {
        memset(ex, 0, size);
        ex->cls = cls;
        atomic_init(&ex->refs, 1);
    }
    return ex;
}

sley_executor *sley_executor_ref(sley_executor *ex)
{
    if (ex)
        ex->refs++;
    return ex;
}

void sley_executor_unref(sley_executor *ex)
{
    if (ex && --ex->refs == 0)
        ex->cls->free(ex);
}
