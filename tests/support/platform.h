/* The one file of the tests that asks which system it is on. harness.h includes it.
 *
 * Tests watch sley from outside through POSIX calls. It includes their headers, or on Windows
 * windows/posix.h, which provides the common ones, and windows/absent.h, which declares others. A
 * case that needs still more stands inside `#if HAS_POSIX`, and is POSIX_ONLY() in its table. Each
 * case that does not run has its reason in windows/left_out.txt. */
#ifndef SLEY_TESTS_PLATFORM_H
#define SLEY_TESTS_PLATFORM_H

#include <sley/base.h>

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __GLIBC__
#define ON_GLIBC 1
#else
#define ON_GLIBC 0
#endif

#ifndef _WIN32

#define HAS_POSIX 1
#define POSIX_ONLY(entry) entry

#include <arpa/inet.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>

#else

#define HAS_POSIX 0
#define POSIX_ONLY(entry) \
    {                     \
        .name = #entry    \
    }

#ifndef __cplusplus /* The macros would rename the members of classes. */
#include "windows/absent.h"
#include "windows/posix.h"
#include "windows/scheduling.h"
#endif

#endif

#endif
