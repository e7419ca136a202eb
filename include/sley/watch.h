/* Reactor: the readiness of descriptors that the caller owns, for libraries that do their own I/O.
 *
 * Events are POLLIN, POLLOUT, POLLPRI, POLLRDHUP and their kin from <poll.h>. POLLERR and POLLHUP
 * are reported unasked. A regular file is always ready. A descriptor may have any number of waits
 * and watches. sley never reads, closes or changes it. Somebody else may use up the readiness
 * before the report is acted on, so make the descriptor non-blocking. */
#ifndef SLEY_WATCH_H
#define SLEY_WATCH_H

#include <sley/base.h>

#if SLEY__POSIX
#include <poll.h>
#endif

SLEY_BEGIN_DECLS

/** Describes a wait until `fd` is ready for any of `events`, which it may be already.
 *
 * Yields:  the events that hold; -EBADF if `fd` is not open; -EINVAL, logged, for unknown events;
 *          -EINVAL if a regular file is asked for neither input nor output; otherwise a negative
 *          errno.
 * Cancel:  yields -ECANCELED.
 * Borrows: `fd` until the op yields. It may be closed at once after that. */
SLEY_API SLEY_USE sley_op *sley_fd_wait(int fd, int events);

/** A level-triggered handler: it is called once in every tick in which its descriptor is ready. */
typedef struct sley_watch sley_watch;

/** A callback in the root scope, on the loop and in the strand where the watch was made. It may
 * modify or destroy any watch, its own included. If the descriptor can no longer be watched, the
 * watch is paused, a line is logged, and `events` is POLLNVAL. */
typedef void sley_watch_fn(int fd, int events, void *arg);

/** Watches `fd` on the calling thread's loop, until the watch is destroyed or the loop closes.
 * With no `events` the watch is paused: it reports nothing. Otherwise it is outstanding work.
 *
 * Returns: 0; -EBADF if `fd` is not open; -EINVAL, logged, for a NULL argument or unknown events;
 *          otherwise a negative errno. On failure `*out` is NULL.
 * Borrows: `fd` and `arg` until the watch is destroyed. */
SLEY_API int sley_watch_create(sley_watch **out, int fd, int events, sley_watch_fn *fn, void *arg);

/** Replaces the events. Those that are dropped are not reported again, even in this tick.
 *
 * Returns: 0; -EINVAL or -EXDEV, logged; -ESHUTDOWN, logged, once the watch's loop has closed;
 *          otherwise a negative errno, with the watch paused.
 * Thread:  the watch's. */
SLEY_API int sley_watch_modify(sley_watch *w, int events);

/** Ends the watch. The handler is not called again, and the descriptor may be closed at once.
 * NULL is ignored.
 *
 * Thread:  the watch's. From another, the watch ends in its loop's next tick, and until then the
 *          handler may still be running. */
SLEY_API void sley_watch_destroy(sley_watch *w);

SLEY_END_DECLS

#endif
