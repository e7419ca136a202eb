/* Catches signals for any number of catchers, on any threads. */
#ifndef SLEY_PLATFORM_IO_SIGNAL_H
#define SLEY_PLATFORM_IO_SIGNAL_H

#include "base/list.h"
#include "platform/io.h"

#include <signal.h> /* For ISO C's SIGINT and SIGTERM. */
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

enum { SLEY__LAST_SIGNAL = 64 };

/* Counts the arrivals of some signals. The fields are the platform's. */
typedef struct sley__catcher {
    sley__link link;
    uint64_t signals; /* Bit 0 is signal 1. */
    int handle;
    _Atomic uint32_t held[SLEY__LAST_SIGNAL];
} sley__catcher;

typedef struct sley__signals {
    /* Gives the catcher's handle, which the caller closes after `stop`. A failure changes nothing.
     * A signal that cannot be caught gives -EINVAL, logged. */
    int (*start)(sley__catcher *catcher, const int signos[], size_t count);
    /* A signal that no catcher wants any more gets its earlier action back. Arrivals that are held
     * can still be taken. Stopping again does nothing. */
    void (*stop)(sley__catcher *catcher);
    /* Takes one arrival of the lowest signal that is held. With none, it gives -EAGAIN, and the
     * handle is not signalled until the next arrival. */
    int (*take)(sley__catcher *catcher);
    /* For a thread with no loop. Unblocks the catcher's signals there, waits until one has arrived,
     * and takes all. False if it cannot wait. Only the system's table has it. */
    bool (*wait)(sley__catcher *catcher);
} sley__signals;

extern const sley__signals sley__host_signals;

/* Stores the signals as a catcher keeps them. One that cannot be caught gives -EINVAL, logged. */
int sley__signal_mask(uint64_t *out, const int signos[], size_t count);

/* For a platform: takes one arrival of the lowest signal that is held, or gives -EAGAIN. */
static inline int sley__catcher_take_held(sley__catcher *catcher)
{
    for (int i = 0; i < SLEY__LAST_SIGNAL; i++) {
        if (catcher->held[i] > 0) {
            catcher->held[i]--;
            return i + 1;
        }
    }
    return -EAGAIN;
}

static inline int sley__catcher_start(sley__catcher *catcher, const int signos[], size_t count)
{
    return sley__tls.io->signals->start(catcher, signos, count);
}

static inline void sley__catcher_stop(sley__catcher *catcher)
{
    sley__tls.io->signals->stop(catcher);
}
static inline int sley__catcher_take(sley__catcher *catcher)
{
    return sley__tls.io->signals->take(catcher);
}

#endif
