/* One query, as the files of this library share it. */
#ifndef SLEY_DNS_QUERY_H
#define SLEY_DNS_QUERY_H

#include "platform.h"

#include <sley/dns.h>

enum { SLEY__DNS_CLASS_IN = 1 };
#define SLEY__DNS_NO_ANSWER "no server had answered in time"

/* The state of the query's op. Its strings follow it. */
typedef struct sley__dns_query {
    sley_op *op;
    const char *name;
    sley_dns_type type;
    sley_dns_answer *answer;
    sley_dns_options options;
    struct sley__dns_slot *slot;
    char reverse_name[sizeof "ip6.arpa" + 64];
} sley__dns_query;

/* ---- batch.c ---- */

/* 0, and the op is completed in a later tick; or a failure as from sley__dns_fail(). */
int sley__dns_enqueue(sley__dns_query *q);
/* The op is not completed after this. */
void sley__dns_withdraw(sley__dns_query *q);

/* ---- sim.c ---- */

/* In a task. Gives the op's result. */
int sley__dns_ask_simulated(sley__dns_query *q);

/* ---- answer.c. These fill in the answer, and give the op's result. ---- */

int sley__dns_fail(sley__dns_query *q, int error, const char *why);
/* From what c-ares gave to a query's callback. */
int sley__dns_answer(sley__dns_query *q, int status, const unsigned char *reply, int size);
int sley__dns_answer_literal(sley__dns_query *q, const void *address);
/* For the records that have been added, and a status of c-ares. */
int sley__dns_conclude(sley__dns_query *q, int status);

/* Adds a record as sley_dns_sim_add() describes it: 0, -ENOMEM or -EINVAL. */
int sley__dns_add(sley__dns_query *q, const sley_dns_record *given);

#endif
