/* The life of an HTTP/2 stream, and of the task that runs its handler.
 *
 * Either may end first. A client can reset the stream while the handler cleans up, and a handler
 * can go on after its response. The record stays until both have ended. */
#include "http2.h"

enum { RECORD_BYTES = SLEY__H2_LARGEST_CACHED };

sley__h2_stream *sley__h2_stream_create(sley__h2_connection *c, int32_t id)
{
    sley__h2_stream *stream = sley__h2_memory_take(RECORD_BYTES, &c->memory);
    if (!stream)
        return NULL;
    *stream = (sley__h2_stream){
        .request = {.method = "GET", .version = 20, .body_size = SLEY_WEB_UNKNOWN_SIZE},
        .connection = c,
        .next = c->streams,
        .link = &c->streams,
        .id = id,
        .open = true,
    };
    sley__web_request_init(&stream->request, &sley__h2_protocol, c->site, c->socket, stream->room,
                           RECORD_BYTES - sizeof *stream);
    if (stream->next)
        stream->next->link = &stream->next;
    c->streams = stream;
    c->idle_since = SLEY_FOREVER;
    return stream;
}

void sley__h2_stream_destroy(sley__h2_stream *stream)
{
    if (stream->connection->head.stream == stream)
        stream->connection->head.stream = NULL;
    *stream->link = stream->next;
    if (stream->next)
        stream->next->link = stream->link;
    sley__web_request_release(&stream->request);
    sley__h2_queue_clear(&stream->input);
    sley__h2_queue_clear(&stream->leftover);
    sley__h2_memory_give_back(stream, &stream->connection->memory);
}

void sley__h2_stream_lose(sley__h2_stream *stream)
{
    const sley__web_response *response = &stream->request.response;
    bool streams_nothing = response->state == SLEY__WEB_STREAMING && !response->has_body;
    stream->error = -ECONNRESET;
    if (stream->phase == SLEY__H2_RUNNING &&
        (!stream->output_ended || (streams_nothing && stream->connection->closed)))
        sley_future_cancel(stream->task);
    sley__h2_wake_reader(stream);
    sley__h2_wake_writer(stream);
}

void sley__h2_stream_closed(sley__h2_stream *stream)
{
    stream->open = false;
    if (stream->phase == SLEY__H2_HEAD || stream->phase == SLEY__H2_DONE)
        sley__h2_stream_destroy(stream);
    else
        sley__h2_stream_lose(stream);
}

/* The stream needs no task any more. If it is still open, it is reset with `error_code`. */
static void finish(sley__h2_stream *stream, uint32_t error_code)
{
    sley__h2_connection *c = stream->connection;
    stream->phase = SLEY__H2_DONE;
    if (!stream->open)
        sley__h2_stream_destroy(stream);
    else if (!c->closed && nghttp2_submit_rst_stream(c->session, 0, stream->id, error_code) != 0)
        sley__h2_close(c);
}

/* After a whole response, a reset with no error tells the client to stop sending its body. */
static void end_task(sley__h2_stream *stream)
{
    sley__h2_connection *c = stream->connection;
    finish(stream, stream->output_ended ? NGHTTP2_NO_ERROR : NGHTTP2_INTERNAL_ERROR);
    c->handlers--;
    sley__h2_update(c);
}

static ssize_t serve(void *arg)
{
    sley__h2_stream *stream = arg;
    sley_web_request *req = &stream->request;
    ssize_t result = stream->refusal ? sley__web_request_refuse(req, stream->refusal)
                                     : sley__web_request_run(req);
    /* A cancelled write may have left the rest of the response. */
    if (result == 0 && !stream->output_ended)
        (void)sley__h2_await_output(stream);
    if (stream->output_ended && !stream->input_ended && !stream->error)
        sley__h2_skip_input(stream);
    if (stream->phase == SLEY__H2_STARTING) {
        stream->phase = SLEY__H2_DONE;
    } else {
        sley_future_release(stream->task);
        end_task(stream);
    }
    return 0;
}

void sley__h2_stream_start(sley__h2_stream *stream)
{
    sley__h2_connection *c = stream->connection;
    /* nghttp2 limits the open streams. The handlers of closed ones must not pile up either. */
    if (stream->error || c->handlers / 2 >= sley__h2_most_streams(c)) {
        finish(stream, NGHTTP2_REFUSED_STREAM);
        return;
    }
    c->handlers++;
    stream->phase = SLEY__H2_STARTING;
    stream->task = sley_spawn(sley_task(serve, stream));
    if (stream->phase == SLEY__H2_DONE || sley_future_done(stream->task, NULL)) {
        sley_future_release(stream->task);
        end_task(stream);
        return;
    }
    stream->phase = SLEY__H2_RUNNING;
    if (stream->error)
        sley__h2_stream_lose(stream);
}
