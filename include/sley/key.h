/* Keyed waits: the cheapest signal between the tasks of one thread. */
#ifndef SLEY_KEY_H
#define SLEY_KEY_H

#include <sley/base.h>

SLEY_BEGIN_DECLS

/** Describes a wait for the next sley_key_notify() of `key` on this thread.
 *
 * Yields:  the value notified.
 * Cancel:  yields -ECANCELED, unless sley_key_notify() has already woken it. */
SLEY_API SLEY_USE sley_op *sley_key_wait(uint64_t key);

/** Ends this thread's waits on `key`, oldest first. None of their tasks or handlers runs inside
 * the call. With no waiter, nothing is remembered.
 *
 * Returns: how many it woke. */
SLEY_API size_t sley_key_notify(uint64_t key, ssize_t value);

SLEY_END_DECLS

#endif
