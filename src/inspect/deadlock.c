/* Finds waits that can never end: those in a cycle, and all of a process that nothing can wake.
 *
 * A wait for a mutex or a future is examined once, when it has lasted a while. Unless something
 * above it may cancel it, it is then entered in one table for all threads, under each thing that
 * it holds up: the stacks and futures above it. The last wait of a cycle to be entered finds it. */
#include "core/loop/loop.h"
#include "core/op/named.h"
#include "core/op/op_info.h"
#include "inspect/dump.h"
#include "inspect/tree.h"
#include "platform/host/fork.h"
#include "platform/host/mutex.h"
#include "platform/host/self.h"

#include <stdlib.h>

#define PERIOD SLEY_MS(250)
#define LONGEST_PAUSE SLEY_S(64)

/* These bound the work for each wait and each tick. Past them a cycle is missed, never invented. */
enum { MOST_HELD_UP = 6, MOST_ANCESTORS = 256, MOST_IN_CYCLE = 32, MOST_VISITS = 128, BATCH = 512 };

typedef struct held_up {
    sley__entry entry;
    struct sley__stuck *by;
} held_up;

typedef struct sley__stuck {
    const void *awaits; /* The future's op, or the mutex. */
    const atomic_uintptr_t *holder;
    sley_task_fn *fn;
    char name[64];
    int thread_id;
    size_t count;
    held_up held[MOST_HELD_UP];
} stuck;

static sley__host_mutex mutex;
static sley__table table;

static void lock(void) { sley__host_lock(&mutex); }
static void unlock(void) { sley__host_unlock(&mutex); }

static void forget_waits(void)
{
    table = (sley__table){0};
    unlock();
}

SLEY__AT_FORK(lock, unlock, forget_waits)

static void report(sley__text *text, sley_loop *loop)
{
    sley__tree_describe(text, loop);
    sley__text_log(text);
}

/* ---- Cycles ---- */

static void hold_up(stuck *s, const void *key)
{
    if (s->count < MOST_HELD_UP &&
        (s->count == 0 || s->held[s->count - 1].entry.key != (uintptr_t)key))
        s->held[s->count++] = (held_up){.entry.key = (uintptr_t)key, .by = s};
}

/* False if the wait may be cancelled from above, or that cannot be told. */
static bool survey(stuck *s, const sley_op *op)
{
    sley__op_info info;
    sley__portray(&info, op, false);
    s->awaits = info.awaits;
    s->holder = info.holder;
    const sley__task *owner = NULL;
    for (size_t steps = 0; op; op = op->parent) {
        sley__portray(&info, op, false);
        if (info.may_cancel || sley__op_cancelled(op) || ++steps > MOST_ANCESTORS)
            return false;
        if (info.joinable)
            hold_up(s, op);
        if (op->cls == &sley__task_class) {
            owner = owner ? owner : (const sley__task *)op;
            hold_up(s, ((const sley__task *)op)->fiber);
        }
    }
    s->fn = owner ? owner->fn : NULL;
    sley__name_copy(s->name, sizeof s->name, owner ? sley__op_given_name(&owner->op) : NULL);
    return s->count > 0;
}

typedef struct search {
    const stuck *path[MOST_IN_CYCLE];
    size_t length, visits;
} search;

/* A mutex that its own holder waits for makes no cycle: it may have been handed on to be unlocked,
 * or the holder's stack may be another task's by now. */
static bool leads_back(search *way, const stuck *s)
{
    way->path[way->length++] = s;
    const void *key = s->holder ? sley__holder_in(s->holder) : s->awaits;
    const sley__entry *first = sley__table_find(&table, (uintptr_t)key);
    for (const sley__entry *e = first; e && way->visits++ < MOST_VISITS;) {
        const stuck *next = ((const held_up *)e)->by;
        if (next == way->path[0] && (next != s || !s->holder))
            return true;
        if (next != s && way->length < MOST_IN_CYCLE && leads_back(way, next))
            return true;
        e = e->newer == first ? NULL : e->newer;
    }
    way->length--;
    return false;
}

static void add_waiter(sley__text *text, const stuck *s)
{
    sley__text_add_task(text, s->fn, *s->name ? s->name : NULL);
}

static void describe_cycle(sley__text *text, const stuck path[], size_t length)
{
    bool has_mutex = false;
    for (size_t i = 0; i < length; i++)
        has_mutex |= path[i].holder != NULL;
    sley__text_add(text, "deadlock: %s, which only a cancel%s can break\n",
                   length == 1 ? "a task joins itself" : "these waits form a cycle",
                   has_mutex ? " or an outsider's unlock" : "");
    for (size_t i = 0; i < length; i++) {
        const stuck *s = &path[i];
        sley__text_add(text, "  ");
        add_waiter(text, s);
        sley__text_add(text, " on thread %d waits for %s %p, held up by ", s->thread_id,
                       s->holder ? "mutex" : "future", s->awaits);
        add_waiter(text, &path[(i + 1) % length]);
        sley__text_add(text, "\n");
    }
}

