/* All of sley's thread-local storage.
 *
 * It is reached without a call, so a sley that is loaded by dlopen takes it from a small reserve
 * that all plug-ins share. Keep it within 64 bytes: further state belongs in the loop, or behind a
 * sley__thread_key. Since it is one struct, a simulation can switch threads by assigning it. */
#ifndef SLEY_PLATFORM_HOST_THREAD_STATE_H
#define SLEY_PLATFORM_HOST_THREAD_STATE_H

#include "base/compiler.h"

#include <stdint.h>

typedef struct sley__io_counters {
    uint64_t calls;          /* System calls. */
    uint64_t received, sent; /* Bytes. */
} sley__io_counters;

typedef struct sley__thread_state {
    struct sley_loop *loop;             /* NULL if the thread has none. */
    struct sley__record_cache *records; /* Never NULL: see memory/record.h. */
    const struct sley__io *io;          /* Never NULL: see platform/io.h. */
    struct sley__world *world;          /* The simulated world that the thread is in, or NULL. */
    sley__io_counters counters;
    const struct sley__blocking_call *blocking_call; /* That the thread is inside, or NULL. */
} sley__thread_state;

extern SLEY__THREAD_LOCAL sley__thread_state sley__tls;

#endif
