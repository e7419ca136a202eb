/* Serves a listener's connections, each as a task in a scope of its own. */
#include "base/options.h"
#include "io/net/listener.h"
#include "io/stream/stream.h"

#include <sley/sley.h>

#define RETRY_PAUSE SLEY_MS(100)

/* Lives in the accepting task, which waits for the connections before it returns. */
typedef struct server {
    sley_listener *listener;
    sley_serve_fn *fn;
    void *arg;
    sley_serve_options options;
    size_t open; /* Counted only under a limit. */
    sley_event vacancy;
} server;

typedef struct connection {
    sley_serve_fn *fn;
    sley_stream *stream;
    void *arg;
} connection;

static ssize_t run_connection(void *arg)
{
    const connection *c = arg;
    return c->fn(c->stream, c->arg);
}

static void close_connection(ssize_t result, void *arg)
{
    sley_stream *s = arg;
    if (result < 0)
        sley__stream_close_broken(s);
    else
        sley_stream_close(s);
    sley__binding_unref(&s->binding);
}

static void count_down(ssize_t result, void *arg)
{
    (void)result;
    server *sv = arg;
    sv->open--;
    sley_event_set(&sv->vacancy, 0);
}

/* However this fails, sley_then() sees to the handlers. */
static void start_connection(server *sv, sley_stream *s)
{
    sley__binding_ref(&s->binding); /* The function may close the stream itself. */
    connection c = {sv->fn, s, sv->arg};
    sley_op *op = sley_scope(sley_task_copy(run_connection, &c, sizeof c));
    if (sv->options.grace > 0)
        op = sley_shield(sv->options.grace, op);
    op = sley_then(op, close_connection, s);
    if (sv->options.executor)
        op = sley_on(sv->options.executor, op);
    if (sv->options.max_connections != 0) {
        sv->open++;
        op = sley_then(op, count_down, sv);
    }
    (void)sley_start(op);
}

static ssize_t accept_below_limit(server *sv, sley_stream **out)
{
    while (sv->options.max_connections != 0 && sv->open >= sv->options.max_connections) {
        sley_event_reset(&sv->vacancy);
        ssize_t result = sley_await(sley_event_wait(&sv->vacancy));
        if (result < 0)
            return result;
    }
    return sley_await(sley_accept(sv->listener, out));
}

static bool is_shortage(ssize_t result)
{
    return result == -EMFILE || result == -ENFILE || result == -ENOMEM || result == -ENOBUFS;
}

static ssize_t accept_connections(void *arg)
{
    server *sv = arg;
    sley_ns quiet_until = 0;
    ssize_t result;
    do {
        sley_stream *s = NULL;
        result = accept_below_limit(sv, &s);
        if (result == 0) {
            start_connection(sv, s);
        } else if (is_shortage(result)) {
            /* One line for a shortage, even if some clients get through while it lasts. */
            if (sley_now() >= quiet_until)
                sley_log("cannot accept connections (%s): trying again every 100 ms",
                         sley_strerror(result));
            quiet_until = sley_now() + SLEY_S(10);
            result = sley_await(sley_sleep(RETRY_PAUSE));
        }
    } while (result == 0 || (result == -ENOMEM && !sley_cancelled()));
    while (sley_await(sley_scope_wait()) == -ENOMEM)
        continue; /* The connections still use `sv`. */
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
    if (!sley__options_known(options))
        return sley__op_ready(-EINVAL);
    server sv = {.listener = l, .fn = fn, .arg = arg};
    if (options)
        sv.options = *options;
    sley__binding_ref(&l->pollable.binding);
    return sley_then(sley_scope(sley_task_copy(accept_connections, &sv, sizeof sv)),
                     release_listener, l);
}
