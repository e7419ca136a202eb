/* Disturbs a run at one point, and finds the ops and handles that the run never frees. */
#include "simulation/audit.h"

#include "core/loop/loop.h"
#include "platform/host/symbols.h"
#include "platform/sim/world.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_ORIGINS = 16 };

typedef struct live_object {
    sley__link link;
    sley__entry entry;
    const void *address;
    const char *noun; /* NULL for an op, whose class is set only after it is allocated. */
    uintptr_t made_in[SLEY__AUDIT_FRAMES];
} live_object;

sley__audit *sley__audit_of_world(const sley__world *world) { return world->audit; }

void sley__audit_begin(sley__audit *audit)
{
    sley__sim->audit = audit;
    audit->home = sley__tls.loop;
    sley__records_bypass_cache();
}

void sley__audit_end(sley__audit *audit)
{
    for (sley__link *link; (link = sley__list_pop(&audit->live)); free(link))
        sley__table_remove(&audit->live_by_address, &((live_object *)link)->entry);
    sley__table_free(&audit->live_by_address);
}

/* ---- Disturbing ---- */

/* The search's own awaits and ops, on the stack of its thread, are no part of the test. */
static bool counts(const sley__audit *audit)
{
    const sley_loop *loop = sley__tls.loop;
    return audit->counting && (loop != audit->home || sley__loop_in_turn(loop));
}

void sley__audit_set_test(sley__audit *audit, sley_future *test)
{
    audit->test = test;
    if (audit->disturbed && audit->chosen.waits)
        sley_future_cancel(test);
}

void sley__audit_wait(sley__audit *audit)
{
    if (!counts(audit) || ++audit->passed.waits != audit->chosen.waits)
        return;
    audit->disturbed = true;
    sley__backtrace(NULL, __builtin_dwarf_cfa(), audit->disturbed_in, SLEY__AUDIT_FRAMES);
    sley_future_cancel(audit->test);
}

static void check_for_spin(sley__audit *audit)
{
    if (sley__sim_now() - audit->spin_checked_at < SLEY_S(1))
        audit->report_spin(audit);
    audit->spin_checked_at = sley__sim_now();
}

bool sley__audit_allows_record(sley__audit *audit)
{
    if (!counts(audit))
        return true;
    audit->passed.records++;
    if (audit->disturbed && audit->passed.records % audit->spin_records == 0)
        check_for_spin(audit);
    if (audit->passed.records != audit->chosen.records)
        return true;
    audit->disturbed = true;
    sley__backtrace(NULL, __builtin_dwarf_cfa(), audit->disturbed_in, SLEY__AUDIT_FRAMES);
    return false;
}

/* ---- What is live. With no memory for its entry, an object goes unchecked. ---- */

void sley__audit_made(sley__audit *audit, const void *object, const char *noun)
{
    live_object *made = calloc(1, sizeof *made);
    if (!made)
        return;
    made->address = object;
    made->noun = noun;
    sley__backtrace(NULL, __builtin_dwarf_cfa(), made->made_in, SLEY__AUDIT_FRAMES);
    sley__table_add(&audit->live_by_address, &made->entry, (uintptr_t)object);
    sley__list_push(&audit->live, &made->link);
}

void sley__audit_freed(sley__audit *audit, const void *object)
{
    sley__entry *entry = sley__table_find(&audit->live_by_address, (uintptr_t)object);
    if (!entry)
        return;
    live_object *freed = sley__container_of(entry, live_object, entry);
    sley__table_remove(&audit->live_by_address, entry);
    sley__list_remove(&audit->live, &freed->link);
    free(freed);
}

/* ---- Describing ---- */

static void add_frames(sley__text *text, const uintptr_t frames[SLEY__AUDIT_FRAMES])
{
    char symbol[SLEY__SYMBOL_SIZE];
    for (size_t i = 0; i < SLEY__AUDIT_FRAMES && frames[i]; i++)
        sley__text_add(text, "  | %s\n", sley__frame_name(frames[i], symbol));
}

void sley__audit_describe_disturbance(const sley__audit *audit, sley__text *text)
{
    if (!audit->disturbed)
        return;
    sley__text_add(text, audit->chosen.waits ? "the test was cancelled at this wait:\n"
                                             : "this allocation was made to fail:\n");
    add_frames(text, audit->disturbed_in);
}

static const char *kind_of(const live_object *object)
{
    return object->noun ? object->noun : ((const sley_op *)object->address)->cls->name;
}

static bool have_one_origin(const live_object *a, const live_object *b)
{
    return kind_of(a) == kind_of(b) && memcmp(a->made_in, b->made_in, sizeof a->made_in) == 0;
}

static void add_leak(sley__text *text, const live_object *object, size_t count)
{
    const char *kind = kind_of(object);
    if (object->noun)
        sley__text_add(text, "never closed: %zu x %s", count, kind);
    else if (strcmp(kind, "future") == 0)
        sley__text_add(text, "never released: %zu x future", count);
    else
        sley__text_add(text, "never run or discarded: %zu x op (%s)", count, kind);
    sley__text_add(text, object->made_in[0] ? ", made in:\n" : "\n");
    add_frames(text, object->made_in);
}

void sley__audit_describe_leaks(const sley__audit *audit, sley__text *text)
{
    const live_object *firsts[MOST_ORIGINS];
    size_t counts_of[MOST_ORIGINS] = {0}, known = 0, elsewhere = 0;
    sley__list_for_each (link, &audit->live) {
        const live_object *object = (const live_object *)link;
        size_t i = 0;
        while (i < known && !have_one_origin(firsts[i], object))
            i++;
        if (i == known && known < MOST_ORIGINS)
            firsts[known++] = object;
        ++*(i < known ? &counts_of[i] : &elsewhere);
    }
    for (size_t i = 0; i < known; i++)
        add_leak(text, firsts[i], counts_of[i]);
    if (elsewhere)
        sley__text_add(text, "never freed: %zu more, made elsewhere\n", elsewhere);
}
