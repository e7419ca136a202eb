/* Cuts a stream's input into frames, and feeds them to a demux.
 *
 * Frames stay in the stream's buffer until they are whole and handed out. While it sorts, exactly
 * one of two things is under way: a read that waits for enough bytes, or a turn in the loop's
 * queue, behind the tasks that may yet start a wait. */
#include "io/demux/frames.h"

#include "io/demux/demux.h"
#include "io/stream/stream.h"

#include <sley/library.h>

#include <limits.h>
#include <stdlib.h>

/* Apart from the rest, because a job cannot be taken out of its queue. */
typedef struct turn {
    sley__job job;
    sley__frames *frames; /* NULL once sorting has stopped. */
    size_t settled;       /* How many bytes had arrived when it was queued. */
} turn;

struct sley__frames {
    sley_op parent; /* Of the read. */
    sley__demux_source source;
    sley_stream *stream;
    ssize_t (*frame_size)(const void *data, size_t size, void *arg);
    void *arg;
    size_t max_size;
    sley_op *read;
    turn *turn;
    bool sorting;
    int error; /* For every later wait. */
};

static sley__frames *frames_of(sley__demux_source *source)
{
    return sley__container_of(source, sley__frames, source);
}

static void stop(sley__frames *f, sley_loop *loop)
{
    f->sorting = false;
    if (f->turn)
        f->turn->frames = NULL;
    f->turn = NULL;
    if (f->read)
        sley__op_cancel(f->read, loop);
}

/* `reason` is 0 for a clean end between two frames. */
static void end(sley__frames *f, sley_loop *loop, int reason)
{
    stop(f, loop);
    f->error = reason != 0 ? reason : -ENODATA;
    f->source.ended_cleanly = reason == 0;
    sley__demux_fail(&f->source, loop, f->error);
}

void sley__frames_part(sley__frames *frames, sley_loop *loop)
{
    if (sley__stream_closed(frames->stream))
        end(frames, loop, -EBADF);
    else
        stop(frames, loop);
}

/* ---- Sorting ---- */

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

static void hand_to_hook(sley__frames *f, sley_loop *loop, size_t size)
{
    sley_stream *s = f->stream;
    const char *frame = sley__buffer_data(&s->input);
    sley__block *block = sley__block_ref(s->input.block); /* The hook may close the stream. */
    sley_consume(s, size);
    sley__demux_unmatched(f->source.demux, loop, frame, size);
    sley__block_drop(&block);
}

/* Hands out whole frames. That one has no wait is believed only within the first `settled` bytes.
 * Gives how many bytes the next frame needs, a failure, or 0 if a turn is due first. The caller
 * holds a reference: ending a wait, like the hook, may close the stream or destroy the demux. */
static ssize_t sort(sley__frames *f, sley_loop *loop, size_t settled)
{
    sley_stream *s = f->stream;
    while (f->sorting && !f->turn && !sley__binding_closed(&s->binding)) {
        ssize_t needed = bytes_needed(f);
        size_t size = (size_t)needed;
        if (needed < 0 || size > s->input.size)
            return needed;
        if (sley__demux_match(f->source.demux, loop, sley__buffer_data(&s->input), size)) {
            sley_consume(s, size);
            settled = 0; /* That waiter may come back for the next. */
        } else if (size <= settled) {
            hand_to_hook(f, loop, size);
            settled -= size;
        } else {
            break;
        }
    }
    return 0;
}

static void run_turn(sley__job *job, sley_loop *loop);

static int queue_turn(sley__frames *f, sley_loop *loop)
{
    f->turn = sley__record_alloc(sizeof *f->turn);
    if (!f->turn)
        return -ENOMEM;
    *f->turn = (turn){.job = {.run = run_turn}, .frames = f, .settled = f->stream->input.size};
    sley__loop_queue(loop, &f->turn->job);
    return 0;
}

/* Acts on a read's result, which is above 0 if there is more to sort. */
static void go_on(sley__frames *f, sley_loop *loop, ssize_t result)
{
    if (!f->sorting || f->turn || sley__binding_closed(&f->stream->binding))
        return;
    if (result <= 0)
        end(f, loop, (int)result);
    else if (queue_turn(f, loop) < 0)
        end(f, loop, -ENOMEM);
}

static ssize_t start_read(sley__frames *f, sley_loop *loop, size_t needed)
{
    sley_op *read = sley__stream_fill(f->stream, needed);
    ssize_t result = read ? sley__op_start(read, loop, &f->parent, 0) : -ENOMEM;
    if (result == SLEY__PENDING)
        f->read = read;
    return result;
}

static void run_turn(sley__job *job, sley_loop *loop)
{
    turn *t = sley__container_of(job, turn, job);
    sley__frames *f = t->frames;
    size_t settled = t->settled;
    sley__record_free(t, sizeof *t);
    if (!f)
        return;
    f->turn = NULL;
    sley__binding_ref(f->source.binding);
    ssize_t needed = sort(f, loop, settled);
    ssize_t result = needed > 0 ? start_read(f, loop, (size_t)needed) : needed == 0 ? 1 : needed;
    if (result != SLEY__PENDING)
        go_on(f, loop, result);
    sley__binding_unref(f->source.binding);
}

/* A wait that is there gets its reply at once, ahead of any timer. */
static ssize_t read_ended(sley_op *op, sley_loop *loop, uint32_t index, ssize_t result)
{
    (void)index;
    sley__frames *f = sley__container_of(op, sley__frames, parent);
    f->read = NULL;
    if (result > 0)
        (void)sort(f, loop, 0);
    go_on(f, loop, result);
    return SLEY__PENDING;
}

/* ---- As a demux's source ---- */

static int start_sorting(sley__demux_source *source, sley_loop *loop)
{
    sley__frames *f = frames_of(source);
    if (f->sorting || f->error != 0)
        return f->error;
    int status = queue_turn(f, loop);
    f->sorting = status == 0;
    return status;
}

static void release_stream(sley__demux_source *source, sley_loop *loop)
{
    sley__frames *f = frames_of(source);
    stop(f, loop);
    f->error = 0;
    f->source.ended_cleanly = false;
    f->stream->claimed = false;
}

static sley__frames *frames_for(sley_stream *s)
{
    static const sley__op_class cls = {.name = "demux", .child_ended = read_ended};
    if (s->frames)
        return s->frames;
    s->frames = malloc(sizeof *s->frames);
    if (s->frames)
        *s->frames = (sley__frames){
            .parent = {.cls = &cls},
            .source = {.binding = &s->binding, .listen = start_sorting, .release = release_stream},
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
