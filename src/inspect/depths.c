/* Keeps the deepest stack use of each task function. */
#include "base/table.h"
#include "core/op/named.h"
#include "inspect/debug.h"
#include "inspect/text.h"
#include "platform/host/fork.h"
#include "platform/host/mutex.h"

#include <stdlib.h>

typedef struct depth {
    sley__entry entry;
    sley__link link;
    sley_task_fn *fn;
    size_t used, size;
    char name[64]; /* Of the task that went deepest. */
} depth;

static sley__host_mutex mutex;
static sley__table by_function;
static sley__list depths;

static void lock(void) { sley__host_lock(&mutex); }
static void unlock(void) { sley__host_unlock(&mutex); }

static void forget_depths(void)
{
    sley__list_for_each (link, &depths)
        sley__container_of(link, depth, link)->used = 0;
    unlock();
}

SLEY__AT_FORK(lock, unlock, forget_depths)

void sley__depths_note(const sley__task *task)
{
    /* Use is counted for the outermost task on the stack, and includes the tasks that it awaits. */
    for (const sley__task *outer; (outer = sley__task_awaiting(&task->op)); task = outer)
        if (outer->fiber != task->fiber)
            break;
    size_t used = sley__stack_touched(&task->fiber->stack);
    lock();
    depth *d = (depth *)sley__table_find(&by_function, (uintptr_t)task->fn);
    if (!d && (d = calloc(1, sizeof *d))) {
        d->fn = task->fn;
        sley__table_add(&by_function, &d->entry, (uintptr_t)task->fn);
        sley__list_push(&depths, &d->link);
    }
    if (d && used > d->used) {
        sley__name_copy(d->name, sizeof d->name, sley__op_given_name(&task->op));
        d->used = used;
        d->size = (size_t)1 << task->fiber->size_class;
    }
    unlock();
}

void sley__depths_report(void)
{
    sley__text text = {0};
    lock();
    sley__list_for_each (link, &depths) {
        const depth *d = sley__container_of(link, depth, link);
        if (d->used == 0)
            continue;
        sley__text_add_task(&text, d->fn, *d->name ? d->name : NULL);
        sley__text_add(&text, " used at most %zu KiB of its %zu KiB stack\n", d->used / 1024,
                       d->size / 1024);
    }
    unlock();
    sley__text_log(&text);
}
