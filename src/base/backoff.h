/* Exponential back-off, for waiting on a condition that no event reports. */
#ifndef SLEY_BASE_BACKOFF_H
#define SLEY_BASE_BACKOFF_H

#include <sley/base.h>

/* Zero it to begin, or to begin again after a success. */
typedef struct sley__backoff {
    sley_ns delay;
} sley__backoff;

/* Gives the time to wait before the next attempt: `first`, then twice as long each time, up to
 * `longest`. */
static inline sley_ns sley__backoff_next(sley__backoff *backoff, sley_ns first, sley_ns longest)
{
    sley_ns delay = backoff->delay == 0 ? first : 2 * backoff->delay;
    backoff->delay = delay < longest ? delay : longest;
    return backoff->delay;
}

#endif
