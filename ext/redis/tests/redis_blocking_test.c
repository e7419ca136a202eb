/* Blocking commands on a real server, and cancelling them. */
#include "fixture.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static sley_future *block_on_list(struct fixture *f, sley_redis_reply *reply)
{
    sley_future *pop = sley_spawn(sley_redis_command(f->client, reply, "blpop", "list", "0"));
    run_until(server_info(f, "blocked_clients") == 1);
    return pop;
}

static void a_blocking_command_holds_up_no_other(void **state)
{
    struct fixture *f = *state;
    sley_redis_reply reply;
    sley_future *pop = block_on_list(f, &reply);
    sley_future *read = sley_spawn(sley_redis_command(f->client, NULL, "XREAD", "COUNT", "1",
                                                      "BLOCK", "0", "STREAMS", "s", "$"));
    run_until(server_info(f, "blocked_clients") == 2);
    assert_answer("1", f->client, "RPUSH", "list", "x");
    assert_int_equal(join_and_release(pop), 0);
    assert_string_equal(reply.value.elements[1].text, "x");
    sley_redis_reply_clear(&reply);
    assert_answer("'1-1'", f->client, "XADD", "s", "1-1", "k", "v");
    assert_int_equal(join_and_release(read), 0);
}

static void cancelling_unblocks_and_keeps_the_connection(void **state)
{
    struct fixture *f = *state;
    long connections = 0;
    for (int i = 0; i < 5; i++) {
        sley_future *pop = block_on_list(f, NULL);
        sley_future_cancel(pop);
        assert_int_equal(join_and_release(pop), -ECANCELED);
        assert_int_equal(server_info(f, "blocked_clients"), 0);
        assert_answer("+PONG", f->client, "PING");
        sley_await(sley_yield());
        if (i == 0)
            connections = server_info(f, "total_connections_received");
    }
    assert_in_range(server_info(f, "total_connections_received"), connections, connections + 1);
}

static void an_element_popped_before_the_cancel_is_a_success(void **state)
{
    struct fixture *f = *state;
    sley_redis_reply reply;
    sley_future *pop = block_on_list(f, &reply);
    int raw = raw_connect(f->address); /* The loop does not run, so the client cannot know yet. */
    raw_send(raw, "RPUSH list x\r\n");
    assert_true(raw_receives(raw, ":1\r\n"));
    raw_reset(raw);
    sley_future_cancel(pop);
    assert_int_equal(join_and_release(pop), 0);
    assert_string_equal(reply.value.elements[1].text, "x");
    sley_redis_reply_clear(&reply);
}

enum { ELEMENTS = 1500 };

struct race {
    struct fixture *f;
    int popped, timeouts;
    bool seen[ELEMENTS];
};

static ssize_t push_slowly(void *arg)
{
    struct race *race = arg;
    for (int i = 0; i < ELEMENTS; i++) {
        char text[16];
        while (i == ELEMENTS / 2 && race->timeouts == 0 && !sley_cancelled())
            sley_await(sley_sleep(SLEY_MS(1)));
        snprintf(text, sizeof text, "%d", i);
        check_equal(sley_await(sley_redis_command(race->f->other, NULL, "RPUSH", "list", text)), 0);
        sley_await(sley_sleep(SLEY_US(random_below(300))));
    }
    return 0;
}

static ssize_t pop_hastily(void *arg)
{
    struct race *race = arg;
    while (race->popped < ELEMENTS) {
        sley_redis_reply reply;
        sley_op *pop = sley_redis_command(race->f->client, &reply, "BLPOP", "list", "0");
        ssize_t result = sley_await(sley_timeout(SLEY_US(random_below(500)), pop));
        if (result == -ETIMEDOUT) {
            race->timeouts++;
            continue;
        }
        if (!check_equal(result, 0) || !check_equal(reply.value.count, 2))
            return -1;
        bool *seen = &race->seen[strtol(reply.value.elements[1].text, NULL, 10)];
        check(!*seen);
        *seen = true;
        race->popped++;
        sley_redis_reply_clear(&reply);
    }
    return 0;
}

