/* Scopes: what is started inside one ends before it does. */
#ifndef SLEY_SCOPE_H
#define SLEY_SCOPE_H

#include <sley/base.h>

SLEY_BEGIN_DECLS

/** A declaration that makes the rest of its block a scope, in a task or on a plain thread. What is
 * started there belongs to the block. However you leave the block, sley first waits for all of
 * those ops, so they may use the locals that are declared above this line. It cannot fail, and
 * needs gcc or clang. Do not leave the block by longjmp or pthread_exit. In a callback it only logs
 * a line. */
#define SLEY_SCOPE SLEY__BLOCK(__COUNTER__, false)

/** As SLEY_SCOPE, but the first failure of a started op cancels the others, and the rest of the
 * block. */
#define SLEY_SCOPE_OK SLEY__BLOCK(__COUNTER__, true)

/** The storage that SLEY_SCOPE declares. */
typedef struct sley_scope_block {
    uint64_t opaque[56];
} sley_scope_block;

/** The first half of SLEY_SCOPE. Use that instead.
 *
 * Returns: `block`. */
SLEY_API sley_scope_block *sley_scope_enter(sley_scope_block *block, bool fail_fast);

/** The second half of SLEY_SCOPE, for the innermost block of the calling task. */
SLEY_API void sley_scope_leave(sley_scope_block **block);

#define SLEY__BLOCK(number, fail_fast) SLEY__NUMBERED_BLOCK(number, fail_fast)
#define SLEY__NUMBERED_BLOCK(number, fail_fast)                                    \
    sley_scope_block sley__block_##number,                                         \
        *sley__leave_##number __attribute__((cleanup(sley_scope_leave), unused)) = \
            sley_scope_enter(&sley__block_##number, fail_fast)

/** Runs `op` as the body of a new scope, which owns all that is started inside it.
 *
 * Yields:  the body's result, once the body and everything started have ended.
 * Cancel:  cancels the body and everything that was started, and whatever is started later. */
SLEY_API SLEY_USE sley_op *sley_scope(sley_op *op);

/** As sley_scope(), but the first failure inside cancels the rest, and is its result. An op that
 * was cancelled alone, through its future, is no failure. */
SLEY_API SLEY_USE sley_op *sley_scope_ok(sley_op *op);

/** Describes a wait until all that was started in the scope has ended. Await it in the code that
 * the scope was opened for, or on a plain thread for the root scope. It also waits for what was
 * started on other threads inside sley_on(). With no memory left, the process can still make 1,024
 * of these ops at a time.
 *
 * Yields:  0; -EDEADLK, with a log line, in an op that the scope would itself be waiting for.
 * Cancel:  no effect. It starts, and goes on, in a cancelled task. */
SLEY_API SLEY_USE sley_op *sley_scope_wait(void);

/** Returns: the first failure so far of an op that was started in the caller's innermost scope, or
 *          0. After sley_scope_wait() that is final. An op that was cancelled alone, through its
 *          future, is no failure. Inside sley_on(), only what was started there counts. In the root
 *          scope of a pool or a strand it is always 0. */
SLEY_API ssize_t sley_scope_failure(void);

/** Cancels the caller's innermost scope: now if `after` is zero or less, otherwise that much later.
 * Of several calls the earliest time holds. A thread's root scope includes the thread's own awaits,
 * and stays cancelled until the loop is closed. Unrelated code shares the root scope of a pool or a
 * strand, so there the call only logs a line. */
SLEY_API void sley_scope_cancel(sley_ns after);

SLEY_END_DECLS

#endif
