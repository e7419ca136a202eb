/* Stands in for allocating, mapping and starting threads, and keeps the books on memory. */
#include "faults.h"

#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { MOST_BLOCKS = 1 << 16 };

/* Oldest first. What the C library allocates for sley is not here, and is left to the sanitizer. */
static struct {
    void *block;
    const void *caller;
} blocks[MOST_BLOCKS];
static atomic_size_t block_count, mapped;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void *note(void *block, const void *caller)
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

static void forget(void *block)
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

size_t bytes_mapped(void) { return mapped; }

void blocks_print(size_t count)
{
    for (size_t i = block_count - count; i < block_count; i++)
        place_print("a block was allocated", blocks[i].caller);
}

#define ALLOCATOR(stand_in, call) \
    STAND_IN(void *, stand_in, note(call, __builtin_return_address(0)), FAULT_MEMORY, ENOMEM, NULL)

ALLOCATOR(faulty_malloc(size_t size), malloc(size))
ALLOCATOR(faulty_calloc(size_t count, size_t size), calloc(count, size))
ALLOCATOR(faulty_aligned_alloc(size_t alignment, size_t size), aligned_alloc(alignment, size))
ALLOCATOR(faulty_strdup(const char *text), strdup(text))

/* Always moves the block, so that a stale pointer to it shows. */
static void *resize(void *block, size_t size)
{
    void *moved = malloc(size);
    if (moved && block) {
        size_t had = malloc_usable_size(block);
        memcpy(moved, block, had < size ? had : size);
        faulty_free(block);
    }
    return moved;
}

ALLOCATOR(faulty_realloc(void *block, size_t size), resize(block, size))
ALLOCATOR(faulty_reallocarray(void *block, size_t count, size_t size), resize(block, count *size))

void faulty_free(void *block)
{
    forget(block);
    free(block);
}

void *faulty_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    if (fails(FAULT_MEMORY, ENOMEM))
        return MAP_FAILED;
    void *mapping = mmap(address, size, protection, flags, fd, offset);
    if (mapping != MAP_FAILED)
        mapped += size;
    return mapping;
}

int faulty_munmap(void *address, size_t size)
{
    int status = munmap(address, size);
    if (status == 0)
        mapped -= size;
    return status;
}

STAND_IN(int, faulty_mprotect(void *address, size_t size, int protection),
         mprotect(address, size, protection), FAULT_MEMORY, ENOMEM, -1)
STAND_IN(int, faulty_madvise(void *address, size_t size, int advice),
         madvise(address, size, advice), FAULT_MEMORY, ENOMEM, -1)
STAND_IN(FILE *, faulty_open_memstream(char **text, size_t *size), open_memstream(text, size),
         FAULT_MEMORY, ENOMEM, NULL)
STAND_IN(int,
         faulty_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                               void *(*fn)(void *), void *arg),
         pthread_create(thread, attributes, fn, arg), FAULT_MEMORY, EAGAIN, EAGAIN)
