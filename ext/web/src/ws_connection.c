/* Opens a WebSocket connection, and takes it through the closing handshake to its end. */
#include "ws_connection.h"

#include <sley/op.h>
#include <sley/task.h>
#include <sley/time.h>

#include <stdlib.h>

#define REPLY_TIME SLEY_S(1)

/* ---- Waiting ---- */

void sley__ws_waiter_end(ws_waiter *waiter, int result)
{
    waiter->next->previous = waiter->previous;
    waiter->previous->next = waiter->next;
    sley_op_complete(waiter->op, result);
}

void sley__ws_waiter_cancel(sley_op *op) { sley__ws_waiter_end(sley_op_state(op), -ECANCELED); }

void sley__ws_queue_end(ws_queue *queue, int result)
{
    while (!sley__ws_queue_empty(queue))
        sley__ws_waiter_end(queue->next, result);
}

/* ---- Opening and freeing ---- */

sley_ws *sley__ws_open(sley_stream *stream, bool is_client, const char *protocol,
                       const ws_limits *limits)
{
    size_t protocol_size = protocol ? strlen(protocol) : 0;
    sley_ws *ws = calloc(1, sizeof *ws + protocol_size + 1);
    if (!ws) {
        sley_stream_close(stream);
        return NULL;
    }
    ws->stream = stream;
    ws->loop = sley_this_loop();
    ws->refs = 1;
    ws->is_client = is_client;
    ws->receivers.next = ws->receivers.previous = &ws->receivers;
    ws->senders.next = ws->senders.previous = &ws->senders;
    ws->watchers.next = ws->watchers.previous = &ws->watchers;
    ws->limits = *limits;
    ws->decoder.max_message = limits->max_message;
    ws->decoder.masked = !is_client;
    ws->input_result = WS_INPUT_OPEN;
    ws->heard_at = sley_now();
    ws->alarm_at = ws->closing_deadline = SLEY_FOREVER;
    if (protocol)
        memcpy(ws->protocol, protocol, protocol_size + 1);
    sley__ws_reader_start(ws);
    return ws;
}

void sley__ws_unref(sley_ws *ws)
{
    if (--ws->refs != 0)
        return;
    sley__ws_inbox_clear(&ws->decoder.inbox);
    free(ws);
}

const char *sley_ws_protocol(const sley_ws *ws) { return ws ? ws->protocol : ""; }

/* ---- Closing ---- */

static int code_of_answer(const sley_ws *ws)
{
    switch (ws->input_result) {
    case 0:
        return ws->peer_code;
    case -EPROTO:
        return SLEY_WS_PROTOCOL_ERROR;
    case -EILSEQ:
        return SLEY_WS_INVALID_DATA;
    case -EMSGSIZE:
        return SLEY_WS_TOO_BIG;
    default:
        return SLEY_WS_INTERNAL_ERROR;
    }
}

/* A long reason is cut between two characters. */
static size_t size_of_reason(const char *reason)
{
    size_t size = strlen(reason);
    if (size > WS_MAX_REASON)
        for (size = WS_MAX_REASON; ((uint8_t)reason[size] & 0xc0) == 0x80;)
            size--;
    return size;
}

static void prepare_close(sley_ws *ws, int code, const char *reason)
{
    if (ws->output != WS_OUTPUT_OPEN)
        return;
    if (ws->input_result != WS_INPUT_OPEN) {
        code = code_of_answer(ws);
        reason = NULL;
    }
    size_t size = reason ? size_of_reason(reason) : 0;
    ws->close.size = (uint8_t)(code == SLEY_WS_NO_CODE ? 0 : 2 + size);
    ws->close.bytes[0] = (uint8_t)(code >> 8);
    ws->close.bytes[1] = (uint8_t)code;
    if (reason)
        memcpy(ws->close.bytes + 2, reason, size);
    ws->output = WS_OUTPUT_CLOSING;
    ws->output_error = -EPIPE;
    ws->closing_deadline = SLEY_FOREVER;
}

void sley__ws_begin_close(sley_ws *ws, int code, const char *reason)
{
    prepare_close(ws, code, reason);
    sley__ws_serve_output(ws);
}

void sley__ws_close_after_replies(sley_ws *ws, int code)
{
    const ws_inbox *inbox = &ws->decoder.inbox;
    if (inbox->waiting == 0 && !inbox->lent) {
        sley__ws_begin_close(ws, code, NULL);
    } else if (ws->output == WS_OUTPUT_OPEN && ws->deferred_code == 0) {
        ws->deferred_code = code;
        ws->closing_deadline = sley_now() + REPLY_TIME;
        sley__ws_watch_time(ws);
    }
}

void sley__ws_settle(sley_ws *ws)
{
    if (ws->output != WS_OUTPUT_ENDED || ws->input_result == WS_INPUT_OPEN)
        return;
    /* The end that closes TCP first has to remember the connection for minutes, and RFC 6455 gives
     * that to the server. So a client's reader waits for the end of the stream. */
    if (ws->is_client && ws->input_result == 0)
        sley__ws_reader_wake(ws);
    else
        sley__ws_end(ws, ws->input_result);
}

