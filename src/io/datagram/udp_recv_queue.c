/* Holds the datagrams that a UDP socket has taken from the kernel and not yet handed out.
 *
 * They land in the thread's room for the largest ones, and are packed from there, so that a socket
 * costs what it holds. */
#include "io/datagram/udp_recv_queue.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    COUNT_MARK = 256,       /* In one fill. The more a tick handles, the more replies can join. */
    BYTE_MARK = 256 * 1024, /* A fill ends with the batch that passes it. */
};

/* One datagram, or what is left of several that arrived joined. The sender's address follows, and
 * then each datagram, all of them aligned. */
typedef struct entry {
    struct in6_addr local;
    uint32_t from_length;
    uint32_t size, segment;
    uint32_t at; /* Of the next datagram, in `rest`. */
    _Alignas(uint64_t) char rest[];
} entry;

static size_t aligned(size_t size) { return (size + _Alignof(entry) - 1) & ~(_Alignof(entry) - 1); }

static size_t least(size_t a, size_t b) { return a < b ? a : b; }

/* An upper bound. */
static size_t entry_size(const sley__datagram *d)
{
    size_t padding = d->segment ? d->size / d->segment * _Alignof(entry) : 0;
    return sizeof(entry) + aligned(d->from_length) + aligned(d->size) + padding;
}

/* Gives how much room it took. */
static size_t put(entry *e, const sley__datagram *d)
{
    size_t at = aligned(d->from_length), segment = d->segment ? d->segment : d->size;
    *e = (entry){d->local, d->from_length, (uint32_t)d->size, (uint32_t)segment, (uint32_t)at};
    memcpy(e->rest, d->from, d->from_length);
    for (size_t done = 0, size; done < d->size; done += size, at += aligned(size)) {
        size = least(segment, d->size - done);
        memcpy(e->rest + at, (const char *)d->data + done, size);
    }
    return sizeof *e + at;
}

static int append(sley__intake *intake, const sley__datagram batch[], int count)
{
    size_t needed = intake->used;
    for (int i = 0; i < count; i++)
        needed += entry_size(&batch[i]);
    if (needed > intake->capacity) {
        char *bytes = realloc(intake->bytes, 2 * needed);
        if (!bytes)
            return -ENOMEM;
        intake->bytes = bytes;
        intake->capacity = 2 * needed;
    }
    for (int i = 0; i < count; i++)
        intake->used += put((entry *)(intake->bytes + intake->used), &batch[i]);
    return 0;
}

int sley__intake_fill(sley__intake *intake, int fd, bool is_unix, sley__datagram *lone)
{
    assert(sley__intake_empty(intake));
    if (intake->capacity > 4 * BYTE_MARK && intake->used < BYTE_MARK)
        sley__intake_free(intake); /* A burst of large datagrams is over. */
    intake->taken = intake->used = 0;
    intake->drained = false;
    if (!intake->landing)
        intake->landing = sley__landing_hold();
    if (!intake->landing)
        return -ENOMEM;

    int error = 0, most = is_unix ? 1 : SLEY__UDP_BATCH;
    for (int n = 0; n < COUNT_MARK && intake->used < BYTE_MARK && !intake->drained && !error;
         n += most) {
        sley__datagram batch[SLEY__UDP_BATCH];
        int count = is_unix ? sley__unix_receive(fd, intake->landing, batch)
                            : sley__udp_receive(fd, intake->landing, batch);
        if (count < 0 && count != -EAGAIN)
            return count;
        intake->drained = count < most;
        if (lone && n == 0 && count == 1 && intake->drained && !batch[0].segment) {
            *lone = batch[0];
            return 1;
        }
        error = append(intake, batch, count);
    }
    return error;
}

sley__datagram sley__intake_oldest(const sley__intake *intake)
{
    assert(!sley__intake_empty(intake));
    const entry *e = (const entry *)(intake->bytes + intake->taken);
    return (sley__datagram){.from = e->rest,
                            .from_length = e->from_length,
                            .local = e->local,
                            .data = e->rest + e->at,
                            .size = least(e->segment, e->size)};
}

void sley__intake_remove(sley__intake *intake)
{
    entry *e = (entry *)(intake->bytes + intake->taken);
    size_t size = least(e->segment, e->size);
    e->at += (uint32_t)aligned(size);
    e->size -= (uint32_t)size;
    if (e->size == 0)
        intake->taken += sizeof *e + e->at;
}

void sley__intake_leave_thread(sley__intake *intake)
{
    if (intake->landing)
        sley__landing_release(intake->landing);
    intake->landing = NULL;
    intake->drained = false;
}

void sley__intake_free(sley__intake *intake)
{
    free(intake->bytes);
    *intake = (sley__intake){.landing = intake->landing};
}