static void racing_cancels_lose_no_element(void **state)
{
    struct race race = {.f = *state};
    reopen(race.f, race.f->address, (sley_redis_options){.connect_timeout = AGES});
    sley_future *pusher = sley_spawn(sley_task(push_slowly, &race));
    assert_int_equal(run_side_by_side(4, pop_hastily, &race), 0);
    assert_int_equal(join_and_release(pusher), 0);
    assert_true(race.timeouts > 0);
    assert_answer("0", race.f->other, "LLEN", "list");
}

static void closing_the_loop_unblocks_too(void **state)
{
    sley_future *pop = block_on_list(*state, NULL);
    ssize_t result;
    assert_int_equal(sley_loop_close(), 0);
    assert_true(sley_future_done(pop, &result));
    assert_int_equal(result, -ECANCELED);
    sley_future_release(pop);
}

static void the_outcome_is_unknown_if_the_server_will_not_unblock(void **state)
{
    struct fixture *f = *state;
    reopen(f, f->address, (sley_redis_options){.connect_timeout = SLEY_MS(200), .patience = AGES});
    sley_future *pop = block_on_list(f, NULL);
    daemon_pause(&f->server);
    sley_future_cancel(pop);
    assert_int_equal(join_and_release(pop), -EINPROGRESS);
    daemon_resume(&f->server);
    run_until(server_info(f, "blocked_clients") == 0);

    assert_answer("+OK", f->other, "ACL", "SETUSER", "default", "-client|unblock");
    pop = block_on_list(f, NULL);
    sley_future_cancel(pop);
    assert_int_equal(join_and_release(pop), -EINPROGRESS);
    run_until(server_info(f, "blocked_clients") == 0);
}

static void a_killed_server_fails_a_blocked_command(void **state)
{
    struct fixture *f = *state;
    sley_future *pop = block_on_list(f, NULL);
    daemon_kill(&f->server);
    sley_future_cancel(pop);
    assert_int_equal(join_and_release(pop), -ECONNRESET);
    daemon_start(&f->server);
    assert_answer("1", f->client, "RPUSH", "list", "x");
    assert_answer("['list' 'x']", f->client, "BLPOP", "list", "0");
}

/* The list has an element, which the command would take if it ran. */
static sley_future *pop_during_a_pause(struct fixture *f, sley_redis_reply *reply)
{
    assert_answer("1", f->other, "RPUSH", "list", "x");
    assert_answer("+OK", f->other, "CLIENT", "PAUSE", "600000", "WRITE");
    return block_on_list(f, reply);
}

static void a_command_that_is_cancelled_during_a_pause_never_runs(void **state)
{
    struct fixture *f = *state;
    reopen(f, f->address, (sley_redis_options){.connect_timeout = AGES});
    for (int round = 0; round < 3; round++) {
        sley_future *pop = pop_during_a_pause(f, NULL);
        sley_future_cancel(pop);
        assert_int_equal(join_and_release(pop), -ECANCELED);
        assert_int_equal(server_info(f, "blocked_clients"), 0);
        assert_answer("+OK", f->other, "CLIENT", "UNPAUSE");
        assert_answer("1", f->other, "LLEN", "list");
        assert_answer("['list' 'x']", f->client, "BLPOP", "list", "1");
    }
}

/* Redis 7.0 runs the command after the pause, and later versions have dropped it. */
static void assert_element_is_taken_or_left(struct fixture *f, sley_future *pop,
                                            sley_redis_reply *reply)
{
    assert_answer("+OK", f->other, "CLIENT", "UNPAUSE");
    ssize_t result = join_and_release(pop);
    if (result == 0)
        assert_string_equal(reply->value.elements[1].text, "x");
    else
        assert_true(result == -ECANCELED || result == -EINPROGRESS);
    sley_redis_reply_clear(reply);
    assert_answer(result == 0 ? "0" : "1", f->other, "DEL", "list");
    assert_answer("nil", f->client, "BLPOP", "list", "0.001");
}

