/* Cuts a stream's input into frames, and feeds them to a demux.
 *
 * A frame stays in the stream's buffer until it is whole. One read at a time waits for the bytes
 * that the next frame needs, unless the demux holds too many frames that have no wait. */
#include "io/demux/frames.h"

#include "io/demux/demux.h"
#include "io/stream/stream.h"

#include <sley/library.h>

#include <limits.h>
#include <stdlib.h>

struct sley__frames {
    sley_op parent; /* Of the read. */
    sley__demux_source source;
    sley_stream *stream;
    ssize_t (*frame_size)(const void *data, size_t size, void *arg);
    void *arg;
    size_t max_size;
    sley_op *read;
    sley__tick_hook resume; /* Starts the reading, which `listen` cannot, since that may end ops. */
    bool reading;
    int error; /* What ended the input. Waits fail with it once no frame is held. */
};

static sley__frames *frames_of(sley__demux_source *source)
{
    return sley__container_of(source, sley__frames, source);
}

/* ---- Reading ---- */

static bool wants_input(const sley__frames *f)
{
    return f->reading && !f->read && !sley__message_queue_full(&f->source.held) &&
           !sley__binding_closed(&f->stream->binding);
}

/* How many bytes the first frame needs, as far as can be told; or what is wrong with it. */
static ssize_t bytes_needed(const sley__frames *f)
{
    const sley__buffer *input = &f->stream->input;
    if (input->size == 0)
        return 1;
    ssize_t size = f->frame_size(sley__buffer_data(input), input->size, f->arg);
    if (size < 0)
        return size == -1 || size < -SHRT_MAX ? -EBADMSG : size;
    size_t needed = size != 0 ? (size_t)size : input->size + 1;
    return needed <= f->max_size ? (ssize_t)needed : -EMSGSIZE;
}

/* Moves the first frame to its wait, or else to the held frames. Gives `size`, or -ENOMEM. */
static ssize_t take_frame(sley__frames *f, sley_loop *loop, size_t size)
{
    const char *frame = sley__buffer_data(&f->stream->input);
    ssize_t result = 0;
    sley_demux *demux = f->source.demux;
    sley_op *wait = demux->has_late_waits && sley__demux_holds_number_of(demux, frame, size)
                        ? NULL
                        : sley__demux_deliver(demux, frame, size, &result);
    if (!wait && !sley__message_queue_push(&f->source.held, 0, frame, size))
        return -ENOMEM;
    sley_consume(f->stream, size);
    if (wait)
        sley__op_end(wait, loop, result);
    else if (sley__demux_settle_later(demux, loop) < 0)
        return -ENOMEM;
    return (ssize_t)size;
}

static ssize_t start_read(sley__frames *f, sley_loop *loop, size_t needed)
{
    sley_op *read = sley__stream_fill(f->stream, needed);
    ssize_t result = read ? sley__op_start(read, loop, &f->parent, 0) : -ENOMEM;
    if (result == SLEY__PENDING)
        f->read = read;
    return result;
}

static int listen_for_frames(sley__demux_source *source, sley_loop *loop);

/* `reason` is 0 for a clean end between two frames. */
static void end_input(sley__frames *f, sley_loop *loop, int reason)
{
    f->reading = false;
    f->error = reason != 0 ? reason : -ENODATA;
    f->source.ended_cleanly = reason == 0;
    int status = listen_for_frames(&f->source, loop);
    if (status < 0)
        sley__demux_fail(&f->source, loop, status);
}

/* Hands out frames until a read has to wait. `result` is that of the last read. Ending a wait may
 * close the stream or destroy the demux, so each step checks again. */
static void read_frames(sley__frames *f, sley_loop *loop, ssize_t result)
{
    sley__binding_ref(f->source.binding);
    while (result > 0 && wants_input(f)) {
        result = bytes_needed(f);
        size_t size = (size_t)result;
        if (result > 0 && size <= f->stream->input.size)
            result = take_frame(f, loop, size);
        else if (result > 0)
            result = start_read(f, loop, size);
    }
    if (result <= 0 && result != SLEY__PENDING && f->reading)
        end_input(f, loop, (int)result);
    /* One poll gives a stream only so much input, and more replies may be waiting in the kernel. */
    else if (f->read && f->source.demux->waits.keys > 0)
        sley__loop_poll_again(loop);
    sley__binding_unref(f->source.binding);
}

