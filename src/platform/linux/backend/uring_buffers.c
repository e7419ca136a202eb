/* The buffers that an io_uring picks from when it receives. */
#include "platform/linux/backend/uring_buffers.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    GROUP_BUFFERS = 12,
    LIST_ENTRIES = 16, /* The kernel wants a power of two. */
    BUFFERS = SLEY__BUFFER_GROUPS * GROUP_BUFFERS,
    BUFFER_SIZE = 16 * 1024,
    BUFFER_STRIDE = BUFFER_SIZE + 64, /* So that the buffers begin in different cache sets. */
    ALL_BUFFERS_SIZE = BUFFERS * BUFFER_STRIDE,
};

static size_t lists_size(const sley__ring_buffers *b) { return SLEY__BUFFER_GROUPS * b->page_size; }

static struct io_uring_buf_ring *free_list(const sley__ring_buffers *b, unsigned group)
{
    return (void *)(b->mapping + group * b->page_size);
}

char *sley__ring_buffers_at(const sley__ring_buffers *b, unsigned id)
{
    return b->mapping + lists_size(b) + (size_t)id * BUFFER_STRIDE;
}

void sley__ring_buffers_provide(sley__ring_buffers *b, unsigned id)
{
    struct io_uring_buf_ring *list = free_list(b, id % SLEY__BUFFER_GROUPS);
    io_uring_buf_ring_add(list, sley__ring_buffers_at(b, id), BUFFER_SIZE, (unsigned short)id,
                          LIST_ENTRIES - 1, 0);
    io_uring_buf_ring_advance(list, 1);
}

void sley__ring_buffers_trim(sley__ring_buffers *b)
{
    (void)madvise(sley__ring_buffers_at(b, 0), ALL_BUFFERS_SIZE, MADV_DONTNEED);
}

int sley__ring_buffers_open(sley__ring_buffers *b, struct io_uring *ring)
{
    b->page_size = (size_t)sysconf(_SC_PAGESIZE);
    size_t size = lists_size(b) + ALL_BUFFERS_SIZE;
    void *mapping = mmap(NULL, size, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapping == MAP_FAILED)
        return -errno;
    (void)madvise(mapping, size, MADV_NOHUGEPAGE);
    (void)madvise(mapping, size, MADV_DONTFORK);
    b->mapping = mapping;
    for (unsigned id = 0; id < BUFFERS; id++)
        sley__ring_buffers_provide(b, id);
    int status = 0;
    for (unsigned group = 0; group < SLEY__BUFFER_GROUPS && status == 0; group++) {
        struct io_uring_buf_reg list = {.ring_addr = (uintptr_t)free_list(b, group),
                                        .ring_entries = LIST_ENTRIES,
                                        .bgid = (uint16_t)group};
        status = io_uring_register_buf_ring(ring, &list, 0);
    }
    return status;
}

void sley__ring_buffers_close(sley__ring_buffers *b)
{
    if (b->mapping)
        munmap(b->mapping, lists_size(b) + ALL_BUFFERS_SIZE);
}
