/* Linux's calls about a thread and its processors, on Windows. */
#ifndef SLEY_TESTS_WINDOWS_SCHEDULING_H
#define SLEY_TESTS_WINDOWS_SCHEDULING_H

#include <sley/base.h>

typedef DWORD_PTR cpu_set_t;
#define CPU_ZERO(set) (*(set) = 0)
#define CPU_SET(cpu, set) (*(set) |= (cpu_set_t)1 << (cpu))

static inline pid_t gettid(void) { return GetCurrentThreadId(); }
static inline int sched_getcpu(void) { return (int)GetCurrentProcessorNumber(); }

/* Only for the calling thread. */
static inline int sched_setaffinity(pid_t zero, size_t size, const cpu_set_t *set)
{
    (void)zero, (void)size;
    return SetThreadAffinityMask(GetCurrentThread(), *set) ? 0 : -1;
}

#endif
