/* Keeps a WebSocket connection alive, and enforces its time limits.
 *
 * One alarm serves them all. Input only moves deadlines further away, so it leaves the alarm as it
 * is, and an alarm that rings too early is set again. */
#include "ws_connection.h"

#include <sley/time.h>

enum { DEFAULT_MAX_MESSAGE = 16 * 1024 * 1024 };

/* How long a silent connection keeps the inbox's empty block. */
#define SPARE_TIME SLEY_S(1)

static sley_ns earlier(sley_ns a, sley_ns b) { return a < b ? a : b; }

static sley_ns or_default(sley_ns given, sley_ns fallback) { return given ? given : fallback; }

bool sley__ws_limits_read(ws_limits *out, const sley_ws_options *options)
{
    const sley_ws_options *o = options;
    if ((o->connect_timeout | o->ping_interval | o->idle_timeout | o->message_timeout |
         o->send_timeout | o->close_timeout) < 0)
        return false;
    bool rare_pings = o->ping_interval > SLEY_S(30) && o->ping_interval != SLEY_FOREVER;
    sley_ns idle =
        or_default(o->idle_timeout,
                   rare_pings ? sley__ws_after(o->ping_interval, o->ping_interval) : SLEY_S(60));
    /* The inbox doubles sizes, which must not overflow. */
    size_t max_message = o->max_message < SIZE_MAX / 8 ? o->max_message : SIZE_MAX / 8;
    *out = (ws_limits){
        .max_message = max_message ? max_message : DEFAULT_MAX_MESSAGE,
        .connect_timeout = or_default(o->connect_timeout, SLEY_S(30)),
        .ping_interval = or_default(o->ping_interval, earlier(SLEY_S(30), idle - idle / 2)),
        .idle_timeout = idle,
        .message_timeout = or_default(o->message_timeout, SLEY_S(60)),
        .send_timeout = or_default(o->send_timeout, SLEY_S(30)),
        .close_timeout = or_default(o->close_timeout, SLEY_S(5)),
    };
    return true;
}

/* ---- The deadlines. Each is SLEY_FOREVER while it does not apply. ---- */

/* Once this end has closed, only the wait for the answer counts. */
static bool is_listening(const sley_ws *ws)
{
    return ws->input_result == WS_INPUT_OPEN && !ws->paused && ws->output != WS_OUTPUT_ENDED;
}

static sley_ns idle_deadline(const sley_ws *ws)
{
    return is_listening(ws) ? sley__ws_after(ws->heard_at, ws->limits.idle_timeout) : SLEY_FOREVER;
}

static sley_ns message_deadline(const sley_ws *ws)
{
    if (!is_listening(ws) || ws->decoder.kind == WS_CONTINUATION)
        return SLEY_FOREVER;
    return sley__ws_after(ws->message_began_at, ws->limits.message_timeout);
}

static sley_ns ping_deadline(const sley_ws *ws)
{
    if (ws->output != WS_OUTPUT_OPEN || ws->input_result != WS_INPUT_OPEN)
        return SLEY_FOREVER;
    return sley__ws_after(ws->heard_at > ws->pinged_at ? ws->heard_at : ws->pinged_at,
                          ws->limits.ping_interval);
}

static sley_ns spare_deadline(const sley_ws *ws)
{
    return sley__ws_inbox_has_spare(&ws->decoder.inbox) ? ws->heard_at + SPARE_TIME : SLEY_FOREVER;
}

/* ---- The alarm ---- */

/* If the loop has not run for a while, the ping is late, and the peer gets as much longer. */
static void ping(sley_ws *ws, sley_ns due)
{
    ws->pinged_at = sley_now();
    if (!ws->paused)
        ws->heard_at += ws->pinged_at - due;
    ws->ping_due = true;
    sley__ws_serve_output(ws);
}

static void on_alarm(void *arg)
{
    sley_ws *ws = sley__ws_ref(arg);
    sley_ns now = ws->alarm_at;
    ws->alarm_at = SLEY_FOREVER;
    if (spare_deadline(ws) <= now)
        sley__ws_inbox_clear(&ws->decoder.inbox);
    if (idle_deadline(ws) <= now) {
        sley__ws_abort(ws, -ETIMEDOUT, SLEY_WS_GOING_AWAY);
    } else if (message_deadline(ws) <= now) {
        sley__ws_abort(ws, -ETIMEDOUT, SLEY_WS_POLICY);
    } else if (ws->closing_deadline <= now && ws->output == WS_OUTPUT_OPEN) {
        sley__ws_begin_close(ws, ws->deferred_code, NULL);
    } else if (ws->closing_deadline <= now) {
        sley__ws_end(ws, -ETIMEDOUT);
    } else if (ping_deadline(ws) <= now) {
        ping(ws, ping_deadline(ws));
    }
    sley__ws_watch_time(ws);
    sley__ws_unref(ws);
}

void sley__ws_watch_time(sley_ws *ws)
{
    sley_ns next = earlier(earlier(idle_deadline(ws), message_deadline(ws)),
                           earlier(ping_deadline(ws), spare_deadline(ws)));
    next = earlier(next, ws->closing_deadline);
    if (next < ws->alarm_at && ws->stream && sley_alarm_set(&ws->alarm, next, on_alarm, ws) == 0)
        ws->alarm_at = next;
}
