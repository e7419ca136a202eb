/* Coroutines: ops that run users' code in turns, as tasks do, but have no stack. */
#ifndef SLEY_CORE_TASK_COROUTINE_H
#define SLEY_CORE_TASK_COROUTINE_H

#include "core/loop/loop.h"

#include <sley/coroutine.h>

typedef struct sley__coroutine {
    sley_op op;
    union {
        sley__job job;    /* Gives it its next turn. */
        sley_op *awaited; /* While `job.run` is NULL. */
    };
    sley__scope *scope; /* NULL until it starts. */
    const sley_coroutine_class *hooks;
    union {
        ssize_t result;
        /* During an await: where its result goes. That place holds the op itself while the
         * coroutine gives way before starting the op. */
        ssize_t *answer;
    };
} sley__coroutine;

extern __attribute__((visibility("hidden"))) const sley__op_class sley__coroutine_class;

/* Tells whether `op` is a task or a coroutine. What such an op awaits is its code's own affair, so
 * a walk up from there that looks for a race or a name stops at it. */
static inline bool sley__op_runs_code(const sley_op *op)
{
    return op->cls == &sley__task_class || op->cls == &sley__coroutine_class;
}

/* The coroutine whose turn the loop's innermost callback is, or NULL. */
const sley_op *sley__coroutine_running(const sley_loop *loop);

/* The coroutine that a queued job is going to resume, or NULL. */
const sley_op *sley__job_coroutine(const sley__job *job);

/* Tells whether a queued job is going to resume a coroutine that has yielded. */
bool sley__job_ends_coroutine_yield(const sley__job *job);

/* The `backtrace` hook of its class. */
size_t sley__coroutine_backtrace(const sley_op *op, uintptr_t functions[], size_t most);

#endif
