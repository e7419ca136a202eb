/* Reads a WebSocket connection ahead of its user, and serves receives. */
#include "ws_connection.h"

#include <sley/combine.h>
#include <sley/key.h>
#include <sley/op.h>
#include <sley/time.h>

/* Reading pauses while this many bytes of messages wait. */
enum { BACKLOG = 64 * 1024 };

static bool is_backlogged(const sley_ws *ws) { return ws->decoder.inbox.waiting >= BACKLOG; }

/* ---- Receiving ---- */

typedef struct ws_receiver {
    ws_waiter waiter;
    sley_ws_message *out;
} ws_receiver;

void sley__ws_serve_receiver(sley_ws *ws)
{
    if (sley__ws_queue_empty(&ws->receivers))
        return;
    ws_receiver *receiver = (ws_receiver *)ws->receivers.next;
    if (ws->decoder.inbox.waiting != 0) {
        sley__ws_inbox_take(&ws->decoder.inbox, receiver->out);
        sley__ws_waiter_end(&receiver->waiter, 1);
    } else if (ws->input_result != WS_INPUT_OPEN) {
        sley__ws_waiter_end(&receiver->waiter, ws->input_result);
    }
}

static int refusal_of(const ws_receiver *receiver)
{
    int error = sley__ws_admit(receiver->waiter.ws);
    if (error < 0)
        return error;
    if (!receiver->out) {
        sley_log("sley_ws_receive needs a place for the message");
        return -EINVAL;
    }
    if (!sley__ws_queue_empty(&receiver->waiter.ws->receivers)) {
        sley_log("sley_ws_receive was started while another waits: let one task receive");
        return -EBUSY;
    }
    return 0;
}

static void start_receive(sley_op *op)
{
    ws_receiver *receiver = sley_op_state(op);
    sley_ws *ws = receiver->waiter.ws;
    int error = refusal_of(receiver);
    if (error < 0) {
        sley_op_complete(op, error);
        return;
    }
    ws_inbox *inbox = &ws->decoder.inbox;
    sley__ws_inbox_return(inbox);
    if (inbox->waiting != 0) {
        sley__ws_inbox_take(inbox, receiver->out);
        if (ws->paused && !is_backlogged(ws))
            sley__ws_reader_wake(ws);
        sley_op_complete(op, 1);
        return;
    }
    sley__ws_queue_push(&sley__ws_ref(ws)->receivers, &receiver->waiter);
    if (ws->deferred_code != 0)
        sley__ws_begin_close(ws, ws->deferred_code, NULL);
    sley__ws_serve_receiver(ws);
    sley__ws_watch_time(ws);
    sley__ws_unref(ws);
}

sley_op *sley_ws_receive(sley_ws *ws, sley_ws_message *out)
{
    static const sley_op_class cls = {"ws_receive", start_receive, sley__ws_waiter_cancel, NULL};
    sley_op *op = sley_op_new(&cls, sizeof(ws_receiver));
    if (op)
        *(ws_receiver *)sley_op_state(op) = (ws_receiver){{.op = op, .ws = ws}, out};
    return op;
}

/* ---- Decoding ---- */

/* The peer has closed, or broken a rule. */
static void end_input(sley_ws *ws, int result)
{
    ws->input_result = result;
    if (ws->output != WS_OUTPUT_OPEN)
        sley__ws_settle(ws);
    else
        sley__ws_close_after_replies(ws, SLEY_WS_NORMAL);
}

/* Only the latest ping is remembered while there is no room for a pong, as RFC 6455 allows. */
static void act_on(sley_ws *ws, int event, const ws_control *control)
{
    if (event == WS_PING) {
        ws->pong = *control;
        ws->pong_due = true;
        sley__ws_serve_output(ws);
    } else if (event == WS_CLOSE) {
        ws->peer_code = sley__ws_close_code(control);
        if (control->size > 2)
            memcpy(ws->peer_reason, control->bytes + 2, control->size - 2U);
        end_input(ws, 0);
    } else if (event < 0) {
        end_input(ws, event);
    }
}

static void decode(sley_ws *ws, size_t size)
{
    ws_decoder *d = &ws->decoder;
    size_t at = 0;
    ws->heard_at = sley_now();
    for (int event = WS_PING; event != 0 && ws->input_result == WS_INPUT_OPEN;) {
        ws_control control;
        size_t used, waiting = d->inbox.waiting;
        bool between_messages = d->kind == WS_CONTINUATION;
        event = sley__ws_decode(d, (const uint8_t *)ws->peeked + at, size - at, &used, &control);
        at += used;
        if (between_messages || d->inbox.waiting != waiting)
            ws->message_began_at = ws->heard_at;
        act_on(ws, event, &control);
    }
    if (ws->input_result != WS_INPUT_OPEN)
        at = size;
    sley_consume(ws->stream, at);
    ws->undecoded = size - at;
    if (ws->abandoned)
        sley__ws_inbox_drop(&d->inbox);
    sley__ws_serve_receiver(ws);
}

/* ---- The reader. Each handler passes its reference on to the next. ---- */

static void read_on(sley_ws *ws);

/* The root scope was cancelled, as when the loop closes; or there is no memory; or the stream has
 * failed. */
static void fail(sley_ws *ws, ssize_t result)
{
    if (result == -ECANCELED)
        sley__ws_abort(ws, -ECONNABORTED, SLEY_WS_GOING_AWAY);
    else if (result == -ENOMEM)
        sley__ws_abort(ws, -ENOMEM, SLEY_WS_INTERNAL_ERROR);
    else
        sley__ws_end(ws, result == 0 || result == -ENODATA ? -ECONNRESET : (int)result);
}

static void on_input(ssize_t result, void *arg)
{
    sley_ws *ws = arg;
    if (ws->input_result != WS_INPUT_OPEN)
        sley__ws_end(ws, ws->input_result);
    else if (result > 0)
        decode(ws, (size_t)result);
    else
        fail(ws, result);
    read_on(ws);
}

/* The peer is not to blame for the time in which it was not read. */
static void on_wake(ssize_t result, void *arg)
{
    sley_ws *ws = arg;
    sley_ns now = sley_now();
    ws->paused = false;
    ws->message_began_at += now - ws->heard_at;
    ws->heard_at = now;
    if (result < 0)
        fail(ws, result);
    read_on(ws);
}

static uint64_t key_of(const sley_ws *ws) { return (uintptr_t)&ws->paused; }

static void read_on(sley_ws *ws)
{
    ws->paused =
        ws->input_result == WS_INPUT_OPEN ? is_backlogged(ws) : ws->output != WS_OUTPUT_ENDED;
    sley__ws_watch_time(ws);
    if (!ws->stream)
        sley__ws_unref(ws);
    else if (ws->paused)
        sley_start(sley_then(sley_key_wait(key_of(ws)), on_wake, ws));
    else
        sley_start(sley_then(sley_peek(ws->stream, &ws->peeked, ws->undecoded + 1), on_input, ws));
}

void sley__ws_reader_start(sley_ws *ws)
{
    sley__ws_watch_time(ws);
    sley_start_on(sley_loop_executor(ws->loop),
                  sley_then(sley_peek(ws->stream, &ws->peeked, 1), on_input, sley__ws_ref(ws)));
}

void sley__ws_reader_wake(sley_ws *ws)
{
    if (ws->paused)
        sley_key_notify(key_of(ws), 0);
}
