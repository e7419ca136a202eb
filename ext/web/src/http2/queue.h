/* A queue of bytes in one piece of the heap. */
#ifndef SLEY_WEB_HTTP2_QUEUE_H
#define SLEY_WEB_HTTP2_QUEUE_H

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* Empty when zeroed. Its bytes are the `size` from `start` on. */
typedef struct sley__h2_queue {
    char *data;
    size_t start, size, capacity;
} sley__h2_queue;

static inline void sley__h2_queue_clear(sley__h2_queue *queue)
{
    if (queue->data) {
        free(queue->data);
        *queue = (sley__h2_queue){0};
    }
}

/* False if there is no memory. */
static inline bool sley__h2_queue_put(sley__h2_queue *queue, const void *data, size_t size)
{
    if (queue->start + queue->size + size >= queue->capacity) {
        /* The spare half keeps the time for moving in proportion to the bytes that are put. */
        size_t capacity = queue->size + queue->size / 2 + size + 1;
        sley__h2_queue larger = {malloc(capacity), 0, queue->size, capacity};
        if (!larger.data)
            return false;
        if (queue->data)
            memcpy(larger.data, queue->data + queue->start, queue->size);
        free(queue->data);
        *queue = larger;
    }
    memcpy(queue->data + queue->start + queue->size, data, size);
    queue->size += size;
    return true;
}

/* Moves up to `cap` bytes to `out`, from a queue that is not empty, and gives their count. */
static inline size_t sley__h2_queue_take(sley__h2_queue *queue, void *out, size_t cap)
{
    size_t size = cap < queue->size ? cap : queue->size;
    memcpy(out, queue->data + queue->start, size);
    queue->start += size;
    queue->size -= size;
    if (queue->size == 0)
        sley__h2_queue_clear(queue);
    return size;
}

#endif
