/* The op of a query. */
#include "query.h"

#include "../../text.h"

#include <stdio.h>
#include <stdlib.h>

#define DEFAULT_TIMEOUT SLEY_S(5)

static void use_reverse_name(sley__dns_query *q, int family, const uint8_t *bytes)
{
    char *at = q->reverse_name, *end = at + sizeof q->reverse_name;
    for (size_t i = family == AF_INET ? 4 : 16; i-- > 0;) {
        unsigned byte = bytes[i];
        at += family == AF_INET ? snprintf(at, (size_t)(end - at), "%u.", byte)
                                : snprintf(at, (size_t)(end - at), "%x.%x.", byte & 15, byte >> 4);
    }
    (void)snprintf(at, (size_t)(end - at), "%s.arpa", family == AF_INET ? "in-addr" : "ip6");
    q->name = q->reverse_name;
}

/* Answers write a byte that cannot be printed as \DDD, which c-ares 1.18 does not read back. It and
 * later releases all take the byte itself, so this puts that in its place. */
static void decode_numeric_escapes(char *name)
{
    char *out = name;
    for (const char *in = name; *in;) {
        bool numeric = in[0] == '\\' && strspn(in + 1, "0123456789") >= 3;
        int byte = numeric ? (in[1] - '0') * 100 + (in[2] - '0') * 10 + (in[3] - '0') : 0;
        if (byte > 0 && byte <= UINT8_MAX) {
            if (byte == '.' || byte == '\\')
                *out++ = '\\';
            *out++ = (char)byte;
            in += strlen("\\DDD");
        } else {
            if (in[0] == '\\' && in[1])
                *out++ = *in++;
            *out++ = *in++;
        }
    }
    *out = '\0';
}

static bool is_known(sley_dns_type type)
{
    return type == SLEY_DNS_A || type == SLEY_DNS_AAAA || type == SLEY_DNS_PTR ||
           type == SLEY_DNS_MX || type == SLEY_DNS_TXT || type == SLEY_DNS_SRV;
}

/* Gives the op's result, or what `ask` gives if a server is needed. */
static int begin(sley__dns_query *q, int (*ask)(sley__dns_query *q))
{
    if (!q->answer) {
        sley_log("sley_dns_query needs a place for the answer");
        return -EINVAL;
    }
    if (!q->name || !q->name[0])
        return sley__dns_fail(q, -EINVAL, "the name is empty");
    if (!is_known(q->type))
        return sley__dns_fail(q, -EINVAL, "the type is not A, AAAA, MX, PTR, SRV or TXT");
    if (q->options.timeout < 0)
        return sley__dns_fail(q, -EINVAL, "the timeout is negative");
    const uint64_t *reserved = q->options.reserved;
    if (reserved[0] | reserved[1] | reserved[2] | reserved[3])
        return sley__dns_fail(q, -EINVAL, "the reserved words of the options are not zero");
    struct in6_addr address;
    int family = sley__dns_parse_literal(q->name, &address);
    if (family == AF_UNSPEC)
        return ask(q);
    if (q->type == (family == AF_INET ? SLEY_DNS_A : SLEY_DNS_AAAA))
        return sley__dns_answer_literal(q, &address);
    if (q->type != SLEY_DNS_PTR)
        return sley__dns_fail(q, -ENODATA, "an address has no record of that type");
    use_reverse_name(q, family, address.s6_addr);
    return ask(q);
}

static void start(sley_op *op)
{
    sley__dns_query *q = sley_op_state(op);
    if (sley_sim_offline())
        sley_log("a DNS query cannot be simulated on a real thread: it would use the network");
    int result = sley_sim_offline() ? sley__dns_fail(q, -ENOTSUP, "c-ares cannot be simulated")
                                    : begin(q, sley__dns_enqueue);
    if (result != 0)
        sley_op_complete(op, result);
}

static void cancel(sley_op *op)
{
    sley__dns_query *q = sley_op_state(op);
    sley__dns_withdraw(q);
    sley_dns_answer_free(q->answer);
    sley_op_complete(op, sley__dns_fail(q, -ECANCELED, SLEY__DNS_NO_ANSWER));
}

static ssize_t run_simulated(void *q) { return begin(q, sley__dns_ask_simulated); }

/* Makes an op with `size` bytes for its query. On the simulation it is a task. */
static sley_op *op_new(sley__dns_query **q, size_t size)
{
    static const sley_op_class cls = {.name = "dns_query", .start = start, .cancel = cancel};
    if (!sley_sim_seed()) {
        sley_op *op = sley_op_new(&cls, size);
        *q = sley_op_state(op);
        return op;
    }
    *q = malloc(size);
    return *q ? sley_finally(sley_named(cls.name, sley_task(run_simulated, *q)), free, *q) : NULL;
}

sley_op *sley_dns_query(const char *name, sley_dns_type type, sley_dns_answer *answer,
                        const sley_dns_options *options)
{
    if (answer)
        *answer = (sley_dns_answer){.why = ""};
    const char *servers = options ? options->servers : NULL;
    sley__dns_query *q;
    sley_op *op = op_new(&q, sizeof *q + sley__text_room(name) + sley__text_room(servers));
    if (!op)
        return NULL;
    *q = (sley__dns_query){.op = op, .type = type, .answer = answer};
    if (options)
        q->options = *options;
    char *room = (char *)(q + 1);
    q->name = sley__text_keep(&room, name);
    if (name)
        decode_numeric_escapes((char *)(q + 1));
    q->options.servers = sley__text_keep(&room, servers);
    if (q->options.timeout == 0)
        q->options.timeout = DEFAULT_TIMEOUT;
    /* sley's own limit, since some releases of c-ares lose a query whose id collides. */
    return sley_timeout(q->options.timeout, op);
}
