/* A loop as an executor: all that other threads may ask of it. */
#include "core/loop/loop.h"
#include "platform/host/libc.h"

#include <stdlib.h>

static int submit(sley_executor *ex, sley_loop *here, sley__job *job)
{
    sley_loop *loop = (sley_loop *)ex;
    /* Relaxed: a job that slips past this is either run or refused by the inbox. */
    if (loop != here && atomic_load_explicit(&loop->closing, memory_order_relaxed))
        return -ESHUTDOWN;
    return sley__loop_send(loop, job) ? 0 : -ESHUTDOWN;
}

static void deliver(sley_executor *ex, sley_loop *here, sley__job *job)
{
    sley_loop *loop = (sley_loop *)ex;
    if (job)
        sley__loop_send(loop, job);
    if (loop != here) {
        loop->reserved--;
        sley__loop_nudge(loop);
        sley_executor_unref(ex);
    }
}

static int reserve(sley_executor *ex, sley_loop *here)
{
    sley_loop *loop = (sley_loop *)ex;
    if (loop == here)
        return 0;
    /* Closing sets its flag and then reads the count, so one of the two sees the other. */
    sley_executor_ref(ex);
    loop->reserved++;
    if (!loop->closing)
        return 0;
    deliver(ex, here, NULL);
    return -ESHUTDOWN;
}

static bool running_in(const sley_executor *ex, const sley_loop *here)
{
    return ex == &here->executor;
}

static sley__scope *root(sley_executor *ex, sley_loop *here)
{
    (void)ex;
    return &here->root;
}

static void guard(sley_executor *ex, int change)
{
    sley_loop *loop = (sley_loop *)ex;
    if (atomic_fetch_add(&loop->guards, (size_t)change) == (size_t)-change)
        sley__loop_nudge(loop);
}

static void free_loop(sley_executor *ex) { sley__aligned_free(ex); }

const sley__executor_class sley__loop_executor_class = {.submit = submit,
                                                        .reserve = reserve,
                                                        .deliver = deliver,
                                                        .running_in = running_in,
                                                        .try_call = sley__executor_try_call,
                                                        .root = root,
                                                        .guard = guard,
                                                        .free = free_loop};

sley_executor *sley_loop_executor(sley_loop *loop) { return (sley_executor *)loop; }

/* The loop's thread may see the flag and close it before this returns. A restart nudges too, for
 * another main loop that drives it. */
static void set_stopped(sley_loop *loop, bool stopped)
{
    if (sley_executor_ref(sley_loop_executor(loop))) {
        loop->stopped = stopped;
        sley__loop_nudge(loop);
        sley_executor_unref(&loop->executor);
    }
}

void sley_loop_stop(sley_loop *loop) { set_stopped(loop, true); }
void sley_loop_restart(sley_loop *loop) { set_stopped(loop, false); }

bool sley_loop_stopped(const sley_loop *loop) { return loop && loop->stopped; }
