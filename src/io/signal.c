/* Turns caught signals into ops. */
#include "os/signal.h"
#include "base/log.h"
#include "core/op.h"
#include "io/binding.h"
#include "os/socket.h"

#include <sley/signal.h>

#include <stdlib.h>

struct sley_signals {
    sley__binding binding;
    sley__catcher catcher;
    sley__list waits;
    sley__request readable;
};

typedef struct signal_wait {
    sley_op op;
    sley__link link;
    sley_signals *set;
    int only_signo; /* Of a wait that makes a set of its own when it starts. */
} signal_wait;

static sley_signals *set_of(sley__binding *binding)
{
    return sley__container_of(binding, sley_signals, binding);
}

static void wait_end(signal_wait *wait, sley_loop *loop, ssize_t result)
{
    sley__list_remove(&wait->set->waits, &wait->link);
    sley__op_end(&wait->op, loop, result);
}

static void end_oldest_wait(sley_signals *set, sley_loop *loop, ssize_t result)
{
    wait_end(sley__container_of(set->waits.first, signal_wait, link), loop, result);
}

/* ---- Sets ---- */

static void on_readable(sley__request *request, ssize_t result, const void *data);

static int watch(sley_signals *set, sley_loop *loop)
{
    if (sley__request_active(&set->readable))
        return 0;
    return sley__backend_poll(loop->backend, &set->readable, set->catcher.fd, POLLIN, on_readable);
}

static void on_readable(sley__request *request, ssize_t result, const void *data)
{
    (void)data;
    sley_signals *set = sley__container_of(request, sley_signals, readable);
    sley_loop *loop = sley__here;
    sley__binding_ref(&set->binding);
    sley__catcher_quieten(&set->catcher); /* First, so that a later arrival wakes the loop again. */
    while (!sley__list_empty(&set->waits)) {
        ssize_t outcome = sley__catcher_take(&set->catcher);
        if (outcome == 0)
            outcome = result < 0 ? result : watch(set, loop);
        if (outcome == 0)
            break;
        end_oldest_wait(set, loop, outcome);
    }
    sley__binding_unref(&set->binding);
}

static void stop_watching(sley_signals *set, sley_loop *loop)
{
    sley__backend_cancel(loop->backend, &set->readable);
    sley__backend_release(loop->backend, set->catcher.fd);
}

static void on_close(sley__binding *binding, sley_loop *loop)
{
    sley_signals *set = set_of(binding);
    while (!sley__list_empty(&set->waits))
        end_oldest_wait(set, loop, -EBADF);
    if (loop)
        stop_watching(set, loop);
    sley__fd_close(set->catcher.fd);
    sley__binding_finish(binding);
}

static void on_evict(sley__binding *binding, sley_loop *loop, bool exiting)
{
    stop_watching(set_of(binding), loop);
    if (!exiting)
        sley__binding_unbind(binding);
}

static void on_free(sley__binding *binding) { free(set_of(binding)); }

static const sley__binding_class set_class = {
    .noun = "signal set", .close = on_close, .evict = on_evict, .free = on_free};

int sley_signals_create(sley_signals **out, const int signos[], size_t n)
{
    if (out)
        *out = NULL;
    if (!out || !signos || n == 0) {
        sley__log("sley_signals_create needs a place for the set, and at least one signal");
        return -EINVAL;
    }
    sley_signals *set = calloc(1, sizeof *set);
    int status = set ? sley__catcher_start(&set->catcher, signos, n) : -ENOMEM;
    if (status < 0) {
        free(set);
        return status;
    }
    sley__binding_init(&set->binding, &set_class);
    *out = set;
    return 0;
}

void sley_signals_destroy(sley_signals *s)
{
    if (!s)
        return;
    sley__catcher_stop(&s->catcher);
    sley__binding_close(&s->binding);
}

/* ---- Waits ---- */

static ssize_t wait_start(sley_op *op, sley_loop *loop)
{
    signal_wait *wait = (signal_wait *)op;
    sley_signals *set = wait->set;
    int result = sley__binding_bind(&set->binding, loop);
    if (result == 0 && sley__list_empty(&set->waits))
        result = sley__catcher_take(&set->catcher);
    if (result == 0)
        result = watch(set, loop);
    if (result != 0)
        return result;
    sley__list_push(&set->waits, &wait->link);
    return SLEY__PENDING;
}

static void wait_cancel(sley_op *op, sley_loop *loop)
{
    wait_end((signal_wait *)op, loop, -ECANCELED);
}

static void wait_destroy(sley_op *op)
{
    sley__binding_unref(&((signal_wait *)op)->set->binding);
    sley__op_free(op);
}

static const sley__op_class wait_class = {
    .name = "signals_wait", .start = wait_start, .cancel = wait_cancel, .destroy = wait_destroy};

sley_op *sley_signals_wait(sley_signals *s)
{
    if (!s)
        return sley__op_ready(-EBADF);
    signal_wait *wait = sley__op_new(&wait_class, sizeof *wait);
    if (!wait)
        return NULL;
    wait->set = s;
    sley__binding_ref(&s->binding);
    return &wait->op;
}

static ssize_t single_start(sley_op *op, sley_loop *loop)
{
    signal_wait *wait = (signal_wait *)op;
    int status = sley_signals_create(&wait->set, &wait->only_signo, 1);
    return status < 0 ? status : wait_start(op, loop);
}

/* The set goes with the wait, so an arrival that it holds would be lost unless reported. */
static void single_cancel(sley_op *op, sley_loop *loop)
{
    signal_wait *wait = (signal_wait *)op;
    sley__catcher_stop(&wait->set->catcher);
    int signo = sley__catcher_take(&wait->set->catcher);
    wait_end(wait, loop, signo ? signo : -ECANCELED);
}

static void single_destroy(sley_op *op)
{
    sley_signals_destroy(((signal_wait *)op)->set);
    sley__op_free(op);
}

static const sley__op_class single_class = {
    .name = "signal", .start = single_start, .cancel = single_cancel, .destroy = single_destroy};

sley_op *sley_signal(int signo)
{
    signal_wait *wait = sley__op_new(&single_class, sizeof *wait);
    if (!wait)
        return NULL;
    wait->set = NULL;
    wait->only_signo = signo;
    return &wait->op;
}
