/* Writes HTTP/1.1 responses to a connection. */
#include "http1.h"

enum {
    BUFFER_SIZE = 1024,
    OWN_HEAD_SIZE = 192, /* Room for the status line and sley's own headers. */
    MOST_PROBES = 8,
};

/* Every response begins with this, so probes can send it early. */
#define VERSION "HTTP/1.1 "

static inline char *put(char *at, const void *bytes, size_t size)
{
    return (char *)memcpy(at, bytes, size) + size;
}

#define PUT(at, literal) put(at, literal, sizeof(literal) - 1)

static inline char *put_number(char *at, uint64_t number, unsigned base)
{
    char *end = at + 1;
    for (uint64_t rest = number; rest >= base; rest /= base)
        end++;
    for (char *digit = end; digit > at; number /= base)
        *--digit = "0123456789abcdef"[number % base];
    return end;
}

/* ---- Sending ---- */

/* Awaits `op`, which writes to the stream, for as long as the client may take. */
static ssize_t await_send(sley__http1 *h, sley_op *op)
{
    /* sley_timeout() would not tell: a large write that it cancels copies its rest and succeeds. */
    ssize_t result;
    h->sends++;
    ssize_t winner =
        sley_await(sley_any_of(sley_into(&result, op), sley_sleep(h->site->options.send_timeout)));
    h->sends--;
    if (winner != 1)
        return winner == -ENOMEM ? winner : result;
    sley_stream_reset(h->stream); /* A close would go on trying to deliver the rest. */
    return -ETIMEDOUT;
}

/* Sends the text from `start` to `end`, then `data`, and then a line end if this is a chunk. The
 * text is in a buffer that goes on to `limit`. */
static inline ssize_t send_parts(sley__http1 *h, char *start, char *end, const char *limit,
                                 const void *data, size_t size, bool is_chunk)
{
    size_t tail = is_chunk ? 2 : 0;
    if (size + tail <= (size_t)(limit - end)) {
        end = size != 0 ? put(end, data, size) : end;
        end = is_chunk ? PUT(end, "\r\n") : end;
        size = tail = 0;
        ssize_t result = sley_try_write(h->stream, start, (size_t)(end - start));
        if (result != -EAGAIN)
            return result < 0 ? result : 0;
    }
    struct iovec parts[] = {{start, (size_t)(end - start)}, {(void *)data, size}, {"\r\n", tail}};
    ssize_t result = await_send(h, sley_writev(h->stream, parts, 3));
    return result < 0 ? result : 0;
}

/* As send_parts(), for text that begins with VERSION. */
static inline ssize_t send_head(sley__http1 *h, char *start, char *end, const char *limit,
                                const void *data, size_t size)
{
    uint8_t probes = h->probes;
    h->probes = 0;
    ssize_t result = send_parts(h, start + probes, end, limit, data, size, false);
    if (result == -ECANCELED)
        h->probes = probes;
    return result;
}

void sley__http1_probe(sley__http1 *h)
{
    /* Between chunks the byte is a leading zero of the next chunk's size. */
    sley__web_response_state state = h->req.response.state;
    bool between_chunks = state == SLEY__WEB_STREAMING && h->chunks_response;
    if (h->sends == 0 && h->probes < MOST_PROBES && (state == SLEY__WEB_UNSENT || between_chunks))
        if (sley_try_write(h->stream, between_chunks ? "0" : &VERSION[h->probes], 1) == 1)
            h->probes++;
}

/* ---- Heads ---- */

ssize_t sley__http1_send_continue(sley__http1 *h)
{
    char text[] = VERSION "100 Continue\r\n\r\n", *end = text + sizeof text - 1;
    ssize_t result = send_head(h, text, end, end, NULL, 0);
    if (result == 0)
        h->continue_due = false;
    return result;
}

static inline char *put_status(char *at, int status)
{
    if (status == 200)
        return PUT(at, VERSION "200 OK");
    const char *reason = sley__web_reason(status);
    at = put_number(PUT(at, VERSION), (uint64_t)status, 10);
    return put(PUT(at, " "), reason, strlen(reason));
}

/* The clock is read once for all the requests that are answered without a wait. */
static inline char *put_date(char *at, sley__http1 *h)
{
    if (!h->date_is_fresh || h->parked)
        (void)sley__web_date_set(h->date, sley_wall_now());
    h->date_is_fresh = true;
    return put(PUT(at, "\r\nDate: "), h->date->text, SLEY__WEB_DATE_SIZE);
}

