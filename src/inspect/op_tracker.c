/* Tracks every op, to name those that are never run and those that are run twice. */
#include "core/op/op.h"
#include "inspect/debug.h"
#include "inspect/text.h"
#include "platform/host/fork.h"
#include "platform/host/mutex.h"
#include "platform/host/symbols.h"
#include "platform/io/descriptor.h"

#include <stdlib.h>
#include <string.h>

enum { QUARANTINE = 16384, MOST_PLACES = 32 };

/* Lies before each record. */
typedef struct entry {
    _Alignas(max_align_t) sley__link link;
    bool is_op;
    unsigned generation;
    const char *kind; /* Once it is freed. */
    sley__origin origin;
} entry;

static sley__host_mutex mutex;
static sley__list live, freed;
static size_t freed_count;

unsigned sley__op_watch;

static void lock(void) { sley__host_lock(&mutex); }
static void unlock(void) { sley__host_unlock(&mutex); }

SLEY__AT_FORK(lock, unlock, unlock)

static entry *entry_of(void *record) { return (entry *)record - 1; }
static sley_op *op_of(entry *e) { return (sley_op *)(void *)(e + 1); }

const sley__origin *sley__op_tracker_origin(sley_op *op) { return &entry_of(op)->origin; }

void sley__text_add_origin(sley__text *text, const sley__origin *origin)
{
    char symbol[SLEY__SYMBOL_SIZE];
    for (size_t i = 0; i < SLEY__ORIGIN_FRAMES && origin->frames[i]; i++)
        sley__text_add(text, "  %s %s\n", i ? "     by" : "made in",
                       sley__frame_name(origin->frames[i], symbol));
}

/* ---- Run twice ---- */

static void report_reuse(const char *kind, const char *what, const entry *e)
{
    sley__text text = {0};
    sley__text_add(&text, "an op (%s) was %s: each op runs once, so make a new one\n", kind, what);
    if (e)
        sley__text_add_origin(&text, &e->origin);
    sley__text_log(&text);
}

/* The first run still needs the record, so there is no way to go on. */
void sley__op_started_twice(sley_op *op)
{
    const entry *found = NULL;
    lock();
    sley__list_for_each (link, &live)
        if (op_of((entry *)link) == op)
            found = (entry *)link;
    unlock();
    report_reuse(op->cls->name, "run twice at once", found);
    abort();
}

static ssize_t spent_start(sley_op *op, sley_loop *loop)
{
    (void)op, (void)loop;
    return -EINVAL;
}

static void spent_destroy(sley_op *op)
{
    const char *what = op->flags & SLEY__OP_STARTED
                           ? "run twice, or run after sley_discard"
                           : "discarded after it had been run or discarded";
    op->flags = 0;
    report_reuse(entry_of(op)->kind, what, entry_of(op));
}

/* ---- Records ---- */

static void *allocate(size_t size, bool is_op)
{
    entry *e = size < PTRDIFF_MAX - sizeof *e ? malloc(sizeof *e + size) : NULL;
    if (!e)
        return NULL;
    *e = (entry){.is_op = is_op, .generation = sley__generation};
    if (is_op) {
        *op_of(e) = (sley_op){0};
        sley__backtrace(NULL, __builtin_dwarf_cfa(), e->origin.frames, SLEY__ORIGIN_FRAMES);
        lock();
        sley__list_push(&live, &e->link);
        unlock();
    }
    return e + 1;
}

/* A freed op stays in memory for a while, with a class that reports any further use. */
static void release(void *record)
{
    static const sley__op_class spent = {
        .name = "spent", .start = spent_start, .destroy = spent_destroy};
    entry *e = entry_of(record);
    if (e->is_op) {
        sley_op *op = record;
        lock();
        e->kind = op->cls->name;
        *op = (sley_op){.cls = &spent};
        sley__list_remove(&live, &e->link);
        sley__list_push(&freed, &e->link);
        e = freed_count == QUARANTINE ? (entry *)sley__list_pop(&freed) : NULL;
        freed_count += !e;
        unlock();
    }
    free(e);
}

void sley__op_tracker_begin(void)
{
    static const sley__record_source source = {allocate, release};
    sley__records_source = &source;
    sley__op_watch = SLEY__OP_WATCHED;
}

/* ---- Never run ---- */

/* Futures, and the records of calls that block, are ops that need not be started. */
static bool never_run(entry *e)
{
    const sley_op *op = op_of(e);
    return e->generation == sley__generation && op->cls && op->cls->start && !op->parent &&
           strcmp(op->cls->name, "future") != 0;
}

void sley__op_tracker_report(void)
{
    struct place {
        entry first;
        size_t count;
    } places[MOST_PLACES];
    size_t known = 0, elsewhere = 0;
    lock();
    sley__list_for_each (link, &live) {
        entry *e = (entry *)link;
        if (!never_run(e))
            continue;
        size_t i = 0;
        while (i < known && memcmp(&places[i].first.origin, &e->origin, sizeof e->origin) != 0)
            i++;
        if (i == known && known < MOST_PLACES) {
            e->kind = op_of(e)->cls->name;
            places[known++] = (struct place){*e, 0};
        }
        ++*(i < known ? &places[i].count : &elsewhere);
    }
    unlock();
    sley__text text = {0};
    for (size_t i = 0; i < known; i++) {
        sley__text_add(&text, "%zu %s (%s) made and never run: await, start or discard each op\n",
                       places[i].count, places[i].count == 1 ? "op" : "ops", places[i].first.kind);
        sley__text_add_origin(&text, &places[i].first.origin);
    }
    if (elsewhere)
        sley__text_add(&text, "%zu more ops were made elsewhere and never run\n", elsewhere);
    sley__text_log(&text);
}
