/* The buffers that an io_uring picks from when it receives. */
#include "platform/linux/backend/uring_buffers.h"

#include <errno.h>
#include <sys/mman.h>

enum {
    BUFFERS = 256,
    BUFFER_SIZE = 16 * 1024,
    BUFFER_STRIDE = BUFFER_SIZE + 64, /* So that the buffers begin in different cache sets. */
    BUFFER_RING_SIZE = BUFFERS * sizeof(struct io_uring_buf),
    MAPPING_SIZE = BUFFER_RING_SIZE + BUFFERS * BUFFER_STRIDE,
};

char *sley__ring_buffers_at(const sley__ring_buffers *b, unsigned id)
{
    return (char *)b->free + BUFFER_RING_SIZE + (size_t)id * BUFFER_STRIDE;
}

void sley__ring_buffers_provide(sley__ring_buffers *b, unsigned id)
{
    io_uring_buf_ring_add(b->free, sley__ring_buffers_at(b, id), BUFFER_SIZE, (unsigned short)id,
                          BUFFERS - 1, 0);
    io_uring_buf_ring_advance(b->free, 1);
}

static void swap_buffers(struct io_uring_buf *a, struct io_uring_buf *b)
{
    uint64_t address = a->addr;
    uint16_t id = a->bid;
    a->addr = b->addr;
    a->bid = b->bid;
    b->addr = address;
    b->bid = id;
}

/* The ring hands out its oldest buffer first, which would cycle through them all. This way few are
 * committed, and those stay cached. The kernel reads the ring only while this thread is in a call.
 */
void sley__ring_buffers_reorder(sley__ring_buffers *b)
{
    struct io_uring_buf *entries = b->free->bufs;
    unsigned front = b->free->tail;
    unsigned count = (uint16_t)(front - b->mark);
    b->mark = b->free->tail;
    if (count > BUFFERS / 2)
        return;
    for (unsigned i = 0; i < count; i++)
        swap_buffers(&entries[(front + i) % BUFFERS], &entries[(front - count + i) % BUFFERS]);
}

int sley__ring_buffers_open(sley__ring_buffers *b, sley__ring *ring)
{
    void *mapping = mmap(NULL, MAPPING_SIZE, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapping == MAP_FAILED)
        return -errno;
    (void)madvise(mapping, MAPPING_SIZE, MADV_NOHUGEPAGE);
    (void)madvise(mapping, MAPPING_SIZE, MADV_DONTFORK);
    b->free = mapping;
    for (unsigned id = 0; id < BUFFERS; id++)
        sley__ring_buffers_provide(b, id);
    b->mark = b->free->tail;
    struct io_uring_buf_reg where = {.ring_addr = (uintptr_t)mapping, .ring_entries = BUFFERS};
    return io_uring_register_buf_ring(&ring->queues, &where, 0);
}

void sley__ring_buffers_close(sley__ring_buffers *b)
{
    if (b->free)
        munmap(b->free, MAPPING_SIZE);
}
