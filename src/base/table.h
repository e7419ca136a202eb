/* An intrusive hash table from 64-bit keys to their entries, oldest first. */
#ifndef SLEY_BASE_TABLE_H
#define SLEY_BASE_TABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The entries of one key form a ring, and only the oldest is in a bucket. So a crowd on one key
 * slows no other. */
typedef struct sley__entry {
    struct sley__entry *newer, *older, *chain;
    struct sley__entry **place; /* What points at it in the bucket; NULL unless it is the oldest. */
    uint64_t key;
} sley__entry;

enum { SLEY__TABLE_SMALL_BITS = 4 };

/* Empty when zeroed. It must not move while it has entries. */
typedef struct sley__table {
    sley__entry **buckets; /* NULL while `small` serves. */
    unsigned extra_bits;
    size_t keys;
    sley__entry *small[1 << SLEY__TABLE_SMALL_BITS];
} sley__table;

/* Cannot fail: with no memory to grow, chains get longer. */
void sley__table_add(sley__table *table, sley__entry *entry, uint64_t key);
void sley__table_remove(sley__table *table, sley__entry *entry);

/* The oldest entry with `key`, or NULL. */
sley__entry *sley__table_find(sley__table *table, uint64_t key);

/* Some key's oldest entry, or NULL. `*cursor` starts at 0 and makes emptying a table linear. */
sley__entry *sley__table_any(sley__table *table, size_t *cursor);

/* Frees the buckets of a table with no entries. */
void sley__table_free(sley__table *table);

#endif
