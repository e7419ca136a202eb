/* Turns a server's bytes into values, in bounded memory, through hiredis's reader. */
#ifndef SLEY_REDIS_READER_H
#define SLEY_REDIS_READER_H

#include <sley/redis.h>

/* It must not move while it is open. */
typedef struct redis_reader {
    struct redisReader *parser;
    sley_redis_value reply; /* Being built, or finished. */
    size_t limit, used;
    int error;
} redis_reader;

/* 0 or -ENOMEM. */
int sley__redis_reader_open(redis_reader *reader, size_t limit);
void sley__redis_reader_close(redis_reader *reader);

/* Copies some of the bytes, and gives their count. */
size_t sley__redis_reader_feed(redis_reader *reader, const char *data, size_t size);

/* Gives 1 if `reply` is finished, which the caller then moves or clears; 0 if it needs more bytes;
 * otherwise -EPROTO, -EMSGSIZE or -ENOBUFS, and fills `why`. */
int sley__redis_reader_next(redis_reader *reader, char *why);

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
