/* Monitor Objects: a re-entrant lock and its condition. */
#ifndef SLEY_MONITOR_H
#define SLEY_MONITOR_H

#include <sley/base.h>

SLEY_BEGIN_DECLS

/** A lock that its owner may take again, with a condition to wait for. The owner is the task or
 * thread that awaited sley_monitor_enter(), together with the tasks that it awaits in turn. So
 * await an enter or a wait directly, or inside an op such as sley_timeout() or sley_into(). Do not
 * start it, or put it into a combinator or sley_on(). An owner must leave before it ends.
 *
 * It works across threads. It is free when zeroed, needs no clean-up, and may be freed as soon as
 * it has no owner and the last wait on it has returned. */
typedef struct sley_monitor {
    uint64_t opaque[13];
} sley_monitor;

/** Describes entering `m`, in the order of sley_mutex_lock(). Its owner enters again at once.
 *
 * Yields:  0; -EPERM at once, with a log line, if it is not awaited as described above. In a
 *          sley_any_of() it would so win without having entered: use sley_timeout() instead.
 * Cancel:  yields -ECANCELED, and has not entered.
 * Borrows: `m` until the op has ended. */
SLEY_API SLEY_USE sley_op *sley_monitor_enter(sley_monitor *m);

/** Undoes one enter. Called by anyone but the owner, it only logs a line. */
SLEY_API void sley_monitor_leave(sley_monitor *m);

/** Describes giving up every level of `m`, waiting for a notify, and taking them all back. Others
 * may enter first, so test the condition again.
 *
 * Yields:  0; -EPERM at once, with a log line, unless the owner awaits it.
 * Cancel:  as sley_cond_wait(): every level is held again however it ends.
 * Borrows: `m` until the op has ended. */
SLEY_API SLEY_USE sley_op *sley_monitor_wait(sley_monitor *m);

/** Wakes the oldest waiter, if there is one. The caller need not be the owner. */
SLEY_API void sley_monitor_notify_one(sley_monitor *m);

/** Wakes all who are waiting now. The caller need not be the owner. */
SLEY_API void sley_monitor_notify_all(sley_monitor *m);

SLEY_END_DECLS

#endif
