/* A Redis reply reads the same however it arrives, and a well-formed one reads as it was sent. */
#include "fuzz.h"

#include "../../ext/redis/src/reader.h"

#include <inttypes.h>

enum { MAX_REPLY = 1 << 20, DEEPEST = 8 };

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

static void read_replies(transcript *t, input in, bool in_chunks)
{
    transcript_open(t);
    redis_reader reader;
    char why[SLEY_REDIS_WHY] = "";
    require(sley__redis_reader_open(&reader, MAX_REPLY) == 0);
    int status = 0;
    while (status == 0 && in.size > 0) {
        input rest = in, chunk = in_chunks ? take_chunk(&rest) : in;
        take_bytes(&in, sley__redis_reader_feed(&reader, chunk.at, chunk.size));
        while ((status = sley__redis_reader_next(&reader, why)) == 1) {
            print_value(t->file, &reader.reply);
            sley__redis_value_clear(&reader.reply);
        }
    }
    if (status < 0) {
        require((status == -EPROTO || status == -EMSGSIZE) && why[0]);
        fprintf(t->file, "error %d", status);
    }
    sley__redis_reader_close(&reader);
}

/* Prints the well-formed reply that the input describes. */
static void compose(FILE *out, input *in, int depth)
{
    unsigned byte = take_byte(in), size = byte / 8;
    char type = "_:$+-***"[byte % 8];
    if (type == '*' && depth < DEEPEST) {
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
