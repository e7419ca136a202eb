/* Stands in for liburing, and makes single requests fail by editing the ring's queues. */
#include "faults.h"

#include <liburing.h>

enum { MOST_QUEUED = 256, NO_SUCH_OPCODE = 255, NO_SUCH_GROUP = 1000 };

/* A copy, whose pointers lead to the same queues. A thread has one ring at a time. */
static _Thread_local struct io_uring ring;

int faulty_io_uring_queue_init_params(unsigned entries, struct io_uring *out,
                                      struct io_uring_params *params)
{
    int status =
        fails(FAULT_CALL, EMFILE) ? -EMFILE : io_uring_queue_init_params(entries, out, params);
    if (status == 0)
        ring = *out;
    return status;
}

STAND_IN(int,
         faulty_io_uring_register_buf_ring(struct io_uring *r, struct io_uring_buf_reg *buffers,
                                           unsigned flags),
         io_uring_register_buf_ring(r, buffers, flags), FAULT_MEMORY, ENOMEM, -ENOMEM)
STAND_IN(int, faulty_io_uring_register(unsigned fd, unsigned opcode, const void *arg, unsigned n),
         io_uring_register(fd, opcode, arg, n), FAULT_MEMORY, ENOMEM, -ENOMEM)

static void upset(struct io_uring_sqe *sqe)
{
    if (sqe->opcode == IORING_OP_RECV && fails(FAULT_HICCUP, 0)) {
        sqe->buf_group = NO_SUCH_GROUP; /* The kernel says that no buffer is left. */
    } else if (sqe->opcode == IORING_OP_SEND && sqe->len > 1 && fails(FAULT_HICCUP, 0)) {
        sqe->len /= 2;
        sqe->flags &= (unsigned char)~IOSQE_CQE_SKIP_SUCCESS;
    }
}

static bool can_fail(const struct io_uring_sqe *sqe)
{
    return sqe->opcode != IORING_OP_ASYNC_CANCEL;
}

/* The kernel refuses an unknown opcode while it is submitted. */
static void relabel_refusal(__u64 tag)
{
    for (unsigned i = *ring.cq.khead; i != *ring.cq.ktail; i++) {
        struct io_uring_cqe *cqe = &ring.cq.cqes[i & ring.cq.ring_mask];
        if (cqe->user_data == tag && cqe->res == -EINVAL)
            cqe->res = -ENOMEM;
    }
}

int faulty_io_uring_enter2(unsigned fd, unsigned queued, unsigned wait_for, unsigned flags,
                           sigset_t *argument, size_t size)
{
    if (queued != 0 && fails(FAULT_HICCUP, EAGAIN))
        return -EAGAIN;
    if (queued == 0 && wait_for != 0 && fails(FAULT_HICCUP, EINTR))
        return -EINTR;
    __u64 doomed[MOST_QUEUED];
    size_t count = 0;
    /* A completion that overflows is out of reach. */
    bool has_room = io_uring_cq_ready(&ring) + queued <= ring.cq.ring_entries;
    for (unsigned i = *ring.sq.khead; i != *ring.sq.ktail; i++) {
        struct io_uring_sqe *sqe = &ring.sq.sqes[i & ring.sq.ring_mask];
        upset(sqe);
        if (has_room && can_fail(sqe) && count < MOST_QUEUED && fails(FAULT_CALL, ENOMEM)) {
            sqe->opcode = NO_SUCH_OPCODE;
            doomed[count++] = sqe->user_data;
        }
    }
    int status = io_uring_enter2(fd, queued, wait_for, flags, argument, size);
    while (count > 0)
        relabel_refusal(doomed[--count]);
    return status;
}
