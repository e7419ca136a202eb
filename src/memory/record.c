/* The slow paths of the record caches.
 *
 * A free record is in one of three places: its thread's cache, the global cache, or its slab. It
 * moves between the first two in batches, so the global mutex is taken rarely. */
#include "memory/record.h"

#include "memory/audit_hooks.h"
#include "memory/large.h"
#include "memory/slab.h"
#include "platform/host/fork.h"
#include "platform/host/mutex.h"
#include "platform/host/thread.h"

#include <stdatomic.h>
#include <stdlib.h>

enum { BATCH = 128, FIRST_BATCH = 8, GLOBAL_BYTES = 2 << 20 };
/* A thread keeps this much of each kind to itself, since a record from the global cache may be in
 * another core's CPU cache. */
enum { SPARE_BYTES = 1 << 20 };

/* The first of a list of exactly BATCH records. */
typedef struct batch {
    sley__record record;
    struct batch *next;
} batch;

typedef struct batch_stack {
    batch *top;
    size_t count;
} batch_stack;

typedef struct global_cache {
    batch_stack batches;
    sley__slabs slabs;
} global_cache;

static sley__host_mutex global_mutex;
static global_cache global_caches[SLEY__RECORD_KINDS];
/* These two are only hints, so every access is relaxed. The first tells which kinds have more than
 * GLOBAL_BYTES of slabs. The second counts the batches of such kinds that threads have given up. */
static atomic_bool many_slabs[SLEY__RECORD_KINDS];
static atomic_uint surpluses;

const sley__record_source *sley__records_source;

typedef struct thread_cache {
    sley__record_cache lists; /* First, so that sley__tls.records points to both. */
    batch_stack spares[SLEY__RECORD_KINDS];
    sley__large_cache large;
    unsigned number; /* Picks the thread's arena. */
    unsigned surpluses_trimmed;
    bool pins_slabs; /* Since its last trim, it has taken in records of a kind with many slabs. */
} thread_cache;

sley__record_cache sley__no_record_cache;
static sley__thread_key thread_key;

static size_t size_of(unsigned kind)
{
    return kind < SLEY__RECORD_SIZES ? (size_t)(kind + 1) * SLEY__RECORD_STEP
                                     : SLEY__RECORD_TASK_SIZE;
}

static size_t bytes_in(const batch_stack *p, unsigned kind)
{
    return p->count * BATCH * size_of(kind);
}

static void push_batch(batch_stack *p, batch *b)
{
    b->next = p->top;
    p->top = b;
    p->count++;
}

/* NULL if it is empty. */
static sley__record *pop_batch(batch_stack *p)
{
    batch *b = p->top;
    if (b) {
        p->top = b->next;
        p->count--;
    }
    return (sley__record *)b;
}

/* The end of a burst may leave few records in a cache, but one in each of these slabs. */
static bool has_many_slabs(unsigned kind)
{
    return atomic_load_explicit(&many_slabs[kind], memory_order_relaxed);
}

static void count_slabs(unsigned kind)
{
    bool many = global_caches[kind].slabs.count * SLEY__SLAB_SIZE > GLOBAL_BYTES;
    if (many != has_many_slabs(kind))
        atomic_store_explicit(&many_slabs[kind], many, memory_order_relaxed);
}

static void return_to_slabs(sley__record *records, unsigned kind)
{
    sley__slabs_return(&global_caches[kind].slabs, size_of(kind), records);
    count_slabs(kind);
}

static void return_batches(batch_stack *p, unsigned kind)
{
    while (p->top)
        return_to_slabs(pop_batch(p), kind);
}

/* Fills the thread's empty list as far as memory allows. */
static void refill(thread_cache *cache, unsigned kind)
{
    global_cache *d = &global_caches[kind];
    sley__host_lock(&global_mutex);
    if (d->batches.top) {
        cache->lists.first[kind] = pop_batch(&d->batches);
        cache->lists.room[kind] = 0;
        cache->pins_slabs |= has_many_slabs(kind);
    } else {
        sley__record **end = &cache->lists.first[kind];
        /* The first batch is small, so that a program's start touches one page of each kind. */
        size_t room = BATCH, spared = d->slabs.count == 0 ? BATCH - FIRST_BATCH : 0;
        for (; room > spared && (*end = sley__slabs_take(&d->slabs, size_of(kind), cache->number));
             room--)
            end = &(*end)->next;
        *end = NULL;
        cache->lists.room[kind] = room;
        count_slabs(kind);
    }
    sley__host_unlock(&global_mutex);
}

static unsigned surplus_count(void)
{
    return atomic_load_explicit(&surpluses, memory_order_relaxed);
}

static void give_to_global_cache(batch *b, unsigned kind)
{
    global_cache *d = &global_caches[kind];
    sley__host_lock(&global_mutex);
    if (bytes_in(&d->batches, kind) < GLOBAL_BYTES)
        push_batch(&d->batches, b);
    else
        return_to_slabs(&b->record, kind);
    if (has_many_slabs(kind))
        atomic_fetch_add_explicit(&surpluses, 1, memory_order_relaxed);
    sley__host_unlock(&global_mutex);
}

