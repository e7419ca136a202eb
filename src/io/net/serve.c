/* Serves a listener's connections, each as a task in a scope of its own. */
#include "base/options.h"
#include "core/executor/placement.h"
#include "io/net/listener.h"
#include "io/net/shortage.h"
#include "io/stream/stream.h"
#include "io/transport/grace.h"

#include <sley/sley.h>

/* Lives in the accepting task, which waits for the connections before it returns. */
typedef struct server {
    sley_listener *listener;
    sley_serve_fn *fn;
    void *arg;
    sley_serve_options options;
    sley__placer placer;
    sley_executor *executor; /* From the placer. */
    sley__shortage shortage;
    sley__grace *grace; /* NULL if the options give none. */
    size_t open;        /* Counted only under a limit. */
    sley_event vacancy;
} server;

typedef struct connection {
    server *server;
    sley_stream *stream; /* NULL until all of the connection's ops have been made. */
} connection;

static ssize_t run_connection(void *arg)
{
    const connection *c = arg;
    return c->server->fn(c->stream, c->server->arg);
}

static void close_connection(ssize_t result, void *arg)
{
    connection *c = arg;
    if (c->stream) {
        if (result < 0)
            sley__stream_close_broken(c->stream);
        else
            sley_stream_close(c->stream);
        sley__binding_unref(&c->stream->binding);
    }
    sley__record_free(c, sizeof *c);
}

static void count_down(ssize_t result, void *arg)
{
    (void)result;
    server *sv = arg;
    sv->open--;
    sley_event_set(&sv->vacancy, 0);
}

/* False if there is no memory, and `s` is still the caller's. However an op fails to be made or
 * started, sley_then() calls its handler. */
static bool start_connection(server *sv, sley_stream *s)
{
    connection *c = sley__record_alloc(sizeof *c);
    if (!c)
        return false;
    *c = (connection){.server = sv};
    sley_op *op = sley__when_startable(&sv->shortage, sley_scope(sley_task(run_connection, c)));
    if (sv->options.grace > 0)
        op = sley_shield(sv->options.grace, op);
    op = sley_then(op, close_connection, c);
    if (sv->executor)
        op = sley_on(sv->executor, op);
    if (sv->options.max_connections != 0) {
        sv->open++;
        op = sley_then(op, count_down, sv);
    }
    if (!op)
        return false;
    c->stream = s;
    (void)sley_stream_set_linger(s, sv->options.linger);
    if (sv->grace)
        sley__grace_cover(sv->grace, s);
    sley__binding_ref(&s->binding); /* The function may close the stream itself. */
    (void)sley_start(op);
    return true;
}

/* Leaves clients in the kernel's queue while an earlier one cannot start, and at the limit. */
static ssize_t wait_for_room(server *sv)
{
    ssize_t result = 0;
    while (result == 0 && sv->shortage.waiting > 0) {
        sley_event_reset(&sv->shortage.eased);
        if (sv->shortage.waiting > 0) /* Another thread may have set the event before the reset. */
            result = sley_await(sley_event_wait(&sv->shortage.eased));
    }
    size_t limit = sv->options.max_connections;
    while (result == 0 && limit != 0 && sv->open >= limit) {
        sley_event_reset(&sv->vacancy);
        result = sley_await(sley_event_wait(&sv->vacancy));
    }
    return result;
}

static ssize_t accept_one(server *sv)
{
    sley_stream *s = NULL;
    ssize_t result = wait_for_room(sv);
    if (result == 0)
        result = sley_await(sley_accept(sv->listener, &s));
    while (result == 0 && !start_connection(sv, s))
        result = sley__shortage_pause(&sv->shortage, -ENOMEM);
    if (result < 0 && s)
        sley__stream_close_broken(s);
    return result;
}

static ssize_t accept_connections(void *arg)
{
    server *sv = arg;
    sv->executor = sley__placer_open(&sv->placer, sv->options.executor);
    ssize_t result;
    do {
        result = accept_one(sv);
        if (sley__is_shortage(result))
            result = sley__shortage_pause(&sv->shortage, result);
    } while (result == 0);
    while (sley_await(sley_scope_wait()) == -ENOMEM)
        continue; /* The connections still use `sv`. */
    sley__placer_close(&sv->placer, sley__tls.loop);
    return result == -EBADF ? 0 : result;
}

static void release_listener(ssize_t result, void *arg)
{
    (void)result;
    sley__binding_unref(&((sley_listener *)arg)->pollable.binding);
}

sley_op *sley_serve(sley_listener *l, sley_serve_fn *fn, void *arg,
                    const sley_serve_options *options)
{
    if (!l || !fn)
        return sley__op_ready(l ? -EINVAL : -EBADF);
    if (!sley__options_known(options) || (options && options->linger < 0))
        return sley__op_ready(-EINVAL);
    server sv = {.listener = l, .fn = fn, .arg = arg};
    if (options)
        sv.options = *options;
    if (sv.options.grace > 0 && !(sv.grace = sley__grace_create(sv.options.grace)))
        return NULL;
    sley_op *op = sley_scope(sley_task_copy(accept_connections, &sv, sizeof sv));
    if (sv.grace)
        op = sley__grace_start_on_cancel(sv.grace, op);
    sley__binding_ref(&l->pollable.binding);
    return sley_then(op, release_listener, l);
}
