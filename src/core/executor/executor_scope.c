/* The root scope that a pool or a strand has on the loop that runs it. */
#include "core/executor/executor_scope.h"
#include "core/loop/turn.h"

#include <sley/library.h>

static ssize_t root_start(sley_op *op, sley_loop *loop)
{
    (void)loop;
    ((sley__scope *)op)->cancelled = sley__op_cancelled(op);
    return SLEY__PENDING;
}

static void root_destroy(sley_op *op)
{
    sley__executor_scope *root = (sley__executor_scope *)op;
    root->scope.cancelled = false;
    root->detach(root);
}

static const sley__op_class root_class = {.name = "executor",
                                          .start = root_start,
                                          .cancel = sley__scope_cancel,
                                          .destroy = root_destroy,
                                          .child_ended = sley__scope_child_ended,
                                          .starts_cancelled = true};

static void occupied(sley__scope *scope, sley_loop *loop)
{
    sley__executor_scope *root = (sley__executor_scope *)scope;
    sley_executor *host = root->host;
    root->attach(root, loop);
    scope->branch.op = (sley_op){.cls = &root_class};
    sley__scope_adopt(host ? host->cls->root(host, loop) : &loop->root, loop, &scope->branch.op);
}

static void refuse_cancel(sley__scope *scope, sley_ns deadline, ssize_t failure)
{
    (void)scope, (void)deadline, (void)failure;
    sley_log("sley_scope_cancel cannot cancel the root scope of a pool or strand: open a scope");
}

void sley__executor_scope_init(sley__executor_scope *root)
{
    static const sley__scope_kind kind = {.occupied = occupied, .relay = refuse_cancel};
    root->scope.branch.op = (sley_op){.cls = &root_class};
    sley__scope_init(&root->scope, &kind, NULL);
    root->scope.reach = SLEY__REACH_NOTHING;
}

void sley__executor_scope_run(sley__executor_scope *root, sley_loop *loop, sley__job *job)
{
    sley__call call;
    sley__call_enter(&call, loop, &root->scope);
    if (sley__unlikely(sley__observing))
        sley__inspect_run(job, loop);
    else
        job->run(job, loop);
    sley__call_leave(&call, loop);
}
