/* The table by which pools, active objects and blocking calls get threads. */
#include "core/executor/pool.h"
#include "platform/io/executors.h"
#include "sync/active.h"
#include "sync/blocking.h"

static int admit_blocking_call(void) { return 0; }

const sley__executors sley__thread_executors = {.create_pool = sley__thread_pool_create,
                                                .host_active = sley__active_start_thread,
                                                .admit_blocking_call = admit_blocking_call,
                                                .submit_blocking = sley__blocking_queue};
