/* Reads changes to files from inotify. */
#include "platform/io/changes.h"

#include "platform/io/descriptor.h"
#include "platform/sim/sim.h"

#include <sley/library.h>

#include <string.h>
#include <sys/inotify.h>
#include <unistd.h>

static const uint32_t masks[] = {
    [SLEY_CHANGE_CREATED] = IN_CREATE,
    [SLEY_CHANGE_MODIFIED] = IN_MODIFY,
    [SLEY_CHANGE_WRITTEN] = IN_CLOSE_WRITE,
    [SLEY_CHANGE_ATTRIBUTES] = IN_ATTRIB,
    [SLEY_CHANGE_REMOVED] = IN_DELETE | IN_DELETE_SELF,
    [SLEY_CHANGE_MOVED_FROM] = IN_MOVED_FROM | IN_MOVE_SELF,
    [SLEY_CHANGE_MOVED_TO] = IN_MOVED_TO,
    [SLEY_CHANGE_ENDED] = IN_IGNORED,
    [SLEY_CHANGE_OVERFLOW] = IN_Q_OVERFLOW,
};

int sley__change_queue_open(sley__change_queue *queue)
{
    if (sley__simulated())
        return sley__sim_refuse("watching for changes");
    queue->start = queue->end = 0;
    queue->fd = sley__fd_own(inotify_init1(IN_CLOEXEC | IN_NONBLOCK));
    return queue->fd < 0 ? queue->fd : 0;
}

int sley__change_queue_add(const sley__change_queue *queue, const char *path)
{
    uint32_t mask = IN_EXCL_UNLINK;
    for (int kind = SLEY_CHANGE_CREATED; kind < SLEY_CHANGE_ENDED; kind++)
        mask |= masks[kind];
    int watch = inotify_add_watch(queue->fd, path, mask);
    if (watch < 0 && errno == ENOSPC)
        sley_log("cannot watch \"%s\": raise fs.inotify.max_user_watches", path);
    return watch < 0 ? -errno : watch;
}

int sley__change_queue_remove(const sley__change_queue *queue, int watch)
{
    return inotify_rm_watch(queue->fd, watch) < 0 ? -errno : 0;
}

/* False for what no kind stands for: an unmount, which the end of the watch follows. */
static bool decode_next(sley__change_queue *queue, sley_change *out)
{
    struct inotify_event event;
    memcpy(&event, queue->events + queue->start, sizeof event);
    const char *name = queue->events + queue->start + sizeof event;
    queue->start += sizeof event + event.len;
    for (int kind = SLEY_CHANGE_CREATED; kind <= SLEY_CHANGE_OVERFLOW; kind++) {
        if (event.mask & masks[kind]) {
            *out = (sley_change){(sley_change_kind)kind, event.wd, event.cookie,
                                 .is_dir = event.mask & IN_ISDIR};
            memcpy(out->name, name,
                   event.len < sizeof out->name ? event.len : sizeof out->name - 1);
            return true;
        }
    }
    return false;
}

int sley__change_queue_take(sley__change_queue *queue, sley_change *out)
{
    do {
        if (queue->start == queue->end) {
            ssize_t count = read(queue->fd, queue->events, sizeof queue->events);
            if (count < 0)
                return -errno;
            queue->start = 0;
            queue->end = (size_t)count;
        }
    } while (!decode_next(queue, out));
    return 0;
}
