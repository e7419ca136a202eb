/* sley_serve: a task for each connection, its limits, and how it ends. */
#include "support/net.h"
#include "support/streams.h"
#include "support/workers.h"

#include <errno.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static sley_future *serve(struct server *server, sley_serve_fn *fn, void *arg,
                          sley_serve_options options)
{
    return sley_spawn(sley_serve(server->listener, fn, arg, &options));
}

static sley_future *serve_echo(struct server *server, sley_serve_options options)
{
    return serve(server, echo_until_end, NULL, options);
}

static void assert_stops(sley_future *serving)
{
    sley_future_cancel(serving);
    assert_int_equal(join_and_release(serving), -ECANCELED);
}

static void assert_still_serving(sley_future *serving)
{
    ssize_t result;
    let_input_arrive();
    assert_false(sley_future_done(serving, &result));
}

/* An echo may come in pieces, and each needs the loop to run. */
static void assert_hears(int client, const char *text)
{
    for (; *text; text++) {
        run_until(raw_ready(client, POLLIN));
        assert_true(raw_receives(client, (char[]){*text, '\0'}));
    }
}

static void assert_echoes(int client)
{
    raw_send(client, "echo");
    assert_hears(client, "echo");
}

static int served_client(struct server *server)
{
    int client = raw_connect(server->address);
    assert_echoes(client);
    return client;
}

/* A client that has spoken and has had no answer. */
static int waiting_client(struct server *server)
{
    int client = raw_connect(server->address);
    raw_send(client, "waiting");
    assert_int_equal(sley_await(sley_sleep(SLEY_MS(20))), 0);
    assert_false(raw_ready(client, POLLIN));
    return client;
}

static void assert_ends_with(int client, ssize_t end)
{
    run_until(raw_ready(client, POLLIN));
    assert_int_equal(raw_end(client), end);
    close(client);
}

/* ---- Connections ---- */

static void connections_are_served_side_by_side_and_closed_at_their_end(void **state)
{
    struct server *server = *state;
    sley_future *serving = sley_spawn(sley_serve(server->listener, echo_until_end, NULL, NULL));
    int clients[100];
    for (size_t i = 0; i < COUNT_OF(clients); i++)
        clients[i] = raw_connect(server->address);
    for (size_t i = COUNT_OF(clients); i-- > 0;) {
        assert_echoes(clients[i]);
        assert_int_equal(shutdown(clients[i], SHUT_WR), 0);
        assert_ends_with(clients[i], 0);
    }
    assert_stops(serving);
}

static ssize_t leave_the_answer_to_a_child(sley_stream *s, void *event)
{
    return sley_start(
        sley_sequence(write_text(s, "soon"), sley_event_wait(event), write_text(s, "now")));
}

static void connection_stays_open_for_what_its_handler_started(void **state)
{
    sley_event go = {0};
    sley_future *serving = serve(*state, leave_the_answer_to_a_child, &go, (sley_serve_options){0});
    int client = raw_connect(((struct server *)*state)->address);
    assert_hears(client, "soon");
    let_input_arrive();
    assert_false(raw_ready(client, POLLIN));
    sley_event_set(&go, 0);
    assert_hears(client, "now");
    assert_ends_with(client, 0);
    assert_stops(serving);
}

static ssize_t echo_until_told_to_quit(sley_stream *s, void *arg)
{
    (void)arg;
    char buf[16];
    ssize_t n;
    while ((n = sley_await(sley_read(s, buf, sizeof buf))) > 0) {
        if (buf[0] == 'q')
            sley_scope_cancel(0);
        else if (buf[0] == 'f')
            return -EPROTO;
        else
            check_equal(sley_await(sley_write(s, buf, (size_t)n)), n);
    }
    return 0;
}

static void connection_that_fails_or_cancels_its_scope_disturbs_no_other(void **state)
{
    struct server *server = *state;
    sley_future *serving = serve(server, echo_until_told_to_quit, NULL, (sley_serve_options){0});
    int bystander = served_client(server);
    int quitter = served_client(server);
    int failure = served_client(server);
    raw_send(quitter, "quit");
    assert_ends_with(quitter, 0);
    raw_send(failure, "fail");
    assert_ends_with(failure, -ECONNRESET);
    raw_reset(served_client(server));
    assert_echoes(bystander);
    close(bystander);
    assert_stops(serving);
}

