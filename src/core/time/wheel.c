/* A hierarchical timing wheel. */
#include "core/time/wheel.h"

#include <string.h>

enum { NO_SLOT = SLEY__WHEEL_LEVELS * SLEY__WHEEL_SLOTS, LOOK_AHEAD = 12 };

static sley__alarm *alarm_at(sley__link *link)
{
    return sley__container_of(link, sley__alarm, link);
}

/* An alarm whose deadline is before the cursor is placed as if it were due at the cursor. */
static sley_ns due_time(const sley__wheel *wheel, const sley__alarm *alarm)
{
    return alarm->deadline > wheel->cursor ? alarm->deadline : wheel->cursor;
}

static unsigned slot_for(const sley__wheel *wheel, sley_ns time)
{
    unsigned top_bit = 63 - (unsigned)__builtin_clzll((uint64_t)(time ^ wheel->cursor) | 1);
    unsigned level = top_bit / SLEY__WHEEL_BITS;
    unsigned digit = (unsigned)((uint64_t)time >> (level * SLEY__WHEEL_BITS)) % SLEY__WHEEL_SLOTS;
    return level * SLEY__WHEEL_SLOTS + digit;
}

static uint64_t bit_of(unsigned slot) { return UINT64_C(1) << (slot % SLEY__WHEEL_SLOTS); }

static bool is_occupied(const sley__wheel *wheel, unsigned slot)
{
    return wheel->occupied[slot / SLEY__WHEEL_SLOTS] & bit_of(slot);
}

static void vacate(sley__wheel *wheel, unsigned slot)
{
    wheel->occupied[slot / SLEY__WHEEL_SLOTS] &= ~bit_of(slot);
}

static unsigned first_slot(const sley__wheel *wheel)
{
    for (unsigned level = 0; level < SLEY__WHEEL_LEVELS; level++)
        if (wheel->occupied[level])
            return level * SLEY__WHEEL_SLOTS + (unsigned)__builtin_ctzll(wheel->occupied[level]);
    return NO_SLOT;
}

SLEY__INLINE void place(sley__wheel *wheel, sley__alarm *alarm)
{
    sley_ns time = due_time(wheel, alarm);
    unsigned index = slot_for(wheel, time);
    sley__wheel_slot *slot = &wheel->slots[index];
    alarm->ahead = 0;
    if (!is_occupied(wheel, index)) {
        sley__list alone = {0};
        sley__list_push(&alone, &alarm->link);
        wheel->occupied[index / SLEY__WHEEL_SLOTS] |= bit_of(index);
        *slot = (sley__wheel_slot){.alarms = alone, .earliest = time, .sorted_until = time};
        return;
    }
    slot->earliest = time < slot->earliest ? time : slot->earliest;
    slot->sorted_until = time < slot->sorted_until ? SLEY_FOREVER : time;
    sley__list_push(&slot->alarms, &alarm->link);
    if (slot->behind == LOOK_AHEAD) {
        slot->trailing->ahead = (int32_t)((intptr_t)alarm / SLEY__CACHE_LINE -
                                          (intptr_t)slot->trailing / SLEY__CACHE_LINE);
        slot->trailing = alarm_at(slot->trailing->link.next);
    } else if (slot->behind++ == 0) {
        slot->trailing = alarm;
    }
}

static void place_all(sley__wheel *wheel, sley__list alarms)
{
    for (sley__link *link = alarms.first, *next; link; link = next) {
        intptr_t ahead = (intptr_t)link + (intptr_t)alarm_at(link)->ahead * SLEY__CACHE_LINE;
        __builtin_prefetch((void *)ahead);                      /* NOLINT(*-int-to-ptr) */
        __builtin_prefetch((void *)(ahead + SLEY__CACHE_LINE)); /* NOLINT(*-int-to-ptr) */
        next = link->next;
        place(wheel, alarm_at(link));
    }
}

void sley__wheel_add(sley__wheel *wheel, sley__alarm *alarm)
{
    wheel->count++;
    alarm->expired = false;
    wheel->overdue |= alarm->deadline < wheel->cursor;
    place(wheel, alarm);
}

/* A stable merge sort: takes the first `count` alarms of `list`, and returns them in order. */
static sley__list take_sorted(sley__list *list, size_t count)
{
    sley__list sorted = {0};
    if (count == 1) {
        sley__list_push(&sorted, sley__list_pop(list));
        return sorted;
    }
    sley__list a = take_sorted(list, count / 2), b = take_sorted(list, count - count / 2);
    while (a.first || b.first) {
        bool from_a =
            !b.first || (a.first && alarm_at(a.first)->deadline <= alarm_at(b.first)->deadline);
        sley__list_push(&sorted, sley__list_pop(from_a ? &a : &b));
    }
    return sorted;
}

