/* Writes WebSocket frames, each in one step, and holds senders back while the peer is slow. */
#include "ws_connection.h"
#include "ws_random.h"

#include <sley/combine.h>
#include <sley/op.h>
#include <sley/time.h>

#include <stdlib.h>

enum {
    /* A stream takes a write of any size while less than 64 KiB is unsent. Below this mark it
     * therefore takes a header, and then the payload too. */
    HIGH_WATER_MARK = 60 * 1024,
    SMALL_PAYLOAD = 1024,
};

static bool has_room(const sley_ws *ws) { return sley_stream_unsent(ws->stream) < HIGH_WATER_MARK; }

/* ---- Frames. These give 0, -EAGAIN or an error, and write the whole frame or none of it. ---- */

static int take_mask(sley_ws *ws, uint8_t *out)
{
    if (ws->masks_left == 0) {
        int error = sley__ws_random(ws->masks, sizeof ws->masks);
        if (error < 0)
            return error;
        ws->masks_left = sizeof ws->masks;
    }
    ws->masks_left -= WS_MASK_SIZE;
    memcpy(out, ws->masks + ws->masks_left, WS_MASK_SIZE);
    return 0;
}

static int write_bytes(const sley_ws *ws, const void *data, size_t size)
{
    ssize_t result = sley_try_write(ws->stream, data, size);
    return result < 0 ? (int)result : 0;
}

/* `frame` has room for a header and the payload. */
static inline int write_joined(sley_ws *ws, uint8_t *frame, ws_opcode opcode, const void *payload,
                               size_t size)
{
    uint8_t *at = frame + sley__ws_header_write(frame, opcode, size);
    if (ws->is_client) {
        int error = take_mask(ws, at);
        if (error < 0)
            return error;
        frame[1] |= WS_MASKED;
        sley__ws_mask(at + WS_MASK_SIZE, payload, size, at);
        at += WS_MASK_SIZE;
    } else if (size != 0) {
        memcpy(at, payload, size);
    }
    return write_bytes(ws, frame, (size_t)(at - frame) + size);
}

/* A server needs no mask, so it saves a copy by writing the payload from where it is. */
__attribute__((noinline)) static int write_large(sley_ws *ws, ws_opcode opcode, const void *payload,
                                                 size_t size)
{
    if (ws->is_client) {
        uint8_t *frame = malloc(WS_MAX_HEADER + size);
        int result = frame ? write_joined(ws, frame, opcode, payload, size) : -ENOMEM;
        free(frame);
        return result;
    }
    uint8_t header[WS_MAX_HEADER];
    int error = write_bytes(ws, header, sley__ws_header_write(header, opcode, size));
    if (error < 0 || write_bytes(ws, payload, size) == 0)
        return error;
    /* There is no memory for the payload, and the header cannot be taken back. */
    sley_stream_reset(ws->stream);
    return -ECONNABORTED;
}

static int write_frame(sley_ws *ws, ws_opcode opcode, const void *payload, size_t size)
{
    uint8_t frame[WS_MAX_HEADER + SMALL_PAYLOAD];
    if (!has_room(ws))
        return -EAGAIN;
    return size <= SMALL_PAYLOAD ? write_joined(ws, frame, opcode, payload, size)
                                 : write_large(ws, opcode, payload, size);
}

/* ---- Waiting for room ---- */

/* The close frame is written, or the stream has failed. Input goes on, since the messages that
 * have arrived are still to be delivered. But after a lack of memory the stream is sound and no
 * close frame is on its way, so the peer would be left waiting. */
static void end_output(sley_ws *ws, int error)
{
    if (error == -ENOMEM) {
        sley__ws_end(ws, error);
        return;
    }
    ws->output = WS_OUTPUT_ENDED;
    ws->output_error = error;
    ws->closing_deadline = sley__ws_after(sley_now(), ws->limits.close_timeout);
    sley__ws_queue_end(&ws->senders, error);
    sley__ws_settle(ws);
    sley__ws_watch_time(ws);
}

static void on_flushed(ssize_t result, void *arg)
{
    sley_ws *ws = arg;
    ws->flushing = false;
    if (result == 0 ||
        (result == -ETIMEDOUT && sley_stream_unsent(ws->stream) < ws->unsent_before_flush)) {
        /* A peer that takes bytes is alive, though a ping may be stuck far behind them. */
        if (!ws->paused)
            ws->heard_at = sley_now();
        sley__ws_serve_output(ws);
    } else if (result == -ETIMEDOUT) {
        sley_stream_reset(ws->stream);
        sley__ws_end(ws, -ETIMEDOUT);
    } else if (ws->output != WS_OUTPUT_ENDED) {
        end_output(ws, result == -ECANCELED ? -ECONNABORTED : (int)result);
    }
    sley__ws_unref(ws);
}

