/* The seam between a protocol, which is HTTP/1.1 or HTTP/2, and the requests that it carries.
 *
 * A protocol reads a head, calls sley__web_request_init(), fills in the head's members, calls
 * sley__web_request_run() in a task, and at last sley__web_request_release(). Meanwhile the request
 * calls back through sley__web_protocol. The request checks the handler's arguments, orders its
 * writes and enforces the limits on the body, so a protocol only frames bytes. */
#ifndef SLEY_WEB_PROTOCOL_H
#define SLEY_WEB_PROTOCOL_H

#include "date.h"
#include "field.h"

#include <sley/web.h>

/* The most of a response's body that one call is given. */
enum { SLEY__WEB_PIECE = 256 * 1024 };
enum { SLEY__WEB_DATE_SIZE = SLEY__WEB_DATE_TEXT - 1 };

/* What one sley_web_serve() was given, with the defaults filled in. */
typedef struct sley__web_site {
    sley_web_handler *handler;
    void *arg;
    sley_web_options options;
} sley__web_site;

/* Each is called in a task on the request's thread, and may await. One read and one of the others
 * may be under way at a time. Those that send give 0, or -ECANCELED having sent nothing. Any other
 * failure breaks the response. They wait for `send_timeout` at most, and then give -ETIMEDOUT. */
typedef struct sley__web_protocol {
    /* Gives from 1 to `cap` bytes of the body; 0 at its end; -EPROTO if it is malformed or cut
     * short; -ECANCELED, having taken nothing; or the connection's error. The caller limits the
     * time. The first call sends "100 Continue", if the client waits for that. */
    ssize_t (*read)(sley_web_request *req, void *buf, size_t cap);
    /* Sends the head that `req->response` describes, and the first `size` bytes of the body. With
     * `last` they are all of it, and `end` is not called. `response.type` is valid only now. */
    ssize_t (*begin)(sley_web_request *req, const void *data, size_t size, bool last);
    /* Sends more of the body. `size` is not 0. */
    ssize_t (*write)(sley_web_request *req, const void *data, size_t size);
    /* Optional, for a body of known size. As sley_copy_n(). */
    ssize_t (*copy)(sley_web_request *req, sley_stream *from, size_t most, size_t *copied);
    /* Marks the body as whole. */
    ssize_t (*end)(sley_web_request *req);
    /* Optional. Sends a 101 with the response's fields, and leaves the stream to the handler.
     * Gives -EPROTO, having sent nothing, if the request does not allow it. */
    ssize_t (*upgrade)(sley_web_request *req, const char *protocol);
} sley__web_protocol;

typedef enum sley__web_response_state {
    SLEY__WEB_UNSENT,
    SLEY__WEB_SENDING,   /* A call that sends the head is under way. */
    SLEY__WEB_STREAMING, /* The handler may write. */
    SLEY__WEB_WHOLE,
    SLEY__WEB_UPGRADED,
    SLEY__WEB_BROKEN, /* It was cut short, and the client has to see a reset. */
} sley__web_response_state;

typedef struct sley__web_response {
    sley__web_response_state state;
    int status;
    const char *type; /* Or NULL. */
    size_t type_size;
    /* For Content-Length, also where no body follows. SLEY_WEB_UNKNOWN_SIZE for no such header. */
    uint64_t size;
    /* The handler's other headers, in its letter case. Upgrade may be among them. */
    sley__web_field *fields;
    size_t field_count;
    size_t field_bytes; /* Of their names and values. */
    bool close;         /* The handler has set "Connection: close". */

    bool has_body;       /* False for HEAD, 204, 205 and 304. */
    uint64_t sent;       /* Of the body. */
    ssize_t error;       /* What broke it. */
    sley_mutex *writing; /* Set once it is streaming. */
} sley__web_response;

/* How far the handler has read the request's body. */
typedef struct sley__web_body {
    uint64_t received, most;
    sley_ns waited; /* For the current 64 KiB. */
    int error;      /* Once set, every read gives it. */
    int form_error; /* Why sley_web_read_form() refused it. It can still be read. */
    bool reading, ended;
    /* What sley_web_read_body() has gathered, of which sley_web_read() has since taken `taken`. */
    char *kept;
    size_t kept_size, capacity, taken;
} sley__web_body;

/* Memory that is freed with the request: first the protocol's room, and then blocks of the heap. */
typedef struct sley__web_arena {
    char *room;
    size_t left;
    struct sley__web_block *blocks;
} sley__web_arena;

/* A protocol makes this the first member of its own record of a request. */
struct sley_web_request {
    /* The head, which the protocol fills in. The strings end in zero bytes, and last as long as the
     * request does. They may come from sley_web_alloc(). */
    const char *method;
    char *target; /* The path and the query, as sent. The request splits it in place. */
    size_t target_size;
    const char *host;
    int version;
    const sley__web_field *fields;
    size_t field_count;
    uint64_t body_size; /* As declared: 0 with no body, or SLEY_WEB_UNKNOWN_SIZE. */

    const sley__web_protocol *protocol;
    const sley__web_site *site;
    sley_stream *stream;
    sley_loop *loop;
    const char *path, *raw_query;
    const sley__web_field *params; /* Of the route. */
    size_t param_count;
    bool ends_in_param; /* The last of `params`, if there are any, reaches the end of the path. */
    struct sley__web_routing *routing; /* NULL outside a wrapper. */
    sley__web_arena arena;
    sley__web_body body;
    sley__web_response response;
};

/* Sets all but the head. `room` is where the request's memory comes from first, and may be empty.
 */
void sley__web_request_init(sley_web_request *req, const sley__web_protocol *protocol,
                            const sley__web_site *site, sley_stream *stream, void *room,
                            size_t room_size);

/* Runs the handler in a scope, and completes its response. To stop it when the client goes, cancel
 * the calling task. Gives 0 if the response is whole, and a negative errno if the client has to see
 * a reset. After an upgrade it gives the handler's result. */
ssize_t sley__web_request_run(sley_web_request *req);

/* In place of sley__web_request_run(): answers with `status` in words. Of the head it needs only
 * `method`. */
ssize_t sley__web_request_refuse(sley_web_request *req, int status);

void sley__web_request_release(sley_web_request *req);

/* The text of the Date header, which is made again only when the second changes. Ready when zeroed.
 */
typedef struct sley__web_date {
    int64_t second;
    char text[SLEY__WEB_DATE_TEXT];
} sley__web_date;

/* Sets `date` to the time `utc`, as sley_wall_now() gives it. Returns its text. */
static inline const char *sley__web_date_set(sley__web_date *date, sley_ns utc)
{
    int64_t second = utc / SLEY_S(1);
    if (second != date->second || !date->text[0])
        sley__web_date_format(date->text, second);
    date->second = second;
    return date->text;
}

/* The reason phrase of a status, or "" if it has none. */
const char *sley__web_reason(int status);

#ifdef SLEY_WEB_HTTP2
/* Serves a connection whose unread input begins with HTTP/2's preface, which a client sends both
 * after ALPN and by prior knowledge. The op runs in the connection's scope, and sees to its own
 * idle limit and draining. The stream is then closed, with a reset if the op has failed. */
sley_op *sley__web_http2_serve(sley_stream *s, const sley__web_site *site);
#endif

#endif
