/* The types, results and log hook that every other header builds on.
 *
 * A result of zero or more is success; a negative errno value is failure.
 * A zeroed or NULL options struct means the defaults.
 *
 * A function that returns a sley_op only makes the op, and its contract says what the op does once
 * it is run. Contracts have these parts:
 *
 * - Yields: the op's result. For any other function, Returns.
 * - Cancel: what the op does if it is cancelled while it runs.
 * - Thread: on which threads the call may be made, or the op run.
 * - Borrows: what is not copied, and for how long it must stay valid.
 *
 * "Logged" means that sley also writes the cause to its log. A task "parks" when it is suspended in
 * an await, and a "turn" is a run of a task up to that point, or one callback. A "plain thread" is
 * code that is in no task or callback, such as main(). A "tick" is one round of a thread's loop. */
#ifndef SLEY_BASE_H
#define SLEY_BASE_H

#include <sley/platform.h>

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#ifdef __cplusplus
#define SLEY_BEGIN_DECLS extern "C" {
#define SLEY_END_DECLS }
#else
/** These two give what lies between them C linkage in C++. */
#define SLEY_BEGIN_DECLS
#define SLEY_END_DECLS
#endif

/** The version of these headers. */
#define SLEY_VERSION_MAJOR 0
#define SLEY_VERSION_MINOR 2
#define SLEY_VERSION_PATCH 0

/** The same as text. */
#define SLEY_VERSION "0.2.0"

/** For `#if`: tells whether these headers are of that version or a later one. */
#define SLEY_VERSION_AT_LEAST(major, minor, patch)                                      \
    (SLEY_VERSION_MAJOR * 1000000L + SLEY_VERSION_MINOR * 1000L + SLEY_VERSION_PATCH >= \
     (major)*1000000L + (minor)*1000L + (patch))

SLEY_BEGIN_DECLS

/** The SLEY_VERSION of the library that is loaded.
 *
 * Thread:  any. */
SLEY_API const char *sley_version(void);

/** Something to wait for. Any thread can make one, which starts nothing, and gets NULL if there is
 * no memory. Each op must be run exactly once, or be given to sley_discard(). */
typedef struct sley_op sley_op;

/** A handle to a place where code can run: a loop, a pool or a strand. */
typedef struct sley_executor sley_executor;

/** Nanoseconds: a duration, or a point on a clock. sley's arithmetic on them saturates. */
typedef int64_t sley_ns;

/** A duration in microseconds, milliseconds or seconds. */
#define SLEY_US(n) ((sley_ns)((n)*INT64_C(1000)))
#define SLEY_MS(n) ((sley_ns)((n)*INT64_C(1000000)))
#define SLEY_S(n) ((sley_ns)((n)*INT64_C(1000000000)))
/** A duration or deadline that is never reached. */
#define SLEY_FOREVER INT64_MAX

/** The errno values of a failed look-up. Linux has none for that, so these are two that it keeps
 * for file systems of the past. Only sley_strerror() knows their meaning. */
enum {
    SLEY_ENONAME = ENOTNAM,    /* There is no such name, or it has no address. */
    SLEY_ENAMEAGAIN = ENAVAIL, /* No name server could say. Try again later. */
};

/** Puts a result into words.
 *
 * Returns: text that is never freed; "Success" for zero or more.
 * Thread:  any. */
SLEY_API const char *sley_strerror(ssize_t result);

/** Receives one line, with no newline or other control character in it. It may be called on any
 * thread, on several at once, and must not call sley. */
typedef void sley_log_fn(const char *line, void *arg);

/** Chooses where the process's log lines go. sley logs misuse, and failures that no result can
 * report. By default, and with a NULL `fn`, lines go to standard error.
 *
 * Thread:  any. Once it returns, no thread is in the earlier hook. */
SLEY_API void sley_log_set_hook(sley_log_fn *fn, void *arg);

/** Tells sley of a C++ runtime that was loaded after it, so that each task keeps its own
 * exceptions. Every C++ file that includes these headers calls it as it loads, so you need not.
 *
 * Thread:  any. */
SLEY_API SLEY__WEAK void sley_cpp_loaded(void *(*exceptions_of_thread)(void));

#if defined(__cpp_exceptions) && defined(__GNUC__)
/* The runtime's function, under a name that cannot clash with its declaration in <cxxabi.h>. */
__attribute__((visibility("default"))) void *sley__cxa_get_globals() __asm__("__cxa_get_globals");

__attribute__((constructor)) static void sley__announce_cpp()
{
    void (*tell)(void *(*)(void)) = sley_cpp_loaded;
    if (tell)
        tell(sley__cxa_get_globals);
}
#endif

SLEY_END_DECLS

#endif
