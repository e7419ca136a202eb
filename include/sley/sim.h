/* The simulation: virtual time and an in-memory network, with every choice drawn from one seed.
 *
 * A thread is simulated while its loop is on the back end "sim"; the main thread is from its start
 * if SLEY_BACKEND says so. The threads that sley starts for it are simulated too: they take turns
 * on the one real thread, and end with the simulation. The calls here act on the calling thread's
 * simulation. Unless they say otherwise they return 0; -ENOTSUP, logged, if there is none; -EINVAL,
 * logged; or -ENOMEM.
 *
 * A place is a host ("10.0.0.1", "::1"), a port (":80"), both ("10.0.0.1:80"), or NULL for all. */
#ifndef SLEY_SIM_H
#define SLEY_SIM_H

#include <sley/task.h>

#include <stdbool.h>

SLEY_BEGIN_DECLS

/** The seed of the calling thread's simulation, or 0 if it has none. */
SLEY_API int64_t sley_sim_seed(void);

/** Whether the calling thread must keep off the real network: it is simulated, or it is another
 * thread of a simulated process. A library that opens sockets of its own then gives -ENOTSUP. */
SLEY_API bool sley_sim_offline(void);

/** A number below `bound` that the seed decides. 0 if `bound` is 0 or there is no simulation. */
SLEY_API uint64_t sley_sim_random(uint64_t bound);

/** A library's state in the calling thread's simulation, which all of its loops share: `size` bytes
 * that are zeroed at the first call with `key`, and freed as the simulation ends.
 *
 * Returns: the state; NULL if there is no simulation or no memory. */
SLEY_API void *sley_sim_local(const void *key, size_t size);

/** What happens to TCP and UDP packets. Chances are from 0 to 1, and are drawn for each packet. */
typedef struct sley_sim_faults {
    /** Each takes `delay`, up to `jitter` more, and the 5 to 25 us of a faultless network. */
    sley_ns delay, jitter;
    /** A datagram is dropped. TCP sends again after 200 ms. */
    double loss;
    /** A datagram arrives twice. */
    double duplication;
    /** A datagram is held back, for up to 1 ms and four times `delay` and `jitter`, while later
     * ones pass it. */
    double reordering;
    /** A TCP connection is reset at both ends, instead of carrying the bytes. */
    double reset;
    /** A read takes all that has arrived; otherwise the seed may cut it short. Set from NULL to
     * NULL, it holds for Unix streams too. */
    bool whole_reads;
    uint64_t reserved[4];
} sley_sim_faults;

/** Sets the faults of what is sent from one place to another; NULL means none. Of the calls that
 * match a packet, the last counts. */
SLEY_API int sley_sim_set_faults(const char *from, const char *to, const sley_sim_faults *faults);

/** Drops whatever would arrive between two places, either way. TCP keeps trying, and gives
 * -ETIMEDOUT after 127 s for a connect and 15 minutes for bytes. */
SLEY_API int sley_sim_partition(const char *a, const char *b);

/** Ends the partitions that lie within these places; with NULL and NULL, all of them. */
SLEY_API int sley_sim_heal(const char *a, const char *b);

/** Resets the TCP connections between two places, at both ends and at once.
 *
 * Returns: how many there were. */
SLEY_API ssize_t sley_sim_reset(const char *a, const char *b);

/** How the look-ups of a name end. */
typedef struct sley_sim_host {
    /** Up to 16 IP addresses, in the order to try them: "10.0.0.1 10.0.0.2 fd00::1". With none, and
     * no `error`, look-ups give -SLEY_ENONAME. */
    const char *addresses;
    /** Each look-up takes `delay`, and up to `jitter` more. */
    sley_ns delay, jitter;
    /** A negative errno that look-ups give instead, such as -SLEY_ENAMEAGAIN. */
    int error;
    uint64_t reserved[4];
} sley_sim_host;

/** Sets what sley_resolve() and sley_connect() find for `name`, in any case of letters, in the
 * look-ups that begin from now on. `host` is copied; NULL means that there is no such name.
 *
 * A `name` of NULL stands for every name that is not set. Without that, such a name gives -ENOTSUP,
 * logged. Either way, localhost is 127.0.0.1 until it is set.
 *
 * sley_resolve_reverse() finds the first name that has the address, with that name's delay and
 * error; or else gives -SLEY_ENONAME. */
SLEY_API int sley_sim_set_host(const char *name, const sley_sim_host *host);

/** Delivers a signal now, to each sley_signal(), signal set and sley_until_signal() of the
 * simulation that catches it. Those catch no real signal, so Ctrl-C still ends the process.
 *
 * Returns: 0; -ESRCH, logged, if nothing catches it. No real handler or default action runs. */
SLEY_API int sley_sim_raise(int signo);

/** Steps the wall clock forwards or backwards. The steady clock is not moved. */
SLEY_API int sley_sim_step_wall(sley_ns by);

/** Moves both clocks on, as if the caller had kept its thread busy for so long. The simulation's
 * other threads run meanwhile. */
SLEY_API int sley_sim_stall(sley_ns duration);

/** From now on, a call of sley_blocking() holds its thread for `delay`, and up to `jitter` more,
 * before its function runs. It counts as begun meanwhile. The defaults are 0 and 200 us. */
SLEY_API int sley_sim_set_blocking_delay(sley_ns delay, sley_ns jitter);

/** For sley_sim_search(). */
typedef struct sley_sim_search_options {
    /** How many seeds to try; 1,000 by default. */
    int64_t seeds;
    /** The first of them; 1 by default. */
    int64_t first_seed;
    /** The virtual time after which a run that has not ended fails; a day by default. */
    sley_ns limit;
    /** Runs each seed once more, and cancels the test as a wait that the seed picks begins or ends.
     * That run may return 0 or any negative errno. With this option or the next, a run also fails
     * if it leaves an op, a future, a stream or another handle that is never freed. */
    bool cancel_anywhere;
    /** The same, but what the seed picks is one of sley's allocations of an op, a callback, a
     * connection or a small buffer, which then fails. */
    bool fail_anywhere;
    /** By default the first seed and every 50th after it run twice, and fail if the runs differ. */
    bool no_repeats;
    uint64_t reserved[3];
} sley_sim_search_options;

/** Runs `test` as a task for each seed, each time in a new simulation on a new loop, until a run
 * fails: it returns anything but 0, or does not end. The search then logs the seed and the command
 * that replays it, as it also does before an abort() or a crash, and writes a dump of that moment
 * to standard error. If SLEY_SEED is set, only that seed is run.
 *
 * Returns: 0 if every seed passed; the seed that failed; -EBUSY, logged, if the thread has a loop;
 *          -EINVAL, logged; -ENOMEM; or why a loop could not be opened. */
SLEY_API int64_t sley_sim_search(sley_task_fn *test, void *arg,
                                 const sley_sim_search_options *options);

SLEY_END_DECLS

#endif
