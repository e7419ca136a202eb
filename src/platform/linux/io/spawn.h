/* Two ways to start a program in a new process, from one plan.
 *
 * posix_spawn (spawn.c) is the usual way, because it does not copy the address space. It cannot
 * change the user, so a child with credentials is forked (spawn_as_user.c). As posix_spawn's own
 * calls do, these give 0 or a positive errno. */
#ifndef SLEY_PLATFORM_LINUX_IO_SPAWN_H
#define SLEY_PLATFORM_LINUX_IO_SPAWN_H

#include "platform/io/child.h"

enum { SLEY__CHILD_FDS = SLEY__STANDARD_STREAMS + SLEY_PROCESS_MAX_FDS };

/* As the source of a child's descriptor: the number stays as it is. */
enum { SLEY__INHERITED = -1 };

typedef struct sley__spawn_plan {
    char *const *argv, *const *env;
    const sley_process_options *options;
    /* In rising order, each number below `count` becomes a duplicate of its source. */
    int count;
    int sources[SLEY__CHILD_FDS];
} sley__spawn_plan;

/* Sets `*denied` if it was the change of credentials that failed. */
int sley__spawn(pid_t *pid, const char *const argv[], const sley_process_options *options,
                bool *denied);
int sley__spawn_as_user(pid_t *pid, const sley__spawn_plan *plan, bool *denied);

/* The highest number to close in a child, where a range cannot be closed in one call. */
int sley__spawn_last_fd(void);

#endif
