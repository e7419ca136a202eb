/* Sends a response through its protocol, and sees that none which is cut short looks whole. */
#include "request.h"

#include <stdarg.h>
#include <stdlib.h>

static const char plain_text[] = "text/plain; charset=utf-8";

/* The arguments of the ops that send a head. */
typedef struct opening {
    sley_web_request *req;
    const char *type;
    const char *body;
    uint64_t size;
    int status;
} opening;

static int misuse(const sley_web_request *req, int error, const char *why)
{
    sley_log("%s %.200s: %s", req->method, req->target, why);
    return error;
}

static ssize_t break_off(sley_web_request *req, ssize_t error)
{
    req->response.state = SLEY__WEB_BROKEN;
    return req->response.error = error;
}

static size_t piece_of(uint64_t size)
{
    return size < SLEY__WEB_PIECE ? (size_t)size : SLEY__WEB_PIECE;
}

/* ---- The head ---- */

/* Gives 0, or why the running task may not send a head. */
static int admit_head(const sley_web_request *req)
{
    int status = sley__web_request_admit(req);
    if (status == 0 && req->response.state != SLEY__WEB_UNSENT)
        return misuse(req, -EALREADY, "the handler has responded already");
    return status == 0 && sley_cancelled() ? -ECANCELED : status;
}

/* Moves the response on after a call that sends its head has given `result`. */
static ssize_t settle(sley_web_request *req, ssize_t result, sley__web_response_state next)
{
    if (result < 0 && result != -ECANCELED)
        return break_off(req, result);
    req->response.state = result < 0 ? SLEY__WEB_UNSENT : next;
    return result;
}

/* With `whole`, the first piece of the body goes with the head. */
__attribute__((always_inline)) static inline ssize_t send_head(const opening *o, bool whole)
{
    sley_web_request *req = o->req;
    sley__web_response *r = &req->response;
    const char *set_type = r->type;
    size_t set_type_size = r->type_size;
    if (o->status < 200 || o->status > 599)
        return misuse(req, -EINVAL, "a response's status is from 200 to 599");
    if (o->type) {
        size_t size = strlen(o->type);
        if (!sley__web_is_sized_value(o->type, size))
            return misuse(req, -EINVAL, "the response's type has a control character");
        r->type = o->type;
        r->type_size = size;
    }
    bool unsized = o->status == 204 || o->status == 304, empty = unsized || o->status == 205;
    r->status = o->status;
    r->size = unsized ? SLEY_WEB_UNKNOWN_SIZE : empty ? 0 : o->size;
    r->has_body = !empty && (req->method[0] != 'H' || strcmp(req->method, "HEAD") != 0);
    r->state = SLEY__WEB_SENDING;

    size_t first = whole && r->has_body ? piece_of(o->size) : 0;
    bool last = !r->has_body || (whole && first == o->size);
    ssize_t result = req->protocol->begin(req, o->body, first, last);
    r->type = set_type; /* The argument is not to be kept. */
    r->type_size = set_type_size;
    r->sent = first;
    return settle(req, result,
                  !whole ? SLEY__WEB_STREAMING
                  : last ? SLEY__WEB_WHOLE
                         : SLEY__WEB_SENDING);
}

/* ---- The body ---- */

/* `begun` says that the op has sent something already, so that a cancel tears what it sends. */
static ssize_t send_pieces(sley_web_request *req, const char *data, size_t size, bool begun)
{
    for (size_t done = 0; done < size; begun = true) {
        size_t piece = piece_of(size - done);
        ssize_t result = req->protocol->write(req, data + done, piece);
        if (result == -ECANCELED && !begun)
            return result;
        if (result < 0)
            return break_off(req, result == -ECANCELED ? -ECONNABORTED : result);
        done += piece;
        req->response.sent += piece;
    }
    return 0;
}

static ssize_t end_body(sley_web_request *req)
{
    ssize_t result = req->protocol->end(req);
    if (result < 0)
        return break_off(req, result == -ECANCELED ? -ECONNABORTED : result);
    req->response.state = SLEY__WEB_WHOLE;
    return 0;
}

/* ---- Whole responses ---- */

static ssize_t web_respond(void *arg)
{
    const opening *o = arg;
    ssize_t result = admit_head(o->req);
    if (result == 0 && !o->body && o->size != 0)
        return misuse(o->req, -EINVAL, "the response's body is NULL");
    if (result == 0)
        result = send_head(o, true);
    if (result < 0 || o->req->response.state == SLEY__WEB_WHOLE)
        return result;
    size_t sent = (size_t)o->req->response.sent;
    result = send_pieces(o->req, o->body + sent, (size_t)o->size - sent, true);
    return result < 0 ? result : end_body(o->req);
}

