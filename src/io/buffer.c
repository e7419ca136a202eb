/* Queues of bytes that lie in one piece, and hold no memory while they are empty. */
#include "io/buffer.h"

#include <stdint.h>

/* The largest that the record caches serve. */
#define SMALL_CAPACITY ((size_t)SLEY__RECORD_KINDS * SLEY__RECORD_STEP - sizeof(sley__block))

static bool move_to_new_block(sley__buffer *buffer, size_t capacity)
{
    sley__block *block = sley__record_alloc(sizeof *block + capacity);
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
    /* Sliding is paid for by the bytes that were consumed, so the cost for each stays constant. */
    if (block && block->refs == 1 && needed <= block->capacity && buffer->size <= buffer->start) {
        memcpy(block->bytes, sley__buffer_data(buffer), buffer->size);
        buffer->start = 0;
        return true;
    }
    if (needed <= SMALL_CAPACITY)
        return move_to_new_block(buffer, SMALL_CAPACITY);
    return move_to_new_block(buffer, block ? 2 * needed : needed);
}

void sley__buffer_pack(sley__buffer *buffer)
{
    if (buffer->block && buffer->block->capacity / 4 > buffer->size + SMALL_CAPACITY)
        (void)move_to_new_block(buffer, buffer->size);
}