static void await_room(sley_ws *ws)
{
    if (ws->flushing)
        return;
    ws->flushing = true;
    ws->unsent_before_flush = sley_stream_unsent(ws->stream);
    sley_op *flush = sley_timeout(ws->limits.send_timeout, sley_flush(ws->stream));
    sley_start_on(sley_loop_executor(ws->loop), sley_then(flush, on_flushed, sley__ws_ref(ws)));
}

/* ---- What is due ---- */

typedef struct ws_sender {
    ws_waiter waiter;
    sley_ws_kind kind;
    const void *data;
    size_t size;
} ws_sender;

void sley__ws_write_close_now(sley_ws *ws)
{
    (void)write_frame(ws, WS_CLOSE, ws->close.bytes, ws->close.size);
}

/* Gives 0 after a frame, 1 if none is due, -EAGAIN, or the error that ends the output. */
static int write_next(sley_ws *ws)
{
    int result = 1;
    if (ws->pong_due) {
        result = write_frame(ws, WS_PONG, ws->pong.bytes, ws->pong.size);
        ws->pong_due = result == -EAGAIN;
    } else if (ws->ping_due) {
        result = write_frame(ws, WS_PING, "", 0);
        ws->ping_due = result == -EAGAIN;
    } else if (!sley__ws_queue_empty(&ws->senders)) {
        ws_sender *sender = (ws_sender *)ws->senders.next;
        result = write_frame(ws, (ws_opcode)sender->kind, sender->data, sender->size);
        if (result != -EAGAIN) {
            sley__ws_waiter_end(&sender->waiter, result);
            result = 0;
        }
    } else if (ws->output == WS_OUTPUT_CLOSING) {
        result = write_frame(ws, WS_CLOSE, ws->close.bytes, ws->close.size);
        result = result == 0 ? -EPIPE : result;
    }
    return result;
}

void sley__ws_serve_output(sley_ws *ws)
{
    int result = 0;
    while (result == 0 && ws->output != WS_OUTPUT_ENDED)
        result = write_next(ws);
    if (result == -EAGAIN)
        await_room(ws);
    else if (result < 0)
        end_output(ws, result);
}

/* ---- Sending ---- */

int sley_ws_try_send(sley_ws *ws, sley_ws_kind kind, const void *data, size_t size)
{
    int error = sley__ws_admit(ws);
    if (error < 0)
        return error;
    if ((kind != SLEY_WS_TEXT && kind != SLEY_WS_BINARY) || (!data && size != 0) ||
        size > PTRDIFF_MAX - WS_MAX_HEADER) {
        sley_log(
            "a WebSocket message needs the kind SLEY_WS_TEXT or SLEY_WS_BINARY, and its bytes");
        return -EINVAL;
    }
    if (kind == SLEY_WS_TEXT && !sley__ws_is_utf8(data, size)) {
        sley_log("a WebSocket text message is not UTF-8: send it as SLEY_WS_BINARY");
        return -EILSEQ;
    }
    if (ws->output != WS_OUTPUT_OPEN)
        return ws->output_error;
    /* While there is a flush, other frames are due first. */
    if (ws->flushing)
        return -EAGAIN;
    return write_frame(ws, (ws_opcode)kind, data, size);
}

static void start_send(sley_op *op)
{
    ws_sender *sender = sley_op_state(op);
    sley_ws *ws = sender->waiter.ws;
    int result = sley_ws_try_send(ws, sender->kind, sender->data, sender->size);
    if (result != -EAGAIN) {
        sley_op_complete(op, result);
        return;
    }
    sley__ws_queue_push(&ws->senders, &sender->waiter);
    await_room(ws);
}

sley_op *sley_ws_send(sley_ws *ws, sley_ws_kind kind, const void *data, size_t size)
{
    static const sley_op_class cls = {"ws_send", start_send, sley__ws_waiter_cancel, NULL};
    sley_op *op = sley_op_new(&cls, sizeof(ws_sender));
    if (op)
        *(ws_sender *)sley_op_state(op) = (ws_sender){{.op = op, .ws = ws}, kind, data, size};
    return op;
}

sley_op *sley_ws_send_text(sley_ws *ws, const char *text)
{
    /* NULL gets a size, so that the send refuses it. */
    return sley_ws_send(ws, SLEY_WS_TEXT, text, text ? strlen(text) : 1);
}
