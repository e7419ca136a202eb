/* Tells AddressSanitizer and ThreadSanitizer about each switch of stack. */
#include "platform/host/context.h"

#include "platform/host/fork.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* AddressSanitizer's calls are weak, so that a sanitized program works on an ordinary sley. */
#define WEAK __attribute__((weak, visibility("default")))
WEAK void __asan_handle_no_return(void);

void (*const sley__asan_marker)(void) = __asan_handle_no_return;

/* The sanitizer must not see these frames, which begin as one fiber's and end as another's. */
#define UNSANITIZED __attribute__((no_sanitize("address")))

#if !SLEY__TSAN

WEAK void __sanitizer_start_switch_fiber(void **fake_stack, const void *bottom, size_t size);
WEAK void __sanitizer_finish_switch_fiber(void *fake_stack, const void **old_bottom,
                                          size_t *old_size);
WEAK void *__asan_addr_is_in_fake_stack(void *fake_stack, void *address, void **begin, void **end);
WEAK void __lsan_ignore_object(const void *address);

/* The leak check at exit searches only the stack that each thread is running on. So the suspended
 * contexts are listed, and at exit whatever their stacks point to is declared to be in use. (Root
 * regions would do that too, but each costs time in proportion to the number of the others.) */
static sley__host_mutex mutex;
static sley__list suspended;
static bool exit_is_hooked, exiting;

static void lock(void) { sley__host_lock(&mutex); }
static void unlock(void) { sley__host_unlock(&mutex); }

/* No member of a list points to itself. */
static void mark_unlisted(sley__context *context) { context->link.next = &context->link; }
static bool is_listed(const sley__context *context) { return context->link.next != &context->link; }

/* Locals whose address is taken may lie in frames of the context's `fake_stack`. */
UNSANITIZED static void keep_referents(void **word, void **end, void *fake_stack)
{
    for (; word < end; word++) {
        void *frame, *frame_end;
        if (fake_stack && __asan_addr_is_in_fake_stack(fake_stack, *word, &frame, &frame_end))
            keep_referents(frame, frame_end, NULL);
        else
            __lsan_ignore_object(*word);
    }
}

static void keep_stack(const sley__context *context, void *sp)
{
    char *top = (char *)context->bottom + context->size;
    char *page = (char *)sp - (uintptr_t)sp % (size_t)getpagesize();
    /* A thread that ended inside a task has left its context here, and its stack may be gone. */
    if (page < top && msync(page, (size_t)(top - page), MS_ASYNC) == 0)
        keep_referents(sp, (void **)(void *)top, context->sanitizer_state);
}

/* Also takes every context off the list. The caller holds the mutex. */
static void keep_suspended_and_unlock(void)
{
    for (sley__link *link; (link = sley__list_pop(&suspended));) {
        sley__context *context = sley__container_of(link, sley__context, link);
        keep_stack(context, context->sp);
        mark_unlisted(context);
    }
    unlock();
}

static void keep_suspended_at_exit(void)
{
    lock();
    exiting = true;
    keep_suspended_and_unlock();
}

/* A forked child never resumes its parent's tasks, and may reuse the stacks of its threads. */
SLEY__AT_FORK(lock, unlock, keep_suspended_and_unlock)

/* The switch is about to save the registers below the caller's frame, and overwrite `sp`. */
static void suspend(sley__context *context)
{
    context->sp = __builtin_frame_address(0);
    mark_unlisted(context);
    if (exiting)
        keep_stack(context, context->sp);
    else
        sley__list_push(&suspended, &context->link);
}

void sley__context_prepare_thread(void) {}

static void prepare(sley__context *context) { mark_unlisted(context); }

/* Makes both halves of the announcement at once. `from` is NULL if its stack is done. */
UNSANITIZED static void depart(sley__context *from, sley__context *to)
{
    if (!from)
        __asan_handle_no_return(); /* The next user must find this stack unpoisoned. */
    lock();
    if (!exit_is_hooked) /* Now, so that it runs before the handler that checks for leaks. */
        exit_is_hooked = atexit(keep_suspended_at_exit) == 0;
    if (is_listed(to))
        sley__list_remove(&suspended, &to->link);
    __sanitizer_start_switch_fiber(from ? &from->sanitizer_state : NULL, to->bottom, to->size);
    __sanitizer_finish_switch_fiber(to->sanitizer_state, from ? &from->bottom : NULL,
                                    from ? &from->size : NULL);
    if (from)
        suspend(from);
    unlock();
}

static void arrive(void) {}

#else

#include <poll.h>
#include <sanitizer/tsan_interface.h>
#include <signal.h>

/* The fiber that has just been left for good, or NULL. */
static SLEY__THREAD_LOCAL void *finished_fiber;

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

static void prepare(sley__context *context) { context->sanitizer_state = __tsan_create_fiber(0); }

SLEY__INLINE void depart(sley__context *from, const sley__context *to)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &usual_mask);
    finished_fiber = NULL;
    *(from ? &from->sanitizer_state : &finished_fiber) = __tsan_get_current_fiber();
    __tsan_switch_to_fiber(to->sanitizer_state, 0);
}

SLEY__INLINE void arrive(void)
{
    if (finished_fiber)
        __tsan_destroy_fiber(finished_fiber);
    pthread_sigmask(SIG_SETMASK, &usual_mask, NULL);
}

#endif

UNSANITIZED ssize_t sley__swap_sanitized(sley__context *from, sley__context *to, ssize_t value)
{
    depart(from, to);
    value = sley__swap(from, to, value);
    arrive();
    return value;
}

UNSANITIZED void sley__jump_sanitized(sley__context *to, ssize_t value)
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
UNSANITIZED static ssize_t run_launched(void *arg)
{
    arrive();
    launch what = *(launch *)arg;
    sley__jump_sanitized(what.from, what.fn(what.arg));
}

UNSANITIZED ssize_t sley__call_on_sanitized(sley__context *from, const sley__stack *stack,
                                            void *top, sley__context_fn *fn, void *arg)
{
    launch what = {from, fn, arg};
    sley__context to = {.bottom = stack->bottom, .size = stack->size};
    prepare(&to);
    depart(from, &to);
    ssize_t value = sley__call_on(from, top, run_launched, &what);
    arrive();
    return value;
}
