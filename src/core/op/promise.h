/* Futures that belong to no op or loop: whoever makes one gives it its result. */
#ifndef SLEY_CORE_OP_PROMISE_H
#define SLEY_CORE_OP_PROMISE_H

#include <sley/future.h>

/* Both hooks are optional, and are called on any thread with no lock held. */
typedef struct sley__promise_class {
    /* At most once. The promise may be resolved meanwhile, or from this hook. */
    void (*cancel)(void *state);
    /* The promise has been resolved, and its last handle has gone. */
    void (*free)(void *state);
} sley__promise_class;

/* Gives the handle, with `state_size` bytes behind it that are not zeroed. NULL if no memory. */
sley_future *sley__promise_new(const sley__promise_class *cls, size_t state_size);

void *sley__promise_state(sley_future *f);
sley_future *sley__promise_of(void *state);

/* Exactly once, from any thread. It may free the promise, and ends the joins on this loop. */
void sley__promise_resolve(sley_future *f, ssize_t result);

#endif
