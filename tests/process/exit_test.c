/* What exit() does about the output and the listeners of other threads. */
#include "support/net.h"
#include "support/streams.h"
#include "support/workers.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXIT_PATIENCE SLEY_S(1)

/* ThreadSanitizer would otherwise wait a second in each exit. */
__attribute__((visibility("default"))) const char *__tsan_default_options(void)
{
    return "atexit_sleep_ms=0";
}

static void must_not_run(void *arg)
{
    (void)arg;
    _exit(3);
}

static sley_stream *stream;
static sley_pool *pool;
static atomic_int ready;

static ssize_t connect_and_stall(void *address)
{
    check_equal(sley_await(sley_connect(&stream, address, NULL)), 0);
    limit_kernel_buffers(sley_stream_fd(stream));
    printf("%zu\n", write_until_stalled(stream));
    (void)fflush(stdout);
    return 0;
}

static void stall_on_a_worker(const char *address)
{
    pool = pool_of(1);
    sley_await(sley_on(sley_pool_executor(pool), sley_task(connect_and_stall, (void *)address)));
}

static int exit_beside_a_stopped_pool(const char *address)
{
    stall_on_a_worker(address);
    sley_pool_stop(pool);
    check_equal(sley_await(sley_pool_join(pool)), 0);
    check_equal(sley_post(sley_pool_executor(pool), must_not_run, NULL), 0);
    return 0;
}

static void never_handled(ssize_t result, void *arg)
{
    (void)result;
    must_not_run(arg);
}

static ssize_t exit_now(void *arg)
{
    (void)arg;
    exit(0);
}

static ssize_t have_a_worker_exit(void *arg)
{
    check_equal(sley_await(sley_yield()), 0);
    return sley_await(sley_on(sley_pool_executor(pool), sley_task(exit_now, arg)));
}

/* The flush ends during the exit, and its handler must not run. */
static int exit_on_a_worker_while_main_waits(const char *address)
{
    pool = pool_of(1);
    connect_and_stall((void *)address);
    check_equal(sley_start(sley_then(sley_flush(stream), never_handled, NULL)), 0);
    run_in_task(sley_task(have_a_worker_exit, NULL));
    return 1;
}

static ssize_t yield_for_ever(void *arg)
{
    (void)arg;
    while (sley_await(sley_yield()) == 0)
        count_up(&ready);
    return 0;
}

static int exit_beside_a_busy_worker(const char *address)
{
    stall_on_a_worker(address);
    check_equal(sley_start_on(sley_pool_executor(pool), sley_task(yield_for_ever, NULL)), 0);
    block_until(&ready, 1);
    return 0;
}

static void assert_exit_delivers(child_fn *fn, sley_ns peers_delay)
{
    struct port port = listening_port(LOOPBACK4);
    struct child child;
    child_start(&child, fn, port.address);
    raw_wait(port.fd, POLLIN);
    int peer = raw_accept(port.fd);
    raw_wait(child.output_fd, POLLIN);
    block_for(peers_delay);
    struct drain drain;
    drain_start(&drain, peer);
    child_wait(&child);
    if (!check_equal(child.exit_code, 0))
        print_error("%s", child.output);
    assert_drained(&drain, strtoul(child.output, NULL, 10), 0);
    close(peer);
    close(port.fd);
}

static void exit_sends_the_output_of_a_stopped_pool_and_runs_none_of_its_callbacks(void **state)
{
    (void)state;
    assert_exit_delivers(exit_beside_a_stopped_pool, SLEY_MS(100));
}

static void exit_on_a_worker_sends_the_main_threads_output_and_runs_no_handler(void **state)
{
    (void)state;
    assert_exit_delivers(exit_on_a_worker_while_main_waits, SLEY_MS(300));
}

static void exit_waits_for_a_busy_worker_whose_peer_is_slow(void **state)
{
    (void)state;
    assert_exit_delivers(exit_beside_a_busy_worker, EXIT_PATIENCE + SLEY_MS(200));
}

static struct server server;

static ssize_t begin_accepting(void *arg)
{
    (void)arg;
    server = server_open(LOOPBACK4, NULL);
    check_equal(sley_start(sley_accept(server.listener, &stream)), 0);
    let_input_arrive();
    printf("%s\n", server.address);
    (void)fflush(stdout);
    count_up(&ready);
    return 0;
}

static void never_return(void *arg)
{
    (void)arg;
    count_up(&ready);
    block_for(AGES);
}

