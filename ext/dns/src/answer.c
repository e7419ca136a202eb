/* Turns a server's reply into records.
 *
 * c-ares only expands the names. Its parsers differ between releases, and the older ones refuse a
 * whole answer for one name that is no host name, as those of service discovery are not. */
#include "query.h"

#include <stdlib.h>
#include <string.h>

enum { HEADER_SIZE = 12, QUESTION_TAIL = 4, RECORD_FIELDS = 10, TYPE_CNAME = 5 };

void sley_dns_answer_free(sley_dns_answer *answer)
{
    if (!answer)
        return;
    for (size_t i = 0; i < answer->count; i++)
        free(answer->records[i].text);
    free(answer->records);
    answer->records = NULL;
    answer->count = 0;
}

int sley__dns_fail(sley__dns_query *q, int error, const char *why)
{
    q->answer->why = why;
    return error;
}

/* ---- Building. The functions that give an int give a status of c-ares. ---- */

static int add_text(sley_dns_record *record, const void *text, size_t size)
{
    char *grown = realloc(record->text, record->size + size + 1);
    if (!grown)
        return ARES_ENOMEM;
    if (size > 0)
        memcpy(grown + record->size, text, size);
    record->text = grown;
    record->size += size;
    grown[record->size] = '\0';
    return ARES_SUCCESS;
}

static int add(sley_dns_answer *answer, sley_dns_record record, const char *text)
{
    size_t count = answer->count;
    /* The array is full whenever its count is a power of two. */
    if ((count & (count - 1)) == 0) {
        sley_dns_record *grown = realloc(answer->records, (count ? 2 * count : 1) * sizeof record);
        if (!grown)
            return ARES_ENOMEM;
        answer->records = grown;
    }
    answer->records[answer->count++] = record;
    return add_text(&answer->records[count], text, strlen(text));
}

static int add_address(sley__dns_query *q, const void *address, uint32_t ttl_s)
{
    sley_dns_record record = {.ttl = SLEY_S(ttl_s)};
    struct sockaddr_in v4 = {.sin_family = AF_INET};
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6};
    if (q->type == SLEY_DNS_A) {
        memcpy(&v4.sin_addr, address, sizeof v4.sin_addr);
        memcpy(&record.addr.storage, &v4, record.addr.length = sizeof v4);
    } else {
        memcpy(&v6.sin6_addr, address, sizeof v6.sin6_addr);
        memcpy(&record.addr.storage, &v6, record.addr.length = sizeof v6);
    }
    char text[INET6_ADDRSTRLEN] = "";
    sley__dns_format_literal(record.addr.storage.ss_family, address, text);
    return add(q->answer, record, text);
}

static int add_given(sley__dns_query *q, const sley_dns_record *given)
{
    sley_dns_answer *answer = q->answer;
    if (q->type == SLEY_DNS_A || q->type == SLEY_DNS_AAAA) {
        struct in6_addr address;
        int family = q->type == SLEY_DNS_A ? AF_INET : AF_INET6;
        if (sley__dns_parse_literal(given->text, &address) != family || given->ttl < 0)
            return ARES_EBADSTR;
        sley_ns ttl_s = given->ttl / SLEY_S(1);
        return add_address(q, &address, ttl_s < INT32_MAX ? (uint32_t)ttl_s : INT32_MAX);
    }
    bool is_service = q->type == SLEY_DNS_SRV;
    sley_dns_record record = {.priority =
                                  is_service || q->type == SLEY_DNS_MX ? given->priority : 0,
                              .weight = is_service ? given->weight : 0,
                              .port = is_service ? given->port : 0};
    if (q->type != SLEY_DNS_TXT || given->size == 0)
        return add(answer, record, given->text);
    int status = add(answer, record, "");
    return status == ARES_SUCCESS
               ? add_text(&answer->records[answer->count - 1], given->text, given->size)
               : status;
}

int sley__dns_add(sley__dns_query *q, const sley_dns_record *given)
{
    size_t count = q->answer->count;
    int status = add_given(q, given);
    if (status == ARES_SUCCESS)
        return 0;
    if (q->answer->count > count)
        free(q->answer->records[--q->answer->count].text);
    return status == ARES_ENOMEM ? -ENOMEM : -EINVAL;
}

/* ---- Reading ---- */

/* A part of a reply. Its names may point anywhere in the whole. */
typedef struct cursor {
    const unsigned char *at, *end;
    const unsigned char *reply;
    int reply_size;
} cursor;

/* Gives the next `size` bytes, or NULL if there are fewer. */
static const unsigned char *take(cursor *c, size_t size)
{
    if (size > (size_t)(c->end - c->at))
        return NULL;
    c->at += size;
    return c->at - size;
}

static uint16_t number_at(const unsigned char *bytes)
{
    return (uint16_t)(bytes[0] << 8 | bytes[1]);
}

/* A name ends with an empty label, or with a pointer of two bytes. */
static bool skip_name(cursor *c)
{
    enum { LONGEST_LABEL = 63, POINTER = 0xc0 };
    for (const unsigned char *length; (length = take(c, 1));) {
        if (*length == 0 || *length >= POINTER)
            return *length == 0 || take(c, 1);
        if (*length > LONGEST_LABEL || !take(c, *length))
            break;
    }
    return false;
}

static int read_host(sley_dns_answer *answer, sley_dns_record record, cursor *data)
{
    const unsigned char *start = data->at;
    if (!skip_name(data))
        return ARES_EBADRESP;
    char *host;
    long encoded_size;
    int status = ares_expand_name(start, data->reply, data->reply_size, &host, &encoded_size);
    if (status != ARES_SUCCESS)
        return status;
    status = add(answer, record, host);
    ares_free_string(host);
    return status;
}

