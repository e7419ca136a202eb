/* The server of an active object: a task on its executor that takes the calls which are listed. */
#include "sync/active.h"

#include "core/op/start.h"
#include "platform/io/descriptor.h"

typedef sley__active_call call;

/* ---- Results ---- */

void sley__active_report(call *c, ssize_t result)
{
    if (c->caller_loop)
        sley__completion_send(&c->entry.completion, c->caller_loop, result);
    else
        sley__promise_resolve(sley__promise_of(c), result);
}

static void report_all(sley__queue calls, int error)
{
    for (sley__job *job; (job = sley__queue_pop(&calls));)
        sley__active_report(sley__container_of(job, call, entry.completion.job), error);
}

/* ---- The list ---- */

/* Under `list_lock`. */
static void lock_and_drain_arrivals(sley_active *a)
{
    sley__lock_acquire(&a->arrivals_lock);
    sley__list_append(&a->list.plain, sley__list_take(&a->arrivals));
    a->listed += a->arrival_count;
    a->arrival_count = 0;
}

static void unlock_arrivals(sley_active *a)
{
    a->room = a->closed ? 0 : a->capacity - a->listed;
    sley__lock_release(&a->arrivals_lock, 0);
}

static void lock_both(sley_active *a)
{
    sley__lock_acquire(&a->list_lock);
    lock_and_drain_arrivals(a);
}

static void unlock_both(sley_active *a)
{
    unlock_arrivals(a);
    sley__lock_release(&a->list_lock, 0);
}

/* Under `list_lock`. A listed call has left, and its place goes to the oldest call in the overflow.
 */
static void make_room(sley_active *a)
{
    sley__activation *oldest = sley__activation_at(sley__list_pop(&a->list.overflow));
    if (oldest)
        sley__activation_add(&a->list, oldest);
    else
        a->listed--;
}

/* Under `list_lock`. */
static void take_overflow(sley_active *a, sley__queue *taken)
{
    for (sley__activation *entry; (entry = sley__activation_at(a->list.overflow.first));) {
        sley__activation_take(&a->list, entry);
        sley__queue_push(taken, &entry->completion.job);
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
            sley__queue_push(&dropped, &entry->completion.job);
        }
        take_overflow(a, &dropped);
        a->listed = 0;
    }
    a->serving = false;
    a->current = 0;
    a->loop = NULL;
    unlock_both(a);
    report_all(dropped, error ? error : -EPIPE);
    if (last)
        sley__promise_resolve(a->drained, 0);
}

/* The same, for the thread that set `serving`. If the object was closed meanwhile, this drops the
 * reference that sley__active_close() took for it. */
static void stop_serving_and_unlock(sley_active *a, int error)
{
    bool closed = a->closed;
    go_idle_and_unlock(a, error);
    if (closed)
        sley__active_unref(a);
}

static void fail_all_calls(sley_active *a, int error)
{
    lock_both(a);
    stop_serving_and_unlock(a, error);
}

/* NULL if no call is left, and the server has stopped. A call with a guard still counts as listed.
 * The servant has `changed` if a method has run since the last time. */
static call *take_next(sley_active *a, sley_loop *loop, bool changed)
{
    sley__lock_acquire(&a->list_lock);
    if (changed && !sley__list_empty(&a->list.held))
        sley__activation_retry(&a->list);
    sley__activation *first = sley__activation_first(&a->list);
    /* Only a call of negative priority can come after those in `arrivals`. */
    if (!first || first->priority < 0) {
        lock_and_drain_arrivals(a);
        first = sley__activation_first(&a->list);
        if (!first) {
            stop_serving_and_unlock(a, 0);
            return NULL;
        }
        unlock_arrivals(a);
    }
    sley__activation_take(&a->list, first);
    if (!first->guard)
        make_room(a);
    a->current = first->arrival;
    a->cancel_asked = false;
    a->loop = loop;
    sley__lock_release(&a->list_lock, 0);
    return (call *)first;
}

/* If this gives false, the call is held for later, or was cancelled while its guard ran. */
static bool passes_guard(sley_active *a, call *c)
{
    bool holds = c->entry.guard(a->servant, c->arg);
    sley__lock_acquire(&a->list_lock);
    bool cancelled = a->cancel_asked;
    if (holds || cancelled)
        make_room(a);
    else
        sley__activation_set_aside(&a->list, &c->entry, SLEY__ACTIVATION_HELD);
    sley__lock_release(&a->list_lock, 0);
    if (cancelled)
        sley__active_report(c, -ECANCELED);
    return holds && !cancelled;
}

/* Each method is a task of its own on the server's stack, so that its cancel does not hit the next.
 */
static ssize_t run_method(void *arg)
{
    call *c = arg;
    sley_active *a = c->active;
    a->method = sley__tls.loop->task;
    ssize_t result = c->method(a->servant, c->arg);
    a->method = NULL;
    return result;
}

