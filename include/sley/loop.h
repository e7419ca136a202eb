/* The loop: every thread has one, made on first use and closed when the thread ends. */
#ifndef SLEY_LOOP_H
#define SLEY_LOOP_H

#include <sley/base.h>

SLEY_BEGIN_DECLS

/** One thread's queue of work, timers and back end. */
typedef struct sley_loop sley_loop;

/** For sley_loop_open(). */
typedef struct sley_loop_options {
    /** "io_uring", "epoll" or "sim"; else the variable SLEY_BACKEND; else the best that works. */
    const char *backend;
    /** The size of each task's stack; 256 KiB by default. Rounded as by sley_stack_size(). */
    size_t stack_size;
    /** For "sim", from 1 up; else the variable SLEY_SEED; else 1. See sley/sim.h. */
    int64_t seed;
    uint64_t reserved[4];
} sley_loop_options;

/** Makes the calling thread's loop, with options. A back end that is asked for by name is opened
 * now; otherwise that waits for the first I/O.
 *
 * Returns: 0; -EBUSY if the thread has a loop; -EINVAL, with a log line, for a bad option; -ENOMEM;
 *          or why the named back end cannot be used. */
SLEY_API int sley_loop_open(const sley_loop_options *options);

/** Closes the calling thread's loop, if it has one: cancels the root scope, runs every callback
 * that was accepted, waits for its ops, sends what was written (for 30 s at most on sockets) and
 * frees everything. Neither sley_loop_stop() nor sley_work_begin() affects it. The thread may then
 * open another.
 *
 * Returns: 0; -EDEADLK inside a task or callback. */
SLEY_API int sley_loop_close(void);

/** The calling thread's loop, made if need be. NULL if there is no memory. */
SLEY_API sley_loop *sley_this_loop(void);

/** The loop's executor, valid until the loop closes. NULL for a NULL loop.
 *
 * Thread:  any. */
SLEY_API sley_executor *sley_loop_executor(sley_loop *loop);

/** The name of the loop's back end, which its own thread opens here if need be.
 *
 * Returns: NULL if none is open.
 * Thread:  any. */
SLEY_API const char *sley_loop_backend(sley_loop *loop);

/** Runs the calling thread's loop until it is stopped or no work is outstanding. Work is a queued
 * callback, a started op, a closed connection that is still sending, or a sley_work_begin(). After
 * it has run out of work, it can simply be called again.
 *
 * Returns: how many queued callbacks and task turns it ran; -EDEADLK inside a task or callback. */
SLEY_API ssize_t sley_run(void);

/** As sley_run(), but returns after one callback or task turn. */
SLEY_API ssize_t sley_run_one(void);

/** As sley_run(), but also returns at the end of the tick in which `limit` has passed. */
SLEY_API ssize_t sley_run_for(sley_ns limit);

/** As sley_run(), but never waits: collects what is ready, runs that much, and flushes output. */
SLEY_API ssize_t sley_poll(void);

/** As sley_poll(), but runs one callback or task turn at most. */
SLEY_API ssize_t sley_poll_one(void);

/** A descriptor for another main loop, which calls sley_poll() whenever it is readable. It is
 * readable while sley_poll() has work: callbacks and turns queued from any thread, due timers,
 * unsent output and I/O. Only poll it, level-triggered; it closes with the loop.
 *
 * Returns: the same descriptor each time; -EXDEV for another thread's loop; or a negative errno
 *          such as -EMFILE. */
SLEY_API int sley_loop_fd(sley_loop *loop);

/** Makes the run and poll calls return after the current turn, and at once from then on, until
 * sley_loop_restart(). Nothing is dropped, and sley_await() carries on.
 *
 * Thread:  any. */
SLEY_API void sley_loop_stop(sley_loop *loop);

/** Undoes sley_loop_stop().
 *
 * Thread:  any. */
SLEY_API void sley_loop_restart(sley_loop *loop);

/** Tells whether the loop is stopped.
 *
 * Thread:  any. */
SLEY_API bool sley_loop_stopped(const sley_loop *loop);

SLEY_END_DECLS

#endif
