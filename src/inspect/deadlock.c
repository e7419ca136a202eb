/* Finds cycles of waits for mutexes and futures, on any threads.
 *
 * Each such wait is examined once, when it has lasted a while. Its ancestors show what it blocks:
 * the stacks and futures above it, also on the threads from which sley_on() has sent it. Unless a
 * deadline above it will end it, the wait is entered under each of those in a table for the whole
 * process. The last wait of a cycle to be entered finds the cycle. */
#include "core/loop/loop.h"
#include "core/op/named.h"
#include "core/op/op_info.h"
#include "core/task/coroutine.h"
#include "inspect/tree.h"
#include "platform/host/fork.h"

#include <stdlib.h>

#define PERIOD SLEY_MS(250)

/* These bound the work for each wait and each tick. Past them a cycle is missed, never invented. */
enum {
    MOST_BLOCKED = 6,
    MOST_ANCESTORS = 256,
    MOST_RIVALS = 32,
    MOST_IN_CYCLE = 32,
    MOST_VISITS = 128,
    BATCH = 512,
};

/* A stack or a future that cannot go on until a wait ends. Its address is the entry's key. */
typedef struct blocked {
    sley__entry entry;
    struct sley__long_wait *by;
} blocked;

typedef struct sley__long_wait {
    const void *awaits; /* The future's op, or the mutex. */
    const atomic_uintptr_t *holder;
    sley_task_fn *fn; /* Of the task that waits. */
    char name[64];
    int thread_id;
    size_t count;
    blocked blocks[MOST_BLOCKED];

    /* The walk up through its ancestors. */
    sley__job job;       /* Carries the walk to another loop. */
    const sley_op *next; /* Where it goes on there. */
    size_t steps;
    bool found_task, blocks_stacks, blocks_futures;

    /* Under the mutex. If the wait ends during the walk, the walk frees this. */
    enum { WALKING, ENDED, ENTERED, DISMISSED } state;
} long_wait;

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

/* ---- Finding a cycle, under the mutex ---- */

typedef struct search {
    const long_wait *path[MOST_IN_CYCLE];
    size_t length, visits;
} search;

static bool blocks(const long_wait *wait, const void *key)
{
    for (size_t i = 0; i < wait->count; i++)
        if (wait->blocks[i].entry.key == (uintptr_t)key)
            return true;
    return false;
}

/* A wait for a mutex that its own stack holds is in no cycle. The mutex may have been handed to
 * another task to unlock, or the holder's stack may be a new task's by now. */
static bool leads_back(search *s, const long_wait *wait)
{
    const void *key = wait->holder ? sley__holder_in(wait->holder) : wait->awaits;
    if (wait->holder && blocks(wait, key))
        return false;
    s->path[s->length++] = wait;
    const sley__entry *first = sley__table_find(&table, (uintptr_t)key);
    for (const sley__entry *e = first; e && s->visits++ < MOST_VISITS;) {
        const long_wait *next = ((const blocked *)e)->by;
        if (next == s->path[0] ||
            (next != wait && s->length < MOST_IN_CYCLE && leads_back(s, next)))
            return true;
        e = e->newer == first ? NULL : e->newer;
    }
    s->length--;
    return false;
}

/* Gives the length of the cycle that `wait` closes, with copies of its waits in `*cycle`, or 0. */
static size_t enter(long_wait *wait, long_wait **cycle)
{
    for (size_t i = 0; i < wait->count; i++)
        sley__table_add(&table, &wait->blocks[i].entry, wait->blocks[i].entry.key);
    search s = {0};
    if (!leads_back(&s, wait) || !(*cycle = malloc(s.length * sizeof **cycle)))
        return 0;
    for (size_t i = 0; i < s.length; i++)
        (*cycle)[i] = *s.path[i];
    return s.length;
}

/* ---- Reporting it ---- */

static void add_waiter(sley__text *text, const long_wait *wait)
{
    sley__text_add_task(text, wait->fn, *wait->name ? wait->name : NULL);
}

