/* The global cache behind the per-thread record caches. */
#include "memory/record.h"

#include "memory/bulk.h"
#include "memory/slab.h"
#include "platform/host/fork.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { BATCH = 128, FIRST_BATCH = 8, GLOBAL_BYTES = 2 << 20 };
/* Of each kind, a thread keeps this much. Records that pass through the global cache may change
 * cores. */
enum { SPARE_BYTES = 1 << 20 };

/* The first of a list of exactly BATCH records. */
typedef struct batch {
    sley__record record;
    struct batch *next;
} batch;

typedef struct pile {
    batch *top;
    size_t count;
} pile;

typedef struct global_cache {
    pile batches;
    sley__slabs slabs;
} global_cache;

static pthread_mutex_t global_mutex = PTHREAD_MUTEX_INITIALIZER;
static global_cache global_caches[SLEY__RECORD_KINDS];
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

static void return_to_slabs(sley__record *records, unsigned kind)
{
    sley__slabs_return(&global_caches[kind].slabs, size_of(kind), records);
}

static void return_pile(pile *p, unsigned kind)
{
    while (p->top)
        return_to_slabs(unpile(p), kind);
}

/* Fills the thread's empty list as far as memory allows. */
static void withdraw(unsigned kind)
{
    global_cache *d = &global_caches[kind];
    pthread_mutex_lock(&global_mutex);
    if (d->batches.top) {
        sley__records.first[kind] = unpile(&d->batches);
        sley__records.room[kind] = 0;
    } else {
        sley__record **end = &sley__records.first[kind];
        /* The very first are few, so that a program's start touches one page of each kind. */
        size_t room = BATCH, spared = d->slabs.count == 0 ? BATCH - FIRST_BATCH : 0;
        for (; room > spared && (*end = sley__slabs_take(&d->slabs, size_of(kind), own_number));
             room--)
            end = &(*end)->next;
        *end = NULL;
        sley__records.room[kind] = room;
    }
    pthread_mutex_unlock(&global_mutex);
}

static unsigned surplus_count(void)
{
    return atomic_load_explicit(&surpluses, memory_order_relaxed);
}

void sley__records_note_surplus(void)
{
    atomic_fetch_add_explicit(&surpluses, 1, memory_order_relaxed);
}

static void deposit(batch *b, unsigned kind)
{
    global_cache *d = &global_caches[kind];
    pthread_mutex_lock(&global_mutex);
    if (bytes_in(&d->batches, kind) < GLOBAL_BYTES)
        pile_up(&d->batches, b);
    else
        return_to_slabs(&b->record, kind);
    /* The end of a burst may leave few records here, but one in each of its slabs. */
    if (d->slabs.count * SLEY__SLAB_SIZE > GLOBAL_BYTES)
        sley__records_note_surplus();
    pthread_mutex_unlock(&global_mutex);
}

static void empty_thread_cache(void *unused)
{
    (void)unused;
    pthread_mutex_lock(&global_mutex);
    for (unsigned kind = 0; kind < SLEY__RECORD_KINDS; kind++) {
        return_to_slabs(sley__records.first[kind], kind);
        return_pile(&spares[kind], kind);
    }
    pthread_mutex_unlock(&global_mutex);
    sley__records = (sley__record_cache){0};
    enrolled = false;
}

__attribute__((constructor(101))) static void make_thread_key(void)
{
    pthread_key_create(&thread_key, empty_thread_cache);
}

static void lock_global(void) { pthread_mutex_lock(&global_mutex); }
static void unlock_global(void) { pthread_mutex_unlock(&global_mutex); }

SLEY__AT_FORK(lock_global, unlock_global, unlock_global)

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

bool sley__records_surplus(void) { return surplus_count() != surpluses_trimmed; }

void sley__records_trim(void)
{
    empty_thread_cache(NULL);
    pthread_mutex_lock(&global_mutex);
    for (unsigned kind = 0; kind < SLEY__RECORD_KINDS; kind++)
        return_pile(&global_caches[kind].batches, kind);
    surpluses_trimmed = surplus_count();
    pthread_mutex_unlock(&global_mutex);
    sley__bulk_trim();
}
