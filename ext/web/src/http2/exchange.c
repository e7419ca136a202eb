/* How a handler reads its request's body and sends its response, on an HTTP/2 stream. */
#include "http2.h"

/* A stream's window is the protocol's 64 KiB until its handler begins to read, and then this. */
enum { READING_WINDOW = 256 * 1024 };
enum { MOST_SKIPPING_S = 5 };

/* nghttp2 fails only for lack of memory. Gives the stream's error, if it has one by now. */
static ssize_t check(sley__h2_stream *stream, int result)
{
    if (nghttp2_is_fatal(result))
        sley__h2_close(stream->connection);
    return stream->error;
}

static ssize_t await_wake(bool *waits, sley_ns limit)
{
    sley_op *wait = sley_key_wait((uintptr_t)waits);
    *waits = true;
    ssize_t result = sley_await(sley_timeout(limit, wait));
    *waits = false;
    return result;
}

void sley__h2_wake_reader(sley__h2_stream *stream)
{
    if (stream->reader_waits)
        sley_key_notify((uintptr_t)&stream->reader_waits, 0);
}

void sley__h2_wake_writer(sley__h2_stream *stream)
{
    if (stream->writer_waits)
        sley_key_notify((uintptr_t)&stream->writer_waits, 0);
}

/* nghttp2 copies the text unless `flags` says not to, and then makes the name's letters small. */
static nghttp2_nv field(const char *name, size_t name_size, const char *value, size_t value_size,
                        uint8_t flags)
{
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, name_size, value_size, flags};
}

#define OWN_FIELD(literal, value, value_size) \
    field(literal, sizeof(literal) - 1, value, value_size, NGHTTP2_NV_FLAG_NO_COPY_NAME)

/* ---- The request's body ---- */

static void invite_body(sley__h2_stream *stream)
{
    nghttp2_session *session = stream->connection->session;
    if (stream->expects_continue && !stream->responding && stream->input.size == 0) {
        nghttp2_nv status = OWN_FIELD(":status", "100", 3);
        check(stream, nghttp2_submit_headers(session, 0, stream->id, NULL, &status, 1, NULL));
    }
    if (stream->request.body_size > NGHTTP2_INITIAL_WINDOW_SIZE)
        check(stream,
              nghttp2_session_set_local_window_size(session, 0, stream->id, READING_WINDOW));
    sley__h2_update(stream->connection);
}

static ssize_t read_body(sley_web_request *req, void *buf, size_t cap)
{
    sley__h2_stream *stream = (sley__h2_stream *)req;
    sley__h2_connection *c = stream->connection;
    if (!stream->read_from && !stream->input_ended && !stream->error)
        invite_body(stream);
    stream->read_from = true;
    while (stream->input.size == 0) {
        if (stream->input_ended)
            return 0;
        ssize_t result =
            stream->error ? stream->error : await_wake(&stream->reader_waits, SLEY_FOREVER);
        if (result < 0)
            return result;
    }
    size_t size = sley__h2_queue_take(&stream->input, buf, cap);
    if (!stream->input_ended && !stream->error) {
        check(stream, nghttp2_session_consume_stream(c->session, stream->id, size));
        sley__h2_update(c);
    }
    return (ssize_t)size;
}

/* curl 7.88 drops a whole response if a reset follows it closely. And once it has that response it
 * reads no more frames, so it would wait for ever for a window that is not opened at once. */
void sley__h2_skip_input(sley__h2_stream *stream)
{
    sley__h2_connection *c = stream->connection;
    stream->skips_input = true;
    sley__h2_queue_clear(&stream->input);
    check(stream, nghttp2_session_set_local_window_size(c->session, 0, stream->id,
                                                        SLEY__H2_CONNECTION_WINDOW));
    sley__h2_update(c);
    if (!stream->error)
        (void)await_wake(&stream->reader_waits, SLEY_S(MOST_SKIPPING_S));
}

/* ---- The response's body. nghttp2 takes it from the handler's memory, as the client's windows and
 * the socket make room, so a client that does not read costs no copy of it. ---- */

static bool has_output(const sley__h2_stream *stream)
{
    return stream->leftover.size > 0 || stream->output_size > 0;
}

static ssize_t take_output(nghttp2_session *session, int32_t id, uint8_t *buf, size_t cap,
                           uint32_t *flags, nghttp2_data_source *source, void *arg)
{
    (void)session, (void)id;
    sley__h2_connection *c = arg;
    sley__h2_stream *stream = source->ptr;
    size_t size = cap < stream->output_size ? cap : stream->output_size;
    if (size > 0) {
        memcpy(buf, stream->output, size);
        stream->output += size;
        stream->output_size -= size;
    } else if (stream->leftover.size > 0) {
        size = sley__h2_queue_take(&stream->leftover, buf, cap);
    } else if (!stream->output_is_last) {
        return NGHTTP2_ERR_DEFERRED;
    }
    c->body_sent += size;
    if (!has_output(stream) && stream->output_is_last)
        *flags |= NGHTTP2_DATA_FLAG_EOF;
    else if (!has_output(stream))
        sley__h2_wake_writer(stream);
    return (ssize_t)size;
}

static bool output_waits(const sley__h2_stream *stream)
{
    return stream->output_is_last ? !stream->output_ended : has_output(stream);
}

