/* sley_serve_ops, and how a server's connections learn that its grace has begun. */
#include "support/net.h"
#include "support/streams.h"
#include "support/workers.h"

static sley_stream *greeted_client(const struct server *server)
{
    sley_stream *client;
    assert_int_equal(sley_await(sley_connect(&client, server->address, NULL)), 0);
    assert_true(receives(client, "hello"));
    return client;
}

static void assert_ends(sley_stream *client, const char *last_words, ssize_t end)
{
    assert_true(!last_words || receives(client, last_words));
    assert_int_equal(read_end(client), end);
    sley_stream_close(client);
}

static void assert_stops(sley_future *serving)
{
    sley_future_cancel(serving);
    assert_int_equal(join_and_release(serving), -ECANCELED);
}

/* ---- Draining ---- */

static sley_op *greet_and_drain(sley_stream *s, void *arg)
{
    (void)arg;
    check(!sley_is_draining());
    return sley_sequence(write_text(s, "hello"), sley_draining(), write_text(s, "bye"));
}

static ssize_t ask_if_draining(void *arg)
{
    (void)arg;
    return sley_is_draining();
}

static ssize_t drain_far_inside(sley_stream *s, void *elsewhere)
{
    check(!sley_is_draining());
    send_text(s, "hello");
    check_equal(sley_await(sley_scope(sley_on(elsewhere, sley_scope_ok(sley_draining())))), 0);
    check(sley_is_draining() && !sley_cancelled());
    check_equal(sley_await(sley_any_of(sley_draining(), sley_sleep(0))), 0);
    check_equal(sley_await(sley_blocking(ask_if_draining, NULL)), 1);
    return sley_await(write_text(s, "bye"));
}

static void idle_connections_on_every_thread_hear_of_the_grace(void **state)
{
    struct server *server = *state;
    sley_pool *pool = pool_of(3), *other = pool_of(1);
    sley_serve_options options = {.executor = sley_pool_executor(pool), .grace = AGES};
    sley_future *serving = sley_spawn(
        sley_serve(server->listener, drain_far_inside, sley_pool_executor(other), &options));
    sley_stream *clients[9];
    for (size_t i = 0; i < COUNT_OF(clients); i++)
        clients[i] = greeted_client(server);
    sley_ns start = steady_now();
    assert_stops(serving);
    assert_prompt(start);
    for (size_t i = 0; i < COUNT_OF(clients); i++)
        assert_ends(clients[i], "bye", 0);
    pool_finish(pool);
    pool_finish(other);
}

static void one_server_drains_and_another_goes_on(void **state)
{
    struct server *first = *state, second = server_open(LOOPBACK4, NULL);
    sley_serve_options options = {.grace = SLEY_FOREVER};
    sley_future *stopping =
        sley_spawn(sley_serve_ops(first->listener, greet_and_drain, NULL, &options));
    sley_future *staying =
        sley_spawn(sley_serve_ops(second.listener, greet_and_drain, NULL, &options));
    sley_stream *leaver = greeted_client(first), *stayer = greeted_client(&second);
    assert_stops(stopping);
    assert_ends(leaver, "bye", 0);
    assert_int_equal(sley_await(sley_timeout(SLEY_MS(10), sley_read(stayer, &(char){0}, 1))),
                     -ETIMEDOUT);
    assert_stops(staying);
    assert_ends(stayer, "bye", 0);
    server_close(&second);
}

static void outside_a_server_nothing_drains(void **state)
{
    (void)state;
    assert_false(sley_is_draining());
    assert_int_equal(park_then_cancel(sley_draining()), -ECANCELED);
}

/* ---- An op for each connection ---- */

static void say_bye(ssize_t result, void *s)
{
    check_equal(result, 0);
    check_equal(sley_start(write_text(s, "bye")), 0);
}

static sley_op *leave_the_rest_to_a_handler(sley_stream *s, void *event)
{
    check_equal(sley_start(sley_then(sley_event_wait(event), say_bye, s)), 0);
    return write_text(s, "hello");
}

static void connection_stays_open_for_its_handlers_and_counts_to_the_limit(void **state)
{
    struct server *server = *state;
    sley_event go = {0};
    sley_future *serving =
        sley_spawn(sley_serve_ops(server->listener, leave_the_rest_to_a_handler, &go,
                                  &(sley_serve_options){.max_connections = 1}));
    sley_stream *first = greeted_client(server), *second;
    assert_int_equal(sley_await(sley_connect(&second, server->address, NULL)), 0);
    assert_int_equal(sley_await(sley_timeout(SLEY_MS(10), sley_read(second, &(char){0}, 1))),
                     -ETIMEDOUT);
    sley_event_set(&go, 0);
    assert_ends(first, "bye", 0);
    assert_ends(second, "hellobye", 0);
    assert_stops(serving);
}

static sley_op *greet_and_ignore_the_grace(sley_stream *s, void *arg)
{
    (void)arg;
    return sley_sequence(write_text(s, "hello"), sley_sleep(AGES));
}

static void op_that_outlasts_the_grace_is_cancelled_and_its_peer_reset(void **state)
{
    struct server *server = *state;
    sley_future *serving =
        sley_spawn(sley_serve_ops(server->listener, greet_and_ignore_the_grace, NULL,
                                  &(sley_serve_options){.grace = SLEY_MS(20)}));
    sley_stream *client = greeted_client(server);
    sley_ns start = steady_now();
    assert_stops(serving);
    assert_elapsed(start, SLEY_MS(20));
    assert_ends(client, NULL, -ECONNRESET);
}

static sley_op *greet_at_the_second_call(sley_stream *s, void *calls)
{
    return ++*(int *)calls == 2 ? write_text(s, "hello") : NULL;
}

static void without_memory_for_its_op_a_client_waits_until_there_is_some_or_a_cancel(void **state)
{
    struct server *server = *state;
    int calls = 0;
    sley_future *serving =
        sley_spawn(sley_serve_ops(server->listener, greet_at_the_second_call, &calls, NULL));
    assert_ends(greeted_client(server), NULL, 0);
    sley_stream *unlucky;
    assert_int_equal(sley_await(sley_connect(&unlucky, server->address, NULL)), 0);
    run_until(calls > 2);
    assert_stops(serving);
    assert_ends(unlucky, NULL, -ECONNRESET);
    assert_logged_once("cannot accept connections");
}

static void bad_arguments_are_refused(void **state)
{
    sley_listener *l = ((struct server *)*state)->listener;
    assert_int_equal(sley_await(sley_serve_ops(l, NULL, NULL, NULL)), -EINVAL);
    assert_int_equal(sley_await(sley_serve_ops(NULL, greet_and_drain, NULL, NULL)), -EBADF);
    sley_serve_options options = {.reserved = {1}};
    assert_int_equal(sley_await(sley_serve_ops(l, greet_and_drain, NULL, &options)), -EINVAL);
    assert_logged_once("sley_serve_ops: the reserved words");
}

RUN_TESTS(server_test(idle_connections_on_every_thread_hear_of_the_grace),
          server_test(one_server_drains_and_another_goes_on),
          cmocka_unit_test(outside_a_server_nothing_drains),
          server_test(connection_stays_open_for_its_handlers_and_counts_to_the_limit),
          server_test(op_that_outlasts_the_grace_is_cancelled_and_its_peer_reset),
          server_test(without_memory_for_its_op_a_client_waits_until_there_is_some_or_a_cancel),
          server_test(bad_arguments_are_refused))
