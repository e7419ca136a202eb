/* Opens and closes a thread's loop. */
#include "core/loop/loop.h"

#include "base/options.h"
#include "core/executor/strand.h"
#include "core/loop/tick.h"
#include "core/task/park.h"
#include "core/time/wall.h"
#include "memory/audit_hooks.h"
#include "memory/bulk.h"
#include "platform/host/libc.h"
#include "platform/host/thread.h"

#include <sley/library.h>

#include <assert.h>
#include <stdlib.h>
#include <string.h>

static_assert(offsetof(sley_loop, executor) == 0, "a loop and its executor share an address");

/* Any value marks a thread that has opened a loop. Simulated threads share the real one's. */
static sley__thread_key thread_key;

static int open_named_backend(sley_loop *loop, const char *name)
{
    int error = sley__backend_open(&loop->backend, name);
    if (error) {
        loop->backend = NULL;
        return error;
    }
    loop->backend_name = loop->backend->cls->name;
    loop->backend->report_deadlock = sley__deadlock_report_idle;
    return 0;
}

int sley__loop_open_backend(sley_loop *loop)
{
    return loop->backend ? 0 : open_named_backend(loop, getenv("SLEY_BACKEND"));
}

const char *sley_loop_backend(sley_loop *loop)
{
    if (loop && loop == sley__tls.loop)
        sley__loop_open_backend(loop);
    return loop ? loop->backend_name : NULL;
}

void sley__loop_add_resource(sley_loop *loop, sley__loop_resource *resource)
{
    sley__list_push(&loop->resources, &resource->link);
    atomic_store_explicit(&loop->exit_state.has_resources, true, memory_order_relaxed);
    resource->strand = sley__loop_scope(loop)->strand;
    if (resource->strand)
        sley__strand_pin(resource->strand, loop);
}

void sley__loop_remove_resource(sley_loop *loop, sley__loop_resource *resource)
{
    sley__list_remove(&loop->resources, &resource->link);
    /* While the loop closes, evicted resources may still be sending, and exit must wait for them.
     */
    if (sley__list_empty(&loop->resources) && !loop->closing)
        atomic_store_explicit(&loop->exit_state.has_resources, false, memory_order_relaxed);
    if (resource->strand)
        sley__strand_unpin(resource->strand);
}

void sley__loop_evict_resources(sley_loop *loop, bool exiting)
{
    while (!sley__list_empty(&loop->resources)) {
        sley__loop_resource *resource =
            sley__container_of(loop->resources.first, sley__loop_resource, link);
        sley__loop_remove_resource(loop, resource);
        resource->evict(resource, loop, exiting);
    }
}

static void init_root(sley_loop *loop)
{
    static const sley__scope_kind kind = {0};
    static const sley__op_class cls = {
        .name = "root", .cancel = sley__scope_cancel, .child_ended = sley__scope_child_ended};
    sley_op *root = &loop->root.branch.op;
    root->cls = &cls;
    sley__scope_init(&loop->root, &kind, &loop->thread.op);
    loop->root.branch.live = 1;
    loop->thread.op =
        (sley_op){.cls = &sley__task_class, .parent = root, .index = SLEY__SCOPE_BODY};
    loop->thread.scope = &loop->root;
    loop->thread.fiber = &loop->thread_fiber;
    loop->thread_fiber.job.run = sley__thread_fiber_resume;
    loop->thread_fiber.parks_slowly = true;
    loop->task = loop->plain_task = &loop->thread;
}

