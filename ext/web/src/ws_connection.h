/* The state of an open WebSocket connection, which servers and clients share.
 *
 * The reader (ws_input.c) is a chain of handlers in the loop's root scope. It decodes whatever
 * arrives into the inbox, so a receive only takes a whole message from there, and has nothing to
 * give back when cancelled. A send (ws_output.c) copies a whole frame to the stream in one step.
 * Either direction ends by itself, and ws_connection.c ends the connection once both have. */
#ifndef SLEY_WEB_WS_CONNECTION_H
#define SLEY_WEB_WS_CONNECTION_H

#include "ws_decoder.h"

#include <sley/library.h>
#include <sley/loop.h>
#include <sley/stream.h>

/* An op that waits on a connection. A zeroed one is in no queue. */
typedef struct ws_waiter {
    struct ws_waiter *next, *previous;
    sley_op *op;
    sley_ws *ws;
} ws_waiter;

/* A ring of waiters, oldest first, of which this is the head. */
typedef ws_waiter ws_queue;

/* The `input_result` while more messages may come. */
enum { WS_INPUT_OPEN = 1 };

typedef enum ws_output_state {
    WS_OUTPUT_OPEN,
    WS_OUTPUT_CLOSING, /* A close frame is due, behind the sends that wait. */
    WS_OUTPUT_ENDED,   /* That frame is written, or nothing more can be. */
} ws_output_state;

/* From sley_ws_options, with the defaults filled in. */
typedef struct ws_limits {
    size_t max_message;
    sley_ns connect_timeout, ping_interval, idle_timeout, message_timeout, send_timeout,
        close_timeout;
} ws_limits;

struct sley_ws {
    sley_stream *stream; /* NULL once the connection has ended. */
    sley_loop *loop;
    unsigned refs; /* The user's, and one for each handler and each call that ends ops. */
    bool is_client;
    bool abandoned; /* Nobody will receive any more. */
    int result;     /* How the connection has ended. */
    ws_queue receivers, senders, watchers;
    ws_limits limits;

    ws_decoder decoder;
    const void *peeked;
    size_t undecoded; /* Bytes at the start of the stream's input that are only part of a frame. */
    int input_result;
    bool paused; /* The reader waits to be woken. */
    int peer_code;
    char peer_reason[WS_MAX_REASON + 1];

    ws_output_state output;
    int output_error;  /* What later sends yield. */
    int deferred_code; /* Of the close that sley__ws_close_after_replies() has put off. */
    bool flushing, ping_due, pong_due;
    size_t unsent_before_flush;
    ws_control pong, close;
    uint8_t masks[16 * WS_MASK_SIZE], masks_left;

    sley_alarm alarm;
    sley_ns alarm_at;
    sley_ns heard_at, pinged_at, message_began_at;
    sley_ns closing_deadline; /* For a close that is put off, and then for the peer's answer. */

    char protocol[];
};

/* ---- Waiting ---- */

static inline bool sley__ws_queue_empty(const ws_queue *queue) { return queue->next == queue; }

static inline void sley__ws_queue_push(ws_queue *queue, ws_waiter *waiter)
{
    waiter->next = queue;
    waiter->previous = queue->previous;
    queue->previous = queue->previous->next = waiter;
}

/* Takes the waiter out of its queue and ends its op. That may cancel other ops, or free the
 * connection unless the caller has a reference. */
void sley__ws_waiter_end(ws_waiter *waiter, int result);

/* The `cancel` hook of an op whose state begins with a waiter. */
void sley__ws_waiter_cancel(sley_op *op);

void sley__ws_queue_end(ws_queue *queue, int result);

/* Gives 0, or why the calling thread may not use the connection. */
static inline int sley__ws_admit(const sley_ws *ws)
{
    if (!ws)
        return -EBADF;
    return ws->loop == sley_this_loop() ? 0 : -EXDEV;
}

/* ---- The connection: ws_connection.c ---- */

/* Makes a connection on a stream whose handshake is over, and starts its reader. `protocol` may be
 * NULL. It takes over the stream, and closes it if it gives NULL for lack of memory. */
sley_ws *sley__ws_open(sley_stream *stream, bool is_client, const char *protocol,
                       const ws_limits *limits);

static inline sley_ws *sley__ws_ref(sley_ws *ws)
{
    ws->refs++;
    return ws;
}

void sley__ws_unref(sley_ws *ws);

/* Callers of the rest have a reference. */

/* Begins the closing handshake, unless this end has. A peer that has closed gets its own code back,
 * and one that has broken a rule gets the code for that. */
void sley__ws_begin_close(sley_ws *ws, int code, const char *reason);

/* The same, once the user has dealt with the messages that have arrived, which the start of the
 * next receive shows. A user who only sends starts none, so this waits for a second at most. */
void sley__ws_close_after_replies(sley_ws *ws, int code);

/* Ends the user's ops with -EBADF, drops all messages from here on, and begins to close. */
void sley__ws_abandon(sley_ws *ws, int code);

/* A direction has ended. Ends the connection if both have. */
void sley__ws_settle(sley_ws *ws);

/* Closes the stream, and ends every op. It does nothing the second time. */
void sley__ws_end(sley_ws *ws, int result);

/* The same, after a close frame if there is room for one. */
void sley__ws_abort(sley_ws *ws, int result, int code);

/* ---- Input: ws_input.c ---- */

void sley__ws_reader_start(sley_ws *ws);

/* Lets a paused reader look again at whether it may read. */
void sley__ws_reader_wake(sley_ws *ws);

/* Ends the receive that waits, if there is a message or the input has ended. */
void sley__ws_serve_receiver(sley_ws *ws);

/* ---- Output: ws_output.c ---- */

/* Writes what is due for as long as there is room: control frames, waiting sends and the close. */
void sley__ws_serve_output(sley_ws *ws);

/* Writes the close frame ahead of the sends that wait, if there is room. */
void sley__ws_write_close_now(sley_ws *ws);

/* ---- Time: ws_time.c ---- */

/* Gives false for a negative time. */
bool sley__ws_limits_read(ws_limits *out, const sley_ws_options *options);

/* Sets the alarm if a deadline has come closer. */
void sley__ws_watch_time(sley_ws *ws);

static inline sley_ns sley__ws_after(sley_ns time, sley_ns duration)
{
    return duration > SLEY_FOREVER - time ? SLEY_FOREVER : time + duration;
}

#endif
