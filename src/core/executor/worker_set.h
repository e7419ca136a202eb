/* A set of a pool's workers, by their numbers, which any thread may change without a lock. Every
 * access is sequentially consistent. */
#ifndef SLEY_CORE_EXECUTOR_WORKER_SET_H
#define SLEY_CORE_EXECUTOR_WORKER_SET_H

#include "base/compiler.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* A pool's own threads, and as many that attach. */
enum { SLEY__MOST_WORKERS = 8192, SLEY__WORKERS_IN_A_WORD = 64 };

/* Empty when zeroed. */
typedef struct sley__worker_set {
    _Alignas(SLEY__CACHE_LINE) _Atomic uint64_t words[SLEY__MOST_WORKERS / SLEY__WORKERS_IN_A_WORD];
} sley__worker_set;

static inline uint64_t sley__worker_bit(size_t number)
{
    return UINT64_C(1) << number % SLEY__WORKERS_IN_A_WORD;
}

static inline bool sley__worker_set_has(const sley__worker_set *set, size_t number)
{
    return set->words[number / SLEY__WORKERS_IN_A_WORD] & sley__worker_bit(number);
}

static inline void sley__worker_set_add(sley__worker_set *set, size_t number)
{
    set->words[number / SLEY__WORKERS_IN_A_WORD] |= sley__worker_bit(number);
}

/* Tells whether it was a member. Of several threads that remove one member, only one gets true. */
static inline bool sley__worker_set_remove(sley__worker_set *set, size_t number)
{
    uint64_t bit = sley__worker_bit(number);
    return atomic_fetch_and(&set->words[number / SLEY__WORKERS_IN_A_WORD], ~bit) & bit;
}

/* The lowest member from `from` on that is below `end`, or else `end`. */
static inline size_t sley__worker_set_next(const sley__worker_set *set, size_t from, size_t end)
{
    for (; from < end; from = (from | (SLEY__WORKERS_IN_A_WORD - 1)) + 1) {
        uint64_t bits =
            set->words[from / SLEY__WORKERS_IN_A_WORD] >> from % SLEY__WORKERS_IN_A_WORD;
        if (bits) {
            from += (size_t)__builtin_ctzll(bits);
            break;
        }
    }
    return from < end ? from : end;
}

/* Visits the members below `count` once each: from `start` upwards, and then round from 0. */
typedef struct sley__worker_walk {
    const sley__worker_set *set;
    size_t at, end;
    size_t second_end; /* Of the part from 0, until that has begun. */
} sley__worker_walk;

static inline sley__worker_walk sley__worker_walk_from(const sley__worker_set *set, size_t start,
                                                       size_t count)
{
    return (sley__worker_walk){set, start, count, start < count ? start : count};
}

/* False once there are no more. */
static inline bool sley__worker_walk_next(sley__worker_walk *walk, size_t *number)
{
    while ((*number = sley__worker_set_next(walk->set, walk->at, walk->end)) == walk->end) {
        if (walk->second_end == 0)
            return false;
        *walk = (sley__worker_walk){walk->set, 0, walk->second_end, 0};
    }
    walk->at = *number + 1;
    return true;
}

#endif
