/* How a module keeps its state sound across fork().
 *
 * A descriptor needs only sley__fd_own(), and an object with a binding needs nothing. A module
 * with a process-wide lock, list or thread, or a thread-local list, says SLEY__AT_FORK once. */
#ifndef SLEY_PLATFORM_HOST_FORK_H
#define SLEY_PLATFORM_HOST_FORK_H

#include <pthread.h>

/* `before` takes the module's lock and `in_parent` releases it. `in_child` also forgets what the
 * parent had, and touches nothing that the two share. Any may be NULL. Modules take turns in no
 * fixed order, so a lock that `before` takes is never held while another such lock is taken.
 *
 * Being registered first, these run inside the program's own handlers, which may thus use sley. */
#define SLEY__AT_FORK(before, in_parent, in_child)                        \
    __attribute__((constructor(101))) static void prepare_for_forks(void) \
    {                                                                     \
        (void)pthread_atfork(before, in_parent, in_child);                \
    }

#endif
