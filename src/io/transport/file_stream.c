/* The transport of a descriptor that cannot be polled.
 *
 * Whatever has to wait goes to the pool for files on every back end. A ring does not lock the
 * file's offset, so two writers that share one (`>log 2>&1`) would overwrite each other. */
#include "io/transport/file_stream.h"

#include "io/fs/file_op.h"
#include "io/handle/closer.h"
#include "io/stream/stream.h"

#include <sley/library.h>

#include <stdlib.h>

typedef struct file_stream file_stream;

/* While it is out, it has a reference to the stream and is promised to its loop. */
typedef struct transfer {
    sley__blocking_job job;
    sley__file_call call;
    file_stream *owner;
    bool begun;
    atomic_bool done;
} transfer;

struct file_stream {
    sley_stream stream;
    int fd;
    bool cached;
    bool written;
    bool read_dropped; /* The read that is out has nobody to go to. */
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

static void took_input(file_stream *f, sley_loop *loop, ssize_t result);
static void gave_output(file_stream *f, sley_loop *loop, ssize_t result);
static void try_to_part(file_stream *f, sley_loop *loop);

static ssize_t work(sley__blocking_job *job)
{
    ((transfer *)job)->begun = true;
    return platform()->call(&((transfer *)job)->call);
}

static void come_home(sley__job *carrier, sley_loop *loop)
{
    transfer *t = sley__container_of(carrier, transfer, job.job);
    file_stream *f = t->owner;
    loop->reserved--;
    if (t == &f->read)
        took_input(f, loop, t->job.result);
    else
        gave_output(f, loop, t->job.result);
    sley__binding_unref(&f->stream.binding);
}

static void send_home(sley__blocking_job *job)
{
    if (!((transfer *)job)->begun) /* It got no thread, and to a stream -EAGAIN is no failure. */
        job->result = -ENOMEM;
    ((transfer *)job)->done = true;
    job->job.run = come_home;
    (void)sley__loop_send(job->loop, &job->job);
}

static void send_out(file_stream *f, sley_loop *loop, transfer *t)
{
    static const sley__blocking_class cls = {.work = work, .report = send_home};
    t->job = (sley__blocking_job){.op.cls = &cls.op, .pool = &sley__file_pool, .loop = loop};
    t->owner = f;
    t->begun = false;
    t->done = false;
    sley__binding_ref(&f->stream.binding);
    loop->reserved++;
    sley__blocking_submit(&t->job);
}

/* For exit: waits for the transfer, or makes it here if no thread has begun it. */
static ssize_t take_over(transfer *t)
{
    if (!t->owner)
        return work(&t->job);
    if (sley__blocking_withdraw(&t->job)) {
        t->job.result = work(&t->job);
        send_home(&t->job);
    }
    for (unsigned tries = 0; !t->done; tries++)
        sley__back_off(tries);
    return t->job.result;
}

/* ---- Input: each receive is one read, so nothing is taken unless an op has asked. ---- */

static ssize_t file_read(sley_stream *s, void *buffer, size_t capacity)
{
    file_stream *f = file_of(s);
    size_t size = capacity < SLEY__FILE_MOST_AT_ONCE ? capacity : SLEY__FILE_MOST_AT_ONCE;
    sley__file_call call = call_on(f, SLEY__FILE_READ, buffer, size);
    ssize_t result = f->cached ? platform()->read_cached(&call) : -EAGAIN;
    f->cached = f->cached && result != -EOPNOTSUPP;
    return result < 0 ? -EAGAIN : result;
}

static void took_input(file_stream *f, sley_loop *loop, ssize_t result)
{
    sley_stream *s = &f->stream;
    char *data = f->read.call.data;
    if (f->read_dropped) {
        platform()->unread(f->fd, f->read.call.moved);
        free(data);
        return;
    }
    /* Ending a reader can close or reset the stream, and must find no read to drop. */
    f->read.call.data = NULL;
    if (result > 0)
        sley__stream_received(s, loop, data, (size_t)result);
    free(data);
    if (sley__stream_receiving(s))
        sley__stream_receive_ended(s, loop, result > 0 ? -EAGAIN : (int)result);
    if (s->binding.close_state == SLEY__EVICTED)
        try_to_part(f, loop);
}

static void begin_read(sley__tick_hook *tick_hook, sley_loop *loop)
{
    file_stream *f = sley__container_of(tick_hook, file_stream, read_hook);
    sley_stream *s = &f->stream;
    /* The op that asked may have lost a race by now. The read is made all the same, or an op whose
     * rival is always ready would never find any input. */
    bool wanted = sley__binding_is_open(&s->binding);
    ssize_t result = wanted ? file_read(s, f->read.call.data, f->read.call.size) : -EAGAIN;
    if (wanted && result == -EAGAIN) {
        send_out(f, loop, &f->read);
        return;
    }
    sley__binding_ref(&s->binding);
    took_input(f, loop, result);
    sley__binding_unref(&s->binding);
}

static int file_receive(sley_stream *s, sley_loop *loop)
{
    file_stream *f = file_of(s);
    f->read.call =
        call_on(f, SLEY__FILE_READ, malloc(SLEY__HIGH_WATER_MARK), SLEY__HIGH_WATER_MARK);
    if (!f->read.call.data)
        return -ENOMEM;
    sley__tick_hook_queue(loop, &f->read_hook, begin_read);
    return 0;
}

static void stop_reading(sley_stream *s, sley_loop *loop)
{
    file_stream *f = file_of(s);
    if (!sley__stream_receiving(s))
        return;
    if (f->read_hook.run)
        free(f->read.call.data);
    else
        f->read_dropped = f->read.call.data != NULL;
    sley__tick_hook_cancel(&f->read_hook, loop);
    sley__stream_input_stopped(s);
}

static void file_unread(sley_stream *s, size_t count) { platform()->unread(file_of(s)->fd, count); }

/* ---- Output ---- */

static void file_send(sley_stream *s, sley_loop *loop, const void *data, size_t size)
{
    file_stream *f = file_of(s);
    f->write.call = call_on(f, SLEY__FILE_WRITE, (void *)data, size);
    f->written = true;
    if (s->exiting)
        f->write.owner = NULL; /* It is left for take_over(). */
    else
        send_out(f, loop, &f->write);
}

static void note_written(file_stream *f, sley_loop *loop, ssize_t result)
{
    sley_stream *s = &f->stream;
    bool awaited = !sley__list_empty(&s->writers) || !sley__list_empty(&s->flushers);
    if (result < 0 && s->error == 0 && (!awaited || !sley__binding_is_open(&s->binding)))
        sley_log("lost %zu bytes for the file on descriptor %d: %s",
                 s->output.size - f->write.call.moved, f->fd, sley_strerror(result));
    sley__stream_sent(s, loop, result == -EAGAIN ? -EIO : result); /* No poll tells of room. */
}

static void gave_output(file_stream *f, sley_loop *loop, ssize_t result)
{
    bool close_state =
        !sley__binding_is_open(&f->stream.binding); /* Or an op's end may begin to part. */
    note_written(f, loop, result);
    if (close_state)
        try_to_part(f, loop);
}

static void check_close(const file_stream *f)
{
    int error = f->written ? platform()->close_error(f->fd) : 0;
    if (error)
        sley_log("lost output for the file on descriptor %d at its close: %s", f->fd,
                 sley_strerror(error));
}

/* ---- Closing ---- */

/* No job comes home any more, so this thread waits, as stdio would. */
static void finish_at_exit(file_stream *f, sley_loop *loop)
{
    sley_stream *s = &f->stream;
    platform()->block_size_signal();
    while (s->in_flight)
        note_written(f, loop, take_over(&f->write));
    sley__stream_unread(s);
    check_close(f);
}

static void try_to_part(file_stream *f, sley_loop *loop)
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

static void file_part(sley_stream *s, sley_loop *loop)
{
    if (s->binding.close_state != SLEY__EVICTED)
        stop_reading(s, loop);
    if (s->exiting)
        finish_at_exit(file_of(s), loop);
    else
        try_to_part(file_of(s), loop);
}

/* The descriptor lasts as long as the memory, because a dropped read may still use it. */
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
    return platform()->traits(file_fd(s)) & SLEY__FILE_CACHED ? file_fd(s) : -ENOTSUP;
}

static const sley__transport transport = {
    .kind = SLEY__TRANSPORT_FILE,
    .receive = file_receive,
    .pause = do_nothing,
    .read = file_read,
    .unread = file_unread,
    .send = file_send,
    .shutdown = file_shutdown,
    .reset = stop_reading,
    .detach = do_nothing,
    .wind_down = file_part,
    .splice_fd = file_splice_fd,
    .fd = file_fd,
    .free = file_free,
};

sley_stream *sley__file_stream_new(int fd)
{
    file_stream *f = malloc(sizeof *f);
    if (!f)
        return NULL;
    *f = (file_stream){.fd = fd, .cached = platform()->traits(fd) & SLEY__FILE_CACHED};
    sley__stream_init(&f->stream, &transport);
    f->stream.input_state = SLEY__INPUT_READY;
    return &f->stream;
}
