/* Broadcasts: each message is stored once, and reaches every subscriber. */
#ifndef SLEY_BROADCAST_H
#define SLEY_BROADCAST_H

#include <sley/base.h>

SLEY_BEGIN_DECLS

/** Keeps the latest messages of any number of senders. Every subscriber sees them in the same
 * order. Every call works from any thread. */
typedef struct sley_broadcast sley_broadcast;

/** One subscriber's place in a broadcast. It is fastest on the thread that subscribed. */
typedef struct sley_subscription sley_subscription;

/** What a send does when a subscriber is a whole capacity behind. */
typedef enum sley_broadcast_policy {
    /** It overwrites the oldest message, and the subscriber is told. Sends never wait. */
    SLEY_BROADCAST_OVERWRITE,
    /** It waits for the subscriber, who therefore misses nothing. */
    SLEY_BROADCAST_WAIT,
} sley_broadcast_policy;

/** Makes a broadcast that keeps `capacity` messages of up to `max_size` bytes. It allocates all the
 * memory for messages here.
 *
 * Returns: 0; -ENOMEM; -EINVAL, with a log line, for a NULL `out`, a `capacity` of 0 or an unknown
 *          policy. On failure `*out` is NULL. */
SLEY_API int sley_broadcast_create(sley_broadcast **out, size_t max_size, size_t capacity,
                                   sley_broadcast_policy policy);

/** Describes copying a message into `b`, for those who are subscribed by then, if any.
 *
 * Yields:  0; or, with nothing sent, -EPIPE if `b` is closed, -EMSGSIZE if `size` is over
 *          `max_size`, and -EINVAL, with a log line, if `data` is NULL and `size` is not 0.
 * Cancel:  yields -ECANCELED and sends nothing.
 * Borrows: `b` and `data` until the op has ended. */
SLEY_API SLEY_USE sley_op *sley_broadcast_send(sley_broadcast *b, const void *data, size_t size);

/** Sends without waiting, and so also in a cancelled task. No subscriber runs inside this call.
 *
 * Returns: as sley_broadcast_send() yields; -EAGAIN where that would wait. */
SLEY_API int sley_broadcast_try_send(sley_broadcast *b, const void *data, size_t size);

/** Fails all waiting and later sends. What was sent can still be received. */
SLEY_API void sley_broadcast_close(sley_broadcast *b);

/** Closes `b`, and frees it once its last subscription is destroyed. Sends that are already waiting
 * end as after a close; no other may start. NULL is ignored. */
SLEY_API void sley_broadcast_destroy(sley_broadcast *b);

/** Subscribes to the messages that are sent from here on.
 *
 * Returns: 0; -ENOMEM; -EINVAL, with a log line, if an argument is NULL. On failure `*out` is NULL.
 */
SLEY_API int sley_broadcast_subscribe(sley_subscription **out, sley_broadcast *b);

/** Describes copying the subscriber's next message to `buf`, once there is one.
 *
 * Yields:  the message's size; -ENOBUFS, once for each gap, if messages were overwritten, after
 *          which comes the oldest that is left; -EPIPE if the broadcast is closed and all has been
 *          received. With nothing taken: -EMSGSIZE if the message is larger than `cap`; -EINVAL,
 *          with a log line, if `buf` is NULL and `cap` is not 0.
 * Cancel:  yields -ECANCELED and takes nothing.
 * Borrows: `s` and `buf` until the op has ended. */
SLEY_API SLEY_USE sley_op *sley_subscription_recv(sley_subscription *s, void *buf, size_t cap);

/** Receives without waiting.
 *
 * Returns: as sley_subscription_recv() yields; -EAGAIN where that would wait. */
SLEY_API ssize_t sley_subscription_try_recv(sley_subscription *s, void *buf, size_t cap);

/** How many messages were in the gap that the latest -ENOBUFS reported, or 0. */
SLEY_API uint64_t sley_subscription_missed(sley_subscription *s);

/** Unsubscribes and frees `s`, whose receives have ended. NULL is ignored. */
SLEY_API void sley_subscription_destroy(sley_subscription *s);

SLEY_END_DECLS

#endif
