/* The root scope that a pool or a strand has on the loop that runs it. */
#ifndef SLEY_CORE_EXECUTOR_EXECUTOR_SCOPE_H
#define SLEY_CORE_EXECUTOR_EXECUTOR_SCOPE_H

#include "base/job.h"
#include "core/loop/loop.h"

/* While this scope has members, it is itself a member of the root scope of `host`. */
typedef struct sley__executor_scope {
    sley__scope scope;
    sley_executor *host; /* NULL: the loop. */
    /* Called as it gets its first member, and when the last has ended. */
    void (*attach)(struct sley__executor_scope *root, sley_loop *loop);
    void (*detach)(struct sley__executor_scope *root);
} sley__executor_scope;

/* Sets up `scope`. The caller sets the rest. */
void sley__executor_scope_init(sley__executor_scope *root);

static inline bool sley__executor_scope_empty(const sley__executor_scope *root)
{
    return root->scope.branch.live == 0;
}

/* Runs `job` as a turn in this scope. */
void sley__executor_scope_run(sley__executor_scope *root, sley_loop *loop, sley__job *job);

/* The `running_in` of an executor that is recognised by its scopes. It asks `within` about the
 * scope of the running code, and about those of the tasks and callbacks that this code is nested
 * in. */
SLEY__INLINE bool sley__running_within(const sley_executor *ex, const sley_loop *here,
                                       bool (*within)(const sley__scope *, const sley_executor *))
{
    if (here->task && within(here->task->scope, ex))
        return true;
    for (const sley__call *call = here->call; call; call = call->outer)
        if (within(call->scope, ex) || (call->caller && within(call->caller->scope, ex)))
            return true;
    return false;
}

#endif