struct doomed_reply {
    bool large;
    size_t written;
};

static ssize_t write_and_fail(sley_stream *s, void *arg)
{
    struct doomed_reply *reply = arg;
    limit_kernel_buffers(sley_stream_fd(s));
    reply->written = reply->large ? write_until_stalled(s)
                                  : (size_t)sley_await(sley_write(s, pattern_at(0), 10));
    return -EIO;
}

static void assert_failure_sends_everything_and_then_resets(struct server *server, bool large)
{
    struct doomed_reply reply = {.large = large};
    sley_future *serving = serve(server, write_and_fail, &reply, (sley_serve_options){0});
    int client = raw_connect(server->address);
    raw_send(client, "never read");
    run_until(reply.written > 0);
    let_input_arrive();
    struct drain drain;
    drain_start(&drain, client);
    sley_future_cancel(serving);
    check_equal(join_and_release(serving), -ECANCELED);
    check(sley_run() >= 0);
    assert_drained(&drain, reply.written, -ECONNRESET);
    close(client);
}

static void failed_handler_has_its_reply_sent_before_the_reset(void **state)
{
    assert_failure_sends_everything_and_then_resets(*state, false);
}

static void failed_handler_has_its_reply_sent_to_a_slow_reader_before_the_reset(void **state)
{
    assert_failure_sends_everything_and_then_resets(*state, true);
}

static ssize_t close_and_fail(sley_stream *s, void *arg)
{
    (void)arg;
    check_equal(sley_await(write_text(s, "closed")), 6);
    sley_stream_close(s);
    check_equal(sley_await(sley_sleep(SLEY_MS(1))), 0);
    trace("ended");
    return -EIO;
}

static void handler_may_close_its_own_stream(void **state)
{
    struct server *server = *state;
    sley_future *serving = serve(server, close_and_fail, NULL, (sley_serve_options){.grace = AGES});
    int client = raw_connect(server->address);
    assert_hears(client, "closed");
    assert_ends_with(client, 0);
    assert_stops(serving);
    assert_trace("ended");
}

static void serve_without_a_handler_is_refused(void **state)
{
    struct server *server = *state;
    assert_int_equal(sley_await(sley_serve(server->listener, NULL, NULL, NULL)), -EINVAL);
}

/* ---- Limits ---- */

static void accepting_pauses_at_max_connections(void **state)
{
    struct server *server = *state;
    sley_future *serving = serve_echo(server, (sley_serve_options){.max_connections = 2});
    int first = served_client(server);
    int second = served_client(server);
    int third = waiting_client(server);
    int fourth = waiting_client(server);
    assert_loop_idles();

    close(first);
    assert_hears(third, "waiting");
    assert_echoes(second);
    assert_false(raw_ready(fourth, POLLIN));
    raw_reset(second);
    assert_hears(fourth, "waiting");
    assert_stops(serving);
    close(third);
    close(fourth);
}

static void without_descriptors_it_logs_once_keeps_serving_and_tries_again(void **state)
{
    struct server *server = *state;
    sley_future *serving = serve_echo(server, (sley_serve_options){0});
    int early = served_client(server);
    int late = raw_connect(server->address);
    descriptors_use_up();
    raw_send(late, "late");
    assert_loop_idles();
    assert_echoes(early);
    assert_false(raw_ready(late, POLLIN));
    assert_logged_once("");

    descriptors_restore();
    sley_ns start = steady_now();
    assert_hears(late, "late");
    assert_prompt(start);
    assert_stops(serving);
    close(early);
    close(late);
}

enum { CROWD = 40, CROWD_STACK = 64 << 20 };

struct crowd {
    atomic_int begun, logged;
    sley_event leave;
};

static ssize_t greet_when_told(sley_stream *s, void *arg)
{
    struct crowd *crowd = arg;
    crowd->begun++;
    check_equal(sley_await(sley_event_wait(&crowd->leave)), 0);
    return sley_await(write_text(s, "hello"));
}

