/* Runs an op until the program is asked to stop. */
#include "platform/io/signal.h"

#include <sley/combine.h>
#include <sley/op.h>
#include <sley/signal.h>
#include <sley/task.h>

#include <stdlib.h>

static ssize_t until_signal(void *arg)
{
    sley_signals *stop;
    int status = sley_signals_create(&stop, (int[]){SIGINT, SIGTERM}, 2);
    if (status < 0)
        return status;
    sley_op **held = arg, *op = *held;
    *held = NULL;
    ssize_t result, signo;
    ssize_t winner =
        sley_await(sley_any_of(sley_into(&result, op), sley_into(&signo, sley_signals_wait(stop))));
    sley_signals_destroy(stop);
    if (result != -ECANCELED)
        return result;
    if (winner == 1)
        return signo > 0 ? -EINTR : signo;
    return winner < 0 ? winner : result;
}

/* Discards the user's op if the task never ran, or could not catch the signals. */
static void release(void *arg)
{
    sley_op **held = arg;
    sley_discard(*held);
    free(held);
}

sley_op *sley_until_signal(sley_op *op)
{
    sley_op **held = op ? malloc(sizeof(sley_op *)) : NULL;
    if (!held) {
        sley_discard(op);
        return NULL;
    }
    *held = op;
    return sley_finally(sley_task(until_signal, held), release, held);
}
