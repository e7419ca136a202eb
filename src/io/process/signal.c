/* Turns caught signals into ops. */
#include "platform/io/signal.h"
#include "io/handle/pollable.h"

#include <sley/library.h>
#include <sley/signal.h>

#include <stdlib.h>

struct sley_signals {
    sley__pollable pollable;
    sley__catcher catcher;
};

/* ---- Sets ---- */

static int take(sley__pollable *pollable, sley__bound_op *wait)
{
    (void)wait;
    return sley__catcher_take(&((sley_signals *)pollable)->catcher);
}

int sley_signals_create(sley_signals **out, const int signos[], size_t n)
{
    static const sley__pollable_class cls = {SLEY__POLLABLE("signal set"), .take = take};
    if (out)
        *out = NULL;
    if (!out || !signos || n == 0) {
        sley_log("sley_signals_create needs a place for the set, and at least one signal");
        return -EINVAL;
    }
    sley_signals *set = calloc(1, sizeof *set);
    int handle = set ? sley__catcher_start(&set->catcher, signos, n) : -ENOMEM;
    if (handle < 0) {
        free(set);
        return handle;
    }
    sley__pollable_init(&set->pollable, &cls, handle);
    *out = set;
    return 0;
}

void sley_signals_destroy(sley_signals *s)
{
    if (!s)
        return;
    sley__catcher_stop(&s->catcher);
    sley__binding_close(&s->pollable.binding);
}

sley_op *sley_signals_wait(sley_signals *s)
{
    static const sley__op_class cls = {SLEY__POLLABLE_WAIT("signals_wait")};
    return s ? sley__bound_op_new(&cls, sizeof(sley__bound_op), &s->pollable.binding)
             : sley__op_ready(-EBADF);
}

/* ---- A wait that makes a set of its own when it starts ---- */

typedef struct single_wait {
    sley__bound_op base;
    sley_signals *set;
    int signo;
} single_wait;

static ssize_t single_start(sley_op *op, sley_loop *loop)
{
    single_wait *wait = (single_wait *)op;
    int status = sley_signals_create(&wait->set, &wait->signo, 1);
    if (status < 0)
        return status;
    wait->base.binding = &wait->set->pollable.binding;
    return sley__pollable_wait_start(op, loop);
}

/* The set is destroyed with the wait, so an arrival that it holds is reported rather than lost. */
static void single_cancel(sley_op *op, sley_loop *loop)
{
    single_wait *wait = (single_wait *)op;
    sley__catcher_stop(&wait->set->catcher);
    int signo = sley__catcher_take(&wait->set->catcher);
    sley__bound_op_end(&wait->base, &wait->set->pollable.waits, loop,
                       signo > 0 ? signo : -ECANCELED);
}

static void single_destroy(sley_op *op)
{
    sley_signals_destroy(((single_wait *)op)->set);
    sley__op_free(op);
}

sley_op *sley_signal(int signo)
{
    static const sley__op_class cls = {.name = "signal",
                                       .start = single_start,
                                       .cancel = single_cancel,
                                       .destroy = single_destroy};
    single_wait *wait = sley__op_new(&cls, sizeof *wait);
    if (wait) {
        wait->set = NULL;
        wait->signo = signo;
    }
    return (sley_op *)wait;
}
