/* Remembers a client's subscriptions, to renew them on a new connection. */
#include "subscriptions.h"

#include "value.h"

#include <stdlib.h>
#include <string.h>

typedef struct name {
    bool is_pattern;
    const char *text;
    size_t size;
} name;

/* A node of a treap: a search tree by name in which no node has a higher priority than its parent.
 * Priorities look random and owe nothing to the names, so the tree is shallow for any names. */
typedef struct redis_subscription {
    redis_entry entry;
    struct redis_subscription *left, *right;
    uint64_t priority;
    name name; /* Its text follows this struct. */
} subscription;

static int compare_names(name a, name b)
{
    if (a.is_pattern != b.is_pattern)
        return a.is_pattern ? 1 : -1;
    if (a.size != b.size)
        return a.size < b.size ? -1 : 1;
    return memcmp(a.text, b.text, a.size);
}

/* Descends towards `key`, and stops at its node, at the bottom, or at a priority below `least`. */
static subscription **find(subscription **place, name key, uint64_t least)
{
    for (int order; *place && (*place)->priority >= least &&
                    (order = compare_names(key, (*place)->name)) != 0;)
        place = order < 0 ? &(*place)->left : &(*place)->right;
    return place;
}

/* Shares the nodes of `tree` out between the two sides of `top`. */
static void split_under(subscription *top, subscription *tree)
{
    subscription **left = &top->left, **right = &top->right;
    while (tree) {
        if (compare_names(tree->name, top->name) < 0) {
            *left = tree;
            left = &tree->right;
            tree = *left;
        } else {
            *right = tree;
            right = &tree->left;
            tree = *right;
        }
    }
    *left = *right = NULL;
}

/* Puts one tree of the nodes of both into `place`. All of `left` come before all of `right`. */
static void merge_into(subscription **place, subscription *left, subscription *right)
{
    while (left && right) {
        if (left->priority > right->priority) {
            *place = left;
            place = &left->right;
            left = *place;
        } else {
            *place = right;
            place = &right->left;
            right = *place;
        }
    }
    *place = left ? left : right;
}

static int remember(redis_subscriptions *all, name key)
{
    if (*find(&all->tree, key, 0))
        return 0;
    subscription *added = malloc(sizeof *added + key.size);
    if (!added)
        return -ENOBUFS;
    all->random = all->random * 6364136223846793005U + 1442695040888963407U; /* Knuth's MMIX. */
    key.text = memcpy(added + 1, key.text, key.size);
    *added = (subscription){.priority = all->random, .name = key};
    subscription **place = find(&all->tree, key, added->priority);
    split_under(added, *place);
    *place = added;
    redis_list_append(&all->in_order, &added->entry);
    return 0;
}

static void forget(redis_subscriptions *all, name key)
{
    subscription **place = find(&all->tree, key, 0), *found = *place;
    if (!found)
        return;
    merge_into(place, found->left, found->right);
    redis_list_remove(&all->in_order, &found->entry);
    free(found);
}

int sley__redis_subscriptions_note(redis_subscriptions *all, const sley_redis_value *kind,
                                   const sley_redis_value *subject)
{
    name key = {kind->text[0] == 'p', subject->text, subject->size};
    if (sley__redis_value_is(kind, "subscribe") || sley__redis_value_is(kind, "psubscribe"))
        return remember(all, key);
    if (sley__redis_value_is(kind, "unsubscribe") || sley__redis_value_is(kind, "punsubscribe"))
        forget(all, key);
    return 0;
}

void sley__redis_subscriptions_renew(const redis_subscriptions *all, redis_script *script)
{
    for (redis_entry *at = all->in_order.first; at; at = at->next) {
        name key = REDIS_ITEM(at, subscription)->name;
        const char *args[] = {key.is_pattern ? "PSUBSCRIBE" : "SUBSCRIBE", key.text};
        size_t sizes[] = {strlen(args[0]), key.size};
        sley__redis_script_add(script, &(sley_redis_args){args, sizes, 2});
    }
}

void sley__redis_subscriptions_free(redis_subscriptions *all)
{
    for (redis_entry *at = all->in_order.first, *next; at; at = next) {
        next = at->next;
        free(REDIS_ITEM(at, subscription));
    }
}
