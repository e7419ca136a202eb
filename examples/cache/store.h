/* The cache's items, found by key, and dropped least recently used first. For one thread. */
#ifndef STORE_H
#define STORE_H

#include <sley/sley.h>

struct item {
    const char *key;
    struct item *older, *newer;
    size_t holders; /* The store, and each task that keeps the item across an await. */
    uint64_t version;
    uint32_t flags;
    sley_ns expiry;
    size_t size;
    char data[]; /* The value, two bytes for a line's end, and the key. */
};

/* Makes an item for the caller to fill and release. NULL if there is no memory. */
struct item *item_new(const char *key, size_t size);
void item_release(struct item *item);

void store_set_capacity(size_t bytes);
size_t store_bytes(void);

/* NULL if there is none, or it has expired. It is valid until the caller's next await. */
struct item *store_find(const char *key);

/* Replaces any item with that key. False if there is no memory. */
bool store_put(struct item *item);
void store_remove(struct item *item);
void store_clear(void);

#endif
