/* Checks commands, and turns them into bytes through hiredis's formatter. */
#ifndef SLEY_REDIS_SCRIPT_H
#define SLEY_REDIS_SCRIPT_H

#include <sley/redis.h>

/* Commands that are written as one. Each has exactly one reply. Empty when zeroed. */
typedef struct redis_script {
    char *bytes;
    size_t size;
    size_t capacity; /* 0: the bytes are not its own. */
    size_t commands;
    int error; /* -ENOMEM or -E2BIG, once an addition has failed. */
} redis_script;

void sley__redis_script_add(redis_script *script, sley_redis_args command);
void sley__redis_script_free(redis_script *script);

/* hiredis's formatter allocates and prints, which costs more than all the rest of a short command.
 * So that is framed in its op's own memory. */
enum { SHORT_ARGS = 16, SHORT_BYTES = 2048 };

/* If the command is short, fills `sizes` and gives the room that its bytes need; otherwise 0. */
size_t sley__redis_measure_short(const sley_redis_args *command, size_t sizes[SHORT_ARGS]);
/* Makes a script of a short command that has its sizes. Nothing can be added to it. */
void sley__redis_script_frame(redis_script *script, const sley_redis_args *command, char *room);

typedef enum redis_route {
    ROUTE_SHARED,
    ROUTE_SESSION,
    ROUTE_BLOCKING,
    ROUTE_SUBSCRIBER,
    ROUTE_REFUSED,
} redis_route;

/* Which connection a command needs. If it is refused or needs a session, `*problem` says so. */
redis_route sley__redis_route(const sley_redis_args *command, const char **problem);

static inline size_t sley__redis_arg_size(const sley_redis_args *command, size_t i)
{
    return command->sizes ? command->sizes[i] : __builtin_strlen(command->args[i]);
}

#endif
