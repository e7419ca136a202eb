/* Turns caught signals into ops. */
#include "platform/io/signal.h"
#include "io/handle/source.h"

#include <sley/library.h>
#include <sley/signal.h>

#include <stdlib.h>

struct sley_signals {
    sley__source source;
    sley__catcher catcher;
};

/* ---- Sets ---- */

static int take(sley__source *source, sley__source_wait *wait)
{
    (void)wait;
    int signo = sley__catcher_take(&((sley_signals *)source)->catcher);
    return signo ? signo : -EAGAIN;
}

/* Before any take, so that a later arrival wakes the loop again. */
static void quieten(sley__source *source)
{
    sley__catcher_quieten(&((sley_signals *)source)->catcher);
}

int sley_signals_create(sley_signals **out, const int signos[], size_t n)
{
    static const sley__source_class cls = {SLEY__SOURCE("signal set"), .take = take,
                                           .woken = quieten};
    if (out)
        *out = NULL;
    if (!out || !signos || n == 0) {
        sley_log("sley_signals_create needs a place for the set, and at least one signal");
        return -EINVAL;
    }
    sley_signals *set = calloc(1, sizeof *set);
    int status = set ? sley__catcher_start(&set->catcher, signos, n) : -ENOMEM;
    if (status < 0) {
        free(set);
        return status;
    }
    sley__source_init(&set->source, &cls, set->catcher.fd);
    *out = set;
    return 0;
}

void sley_signals_destroy(sley_signals *s)
{
    if (!s)
        return;
    sley__catcher_stop(&s->catcher);
    sley__binding_close(&s->source.binding);
}

sley_op *sley_signals_wait(sley_signals *s)
{
    static const sley__op_class cls = {SLEY__SOURCE_WAIT("signals_wait")};
    return s ? sley__source_wait_new(&cls, sizeof(sley__source_wait), &s->source)
             : sley__op_ready(-EBADF);
}

/* ---- A wait that makes a set of its own when it starts ---- */

typedef struct single_wait {
    sley__source_wait base;
    sley_signals *set;
    int signo;
} single_wait;

static ssize_t single_start(sley_op *op, sley_loop *loop)
{
    single_wait *wait = (single_wait *)op;
    int status = sley_signals_create(&wait->set, &wait->signo, 1);
    if (status < 0)
        return status;
    wait->base.source = &wait->set->source;
    return sley__source_wait_start(op, loop);
}

/* The set goes with the wait, so an arrival that it holds would be lost unless reported. */
static void single_cancel(sley_op *op, sley_loop *loop)
{
    single_wait *wait = (single_wait *)op;
    sley__catcher_stop(&wait->set->catcher);
    int signo = sley__catcher_take(&wait->set->catcher);
    sley__source_wait_end(&wait->base, loop, signo ? signo : -ECANCELED);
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
