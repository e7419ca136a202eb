/* Sets up nghttp2's session, and acts on its callbacks. */
#include "http2.h"

enum {
    /* Above all that a handler can set, in the worst encoding. */
    MOST_RESPONSE_HEAD = 256 * 1024,
    /* A head is decoded past `max_head`, for the client to get its 431, but only up to this many
     * times that. With HPACK, one byte can stand for thousands. */
    MOST_HEAD_EXCESS = 4,
};

static sley__h2_stream *stream_of(nghttp2_session *session, int32_t id)
{
    return nghttp2_session_get_stream_user_data(session, id);
}

static bool ends_stream(const nghttp2_frame *frame)
{
    return (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) &&
           (frame->hd.flags & NGHTTP2_FLAG_END_STREAM);
}

/* ---- Input ---- */

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *arg)
{
    sley__h2_connection *c = arg;
    sley__h2_stream *stream = NULL;
    if (frame->headers.cat == NGHTTP2_HCAT_REQUEST) {
        if (!(stream = sley__h2_stream_create(c, frame->hd.stream_id)))
            return NGHTTP2_ERR_CALLBACK_FAILURE;
        nghttp2_session_set_stream_user_data(session, stream->id, stream);
    }
    sley__h2_head_begin(&c->head, stream);
    return 0;
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_size, const uint8_t *value, size_t value_size, uint8_t flags,
                     void *arg)
{
    (void)session, (void)frame, (void)flags;
    sley__h2_connection *c = arg;
    sley__web_field field = {(const char *)name, (const char *)value, (uint32_t)name_size,
                             (uint32_t)value_size};
    if (!sley__h2_head_add(&c->head, field))
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    c->abusive |= c->head.size / MOST_HEAD_EXCESS > c->site->options.max_head;
    return c->abusive ? NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE : 0;
}

/* Old versions of nghttp2 would drop the header, and go on with the request. */
static int on_invalid_header(nghttp2_session *session, const nghttp2_frame *frame,
                             const uint8_t *name, size_t name_size, const uint8_t *value,
                             size_t value_size, uint8_t flags, void *arg)
{
    (void)session, (void)frame, (void)name, (void)name_size;
    (void)value, (void)value_size, (void)flags, (void)arg;
    return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *data,
                   size_t size, void *arg)
{
    (void)flags, (void)arg;
    sley__h2_stream *stream = stream_of(session, id);
    if (stream && stream->phase != SLEY__H2_DONE && !stream->skips_input) {
        if (!sley__h2_queue_put(&stream->input, data, size))
            return NGHTTP2_ERR_CALLBACK_FAILURE;
        sley__h2_wake_reader(stream);
    }
    return nghttp2_session_consume_connection(session, size) ? NGHTTP2_ERR_CALLBACK_FAILURE : 0;
}

static int on_request(sley__h2_connection *c, sley__h2_stream *stream, bool ended)
{
    stream->input_ended = ended;
    if (!sley__h2_head_end(&c->head))
        return NGHTTP2_ERR_CALLBACK_FAILURE;
    stream->phase = SLEY__H2_READY;
    *c->ready_end = stream;
    c->ready_end = &stream->next_ready;
    return 0;
}

static int on_frame_received(nghttp2_session *session, const nghttp2_frame *frame, void *arg)
{
    sley__h2_connection *c = arg;
    if (frame->hd.type == NGHTTP2_HEADERS && c->head.stream)
        return on_request(c, c->head.stream, ends_stream(frame));
    sley__h2_stream *stream = ends_stream(frame) ? stream_of(session, frame->hd.stream_id) : NULL;
    if (stream) {
        stream->input_ended = true;
        sley__h2_wake_reader(stream);
    }
    return 0;
}

/* A client resets a stream with RST_STREAM, or has nghttp2 do so by breaking a rule. Both count. */
static int on_stream_closed(nghttp2_session *session, int32_t id, uint32_t error_code, void *arg)
{
    (void)error_code;
    sley__h2_connection *c = arg;
    sley__h2_stream *stream = stream_of(session, id);
    if (!stream)
        return 0;
    if (stream->phase != SLEY__H2_DONE && !stream->output_ended)
        c->abusive |= !sley__h2_guard_reset(&c->guard);
    sley__h2_stream_closed(stream);
    return 0;
}

/* ---- Output ---- */

static ssize_t on_output(nghttp2_session *session, const uint8_t *data, size_t size, int flags,
                         void *arg)
{
    (void)session, (void)flags;
    sley__h2_connection *c = arg;
    ssize_t result = sley_try_write(c->socket, data, size);
    if (result >= 0)
        return result;
    c->blocked = result == -EAGAIN;
    return c->blocked ? NGHTTP2_ERR_WOULDBLOCK : NGHTTP2_ERR_CALLBACK_FAILURE;
}

static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *arg)
{
    sley__h2_connection *c = arg;
    if (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA)
        sley__h2_guard_output(&c->guard, frame->hd.length);
    sley__h2_stream *stream = ends_stream(frame) ? stream_of(session, frame->hd.stream_id) : NULL;
    if (stream) {
        stream->output_ended = true;
        sley__h2_wake_writer(stream);
    }
    return 0;
}

/* ---- The session ---- */

static void set_callbacks(nghttp2_session_callbacks *callbacks)
{
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_invalid_header_callback(callbacks, on_invalid_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame_received);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
    nghttp2_session_callbacks_set_send_callback(callbacks, on_output);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
}

static void set_options(nghttp2_option *options)
{
    nghttp2_option_set_no_auto_window_update(options, 1);
    nghttp2_option_set_max_send_header_block_length(options, MOST_RESPONSE_HEAD);
    /* Spaces around a value are dropped, as in HTTP/1.1. */
    nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation(options, 1);
}

static bool submit_settings(sley__h2_connection *c)
{
    const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, sley__h2_most_streams(c)},
        /* The tree of priorities is deprecated, and a client can make it costly. */
        {NGHTTP2_SETTINGS_NO_RFC7540_PRIORITIES, 1},
    };
    size_t count = sizeof settings / sizeof *settings;
    return nghttp2_submit_settings(c->session, 0, settings, count) == 0 &&
           nghttp2_session_set_local_window_size(c->session, 0, 0, SLEY__H2_CONNECTION_WINDOW) == 0;
}

bool sley__h2_session_create(sley__h2_connection *c)
{
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *options = NULL;
    nghttp2_session *session = NULL;
    nghttp2_mem calls;
    if (sley__h2_memory_open(&c->memory, &calls) &&
        nghttp2_session_callbacks_new(&callbacks) == 0 && nghttp2_option_new(&options) == 0) {
        set_callbacks(callbacks);
        set_options(options);
        if (nghttp2_session_server_new3(&session, callbacks, c, options, &calls) == 0)
            c->session = session;
    }
    nghttp2_option_del(options);
    nghttp2_session_callbacks_del(callbacks);
    return c->session && submit_settings(c);
}
