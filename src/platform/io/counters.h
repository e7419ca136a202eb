/* What each thread counts of its dealings with the kernel. */
#ifndef SLEY_PLATFORM_IO_COUNTERS_H
#define SLEY_PLATFORM_IO_COUNTERS_H

#include "base/compiler.h"

#include <errno.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct sley__io_counters {
    uint64_t calls, received, sent;
} sley__io_counters;

extern SLEY__THREAD_LOCAL sley__io_counters sley__io_counts;

/* Counts the system call that gave `result`. A failure becomes a negative errno. */
SLEY__INLINE ssize_t sley__count_call(ssize_t result)
{
    sley__io_counts.calls++;
    return result < 0 ? -errno : result;
}

/* These take the result of a transfer, and give it back. */
SLEY__INLINE ssize_t sley__count_received(ssize_t result)
{
    sley__io_counts.received += result > 0 ? (uint64_t)result : 0;
    return result;
}

SLEY__INLINE ssize_t sley__count_sent(ssize_t result)
{
    sley__io_counts.sent += result > 0 ? (uint64_t)result : 0;
    return result;
}

#endif
