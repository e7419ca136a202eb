/* How other threads reach a loop, and how its thread sleeps until they do. */
#include "core/loop/inbox.h"

#include "core/loop/tick.h"
#include "platform/host/lock.h"
#include "platform/io/threads.h"

/* What the head holds in place of jobs: where the thread sleeps, or that the loop has closed. */
static sley__job marks[4];
static sley__job *const on_futex = &marks[0], *const in_backend = &marks[1],
                        *const in_host = &marks[2], *const closed = &marks[3];

static bool is_sleep_mark(const sley__job *head)
{
    return head == on_futex || head == in_backend || head == in_host;
}

SLEY__INLINE void interrupt_sleep(sley_loop *loop, const sley__job *mark)
{
    if (mark == in_backend) {
        sley__backend_wake(loop->backend);
    } else if (mark == in_host) {
        sley__embed_wake(loop);
    } else {
        loop->inbox.wakes_begun++;
        sley__futex_wake(&loop->inbox.wakes_begun);
    }
    loop->inbox.wakes_ended++; /* Only now may the loop be freed. */
}

SLEY__COLD static void wake_observed(sley_loop *loop, const sley__job *mark)
{
    sley__inspect_wake(loop);
    interrupt_sleep(loop, mark);
}

static void wake(sley_loop *loop, const sley__job *mark)
{
    if (sley__unlikely(sley__observing))
        wake_observed(loop, mark);
    else
        interrupt_sleep(loop, mark);
}

/* Gives the head that `job` has replaced, or `closed` if the job is refused. */
SLEY__INLINE const sley__job *push(sley_loop *loop, sley__job *job)
{
    sley_loop *here = sley__tls.loop;
    if (loop == here) {
        sley__loop_queue(loop, job);
        return NULL;
    }
    /* Relaxed: only a first guess for the exchange. A lone job probably finds the inbox empty, and
     * a load would fetch its cache line twice. */
    bool is_first = here && here->inbox.sent++ == 0;
    sley__job *head =
        is_first ? NULL : atomic_load_explicit(&loop->inbox.head, memory_order_relaxed);
    do {
        if (head == closed)
            break;
        job->next = is_sleep_mark(head) ? NULL : head;
    } while (!atomic_compare_exchange_weak(&loop->inbox.head, &head, job));
    return head;
}

bool sley__loop_send(sley_loop *loop, sley__job *job)
{
    const sley__job *head = push(loop, job);
    if (is_sleep_mark(head))
        wake(loop, head);
    return head != closed;
}

sley__wake_up sley__loop_send_begin(sley_loop *loop, sley__job *job)
{
    const sley__job *head = push(loop, job);
    return (sley__wake_up){is_sleep_mark(head) ? loop : NULL, head};
}

sley__wake_up sley__nudge_begin(sley_loop *loop)
{
    sley__job *head = loop->inbox.head;
    if (is_sleep_mark(head) && atomic_compare_exchange_strong(&loop->inbox.head, &head, NULL))
        return (sley__wake_up){loop, head};
    return (sley__wake_up){0};
}

void sley__nudge_end(sley__wake_up owed)
{
    if (owed.loop)
        wake(owed.loop, owed.mark);
}

void sley__loop_nudge(sley_loop *loop) { sley__nudge_end(sley__nudge_begin(loop)); }

bool sley__inbox_has_jobs(const sley__inbox *inbox)
{
    const sley__job *head = inbox->head;
    return head && !is_sleep_mark(head);
}

void sley__inbox_collect(sley_loop *loop)
{
    sley__job *newest = atomic_load_explicit(&loop->inbox.head, memory_order_relaxed);
    if (!newest)
        return;
    __builtin_prefetch(newest);
    size_t count;
    sley__queue_append(&loop->ready,
                       sley__queue_of_stack(atomic_exchange(&loop->inbox.head, NULL), &count));
    loop->inbox.sent = 0;
}

static bool has_local_work(const sley_loop *loop)
{
    return !sley__queue_empty(&loop->ready) || !sley__list_empty(&loop->tick_hooks);
}

