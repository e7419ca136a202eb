/* Catches signals for any number of catchers, on any threads. */
#ifndef SLEY_PLATFORM_IO_SIGNAL_H
#define SLEY_PLATFORM_IO_SIGNAL_H

#include "base/list.h"

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

enum { SLEY__LAST_SIGNAL = 64 };

typedef struct sley__catcher {
    sley__link link;
    uint64_t signals; /* Bit 0 is signal 1. */
    int fd;           /* Readable after an arrival. */
    _Atomic uint32_t held[SLEY__LAST_SIGNAL];
} sley__catcher;

/* Gives the descriptor, which the caller closes after sley__catcher_stop. Or, with nothing changed,
 * a negative errno: -EINVAL, logged, for what cannot be caught. */
int sley__catcher_start(sley__catcher *catcher, const int signos[], size_t count);

/* A signal that no catcher wants any more gets its earlier action back. What is held can still be
 * taken. Stopping again does nothing. */
void sley__catcher_stop(sley__catcher *catcher);

/* Takes one arrival of the lowest signal held. Gives 0 if there is none. */
int sley__catcher_take(sley__catcher *catcher);

/* Blocks, with its signals unblocked, until one has come, and takes all. False if it cannot. */
bool sley__catcher_wait(sley__catcher *catcher);

/* Makes the descriptor unreadable until the next arrival. */
void sley__catcher_quieten(sley__catcher *catcher);

#endif
