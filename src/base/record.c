/* The depot behind the per-thread record caches, and the slabs behind the depot. */
#include "base/record.h"

#include "base/fork.h"
#include "base/list.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

enum { BATCH = 128, FIRST_BATCH = 8, QUARRIES = 8, SLAB_SIZE = 256 << 10, DEPOT_BYTES = 2 << 20 };
/* Of each kind, a thread keeps this much. Records that pass through the depot may change cores. */
enum { SPARE_BYTES = 1 << 20 };
/* Bulk memory comes in powers of two, up to 32 MiB. malloc gives back whatever is larger. */
enum { BULK_KINDS = 9 };
/* The most that is kept idle, since no trim comes while every thread is away from its loop. */
enum { IDLE_BULK_BYTES = 64 << 20 };

/* The first of a list of exactly BATCH records. */
typedef struct batch {
    sley__record record;
    struct batch *next;
} batch;

/* Aligned to its size, so that a record's address tells its slab. */
typedef struct slab {
    _Alignas(SLEY__CACHE_LINE) sley__link link;
    struct quarry *quarry;
    sley__record *returned;
    size_t carved; /* Bytes from here on have never been used. */
    size_t out;
} slab;

typedef struct pile {
    batch *top;
    size_t count;
} pile;

/* Threads carve from different slabs, or the CPU's prefetches would cross into others' records. */
typedef struct quarry {
    sley__list open_slabs; /* Those with a record to give. */
    size_t slab_count;
} quarry;

typedef struct depot {
    pile batches;
    quarry quarries[QUARRIES];
    size_t slab_count;
} depot;

static pthread_mutex_t depot_mutex = PTHREAD_MUTEX_INITIALIZER;
static depot depots[SLEY__RECORD_KINDS];
static sley__record *idle_bulk[BULK_KINDS];
static size_t idle_bulk_bytes;
static atomic_uint surpluses; /* Only a hint, so every access is relaxed. */

const sley__record_source *sley__records_source;

SLEY__THREAD_LOCAL sley__record_cache sley__records;
static SLEY__THREAD_LOCAL pile spares[SLEY__RECORD_KINDS];
static SLEY__THREAD_LOCAL bool enrolled;
static SLEY__THREAD_LOCAL unsigned own_number; /* Picks its quarry. */
static SLEY__THREAD_LOCAL unsigned surpluses_trimmed;
static pthread_key_t thread_key;

static size_t size_of(unsigned kind) { return (size_t)(kind + 1) * SLEY__RECORD_STEP; }

static size_t bytes_in(const pile *p, unsigned kind) { return p->count * BATCH * size_of(kind); }

static void pile_up(pile *p, batch *b)
{
    b->next = p->top;
    p->top = b;
    p->count++;
}

/* NULL if it is empty. */
static sley__record *unpile(pile *p)
{
    batch *b = p->top;
    if (b) {
        p->top = b->next;
        p->count--;
    }
    return (sley__record *)b;
}

static bool exhausted(const slab *s, unsigned kind)
{
    return !s->returned && s->carved + size_of(kind) > SLAB_SIZE;
}

static void *map(size_t size)
{
    void *mapped = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return mapped == MAP_FAILED ? NULL : mapped;
}

/* Maps `size` bytes that are aligned to that size. */
static void *map_aligned(size_t size)
{
    char *mapped = map(2 * size);
    if (!mapped)
        return NULL;
    size_t lead = size - (uintptr_t)mapped % size;
    munmap(mapped, lead);
    if (lead < size)
        munmap(mapped + lead + size, size - lead);
    return mapped + lead;
}

static bool add_slab(depot *d, quarry *q)
{
    slab *s = map_aligned(SLAB_SIZE);
    if (!s)
        return false;
    /* Whoever has filled one slab will fill the next, and one call is cheaper than its faults. */
    if (q->slab_count++ > 0)
        madvise(s, SLAB_SIZE, MADV_POPULATE_WRITE);
    d->slab_count++;
    s->quarry = q;
    s->carved = sizeof *s;
    sley__list_push(&q->open_slabs, &s->link);
    return true;
}