void sley__ws_end(sley_ws *ws, int result)
{
    if (!ws->stream)
        return;
    sley_stream_close(ws->stream);
    ws->stream = NULL;
    sley_alarm_clear(&ws->alarm);
    if (ws->input_result == WS_INPUT_OPEN)
        ws->input_result = result;
    ws->result = ws->output == WS_OUTPUT_ENDED || ws->input_result < 0 ? ws->input_result : result;
    if (ws->output == WS_OUTPUT_OPEN)
        ws->output_error = ws->result == 0 ? -EPIPE : ws->result;
    ws->output = WS_OUTPUT_ENDED;
    sley__ws_reader_wake(ws);
    sley__ws_serve_receiver(ws);
    sley__ws_queue_end(&ws->senders, result == 0 ? -EPIPE : result);
    sley__ws_queue_end(&ws->watchers, ws->result);
}

void sley__ws_abort(sley_ws *ws, int result, int code)
{
    if (ws->output == WS_OUTPUT_OPEN) {
        prepare_close(ws, code, NULL);
        ws->output_error = result;
    }
    /* A close behind sends that are dropped would make what the peer has got look complete. */
    if (ws->output == WS_OUTPUT_CLOSING && sley__ws_queue_empty(&ws->senders))
        sley__ws_write_close_now(ws);
    sley__ws_end(ws, result);
}

void sley__ws_abandon(sley_ws *ws, int code)
{
    ws->abandoned = true;
    sley__ws_queue_end(&ws->receivers, -EBADF);
    sley__ws_queue_end(&ws->senders, -EBADF);
    sley__ws_queue_end(&ws->watchers, -EBADF);
    sley__ws_inbox_drop(&ws->decoder.inbox);
    sley__ws_reader_wake(ws);
    sley__ws_begin_close(ws, code, NULL);
}

void sley_ws_close(sley_ws *ws)
{
    if (!ws)
        return;
    if (!ws->is_client) {
        sley_log("sley_ws_close is for clients: return from the function, or use sley_ws_shutdown");
    } else if (sley__ws_admit(ws) < 0 && (ws->stream || ws->refs > 1)) {
        sley_log("sley_ws_close was called on the wrong thread: sley_post it to the connection's");
    } else {
        sley__ws_abandon(ws, sley_cancelled() ? SLEY_WS_GOING_AWAY : SLEY_WS_NORMAL);
        sley__ws_unref(ws);
    }
}

int sley_ws_close_code(const sley_ws *ws, const char **reason)
{
    if (reason)
        *reason = ws ? ws->peer_reason : "";
    if (!ws || ws->input_result < 0)
        return SLEY_WS_ABNORMAL;
    return ws->peer_code;
}

/* ---- The ops ---- */

typedef struct ws_watcher {
    ws_waiter waiter;
    int code;
    const char *reason;
} ws_watcher;

static void start_ended(sley_op *op)
{
    ws_waiter *waiter = sley_op_state(op);
    int error = sley__ws_admit(waiter->ws);
    if (error < 0 || !waiter->ws->stream)
        sley_op_complete(op, error < 0 ? error : waiter->ws->result);
    else
        sley__ws_queue_push(&waiter->ws->watchers, waiter);
}

static void start_shutdown(sley_op *op)
{
    ws_watcher *watcher = sley_op_state(op);
    sley_ws *ws = watcher->waiter.ws;
    const char *reason = watcher->reason;
    if (!sley__ws_code_is_valid(watcher->code) ||
        (reason && !sley__ws_is_utf8(reason, strlen(reason)))) {
        sley_log("sley_ws_shutdown needs a code that may be sent, such as 1000 or 4000 to 4999, "
                 "and a reason in UTF-8: it got the code %d",
                 watcher->code);
        sley_op_complete(op, -EINVAL);
        return;
    }
    start_ended(op);
    if (sley__ws_admit(ws) == 0) {
        sley__ws_begin_close(sley__ws_ref(ws), watcher->code, reason);
        sley__ws_unref(ws);
    }
}

static sley_op *new_watcher(const sley_op_class *cls, sley_ws *ws, int code, const char *reason)
{
    sley_op *op = sley_op_new(cls, sizeof(ws_watcher));
    if (op)
        *(ws_watcher *)sley_op_state(op) = (ws_watcher){{.op = op, .ws = ws}, code, reason};
    return op;
}

sley_op *sley_ws_ended(sley_ws *ws)
{
    static const sley_op_class cls = {"ws_ended", start_ended, sley__ws_waiter_cancel, NULL};
    return new_watcher(&cls, ws, 0, NULL);
}

sley_op *sley_ws_shutdown(sley_ws *ws, int code, const char *reason)
{
    static const sley_op_class cls = {"ws_shutdown", start_shutdown, sley__ws_waiter_cancel, NULL};
    return new_watcher(&cls, ws, code, reason);
}