static void count_shortage_line(const char *line, void *crowd)
{
    check(strstr(line, "cannot accept connections"));
    ((struct crowd *)crowd)->logged++;
}

static void *work_with_large_stacks(void *pool)
{
    check_equal(sley_loop_open(&(sley_loop_options){.stack_size = CROWD_STACK}), 0);
    return attach_to(pool);
}

/* The address space has room for a few of the large stacks, and for anything else. */
static int serve_a_crowd_with_few_stacks(const char *on_a_pool)
{
    struct crowd crowd = {0};
    sley_pool *pool = NULL;
    pthread_t worker = pthread_self();
    check_equal(sley_loop_open(&(sley_loop_options){.stack_size = CROWD_STACK}), 0);
    if (*on_a_pool && check_equal(sley_pool_create(&pool, 0), 0)) {
        worker = thread_start(work_with_large_stacks, pool);
        check_equal(sley_await(sley_on(sley_pool_executor(pool), sley_yield())), 0);
    }
    struct server server = server_open(LOOPBACK4, NULL);
    int clients[CROWD];
    for (int i = 0; i < CROWD; i++)
        clients[i] = raw_connect(server.address);
    rlim_t room = address_space_bytes() + (rlim_t)CROWD_STACK * 11 / 2;
    check_equal(setrlimit(RLIMIT_AS, &(struct rlimit){room, room}), 0);
    sley_log_set_hook(count_shortage_line, &crowd);
    sley_future *serving = serve(&server, greet_when_told, &crowd,
                                 (sley_serve_options){.executor = sley_pool_executor(pool)});
    run_until(crowd.logged > 0);
    check_equal(sley_await(sley_sleep(SLEY_MS(150))), 0); /* Past a retry. */
    check(crowd.begun < CROWD);
    for (int i = 0; i < CROWD; i++)
        check(!raw_ready(clients[i], POLLIN));

    sley_event_set(&crowd.leave, 0);
    for (int i = 0; i < CROWD; i++) {
        run_until(raw_ready(clients[i], POLLIN));
        check(raw_receives(clients[i], "hello"));
        close(clients[i]);
    }
    check_equal(crowd.logged, 1);
    check_equal(sley_future_stop(serving), -ECANCELED);
    sley_future_release(serving);
    server_close(&server);
    sley_pool_destroy(pool);
    if (pool)
        thread_join(worker);
    return sley_loop_close();
}

static void without_stacks_clients_wait_and_it_logs_once(void **state)
{
    (void)state;
    if (UNDER_SANITIZER)
        skip_because("a sanitizer needs address space without bound");
    skip_if_emulated("ignores a limit on address space");
    assert_child_succeeds(serve_a_crowd_with_few_stacks, "");
    assert_child_succeeds(serve_a_crowd_with_few_stacks, "on a pool");
}

/* ---- Ending ---- */

static ssize_t echo_and_clean_up_slowly(sley_stream *s, void *arg)
{
    ssize_t result = echo_until_end(s, arg);
    check_equal(sley_await(sley_shield(SLEY_FOREVER, sley_sleep(SLEY_MS(5)))), 0);
    trace(result == -ECANCELED ? "cancelled" : "ended");
    return 0;
}

static void cancelling_ends_the_connections_first_and_leaves_the_listener_open(void **state)
{
    struct server *server = *state;
    sley_future *serving = serve(server, echo_and_clean_up_slowly, NULL, (sley_serve_options){0});
    int first = served_client(server);
    int second = served_client(server);
    assert_stops(serving);
    assert_trace("cancelled cancelled");
    assert_ends_with(first, 0);
    assert_ends_with(second, 0);

    int next = waiting_client(server);
    serving = serve_echo(server, (sley_serve_options){0});
    assert_hears(next, "waiting");
    assert_stops(serving);
    close(next);
}

static void grace_lets_open_connections_finish_and_admits_no_more(void **state)
{
    struct server *server = *state;
    sley_future *serving =
        serve(server, echo_and_clean_up_slowly, NULL, (sley_serve_options){.grace = AGES});
    int open = served_client(server);
    sley_future_cancel(serving);
    assert_still_serving(serving);
    int late = waiting_client(server);
    assert_echoes(open);
    close(open);
    assert_int_equal(join_and_release(serving), -ECANCELED);
    assert_trace("ended");
    close(late);
}

