/* What becomes of the process's loops when it forks or exits. */
#include "core/loop/fork_exit.h"

#include "core/loop/tick.h"
#include "core/time/wall.h"
#include "platform/host/fork.h"
#include "platform/io/descriptor.h"
#include "platform/io/threads.h"

#include <sley/library.h>

#include <stdlib.h>

/* How long exit waits for another thread to come out of a callback or a task's turn. */
#define EXIT_TIMEOUT SLEY_S(1)
#define CHECK_INTERVAL SLEY_MS(5)

enum { UNASKED, ASKED, FLUSHING, FLUSHED };

static sley__host_mutex mutex;
sley__list sley__loops;
/* Once this is set, `sley__loops` does not change, and its members are not freed. */
static bool exiting;

static void lock(void) { sley__host_lock(&mutex); }
static void unlock(void) { sley__host_unlock(&mutex); }

static sley_loop *loop_at(sley__link *link)
{
    return sley__container_of(link, sley_loop, exit_state.link);
}

void sley__loops_add(sley_loop *loop)
{
    lock();
    if (!exiting)
        sley__list_push(&sley__loops, &loop->exit_state.link);
    unlock();
}

void sley__loops_remove(sley_loop *loop)
{
    lock();
    if (exiting) {
        sley_executor_ref(&loop->executor);
        sley_executor_ref(sley_pool_executor(loop->exit_state.pool));
    } else {
        sley__list_remove(&sley__loops, &loop->exit_state.link);
    }
    unlock();
}

void sley__loops_each(void (*fn)(sley_loop *loop, void *arg), void *arg)
{
    lock();
    sley__list_for_each (link, &sley__loops)
        fn(loop_at(link), arg);
    unlock();
}

/* ---- Exit ---- */

/* Keeps ops from ending and alarms from ringing, except the alarms that bound holds. Users' timers
 * and results may have gone with the stack of main(), and their hooks must not run during exit. */
static void freeze(sley_loop *loop)
{
    loop->frozen = true;
    sley__wall_forget(loop);
    sley__wheel_forget(&loop->alarms.wheel);
    sley__list_for_each (link, &loop->hold_timeouts) {
        sley__alarm *alarm = &sley__container_of(link, sley__hold_timeout, link)->alarm;
        if (alarm->ring)
            sley__alarm_set(alarm, loop, alarm->deadline, alarm->ring);
    }
}

static void flush(sley_loop *loop)
{
    freeze(loop);
    /* First, so that no waiting op is served: its buffer may have gone with the stack of main(). */
    sley__loop_evict_resources(loop, true);
    do
        sley__loop_tick_without_jobs(loop);
    while (loop->holds > 0);
    loop->frozen = false; /* A later destructor may await. */
}

bool sley__exit_asked(const sley_loop *loop) { return loop->exit_state.exit_stage == ASKED; }

/* The thread's ops can never end after the flush, so it sleeps until the process is gone. */
void sley__exit_comply(sley_loop *loop)
{
    _Atomic uint32_t *stage = &loop->exit_state.exit_stage;
    *stage = FLUSHING;
    flush(loop);
    *stage = FLUSHED;
    sley__futex_wake(stage);
    for (;;)
        sley__futex_wait(stage, FLUSHED, SLEY_FOREVER);
}

static void run_exit_job(sley__job *job, sley_loop *loop)
{
    (void)job;
    sley__exit_comply(loop);
}

static void ask(sley_loop *loop)
{
    sley__exit_state *exit_state = &loop->exit_state;
    if (!atomic_load_explicit(&exit_state->has_resources, memory_order_relaxed))
        return;
    exit_state->exit_job.run = run_exit_job;
    exit_state->exit_stage = ASKED;
    if (!sley__loop_send(loop, &exit_state->exit_job))
        exit_state->exit_stage = UNASKED;
    else if (exit_state->pool)
        sley__pool_wake_stopped(exit_state->pool);
}

