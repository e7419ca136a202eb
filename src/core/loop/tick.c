/* Runs a loop, one tick after another.
 *
 * A tick notes which alarms are due, polls for I/O, collects the inbox, runs the jobs that are then
 * ready, rings the alarms that it noted, runs the jobs that those queued, and runs the tick hooks.
 * The clock is read before the poll, and the alarms ring after the jobs, so that whatever arrived
 * before a deadline beats its timeout however late the tick is. */
#include "core/loop/tick.h"

#include "core/task/coroutine.h"

#include <sley/library.h>

static void run_tick_hooks(sley_loop *loop)
{
    unsigned round = loop->hook_round++;
    while (!sley__list_empty(&loop->tick_hooks)) {
        sley__tick_hook *tick_hook =
            sley__container_of(loop->tick_hooks.first, sley__tick_hook, link);
        void (*run)(sley__tick_hook *, sley_loop *) = tick_hook->run;
        if (tick_hook->round != round)
            return;
        sley__tick_hook_cancel(tick_hook, loop);
        run(tick_hook, loop);
    }
}

/* The inbox is checked last, because another thread may post a job and then drop its guard. */
static bool out_of_work(sley_loop *loop)
{
    sley__goal goal = loop->goal;
    if (goal == SLEY__GOAL_AWAIT || goal > SLEY__GOAL_RUN)
        return false;
    return !sley__loop_has_members(loop) && (goal == SLEY__GOAL_DRAIN || loop->holds == 0) &&
           (goal != SLEY__GOAL_RUN || loop->guards == 0) && loop->reserved == 0 &&
           !sley__inbox_has_jobs(&loop->inbox);
}

static bool must_wake(sley_loop *loop)
{
    return (loop->goal >= SLEY__GOAL_RUN && loop->stopped) || out_of_work(loop) ||
           (loop->worker && sley__worker_notified(loop->worker));
}

/* A loop with no alarm and no I/O may be deadlocked, so it wakes once to check. That timed sleep is
 * skipped if other threads have woken it before, since they probably will again. It is not skipped
 * while there are keyed waits, which no other thread can end. */
static sley_ns sleep_deadline(sley_loop *loop)
{
    sley_ns deadline = sley__alarms_next(&loop->alarms);
    if ((!loop->inbox.wakes_owed || loop->keys.keys) && deadline == SLEY_FOREVER &&
        !sley__loop_has_io(loop))
        return sley__deadlock_look(loop);
    return deadline;
}

/* Gives false if a worker found work in its pool, and so did not sleep. */
static bool sleep_until_needed(sley_loop *loop)
{
    if (loop->goal != SLEY__GOAL_SERVE) {
        sley__inbox_sleep(loop, sleep_deadline(loop), must_wake);
    } else if (sley__worker_begin_idle(loop->worker)) {
        sley__inbox_sleep(loop, sley__alarms_next(&loop->alarms), must_wake);
        sley__worker_end_idle(loop->worker);
    } else {
        return false;
    }
    return true;
}

static bool idle(const sley_loop *loop)
{
    return sley__queue_empty(&loop->ready) && sley__list_empty(&loop->tick_hooks) &&
           sley__queue_empty(&loop->deferred);
}

static void add_ready_to_tick(sley_loop *loop)
{
    if (!sley__queue_empty(&loop->ready))
        sley__queue_append(&loop->tick, sley__queue_take(&loop->ready));
}

/* What the alarms wake runs in this tick. What was queued before stays for the next. */
static void ring_alarms(sley_loop *loop)
{
    sley__queue next_tick = sley__queue_take(&loop->ready);
    sley__wheel_ring(&loop->alarms.wheel, loop);
    add_ready_to_tick(loop);
    loop->ready = next_tick;
}

static bool only_yielded_tasks(const sley__queue *jobs)
{
    for (const sley__job *job = jobs->first; job; job = job->next) {
        const sley__task *task = sley__job_task(job);
        if (task ? task->last_await != SLEY__TASK_YIELDED : !sley__job_ends_coroutine_yield(job))
            return false;
    }
    return true;
}

/* No job runs between these polls, so no new op starts and the work is bounded. */
static void finish_partial_io(sley_loop *loop)
{
    enum { MOST_POLLS = 128 };
    for (int polls = 0; loop->poll_again && polls < MOST_POLLS; polls++) {
        loop->poll_again = false;
        run_tick_hooks(loop);
        if (sley__loop_has_io(loop))
            sley__backend_wait(loop->backend, 0);
    }
}

/* Ends one tick and begins the next. False if there is no work left to wait for. */
static bool begin_tick(sley_loop *loop)
{
    run_tick_hooks(loop);
    if (loop->worker)
        sley__worker_poll(loop->worker);
    if (idle(loop) && out_of_work(loop))
        return false;
    bool sleeps = idle(loop) && loop->goal != SLEY__GOAL_POLL && sley__inbox_empty(&loop->inbox);
    if (sleeps && sley__unlikely(loop->inspect.times_sleep))
        return sley__inspect_sleep(loop, begin_tick);
    /* A loop that polls looks for spare memory too, because a busy server may never sleep. */
    if ((sleeps || loop->goal == SLEY__GOAL_POLL || sley__loop_has_io(loop)) &&
        sley__memory_is_idle())
        sley__trim_later(loop);
    bool slept = sleeps && sleep_until_needed(loop);
    sley__alarms_expire(loop);
    /* A sleep has polled, but before the clock was read. The thread may have stalled since. */
    if (sley__loop_has_io(loop) && (!slept || sley__alarms_expired(&loop->alarms)))
        sley__backend_wait(loop->backend, 0);
    if (sley__alarms_expired(&loop->alarms))
        finish_partial_io(loop);
    sley__inbox_collect(loop);
    add_ready_to_tick(loop);
    /* A task that yielded has received nothing, so it gets no further turn past its timeout. */
    if (sley__alarms_expired(&loop->alarms) && only_yielded_tasks(&loop->tick))
        ring_alarms(loop);
    return true;
}

