/* Closes descriptors whose release keeps the kernel busy, on threads of their own. */
#include "io/handle/closer.h"

#include "core/loop/loop.h"
#include "platform/io/descriptor.h"
#include "platform/io/file.h"
#include "sync/blocking.h"

#include <stdlib.h>

static sley__blocking_pool pool = {
    .name = "sley-closer", .max_threads = 16, .max_queued = SIZE_MAX, .idle = SLEY_MS(500)};

typedef struct closing {
    sley__blocking_job job;
    int fd; /* -1 once it is closed. */
    atomic_size_t *pending;
} closing;

static ssize_t close_now(sley__blocking_job *job)
{
    closing *c = (closing *)job;
    sley__fd_close(c->fd);
    c->fd = -1;
    if (c->pending)
        --*c->pending;
    return 0;
}

static void come_home(sley__job *carrier, sley_loop *loop)
{
    loop->reserved--;
    free(sley__container_of(carrier, closing, job.job));
}

static void report(sley__blocking_job *job)
{
    if (((closing *)job)->fd >= 0) /* It got no thread. */
        close_now(job);
    job->job.run = come_home;
    if (job->loop)
        (void)sley__loop_send(job->loop, &job->job);
    else
        free(job);
}

void sley__close_aside(int fd, atomic_size_t *pending)
{
    static const sley__blocking_class cls = {.work = close_now, .report = report};
    sley_loop *loop = sley__tls.loop;
    bool exiting = loop && loop->frozen;
    closing *c = exiting ? NULL : malloc(sizeof *c);
    if (!c) {
        sley__fd_close(fd);
        return;
    }
    *c = (closing){{.op.cls = &cls.op, .pool = &pool, .loop = loop}, fd, pending};
    if (pending)
        ++*pending;
    if (loop)
        loop->reserved++;
    sley__blocking_submit(&c->job);
}

int sley__close_file(int fd)
{
    if (sley__file_is_removed(fd)) {
        sley__close_aside(fd, NULL);
        return 0;
    }
    sley__fd_disown(fd);
    return (int)sley__file_call_run(&(sley__file_call){SLEY__FILE_CLOSE, .fd = fd});
}
