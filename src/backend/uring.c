/* The io_uring back end: one system call submits a tick's requests and collects its results. */
#include "backend/backend.h"

#include "backend/uring_file.h"
#include "base/compiler.h"
#include "base/tally.h"
#include "os/clock.h"
#include "os/descriptor.h"

#include <sley/library.h>

#include <errno.h>
#include <liburing.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#if SLEY__TSAN
#include <sanitizer/tsan_interface.h>
#endif

/* From Linux 6.15, which older headers do not know. */
#ifndef IORING_FEAT_NO_IOWAIT
#define IORING_FEAT_NO_IOWAIT (1U << 17)
#define IORING_ENTER_NO_IOWAIT (1U << 7)
#endif

enum {
    SUBMISSIONS = 256,
    COMPLETIONS = 1024,
    BUFFERS = 256,
    BUFFER_SIZE = 16 * 1024,
    BUFFER_STRIDE = BUFFER_SIZE + 64, /* So that the buffers begin in different cache sets. */
    BUFFER_RING_SIZE = BUFFERS * sizeof(struct io_uring_buf),
    MAPPING_SIZE = BUFFER_RING_SIZE + BUFFERS * BUFFER_STRIDE,
    MIN_SLOTS = 64,
};

/* The low bits of a submission's user_data. The others hold a send's address, or a slot's index. */
enum { TAG_SEND, TAG_SLOT, TAG_WAKE, TAG_CANCEL, TAG_BITS = 2, TAG_MASK = 3 };

/* The kernel knows a poll or a receive by its slot. A cancelled request leaves the slot at once;
 * the slot stays taken until the kernel's last completion for it. */
typedef union slot {
    sley__request *request; /* NULL once it is cancelled. */
    uint32_t next_free;
} slot;

typedef struct uring {
    sley__backend base;
    struct io_uring ring;
    unsigned wait_flags;
    struct io_uring_buf_ring *free_buffers; /* The buffers follow it in the same mapping. */
    sley__list sends;
    uint32_t round; /* Counts waits. */
    slot *slots;
    uint32_t slot_count;
    uint32_t first_free; /* slot_count if there is none. */
    uint32_t abandoned;  /* Slots of cancelled requests. */
    bool unsettled;      /* The kernel may not have let go of one of them. */
} uring;

static uring *uring_of(sley__backend *backend) { return sley__container_of(backend, uring, base); }

/* ---- Entering the kernel ---- */

static bool kernel_says(const uring *u, unsigned flags)
{
    return (IO_URING_READ_ONCE(*u->ring.sq.kflags) & flags) != 0;
}

/* Submits all that is queued. liburing 2.3's own calls for this cannot pass every flag. */
static void enter(uring *u, unsigned flags, unsigned wait_for, struct __kernel_timespec *timeout)
{
    struct io_uring_getevents_arg argument = {.ts = (uintptr_t)timeout};
    struct io_uring_sq *queue = &u->ring.sq;
    queue->sqe_head = queue->sqe_tail;
    io_uring_smp_store_release(queue->ktail, queue->sqe_tail);
    do {
        sley__tally.calls++;
        int status = io_uring_enter2((unsigned)u->ring.ring_fd, io_uring_sq_ready(&u->ring),
                                     wait_for, flags | IORING_ENTER_EXT_ARG,
                                     (sigset_t *)(void *)&argument, sizeof argument);
        if (status < 0 && status != -ETIME && status != -EINTR && status != -EAGAIN &&
            status != -EBUSY && status != -ENOMEM) {
            sley_log("io_uring failed (%s): was its descriptor closed?", strerror(-status));
            abort();
        }
        wait_for = 0;
    } while (io_uring_sq_ready(&u->ring) != 0); /* The kernel was short of memory. */
}

/* Has the kernel do its deferred work, and post what did not fit the completion queue. */
static void collect(uring *u) { enter(u, IORING_ENTER_GETEVENTS, 0, NULL); }

