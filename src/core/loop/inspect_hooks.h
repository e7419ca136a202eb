/* The seam to src/inspect: what a loop keeps for it, and the calls that it answers. */
#ifndef SLEY_CORE_LOOP_INSPECT_HOOKS_H
#define SLEY_CORE_LOOP_INSPECT_HOOKS_H

#include "core/task/task.h"
#include "core/time/wheel.h"

#include <stdatomic.h>

enum { SLEY__KEPT_NAME_SIZE = 128 };

/* A turn under way. It keeps its own name, since the task may be gone when it ends. */
typedef struct sley__turn {
    struct sley__turn *outer;
    const char *kind;
    uintptr_t function;
    sley_ns began, inner;
    bool explained; /* It, or one inside it, has been reported as long. */
    char name[SLEY__KEPT_NAME_SIZE];
} sley__turn;

typedef struct sley__inspect_state {
    int thread_id;
    const void *run_frame; /* Of the call that is running the loop. */

    sley__list candidates; /* Not yet examined, oldest first. */
    sley__alarm examine;
    unsigned round;
    sley_ns look_at, look_pause; /* For an idle loop. */
    size_t look_turns;

    bool times_sleep;
    sley_ns opened_at, cpu_at_open, asleep;

    sley__turn *turn;
    sley__turn thread_turn;
    _Atomic uint64_t arrow; /* In the trace, from the thread that has woken this one. */
} sley__inspect_state;

/* On the loop's thread, once it is whole, and when its last op has ended. */
void sley__inspect_open(sley_loop *loop);
void sley__inspect_close(sley_loop *loop);

/* For a loop that `times_sleep` and is about to: calls `begin_tick` again, with that flag clear. */
SLEY__COLD bool sley__inspect_sleep(sley_loop *loop, bool (*begin_tick)(sley_loop *loop));

/* ---- With SLEY_DEBUG or SLEY_TRACE ---- */

/* Set as the library loads. The calls below are made only if it is. */
extern __attribute__((visibility("hidden"))) bool sley__observing;

/* Runs `job` as a turn. */
SLEY__COLD void sley__inspect_run(sley__job *job, sley_loop *loop);

/* Begin and end the turn of a task or a coroutine. Turns nest. */
void sley__turn_of_coroutine(sley__turn *turn, sley_loop *loop, const sley_op *op);
void sley__turn_of_task(sley__turn *turn, sley_loop *loop, const sley__task *task);
void sley__turn_end(sley__turn *turn, sley_loop *loop);

/* From now on the thread's own stack runs `task`, or with NULL the loop. */
void sley__inspect_thread_runs(sley_loop *loop, const sley__task *task);

/* Before a task is launched on `fiber`, and as its function returns. */
void sley__inspect_launch(sley__fiber *fiber);
void sley__inspect_pause(const sley__task *task);

/* In place of `park`. */
ssize_t sley__inspect_park(sley_loop *loop, sley__fiber *fiber,
                           ssize_t (*park)(sley_loop *loop, sley__fiber *fiber));

/* The caller is about to wake another thread's loop. */
SLEY__COLD void sley__inspect_wake(sley_loop *loop);

/* What a queued job is going to run, each from the file that knows: NULL or 0 for any other job. */
const sley__task *sley__job_task(const sley__job *job);
uintptr_t sley__job_callback(const sley__job *job);
uintptr_t sley__job_handler(const sley__job *job);

/* ---- Deadlocks ---- */

/* Part of a wait that could close a cycle: one for a mutex or for a future. */
typedef struct sley__deadlock_candidate {
    union {
        sley__link link;              /* While `round` is not 0. */
        struct sley__long_wait *wait; /* Once it has been examined. NULL if memory was short. */
    };
    uint32_t round;
    uint32_t offset; /* From its op. */
} sley__deadlock_candidate;

/* For as long as `op`, which `candidate` is part of, is pending. Its `describe` sets `awaits`. */
void sley__deadlock_candidate_add(sley__deadlock_candidate *candidate, sley_op *op,
                                  sley_loop *loop);
void sley__deadlock_candidate_remove(sley__deadlock_candidate *candidate, sley_loop *loop);

/* The loop is about to sleep with no deadline and no I/O. Gives when to ask again. */
SLEY__COLD sley_ns sley__deadlock_look(sley_loop *loop);

/* The real thread's loops have no timer or I/O to come. Gives whether it has reported a deadlock.
 */
SLEY__COLD bool sley__deadlock_report_idle(void);

#endif