sley_op *sley_web_respond(sley_web_request *req, int status, const char *type, const void *body,
                          size_t size)
{
    return sley_task_copy(web_respond, &(opening){req, type, body, size, status}, sizeof(opening));
}

sley_op *sley_web_text(sley_web_request *req, int status, const char *text)
{
    text = text ? text : sley__web_reason(status);
    return sley_web_respond(req, status, plain_text, text, strlen(text));
}

ssize_t sley__web_request_refuse(sley_web_request *req, int status)
{
    /* The handler's headers, such as Content-Encoding, describe a response that never came. */
    sley__web_response_clear(&req->response);
    const char *text = sley__web_reason(status);
    return send_head(&(opening){req, plain_text, text, strlen(text), status}, true);
}

/* ---- Streamed responses ---- */

static ssize_t web_begin(void *arg)
{
    const opening *o = arg;
    int status = admit_head(o->req);
    if (status < 0)
        return status;
    sley_mutex *writing = sley_web_alloc(o->req, sizeof *writing);
    if (!writing)
        return -ENOMEM;
    *writing = (sley_mutex){0};
    o->req->response.writing = writing;
    return send_head(o, false);
}

sley_op *sley_web_begin(sley_web_request *req, int status, const char *type, uint64_t size)
{
    return sley_task_copy(web_begin, &(opening){req, type, NULL, size, status}, sizeof(opening));
}

typedef struct writing {
    sley_web_request *req;
    ssize_t (*send)(const struct writing *w);
    const char *data;
    sley_stream *from;
    uint64_t size;
} writing;

static int admit_body(const sley_web_request *req)
{
    const sley__web_response *r = &req->response;
    if (r->state == SLEY__WEB_BROKEN)
        return (int)r->error;
    if (r->state != SLEY__WEB_STREAMING)
        return misuse(req, -EINVAL, "a body is written only after sley_web_begin");
    return r->has_body ? 0 : -EPIPE;
}

static ssize_t web_write(void *arg)
{
    const writing *w = arg;
    ssize_t result = sley__web_request_admit(w->req);
    if (result < 0 || (result = admit_body(w->req)) < 0)
        return result;
    sley_mutex *lock = w->req->response.writing;
    if (!sley_mutex_try_lock(lock) && (result = sley_await(sley_mutex_lock(lock))) < 0)
        return result;
    result = sley_cancelled() ? -ECANCELED : admit_body(w->req); /* It may have broken meanwhile. */
    if (result == 0)
        result = w->send(w);
    sley_mutex_unlock(lock);
    return result;
}

static uint64_t room_in_body(const sley_web_request *req)
{
    return req->response.size - req->response.sent;
}

static int too_much(const sley_web_request *req)
{
    return misuse(req, -EMSGSIZE, "the body would exceed the size given to sley_web_begin");
}

static ssize_t send_bytes(const writing *w)
{
    if (!w->data && w->size != 0)
        return misuse(w->req, -EINVAL, "the bytes to write are NULL");
    if (w->size > room_in_body(w->req))
        return too_much(w->req);
    ssize_t result = send_pieces(w->req, w->data, (size_t)w->size, false);
    return result < 0 ? result : (ssize_t)w->size;
}

sley_op *sley_web_write(sley_web_request *req, const void *data, size_t size)
{
    return sley_task_copy(web_write, &(writing){req, send_bytes, data, NULL, size},
                          sizeof(writing));
}

/* Gives a count up to `most`, or 0 at the end of the input. */
static ssize_t copy_piece(sley_web_request *req, sley_stream *from, size_t most)
{
    if (req->protocol->copy && req->response.size != SLEY_WEB_UNKNOWN_SIZE) {
        size_t copied = 0;
        ssize_t result = req->protocol->copy(req, from, most, &copied);
        req->response.sent += copied;
        return result < 0 && result != -ECANCELED ? break_off(req, result) : result;
    }
    const void *data;
    ssize_t n = sley_await(sley_peek(from, &data, 1));
    if (n <= 0)
        return n;
    size_t size = (size_t)n < most ? (size_t)n : most;
    ssize_t result = send_pieces(req, data, size, false);
    if (result < 0)
        return result;
    sley_consume(from, size);
    return (ssize_t)size;
}

static ssize_t send_input(const writing *w)
{
    uint64_t room = room_in_body(w->req), most = w->size < room ? w->size : room, done = 0;
    ssize_t n = 1;
    while (done < most && (n = copy_piece(w->req, w->from, piece_of(most - done))) > 0)
        done += (size_t)n;
    const void *more;
    if (n > 0 && done < w->size && (n = sley_await(sley_peek(w->from, &more, 1))) > 0)
        return too_much(w->req);
    return n < 0 ? n : (ssize_t)done;
}

