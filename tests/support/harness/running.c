/* The ways in which tests run an op. */
#include "support/harness.h"

static void store_result(ssize_t result, void *arg) { *(ssize_t *)arg = result; }

void start_into(ssize_t *result, sley_op *op)
{
    *result = PENDING;
    check_equal(sley_start(sley_then(op, store_result, result)), 0);
}

static ssize_t await_argument(void *op) { return sley_await(op); }

sley_op *in_task(sley_op *op) { return sley_task(await_argument, op); }

ssize_t join_and_release(sley_future *future)
{
    ssize_t result = sley_await(sley_join(future));
    sley_future_release(future);
    return result;
}

ssize_t run_in_task(sley_op *op) { return join_and_release(sley_spawn(in_task(op))); }

void let_others_run(void) { (void)sley_await(sley_shield(SLEY_FOREVER, sley_sleep(SLEY_US(100)))); }

ssize_t park_then_cancel(sley_op *op)
{
    sley_future *future = sley_spawn(in_task(op));
    /* A tick hands the op's request to the kernel, so the cancel has to take it back. */
    let_others_run();
    ssize_t result = PENDING;
    check(!sley_future_done(future, &result));
    sley_future_cancel(future);
    return join_and_release(future);
}
