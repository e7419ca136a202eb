/* The root scope that a pool or a strand has on the loop that runs it. */
#include "core/executor/executor_scope.h"

#include <sley/library.h>

static ssize_t tenant_start(sley_op *op, sley_loop *loop)
{
    (void)loop;
    ((sley__scope *)op)->cancelled = sley__op_cancelled(op);
    return SLEY__PENDING;
}

static void tenant_destroy(sley_op *op)
{
    sley__tenant *tenant = (sley__tenant *)op;
    tenant->scope.cancelled = false;
    tenant->move_out(tenant);
}

static const sley__op_class tenant_class = {.name = "executor",
                                            .start = tenant_start,
                                            .cancel = sley__scope_cancel,
                                            .destroy = tenant_destroy,
                                            .child_ended = sley__scope_child_ended,
                                            .starts_cancelled = true};

static void occupied(sley__scope *scope, sley_loop *loop)
{
    sley__tenant *tenant = (sley__tenant *)scope;
    sley_executor *host = tenant->host;
    tenant->move_in(tenant, loop);
    scope->branch.op = (sley_op){.cls = &tenant_class};
    sley__scope_adopt(host ? host->cls->root(host, loop) : &loop->root, loop, &scope->branch.op);
}

static void refuse_cancel(sley__scope *scope, sley_ns deadline, ssize_t failure)
{
    (void)scope, (void)deadline, (void)failure;
    sley_log("sley_scope_cancel cannot cancel the root scope of a pool or strand: open a scope");
}

void sley__tenant_init(sley__tenant *tenant)
{
    static const sley__scope_kind kind = {.occupied = occupied, .relay = refuse_cancel};
    tenant->scope.branch.op = (sley_op){.cls = &tenant_class};
    sley__scope_init(&tenant->scope, &kind, NULL);
    tenant->scope.reach = SLEY__REACH_NOTHING;
}

void sley__tenant_run(sley__tenant *tenant, sley_loop *loop, sley__job *job)
{
    sley__call call;
    sley__call_enter(&call, loop, &tenant->scope);
    if (sley__unlikely(sley__observing))
        sley__sight_run(job, loop);
    else
        job->run(job, loop);
    sley__call_leave(&call, loop);
}
