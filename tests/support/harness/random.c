/* Seeded random numbers for tests (SplitMix64). */
#include "support/harness.h"
#include "support/harness/parts.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define STEP UINT64_C(0x9e3779b97f4a7c15)

static pthread_once_t seed_once = PTHREAD_ONCE_INIT;
static uint64_t seed;
static atomic_uint_fast64_t draws;

static uint64_t mix(uint64_t x)
{
    x = (x ^ (x >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ (x >> 27)) * UINT64_C(0x94d049bb133111eb);
    return x ^ (x >> 31);
}

static void choose_seed(void)
{
    const char *text = getenv("SLEY_TEST_SEED");
    seed = text ? strtoull(text, NULL, 0) : mix((uint64_t)steady_now()) >> 32;
    (void)fprintf(stderr, "SLEY_TEST_SEED=%" PRIu64 "\n", seed);
}

void random_restart(void) { atomic_store(&draws, 0); }

uint64_t random_next(void)
{
    pthread_once(&seed_once, choose_seed);
    /* Relaxed, so that drawing does not order threads and hide a race from ThreadSanitizer. */
    return mix(seed + STEP * (atomic_fetch_add_explicit(&draws, 1, memory_order_relaxed) + 1));
}

size_t random_below(size_t bound) { return random_next() % bound; }

size_t random_below_from(uint64_t *state, size_t bound)
{
    *state += STEP;
    return mix(*state) % bound;
}

void random_fill(void *buffer, size_t size)
{
    for (size_t done = 0; done < size; done += sizeof(uint64_t)) {
        uint64_t word = random_next();
        memcpy((char *)buffer + done, &word, size - done < sizeof word ? size - done : sizeof word);
    }
}
