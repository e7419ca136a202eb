/* Checks a command, and tells which connection it needs. */
#include "route.h"

#include "script.h"

#include <string.h>

typedef struct rule {
    const char *name;
    size_t size;
    redis_route route;
    const char *problem;
    const char *word; /* If set, the rule is for commands with this first argument. */
} rule;

#define RULE(text, ...)                                                \
    {                                                                  \
        .name = (text), .size = sizeof(text) - 1, .route = __VA_ARGS__ \
    }
#define RULES(...)         \
    (const rule[])         \
    {                      \
        __VA_ARGS__, { 0 } \
    }
#define BLOCKS(text) RULE(text, ROUTE_BLOCKING)
#define SUBSCRIBES(text) RULE(text, ROUTE_SUBSCRIBER)
#define KILLS(text) RULE(text, ROUTE_KILLER, NULL, "kill")
#define SESSION(text) RULE(text, ROUTE_SESSION, "it needs a client with the option `session`")
#define REFUSED(text, ...) RULE(text, ROUTE_REFUSED, __VA_ARGS__)

static const char use_options[] = "set the client's options instead, which outlast a reconnect";
static const char use_transaction[] = "use sley_redis_transaction instead";
static const char unaligned[] = "replies could no longer be matched to commands";

/* By first letter, and then by length, so that a search can stop early. */
static const rule *const rules['z' - 'a' + 1] = {
    ['a' - 'a'] = RULES(REFUSED("auth", use_options)),
    ['b' - 'a'] =
        RULES(BLOCKS("blpop"), BLOCKS("brpop"), BLOCKS("blmove"), BLOCKS("blmpop"),
              BLOCKS("bzmpop"), BLOCKS("bzpopmin"), BLOCKS("bzpopmax"), BLOCKS("brpoplpush")),
    ['c' - 'a'] = RULES(REFUSED("client", unaligned, "reply")),
    ['d' - 'a'] = RULES(REFUSED("discard", use_transaction)),
    ['e' - 'a'] = RULES(REFUSED("exec", use_transaction)),
    ['f' - 'a'] = RULES(KILLS("function")),
    ['h' - 'a'] = RULES(REFUSED("hello", "the client speaks RESP2, and logs in by its options")),
    ['m' - 'a'] = RULES(REFUSED("multi", use_transaction), REFUSED("monitor", unaligned)),
    ['p' - 'a'] =
        RULES(REFUSED("psync", unaligned), SUBSCRIBES("psubscribe"), SUBSCRIBES("punsubscribe")),
    ['q' - 'a'] = RULES(REFUSED("quit", "use sley_redis_destroy instead")),
    ['r' - 'a'] = RULES(REFUSED("reset", use_options), REFUSED("replconf", unaligned)),
    ['s' - 'a'] =
        RULES(REFUSED("sync", unaligned), REFUSED("select", use_options),
              REFUSED("script", unaligned, "debug"), KILLS("script"), SUBSCRIBES("subscribe"),
              REFUSED("ssubscribe", "shard channels are not supported"),
              REFUSED("sunsubscribe", "shard channels are not supported")),
    ['u' - 'a'] = RULES(SESSION("unwatch"), SUBSCRIBES("unsubscribe")),
    ['w' - 'a'] = RULES(SESSION("wait"), SESSION("watch"), SESSION("waitaof")),
    ['x' - 'a'] = RULES(BLOCKS("xread"), BLOCKS("xreadgroup")),
};

/* Not strncasecmp, which follows the locale. `word` is of lower-case letters. */
static bool arg_is(const sley_redis_args *command, size_t i, const char *word)
{
    if (i >= command->count || sley__redis_arg_size(command, i) != strlen(word))
        return false;
    for (const char *c = command->args[i]; *word; c++, word++)
        if ((*c | ' ') != *word)
            return false;
    return true;
}

/* After GROUP come two names, which may be any word. */
static bool stream_read_blocks(const sley_redis_args *command)
{
    for (size_t i = 1; i < command->count && !arg_is(command, i, "streams"); i++) {
        if (arg_is(command, i, "block"))
            return true;
        if (arg_is(command, i, "group"))
            i += 2;
    }
    return false;
}

redis_route sley__redis_route(const sley_redis_args *command, const char **problem)
{
    bool whole = command->args && command->count > 0;
    for (size_t i = 0; whole && i < command->count; i++)
        whole = command->args[i] != NULL;
    if (!whole) {
        *problem = "it is empty, or has a NULL argument";
        return ROUTE_REFUSED;
    }
    int letter = !command->sizes || command->sizes[0] > 0 ? command->args[0][0] | ' ' : 0;
    const rule *r = letter >= 'a' && letter <= 'z' ? rules[letter - 'a'] : NULL;
    size_t size = r ? sley__redis_arg_size(command, 0) : 0;
    for (; r && r->name && r->size <= size; r++) {
        if (r->size == size && arg_is(command, 0, r->name) &&
            (!r->word || arg_is(command, 1, r->word))) {
            *problem = r->problem;
            return letter == 'x' && !stream_read_blocks(command) ? ROUTE_SHARED : r->route;
        }
    }
    return ROUTE_SHARED;
}
