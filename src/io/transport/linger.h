/* Lingering: sees a stream's last bytes delivered when it is closed, or its loop or process ends.
 */
#ifndef SLEY_IO_TRANSPORT_LINGER_H
#define SLEY_IO_TRANSPORT_LINGER_H

#include "base/backoff.h"
#include "core/loop/loop.h"

struct sley__fd_stream;

/* What differs between kinds of descriptor. */
typedef struct sley__close_ops {
    /* Called once the kernel has all the output. Ends the sending side if that is due, and tells
     * whether the descriptor may now be closed. */
    bool (*delivered)(struct sley__fd_stream *f);
    void (*close)(struct sley__fd_stream *f);
    /* Sockets only: how much the kernel still holds for the peer. */
    size_t (*undelivered)(const struct sley__fd_stream *f);
} sley__close_ops;

/* It has a hold on the loop. A socket's has time limits.
 * A pipe or a terminal is waited for as stdio would: however long it takes. */
typedef struct sley__linger {
    sley__link link; /* A socket's, in `loop->lingers`, where the longest stalled comes first. */
    struct sley__fd_stream *stream;
    sley__hold_timeout hold_timeout;
    sley__backoff backoff;
    sley_ns began;
    sley_ns deadline;
    sley_ns progressed; /* When `outstanding` last went down. */
    size_t outstanding; /* Unsent and unacknowledged bytes. */
    unsigned shortages; /* The process's count of them, at the last check. */
    uint16_t heard_ms;  /* When input last came, counted from `began`. */
    bool expired;
} sley__linger;

/* The transport's `wind_down`. */
void sley__linger_begin(struct sley__fd_stream *f, sley_loop *loop);

/* Ends a linger if nothing is left to wait for, and tells whether it did. The stream may
 * then be freed, or be another thread's. */
bool sley__linger_try_to_end(struct sley__fd_stream *f, sley_loop *loop);

/* Whether input is to be read and discarded. */
bool sley__linger_drains(const struct sley__fd_stream *f);

/* For a stream that lingers, whenever input comes. */
void sley__linger_note_input(struct sley__fd_stream *f);

/* Whether the linger has seen no input for a while, or has given up waiting for that. */
bool sley__linger_peer_is_silent(const struct sley__fd_stream *f);

static inline bool sley__out_of_descriptors(ssize_t result)
{
    return result == -EMFILE || result == -ENFILE;
}

/* For a thread that is out of descriptors. Frees one by ending a lingering close of this thread's
 * whose peer has everything, or has taken nothing for 2 s. If there is none, this gives false, and
 * other threads soon end theirs on the same terms. */
bool sley__linger_shed(void);

#endif