/* A thread of the user's that is away from its loop may never come back. */
static bool is_in_its_loop(const sley__exit_state *exit_state)
{
    return exit_state->pool || atomic_load_explicit(&exit_state->running, memory_order_relaxed);
}

static void wait_for(sley__exit_state *exit_state, sley_ns deadline)
{
    for (uint32_t stage; (stage = exit_state->exit_stage) == ASKED || stage == FLUSHING;) {
        sley_ns now = sley__clock_real();
        if (stage == ASKED && !is_in_its_loop(exit_state)) {
            if (atomic_load_explicit(&exit_state->unsent, memory_order_relaxed) > 0)
                sley_log("exit has lost the unsent output of a thread that is away from its loop: "
                         "call sley_loop_close on that thread first");
            return;
        }
        if (stage == ASKED && now >= deadline) {
            sley_log("exit waited 1 s for a thread that is busy in a task or callback: any "
                     "output that it has not sent is lost");
            return;
        }
        sley__futex_wait_for(&exit_state->exit_stage, stage,
                             stage == ASKED ? CHECK_INTERVAL : SLEY_FOREVER);
    }
}

/* A destructor, so that it follows the program's own exit handlers, which may still write. */
__attribute__((destructor(101))) static void flush_at_exit(void)
{
    lock();
    exiting = true;
    unlock();
    sley_ns deadline = sley__clock_real() + EXIT_TIMEOUT;
    sley__list_for_each (link, &sley__loops)
        if (loop_at(link) != sley__tls.loop)
            ask(loop_at(link));
    if (sley__tls.loop)
        flush(sley__tls.loop);
    sley__list_for_each (link, &sley__loops)
        wait_for(&loop_at(link)->exit_state, deadline);
    sley__tls.io->descriptors->prepare_exit();
}

/* ---- Fork ---- */

static _Noreturn void abort_in_child(void)
{
    sley_log("a process that was forked inside a task or callback has returned from it: end it "
             "with exec, exit or _exit, or fork outside the loop");
    abort();
}

static void trap_deliver(sley_executor *ex, sley_loop *here, sley__job *job)
{
    (void)ex, (void)here, (void)job;
    abort_in_child();
}

static ssize_t trap_child_ended(sley_op *op, sley_loop *loop, uint32_t index, ssize_t result)
{
    (void)op, (void)loop, (void)index, (void)result;
    abort_in_child();
}

/* The frames below the fork belong to the parent's loop, and would go on to do its work again.
 * The trap is at the end of the turn, since a pool or a strand runs many turns in one job. */
static void trap_return_to_loop(sley_loop *loop)
{
    static const sley__op_class cls = {.name = "fork", .child_ended = trap_child_ended};
    static sley_op parent = {.cls = &cls};
    static const sley__executor_class trap_class = {.deliver = trap_deliver};
    static sley_executor trap = {.cls = &trap_class};
    sley__deferred_set_trap(loop, &trap);
    sley__task *task = loop->task;
    while (task && task->is_block) /* The child leaves a SLEY_SCOPE without ending its body. */
        task = (sley__task *)task->op.parent->parent;
    if (task) {
        task->op.parent = &parent;
        task->op.flags &= (uint16_t)~SLEY__OP_LISTED;
        task->fiber->parked_before = true;
    }
}

/* The parent's loops stay in the child's memory, marked closed, since handles point to them. */
static void forget_loops(void)
{
    for (sley__link *link; (link = sley__list_pop(&sley__loops));) {
        loop_at(link)->closing = true;
        sley__inbox_forget(&loop_at(link)->inbox);
    }
    exiting = false;
    if (sley__tls.loop && sley__loop_in_turn(sley__tls.loop))
        trap_return_to_loop(sley__tls.loop);
    sley__tls.loop = NULL;
    unlock();
}

SLEY__AT_FORK(lock, unlock, forget_loops)
