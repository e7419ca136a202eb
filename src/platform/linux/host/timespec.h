/* Puts a time into the kernel's form. */
#ifndef SLEY_PLATFORM_LINUX_HOST_TIMESPEC_H
#define SLEY_PLATFORM_LINUX_HOST_TIMESPEC_H

#include <sley/base.h>

#include <time.h>

/* `time` is zero or more. */
static inline struct timespec sley__timespec(sley_ns time)
{
    return (struct timespec){.tv_sec = time / SLEY_S(1), .tv_nsec = time % SLEY_S(1)};
}

#endif
