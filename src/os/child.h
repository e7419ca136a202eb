/* Starts, signals and reaps child processes. Failures are negative errno values. */
#ifndef SLEY_OS_CHILD_H
#define SLEY_OS_CHILD_H

#include <sley/process.h>

enum { SLEY__STANDARD_STREAMS = 3 };

/* Gives the child's ID. The options hold no pipe. A failure is logged with its cause. */
pid_t sley__child_start(const char *const argv[], const sley_process_options *options);

/* A descriptor that turns readable when the child ends. Old kernels and sandboxes have none. */
int sley__child_descriptor(pid_t pid);

/* Gives the status of a child that has ended, or -EAGAIN. Until it is reaped, its ID is its own. */
int sley__child_status(pid_t pid, bool reap);

/* Reaps the child, now or soon after it ends. */
void sley__child_abandon(pid_t pid);

/* Opens a pipe for the child's standard stream `number`. Only our end is non-blocking. */
int sley__child_pipe(int number, int *ours, int *theirs);

#endif