static stuck *enter(const sley_op *op, sley_loop *loop)
{
    stuck *s = calloc(1, sizeof *s);
    if (!s || !survey(s, op)) {
        free(s);
        return NULL;
    }
    s->thread_id = loop->inspect.thread_id;
    search way = {0};
    lock();
    for (size_t i = 0; i < s->count; i++)
        sley__table_add(&table, &s->held[i].entry, s->held[i].entry.key);
    stuck *cycle = leads_back(&way, s) ? malloc(way.length * sizeof *cycle) : NULL;
    for (size_t i = 0; cycle && i < way.length; i++)
        cycle[i] = *way.path[i];
    unlock();
    if (cycle) {
        sley__text text = {0};
        describe_cycle(&text, cycle, way.length);
        report(&text, loop);
        free(cycle);
    }
    return s;
}

static void examine(sley__alarm *alarm, sley_loop *loop)
{
    sley__inspect_state *inspect = &loop->inspect;
    for (size_t done = 0; !sley__list_empty(&inspect->candidates); done++) {
        sley__deadlock_candidate *candidate =
            sley__container_of(inspect->candidates.first, sley__deadlock_candidate, link);
        bool young = candidate->round == (inspect->round | 1);
        if (young || done == BATCH) {
            inspect->round += young ? 2 : 0;
            sley__alarm_set(alarm, loop, sley__clock_steady() + (young ? PERIOD : SLEY_MS(1)),
                            examine);
            return;
        }
        sley__list_pop(&inspect->candidates);
        candidate->round = 0;
        candidate->verdict =
            enter((sley_op *)(void *)((char *)candidate - candidate->offset), loop);
    }
}

void sley__deadlock_candidate_add(sley__deadlock_candidate *candidate, sley_op *op, sley_loop *loop)
{
    sley__inspect_state *inspect = &loop->inspect;
    candidate->round = inspect->round | 1;
    candidate->offset = (uint32_t)((char *)candidate - (char *)op);
    sley__list_push(&inspect->candidates, &candidate->link);
    if (!sley__alarm_is_set(&inspect->examine))
        sley__alarm_set_after(&inspect->examine, loop, PERIOD, examine);
}

void sley__deadlock_candidate_remove(sley__deadlock_candidate *candidate, sley_loop *loop)
{
    if (candidate->round) {
        sley__list_remove(&loop->inspect.candidates, &candidate->link);
        if (sley__list_empty(&loop->inspect.candidates))
            sley__alarm_clear(&loop->inspect.examine, loop);
    } else if (candidate->verdict) {
        lock();
        for (size_t i = 0; i < candidate->verdict->count; i++)
            sley__table_remove(&table, &candidate->verdict->held[i].entry);
        unlock();
        free(candidate->verdict);
    }
}

/* ---- A process that nothing can wake ---- */

/* The inbox and the flags come after the threads: one of those may act, and then end. */
static bool beyond_help(sley_loop *loop)
{
    return (loop->root.members > 0 || loop->thread.awaited) &&
           sley__thread_is_alone(sley__dump_thread()) && !sley__inbox_has_jobs(&loop->inbox) &&
           !(loop->stopped && loop->goal >= SLEY__GOAL_RUN);
}

bool sley__deadlock_report_idle(void)
{
    if (!beyond_help(sley__tls.loop))
        return false;
    sley__text text = {0};
    sley__text_add(&text, "deadlock: nothing can end these waits, since the process has no "
                          "other thread, no timer and no I/O\n");
    report(&text, sley__tls.loop);
    return true;
}

sley_ns sley__deadlock_look(sley_loop *loop)
{
    sley__inspect_state *inspect = &loop->inspect;
    sley_ns now = sley__clock_steady();
    if (!inspect->look_at || inspect->look_turns != loop->turns) {
        inspect->look_turns = loop->turns;
        inspect->look_pause = 4 * PERIOD;
        inspect->look_at = now + inspect->look_pause;
    }
    if (now < inspect->look_at)
        return inspect->look_at;
    if (sley__deadlock_report_idle())
        return inspect->look_at = SLEY_FOREVER;
    if (inspect->look_pause < LONGEST_PAUSE)
        inspect->look_pause *= 2;
    return inspect->look_at = now + inspect->look_pause;
}
