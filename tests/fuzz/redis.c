/* A Redis reply reads the same however it arrives, a well-formed one reads as it was sent, and one
 * that hiredis accepts too means the same there. */
#include "fuzz.h"

#include "../../ext/redis/src/reader.h"

#include <hiredis/hiredis.h>
#include <inttypes.h>

enum { MAX_REPLY = 1 << 20 };

static void print_text(FILE *out, char type, input text)
{
    fputc(type, out);
    if (type == '$')
        fprintf(out, "%zu\r\n", text.size);
    fwrite(text.at, 1, text.size, out);
    fputs("\r\n", out);
}

static void print_value(FILE *out, const sley_redis_value *v)
{
    static const char types[] = {
        [SLEY_REDIS_STRING] = '$', [SLEY_REDIS_STATUS] = '+', [SLEY_REDIS_ERROR] = '-'};
    if (v->type == SLEY_REDIS_NIL) {
        fputs("$-1\r\n", out);
    } else if (v->type == SLEY_REDIS_INTEGER) {
        fprintf(out, ":%" PRId64 "\r\n", (int64_t)v->integer);
    } else if (v->type == SLEY_REDIS_ARRAY) {
        fprintf(out, "*%zu\r\n", v->count);
        for (size_t i = 0; i < v->count; i++)
            print_value(out, &v->elements[i]);
    } else {
        require(v->text[v->size] == '\0');
        print_text(out, types[v->type], (input){v->text, v->size});
    }
}

/* RESP3's types are passed over: older releases of hiredis lack them, and newer keep them apart. */
static void require_same(const sley_redis_value *v, const redisReply *reference)
{
    switch (reference->type) {
    case REDIS_REPLY_NIL:
        require(v->type == SLEY_REDIS_NIL);
        break;
    case REDIS_REPLY_INTEGER:
        require(v->type == SLEY_REDIS_INTEGER && v->integer == reference->integer);
        break;
    case REDIS_REPLY_ARRAY:
        require(v->type == SLEY_REDIS_ARRAY && v->count == reference->elements);
        for (size_t i = 0; i < v->count; i++)
            require_same(&v->elements[i], reference->element[i]);
        break;
    case REDIS_REPLY_STRING:
    case REDIS_REPLY_STATUS:
    case REDIS_REPLY_ERROR:
        require(v->type == (reference->type == REDIS_REPLY_STRING   ? SLEY_REDIS_STRING
                            : reference->type == REDIS_REPLY_STATUS ? SLEY_REDIS_STATUS
                                                                    : SLEY_REDIS_ERROR));
        require(v->size == reference->len && memcmp(v->text, reference->str, v->size) == 0);
        break;
    default:
        break;
    }
}

/* hiredis takes an attribute, whose type is `|`, for a value of its own. */
static void compare_with_hiredis(const sley_redis_value *v, input bytes)
{
    redisReader *parser = redisReaderCreate();
    void *reference = NULL;
    require(parser && redisReaderFeed(parser, bytes.at, bytes.size) == REDIS_OK);
    if (!memchr(bytes.at, '|', bytes.size) && redisReaderGetReply(parser, &reference) == REDIS_OK) {
        require(reference && parser->pos == parser->len);
        require_same(v, reference);
        freeReplyObject(reference);
    }
    redisReaderFree(parser);
}

static void read_replies(transcript *t, input in, bool in_chunks)
{
    transcript_open(t);
    redis_reader reader = {.limit = MAX_REPLY};
    const char *start = in.at;
    int status = 0;
    while (status == 0 && in.size > 0) {
        input chunk = in_chunks ? take_chunk(&in) : take_bytes(&in, in.size);
        char *exact =
            malloc(chunk.size); /* So that a read past the chunk, or after it, is caught. */
        require(exact);
        reader.at = memcpy(exact, chunk.at, chunk.size);
        reader.end = exact + chunk.size;
        while ((status = sley__redis_reader_next(&reader)) == 1) {
            const char *end = chunk.at + (reader.at - exact);
            compare_with_hiredis(&reader.reply, (input){start, (size_t)(end - start)});
            start = end;
            fputs(reader.is_push ? "push " : "", t->file);
            print_value(t->file, &reader.reply);
            sley__redis_value_clear(&reader.reply);
        }
        free(exact);
    }
    if (status < 0) {
        require((status == -EPROTO || status == -EMSGSIZE) && reader.problem[0]);
        fprintf(t->file, "error %d", status);
    }
    sley__redis_reader_reset(&reader);
}

/* Prints the well-formed reply that the input describes. */
static void compose(FILE *out, input *in, int depth)
{
    unsigned byte = take_byte(in), size = byte / 8;
    char type = "_:$+-***"[byte % 8];
    if (type == '*' && depth < REDIS_DEEPEST) {
        fprintf(out, "*%u\r\n", size % 5);
        for (unsigned i = 0; i < size % 5; i++)
            compose(out, in, depth + 1);
        return;
    }
    input text = take_bytes(in, size);
    if (type == ':') {
        int64_t integer = 0;
        memcpy(&integer, text.at, text.size < sizeof integer ? text.size : sizeof integer);
        fprintf(out, ":%" PRId64 "\r\n", integer);
    } else if (type == '_' || type == '*') {
        fputs("$-1\r\n", out);
    } else {
        print_text(out, (char)(memchr(text.at, '\r', text.size) ? '$' : type), text);
    }
}

void fuzz_redis(input in)
{
    transcript a, b;
    read_replies(&a, in, false);
    read_replies(&b, in, true);
    transcripts_agree(&a, &b);

    transcript_open(&a);
    while (in.size > 0)
        compose(a.file, &in, 0);
    read_replies(&b, transcript_so_far(&a), true);
    transcripts_agree(&a, &b);
}
