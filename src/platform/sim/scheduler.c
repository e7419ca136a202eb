/* Chooses which simulated thread runs, and moves time on while none can.
 *
 * A thread gives way only where it waits or calls sley__sim_preempt(), and it holds none of sley's
 * locks there. So no lock is ever contended within a world, and none needs to be simulated. */
#include "platform/host/exceptions.h"
#include "platform/io/clock.h"
#include "platform/sim/world.h"

#include <errno.h>

/* A sleeping thread wakes up to this late, so that events which lie close together may share a
 * tick, and a thread that wakes another may get ahead of it. */
enum { LATENESS = 20000 };

/* While only a real thread can help. Its futex wakes do not come here, so the words are polled. */
#define FIRST_PAUSE SLEY_US(50)
#define LONGEST_PAUSE SLEY_MS(100)
#define DEADLOCK_PERIOD SLEY_S(1)

typedef struct sley__sim_visit {
    void (*fn)(void *arg);
    void *arg;
    sley__sim_thread *visitor;
} visit;

static sley__sim_scheduler *scheduler(void) { return &sley__sim->scheduler; }

static sley__sim_thread *thread_at(sley__link *link)
{
    return sley__container_of(link, sley__sim_thread, link);
}

void sley__sim_scheduler_init(sley__sim_scheduler *s)
{
    sley__list_push(&s->threads, &s->first.link);
    s->running = &s->first;
    s->call_jitter = SLEY_US(200);
}

/* ---- Switching ---- */

/* What each thread has to itself. The cache of records and the number for biased locks stay the
 * real thread's, and neither affects a run. */
typedef struct own_state {
    sley__sim_thread *thread;
    sley__io_counters counters;
    const struct sley__blocking_call *blocking_call;
    sley__exceptions exceptions;
    int error;
} own_state;

/* Leaves the real thread as a new one would be. */
static own_state set_state_aside(void)
{
    own_state own = {scheduler()->running, sley__tls.counters, sley__tls.blocking_call,
                     .error = errno};
    sley__exceptions *exceptions = sley__exceptions_here();
    if (exceptions) {
        own.exceptions = *exceptions;
        *exceptions = (sley__exceptions){0};
    }
    own.thread->loop = sley__tls.loop;
    sley__tls.loop = NULL;
    sley__tls.blocking_call = NULL;
    sley__tls.counters = (sley__io_counters){0};
    return own;
}

static void restore_state(const own_state *own)
{
    sley__sim_scheduler *s = scheduler();
    if (s->finished)
        sley__sim_thread_reap(s->finished);
    s->finished = NULL;
    s->running = own->thread;
    sley__tls.loop = own->thread->loop;
    sley__tls.counters = own->counters;
    sley__tls.blocking_call = own->blocking_call;
    if (own->exceptions.caught || own->exceptions.uncaught)
        *sley__exceptions_here() = own->exceptions;
    errno = own->error;
}

static void switch_to(sley__sim_thread *next)
{
    own_state own = set_state_aside();
    sley__context_switch(&own.thread->context, &next->context, 0);
    restore_state(&own);
}

/* Returns when the calling thread has been chosen again. Until then it serves visits. */
static void give_way_to(sley__sim_thread *next)
{
    sley__sim_scheduler *s = scheduler();
    if (next == s->running)
        return;
    switch_to(next);
    for (const visit *v; (v = s->visit);) {
        s->visit = NULL;
        v->fn(v->arg);
        switch_to(v->visitor);
    }
}

bool sley__sim_visit(const sley_loop *loop, void (*fn)(void *arg), void *arg)
{
    sley__sim_scheduler *s = scheduler();
    sley__list_for_each (link, &s->threads) {
        if (thread_at(link) != s->running && thread_at(link)->loop == loop) {
            visit v = {fn, arg, s->running};
            s->visit = &v;
            switch_to(thread_at(link));
            s->visit = NULL;
            return true;
        }
    }
    return false;
}

/* ---- Choosing ---- */

static void notice_wake(sley__sim_thread *thread)
{
    if (!thread->word || *thread->word == thread->seen)
        return;
    bool late = sley__sim_has_threads(scheduler()) && sley_sim_random(2);
    sley_ns at = sley__sim_now() + (late ? sley__sim_up_to(LATENESS) : 0);
    thread->word = NULL;
    if (at < thread->runs_at)
        thread->runs_at = at;
}

