/* Reads HTTP/1.1 requests from a connection, and runs them one after another. */
#include "http1.h"

#include <stdlib.h>

/* ---- Bodies ---- */

static ssize_t read_framing(sley__http1 *h)
{
    const void *input;
    ssize_t n = sley_await(sley_peek(h->stream, &input, 1));
    if (n <= 0)
        return n < 0 ? n : -EPROTO;
    ptrdiff_t taken = sley__http1_parse_chunks(&h->body, input, (size_t)n);
    if (taken < 0)
        return -EPROTO;
    sley_consume(h->stream, (size_t)taken);
    return 0;
}

static ssize_t read_body(sley_web_request *req, void *buf, size_t cap)
{
    sley__http1 *h = (sley__http1 *)req;
    sley__http1_consume_heads(h);
    ssize_t n = h->continue_due ? sley__http1_send_continue(h) : 0;
    while (n == 0 && h->body.data_left == 0 && !sley__http1_body_ended(h))
        n = read_framing(h);
    if (n < 0 || h->body.data_left == 0)
        return n;
    n = sley_await(
        sley_read(h->stream, buf, cap < h->body.data_left ? cap : (size_t)h->body.data_left));
    if (n > 0)
        h->body.data_left -= (size_t)n;
    return n == 0 ? -EPROTO : n;
}

static const sley__web_protocol http1 = {.read = read_body,
                                         .begin = sley__http1_begin,
                                         .write = sley__http1_write,
                                         .copy = sley__http1_copy,
                                         .end = sley__http1_end,
                                         .upgrade = sley__http1_upgrade};

/* ---- Heads. They are parsed in a copy of the input, the window: the parser writes to its text,
 * and the stream's buffer moves once a body is read. One copy serves many pipelined heads. ---- */

enum { WINDOW_SIZE = 4096, ARENA_SIZE = 1024 };

typedef struct window {
    char *at; /* What is not parsed yet. */
    size_t left;
    bool has_all; /* The stream had no more input. */
    char *large;  /* From the heap, for a head that does not fit in `small`. */
    char small[WINDOW_SIZE + SLEY__HTTP1_PADDING];
} window;

/* What reading a head gives beside its size, or a status negated. */
enum { NO_REQUEST = 0, ONLY_A_BLANK_LINE = -1000 };

static size_t least(size_t a, size_t b) { return a < b ? a : b; }

/* Copies up to `most` bytes of the input. False if there is no memory. */
static bool fill(window *w, const void *input, size_t size, size_t most)
{
    w->has_all = size <= most;
    w->left = least(size, most);
    w->at = w->small;
    if (w->left > WINDOW_SIZE) {
        free(w->large);
        if (!(w->at = w->large = malloc(w->left + SLEY__HTTP1_PADDING)))
            return false;
    }
    memcpy(w->at, input, w->left);
    memset(w->at + w->left, 0, SLEY__HTTP1_PADDING);
    return true;
}

/* Parses the head that `input` begins with, in windows that grow up to the limit. */
static ssize_t parse_input(sley__http1 *h, window *w, const char *input, size_t size)
{
    size_t limit = h->site->options.max_head;
    for (size_t most = WINDOW_SIZE;; most *= 4) {
        if (!fill(w, input, size, least(most, limit)))
            return -500;
        ptrdiff_t result = sley__http1_parse_head(&h->head, w->at, w->left);
        if (result != 0 || (w->has_all && size < limit))
            return result;
        if (most >= limit)
            return memchr(input, '\n', limit) ? -431 : -414;
    }
}

/* For a head that the window does not hold whole. */
__attribute__((noinline)) static ssize_t await_head(sley__http1 *h, window *w)
{
    const sley_web_options *options = &h->site->options;
    const void *input;
    sley__http1_consume_heads(h);
    ssize_t n = sley_await(sley_peek(h->stream, &input, 0));
    if (n == 2 && memcmp(input, "\r\n", 2) == 0)
        return ONLY_A_BLANK_LINE;
    sley_ns start = 0;
    for (size_t seen = 0; n > 0;) {
        /* Only a new line is worth parsing again, or a head in single bytes would cost its size
         * squared. */
        bool has_news = seen == 0 || (size_t)n >= options->max_head ||
                        memchr((const char *)input + seen, '\n', (size_t)n - seen);
        ssize_t result = has_news ? parse_input(h, w, input, (size_t)n) : 0;
        if (result != 0)
            return result;
        sley_ns now = sley_now();
        start = seen == 0 ? now : start;
        seen = (size_t)n;
        n = sley_await(sley_timeout(options->head_timeout - (now - start),
                                    sley_peek(h->stream, &input, seen + 1)));
    }
    if (n == -ETIMEDOUT || n == -ENODATA)
        return n == -ETIMEDOUT ? -408 : -400;
    return NO_REQUEST;
}

/* ---- Closing while the client still sends ---- */

