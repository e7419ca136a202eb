/* What each thread counts of its dealings with the kernel. */
#ifndef SLEY_PLATFORM_IO_COUNTERS_H
#define SLEY_PLATFORM_IO_COUNTERS_H

#include "platform/host/thread_state.h"

#include <sley/base.h>

/* Counts the system call that gave `result`. A failure becomes a negative errno. */
SLEY__INLINE ssize_t sley__count_call(ssize_t result)
{
    sley__tls.counters.calls++;
    return result < 0 ? -errno : result;
}

/* These take the result of a transfer, and give it back. */
SLEY__INLINE ssize_t sley__count_received(ssize_t result)
{
    sley__tls.counters.received += result > 0 ? (uint64_t)result : 0;
    return result;
}

SLEY__INLINE ssize_t sley__count_sent(ssize_t result)
{
    sley__tls.counters.sent += result > 0 ? (uint64_t)result : 0;
    return result;
}

#endif
