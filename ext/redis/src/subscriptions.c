/* Remembers a client's subscriptions, to renew them on a new connection. */
#include "subscriptions.h"

#include "value.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

typedef struct name {
    const char *text; /* In a tree, it follows this struct. */
    size_t size;
} name;

static int compare_names(const void *left, const void *right)
{
    const name *a = left, *b = right;
    if (a->size != b->size)
        return a->size < b->size ? -1 : 1;
    return memcmp(a->text, b->text, a->size);
}

static int remember(void **tree, name key)
{
    name *copy = malloc(sizeof *copy + key.size);
    if (!copy)
        return -ENOBUFS;
    *copy = (name){memcpy(copy + 1, key.text, key.size), key.size};
    name **node = tsearch(copy, tree, compare_names);
    if (!node || *node != copy)
        free(copy);
    return node ? 0 : -ENOBUFS;
}

static void forget(void **tree, name key)
{
    name **node = tfind(&key, tree, compare_names), *found = node ? *node : NULL;
    tdelete(&key, tree, compare_names);
    free(found);
}

int sley__redis_subscriptions_note(redis_subscriptions *all, const sley_redis_value *kind,
                                   const sley_redis_value *subject)
{
    name key = {subject->text, subject->size};
    void **tree = kind->text[0] == 'p' ? &all->patterns : &all->channels;
    if (sley__redis_value_is(kind, "subscribe") || sley__redis_value_is(kind, "psubscribe"))
        return remember(tree, key);
    if (sley__redis_value_is(kind, "unsubscribe") || sley__redis_value_is(kind, "punsubscribe"))
        forget(tree, key);
    return 0;
}

typedef struct renewal {
    const char *command;
    redis_script *script;
} renewal;

static void renew_name(const void *node, VISIT visit, void *arg)
{
    const renewal *how = arg;
    const name *key = *(name *const *)node;
    const char *args[] = {how->command, key->text};
    size_t sizes[] = {strlen(how->command), key->size};
    if (visit == postorder || visit == leaf)
        sley__redis_script_add(how->script, &(sley_redis_args){args, sizes, 2});
}

void sley__redis_subscriptions_renew(const redis_subscriptions *all, redis_script *script)
{
    twalk_r(all->channels, renew_name, &(renewal){"SUBSCRIBE", script});
    twalk_r(all->patterns, renew_name, &(renewal){"PSUBSCRIBE", script});
}

void sley__redis_subscriptions_free(redis_subscriptions *all)
{
    tdestroy(all->channels, free);
    tdestroy(all->patterns, free);
}