static ssize_t drop_input(void *stream)
{
    const void *input;
    ssize_t n = sley_await(sley_stream_shutdown(stream));
    while (n >= 0 && (n = sley_await(sley_peek(stream, &input, 1))) > 0)
        sley_consume(stream, (size_t)n);
    return 0;
}

/* Input that comes after a close is answered with a reset, and a client that is busy writing, such
 * as nginx, then never reads its response. So it gets some time to stop (RFC 9112, 9.6). */
static void let_client_stop(sley__http1 *h)
{
    sley_op *dropping = sley_timeout(SLEY_S(5), sley_task(drop_input, h->stream));
    (void)sley_await(sley_any_of(sley_draining(), dropping));
}

/* ---- Requests ---- */

static bool is_http2(const sley__http1 *h, const window *w, ssize_t refusal)
{
#ifdef SLEY_WEB_HTTP2
    static const char preface[] = "PRI * HTTP/2.0\r\n";
    return h->is_first && refusal == -505 && strncmp(w->at, preface, sizeof preface - 1) == 0;
#else
    (void)h, (void)w, (void)refusal;
    return false;
#endif
}

/* Gives the outcome for what await_head() or the parser gave in place of a head. */
static ssize_t end_without_head(sley__http1 *h, const window *w, ssize_t result)
{
    if (result == NO_REQUEST)
        return w->left == 0 ? SLEY__HTTP1_IDLE : SLEY__HTTP1_CLOSE;
    if (result == ONLY_A_BLANK_LINE)
        return SLEY__HTTP1_IDLE_AFTER_BLANK;
    if (is_http2(h, w, result))
        return SLEY__HTTP1_HTTP2;
    sley__web_request_init(&h->req, &http1, h->site, h->stream, NULL, 0);
    h->req.method = "GET";
    h->keep_alive = h->continue_due = false;
    int status = (int)-result;
    result = sley__web_request_refuse(&h->req, status);
    if (result >= 0 && status != 408)
        let_client_stop(h);
    sley__web_request_release(&h->req);
    return result < 0 ? result : SLEY__HTTP1_CLOSE;
}

/* Gives SLEY__HTTP1_IDLE if another request may follow. */
static ssize_t run_request(sley__http1 *h, char arena[ARENA_SIZE])
{
    const sley__http1_head *head = &h->head;
    sley_web_request *req = &h->req;
    sley__web_request_init(req, &http1, h->site, h->stream, arena, ARENA_SIZE);
    req->method = head->method;
    req->target = head->target;
    req->target_size = head->target_size;
    req->host = head->host;
    req->version = head->version;
    req->fields = head->fields;
    req->field_count = head->field_count;
    req->body_size = head->chunked ? SLEY_WEB_UNKNOWN_SIZE : head->content_length;
    h->body = (sley__http1_chunks){.data_left = head->content_length};
    h->keep_alive = head->keep_alive;
    h->continue_due = head->expects_continue && req->body_size != 0;
    h->is_first = false;

    ssize_t result = sley__web_request_run(req);
    bool goes_on = result >= 0 && h->keep_alive && !(h->parked && sley_cancelled());
    if (goes_on && req->body_size != 0)
        goes_on = req->body.error == 0 && (sley__http1_body_ended(h) || sley__web_body_skip(req));
    if (result >= 0 && !goes_on && req->body.error != -ETIMEDOUT && !sley__http1_body_ended(h))
        let_client_stop(h);
    sley__web_request_release(req);
    return result < 0 ? result : goes_on ? SLEY__HTTP1_IDLE : SLEY__HTTP1_CLOSE;
}

static ssize_t serve_window(sley__http1 *h, window *w)
{
    char arena[ARENA_SIZE];
    for (;;) {
        ssize_t size = w->left != 0 ? sley__http1_parse_head(&h->head, w->at, w->left) : 0;
        if (size == 0) {
            w->left = 0;
            size = await_head(h, w);
        }
        if (size <= 0)
            return end_without_head(h, w, size);
        w->at += size;
        w->left -= (size_t)size;
        h->parsed += (size_t)size;
        ssize_t outcome = run_request(h, arena);
        if (outcome != SLEY__HTTP1_IDLE)
            return outcome;
        /* The window is of no more use once a body has been taken from the stream, or if the next
         * head is likely to be cut off in it. */
        if (h->req.body_size != 0 || (!w->has_all && w->left < (size_t)size)) {
            w->left = 0;
        } else if (w->left == 0) {
            sley__http1_consume_heads(h);
            return SLEY__HTTP1_IDLE;
        }
    }
}

ssize_t sley__http1_serve(sley__http1 *h, const void *input, size_t size)
{
    window w;
    w.large = NULL;
    h->req.response.state = SLEY__WEB_WHOLE;
    h->date_is_fresh = false;
    h->sends = h->probes = 0;
    h->parsed = 0;
    (void)fill(&w, input, size, least(WINDOW_SIZE, h->site->options.max_head));
    ssize_t outcome = serve_window(h, &w);
    if (w.large)
        free(w.large);
    return outcome;
}