static int read_strings(sley_dns_answer *answer, cursor *data)
{
    int status = add(answer, (sley_dns_record){0}, "");
    for (const unsigned char *length; status == ARES_SUCCESS && (length = take(data, 1));) {
        const unsigned char *text = take(data, *length);
        status =
            text ? add_text(&answer->records[answer->count - 1], text, *length) : ARES_EBADRESP;
    }
    return status;
}

/* `data` is that of a record of the query's type. */
static int read_data(sley__dns_query *q, cursor *data, uint32_t ttl_s)
{
    sley_dns_record record = {0};
    const unsigned char *fixed;
    switch (q->type) {
    case SLEY_DNS_TXT:
        return read_strings(q->answer, data);
    case SLEY_DNS_PTR:
        return read_host(q->answer, record, data);
    case SLEY_DNS_MX:
        if (!(fixed = take(data, 2)))
            return ARES_EBADRESP;
        record.priority = number_at(fixed);
        return read_host(q->answer, record, data);
    case SLEY_DNS_SRV:
        if (!(fixed = take(data, 6)))
            return ARES_EBADRESP;
        record.priority = number_at(fixed);
        record.weight = number_at(fixed + 2);
        record.port = number_at(fixed + 4);
        return read_host(q->answer, record, data);
    default:
        fixed =
            take(data, q->type == SLEY_DNS_A ? sizeof(struct in_addr) : sizeof(struct in6_addr));
        return fixed && data->at == data->end ? add_address(q, fixed, ttl_s) : ARES_EBADRESP;
    }
}

/* `*alias_ttl_s` is the shortest time to live of the aliases that lead to the records. */
static int read_record(sley__dns_query *q, cursor *c, uint32_t *alias_ttl_s)
{
    const unsigned char *fields = skip_name(c) ? take(c, RECORD_FIELDS) : NULL;
    cursor data = *c;
    if (!fields || !take(c, number_at(fields + 8)))
        return ARES_EBADRESP;
    data.end = c->at;
    unsigned type = number_at(fields);
    uint32_t ttl_s = (uint32_t)number_at(fields + 4) << 16 | number_at(fields + 6);
    if (ttl_s > INT32_MAX) /* RFC 2181, section 8. */
        ttl_s = 0;
    if (type == TYPE_CNAME && ttl_s < *alias_ttl_s)
        *alias_ttl_s = ttl_s;
    bool is_wanted = type == q->type && number_at(fields + 2) == SLEY__DNS_CLASS_IN;
    return is_wanted ? read_data(q, &data, ttl_s) : ARES_SUCCESS;
}

static int read_reply(sley__dns_query *q, const unsigned char *reply, int size)
{
    cursor c = {reply, reply + size, reply, size};
    if (!take(&c, HEADER_SIZE) || number_at(reply + 4) != 1 || !skip_name(&c) ||
        !take(&c, QUESTION_TAIL))
        return ARES_EBADRESP;
    int status = ARES_SUCCESS;
    uint32_t alias_ttl_s = INT32_MAX;
    for (unsigned left = number_at(reply + 6); status == ARES_SUCCESS && left > 0; left--)
        status = read_record(q, &c, &alias_ttl_s);
    for (size_t i = 0; i < q->answer->count; i++)
        if (q->answer->records[i].ttl > SLEY_S(alias_ttl_s))
            q->answer->records[i].ttl = SLEY_S(alias_ttl_s);
    return status;
}

/* ---- Results ---- */

static int by_priority(const void *a, const void *b)
{
    return ((const sley_dns_record *)a)->priority - ((const sley_dns_record *)b)->priority;
}

int sley__dns_conclude(sley__dns_query *q, int status)
{
    sley_dns_answer *answer = q->answer;
    if (status == ARES_SUCCESS && answer->count > 0) {
        if (q->type == SLEY_DNS_MX || q->type == SLEY_DNS_SRV)
            qsort(answer->records, answer->count, sizeof *answer->records, by_priority);
        return (int)answer->count;
    }
    sley_dns_answer_free(answer);
    switch (status) {
    case ARES_SUCCESS:
    case ARES_ENODATA:
        return sley__dns_fail(q, -ENODATA, "the name has no record of that type");
    case ARES_ENOTFOUND:
        return sley__dns_fail(q, -SLEY_ENONAME, "there is no such name");
    case ARES_ETIMEOUT:
        return sley__dns_fail(q, -ETIMEDOUT, SLEY__DNS_NO_ANSWER);
    case ARES_ECONNREFUSED:
    case ARES_EREFUSED:
    case ARES_ESERVFAIL:
    case ARES_ENOTIMP:
        return sley__dns_fail(q, -ECONNREFUSED, "every server is down, or refused, or failed");
    case ARES_EBADNAME:
        return sley__dns_fail(q, -EINVAL,
                              "the name is too long, or has an empty or long label, or a character "
                              "that c-ares refuses");
    case ARES_EBADRESP:
    case ARES_EFORMERR:
        return sley__dns_fail(q, -EPROTO, ares_strerror(status));
    default:
        return sley__dns_fail(q, status == ARES_ENOMEM ? -ENOMEM : -EIO, ares_strerror(status));
    }
}

int sley__dns_answer(sley__dns_query *q, int status, const unsigned char *reply, int size)
{
    bool replied = status == ARES_SUCCESS || q->answer->sent;
    if (status == ARES_SUCCESS)
        status = read_reply(q, reply, size);
    /* Once the query has gone out, a bad name is one of the reply's, not the user's. */
    return sley__dns_conclude(q, replied && status == ARES_EBADNAME ? ARES_EBADRESP : status);
}

int sley__dns_answer_literal(sley__dns_query *q, const void *address)
{
    return sley__dns_conclude(q, add_address(q, address, 0));
}
