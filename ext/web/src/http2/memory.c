/* Gives out blocks for HTTP/2, and keeps a loop's free ones of each size to use again. */
#include "memory.h"

#include <sley/library.h>

#include <stdlib.h>
#include <string.h>

/* The cache would hide a use after free from AddressSanitizer. */
#ifdef __SANITIZE_ADDRESS__
enum { MOST_KEPT_BYTES = 0 };
#else
enum { MOST_KEPT_BYTES = 256 * 1024 };
#endif

enum { STEP = 64 };

/* It lies before the bytes that are given out. */
typedef struct sley__h2_block {
    _Alignas(max_align_t) struct sley__h2_block *next;
    struct sley__h2_block **link; /* What points to it, while it is in use. */
    size_t size;
} block;

typedef struct sley__h2_cache {
    block *kept[SLEY__H2_LARGEST_CACHED / STEP + 1];
    size_t kept_bytes;
} cache;

/* ---- The cache ---- */

static block *find_block(cache *c, size_t size)
{
    block *b = NULL;
    if (size <= SLEY__H2_LARGEST_CACHED) {
        size = (size + STEP - 1) / STEP * STEP;
        b = c->kept[size / STEP];
    }
    if (b) {
        c->kept[size / STEP] = b->next;
        c->kept_bytes -= sizeof *b + size;
    } else if (size < PTRDIFF_MAX - sizeof *b && (b = malloc(sizeof *b + size))) {
        b->size = size;
    }
    return b;
}

static void keep_or_free(cache *c, block *b)
{
    size_t kept_bytes = c->kept_bytes + sizeof *b + b->size;
    if (b->size > SLEY__H2_LARGEST_CACHED || kept_bytes > MOST_KEPT_BYTES) {
        free(b);
        return;
    }
    b->next = c->kept[b->size / STEP];
    c->kept[b->size / STEP] = b;
    c->kept_bytes = kept_bytes;
}

static void free_kept(void *arg)
{
    cache *c = arg;
    for (size_t i = 0; i < sizeof c->kept / sizeof(block *); i++)
        for (block *b; (b = c->kept[i]); free(b))
            c->kept[i] = b->next;
}

/* ---- A connection's blocks ---- */

void *sley__h2_memory_take(size_t size, void *memory)
{
    sley__h2_memory *m = memory;
    block *b = find_block(m->cache, size);
    if (!b) {
        m->has_failed = true;
        return NULL;
    }
    if ((b->next = m->used))
        b->next->link = &b->next;
    b->link = &m->used;
    m->used = b;
    return b + 1;
}

void sley__h2_memory_give_back(void *bytes, void *memory)
{
    sley__h2_memory *m = memory;
    if (!bytes)
        return;
    block *b = (block *)bytes - 1;
    if ((*b->link = b->next))
        b->next->link = b->link;
    keep_or_free(m->cache, b);
}

static void *take_zeroed(size_t count, size_t size, void *memory)
{
    bool fits = size == 0 || count <= SIZE_MAX / size;
    void *bytes = fits ? sley__h2_memory_take(count * size, memory) : NULL;
    return bytes ? memset(bytes, 0, count * size) : NULL;
}

static void *resize(void *bytes, size_t size, void *memory)
{
    void *resized = sley__h2_memory_take(size, memory);
    if (resized && bytes) {
        size_t old_size = ((block *)bytes - 1)->size;
        memcpy(resized, bytes, old_size < size ? old_size : size);
        sley__h2_memory_give_back(bytes, memory);
    }
    return resized;
}

bool sley__h2_memory_open(sley__h2_memory *memory, nghttp2_mem *calls)
{
    static const sley_local_class cls = {sizeof(cache), free_kept};
    *calls =
        (nghttp2_mem){memory, sley__h2_memory_take, sley__h2_memory_give_back, take_zeroed, resize};
    memory->cache = sley_loop_local(&cls);
    return memory->cache != NULL;
}

void sley__h2_memory_close(sley__h2_memory *memory)
{
    for (block *b; (b = memory->used); keep_or_free(memory->cache, b))
        memory->used = b->next;
}
