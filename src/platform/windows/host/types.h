/* The types of the host on Windows. */
#ifndef SLEY_PLATFORM_WINDOWS_HOST_TYPES_H
#define SLEY_PLATFORM_WINDOWS_HOST_TYPES_H

#include <sley/platform.h>

typedef HANDLE sley__host_thread;
typedef unsigned sley__thread_key;
typedef SRWLOCK sley__host_mutex;
typedef SRWLOCK sley__host_rwlock;

/* The flags of open() that make a file with no name. */
#define SLEY__OPEN_UNNAMED (O_CREAT | O_TEMPORARY)

#define SLEY__HOST_BAR_EXCEPTIONS() __asm__ volatile(".seh_handler sley__refuse_exception, @except")

#endif
