/* Holds the changes of watched paths until they are taken. */
#include "platform/windows/io/change_queue.h"

#include <stdlib.h>

enum { MOST_CHANGES = 16384 };

typedef struct held_change {
    sley__link link;
    sley_change change;
} held_change;

static held_change *change_at(sley__link *link)
{
    return link ? sley__container_of(link, held_change, link) : NULL;
}

static int open_queue(sley__change_queue **out)
{
    sley__change_queue *queue = malloc(sizeof *queue);
    int handle = queue ? sley__own_handle(CreateEventW(NULL, TRUE, FALSE, NULL)) : -ENOMEM;
    if (handle < 0) {
        free(queue);
        return handle;
    }
    *queue = (sley__change_queue){.handle = handle};
    *out = queue;
    return handle;
}

/* An overflow stands behind all that is held, so nothing is added until it has been taken. The end
 * of a watch is kept even then, since looking at the paths again would not tell of it. */
void sley__change_queue_push(sley__change_queue *queue, const sley_change *change)
{
    if (queue->retired)
        return;
    bool fits = change->kind == SLEY_CHANGE_ENDED ||
                (change->kind != SLEY_CHANGE_OVERFLOW && !queue->overflowed &&
                 queue->change_count < MOST_CHANGES);
    held_change *held = fits ? malloc(sizeof *held) : NULL;
    if (held) {
        held->change = *change;
        sley__list_push(&queue->changes, &held->link);
        queue->change_count++;
    }
    queue->overflowed |= !held;
    SetEvent(sley__handle_of(queue->handle));
}

static int take(sley__change_queue *queue, sley_change *out)
{
    AcquireSRWLockExclusive(&queue->lock);
    held_change *held = change_at(sley__list_pop(&queue->changes));
    int status = held || queue->overflowed ? 0 : -EAGAIN;
    if (held) {
        *out = held->change;
        queue->change_count--;
    } else if (queue->overflowed) {
        *out = (sley_change){SLEY_CHANGE_OVERFLOW, .watch = -1};
        queue->overflowed = false;
    } else {
        ResetEvent(sley__handle_of(queue->handle));
    }
    ReleaseSRWLockExclusive(&queue->lock);
    free(held);
    return status;
}

void sley__change_queue_unlock(sley__change_queue *queue)
{
    bool is_done = queue->retired && sley__list_empty(&queue->watches);
    ReleaseSRWLockExclusive(&queue->lock);
    if (is_done)
        free(queue);
}

static void retire(sley__change_queue *queue)
{
    AcquireSRWLockExclusive(&queue->lock);
    queue->retired = true;
    while (!sley__list_empty(&queue->changes))
        free(change_at(sley__list_pop(&queue->changes)));
    sley__path_watches_end(queue);
    sley__change_queue_unlock(queue);
}

const sley__path_watches sley__host_path_watches = {
    .open = open_queue,
    .add = sley__path_watch_add,
    .remove = sley__path_watch_remove,
    .take = take,
    .retire = retire,
    .close = sley__close_handle,
};
