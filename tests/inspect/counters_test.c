/* sley_counters_read. */
#include "support/conformance/conformance.h"
#include "support/steps.h"

#include <errno.h>
#include <stdatomic.h>
#include <unistd.h>

static sley_counters read_from(sley_executor *ex)
{
    sley_counters counters = {0};
    assert_int_equal(sley_await(sley_counters_read(ex, &counters)), 0);
    return counters;
}

static void nothing(void *unused) { (void)unused; }

static void post_five(void *unused)
{
    for (int i = 0; i < 5; i++)
        sley_post(this_executor(), nothing, unused);
}

static ssize_t wait_for_key(void *unused)
{
    (void)unused;
    return sley_await(sley_key_wait(1));
}

static void a_loop_counts_turns_tasks_and_its_queue(void **state)
{
    (void)state;
    sley_counters before = read_from(this_executor());
    for (int i = 0; i < 3; i++)
        sley_start(sley_task(wait_for_key, NULL));
    sley_post(this_executor(), post_five, NULL);
    sley_counters during = read_from(this_executor());
    assert_int_equal(during.loops, 1);
    assert_int_equal(during.tasks, 3);
    assert_int_equal(during.queued, 5);
    sley_key_notify(1, 0);
    sley_counters after = read_from(this_executor());
    assert_int_equal(after.tasks, 0);
    assert_int_equal(after.queued, 0);
    assert_int_equal(after.turns - before.turns, 1 + 5 + 3 + 2); /* Each reading is one. */
}

static void bytes_are_counted_exactly_for_tcp_and_udp(void **state)
{
    (void)state;
    static char out[300000], in[sizeof out];
    sley_listener *listener;
    sley_stream *client, *server;
    sley_udp *udp;
    sley_addr addr;
    char address[SLEY_ADDR_TEXT];
    assert_int_equal(sley_listen(&listener, "127.0.0.1:0", NULL), 0);
    sley_listener_addr(listener, &addr);
    sley_await(sley_all_of(sley_connect(&client, sley_addr_format(&addr, address), NULL),
                           sley_accept(listener, &server)));
    assert_int_equal(sley_udp_open(&udp, "127.0.0.1:0", NULL), 0);
    sley_udp_addr(udp, &addr);

    sley_counters before = read_from(this_executor());
    for (size_t size = 3; size <= sizeof out; size *= 10)
        assert_int_equal(sley_await(sley_all_of(sley_write(client, out, size),
                                                sley_read_exact(server, in, size))),
                         0);
    sley_await(sley_udp_send(udp, out, 100, &addr));
    assert_int_equal(sley_await(sley_udp_recv(udp, in, sizeof in, NULL)), 100);
    sley_counters after = read_from(this_executor());
    assert_int_equal(after.bytes_sent - before.bytes_sent, 333433);
    assert_int_equal(after.bytes_received - before.bytes_received, 333433);
    assert_in_range(after.system_calls - before.system_calls, 8, 1000);
    sley_udp_close(udp);
    sley_stream_close(client);
    sley_stream_close(server);
    sley_listener_close(listener);
}

static void bytes_are_counted_exactly_for_unix_streams(void **state)
{
    (void)state;
    sley_stream *client, *server;
    assert_int_equal(open_unix_pair(&client, &server), 0);
    sley_counters before = read_from(this_executor());
    send_text(client, "plain");
    assert_true(receives(server, "plain"));
    assert_int_equal(sley_stream_expect_fds(server, 1), 0);
    assert_int_equal(sley_await(sley_write_fds(client, "fd", 2, (int[]){STDERR_FILENO}, 1)), 2);
    assert_true(receives(server, "fd"));
    sley_counters after = read_from(this_executor());
    assert_int_equal(after.bytes_sent - before.bytes_sent, 7);
    assert_int_equal(after.bytes_received - before.bytes_received, 7);
    sley_stream_close(client);
    sley_stream_close(server);
}

static void block(void *unused)
{
    (void)unused;
    block_for(SLEY_MS(50));
}

static void a_held_loop_shows_as_busy_and_late_and_a_sleeping_one_does_not(void **state)
{
    (void)state;
    sley_counters before = read_from(this_executor());
    sley_post(this_executor(), block, NULL);
    sley_counters held = read_from(this_executor());
    assert_in_range(held.lag_ns, SLEY_MS(50), SLEY_MS(50) + SLACK);
    assert_true(held.busy_ns - before.busy_ns >= SLEY_MS(50));
    sley_await(sley_sleep(SLEY_MS(200)));
    sley_counters rested = read_from(this_executor());
    assert_true(rested.elapsed_ns - rested.busy_ns > held.elapsed_ns - held.busy_ns);
    assert_true(rested.busy_share > 0 && rested.busy_share < 1);
}

static void time_in_another_main_loop_is_not_busy(void **state)
{
    (void)state;
    assert_true(sley_loop_fd(sley_this_loop()) >= 0);
    sley_counters before = read_from(this_executor());
    block_for(SLEY_MS(50));
    sley_counters after = read_from(this_executor());
    sley_ns idle = after.elapsed_ns - after.busy_ns - (before.elapsed_ns - before.busy_ns);
    assert_true(idle >= SLEY_MS(50));
}

static atomic_bool holding, let_go;

static void hold(void *unused)
{
    (void)unused;
    for (holding = true; !let_go;)
        block_for(SLEY_MS(1));
}

static void a_pool_sums_its_workers(void **state)
{
    (void)state;
    sley_pool *pool;
    assert_int_equal(sley_pool_create(&pool, 2), 0);
    sley_executor *ex = sley_pool_executor(pool);
    for (int i = 0; i < 10; i++)
        sley_start_on(ex, sley_task(wait_for_key, NULL));
    sley_counters counters;
    do
        counters = read_from(ex);
    while (counters.tasks < 10);
    assert_int_equal(counters.loops, 2);
    assert_int_equal(counters.tasks, 10);
    assert_true(counters.turns >= 10);

    sley_post(ex, hold, NULL);
    run_until(holding);
    ssize_t result = sley_await(sley_timeout(SLEY_MS(20), sley_counters_read(ex, &counters)));
    let_go = true;
    sley_pool_destroy(pool);
    assert_int_equal(result, -ETIMEDOUT);
    assert_int_equal(counters.tasks, 10);
}

static void bad_arguments_are_refused(void **state)
{
    (void)state;
    sley_counters counters;
    assert_int_equal(sley_await(sley_counters_read(NULL, &counters)), -EINVAL);
    assert_int_equal(sley_await(sley_counters_read(this_executor(), NULL)), -EINVAL);
    assert_int_equal(log_take("needs the executor of a loop or a pool"), 2);
}

RUN_TESTS(cmocka_unit_test(a_loop_counts_turns_tasks_and_its_queue),
          cmocka_unit_test(bytes_are_counted_exactly_for_tcp_and_udp),
          cmocka_unit_test(bytes_are_counted_exactly_for_unix_streams),
          cmocka_unit_test(a_held_loop_shows_as_busy_and_late_and_a_sleeping_one_does_not),
          cmocka_unit_test(time_in_another_main_loop_is_not_busy),
          cmocka_unit_test(a_pool_sums_its_workers), cmocka_unit_test(bad_arguments_are_refused))
