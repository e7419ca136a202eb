/* Starts threads, puts them to sleep, and counts the CPUs that they can use. */
#ifndef SLEY_PLATFORM_HOST_THREAD_H
#define SLEY_PLATFORM_HOST_THREAD_H

#include <sley/base.h>

#include <pthread.h>
#include <stdatomic.h>

/* Starts a joinable thread that blocks asynchronous signals: 0 or a negative errno. */
int sley__thread_start(pthread_t *thread, const char *name, void *(*fn)(void *), void *arg);

/* Sleeps while `*word` is `seen`, until a wake or the steady `deadline`. It may return early. */
void sley__futex_wait(_Atomic uint32_t *word, uint32_t seen, sley_ns deadline);
void sley__futex_wake(_Atomic uint32_t *word);

/* By the calling thread's affinity mask and the cgroup's CPU limit; at least 1. */
int sley__usable_cpus(void);

#endif
