/* Small ops and callbacks that leave words in the trace. */
#include "steps.h"

static void give_result(sley_op *op) { sley_op_complete(op, *(ssize_t *)sley_op_state(op)); }

sley_op *gives(ssize_t result)
{
    static const sley_op_class gives_class = {.name = "gives", .start = give_result};
    sley_op *op = sley_op_new(&gives_class, sizeof result);
    if (op)
        *(ssize_t *)sley_op_state(op) = result;
    return op;
}

sley_op *never(void) { return sley_sleep(AGES); }

sley_op *gives_after(sley_ns delay, ssize_t result)
{
    return sley_sequence(sley_sleep(delay), gives(result));
}

static ssize_t yield_until_cancelled(void *arg)
{
    (void)arg;
    while (sley_await(sley_yield()) == 0)
        continue;
    return -ECANCELED;
}

sley_op *keeps_the_loop_awake(void) { return sley_task(yield_until_cancelled, NULL); }

static ssize_t give_once_cancelled(void *result)
{
    check_equal(sley_await(never()), -ECANCELED);
    return *(ssize_t *)result;
}

sley_op *gives_once_cancelled(ssize_t result)
{
    return sley_task_copy(give_once_cancelled, &result, sizeof result);
}

sley_op *shielded(sley_op *op) { return sley_shield(SLEY_FOREVER, op); }

struct step {
    const char *name;
    sley_op *op;
};

static ssize_t run_step(void *arg)
{
    const struct step *self = arg;
    trace("+%s", self->name);
    ssize_t result = sley_await(self->op);
    trace("%c%s", result == -ECANCELED ? '!' : '-', self->name);
    return result;
}

sley_op *step(const char *name, sley_op *op)
{
    return sley_task_copy(run_step, &(struct step){name, op}, sizeof(struct step));
}

struct call {
    sley_fn *fn;
    void *arg;
};

static ssize_t run_call(void *arg)
{
    const struct call *call = arg;
    call->fn(call->arg);
    return 0;
}

sley_op *calls(sley_fn *fn, void *arg)
{
    return sley_task_copy(run_call, &(struct call){fn, arg}, sizeof(struct call));
}

static ssize_t start_argument(void *op) { return sley_start(op); }

sley_op *starts(sley_op *op) { return sley_task(start_argument, op); }

void note(void *word) { trace("%s", (const char *)word); }

void note_result(ssize_t result, void *name)
{
    if (result == -ECANCELED)
        trace("%s=cancelled", (const char *)name);
    else
        trace("%s=%zd", (const char *)name, result);
}

void increment(void *counter) { ++*(int *)counter; }

sley_executor *this_executor(void) { return sley_loop_executor(sley_this_loop()); }
