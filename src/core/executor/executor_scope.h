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

#endif
