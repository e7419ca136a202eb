/* Intrusive doubly linked lists, empty when zeroed. */
#ifndef SLEY_BASE_LIST_H
#define SLEY_BASE_LIST_H

#include "base/compiler.h"

#include <stdbool.h>

typedef struct sley__link {
    struct sley__link *next, *prev;
} sley__link;

/* No link points at the list itself, so it may be copied to move all its members. */
typedef struct sley__list {
    sley__link *first, *last;
} sley__list;

/* The body must not unlink `link`. */
#define sley__list_for_each(link, list) \
    for (sley__link * (link) = (list)->first; (link); (link) = (link)->next)

static inline bool sley__list_empty(const sley__list *list) { return !list->first; }

/* Links `link` before `at`, or last if that is NULL. */
static inline void sley__list_insert(sley__list *list, sley__link *at, sley__link *link)
{
    sley__link *prev = at ? at->prev : list->last;
    link->next = at;
    link->prev = prev;
    if (prev)
        prev->next = link;
    else
        list->first = link;
    if (at)
        at->prev = link;
    else
        list->last = link;
}

static inline void sley__list_push(sley__list *list, sley__link *link)
{
    sley__list_insert(list, NULL, link);
}

static inline void sley__list_push_front(sley__list *list, sley__link *link)
{
    sley__list_insert(list, list->first, link);
}

/* Links all of `more` last. */
static inline void sley__list_append(sley__list *list, sley__list more)
{
    if (!more.first)
        return;
    if (list->last) {
        list->last->next = more.first;
        more.first->prev = list->last;
    } else {
        list->first = more.first;
    }
    list->last = more.last;
}

static inline void sley__list_remove(sley__list *list, sley__link *link)
{
    sley__link *next = link->next, *prev = link->prev;
    if (prev)
        prev->next = next;
    else
        list->first = next;
    if (next)
        next->prev = prev;
    else
        list->last = prev;
}

/* Unlinks the first member and returns it; NULL if there is none. */
static inline sley__link *sley__list_pop(sley__list *list)
{
    sley__link *link = list->first;
    if (link) {
        list->first = link->next;
        if (link->next)
            link->next->prev = NULL;
        else
            list->last = NULL;
    }
    return link;
}

/* The list is not empty. */
static inline sley__link *sley__list_pop_last(sley__list *list)
{
    sley__link *link = list->last;
    list->last = link->prev;
    if (link->prev)
        link->prev->next = NULL;
    else
        list->first = NULL;
    return link;
}

/* Empties `list` and returns what it held. */
static inline sley__list sley__list_take(sley__list *list)
{
    sley__list all = *list;
    *list = (sley__list){0};
    return all;
}

#endif
