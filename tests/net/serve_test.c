/* sley_serve: a task for each connection, its limits, and how it ends. */
#include "support/net.h"
#include "support/streams.h"
#include "support/workers.h"

#include <errno.h>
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

static void assert_hears(int client, const char *text)
{
    run_until(raw_ready(client, POLLIN));
    assert_true(raw_receives(client, text));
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
    pthread_barrier_t started;
    sley_executor *executor;
};

static void *work_until_released(void *arg)
{
    struct worker *worker = arg;
    worker->executor = sley_executor_ref(sley_loop_executor(sley_this_loop()));
    sley_work_begin(worker->executor);
    pthread_barrier_wait(&worker->started);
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
    struct worker worker;
    pthread_barrier_init(&worker.started, NULL, 2);
    pthread_t thread = thread_start(work_until_released, &worker);
    pthread_barrier_wait(&worker.started);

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
    pthread_barrier_destroy(&worker.started);
}

enum { WORKERS = 3, SPREAD_CLIENTS = 60 };

struct spread {
    sley_executor *pool;
    atomic_int count;
    pthread_t threads[SPREAD_CLIENTS];
};

static ssize_t echo_and_note_thread(sley_stream *s, void *arg)
{
    struct spread *spread = arg;
    check(sley_running_in(spread->pool));
    spread->threads[spread->count++] = pthread_self();
    return echo_until_end(s, NULL);
}

/* The clients come one by one, so no worker is ever busy enough to be stolen from. */
static void connections_are_spread_over_the_workers_of_a_pool(void **state)
{
    struct server *server = *state;
    sley_pool *pool = pool_of(WORKERS);
    struct spread spread = {.pool = sley_pool_executor(pool)};
    sley_future *serving =
        serve(server, echo_and_note_thread, &spread, (sley_serve_options){.executor = spread.pool});
    int clients[SPREAD_CLIENTS];
    for (int i = 0; i < SPREAD_CLIENTS; i++) {
        clients[i] = served_client(server);
        block_for(SLEY_MS(1));
    }
    assert_stops(serving);
    for (int i = 0; i < SPREAD_CLIENTS; i++) {
        int sharing = 0;
        for (int k = 0; k < SPREAD_CLIENTS; k++)
            sharing += pthread_equal(spread.threads[i], spread.threads[k]) != 0;
        assert_in_range(sharing, SPREAD_CLIENTS / WORKERS / 4, 2 * SPREAD_CLIENTS / WORKERS);
        assert_ends_with(clients[i], -ECONNRESET); /* Its handler was cancelled, and failed. */
    }
    pool_finish(pool);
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
          server_test(cancelling_ends_the_connections_first_and_leaves_the_listener_open),
          server_test(grace_lets_open_connections_finish_and_admits_no_more),
          server_test(connections_are_cancelled_when_the_grace_is_over),
          server_test(grace_is_not_sat_out_with_no_connection),
          server_test(closing_the_listener_ends_serving_after_the_connections),
          server_test(listener_may_be_closed_while_accepting_is_paused),
          server_test(handler_may_close_the_listener),
          server_test(connections_run_on_the_given_executor),
          server_test(connections_are_spread_over_the_workers_of_a_pool))