/* Carries out every queued cancellation. The completions stay queued for the next wait. */
static void settle(uring *u)
{
    /* The kernel serves some 20 requests in each call. Its flag for more can be left set with
     * nothing to do, so that alone must not keep this going. */
    size_t calls = (u->base.requests + u->abandoned) / 16 + 2;
    bool progress;
    do {
        unsigned before = io_uring_cq_ready(&u->ring);
        collect(u);
        progress = io_uring_cq_ready(&u->ring) != before || kernel_says(u, IORING_SQ_CQ_OVERFLOW);
    } while (progress && kernel_says(u, IORING_SQ_TASKRUN) && --calls != 0);
    u->unsettled = false;
}

static struct io_uring_sqe *next_submission(uring *u)
{
    if (io_uring_sq_space_left(&u->ring) == 0)
        enter(u, 0, 0, NULL);
    return io_uring_get_sqe(&u->ring);
}

/* ---- Slots ---- */

static int take_slot(uring *u, sley__request *request)
{
    if (u->first_free == u->slot_count) {
        uint32_t count = u->slot_count ? 2 * u->slot_count : MIN_SLOTS;
        slot *slots = realloc(u->slots, count * sizeof *slots);
        if (!slots)
            return -ENOMEM;
        for (uint32_t i = u->slot_count; i < count; i++)
            slots[i].next_free = i + 1;
        u->slots = slots;
        u->slot_count = count;
    }
    request->slot = u->first_free;
    u->first_free = u->slots[request->slot].next_free;
    u->slots[request->slot].request = request;
    return 0;
}

static void free_slot(uring *u, uint32_t index)
{
    u->slots[index].next_free = u->first_free;
    u->first_free = index;
}

static uint64_t tag_of(const sley__request *request)
{
    return (uint64_t)request->slot << TAG_BITS | TAG_SLOT;
}

/* ---- Provided buffers ---- */

static char *buffer_at(const uring *u, unsigned id)
{
    return (char *)u->free_buffers + BUFFER_RING_SIZE + (size_t)id * BUFFER_STRIDE;
}

