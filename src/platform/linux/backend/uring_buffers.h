/* The buffers that an io_uring picks from when it receives. */
#ifndef SLEY_PLATFORM_LINUX_BACKEND_URING_BUFFERS_H
#define SLEY_PLATFORM_LINUX_BACKEND_URING_BUFFERS_H

#include "platform/linux/backend/uring_ring.h"

/* Closed when zeroed. */
typedef struct sley__ring_buffers {
    struct io_uring_buf_ring *free; /* The buffers follow it in the same mapping. */
    uint16_t mark;                  /* Its tail at the last reordering. */
} sley__ring_buffers;

/* Provides them as group 0. Gives 0 or a negative errno; the close is due either way. */
int sley__ring_buffers_open(sley__ring_buffers *b, sley__ring *ring);
void sley__ring_buffers_close(sley__ring_buffers *b);

char *sley__ring_buffers_at(const sley__ring_buffers *b, unsigned id);
void sley__ring_buffers_provide(sley__ring_buffers *b, unsigned id);

/* Has those that were provided since the last call handed out first. The kernel has none out. */
void sley__ring_buffers_reorder(sley__ring_buffers *b);

#endif