static void connections_are_cancelled_when_the_grace_is_over(void **state)
{
    struct server *server = *state;
    sley_future *serving =
        serve(server, echo_and_clean_up_slowly, NULL, (sley_serve_options){.grace = SLEY_MS(50)});
    int client = served_client(server);
    /* The grace counts from the cancel, not from the accept. */
    assert_int_equal(sley_await(sley_sleep(SLEY_MS(60))), 0);
    sley_ns start = steady_now();
    assert_stops(serving);
    assert_elapsed(start, SLEY_MS(50));
    assert_trace("cancelled");
    close(client);
}

struct stalled_reply {
    sley_event stalled;
    bool waits; /* To be cancelled. Otherwise its connection is closed at once. */
};

static ssize_t reply_until_stalled(sley_stream *s, void *arg)
{
    struct stalled_reply *reply = arg;
    limit_kernel_buffers(sley_stream_fd(s));
    write_until_stalled(s);
    sley_event_set(&reply->stalled, 0);
    return reply->waits ? sley_await(sley_sleep(AGES)) : 0;
}

/* Serves a client that reads nothing, on a pool, and gives the time from the cancel until the pool
 * has no work left. */
static sley_ns time_to_stop(struct server *server, sley_serve_options options, bool waits)
{
    sley_pool *pool;
    struct stalled_reply reply = {.waits = waits};
    assert_int_equal(sley_pool_create(&pool, 2), 0);
    options.executor = sley_pool_executor(pool);
    sley_future *serving = serve(server, reply_until_stalled, &reply, options);
    int client = raw_connect(server->address);
    limit_kernel_buffers(client);
    assert_int_equal(sley_await(sley_event_wait(&reply.stalled)), 0);
    sley_ns start = steady_now();
    assert_stops(serving);
    sley_pool_destroy(pool);
    close(client);
    return steady_now() - start;
}

static void grace_bounds_the_lingering_of_connections_closed_before_or_at_its_end(void **state)
{
    sley_serve_options options = {.grace = SLEY_MS(150)};
    for (int waits = 0; waits < 2; waits++) {
        assert_in_range(time_to_stop(*state, options, waits), options.grace, options.grace + SLACK);
        assert_logged_once("grace is over");
    }
}

static void linger_option_bounds_the_close_of_each_connection(void **state)
{
    struct server *server = *state;
    sley_serve_options options = {.linger = SLEY_MS(50)};
    assert_in_range(time_to_stop(server, options, true), options.linger, options.linger + SLACK);
    assert_logged_once("too slow");
    options.linger = -1;
    assert_int_equal(join_and_release(serve_echo(server, options)), -EINVAL);
}

static void grace_is_not_sat_out_with_no_connection(void **state)
{
    sley_future *serving = serve_echo(*state, (sley_serve_options){.grace = AGES});
    assert_still_serving(serving);
    assert_stops(serving);
}

static void assert_close_ends_serving_after_its_connection(struct server *server, size_t limit)
{
    sley_future *serving = serve_echo(server, (sley_serve_options){.max_connections = limit});
    int client = served_client(server);
    server_close(server);
    assert_still_serving(serving);
    assert_echoes(client);
    close(client);
    assert_int_equal(join_and_release(serving), 0);
}

static void closing_the_listener_ends_serving_after_the_connections(void **state)
{
    assert_close_ends_serving_after_its_connection(*state, 0);
}

static void listener_may_be_closed_while_accepting_is_paused(void **state)
{
    assert_close_ends_serving_after_its_connection(*state, 1);
}

static ssize_t close_the_listener(sley_stream *s, void *server)
{
    server_close(server);
    return sley_await(write_text(s, "last"));
}

static void handler_may_close_the_listener(void **state)
{
    struct server *server = *state;
    int client = raw_connect(server->address);
    assert_int_equal(sley_await(sley_serve(server->listener, close_the_listener, server, NULL)), 0);
    assert_hears(client, "last");
    assert_ends_with(client, 0);
}

