/* Holds a UDP socket's unsent datagrams, joined into as few sends as keep their order.
 *
 * A datagram joins its destination's last run if it fits there, whatever was queued for others in
 * between, and otherwise starts a new run. Runs leave in the order in which they began, so each
 * destination's datagrams do too. */
#include "io/datagram/udp_outbox.h"

#include "memory/bulk.h"
#include "memory/record.h"
#include "platform/io/parts.h"

#include <assert.h>
#include <errno.h>
#include <string.h>

enum {
    MOST_BYTES = 512 * 1024,
    MOST_RUNS = 1024,
    GROWTH = 4,   /* A run that outgrows its room moves to room for this many times its size. */
    ATTEMPTS = 3, /* How often a send is tried if an ICMP error may have stopped it. */
    LEAST_MEMORY = 512,
    SMALL_MEMORY = 8 * 1024, /* More is bulk memory, which an empty outbox gives back. */
};

/* Datagrams for one destination, back to back. Only the last may be shorter than `segment`. */
typedef struct run {
    sley__ip_addr to;
    sley__local_ip local;
    uint32_t at; /* In `bytes`. */
    uint16_t size, room, segment;
    uint16_t next; /* In its hash bucket. A link is a run's index plus one; 0 ends a chain. */
    uint8_t joins_left;
    bool one_by_one;
} run;

static size_t least(size_t a, size_t b) { return a < b ? a : b; }

static run *run_at(const sley__outbox *outbox, size_t index)
{
    return (run *)outbox->runs.at + index;
}

static char *bytes_at(const sley__outbox *outbox, size_t offset)
{
    return (char *)outbox->bytes.at + offset;
}

static bool same_addr(const sley__ip_addr *a, const sley__ip_addr *b)
{
    uint64_t differing = 0;
    for (size_t i = 0; i < sizeof a->words / sizeof *a->words; i++)
        differing |= a->words[i] ^ b->words[i];
    return differing == 0;
}

static uint16_t *bucket_of(sley__outbox *outbox, const sley__ip_addr *to)
{
    uint64_t hash = (to->words[0] ^ to->words[1] ^ to->words[2]) * UINT64_C(0x9e3779b97f4a7c15);
    return &outbox->newest[hash >> 56];
}

/* Gives the link to the last run for `to`, or else the 0 that ends the chain of its bucket. */
static uint16_t *link_to_last(sley__outbox *outbox, const sley__ip_addr *to)
{
    uint16_t *link = bucket_of(outbox, to);
    while (*link && !same_addr(&run_at(outbox, *link - 1)->to, to))
        link = &run_at(outbox, *link - 1)->next;
    return link;
}

bool sley__outbox_full(const sley__outbox *outbox)
{
    return outbox->used >= MOST_BYTES || outbox->count == MOST_RUNS;
}

/* ---- Memory ---- */

static void release(sley__outbox_memory *memory)
{
    if (memory->capacity > SMALL_MEMORY)
        sley__bulk_free(memory->at, memory->capacity);
    else if (memory->at)
        sley__record_free(memory->at, memory->capacity);
    *memory = (sley__outbox_memory){0};
}

__attribute__((noinline)) static bool grow(sley__outbox_memory *memory, size_t used, size_t needed)
{
    size_t capacity = needed > SMALL_MEMORY ? SLEY__BULK_LEAST : LEAST_MEMORY;
    while (capacity < needed)
        capacity *= 4;
    void *at = capacity > SMALL_MEMORY ? sley__bulk_alloc(capacity) : sley__record_alloc(capacity);
    if (!at)
        return false;
    if (used > 0)
        memcpy(at, memory->at, used);
    release(memory);
    *memory = (sley__outbox_memory){at, capacity};
    return true;
}

/* Makes room for `more` bytes after the first `used`. Afterwards `memory->at` is never NULL. */
SLEY__INLINE bool reserve(sley__outbox_memory *memory, size_t used, size_t more)
{
    return used + more < memory->capacity || grow(memory, used, used + more + 1);
}

/* ---- Adding ---- */

