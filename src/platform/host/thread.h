/* The system's threads. Code that a simulation may run uses platform/io/threads.h instead. */
#ifndef SLEY_PLATFORM_HOST_THREAD_H
#define SLEY_PLATFORM_HOST_THREAD_H

#include "platform/host/self.h"
#include "platform/host/types.h"

#include <sley/base.h>

#include <stdatomic.h>
#include <stdbool.h>

struct sley_loop;

typedef struct sley__thread {
    const struct sley__threads *table; /* That started it. */
    union {
        sley__host_thread host;
        void *record;
    };
} sley__thread;

/* What a thread runs. Both functions take `arg`. */
typedef struct sley__thread_main {
    const char *name;
    void *(*run)(void *arg);
    /* Makes `run` return soon, and does not wait. A simulation calls it as it ends, since its
     * threads cannot outlive it. Only sley__host_threads may be given NULL. */
    void (*ask_to_end)(void *arg);
    void *arg;
} sley__thread_main;

typedef struct sley__threads {
    /* Starts a thread that takes none of the signals which are meant for the program. With `out`
     * NULL the thread is detached. Returns 0 or a negative errno. */
    int (*start)(sley__thread *out, const sley__thread_main *main);
    void (*join)(sley__thread thread);
    void (*detach)(sley__thread thread);
    /* Sleeps while `*word` is `seen`, until a wake or the steady `deadline`. May return early. */
    void (*wait)(_Atomic uint32_t *word, uint32_t seen, sley_ns deadline);
    /* Wakes up to `count` threads that wait on `word`. The caller has changed the word, which may
     * have been freed since. */
    void (*wake)(_Atomic uint32_t *word, int count);
    /* As sley__usable_cpus(), sley__thread_id() and sley__thread_name(). */
    int (*cpus)(void);
    int (*id)(void);
    const char *(*name)(int id, char text[SLEY__THREAD_NAME_SIZE]);

    /* The rest are NULL, except in a simulation. */

    /* Perhaps lets other threads run first, so the caller holds no lock. False if there is none. */
    bool (*preempt)(void);
    /* If `loop` is another simulated thread's, calls `fn` on that thread at once, wherever it has
     * paused, and gives true. `fn` must not wait. */
    bool (*visit)(const struct sley_loop *loop, void (*fn)(void *arg), void *arg);
    /* Memory for `key` that is zeroed at first and ends with the simulation, or NULL. */
    void *(*local)(const void *key, size_t size);
    /* Takes the time that a user's blocking call would. */
    void (*delay_call)(void);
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
