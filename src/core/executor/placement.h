/* Places long-lived ops, such as connections, on the least loaded worker of a pool. */
#ifndef SLEY_CORE_EXECUTOR_PLACEMENT_H
#define SLEY_CORE_EXECUTOR_PLACEMENT_H

#include "core/executor/executor.h"
#include "core/time/alarm.h"

#include <sley/pool.h>

/* Used on one thread, from a task or callback. */
typedef struct sley__placer {
    sley_executor executor;
    sley_pool *pool;
    sley__alarm stall_check; /* Set while a job may be waiting for the worker that it was given. */
} sley__placer;

/* Gives an executor that is only for sley_on(), and runs ops on `ex`. Unless `ex` is a pool with
 * workers to choose from, that is `ex` itself, which may be NULL. */
sley_executor *sley__placer_open(sley__placer *placer, sley_executor *ex);

/* After the ops have ended. */
void sley__placer_close(sley__placer *placer, sley_loop *loop);

#endif
