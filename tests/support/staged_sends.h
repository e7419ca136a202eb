/* A window on the kernel's sends of datagrams. Loopback always has room, so a lack of it is staged.
 * Each system's kernel_sends.h stands in for its calls, in the one file that includes it. */
#ifndef SLEY_TESTS_STAGED_SENDS_H
#define SLEY_TESTS_STAGED_SENDS_H

#include "harness.h"

static _Thread_local struct {
    size_t calls, parcels;
    size_t refusals; /* Calls that are yet to find no room. */
    bool fickle;     /* Calls find room for a random number of parcels. */
} kernel;

/* Gives how many of `count` parcels find room in this call. */
static inline unsigned kernel_admits(unsigned count)
{
    if (kernel.fickle)
        count = (unsigned)random_below(count + 1);
    if (kernel.refusals == 0)
        return count;
    kernel.refusals--;
    return 0;
}

#endif
