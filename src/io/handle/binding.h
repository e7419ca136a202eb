/* Ties a handle (a stream, a socket, a listener) to the loop that first uses it, counts the
 * references to it, and takes it through closing. */
#ifndef SLEY_IO_HANDLE_BINDING_H
#define SLEY_IO_HANDLE_BINDING_H

#include "core/loop/loop.h"
#include "platform/host/lock.h"

typedef struct sley__binding sley__binding;

/* Whether a handle is leaving its loop, and why. The binding sets the state before it calls the
 * handle's `close` or `evict`. The handle then sends what output it has, under a hold on the loop
 * if that takes time, and calls sley__binding_leave().
 *
 * The exit rule: a handle that is not open starts no op and serves none. At exit, ops are left
 * waiting, and the memory that they borrow may have gone with the stack of main(). */
typedef enum __attribute__((packed)) sley__close_state {
    SLEY__OPEN,
    SLEY__EVICTED, /* The loop is closing. The handle may be used on another loop afterwards. */
    SLEY__EXITING, /* The process is exiting. */
    SLEY__CLOSING, /* The user has closed the handle. This state is final. */
} sley__close_state;

typedef struct sley__binding_class {
    const char *noun; /* For log lines: "stream". */
    /* Fails the waiting ops, and begins to leave the loop. Called once: on the thread of `loop`, or
     * with NULL on any thread if the handle is unbound. */
    void (*close)(sley__binding *binding, sley_loop *loop);
    /* Called on a thread that closes the handle while it is bound to another, before `close` is
     * sent there. Does what must be done by the time that the close call returns. Optional. */
    void (*begin_remote_close)(sley__binding *binding);
    /* The loop is closing or the process is exiting: begins to leave the loop. It is also called
     * for a handle that is still closing. */
    void (*evict)(sley__binding *binding, sley_loop *loop, bool exiting);
    /* The last reference has gone. Called on any thread. */
    void (*free)(sley__binding *binding);
} sley__binding_class;

/* The loop's own thread counts references in `local_refs`, without atomic updates. */
struct sley__binding {
    _Atomic(sley_loop *) loop; /* Changed under the lock, and only by that loop's thread. */
    ptrdiff_t local_refs;
    atomic_bool closed; /* Set by the closing thread, before the loop's thread sets the state. */
    sley__close_state close_state;
    bool registered;     /* `resource` is in the loop's list. */
    unsigned generation; /* After a fork, the child's handle refuses ops and ignores a close. */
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

/* On the handle's own thread: whether it may start and serve ops. */
SLEY__INLINE bool sley__binding_is_open(const sley__binding *binding)
{
    return sley__likely(binding->close_state == SLEY__OPEN);
}

int sley__binding_bind_slowly(sley__binding *binding, sley_loop *loop);

/* Gives 0 if the handle is now bound to `loop`, and `loop->backend` is open.
 * Otherwise -EBADF, -EXDEV (logged), or why the back end did not open. */
SLEY__INLINE int sley__binding_bind(sley__binding *binding, sley_loop *loop)
{
    if (sley__likely(sley__binding_loop(binding) == loop && !sley__binding_closed(binding)))
        return 0;
    return sley__binding_bind_slowly(binding, loop);
}

/* For an op's `start`: as sley__binding_bind(), or -ESHUTDOWN if the handle is leaving its loop. */
SLEY__INLINE int sley__binding_admit(sley__binding *binding, sley_loop *loop)
{
    int status = sley__binding_bind(binding, loop);
    return status < 0 || sley__binding_is_open(binding) ? status : -ESHUTDOWN;
}

/* As sley__binding_bind(), for a call that is no op, with the calling thread's loop. */
static inline int sley__binding_bind_here(sley__binding *binding)
{
    sley_loop *loop = sley__loop_get();
    return loop ? sley__binding_bind(binding, loop) : -ENOMEM;
}

/* For a call that may change the handle but does not bind it: 0 if it is unbound or bound here. */
static inline int sley__binding_check_thread(sley__binding *binding)
{
    return sley__binding_loop(binding) ? sley__binding_bind_here(binding) : 0;
}

/* For a `close` that was given no loop and needs one: binds to the calling thread's. NULL if that
 * fails. */
sley_loop *sley__binding_adopt(sley__binding *binding);

/* Call it once the loop has no request, tick hook or alarm for the handle. Another thread may then
 * bind the handle at once. */
void sley__binding_unbind(sley__binding *binding);

/* If the handle is bound to another thread's loop, queues `job` there and gives true. */
bool sley__binding_send_if_remote(sley__binding *binding, sley__job *job);

/* From any thread. Only the first call counts; a later one needs a reference of its own. */
void sley__binding_close(sley__binding *binding);

/* Ends a close: unbinds, and drops the first reference. */
void sley__binding_finish(sley__binding *binding);

/* The loop has no request, tick hook or alarm for the handle any more. A closed handle is finished.
 * Any other is unbound, and may be another thread's when this returns; but if exit has left ops
 * waiting, it stays with them and goes on refusing new ones. */
void sley__binding_leave(sley__binding *binding, bool has_waiting_ops);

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
