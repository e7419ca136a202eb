/* Switches between stacks, and tells the sanitizers. */
#ifndef SLEY_PLATFORM_HOST_CONTEXT_H
#define SLEY_PLATFORM_HOST_CONTEXT_H

#include "base/compiler.h"
#include "platform/host/stack.h"

#include <sley/base.h>

/* Where a stack was left. The floating-point environment and the signal mask are the thread's. */
typedef struct sley__context {
    void *sp;
#if SLEY__ASAN || SLEY__TSAN
    const void *bottom;
    size_t size;
    void *fiber;
#endif
} sley__context;

typedef ssize_t sley__context_fn(void *arg);

/* Due on a thread's own stack, before it first sleeps. */
#if SLEY__TSAN
void sley__context_prepare_thread(void);
#else
static inline void sley__context_prepare_thread(void) {}
#endif

/* In context.S. */
ssize_t sley__swap(sley__context *from, sley__context *to, ssize_t value);
ssize_t sley__call_on(sley__context *from, void *top, sley__context_fn *fn, void *arg);
/* The same under a second type: compilers make no tail call of one whose result is cut. */
int sley__call_on_int(sley__context *from, void *top, sley__context_fn *fn, void *arg);
_Noreturn void sley__jump(sley__context *to, ssize_t value);

/* Calls `fn` on the caller's stack, but an unwinder finds the frames of `context` above it. */
ssize_t sley__call_as(const sley__context *context, sley__context_fn *fn, void *arg);

/* sley__context_switch saves the running context in `from` and goes on with `to`, where `value` is
 * returned. The CPU mispredicts the return of each frame that was open across a switch, so hot
 * callers make it a tail call.
 *
 * sley__context_launch saves the running context in `from` and calls `fn` on `stack`, below `top`.
 * It gives what `fn` returns, or what a switch to `from` brings; after that `fn` must not return.
 *
 * sley__context_exit leaves a launched stack for good. */
#if SLEY__ASAN || SLEY__TSAN
ssize_t sley__context_switch(sley__context *from, sley__context *to, ssize_t value);
ssize_t sley__context_launch(sley__context *from, const sley__stack *stack, void *top,
                             sley__context_fn *fn, void *arg);
_Noreturn void sley__context_exit(sley__context *to, ssize_t value);
#define sley__context_launch_int (int)sley__context_launch
#else
#define sley__context_switch sley__swap
#define sley__context_launch(from, stack, top, fn, arg) sley__call_on(from, top, fn, arg)
#define sley__context_launch_int(from, stack, top, fn, arg) sley__call_on_int(from, top, fn, arg)
#define sley__context_exit sley__jump
#endif

#endif
