/* Reads the clocks: the system's, or on a simulated thread the virtual ones. */
#ifndef SLEY_PLATFORM_IO_CLOCK_H
#define SLEY_PLATFORM_IO_CLOCK_H

#include "platform/host/thread.h"
#include "platform/io.h"

typedef struct sley__clocks {
    sley_ns (*steady)(void);
    sley_ns (*wall)(void);
    /* The steady clock as of the kernel's last timer interrupt, which is usually 1 to 10 ms ago.
     * It is several times cheaper to read. */
    sley_ns (*coarse)(void);
    /* The processor time that the calling thread has used. */
    sley_ns (*thread_cpu)(void);
    /* For sley_now() and sley_wall_now(). In a simulation each of these reads takes a little time,
     * because a program that busy-waits on the clock would otherwise never end. */
    sley_ns (*steady_for_user)(void);
    sley_ns (*wall_for_user)(void);
    /* Whether the cycle counter keeps pace with the steady clock: see recent_time.h. Optional. */
    bool (*follows_cycles)(void);
    /* Time passes only while the back end waits. So a loop needs its back end from the start, gains
     * nothing by spinning, and sets no alarm that depends on what real memory holds. */
    bool is_virtual;
} sley__clocks;

extern const sley__clocks sley__host_clocks;

static inline sley_ns sley__clock_steady(void) { return sley__tls.io->clocks->steady(); }
static inline sley_ns sley__clock_wall(void) { return sley__tls.io->clocks->wall(); }
static inline sley_ns sley__clock_coarse(void) { return sley__tls.io->clocks->coarse(); }
static inline sley_ns sley__clock_thread_cpu(void) { return sley__tls.io->clocks->thread_cpu(); }
static inline bool sley__clock_is_virtual(void) { return sley__tls.io->clocks->is_virtual; }

/* Adds two times, and saturates instead of overflowing. */
static inline sley_ns sley__ns_add(sley_ns a, sley_ns b)
{
    sley_ns sum;
    if (__builtin_add_overflow(a, b, &sum))
        return b > 0 ? INT64_MAX : INT64_MIN;
    return sum;
}

#endif
