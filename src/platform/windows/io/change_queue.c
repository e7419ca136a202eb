/* Holds the changes of watched paths until they are taken. */
#include "platform/windows/io/change_queue.h"

#include <stdlib.h>

enum { MOST_CHANGES = 16384 };

/* Removes the oldest change, of which there has to be one. */
static sley_change pop(sley__change_queue *queue)
{
    sley__held_change *held =
        sley__container_of(sley__list_pop(&queue->changes), sley__held_change, link);
    sley_change change = held->change;
    queue->change_count--;
    if (held != &queue->first)
        free(held);
    return change;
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

static void hold(sley__change_queue *queue, sley__held_change *held)
{
    sley__list_push(&queue->changes, &held->link);
    queue->change_count++;
}

/* An overflow stands behind all that is held, so nothing is added until it has been taken. */
void sley__change_queue_push(sley__change_queue *queue, const sley_change *change)
{
    if (queue->retired)
        return;
    sley__held_change *held = NULL;
    if (change->kind != SLEY_CHANGE_OVERFLOW && !queue->overflowed &&
        queue->change_count < MOST_CHANGES)
        held = queue->change_count == 0 ? &queue->first : malloc(sizeof *held);
    if (held) {
        held->change = *change;
        hold(queue, held);
    }
    queue->overflowed |= !held;
    WakeAllConditionVariable(&queue->read_noted);
    SetEvent(sley__handle_of(queue->handle));
}

void sley__change_queue_push_end(sley__change_queue *queue, sley__held_change *end)
{
    if (queue->retired) {
        free(end);
        return;
    }
    hold(queue, end);
    SetEvent(sley__handle_of(queue->handle));
}

static bool is_empty(const sley__change_queue *queue)
{
    return queue->change_count == 0 && !queue->overflowed;
}

/* A change that Windows has already reported must not lose to a timeout because the thread pool is
 * late, so this waits for the pool. Two reads of a watch give all that it had: the one that has
 * ended, and what was kept since. More may all be for files that nobody watches. */
static void catch_up(sley__change_queue *queue)
{
    if (!is_empty(queue))
        return;
    ResetEvent(sley__handle_of(queue->handle));
    for (size_t reads = 2 * queue->watch_count;
         reads > 0 && is_empty(queue) && sley__path_watches_have_news(queue); reads--)
        (void)SleepConditionVariableSRW(&queue->read_noted, &queue->lock, INFINITE, 0);
}

static int take(sley__change_queue *queue, sley_change *out)
{
    AcquireSRWLockExclusive(&queue->lock);
    catch_up(queue);
    int status = is_empty(queue) ? -EAGAIN : 0;
    if (queue->change_count != 0) {
        *out = pop(queue);
    } else if (queue->overflowed) {
        *out = (sley_change){SLEY_CHANGE_OVERFLOW, .watch = -1};
        queue->overflowed = false;
    }
    ReleaseSRWLockExclusive(&queue->lock);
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
    while (queue->change_count != 0)
        (void)pop(queue);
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
