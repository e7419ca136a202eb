/* Ties a handle (a stream, a socket, a listener) to the loop that first uses it, counts the
 * references to it, and takes it through closing. */
#include "io/handle/binding.h"

#include "memory/audit_hooks.h"
#include "platform/io/descriptor.h"

#include <sley/library.h>

/* Added to the shared count while the handle is bound. Only the sum of the two counts has meaning
 * then, and the shared one alone must not reach zero. */
#define BOUND_BIAS (PTRDIFF_MAX / 2)

/* Acquire and release: whoever frees the handle sees all that other holders did to it. */
void sley__binding_add_shared(sley__binding *binding, ptrdiff_t change)
{
    if (atomic_fetch_add_explicit(&binding->shared_refs, change, memory_order_acq_rel) != -change)
        return;
    sley__audit *audit = sley__audit_here();
    if (audit)
        sley__audit_freed(audit, binding);
    binding->cls->free(binding);
}

static void evict(sley__loop_resource *resource, sley_loop *loop, bool exiting)
{
    sley__binding *binding = sley__container_of(resource, sley__binding, resource);
    binding->registered = false;
    if (binding->close_state != SLEY__CLOSING)
        binding->close_state = exiting ? SLEY__EXITING : SLEY__EVICTED;
    sley__binding_ref(binding);
    binding->cls->evict(binding, loop, exiting);
    sley__binding_unref(binding);
}

void sley__binding_init(sley__binding *binding, const sley__binding_class *cls)
{
    *binding = (sley__binding){.cls = cls, .shared_refs = 1, .resource = {.evict = evict}};
    binding->generation = sley__generation;
    sley__audit *audit = sley__audit_here();
    if (audit)
        sley__audit_made(audit, binding, cls->noun);
}

/* Under the lock. */
static void attach(sley__binding *binding, sley_loop *loop)
{
    sley__binding_add_shared(binding, BOUND_BIAS);
    atomic_store_explicit(&binding->loop, loop, memory_order_relaxed);
    binding->registered = true;
    sley__loop_add_resource(loop, &binding->resource);
}

static int refusal(const sley__binding *binding)
{
    if (sley__binding_closed(binding))
        return -EBADF;
    return sley__binding_loop(binding) ? -EXDEV : 0;
}

int sley__binding_bind_slowly(sley__binding *binding, sley_loop *loop)
{
    if (binding->generation != sley__generation) {
        sley_log("a %s from before a fork was used in the child, where it is closed: open it "
                 "after the fork",
                 binding->cls->noun);
        return -EBADF;
    }
    int status = refusal(binding);
    if (status == 0)
        status = sley__loop_open_backend(loop);
    if (status == 0) {
        sley__lock_acquire(&binding->lock);
        status = refusal(binding);
        if (status == 0)
            attach(binding, loop);
        sley__lock_release(&binding->lock, 0);
    }
    if (status == -EXDEV)
        sley_log("a %s was used on a thread other than the one that it is bound to: "
                 "run the op there with sley_on()",
                 binding->cls->noun);
    return status;
}

sley_loop *sley__binding_adopt(sley__binding *binding)
{
    sley_loop *loop = sley__loop_get();
    if (!loop || sley__loop_open_backend(loop) < 0)
        return NULL;
    sley__lock_acquire(&binding->lock);
    attach(binding, loop);
    sley__lock_release(&binding->lock, 0);
    return loop;
}

void sley__binding_unbind(sley__binding *binding)
{
    if (binding->registered)
        sley__loop_remove_resource(sley__binding_loop(binding), &binding->resource);
    ptrdiff_t local_refs = binding->local_refs;
    binding->registered = false;
    binding->local_refs = 0;
    if (binding->close_state != SLEY__CLOSING)
        binding->close_state = SLEY__OPEN;
    sley__lock_acquire(&binding->lock);
    atomic_store_explicit(&binding->loop, NULL, memory_order_relaxed);
    sley__lock_release(&binding->lock, 0);
    sley__binding_add_shared(binding, local_refs - BOUND_BIAS);
}

void sley__binding_finish(sley__binding *binding)
{
    if (sley__binding_loop(binding))
        sley__binding_unbind(binding);
    sley__binding_add_shared(binding, -1);
}

void sley__binding_leave(sley__binding *binding, bool has_waiting_ops)
{
    if (binding->close_state == SLEY__CLOSING)
        sley__binding_finish(binding);
    else if (!has_waiting_ops)
        sley__binding_unbind(binding);
}

static void close_here(sley__binding *binding)
{
    binding->close_state = SLEY__CLOSING;
    sley__binding_ref(binding);
    binding->cls->close(binding, sley__binding_loop(binding));
    sley__binding_unref(binding);
}

/* A closed handle binds to no other loop, though it may have left this one meanwhile. */
static void run_close_job(sley__job *job, sley_loop *loop)
{
    (void)loop;
    close_here(sley__container_of(job, sley__binding, close_job));
}

/* Takes the lock, and gives the handle's loop if that is another thread's. The lock keeps that loop
 * from closing, and the caller's reference keeps the lock valid. */
static sley_loop *lock_and_find_other_loop(sley__binding *binding)
{
    sley__lock_acquire(&binding->lock);
    sley_loop *loop = sley__binding_loop(binding);
    return loop == sley__tls.loop ? NULL : loop;
}

/* `first` and the wake-up make system calls, so neither runs under the spin lock. If the handle
 * leaves its loop during `first`, the caller goes on as for any unbound handle. */
static bool send_if_remote(sley__binding *binding, sley__job *job, void (*first)(sley__binding *))
{
    sley_loop *loop = lock_and_find_other_loop(binding);
    if (loop && first) {
        sley__lock_release(&binding->lock, 0);
        first(binding);
        loop = lock_and_find_other_loop(binding);
    }
    sley__wake_up owed = loop ? sley__loop_send_begin(loop, job) : (sley__wake_up){0};
    sley__lock_release(&binding->lock, 0);
    sley__nudge_end(owed);
    return loop != NULL;
}

bool sley__binding_send_if_remote(sley__binding *binding, sley__job *job)
{
    if (binding->generation != sley__generation) /* Its loop is the parent's. */
        return true;
    sley__binding_ref(binding);
    bool sent = send_if_remote(binding, job, NULL);
    sley__binding_unref(binding);
    return sent;
}

void sley__binding_close(sley__binding *binding)
{
    if (binding->generation != sley__generation || atomic_exchange(&binding->closed, true))
        return;
    sley__binding_ref(binding);
    binding->close_job.run = run_close_job;
    if (!send_if_remote(binding, &binding->close_job, binding->cls->begin_remote_close))
        close_here(binding);
    sley__binding_unref(binding);
}
