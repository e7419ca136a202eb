/* An HTTP/2 connection: its input and output, its limits on time, and its end. */
#include "http2.h"

enum {
    /* Of input at a time. The responses to one batch are in the budgets before the next is read. */
    BATCH_BYTES = 16 * 1024,
    /* That wait to be sent, beside the heads of responses. Only a client that never reads has more.
     */
    MOST_QUEUED_FRAMES = 1000,
};

/* How long a client has to read the end of its last response, once the server drains. */
#define PARTING_TIME SLEY_S(5)

/* The pause between pings to a client that has ended its output doubles up to this. */
#define LONGEST_PROBE_PAUSE SLEY_S(1)

/* ---- Ending ---- */

static void end_if_finished(sley__h2_connection *c)
{
    if (c->closed && c->handlers == 0)
        sley_event_set(&c->ended, 0);
}

void sley__h2_close(sley__h2_connection *c)
{
    c->closed = true;
    for (sley__h2_stream *stream = c->streams; stream; stream = stream->next)
        sley__h2_stream_lose(stream);
    sley_alarm_clear(&c->alarm);
    end_if_finished(c);
}

/* Says why with a GOAWAY, if the socket has room for that. */
static void close_with(sley__h2_connection *c, uint32_t error_code)
{
    if (!c->closed && nghttp2_session_terminate_session(c->session, error_code) == 0)
        sley__h2_send(c);
    sley__h2_close(c);
}

/* Draining has let the last stream end. A client sends window updates as it reads what its kernel
 * holds. A closed socket would answer them with a reset, and the client would drop the rest. */
static void begin_parting(sley__h2_connection *c)
{
    c->parting = true;
    c->parting_ends = (c->idle_since == SLEY_FOREVER ? sley_now() : c->idle_since) + PARTING_TIME;
    sley_key_notify((uintptr_t)&c->parting, 0);
}

static void on_shut_down(ssize_t result, void *c)
{
    if (result < 0)
        sley__h2_close(c);
}

static void on_draining(ssize_t result, void *arg)
{
    sley__h2_connection *c = arg;
    if (c->closed)
        return;
    if (result >= 0) {
        c->draining = true;
        sley_op *shutdown =
            sley_sequence(sley_key_wait((uintptr_t)&c->parting), sley_stream_shutdown(c->socket));
        (void)sley_start(sley_then(shutdown, on_shut_down, c));
    }
    /* The client may send later requests again elsewhere, since none of them is processed. */
    int32_t last = nghttp2_session_get_last_proc_stream_id(c->session);
    if (result < 0 || nghttp2_submit_goaway(c->session, 0, last, NGHTTP2_NO_ERROR, NULL, 0) != 0)
        close_with(c, NGHTTP2_NO_ERROR);
    else
        sley__h2_update(c);
}

/* ---- The limits on a head's time and on idleness ---- */

static sley_ns after(sley_ns from, sley_ns limit)
{
    return from > SLEY_FOREVER - limit ? SLEY_FOREVER : from + limit;
}

static sley_ns deadline_of(const sley__h2_connection *c)
{
    const sley_web_options *options = &c->site->options;
    if (c->parting)
        return c->parting_ends;
    if (c->input_ended)
        return c->probe_at;
    sley_ns idle = after(c->idle_since, options->idle_timeout);
    sley_ns head = sley__h2_guard_in_head(&c->guard)
                       ? after(c->guard.head_began, options->head_timeout)
                       : SLEY_FOREVER;
    return head < idle ? head : idle;
}

/* Only a write tells a client that has gone from one that has half-closed, and still reads. */
static void probe(sley__h2_connection *c)
{
    c->probe_pause = c->probe_pause < LONGEST_PROBE_PAUSE / 2 ? 2 * c->probe_pause + SLEY_MS(1)
                                                              : LONGEST_PROBE_PAUSE;
    c->probe_at = sley_now() + c->probe_pause;
    if (!c->blocked && nghttp2_submit_ping(c->session, NGHTTP2_FLAG_NONE, NULL) != 0)
        sley__h2_close(c);
    sley__h2_update(c);
}

static void on_alarm(void *arg)
{
    sley__h2_connection *c = arg;
    bool due = deadline_of(c) <= c->alarm_at;
    c->alarm_at = SLEY_FOREVER;
    if (due && c->input_ended)
        probe(c);
    else if (due)
        close_with(c, NGHTTP2_NO_ERROR);
    else
        sley__h2_update(c);
}

/* The alarm is only ever moved to an earlier time, so a busy connection sets it once for each idle
 * limit. */
static void set_alarm(sley__h2_connection *c)
{
    if (c->streams)
        c->idle_since = SLEY_FOREVER;
    else if (c->idle_since == SLEY_FOREVER)
        c->idle_since = sley_now();
    sley_ns deadline = deadline_of(c);
    if (deadline < c->alarm_at) {
        c->alarm_at = deadline;
        if (sley_alarm_set(&c->alarm, deadline, on_alarm, c) < 0)
            close_with(c, NGHTTP2_INTERNAL_ERROR);
    }
}

/* ---- Output ---- */

void sley__h2_send(sley__h2_connection *c)
{
    if (c->closed || c->blocked || c->parting)
        return;
    if (c->memory.has_failed || nghttp2_session_send(c->session) != 0)
        sley__h2_close(c);
    else if (c->blocked)
        sley_key_notify((uintptr_t)&c->blocked, 0);
}