static void remove_slab(depot *d, slab *s)
{
    sley__list_remove(&s->quarry->open_slabs, &s->link);
    s->quarry->slab_count--;
    d->slab_count--;
    munmap(s, SLAB_SIZE);
}

static sley__record *take_from_slab(depot *d, unsigned kind)
{
    quarry *q = &d->quarries[own_number % QUARRIES];
    if (sley__list_empty(&q->open_slabs) && !add_slab(d, q))
        return NULL;
    slab *s = sley__container_of(q->open_slabs.first, slab, link);
    sley__record *record = s->returned;
    if (record) {
        s->returned = record->next;
    } else {
        record = (sley__record *)(void *)((char *)s + s->carved);
        s->carved += size_of(kind);
    }
    s->out++;
    if (exhausted(s, kind))
        sley__list_remove(&q->open_slabs, &s->link);
    return record;
}

static void return_to_slabs(sley__record *record, unsigned kind)
{
    depot *d = &depots[kind];
    for (sley__record *next; record; record = next) {
        next = record->next;
        slab *s = (slab *)(void *)((char *)record - (uintptr_t)record % SLAB_SIZE);
        if (exhausted(s, kind))
            sley__list_push(&s->quarry->open_slabs, &s->link);
        record->next = s->returned;
        s->returned = record;
        if (--s->out == 0)
            remove_slab(d, s);
    }
}

static void return_pile(pile *p, unsigned kind)
{
    while (p->top)
        return_to_slabs(unpile(p), kind);
}

/* Fills the thread's empty list as far as memory allows. */
static void withdraw(unsigned kind)
{
    depot *d = &depots[kind];
    pthread_mutex_lock(&depot_mutex);
    if (d->batches.top) {
        sley__records.first[kind] = unpile(&d->batches);
        sley__records.room[kind] = 0;
    } else {
        sley__record **end = &sley__records.first[kind];
        /* The very first are few, so that a program's start touches one page of each kind. */
        size_t room = BATCH, spared = d->slab_count == 0 ? BATCH - FIRST_BATCH : 0;
        for (; room > spared && (*end = take_from_slab(d, kind)); room--)
            end = &(*end)->next;
        *end = NULL;
        sley__records.room[kind] = room;
    }
    pthread_mutex_unlock(&depot_mutex);
}

static unsigned surplus_count(void)
{
    return atomic_load_explicit(&surpluses, memory_order_relaxed);
}

/* Under the depot's lock. */
static void note_surplus(void)
{
    atomic_store_explicit(&surpluses, surplus_count() + 1, memory_order_relaxed);
}

static void deposit(batch *b, unsigned kind)
{
    depot *d = &depots[kind];
    pthread_mutex_lock(&depot_mutex);
    if (bytes_in(&d->batches, kind) < DEPOT_BYTES)
        pile_up(&d->batches, b);
    else
        return_to_slabs(&b->record, kind);
    /* The end of a burst may leave few records here, but one in each of its slabs. */
    if (d->slab_count * SLAB_SIZE > DEPOT_BYTES)
        note_surplus();
    pthread_mutex_unlock(&depot_mutex);
}

static void empty_thread_cache(void *unused)
{
    (void)unused;
    pthread_mutex_lock(&depot_mutex);
    for (unsigned kind = 0; kind < SLEY__RECORD_KINDS; kind++) {
        return_to_slabs(sley__records.first[kind], kind);
        return_pile(&spares[kind], kind);
    }
    pthread_mutex_unlock(&depot_mutex);
    sley__records = (sley__record_cache){0};
    enrolled = false;
}

__attribute__((constructor(101))) static void make_thread_key(void)
{
    pthread_key_create(&thread_key, empty_thread_cache);
}

static void lock_depot(void) { pthread_mutex_lock(&depot_mutex); }
static void unlock_depot(void) { pthread_mutex_unlock(&depot_mutex); }

SLEY__AT_FORK(lock_depot, unlock_depot, unlock_depot)