/* Makes room in `r` for `size` bytes in all. */
static bool make_room(sley__outbox *outbox, run *r, size_t size)
{
    bool at_end = r->at + r->room == outbox->used;
    size_t room = at_end ? size : least(GROWTH * size, SLEY__UDP_MAX_IPV4);
    if (!reserve(&outbox->bytes, outbox->used, room))
        return false;
    if (!at_end) {
        memcpy(bytes_at(outbox, outbox->used), bytes_at(outbox, r->at), r->size);
        r->at = outbox->used;
    }
    r->room = (uint16_t)room;
    outbox->used = r->at + r->room;
    return true;
}

static bool can_join(const run *r, const sley__local_ip *local, size_t size)
{
    return r->joins_left > 0 && size > 0 && size <= r->segment &&
           r->size + size <= SLEY__UDP_MAX_IPV4 && memcmp(&r->local, local, sizeof *local) == 0;
}

/* The run that has room for the datagram at its end, or NULL without memory. */
SLEY__INLINE run *run_for(sley__outbox *outbox, const sley__ip_addr *to,
                          const sley__local_ip *local, size_t size)
{
    /* This comes first, because it may move the run that `link` points into. */
    if (!reserve(&outbox->runs, outbox->count * sizeof(run), sizeof(run)))
        return NULL;
    uint16_t *link = link_to_last(outbox, to);
    if (*link > outbox->sent && can_join(run_at(outbox, *link - 1), local, size)) {
        run *last = run_at(outbox, *link - 1);
        if (last->size + size > last->room && !make_room(outbox, last, last->size + size))
            return NULL;
        last->joins_left = size < last->segment ? 0 : last->joins_left - 1;
        return last;
    }
    if (!reserve(&outbox->bytes, outbox->used, size))
        return NULL;
    run *fresh = run_at(outbox, outbox->count++);
    *fresh = (run){.to = *to,
                   .local = *local,
                   .at = outbox->used,
                   .room = (uint16_t)size,
                   .segment = (uint16_t)size,
                   .next = *link ? run_at(outbox, *link - 1)->next : 0,
                   .joins_left = outbox->can_segment ? SLEY__UDP_MAX_SEGMENTS - 1 : 0};
    *link = (uint16_t)outbox->count;
    outbox->used += (uint32_t)size;
    return fresh;
}

int sley__outbox_add(sley__outbox *outbox, const sley__ip_addr *to, const sley__local_ip *local,
                     const struct iovec parts[], size_t size)
{
    assert(!sley__outbox_full(outbox) && size <= SLEY__UDP_MAX_IPV6);
    run *r = run_for(outbox, to, local, size);
    if (!r)
        return -ENOMEM;
    sley__parts_gather(bytes_at(outbox, r->at + r->size), parts, size);
    r->size = (uint16_t)(r->size + size);
    return 0;
}

/* ---- Sending ---- */

static uint16_t next_transmit_size(const run *r)
{
    return r->one_by_one && r->size > r->segment ? r->segment : r->size;
}

/* Naming no address lets the kernel use the connected socket's cached route. */
static sley__transmit addressed(const sley__outbox *outbox, const sley__ip_addr *to,
                                const sley__local_ip *local)
{
    return (sley__transmit){.to = same_addr(to, &outbox->peer) ? NULL : to,
                            .local = IN6_IS_ADDR_UNSPECIFIED(&local->ip) ? NULL : local};
}

/* Describes the next sends, and gives their number. */
static size_t next_transmits(const sley__outbox *outbox, sley__transmit transmits[SLEY__UDP_BATCH])
{
    size_t count = 0;
    for (uint32_t i = outbox->sent; i < outbox->count && count < SLEY__UDP_BATCH; i++) {
        const run *r = run_at(outbox, i);
        sley__transmit ends = addressed(outbox, &r->to, &r->local);
        size_t step = next_transmit_size(r);
        size_t done = 0;
        do {
            transmits[count++] =
                (sley__transmit){ends.to, ends.local, bytes_at(outbox, r->at + done),
                                 (uint16_t)least(step, r->size - done), r->segment};
            done += step;
        } while (done < r->size && count < SLEY__UDP_BATCH);
    }
    return count;
}

