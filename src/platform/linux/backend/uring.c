/* The io_uring back end: one system call submits a tick's requests and collects its results.
 *
 * Requests that a ring serves badly go to an epoll set instead, which the ring polls. */
#include "platform/linux/backend/common.h"

#include "platform/io/counters.h"
#include "platform/io/descriptor.h"
#include "platform/io/embed_notifier.h"
#include "platform/io/socket.h"
#include "platform/linux/backend/ring_listeners.h"
#include "platform/linux/backend/uring_ring.h"
#include "platform/linux/backend/uring_slots.h"

#include <stdlib.h>

/* The low bits of a submission's user_data. The others hold a send's address, or a slot's index. */
enum { TAG_SEND, TAG_SLOT, TAG_WAKE, TAG_EPOLL, TAG_CANCEL, TAG_BITS = 3, TAG_MASK = 7 };

/* The kernel finds a request to cancel by searching a hash table with a fixed, small number of
 * buckets. Without a limit, cancelling them all would take quadratic time. */
enum { MOST_IN_RING = 4096 };

typedef struct uring {
    sley__linux_backend common;
    sley__ring ring;
    sley__slots slots;
    sley__list sends;
    uint32_t round;       /* Counts waits. */
    uint32_t abandoned;   /* Slots of cancelled requests. */
    bool cancels_pending; /* The kernel may still hold the descriptor of one of those. */
    bool epoll_ready;     /* The epoll set has reported events that have not been collected. */
    bool has_notifier;
} uring;

static uring *uring_of(sley__backend *backend) { return (uring *)backend; }

static uint64_t tag_of(const sley__request *request)
{
    return (uint64_t)request->slot << TAG_BITS | TAG_SLOT;
}

/* The kernel queues deferred work oldest first, with at most one item for each request. Since Linux
 * 6.13 it runs only 20 items in a call. This many calls get through all that is queued now. */
static size_t calls_for_backlog(const uring *u) { return u->slots.taken / 16 + 2; }

