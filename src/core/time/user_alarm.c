/* The alarms that libraries set, which run a callback. */
#include "core/loop/turn.h"

#include <sley/library.h>

#include <assert.h>

typedef struct __attribute__((may_alias)) user_alarm {
    sley__alarm alarm;
    sley__link link;
    sley__list *list; /* The list of sley__locals that it is in, or NULL while it is unset. */
    sley_loop *loop;
    sley_fn *fn;
    void *arg;
} user_alarm;

static_assert(sizeof(user_alarm) <= sizeof(sley_alarm), "sley_alarm has room for what it hides");

static user_alarm *first_in(const sley__list *list)
{
    return list->first ? sley__container_of(list->first, user_alarm, link) : NULL;
}

static void move_to(user_alarm *a, sley__list *list)
{
    if (a->list)
        sley__list_remove(a->list, &a->link);
    a->list = list;
    if (list)
        sley__list_push(list, &a->link);
}

static void unset(user_alarm *a)
{
    sley__alarm_clear(&a->alarm, a->loop);
    move_to(a, NULL);
}

/* An alarm that one of these callbacks sets waits for the next tick. */
static void ring_all_due(sley__job *job, sley_loop *loop)
{
    sley__locals *locals = &loop->locals;
    job->run = NULL;
    for (user_alarm *a; (a = first_in(&locals->due));)
        move_to(a, &locals->ringing);
    for (user_alarm *a; (a = first_in(&locals->ringing));) {
        unset(a);
        sley__turn_enter(loop, NULL);
        sley__executor_call(&loop->executor, loop, a->fn, a->arg);
        sley__turn_leave(loop);
    }
}

static void fall_due(sley__alarm *alarm, sley_loop *loop)
{
    sley__locals *locals = &loop->locals;
    move_to(sley__container_of(alarm, user_alarm, alarm), &locals->due);
    if (!locals->ring.run) {
        locals->ring.run = ring_all_due;
        sley__loop_queue(loop, &locals->ring);
    }
}

static bool unset_checked(user_alarm *a, const char *call)
{
    if (a->list && a->loop != sley__tls.loop) {
        sley_log("%s was called on a thread other than the alarm's: post it there", call);
        return false;
    }
    unset(a);
    return true;
}

int sley_alarm_set(sley_alarm *a, sley_ns steady, sley_fn *fn, void *arg)
{
    user_alarm *self = (user_alarm *)a;
    if (!a || !fn) {
        sley_log("sley_alarm_set needs an alarm and a callback");
        return -EINVAL;
    }
    if (!unset_checked(self, __func__))
        return -EXDEV;
    sley_loop *loop = sley__loop_get();
    if (!loop)
        return -ENOMEM;
    *self = (user_alarm){.loop = loop, .fn = fn, .arg = arg};
    /* A closing loop runs every queued job, so an alarm that keeps setting itself for 0 would hold
     * it up for ever. Once posts are refused, it goes to the wheel, for which no loop waits. */
    if (steady <= 0 && !sley__executor_too_late(&loop->executor)) {
        fall_due(&self->alarm, loop);
    } else {
        move_to(self, &loop->locals.waiting);
        sley__alarm_set(&self->alarm, loop, steady > 0 ? steady : 1, fall_due);
    }
    return 0;
}

void sley_alarm_clear(sley_alarm *a)
{
    if (a)
        unset_checked((user_alarm *)a, __func__);
}

void sley__locals_clear_alarms(sley_loop *loop)
{
    for (user_alarm *a; (a = first_in(&loop->locals.waiting));)
        unset(a);
}
