/* A thread's loop, and what it offers the layers above. */
#ifndef SLEY_CORE_LOOP_LOOP_H
#define SLEY_CORE_LOOP_LOOP_H

#include "base/table.h"
#include "core/executor/executor.h"
#include "core/loop/embed.h"
#include "core/loop/fork_exit.h"
#include "core/loop/inbox.h"
#include "core/loop/inspect_hooks.h"
#include "core/loop/local.h"
#include "core/op/scope.h"
#include "core/task/stacks.h"
#include "platform/host/exceptions.h"
#include "platform/io/backend.h"

/* Something to do when the tick ends, before the loop polls: sending output, mostly. Not queued
 * when zeroed. It runs no task or handler. Queued from a tick hook, it runs in the next tick. */
typedef struct sley__tick_hook {
    sley__link link;
    void (*run)(struct sley__tick_hook *tick_hook, sley_loop *loop); /* NULL while not queued. */
    unsigned round;
} sley__tick_hook;

/* Something bound to a loop that outlives single ops, such as a socket. */
typedef struct sley__loop_resource {
    sley__link link;
    /* Called when the loop closes or, with `exiting`, the process exits. The resource has been
     * removed already, and takes a hold for what is left to do, such as sending its output.
     * When the loop closes, every op has ended. At exit ops are still pending, and tick hooks,
     * alarms and the back end run, but no job does. */
    void (*evict)(struct sley__loop_resource *resource, sley_loop *loop, bool exiting);
    struct sley_strand *strand; /* The strand that bound it, which stays on this loop meanwhile. */
} sley__loop_resource;

/* A callback under way that is not simply the loop's own. */
typedef struct sley__call {
    struct sley__call *outer;
    sley__task *caller;
    sley__scope *scope;
    unsigned depth;
    bool is_coroutine; /* It is a coroutine's turn. */
} sley__call;

/* How long the call that runs the loop goes on. */
typedef enum sley__goal {
    SLEY__GOAL_AWAIT, /* Until it is halted. */
    SLEY__GOAL_DRAIN, /* Until no work is left but guards and holds. */
    SLEY__GOAL_CLOSE, /* Until no work is left but guards. */
    /* sley_loop_stop() ends these too. */
    SLEY__GOAL_RUN,   /* Until no work is left. */
    SLEY__GOAL_SERVE, /* For a pool, with or without work. */
    SLEY__GOAL_POLL,  /* For one tick. */
} sley__goal;

/* When a task's turn was cut short, by the loop's counts. */
typedef struct sley__cut {
    const sley__fiber *fiber;
    unsigned round;
    uint16_t small_pieces;
} sley__cut;

struct sley_loop {
    /* What other threads read. */
    sley_executor executor;
    atomic_bool stopped, closing;
    /* Another main loop has the thread, and must be told of new work: see embed.c. Only the loop's
     * thread uses this flag. It is here because every turn reads this cache line anyway. */
    bool in_host;
    atomic_size_t guards;   /* Users' work guards, which keep sley_run() from returning. */
    atomic_size_t reserved; /* Jobs that other threads are going to send. */
    _Atomic(const char *) backend_name;
    struct sley__embedding *embedding;
    sley__inbox inbox;

    _Alignas(SLEY__CACHE_LINE) sley__task *task; /* Running, or NULL in a callback. */
    sley__task *plain_task; /* `thread`, or the body of its innermost SLEY_SCOPE. */
    sley__call *call;
    sley__queue tick;  /* What is left of this tick. */
    sley__queue ready; /* For the next. */
    sley__queue deferred;
    sley__list tick_hooks;
    sley__backend *backend; /* NULL until the first I/O. */
    struct sley__worker *worker;
    size_t turns;
    size_t halt_at;     /* The call that runs the loop returns at this many turns. */
    sley__task *callee; /* A task inside the op that is being awaited, for that await to call. */
    unsigned nesting;   /* Of cancels and wake-ups. */
    unsigned hook_round;
    uint16_t small_pieces; /* Of input that its streams have received. It wraps round. */
    sley__goal goal;
    bool poll_again; /* See sley__loop_poll_again(). */
    bool frozen;     /* The process exits, so an op that ends does not tell its parent. */
    bool observed;   /* By SLEY_DEBUG, SLEY_TRACE or a simulation: its fibers park slowly. */
    /* Why an op could not begin, or 0. It lets sley_start() tell that from an op's own result. */
    int start_error;
    _Atomic(sley__exceptions *) exceptions; /* The thread's. NULL in a program without C++. */
    sley__fp_mode fp_mode; /* The thread's own, while a task runs on the thread's stack. */

