/* Events: a value that is set once and awaited from anywhere. */
#ifndef SLEY_EVENT_H
#define SLEY_EVENT_H

#include <sley/base.h>

SLEY_BEGIN_DECLS

/** Works across threads. It is unset when zeroed, needs no clean-up, and may be freed as soon as
 * the last wait on it has returned. */
typedef struct sley_event {
    uint64_t opaque[4];
} sley_event;

/** Ends every wait with `value`, and makes later waits give it at once. */
SLEY_API void sley_event_set(sley_event *e, ssize_t value);

/** Makes later waits wait again. Those that a set has already woken keep its value. */
SLEY_API void sley_event_reset(sley_event *e);

/** Tells whether `e` is set, also in a cancelled task. If so it stores the value, unless `value` is
 * NULL. */
SLEY_API bool sley_event_is_set(sley_event *e, ssize_t *value);

/** Describes a wait until `e` is set.
 *
 * Yields:  the value that it was set to.
 * Cancel:  yields -ECANCELED, unless a set has already woken it.
 * Borrows: `e` until the op has ended. */
SLEY_API SLEY_USE sley_op *sley_event_wait(sley_event *e);

SLEY_END_DECLS

#endif
