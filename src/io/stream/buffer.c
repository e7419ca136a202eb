/* Byte queues that are contiguous in memory, and hold none while they are empty. */
#include "io/stream/buffer.h"

#include <stdint.h>

/* Small buffers all have this size, which the record caches serve. */
#define SMALL_CAPACITY (512 - sizeof(sley__block))

/* A buffer that outgrows BULK_SIZE is likely to fill to the high-water mark, so it grows to that in
 * one step. Doubling would copy it several times, and make malloc give up pages and fault them in.
 */
enum { BULK_SIZE = 8 * 1024 };
/* The same holds for one that begins with as much as a receive or a TLS record can carry. */
enum { FULL_PIECE = 16 * 1024 };

static sley__block *allocate_block(size_t capacity)
{
    size_t size = sizeof(sley__block) + capacity;
    if (capacity < SLEY__BULK_CAPACITY)
        return sley__record_alloc(size);
    char *memory = sley__bulk_alloc(SLEY__BULK_OFFSET + size);
    return memory ? (void *)(memory + SLEY__BULK_OFFSET) : NULL;
}

static bool move_to_new_block(sley__buffer *buffer, size_t capacity)
{
    sley__block *block = allocate_block(capacity);
    if (!block)
        return false;
    block->capacity = capacity;
    block->refs = 1;
    if (buffer->size != 0)
        memcpy(block->bytes, sley__buffer_data(buffer), buffer->size);
    sley__block_drop(&buffer->block);
    buffer->block = block;
    buffer->start = 0;
    return true;
}

bool sley__buffer_make_room(sley__buffer *buffer, size_t count)
{
    if (count > SIZE_MAX / 4 - buffer->size)
        return false;
    size_t needed = buffer->size + count;
    sley__block *block = buffer->block;
    /* The bytes move to the front only if as many have been consumed, so the cost is amortized. */
    if (block && block->refs == 1 && needed <= block->capacity && buffer->size <= buffer->start) {
        memcpy(block->bytes, sley__buffer_data(buffer), buffer->size);
        buffer->start = 0;
        return true;
    }
    if (needed <= SMALL_CAPACITY)
        return move_to_new_block(buffer, SMALL_CAPACITY);
    if (!block && needed >= FULL_PIECE && needed < SLEY__BULK_CAPACITY)
        return move_to_new_block(buffer, SLEY__BULK_CAPACITY);
    if (!block || (count >= SLEY__BULK_CAPACITY && count >= buffer->size)) /* At least doubled. */
        return move_to_new_block(buffer, needed);
    bool bulk = needed >= BULK_SIZE && 2 * needed < SLEY__BULK_CAPACITY;
    return move_to_new_block(buffer, bulk ? SLEY__BULK_CAPACITY : 2 * needed);
}

void sley__buffer_pack(sley__buffer *buffer)
{
    if (buffer->size == 0)
        sley__buffer_clear(buffer);
    else if (buffer->block->capacity / 16 > buffer->size + SMALL_CAPACITY)
        (void)move_to_new_block(buffer, buffer->size);
}
