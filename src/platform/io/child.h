/* Starts, signals and reaps child processes. */
#ifndef SLEY_PLATFORM_IO_CHILD_H
#define SLEY_PLATFORM_IO_CHILD_H

#include "base/list.h"
#include "platform/io.h"

#include <sley/process.h>

enum { SLEY__STANDARD_STREAMS = 3 };

/* It begins a block from malloc(), so that abandoning a child needs no memory. */
typedef struct sley__child {
    pid_t pid;
    int handle; /* Signalled when the child ends. Negative in old kernels and some sandboxes. */
    bool group; /* It leads a group, to all of which its signals go. */
    int job;    /* The handle of that group, on a system whose groups have one. */
    sley__link link;
} sley__child;

typedef struct sley__children {
    /* Opens a pipe for the child's standard stream `number`. Only `*ours` is non-blocking. */
    int (*open_pipe)(int number, int *ours, int *theirs);
    /* The options hold no SLEY_STDIO_PIPE. A failure is logged with its cause, except -ETXTBSY,
     * which the caller may be able to wait out. */
    int (*start)(sley__child *out, const char *const argv[], const sley_process_options *options);
    /* Gives the status of a child that has ended, or -EAGAIN. Once it is reaped, its ID may be
     * given to another process, so no other call may follow. */
    int (*status)(const sley__child *child, bool reap);
    int (*signal)(const sley__child *child, int signo);
    /* Asks the child to end, or if `force` is not 0, ends it. */
    int (*stop)(const sley__child *child, int force);
    /* Blocks until the child has ended, and does not reap it. */
    void (*await_end)(const sley__child *child);
    /* Reaps the child, now or soon after it ends, and frees the block. */
    void (*abandon)(sley__child *child);
} sley__children;

extern const sley__children sley__host_children;

#endif
