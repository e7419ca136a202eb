/* The io_uring back end: one system call submits a tick's requests and collects its results. */
#include "platform/io/backend.h"

#include "platform/io/counters.h"
#include "platform/io/descriptor.h"
#include "platform/linux/backend/uring_buffers.h"
#include "platform/linux/backend/uring_file.h"
#include "platform/linux/backend/uring_slots.h"

#include <errno.h>
#include <stdlib.h>

/* The low bits of a submission's user_data. The others hold a send's address, or a slot's index. */
enum { TAG_SEND, TAG_SLOT, TAG_WAKE, TAG_CANCEL, TAG_BITS = 2, TAG_MASK = 3 };

typedef struct uring {
    sley__backend base;
    sley__ring ring;
    sley__ring_buffers buffers;
    sley__slots slots;
    sley__list sends;
    uint32_t round;     /* Counts waits. */
    uint32_t abandoned; /* Slots of cancelled requests. */
    bool unsettled;     /* The kernel may not have let go of one of them. */
} uring;

static uring *uring_of(sley__backend *backend) { return sley__container_of(backend, uring, base); }

/* Carries out every queued cancellation. The completions stay queued for the next wait. */
static void settle(uring *u)
{
    /* The kernel serves some 20 requests in each call. Its flag for more can be left set with
     * nothing to do, so that alone must not keep this going. */
    size_t calls = (u->base.requests + u->abandoned) / 16 + 2;
    bool progress;
    do {
        unsigned before = io_uring_cq_ready(&u->ring.queues);
        sley__ring_collect(&u->ring);
        progress = io_uring_cq_ready(&u->ring.queues) != before ||
                   sley__ring_says(&u->ring, IORING_SQ_CQ_OVERFLOW);
    } while (progress && sley__ring_says(&u->ring, IORING_SQ_TASKRUN) && --calls != 0);
    u->unsettled = false;
}

static uint64_t tag_of(const sley__request *request)
{
    return (uint64_t)request->slot << TAG_BITS | TAG_SLOT;
}

/* ---- Requests ---- */

static void queue_poll(uring *u, int fd, unsigned events, bool multishot, uint64_t tag)
{
    struct io_uring_sqe *sqe = sley__ring_next(&u->ring);
    if (multishot)
        io_uring_prep_poll_multishot(sqe, fd, events);
    else
        io_uring_prep_poll_add(sqe, fd, events);
    sqe->user_data = tag;
}

static void queue_receive(uring *u, const sley__request *request)
{
    struct io_uring_sqe *sqe = sley__ring_next(&u->ring);
    io_uring_prep_recv_multishot(sqe, request->fd, NULL, 0, 0);
    sqe->flags = IOSQE_BUFFER_SELECT;
    sqe->buf_group = 0;
    sqe->user_data = tag_of(request);
}

/* Submissions are carried out in order, so this cannot hit a later owner of the slot. */
static void queue_cancel(uring *u, uint64_t tag, int flags)
{
    struct io_uring_sqe *sqe = sley__ring_next(&u->ring);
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
    int status = sley__slots_take(&u->slots, request);
    if (status == 0)
        queue_poll(u, request->fd, request->events, false, tag_of(request));
    return status;
}

static int uring_receive(sley__backend *backend, sley__request *request)
{
    uring *u = uring_of(backend);
    int status = sley__slots_take(&u->slots, request);
    if (status == 0)
        queue_receive(u, request);
    return status;
}

/* MSG_DONTWAIT ends the send while it is submitted, and MSG_WAITALL makes a short one a failure.
 * Only failures post a completion, so the others cannot cut a wait short. */
static void uring_send(sley__backend *backend, sley__request *request)
{
    uring *u = uring_of(backend);
    struct io_uring_sqe *sqe = sley__ring_next(&u->ring);
    io_uring_prep_send(sqe, request->fd, request->data, request->size,
                       MSG_DONTWAIT | MSG_WAITALL | MSG_NOSIGNAL);
    sqe->flags = IOSQE_CQE_SKIP_SUCCESS;
    io_uring_sqe_set_data(sqe, request);
    request->slot = u->round;
    sley__list_push(&u->sends, &request->link);
}

static void queue_file_step(uring *u, const sley__request *request)
{
    struct io_uring_sqe *sqe = sley__ring_next(&u->ring);
    sley__uring_prepare_file_step(sqe, request->data);
    sqe->user_data = tag_of(request);
}

