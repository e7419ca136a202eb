/* The system's threads. Code that a simulation may run uses platform/io/threads.h instead. */
#ifndef SLEY_PLATFORM_HOST_THREAD_H
#define SLEY_PLATFORM_HOST_THREAD_H

#include "platform/host/types.h"

#include <sley/base.h>

#include <stdatomic.h>
#include <stdbool.h>

typedef struct sley__threads {
    /* Starts a thread that takes none of the signals which are meant for the program. With `out`
     * NULL the thread is detached. Returns 0 or a negative errno. */
    int (*start)(sley__thread *out, const char *name, void *(*fn)(void *), void *arg);
    void (*join)(sley__thread thread);
    void (*detach)(sley__thread thread);
    /* Sleeps while `*word` is `seen`, until a wake or the steady `deadline`. May return early. */
    void (*wait)(_Atomic uint32_t *word, uint32_t seen, sley_ns deadline);
    /* Wakes up to `count` threads that wait on `word`, which may have been freed meanwhile. */
    void (*wake)(_Atomic uint32_t *word, int count);
} sley__threads;

extern const sley__threads sley__host_threads;

/* Lets another thread run. With `nap` it sleeps briefly, so that one of lower priority can. */
void sley__thread_yield(bool nap);

/* By the calling thread's affinity mask and the cgroup's CPU limit; at least 1. */
int sley__usable_cpus(void);

/* The system's steady clock, even in a simulation: for spins, and for waits on real threads. */
sley_ns sley__clock_real(void);

/* A key holds one pointer for each thread. `at_thread_end`, which may be NULL, is called with a
 * pointer that is left when its thread ends. Create keys as the library loads. */
void sley__thread_key_create(sley__thread_key *key, void (*at_thread_end)(void *value));
void *sley__thread_key_get(sley__thread_key key);
int sley__thread_key_set(sley__thread_key key, const void *value); /* 0 or -ENOMEM. */

#endif
