/* The transport of a descriptor that cannot be polled.
 *
 * A read that the page cache can answer is made at once. Every other transfer goes to the pool for
 * files, one at a time in each direction. Where reads and writes share an offset, they take turns,
 * and a write goes first. */
#include "io/transport/file_stream.h"

#include "io/fs/file_op.h"
#include "io/handle/closer.h"
#include "io/stream/stream.h"

#include <sley/library.h>

#include <stdlib.h>

typedef struct file_stream file_stream;

/* A read or a write. While it is in the pool, it holds a reference to the stream and keeps the loop
 * from closing. */
typedef struct transfer {
    sley__blocking_job job;
    sley__file_call call;
    file_stream *owner;
    bool held_back; /* A write that has not been given to the pool. */
    bool begun;
    atomic_bool done;
} transfer;

typedef enum read_state {
    READ_IDLE,
    READ_DUE, /* It begins when the tick ends, or once the output has been written. */
    READ_IN_POOL,
    READ_DROPPED, /* It is in the pool, and the stream has been closed or reset since. */
} read_state;

struct file_stream {
    sley_stream stream;
    int fd;
    bool cached;  /* Reads try the page cache first. */
    bool two_way; /* Reads and writes share an offset. */
    bool written;
    read_state read_state;
    sley__tick_hook read_hook;
    transfer read, write;
};

static const sley__files *platform(void) { return sley__tls.io->files; }

static file_stream *file_of(const sley_stream *s)
{
    return sley__container_of(s, file_stream, stream);
}

static sley__file_call call_on(const file_stream *f, sley__file_verb verb, void *data, size_t size)
{
    return (sley__file_call){
        .verb = verb, .fd = f->fd, .data = data, .size = size, .offset = SLEY__FILE_HERE};
}

/* ---- Transfers on the pool ---- */

static void read_ended(file_stream *f, sley_loop *loop, ssize_t result);
static void write_ended(file_stream *f, sley_loop *loop, ssize_t result);
static void leave_if_idle(file_stream *f, sley_loop *loop);

static ssize_t work(sley__blocking_job *job)
{
    ((transfer *)job)->begun = true;
    return platform()->call(&((transfer *)job)->call);
}

static void end_on_loop(sley__job *carrier, sley_loop *loop)
{
    transfer *t = sley__container_of(carrier, transfer, job.job);
    file_stream *f = t->owner;
    loop->reserved--;
    if (t == &f->read)
        read_ended(f, loop, t->job.result);
    else if (!f->stream.exiting) /* Otherwise finish_at_exit() has ended the write. */
        write_ended(f, loop, t->job.result);
    sley__binding_unref(&f->stream.binding);
}

static void report(sley__blocking_job *job)
{
    transfer *t = (transfer *)job;
    /* With no thread to be had, the pool gives -EAGAIN, which to a stream is no failure. */
    if (!t->begun)
        job->result = -ENOMEM;
    t->done = true;
    job->job.run = end_on_loop;
    (void)sley__loop_send(job->loop, &job->job);
}

static void submit(file_stream *f, sley_loop *loop, transfer *t)
{
    static const sley__blocking_class cls = {.work = work, .report = report};
    t->job = (sley__blocking_job){.op.cls = &cls.op, .pool = &sley__file_pool, .loop = loop};
    t->owner = f;
    t->held_back = false;
    t->begun = false;
    t->done = false;
    sley__binding_ref(&f->stream.binding);
    loop->reserved++;
    sley__blocking_submit(&t->job);
}

/* For exit: waits for the transfer, or makes it here if no thread has begun it. */
static ssize_t finish_here(transfer *t)
{
    if (t->held_back)
        return work(&t->job);
    if (sley__blocking_withdraw(&t->job)) {
        t->job.result = work(&t->job);
        report(&t->job);
    }
    for (unsigned tries = 0; !t->done; tries++)
        sley__back_off(tries);
    return t->job.result;
}

/* ---- Input: each receive is one read, so nothing is taken unless an op has asked. ---- */

static bool output_goes_first(const file_stream *f)
{
    return f->two_way && f->stream.output.size != 0;
}