/* An observed job must be one turn. Halting after it keeps a task from switching straight to the
 * next, and keeps a job from running a batch of callbacks. Simulated threads need the same, to be
 * interleaved between any two turns. */
static void run_observed(sley_loop *loop, sley__job *job)
{
    size_t halt_at = loop->halt_at;
    if (sley__thread_preempt() || sley__observing)
        loop->halt_at = loop->turns + 1;
    if (sley__observing)
        sley__inspect_run(job, loop);
    else
        SLEY__CALL_USER(job->run(job, loop));
    if (loop->halt_at != 0)
        loop->halt_at = halt_at;
}

SLEY__INLINE void run_jobs(sley_loop *loop, sley__goal goal, bool observed)
{
    while (sley__loop_next_turn(loop)) {
        if (sley__likely(!sley__queue_empty(&loop->tick) || sley__loop_roll_over(loop))) {
            sley__job *job = sley__queue_pop(&loop->tick);
            if (observed)
                run_observed(loop, job);
            else
                SLEY__CALL_USER(job->run(job, loop));
        } else if (sley__alarms_expired(&loop->alarms)) {
            ring_alarms(loop);
        } else if (goal == SLEY__GOAL_POLL || !begin_tick(loop)) {
            break;
        }
    }
}

SLEY__COLD static void run_observed_jobs(sley_loop *loop, sley__goal goal)
{
    sley__inspect_thread_runs(loop, NULL);
    run_jobs(loop, goal, true);
}

void sley__loop_run(sley_loop *loop, sley__goal goal, size_t turns)
{
    sley__task *task = loop->task;
    sley__exceptions aside = sley__exceptions_set_aside(loop);
    /* A task that the thread has awaited runs the loop from inside itself, with its own mode. */
    bool in_task = sley__loop_in_turn(loop);
    sley__fp_mode fp_mode = in_task ? sley__fp_mode_exchange(loop->fp_mode) : 0;
    loop->task = NULL;
    sley__loop_begin_run(loop, goal, turns, __builtin_dwarf_cfa());
    if (sley__unlikely(loop->embedding))
        sley__embed_enter(loop);
    if (goal == SLEY__GOAL_POLL && !sley__loop_halted(loop)) {
        ring_alarms(loop); /* The last call may have returned before its tick's alarms rang. */
        begin_tick(loop);
    }
    if (sley__unlikely(loop->observed))
        run_observed_jobs(loop, goal);
    else
        run_jobs(loop, goal, false);
    sley__loop_end_run(loop);
    loop->task = task;
    if (in_task && sley__unlikely(fp_mode != loop->fp_mode))
        sley__fp_mode_set(fp_mode);
    sley__exceptions_restore(aside);
}

void sley__loop_leave(sley_loop *loop)
{
    sley__turn_leave(loop);
    if (!sley__list_empty(&loop->tick_hooks))
        run_tick_hooks(loop);
    if (loop->backend)
        sley__backend_submit(loop->backend);
    if (sley__unlikely(loop->embedding))
        sley__embed_leave(loop);
    else if (sley__unlikely(loop->stacks.crowded))
        sley__stacks_leave(&loop->stacks);
}

void sley__loop_tick_without_jobs(sley_loop *loop)
{
    sley__loop_leave(loop);
    if (loop->backend && loop->holds > 0 && sley__list_empty(&loop->tick_hooks))
        sley__backend_wait(loop->backend, sley__alarms_next(&loop->alarms));
    sley__alarms_expire(loop);
    sley__wheel_ring(&loop->alarms.wheel, loop);
}

bool sley__loop_may_run(const sley_loop *loop, const char *call)
{
    if (sley__loop_in_turn(loop))
        sley_log("%s was called inside a task or callback: call it from the thread itself", call);
    return !sley__loop_in_turn(loop);
}

static void run_time_is_up(sley__alarm *alarm, sley_loop *loop)
{
    (void)alarm;
    sley__loop_halt(loop);
}

static ssize_t run(const char *call, sley__goal goal, size_t turns, sley_ns limit)
{
    sley_loop *loop = sley__loop_get();
    if (!loop)
        return -ENOMEM;
    if (!sley__loop_may_run(loop, call))
        return -EDEADLK;
    size_t before = loop->turns;
    sley__alarm alarm = {0};
    if (limit != SLEY_FOREVER)
        sley__alarm_set_after(&alarm, loop, limit, run_time_is_up);
    sley__loop_run(loop, goal, turns);
    sley__alarm_clear(&alarm, loop);
    sley__loop_leave(loop);
    return (ssize_t)(loop->turns - before);
}

ssize_t sley_run(void) { return run(__func__, SLEY__GOAL_RUN, SIZE_MAX, SLEY_FOREVER); }
ssize_t sley_run_one(void) { return run(__func__, SLEY__GOAL_RUN, 1, SLEY_FOREVER); }
ssize_t sley_poll(void) { return run(__func__, SLEY__GOAL_POLL, SIZE_MAX, SLEY_FOREVER); }
ssize_t sley_poll_one(void) { return run(__func__, SLEY__GOAL_POLL, 1, SLEY_FOREVER); }

ssize_t sley_run_for(sley_ns limit)
{
    if (limit <= 0)
        return run(__func__, SLEY__GOAL_POLL, SIZE_MAX, SLEY_FOREVER);
    return run(__func__, SLEY__GOAL_RUN, SIZE_MAX, limit);
}