/* ---- Connections on another loop ---- */

struct worker {
    atomic_int started;
    sley_executor *executor;
};

static void *work_until_released(void *arg)
{
    struct worker *worker = arg;
    worker->executor = sley_executor_ref(sley_loop_executor(sley_this_loop()));
    sley_work_begin(worker->executor);
    count_up(&worker->started);
    check(sley_run() >= 0);
    return NULL;
}

static ssize_t echo_on_executor(sley_stream *s, void *executor)
{
    check(sley_running_in(executor));
    return echo_and_clean_up_slowly(s, NULL);
}

static void connections_run_on_the_given_executor(void **state)
{
    struct server *server = *state;
    struct worker worker = {0};
    pthread_t thread = thread_start(work_until_released, &worker);
    block_until(&worker.started, 1);

    sley_future *serving = serve(server, echo_on_executor, worker.executor,
                                 (sley_serve_options){worker.executor, .max_connections = 1});
    int first = served_client(server);
    int second = waiting_client(server);
    close(first);
    assert_hears(second, "waiting");
    assert_stops(serving);
    assert_trace("ended cancelled");
    assert_ends_with(second, 0);

    sley_work_end(worker.executor);
    thread_join(thread);
    sley_executor_unref(worker.executor);
}

enum { WORKERS = 3, SPREAD_CLIENTS = 60 };

struct spread {
    sley_executor *pool;
    atomic_int count, noted;
    const sley_loop *loops[SPREAD_CLIENTS];
};

static ssize_t echo_and_note_loop(sley_stream *s, void *arg)
{
    struct spread *spread = arg;
    check(sley_running_in(spread->pool));
    spread->loops[spread->count++] = sley_this_loop();
    spread->noted++;
    return echo_until_end(s, NULL);
}

static sley_future *serve_on_pool(struct server *server, struct spread *spread, sley_pool *pool)
{
    *spread = (struct spread){.pool = sley_pool_executor(pool)};
    return serve(server, echo_and_note_loop, spread,
                 (sley_serve_options){.executor = spread->pool});
}

/* They all connect before the loop runs again. */
static void connect_together(struct server *server, struct spread *spread, int clients[], int n)
{
    int expected = spread->noted + n;
    for (int i = 0; i < n; i++)
        clients[i] = raw_connect(server->address);
    run_until(spread->noted == expected);
}

static int connections_on(const struct spread *spread, const sley_loop *loop)
{
    int count = 0;
    for (int i = 0; i < spread->noted; i++)
        count += spread->loops[i] == loop;
    return count;
}

static void stop_and_close(sley_future *serving, sley_pool *pool, const int clients[], int n)
{
    assert_stops(serving);
    for (int i = 0; i < n; i++)
        assert_ends_with(clients[i], -ECONNRESET); /* Its handler was cancelled, and failed. */
    pool_finish(pool);
}

static void assert_spread_evenly(struct server *server, int at_a_time)
{
    struct spread spread;
    sley_pool *pool = pool_of(WORKERS);
    sley_future *serving = serve_on_pool(server, &spread, pool);
    int clients[SPREAD_CLIENTS], share = SPREAD_CLIENTS / WORKERS;
    for (int i = 0; i < SPREAD_CLIENTS; i += at_a_time)
        connect_together(server, &spread, clients + i, at_a_time);
    for (int i = 0; i < SPREAD_CLIENTS; i++)
        assert_in_range(connections_on(&spread, spread.loops[i]), share - 2, share + 2);
    stop_and_close(serving, pool, clients, SPREAD_CLIENTS);
}

static void connections_are_spread_over_the_workers_of_a_pool(void **state)
{
    assert_spread_evenly(*state, 1);
}

static void a_burst_is_spread_over_the_workers_of_a_pool(void **state)
{
    assert_spread_evenly(*state, SPREAD_CLIENTS);
}

struct hog {
    const sley_loop *loop;
    atomic_int begun, released;
    sley_future *ops[SPREAD_CLIENTS];
};

static void start_many_ops(void *arg)
{
    struct hog *hog = arg;
    for (int i = 0; i < SPREAD_CLIENTS; i++)
        hog->ops[i] = sley_spawn(never());
    hog->loop = sley_this_loop();
}

