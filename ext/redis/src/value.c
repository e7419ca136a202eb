/* Frees, moves and compares the values of replies. */
#include "value.h"

#include <stdlib.h>
#include <string.h>

const char sley__redis_ok[] = "OK";

void sley__redis_value_clear(sley_redis_value *value)
{
    if (value->elements) {
        for (size_t i = 0; i < value->count; i++)
            sley__redis_value_clear((sley_redis_value *)&value->elements[i]);
        free((void *)value->elements);
    } else if (value->text && value->text != sley__redis_ok) {
        free((void *)value->text);
    }
    *value = (sley_redis_value){0};
}

bool sley__redis_value_is(const sley_redis_value *value, const char *word)
{
    return value->type == SLEY_REDIS_STRING && strcmp(value->text, word) == 0;
}

bool sley__redis_error_is(const sley_redis_value *value, const char *start)
{
    return value->type == SLEY_REDIS_ERROR && strncmp(value->text, start, strlen(start)) == 0;
}

void sley_redis_reply_clear(sley_redis_reply *reply)
{
    if (reply)
        sley__redis_value_clear(&reply->value);
}
