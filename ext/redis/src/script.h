/* Turns commands into bytes. */
#ifndef SLEY_REDIS_SCRIPT_H
#define SLEY_REDIS_SCRIPT_H

#include <sley/redis.h>

/* Commands that are written as one. Each has exactly one reply. Empty when zeroed. It may be lent
 * memory to begin in, and moves to the heap when it outgrows that. */
typedef struct redis_script {
    char *bytes;
    size_t size, capacity;
    size_t commands;
    int error; /* -ENOMEM or -E2BIG, once an addition has failed. */
    bool on_heap;
} redis_script;

/* No argument is NULL. */
void sley__redis_script_add(redis_script *script, const sley_redis_args *command);
void sley__redis_script_free(redis_script *script);

static inline size_t sley__redis_arg_size(const sley_redis_args *command, size_t i)
{
    return command->sizes ? command->sizes[i] : __builtin_strlen(command->args[i]);
}

#endif
