/* Holds the datagrams or frames that have been received and not yet handed out, oldest first.
 *
 * While a queue is short, each message is allocated by itself. A burst is packed into chunks of
 * bulk memory, because malloc would return the burst's pages and fault them in again each time. */
#include "io/demux/message_queue.h"

#include "memory/bulk.h"
#include "memory/record.h"

#include <string.h>

/* A queue that takes more memory than this holds a burst. */
enum { BURST = 64 * 1024 };

typedef struct sley__message_chunk {
    size_t refs;       /* One for each message in it, and one while it is the queue's `chunk`. */
    size_t used, size; /* Both count this header. */
} chunk;

static size_t aligned(size_t size)
{
    return (size + sizeof(uint64_t) - 1) & ~(sizeof(uint64_t) - 1);
}

static size_t memory_for(size_t header_size, size_t size)
{
    return sizeof(sley__message) + header_size + aligned(size);
}

static void chunk_unref(chunk *c)
{
    if (c && --c->refs == 0)
        sley__bulk_free(c, c->size);
}

/* Makes sure that the queue's chunk has room for `memory` more bytes. */
static bool reserve_in_chunk(sley__message_queue *queue, size_t memory)
{
    if (queue->chunk && queue->chunk->size - queue->chunk->used >= memory)
        return true;
    size_t size = sizeof(chunk) + memory;
    if (size < SLEY__BULK_LEAST)
        size = SLEY__BULK_LEAST;
    chunk *fresh = sley__bulk_alloc(size);
    if (!fresh)
        return false;
    *fresh = (chunk){.refs = 1, .used = sizeof *fresh, .size = size};
    chunk_unref(queue->chunk);
    queue->chunk = fresh;
    return true;
}

static sley__message *allocate(sley__message_queue *queue, size_t memory)
{
    sley__message *message = NULL;
    if (queue->memory + memory <= BURST) {
        message = sley__record_alloc(memory);
        if (message)
            message->chunk = NULL;
    } else if (reserve_in_chunk(queue, memory)) {
        message = (sley__message *)((char *)queue->chunk + queue->chunk->used);
        message->chunk = queue->chunk;
        message->chunk->used += memory;
        message->chunk->refs++;
    }
    return message;
}

sley__message *sley__message_queue_push(sley__message_queue *queue, size_t header_size,
                                        const void *data, size_t size)
{
    header_size = aligned(header_size);
    size_t memory = memory_for(header_size, size);
    sley__message *message = allocate(queue, memory);
    if (!message)
        return NULL;
    message->position = queue->next_position++;
    message->size = size;
    message->header_size = (uint32_t)header_size;
    message->indexed = false;
    memcpy(message->bytes + header_size, data, size);
    sley__list_push(&queue->messages, &message->link);
    queue->memory += memory;
    return message;
}

void sley__message_queue_remove(sley__message_queue *queue, sley__message *message)
{
    sley__list_remove(&queue->messages, &message->link);
    queue->memory -= memory_for(message->header_size, message->size);
    if (queue->memory == 0) {
        chunk_unref(queue->chunk);
        queue->chunk = NULL;
    }
}

void sley__message_free(sley__message *message)
{
    if (message->chunk)
        chunk_unref(message->chunk);
    else
        sley__record_free(message, memory_for(message->header_size, message->size));
}

void sley__message_queue_clear(sley__message_queue *queue)
{
    for (sley__message *message; (message = sley__message_queue_oldest(queue));) {
        sley__message_queue_remove(queue, message);
        sley__message_free(message);
    }
}
