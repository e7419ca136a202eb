/* Channels: bounded queues between tasks and threads. */
#ifndef SLEY_CHANNEL_H
#define SLEY_CHANNEL_H

#include <sley/base.h>

SLEY_BEGIN_DECLS

/** Carries copies of items of one size, first in, first out, between any number of senders and
 * receivers. Waiters are woken oldest first. A caller that is already running may get in ahead of a
 * waiter that is still waking, and that waiter is then served next. Every call works from any
 * thread. */
typedef struct sley_channel sley_channel;

/** Makes a channel that holds up to `capacity` items. If `item_size` is 0, items may be NULL.
 *
 * Returns: 0; -ENOMEM; -EINVAL, with a log line, if `out` is NULL or `capacity` is 0. */
SLEY_API int sley_channel_create(sley_channel **out, size_t item_size, size_t capacity);

/** Releases what an item owns. `item` points at the channel's copy. It must not await, or use the
 * channel. */
typedef void sley_channel_destructor_fn(void *item, void *arg);

/** Has `fn` called for each item that is left when `c` is freed, oldest first. That is inside
 * sley_channel_destroy(), or else as the last op that was waiting then ends. NULL undoes this. */
SLEY_API void sley_channel_set_destructor(sley_channel *c, sley_channel_destructor_fn *fn,
                                          void *arg);

/** Describes copying `*item` into `c`, once there is room.
 *
 * Yields:  0; -EPIPE, with nothing sent, if `c` is closed; -EINVAL, with a log line, if `item` is
 *          NULL.
 * Cancel:  yields -ECANCELED and sends nothing.
 * Borrows: `c` and `item` until the op has ended. */
SLEY_API SLEY_USE sley_op *sley_channel_send(sley_channel *c, const void *item);

/** Describes moving the oldest item of `c` to `*item`, once there is one.
 *
 * Yields:  0; -EPIPE if `c` is closed and empty; -EINVAL, with a log line, if `item` is NULL.
 * Cancel:  yields -ECANCELED, and leaves `c` and `*item` as they were.
 * Borrows: `c` and `item` until the op has ended. */
SLEY_API SLEY_USE sley_op *sley_channel_recv(sley_channel *c, void *item);

/** Sends without waiting.
 *
 * Returns: as sley_channel_send() yields; -EAGAIN where that would wait. */
SLEY_API int sley_channel_try_send(sley_channel *c, const void *item);

/** Receives without waiting.
 *
 * Returns: as sley_channel_recv() yields; -EAGAIN where that would wait. */
SLEY_API int sley_channel_try_recv(sley_channel *c, void *item);

/** Fails all waiting and later sends. What was sent can still be received. Closing again does
 * nothing. */
SLEY_API void sley_channel_close(sley_channel *c);

/** Closes `c` and frees it, with the items left in it. Ops that are already waiting end as after a
 * close; no other may start. NULL is ignored. */
SLEY_API void sley_channel_destroy(sley_channel *c);

SLEY_END_DECLS

#endif
