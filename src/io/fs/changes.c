/* Turns changes to watched paths into ops. */
#include "platform/io/changes.h"

#include "io/handle/closer.h"
#include "io/handle/pollable.h"
#include "platform/io/descriptor.h"

#include <sley/library.h>

#include <stdlib.h>

struct sley_changes {
    sley__pollable pollable;
    sley__change_queue *queue;
};

typedef struct change_wait {
    sley__bound_op base;
    sley_change *out;
} change_wait;

static const sley__path_watches *platform(void) { return sley__tls.io->path_watches; }

static int take(sley__pollable *pollable, sley__bound_op *wait)
{
    return platform()->take(((sley_changes *)pollable)->queue, ((change_wait *)wait)->out);
}

/* A queue counts against the user's limit until its close has ended. */
static int open_queue(sley__change_queue **out)
{
    int handle = platform()->open(out);
    if (handle == -EMFILE) {
        sley__await_background_closes();
        handle = platform()->open(out);
    }
    if (handle == -EMFILE)
        sley_log("cannot watch paths: raise fs.inotify.max_user_instances or the limit on "
                 "descriptors, or add several paths to one set");
    return handle;
}

static void close_set(sley__binding *binding, sley_loop *loop)
{
    sley_changes *c = (sley_changes *)binding;
    sley__pollable_stop(&c->pollable, loop);
    platform()->retire(c->queue);
    sley__close_in_background(platform()->close, c->pollable.fd);
    sley__binding_finish(binding);
}

int sley_changes_open(sley_changes **out)
{
    static const sley__pollable_class cls = {.binding = {.noun = "set of watched paths",
                                                         .close = close_set,
                                                         .evict = sley__pollable_evict,
                                                         .free = sley__pollable_free},
                                             .take = take};
    if (!out)
        return -EINVAL;
    *out = NULL;
    sley_changes *c = malloc(sizeof *c);
    int handle = c ? open_queue(&c->queue) : -ENOMEM;
    if (handle < 0) {
        free(c);
        return handle;
    }
    sley__pollable_init(&c->pollable, &cls, handle);
    *out = c;
    return 0;
}

static bool usable(const sley_changes *c)
{
    return c && c->pollable.binding.generation == sley__generation;
}

int sley_changes_add(sley_changes *c, const char *path)
{
    if (!usable(c))
        return -EBADF;
    return path ? platform()->add(c->queue, path) : -EINVAL;
}

int sley_changes_remove(sley_changes *c, int watch)
{
    return usable(c) ? platform()->remove(c->queue, watch) : -EBADF;
}

sley_op *sley_changes_wait(sley_changes *c, sley_change *out)
{
    static const sley__op_class cls = {SLEY__POLLABLE_WAIT("changes_wait")};
    if (!c || !out)
        return sley__op_ready(c ? -EINVAL : -EBADF);
    change_wait *wait = sley__bound_op_new(&cls, sizeof *wait, &c->pollable.binding);
    if (wait)
        wait->out = out;
    return (sley_op *)wait;
}

void sley_changes_close(sley_changes *c)
{
    if (c)
        sley__binding_close(&c->pollable.binding);
}
