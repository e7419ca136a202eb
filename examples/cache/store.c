/* Keeps the cache's items in a search tree, and in a list by their last use. */
#include "store.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

static void *tree;
static struct item *oldest, *newest;
static size_t used, capacity;
static uint64_t versions;

static size_t footprint(const char *key, size_t size)
{
    return sizeof(struct item) + size + 2 + strlen(key) + 1;
}

struct item *item_new(const char *key, size_t size)
{
    struct item *item = malloc(footprint(key, size));
    if (item) {
        *item = (struct item){.holders = 1, .size = size};
        memcpy(item->data + size, (char[]){'\r', '\n'}, 2);
        item->key = memcpy(item->data + size + 2, key, strlen(key) + 1);
    }
    return item;
}

void item_release(struct item *item)
{
    if (item && --item->holders == 0)
        free(item);
}

/* An item begins with its key, so a pointer to a key stands for one. */
static int by_key(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void unlink_item(struct item *item)
{
    *(item == oldest ? &oldest : &item->older->newer) = item->newer;
    *(item == newest ? &newest : &item->newer->older) = item->older;
}

static void link_as_newest(struct item *item)
{
    item->older = newest;
    item->newer = NULL;
    *(newest ? &newest->newer : &oldest) = item;
    newest = item;
}

void store_set_capacity(size_t bytes) { capacity = bytes; }
size_t store_bytes(void) { return used; }

void store_remove(struct item *item)
{
    tdelete(item, &tree, by_key);
    unlink_item(item);
    used -= footprint(item->key, item->size);
    item_release(item);
}

struct item *store_find(const char *key)
{
    struct item **found = tfind(&key, &tree, by_key);
    if (!found)
        return NULL;
    struct item *item = *found;
    if (item->expiry <= sley_now()) {
        store_remove(item);
        return NULL;
    }
    unlink_item(item);
    link_as_newest(item);
    return item;
}

bool store_put(struct item *item)
{
    struct item *old = store_find(item->key);
    if (old)
        store_remove(old);
    size_t bytes = footprint(item->key, item->size);
    while (oldest && used + bytes > capacity)
        store_remove(oldest);
    if (!tsearch(item, &tree, by_key))
        return false;
    link_as_newest(item);
    used += bytes;
    item->holders++;
    item->version = ++versions;
    return true;
}

void store_clear(void)
{
    while (oldest)
        store_remove(oldest);
}
