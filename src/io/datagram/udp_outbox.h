/* Holds a UDP socket's unsent datagrams, joined into as few sends as keep their order. */
#ifndef SLEY_IO_DATAGRAM_UDP_OUTBOX_H
#define SLEY_IO_DATAGRAM_UDP_OUTBOX_H

#include "platform/io/datagram.h"

enum { SLEY__OUTBOX_BUCKETS = 256 };

/* Memory that grows by moving. There is none when it is zeroed. */
typedef struct sley__outbox_memory {
    void *at;
    size_t capacity;
} sley__outbox_memory;

/* Empty when zeroed. Addresses are compared byte for byte, so their unused bytes must be zero. */
typedef struct sley__outbox {
    sley__outbox_memory runs; /* In sending order. The first `sent` of the `count` are done with. */
    uint32_t sent, count;
    sley__outbox_memory bytes;
    uint32_t used;
    uint16_t newest[SLEY__OUTBOX_BUCKETS]; /* Finds each destination's last run. */
    bool can_segment;
    sley__ip_addr peer; /* Zero unless the socket is connected. */
} sley__outbox;

/* What went wrong in sley__outbox_send(). Each error is the first of its kind, or 0. */
typedef struct sley__outbox_report {
    int icmp_error;
    int failure; /* The kernel refused a datagram, which was dropped. */
    sley__ip_addr failed_to;
    size_t failures;
} sley__outbox_report;

static inline bool sley__outbox_empty(const sley__outbox *outbox) { return outbox->count == 0; }

/* Once full, an outbox stays so until all of it has been sent. */
bool sley__outbox_full(const sley__outbox *outbox);

/* Copies a datagram of `size` bytes into an outbox that is not full. It is to leave from `local`,
 * unless that is zero or cannot be used. Returns 0 or -ENOMEM. */
int sley__outbox_add(sley__outbox *outbox, const sley__ip_addr *to, const sley__local_ip *local,
                     const struct iovec parts[], size_t size);

/* Sends until the outbox is empty or the socket has no room. */
sley__outbox_report sley__outbox_send(sley__outbox *outbox, int fd);

/* Tries to send a datagram without copying it, while the outbox is empty. If that fails, the caller
 * adds the datagram, and the next send meets the same failure. Only an ICMP error would not come
 * again, so it is stored in `*icmp_error`. */
bool sley__outbox_bypass(const sley__outbox *outbox, int fd, const sley__ip_addr *to,
                         const sley__local_ip *local, struct iovec datagram, int *icmp_error);

/* Drops what is left, and gives how many datagrams that was. */
size_t sley__outbox_free(sley__outbox *outbox);

#endif
