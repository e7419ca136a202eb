/* The allocator of ops and other small objects, which it calls records. Each thread has a cache of
 * free ones, and any thread may free what another allocated. */
#ifndef SLEY_MEMORY_RECORD_H
#define SLEY_MEMORY_RECORD_H

#include "platform/host/thread_state.h"

#include <stdbool.h>
#include <stdint.h>

enum { SLEY__RECORD_STEP = 32, SLEY__RECORD_SIZES = 24 };

/* A record's kind is its size in steps, less one, or else one of these. Tasks and futures are made
 * and freed in waves, between which other ops come and go. In lists of their own they stay in the
 * order of their addresses, which lets the processor prefetch them. */
enum {
    SLEY__RECORD_TASK = SLEY__RECORD_SIZES,
    SLEY__RECORD_FUTURE,
    SLEY__RECORD_KINDS,
    SLEY__RECORD_LARGE = SLEY__RECORD_KINDS, /* It comes from large.h. */
};

enum { SLEY__RECORD_TASK_SIZE = 96 }; /* And that of a future. */

typedef struct sley__record {
    struct sley__record *next;
} sley__record;

/* A thread's free records. Allocating from an empty list, or freeing to one without room, takes the
 * slow path. So does all of SLEY__RECORD_LARGE, whose entries stay zero. */
typedef struct sley__record_cache {
    sley__record *first[SLEY__RECORD_KINDS + 1];
    size_t room[SLEY__RECORD_KINDS + 1];
} sley__record_cache;

/* Stands in, empty and without room, until a thread has a cache of its own. Nothing writes to it.
 */
extern sley__record_cache sley__no_record_cache;

/* Replaces the allocator, for SLEY_DEBUG and memory checkers. Every call then takes the slow path.
 */
typedef struct sley__record_source {
    void *(*allocate)(size_t size, bool is_op);
    void (*release)(void *record);
} sley__record_source;

/* Set, if at all, before the first record is allocated. */
extern const sley__record_source *sley__records_source;

SLEY__COLD void *sley__record_alloc_slowly(size_t size, unsigned kind, bool is_op);
SLEY__COLD void sley__record_free_slowly(void *record, unsigned kind);

/* Sends the calling thread's next call down the slow path. An audited thread then stays on it. */
static inline void sley__records_bypass_cache(void) { sley__tls.records = &sley__no_record_cache; }

/* Tells whether a burst has left memory idle since this thread last trimmed. Every thread must
 * trim then, because the few records in its cache may be all that keeps many slabs mapped. */
bool sley__records_surplus(void);

/* Gives the global cache's idle records, and this thread's, back to the system. */
void sley__records_trim(void);

SLEY__INLINE unsigned sley__record_kind(size_t size)
{
    size_t kind = (size - 1) / SLEY__RECORD_STEP;
    return kind < SLEY__RECORD_SIZES ? (unsigned)kind : SLEY__RECORD_LARGE;
}

SLEY__INLINE void *sley__record_pop(unsigned kind)
{
    sley__record_cache *cache = sley__tls.records;
    sley__record *record = cache->first[kind];
    sley__record *next = cache->first[kind] = record->next;
    cache->room[kind]++;
    __builtin_prefetch(next);
    return record;
}

SLEY__INLINE void sley__record_push(sley__record *record, unsigned kind)
{
    sley__record_cache *cache = sley__tls.records;
    record->next = cache->first[kind];
    cache->first[kind] = record;
    cache->room[kind]--;
}

SLEY__INLINE void *sley__record_alloc_as(size_t size, unsigned kind, bool is_op)
{
    if (sley__unlikely(!sley__tls.records->first[kind]))
        return sley__record_alloc_slowly(size, kind, is_op);
    return sley__record_pop(kind);
}

/* Not zeroed. NULL if there is no memory. */
SLEY__INLINE void *sley__record_alloc(size_t size)
{
    return sley__record_alloc_as(size, sley__record_kind(size), false);
}

SLEY__INLINE void sley__record_free_kind(void *record, unsigned kind)
{
    if (sley__likely(sley__tls.records->room[kind] != 0))
        sley__record_push(record, kind);
    else
        sley__record_free_slowly(record, kind);
}

/* These two use the thread's cache alone, and so make no call. They give NULL or false instead. */
SLEY__INLINE void *sley__record_try_alloc(size_t size)
{
    unsigned kind = sley__record_kind(size);
    return sley__likely(sley__tls.records->first[kind]) ? sley__record_pop(kind) : NULL;
}

SLEY__INLINE bool sley__record_try_free(void *record, size_t size)
{
    unsigned kind = sley__record_kind(size);
    if (sley__unlikely(sley__tls.records->room[kind] == 0))
        return false;
    sley__record_push(record, kind);
    return true;
}

SLEY__INLINE void sley__record_free(void *record, size_t size)
{
    sley__record_free_kind(record, sley__record_kind(size));
}

#endif
