/* Reads changes to files from inotify. Failures are negative errno values. */
#ifndef SLEY_PLATFORM_IO_CHANGES_H
#define SLEY_PLATFORM_IO_CHANGES_H

#include <sley/changes.h>

typedef struct sley__change_queue {
    int fd; /* Readable when there is more to take. */
    size_t start, end;
    char events[4096];
} sley__change_queue;

int sley__change_queue_open(sley__change_queue *queue);
int sley__change_queue_add(const sley__change_queue *queue, const char *path);
int sley__change_queue_remove(const sley__change_queue *queue, int watch);

/* Gives 0, or -EAGAIN if there is no change. */
int sley__change_queue_take(sley__change_queue *queue, sley_change *out);

#endif