static void report(const long_wait cycle[], size_t length, sley_loop *loop)
{
    sley__text text = {0};
    bool has_mutex = false;
    for (size_t i = 0; i < length; i++)
        has_mutex |= cycle[i].holder != NULL;
    sley__text_add(&text, "deadlock: %s, which only a cancel%s can break\n",
                   length == 1 ? "a task joins itself" : "these waits form a cycle",
                   has_mutex ? " or an outsider's unlock" : "");
    for (size_t i = 0; i < length; i++) {
        const long_wait *wait = &cycle[i];
        sley__text_add(&text, "  ");
        add_waiter(&text, wait);
        sley__text_add(&text, " on thread %d waits for %s %#zx, held up by ", wait->thread_id,
                       wait->holder ? "mutex" : "future", (size_t)wait->awaits);
        add_waiter(&text, &cycle[(i + 1) % length]);
        sley__text_add(&text, "\n");
    }
    sley__tree_describe(&text, loop);
    sley__text_log(&text);
}

/* ---- Walking up from a wait ---- */

typedef struct rivals {
    size_t count;
    bool has_deadline, waits_for_task;
} rivals;

/* Looks into `op`, except for the branch `own` and for what tasks await: a task may go on after
 * its sleep, as one that reports progress does. */
static void examine_rivals(rivals *found, const sley_op *op, const sley_op *own)
{
    if (op == own || ++found->count > MOST_RIVALS || sley__op_runs_code(op))
        return;
    sley__op_info info;
    sley__op_describe(&info, op, false);
    found->has_deadline |= info.has_deadline;
    found->waits_for_task |= info.awaits != NULL;
    if (info.child)
        examine_rivals(found, info.child, own);
    for (sley__link *link = info.children && !sley__op_is_scope(op) ? info.children->first : NULL;
         link && found->count <= MOST_RIVALS; link = link->next)
        examine_rivals(found, sley__child_at(link), own);
}

/* False if a rival is a timer, which makes the race a timeout.
 *
 * A race against a signal or an event leaves a cycle of locks as it is. But tasks may well race
 * joins of each other against their own work, or take whichever of two locks comes first. */
static bool pass_race(long_wait *wait, const sley_op *race, const sley_op *own)
{
    rivals found = {0};
    examine_rivals(&found, race, own);
    wait->blocks_futures = false;
    wait->blocks_stacks &= !found.waits_for_task && found.count <= MOST_RIVALS;
    return !found.has_deadline;
}

static void add_blocked(long_wait *wait, const void *key)
{
    if (wait->count < MOST_BLOCKED && !blocks(wait, key))
        wait->blocks[wait->count++] = (blocked){.entry.key = (uintptr_t)key, .by = wait};
}

static void pass_task(long_wait *wait, const sley__task *task)
{
    if (!wait->found_task) {
        wait->found_task = true;
        wait->fn = task->fn;
        sley__name_copy(wait->name, sizeof wait->name, sley__op_given_name(&task->op));
    }
    if (wait->blocks_stacks)
        add_blocked(wait, task->fiber);
}

static void end_walk(long_wait *wait, sley_loop *loop, bool may_be_in_cycle)
{
    long_wait *cycle = NULL;
    size_t length = 0;
    lock();
    bool ended = wait->state == ENDED;
    wait->state = may_be_in_cycle ? ENTERED : DISMISSED;
    if (may_be_in_cycle && !ended)
        length = enter(wait, &cycle);
    unlock();
    if (ended)
        free(wait);
    if (length > 0)
        report(cycle, length, loop);
    free(cycle);
}

