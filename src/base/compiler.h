/* Hints to the compiler, and whether it builds for ThreadSanitizer. */
#ifndef SLEY_BASE_COMPILER_H
#define SLEY_BASE_COMPILER_H

#include <stddef.h>

#define SLEY__COLD __attribute__((cold, noinline))
#define SLEY__THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

/* An unoptimised build keeps one copy, so that gcov counts each branch once. */
#ifdef __OPTIMIZE__
#define SLEY__INLINE static inline __attribute__((always_inline))
#else
#define SLEY__INLINE static inline
#endif

#define sley__likely(condition) __builtin_expect(!!(condition), 1)
#define sley__unlikely(condition) __builtin_expect(!!(condition), 0)

/* The `type` whose `member` is at `pointer`. */
#define sley__container_of(pointer, type, member) \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

enum { SLEY__CACHE_LINE = 64 };

#ifdef __has_feature
#define SLEY__HAS_FEATURE(name) __has_feature(name)
#else
#define SLEY__HAS_FEATURE(name) 0
#endif

#if defined(__SANITIZE_THREAD__) || SLEY__HAS_FEATURE(thread_sanitizer)
#define SLEY__TSAN 1
#else
#define SLEY__TSAN 0
#endif

#endif
