/* The POSIX calls that tests make, on Windows. Their descriptors are sley's: a SOCKET or a HANDLE,
 * or 0 to 2 for a standard handle. Paths are UTF-8, and a failure sets errno. */
#ifndef SLEY_TESTS_WINDOWS_POSIX_H
#define SLEY_TESTS_WINDOWS_POSIX_H

#include <sley/base.h>

/* These declare the C runtime's calls of the same names, so they come before the macros. */
#include <direct.h>
#include <fcntl.h>
#include <io.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>

#undef near
#undef far
#undef NEAR
#undef FAR
#define NEAR
#define FAR

SLEY_BEGIN_DECLS

/* ---- Descriptors ---- */

enum { F_GETFD = 1, F_SETFD, F_GETFL, F_DUPFD_CLOEXEC, FD_CLOEXEC = 1 };
enum { O_CLOEXEC = O_NOINHERIT, O_NONBLOCK = 1 << 24 };

int posix_open(const char *path, int flags, ...);
int posix_close(int fd);
ssize_t posix_read(int fd, void *buffer, size_t capacity);
ssize_t posix_write(int fd, const void *data, size_t size);
ssize_t pread(int fd, void *buffer, size_t capacity, int64_t offset);
ssize_t pwrite(int fd, const void *data, size_t size, int64_t offset);
int64_t posix_lseek(int fd, int64_t offset, int from);
int posix_dup(int fd);
int posix_dup2(int fd, int standard);
int posix_pipe2(int ends[2], int flags);
/* Windows has no O_NONBLOCK to show, so F_GETFL gives 0. */
int posix_fcntl(int fd, int command, ...);
/* For one socket, or the reading end of one pipe. */
int posix_poll(struct pollfd *entry, unsigned count, int timeout_ms);

#undef lseek
#define open(...) posix_open(__VA_ARGS__)
#define close(...) posix_close(__VA_ARGS__)
#define read(...) posix_read(__VA_ARGS__)
#define write(...) posix_write(__VA_ARGS__)
#define lseek(...) posix_lseek(__VA_ARGS__)
#define dup(...) posix_dup(__VA_ARGS__)
#define dup2(...) posix_dup2(__VA_ARGS__)
#define pipe2(...) posix_pipe2(__VA_ARGS__)
#define fcntl(...) posix_fcntl(__VA_ARGS__)
#define poll(...) posix_poll(__VA_ARGS__)

/* ---- Sockets ---- */

enum { SOCK_CLOEXEC = 1 << 16, SOCK_NONBLOCK = 1 << 17 };
enum { MSG_DONTWAIT = 1 << 16, MSG_NOSIGNAL = 0, MSG_MORE = 0 };

/* Sets errno if the call of Winsock that gave `result` has failed. */
int posix_result(int result);

int posix_socket(int family, int type, int protocol);
/* A TCP connection on loopback, whatever the family. */
int posix_socketpair(int family, int type, int protocol, int ends[2]);
int posix_accept4(int fd, struct sockaddr *peer, socklen_t *length, int flags);
ssize_t posix_sendto(int fd, const void *data, size_t size, int flags, const struct sockaddr *to,
                     socklen_t length);
ssize_t posix_recvfrom(int fd, void *buffer, size_t capacity, int flags, struct sockaddr *from,
                       socklen_t *length);
int posix_setsockopt(int fd, int level, int name, const void *value, socklen_t size);
int posix_getsockopt(int fd, int level, int name, void *value, socklen_t *size);

#define socket(...) posix_socket(__VA_ARGS__)
#define socketpair(...) posix_socketpair(__VA_ARGS__)
#define accept4(...) posix_accept4(__VA_ARGS__)
#define sendto(...) posix_sendto(__VA_ARGS__)
#define recvfrom(...) posix_recvfrom(__VA_ARGS__)
#define send(...) posix_sendto(__VA_ARGS__, NULL, 0)
#define recv(...) posix_recvfrom(__VA_ARGS__, NULL, NULL)
#define setsockopt(...) posix_setsockopt(__VA_ARGS__)
#define getsockopt(...) posix_getsockopt(__VA_ARGS__)
#define bind(fd, ...) posix_result(bind((SOCKET)(fd), __VA_ARGS__))
#define connect(fd, ...) posix_result(connect((SOCKET)(fd), __VA_ARGS__))
#define listen(fd, ...) posix_result(listen((SOCKET)(fd), __VA_ARGS__))
#define shutdown(fd, ...) posix_result(shutdown((SOCKET)(fd), __VA_ARGS__))
#define getsockname(fd, ...) posix_result(getsockname((SOCKET)(fd), __VA_ARGS__))
#define getpeername(fd, ...) posix_result(getpeername((SOCKET)(fd), __VA_ARGS__))

/* ---- Paths ---- */

/* Valid until the fourth call after this one on the same thread. */
const wchar_t *wide_text(const char *text);

#undef stat
#define stat posix_stat
#define lstat posix_stat

struct stat {
    mode_t st_mode;
    uint64_t st_dev, st_ino, st_nlink;
    int64_t st_size;
    struct timespec st_atim, st_mtim;
};
int stat(const char *path, struct stat *out);

#define link(target, path) \
    posix_result(CreateHardLinkW(wide_text(path), wide_text(target), NULL) - 1)
#define mkdir(path, mode) _wmkdir(wide_text(path))
#define rmdir(path) _wrmdir(wide_text(path))
#define chdir(path) _wchdir(wide_text(path))
#define unlink(path) _wunlink(wide_text(path))
#define rename(from, to) \
    posix_result(MoveFileExW(wide_text(from), wide_text(to), MOVEFILE_REPLACE_EXISTING) - 1)
#define chmod(path, mode) _wchmod(wide_text(path), (mode) & (S_IREAD | S_IWRITE))
#define access(path, mode) _waccess(wide_text(path), mode)

/* ---- The environment and strings ---- */

int setenv(const char *name, const char *value, int overwrite);
int unsetenv(const char *name);
#define explicit_bzero(data, size) SecureZeroMemory(data, size)
char *stpcpy(char *to, const char *from);
void *memmem(const void *data, size_t size, const void *part, size_t part_size);

SLEY_END_DECLS

#endif
