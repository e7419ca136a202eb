/* The types of the host on Windows. */
#ifndef SLEY_PLATFORM_WINDOWS_HOST_TYPES_H
#define SLEY_PLATFORM_WINDOWS_HOST_TYPES_H

#include <sley/platform.h>

typedef HANDLE sley__host_thread;
typedef unsigned sley__thread_key;
typedef SRWLOCK sley__host_mutex;
typedef SRWLOCK sley__host_rwlock;

#endif