static ssize_t serve(void *arg)
{
    sley_active *a = arg;
    sley_loop *loop = sley__tls.loop;
    for (bool changed = false; !sley__op_cancelled(&loop->task->op);) {
        call *c = take_next(a, loop, changed);
        if (!c)
            return 0;
        changed = !c->entry.guard || passes_guard(a, c);
        if (changed)
            sley__active_report(c, sley_await(sley_task(run_method, c)));
    }
    fail_all_calls(a, -ESHUTDOWN);
    return 0;
}

static void start_server(sley__job *job, sley_loop *loop)
{
    sley_active *a = sley__container_of(job, sley_active, start_job);
    sley_op *server = sley_task(serve, a);
    sley__turn_enter(loop, NULL);
    if (!server || sley__start_here(loop, server) == -ENOMEM)
        fail_all_calls(a, -ENOMEM);
}

/* For the thread that has set `serving`, after it has unlocked. */
static void schedule_server(sley_active *a)
{
    int error = sley__executor_submit(a->executor, &a->start_job, "an active object");
    if (error)
        fail_all_calls(a, error);
}

static void unlock_both_and_serve(sley_active *a)
{
    bool needed = !a->serving && sley__activation_first(&a->list);
    a->serving |= needed;
    unlock_both(a);
    if (needed)
        schedule_server(a);
}

/* ---- Listing and cancelling ---- */

static bool push_arrival(sley_active *a, call *c)
{
    sley__lock_acquire(&a->arrivals_lock);
    bool fits = a->arrival_count < a->room, idle = !a->serving;
    if (fits) {
        c->entry.arrival = ++a->last_arrival;
        c->entry.place = SLEY__ACTIVATION_PLAIN;
        sley__list_push(&a->arrivals, &c->entry.link);
        a->arrival_count++;
        a->serving = true;
    }
    sley__lock_release(&a->arrivals_lock, 0);
    if (fits && idle)
        schedule_server(a);
    return fits;
}

int sley__active_enqueue(call *c)
{
    sley_active *a = c->active;
    if (sley__unlikely(a->generation != sley__generation))
        return -ESHUTDOWN;
    if (sley__activation_plain(&c->entry) && push_arrival(a, c))
        return 0;
    int error = 0;
    lock_both(a);
    c->entry.arrival = ++a->last_arrival;
    if (a->closed) {
        error = -EPIPE;
    } else if (a->listed < a->capacity) {
        a->listed++;
        sley__activation_add(&a->list, &c->entry);
    } else if (c->caller_loop) {
        sley__activation_set_aside(&a->list, &c->entry, SLEY__ACTIVATION_OVERFLOW);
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
    sley__lock_acquire(&a->list_lock);
    bool asked = a->current && a->cancel_asked;
    bool moved = asked && a->loop != loop;
    sley__wake_up owed = moved ? sley__loop_send_begin(a->loop, job) : (sley__wake_up){0};
    a->cancel_sent = moved;
    sley__lock_release(&a->list_lock, 0);
    sley__nudge_end(owed);
    if (moved)
        return;
    if (asked && a->method)
        sley__op_cancel(&a->method->op, loop);
    sley__active_unref(a);
}

bool sley__active_withdraw(call *c)
{
    sley_active *a = c->active;
    sley__wake_up owed = {0};
    lock_both(a);
    sley__activation_place place = c->entry.place;
    if (place != SLEY__ACTIVATION_TAKEN) {
        sley__activation_take(&a->list, &c->entry);
        if (place != SLEY__ACTIVATION_OVERFLOW)
            make_room(a);
    } else if (c->entry.arrival == a->current) {
        a->cancel_asked = true;
        if (!a->cancel_sent) { /* Under the lock: the server keeps its loop open. */
            a->refs++;
            a->cancel_sent = true;
            owed = sley__loop_send_begin(a->loop, &a->cancel_job);
        }
    }
    unlock_both_and_serve(a);
    sley__nudge_end(owed);
    return place != SLEY__ACTIVATION_TAKEN;
}

/* ---- For the object and its calls ---- */

bool sley__active_within_method(const sley_op *op, const sley_active *a)
{
    for (; op; op = op->parent) {
        const sley__task *task = (const sley__task *)op;
        if (op->cls == &sley__task_class && task->fn == run_method)
            return ((call *)task->arg)->active == a;
    }
    return false;
}

void sley__active_close(sley_active *a)
{
    sley__queue overflow = {0};
    lock_both(a);
    if (a->closed) { /* By the end of its simulation. */
        unlock_both(a);
        return;
    }
    a->closed = true;
    take_overflow(a, &overflow);
    if (a->serving) {
        a->refs++;
        unlock_both(a);
    } else {
        go_idle_and_unlock(a, 0);
    }
    report_all(overflow, -EPIPE);
}

void sley__active_init_server(sley_active *a)
{
    a->start_job.run = start_server;
    a->cancel_job.run = cancel_method;
}
