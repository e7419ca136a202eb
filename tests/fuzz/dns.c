/* A DNS reply gives sound records or a reason, and well-formed addresses and texts come through. */
#include "fuzz.h"

#include "../../ext/dns/src/query.h"

enum { MOST_RECORDS = 255 };

static int read_reply(sley_dns_answer *answer, sley_dns_type type, input reply)
{
    *answer = (sley_dns_answer){.why = ""};
    sley__dns_query q = {.type = type, .answer = answer};
    unsigned char *exact = malloc(reply.size); /* So that a read past its end is caught. */
    require(exact);
    memcpy(exact, reply.at, reply.size);
    int count = sley__dns_answer(&q, ARES_SUCCESS, exact, (int)reply.size);
    free(exact);

    if (count <= 0)
        require((count == -EPROTO || count == -ENODATA) && answer->why[0] && !answer->count);
    else
        require(answer->count == (size_t)count);
    for (size_t i = 0; i < answer->count; i++) {
        const sley_dns_record *r = &answer->records[i];
        require(r->text[r->size] == '\0' && r->ttl >= 0);
        require(type == SLEY_DNS_TXT || strlen(r->text) == r->size);
        require(i == 0 || r[-1].priority <= r->priority);
    }
    return count;
}

static void put_words(FILE *out, const unsigned words[], size_t n)
{
    for (size_t i = 0; i < n; i++)
        fwrite((unsigned char[]){(unsigned char)(words[i] >> 8), (unsigned char)words[i]}, 2, 1,
               out);
}

/* The header, and a question about "a.b". */
static void begin_reply(transcript *t, sley_dns_type type, unsigned count)
{
    transcript_open(t);
    put_words(t->file, (unsigned[]){1, 0x8180, 1, count, 0, 0}, 6);
    fwrite("\1a\1b", 5, 1, t->file);
    put_words(t->file, (unsigned[]){type, 1}, 2);
}

static int end_reply(transcript *t, sley_dns_answer *answer, sley_dns_type type)
{
    int count = read_reply(answer, type, transcript_so_far(t));
    fclose(t->file);
    free(t->bytes);
    return count;
}

static void check_record(const sley_dns_record *r, sley_dns_type type, input data)
{
    const void *bytes = r->text;
    if (type == SLEY_DNS_A)
        bytes = (const char *)&r->addr.storage + offsetof(struct sockaddr_in, sin_addr);
    else if (type == SLEY_DNS_AAAA)
        bytes = (const char *)&r->addr.storage + offsetof(struct sockaddr_in6, sin6_addr);
    else
        require(r->size == data.size);
    require(memcmp(bytes, data.at, data.size) == 0);
}

/* Each record is framed properly. For the types that hold names, what it holds is arbitrary. */
static void check_records(sley_dns_type type, input in)
{
    bool is_text = type == SLEY_DNS_TXT;
    size_t fixed = type == SLEY_DNS_A ? 4 : type == SLEY_DNS_AAAA ? 16 : 0;
    input data[MOST_RECORDS];
    unsigned count = 0;
    for (; count < MOST_RECORDS && in.size > fixed + 1; count++)
        data[count] = take_bytes(&in, fixed ? fixed : take_byte(&in) % 64 + 1);

    transcript t;
    begin_reply(&t, type, count);
    for (unsigned i = 0; i < count; i++) {
        unsigned size = (unsigned)data[i].size;
        put_words(t.file, (unsigned[]){0xc00c, type, 1, 0, 60, size + is_text}, 6);
        if (is_text)
            fputc((int)size, t.file);
        fwrite(data[i].at, 1, size, t.file);
    }
    sley_dns_answer answer;
    int got = end_reply(&t, &answer, type);
    if (fixed || is_text) {
        require(got == (count ? (int)count : -ENODATA));
        for (unsigned i = 0; i < count; i++)
            check_record(&answer.records[i], type, data[i]);
    }
    sley_dns_answer_free(&answer);
}

void fuzz_dns(input in)
{
    static const sley_dns_type types[] = {SLEY_DNS_A,  SLEY_DNS_AAAA, SLEY_DNS_TXT,
                                          SLEY_DNS_MX, SLEY_DNS_SRV,  SLEY_DNS_PTR};
    sley_dns_type type = types[take_byte(&in) % 6];
    check_records(type, in);

    transcript t;
    sley_dns_answer answer;
    begin_reply(&t, type, take_byte(&in) % 8);
    fwrite(in.at, 1, in.size, t.file);
    end_reply(&t, &answer, type);
    sley_dns_answer_free(&answer);
    if (in.size > 0) {
        read_reply(&answer, type, in);
        sley_dns_answer_free(&answer);
    }
}
