/* Calls on files and paths, described as data so that a ring or another thread can make them. */
#ifndef SLEY_PLATFORM_IO_FILE_H
#define SLEY_PLATFORM_IO_FILE_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/types.h>

typedef enum sley__file_verb {
    SLEY__FILE_OPEN,      /* path, flags, mode */
    SLEY__FILE_CLOSE,     /* fd */
    SLEY__FILE_READ,      /* fd, data, size, offset */
    SLEY__FILE_WRITE,     /* fd, data, size, offset */
    SLEY__FILE_SYNC,      /* fd */
    SLEY__FILE_TRUNCATE,  /* fd, offset */
    SLEY__FILE_STAT,      /* fd, path, flags; data is a struct statx */
    SLEY__FILE_RENAME,    /* path, new_path */
    SLEY__FILE_REMOVE,    /* path, flags */
    SLEY__FILE_MAKE_DIR,  /* path, mode */
    SLEY__FILE_MAKE_DIRS, /* path, mode */
} sley__file_verb;

/* As an offset: the descriptor's own, which the call moves. */
enum { SLEY__FILE_HERE = -1 };

/* A call takes one system call or several steps. A write goes on until it has written everything,
 * and so does a read at a stated offset, until the end of the file. */
typedef struct sley__file_call {
    sley__file_verb verb;
    int fd;
    int flags;
    mode_t mode;
    const char *path, *new_path;
    void *data;
    size_t size;
    int64_t offset;
    size_t moved; /* By the steps so far. */
} sley__file_call;

/* What the next step of a read or a write transfers. */
typedef struct sley__file_span {
    char *data;
    unsigned size;
    int64_t offset;
} sley__file_span;

static inline sley__file_span sley__file_call_span(const sley__file_call *call)
{
    enum { MOST = 1 << 30 };
    size_t left = call->size - call->moved;
    return (sley__file_span){(char *)call->data + call->moved, left < MOST ? (unsigned)left : MOST,
                             call->offset + (call->offset < 0 ? 0 : (int64_t)call->moved)};
}

/* Takes what a step gave. True if the call has ended, and then `*result` is its result. */
bool sley__file_call_advance(sley__file_call *call, ssize_t *result);

/* Makes the rest of the call, and blocks meanwhile. The thread has SIGXFSZ blocked. */
ssize_t sley__file_call_run(sley__file_call *call);

/* Copying more than this would hold a loop up for too long. */
enum { SLEY__FILE_MOST_AT_ONCE = 1024 * 1024 };

/* Makes as much of a read as the page cache can answer at once. Gives its result; -EAGAIN if the
 * rest has to wait; or -EOPNOTSUPP if the file system cannot tell. */
ssize_t sley__file_read_cached(sley__file_call *call);

/* Whether reads of `fd` can be tried with sley__file_read_cached(). */
bool sley__file_is_cached(int fd);

/* Whether `fd` is a regular file with no name left. It asks no file server. */
bool sley__file_is_removed(int fd);

/* For a descriptor that was opened with `flags` and O_NONBLOCK: takes that flag off again. Gives 0,
 * or -ESPIPE if it is no file. */
int sley__file_settle(int fd, int flags);

bool sley__path_is_pipe(const char *path);

/* Moves the descriptor's offset back, where it has one. */
void sley__file_unread(int fd, size_t count);

/* Gives the error that closing `fd` would, or 0. Network file systems report failed writes so. */
int sley__file_close_error(int fd);

/* Keeps SIGXFSZ from the calling thread for good, so that a write past the limit just fails. */
void sley__file_block_size_signal(void);

#endif
