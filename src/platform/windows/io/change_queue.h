/* What a queue of changes and its watches know of each other. */
#ifndef SLEY_PLATFORM_WINDOWS_IO_CHANGE_QUEUE_H
#define SLEY_PLATFORM_WINDOWS_IO_CHANGE_QUEUE_H

#include "base/list.h"
#include "platform/io/changes.h"
#include "platform/windows/io/descriptor.h"

typedef struct sley__held_change {
    sley__link link;
    sley_change change;
} sley__held_change;

/* The lock guards the rest, and what of a watch is not for decoding alone. */
struct sley__change_queue {
    SRWLOCK lock;
    CONDITION_VARIABLE read_noted;
    int handle;   /* An event, which is signalled while there are changes, and as a read ends. */
    bool retired; /* It is freed with its last watch. */
    bool overflowed;
    int last_watch;
    _Atomic uint32_t last_rename;
    sley__list watches, changes;
    size_t change_count, watch_count;
    sley__held_change first; /* Holds a change that finds no other, which so needs no memory. */
};

/* Adds a change, or an overflow if there is no room. The caller holds the lock. */
void sley__change_queue_push(sley__change_queue *queue, const sley_change *change);

/* Adds the end of a watch, in memory from malloc() that the queue takes over. That is kept even
 * behind an overflow, since looking at the paths again would not tell of it. */
void sley__change_queue_push_end(sley__change_queue *queue, sley__held_change *end);

/* Releases the lock, and frees a queue that is retired and has no watch left. */
void sley__change_queue_unlock(sley__change_queue *queue);

/* As sley_changes_add() and sley_changes_remove(). */
int sley__path_watch_add(sley__change_queue *queue, const char *path);
int sley__path_watch_remove(sley__change_queue *queue, int number);

/* Whether a read has ended whose changes have yet to be added. The caller holds the lock. */
bool sley__path_watches_have_news(const sley__change_queue *queue);

/* Asks every watch to end. The caller holds the lock. */
void sley__path_watches_end(sley__change_queue *queue);

#endif