static inline char *put_framing(char *at, const sley__http1 *h)
{
    const sley__web_response *r = &h->req.response;
    if (r->status == 101)
        return PUT(at, "\r\nConnection: Upgrade");
    if (r->size != SLEY_WEB_UNKNOWN_SIZE)
        at = put_number(PUT(at, "\r\nContent-Length: "), r->size, 10);
    else if (h->chunks_response)
        at = PUT(at, "\r\nTransfer-Encoding: chunked");
    if (!h->keep_alive)
        return PUT(at, "\r\nConnection: close");
    return h->req.version == 10 ? PUT(at, "\r\nConnection: keep-alive") : at;
}

__attribute__((always_inline)) static inline ssize_t send_response(sley__http1 *h, const void *data,
                                                                   size_t size)
{
    const sley__web_response *r = &h->req.response;
    char buffer[BUFFER_SIZE], *start = buffer;
    size_t room = OWN_HEAD_SIZE + r->type_size + r->field_bytes + 4 * r->field_count;
    if (room <= sizeof buffer)
        room = sizeof buffer;
    else if (!(start = sley_web_alloc(&h->req, room)))
        return -ENOMEM;

    char *at = put_date(put_status(start, r->status), h);
    if (r->type)
        at = put(PUT(at, "\r\nContent-Type: "), r->type, r->type_size);
    at = put_framing(at, h);
    for (size_t i = 0; i < r->field_count; i++) {
        at = put(PUT(at, "\r\n"), r->fields[i].name, r->fields[i].name_size);
        at = put(PUT(at, ": "), r->fields[i].value, r->fields[i].value_size);
    }
    return send_head(h, start, PUT(at, "\r\n\r\n"), start + room, data, size);
}

/* Whether the request's body, as far as is known now, leaves the connection of further use. A
 * handler that streams its response may yet read a long body. */
static bool body_allows_more(const sley__http1 *h, bool handler_is_done)
{
    bool too_long = !h->head.chunked && h->body.data_left > SLEY__WEB_MOST_SKIPPED;
    return h->req.body.error == 0 && !h->continue_due && !(handler_is_done && too_long);
}

ssize_t sley__http1_begin(sley_web_request *req, const void *data, size_t size, bool last)
{
    sley__http1 *h = (sley__http1 *)req;
    const sley__web_response *r = &req->response;
    bool unsized = !last && r->size == SLEY_WEB_UNKNOWN_SIZE;
    h->chunks_response = unsized && req->version == 11;
    h->keep_alive = h->keep_alive && !r->close && unsized == h->chunks_response &&
                    (req->body_size == 0 || body_allows_more(h, last || size != 0)) &&
                    !sley_is_draining();
    bool continue_due = h->continue_due;
    h->continue_due = false; /* It would come inside this response. */
    ssize_t result = send_response(h, data, size);
    if (result == -ECANCELED)
        h->continue_due = continue_due;
    return result;
}

static bool asks_for(const sley__http1 *h, const char *protocol)
{
    for (size_t i = 0; h->head.asks_upgrade && i < h->head.field_count; i++) {
        const sley__web_field *field = &h->head.fields[i];
        if (sley__text_equal_nocase(field->name, "Upgrade") &&
            sley__web_list_has(field->value, protocol))
            return true;
    }
    return false;
}

ssize_t sley__http1_upgrade(sley_web_request *req, const char *protocol)
{
    sley__http1 *h = (sley__http1 *)req;
    if (!asks_for(h, protocol) || !sley__http1_body_ended(h))
        return -EPROTO;
    req->response.state = SLEY__WEB_UNSENT;
    ssize_t result = sley_web_set_header(req, "Upgrade", protocol);
    req->response.state = SLEY__WEB_SENDING;
    sley__http1_consume_heads(h);
    h->keep_alive = false;
    return result < 0 ? result : send_response(h, NULL, 0);
}

/* ---- Bodies ---- */

static ssize_t send_piece(sley__http1 *h, const void *data, size_t size)
{
    char buffer[BUFFER_SIZE], *end = buffer;
    if (h->chunks_response)
        end = PUT(put_number(end, size, 16), "\r\n");
    ssize_t result =
        send_parts(h, buffer, end, buffer + sizeof buffer, data, size, h->chunks_response);
    if (result == 0)
        h->probes = 0;
    return result;
}

ssize_t sley__http1_write(sley_web_request *req, const void *data, size_t size)
{
    return send_piece((sley__http1 *)req, data, size);
}

ssize_t sley__http1_copy(sley_web_request *req, sley_stream *from, size_t most, size_t *copied)
{
    sley__http1 *h = (sley__http1 *)req;
    return await_send(h, sley_copy_n(from, h->stream, most, copied));
}

ssize_t sley__http1_end(sley_web_request *req)
{
    sley__http1 *h = (sley__http1 *)req;
    return h->chunks_response ? send_piece(h, NULL, 0) : 0;
}
