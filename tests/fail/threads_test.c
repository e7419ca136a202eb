/* Faults in work that crosses threads: pools, strands, active objects and calls that block. */
#include "sweep.h"

#include <stdatomic.h>

static void count(void *counter) { ++*(atomic_int *)counter; }

static ssize_t seven(void *unused)
{
    (void)unused;
    return 7;
}

static ssize_t start_one_more(void *unused)
{
    (void)unused;
    ok(sley_start(sley_yield()));
    return sley_await(sley_sequence(sley_yield(), sley_task(seven, NULL)));
}

static ssize_t cross_and_wait(void *executor)
{
    if (gives(sley_on(executor, sley_task(start_one_more, NULL)), 7))
        succeeds(sley_scope_wait());
    return 0;
}

/* Gives how many callbacks were accepted. */
static int use_executor(sley_executor *ex, atomic_int *called)
{
    int accepted = ok(sley_post(ex, count, called)) + ok(sley_dispatch(ex, count, called));
    sley_future *future = sley_spawn_on(ex, sley_task(start_one_more, NULL));
    if (ok(sley_start_on(ex, sley_yield())) && gives(sley_join(future), 7) &&
        succeeds(sley_scope(sley_task(cross_and_wait, ex))))
        gives(sley_timeout(SLEY_US(50), sley_on(ex, sley_sleep(AGES))), -ETIMEDOUT);
    sley_future_stop(future);
    check(sley_future_done(future, NULL));
    sley_future_release(future);
    return accepted;
}

static void pools(void)
{
    sley_pool *pool;
    if (!ok(sley_pool_create(&pool, 2)))
        return;
    atomic_int called = 0;
    sley_counters counters;
    int accepted = use_executor(sley_pool_executor(pool), &called);
    if (succeeds(sley_counters_read(sley_pool_executor(pool), &counters)) &&
        succeeds(sley_pool_join(pool)))
        check_equal(called, accepted);
    sley_pool_destroy(pool);
    check_equal(called, accepted);
}

static void attached_pool(void)
{
    sley_pool *pool;
    if (!ok(sley_pool_create(&pool, 0)))
        return;
    atomic_int called = 0;
    int accepted = ok(sley_post(sley_pool_executor(pool), count, &called));
    sley_future *join = sley_spawn(sley_pool_join(pool));
    if (sley_future_done(join, NULL) || ok(sley_pool_attach(pool)))
        gives(sley_join(join), 0);
    sley_future_stop(join);
    sley_future_release(join);
    sley_pool_destroy(pool);
    check_equal(called, accepted);
}

static void strands(void)
{
    sley_pool *pool = NULL;
    sley_strand *inner = NULL, *outer = NULL;
    atomic_int called = 0;
    int accepted = 0;
    if (ok(sley_pool_create(&pool, 1)) &&
        ok(sley_strand_create(&inner, sley_pool_executor(pool))) &&
        ok(sley_strand_create(&outer, sley_strand_executor(inner))))
        accepted = use_executor(sley_strand_executor(outer), &called);
    sley_strand_destroy(outer);
    sley_strand_destroy(inner);
    sley_pool_destroy(pool);
    check_equal(called, accepted);
}

static ssize_t add_one(void *servant, void *unused)
{
    (void)unused;
    return ++*(int *)servant;
}

static bool has_begun(void *servant, void *unused)
{
    (void)unused;
    return *(int *)servant > 0;
}

static void use_active(sley_executor *executor)
{
    int total = 0;
    sley_active *a;
    sley_future *submitted = NULL;
    ssize_t guarded = -1, urgent = -1, last = -1;
    if (!ok(sley_active_create(&a, &total, &(sley_active_options){2, executor, {0}})))
        return;
    sley_call_options later = {.guard = has_begun}, sooner = {.priority = 1};
    if (succeeds(sley_all_ok(sley_into(&guarded, sley_active_call(a, add_one, NULL, &later)),
                             sley_into(&urgent, sley_active_call(a, add_one, NULL, &sooner)))) &&
        ok(sley_active_submit(&submitted, a, add_one, NULL, NULL)))
        gives(sley_join(submitted), 3);
    sley_active_destroy(a);
    if (submitted)
        check(sley_future_done(submitted, &last));
    check_equal(total, (guarded > 0) + (urgent > 0) + (last > 0));
    sley_future_release(submitted);
}

static void active_object(void) { use_active(NULL); }

static void active_object_on_this_loop(void)
{
    if (ok(sley_this_loop() ? 0 : -ENOMEM))
        use_active(sley_loop_executor(sley_this_loop()));
}

static void active_object_on_a_pool(void)
{
    sley_pool *pool;
    if (!ok(sley_pool_create(&pool, 1)))
        return;
    use_active(sley_pool_executor(pool));
    sley_pool_destroy(pool);
}

static void blocking_calls(void)
{
    ssize_t results[3];
    succeeds(sley_all_of(sley_blocking_room(), sley_into(&results[0], sley_blocking(seven, NULL)),
                         sley_into(&results[1], sley_blocking(seven, NULL)),
                         sley_into(&results[2], sley_blocking(seven, NULL))));
    for (size_t i = 0; i < COUNT_OF(results); i++)
        is(results[i], 7);
}

static void channel_between_threads(void)
{
    sley_pool *pool = NULL;
    sley_channel *c = NULL;
    int sent = 5, got[2] = {0};
    if (ok(sley_pool_create(&pool, 1)) && ok(sley_channel_create(&c, sizeof sent, 1)) &&
        succeeds(sley_all_ok(
            sley_channel_recv(c, &got[0]), sley_channel_recv(c, &got[1]),
            sley_on(sley_pool_executor(pool),
                    sley_all_ok(sley_channel_send(c, &sent), sley_channel_send(c, &sent))))))
        check_equal(got[0] + got[1], 10);
    sley_channel_destroy(c);
    sley_pool_destroy(pool);
}

static void on_ready(int fd, int events, void *unused) { (void)fd, (void)events, (void)unused; }

struct belongings {
    sley_stream *first, *second;
    sley_udp *udp;
    sley_watch *watch;
};

static ssize_t bind_belongings(void *arg)
{
    struct belongings *b = arg;
    if (gives(sley_write(b->first, "x", 1), 1) && succeeds(sley_udp_flush(b->udp)))
        ok(sley_watch_create(&b->watch, sley_udp_fd(b->udp), POLLIN, on_ready, NULL));
    return 0;
}

static void closing_from_another_thread(void)
{
    sley_pool *pool = NULL;
    struct belongings b = {0};
    if (ok(sley_pool_create(&pool, 1)) && ok(sley_stream_pair(&b.first, &b.second)) &&
        ok(sley_udp_open(&b.udp, "127.0.0.1:0", NULL)))
        succeeds(sley_on(sley_pool_executor(pool), sley_task(bind_belongings, &b)));
    sley_watch_destroy(b.watch);
    sley_stream_close(b.second);
    sley_stream_close(b.first);
    sley_udp_close(b.udp);
    sley_pool_destroy(pool);
}

SWEEP(SCENARIO(pools), SCENARIO(attached_pool, .shortage = 20), SCENARIO(strands),
      SCENARIO(active_object), SCENARIO(active_object_on_this_loop),
      SCENARIO(active_object_on_a_pool), SCENARIO(blocking_calls),
      SCENARIO(channel_between_threads), SCENARIO(closing_from_another_thread))
