/* Holds the datagrams or frames that have been received and not yet handed out, oldest first. */
#ifndef SLEY_IO_DEMUX_MESSAGE_QUEUE_H
#define SLEY_IO_DEMUX_MESSAGE_QUEUE_H

#include "base/list.h"
#include "base/table.h"

#include <stddef.h>

/* The memory at which a queue is full. It is as much as a socket's kernel buffer holds. */
enum { SLEY__MESSAGE_QUEUE_LIMIT = 8 << 20 };

typedef struct sley__message {
    sley__link link;
    sley__entry entry;                 /* In the demux's table by sequence number, if `indexed`. */
    struct sley__message_chunk *chunk; /* NULL if the message is an allocation of its own. */
    uint64_t position;                 /* How many messages the queue had been given before it. */
    size_t size;
    uint32_t header_size;
    bool indexed;
    /* A header for the source's own use, such as a sender's address, and then the message. Both
     * are aligned for 64-bit reads. */
    _Alignas(uint64_t) char bytes[];
} sley__message;

/* Empty when zeroed. An empty queue holds no memory. */
typedef struct sley__message_queue {
    sley__list messages;
    uint64_t next_position;
    size_t memory;
    struct sley__message_chunk *chunk; /* Where the next message of a burst goes. */
} sley__message_queue;

/* NULL for NULL. */
static inline sley__message *sley__message_at(sley__link *link)
{
    return link ? sley__container_of(link, sley__message, link) : NULL;
}

static inline const char *sley__message_data(const sley__message *message)
{
    return message->bytes + message->header_size;
}

/* NULL if the queue is empty. */
static inline sley__message *sley__message_queue_oldest(const sley__message_queue *queue)
{
    return sley__message_at(queue->messages.first);
}

static inline bool sley__message_queue_full(const sley__message_queue *queue)
{
    return queue->memory >= SLEY__MESSAGE_QUEUE_LIMIT;
}

/* Adds a copy of a message, also to a full queue, and leaves its header for the caller to fill in.
 * NULL if there is no memory. */
sley__message *sley__message_queue_push(sley__message_queue *queue, size_t header_size,
                                        const void *data, size_t size);

/* Takes out any message. It stays valid until sley__message_free(). */
void sley__message_queue_remove(sley__message_queue *queue, sley__message *message);
void sley__message_free(sley__message *message);

/* Frees every message. */
void sley__message_queue_clear(sley__message_queue *queue);

#endif
