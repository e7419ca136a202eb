/* What a queue of changes and its watches know of each other. */
#ifndef SLEY_PLATFORM_WINDOWS_IO_CHANGE_QUEUE_H
#define SLEY_PLATFORM_WINDOWS_IO_CHANGE_QUEUE_H

#include "base/list.h"
#include "platform/io/changes.h"
#include "platform/windows/io/descriptor.h"

/* The lock guards the rest, and all of each watch. */
struct sley__change_queue {
    SRWLOCK lock;
    int handle;   /* An event, which is signalled while there are changes. */
    bool retired; /* It is freed with its last watch. */
    bool overflowed;
    int last_watch;
    uint32_t last_rename;
    sley__list watches, changes;
    size_t change_count;
};

/* Adds a change, or an overflow if there is no room. The caller holds the lock. */
void sley__change_queue_push(sley__change_queue *queue, const sley_change *change);

/* Releases the lock, and frees a queue that is retired and has no watch left. */
void sley__change_queue_unlock(sley__change_queue *queue);

/* As sley_changes_add() and sley_changes_remove(). */
int sley__path_watch_add(sley__change_queue *queue, const char *path);
int sley__path_watch_remove(sley__change_queue *queue, int number);

/* Asks every watch to end. The caller holds the lock. */
void sley__path_watches_end(sley__change_queue *queue);

#endif
