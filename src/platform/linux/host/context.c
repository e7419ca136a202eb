/* Tells AddressSanitizer and ThreadSanitizer about each switch of stack. */
#include "platform/host/context.h"

#if SLEY__ASAN || SLEY__TSAN

#if SLEY__ASAN
#include <sanitizer/asan_interface.h>
#else
#include <poll.h>
#include <sanitizer/tsan_interface.h>
#include <signal.h>
#endif

/* The context that has just been left; NULL if its stack is done. */
static SLEY__THREAD_LOCAL sley__context *left;

#if SLEY__ASAN

static void prepare(sley__context *context) { (void)context; }

SLEY__INLINE void depart(sley__context *from, const sley__context *to)
{
    left = from;
    if (!from)
        __asan_handle_no_return(); /* The next user must find this stack unpoisoned. */
    __sanitizer_start_switch_fiber(from ? &from->fiber : NULL, to->bottom, to->size);
}

SLEY__INLINE void arrive(void *fiber)
{
    __sanitizer_finish_switch_fiber(fiber, left ? &left->bottom : NULL, left ? &left->size : NULL);
}

#else

static SLEY__THREAD_LOCAL void *left_fiber;

/* ThreadSanitizer holds a signal back, with the fiber that it interrupted, until that fiber's next
 * library call. Blocking signals for the switch is such a call, and leaves none behind. */
static SLEY__THREAD_LOCAL sigset_t usual_mask;

/* It also loses a signal that arrives during a thread's first blocking call, while it sets up its
 * record of signals. So make that call with them blocked. */
void sley__context_prepare_thread(void)
{
    sigset_t all, earlier;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &earlier);
    (void)poll(NULL, 0, 0);
    pthread_sigmask(SIG_SETMASK, &earlier, NULL);
}

static void prepare(sley__context *context) { context->fiber = __tsan_create_fiber(0); }

SLEY__INLINE void depart(sley__context *from, const sley__context *to)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &usual_mask);
    left = from;
    left_fiber = __tsan_get_current_fiber();
    if (from)
        from->fiber = left_fiber;
    __tsan_switch_to_fiber(to->fiber, 0);
}

SLEY__INLINE void arrive(void *fiber)
{
    (void)fiber;
    if (!left)
        __tsan_destroy_fiber(left_fiber);
    pthread_sigmask(SIG_SETMASK, &usual_mask, NULL);
}

#endif

ssize_t sley__context_switch(sley__context *from, sley__context *to, ssize_t value)
{
    depart(from, to);
    value = sley__swap(from, to, value);
    arrive(from->fiber);
    return value;
}

void sley__context_exit(sley__context *to, ssize_t value)
{
    depart(NULL, to);
    sley__jump(to, value);
}

typedef struct launch {
    sley__context *from;
    sley__context_fn *fn;
    void *arg;
} launch;

/* It never returns, since a sanitizer's epilogue would run as the wrong fiber. */
static ssize_t run_launched(void *arg)
{
    arrive(NULL);
    launch what = *(launch *)arg;
    sley__context_exit(what.from, what.fn(what.arg));
}

ssize_t sley__context_launch(sley__context *from, const sley__stack *stack, void *top,
                             sley__context_fn *fn, void *arg)
{
    launch what = {from, fn, arg};
    sley__context to = {.bottom = stack->bottom, .size = stack->size};
    prepare(&to);
    depart(from, &to);
    ssize_t value = sley__call_on(from, top, run_launched, &what);
    arrive(from->fiber);
    return value;
}

#endif
