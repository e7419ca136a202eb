/* A hierarchical timing wheel. */
#include "core/time/wheel.h"

enum { NO_SLOT = SLEY__WHEEL_LEVELS * SLEY__WHEEL_SLOTS, LOOK_AHEAD = 12 };

static sley__alarm *alarm_at(sley__link *link)
{
    return sley__container_of(link, sley__alarm, link);
}

/* An alarm that is set for the past lies at the cursor. */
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
    if (!is_occupied(wheel, index)) {
        wheel->occupied[index / SLEY__WHEEL_SLOTS] |= bit_of(index);
        *slot = (sley__wheel_slot){.earliest = time};
    } else if (time < slot->earliest) {
        slot->earliest = time;
    }
    sley__list_push(&slot->alarms, &alarm->link);

    alarm->ahead = alarm;
    if (slot->lead == LOOK_AHEAD) {
        slot->trailer->ahead = alarm;
        slot->trailer = alarm_at(slot->trailer->link.next);
    } else if (slot->lead++ == 0) {
        slot->trailer = alarm;
    }
}

static void place_all(sley__wheel *wheel, sley__list alarms)
{
    for (sley__link *link = alarms.first, *next; link; link = next) {
        const sley__alarm *ahead = alarm_at(link)->ahead;
        __builtin_prefetch(ahead);
        __builtin_prefetch((const char *)ahead + sizeof *ahead - 1);
        next = link->next;
        place(wheel, alarm_at(link));
    }
}

void sley__wheel_add(sley__wheel *wheel, sley__alarm *alarm)
{
    wheel->count++;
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
    sley__wheel_slot *slot = &wheel->slots[index];
    sley__list *alarms = &slot->alarms;
    slot->lead = 0;
    size_t count = 0;
    sley__list_for_each (link, alarms)
        count++;
    if (count > 1)
        *alarms = take_sorted(alarms, count);
}

SLEY__INLINE void unlink_from(sley__wheel *wheel, unsigned index, sley__alarm *alarm)
{
    wheel->count--;
    if (!alarm->link.next && !alarm->link.prev)
        vacate(wheel, index);
    if (wheel->slots[index].trailer == alarm)
        wheel->slots[index].lead = 0;
    sley__list_remove(&wheel->slots[index].alarms, &alarm->link);
}

void sley__wheel_remove(sley__wheel *wheel, sley__alarm *alarm)
{
    unlink_from(wheel, slot_for(wheel, due_time(wheel, alarm)), alarm);
}

bool sley__wheel_holds(const sley__wheel *wheel, const sley__alarm *alarm)
{
    unsigned index = slot_for(wheel, due_time(wheel, alarm));
    if (!is_occupied(wheel, index))
        return false;
    sley__list_for_each (link, &wheel->slots[index].alarms)
        if (link == &alarm->link)
            return true;
    return false;
}

sley_ns sley__wheel_next(const sley__wheel *wheel)
{
    return wheel->count ? wheel->slots[first_slot(wheel)].earliest : SLEY_FOREVER;
}

size_t sley__wheel_ring(sley__wheel *wheel, sley_loop *loop, sley_ns now, size_t most)
{
    size_t rung = 0;
    if (wheel->overdue)
        sort_overdue(wheel);
    /* Overdue alarms ring together, or each call might sort them again. */
    for (sley_ns began = wheel->cursor; wheel->count && (rung < most || wheel->cursor == began);) {
        unsigned index = first_slot(wheel);
        sley__wheel_slot *slot = &wheel->slots[index];
        if (slot->earliest > now)
            break;
        wheel->cursor = slot->earliest;
        sley__alarm *alarm = alarm_at(slot->alarms.first);
        if (index < SLEY__WHEEL_SLOTS || (!alarm->link.next && alarm->deadline <= now)) {
            sley__ring_fn *ring = alarm->ring;
            unlink_from(wheel, index, alarm);
            alarm->ring = NULL;
            ring(alarm, loop);
            rung++;
        } else {
            vacate(wheel, index);
            place_all(wheel, sley__list_take(&slot->alarms));
        }
    }
    return rung;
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
