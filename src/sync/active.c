/* Makes and destroys active objects, and runs the threads of those that have their own. */
#include "sync/active.h"

#include "base/options.h"
#include "core/loop/loop.h"
#include "platform/host/libc.h"
#include "platform/io/descriptor.h"
#include "platform/io/threads.h"

#include <sley/library.h>

#include <stdlib.h>
#include <string.h>

enum { DEFAULT_CAPACITY = 65536 };

void sley__active_free(sley_active *a)
{
    sley_future_release(a->drained);
    sley_future_release(a->ended);
    sley_executor_unref(a->executor);
    sley__aligned_free(a);
}

/* sley_future_stop() is the wait that needs no memory and ignores cancels. */
static void *run_own_thread(void *arg)
{
    sley_active *a = arg;
    sley_executor *executor = sley_executor_ref(sley_loop_executor(sley_this_loop()));
    a->executor = executor;
    a->thread_ready = 1;
    sley__futex_wake(&a->thread_ready);
    if (!executor)
        return NULL;
    sley_future_stop(a->drained);
    sley_loop_close();
    sley__promise_resolve(a->ended, 0);
    sley__active_unref(a);
    return NULL;
}

static const sley__promise_class plain_promise = {0};

static void close_object(void *a) { sley__active_close(a); }

/* The thread's loop becomes the object's executor. */
static int start_own_thread(sley_active *a)
{
    const sley__thread_main main = {"sley-active", run_own_thread, close_object, a};
    a->ended = sley__promise_new(&plain_promise, 0);
    if (!a->ended)
        return -ENOMEM;
    int error = sley__thread_start(&a->thread, &main);
    while (!error && !a->thread_ready)
        sley__futex_wait(&a->thread_ready, 0, SLEY_FOREVER);
    if (!error && !a->executor) {
        sley__thread_join(a->thread);
        error = -ENOMEM;
    }
    if (error)
        sley__promise_resolve(a->ended, error);
    else
        a->refs++;
    return error;
}

int sley_active_create(sley_active **out, void *servant, const sley_active_options *options)
{
    if (!out) {
        sley_log("sley_active_create needs a place for the object");
        return -EINVAL;
    }
    *out = NULL;
    if (!sley__options_known(options))
        return -EINVAL;
    sley_active *a = sley__aligned_alloc(_Alignof(sley_active), sizeof *a);
    if (!a)
        return -ENOMEM;
    memset(a, 0, sizeof *a);
    atomic_init(&a->refs, 1);
    a->servant = servant;
    a->room = a->capacity = options && options->capacity ? options->capacity : DEFAULT_CAPACITY;
    a->executor = sley_executor_ref(options ? options->executor : NULL);
    a->generation = sley__generation;
    sley__active_init_server(a);
    a->drained = sley__promise_new(&plain_promise, 0);
    int error = a->drained ? 0 : -ENOMEM;
    if (!error && !a->executor)
        error = start_own_thread(a);
    if (error) {
        if (a->drained)
            sley__promise_resolve(a->drained, error);
        sley__active_unref(a);
        return error;
    }
    *out = a;
    return 0;
}

/* False if waiting is impossible here. */
static bool wait_for_end(sley_active *a)
{
    sley_loop *here = sley__tls.loop;
    if (!a->ended) {
        bool may_await = !here || (here->task && !sley__active_within_method(&here->task->op, a));
        if (may_await)
            sley_future_stop(a->drained);
        return sley_future_done(a->drained, NULL);
    }
    if (sley_loop_executor(here) == a->executor) {
        sley__thread_detach(a->thread);
        return false;
    }
    if (here && here->task)
        sley_future_stop(a->ended);
    sley__thread_join(a->thread);
    return true;
}

void sley_active_destroy(sley_active *a)
{
    if (!a || a->generation != sley__generation)
        return;
    sley__active_close(a);
    if (!wait_for_end(a))
        sley_log("sley_active_destroy cannot wait here, so the servant is still in use: call it "
                 "from a task or thread outside the object");
    sley__active_unref(a);
}
