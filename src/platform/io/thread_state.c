/* The state with which each thread begins. */
#include "platform/host/thread_state.h"

#include "memory/record.h"
#include "platform/io.h"

SLEY__THREAD_LOCAL sley__thread_state sley__tls = {.records = &sley__no_record_cache,
                                                   .io = &sley__default_io};
