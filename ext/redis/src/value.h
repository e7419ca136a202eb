/* Frees, moves and compares the values of replies. */
#ifndef SLEY_REDIS_VALUE_H
#define SLEY_REDIS_VALUE_H

#include <sley/redis.h>

/* The text of every status "OK". It is the commonest reply, so it is shared and never freed. */
extern const char sley__redis_ok[sizeof "OK"];

void sley__redis_value_clear(sley_redis_value *value);
bool sley__redis_value_is(const sley_redis_value *value, const char *word);
/* Whether the value is an error whose text begins with `start`. */
bool sley__redis_error_is(const sley_redis_value *value, const char *start);

/* Member by member: a wider load of what has just been stored would stall. */
static inline void sley__redis_value_move(sley_redis_value *to, sley_redis_value *from)
{
    to->type = from->type;
    to->integer = from->integer;
    to->text = from->text;
    to->size = from->size;
    to->elements = from->elements;
    to->count = from->count;
    *from = (sley_redis_value){0};
}

#endif
