/* The one file of the tests that asks which system it is on. harness.h includes it.
 *
 * Tests watch sley from outside through POSIX calls. It includes their headers, or on Windows
 * declares the few that windows/posix.c provides. A case that needs more stands inside
 * `#if HAS_POSIX`, is POSIX_ONLY() in its table, and has its reason in windows/left_out.txt. */
#ifndef SLEY_TESTS_PLATFORM_H
#define SLEY_TESTS_PLATFORM_H

#ifdef _WIN32 /* The C runtime declares these two with sizes of 32 bits. */
#define read runtime_read
#define write runtime_write
#include <io.h>
#undef read
#undef write
#endif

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

SLEY_BEGIN_DECLS

/* These, and open() and close(), work on sley's descriptors and not the C runtime's. */
#define O_CLOEXEC 0
ssize_t read(int fd, void *buffer, size_t size);
ssize_t write(int fd, const void *data, size_t size);
int pipe2(int ends[2], int flags);
int poll(struct pollfd fds[], size_t n, int timeout_ms);
ssize_t pread(int fd, void *buffer, size_t size, int64_t offset);

int setenv(const char *name, const char *value, int overwrite);
int unsetenv(const char *name);
char *stpcpy(char *to, const char *from);
void *memmem(const void *data, size_t size, const void *part, size_t part_size);

SLEY_END_DECLS

#endif

#endif