/* On the thread of `op`, which is the wait or one of its ancestors. */
static void walk_up(long_wait *wait, const sley_op *op, sley_loop *loop)
{
    for (const sley_op *below = NULL; op; below = op, op = op->parent) {
        sley__op_info info;
        sley__op_describe(&info, op, false);
        if (info.has_deadline || sley__op_cancelled(op) || ++wait->steps > MOST_ANCESTORS ||
            (info.is_race && !pass_race(wait, op, below)))
            break;
        if (info.joinable && wait->blocks_futures)
            add_blocked(wait, op);
        if (op->cls == &sley__task_class)
            pass_task(wait, (const sley__task *)op);
        if (info.home && below) { /* That loop has a pending op, so it is open. */
            wait->next = below->index == SLEY__SCOPE_BODY ? info.home_body : info.home_members;
            (void)sley__loop_send(info.home, &wait->job);
            return;
        }
    }
    end_walk(wait, loop, !op && wait->count > 0);
}

/* A parent ends after its children, so `next` is valid unless the wait has ended. It then stays
 * valid, since only this thread can end it. */
static void resume_walk(sley__job *job, sley_loop *loop)
{
    long_wait *wait = sley__container_of(job, long_wait, job);
    lock();
    bool ended = wait->state == ENDED;
    unlock();
    if (ended)
        free(wait);
    else
        walk_up(wait, wait->next, loop);
}

/* ---- Candidates ---- */

static void examine(sley__deadlock_candidate *candidate, sley_loop *loop)
{
    const sley_op *op = (sley_op *)(void *)((char *)candidate - candidate->offset);
    long_wait *wait = candidate->wait = malloc(sizeof *wait);
    candidate->round = 0;
    if (!wait)
        return;
    sley__op_info info;
    sley__op_describe(&info, op, false);
    *wait = (long_wait){.awaits = info.awaits,
                        .holder = info.holder,
                        .thread_id = loop->inspect.thread_id,
                        .job.run = resume_walk,
                        .blocks_stacks = true,
                        .blocks_futures = true};
    walk_up(wait, op, loop);
}

/* Examines the candidates of earlier rounds. Rounds are odd numbers, so that none is 0. */
static void examine_old_candidates(sley__alarm *alarm, sley_loop *loop)
{
    sley__inspect_state *inspect = &loop->inspect;
    for (size_t done = 0; !sley__list_empty(&inspect->candidates); done++) {
        sley__deadlock_candidate *candidate =
            sley__container_of(inspect->candidates.first, sley__deadlock_candidate, link);
        bool young = candidate->round == (inspect->round | 1);
        if (young || done == BATCH) {
            inspect->round += young ? 2 : 0;
            sley__alarm_set(alarm, loop, sley__clock_steady() + (young ? PERIOD : SLEY_MS(1)),
                            examine_old_candidates);
            return;
        }
        sley__list_pop(&inspect->candidates);
        examine(candidate, loop);
    }
}

void sley__deadlock_candidate_add(sley__deadlock_candidate *candidate, sley_op *op, sley_loop *loop)
{
    sley__inspect_state *inspect = &loop->inspect;
    candidate->round = inspect->round | 1;
    candidate->offset = (uint32_t)((char *)candidate - (char *)op);
    sley__list_push(&inspect->candidates, &candidate->link);
    if (!sley__alarm_is_set(&inspect->examine))
        sley__alarm_set_after(&inspect->examine, loop, PERIOD, examine_old_candidates);
}

static void forget(long_wait *wait)
{
    lock();
    bool walking = wait->state == WALKING;
    for (size_t i = 0; wait->state == ENTERED && i < wait->count; i++)
        sley__table_remove(&table, &wait->blocks[i].entry);
    wait->state = ENDED;
    unlock();
    if (!walking)
        free(wait);
}

void sley__deadlock_candidate_remove(sley__deadlock_candidate *candidate, sley_loop *loop)
{
    if (candidate->round) {
        sley__list_remove(&loop->inspect.candidates, &candidate->link);
        if (sley__list_empty(&loop->inspect.candidates))
            sley__alarm_clear(&loop->inspect.examine, loop);
    } else if (candidate->wait) {
        forget(candidate->wait);
    }
}