/* Has the cache emptied when the thread ends. */
static void enrol(void)
{
    static atomic_uint threads;
    if (enrolled)
        return;
    enrolled = pthread_setspecific(thread_key, &enrolled) == 0;
    if (!own_number)
        own_number = ++threads;
}

void *sley__record_alloc_op_slowly(size_t size)
{
    if (sley__records_source)
        return sley__records_source->allocate(size, true);
    return sley__record_alloc_slowly(size);
}

void *sley__record_alloc_slowly(size_t size)
{
    if (sley__records_source)
        return sley__records_source->allocate(size, false);
    unsigned kind = sley__record_kind(size);
    if (kind == SLEY__RECORD_LARGE)
        return malloc(size);
    if (spares[kind].top) {
        sley__records.first[kind] = unpile(&spares[kind]);
        sley__records.room[kind] = 0;
    } else {
        enrol();
        withdraw(kind);
    }
    return sley__records.first[kind] ? sley__record_pop(kind) : NULL;
}

void sley__record_free_slowly(void *record, unsigned kind)
{
    if (sley__records_source) {
        sley__records_source->release(record);
        return;
    }
    if (kind == SLEY__RECORD_LARGE) {
        free(record);
        return;
    }
    enrol();
    batch *full = (batch *)sley__records.first[kind]; /* NULL in a cache that is new. */
    if (full && bytes_in(&spares[kind], kind) < SPARE_BYTES)
        pile_up(&spares[kind], full);
    else if (full)
        deposit(full, kind);
    sley__records.first[kind] = NULL;
    sley__records.room[kind] = BATCH;
    sley__record_push(record, kind);
}

static size_t bulk_size_of(unsigned kind) { return (size_t)SLEY__BULK_LEAST << kind; }

/* BULK_KINDS for what is an ordinary record. */
static unsigned bulk_kind(size_t size)
{
    unsigned kind = SLEY__ASAN || sley__records_source ? BULK_KINDS : 0;
    while (kind < BULK_KINDS && bulk_size_of(kind) < size)
        kind++;
    return kind;
}

void *sley__bulk_alloc(size_t size)
{
    unsigned kind = bulk_kind(size);
    if (kind == BULK_KINDS)
        return sley__record_alloc(size);
    pthread_mutex_lock(&depot_mutex);
    sley__record *idle = idle_bulk[kind];
    if (idle) {
        idle_bulk[kind] = idle->next;
        idle_bulk_bytes -= bulk_size_of(kind);
    }
    pthread_mutex_unlock(&depot_mutex);
    return idle ? idle : map(bulk_size_of(kind));
}

void sley__bulk_free(void *memory, size_t size)
{
    unsigned kind = bulk_kind(size);
    if (kind == BULK_KINDS) {
        sley__record_free(memory, size);
        return;
    }
    sley__record *idle = memory;
    pthread_mutex_lock(&depot_mutex);
    bool kept = idle_bulk_bytes + bulk_size_of(kind) <= IDLE_BULK_BYTES;
    if (kept) {
        idle->next = idle_bulk[kind];
        idle_bulk[kind] = idle;
        idle_bulk_bytes += bulk_size_of(kind);
        note_surplus();
    }
    pthread_mutex_unlock(&depot_mutex);
    if (!kept)
        munmap(memory, bulk_size_of(kind));
}

static void unmap_idle_bulk(void)
{
    for (unsigned kind = 0; kind < BULK_KINDS; kind++) {
        for (sley__record *idle; (idle = idle_bulk[kind]);) {
            idle_bulk[kind] = idle->next;
            munmap(idle, bulk_size_of(kind));
        }
    }
    idle_bulk_bytes = 0;
}

bool sley__records_surplus(void) { return surplus_count() != surpluses_trimmed; }

void sley__records_trim(void)
{
    empty_thread_cache(NULL);
    pthread_mutex_lock(&depot_mutex);
    for (unsigned kind = 0; kind < SLEY__RECORD_KINDS; kind++)
        return_pile(&depots[kind].batches, kind);
    unmap_idle_bulk();
    surpluses_trimmed = surplus_count();
    pthread_mutex_unlock(&depot_mutex);
}
