/* Records that are too large for a slab, which are mostly streams' buffers. They come from malloc.
 *
 * A tick frees the buffers of many streams at once. malloc would give their pages back, and fault
 * them in again in the next tick. So each thread keeps some, in sizes that are powers of two. */
#ifndef SLEY_MEMORY_LARGE_H
#define SLEY_MEMORY_LARGE_H

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

enum { SLEY__LARGE_LEAST = 1024, SLEY__LARGE_KINDS = 5, SLEY__LARGE_KEPT_BYTES = 1 << 20 };

/* Precedes each record. */
typedef union sley__large_header {
    _Alignas(max_align_t) unsigned kind; /* In use. SLEY__LARGE_KINDS if too large to be kept. */
    union sley__large_header *next;      /* In a cache. */
} sley__large_header;

/* Empty when zeroed. */
typedef struct sley__large_cache {
    sley__large_header *first[SLEY__LARGE_KINDS];
    size_t bytes;
} sley__large_cache;

static inline size_t sley__large_size(unsigned kind) { return (size_t)SLEY__LARGE_LEAST << kind; }

/* NULL if there is no memory. */
static inline void *sley__large_alloc(sley__large_cache *cache, size_t size)
{
    unsigned kind = 0;
    while (kind < SLEY__LARGE_KINDS && sley__large_size(kind) < size)
        kind++;
    sley__large_header *header = NULL;
    if (kind < SLEY__LARGE_KINDS && cache->first[kind]) {
        header = cache->first[kind];
        cache->first[kind] = header->next;
        cache->bytes -= sley__large_size(kind);
    } else if (size <= PTRDIFF_MAX - sizeof *header) {
        header =
            malloc(sizeof *header + (kind < SLEY__LARGE_KINDS ? sley__large_size(kind) : size));
    }
    if (!header)
        return NULL;
    header->kind = kind;
    return header + 1;
}

/* `cache` may be NULL, or another thread's than the one that the record came from. */
static inline void sley__large_free(sley__large_cache *cache, void *record)
{
    sley__large_header *header = (sley__large_header *)record - 1;
    unsigned kind = header->kind;
    if (!cache || kind == SLEY__LARGE_KINDS ||
        cache->bytes + sley__large_size(kind) > SLEY__LARGE_KEPT_BYTES) {
        free(header);
        return;
    }
    header->next = cache->first[kind];
    cache->first[kind] = header;
    cache->bytes += sley__large_size(kind);
}

static inline void sley__large_cache_empty(sley__large_cache *cache)
{
    for (unsigned kind = 0; kind < SLEY__LARGE_KINDS; kind++) {
        for (sley__large_header *header; (header = cache->first[kind]);) {
            cache->first[kind] = header->next;
            free(header);
        }
    }
    cache->bytes = 0;
}

#endif