static ssize_t read_ended(sley_op *op, sley_loop *loop, uint32_t index, ssize_t result)
{
    (void)index;
    sley__frames *f = sley__container_of(op, sley__frames, parent);
    f->read = NULL;
    read_frames(f, loop, result);
    return SLEY__PENDING;
}

static void resume(sley__tick_hook *hook, sley_loop *loop)
{
    read_frames(sley__container_of(hook, sley__frames, resume), loop, 1);
}

static int listen_for_frames(sley__demux_source *source, sley_loop *loop)
{
    sley__frames *f = frames_of(source);
    if (f->error != 0)
        return sley__message_queue_oldest(&source->held)
                   ? sley__demux_settle_later(source->demux, loop)
                   : f->error;
    f->reading = true;
    if (wants_input(f))
        sley__tick_hook_queue(loop, &f->resume, resume);
    return 0;
}

/* ---- Stopping ---- */

/* Puts the held frames back in front of the stream's input. */
static void unread_held_frames(sley__frames *f, sley_loop *loop)
{
    sley__buffer *input = &f->stream->input, all = {0};
    bool fits = sley__buffer_reserve(&all, f->source.held.memory + input->size);
    if (fits) {
        sley__list_for_each (link, &f->source.held.messages) {
            const sley__message *frame = sley__message_at(link);
            sley__buffer_put(&all, sley__message_data(frame), frame->size);
        }
        if (input->size > 0)
            sley__buffer_put(&all, sley__buffer_data(input), input->size);
    }
    sley__message_queue_clear(&f->source.held);
    sley__buffer_clear(input);
    *input = all;
    if (!fits)
        sley__stream_abort(f->stream, loop, -ENOMEM); /* A gap must not pass for the stream. */
}

static void stop(sley__frames *f, sley_loop *loop)
{
    f->reading = false;
    sley__tick_hook_cancel(&f->resume, loop);
    if (f->read)
        sley__op_cancel(f->read, loop);
    if (f->source.demux)
        sley__demux_suspend(f->source.demux);
    if (sley__binding_closed(&f->stream->binding))
        sley__message_queue_clear(&f->source.held);
    if (sley__message_queue_oldest(&f->source.held)) {
        f->error = 0; /* Reading meets the end of the input again, after those frames. */
        unread_held_frames(f, loop);
    }
}

void sley__frames_stop(sley__frames *frames, sley_loop *loop)
{
    stop(frames, loop);
    if (sley__stream_closed(frames->stream))
        end_input(frames, loop, -EBADF);
    else if (sley__demux_has_waits(&frames->source))
        frames->error = -ESHUTDOWN; /* Exit has left those waits, which must never be served. */
}

static void release_stream(sley__demux_source *source, sley_loop *loop)
{
    sley__frames *f = frames_of(source);
    stop(f, loop);
    f->error = 0;
    f->source.ended_cleanly = false;
    f->stream->claimed = false;
}

/* ---- Making the demux ---- */

static sley__frames *frames_for(sley_stream *s)
{
    static const sley__op_class cls = {.name = "demux", .child_ended = read_ended};
    if (s->frames)
        return s->frames;
    s->frames = malloc(sizeof *s->frames);
    if (s->frames)
        *s->frames = (sley__frames){
            .parent = {.cls = &cls},
            .source = {.binding = &s->binding,
                       .listen = listen_for_frames,
                       .release = release_stream,
                       .is_ordered = true},
            .stream = s,
        };
    return s->frames;
}

int sley_demux_stream(sley_demux **out, sley_stream *s, const sley_demux_options *options)
{
    if (!out)
        return -EINVAL;
    *out = NULL;
    int status = s ? sley__binding_check_thread(&s->binding) : -EBADF;
    if (status < 0)
        return status;
    if (!options || !options->frame_size) {
        sley_log("a demux on a stream needs the option frame_size, to find where a message ends");
        return -EINVAL;
    }
    if (!sley__list_empty(&s->readers) || s->unbinder || s->claimed)
        return -EBUSY;
    sley__frames *f = frames_for(s);
    status = f ? sley__demux_create(out, &f->source, options) : -ENOMEM;
    if (status < 0)
        return status;
    f->frame_size = options->frame_size;
    f->arg = options->arg;
    f->max_size = options->max_size != 0 ? options->max_size : SLEY__PEEK_LIMIT;
    s->claimed = true;
    return 0;
}