/* A thread that has sent one job probably waits for its answer. No batch can gather meanwhile, so
 * for a microsecond or two it watches the inbox without the usual pauses. False if nothing
 * has happened. */
static bool spin_for_answer(sley_loop *loop)
{
    enum { CHECKS = 64 };
    loop->inbox.sent = 0;
    if (sley__loop_has_io(loop) && !sley__backend_may_skip(loop->backend))
        sley__backend_wait(loop->backend, 0);
    if (has_local_work(loop))
        return true;
    for (int checks = 0; checks < CHECKS; checks++) {
        if (!sley__inbox_empty(&loop->inbox)) {
            sley__spin_succeeded(&loop->inbox.spin);
            return true;
        }
        sley__relax();
    }
    return false;
}

/* Spins in place of a sleep. If local I/O or a deadline ends the spin, the loop stops spinning
 * before later sleeps too. */
static void spin(sley_loop *loop, sley_ns deadline, bool (*must_wake)(sley_loop *loop))
{
    sley__spin *policy = &loop->inbox.spin;
    sley__spinner spinner = sley__spinner_start(SLEY__SPIN_LIMIT, SLEY__SPIN_PAUSE);
    while (spinner.now < deadline) {
        if (sley__loop_has_io(loop))
            sley__backend_wait(loop->backend, 0);
        if (has_local_work(loop))
            break;
        bool in_time = sley__spinner_pause(&spinner);
        if (!sley__inbox_empty(&loop->inbox) || must_wake(loop)) {
            if (in_time) /* Otherwise this thread may have lost its CPU to the sender. */
                sley__spin_succeeded(policy);
            return;
        }
        if (!in_time) {
            sley__spin_failed(policy);
            return;
        }
    }
    policy->on = false;
}

void sley__inbox_sleep(sley_loop *loop, sley_ns deadline, bool (*must_wake)(sley_loop *loop))
{
    sley__inbox *inbox = &loop->inbox;
    /* No sleep follows a spin directly, because its polls may have changed the deadline. */
    if (inbox->spin.on) {
        if (inbox->sent != 1 || !spin_for_answer(loop))
            spin(loop, deadline, must_wake);
        return;
    }
    /* A thread that nobody has ever woken does not time its sleeps. */
    sley_ns began = inbox->wakes_owed ? sley__spin_before_sleep(&inbox->spin) : 0;
    uint32_t wakes_seen = inbox->wakes_begun;
    sley__job *mark = sley__loop_has_io(loop) ? in_backend : on_futex, *head = NULL;
    if (!atomic_compare_exchange_strong(&inbox->head, &head, mark))
        return;
    if (must_wake(loop))
        deadline = 0;
    if (mark == in_backend)
        sley__backend_wait(loop->backend, deadline);
    else if (deadline == SLEY_FOREVER || deadline > sley__clock_steady())
        sley__futex_wait(&inbox->wakes_begun, wakes_seen, deadline);
    if (atomic_compare_exchange_strong(&inbox->head, &mark, NULL))
        return;
    inbox->wakes_owed++;
    sley__spin_woken(&inbox->spin, began);
}

void sley__inbox_enter_host(sley_loop *loop)
{
    for (sley__job *head = NULL; !atomic_compare_exchange_strong(&loop->inbox.head, &head, in_host);
         head = NULL)
        sley__inbox_collect(loop);
}

void sley__inbox_leave_host(sley_loop *loop)
{
    sley__job *mark = in_host;
    if (!atomic_compare_exchange_strong(&loop->inbox.head, &mark, NULL))
        loop->inbox.wakes_owed++;
}

bool sley__inbox_close(sley_loop *loop)
{
    sley__inbox *inbox = &loop->inbox;
    sley__job *head = NULL;
    if (!atomic_compare_exchange_strong(&inbox->head, &head, closed))
        return false;
    for (unsigned tries = 0; inbox->wakes_ended != inbox->wakes_owed; tries++)
        sley__back_off(tries);
    return true;
}

void sley__inbox_forget(sley__inbox *inbox) { inbox->head = closed; }
