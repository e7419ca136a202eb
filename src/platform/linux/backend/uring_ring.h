/* One io_uring: setting it up, entering the kernel, and keeping it for the thread's next loop. */
#ifndef SLEY_PLATFORM_LINUX_BACKEND_URING_RING_H
#define SLEY_PLATFORM_LINUX_BACKEND_URING_RING_H

#include "platform/linux/backend/uring_buffers.h"

#include <sley/base.h>

#include <stdbool.h>

/* Closed when zeroed. */
typedef struct sley__ring {
    struct io_uring queues;
    sley__ring_buffers buffers;
    bool registered; /* The thread knows it by an index, and it has no descriptor. */
    unsigned wait_flags;
} sley__ring;

/* Returns 0 or a negative errno. Either way, the close must follow. */
int sley__ring_open(sley__ring *r);

/* `idle` says that the kernel holds no request, completion or buffer of it. */
void sley__ring_close(sley__ring *r, bool idle);

/* Has the kernel signal the eventfd `fd` whenever it has work for the thread, or with -1 no longer.
 * Returns 0 or a negative errno. */
int sley__ring_set_eventfd(sley__ring *r, int fd);

/* Submits all that is queued. */
void sley__ring_enter(sley__ring *r, unsigned flags, unsigned wait_for,
                      struct __kernel_timespec *timeout);

/* Submits, and sleeps until a completion or `deadline`. */
void sley__ring_sleep(sley__ring *r, sley_ns deadline);

/* Submits, and has the kernel do some of its deferred work and post what did not fit the queue. */
static inline void sley__ring_collect(sley__ring *r)
{
    sley__ring_enter(r, IORING_ENTER_GETEVENTS, 0, NULL);
}

static inline bool sley__ring_has_flag(const sley__ring *r, unsigned flags)
{
    return (IO_URING_READ_ONCE(*r->queues.sq.kflags) & flags) != 0;
}

static inline struct io_uring_sqe *sley__ring_next(sley__ring *r)
{
    if (io_uring_sq_space_left(&r->queues) == 0)
        sley__ring_enter(r, 0, 0, NULL);
    return io_uring_get_sqe(&r->queues);
}

#endif
