/* A list whose entries are parts of its items. */
#ifndef SLEY_REDIS_LIST_H
#define SLEY_REDIS_LIST_H

#include <stddef.h>

typedef struct redis_entry {
    struct redis_entry *previous, *next;
} redis_entry;

/* Empty when zeroed. */
typedef struct redis_list {
    redis_entry *first, *last;
} redis_list;

static inline void *redis_item_at(redis_entry *entry, size_t offset)
{
    return entry ? (char *)entry - offset : NULL;
}

/* The item of that type whose member `entry` is at `at`. NULL gives NULL. */
#define REDIS_ITEM(at, type) ((type *)redis_item_at(at, offsetof(type, entry)))

static inline void redis_list_append(redis_list *list, redis_entry *entry)
{
    *entry = (redis_entry){.previous = list->last};
    *(list->last ? &list->last->next : &list->first) = entry;
    list->last = entry;
}

static inline void redis_list_remove(redis_list *list, redis_entry *entry)
{
    *(entry == list->first ? &list->first : &entry->previous->next) = entry->next;
    *(entry->next ? &entry->next->previous : &list->last) = entry->previous;
}

#endif
