/* Queues of changes to watched paths. */
#ifndef SLEY_PLATFORM_IO_CHANGES_H
#define SLEY_PLATFORM_IO_CHANGES_H

#include "platform/io.h"

#include <sley/changes.h>

typedef struct sley__change_queue sley__change_queue;

typedef struct sley__path_watches {
    /* Makes an empty queue, and gives its handle, which is signalled when there is a change. */
    int (*open)(sley__change_queue **out);
    /* From any thread, as sley_changes_add() and sley_changes_remove(). */
    int (*add)(sley__change_queue *queue, const char *path);
    int (*remove)(sley__change_queue *queue, int watch);
    /* Gives 0, or -EAGAIN if there is no change. */
    int (*take)(sley__change_queue *queue, sley_change *out);
    /* Closing takes two calls. The first gives the queue up, and does not block. The second may
     * take milliseconds, so it is for another thread. */
    void (*retire)(sley__change_queue *queue);
    void (*close)(int handle);
} sley__path_watches;

extern const sley__path_watches sley__host_path_watches;

#endif
