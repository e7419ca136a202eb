/* One io_uring: setting it up, entering the kernel, and keeping it for the thread's next loop. */
#include "platform/linux/backend/uring_ring.h"

#include "base/compiler.h"
#include "platform/host/fork.h"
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

/* Older headers lack these. The first two are from Linux 6.3, and the others from 6.15. */
#ifndef IORING_FEAT_REG_REG_RING
#define IORING_FEAT_REG_REG_RING (1U << 13)
#define IORING_REGISTER_USE_REGISTERED_RING (1U << 31)
#endif
#ifndef IORING_FEAT_NO_IOWAIT
#define IORING_FEAT_NO_IOWAIT (1U << 17)
#define IORING_ENTER_NO_IOWAIT (1U << 7)
#endif

enum { SUBMISSIONS = 256, COMPLETIONS = 1024 };

/* liburing 2.3's own calls for this cannot pass every flag. */
static int enter(sley__ring *r, unsigned flags, unsigned wait_for,
                 struct __kernel_timespec *timeout)
{
    struct io_uring_getevents_arg argument = {.ts = (uintptr_t)timeout};
    flags |= IORING_ENTER_EXT_ARG | (r->registered ? IORING_ENTER_REGISTERED_RING : 0);
    sley__tls.counters.calls++;
    return io_uring_enter2((unsigned)r->queues.enter_ring_fd, io_uring_sq_ready(&r->queues),
                           wait_for, flags, (sigset_t *)(void *)&argument, sizeof argument);
}

void sley__ring_enter(sley__ring *r, unsigned flags, unsigned wait_for,
                      struct __kernel_timespec *timeout)
{
    struct io_uring_sq *queue = &r->queues.sq;
    queue->sqe_head = queue->sqe_tail;
    io_uring_smp_store_release(queue->ktail, queue->sqe_tail);
    do {
        int status = enter(r, flags, wait_for, timeout);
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

int sley__ring_set_eventfd(sley__ring *r, int fd)
{
    unsigned opcode = fd < 0 ? IORING_UNREGISTER_EVENTFD : IORING_REGISTER_EVENTFD;
    if (r->registered)
        opcode |= IORING_REGISTER_USE_REGISTERED_RING;
    return io_uring_register((unsigned)r->queues.enter_ring_fd, opcode, fd < 0 ? NULL : &fd,
                             fd >= 0);
}

/* ---- Opening and closing ---- */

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
static int create(sley__ring *r)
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
    status = sley__ring_buffers_open(&r->buffers, &r->queues);
    /* With no descriptor, the ring can outlive its loop without the program noticing. */
    r->registered = status == 0 && params.features & IORING_FEAT_REG_REG_RING &&
                    io_uring_register_ring_fd(&r->queues) == 1;
    if (r->registered) {
        sley__fd_close(r->queues.ring_fd);
        r->queues.ring_fd = -1;
    }
    return status;
}

static void destroy(sley__ring *r)
{
    note_ring_mapping();
    if (r->queues.sq.khead) {
        sley__fd_disown(r->queues.ring_fd);
        io_uring_queue_exit(&r->queues);
    }
    sley__ring_buffers_close(&r->buffers);
}

/* Some milliseconds after a ring is closed, the kernel interrupts the thread that used it, and a
 * call such as epoll_wait then fails with EINTR. So a thread keeps its ring until it ends. */
static sley__thread_key kept_key;

static sley__ring *take_kept(void)
{
    sley__ring *kept = sley__thread_key_get(kept_key);
    if (kept)
        (void)sley__thread_key_set(kept_key, NULL);
    return kept;
}

int sley__ring_open(sley__ring *r)
{
    sley__ring *kept = take_kept();
    if (kept)
        *r = *kept;
    int status = kept ? 0 : create(r);
    free(kept);
    /* A sandbox may allow the set-up and refuse the rest. */
    return status < 0 ? status : enter(r, IORING_ENTER_GETEVENTS, 0, NULL);
}

void sley__ring_close(sley__ring *r, bool idle)
{
    sley__ring *kept = idle && r->registered ? malloc(sizeof *kept) : NULL;
    if (kept)
        *kept = *r;
    if (kept && sley__thread_key_set(kept_key, kept) == 0) {
        // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the thread key holds `kept`.
        sley__ring_buffers_trim(&r->buffers);
    } else {
        free(kept);
        destroy(r);
    }
}

static void destroy_kept(void *kept)
{
    destroy(kept);
    free(kept);
}

__attribute__((constructor(101))) static void make_kept_key(void)
{
    sley__thread_key_create(&kept_key, destroy_kept);
}

/* A child inherits neither the ring's mappings nor its index. */
static void forget_kept(void) { free(take_kept()); }

SLEY__AT_FORK(NULL, NULL, forget_kept)
