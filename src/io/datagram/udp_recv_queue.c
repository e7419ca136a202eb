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
    sley__local_ip local;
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

static int append(sley__recv_queue *recv_queue, const sley__datagram batch[], int count)
{
    size_t needed = recv_queue->used;
    for (int i = 0; i < count; i++)
        needed += entry_size(&batch[i]);
    if (needed > recv_queue->capacity) {
        char *bytes = realloc(recv_queue->bytes, 2 * needed);
        if (!bytes)
            return -ENOMEM;
        recv_queue->bytes = bytes;
        recv_queue->capacity = 2 * needed;
    }
    for (int i = 0; i < count; i++)
        recv_queue->used += put((entry *)(recv_queue->bytes + recv_queue->used), &batch[i]);
    return 0;
}

int sley__recv_queue_fill(sley__recv_queue *recv_queue, int fd, bool is_unix, sley__datagram *lone)
{
    assert(sley__recv_queue_empty(recv_queue));
    if (recv_queue->capacity > 4 * BYTE_MARK && recv_queue->used < BYTE_MARK)
        sley__recv_queue_free(recv_queue); /* A burst of large datagrams is over. */
    recv_queue->taken = recv_queue->used = 0;
    recv_queue->drained = false;
    if (!recv_queue->scratch)
        recv_queue->scratch = sley__udp_scratch_ref(sley__tls.loop);
    if (!recv_queue->scratch)
        return -ENOMEM;

    int error = 0, most = is_unix ? 1 : SLEY__UDP_BATCH;
    for (int n = 0;
         n < COUNT_MARK && recv_queue->used < BYTE_MARK && !recv_queue->drained && !error;
         n += most) {
        sley__datagram batch[SLEY__UDP_BATCH];
        int count = is_unix
                        ? sley__datagram_calls()->receive_unix(fd, recv_queue->scratch->room, batch)
                        : sley__datagram_calls()->receive(fd, recv_queue->scratch->room, batch);
        if (count < 0 && count != -EAGAIN)
            return count;
        recv_queue->drained = count < most;
        if (lone && n == 0 && count == 1 && recv_queue->drained && !batch[0].segment) {
            *lone = batch[0];
            return 1;
        }
        error = append(recv_queue, batch, count);
    }
    return error;
}

sley__datagram sley__recv_queue_oldest(const sley__recv_queue *recv_queue)
{
    assert(!sley__recv_queue_empty(recv_queue));
    const entry *e = (const entry *)(recv_queue->bytes + recv_queue->taken);
    return (sley__datagram){.from = e->rest,
                            .from_length = e->from_length,
                            .local = e->local,
                            .data = e->rest + e->at,
                            .size = least(e->segment, e->size)};
}

void sley__recv_queue_remove(sley__recv_queue *recv_queue)
{
    entry *e = (entry *)(recv_queue->bytes + recv_queue->taken);
    size_t size = least(e->segment, e->size);
    e->at += (uint32_t)aligned(size);
    e->size -= (uint32_t)size;
    if (e->size == 0)
        recv_queue->taken += sizeof *e + e->at;
}

void sley__recv_queue_leave_thread(sley__recv_queue *recv_queue)
{
    if (recv_queue->scratch)
        sley__udp_scratch_unref(sley__tls.loop);
    recv_queue->scratch = NULL;
    recv_queue->drained = false;
}

void sley__recv_queue_free(sley__recv_queue *recv_queue)
{
    free(recv_queue->bytes);
    *recv_queue = (sley__recv_queue){.scratch = recv_queue->scratch};
}