    unsigned number; /* Loops are numbered as they open, to spread threads over shards. */
    sley__cut last_cut;
    size_t holds;
    sley_ns last_call; /* When a closing loop stops taking its own callbacks' posts, or 0. */
    sley__list resources, hold_timeouts;
    sley__list lingers;   /* Sockets that wait for their peers: see io/transport/linger.h. */
    sley__list gatherers; /* Streams whose layers have writes to encode: see layer_output.c. */
    sley__scope root;
    sley__task thread; /* The thread itself, as the root's body. */
    sley__fiber thread_fiber;
    sley__table keys;
    struct sley__wall *wall;
    struct sley__udp_scratch *udp_scratch;
    sley__stacks stacks;
    sley__locals locals;
    sley__exit_state exit_state;
    sley__inspect_state inspect;
    sley__alarms alarms; /* Last: the pages of its slots are touched only as they are used. */
};

/* The calling thread's loop, made if need be. NULL if there is no memory. */
SLEY__INLINE sley_loop *sley__loop_get(void)
{
    return sley__likely(sley__tls.loop) ? sley__tls.loop : sley_this_loop();
}

/* Opens `loop->backend` if it is not open: 0 or a negative errno. */
int sley__loop_open_backend(sley_loop *loop);

/* Queues a job for the next tick, from the loop's own thread. */
SLEY__INLINE void sley__loop_queue(sley_loop *loop, sley__job *job)
{
    bool first = sley__queue_empty(&loop->ready);
    sley__queue_push(&loop->ready, job);
    if (first && sley__unlikely(loop->in_host))
        sley__embed_work_added(loop);
}

/* Gives `task` the result of the op that it awaits, and queues it if it is parked. */
SLEY__INLINE void sley__task_wake(sley__task *task, sley_loop *loop, ssize_t result)
{
    task->awaited = NULL;
    task->result = result;
    if (task->last_await == SLEY__TASK_PARKED)
        sley__loop_queue(loop, &task->fiber->job);
    task->last_await = SLEY__TASK_AWAKE;
}

/* Queues `tick_hook`, unless it is queued. */
static inline void sley__tick_hook_queue(sley_loop *loop, sley__tick_hook *tick_hook,
                                         void (*run)(sley__tick_hook *tick_hook, sley_loop *loop))
{
    if (!tick_hook->run) {
        tick_hook->run = run;
        tick_hook->round = loop->hook_round;
        sley__list_push(&loop->tick_hooks, &tick_hook->link);
        if (sley__unlikely(loop->in_host))
            sley__embed_work_added(loop);
    }
}

/* Takes `tick_hook` out, if it is queued. */
static inline void sley__tick_hook_cancel(sley__tick_hook *tick_hook, sley_loop *loop)
{
    if (tick_hook->run) {
        tick_hook->run = NULL;
        sley__list_remove(&loop->tick_hooks, &tick_hook->link);
    }
}

/* Tells the loop that a waiting op has made progress, and that the tick hooks and another poll may
 * finish it. If alarms are due, the loop tries that before they ring. */
static inline void sley__loop_poll_again(sley_loop *loop) { loop->poll_again = true; }

/* A hold is outstanding work that is not an op, such as a lingering close. sley_run(), closing and
 * exit wait for it, so whoever takes one must limit how long it lasts. */
static inline void sley__loop_hold(sley_loop *loop) { loop->holds++; }
static inline void sley__loop_release(sley_loop *loop) { loop->holds--; }

/* A hold with the alarm that limits it. During exit, these are the only alarms that ring. */
typedef struct sley__hold_timeout {
    sley__alarm alarm;
    sley__link link;
} sley__hold_timeout;

/* Takes a hold. The caller sets the alarm, as often as it likes. */
static inline void sley__hold_timeout_begin(sley__hold_timeout *hold_timeout, sley_loop *loop)
{
    sley__loop_hold(loop);
    sley__list_push(&loop->hold_timeouts, &hold_timeout->link);
}

static inline void sley__hold_timeout_end(sley__hold_timeout *hold_timeout, sley_loop *loop)
{
    sley__alarm_clear(&hold_timeout->alarm, loop);
    sley__list_remove(&loop->hold_timeouts, &hold_timeout->link);
    sley__loop_release(loop);
}

/* The caller has set `evict`. */
void sley__loop_add_resource(sley_loop *loop, sley__loop_resource *resource);
void sley__loop_remove_resource(sley_loop *loop, sley__loop_resource *resource);

void sley__loop_evict_resources(sley_loop *loop, bool exiting);

/* Tells whether the thread may run or close its loop, and if not logs why `call` cannot. */
bool sley__loop_may_run(const sley_loop *loop, const char *call);

/* False on a plain thread, outside all tasks and callbacks. */
static inline bool sley__loop_in_turn(const sley_loop *loop)
{
    return loop->task != loop->plain_task;
}

/* Whether any op that was started on the thread, outside other scopes, is still pending. */
static inline bool sley__loop_has_members(const sley_loop *loop)
{
    const sley__scope *scope = loop->plain_task->scope;
    while (scope->members == 0 && scope != &loop->root)
        scope = sley__scope_of(&scope->branch.op);
    return scope->members > 0;
}

/* The scope of the code that is running. */
SLEY__INLINE sley__scope *sley__loop_scope(sley_loop *loop)
{
    if (loop->task)
        return loop->task->scope;
    return loop->call ? loop->call->scope : &loop->root;
}

#endif
