/* Converts between sley's wall times and Windows', which count steps of 100 ns from 1601. */
#ifndef SLEY_PLATFORM_WINDOWS_IO_FILE_TIME_H
#define SLEY_PLATFORM_WINDOWS_IO_FILE_TIME_H

#include "platform/windows/host/handle.h"

enum { SLEY__FILE_TIME_NS = 100 };
#define SLEY__FILE_TIME_OF_1970 INT64_C(116444736000000000)

/* Rounds down. */
static inline int64_t sley__file_time_of(sley_ns time)
{
    return SLEY__FILE_TIME_OF_1970 + time / SLEY__FILE_TIME_NS - (time % SLEY__FILE_TIME_NS < 0);
}

static inline int64_t sley__file_time_steps(FILETIME time)
{
    return (int64_t)((uint64_t)time.dwHighDateTime << 32 | time.dwLowDateTime);
}

/* Saturates. */
static inline sley_ns sley__wall_time_of(FILETIME time)
{
    int64_t steps = sley__file_time_steps(time) - SLEY__FILE_TIME_OF_1970;
    sley_ns result;
    if (__builtin_mul_overflow(steps, SLEY__FILE_TIME_NS, &result))
        return steps < 0 ? INT64_MIN : INT64_MAX;
    return result;
}

#endif
