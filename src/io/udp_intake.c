/* Holds the datagrams that a UDP socket has taken from the kernel and not yet handed out.
 *
 * They land in the thread's room for the largest ones, and are packed from there, so that a socket
 * costs what it holds. */
#include "io/udp_intake.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    BATCHES = 4,            /* In one fill. The more a tick handles, the more replies can join. */
    BYTE_MARK = 256 * 1024, /* A fill ends with the batch that passes it. */
};

typedef struct entry {
    sley__ip_addr from;
    uint32_t size;
    uint64_t data[];
} entry;

static size_t entry_size(size_t size)
{
    return sizeof(entry) + ((size + _Alignof(entry) - 1) & ~(_Alignof(entry) - 1));
}

static int append(sley__intake *intake, const sley__datagram batch[], int count)
{
    size_t needed = intake->used;
    for (int i = 0; i < count; i++)
        needed += entry_size(batch[i].size);
    if (needed > intake->capacity) {
        char *bytes = realloc(intake->bytes, 2 * needed);
        if (!bytes)
            return -ENOMEM;
        intake->bytes = bytes;
        intake->capacity = 2 * needed;
    }
    for (int i = 0; i < count; i++) {
        entry *e = (entry *)(intake->bytes + intake->used);
        e->from = *batch[i].from;
        e->size = (uint32_t)batch[i].size;
        memcpy(e->data, batch[i].data, batch[i].size);
        intake->used += entry_size(batch[i].size);
    }
    return 0;
}

int sley__intake_fill(sley__intake *intake, int fd)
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

    int error = 0;
    for (int i = 0; i < BATCHES && intake->used < BYTE_MARK && !intake->drained && !error; i++) {
        sley__datagram batch[SLEY__UDP_BATCH];
        int count = sley__udp_receive(fd, intake->landing, batch);
        if (count < 0 && count != -EAGAIN)
            return count;
        intake->drained = count < SLEY__UDP_BATCH;
        error = append(intake, batch, count);
    }
    return error;
}

sley__datagram sley__intake_oldest(const sley__intake *intake)
{
    assert(!sley__intake_empty(intake));
    const entry *e = (const entry *)(intake->bytes + intake->taken);
    return (sley__datagram){&e->from, e->data, e->size};
}

void sley__intake_remove(sley__intake *intake)
{
    intake->taken += entry_size(sley__intake_oldest(intake).size);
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
