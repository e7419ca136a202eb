/* Sees a stream's last bytes delivered when it is closed, or its loop or process ends. */
#ifndef SLEY_IO_TRANSPORT_LINGER_H
#define SLEY_IO_TRANSPORT_LINGER_H

#include "base/backoff.h"
#include "core/loop/loop.h"

struct sley__fd_stream;

/* What differs between kinds of descriptor. */
typedef struct sley__close_ops {
    /* How much the kernel still holds for the peer. NULL if the wait has no time limit. */
    size_t (*undelivered)(const struct sley__fd_stream *f);
    /* The kernel has all the output. Ends the sending side if that is due, and tells whether the
     * descriptor may now be closed. */
    bool (*delivered)(struct sley__fd_stream *f);
    void (*close)(struct sley__fd_stream *f);
} sley__close_ops;

/* Inactive when zeroed. While it is active, it has a hold on the loop. */
typedef struct sley__linger {
    sley__link link;
    sley__hold_timeout hold_timeout;
    sley__backoff backoff;
    sley_ns deadline;
    sley_ns progressed;
    size_t outstanding; /* Unsent and unacknowledged bytes, when that last went down. */
    unsigned shortages; /* How many there had been when it began. */
    bool active;
    bool expired;
    bool has_unsent; /* Which list it is in. */
} sley__linger;

/* The transport's `part`. */
void sley__linger_begin(struct sley__fd_stream *f, sley_loop *loop);

/* Looks whether an active linger is over. The stream may then be another thread's. */
void sley__linger_step(struct sley__fd_stream *f, sley_loop *loop);

/* Whether input is to be read and discarded. */
bool sley__linger_drains(const struct sley__fd_stream *f);

static inline bool sley__out_of_descriptors(ssize_t result)
{
    return result == -EMFILE || result == -ENFILE;
}

/* Frees a descriptor by giving up one of this thread's lingering closes. If it has none, this gives
 * false, and other threads soon give up theirs. */
bool sley__linger_shed(void);

#endif