static void empty_thread_cache(thread_cache *cache)
{
    sley__host_lock(&global_mutex);
    for (unsigned kind = 0; kind < SLEY__RECORD_KINDS; kind++) {
        return_to_slabs(cache->lists.first[kind], kind);
        return_batches(&cache->spares[kind], kind);
    }
    sley__host_unlock(&global_mutex);
    cache->lists = (sley__record_cache){0};
    cache->pins_slabs = false;
    sley__large_cache_empty(&cache->large);
}

static void destroy_thread_cache(void *cache)
{
    empty_thread_cache(cache);
    sley__tls.records = &sley__no_record_cache;
    free(cache);
}

__attribute__((constructor(101))) static void make_thread_key(void)
{
    sley__thread_key_create(&thread_key, destroy_thread_cache);
}

static void lock_global(void) { sley__host_lock(&global_mutex); }
static void unlock_global(void) { sley__host_unlock(&global_mutex); }

SLEY__AT_FORK(lock_global, unlock_global, unlock_global)

/* The calling thread's cache, or NULL if it has none yet. */
static thread_cache *present_cache(void)
{
    bool bypassed = sley__tls.records == &sley__no_record_cache;
    return bypassed ? sley__thread_key_get(thread_key) : (thread_cache *)sley__tls.records;
}

/* The same, made if need be, and no longer bypassed. NULL if there is no memory. */
static thread_cache *own_cache(void)
{
    static atomic_uint threads;
    thread_cache *cache = present_cache();
    if (!cache) {
        cache = calloc(1, sizeof *cache);
        if (!cache || sley__thread_key_set(thread_key, cache) < 0) {
            free(cache);
            return NULL;
        }
        cache->number = ++threads;
    }
    sley__tls.records = &cache->lists;
    return cache;
}

static void *allocate(size_t size, unsigned kind, bool is_op)
{
    if (sley__records_source)
        return sley__records_source->allocate(size, is_op);
    thread_cache *cache = own_cache();
    if (!cache)
        return NULL;
    if (kind == SLEY__RECORD_LARGE)
        return sley__large_alloc(&cache->large, size);
    if (cache->lists.first[kind]) /* The cache was bypassed. */
        return sley__record_pop(kind);
    if (cache->spares[kind].top) {
        cache->lists.first[kind] = pop_batch(&cache->spares[kind]);
        cache->lists.room[kind] = 0;
    } else {
        refill(cache, kind);
    }
    return cache->lists.first[kind] ? sley__record_pop(kind) : NULL;
}

void *sley__record_alloc_slowly(size_t size, unsigned kind, bool is_op)
{
    sley__audit *audit = sley__audit_here();
    if (!audit)
        return allocate(size, kind, is_op);
    void *record = sley__audit_allows_record(audit) ? allocate(size, kind, is_op) : NULL;
    sley__records_bypass_cache();
    if (record && is_op)
        sley__audit_made(audit, record, NULL);
    return record;
}

static void release(void *record, unsigned kind)
{
    if (sley__records_source) {
        sley__records_source->release(record);
        return;
    }
    if (kind == SLEY__RECORD_LARGE) {
        thread_cache *present = present_cache();
        sley__large_free(present ? &present->large : NULL, record);
        return;
    }
    thread_cache *cache = own_cache();
    if (!cache) {
        ((sley__record *)record)->next = NULL;
        sley__host_lock(&global_mutex);
        return_to_slabs(record, kind);
        sley__host_unlock(&global_mutex);
        return;
    }
    cache->pins_slabs |= has_many_slabs(kind);
    if (cache->lists.room[kind] > 0) { /* The cache was bypassed. */
        sley__record_push(record, kind);
        return;
    }
    batch *full = (batch *)cache->lists.first[kind]; /* NULL in a cache that is new. */
    if (full && bytes_in(&cache->spares[kind], kind) < SPARE_BYTES)
        push_batch(&cache->spares[kind], full);
    else if (full)
        give_to_global_cache(full, kind);
    cache->lists.first[kind] = NULL;
    cache->lists.room[kind] = BATCH;
    sley__record_push(record, kind);
}

void sley__record_free_slowly(void *record, unsigned kind)
{
    sley__audit *audit = sley__audit_here();
    if (audit)
        sley__audit_freed(audit, record);
    release(record, kind);
    if (audit)
        sley__records_bypass_cache();
}

bool sley__records_surplus(void)
{
    const thread_cache *cache = present_cache();
    if (!cache)
        return surplus_count() != 0;
    return cache->pins_slabs || surplus_count() != cache->surpluses_trimmed;
}

void sley__records_trim(void)
{
    thread_cache *cache = own_cache();
    if (cache)
        empty_thread_cache(cache);
    sley__host_lock(&global_mutex);
    for (unsigned kind = 0; kind < SLEY__RECORD_KINDS; kind++)
        return_batches(&global_caches[kind].batches, kind);
    if (cache)
        cache->surpluses_trimmed = surplus_count();
    sley__host_unlock(&global_mutex);
    if (sley__audit_here())
        sley__records_bypass_cache();
}