/* By default nghttp2 serves the oldest stream first, so a long download would starve the others. */
static void take_turns(sley__h2_stream *stream)
{
    static const nghttp2_extpri in_turn = {NGHTTP2_EXTPRI_DEFAULT_URGENCY, .inc = 1};
    nghttp2_session *session = stream->connection->session;
    if (!stream->takes_turns)
        check(stream,
              nghttp2_session_change_extpri_stream_priority(session, stream->id, &in_turn, 1));
    stream->takes_turns = true;
}

/* A stream whose own window is open waits only for its turn. The client is then in time for as long
 * as it takes a piece of any responses within each `send_timeout`. */
static ssize_t await_turn(sley__h2_stream *stream)
{
    sley__h2_connection *c = stream->connection;
    take_turns(stream);
    for (;;) {
        uint64_t sent_before = c->body_sent;
        ssize_t result = await_wake(&stream->writer_waits, c->site->options.send_timeout);
        if (result != -ETIMEDOUT || stream->error || c->body_sent - sent_before < SLEY__WEB_PIECE ||
            nghttp2_session_get_stream_remote_window_size(c->session, stream->id) <= 0)
            return result;
    }
}

ssize_t sley__h2_await_output(sley__h2_stream *stream)
{
    ssize_t result = 0;
    while (result == 0 && output_waits(stream))
        result = stream->error ? stream->error : await_turn(stream);
    return output_waits(stream) ? result : 0;
}

/* Has nghttp2 take `size` bytes. If that is cancelled after `begun`, or after it has taken any, the
 * rest is copied and follows later. */
static ssize_t send_output(sley__h2_stream *stream, const void *data, size_t size, bool last,
                           bool begun)
{
    stream->output = data;
    stream->output_size = size;
    stream->output_is_last = last;
    sley__h2_send(stream->connection);
    ssize_t result = sley__h2_await_output(stream);
    size_t left = stream->output_size;
    stream->output_size = 0;
    if (result == -ECANCELED && stream->error)
        result = stream->error;
    else if (result == -ECANCELED && (begun || left < size))
        result =
            left == 0 || sley__h2_queue_put(&stream->leftover, stream->output, left) ? 0 : -ENOMEM;
    if (result < 0)
        stream->output_is_last = false;
    sley__h2_update(stream->connection);
    return result;
}

static ssize_t send_more(sley__h2_stream *stream, const void *data, size_t size, bool last)
{
    ssize_t result = sley__h2_await_output(stream);
    if (result == 0)
        result =
            check(stream, nghttp2_session_resume_data(stream->connection->session, stream->id));
    return result < 0 ? result : send_output(stream, data, size, last, false);
}

static ssize_t write_body(sley_web_request *req, const void *data, size_t size)
{
    bool last = size == req->response.size - req->response.sent;
    return send_more((sley__h2_stream *)req, data, size, last);
}

static ssize_t end_body(sley_web_request *req)
{
    sley__h2_stream *stream = (sley__h2_stream *)req;
    return stream->output_is_last ? 0 : send_more(stream, NULL, 0, true);
}

/* ---- The response's head ---- */

/* HTTP/2 forbids the headers that are about one connection. sley_web_set_header() keeps out the
 * others of that kind. */
static bool is_forbidden(const char *name)
{
    return sley__text_equal_nocase(name, "upgrade") || sley__text_equal_nocase(name, "te") ||
           sley__text_equal_nocase(name, "proxy-connection");
}

/* Writes `number` so that it ends at `end`, and gives its first digit. */
static char *put_number(char *end, uint64_t number)
{
    do
        *--end = (char)('0' + number % 10);
    while (number /= 10);
    return end;
}

static int submit_head(sley__h2_stream *stream, bool has_body)
{
    sley__h2_connection *c = stream->connection;
    const sley__web_response *response = &stream->request.response;
    nghttp2_nv fields[4 + SLEY__WEB_MOST_FIELDS], *next = fields;
    char status[3], size[20];
    if (!c->in_batch)
        sley__web_date_set(&c->date, sley_wall_now());

    *next++ = OWN_FIELD(":status", put_number(status + 3, (uint64_t)response->status), 3);
    *next++ = OWN_FIELD("date", c->date.text, SLEY__WEB_DATE_SIZE);
    if (response->type)
        *next++ = OWN_FIELD("content-type", response->type, response->type_size);
    if (response->size != SLEY_WEB_UNKNOWN_SIZE) {
        const char *digits = put_number(size + sizeof size, response->size);
        *next++ = OWN_FIELD("content-length", digits, (size_t)(size + sizeof size - digits));
    }
    for (size_t i = 0; i < response->field_count; i++) {
        const sley__web_field *f = &response->fields[i];
        if (!is_forbidden(f->name))
            *next++ = field(f->name, f->name_size, f->value, f->value_size, 0);
    }
    nghttp2_data_provider body = {{.ptr = stream}, take_output};
    return nghttp2_submit_response(c->session, stream->id, fields, (size_t)(next - fields),
                                   has_body ? &body : NULL);
}

static ssize_t begin_response(sley_web_request *req, const void *data, size_t size, bool last)
{
    sley__h2_stream *stream = (sley__h2_stream *)req;
    bool has_body = req->response.has_body && (size > 0 || !last);
    stream->responding = true;
    if (stream->error || check(stream, submit_head(stream, has_body)) < 0)
        return stream->error;
    return send_output(stream, data, has_body ? size : 0, last || !has_body, true);
}

const sley__web_protocol sley__h2_protocol = {
    .read = read_body,
    .begin = begin_response,
    .write = write_body,
    .end = end_body,
};
