/* io_uring set-up shared by the load generators and raw_uring.c: one ring and its receive buffers.
 */
#ifndef RING_H
#define RING_H

#include "bench.h"

#include <liburing.h>
#include <sys/mman.h>

enum { MAX_CONNECTIONS = 1024, SLOTS = 2048, SLOT_SIZE = 1024 + 64 };

static struct io_uring ring;
static struct io_uring_buf_ring *free_slots;
static _Alignas(64) char slots[SLOTS][SLOT_SIZE];

static inline void release_slot(unsigned slot)
{
    io_uring_buf_ring_add(free_slots, slots[slot], SLOT_SIZE, (uint16_t)slot, SLOTS - 1, 0);
    io_uring_buf_ring_advance(free_slots, 1);
}

static inline void ring_init(void)
{
    unsigned flags = IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN;
    CHECK(io_uring_queue_init(4096, &ring, flags) == 0);
    CHECK(io_uring_register_ring_fd(&ring) == 1);
    CHECK(io_uring_register_files_sparse(&ring, MAX_CONNECTIONS) == 0);
    struct io_uring_buf_reg group = {.ring_entries = SLOTS};
    free_slots = mmap(NULL, SLOTS * sizeof(struct io_uring_buf), PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    group.ring_addr = (uintptr_t)free_slots;
    CHECK(free_slots != MAP_FAILED && io_uring_register_buf_ring(&ring, &group, 0) == 0);
    for (unsigned slot = 0; slot < SLOTS; slot++)
        release_slot(slot);
}

static inline struct io_uring_sqe *next_sqe(void)
{
    struct io_uring_sqe *sqe = io_uring_get_sqe(&ring);
    CHECK(sqe);
    return sqe;
}

/* Starts a multishot receive on a registered socket. */
static inline void receive(int file, uint64_t tag)
{
    struct io_uring_sqe *sqe = next_sqe();
    io_uring_prep_recv_multishot(sqe, file, NULL, 0, 0);
    sqe->flags = IOSQE_FIXED_FILE | IOSQE_BUFFER_SELECT;
    sqe->buf_group = 0;
    sqe->user_data = tag;
}

#endif