static bool session_is_over(const sley__h2_connection *c)
{
    if (c->input_ended && !c->streams)
        return true;
    return !nghttp2_session_want_read(c->session) && !nghttp2_session_want_write(c->session);
}

void sley__h2_update(sley__h2_connection *c)
{
    if (c->in_batch)
        return;
    sley__h2_send(c);
    /* Less than half a window calls for no window update. */
    if (c->draining && !c->closed && !c->parting && !c->input_ended && session_is_over(c) &&
        c->body_sent >= NGHTTP2_INITIAL_WINDOW_SIZE / 2)
        begin_parting(c);
    if (c->closed)
        end_if_finished(c);
    else if (c->abusive || nghttp2_session_get_outbound_queue_size(c->session) >
                               MOST_QUEUED_FRAMES + 2 * (size_t)sley__h2_most_streams(c))
        close_with(c, NGHTTP2_ENHANCE_YOUR_CALM);
    else if (session_is_over(c) && !c->parting)
        sley__h2_close(c);
    else
        set_alarm(c);
}

static void on_room(ssize_t result, void *arg);

/* A handler's write may find the socket full. The wait for room has to outlive that handler, so it
 * is started beforehand, in the connection's scope. */
static void await_room(sley__h2_connection *c)
{
    sley_op *room =
        sley_sequence(sley_key_wait((uintptr_t)&c->blocked),
                      sley_timeout(c->site->options.send_timeout, sley_flush(c->socket)));
    (void)sley_start(sley_then(room, on_room, c));
}

static void on_room(ssize_t result, void *arg)
{
    sley__h2_connection *c = arg;
    if (result == -ETIMEDOUT)
        sley_stream_reset(c->socket);
    if (result < 0 || c->closed) {
        sley__h2_close(c);
        return;
    }
    c->blocked = false;
    await_room(c);
    sley__h2_update(c);
}

/* ---- Input ---- */

static void start_handlers(sley__h2_connection *c)
{
    for (sley__h2_stream *stream; (stream = c->ready);) {
        c->ready = stream->next_ready;
        sley__h2_stream_start(stream);
    }
    c->ready_end = &c->ready;
}

static void receive(sley__h2_connection *c, const uint8_t *data, size_t size)
{
    c->abusive |= !sley__h2_guard_input(&c->guard, data, size, sley_now());
    /* After a failure here the session may not be used, so there is no GOAWAY. */
    if (!c->abusive && nghttp2_session_mem_recv(c->session, data, size) < 0)
        sley__h2_close(c);
    if (c->abusive)
        close_with(c, NGHTTP2_ENHANCE_YOUR_CALM);
    sley_consume(c->socket, size);

    sley__web_date_set(&c->date, sley_wall_now());
    c->in_batch = true;
    start_handlers(c);
    c->in_batch = false;
    sley__h2_update(c);
}

static void on_input(ssize_t size, void *arg);

static void await_input(sley__h2_connection *c)
{
    (void)sley_start(sley_then(sley_peek(c->socket, &c->input, 1), on_input, c));
}

/* The requests that are whole are still answered, as far as their windows allow. */
static void end_input(sley__h2_connection *c)
{
    c->input_ended = true;
    for (sley__h2_stream *stream = c->streams; stream && !c->closed; stream = stream->next)
        if (stream->open && !stream->input_ended &&
            nghttp2_submit_rst_stream(c->session, 0, stream->id, NGHTTP2_CANCEL) != 0)
            sley__h2_close(c);
    if (!c->closed)
        probe(c);
}

static void on_input(ssize_t size, void *arg)
{
    sley__h2_connection *c = arg;
    if (size == -ECANCELED)
        close_with(c, NGHTTP2_NO_ERROR);
    else if (size == 0 && c->streams && !c->parting && !c->closed)
        end_input(c);
    else if (size <= 0)
        sley__h2_close(c);
    else if (c->parting)
        sley_consume(c->socket, (size_t)size);
    else if (!c->closed)
        receive(c, c->input, size < BATCH_BYTES ? (size_t)size : BATCH_BYTES);
    if (!c->closed && !c->input_ended)
        await_input(c);
}

/* ---- The op ---- */

static void on_start(ssize_t result, void *arg)
{
    sley__h2_connection *c = arg;
    if (result <= 0 || !sley__h2_session_create(c))
        return;
    sley__h2_guard_init(&c->guard, sley__h2_most_streams(c), sley_now());
    await_room(c);
    on_input(result, c);
    (void)sley_start(sley_then(sley_draining(), on_draining, c));
}

static void destroy(void *arg)
{
    sley__h2_connection *c = arg;
    sley_alarm_clear(&c->alarm);
    if (!c->memory.has_failed)
        nghttp2_session_del(c->session);
    while (c->streams)
        sley__h2_stream_destroy(c->streams);
    sley__h2_memory_close(&c->memory);
    sley__h2_queue_clear(&c->head.cookies);
    free(c);
}

sley_op *sley__web_http2_serve(sley_stream *s, const sley__web_site *site)
{
    sley__h2_connection *c = calloc(1, sizeof *c);
    if (!c)
        return NULL;
    c->socket = s;
    c->site = site;
    c->ready_end = &c->ready;
    c->idle_since = c->alarm_at = SLEY_FOREVER;
    /* The scope has the handlers, and the waits for input, room and draining, which `ended` stops.
     */
    sley_op *work = sley_scope(sley_then(sley_peek(s, &c->input, 1), on_start, c));
    return sley_finally(sley_any_of(sley_event_wait(&c->ended), work), destroy, c);
}
