/* Where work goes that wants threads of its own. A simulation has one thread, and stands in for
 * them. The layers above define both tables, since the entries are theirs. */
#ifndef SLEY_PLATFORM_IO_EXECUTORS_H
#define SLEY_PLATFORM_IO_EXECUTORS_H

#include "platform/io.h"

struct sley_pool;
struct sley_active;
struct sley__blocking_job;

typedef struct sley__executors {
    /* sley_pool_create(), with its arguments checked. */
    int (*create_pool)(struct sley_pool **out, int threads);
    /* Gives an executor to an active object that was made without one: 0 or a negative errno. */
    int (*host_active)(struct sley_active *active);
    /* 0 if a user's own function may run as a blocking job. Otherwise -ENOTSUP, logged. */
    int (*admit_blocking_call)(void);
    void (*submit_blocking)(struct sley__blocking_job *job);
} sley__executors;

extern const sley__executors sley__thread_executors, sley__simulated_executors;

#endif
