/* Runs a loop, one tick after another. */
#ifndef SLEY_CORE_LOOP_TICK_H
#define SLEY_CORE_LOOP_TICK_H

#include "core/executor/pool.h"
#include "core/loop/exceptions.h"
#include "core/loop/turn.h"

/* Runs the loop, from the thread's own stack, towards `goal` or until `turns` more have run. */
void sley__loop_run(sley_loop *loop, sley__goal goal, size_t turns);

/* Sends the output before the thread returns to its own code, where it may stay for long. */
void sley__loop_leave(sley_loop *loop);

/* Runs the tick hooks, waits for the back end or an alarm, and runs no job. For exit. */
void sley__loop_tick_without_jobs(sley_loop *loop);

/* Notes that the thread lets its loop run, from the call whose frame is `frame`. */
SLEY__INLINE void sley__loop_begin_run(sley_loop *loop, sley__goal goal, size_t turns,
                                       const void *frame)
{
    loop->goal = goal;
    loop->halt_at = turns == SIZE_MAX ? turns : loop->turns + turns;
    loop->inspect.run_frame = frame;
    atomic_store_explicit(&loop->exit_state.running, true, memory_order_relaxed);
}

SLEY__INLINE void sley__loop_end_run(sley_loop *loop)
{
    atomic_store_explicit(&loop->exit_state.running, false, memory_order_relaxed);
}

/* Makes sley__loop_run() return after the job that is running. */
static inline void sley__loop_halt(sley_loop *loop) { loop->halt_at = 0; }

/* Relaxed: a stop publishes nothing, and the check before sleeping is sequentially consistent. */
SLEY__INLINE bool sley__loop_halted(const sley_loop *loop)
{
    return sley__unlikely(loop->turns >= loop->halt_at) ||
           (sley__unlikely(atomic_load_explicit(&loop->stopped, memory_order_relaxed)) &&
            loop->goal >= SLEY__GOAL_RUN);
}

static inline bool sley__loop_has_io(const sley_loop *loop)
{
    return loop->backend && sley__backend_busy(loop->backend);
}

/* Begins the next tick in place, if it would have no hook, I/O, inbox or alarm to attend to. Any
 * stack may call it, so a task that yields need not switch to the thread's. */
SLEY__INLINE bool sley__loop_roll_over(sley_loop *loop)
{
    if (sley__unlikely(sley__queue_empty(&loop->ready) || !sley__list_empty(&loop->tick_hooks) ||
                       loop->goal == SLEY__GOAL_POLL || !sley__inbox_empty(&loop->inbox)))
        return false;
    if (sley__likely(sley__loop_has_io(loop)) &&
        sley__unlikely(!sley__backend_may_skip(loop->backend)))
        return false;
    if (sley__unlikely(!sley__alarms_none_due(&loop->alarms)))
        return false;
    if (sley__unlikely(loop->worker))
        sley__worker_poll(loop->worker);
    loop->tick.first = loop->ready.first;
    loop->tick.last = loop->ready.last;
    loop->ready.first = NULL;
    return true;
}

/* Ends a turn, and tells whether another may begin. */
static inline bool sley__loop_next_turn(sley_loop *loop)
{
    sley__turn_leave(loop);
    return !sley__loop_halted(loop);
}

#endif
