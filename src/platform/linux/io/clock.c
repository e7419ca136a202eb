/* Reads Linux's clocks. */
#include "platform/io/clock.h"

#include <stdatomic.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

SLEY__INLINE sley_ns read_clock(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return SLEY_S(time.tv_sec) + time.tv_nsec;
}

static sley_ns steady(void) { return read_clock(CLOCK_MONOTONIC); }
static sley_ns wall(void) { return read_clock(CLOCK_REALTIME); }
static sley_ns coarse(void) { return read_clock(CLOCK_MONOTONIC_COARSE); }
static sley_ns thread_cpu(void) { return read_clock(CLOCK_THREAD_CPUTIME_ID); }

/* An older counter stops while the processor is idle. */
static bool counter_is_invariant(void)
{
#ifdef __x86_64__
    enum { INVARIANT_TSC = 1 << 8 };
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid(0x80000007, &eax, &ebx, &ecx, &edx) && edx & INVARIANT_TSC;
#else
    return false;
#endif
}

/* False in a program that has replaced the C library's clock, as libfaketime does. */
static bool clock_is_the_kernels(void)
{
    struct timespec time;
    sley_ns before = steady();
    if (syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &time) != 0)
        return false;
    sley_ns kernels = SLEY_S(time.tv_sec) + time.tv_nsec;
    return before <= kernels && kernels <= steady();
}

/* Relaxed: threads that ask at once all find the same answer. */
static bool follows_cycles(void)
{
    enum { UNKNOWN, YES, NO };
    static atomic_int known;
    int answer = atomic_load_explicit(&known, memory_order_relaxed);
    if (answer == UNKNOWN) {
        answer = counter_is_invariant() && clock_is_the_kernels() ? YES : NO;
        atomic_store_explicit(&known, answer, memory_order_relaxed);
    }
    return answer == YES;
}

const sley__clocks sley__host_clocks = {
    .steady = steady,
    .wall = wall,
    .coarse = coarse,
    .thread_cpu = thread_cpu,
    .steady_for_user = steady,
    .wall_for_user = wall,
    .follows_cycles = follows_cycles,
};