static ssize_t file_read(sley_stream *s, void *buffer, size_t capacity)
{
    file_stream *f = file_of(s);
    size_t size = capacity < SLEY__FILE_MOST_AT_ONCE ? capacity : SLEY__FILE_MOST_AT_ONCE;
    sley__file_call call = call_on(f, SLEY__FILE_READ, buffer, size);
    ssize_t result = f->cached && !output_goes_first(f) ? platform()->read_cached(&call) : -EAGAIN;
    f->cached = f->cached && result != -EOPNOTSUPP;
    return result < 0 ? -EAGAIN : result;
}

static void read_ended(file_stream *f, sley_loop *loop, ssize_t result)
{
    sley_stream *s = &f->stream;
    char *data = f->read.call.data;
    bool dropped = f->read_state == READ_DROPPED;
    f->read_state = READ_IDLE;
    if (dropped || output_goes_first(f)) {
        platform()->unread(f->fd, f->read.call.moved);
        result = -EAGAIN;
    }
    if (s->in_flight && f->write.held_back)
        submit(f, loop, &f->write);
    if (result > 0)
        sley__stream_received(s, loop, data, (size_t)result);
    free(data);
    if (sley__stream_receiving(s)) /* Ending a read op can close or reset the stream. */
        sley__stream_receive_ended(s, loop, result > 0 ? -EAGAIN : (int)result);
    if (!dropped && s->binding.close_state == SLEY__EVICTED)
        leave_if_idle(f, loop);
}

static void begin_read(sley__tick_hook *tick_hook, sley_loop *loop)
{
    file_stream *f = sley__container_of(tick_hook, file_stream, read_hook);
    sley_stream *s = &f->stream;
    if (output_goes_first(f)) /* write_ended() queues this again. */
        return;
    /* The op that asked may have lost a race by now. The read is made all the same, or an op whose
     * rival is always ready would never find any input. */
    bool wanted = sley__binding_is_open(&s->binding);
    ssize_t result = wanted ? file_read(s, f->read.call.data, f->read.call.size) : -EAGAIN;
    if (wanted && result == -EAGAIN) {
        f->read_state = READ_IN_POOL;
        submit(f, loop, &f->read);
        return;
    }
    sley__binding_ref(&s->binding);
    read_ended(f, loop, result);
    sley__binding_unref(&s->binding);
}

static int file_receive(sley_stream *s, sley_loop *loop)
{
    file_stream *f = file_of(s);
    f->read.call =
        call_on(f, SLEY__FILE_READ, malloc(SLEY__HIGH_WATER_MARK), SLEY__HIGH_WATER_MARK);
    if (!f->read.call.data)
        return -ENOMEM;
    f->read_state = READ_DUE;
    sley__tick_hook_queue(loop, &f->read_hook, begin_read);
    return 0;
}

static void stop_reading(sley_stream *s, sley_loop *loop)
{
    file_stream *f = file_of(s);
    if (!sley__stream_receiving(s))
        return;
    if (f->read_state == READ_DUE)
        free(f->read.call.data);
    f->read_state = f->read_state == READ_IN_POOL ? READ_DROPPED : READ_IDLE;
    sley__tick_hook_cancel(&f->read_hook, loop);
    sley__stream_input_stopped(s);
}

static void file_unread(sley_stream *s, size_t count) { platform()->unread(file_of(s)->fd, count); }

/* ---- Output ---- */

/* A write belongs after the last byte that was taken, so what has been read ahead goes back. */
static void file_turn_to_output(sley_stream *s)
{
    bool input_is_in_use = s->layers || s->claimed || !sley__list_empty(&s->readers);
    if (!file_of(s)->two_way || s->input.size == 0 || input_is_in_use || s->error != 0)
        return;
    sley__stream_unread(s);
    s->searched = 0;
    if (!sley__stream_receiving(s))
        s->input_state = SLEY__INPUT_READY;
}

static bool file_send(sley_stream *s, sley_loop *loop, const void *data, size_t size)
{
    file_stream *f = file_of(s);
    f->write.call = call_on(f, SLEY__FILE_WRITE, (void *)data, size);
    f->written = true;
    if (s->exiting || (f->two_way && f->read_state >= READ_IN_POOL))
        f->write.held_back = true; /* It is left for finish_here() or read_ended(). */
    else
        submit(f, loop, &f->write);
    return true;
}