static void provide_buffer(uring *u, unsigned id)
{
    io_uring_buf_ring_add(u->free_buffers, buffer_at(u, id), BUFFER_SIZE, (unsigned short)id,
                          BUFFERS - 1, 0);
    io_uring_buf_ring_advance(u->free_buffers, 1);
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

/* The ring hands out its oldest buffer first, which would cycle through them all. This moves the
 * last `count` that were provided to the front, so that few are committed and those stay cached.
 * Every buffer is in the ring, which the kernel reads only while this thread is in a call. */
static void reuse_first(uring *u, unsigned count)
{
    struct io_uring_buf *entries = u->free_buffers->bufs;
    unsigned front = u->free_buffers->tail;
    for (unsigned i = 0; i < count; i++)
        swap_buffers(&entries[(front + i) % BUFFERS], &entries[(front - count + i) % BUFFERS]);
}

/* ---- Requests ---- */

static void queue_poll(uring *u, int fd, unsigned events, bool multishot, uint64_t tag)
{
    struct io_uring_sqe *sqe = next_submission(u);
    if (multishot)
        io_uring_prep_poll_multishot(sqe, fd, events);
    else
        io_uring_prep_poll_add(sqe, fd, events);
    sqe->user_data = tag;
}

static void queue_receive(uring *u, const sley__request *request)
{
    struct io_uring_sqe *sqe = next_submission(u);
    io_uring_prep_recv_multishot(sqe, request->fd, NULL, 0, 0);
    sqe->flags = IOSQE_BUFFER_SELECT;
    sqe->buf_group = 0;
    sqe->user_data = tag_of(request);
}

/* Submissions are carried out in order, so this cannot hit a later owner of the slot. */
static void queue_cancel(uring *u, uint64_t tag, int flags)
{
    struct io_uring_sqe *sqe = next_submission(u);
    io_uring_prep_cancel64(sqe, tag, flags);
    sqe->flags = IOSQE_CQE_SKIP_SUCCESS;
    sqe->user_data = TAG_CANCEL;
}

static void watch_wake_fd(uring *u) { queue_poll(u, u->base.wake_fd, POLLIN, true, TAG_WAKE); }

static int uring_poll(sley__backend *backend, sley__request *request, bool drained)
{
    (void)drained;
    sley__fd_note_in_ring(request->fd, true);
    uring *u = uring_of(backend);
    int status = take_slot(u, request);
    if (status == 0)
        queue_poll(u, request->fd, request->events, false, tag_of(request));
    return status;
}

static int uring_receive(sley__backend *backend, sley__request *request)
{
    uring *u = uring_of(backend);
    int status = take_slot(u, request);
    if (status == 0)
        queue_receive(u, request);
    return status;
}

/* MSG_DONTWAIT ends the send while it is submitted, and MSG_WAITALL makes a short one a failure.
 * Only failures post a completion, so the others cannot cut a wait short. */
static void uring_send(sley__backend *backend, sley__request *request)
{
    uring *u = uring_of(backend);
    struct io_uring_sqe *sqe = next_submission(u);
    io_uring_prep_send(sqe, request->fd, request->data, request->size,
                       MSG_DONTWAIT | MSG_WAITALL | MSG_NOSIGNAL);
    sqe->flags = IOSQE_CQE_SKIP_SUCCESS;
    io_uring_sqe_set_data(sqe, request);
    request->slot = u->round;
    sley__list_push(&u->sends, &request->link);
}

static void queue_file_step(uring *u, const sley__request *request)
{
    struct io_uring_sqe *sqe = next_submission(u);
    sley__uring_prepare_file_step(sqe, request->data);
    sqe->user_data = tag_of(request);
}

static bool uring_file(sley__backend *backend, sley__request *request)
{
    uring *u = uring_of(backend);
    if (!sley__uring_can_make(request->data) || take_slot(u, request) < 0)
        return false;
    queue_file_step(u, request);
    return true;
}

static void uring_pause(sley__backend *backend, sley__request *request)
{
    queue_cancel(uring_of(backend), tag_of(request), 0);
}

static void uring_cancel(sley__backend *backend, sley__request *request)
{
    uring *u = uring_of(backend);
    queue_cancel(u, tag_of(request), 0);
    u->slots[request->slot].request = NULL;
    u->abandoned++;
    u->unsettled = true;
}

static void uring_release(sley__backend *backend, int fd)
{
    sley__fd_note_in_ring(fd, false);
    uring *u = uring_of(backend);
    if (u->unsettled && u->abandoned != 0)
        settle(u);
}

/* ---- Completions ---- */

static void end_request(uring *u, sley__request *request, ssize_t result)
{
    free_slot(u, request->slot);
    sley__request_end(&u->base, request, result);
}

static void on_poll(uring *u, sley__request *request, int result, bool more)
{
    int wanted = request->events | POLLERR | POLLHUP | POLLNVAL;
    /* The kernel reports POLLRDHUP unasked, and it stays set: asking again would spin. A multishot
     * poll reports changes only. */
    if (result >= 0 && !(result & wanted)) {
        if (!more)
            queue_poll(u, request->fd, request->events, true, tag_of(request));
        return;
    }
    if (result >= 0)
        result &= wanted;
    if (more) {
        uring_cancel(&u->base, request);
        sley__request_end(&u->base, request, result);
    } else {
        end_request(u, request, result);
    }
}

static void on_receive(uring *u, sley__request *request, int result, const void *data, bool more)
{
    if (result > 0) {
        uint32_t index = request->slot;
        request->done(request, sley__tally_received(result), data);
        if (more)
            return;
        if (!u->slots[index].request) {
            u->abandoned--;
            free_slot(u, index);
            return;
        }
    } else if (result != -ENOBUFS && result != -ECANCELED) {
        end_request(u, request, result);
        return;
    }
    /* The stream goes on, though the request ended. Buffers are back before the next submit. */
    if (request->pausing)
        end_request(u, request, -EAGAIN);
    else
        queue_receive(u, request);
}

static void on_file_step(uring *u, sley__request *request, ssize_t result)
{
    if (sley__file_call_advance((sley__file_call *)request->data, &result))
        end_request(u, request, result);
    else
        queue_file_step(u, request);
}

static void on_slot(uring *u, uint32_t index, int result, unsigned flags)
{
    sley__request *request = u->slots[index].request;
    bool more = flags & IORING_CQE_F_MORE;
    unsigned buffer = flags >> IORING_CQE_BUFFER_SHIFT;
    if (!request && !more) {
        u->abandoned--;
        free_slot(u, index);
    } else if (request && request->kind == SLEY__REQUEST_POLL) {
        on_poll(u, request, result, more);
    } else if (request && request->kind == SLEY__REQUEST_FILE) {
        on_file_step(u, request, result);
    } else if (request) {
        on_receive(u, request, result, buffer_at(u, buffer), more);
    }
    if (flags & IORING_CQE_F_BUFFER)
        provide_buffer(u, buffer);
}

static void on_completion(uring *u, const struct io_uring_cqe *cqe)
{
    switch (cqe->user_data & TAG_MASK) {
    case TAG_SLOT:
        on_slot(u, (uint32_t)(cqe->user_data >> TAG_BITS), cqe->res, cqe->flags);
        break;
    case TAG_SEND: {
        sley__request *request = io_uring_cqe_get_data(cqe);
        sley__list_remove(&u->sends, &request->link);
        sley__request_end(&u->base, request, sley__tally_sent(cqe->res));
        break;
    }
    case TAG_WAKE:
        if (!(cqe->flags & IORING_CQE_F_MORE))
            watch_wake_fd(u);
        break;
    default: /* A cancel that came after its request had ended. */
        break;
    }
}

static void reap(uring *u)
{
    const struct io_uring_cq *queue = &u->ring.cq;
    for (unsigned left = io_uring_cq_ready(&u->ring); left != 0; left--) {
        struct io_uring_cqe cqe = queue->cqes[*queue->khead & queue->ring_mask];
        io_uring_cq_advance(&u->ring, 1);
        on_completion(u, &cqe);
    }
}

static void sleep_until(uring *u, sley_ns deadline)
{
    if (deadline == SLEY_FOREVER) {
        enter(u, u->wait_flags, 1, NULL);
        return;
    }
    sley_ns left = deadline - sley__clock_steady();
    struct __kernel_timespec timeout = {left / SLEY_S(1), left % SLEY_S(1)};
    if (left > 0)
        enter(u, u->wait_flags, 1, &timeout);
    else
        collect(u);
}

static void uring_wait(sley__backend *backend, sley_ns deadline)
{
    uring *u = uring_of(backend);
    u->round++;
    if (deadline > 0 && io_uring_cq_ready(&u->ring) == 0)
        sleep_until(u, deadline);
    else if (io_uring_sq_ready(&u->ring) != 0 || kernel_says(u, IORING_SQ_TASKRUN))
        collect(u);
    uint16_t provided = u->free_buffers->tail;
    bool overflowed;
    do {
        overflowed = kernel_says(u, IORING_SQ_CQ_OVERFLOW);
        reap(u);
        if (overflowed)
            collect(u);
    } while (overflowed);
    provided = (uint16_t)(u->free_buffers->tail - provided);
    if (io_uring_cq_ready(&u->ring) == 0 && provided <= BUFFERS / 2)
        reuse_first(u, provided);
    /* Every failure has been seen by now. */
    while (!sley__list_empty(&u->sends)) {
        sley__request *request = sley__container_of(u->sends.first, sley__request, link);
        if (request->slot == u->round) /* A callback has queued it for the next wait. */
            break;
        sley__list_remove(&u->sends, &request->link);
        sley__request_end(backend, request, sley__tally_sent(request->size));
    }
}

static void uring_submit(sley__backend *backend)
{
    uring *u = uring_of(backend);
    if (io_uring_sq_ready(&u->ring) != 0 || !sley__list_empty(&u->sends))
        uring_wait(backend, 0);
}

/* Deferred work signals a registered eventfd. It need not wake those who poll the ring itself. */
static int uring_expose(sley__backend *backend, int bell_fd)
{
    int status = io_uring_register_eventfd(&uring_of(backend)->ring, bell_fd);
    return status < 0 ? status : bell_fd;
}

static bool uring_due(sley__backend *backend)
{
    uring *u = uring_of(backend);
    return io_uring_sq_ready(&u->ring) != 0 || io_uring_cq_ready(&u->ring) != 0 ||
           !sley__list_empty(&u->sends) ||
           kernel_says(u, IORING_SQ_TASKRUN | IORING_SQ_CQ_OVERFLOW);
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

static void destroy(uring *u)
{
    note_ring_mapping();
    if (u->ring.sq.khead) {
        sley__fd_disown(u->ring.ring_fd);
        io_uring_queue_exit(&u->ring);
    }
    if (u->free_buffers)
        munmap(u->free_buffers, MAPPING_SIZE);
    sley__backend_deinit(&u->base);
    free(u->slots);
    free(u);
}

static void uring_close(sley__backend *backend)
{
    uring *u = uring_of(backend);
    /* A closed ring lets go of its sockets, and of their ports, only milliseconds later. */
    queue_cancel(u, 0, IORING_ASYNC_CANCEL_ANY);
    settle(u);
    destroy(u);
}

/* Deferred task work needs Linux 6.1, which has everything else that is used here. */
static int open_ring(uring *u)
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
    u->ring = ring;
    (void)sley__fd_own(ring.ring_fd);
    (void)io_uring_ring_dontfork(&ring); /* A child's mappings would keep the ring open. */
    u->wait_flags = IORING_ENTER_GETEVENTS;
    if (params.features & IORING_FEAT_NO_IOWAIT) /* Or an idle server shows as waiting for disks. */
        u->wait_flags |= IORING_ENTER_NO_IOWAIT;
    /* A sandbox may allow the set-up and refuse the rest. */
    return io_uring_get_events(&u->ring);
}

static int open_buffers(uring *u)
{
    void *mapping = mmap(NULL, MAPPING_SIZE, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapping == MAP_FAILED)
        return -errno;
    (void)madvise(mapping, MAPPING_SIZE, MADV_NOHUGEPAGE);
    (void)madvise(mapping, MAPPING_SIZE, MADV_DONTFORK);
    u->free_buffers = mapping;
    for (unsigned id = 0; id < BUFFERS; id++)
        provide_buffer(u, id);
    struct io_uring_buf_reg ring = {.ring_addr = (uintptr_t)mapping, .ring_entries = BUFFERS};
    return io_uring_register_buf_ring(&u->ring, &ring, 0);
}

static int uring_open(sley__backend **out)
{
    uring *u = calloc(1, sizeof *u);
    if (!u)
        return -ENOMEM;
    int status = sley__backend_init(&u->base, &sley__uring_class);
    if (status == 0)
        status = open_ring(u);
    if (status == 0)
        status = open_buffers(u);
    if (status < 0) {
        destroy(u);
        return status;
    }
    watch_wake_fd(u);
    *out = &u->base;
    return 0;
}

const sley__backend_class sley__uring_class = {
    .name = "io_uring",
    .open = uring_open,
    .close = uring_close,
    .poll = uring_poll,
    .receive = uring_receive,
    .send = uring_send,
    .file = uring_file,
    .pause = uring_pause,
    .cancel = uring_cancel,
    .release = uring_release,
    .submit = uring_submit,
    .wait = uring_wait,
    .expose = uring_expose,
    .due = uring_due,
};
