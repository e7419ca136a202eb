/* Ties a socket object to the loop that first uses it, and counts the references to it. */
#ifndef SLEY_IO_HANDLE_BINDING_H
#define SLEY_IO_HANDLE_BINDING_H

#include "core/loop/loop.h"
#include "platform/host/lock.h"

typedef struct sley__binding sley__binding;

typedef struct sley__binding_class {
    const char *noun; /* For log lines: "stream". */
    /* Once, on the thread of `loop`, or with NULL on any thread if the object is unbound. Fails the
     * waiting ops. Calls sley__binding_finish(), at once or later under a hold. */
    void (*close)(sley__binding *binding, sley_loop *loop);
    /* On a thread that closes the object while it is bound to another, before `close` is sent
     * there: what must be done by the time that the close call returns. Optional. */
    void (*close_from_afar)(sley__binding *binding);
    /* As a resource's, also after `close`. At loop close, an object that is still open calls
     * sley__binding_unbind(), at once or later under a hold. */
    void (*evict)(sley__binding *binding, sley_loop *loop, bool exiting);
    /* The last reference has gone. On any thread. */
    void (*free)(sley__binding *binding);
} sley__binding_class;

/* An op holds a reference from its constructor to its `destroy`, so one that starts after the close
 * finds the object and gives -EBADF. The loop's own thread counts without atomic updates. */
struct sley__binding {
    _Atomic(sley_loop *) loop; /* Changed under the lock, and only by that loop's thread. */
    ptrdiff_t local_refs;
    atomic_bool closed;
    bool resides;
    unsigned generation; /* In any other, it refuses ops and closing does nothing. */
    const sley__binding_class *cls;
    atomic_ptrdiff_t shared_refs;
    sley__lock lock;
    sley__loop_resource resource;
    sley__job close_job;
};

/* Unbound and open, with the one reference that sley__binding_finish() drops. */
void sley__binding_init(sley__binding *binding, const sley__binding_class *cls);

/* NULL if it is unbound. Relaxed: a thread acts only on finding its own loop, which it stored. */
static inline sley_loop *sley__binding_loop(const sley__binding *binding)
{
    return atomic_load_explicit(&binding->loop, memory_order_relaxed);
}

SLEY__INLINE bool sley__binding_is_here(const sley__binding *binding)
{
    sley_loop *loop = sley__binding_loop(binding);
    return loop && loop == sley__tls.loop;
}

static inline bool sley__binding_closed(const sley__binding *binding)
{
    return atomic_load(&binding->closed);
}

int sley__binding_bind_slowly(sley__binding *binding, sley_loop *loop);

/* For an op's `start`: 0 if the object is now bound to `loop`, and `loop->backend` is open.
 * Otherwise -EBADF, -EXDEV (logged), or why the back end did not open. */
SLEY__INLINE int sley__binding_bind(sley__binding *binding, sley_loop *loop)
{
    if (sley__likely(sley__binding_loop(binding) == loop && !sley__binding_closed(binding)))
        return 0;
    return sley__binding_bind_slowly(binding, loop);
}

/* The same for a call that is no op, with the calling thread's loop. */
static inline int sley__binding_bind_here(sley__binding *binding)
{
    sley_loop *loop = sley__loop_get();
    return loop ? sley__binding_bind(binding, loop) : -ENOMEM;
}

/* For a call that may change the object but does not bind it: 0 if it is unbound or bound here. */
static inline int sley__binding_check_thread(sley__binding *binding)
{
    return sley__binding_loop(binding) ? sley__binding_bind_here(binding) : 0;
}

/* For a `close` that was given no loop and needs one: binds to the calling thread's. NULL if that
 * fails. */
sley_loop *sley__binding_adopt(sley__binding *binding);

/* The loop has no request, tick hook or alarm for the object. Another thread may bind it at once.
 */
void sley__binding_unbind(sley__binding *binding);

/* If the object is bound to another thread's loop, queues `job` there and says so. */
bool sley__binding_send_if_afar(sley__binding *binding, sley__job *job);

/* From any thread. Only the first call counts; a later one needs a reference of its own. */
void sley__binding_close(sley__binding *binding);

/* Ends a close: unbinds, and drops the first reference. */
void sley__binding_finish(sley__binding *binding);

void sley__binding_add_shared(sley__binding *binding, ptrdiff_t change);

SLEY__INLINE void sley__binding_add(sley__binding *binding, ptrdiff_t change)
{
    if (sley__likely(sley__binding_is_here(binding)))
        binding->local_refs += change;
    else
        sley__binding_add_shared(binding, change);
}

/* From any thread. */
SLEY__INLINE void sley__binding_ref(sley__binding *binding) { sley__binding_add(binding, 1); }
SLEY__INLINE void sley__binding_unref(sley__binding *binding) { sley__binding_add(binding, -1); }

#endif