static void a_pause_that_ends_during_the_cancel_loses_no_element(void **state)
{
    struct fixture *f = *state;
    reopen(f, f->address, (sley_redis_options){.connect_timeout = AGES});
    assert_answer("+OK", f->other, "CONFIG", "SET", "hz", "500");
    for (int round = 0; round < 40; round++) {
        sley_redis_reply reply;
        sley_future *pop = pop_during_a_pause(f, &reply);
        sley_future_cancel(pop);
        sley_await(sley_sleep(SLEY_US(random_below(4000))));
        assert_element_is_taken_or_left(f, pop, &reply);
    }
}

static long unblocks_seen(struct fixture *f)
{
    static const char label[] = "client|unblock:calls=";
    const char *found = strstr(ask(f->other, "INFO", "commandstats"), label);
    return found ? strtol(found + strlen(label), NULL, 10) : 0;
}

static void a_client_that_cannot_kill_waits_for_the_pause_to_end(void **state)
{
    struct fixture *f = *state;
    for (int session = 1; session >= 0; session--) {
        reopen(f, f->address, (sley_redis_options){.connect_timeout = AGES, .session = session});
        assert_answer("+OK", f->other, "CONFIG", "RESETSTAT");
        if (session)
            assert_answer("+OK", f->client, "WATCH", "list");
        else
            assert_answer("+OK", f->other, "ACL", "SETUSER", "default", "-client|kill");
        sley_redis_reply reply;
        sley_future *pop = pop_during_a_pause(f, &reply);
        sley_future_cancel(pop);
        run_until(unblocks_seen(f) > 5 || sley_future_done(pop, NULL));
        assert_element_is_taken_or_left(f, pop, &reply);
        ssize_t result =
            sley_await(sley_redis_transaction(f->client, NULL, SLEY_REDIS_ARGS("PING")));
        assert_int_equal(result, session ? -EAGAIN : 0);
    }
}

static void a_command_that_another_client_unblocks_never_answers_the_next(void **state)
{
    struct fixture *f = *state;
    sley_future *pop = pop_during_a_pause(f, NULL);
    const char *clients = ask(f->other, "CLIENT", "LIST"), *line = strstr(clients, "cmd=blpop");
    while (line > clients + 1 && line[-1] != '\n')
        line--;
    char id[24];
    assert_int_equal(sscanf(line, "id=%23s", id), 1);
    assert_answer("1", f->other, "CLIENT", "UNBLOCK", id, "ERROR");
    assert_int_equal(join_and_release(pop), -EREMOTEIO);
    run_until(server_info(f, "blocked_clients") == 0);
    assert_answer("+OK", f->other, "CLIENT", "UNPAUSE");
    assert_answer("['list' 'x']", f->client, "BLPOP", "list", "1");
}

RUN_TESTS(redis_test(a_blocking_command_holds_up_no_other),
          redis_test(cancelling_unblocks_and_keeps_the_connection),
          redis_test(an_element_popped_before_the_cancel_is_a_success),
          redis_test(racing_cancels_lose_no_element), redis_test(closing_the_loop_unblocks_too),
          redis_test(the_outcome_is_unknown_if_the_server_will_not_unblock),
          redis_test(a_command_that_is_cancelled_during_a_pause_never_runs),
          redis_test(a_pause_that_ends_during_the_cancel_loses_no_element),
          redis_test(a_client_that_cannot_kill_waits_for_the_pause_to_end),
          redis_test(a_command_that_another_client_unblocks_never_answers_the_next),
          redis_test(a_killed_server_fails_a_blocked_command))
