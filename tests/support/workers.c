/* Pools and strands for tests, and ways to meet on other threads. */
#include "workers.h"

sley_pool *pool_of(int threads)
{
    sley_pool *pool = NULL;
    assert_int_equal(sley_pool_create(&pool, threads), 0);
    return pool;
}

sley_strand *strand_on(sley_executor *inner)
{
    sley_strand *strand = NULL;
    assert_int_equal(sley_strand_create(&strand, inner), 0);
    return strand;
}

void pool_finish(sley_pool *pool)
{
    check_equal(sley_await(sley_pool_join(pool)), 0);
    sley_pool_destroy(pool);
}

void *attach_to(void *pool) { return (void *)sley_pool_attach(pool); }

void count_up(void *counter) { atomic_fetch_add((atomic_int *)counter, 1); }

void block_until(atomic_int *counter, int count)
{
    while (atomic_load(counter) < count)
        block_for(SLEY_US(200));
}
