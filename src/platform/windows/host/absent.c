/* The parts of the host that have nothing to do on Windows. */
#include "platform/host/barrier.h"
#include "platform/host/context.h"
#include "platform/host/descriptor.h"
#include "platform/host/fork.h"
#include "platform/host/signal_name.h"

#include <stdlib.h>

/* ---- No process forks, and no child inherits a handle unasked. ---- */

unsigned sley__generation;

void sley__at_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void))
{
    (void)before, (void)in_parent, (void)in_child;
}

int sley__fd_own(int fd) { return fd; }
void sley__fd_disown(int fd) { (void)fd; }

/* ---- FlushProcessWriteBuffers() does nothing under Wine, so no lock is ever biased. ---- */

bool sley__process_barrier_available(void) { return false; }
void sley__process_barrier(void) { abort(); }

/* ---- No signal can be sent to a process. ---- */

int sley__signal_parse(const char *text, const char **advice)
{
    (void)text;
    *advice = "Windows has no signals to ask for a dump with; call sley_dump instead";
    return 0;
}

/* ---- sley tells no memory checker about its stacks, so the sanitized switches never run. ---- */

void (*const sley__asan_marker)(void) = NULL;

bool sley__under_memcheck(void) { return false; }
void sley__context_prepare_thread(void) {}

ssize_t sley__swap_sanitized(sley__context *from, sley__context *to, ssize_t value)
{
    return sley__swap(from, to, value);
}

ssize_t sley__call_on_sanitized(sley__context *from, const sley__stack *stack, void *top,
                                sley__context_fn *fn, void *arg)
{
    (void)stack;
    return sley__call_on(from, top, fn, arg);
}

void sley__jump_sanitized(sley__context *to, ssize_t value) { sley__jump(to, value); }
