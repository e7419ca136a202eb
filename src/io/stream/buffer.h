/* Byte queues that are contiguous in memory, and hold none while they are empty. */
#ifndef SLEY_IO_STREAM_BUFFER_H
#define SLEY_IO_STREAM_BUFFER_H

#include "memory/bulk.h"
#include "memory/record.h"

#include <stdbool.h>
#include <string.h>

/* A buffer's memory. While someone else has a reference, the bytes that are in it stay put. */
typedef struct sley__block {
    size_t capacity;
    size_t refs;
    struct sley__block *older_loan; /* While a peek lends it: see `loans` in stream.h. */
    char bytes[];
} sley__block;

/* The capacity that a buffer gets once it looks likely to fill. From here on blocks are bulk
 * memory: a tick frees those of many streams at once, and malloc would give up their pages each
 * time. */
enum { SLEY__BULK_CAPACITY = 80 * 1024 };

/* Bulk memory begins a page, and its block begins this much later. The kernel's pages and malloc's
 * large blocks have their data at or just past the start of a page. Some processors take up to
 * thirty times as long to copy to a place that is only a few bytes further into its page. */
enum { SLEY__BULK_OFFSET = 512 - offsetof(sley__block, bytes) };

/* Empty when zeroed. */
typedef struct sley__buffer {
    sley__block *block; /* NULL if and only if the size is 0, except after a reserve. */
    size_t start;
    size_t size;
} sley__buffer;

static inline sley__block *sley__block_ref(sley__block *block)
{
    block->refs++;
    return block;
}

/* Drops the reference in `*holder`, if there is one. */
static inline void sley__block_drop(sley__block **holder)
{
    sley__block *block = *holder;
    *holder = NULL;
    if (!block || --block->refs != 0)
        return;
    size_t size = sizeof *block + block->capacity;
    if (sley__unlikely(block->capacity >= SLEY__BULK_CAPACITY))
        sley__bulk_free((char *)block - SLEY__BULK_OFFSET, SLEY__BULK_OFFSET + size);
    else
        sley__record_free(block, size);
}

/* The buffer must have a block. */
static inline char *sley__buffer_data(const sley__buffer *buffer)
{
    return buffer->block->bytes + buffer->start;
}

static inline void sley__buffer_clear(sley__buffer *buffer)
{
    sley__block_drop(&buffer->block);
    buffer->start = 0;
    buffer->size = 0;
}

static inline void sley__buffer_consume(sley__buffer *buffer, size_t count)
{
    buffer->start += count;
    buffer->size -= count;
    if (buffer->size == 0)
        sley__buffer_clear(buffer);
}

SLEY__INLINE size_t sley__buffer_room(const sley__buffer *buffer)
{
    return buffer->block ? buffer->block->capacity - buffer->start - buffer->size : 0;
}

bool sley__buffer_make_room(sley__buffer *buffer, size_t count);

/* Makes room for `count` more bytes, which is not 0. False if there is no memory. */
static inline bool sley__buffer_reserve(sley__buffer *buffer, size_t count)
{
    return sley__buffer_room(buffer) >= count || sley__buffer_make_room(buffer, count);
}

/* Appends into room that has been reserved. */
static inline void sley__buffer_put(sley__buffer *buffer, const void *data, size_t count)
{
    char *end = sley__buffer_data(buffer) + buffer->size;
    buffer->size += count;
    memcpy(end, data, count);
}

/* Reserves, and puts. False if there is no memory. */
SLEY__INLINE bool sley__buffer_append(sley__buffer *buffer, const void *data, size_t count)
{
    if (!sley__buffer_reserve(buffer, count))
        return false;
    sley__buffer_put(buffer, data, count);
    return true;
}

/* Gives up reserved room: moves a few bytes out of a large block, or drops an empty one. */
void sley__buffer_pack(sley__buffer *buffer);

#endif
