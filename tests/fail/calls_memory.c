/* Stands in for ISO C's allocator, and keeps the books on memory. */
#include "faults.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_BLOCKS = 1 << 16 };

/* Oldest first. What the C library allocates for sley is not here, and is left to the sanitizer. */
static struct {
    void *block;
    const void *caller;
} blocks[MOST_BLOCKS];
static atomic_size_t block_count, mapped;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

void *block_note(void *block, const void *caller)
{
    pthread_mutex_lock(&mutex);
    if (block_count == MOST_BLOCKS)
        abort();
    if (block) {
        blocks[block_count].block = block;
        blocks[block_count++].caller = caller;
    }
    pthread_mutex_unlock(&mutex);
    return block;
}

void block_forget(void *block)
{
    pthread_mutex_lock(&mutex);
    for (size_t i = block ? block_count : 0; i-- > 0;) {
        if (blocks[i].block == block) {
            memmove(&blocks[i], &blocks[i + 1], (--block_count - i) * sizeof *blocks);
            break;
        }
    }
    pthread_mutex_unlock(&mutex);
}

size_t blocks_held(void) { return block_count; }

void mappings_note(ptrdiff_t bytes) { mapped += (size_t)bytes; }

size_t bytes_mapped(void) { return mapped; }

void blocks_print(size_t count)
{
    for (size_t i = block_count - count; i < block_count; i++)
        place_print("a block was allocated", blocks[i].caller);
}

ALLOCATOR(faulty_malloc(size_t size), malloc(size))
ALLOCATOR(faulty_calloc(size_t count, size_t size), calloc(count, size))
ALLOCATOR(faulty_strdup(const char *text), strdup(text))

/* Always moves the block, so that a stale pointer to it shows. */
static void *resize(void *block, size_t size)
{
    void *moved = malloc(size);
    if (moved && block) {
        size_t had = block_size(block);
        memcpy(moved, block, had < size ? had : size);
        faulty_free(block);
    }
    return moved;
}

ALLOCATOR(faulty_realloc(void *block, size_t size), resize(block, size))
ALLOCATOR(faulty_reallocarray(void *block, size_t count, size_t size), resize(block, count *size))

void faulty_free(void *block)
{
    block_forget(block);
    free(block);
}
