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

enum { POSTERS = 4, POSTS = 10000 };

struct posting {
    sley_executor *executor;
    int unlocked_total; /* Only the executor protects it. */
    atomic_int finished;
    struct poster {
        struct posting *posting;
        int next;
        struct ticket {
            struct poster *poster;
            int number;
        } tickets[POSTS];
    } posters[POSTERS];
};

static void take_ticket(void *arg)
{
    const struct ticket *ticket = arg;
    struct poster *poster = ticket->poster;
    check_equal(ticket->number, poster->next++);
    poster->posting->unlocked_total++;
    if (poster->next == POSTS)
        count_up(&poster->posting->finished);
}

static void *post_tickets(void *arg)
{
    struct poster *poster = arg;
    for (int i = 0; i < POSTS; i++) {
        poster->tickets[i] = (struct ticket){poster, i};
        check_equal(sley_post(poster->posting->executor, take_ticket, &poster->tickets[i]), 0);
    }
    return NULL;
}

void assert_posts_from_many_threads_run_in_turn(sley_executor *executor)
{
    struct posting *posting = test_calloc(1, sizeof *posting);
    posting->executor = executor;
    pthread_t threads[POSTERS];
    for (size_t i = 0; i < POSTERS; i++) {
        posting->posters[i].posting = posting;
        threads[i] = thread_start(post_tickets, &posting->posters[i]);
    }
    run_until(atomic_load(&posting->finished) == POSTERS);
    for (size_t i = 0; i < POSTERS; i++)
        thread_join(threads[i]);
    assert_int_equal(posting->unlocked_total, POSTERS * POSTS);
    test_free(posting);
}
