/* Turns commands into bytes. */
#include "script.h"

#include <stdlib.h>
#include <string.h>

enum {
    LARGEST = 1 << 30,
    HEADER = sizeof "$1073741824\r\n" - 1,
    FRAMING = HEADER + 2,
};

/* Makes room for the command from its argument `next` on, and for its header. */
__attribute__((noinline)) static bool grow(redis_script *script, const sley_redis_args *command,
                                           size_t next)
{
    size_t needed = script->size + HEADER;
    for (size_t i = next; i < command->count && needed <= LARGEST; i++) {
        size_t size = sley__redis_arg_size(command, i);
        needed += (size < LARGEST ? size : LARGEST) + FRAMING;
    }
    if (needed > LARGEST) {
        script->error = -E2BIG;
        return false;
    }
    size_t capacity = needed + script->size < LARGEST ? needed + script->size : LARGEST;
    char *bytes = realloc(script->on_heap ? script->bytes : NULL, capacity);
    if (!bytes) {
        script->error = -ENOMEM;
        return false;
    }
    if (!script->on_heap && script->size > 0)
        memcpy(bytes, script->bytes, script->size);
    script->bytes = bytes;
    script->capacity = capacity;
    script->on_heap = true;
    return true;
}

static inline bool has_room(const redis_script *script, size_t size)
{
    size_t room = script->capacity - script->size;
    return room >= FRAMING && size <= room - FRAMING;
}

static inline char *put_line_end(char *at)
{
    at[0] = '\r';
    at[1] = '\n';
    return at + 2;
}

static char *put_number(char *at, uint32_t number)
{
    if (number >= 10)
        at = put_number(at, number / 10);
    *at = (char)('0' + number % 10);
    return at + 1;
}

static inline char *put_header(char *at, char type, uint32_t number)
{
    *at++ = type;
    if (number >= 100)
        at = put_number(at, number / 10);
    else if (number >= 10)
        *at++ = (char)('0' + number / 10);
    *at++ = (char)('0' + (number >= 10 ? number % 10 : number));
    return put_line_end(at);
}

void sley__redis_script_add(redis_script *script, const sley_redis_args *command)
{
    if (script->error || (!has_room(script, 0) && !grow(script, command, 0)))
        return;
    char *at = put_header(script->bytes + script->size, '*', (uint32_t)command->count);
    script->size = (size_t)(at - script->bytes);
    for (size_t i = 0; i < command->count; i++) {
        size_t size = sley__redis_arg_size(command, i);
        if (!has_room(script, size) && !grow(script, command, i))
            return;
        at = put_header(script->bytes + script->size, '$', (uint32_t)size);
        at = put_line_end((char *)memcpy(at, command->args[i], size) + size);
        script->size = (size_t)(at - script->bytes);
    }
    script->commands++;
}

void sley__redis_script_free(redis_script *script)
{
    if (script->on_heap)
        free(script->bytes);
    script->on_heap = false;
}