int sley_loop_open(const sley_loop_options *options)
{
    sley_loop_options chosen = options ? *options : (sley_loop_options){0};
    if (sley__tls.loop)
        return -EBUSY;
    unsigned size_class =
        chosen.stack_size ? sley__stack_class_for(chosen.stack_size) : SLEY__STACK_CLASS_DEFAULT;
    if (!size_class || !sley__options_known(options))
        return -EINVAL;
    sley_loop *loop = sley__aligned_alloc(_Alignof(sley_loop), sizeof *loop);
    if (!loop)
        return -ENOMEM;
    memset(loop, 0, offsetof(sley_loop, alarms.wheel.slots));
    loop->executor.cls = &sley__loop_executor_class;
    atomic_init(&loop->executor.refs, 1);
    loop->executor.closing = &loop->closing;
    static atomic_uint opened;
    loop->number = opened++;
    loop->stacks.default_class = size_class;
    sley__exceptions_look_again(loop, NULL);
    init_root(loop);
    sley__context_prepare_thread();

    int error = sley__thread_key_set(thread_key, &thread_key);
    if (!error)
        error = sley__io_choose(&chosen);
    if (!error && (chosen.backend || sley__clock_is_virtual()))
        error = open_named_backend(loop, chosen.backend);
    if (error) {
        sley__io_reset();
        sley__aligned_free(loop);
        return error;
    }
    sley__tls.loop = loop;
    loop->observed = sley__observing || sley__clock_is_virtual();
    if (sley__audit_here())
        sley__records_bypass_cache();
    if (sley__clock_is_virtual()) {
        loop->inbox.spin.cpus = 1; /* This turns spinning off. */
        loop->thread.op.flags |= SLEY__OP_PREEMPTIBLE;
        sley__stacks_borrow(loop);
    }
    sley__inspect_open(loop);
    sley__loops_add(loop);
    return 0;
}

/* Not inlined, or each caller that is flattened would carry all that opens a loop. */
__attribute__((noinline)) sley_loop *sley_this_loop(void)
{
    if (!sley__tls.loop)
        sley_loop_open(NULL);
    return sley__tls.loop;
}

int sley_loop_close(void)
{
    sley_loop *loop = sley__tls.loop;
    if (!loop)
        return 0;
    if (!sley__loop_may_run(loop, __func__))
        return -EDEADLK;
    if (loop->plain_task->is_block) {
        sley_log("sley_loop_close was called inside a SLEY_SCOPE: leave that block first");
        return -EDEADLK;
    }
    loop->closing = true;
    sley__op_cancel(&loop->root.branch.op, loop);
    /* A lingering close is bounded only once it is evicted, so this first pass ignores holds. */
    sley__loop_run(loop, SLEY__GOAL_DRAIN, SIZE_MAX);
    do {
        loop->last_call = 0;
        sley__locals_close_states(loop);
        sley__loop_evict_resources(loop, false);
        sley__loop_run(loop, SLEY__GOAL_CLOSE, SIZE_MAX);
    } while (!sley__list_empty(&loop->resources) || !sley__list_empty(&loop->locals.states) ||
             !sley__inbox_close(loop));

    sley__locals_clear_alarms(loop);
    sley__scope_drop_timer(&loop->root, loop);
    sley__inspect_close(loop);
    sley__loops_remove(loop);
    sley__wall_close(loop);
    if (loop->backend)
        sley__backend_close(loop->backend);
    sley__embed_close(loop);
    sley__stacks_free(loop);
    sley__table_free(&loop->keys);
    if (sley__records_surplus())
        sley__records_trim();
    if (sley__bulk_any_idle())
        sley__bulk_trim();
    sley__tls.loop = NULL;
    sley__io_reset();
    sley_executor_unref(&loop->executor);
    return 0;
}

static void close_at_thread_end(void *mark)
{
    (void)mark;
    const sley_loop *loop = sley__tls.loop;
    if (loop && sley__loop_in_turn(loop))
        sley_log("a thread ended inside a task or callback, so its loop is lost: return instead");
    else if (loop && loop->plain_task != &loop->thread) /* That lay on the stack, which is gone. */
        sley_log("a thread ended inside a SLEY_SCOPE, so its loop is lost: return instead");
    else
        sley_loop_close();
}

__attribute__((constructor(101))) static void make_thread_key(void)
{
    sley__thread_key_create(&thread_key, close_at_thread_end);
}
