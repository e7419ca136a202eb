/* Pools and strands that tests do not have to check for, and ways to meet on other threads. */
#ifndef SLEY_TESTS_WORKERS_H
#define SLEY_TESTS_WORKERS_H

#include "steps.h"

#include <stdatomic.h>

sley_pool *pool_of(int threads);
sley_strand *strand_on(sley_executor *inner);
/* Waits until the pool has no work left, and destroys it. */
void pool_finish(sley_pool *pool);
/* A thread's body: attaches to the pool, and gives what that returned as an intptr_t. */
void *attach_to(void *pool);

/* Adds one to an atomic_int. */
void count_up(void *counter);
/* Blocks the thread until the counter has reached `count`. */
void block_until(atomic_int *counter, int count);

/* Four threads post to `executor` at once. Every callback must run, one at a time and in its
 * poster's order. */
void assert_posts_from_many_threads_run_in_turn(sley_executor *executor);

#endif
