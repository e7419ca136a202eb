/* A hierarchical timing wheel: orders alarms by deadline, each step in constant time. */
#ifndef SLEY_CORE_TIME_WHEEL_H
#define SLEY_CORE_TIME_WHEEL_H

#include "base/list.h"

#include <sley/loop.h>

typedef struct sley__alarm {
    sley__link link;
    sley_ns deadline;
    /* Some places later in the list, so that a walk is no chain of cache misses. It may have been
     * freed, and is only ever prefetched. */
    const struct sley__alarm *ahead;
    /* NULL while the alarm is not set. Like an op's end, it runs no task or handler. */
    void (*ring)(struct sley__alarm *alarm, sley_loop *loop);
} sley__alarm;

typedef void sley__ring_fn(sley__alarm *alarm, sley_loop *loop);

enum { SLEY__WHEEL_BITS = 6, SLEY__WHEEL_SLOTS = 64, SLEY__WHEEL_LEVELS = 11 };

typedef struct sley__wheel_slot {
    sley__list alarms;
    sley_ns earliest;     /* No alarm here is earlier. */
    sley__alarm *trailer; /* Its `ahead` is the next to be added, once `lead` is long enough. */
    unsigned lead;
} sley__wheel_slot;

/* Empty when all but `slots` is zeroed. An alarm lies at the highest base-64 digit in which its
 * deadline differs from `cursor`. Equal deadlines therefore share a slot, and keep their order. */
typedef struct sley__wheel {
    sley_ns cursor;
    size_t count;
    bool overdue; /* The cursor's slot may hold earlier deadlines, in any order. */
    uint64_t occupied[SLEY__WHEEL_LEVELS];
    sley__wheel_slot slots[SLEY__WHEEL_LEVELS * SLEY__WHEEL_SLOTS];
} sley__wheel;

void sley__wheel_add(sley__wheel *wheel, sley__alarm *alarm);
void sley__wheel_remove(sley__wheel *wheel, sley__alarm *alarm);

/* Searches the slot where `alarm` would lie. */
bool sley__wheel_holds(const sley__wheel *wheel, const sley__alarm *alarm);

/* No alarm is due before this time. SLEY_FOREVER if there is none. */
sley_ns sley__wheel_next(const sley__wheel *wheel);

/* Rings, in order, the alarms due by `now`, which is not before `cursor`. It may stop after `most`.
 * Returns how many. */
size_t sley__wheel_ring(sley__wheel *wheel, sley_loop *loop, sley_ns now, size_t most);

/* For a clock that has gone back to before `cursor`. Takes time in proportion to the alarms. */
void sley__wheel_rewind(sley__wheel *wheel);

#endif