/* NULL if none can run now. Then `*earliest` is when one can. */
static sley__sim_thread *choose_runnable(sley_ns *earliest)
{
    sley__sim_thread *chosen = NULL;
    uint64_t runnable = 0;
    *earliest = SLEY_FOREVER;
    sley__sim_find_due();
    sley__list_for_each (link, &scheduler()->threads) {
        sley__sim_thread *thread = thread_at(link);
        notice_wake(thread);
        if (thread->runs_at < *earliest)
            *earliest = thread->runs_at;
        if (thread->runs_at <= sley__sim_now() && (!runnable++ || !sley_sim_random(runnable)))
            chosen = thread;
    }
    return chosen;
}

typedef struct real_wait {
    sley_ns pause, check_at;
} real_wait;

/* Nothing is left to happen in the world, so only a real thread can end this wait. The checks for
 * a deadlock go by real time, so that they do not change the run. */
static void wait_for_real_thread(real_wait *wait, uint32_t wakes_seen)
{
    sley__sim_scheduler *s = scheduler();
    sley_ns now = sley__clock_real();
    if (!wait->pause)
        *wait = (real_wait){FIRST_PAUSE, now + DEADLOCK_PERIOD};
    if (now >= wait->check_at && s->report_deadlock)
        wait->check_at = s->report_deadlock() ? SLEY_FOREVER : now + DEADLOCK_PERIOD;
    sley__host_threads.wait(&s->real_wakes, wakes_seen, now + wait->pause);
    if (wait->pause < LONGEST_PAUSE)
        wait->pause *= 2;
}

void sley__sim_wake_from_outside(sley__sim_scheduler *s)
{
    s->real_wakes++;
    sley__host_threads.wake(&s->real_wakes, 1);
}

static sley__sim_thread *choose(void)
{
    for (real_wait wait = {0};;) {
        uint32_t wakes_seen = scheduler()->real_wakes;
        sley_ns next;
        sley__sim_thread *chosen = choose_runnable(&next);
        if (chosen)
            return chosen;
        sley_ns event = sley__sim_next(), now = sley__sim_now();
        next = event < next ? event : next;
        if (next >= SLEY__SIM_END_OF_TIME)
            wait_for_real_thread(&wait, wakes_seen);
        else
            sley__sim_pass((next > now ? next - now : 0) + (sley_ns)sley_sim_random(LATENESS));
    }
}

/* ---- Giving way ---- */

void sley__sim_wait(_Atomic uint32_t *word, uint32_t seen, sley_ns deadline)
{
    sley__sim_thread *self = scheduler()->running;
    self->word = word;
    self->seen = seen;
    self->runs_at = deadline;
    give_way_to(choose());
    self->word = NULL;
}

void sley__sim_sleep(sley_ns duration)
{
    sley_ns until = sley__ns_add(sley__sim_now(), duration);
    if (sley__sim_has_threads(scheduler()) && until < SLEY__SIM_END_OF_TIME)
        sley__sim_wait(NULL, 0, until);
    else
        sley__sim_pass(duration);
}

/* Half the time the thread goes on. One time in eight it loses its CPU for a while, in which even
 * a thread that is still waking can overtake it. */
bool sley__sim_preempt(void)
{
    if (!sley__sim_has_threads(scheduler()))
        return false;
    uint64_t eighth = sley_sim_random(8);
    if (eighth == 0)
        sley__sim_sleep(sley__sim_up_to(LATENESS));
    else if (eighth < 4)
        give_way_to(choose());
    return true;
}

/* ---- Beginning and ending ---- */

typedef struct launch {
    sley__sim_thread *thread;
    void (*fn)(sley__sim_thread *thread);
} launch;

/* It first goes straight back to its starter, which may hold a lock. */
static ssize_t run_thread(void *arg)
{
    launch what = *(const launch *)arg;
    sley__sim_scheduler *s = scheduler();
    sley__sim_thread *starter = s->running;
    s->running = what.thread;
    switch_to(starter);
    what.fn(what.thread);
    sley__list_remove(&s->threads, &what.thread->link);
    s->changes++;
    sley__sim_thread *next = choose();
    s->finished = what.thread;
    sley__context_exit(&next->context, 0);
}

void sley__sim_launch(sley__sim_thread *thread, const sley__stack *stack, void *top,
                      void (*fn)(sley__sim_thread *thread))
{
    sley__sim_scheduler *s = scheduler();
    launch what = {thread, fn};
    sley__list_push(&s->threads, &thread->link);
    s->changes++;
    own_state own = set_state_aside();
    sley__context_launch(&own.thread->context, stack, top, run_thread, &what);
    restore_state(&own);
}
