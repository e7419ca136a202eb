/* Calls of an active object, as ops and as futures. */
#include "sync/active.h"

#include "base/options.h"

#include <sley/library.h>

typedef sley__active_call call;

static bool call_is_valid(const sley_active *a, sley_method *method, const char *name)
{
    if (!a || !method)
        sley_log("%s needs an active object and a method", name);
    return a && method;
}

static void call_init(call *c, sley_active *a, sley_method *method, void *arg,
                      const sley_call_options *options)
{
    c->entry.priority = options ? options->priority : 0;
    c->entry.guard = options ? options->guard : NULL;
    c->method = method;
    c->arg = arg;
    c->caller_loop = NULL;
    c->active = a;
    a->refs++;
}

/* ---- Calls as ops ---- */

static ssize_t op_start(sley_op *op, sley_loop *loop)
{
    call *c = &((sley__active_op *)op)->call;
    if (sley__active_within_method(op->parent, c->active)) {
        sley_log("a method waits for a call of its own active object: call the function directly, "
                 "or use sley_active_submit");
        return -EDEADLK;
    }
    c->caller_loop = loop;
    int error = sley__active_enqueue(c);
    return error ? error : SLEY__PENDING;
}

static void op_cancel(sley_op *op, sley_loop *loop)
{
    if (sley__active_withdraw(&((sley__active_op *)op)->call))
        sley__op_end(op, loop, -ECANCELED);
}

static void op_destroy(sley_op *op)
{
    sley__active_unref(((sley__active_op *)op)->call.active);
    sley__op_free(op);
}

sley_op *sley_active_call(sley_active *a, sley_method *method, void *arg,
                          const sley_call_options *options)
{
    static const sley__op_class cls = {
        .name = "active_call", .start = op_start, .cancel = op_cancel, .destroy = op_destroy};
    if (!call_is_valid(a, method, __func__) || !sley__options_known(options))
        return sley__op_ready(-EINVAL);
    sley__active_op *self = sley__op_new(&cls, sizeof *self);
    if (self)
        call_init(&self->call, a, method, arg, options);
    return (sley_op *)self;
}

/* ---- Calls as futures ---- */

static void future_cancel(void *state)
{
    if (sley__active_withdraw(state))
        sley__active_report(state, -ECANCELED);
}

static void future_free(void *state) { sley__active_unref(((call *)state)->active); }

int sley_active_submit(sley_future **out, sley_active *a, sley_method *method, void *arg,
                       const sley_call_options *options)
{
    static const sley__promise_class cls = {.cancel = future_cancel, .free = future_free};
    if (out)
        *out = NULL;
    if (!call_is_valid(a, method, __func__) || !sley__options_known(options))
        return -EINVAL;
    sley_future *f = sley__promise_new(&cls, sizeof(call));
    if (!f)
        return -ENOMEM;
    call *c = sley__promise_state(f);
    call_init(c, a, method, arg, options);
    int error = sley__active_enqueue(c);
    if (error)
        sley__active_report(c, error);
    if (out && !error)
        *out = f;
    else
        sley_future_release(f);
    return error;
}
