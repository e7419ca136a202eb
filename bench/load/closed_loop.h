/* What the closed-loop generators share: each connection sends a round of requests through the
 * ring, and the next round once that is answered. A completion's tag is its connection. */
#ifndef CLOSED_LOOP_H
#define CLOSED_LOOP_H

#include "../ring.h"
#include "load.h"

static inline void send_whole(int file, const void *bytes, size_t size)
{
    struct io_uring_sqe *sqe = next_sqe();
    io_uring_prep_send(sqe, file, bytes, size, MSG_WAITALL | MSG_NOSIGNAL);
    sqe->flags = IOSQE_FIXED_FILE | IOSQE_CQE_SKIP_SUCCESS;
    sqe->user_data = (uint64_t)file;
}

/* Gives a completion's bytes to `match`, and keeps the receive going. False if it has none. */
static inline bool take_input(const struct io_uring_cqe *cqe,
                              void (*match)(int file, const char *data, int size))
{
    int file = (int)cqe->user_data;
    if (cqe->res != -ENOBUFS) {
        unsigned slot = cqe->flags >> IORING_CQE_BUFFER_SHIFT;
        CHECK(cqe->res > 0);
        match(file, slots[slot], cqe->res);
        release_slot(slot);
    }
    if (!(cqe->flags & IORING_CQE_F_MORE))
        receive(file, (uint64_t)file);
    return cqe->res > 0;
}

/* A load_turn. `on_reply` gives how many requests a completion has finished. */
static inline bool ring_turn(int (*on_reply)(const struct io_uring_cqe *cqe), long *requests)
{
    int submitted = io_uring_submit_and_get_events(&ring);
    unsigned head, seen = 0;
    struct io_uring_cqe *cqe;
    CHECK(submitted >= 0);
    io_uring_for_each_cqe (&ring, head, cqe) {
        *requests += on_reply(cqe);
        seen++;
    }
    io_uring_cq_advance(&ring, seen);
    return submitted || seen;
}

/* No connection may starve. A short run can end before each has had its turn. */
static inline void load_await_turn(load_turn *turn, const bool *answered)
{
    for (int64_t deadline = now_ns() + 1000 * (int64_t)MILLION; !*answered; load_drive(turn, 1e-3))
        CHECK(now_ns() < deadline);
}

#endif
