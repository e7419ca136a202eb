/* Grows and shrinks a hash table. */
#include "base/table.h"

#include <stdlib.h>
#include <string.h>

/* Tables up to this size never shrink, so that waves of waiters allocate nothing. */
enum { KEPT_BITS = 15 };

static size_t size_of(const sley__table *table) { return (size_t)1 << (64 - table->shift); }

static void use(sley__table *table, sley__entry **buckets, unsigned bits)
{
    table->buckets = buckets;
    table->shift = 64 - bits;
    table->grow_at = size_of(table) / 2;
    table->shrink_below = bits > KEPT_BITS ? size_of(table) / 16 : 0;
}

static void free_buckets(const sley__table *table, sley__entry **buckets)
{
    if (buckets != table->small)
        free((void *)buckets);
}

void sley__table_resize(sley__table *table)
{
    sley__entry **old = table->buckets;
    if (!old) {
        use(table, table->small, SLEY__TABLE_SMALL_BITS);
        return;
    }
    size_t old_size = size_of(table);
    unsigned bits = table->keys >= table->grow_at ? 65 - table->shift : 63 - table->shift;
    sley__entry **buckets = (sley__entry **)calloc((size_t)1 << bits, sizeof(sley__entry *));
    if (!buckets)
        return;
    use(table, buckets, bits);
    for (size_t i = 0; i < old_size; i++) {
        for (sley__entry *entry = old[i], *next; entry; entry = next) {
            next = entry->chain;
            sley__entry **bucket = sley__table_bucket(table, entry->key);
            sley__entry_put(&entry->chain, *bucket);
            sley__entry_put(bucket, entry);
        }
    }
    free_buckets(table, old);
}

sley__entry *sley__table_any(sley__table *table, size_t *cursor)
{
    if (table->keys == 0)
        return NULL;
    /* The table may have been resized since the last call, so the cursor wraps. */
    while (!table->buckets[ *cursor &= size_of(table) - 1])
        ++*cursor;
    return table->buckets[*cursor];
}

void sley__table_free(sley__table *table)
{
    free_buckets(table, table->buckets);
    memset(table, 0, sizeof *table);
}
