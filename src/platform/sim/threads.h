/* Simulated threads, which take turns on the one real thread that is in their world. */
#ifndef SLEY_PLATFORM_SIM_THREADS_H
#define SLEY_PLATFORM_SIM_THREADS_H

#include "base/list.h"
#include "platform/host/context.h"
#include "platform/host/thread.h"

typedef struct sley__sim_thread {
    sley__link link; /* In the scheduler's list, until the thread ends. */
    sley__context context;
    struct sley_loop *loop; /* While another thread runs. */

    /* It can run from `runs_at`, which comes forward if `*word` stops being `seen`. */
    sley_ns runs_at;
    _Atomic uint32_t *word;
    uint32_t seen;

    /* The world's first thread has none of these. */
    sley__thread_main main;
    struct sley__sim_stack *stack;
    int id;
    bool asked_to_end;
    _Atomic uint32_t ended;
    atomic_int refs; /* The thread and its handle, which may outlive the world. */
} sley__sim_thread;

typedef struct sley__sim_scheduler {
    sley__sim_thread first; /* The real thread's own stack. */
    sley__list threads;     /* It begins with `first`. */
    sley__sim_thread *running;
    sley__sim_thread *finished; /* It has just left its stack, which the next thread frees. */
    int started;
    _Atomic uint32_t changes;    /* Counts threads that have started or ended. */
    _Atomic uint32_t real_wakes; /* The futex on which the real thread sleeps. */
    struct sley__sim_visit *visit;
    bool (*report_deadlock)(void); /* From a back end. NULL until one has waited. */
    sley_ns call_delay, call_jitter;
} sley__sim_scheduler;

extern const sley__threads sley__sim_threads;

/* ---- scheduler.c ---- */

void sley__sim_scheduler_init(sley__sim_scheduler *s);

static inline bool sley__sim_has_threads(const sley__sim_scheduler *s)
{
    return sley__list_has_several(&s->threads);
}

/* Entries of sley__sim_threads. */
void sley__sim_wait(_Atomic uint32_t *word, uint32_t seen, sley_ns deadline);
bool sley__sim_preempt(void);
bool sley__sim_visit(const struct sley_loop *loop, void (*fn)(void *arg), void *arg);

/* The calling thread does nothing for so long, while the others run. */
void sley__sim_sleep(sley_ns duration);

/* For a real thread outside the world, after it has changed a word that a thread there waits on. */
void sley__sim_wake_from_outside(sley__sim_scheduler *s);

/* Adds a thread, which calls `fn(thread)` on `stack` once it is chosen, and then ends. */
void sley__sim_launch(sley__sim_thread *thread, const sley__stack *stack, void *top,
                      void (*fn)(sley__sim_thread *thread));

/* ---- threads.c ---- */

/* Frees what a thread that has left its stack still holds. */
void sley__sim_thread_reap(sley__sim_thread *thread);

/* For the first thread: asks all others to end, and waits until they have. */
void sley__sim_end_threads(void);

#endif