static void note_written(file_stream *f, sley_loop *loop, ssize_t result)
{
    sley_stream *s = &f->stream;
    bool awaited = !sley__list_empty(&s->writers) || !sley__list_empty(&s->flushers);
    if (result < 0 && s->error == 0 && (!awaited || !sley__binding_is_open(&s->binding)))
        sley_log("lost %zu bytes for the file on descriptor %d: %s",
                 s->output.size - f->write.call.moved, f->fd, sley_strerror(result));
    /* A file cannot be polled for room. */
    sley__stream_sent(s, loop, f->write.call.size, result == -EAGAIN ? -EIO : result);
}

static void write_ended(file_stream *f, sley_loop *loop, ssize_t result)
{
    /* If ending a write op closes the stream, that close has called leave_if_idle() itself. */
    bool was_leaving = !sley__binding_is_open(&f->stream.binding);
    if (f->read_state == READ_DUE)
        sley__tick_hook_queue(loop, &f->read_hook, begin_read);
    note_written(f, loop, result);
    if (was_leaving)
        leave_if_idle(f, loop);
}

/* ---- Closing ---- */

/* The loop runs no more jobs, so this thread waits for the output, as stdio would. */
static void finish_at_exit(file_stream *f, sley_loop *loop)
{
    sley_stream *s = &f->stream;
    platform()->block_size_signal();
    if (f->two_way && f->read_state == READ_DROPPED) {
        (void)finish_here(&f->read);
        platform()->unread(f->fd, f->read.call.moved);
        f->read.call.moved = 0;
    }
    while (s->in_flight)
        note_written(f, loop, finish_here(&f->write));
    sley__stream_unread(s);
    int error = f->written ? platform()->close_error(f->fd) : 0;
    if (error)
        sley_log("lost output for the file on descriptor %d at exit: %s", f->fd,
                 sley_strerror(error));
}

static void leave_if_idle(file_stream *f, sley_loop *loop)
{
    sley_stream *s = &f->stream;
    if (s->in_flight || sley__stream_receiving(s))
        return;
    if (!sley__stream_closed(s)) {
        sley__stream_leave(s, loop);
        return;
    }
    if (loop)
        sley__tick_hook_cancel(&s->tick_hook, loop);
    sley__binding_finish(&s->binding);
}

static void file_wind_down(sley_stream *s, sley_loop *loop)
{
    if (s->binding.close_state != SLEY__EVICTED)
        stop_reading(s, loop);
    if (s->exiting)
        finish_at_exit(file_of(s), loop);
    else
        leave_if_idle(file_of(s), loop);
}

/* The descriptor stays open until the last reference has gone, because a dropped read uses it. */
static void file_free(sley_stream *s)
{
    file_stream *f = file_of(s);
    sley__close_file(f->fd, f->written);
    free(f);
}

/* ---- The rest of the transport ---- */

static void do_nothing(sley_stream *s, sley_loop *loop) { (void)s, (void)loop; }

static int file_shutdown(sley_stream *s)
{
    (void)s;
    return 0;
}

static int file_fd(const sley_stream *s) { return file_of(s)->fd; }

static int file_splice_fd(const sley_stream *s)
{
    const file_stream *f = file_of(s);
    return platform()->traits(f->fd) & SLEY__FILE_CACHED && !output_goes_first(f) ? f->fd
                                                                                  : -ENOTSUP;
}

static const sley__transport transport = {
    .kind = SLEY__TRANSPORT_FILE,
    .receive = file_receive,
    .pause = do_nothing,
    .read = file_read,
    .unread = file_unread,
    .turn_to_output = file_turn_to_output,
    .send = file_send,
    .shutdown = file_shutdown,
    .reset = stop_reading,
    .detach = do_nothing,
    .wind_down = file_wind_down,
    .splice_fd = file_splice_fd,
    .fd = file_fd,
    .free = file_free,
};

sley_stream *sley__file_stream_new(int fd)
{
    file_stream *f = malloc(sizeof *f);
    if (!f)
        return NULL;
    unsigned traits = platform()->traits(fd);
    *f = (file_stream){
        .fd = fd, .cached = traits & SLEY__FILE_CACHED, .two_way = traits & SLEY__FILE_TWO_WAY};
    sley__stream_init(&f->stream, &transport);
    f->stream.input_state = SLEY__INPUT_READY;
    return &f->stream;
}
