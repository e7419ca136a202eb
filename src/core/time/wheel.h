/* A hierarchical timing wheel: orders alarms by deadline, each step in constant time. */
#ifndef SLEY_CORE_TIME_WHEEL_H
#define SLEY_CORE_TIME_WHEEL_H

#include "base/list.h"

#include <sley/loop.h>

typedef struct sley__alarm {
    sley__link link;
    sley_ns deadline;
    /* NULL while the alarm is not set. Like an op's end, it runs no task or handler. */
    void (*ring)(struct sley__alarm *alarm, sley_loop *loop);
    bool expired; /* It is in the wheel's `expired` list, and not in a slot. */
    /* How many cache lines away an alarm lies that came some places later in the same slot. It is
     * only prefetched, so that walking a long slot is no chain of cache misses. */
    int32_t ahead;
} sley__alarm;

typedef void sley__ring_fn(sley__alarm *alarm, sley_loop *loop);

enum { SLEY__WHEEL_BITS = 6, SLEY__WHEEL_SLOTS = 64, SLEY__WHEEL_LEVELS = 11 };

typedef struct sley__wheel_slot {
    sley__list alarms;
    sley_ns earliest; /* No alarm in this slot is earlier. */
    /* While the alarms are in the order of their deadlines, as waits of equal length are, the last
     * deadline. Otherwise SLEY_FOREVER. */
    sley_ns sorted_until;
    /* The alarm whose `ahead` the next one will be, once it is far enough `behind` the last. */
    sley__alarm *trailing;
    unsigned behind; /* 0 if there is no such alarm. */
} sley__wheel_slot;

/* Empty when all but `slots` is zeroed. An alarm's level is the highest base-64 digit in which its
 * deadline differs from `cursor`, and its slot is that digit's value. Equal deadlines therefore
 * share a slot, and keep their order. */
typedef struct sley__wheel {
    sley_ns cursor;
    size_t count;       /* Of the alarms that are set, expired or not. */
    sley__list expired; /* Found to be due and not yet rung, earliest first. */
    bool overdue;       /* The cursor's slot may hold earlier deadlines, in any order. */
    bool forgot;        /* sley__wheel_forget() has dropped alarms that are still set. */
    uint64_t occupied[SLEY__WHEEL_LEVELS];
    sley__wheel_slot slots[SLEY__WHEEL_LEVELS * SLEY__WHEEL_SLOTS];
} sley__wheel;

void sley__wheel_add(sley__wheel *wheel, sley__alarm *alarm);
void sley__wheel_remove(sley__wheel *wheel, sley__alarm *alarm);

/* No alarm is due before this time. SLEY_FOREVER if there is none. */
sley_ns sley__wheel_next(const sley__wheel *wheel);

/* Moves the alarms that are due by `now` to `expired`, and returns how many. It may stop after
 * `most`. Until they ring, they can still be removed. */
size_t sley__wheel_expire(sley__wheel *wheel, sley_ns now, size_t most);

/* Unsets and rings each alarm in `expired`. */
void sley__wheel_ring(sley__wheel *wheel, sley_loop *loop);

/* For a clock that has gone back to before `cursor`. Takes time in proportion to the alarms. */
void sley__wheel_rewind(sley__wheel *wheel);

/* For exit. Drops every alarm without touching it, since it may lie in a dead stack frame.
 * Removing a dropped alarm later does nothing. */
void sley__wheel_forget(sley__wheel *wheel);

#endif
