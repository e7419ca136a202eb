/* DNS queries, on c-ares. */
#ifndef SLEY_DNS_H
#define SLEY_DNS_H

#include <sley/addr.h>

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

SLEY_END_DECLS

#endif
