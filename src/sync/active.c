/* Active objects: callers list calls, and a task on the object's executor serves them. */
#include "base/log.h"
#include "base/options.h"
#include "core/promise.h"
#include "core/start.h"
#include "os/lock.h"
#include "os/thread.h"
#include "sync/active_list.h"

#include <stdlib.h>
#include <string.h>

enum { DEFAULT_CAPACITY = 65536 };

/* Plain calls gather at the door, and the server fetches them in batches. Each side has its own
 * lock and cache line, so they meet once for a batch. All else takes both locks, the inner first.
 */
struct sley_active {
    _Alignas(SLEY__CACHE_LINE) atomic_size_t refs; /* The handle, its own thread, and each call. */

    _Alignas(SLEY__CACHE_LINE) sley__lock door;
    sley__list arrivals;
    size_t arrival_count;
    size_t room; /* How many may gather. None while calls wait outside, or once it is closed. */
    uint64_t last_arrival;
    bool serving; /* The server is queued or running. */
    bool closed;

    _Alignas(SLEY__CACHE_LINE) sley__lock inner;
    sley__activation_list list;
    size_t listed;
    uint64_t current; /* The arrival of the call that the server has taken, or 0. */
    sley_loop *loop;  /* The server's. */
    bool cancel_asked, cancel_sent;
    sley__task *method; /* The server's own: the task of the method that is running. */

    _Alignas(SLEY__CACHE_LINE) void *servant;
    size_t capacity;
    sley_executor *executor;
    sley__job start_job, cancel_job;
    sley_future *drained; /* It is closed, and has no call left. */
    sley_future *ended;   /* Its own thread has closed its loop. NULL if it has none. */
    pthread_t thread;
    _Atomic uint32_t thread_ready;
};

typedef struct call {
    sley__activation entry;
    sley_method *method;
    union {
        void *arg;
        ssize_t result; /* On its way home. */
    };
    sley_loop *home; /* NULL if it is a future's state, and no op. */
    sley_active *active;
} call;

typedef struct call_op {
    sley_op op;
    call call;
} call_op;

static void unref(sley_active *a)
{
    if (--a->refs > 0)
        return;
    sley_future_release(a->drained);
    sley_future_release(a->ended);
    sley_executor_unref(a->executor);
    free(a);
}

/* ---- Results ---- */

static void end_at_home(sley__job *job, sley_loop *loop)
{
    call_op *self = sley__container_of(job, call_op, call.entry.job);
    sley__op_end(&self->op, loop, self->call.result);
}

/* The call may be gone when this returns. */
static void report(call *c, ssize_t result)
{
    if (!c->home) {
        sley__promise_keep(sley__promise_of(c), result);
        return;
    }
    c->result = result;
    c->entry.job.run = end_at_home;
    sley__loop_send(c->home, &c->entry.job);
}

static void report_all(sley__queue calls, int error)
{
    for (sley__job *job; (job = sley__queue_pop(&calls));)
        report(sley__container_of(job, call, entry.job), error);
}

/* ---- The list ---- */

/* Under the inner lock: takes the other too, and empties the door. */
static void open_door(sley_active *a)
{
    sley__lock_acquire(&a->door);
    sley__list_append(&a->list.plain, sley__list_take(&a->arrivals));
    a->listed += a->arrival_count;
    a->arrival_count = 0;
}

static void close_door(sley_active *a)
{
    a->room = a->closed ? 0 : a->capacity - a->listed;
    sley__lock_release(&a->door, 0);
}

static void lock_both(sley_active *a)
{
    sley__lock_acquire(&a->inner);
    open_door(a);
}

static void unlock_both(sley_active *a)
{
    close_door(a);
    sley__lock_release(&a->inner, 0);
}

/* Under the inner lock. A listed call has left: its place goes to the oldest outside. */
static void make_room(sley_active *a)
{
    sley__activation *oldest = sley__activation_at(sley__list_pop(&a->list.outside));
    if (oldest)
        sley__activation_add(&a->list, oldest);
    else
        a->listed--;
}

/* Under the inner lock. */
static void take_outsiders(sley_active *a, sley__queue *taken)
{
    for (sley__activation *entry; (entry = sley__activation_at(a->list.outside.first));) {
        sley__activation_take(&a->list, entry);
        sley__queue_push(taken, &entry->job);
    }
}

/* ---- The server ---- */

