/* What the files of the HTTP/2 server share.
 *
 * nghttp2 keeps the protocol's state, and does no I/O. A connection (connection.c) feeds it input
 * and passes its output on, in callbacks, so an idle one holds no stack. nghttp2 reports what it
 * finds to session.c, which has head.c gather each request's headers. A stream (stream.c) is one
 * request, whose handler has a task. That task reads and responds through exchange.c.
 *
 * nghttp2's callbacks only take notes, and wake or cancel tasks. Handlers start after it returns.
 */
#ifndef SLEY_WEB_HTTP2_HTTP2_H
#define SLEY_WEB_HTTP2_HTTP2_H

#include "../request.h"
#include "guard.h"
#include "memory.h"
#include "queue.h"

#include <nghttp2/nghttp2.h>

/* Only the streams' windows hold a client back, so a handler that does not read stalls no other. */
enum { SLEY__H2_CONNECTION_WINDOW = 16 * 1024 * 1024 };

typedef struct sley__h2_connection sley__h2_connection;

typedef enum sley__h2_phase {
    SLEY__H2_HEAD,     /* Its headers are arriving. */
    SLEY__H2_READY,    /* It is in the connection's queue, for its handler to start. */
    SLEY__H2_STARTING, /* Its task runs, and has not parked yet. */
    SLEY__H2_RUNNING,
    SLEY__H2_DONE, /* Its task has ended, or will never start. */
} sley__h2_phase;

typedef struct sley__h2_stream {
    sley_web_request request;
    sley__h2_connection *connection;
    struct sley__h2_stream *next, **link; /* Among all of the connection's. */
    struct sley__h2_stream *next_ready;
    sley_future *task; /* While it is SLEY__H2_RUNNING. */
    int32_t id;
    sley__h2_phase phase;
    int refusal; /* A status to answer with in place of the handler, or 0. */
    int error;   /* Set once the stream is reset or its connection is lost. */
    bool open;   /* nghttp2 has the stream, so this record has to stay. */

    sley__h2_queue input; /* The body that has come and is unread. Flow control bounds it. */
    bool input_ended;
    bool expects_continue;
    bool read_from;   /* The handler has begun to read the body. */
    bool skips_input; /* The handler has ended, so the rest of the body is dropped. */
    bool reader_waits;

    /* The body that nghttp2 has yet to take: what a cancelled write has left, or else the memory of
     * the write that waits. */
    sley__h2_queue leftover;
    const char *output;
    size_t output_size;
    bool output_is_last;
    bool output_ended; /* The frame that ends the response has been sent. */
    bool responding, takes_turns, writer_waits;

    _Alignas(max_align_t) char room[]; /* For the request's memory. */
} sley__h2_stream;

/* The header block that is arriving. A connection has one at a time. */
typedef struct sley__h2_head {
    sley__h2_stream *stream; /* NULL for trailers, which are dropped. */
    size_t size, field_count;
    sley__h2_queue cookies;
    /* With room for Host and Cookie, which are added at the end. */
    sley__web_field fields[SLEY__WEB_MOST_FIELDS + 2];
} sley__h2_head;

struct sley__h2_connection {
    sley_stream *socket;
    const sley__web_site *site;
    sley__h2_memory memory;
    nghttp2_session *session;
    const void *input; /* Where a peek points to what has come. */
    sley__h2_guard guard;
    bool abusive; /* The client has gone past a limit of the guard, or on a head's size. */

    sley__h2_stream *streams;
    sley__h2_stream *ready, **ready_end;
    size_t handlers; /* The tasks of streams that have not ended. */

    bool in_batch; /* Input is being handled, and one sley__h2_update() will follow it all. */
    bool blocked;  /* The socket has no room for output. */
    bool closed;   /* Nothing more is read or sent, but handlers may still be ending. */
    bool draining;
    bool parting; /* Nothing more is sent, and input is dropped until `parting_ends`. */
    sley_ns parting_ends;
    bool input_ended; /* The client has closed or half-closed. It is pinged next at `probe_at`. */
    sley_ns probe_at, probe_pause;
    uint64_t body_sent; /* Of all responses. */
    sley_event ended;

    sley_ns idle_since; /* SLEY_FOREVER while there are streams. */
    sley_ns alarm_at;   /* SLEY_FOREVER while the alarm is unset. */
    sley_alarm alarm;
    sley__web_date date;
    sley__h2_head head;
};

static inline uint32_t sley__h2_most_streams(const sley__h2_connection *c)
{
    size_t most = c->site->options.max_streams;
    return most < INT32_MAX ? (uint32_t)most : INT32_MAX;
}

/* ---- connection.c ---- */

/* Sends as much of nghttp2's output as the socket has room for. */
void sley__h2_send(sley__h2_connection *c);

/* To be called after any change: sends, and then sets the alarm or ends the connection. */
void sley__h2_update(sley__h2_connection *c);

/* Gives the connection up, and cancels the handlers whose responses are not whole. */
void sley__h2_close(sley__h2_connection *c);

/* ---- session.c ---- */

/* Makes `c->session`, with the server's settings queued. False if there is no memory. */
bool sley__h2_session_create(sley__h2_connection *c);

/* ---- head.c. These give false if there is no memory. ---- */

void sley__h2_head_begin(sley__h2_head *head, sley__h2_stream *stream);
bool sley__h2_head_add(sley__h2_head *head, sley__web_field field);
/* Fills in the stream's request. */
bool sley__h2_head_end(sley__h2_head *head);

/* ---- stream.c ---- */

/* NULL if there is no memory. */
sley__h2_stream *sley__h2_stream_create(sley__h2_connection *c, int32_t id);
void sley__h2_stream_destroy(sley__h2_stream *stream);

/* Starts the handler of a stream that has left the queue. The stream may be gone afterwards. */
void sley__h2_stream_start(sley__h2_stream *stream);

/* Unless the response is whole, cancels the handler. Its reads and writes fail from then on. A
 * handler that streams a response with no body, as for HEAD, is cancelled with its connection. */
void sley__h2_stream_lose(sley__h2_stream *stream);

/* nghttp2 has let go of the stream, which may be gone afterwards. */
void sley__h2_stream_closed(sley__h2_stream *stream);

/* ---- exchange.c ---- */

extern const sley__web_protocol sley__h2_protocol;

/* These end the wait of a stream's reader or writer, if there is one, for it to look again. */
void sley__h2_wake_reader(sley__h2_stream *stream);
void sley__h2_wake_writer(sley__h2_stream *stream);

/* Once the handler has ended: drops the rest of the body, and waits a short while for its end. */
void sley__h2_skip_input(sley__h2_stream *stream);

/* Waits until nghttp2 has taken the stream's output, and has ended the response if that was its
 * last. Gives 0, -ECANCELED, -ETIMEDOUT or the stream's error. */
ssize_t sley__h2_await_output(sley__h2_stream *stream);

#endif
