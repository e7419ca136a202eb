/* Starts, joins and names simulated threads. */
#include "platform/sim/threads.h"

#include "platform/sim/world.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    CPUS = 4,
    STACK_SIZE = 8 << 20,
    MOST_SPARE_STACKS = 64,
    FIRST_ID = 10000001, /* Above the system's own numbers. */
};

/* ---- Stacks, which are kept from world to world: mapping them would slow a search down. ---- */

/* It lies at the top of the stack that it describes. */
typedef struct sley__sim_stack {
    _Alignas(SLEY__CACHE_LINE) sley__stack mapping;
} thread_stack;

static _Atomic(thread_stack *) spares[MOST_SPARE_STACKS];

static thread_stack *take_stack(void)
{
    thread_stack *stack;
    for (size_t i = 0; i < MOST_SPARE_STACKS; i++)
        if (spares[i] && (stack = atomic_exchange(&spares[i], NULL)))
            return stack;
    sley__stack mapping;
    if (sley__stack_map(&mapping, STACK_SIZE, &(sley__reservation){0}, 0) < 0)
        return NULL;
    stack = (thread_stack *)(void *)(mapping.bottom + mapping.size) - 1;
    stack->mapping = mapping;
    return stack;
}

static void put_stack(thread_stack *stack)
{
    for (size_t i = 0; i < MOST_SPARE_STACKS; i++)
        if (!spares[i] && atomic_compare_exchange_strong(&spares[i], &(thread_stack *){0}, stack))
            return;
    sley__stack mapping = stack->mapping;
    sley__stack_unmap(&mapping, 1);
}

/* ---- A thread's life ---- */

static void unref(sley__sim_thread *thread)
{
    if (--thread->refs == 0)
        free(thread);
}

void sley__sim_thread_reap(sley__sim_thread *thread)
{
    put_stack(thread->stack);
    unref(thread);
}

static void run(sley__sim_thread *self)
{
    const sley__world *world = sley__sim;
    self->main.run(self->main.arg);
    sley_loop_close();
    if (sley__sim != world) /* This is a forked child, and its only thread ends. */
        exit(EXIT_SUCCESS);
    self->ended = true;
    sley__host_threads.wake(&self->ended, 1);
}

static int start(sley__thread *out, const sley__thread_main *main)
{
    sley__sim_thread *thread = malloc(sizeof *thread);
    thread_stack *stack = thread ? take_stack() : NULL;
    if (!stack) {
        free(thread);
        return -ENOMEM;
    }
    *thread = (sley__sim_thread){.main = *main,
                                 .stack = stack,
                                 .id = FIRST_ID + sley__sim->scheduler.started++,
                                 .refs = out ? 2 : 1};
    if (out)
        *out = (sley__thread){&sley__sim_threads, .record = thread};
    sley__sim_launch(thread, &stack->mapping, stack, run);
    return 0;
}

/* The caller may be a real thread. */
static void join(sley__thread handle)
{
    sley__sim_thread *thread = handle.record;
    while (!thread->ended)
        sley__tls.io->threads->wait(&thread->ended, false, SLEY_FOREVER);
    unref(thread);
}

static void detach(sley__thread handle) { unref(handle.record); }

/* A real thread may wait on the word too. The scheduler sees for itself that it has changed. */
static void wake(_Atomic uint32_t *word, int count) { sley__host_threads.wake(word, count); }

void sley__sim_end_threads(void)
{
    sley__sim_scheduler *s = &sley__sim->scheduler;
    while (sley__sim_has_threads(s)) {
        uint32_t seen = s->changes;
        for (sley__link *link = s->first.link.next; link; link = link->next) {
            sley__sim_thread *thread = sley__container_of(link, sley__sim_thread, link);
            if (!thread->asked_to_end)
                thread->main.ask_to_end(thread->main.arg);
            thread->asked_to_end = true;
        }
        sley__sim_wait(&s->changes, seen, SLEY_FOREVER);
    }
}

/* ---- The rest of the table ---- */

static int cpus(void) { return CPUS; }

static int id(void)
{
    int own = sley__sim->scheduler.running->id;
    return own ? own : sley__thread_id();
}

static const char *name(int thread_id, char text[SLEY__THREAD_NAME_SIZE])
{
    sley__list_for_each (link, &sley__sim->scheduler.threads) {
        const sley__sim_thread *thread = sley__container_of(link, sley__sim_thread, link);
        if (thread->id == thread_id) {
            (void)snprintf(text, SLEY__THREAD_NAME_SIZE, "%s", thread->main.name);
            return text;
        }
    }
    return sley__thread_name(thread_id, text);
}

static void delay_call(void)
{
    const sley__sim_scheduler *s = &sley__sim->scheduler;
    sley__sim_sleep(s->call_delay + sley__sim_up_to(s->call_jitter));
}

const sley__threads sley__sim_threads = {.start = start,
                                         .join = join,
                                         .detach = detach,
                                         .wait = sley__sim_wait,
                                         .wake = wake,
                                         .cpus = cpus,
                                         .id = id,
                                         .name = name,
                                         .preempt = sley__sim_preempt,
                                         .visit = sley__sim_visit,
                                         .local = sley_sim_local,
                                         .delay_call = delay_call};