/* Under both locks. With an `error`, or once it is closed, every call that is left fails. */
static void go_idle_and_unlock(sley_active *a, int error)
{
    bool last = a->closed;
    sley__queue dropped = {0};
    if (error || last) {
        sley__activation_retry(&a->list);
        for (sley__activation *entry; (entry = sley__activation_first(&a->list));) {
            sley__activation_take(&a->list, entry);
            sley__queue_push(&dropped, &entry->job);
        }
        take_outsiders(a, &dropped);
        a->listed = 0;
    }
    a->serving = false;
    a->current = 0;
    a->loop = NULL;
    unlock_both(a);
    report_all(dropped, error ? error : -EPIPE);
    if (last)
        sley__promise_keep(a->drained, 0);
}

/* The same, by whoever set `serving`. Closing has left them a reference. */
static void retire_and_unlock(sley_active *a, int error)
{
    bool closed = a->closed;
    go_idle_and_unlock(a, error);
    if (closed)
        unref(a);
}

static void give_up(sley_active *a, int error)
{
    lock_both(a);
    retire_and_unlock(a, error);
}

/* NULL if the server has retired. A call with a guard still counts as listed. The servant has
 * `changed` if a method has run since the last time. */
static call *take_next(sley_active *a, sley_loop *loop, bool changed)
{
    sley__lock_acquire(&a->inner);
    if (changed && !sley__list_empty(&a->list.held))
        sley__activation_retry(&a->list);
    sley__activation *first = sley__activation_first(&a->list);
    /* Only a call of negative priority can come after those at the door. */
    if (!first || first->priority < 0) {
        open_door(a);
        first = sley__activation_first(&a->list);
        if (!first) {
            retire_and_unlock(a, 0);
            return NULL;
        }
        close_door(a);
    }
    sley__activation_take(&a->list, first);
    if (!first->guard)
        make_room(a);
    a->current = first->arrival;
    a->cancel_asked = false;
    a->loop = loop;
    sley__lock_release(&a->inner, 0);
    return (call *)first;
}

/* Otherwise the call is held, or was cancelled while its guard was asked. */
static bool passes_guard(sley_active *a, call *c)
{
    bool holds = c->entry.guard(a->servant, c->arg);
    sley__lock_acquire(&a->inner);
    bool cancelled = a->cancel_asked;
    if (holds || cancelled)
        make_room(a);
    else
        sley__activation_set_aside(&a->list, &c->entry, SLEY__ACTIVATION_HELD);
    sley__lock_release(&a->inner, 0);
    if (cancelled)
        report(c, -ECANCELED);
    return holds && !cancelled;
}

/* A task of its own, on the server's stack, so that a cancel ends with the method. */
static ssize_t run_method(void *arg)
{
    call *c = arg;
    sley_active *a = c->active;
    a->method = sley__here->task;
    ssize_t result = c->method(a->servant, c->arg);
    a->method = NULL;
    return result;
}

static ssize_t serve(void *arg)
{
    sley_active *a = arg;
    sley_loop *loop = sley__here;
    for (bool changed = false; !sley__op_cancelled(&loop->task->op);) {
        call *c = take_next(a, loop, changed);
        if (!c)
            return 0;
        changed = !c->entry.guard || passes_guard(a, c);
        if (changed)
            report(c, sley_await(sley_task(run_method, c)));
    }
    give_up(a, -ESHUTDOWN);
    return 0;
}

static void start_server(sley__job *job, sley_loop *loop)
{
    sley_active *a = sley__container_of(job, sley_active, start_job);
    sley_op *server = sley_task(serve, a);
    loop->turns++;
    if (!server || sley__start_here(loop, server) == -ENOMEM)
        give_up(a, -ENOMEM);
}

/* By whoever has set `serving`, after unlocking. */
static void call_server(sley_active *a)
{
    int error = sley__executor_submit(a->executor, &a->start_job, "an active object");
    if (error)
        give_up(a, error);
}

static void unlock_both_and_serve(sley_active *a)
{
    bool needed = !a->serving && sley__activation_first(&a->list);
    a->serving |= needed;
    unlock_both(a);
    if (needed)
        call_server(a);
}

/* ---- Listing and cancelling ---- */

static bool gather_at_door(sley_active *a, call *c)
{
    sley__lock_acquire(&a->door);
    bool fits = a->arrival_count < a->room, idle = !a->serving;
    if (fits) {
        c->entry.arrival = ++a->last_arrival;
        c->entry.place = SLEY__ACTIVATION_PLAIN;
        sley__list_push(&a->arrivals, &c->entry.link);
        a->arrival_count++;
        a->serving = true;
    }
    sley__lock_release(&a->door, 0);
    if (fits && idle)
        call_server(a);
    return fits;
}

