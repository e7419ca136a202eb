/* Turns what c-ares parses into records. */
#include "query.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>

/* No record of a reply is shorter. */
enum { LEAST_RECORD_SIZE = 11 };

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
        sley_dns_record *grown =
            reallocarray(answer->records, count ? 2 * count : 1, sizeof record);
        if (!grown)
            return ARES_ENOMEM;
        answer->records = grown;
    }
    answer->records[answer->count++] = record;
    return add_text(&answer->records[count], text, strlen(text));
}

static int add_address(sley__dns_query *q, const void *address, int ttl)
{
    sley_dns_record record = {.ttl = ttl > 0 ? SLEY_S(ttl) : 0};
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
    inet_ntop(record.addr.storage.ss_family, address, text, sizeof text);
    return add(q->answer, record, text);
}

/* ---- Each type ---- */

static int read_addresses(sley__dns_query *q, const unsigned char *reply, int size)
{
    int count = size / LEAST_RECORD_SIZE + 1;
    void *found = calloc((size_t)count, sizeof(struct ares_addr6ttl));
    if (!found)
        return ARES_ENOMEM;
    struct ares_addrttl *v4 = found;
    struct ares_addr6ttl *v6 = found;
    bool is_v4 = q->type == SLEY_DNS_A;
    int status = is_v4 ? ares_parse_a_reply(reply, size, NULL, v4, &count)
                       : ares_parse_aaaa_reply(reply, size, NULL, v6, &count);
    for (int i = 0; status == ARES_SUCCESS && i < count; i++)
        status = is_v4 ? add_address(q, &v4[i].ipaddr, v4[i].ttl)
                       : add_address(q, &v6[i].ip6addr, v6[i].ttl);
    free(found);
    return status;
}

static int read_ptr(sley_dns_answer *answer, const unsigned char *reply, int size)
{
    struct hostent *host;
    struct in_addr unused = {0};
    int status = ares_parse_ptr_reply(reply, size, &unused, sizeof unused, AF_INET, &host);
    if (status != ARES_SUCCESS)
        return status;
    /* The aliases are all of the names, h_name included. */
    for (char **name = host->h_aliases; status == ARES_SUCCESS && *name; name++)
        status = add(answer, (sley_dns_record){0}, *name);
    ares_free_hostent(host);
    return status;
}

static int read_mx(sley_dns_answer *answer, const unsigned char *reply, int size)
{
    struct ares_mx_reply *all = NULL;
    int status = ares_parse_mx_reply(reply, size, &all);
    for (struct ares_mx_reply *mx = all; status == ARES_SUCCESS && mx; mx = mx->next)
        status = add(answer, (sley_dns_record){.priority = mx->priority}, mx->host);
    ares_free_data(all);
    return status;
}

static int read_srv(sley_dns_answer *answer, const unsigned char *reply, int size)
{
    struct ares_srv_reply *all = NULL;
    int status = ares_parse_srv_reply(reply, size, &all);
    for (struct ares_srv_reply *srv = all; status == ARES_SUCCESS && srv; srv = srv->next) {
        sley_dns_record record = {
            .priority = srv->priority, .weight = srv->weight, .port = srv->port};
        status = add(answer, record, srv->host);
    }
    ares_free_data(all);
    return status;
}

static int read_txt(sley_dns_answer *answer, const unsigned char *reply, int size)
{
    struct ares_txt_ext *all = NULL;
    int status = ares_parse_txt_reply_ext(reply, size, &all);
    for (struct ares_txt_ext *part = all; status == ARES_SUCCESS && part; part = part->next) {
        if (part->record_start || answer->count == 0)
            status = add(answer, (sley_dns_record){0}, "");
        if (status == ARES_SUCCESS)
            status = add_text(&answer->records[answer->count - 1], part->txt, part->length);
    }
    ares_free_data(all);
    return status;
}

static int read_reply(sley__dns_query *q, const unsigned char *reply, int size)
{
    switch (q->type) {
    case SLEY_DNS_PTR:
        return read_ptr(q->answer, reply, size);
    case SLEY_DNS_MX:
        return read_mx(q->answer, reply, size);
    case SLEY_DNS_SRV:
        return read_srv(q->answer, reply, size);
    case SLEY_DNS_TXT:
        return read_txt(q->answer, reply, size);
    default:
        return read_addresses(q, reply, size);
    }
}

/* ---- Results ---- */

static int by_priority(const void *a, const void *b)
{
    return ((const sley_dns_record *)a)->priority - ((const sley_dns_record *)b)->priority;
}

static int conclude(sley__dns_query *q, int status)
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
        return sley__dns_fail(q, -ETIMEDOUT, "no server had answered in time");
    case ARES_ECONNREFUSED:
    case ARES_EREFUSED:
    case ARES_ESERVFAIL:
    case ARES_ENOTIMP:
        return sley__dns_fail(q, -ECONNREFUSED, "every server is down, or refused, or failed");
    case ARES_EBADNAME:
        return sley__dns_fail(q, -EINVAL, "the name is too long, or has an empty or long label");
    case ARES_EBADRESP:
    case ARES_EFORMERR:
        return sley__dns_fail(q, -EPROTO, ares_strerror(status));
    default:
        return sley__dns_fail(q, status == ARES_ENOMEM ? -ENOMEM : -EIO, ares_strerror(status));
    }
}

int sley__dns_answer(sley__dns_query *q, int status, const unsigned char *reply, int size)
{
    if (status != ARES_SUCCESS)
        return conclude(q, status);
    status = read_reply(q, reply, size);
    /* Here a bad name is one of the reply's, not the user's. */
    return conclude(q, status == ARES_EBADNAME ? ARES_EBADRESP : status);
}

int sley__dns_answer_literal(sley__dns_query *q, const void *address)
{
    return conclude(q, add_address(q, address, 0));
}