/* Carries out every queued cancellation. The completions stay queued for the next wait. */
static void finish_cancels(uring *u)
{
    /* The kernel's flag for more work can stay set with nothing to do, so a call that posts nothing
     * ends this too. */
    size_t calls = calls_for_backlog(u);
    bool progress;
    do {
        unsigned before = io_uring_cq_ready(&u->ring.queues);
        sley__ring_collect(&u->ring);
        progress = io_uring_cq_ready(&u->ring.queues) != before ||
                   sley__ring_has_flag(&u->ring, IORING_SQ_CQ_OVERFLOW);
    } while (progress && sley__ring_has_flag(&u->ring, IORING_SQ_TASKRUN) && --calls != 0);
    u->cancels_pending = false;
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

/* The back end's own two polls, TAG_WAKE and TAG_EPOLL, are renewed whenever they end. */
static void queue_own_poll(uring *u, uint64_t tag)
{
    queue_poll(u, tag == TAG_WAKE ? u->common.wake_fd : u->common.set.fd, POLLIN, true, tag);
}

static void queue_receive(uring *u, const sley__request *request)
{
    struct io_uring_sqe *sqe = sley__ring_next(&u->ring);
    io_uring_prep_recv_multishot(sqe, request->fd, NULL, 0, 0);
    sqe->flags = IOSQE_BUFFER_SELECT;
    sqe->buf_group = (uint16_t)(request->slot % SLEY__BUFFER_GROUPS);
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

/* A ring ignores a wake-up for POLLPRI alone. A descriptor that is in the epoll set stays there
 * until its release, or each of its events would wake both. */
static bool suits_ring(const uring *u, const sley__request *request)
{
    const sley__epoll_set *set = &u->common.set;
    return u->slots.taken < MOST_IN_RING && !(request->events & POLLPRI) &&
           !(set->registered && sley__epoll_set_has(set, request->fd));
}

static int uring_poll(sley__backend *backend, sley__request *request, bool would_block)
{
    uring *u = uring_of(backend);
    request->in_ring = suits_ring(u, request);
    if (!request->in_ring)
        return sley__epoll_set_poll(&u->common.set, request, would_block);
    sley__fd_note_in_ring(request->fd, true);
    int status = sley__slots_take(&u->slots, request);
    if (status == 0)
        queue_poll(u, request->fd, request->events, false, tag_of(request));
    return status;
}

static int uring_receive(sley__backend *backend, sley__request *request)
{
    uring *u = uring_of(backend);
    request->in_ring = suits_ring(u, request);
    if (!request->in_ring)
        return sley__epoll_set_receive(&u->common.set, request);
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

static void uring_pause(sley__backend *backend, sley__request *request)
{
    uring *u = uring_of(backend);
    if (request->in_ring)
        queue_cancel(u, tag_of(request), 0);
    else
        sley__epoll_set_pause(&u->common.set, request);
}

static void uring_cancel(sley__backend *backend, sley__request *request)
{
    uring *u = uring_of(backend);
    if (!request->in_ring) {
        sley__epoll_set_cancel(&u->common.set, request);
        return;
    }
    queue_cancel(u, tag_of(request), 0);
    u->slots.at[request->slot].request = NULL;
    u->abandoned++;
    u->cancels_pending = true;
}

static void uring_release(sley__backend *backend, int fd)
{
    uring *u = uring_of(backend);
    sley__fd_note_in_ring(fd, false);
    sley__epoll_set_release(&u->common.set, fd);
    if (u->cancels_pending && u->abandoned != 0)
        finish_cancels(u);
}

/* ---- Completions ---- */

static void end_request(uring *u, sley__request *request, ssize_t result)
{
    sley__slots_put(&u->slots, request->slot);
    sley__request_end(&u->common.base, request, result);
}

static void free_abandoned(uring *u, uint32_t index)
{
    u->abandoned--;
    sley__slots_put(&u->slots, index);
}

static void on_poll(uring *u, sley__request *request, int result, bool more)
{
    int wanted = request->events | POLLERR | POLLHUP | POLLNVAL;
    /* The kernel reports POLLRDHUP unasked, and it stays set, so asking again would spin. A
     * multishot poll reports changes only. */
    if (result >= 0 && !(result & wanted)) {
        if (!more)
            queue_poll(u, request->fd, request->events, true, tag_of(request));
        return;
    }
    if (result >= 0)
        result &= wanted;
    if (more) {
        uring_cancel(&u->common.base, request);
        sley__request_end(&u->common.base, request, result);
    } else {
        end_request(u, request, result);
    }
}

static void on_receive(uring *u, sley__request *request, ssize_t result, const void *data,
                       bool more)
{
    uint32_t index = request->slot;
    if (result > 0) {
        (void)sley__count_received(result);
    } else if (result == -ENOBUFS && !request->pausing) {
        /* The group's buffers ran out. A plain read keeps the input from missing this wait. */
        data = u->common.base.scratch;
        result = sley__socket_recv(request->fd, u->common.base.scratch, SLEY__SCRATCH_SIZE);
    }
    if (result > 0) {
        request->done(request, result, data);
        if (more)
            return;
        if (!u->slots.at[index].request) {
            free_abandoned(u, index);
            return;
        }
    } else if (result != -ENOBUFS && result != -ECANCELED && result != -EAGAIN) {
        end_request(u, request, result);
        return;
    }
    /* The kernel has ended the request, but the stream goes on. */
    if (request->pausing)
        end_request(u, request, -EAGAIN);
    else
        queue_receive(u, request);
}

static void on_slot(uring *u, uint32_t index, int result, unsigned flags)
{
    sley__request *request = u->slots.at[index].request;
    bool more = flags & IORING_CQE_F_MORE;
    unsigned buffer = flags >> IORING_CQE_BUFFER_SHIFT;
    if (!request && !more)
        free_abandoned(u, index);
    else if (request && request->kind == SLEY__REQUEST_POLL)
        on_poll(u, request, result, more);
    else if (request)
        on_receive(u, request, result, sley__ring_buffers_at(&u->ring.buffers, buffer), more);
}

static void on_completion(uring *u, const struct io_uring_cqe *cqe)
{
    uint64_t tag = cqe->user_data & TAG_MASK;
    if (tag == TAG_SLOT) {
        on_slot(u, (uint32_t)(cqe->user_data >> TAG_BITS), cqe->res, cqe->flags);
    } else if (tag == TAG_SEND) {
        sley__request *request = io_uring_cqe_get_data(cqe);
        sley__list_remove(&u->sends, &request->link);
        sley__request_end(&u->common.base, request, sley__count_sent(cqe->res));
    } else if (tag != TAG_CANCEL) { /* A cancel completes only if its request had ended. */
        u->epoll_ready |= tag == TAG_EPOLL;
        if (!(cqe->flags & IORING_CQE_F_MORE))
            queue_own_poll(u, tag);
    }
}

/* Hands the completions that are queued to `handle`, and gives whether there were any. */
SLEY__INLINE bool reap(uring *u, void (*handle)(uring *u, const struct io_uring_cqe *cqe))
{
    const struct io_uring_cq *queue = &u->ring.queues.cq;
    unsigned count = io_uring_cq_ready(&u->ring.queues);
    for (unsigned i = 0; i < count; i++) {
        struct io_uring_cqe cqe = queue->cqes[*queue->khead & queue->ring_mask];
        io_uring_cq_advance(&u->ring.queues, 1);
        handle(u, &cqe);
        if (cqe.flags & IORING_CQE_F_BUFFER)
            sley__ring_buffers_provide(&u->ring.buffers, cqe.flags >> IORING_CQE_BUFFER_SHIFT);
    }
    return count != 0;
}

/* Reaping between the calls frees buffers for the next. An overflow is always emptied, since it may
 * hold a send's failure. */
static void reap_backlog(uring *u)
{
    for (size_t calls = calls_for_backlog(u);; sley__ring_collect(&u->ring)) {
        bool overflowed = sley__ring_has_flag(&u->ring, IORING_SQ_CQ_OVERFLOW);
        bool more = reap(u, on_completion) && (sley__ring_has_flag(&u->ring, IORING_SQ_TASKRUN) ||
                                               io_uring_cq_ready(&u->ring.queues) != 0);
        if (!overflowed && (!more || calls-- == 0))
            return;
    }
}

/* A send that was submitted and has posted no failure took all of its bytes. */
static void end_sends(uring *u)
{
    while (!sley__list_empty(&u->sends)) {
        sley__request *request = sley__container_of(u->sends.first, sley__request, link);
        if (request->slot == u->round) /* A callback has queued it for the next wait. */
            break;
        sley__list_remove(&u->sends, &request->link);
        sley__request_end(&u->common.base, request, sley__count_sent(request->size));
    }
}

static void uring_wait(sley__backend *backend, sley_ns deadline)
{
    uring *u = uring_of(backend);
    sley__epoll_set *set = &u->common.set;
    u->round++;
    if (deadline > 0 && io_uring_cq_ready(&u->ring.queues) == 0 && !sley__epoll_set_due(set))
        sley__ring_sleep(&u->ring, deadline);
    else if (io_uring_sq_ready(&u->ring.queues) != 0 ||
             sley__ring_has_flag(&u->ring, IORING_SQ_TASKRUN))
        sley__ring_collect(&u->ring);
    reap_backlog(u);
    end_sends(u);
    if (u->epoll_ready || set->more) {
        u->epoll_ready = false;
        (void)sley__epoll_set_collect(set, false, -1);
    }
    if (sley__epoll_set_due(set))
        sley__epoll_set_serve(set);
}

static void uring_submit(sley__backend *backend)
{
    uring *u = uring_of(backend);
    if (io_uring_sq_ready(&u->ring.queues) != 0 || !sley__list_empty(&u->sends))
        uring_wait(backend, 0);
}

/* Deferred work signals a registered eventfd. It need not wake those who poll the ring itself. */
static int uring_open_notifier(sley__backend *backend, sley__notifier **out)
{
    uring *u = uring_of(backend);
    int event_fd = sley__notifier_open(out, -1);
    if (event_fd < 0)
        return event_fd;
    int status = sley__ring_set_eventfd(&u->ring, event_fd);
    u->has_notifier = status == 0;
    if (status < 0)
        (*out)->cls->close(*out);
    return status;
}

static bool uring_due(sley__backend *backend)
{
    uring *u = uring_of(backend);
    return io_uring_sq_ready(&u->ring.queues) != 0 || io_uring_cq_ready(&u->ring.queues) != 0 ||
           !sley__list_empty(&u->sends) || sley__epoll_set_due(&u->common.set) ||
           sley__ring_has_flag(&u->ring, IORING_SQ_TASKRUN | IORING_SQ_CQ_OVERFLOW);
}

/* The kernel posts a completion only inside a call of this thread. Until then it sets a flag. */
static bool uring_is_quiet(sley__backend *backend)
{
    if (uring_due(backend))
        return false;
    backend->news = (const _Atomic unsigned *)uring_of(backend)->ring.queues.sq.kflags;
    return true;
}

/* ---- Opening and closing ---- */

static void destroy(uring *u, bool ring_is_idle)
{
    sley__ring_close(&u->ring, ring_is_idle);
    sley__linux_backend_deinit(&u->common);
    free(u->slots.at);
    free(u);
}

static void count_ended(uring *u, const struct io_uring_cqe *cqe)
{
    uint64_t tag = cqe->user_data & TAG_MASK;
    if (tag != TAG_SEND && tag != TAG_CANCEL && !(cqe->flags & IORING_CQE_F_MORE))
        u->abandoned--;
}

/* The requests are ended first, since the ring would keep their sockets and ports open. */
static void uring_close(sley__backend *backend)
{
    enum { OWN_POLLS = 2 };
    uring *u = uring_of(backend);
    u->abandoned = u->slots.taken + OWN_POLLS;
    queue_cancel(u, 0, IORING_ASYNC_CANCEL_ANY);
    do
        sley__ring_collect(&u->ring);
    while (reap(u, count_ended));
    bool detached = !u->has_notifier || sley__ring_set_eventfd(&u->ring, -1) == 0;
    destroy(u, detached && u->abandoned == 0);
}

int sley__uring_open(sley__backend **out)
{
    static const sley__backend_class cls = {
        .name = "io_uring",
        .close = uring_close,
        .poll = uring_poll,
        .receive = uring_receive,
        .send = uring_send,
        .wall_timer = sley__linux_wall_timer,
        .pause = uring_pause,
        .cancel = uring_cancel,
        .release = uring_release,
        .submit = uring_submit,
        .wait = uring_wait,
        .wake = sley__linux_wake,
        .open_notifier = uring_open_notifier,
        .due = uring_due,
        .is_quiet = uring_is_quiet,
    };
    uring *u = calloc(1, sizeof *u);
    if (!u)
        return -ENOMEM;
    int status = sley__linux_backend_init(&u->common, &cls);
    if (status == 0)
        status = sley__ring_open(&u->ring);
    if (status < 0) {
        destroy(u, false);
        return status;
    }
    queue_own_poll(u, TAG_WAKE);
    queue_own_poll(u, TAG_EPOLL);
    *out = &u->common.base;
    return 0;
}
