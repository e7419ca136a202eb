/* Intrusive doubly linked lists, empty when zeroed. */
#ifndef SLEY_BASE_LIST_H
#define SLEY_BASE_LIST_H

#include "base/compiler.h"

#include <stdbool.h>

typedef struct sley__link {
    struct sley__link *next; /* NULL in the last member. */
    struct sley__link *prev; /* In the first member, the last. So a list takes only one word. */
} sley__link;

/* No link points at the list itself, so it may be copied to move all its members. */
typedef struct sley__list {
    sley__link *first;
} sley__list;

/* The body must not unlink `link`. */
#define sley__list_for_each(link, list) \
    for (sley__link * (link) = (list)->first; (link); (link) = (link)->next)

static inline bool sley__list_empty(const sley__list *list) { return !list->first; }

static inline bool sley__list_has_several(const sley__list *list)
{
    return list->first && list->first->next;
}

/* NULL if the list is empty. */
static inline sley__link *sley__list_last(const sley__list *list)
{
    return list->first ? list->first->prev : NULL;
}

/* The member before `link`, or NULL. */
static inline sley__link *sley__list_before(const sley__list *list, const sley__link *link)
{
    return link == list->first ? NULL : link->prev;
}

/* Links all of `more` last. */
static inline void sley__list_append(sley__list *list, sley__list more)
{
    sley__link *first = list->first;
    if (!first) {
        *list = more;
    } else if (more.first) {
        sley__link *last = first->prev;
        first->prev = more.first->prev;
        last->next = more.first;
        more.first->prev = last;
    }
}

static inline void sley__list_push(sley__list *list, sley__link *link)
{
    sley__link *first = list->first;
    link->next = NULL;
    if (first) {
        link->prev = first->prev;
        first->prev->next = link;
        first->prev = link;
    } else {
        link->prev = link;
        list->first = link;
    }
}

static inline void sley__list_push_front(sley__list *list, sley__link *link)
{
    sley__link *first = list->first;
    link->next = first;
    if (first) {
        link->prev = first->prev;
        first->prev = link;
    } else {
        link->prev = link;
    }
    list->first = link;
}

/* Unlinks the first member and returns it; NULL if there is none. */
static inline sley__link *sley__list_pop(sley__list *list)
{
    sley__link *link = list->first;
    if (link) {
        list->first = link->next;
        if (link->next)
            link->next->prev = link->prev;
    }
    return link;
}

static inline void sley__list_remove(sley__list *list, sley__link *link)
{
    sley__link *first = list->first, *next = link->next, *prev = link->prev;
    if (link == first) {
        list->first = next;
        if (next)
            next->prev = prev;
    } else {
        prev->next = next;
        (next ? next : first)->prev = prev;
    }
}

/* Puts `link` in the place of the member `old`. */
static inline void sley__list_replace(sley__list *list, sley__link *old, sley__link *link)
{
    *link = *old;
    if (list->first == old)
        list->first = link;
    else
        link->prev->next = link;
    (link->next ? link->next : list->first)->prev = link;
}

/* The list is not empty. */
static inline sley__link *sley__list_pop_last(sley__list *list)
{
    sley__link *link = list->first->prev;
    sley__list_remove(list, link);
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
