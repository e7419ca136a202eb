/* An intrusive hash table from 64-bit keys to their entries, oldest first. */
#ifndef SLEY_BASE_TABLE_H
#define SLEY_BASE_TABLE_H

#include "base/compiler.h"

#include <assert.h>
#include <stdbool.h>
#include <stdint.h>

/* The entries of one key form a ring, and only the oldest is in a bucket. So a crowd on one key
 * slows no other. */
typedef struct sley__entry {
    struct sley__entry *newer, *older, *chain;
    struct sley__entry **place; /* What points at it in the bucket; NULL unless it is the oldest. */
    uint64_t key;
} sley__entry;

enum { SLEY__TABLE_SMALL_BITS = 4 };

/* Empty when zeroed. It must not move until it is freed. */
typedef struct sley__table {
    sley__entry **buckets; /* `small`, or from the heap. NULL before the first entry. */
    unsigned shift;        /* Leaves a hash as many bits as the buckets need. */
    size_t keys, grow_at, shrink_below;
    sley__entry *small[1 << SLEY__TABLE_SMALL_BITS];
} sley__table;

/* Adds `text` to a key. */
static inline uint64_t sley__key_with(uint64_t key, const char *text)
{
    for (; *text; text++)
        key = (key ^ (unsigned char)*text) * UINT64_C(0x100000001b3);
    return key;
}

/* Changes the number of buckets to suit `keys`, if there is memory for that. */
SLEY__COLD void sley__table_resize(sley__table *table);

SLEY__INLINE sley__entry **sley__table_bucket(const sley__table *table, uint64_t key)
{
    return &table->buckets[(key * UINT64_C(0x9e3779b97f4a7c15)) >> table->shift];
}

/* The pointer to the oldest entry of `key`, or the NULL that ends its chain. */
SLEY__INLINE sley__entry **sley__table_place(const sley__table *table, uint64_t key)
{
    sley__entry **place = sley__table_bucket(table, key);
    while (*place && (*place)->key != key)
        place = &(*place)->chain;
    return place;
}

SLEY__INLINE void sley__entry_put(sley__entry **place, sley__entry *entry)
{
    *place = entry;
    if (entry)
        entry->place = place;
}

/* Cannot fail: with no memory to grow, chains get longer. */
SLEY__INLINE void sley__table_add(sley__table *table, sley__entry *entry, uint64_t key)
{
    if (table->keys >= table->grow_at)
        sley__table_resize(table);
    sley__entry **place = sley__table_place(table, key), *oldest = *place;
    entry->key = key;
    if (oldest) {
        entry->place = NULL;
        entry->newer = oldest;
        entry->older = oldest->older;
        entry->older->newer = entry;
        oldest->older = entry;
    } else {
        entry->newer = entry->older = entry;
        entry->chain = NULL;
        sley__entry_put(place, entry);
        table->keys++;
    }
}

SLEY__INLINE void sley__table_remove(sley__table *table, sley__entry *entry)
{
    sley__entry *newer = entry->newer;
    if (newer == entry) {
        assert(entry->place); /* The only entry of a key is its oldest. */
        sley__entry_put(entry->place, entry->chain);
        if (--table->keys < table->shrink_below)
            sley__table_resize(table);
        return;
    }
    newer->older = entry->older;
    entry->older->newer = newer;
    if (entry->place) {
        sley__entry_put(&newer->chain, entry->chain);
        sley__entry_put(entry->place, newer);
    }
}

/* The oldest entry with `key`, or NULL. */
SLEY__INLINE sley__entry *sley__table_find(const sley__table *table, uint64_t key)
{
    return table->keys ? *sley__table_place(table, key) : NULL;
}

/* Some key's oldest entry, or NULL. `*cursor` starts at 0 and makes emptying a table linear. */
sley__entry *sley__table_any(sley__table *table, size_t *cursor);

/* Frees the buckets of a table with no entries. */
void sley__table_free(sley__table *table);

#endif
