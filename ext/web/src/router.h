/* A router's routes, as a tree with a level for each segment of a path, and its wrappers. */
#ifndef SLEY_WEB_ROUTER_H
#define SLEY_WEB_ROUTER_H

#include "request.h"

enum { SLEY__WEB_MOST_SEGMENTS = 32 };

typedef struct sley__web_route {
    struct sley__web_route *next; /* For the same path. */
    sley_web_handler *handler;
    void *arg;
    const char *method;  /* "" for every method. */
    const char *names[]; /* Of its parameters, from the left. Their text follows. */
} sley__web_route;

typedef struct sley__web_node {
    struct sley__web_node **literals; /* Sorted by their text. */
    size_t literal_count;
    struct sley__web_node *segment, *rest; /* For "{name}" and "{name...}". */
    sley__web_route *routes;               /* Whose paths end here. */
    const char *text;                      /* Of a literal. */
    size_t size;
} sley__web_node;

typedef struct sley__web_wrapper {
    struct sley__web_wrapper *next;
    sley_web_handler *handler;
    void *arg;
    char path[];
} sley__web_wrapper;

struct sley_web_router {
    sley__web_node root;
    sley__web_wrapper *wrappers;
    int failure;
};

/* Finds the literal below `node` that has this text, or else the place where it belongs. */
static inline sley__web_node *sley__web_find_literal(const sley__web_node *node, const char *text,
                                                     size_t size, size_t *place)
{
    size_t low = 0, high = node->literal_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        sley__web_node *child = node->literals[middle];
        int order = size != child->size ? (size < child->size ? -1 : 1)
                    : size != 0         ? memcmp(text, child->text, size)
                                        : 0;
        if (order == 0)
            return child;
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    *place = low;
    return NULL;
}

#endif
