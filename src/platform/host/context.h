/* Switches between stacks, and tells the sanitizers. */
#ifndef SLEY_PLATFORM_HOST_CONTEXT_H
#define SLEY_PLATFORM_HOST_CONTEXT_H

#include "base/list.h"
#include "platform/host/checkers.h"
#include "platform/host/stack.h"

#include <sley/base.h>

/* The floating-point control settings: the rounding mode, the masks of exceptions, and flushing to
 * zero. A call must preserve them, so each context has its own. Two that are equal compare so. */
typedef uint64_t sley__fp_mode;

sley__fp_mode sley__fp_mode_get(void);
void sley__fp_mode_set(sley__fp_mode mode);

/* Makes `mode` the present one. Setting is slow, so this compares first. Gives the earlier mode. */
static inline sley__fp_mode sley__fp_mode_exchange(sley__fp_mode mode)
{
    sley__fp_mode earlier = sley__fp_mode_get();
    if (sley__unlikely(earlier != mode))
        sley__fp_mode_set(mode);
    return earlier;
}

/* Where a stack was left. Zero it before its first use. The signal mask is the thread's. */
typedef struct sley__context {
    void *sp;
    sley__fp_mode fp_mode;
    /* The rest is for sanitizers. */
    sley__link link;
    const void *bottom;
    size_t size;
    void *sanitizer_state;
} sley__context;

typedef ssize_t sley__context_fn(void *arg);

/* Due on a thread's own stack, before it first sleeps. */
void sley__context_prepare_thread(void);

/* The three switches below, in assembly. */
ssize_t sley__swap(sley__context *from, sley__context *to, ssize_t value);
ssize_t sley__call_on(sley__context *from, void *top, sley__context_fn *fn, void *arg);
_Noreturn void sley__jump(sley__context *to, ssize_t value);

/* The same three, telling the sanitizer that the program runs under. */
SLEY__COLD ssize_t sley__swap_sanitized(sley__context *from, sley__context *to, ssize_t value);
SLEY__COLD ssize_t sley__call_on_sanitized(sley__context *from, const sley__stack *stack, void *top,
                                           sley__context_fn *fn, void *arg);
SLEY__COLD _Noreturn void sley__jump_sanitized(sley__context *to, ssize_t value);

SLEY__INLINE bool sley__sanitized(void) { return SLEY__TSAN || sley__under_asan(); }

/* Saves the running context in `from` and goes on with `to`, where `value` is returned. The CPU
 * mispredicts the return of each frame that was open across a switch, so hot callers make this a
 * tail call. */
SLEY__INLINE ssize_t sley__context_switch(sley__context *from, sley__context *to, ssize_t value)
{
    return sley__sanitized() ? sley__swap_sanitized(from, to, value) : sley__swap(from, to, value);
}

/* Saves the running context in `from` and calls `fn` on `stack`, below `top`, which is within 2 KiB
 * of its end. Gives what `fn` returns, or else the value of a switch to `from`; after such a
 * switch, `fn` must not return. */
SLEY__INLINE ssize_t sley__context_launch(sley__context *from, const sley__stack *stack, void *top,
                                          sley__context_fn *fn, void *arg)
{
    if (sley__sanitized())
        return sley__call_on_sanitized(from, stack, top, fn, arg);
    return sley__call_on(from, top, fn, arg);
}

/* Leaves a launched stack for good. */
SLEY__INLINE _Noreturn void sley__context_exit(sley__context *to, ssize_t value)
{
    if (sley__sanitized())
        sley__jump_sanitized(to, value);
    sley__jump(to, value);
}

#endif
