/* Turns a server's bytes into values, in bounded memory, through hiredis's reader. */
#include "reader.h"

#include <hiredis/hiredis.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    SLICE = 4096,           /* hiredis moves all that it holds once for each KiB that it reads. */
    LONGEST_LINE = 1 << 20, /* It searches an unfinished line anew after each slice. */
    DEEPEST = 8,            /* Arrays in arrays. */
    ALLOCATION_OVERHEAD = 32,
};

#if HIREDIS_MAJOR == 0
typedef int element_count;
#else
typedef size_t element_count;
#endif

static const char ok_text[] = "OK";

void sley__redis_value_clear(sley_redis_value *value)
{
    if (value->elements) {
        for (size_t i = 0; i < value->count; i++)
            sley__redis_value_clear((sley_redis_value *)&value->elements[i]);
        free((void *)value->elements);
    } else if (value->text && value->text != ok_text) {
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

/* ---- What hiredis calls. Giving it NULL ends the parse. ---- */

static inline void *allocate(redis_reader *reader, size_t count, size_t size)
{
    if (reader->used > reader->limit || count > (reader->limit - reader->used) / size) {
        reader->error = -EMSGSIZE;
        return NULL;
    }
    reader->used += count * size + ALLOCATION_OVERHEAD;
    return malloc(count * size);
}

/* An array counts only the elements that have arrived, so an unfinished one can be freed. */
static sley_redis_value *place(const redisReadTask *task, sley_redis_type type)
{
    sley_redis_value *array = task->parent ? task->parent->obj : NULL;
    sley_redis_value *value = array ? (sley_redis_value *)&array->elements[array->count++]
                                    : &((redis_reader *)task->privdata)->reply;
    *value = (sley_redis_value){.type = type};
    return value;
}

static void *make_string(const redisReadTask *task, char *text, size_t size)
{
    sley_redis_value *value = place(task, task->type == REDIS_REPLY_STATUS  ? SLEY_REDIS_STATUS
                                          : task->type == REDIS_REPLY_ERROR ? SLEY_REDIS_ERROR
                                                                            : SLEY_REDIS_STRING);
    value->size = size;
    if (size == strlen(ok_text) && memcmp(text, ok_text, strlen(ok_text)) == 0) {
        value->text = ok_text;
        return value;
    }
    char *copy = allocate(task->privdata, size + 1, 1);
    if (!copy)
        return NULL;
    copy[size] = '\0';
    value->text = memcpy(copy, text, size);
    return value;
}

static void *make_array(const redisReadTask *task, element_count count)
{
    redis_reader *reader = task->privdata;
    int depth = 0;
    for (const redisReadTask *outer = task; outer; outer = outer->parent)
        depth++;
    if (depth > DEEPEST) {
        reader->error = -EPROTO;
        return NULL;
    }
    sley_redis_value *value = place(task, SLEY_REDIS_ARRAY);
    if (count > 0 && !(value->elements = allocate(reader, (size_t)count, sizeof *value)))
        return NULL;
    return value;
}

static void *make_integer(const redisReadTask *task, long long integer)
{
    sley_redis_value *value = place(task, SLEY_REDIS_INTEGER);
    value->integer = integer;
    return value;
}

static void *make_nil(const redisReadTask *task) { return place(task, SLEY_REDIS_NIL); }

/* ---- The reader ---- */

int sley__redis_reader_open(redis_reader *reader, size_t limit)
{
    static redisReplyObjectFunctions functions = {.createString = make_string,
                                                  .createArray = make_array,
                                                  .createInteger = make_integer,
                                                  .createNil = make_nil};
    *reader = (redis_reader){.parser = redisReaderCreateWithFunctions(&functions), .limit = limit};
    if (!reader->parser)
        return -ENOMEM;
    reader->parser->privdata = reader;
    return 0;
}

void sley__redis_reader_close(redis_reader *reader)
{
    if (reader->parser)
        redisReaderFree(reader->parser);
    reader->parser = NULL;
    sley__redis_value_clear(&reader->reply);
}

/* What hiredis holds of an unfinished string begins with its length. Another line can look like
 * that, which only makes one slice larger. */
static size_t bytes_awaited(const redisReader *parser)
{
    size_t held = parser->len - parser->pos;
    size_t length = held >= SLICE ? strtoul(parser->buf + parser->pos, NULL, 10) : 0;
    return length > held ? length - held : 0;
}

size_t sley__redis_reader_feed(redis_reader *reader, const char *data, size_t size)
{
    size_t awaited = bytes_awaited(reader->parser), most = awaited > SLICE ? awaited : SLICE;
    size_t taken = size < most ? size : most;
    redisReaderFeed(reader->parser, data, taken); /* It keeps a failure for the next parse. */
    return taken;
}

static int explain(int error, const char *text, char *why)
{
    if (error == -EMSGSIZE)
        snprintf(why, SLEY_REDIS_WHY, "a reply is larger than max_reply allows");
    else if (error == -ENOBUFS)
        snprintf(why, SLEY_REDIS_WHY, "there is no memory for a reply");
    else
        snprintf(why, SLEY_REDIS_WHY, "a reply is malformed: %s", text);
    return error;
}

/* hiredis holds a string's bytes until it has them all, however many the server has announced. */
static int check_unfinished(const redis_reader *reader, char *why)
{
    const redisReader *parser = reader->parser;
    size_t held = parser->len - parser->pos;
    if (held > reader->limit)
        return explain(-EMSGSIZE, NULL, why);
    if (held > LONGEST_LINE && !memmem(parser->buf + parser->pos, LONGEST_LINE, "\r\n", 2))
        return explain(-EPROTO, "a line is longer than 1 MiB", why);
    return 0;
}

int sley__redis_reader_next(redis_reader *reader, char *why)
{
    void *finished;
    if (redisReaderGetReply(reader->parser, &finished) != REDIS_OK) {
        if (reader->error)
            return explain(reader->error, "its arrays are nested too deep", why);
        int error = reader->parser->err == REDIS_ERR_OOM ? -ENOBUFS : -EPROTO;
        return explain(error, reader->parser->errstr, why);
    }
    if (!finished)
        return check_unfinished(reader, why);
    /* hiredis frees a larger buffer when more input comes. A like reply would only grow it anew. */
    reader->parser->maxbuf = REDIS_READER_MAX_BUF + 2 * reader->used;
    reader->used = 0;
    return 1;
}
