/* A server: a scope whose body accepts connections, and whose members are those connections. */
#include "base/options.h"
#include "core/executor/placement.h"
#include "core/op/op_info.h"
#include "io/net/listener.h"
#include "io/net/server.h"
#include "io/stream/stream.h"
#include "io/transport/grace.h"

#include <sley/sley.h>

typedef struct server {
    sley__scope scope;
    sley__server shared;
    sley__drain drain;
    sley_listener *listener;
    sley_serve_options options;
    sley__placer placer;
    sley_executor *executor; /* From the placer. */
    sley__grace *grace;      /* NULL if the options give none. */
    sley__alarm grace_over;
    sley_serve_fn *task_fn; /* These two are for sley_serve(). */
    void *task_arg;
} server;

/* ---- Accepting ---- */

/* False if there is no memory, and `s` is still the caller's. */
static bool start_connection(server *sv, sley_stream *s)
{
    sley_op *connection = sley__served_new(&sv->shared);
    sley_op *op = sv->executor ? sley_on(sv->executor, connection) : connection;
    if (!op)
        return false;
    (void)sley_stream_set_linger(s, sv->options.linger);
    if (sv->grace)
        sley__grace_cover(sv->grace, s);
    sley__served_take(connection, s);
    (void)sley_start(op);
    return true;
}

static bool has_room(const sley__server *shared)
{
    return shared->stalled == 0 &&
           (shared->max_connections == 0 || shared->open < shared->max_connections);
}

/* Leaves clients in the kernel's queue while an earlier one cannot start, and at the limit. */
static ssize_t wait_for_room(sley__server *shared)
{
    ssize_t result = 0;
    while (result == 0 && !has_room(shared)) {
        sley_event_reset(&shared->room);
        if (!has_room(shared)) /* Another thread may have set the event before the reset. */
            result = sley_await(sley_event_wait(&shared->room));
    }
    return result;
}

static ssize_t accept_one(server *sv)
{
    sley_stream *s = NULL;
    ssize_t result = wait_for_room(&sv->shared);
    if (result == 0)
        result = sley_await(sley_accept(sv->listener, &s));
    while (result == 0 && !start_connection(sv, s))
        result = sley__shortage_pause(&sv->shared.shortage, -ENOMEM);
    if (result < 0 && s)
        sley__stream_close_broken(s);
    return result;
}

static ssize_t accept_connections(void *unused)
{
    (void)unused;
    sley_loop *loop = sley__tls.loop;
    server *sv = (server *)sley__loop_scope(loop);
    sv->executor = sley__placer_open(&sv->placer, sv->options.executor);
    ssize_t result;
    do {
        result = accept_one(sv);
        if (sley__is_shortage(result))
            result = sley__shortage_pause(&sv->shared.shortage, result);
    } while (result == 0);
    while (sley_await(sley_scope_wait()) == -ENOMEM)
        continue; /* The connections still use the placer. */
    sley__placer_close(&sv->placer, loop);
    sley__alarm_clear(&sv->grace_over, loop);
    return result == -EBADF ? 0 : result;
}

/* ---- The op ---- */

static ssize_t server_start(sley_op *op, sley_loop *loop)
{
    server *sv = (server *)op;
    sley__scope_inherit(&sv->scope);
    sley__drain_attach(&sv->drain, &sv->scope);
    return sley__scope_start_body(&sv->scope, loop, op->flags & SLEY__OP_TO_ONLY_CHILD);
}

static void end_grace(sley__alarm *alarm, sley_loop *loop)
{
    sley__scope_cancel_members(&sley__container_of(alarm, server, grace_over)->scope, loop);
}

/* The accepting task outlasts the connections, and no cancel ends a task at once. So the server is
 * still there after each step. */
static void server_cancel(sley_op *op, sley_loop *loop)
{
    server *sv = (server *)op;
    if (!sv->grace) {
        sley__drain_begin(&sv->drain);
        sley__scope_cancel(op, loop);
        return;
    }
    sley__grace_begin(sv->grace, sv->options.grace);
    if (sv->options.grace != SLEY_FOREVER)
        sley__alarm_set_after(&sv->grace_over, loop, sv->options.grace, end_grace);
    sley__op_cancel(sv->scope.body, loop);
    sley__drain_begin(&sv->drain);
}

static void server_destroy(sley_op *op)
{
    server *sv = (server *)op;
    sley__grace_unref(sv->grace);
    sley__binding_unref(&sv->listener->pollable.binding);
    sley__scope_destroy(op);
}

static void describe(const sley_op *op, sley__op_info *out)
{
    sley__op_info_add_alarm(out, "its grace over", &((const server *)op)->grace_over);
}

/* Gives 0, or why the arguments of `call` are refused. */
static int refusal(const char *call, const sley_listener *l, bool has_fn,
                   const sley_serve_options *options)
{
    if (!l || !has_fn)
        return l ? -EINVAL : -EBADF;
    bool valid = !options || (sley__reserved_zero(options->reserved, call) && options->linger >= 0);
    return valid ? 0 : -EINVAL;
}

static server *server_new(sley_listener *l, sley_serve_op_fn *make, void *arg,
                          const sley_serve_options *options)
{
    static const sley__op_class cls = {.name = "serve",
                                       .start = server_start,
                                       .cancel = server_cancel,
                                       .destroy = server_destroy,
                                       .child_ended = sley__scope_child_ended,
                                       .starts_cancelled = true,
                                       .describe = describe};
    server *sv = sley__scope_new(&cls, sizeof *sv, sley_task(accept_connections, NULL));
    if (!sv)
        return NULL;
    *sv = (server){.scope = sv->scope, .shared = {.make = make, .arg = arg}, .listener = l};
    sley__binding_ref(&l->pollable.binding);
    if (options)
        sv->options = *options;
    sv->shared.max_connections = sv->options.max_connections;
    if (sv->options.grace > 0 && !(sv->grace = sley__grace_create())) {
        sley_discard(&sv->scope.branch.op);
        return NULL;
    }
    return sv;
}

sley_op *sley_serve_ops(sley_listener *l, sley_serve_op_fn *make, void *arg,
                        const sley_serve_options *options)
{
    int error = refusal(__func__, l, make != NULL, options);
    return error ? sley__op_ready(error) : (sley_op *)server_new(l, make, arg, options);
}

/* ---- A task for each connection ---- */

typedef struct task_args {
    const server *server;
    sley_stream *stream;
} task_args;

static ssize_t run_connection(void *arg)
{
    const task_args *args = arg;
    return args->server->task_fn(args->stream, args->server->task_arg);
}

static sley_op *make_task(sley_stream *s, void *sv)
{
    return sley_task_copy(run_connection, &(task_args){sv, s}, sizeof(task_args));
}

sley_op *sley_serve(sley_listener *l, sley_serve_fn *fn, void *arg,
                    const sley_serve_options *options)
{
    int error = refusal(__func__, l, fn != NULL, options);
    if (error)
        return sley__op_ready(error);
    server *sv = server_new(l, make_task, NULL, options);
    if (sv) {
        sv->shared.arg = sv;
        sv->task_fn = fn;
        sv->task_arg = arg;
    }
    return (sley_op *)sv;
}
