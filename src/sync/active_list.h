/* An activation list: orders calls by priority and arrival, and sets aside those held by guards. */
#ifndef SLEY_SYNC_ACTIVE_LIST_H
#define SLEY_SYNC_ACTIVE_LIST_H

#include "core/op/completion.h"

#include <sley/active.h>

typedef enum sley__activation_place {
    SLEY__ACTIVATION_PLAIN,
    SLEY__ACTIVATION_RANKED,
    SLEY__ACTIVATION_HELD,     /* Its guard said no. */
    SLEY__ACTIVATION_OVERFLOW, /* Waiting for room. */
    SLEY__ACTIVATION_TAKEN,
} sley__activation_place;

typedef struct sley__activation {
    union {
        sley__link link;
        /* In the heap. `before` is the elder sibling, or else the parent. */
        struct {
            struct sley__activation *child, *sibling, *before;
        };
        sley__completion completion; /* Once it is taken out of the list. */
    };
    uint64_t arrival;
    bool (*guard)(void *servant, void *arg);
    int priority;
    sley__activation_place place;
} sley__activation;

/* Empty when zeroed. */
typedef struct sley__activation_list {
    sley__list plain;         /* Calls with no options, in order: they cost O(1). */
    sley__activation *ranked; /* A pairing heap of the others: O(log n). */
    sley__list held, overflow;
} sley__activation_list;

static inline sley__activation *sley__activation_at(sley__link *link)
{
    return link ? sley__container_of(link, sley__activation, link) : NULL;
}

static inline bool sley__activation_plain(const sley__activation *call)
{
    return call->priority == 0 && !call->guard;
}

static inline bool sley__activation_precedes(const sley__activation *a, const sley__activation *b)
{
    return a->priority != b->priority ? a->priority > b->priority : a->arrival < b->arrival;
}

/* The call whose turn it is, or NULL. */
static inline sley__activation *sley__activation_first(const sley__activation_list *list)
{
    sley__activation *plain = sley__activation_at(list->plain.first), *ranked = list->ranked;
    return ranked && (!plain || sley__activation_precedes(ranked, plain)) ? ranked : plain;
}

/* Plain calls come in their order of arrival. */
void sley__activation_add(sley__activation_list *list, sley__activation *call);

/* Adds a call that is to have no turn yet: `place` is HELD or OVERFLOW. */
void sley__activation_set_aside(sley__activation_list *list, sley__activation *call,
                                sley__activation_place place);

/* Takes a call out, from whichever place. */
void sley__activation_take(sley__activation_list *list, sley__activation *call);

/* Gives the held calls a turn again. */
void sley__activation_retry(sley__activation_list *list);

#endif