static void connections_avoid_the_worker_that_has_the_most_ops(void **state)
{
    struct hog hog = {0};
    struct spread spread;
    sley_pool *pool = pool_of(2);
    sley_future *serving = serve_on_pool(*state, &spread, pool);
    sley_start_on(spread.pool, calls(start_many_ops, &hog));
    /* A reading takes a turn on each worker, so after a few the load is known. */
    for (sley_counters counters = {0}; counters.turns < 20 || counters.queued > 0;)
        assert_int_equal(sley_await(sley_counters_read(spread.pool, &counters)), 0);
    int clients[SPREAD_CLIENTS / 2];
    connect_together(*state, &spread, clients, COUNT_OF(clients));
    assert_int_equal(connections_on(&spread, hog.loop), 0);
    for (int i = 0; i < SPREAD_CLIENTS; i++) {
        sley_future_stop(hog.ops[i]);
        sley_future_release(hog.ops[i]);
    }
    stop_and_close(serving, pool, clients, COUNT_OF(clients));
}

static void block_worker(void *arg)
{
    struct hog *hog = arg;
    hog->begun++;
    block_until(&hog->released, 1);
}

static void a_blocked_worker_holds_back_no_new_connection(void **state)
{
    struct hog hog = {0};
    struct spread spread;
    sley_pool *pool = pool_of(2);
    sley_future *serving = serve_on_pool(*state, &spread, pool);
    assert_int_equal(sley_post(spread.pool, block_worker, &hog), 0);
    run_until(hog.begun);
    int clients[SPREAD_CLIENTS];
    connect_together(*state, &spread, clients, SPREAD_CLIENTS / 2);
    const sley_loop *free_worker = spread.loops[0];
    assert_int_equal(connections_on(&spread, free_worker), SPREAD_CLIENTS / 2);

    hog.released++;
    for (int i = 0; i < 2; i++) /* The second reading comes in a later tick. */
        assert_int_equal(sley_await(sley_counters_read(spread.pool, &(sley_counters){0})), 0);
    connect_together(*state, &spread, clients + SPREAD_CLIENTS / 2, SPREAD_CLIENTS / 2);
    assert_in_range(connections_on(&spread, free_worker), 0, SPREAD_CLIENTS / 2 + 2);
    stop_and_close(serving, pool, clients, SPREAD_CLIENTS);
}

RUN_TESTS(server_test(connections_are_served_side_by_side_and_closed_at_their_end),
          server_test(connection_stays_open_for_what_its_handler_started),
          server_test(connection_that_fails_or_cancels_its_scope_disturbs_no_other),
          server_test(failed_handler_has_its_reply_sent_before_the_reset),
          server_test(failed_handler_has_its_reply_sent_to_a_slow_reader_before_the_reset),
          server_test(handler_may_close_its_own_stream),
          server_test(serve_without_a_handler_is_refused),
          server_test(accepting_pauses_at_max_connections),
          server_test(without_descriptors_it_logs_once_keeps_serving_and_tries_again),
          cmocka_unit_test(without_stacks_clients_wait_and_it_logs_once),
          server_test(cancelling_ends_the_connections_first_and_leaves_the_listener_open),
          server_test(grace_lets_open_connections_finish_and_admits_no_more),
          server_test(connections_are_cancelled_when_the_grace_is_over),
          server_test(grace_bounds_the_lingering_of_connections_closed_before_or_at_its_end),
          server_test(linger_option_bounds_the_close_of_each_connection),
          server_test(grace_is_not_sat_out_with_no_connection),
          server_test(closing_the_listener_ends_serving_after_the_connections),
          server_test(listener_may_be_closed_while_accepting_is_paused),
          server_test(handler_may_close_the_listener),
          server_test(connections_run_on_the_given_executor),
          server_test(connections_are_spread_over_the_workers_of_a_pool),
          server_test(a_burst_is_spread_over_the_workers_of_a_pool),
          server_test(connections_avoid_the_worker_that_has_the_most_ops),
          server_test(a_blocked_worker_holds_back_no_new_connection))
