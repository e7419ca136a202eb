/* Reads changes to files from inotify. */
#include "platform/io/changes.h"

#include "base/list.h"
#include "platform/host/fork.h"
#include "platform/linux/host/descriptor.h"

#include <sley/library.h>

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <unistd.h>

struct sley__change_queue {
    sley__link link; /* While it is retired. */
    int fd;
    /* Watch numbers count up. Only those from the first to the last can be in use. */
    int first_watch;
    atomic_int last_watch;
    size_t start, end; /* Of the events that have been read and not taken. */
    char events[4096];
};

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

/* ---- Opening and closing ----
 *
 * The kernel takes milliseconds to close an instance, and a user may have only some 128. A program
 * that opens and closes faster than that would run out, or have to wait. So an open takes back an
 * instance whose close has not begun. */

/* Clearing more watches than this would hold a loop up for too long. */
enum { MOST_WATCHES_TO_CLEAR = 1024 };

static sley__host_mutex mutex;
static sley__list retired;

static void lock(void) { sley__host_lock(&mutex); }
static void unlock(void) { sley__host_unlock(&mutex); }

static sley__change_queue *queue_at(sley__link *link)
{
    return sley__container_of(link, sley__change_queue, link);
}

static void forget_retired(void)
{
    for (sley__link *link; (link = sley__list_pop(&retired));)
        free(queue_at(link));
    unlock();
}

SLEY__AT_FORK(lock, unlock, forget_retired)

static void retire(sley__change_queue *queue)
{
    lock();
    sley__list_push(&retired, &queue->link);
    unlock();
}

/* Takes the retired queue that has `fd`, or with -1, any that is quick to clear. NULL if none. */
static sley__change_queue *take_retired(int fd)
{
    sley__change_queue *found = NULL;
    lock();
    for (sley__link *link = retired.first; link && !found; link = link->next) {
        sley__change_queue *queue = queue_at(link);
        bool small = queue->last_watch - queue->first_watch < MOST_WATCHES_TO_CLEAR;
        found = (fd < 0 ? small : queue->fd == fd) ? queue : NULL;
    }
    if (found)
        sley__list_remove(&retired, &found->link);
    unlock();
    return found;
}

static void close_retired(int fd)
{
    sley__change_queue *queue = take_retired(fd);
    if (queue)
        sley__host_close(fd);
    free(queue);
}

/* Removes every watch, and drops the events, among which are the ends of those watches. */
static void clear(sley__change_queue *queue)
{
    for (; queue->first_watch <= queue->last_watch; queue->first_watch++)
        (void)inotify_rm_watch(queue->fd, queue->first_watch);
    while (read(queue->fd, queue->events, sizeof queue->events) > 0)
        continue;
    queue->start = queue->end = 0;
}

static int open_queue(sley__change_queue **out)
{
    sley__change_queue *queue = take_retired(-1);
    if (queue) {
        clear(queue);
        *out = queue;
        return queue->fd;
    }
    queue = malloc(sizeof *queue);
    int fd = queue ? sley__fd_own(inotify_init1(IN_CLOEXEC | IN_NONBLOCK)) : -ENOMEM;
    if (fd < 0) {
        free(queue);
        return fd;
    }
    *queue = (sley__change_queue){.fd = fd, .first_watch = 1};
    *out = queue;
    return fd;
}

/* ---- Watching ---- */

static int add_watch(sley__change_queue *queue, const char *path)
{
    uint32_t mask = IN_EXCL_UNLINK;
    for (int kind = SLEY_CHANGE_CREATED; kind < SLEY_CHANGE_ENDED; kind++)
        mask |= masks[kind];
    int watch = inotify_add_watch(queue->fd, path, mask);
    if (watch < 0)
        watch = -errno;
    if (watch == -ENOSPC)
        sley_log("cannot watch \"%s\": raise fs.inotify.max_user_watches", path);
    for (int last = queue->last_watch;
         last < watch && !atomic_compare_exchange_weak(&queue->last_watch, &last, watch);) {
    }
    return watch;
}

static int remove_watch(sley__change_queue *queue, int watch)
{
    return inotify_rm_watch(queue->fd, watch) < 0 ? -errno : 0;
}

/* False for an unmount, which has no kind of its own. The end of the watch follows it. */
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

static int take(sley__change_queue *queue, sley_change *out)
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

const sley__path_watches sley__host_path_watches = {
    .open = open_queue,
    .add = add_watch,
    .remove = remove_watch,
    .take = take,
    .retire = retire,
    .close = close_retired,
};
