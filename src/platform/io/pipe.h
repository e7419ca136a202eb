/* Calls on pipes and terminals that never raise SIGPIPE, and give a negative errno when they fail.
 */
#ifndef SLEY_PLATFORM_IO_PIPE_H
#define SLEY_PLATFORM_IO_PIPE_H

#include <stdbool.h>
#include <sys/types.h>
#include <sys/uio.h>

typedef enum sley__fd_type {
    SLEY__FD_PIPE,
    SLEY__FD_TERMINAL,
    SLEY__FD_DEVICE, /* Anything else that can be polled. */
    SLEY__FD_FILE,   /* Anything that cannot. */
    SLEY__FD_SOCKET,
} sley__fd_type;

typedef struct sley__fd_facts {
    sley__fd_type type;
    bool readable, writable, blocking;
} sley__fd_facts;

/* A folder gives -EISDIR. */
int sley__fd_examine(int fd, sley__fd_facts *out);

/* Whether this is the number of standard input, output or error. */
static inline bool sley__fd_is_standard(int fd) { return fd <= 2; }

/* Gives a close-on-exec duplicate above the standard descriptors. */
int sley__fd_duplicate(int fd);

/* Makes a user's descriptor sley's own, and close-on-exec. */
void sley__fd_take_over(int fd);

void sley__fd_stop_blocking(int fd);

/* Opens the same pipe or terminal again, with an O_NONBLOCK that nobody shares. */
int sley__fd_reopen(int fd, const sley__fd_facts *facts);

bool sley__fd_same_file(int a, int b);

/* Points `fd` at /dev/null, so that its number stays taken. */
int sley__fd_blank(int fd);

/* Which of `events`, POLLERR and POLLHUP hold now. */
int sley__fd_events(int fd, int events);

/* Both ends are non-blocking and close-on-exec. */
int sley__pipe_open(int ends[2]);

ssize_t sley__fd_read(int fd, void *buffer, size_t capacity);
ssize_t sley__fd_write(int fd, const struct iovec parts[], size_t count);
ssize_t sley__pipe_write(int fd, const struct iovec parts[], size_t count);

/* For reports. Blocks until any kind of descriptor has taken all, and gives 0. */
int sley__write_whole(int fd, const char *data, size_t size);

/* ---- Transfers within the kernel ---- */

/* Gives `fd`, or -ENOTSUP if it is in blocking mode, which the calls below would obey. */
int sley__fd_unless_blocking(int fd);

/* If the system allows it. */
void sley__pipe_resize(int fd, int size);

ssize_t sley__splice_in(int pipe, int from, size_t most);
ssize_t sley__splice_out(int to, int pipe, size_t size);

/* Sends from the file's offset on. -ENODATA at its end, or if that would wait for the disk. */
ssize_t sley__send_cached_file(int to, int file, size_t most);

#endif
