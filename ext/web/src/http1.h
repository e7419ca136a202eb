/* HTTP/1.1 on a connection, from when input arrives until the connection is idle again. */
#ifndef SLEY_WEB_HTTP1_H
#define SLEY_WEB_HTTP1_H

#include "http1_parser.h"
#include "request.h"

/* What the connection does once sley__http1_serve() has returned, unless that has failed. */
typedef enum sley__http1_outcome {
    SLEY__HTTP1_CLOSE,
    SLEY__HTTP1_IDLE,
    /* Idle, with a blank line unread. Some clients send one after a body. */
    SLEY__HTTP1_IDLE_AFTER_BLANK,
    SLEY__HTTP1_HTTP2, /* The unread input begins with HTTP/2's preface. */
} sley__http1_outcome;

/* It lies on the stack of the task that serves, and is used for one request after another. */
typedef struct sley__http1 {
    sley_web_request req;

    /* ---- Set by the connection ---- */
    sley_stream *stream;
    const sley__web_site *site;
    sley__web_date *date;
    bool is_first; /* No request has come on this connection yet. */
    bool parked;   /* The task has parked, so time may have passed. */

    bool date_is_fresh;
    bool keep_alive;
    bool continue_due; /* The client waits for "100 Continue". */
    bool chunks_response;
    uint8_t sends;           /* How many are under way. */
    uint8_t probes;          /* How many bytes of the next send sley__http1_probe() has sent. */
    size_t parsed;           /* Bytes of heads that the stream still holds as unread. */
    sley__http1_chunks body; /* A body with a Content-Length counts as one chunk. */
    sley__http1_head head;
} sley__http1;

/* Answers the requests that begin in `input`, the `size` bytes that a peek has lent. Gives an
 * outcome, or a negative errno if the connection is to be reset. */
ssize_t sley__http1_serve(sley__http1 *h, const void *input, size_t size);

/* For a client that has ended its side, which may be only a half-close. Sends one byte of the
 * response early, if it can, since a client that has gone answers any byte with a reset. */
void sley__http1_probe(sley__http1 *h);

/* ---- Between HTTP/1.1's own files ---- */

static inline bool sley__http1_body_ended(const sley__http1 *h)
{
    return h->head.chunked ? h->body.ended : h->body.data_left == 0;
}

/* Comes before any use of the stream's input. */
static inline void sley__http1_consume_heads(sley__http1 *h)
{
    sley_consume(h->stream, h->parsed);
    h->parsed = 0;
}

ssize_t sley__http1_send_continue(sley__http1 *h);

/* The calls of sley__web_protocol that send. */
ssize_t sley__http1_begin(sley_web_request *req, const void *data, size_t size, bool last);
ssize_t sley__http1_write(sley_web_request *req, const void *data, size_t size);
ssize_t sley__http1_copy(sley_web_request *req, sley_stream *from, size_t most, size_t *copied);
ssize_t sley__http1_end(sley_web_request *req);
ssize_t sley__http1_upgrade(sley_web_request *req, const char *protocol);

#endif
