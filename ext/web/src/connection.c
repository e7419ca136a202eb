/* One connection, as a chain of callbacks, so that it has a stack only while it has a request.
 *
 *   handshake -> idle -> a task serves HTTP/1.1 -> idle -> ...
 *                          and, once that task has parked, a watch looks for the client to go
 *
 * One step at a time carries the connection on, so nothing uses it after it has ended. */
#include "http1.h"
#include "worker.h"

typedef struct connection {
    sley__web_idler idler;
    sley_op *op;
    union {
        sley__web_server *server; /* Until the op starts. */
        sley__web_worker *worker;
    };
    sley__http1 *serving; /* While the task runs. */
    sley_future *watch;
    /* The size of the input when the task starts, and sley__http1_serve()'s result afterwards. */
    ssize_t result;
    uint8_t looks; /* How often the watch has found the client's side ended. */
    bool has_served;
} connection;

static void end(connection *c, ssize_t result)
{
    sley__web_worker_leave(c->worker);
    sley_op_complete(c->op, result);
}

/* The caller may not use `c` afterwards. */
static void follow(connection *c, sley_op *op, sley_then_fn *next)
{
    (void)sley_start(sley_then(op, next, c));
}

/* ---- Between requests ---- */

static void on_input(ssize_t size, void *arg);

static void await_input(connection *c, size_t size)
{
    if (sley_is_draining()) {
        end(c, 0);
        return;
    }
    sley__web_idle_begin(c->worker, &c->idler);
    follow(c, sley_peek(c->idler.stream, &c->idler.input, size), on_input);
}

static void on_ready(ssize_t result, void *arg)
{
    connection *c = arg;
    if (result < 0 || c->result < 0)
        end(c, 0);
    else
        await_input(c, 1);
}

#ifdef SLEY_WEB_HTTP2
static void on_http2_ended(ssize_t result, void *c) { end(c, result); }
#endif

static void go_on(connection *c)
{
    if (c->result == SLEY__HTTP1_IDLE || c->result == SLEY__HTTP1_IDLE_AFTER_BLANK)
        await_input(c, c->result == SLEY__HTTP1_IDLE ? 1 : sizeof "\r\n");
#ifdef SLEY_WEB_HTTP2
    else if (c->result == SLEY__HTTP1_HTTP2)
        follow(c, sley__web_http2_serve(c->idler.stream, c->worker->site), on_http2_ended);
#endif
    else
        end(c, c->result);
}

/* ---- Watching for the client to go. A close and a half-close look the same, so after either the
 * watch probes, and then looks for a reset at growing intervals. ---- */

/* Most handlers have ended by then, and have cost the kernel nothing. */
#define FIRST_PAUSE SLEY_MS(4)
enum { DOUBLINGS = 8 }; /* Up to a second. */

static void watch(connection *c, sley_op *op, sley_then_fn *next)
{
    c->watch = sley_spawn(sley_then(op, next, c));
}

/* Ends one step of the watch, and tells whether another is due. If the task has ended meanwhile, it
 * has left the connection to this step. */
static bool watch_goes_on(connection *c, ssize_t result)
{
    sley_future_release(c->watch);
    c->watch = NULL;
    if (!c->serving) {
        go_on(c);
        return false;
    }
    return result != -ECANCELED && c->serving->req.response.state != SLEY__WEB_UPGRADED;
}

static void on_pause_over(ssize_t result, void *arg);

static void on_peer_gone(ssize_t result, void *arg)
{
    connection *c = arg;
    if (!watch_goes_on(c, result))
        return;
    const sley__web_response *response = &c->serving->req.response;
    bool streams_nothing = response->state == SLEY__WEB_STREAMING && !response->has_body;
    if (streams_nothing || (result < 0 && response->state != SLEY__WEB_WHOLE)) {
        sley_scope_cancel(0);
        return;
    }
    if (c->looks == 0 || c->looks == DOUBLINGS || c->serving->probes == 0)
        sley__http1_probe(c->serving);
    watch(c, sley_sleep(FIRST_PAUSE << c->looks), on_pause_over);
    if (c->looks < DOUBLINGS)
        c->looks++;
}

static void on_pause_over(ssize_t result, void *arg)
{
    connection *c = arg;
    if (watch_goes_on(c, result))
        watch(c, sley_peer_gone(c->idler.stream), on_peer_gone);
}

/* ---- Serving ---- */

static ssize_t serve_http1(void *arg)
{
    connection *c = arg;
    sley__http1 h; /* It is large, so only what is needed is set. */
    h.stream = c->idler.stream;
    h.site = c->worker->site;
    h.date = &c->worker->date;
    h.is_first = !c->has_served;
    h.parked = false;
    c->serving = &h;
    c->result = sley__http1_serve(&h, c->idler.input, (size_t)c->result);
    c->serving = NULL;
    c->has_served = !h.is_first;
    if (c->watch)
        sley_future_cancel(c->watch);
    else if (h.parked)
        go_on(c);
    return 0;
}

static void on_input(ssize_t size, void *arg)
{
    connection *c = arg;
    sley__web_idle_end(&c->idler);
    c->result = size;
    if (size <= 0) {
        end(c, 0);
    } else if (sley_start(sley_task(serve_http1, c)) < 0) {
        follow(c, sley_sleep(SLEY_MS(100)), on_ready); /* There may be a stack by then. */
    } else if (c->serving) {
        c->serving->parked = true;
        c->looks = 0;
        watch(c, sley_sleep(FIRST_PAUSE), on_pause_over);
    } else {
        go_on(c);
    }
}

static void start(sley_op *op)
{
    connection *c = sley_op_state(op);
    if (!(c->worker = sley__web_worker_join(c->server))) {
        sley_op_complete(op, -ENOMEM);
        return;
    }
    sley_tls *tls = c->worker->site->options.tls;
    if (!tls) {
        await_input(c, 1);
        return;
    }
    sley_op *handshake = sley_into(&c->result, sley_tls_accept(c->idler.stream, tls, NULL));
    follow(c, sley_any_of(handshake, sley_draining()), on_ready);
}

sley_op *sley__web_connection(sley_stream *s, void *server)
{
    /* It needs no `cancel`: its steps are in the same scope, and end it when they are cancelled. */
    static const sley_op_class cls = {.name = "web connection", .start = start};
    sley_op *op = sley_op_new(&cls, sizeof(connection));
    if (op)
        *(connection *)sley_op_state(op) =
            (connection){.idler.stream = s, .op = op, .server = server};
    return op;
}
