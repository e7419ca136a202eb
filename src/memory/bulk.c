/* Memory for large buffers, kept for reuse while there is a use for it. */
#include "memory/bulk.h"

#include "memory/record.h"
#include "platform/host/fork.h"
#include "platform/host/mutex.h"
#include "platform/host/pages.h"

#include <stdatomic.h>

/* Bulk memory comes in powers of two, up to 32 MiB. malloc gives back whatever is larger. */
enum { BULK_KINDS = 9 };
/* The most that is kept idle, since no trim comes while every thread is away from its loop. */
enum { IDLE_BULK_BYTES = 64 << 20 };

static sley__host_mutex mutex;
/* Those that have been freed since the last trim, and those that were idle at it and still are. */
static sley__record *recent[BULK_KINDS], *unused[BULK_KINDS];
static atomic_size_t idle_bulk_bytes; /* Without the mutex, only a hint. */
static sley_ns trimmed_at;

static void lock(void) { sley__host_lock(&mutex); }
static void unlock(void) { sley__host_unlock(&mutex); }

SLEY__AT_FORK(lock, unlock, unlock)

static size_t size_of(unsigned kind) { return (size_t)SLEY__BULK_LEAST << kind; }

/* BULK_KINDS for what is an ordinary record. */
static unsigned kind_of(size_t size)
{
    unsigned kind = sley__records_source ? BULK_KINDS : 0;
    while (kind < BULK_KINDS && size_of(kind) < size)
        kind++;
    return kind;
}

void *sley__bulk_alloc(size_t size)
{
    unsigned kind = kind_of(size);
    if (kind == BULK_KINDS)
        return sley__record_alloc(size);
    lock();
    sley__record **list = recent[kind] ? &recent[kind] : &unused[kind], *idle = *list;
    if (idle) {
        *list = idle->next;
        idle_bulk_bytes -= size_of(kind);
    }
    unlock();
    return idle ? idle : sley__pages_map(size_of(kind));
}

void sley__bulk_free(void *memory, size_t size)
{
    unsigned kind = kind_of(size);
    if (kind == BULK_KINDS) {
        sley__record_free(memory, size);
        return;
    }
    sley__record *idle = memory;
    lock();
    bool kept = idle_bulk_bytes + size_of(kind) <= IDLE_BULK_BYTES;
    if (kept) {
        idle->next = recent[kind];
        recent[kind] = idle;
        idle_bulk_bytes += size_of(kind);
    }
    unlock();
    if (!kept)
        sley__pages_unmap(memory, size_of(kind));
}

bool sley__bulk_any_idle(void)
{
    return atomic_load_explicit(&idle_bulk_bytes, memory_order_relaxed) != 0;
}

/* Under the mutex. */
static void unmap_unused(void)
{
    for (unsigned kind = 0; kind < BULK_KINDS; kind++) {
        for (sley__record *idle; (idle = unused[kind]);) {
            unused[kind] = idle->next;
            sley__pages_unmap(idle, size_of(kind));
            idle_bulk_bytes -= size_of(kind);
        }
        unused[kind] = recent[kind];
        recent[kind] = NULL;
    }
}

void sley__bulk_trim_unused(sley_ns now, sley_ns period)
{
    lock();
    if (now - trimmed_at >= period) {
        trimmed_at = now;
        unmap_unused();
    }
    unlock();
}

void sley__bulk_trim(void)
{
    lock();
    while (idle_bulk_bytes != 0)
        unmap_unused();
    unlock();
}
