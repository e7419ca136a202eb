/* Carves records of one size from large mappings, and unmaps those that are empty again. */
#include "memory/slab.h"

#include "platform/host/pages.h"

/* Aligned to its size, so that a record's address tells its slab. */
typedef struct slab {
    _Alignas(SLEY__CACHE_LINE) sley__link link;
    sley__arena *arena;
    sley__record *returned;
    size_t carved; /* Bytes from here on have never been used. */
    size_t out;    /* Records that have been taken and not returned. */
} slab;

static bool exhausted(const slab *s, size_t size)
{
    return !s->returned && s->carved + size > SLEY__SLAB_SIZE;
}

static bool add_slab(sley__slabs *slabs, sley__arena *arena)
{
    slab *s = sley__pages_map_aligned(SLEY__SLAB_SIZE);
    if (!s)
        return false;
    /* A thread that has filled one slab will probably fill the next. */
    if (arena->count++ > 0)
        sley__pages_populate(s, SLEY__SLAB_SIZE);
    slabs->count++;
    s->arena = arena;
    s->carved = sizeof *s;
    sley__list_push(&arena->open, &s->link);
    return true;
}

static void remove_slab(sley__slabs *slabs, slab *s)
{
    sley__list_remove(&s->arena->open, &s->link);
    s->arena->count--;
    slabs->count--;
    sley__pages_unmap(s, SLEY__SLAB_SIZE);
}

sley__record *sley__slabs_take(sley__slabs *slabs, size_t size, unsigned thread)
{
    sley__arena *arena = &slabs->arenas[thread % SLEY__ARENAS];
    if (sley__list_empty(&arena->open) && !add_slab(slabs, arena))
        return NULL;
    slab *s = sley__container_of(arena->open.first, slab, link);
    sley__record *record = s->returned;
    if (record) {
        s->returned = record->next;
    } else {
        record = (sley__record *)(void *)((char *)s + s->carved);
        s->carved += size;
    }
    s->out++;
    if (exhausted(s, size))
        sley__list_remove(&arena->open, &s->link);
    return record;
}

void sley__slabs_return(sley__slabs *slabs, size_t size, sley__record *records)
{
    for (sley__record *record = records, *next; record; record = next) {
        next = record->next;
        slab *s = (slab *)(void *)((char *)record - (uintptr_t)record % SLEY__SLAB_SIZE);
        if (exhausted(s, size))
            sley__list_push(&s->arena->open, &s->link);
        record->next = s->returned;
        s->returned = record;
        if (--s->out == 0)
            remove_slab(slabs, s);
    }
}
