/* How a module keeps its state sound across fork().
 *
 * A descriptor needs only sley__fd_own(), and an object with a binding needs nothing. A module
 * with a process-wide lock, list or thread, says SLEY__AT_FORK once. */
#ifndef SLEY_PLATFORM_HOST_FORK_H
#define SLEY_PLATFORM_HOST_FORK_H

#include "platform/host/mutex.h"

void sley__at_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void));

/* `before` takes the module's lock and `in_parent` releases it. `in_child` also forgets what the
 * parent had, and touches nothing that the two share. Any may be NULL. Modules take turns in no
 * fixed order, so a lock that `before` takes is never held while another such lock is taken.
 *
 * Being registered first, these run inside the program's own handlers, which may thus use sley. */
#define SLEY__AT_FORK(before, in_parent, in_child)                        \
    __attribute__((constructor(101))) static void prepare_for_forks(void) \
    {                                                                     \
        sley__at_fork(before, in_parent, in_child);                       \
    }

#endif