static void assert_port_is_free_after(child_fn *fn, struct child *child)
{
    run_in_child(child, fn, NULL);
    char address[SLEY_ADDR_TEXT] = "";
    (void)sscanf(child->output, "%127s", address);
    sley_listener *successor;
    assert_int_equal(sley_listen(&successor, address, NULL), 0);
    sley_listener_close(successor);
    assert_int_equal(child->exit_code, 0);
}

static int exit_beside_an_accepting_worker(const char *arg)
{
    (void)arg;
    pool = pool_of(1);
    check_equal(sley_start_on(sley_pool_executor(pool), sley_task(begin_accepting, NULL)), 0);
    block_until(&ready, 1);
    return 0;
}

static void exit_frees_the_port_of_a_worker(void **state)
{
    (void)state;
    for (int restart = 0; restart < 5; restart++) {
        struct child child;
        assert_port_is_free_after(exit_beside_an_accepting_worker, &child);
        assert_null(strstr(child.output, "waited"));
    }
}

static int exit_beside_a_stuck_worker(const char *arg)
{
    exit_beside_an_accepting_worker(arg);
    check_equal(sley_post(sley_pool_executor(pool), never_return, NULL), 0);
    block_until(&ready, 2);
    return 0;
}

static void stuck_worker_delays_exit_by_a_second_and_keeps_no_port(void **state)
{
    (void)state;
    struct child child;
    sley_ns start = steady_now();
    assert_port_is_free_after(exit_beside_a_stuck_worker, &child);
    assert_elapsed(start, EXIT_PATIENCE);
    assert_non_null(strstr(child.output, "exit waited 1 s"));
}

static void *accept_and_go_away(void *arg)
{
    begin_accepting(arg);
    never_return(arg);
    return NULL;
}

static int exit_beside_an_absent_thread(const char *arg)
{
    (void)arg;
    check_equal(pthread_detach(thread_start(accept_and_go_away, NULL)), 0);
    block_until(&ready, 2);
    return 0;
}

static void thread_that_is_away_from_its_loop_is_not_waited_for_and_keeps_no_port(void **state)
{
    (void)state;
    for (int restart = 0; restart < 5; restart++) {
        struct child child;
        assert_port_is_free_after(exit_beside_an_absent_thread, &child);
        assert_null(strstr(child.output, "waited"));
    }
}

/* `steps` has a letter for each thing that the thread does to its stream. */
static void *write_and_go_away(void *steps)
{
    static char block[KIB(32)];
    server = server_open(LOOPBACK4, NULL);
    check_equal(sley_await(sley_connect(&stream, server.address, NULL)), 0);
    for (const char *step = steps; *step; step++) {
        if (*step == 'w')
            check_equal(sley_try_write(stream, "x", 1), 1);
        while (*step == 'b' && sley_try_write(stream, block, sizeof block) > 0)
            continue;
        if (*step == 'p')
            check(sley_poll() >= 0);
        if (*step == 'r')
            sley_stream_reset(stream);
        if (*step == 'c')
            sley_stream_close(stream);
    }
    never_return(NULL);
    return NULL;
}

static int exit_beside_an_absent_writer(const char *steps)
{
    check_equal(pthread_detach(thread_start(write_and_go_away, (void *)steps)), 0);
    block_until(&ready, 1);
    return 0;
}

static void exit_logs_a_thread_that_is_away_only_if_it_has_unsent_output(void **state)
{
    (void)state;
    /* Write a byte, block by filling the socket, poll, reset, close. */
    const struct {
        const char *steps;
        bool is_lost;
    } cases[] = {{"", false}, {"w", true},  {"wp", false}, {"wc", false},
                 {"b", true}, {"bc", true}, {"br", false}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct child child;
        run_in_child(&child, exit_beside_an_absent_writer, cases[i].steps);
        assert_int_equal(child.exit_code, 0);
        assert_int_equal(strstr(child.output, "away from its loop") != NULL, cases[i].is_lost);
    }
}

RUN_TESTS(cmocka_unit_test(exit_sends_the_output_of_a_stopped_pool_and_runs_none_of_its_callbacks),
          cmocka_unit_test(exit_on_a_worker_sends_the_main_threads_output_and_runs_no_handler),
          cmocka_unit_test(exit_waits_for_a_busy_worker_whose_peer_is_slow),
          cmocka_unit_test(exit_frees_the_port_of_a_worker),
          cmocka_unit_test(stuck_worker_delays_exit_by_a_second_and_keeps_no_port),
          cmocka_unit_test(thread_that_is_away_from_its_loop_is_not_waited_for_and_keeps_no_port),
          cmocka_unit_test(exit_logs_a_thread_that_is_away_only_if_it_has_unsent_output))