/* 0 if the call will be reported. Only an op waits for room. */
static int enlist(call *c)
{
    sley_active *a = c->active;
    if (sley__activation_plain(&c->entry) && gather_at_door(a, c))
        return 0;
    int error = 0;
    lock_both(a);
    c->entry.arrival = ++a->last_arrival;
    if (a->closed) {
        error = -EPIPE;
    } else if (a->listed < a->capacity) {
        a->listed++;
        sley__activation_add(&a->list, &c->entry);
    } else if (c->home) {
        sley__activation_set_aside(&a->list, &c->entry, SLEY__ACTIVATION_OUTSIDE);
    } else {
        error = -EAGAIN;
    }
    unlock_both_and_serve(a);
    return error;
}

/* The server may have moved to another of a pool's loops since this was sent. */
static void cancel_method(sley__job *job, sley_loop *loop)
{
    sley_active *a = sley__container_of(job, sley_active, cancel_job);
    sley__lock_acquire(&a->inner);
    bool asked = a->current && a->cancel_asked;
    bool moved = asked && a->loop != loop;
    if (moved)
        sley__loop_send(a->loop, job);
    a->cancel_sent = moved;
    sley__lock_release(&a->inner, 0);
    if (moved)
        return;
    if (asked && a->method)
        sley__op_cancel(&a->method->op, loop);
    unref(a);
}

/* True if the call had not begun, and is now the caller's to end. */
static bool withdraw(call *c)
{
    sley_active *a = c->active;
    lock_both(a);
    sley__activation_place place = c->entry.place;
    if (place != SLEY__ACTIVATION_TAKEN) {
        sley__activation_take(&a->list, &c->entry);
        if (place != SLEY__ACTIVATION_OUTSIDE)
            make_room(a);
    } else if (c->entry.arrival == a->current) {
        a->cancel_asked = true;
        if (!a->cancel_sent) { /* Under the lock: the server keeps its loop open. */
            a->refs++;
            a->cancel_sent = true;
            sley__loop_send(a->loop, &a->cancel_job);
        }
    }
    unlock_both_and_serve(a);
    return place != SLEY__ACTIVATION_TAKEN;
}

static bool call_is_valid(const sley_active *a, sley_method *method, const char *name)
{
    if (!a || !method)
        sley__log("%s needs an active object and a method", name);
    return a && method;
}

static void call_init(call *c, sley_active *a, sley_method *method, void *arg,
                      const sley_call_options *options)
{
    c->entry.priority = options ? options->priority : 0;
    c->entry.guard = options ? options->guard : NULL;
    c->method = method;
    c->arg = arg;
    c->home = NULL;
    c->active = a;
    a->refs++;
}

/* ---- Calls as ops ---- */

/* Tells whether one of the object's methods cannot end before `op` has. */
static bool within_method(const sley_op *op, const sley_active *a)
{
    for (; op; op = op->parent) {
        const sley__task *task = (const sley__task *)op;
        if (op->cls == &sley__task_class && task->fn == run_method)
            return ((call *)task->arg)->active == a;
    }
    return false;
}

static ssize_t op_start(sley_op *op, sley_loop *loop)
{
    call *c = &((call_op *)op)->call;
    if (within_method(op->parent, c->active)) {
        sley__log("a method waits for a call of its own active object: call the function directly, "
                  "or use sley_active_submit");
        return -EDEADLK;
    }
    c->home = loop;
    int error = enlist(c);
    return error ? error : SLEY__PENDING;
}

static void op_cancel(sley_op *op, sley_loop *loop)
{
    if (withdraw(&((call_op *)op)->call))
        sley__op_end(op, loop, -ECANCELED);
}

static void op_destroy(sley_op *op)
{
    unref(((call_op *)op)->call.active);
    sley__op_free(op);
}

sley_op *sley_active_call(sley_active *a, sley_method *method, void *arg,
                          const sley_call_options *options)
{
    static const sley__op_class cls = {
        .name = "active_call", .start = op_start, .cancel = op_cancel, .destroy = op_destroy};
    if (!call_is_valid(a, method, __func__) || !sley__options_known(options))
        return sley__op_ready(-EINVAL);
    call_op *self = sley__op_new(&cls, sizeof *self);
    if (self)
        call_init(&self->call, a, method, arg, options);
    return (sley_op *)self;
}

