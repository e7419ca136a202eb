/* The types of the host on Linux. */
#ifndef SLEY_PLATFORM_LINUX_HOST_TYPES_H
#define SLEY_PLATFORM_LINUX_HOST_TYPES_H

#include <errno.h>
#include <pthread.h>

typedef pthread_t sley__host_thread;
typedef pthread_key_t sley__thread_key;
typedef pthread_mutex_t sley__host_mutex;
typedef pthread_rwlock_t sley__host_rwlock;

/* The flags of open() that make a file with no name. */
#define SLEY__OPEN_UNNAMED O_TMPFILE

#ifdef __GCC_HAVE_DWARF2_CFI_ASM
#define SLEY__HOST_BAR_EXCEPTIONS() \
    __asm__ volatile(".cfi_personality 0x1b, sley__refuse_exception")
#else
#define SLEY__HOST_BAR_EXCEPTIONS() ((void)0) /* Without tables, no frame can be unwound. */
#endif

#endif
