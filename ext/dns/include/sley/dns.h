/* DNS queries, on c-ares. */
#ifndef SLEY_DNS_H
#define SLEY_DNS_H

#include <sley/sley.h>

SLEY_BEGIN_DECLS

/** The types of record that can be asked for, by their numbers in DNS. */
typedef enum sley_dns_type {
    SLEY_DNS_A = 1,
    SLEY_DNS_PTR = 12,
    SLEY_DNS_MX = 15,
    SLEY_DNS_TXT = 16,
    SLEY_DNS_AAAA = 28,
    SLEY_DNS_SRV = 33,
} sley_dns_type;

/** Members that its type does not have are zero. */
typedef struct sley_dns_record {
    /** A, AAAA: the address. MX, SRV, PTR: the host. TXT: its strings joined, which may hold zero
     * bytes. A zero byte follows. */
    char *text;
    size_t size;       /**< Of `text`. */
    sley_addr addr;    /**< A, AAAA; with port 0. */
    sley_ns ttl;       /**< A, AAAA. */
    uint16_t priority; /**< MX, SRV. */
    uint16_t weight;   /**< SRV. */
    uint16_t port;     /**< SRV. */
} sley_dns_record;

/** What a query has found. */
typedef struct sley_dns_answer {
    /** MX and SRV come lowest priority first; otherwise the order is the server's. */
    sley_dns_record *records;
    size_t count;    /**< Of `records`. */
    const char *why; /**< A failure in words, or "". It is never freed. */
    bool sent;       /**< False: no server was asked. */
    uint64_t reserved[4];
} sley_dns_answer;

/** Where a query goes, and for how long. */
typedef struct sley_dns_options {
    /** Up to 8 to try in order, such as "10.0.0.1, [::1]:5353"; those of /etc/resolv.conf by
     * default. */
    const char *servers;
    /** For the whole query, which is repeated meanwhile; 5 s by default. */
    sley_ns timeout;
    uint64_t reserved[4];
} sley_dns_options;

/** Describes a query for exactly `name`: there is no search list and no /etc/hosts. For A and AAAA
 * a literal address is its own answer, and for PTR it stands for its reverse name. `*answer` is
 * emptied by this call.
 *
 * Yields:  the number of records, 1 or more. -SLEY_ENONAME: there is no such name.
 *          -ENODATA: it has no record of the type. -ETIMEDOUT. -ECONNREFUSED: every server is down,
 *          refused or failed. -EPROTO: a malformed answer. Or another negative errno.
 * Cancel:  yields -ECANCELED.
 * Borrows: `answer` until the op ends. The name and the options are copied. */
SLEY_API SLEY_USE sley_op *sley_dns_query(const char *name, sley_dns_type type,
                                          sley_dns_answer *answer, const sley_dns_options *options);

/** Frees the records, of which a failure leaves none. NULL is ignored.
 *
 * Thread:  any. */
SLEY_API void sley_dns_answer_free(sley_dns_answer *answer);

/* ---- On the simulation, where c-ares sends nothing and a test answers every query ---- */

/** The records that the test gives for one query. It is valid until the function returns. */
typedef struct sley_dns_sim_reply sley_dns_sim_reply;

/** Stands in for all servers. Each query gets a task that calls it, and that goes on if the query
 * is given up. It may await, which is how a test adds a delay.
 *
 * Returns: 0 or more, and the query gets the records that were added, or -ENODATA if none was; or a
 *          negative errno for the query, such as -SLEY_ENONAME. */
typedef ssize_t sley_dns_sim_fn(const char *name, sley_dns_type type, sley_dns_sim_reply *reply,
                                void *arg);

/** Describes answering the queries of all the simulation's loops, until it is cancelled. Before it
 * has started a query gives -ENOTSUP, and after it has ended -ECONNREFUSED.
 *
 * Yields:  only a failure: -ENOMEM; or, logged, -EINVAL, -ENOTSUP outside a simulation, and -EBUSY
 *          if another is running.
 * Cancel:  cancels the calls of `fn`, and yields -ECANCELED once they have returned.
 * Borrows: `arg` until the op ends. */
SLEY_API SLEY_USE sley_op *sley_dns_sim_serve(sley_dns_sim_fn *fn, void *arg);

/** Adds a copy of a record of the query's type. An address is read from `text`, not from `addr`.
 * `size` counts only for TXT, and 0 means the length of `text`.
 *
 * Returns: 0; -ENOMEM; or -EINVAL, logged. */
SLEY_API int sley_dns_sim_add(sley_dns_sim_reply *reply, const sley_dns_record *record);

SLEY_END_DECLS

#endif