static void sort_overdue(sley__wheel *wheel)
{
    unsigned index = slot_for(wheel, wheel->cursor);
    wheel->overdue = false;
    if (!is_occupied(wheel, index))
        return;
    sley__list *alarms = &wheel->slots[index].alarms;
    wheel->slots[index].behind = 0;
    size_t count = 0;
    sley__list_for_each (link, alarms)
        count++;
    if (count > 1)
        *alarms = take_sorted(alarms, count);
}

SLEY__INLINE void unlink_from(sley__wheel *wheel, unsigned index, sley__alarm *alarm)
{
    if (alarm->link.prev == &alarm->link) {
        vacate(wheel, index);
        return;
    }
    if (wheel->slots[index].trailing == alarm)
        wheel->slots[index].behind = 0;
    sley__list_remove(&wheel->slots[index].alarms, &alarm->link);
}

SLEY__COLD static bool holds(const sley__wheel *wheel, const sley__alarm *alarm)
{
    unsigned index = slot_for(wheel, due_time(wheel, alarm));
    if (!alarm->expired && !is_occupied(wheel, index))
        return false;
    const sley__list *list = alarm->expired ? &wheel->expired : &wheel->slots[index].alarms;
    sley__list_for_each (link, list)
        if (link == &alarm->link)
            return true;
    return false;
}

void sley__wheel_remove(sley__wheel *wheel, sley__alarm *alarm)
{
    if (sley__unlikely(wheel->forgot) && !holds(wheel, alarm))
        return;
    wheel->count--;
    if (sley__unlikely(alarm->expired))
        sley__list_remove(&wheel->expired, &alarm->link);
    else
        unlink_from(wheel, slot_for(wheel, due_time(wheel, alarm)), alarm);
}

sley_ns sley__wheel_next(const sley__wheel *wheel)
{
    if (!sley__list_empty(&wheel->expired))
        return 0;
    return wheel->count ? wheel->slots[first_slot(wheel)].earliest : SLEY_FOREVER;
}

/* Above the lowest level a slot spans many deadlines. If its alarms are not in order, they have to
 * move to lower levels. If they are, they expire from where they lie, and the cursor waits for the
 * last, since moving it into the slot would change the place of the others. */
size_t sley__wheel_expire(sley__wheel *wheel, sley_ns now, size_t most)
{
    size_t count = 0;
    if (wheel->overdue)
        sort_overdue(wheel);
    unsigned overdue = slot_for(wheel, wheel->cursor);
    for (unsigned index; (index = first_slot(wheel)) != NO_SLOT;) {
        sley__wheel_slot *slot = &wheel->slots[index];
        /* Overdue alarms expire together even past `most`, or each call might sort them again. */
        if (slot->earliest > now || (count >= most && index != overdue))
            break;
        overdue = index == overdue ? overdue : NO_SLOT;
        sley__alarm *alarm = alarm_at(slot->alarms.first);
        if (index >= SLEY__WHEEL_SLOTS && slot->sorted_until == SLEY_FOREVER) {
            wheel->cursor = slot->earliest;
            vacate(wheel, index);
            place_all(wheel, sley__list_take(&slot->alarms));
        } else if (alarm->deadline > now && index >= SLEY__WHEEL_SLOTS) {
            slot->earliest = alarm->deadline;
        } else {
            if (index < SLEY__WHEEL_SLOTS || !alarm->link.next)
                wheel->cursor = due_time(wheel, alarm);
            unlink_from(wheel, index, alarm);
            alarm->expired = true;
            sley__list_push(&wheel->expired, &alarm->link);
            count++;
            /* Its op and that op's parent were probably allocated one after the other. */
            __builtin_prefetch((char *)alarm - SLEY__CACHE_LINE);
            __builtin_prefetch((char *)alarm + 2 * SLEY__CACHE_LINE);
        }
    }
    return count;
}

void sley__wheel_ring(sley__wheel *wheel, sley_loop *loop)
{
    for (sley__link *link; (link = sley__list_pop(&wheel->expired));) {
        sley__alarm *alarm = alarm_at(link);
        sley__ring_fn *ring = alarm->ring;
        wheel->count--;
        alarm->ring = NULL;
        ring(alarm, loop);
    }
}

void sley__wheel_rewind(sley__wheel *wheel)
{
    sley__list all = {0};
    for (unsigned index; (index = first_slot(wheel)) != NO_SLOT; vacate(wheel, index))
        for (sley__link *link; (link = sley__list_pop(&wheel->slots[index].alarms));)
            sley__list_push(&all, link);
    wheel->cursor = 0;
    place_all(wheel, all);
}

void sley__wheel_forget(sley__wheel *wheel)
{
    memset(wheel, 0, offsetof(sley__wheel, slots));
    wheel->forgot = true;
}
