/* The types, results and log hook that every other header builds on.
 *
 * A result of zero or more is success; a negative errno value is failure.
 * A zeroed or NULL options struct means the defaults. */
#ifndef SLEY_BASE_H
#define SLEY_BASE_H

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

/* Calls bind at load time where the compiler can ask for that: lazy binding costs a jump on every
 * call, and kilobytes of the stack of whichever task calls first. */
#if __has_attribute(noplt)
#define SLEY_API __attribute__((visibility("default"), noplt))
#else
/** Marks a public call. */
#define SLEY_API __attribute__((visibility("default")))
#endif
/** Marks a result that must not be dropped, such as an op. */
#define SLEY_USE __attribute__((warn_unused_result))

/** The version of these headers. */
#define SLEY_VERSION_MAJOR 0
#define SLEY_VERSION_MINOR 1
#define SLEY_VERSION_PATCH 0

/** The same as text. */
#define SLEY_VERSION "0.1.0"

/** For `#if`: tells whether these headers are of that version or a later one. */
#define SLEY_VERSION_AT_LEAST(major, minor, patch)                                      \
    (SLEY_VERSION_MAJOR * 1000000L + SLEY_VERSION_MINOR * 1000L + SLEY_VERSION_PATCH >= \
     (major)*1000000L + (minor)*1000L + (patch))

SLEY_BEGIN_DECLS

/** The SLEY_VERSION of the library that is loaded.
 *
 * Thread:  any. */
SLEY_API const char *sley_version(void);

/** Something to wait for. A constructor makes it and does nothing else, from any thread, and
 * gives NULL if there is no memory. It is run exactly once, or discarded. */
typedef struct sley_op sley_op;

/** A light handle to a loop, a pool or a strand. */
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
SLEY_API __attribute__((weak)) void sley_cpp_loaded(void *(*exceptions_of_thread)(void));

#ifdef __cpp_exceptions
/* The runtime's function, under a name that cannot clash with its declaration in <cxxabi.h>. */
__attribute__((visibility("default"))) void *sley__cxa_get_globals() __asm__("__cxa_get_globals");

__attribute__((constructor)) static void sley__announce_cpp()
{
    if (sley_cpp_loaded)
        sley_cpp_loaded(sley__cxa_get_globals);
}
#endif

SLEY_END_DECLS

#endif
