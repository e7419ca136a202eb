/* Lets alarms that are dense share the thread's wake-ups. */
#include "core/time/coalescing.h"

#include "platform/io/clock.h"

enum { DENSE = 4 };

#define WINDOW SLEY_US(250)
#define MOST_DELAY SLEY_US(100)
#define SPACING SLEY_US(90)

static bool ends_longest_gap(const sley__coalescing *c, sley_ns deadline)
{
    return deadline - c->last_expiry >= c->longest_gap;
}

void sley__coalescing_note_expiry(sley__coalescing *c, const sley__wheel *wheel, sley_ns now,
                                  size_t count)
{
    if (now > c->window_end || now < c->last_expiry) {
        c->window_end = sley__ns_add(now, WINDOW);
        c->in_window = 0;
    }
    c->in_window += count;
    bool was_dense = c->dense;
    c->dense = c->in_window > DENSE;
    sley_ns first = sley__container_of(wheel->expired.first, sley__alarm, link)->deadline;
    bool fell_back = was_dense && ends_longest_gap(c, first);
    c->longest_gap = fell_back ? first - c->last_expiry : c->longest_gap / 4 * 3;
    /* The group behind one that has fallen back must not fall back too. */
    c->no_wake_up_until = fell_back ? now : sley__ns_add(now, SPACING);
    c->last_expiry = now;
}

sley_ns sley__coalescing_wake_time(const sley__coalescing *c, sley_ns deadline)
{
    if (!c->dense || deadline <= c->last_expiry)
        return deadline;
    if (ends_longest_gap(c, deadline))
        return sley__ns_add(deadline, MOST_DELAY);
    return deadline > c->no_wake_up_until ? deadline : c->no_wake_up_until;
}
