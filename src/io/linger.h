/* Sees a TCP connection's last bytes delivered when it is closed, or its loop or process ends. */
#ifndef SLEY_IO_LINGER_H
#define SLEY_IO_LINGER_H

#include "core/wheel.h"

struct sley__tcp;

/* Inactive when zeroed. While it is active, it has a hold on the loop. */
typedef struct sley__linger {
    sley__link link;
    sley__alarm alarm;
    sley_ns began;
    sley_ns deadline;
    sley_ns progressed;
    size_t outstanding; /* Unsent and unacknowledged bytes, when that last went down. */
    unsigned shortages; /* How many there had been when it began. */
    bool active;
    bool expired;
    bool has_unsent; /* Which list it is in. */
} sley__linger;

/* The transport's `part`. */
void sley__linger_begin(struct sley__tcp *tcp, sley_loop *loop);

/* Looks whether an active linger is over. The stream may then be another thread's. */
void sley__linger_step(struct sley__tcp *tcp, sley_loop *loop);

static inline bool sley__out_of_descriptors(ssize_t result)
{
    return result == -EMFILE || result == -ENFILE;
}

/* Frees a descriptor by giving up one of this thread's lingering closes. If it has none, this gives
 * false, and other threads soon give up theirs. */
bool sley__linger_shed(void);

#endif