static void remove_transmit(sley__outbox *outbox)
{
    run *r = run_at(outbox, outbox->sent);
    uint16_t size = next_transmit_size(r);
    r->at += size;
    r->size -= size;
    r->room -= size;
    if (r->size == 0)
        outbox->sent++;
}

static bool may_be_icmp_error(int error)
{
    switch (-error) {
    case EACCES:
    case ECONNREFUSED:
    case EHOSTDOWN:
    case EHOSTUNREACH:
    case EMSGSIZE:
    case ENETUNREACH:
    case ENONET:
    case ENOPROTOOPT:
    case EOPNOTSUPP:
    case EPROTO:
        return true;
    default:
        return false;
    }
}

/* A socket that is connected, or has IP_RECVERR, fails a send with the ICMP error of an earlier
 * one, and then forgets that error. So an error that does not repeat came by ICMP. */
static int send_past_icmp_errors(int fd, const sley__transmit transmits[], size_t count,
                                 int *icmp_error)
{
    int first = sley__datagram_calls()->send(fd, transmits, count);
    if (first >= 0 || !may_be_icmp_error(first))
        return first;
    int result = first;
    for (int i = 1; i < ATTEMPTS && result < 0 && result != -EAGAIN; i++)
        result = sley__datagram_calls()->send(fd, transmits, count);
    if (result != first && !*icmp_error)
        *icmp_error = first;
    return result;
}

/* The kernel has refused the next transmit: tries a simpler form of it, or else drops it. */
static void on_refusal(sley__outbox *outbox, int error, sley__outbox_report *report)
{
    run *r = run_at(outbox, outbox->sent);
    if (next_transmit_size(r) > r->segment) {
        r->one_by_one = true; /* Some routes take the datagrams, but not as one transmit. */
        return;
    }
    if (!IN6_IS_ADDR_UNSPECIFIED(&r->local.ip) && error != -ENOMEM && error != -ENOBUFS) {
        r->local = (sley__local_ip){0}; /* The machine may have lost that address. */
        return;
    }
    if (report->failures++ == 0) {
        report->failure = error;
        report->failed_to = r->to;
    }
    remove_transmit(outbox);
}

sley__outbox_report sley__outbox_send(sley__outbox *outbox, int fd)
{
    sley__outbox_report report = {0};
    while (outbox->sent < outbox->count) {
        sley__transmit transmits[SLEY__UDP_BATCH];
        size_t count = next_transmits(outbox, transmits);
        int result = send_past_icmp_errors(fd, transmits, count, &report.icmp_error);
        if (result == -EAGAIN)
            return report;
        if (result < 0)
            on_refusal(outbox, result, &report);
        for (; result > 0; result--)
            remove_transmit(outbox);
    }
    memset(outbox->newest, 0, sizeof outbox->newest);
    outbox->sent = outbox->count = outbox->used = 0;
    if (outbox->runs.capacity > SMALL_MEMORY)
        release(&outbox->runs);
    if (outbox->bytes.capacity > SMALL_MEMORY)
        release(&outbox->bytes);
    return report;
}

bool sley__outbox_bypass(const sley__outbox *outbox, int fd, const sley__ip_addr *to,
                         const sley__local_ip *local, struct iovec datagram, int *icmp_error)
{
    assert(sley__outbox_empty(outbox));
    sley__transmit transmit = addressed(outbox, to, local);
    transmit.data = datagram.iov_base;
    transmit.size = transmit.segment = (uint16_t)datagram.iov_len;
    return send_past_icmp_errors(fd, &transmit, 1, icmp_error) > 0;
}

size_t sley__outbox_free(sley__outbox *outbox)
{
    size_t dropped = 0;
    for (uint32_t i = outbox->sent; i < outbox->count; i++) {
        const run *r = run_at(outbox, i);
        dropped += r->size ? (r->size - 1u) / r->segment + 1 : 1;
    }
    release(&outbox->runs);
    release(&outbox->bytes);
    *outbox = (sley__outbox){.can_segment = outbox->can_segment, .peer = outbox->peer};
    return dropped;
}