/* ---- Calls as futures ---- */

static void future_cancel(void *state)
{
    if (withdraw(state))
        report(state, -ECANCELED);
}

static void future_free(void *state) { unref(((call *)state)->active); }

int sley_active_submit(sley_future **out, sley_active *a, sley_method *method, void *arg,
                       const sley_call_options *options)
{
    static const sley__promise_class cls = {.cancel = future_cancel, .free = future_free};
    if (out)
        *out = NULL;
    if (!call_is_valid(a, method, __func__) || !sley__options_known(options))
        return -EINVAL;
    sley_future *f = sley__promise_new(&cls, sizeof(call));
    if (!f)
        return -ENOMEM;
    call *c = sley__promise_state(f);
    call_init(c, a, method, arg, options);
    int error = enlist(c);
    if (error)
        report(c, error);
    if (out && !error)
        *out = f;
    else
        sley_future_release(f);
    return error;
}

/* ---- The object's life ---- */

/* sley_future_stop() is the wait that needs no memory and ignores cancels. */
static void *run_own_thread(void *arg)
{
    sley_active *a = arg;
    sley_executor *executor = sley_executor_ref(sley_loop_executor(sley_this_loop()));
    a->executor = executor;
    a->thread_ready = 1;
    sley__futex_wake(&a->thread_ready);
    if (!executor)
        return NULL;
    sley_future_stop(a->drained);
    sley_loop_close();
    sley__promise_keep(a->ended, 0);
    unref(a);
    return NULL;
}

static const sley__promise_class milestone = {0};

static int start_own_thread(sley_active *a)
{
    a->ended = sley__promise_new(&milestone, 0);
    if (!a->ended)
        return -ENOMEM;
    int error = sley__thread_start(&a->thread, "sley-active", run_own_thread, a);
    while (!error && !a->thread_ready)
        sley__futex_wait(&a->thread_ready, 0, SLEY_FOREVER);
    if (!error && !a->executor) {
        pthread_join(a->thread, NULL);
        error = -ENOMEM;
    }
    if (error)
        sley__promise_keep(a->ended, error);
    else
        a->refs++;
    return error;
}

int sley_active_create(sley_active **out, void *servant, const sley_active_options *options)
{
    if (!out) {
        sley__log("sley_active_create needs a place for the object");
        return -EINVAL;
    }
    *out = NULL;
    if (!sley__options_known(options))
        return -EINVAL;
    sley_active *a = aligned_alloc(_Alignof(sley_active), sizeof *a);
    if (!a)
        return -ENOMEM;
    memset(a, 0, sizeof *a);
    atomic_init(&a->refs, 1);
    a->servant = servant;
    a->room = a->capacity = options && options->capacity ? options->capacity : DEFAULT_CAPACITY;
    a->executor = sley_executor_ref(options ? options->executor : NULL);
    a->start_job.run = start_server;
    a->cancel_job.run = cancel_method;
    a->drained = sley__promise_new(&milestone, 0);
    int error = a->drained ? 0 : -ENOMEM;
    if (!error && !a->executor)
        error = start_own_thread(a);
    if (error) {
        if (a->drained)
            sley__promise_keep(a->drained, error);
        unref(a);
        return error;
    }
    *out = a;
    return 0;
}

static void close_list(sley_active *a)
{
    sley__queue outsiders = {0};
    lock_both(a);
    a->closed = true;
    take_outsiders(a, &outsiders);
    if (a->serving) {
        a->refs++;
        unlock_both(a);
    } else {
        go_idle_and_unlock(a, 0);
    }
    report_all(outsiders, -EPIPE);
}

/* False if waiting is impossible here. */
static bool wait_for_end(sley_active *a)
{
    sley_loop *here = sley__here;
    if (!a->ended) {
        bool may_await = !here || (here->task && !within_method(&here->task->op, a));
        if (may_await)
            sley_future_stop(a->drained);
        return sley_future_done(a->drained, NULL);
    }
    if (sley_loop_executor(here) == a->executor) {
        pthread_detach(a->thread);
        return false;
    }
    if (here && here->task)
        sley_future_stop(a->ended);
    pthread_join(a->thread, NULL);
    return true;
}

void sley_active_destroy(sley_active *a)
{
    if (!a)
        return;
    close_list(a);
    if (!wait_for_end(a))
        sley__log("sley_active_destroy cannot wait here, so the servant is still in use: call it "
                  "from a task or thread outside the object");
    unref(a);
}
