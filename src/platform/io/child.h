/* Starts, signals and reaps child processes. Failures are negative errno values. */
#ifndef SLEY_PLATFORM_IO_CHILD_H
#define SLEY_PLATFORM_IO_CHILD_H

#include "base/list.h"

#include <sley/process.h>

enum { SLEY__STANDARD_STREAMS = 3 };

/* Gives the child's ID. The options hold no pipe. A failure is logged with its cause. */
pid_t sley__child_start(const char *const argv[], const sley_process_options *options);

/* A descriptor that turns readable when the child ends. Old kernels and sandboxes have none. */
int sley__child_descriptor(pid_t pid);

/* Gives the status of a child that has ended, or -EAGAIN. Until it is reaped, its ID is its own. */
int sley__child_status(pid_t pid, bool reap);

/* Blocks until the child has ended, and does not reap it. */
void sley__child_await_end(pid_t pid);

/* It begins a block from malloc(), so that leaving a child needs no memory. */
typedef struct sley__orphan {
    sley__link link;
    pid_t pid;
} sley__orphan;

/* Reaps the child, now or soon after it ends, and frees the block. */
void sley__child_abandon(sley__orphan *child);

/* Starts the thread that does so, if it is needed and could not be started earlier. */
void sley__reaper_resume(void);

/* Opens a pipe for the child's standard stream `number`. Only our end is non-blocking. */
int sley__child_pipe(int number, int *ours, int *theirs);

#endif
