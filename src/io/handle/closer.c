/* Makes the closes that can take long on threads of their own, so that no loop waits for them. */
#include "io/handle/closer.h"

#include "core/loop/loop.h"
#include "platform/host/fork.h"
#include "platform/io/file.h"
#include "platform/io/threads.h"

#include <sley/library.h>

#include <stdlib.h>

sley__blocking_pool sley__closer_pool = {
    .name = "sley-closer", .max_threads = 8, .max_queued = SIZE_MAX, .idle = SLEY_MS(500)};

typedef struct close_job {
    sley__blocking_job job;
    sley__link link;
    uint64_t number;
    void (*close_fn)(int fd); /* NULL once it has been called. */
    int fd;
} close_job;

static struct pending {
    sley__host_mutex mutex;
    sley__condvar one_ended;
    sley__list jobs; /* Oldest first. */
    uint64_t next_number;
} pending;

static void forget_pending(void) { pending = (struct pending){0}; }

SLEY__AT_FORK(NULL, NULL, forget_pending)

static ssize_t close_now(sley__blocking_job *job)
{
    close_job *self = (close_job *)job;
    self->close_fn(self->fd);
    self->close_fn = NULL;
    sley__host_lock(&pending.mutex);
    sley__list_remove(&pending.jobs, &self->link);
    sley__condvar_broadcast(&pending.one_ended);
    sley__host_unlock(&pending.mutex);
    return 0;
}

static void end_on_loop(sley__job *carrier, sley_loop *loop)
{
    loop->reserved--;
    free(sley__container_of(carrier, close_job, job.job));
}

static void report(sley__blocking_job *job)
{
    if (((close_job *)job)->close_fn) /* The job got no thread. */
        close_now(job);
    job->job.run = end_on_loop;
    if (job->loop)
        (void)sley__loop_send(job->loop, &job->job);
    else
        free(job);
}

void sley__close_in_background(void (*close_fn)(int fd), int fd)
{
    static const sley__blocking_class cls = {.work = close_now, .report = report};
    sley_loop *loop = sley__tls.loop;
    bool exiting = loop && loop->frozen;
    close_job *self = exiting ? NULL : malloc(sizeof *self);
    if (!self) {
        close_fn(fd);
        return;
    }
    *self = (close_job){{.op.cls = &cls.op, .pool = &sley__closer_pool, .loop = loop},
                        .close_fn = close_fn,
                        .fd = fd};
    sley__host_lock(&pending.mutex);
    self->number = pending.next_number++;
    sley__list_push(&pending.jobs, &self->link);
    sley__host_unlock(&pending.mutex);
    if (loop)
        loop->reserved++;
    sley__blocking_submit(&self->job);
}

void sley__await_background_closes(void)
{
    sley__host_lock(&pending.mutex);
    uint64_t first_later = pending.next_number;
    while (!sley__list_empty(&pending.jobs) &&
           sley__container_of(pending.jobs.first, close_job, link)->number < first_later)
        sley__condvar_wait(&pending.one_ended, &pending.mutex);
    sley__host_unlock(&pending.mutex);
}

static void close_file(int fd)
{
    ssize_t error = sley__tls.io->files->call(&(sley__file_call){SLEY__FILE_CLOSE, .fd = fd});
    if (error < 0)
        sley_log("closing the file on descriptor %d failed, so what was written may be lost: %s",
                 fd, sley_strerror(error));
}

void sley__close_file(int fd, bool written)
{
    if (sley__tls.loop && (written || sley__tls.io->files->is_removed(fd)))
        sley__close_in_background(close_file, fd);
    else
        close_file(fd);
}
