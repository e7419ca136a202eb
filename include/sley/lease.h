/* Leases: a bounded pool of connections or other items, which are made on demand. */
#ifndef SLEY_LEASE_H
#define SLEY_LEASE_H

#include <sley/base.h>

SLEY_BEGIN_DECLS

/** Lends each of its items to one user at a time. Waiters are woken oldest first. A caller that is
 * already running may get in ahead of a waiter that is still waking, and that waiter is then served
 * next. Every call works from any thread. */
typedef struct sley_lease_pool sley_lease_pool;

/** Describes making an item. If the op yields 0 or more, the item is in `*out`. Otherwise the op
 * leaves nothing to destroy. The op runs as a child of the lease that needs the item. */
typedef sley_op *sley_lease_make_fn(void **out, void *arg);

/** Destroys an item, on any thread that uses the pool. It must not await. */
typedef void sley_lease_destroy_fn(void *item, void *arg);

/** For sley_lease_pool_create(). */
typedef struct sley_lease_options {
    /** The most items that are leased, idle or being made; from 1 to 1,048,576. */
    size_t limit;
    /** Required. */
    sley_lease_make_fn *make;
    /** Optional. */
    sley_lease_destroy_fn *destroy;
    /** For `make` and `destroy`. */
    void *arg;
    /** The most items that are kept idle; `limit` by default. */
    size_t max_idle;
    /** An item that has been idle for about this long is destroyed; never by default. */
    sley_ns idle_timeout;
    uint64_t reserved[4];
} sley_lease_options;

/** Makes an empty pool.
 *
 * Returns: 0; -ENOMEM; or -EINVAL, with a log line. On failure `*out` is NULL.
 * Borrows: `options->arg` until the pool is destroyed and its last lease has ended. */
SLEY_API int sley_lease_pool_create(sley_lease_pool **out, const sley_lease_options *options);

/** Destroys the idle items and fails the waiting leases; no other may start. Items that are leased
 * must still be given back, and are destroyed then. The pool is freed after the last of them. NULL
 * is ignored. */
SLEY_API void sley_lease_pool_destroy(sley_lease_pool *pool);

/** Describes leasing an item: the one that was given back last, or else a new one. At the limit it
 * waits.
 *
 * Yields:  0, with the item in `*out`; the failure of the op that makes an item; -EPIPE if the pool
 *          was destroyed; -ENOMEM; -EINVAL, with a log line, if an argument is NULL.
 * Cancel:  yields -ECANCELED, and leaves `*out` as it was. It cancels the making of an item and
 *          waits for that to end. An item that is made all the same stays in the pool.
 * Borrows: `pool` and `out` until the op has ended. */
SLEY_API SLEY_USE sley_op *sley_lease(sley_lease_pool *pool, void **out);

/** Leases an idle item, if there is one that is not reserved for a waiter, and tells whether it
 * did. It makes none. Neither argument may be NULL. */
SLEY_API bool sley_lease_try(sley_lease_pool *pool, void **out);

/** Gives a leased item back. It never waits or fails, so it works in a cancelled task. No waiter
 * runs inside this call. If nothing is leased, it only logs a line. */
SLEY_API void sley_lease_return(sley_lease_pool *pool, void *item);

/** As sley_lease_return(), for a broken item: destroys it, which makes room for a new one. */
SLEY_API void sley_lease_drop(sley_lease_pool *pool, void *item);

SLEY_END_DECLS

#endif
