/* Turns changes to watched paths into ops. */
#include "platform/io/changes.h"
#include "io/handle/closer.h"
#include "io/handle/pollable.h"
#include "platform/host/fork.h"
#include "platform/io/descriptor.h"

#include <sley/library.h>

#include <stdlib.h>

/* The kernel takes milliseconds to release a queue, which counts against the user's limit till
 * then. So opening waits for those that are closing, if it finds no room or they are this many. */
enum { MOST_CLOSING = 16 };

static atomic_size_t closing;

static void forget_closing(void) { closing = 0; }

SLEY__AT_FORK(NULL, NULL, forget_closing)

struct sley_changes {
    sley__pollable pollable;
    sley__change_queue queue;
};

typedef struct change_wait {
    sley__pollable_wait base;
    sley_change *out;
} change_wait;

static int take(sley__pollable *pollable, sley__pollable_wait *wait)
{
    return sley__change_queue_take(&((sley_changes *)pollable)->queue, ((change_wait *)wait)->out);
}

static int open_queue(sley__change_queue *queue)
{
    int status;
    for (unsigned tries = 0;; tries++) {
        size_t others = closing;
        status = others < MOST_CLOSING ? sley__change_queue_open(queue) : -EMFILE;
        if (status != -EMFILE || others == 0)
            break;
        sley__back_off(tries);
    }
    if (status == -EMFILE)
        sley_log("cannot watch paths: raise fs.inotify.max_user_instances or the limit on "
                 "descriptors, or add several paths to one set");
    return status;
}

static void close_set(sley__binding *binding, sley_loop *loop)
{
    sley__pollable *pollable = (sley__pollable *)binding;
    sley__pollable_stop(pollable, loop);
    sley__close_aside(pollable->fd, &closing);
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
    int status = c ? open_queue(&c->queue) : -ENOMEM;
    if (status < 0) {
        free(c);
        return status;
    }
    sley__pollable_init(&c->pollable, &cls, c->queue.fd);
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
    return path ? sley__change_queue_add(&c->queue, path) : -EINVAL;
}

int sley_changes_remove(sley_changes *c, int watch)
{
    return usable(c) ? sley__change_queue_remove(&c->queue, watch) : -EBADF;
}

sley_op *sley_changes_wait(sley_changes *c, sley_change *out)
{
    static const sley__op_class cls = {SLEY__POLLABLE_WAIT("changes_wait")};
    if (!c || !out)
        return sley__op_ready(c ? -EINVAL : -EBADF);
    change_wait *wait = sley__pollable_wait_new(&cls, sizeof *wait, &c->pollable);
    if (wait)
        wait->out = out;
    return (sley_op *)wait;
}

void sley_changes_close(sley_changes *c)
{
    if (c)
        sley__binding_close(&c->pollable.binding);
}
