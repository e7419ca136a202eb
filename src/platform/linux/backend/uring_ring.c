/* An io_uring's two queues: setting them up, and entering the kernel. */
#include "platform/linux/backend/uring_ring.h"

#include "base/compiler.h"
#include "platform/io/clock.h"
#include "platform/io/counters.h"
#include "platform/io/descriptor.h"

#include <sley/library.h>

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#if SLEY__TSAN
#include <sanitizer/tsan_interface.h>
#endif

/* From Linux 6.15, which older headers do not know. */
#ifndef IORING_FEAT_NO_IOWAIT
#define IORING_FEAT_NO_IOWAIT (1U << 17)
#define IORING_ENTER_NO_IOWAIT (1U << 7)
#endif

enum { SUBMISSIONS = 256, COMPLETIONS = 1024 };

/* liburing 2.3's own calls for this cannot pass every flag. */
void sley__ring_enter(sley__ring *r, unsigned flags, unsigned wait_for,
                      struct __kernel_timespec *timeout)
{
    struct io_uring_getevents_arg argument = {.ts = (uintptr_t)timeout};
    struct io_uring_sq *queue = &r->queues.sq;
    queue->sqe_head = queue->sqe_tail;
    io_uring_smp_store_release(queue->ktail, queue->sqe_tail);
    do {
        sley__tls.counters.calls++;
        int status = io_uring_enter2((unsigned)r->queues.ring_fd, io_uring_sq_ready(&r->queues),
                                     wait_for, flags | IORING_ENTER_EXT_ARG,
                                     (sigset_t *)(void *)&argument, sizeof argument);
        if (status < 0 && status != -ETIME && status != -EINTR && status != -EAGAIN &&
            status != -EBUSY && status != -ENOMEM) {
            sley_log("io_uring failed (%s): was its descriptor closed?", strerror(-status));
            abort();
        }
        wait_for = 0;
    } while (io_uring_sq_ready(&r->queues) != 0); /* The kernel was short of memory. */
}

void sley__ring_sleep(sley__ring *r, sley_ns deadline)
{
    if (deadline == SLEY_FOREVER) {
        sley__ring_enter(r, r->wait_flags, 1, NULL);
        return;
    }
    sley_ns left = deadline - sley__clock_steady();
    struct __kernel_timespec timeout = {left / SLEY_S(1), left % SLEY_S(1)};
    if (left > 0)
        sley__ring_enter(r, r->wait_flags, 1, &timeout);
    else
        sley__ring_collect(r);
}

/* liburing maps rings by raw system calls, so ThreadSanitizer does not see that a new ring at the
 * address of another thread's closed one is other memory. This tells it the kernel's order. */
static void note_ring_mapping(void)
{
#if SLEY__TSAN
    static char address_space;
    __tsan_acquire(&address_space);
    __tsan_release(&address_space);
#endif
}

/* Deferred task work needs Linux 6.1, which has everything else that is used here. */
int sley__ring_open(sley__ring *r)
{
    struct io_uring ring;
    struct io_uring_params params = {
        .flags = IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN |
                 IORING_SETUP_TASKRUN_FLAG | IORING_SETUP_SUBMIT_ALL | IORING_SETUP_CQSIZE,
        .cq_entries = COMPLETIONS,
    };
    int status = io_uring_queue_init_params(SUBMISSIONS, &ring, &params);
    if (status < 0)
        return status;
    note_ring_mapping();
    r->queues = ring;
    (void)sley__fd_own(ring.ring_fd);
    (void)io_uring_ring_dontfork(&ring); /* A child's mappings would keep the ring open. */
    r->wait_flags = IORING_ENTER_GETEVENTS;
    if (params.features & IORING_FEAT_NO_IOWAIT) /* Or an idle server shows as waiting for disks. */
        r->wait_flags |= IORING_ENTER_NO_IOWAIT;
    /* A sandbox may allow the set-up and refuse the rest. */
    return io_uring_get_events(&r->queues);
}

void sley__ring_close(sley__ring *r)
{
    note_ring_mapping();
    if (r->queues.sq.khead) {
        sley__fd_disown(r->queues.ring_fd);
        io_uring_queue_exit(&r->queues);
    }
}
