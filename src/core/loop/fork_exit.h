/* What becomes of the process's loops when it forks or exits. */
#ifndef SLEY_CORE_LOOP_FORK_EXIT_H
#define SLEY_CORE_LOOP_FORK_EXIT_H

#include "base/job.h"
#include "base/list.h"

#include <sley/loop.h>

#include <stdatomic.h>

/* What a thread that forks or exits knows of a loop. */
typedef struct sley__exit_state {
    sley__link link;
    sley__job exit_job;
    _Atomic(struct sley_pool *) pool; /* Whose own thread this is. */
    /* Hints for exit, and so relaxed. */
    atomic_bool running;
    atomic_bool has_resources;
    atomic_uint unsent;          /* How many handles have output that waits for the loop to run. */
    _Atomic uint32_t exit_stage; /* A futex. */
} sley__exit_state;

/* Records whether a handle has output that only its loop can send. Exit logs the loss of it if the
 * thread is away from that loop. `*counted` is the handle's own, and starts as false. */
static inline void sley__exit_count_unsent(sley__exit_state *exit_state, bool *counted, bool unsent)
{
    if (*counted == unsent)
        return;
    *counted = unsent;
    atomic_fetch_add_explicit(&exit_state->unsent, unsent ? 1u : -1u, memory_order_relaxed);
}

/* Of every loop's exit state. Not static, so that the gdb script finds it by name. */
extern sley__list sley__loops;

/* From when a loop is whole until it begins to come apart. */
void sley__loops_add(sley_loop *loop);
void sley__loops_remove(sley_loop *loop);

/* Calls `fn` for each loop, under a lock that keeps them from opening or closing. */
void sley__loops_each(void (*fn)(sley_loop *loop, void *arg), void *arg);

/* For a pool's thread that waits outside its loop. */
bool sley__exit_asked(const sley_loop *loop);
_Noreturn void sley__exit_comply(sley_loop *loop);

#endif
