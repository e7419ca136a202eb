/* The types of the host on Linux. */
#ifndef SLEY_PLATFORM_LINUX_HOST_TYPES_H
#define SLEY_PLATFORM_LINUX_HOST_TYPES_H

#include <errno.h>
#include <pthread.h>

typedef pthread_t sley__host_thread;
typedef pthread_key_t sley__thread_key;
typedef pthread_mutex_t sley__host_mutex;
typedef pthread_rwlock_t sley__host_rwlock;

enum { SLEY__LAST_ERRNO = EHWPOISON };

#endif