static bool uring_file(sley__backend *backend, sley__request *request)
{
    uring *u = uring_of(backend);
    if (!sley__uring_can_make(request->data) || sley__slots_take(&u->slots, request) < 0)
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
    u->slots.at[request->slot].request = NULL;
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
    sley__slots_put(&u->slots, request->slot);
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
        request->done(request, sley__count_received(result), data);
        if (more)
            return;
        if (!u->slots.at[index].request) {
            u->abandoned--;
            sley__slots_put(&u->slots, index);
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
    sley__request *request = u->slots.at[index].request;
    bool more = flags & IORING_CQE_F_MORE;
    unsigned buffer = flags >> IORING_CQE_BUFFER_SHIFT;
    if (!request && !more) {
        u->abandoned--;
        sley__slots_put(&u->slots, index);
    } else if (request && request->kind == SLEY__REQUEST_POLL) {
        on_poll(u, request, result, more);
    } else if (request && request->kind == SLEY__REQUEST_FILE) {
        on_file_step(u, request, result);
    } else if (request) {
        on_receive(u, request, result, sley__ring_buffers_at(&u->buffers, buffer), more);
    }
    if (flags & IORING_CQE_F_BUFFER)
        sley__ring_buffers_provide(&u->buffers, buffer);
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
        sley__request_end(&u->base, request, sley__count_sent(cqe->res));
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
    const struct io_uring_cq *queue = &u->ring.queues.cq;
    for (unsigned left = io_uring_cq_ready(&u->ring.queues); left != 0; left--) {
        struct io_uring_cqe cqe = queue->cqes[*queue->khead & queue->ring_mask];
        io_uring_cq_advance(&u->ring.queues, 1);
        on_completion(u, &cqe);
    }
}

static void uring_wait(sley__backend *backend, sley_ns deadline)
{
    uring *u = uring_of(backend);
    u->round++;
    if (deadline > 0 && io_uring_cq_ready(&u->ring.queues) == 0)
        sley__ring_sleep(&u->ring, deadline);
    else if (io_uring_sq_ready(&u->ring.queues) != 0 ||
             sley__ring_says(&u->ring, IORING_SQ_TASKRUN))
        sley__ring_collect(&u->ring);
    bool overflowed;
    do {
        overflowed = sley__ring_says(&u->ring, IORING_SQ_CQ_OVERFLOW);
        reap(u);
        if (overflowed)
            sley__ring_collect(&u->ring);
    } while (overflowed);
    if (io_uring_cq_ready(&u->ring.queues) == 0)
        sley__ring_buffers_reorder(&u->buffers);
    /* Every failure has been seen by now. */
    while (!sley__list_empty(&u->sends)) {
        sley__request *request = sley__container_of(u->sends.first, sley__request, link);
        if (request->slot == u->round) /* A callback has queued it for the next wait. */
            break;
        sley__list_remove(&u->sends, &request->link);
        sley__request_end(backend, request, sley__count_sent(request->size));
    }
}

static void uring_submit(sley__backend *backend)
{
    uring *u = uring_of(backend);
    if (io_uring_sq_ready(&u->ring.queues) != 0 || !sley__list_empty(&u->sends))
        uring_wait(backend, 0);
}

/* Deferred work signals a registered eventfd. It need not wake those who poll the ring itself. */
static int uring_expose(sley__backend *backend, int bell_fd)
{
    int status = io_uring_register_eventfd(&uring_of(backend)->ring.queues, bell_fd);
    return status < 0 ? status : bell_fd;
}

static bool uring_due(sley__backend *backend)
{
    uring *u = uring_of(backend);
    return io_uring_sq_ready(&u->ring.queues) != 0 || io_uring_cq_ready(&u->ring.queues) != 0 ||
           !sley__list_empty(&u->sends) ||
           sley__ring_says(&u->ring, IORING_SQ_TASKRUN | IORING_SQ_CQ_OVERFLOW);
}

/* ---- Opening and closing ---- */

static void destroy(uring *u)
{
    sley__ring_close(&u->ring);
    sley__ring_buffers_close(&u->buffers);
    sley__backend_deinit(&u->base);
    free(u->slots.at);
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

static int uring_open(sley__backend **out)
{
    uring *u = calloc(1, sizeof *u);
    if (!u)
        return -ENOMEM;
    int status = sley__backend_init(&u->base, &sley__uring_class);
    if (status == 0)
        status = sley__ring_open(&u->ring);
    if (status == 0)
        status = sley__ring_buffers_open(&u->buffers, &u->ring);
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