sley_op *sley_web_copy(sley_web_request *req, sley_stream *from, uint64_t most)
{
    return sley_task_copy(web_write, &(writing){req, send_input, NULL, from, most},
                          sizeof(writing));
}

/* ---- Formatted text ---- */

static ssize_t bad_format(void *unused)
{
    (void)unused;
    sley_log("the text of a response could not be formatted");
    return -EINVAL;
}

/* Gives the text's size, with the text in `*out`, which is NULL if there is no memory; or -1. */
__attribute__((format(printf, 2, 0))) static int format_text(char **out, const char *format,
                                                             va_list arguments)
{
    char small[512];
    va_list again;
    va_copy(again, arguments);
    int size = format ? vsnprintf(small, sizeof small, format, arguments) : -1;
    *out = size < 0 ? NULL : malloc((size_t)size + 1);
    if (*out && (size_t)size < sizeof small)
        memcpy(*out, small, (size_t)size);
    else if (*out)
        (void)vsnprintf(*out, (size_t)size + 1, format, again);
    va_end(again);
    return size;
}

sley_op *sley_web_respondf(sley_web_request *req, int status, const char *type, const char *format,
                           ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int size = format_text(&text, format, arguments);
    va_end(arguments);
    if (!text)
        return size < 0 ? sley_task(bad_format, NULL) : NULL;
    return sley_finally(sley_web_respond(req, status, type, text, (size_t)size), free, text);
}

sley_op *sley_web_printf(sley_web_request *req, const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int size = format_text(&text, format, arguments);
    va_end(arguments);
    if (!text)
        return size < 0 ? sley_task(bad_format, NULL) : NULL;
    return sley_finally(sley_web_write(req, text, (size_t)size), free, text);
}

/* ---- Upgrades ---- */

typedef struct upgrading {
    sley_web_request *req;
    const char *protocol;
    sley_stream **out;
} upgrading;

static ssize_t web_upgrade(void *arg)
{
    const upgrading *u = arg;
    sley_web_request *req = u->req;
    ssize_t result = admit_head(req);
    if (result < 0)
        return result;
    if (!u->out || !u->protocol || !*u->protocol)
        return misuse(req, -EINVAL,
                      "sley_web_upgrade needs a protocol, and a place for the stream");
    if (!req->protocol->upgrade)
        return -EPROTO;
    req->response.status = 101;
    req->response.state = SLEY__WEB_SENDING;
    result = req->protocol->upgrade(req, u->protocol);
    if (result == -EPROTO)
        req->response.state = SLEY__WEB_UNSENT;
    else if (settle(req, result, SLEY__WEB_UPGRADED) == 0)
        *u->out = req->stream;
    return result;
}

sley_op *sley_web_upgrade(sley_web_request *req, const char *protocol, sley_stream **out)
{
    if (out)
        *out = NULL;
    return sley_task_copy(web_upgrade, &(upgrading){req, protocol, out}, sizeof(upgrading));
}

/* ---- The end ---- */

bool sley_web_responded(const sley_web_request *req)
{
    return req->response.state != SLEY__WEB_UNSENT;
}

int sley_web_status(const sley_web_request *req)
{
    if (sley_web_responded(req))
        return req->response.status;
    if (sley_cancelled())
        return 499;
    int error = req->body.error ? req->body.error : req->body.form_error;
    if (error == -ENOTSUP)
        return 415;
    return error == -EMSGSIZE ? 413 : error == -ETIMEDOUT ? 408 : error == -EPROTO ? 400 : 500;
}

/* A body that has failed is the client's doing, which is not for the log. */
static void report(const sley_web_request *req, ssize_t result, const char *otherwise)
{
    if (req->body.error != 0 || req->body.form_error != 0)
        return;
    sley_log("%s %.200s: the handler %s%s", req->method, req->target,
             result < 0 ? "failed: " : otherwise, result < 0 ? sley_strerror(result) : "");
}

ssize_t sley__web_response_finish(sley_web_request *req, ssize_t result)
{
    const sley__web_response *r = &req->response;
    if (r->state == SLEY__WEB_UPGRADED)
        return result;
    if (r->state == SLEY__WEB_BROKEN)
        return r->error;
    if (r->state == SLEY__WEB_STREAMING && (!r->has_body || r->sent == r->size))
        return r->has_body ? end_body(req) : 0;
    if (sley_cancelled())
        return -ECANCELED;
    if (r->state == SLEY__WEB_UNSENT) {
        report(req, result, "returned without a response");
        return sley__web_request_refuse(req, sley_web_status(req));
    }
    if (result >= 0 && r->size == SLEY_WEB_UNKNOWN_SIZE)
        return end_body(req);
    report(req, result, "wrote less than the size given to sley_web_begin");
    return break_off(req, result < 0 ? result : -ENODATA);
}
