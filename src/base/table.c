/* An intrusive hash table from 64-bit keys to their entries, oldest first. */
#include "base/table.h"

#include "base/compiler.h"

#include <stdlib.h>
#include <string.h>

/* Tables up to this size never shrink, so that waves of waiters allocate nothing. */
enum { KEPT_BITS = 15 };

static unsigned bits_of(const sley__table *table)
{
    return SLEY__TABLE_SMALL_BITS + table->extra_bits;
}

static size_t size_of(const sley__table *table) { return (size_t)1 << bits_of(table); }

static sley__entry **buckets_of(sley__table *table)
{
    return table->buckets ? table->buckets : table->small;
}

static size_t hash(uint64_t key, unsigned bits)
{
    return (size_t)((key * UINT64_C(0x9e3779b97f4a7c15)) >> (64 - bits));
}

/* The pointer to the oldest entry of `key`, or the NULL that ends its chain. */
static sley__entry **place_of(sley__table *table, uint64_t key)
{
    sley__entry **place = &buckets_of(table)[hash(key, bits_of(table))];
    while (*place && (*place)->key != key)
        place = &(*place)->chain;
    return place;
}

static void put_at(sley__entry **place, sley__entry *entry)
{
    *place = entry;
    if (entry)
        entry->place = place;
}

SLEY__COLD static void resize(sley__table *table, unsigned bits)
{
    sley__entry **buckets = calloc((size_t)1 << bits, sizeof(sley__entry *));
    if (!buckets)
        return;
    for (size_t i = 0; i < size_of(table); i++) {
        for (sley__entry *entry = buckets_of(table)[i], *next; entry; entry = next) {
            next = entry->chain;
            sley__entry **bucket = &buckets[hash(entry->key, bits)];
            put_at(&entry->chain, *bucket);
            put_at(bucket, entry);
        }
    }
    free(table->buckets);
    table->buckets = buckets;
    table->extra_bits = bits - SLEY__TABLE_SMALL_BITS;
}

void sley__table_add(sley__table *table, sley__entry *entry, uint64_t key)
{
    sley__entry **place = place_of(table, key), *oldest = *place;
    entry->key = key;
    if (oldest) {
        entry->place = NULL;
        entry->newer = oldest;
        entry->older = oldest->older;
        entry->older->newer = entry;
        oldest->older = entry;
        return;
    }
    entry->newer = entry->older = entry;
    entry->chain = NULL;
    put_at(place, entry);
    if (++table->keys > size_of(table) / 2)
        resize(table, bits_of(table) + 1);
}

void sley__table_remove(sley__table *table, sley__entry *entry)
{
    sley__entry *newer = entry->newer;
    if (newer == entry) {
        put_at(entry->place, entry->chain);
        table->keys--;
        if (bits_of(table) > KEPT_BITS && table->keys < size_of(table) / 16)
            resize(table, bits_of(table) - 1);
        return;
    }
    newer->older = entry->older;
    entry->older->newer = newer;
    if (entry->place) {
        put_at(&newer->chain, entry->chain);
        put_at(entry->place, newer);
    }
}

sley__entry *sley__table_find(sley__table *table, uint64_t key) { return *place_of(table, key); }

sley__entry *sley__table_any(sley__table *table, size_t *cursor)
{
    if (table->keys == 0)
        return NULL;
    /* The table may have been resized since the last call, so the cursor wraps. */
    while (!buckets_of(table)[ *cursor &= size_of(table) - 1])
        ++*cursor;
    return buckets_of(table)[*cursor];
}

void sley__table_free(sley__table *table)
{
    free(table->buckets);
    memset(table, 0, sizeof *table);
}
