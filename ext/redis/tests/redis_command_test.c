/* Commands and transactions on a real server. */
#include "fixture.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ARGS SLEY_REDIS_ARGS
#define transact(r, ...) describe(sley_await(sley_redis_transaction(r, &last_reply, __VA_ARGS__)))

static void replies_have_types(void **state)
{
    sley_redis *r = ((struct fixture *)*state)->client;
    assert_answer("+OK", r, "SET", "key", "OK");
    assert_answer("'OK'", r, "GET", "key");
    assert_answer("nil", r, "GET", "absent");
    assert_answer("''", r, "ECHO", "");
    assert_answer("-9223372036854775807", r, "DECRBY", "n", "9223372036854775807");
    assert_answer("[]", r, "LRANGE", "absent", "0", "-1");
    assert_contains(
        ask(r, "EVAL", "return {1, {'a', {}}, false, {err = 'BAD x'}, {ok = 'y'}}", "0"),
        "[1 ['a' []] nil -BAD x +y]");
    assert_contains(ask(r, "LPUSH", "key", "x"), "EREMOTEIO WRONGTYPE");
    assert_int_equal(sley_await(sley_redis_command(r, NULL, "NOSUCH")), -EREMOTEIO);
    assert_int_equal(sley_await(sley_redis_command(r, NULL, "GET", "key")), 0);
}

static void arguments_stay_data(void **state)
{
    sley_redis *r = ((struct fixture *)*state)->client;
    assert_answer("'%s %n\r\nFLUSHALL\r\n'", r, "ECHO", "%s %n\r\nFLUSHALL\r\n");
    for (size_t size = 0; size < 8000000; size += size < 2100 ? 1 : size * 4) {
        char *bytes = malloc(size + 1);
        random_fill(bytes, size);
        sley_redis_args echo = {(const char *[]){"ECHO", bytes}, (size_t[]){4, size}, 2};
        sley_redis_reply reply;
        assert_int_equal(sley_await(sley_redis_command_n(r, &reply, echo.args, echo.sizes, 2)), 0);
        assert_int_equal(reply.value.size, size);
        assert_true(memcmp(reply.value.text, bytes, size) == 0 && !reply.value.text[size]);
        sley_redis_reply_clear(&reply);
        free(bytes);
    }
}

static void assert_echoes(sley_redis *r, size_t size)
{
    sley_redis_reply reply;
    sley_redis_args echo = {(const char *[]){"ECHO", (const char *)pattern_at(0)},
                            (size_t[]){4, size}, 2};
    assert_int_equal(sley_await(sley_redis_transaction(r, &reply, echo, echo)), 0);
    assert_int_equal(reply.value.elements[1].size, size);
    assert_memory_equal(reply.value.elements[1].text, pattern_at(0), size);
    sley_redis_reply_clear(&reply);
    assert_int_equal(sley_await(sley_redis_command_n(r, &reply, echo.args, echo.sizes, 2)), 0);
    assert_int_equal(reply.value.size, size);
    assert_memory_equal(reply.value.text, pattern_at(0), size);
    sley_redis_reply_clear(&reply);
}

static void arguments_of_any_size_and_number_arrive_whole(void **state)
{
    sley_redis *r = ((struct fixture *)*state)->client;
    for (size_t size = 0; size < 130; size++)
        assert_echoes(r, size);
    for (size_t size = 1000; size <= 1000000; size *= 10) {
        assert_echoes(r, size - 1);
        assert_echoes(r, size);
    }
    const char *args[1002] = {"RPUSH", "list"};
    for (size_t i = 2; i < COUNT_OF(args); i++)
        args[i] = "";
    assert_int_equal(sley_await(sley_redis_command_n(r, NULL, args, NULL, COUNT_OF(args))), 0);
    assert_answer("1000", r, "LLEN", "list");
    /* Neither is read, though each alone is within the limit. */
    size_t sizes[] = {5, 4, 600 << 20, 600 << 20};
    assert_int_equal(sley_await(sley_redis_command_n(r, NULL, args, sizes, 4)), -E2BIG);
    assert_logged_once("larger than 1 GiB");
}

static void commands_that_would_upset_the_connection_are_refused(void **state)
{
    sley_redis *r = ((struct fixture *)*state)->client;
    assert_contains(ask(r, "multi"), "EINVAL multi was not sent to Redis: use sley_redis_trans");
    assert_contains(ask(r, "SELECT", "1"), "options");
    assert_contains(ask(r, "Client", "Reply", "off"), "EINVAL");
    assert_contains(ask(r, "WATCH", "key"), "session");
    assert_contains(ask(r, "UNSUBSCRIBE"), "names");
    assert_contains(ask(r, "DEL", "a", NULL, "b"), "NULL argument");
    assert_contains(transact(r, ARGS("SET", "a", "1"), ARGS("EXEC")), "EINVAL EXEC");
    assert_contains(transact(r, ARGS("SUBSCRIBE", "a")), "EINVAL SUBSCRIBE");
    assert_int_equal(sley_await(sley_redis_command_n(r, NULL, NULL, NULL, 0)), -EINVAL);
    sley_redis_args huge = {(const char *[]){"ECHO", ""}, (size_t[]){4, SIZE_MAX}, 2};
    assert_int_equal(sley_await(sley_redis_command_n(r, NULL, huge.args, huge.sizes, 2)), -E2BIG);
    assert_int_equal(log_take("was not sent to Redis"), 10);
    assert_contains(ask(NULL, "PING"), "EBADF");
    assert_answer("nil", r, "CLIENT", "GETNAME");
    assert_answer("0", r, "DBSIZE");
}

/* Each echo is of a random size and carries its task's and round's number. */
static ssize_t echo_and_cancel_at_random(void *arg)
{
    static char text[100000];
    static int tasks;
    sley_redis *r = arg;
    int task = tasks++;
    for (int round = 0; round < 20; round++) {
        char tag[32];
        size_t size = (size_t)snprintf(tag, sizeof tag, "%d/%d", task, round) + 1;
        memcpy(text, tag, size);
        size += random_below(50) ? 0 : sizeof text - sizeof tag;
        sley_redis_args echo = {(const char *[]){"ECHO", text}, (size_t[]){4, size}, 2};
        sley_redis_reply reply;
        bool batch = random_below(4) == 0;
        sley_op *op = batch ? sley_redis_transaction(r, &reply, ARGS("PING"), echo)
                            : sley_redis_command_n(r, &reply, echo.args, echo.sizes, 2);
        bool hasty = random_below(3) == 0;
        ssize_t result = sley_await(sley_timeout(hasty ? SLEY_US(random_below(2000)) : AGES, op));
        if (result == 0) {
            const sley_redis_value *value = batch ? &reply.value.elements[1] : &reply.value;
            check(value->size == size && strcmp(value->text, tag) == 0);
        } else {
            check(hasty && (result == -ETIMEDOUT || result == -EINPROGRESS));
        }
        sley_redis_reply_clear(&reply);
    }
    return 0;
}

static void many_tasks_share_one_connection_and_replies_stay_aligned(void **state)
{
    struct fixture *f = *state;
    long before = server_info(f, "total_connections_received");
    assert_int_equal(run_side_by_side(200, echo_and_cancel_at_random, f->client), 0);
    assert_int_equal(server_info(f, "total_connections_received"), before + 1);
}

static ssize_t start_then_cancel(sley_op *op)
{
    sley_future *future = sley_spawn(op);
    sley_future_cancel(future);
    return join_and_release(future);
}

static void a_cancelled_command_tells_whether_it_was_sent(void **state)
{
    sley_redis *r = ((struct fixture *)*state)->client;
    assert_int_equal(start_then_cancel(sley_redis_command(r, NULL, "INCR", "n")), -ECANCELED);
    assert_answer("nil", r, "GET", "n");
    long sent = 0;
    while (sent < 3) { /* After a pause, a command waits a moment before it is sent. */
        sley_redis_reply reply;
        ssize_t result = start_then_cancel(sley_redis_command(r, &reply, "INCR", "n"));
        assert_int_equal(result, reply.sent ? -EINPROGRESS : -ECANCELED);
        sent += result == -EINPROGRESS;
        assert_int_equal(strtol(ask(r, "INCRBY", "n", "0"), NULL, 10), sent);
    }
}

static void a_transaction_whose_multi_is_refused_does_not_claim_that_nothing_ran(void **state)
{
    struct fixture *f = *state;
    sley_redis_reply reply;
    assert_answer("+OK", f->other, "ACL", "SETUSER", "default", "-multi");
    assert_int_equal(
        sley_await(sley_redis_transaction(f->client, &reply, SLEY_REDIS_ARGS("INCR", "n"))),
        -EPROTO);
    assert_contains(reply.why, "NOPERM");
    assert_answer("'1'", f->client, "GET", "n");
}

static void a_transaction_gives_each_reply_or_runs_nothing(void **state)
{
    sley_redis *r = ((struct fixture *)*state)->client;
    assert_contains(transact(r, ARGS("INCR", "n"), ARGS("BLPOP", "l", "0"), ARGS("LPOP", "n")),
                    "[1 nil -WRONGTYPE");
    assert_contains(transact(r, ARGS("INCR", "n"), ARGS("GET")), "EREMOTEIO ERR wrong number");
    assert_answer("'1'", r, "GET", "n");
    assert_string_equal(describe(sley_await(sley_redis_transaction_n(r, &last_reply, NULL, 0))),
                        "[]");
}

static ssize_t move_and_look(void *r)
{
    for (int i = 0; i < 30; i++) {
        sley_redis_reply reply;
        check_equal(
            sley_await(sley_redis_transaction(r, &reply, ARGS("INCR", "n"), ARGS("DECR", "n"))), 0);
        check(reply.value.count == 2 && reply.value.elements[0].integer == 1);
        sley_redis_reply_clear(&reply);
        check_equal(sley_await(sley_redis_command(r, &reply, "INCRBY", "n", "0")), 0);
        check(reply.value.type == SLEY_REDIS_INTEGER && reply.value.integer == 0);
    }
    return 0;
}

static void other_tasks_cannot_interleave_a_transaction(void **state)
{
    assert_int_equal(run_side_by_side(50, move_and_look, ((struct fixture *)*state)->client), 0);
}

static void a_session_watches_keys_and_never_reconnects(void **state)
{
    struct fixture *f = *state;
    reopen(f, f->address, (sley_redis_options){.session = true});
    assert_answer("+OK", f->client, "WATCH", "n");
    assert_string_equal(transact(f->client, ARGS("INCR", "n")), "[1]");
    assert_answer("+OK", f->client, "WATCH", "n");
    assert_answer("2", f->other, "INCR", "n");
    assert_contains(transact(f->client, ARGS("INCR", "n")), "EAGAIN");

    assert_answer("+OK", f->client, "WATCH", "n");
    assert_answer("1", f->other, "CLIENT", "KILL", "TYPE", "normal");
    block_for(SLEY_MS(15));
    assert_contains(transact(f->client, ARGS("INCR", "n")), "ENOTCONN disconnected");
    assert_contains(ask(f->client, "PING"), "ENOTCONN");
    assert_answer("'2'", f->other, "GET", "n");
}

static void an_idle_client_holds_no_scope_but_the_root(void **state)
{
    struct fixture *f = *state;
    assert_int_equal(sley_await(sley_scope(
                         sley_all_ok(sley_redis_command(f->client, NULL, "SUBSCRIBE", "news"),
                                     sley_redis_command(f->client, NULL, "BLPOP", "list", "0.01"),
                                     sley_redis_command(f->client, NULL, "PING")))),
                     0);
    reopen(f, f->address, (sley_redis_options){0});
    assert_true(sley_run() > 0);
}

static void destroying_ends_every_op(void **state)
{
    struct fixture *f = *state;
    ssize_t blocked, receiving, unsent;
    sley_redis_message *message;
    start_into(&blocked, sley_redis_command(f->client, NULL, "BLPOP", "list", "0"));
    run_until(server_info(f, "blocked_clients") == 1);
    start_into(&receiving, sley_redis_receive(f->client, &message));
    start_into(&unsent, sley_redis_command(f->client, NULL, "INCR", "n"));
    sley_op *late = sley_redis_command(f->client, NULL, "INCR", "n");
    reopen(f, f->address, (sley_redis_options){0});
    assert_int_equal(sley_await(late), -EBADF);
    run_until(server_info(f, "connected_clients") == 1);
    assert_int_equal(blocked, -ECONNABORTED);
    assert_int_equal(receiving, -EBADF);
    assert_int_equal(unsent, -EBADF);
    assert_answer("nil", f->other, "GET", "n");
}

enum { INCREMENTS = 50 };

static void *increment(void *r)
{
    for (int i = 0; i < INCREMENTS; i++)
        check_equal(sley_await(sley_redis_command(r, NULL, "INCR", "n")), 0);
    return NULL;
}

static void any_thread_may_use_a_client(void **state)
{
    struct fixture *f = *state;
    for (int round = 0; round < 2; round++) { /* The second finds what closed loops have left. */
        pthread_t threads[3];
        for (size_t i = 0; i < COUNT_OF(threads); i++)
            threads[i] = thread_start(increment, f->client);
        increment(f->client);
        for (size_t i = 0; i < COUNT_OF(threads); i++)
            thread_join(threads[i]);
    }
    assert_answer("'400'", f->client, "GET", "n");

    sley_pool *pool;
    assert_int_equal(sley_pool_create(&pool, 1), 0);
    sley_executor *there = sley_pool_executor(pool);
    for (int i = 0; i < 3; i++)
        assert_int_equal(sley_await(sley_on(there, sley_redis_command(f->client, NULL, "PING"))),
                         0);
    run_until(server_info(f, "connected_clients") == 3);
    reopen(f, f->address, (sley_redis_options){0});
    run_until(server_info(f, "connected_clients") == 1);
    sley_pool_destroy(pool);
}

static void a_session_belongs_to_the_loop_that_first_uses_it(void **state)
{
    struct fixture *f = *state;
    reopen(f, f->address, (sley_redis_options){.session = true});
    sley_pool *pool;
    assert_int_equal(sley_pool_create(&pool, 1), 0);
    sley_executor *there = sley_pool_executor(pool);
    assert_int_equal(sley_await(sley_on(there, sley_redis_command(f->client, NULL, "PING"))), 0);
    assert_contains(ask(f->client, "PING"), "EXDEV");
    assert_logged_once("away from its loop");
    assert_int_equal(server_info(f, "connected_clients"), 2);
    reopen(f, f->address, (sley_redis_options){0});
    run_until(server_info(f, "connected_clients") == 1);

    /* This one outlives its loop. */
    assert_int_equal(sley_await(sley_on(there, sley_redis_command(f->client, NULL, "PING"))), 0);
    sley_pool_stop(pool);
    sley_pool_destroy(pool);
}

static void shielded_commands_work_in_a_cancelled_root_scope(void **state)
{
    sley_redis *r = ((struct fixture *)*state)->client;
    assert_answer("1", r, "INCR", "n");
    sley_scope_cancel(0);
    assert_contains(ask(r, "INCR", "n"), "ECANCELED");
    for (int i = 2; i < 5; i++) {
        ssize_t result =
            sley_await(sley_shield(AGES, sley_redis_command(r, &last_reply, "INCR", "n")));
        assert_int_equal(strtol(describe(result), NULL, 10), i);
    }
}

static void the_servers_deepest_reply_is_read(void **state)
{
    struct fixture *f = *state;
    sley_redis_reply reply;
    assert_int_equal(sley_await(sley_redis_command(f->client, &reply, "COMMAND", "DOCS")), 0);
    assert_true(reply.value.count > 400);
    sley_redis_reply_clear(&reply);
    assert_answer("+PONG", f->client, "PING");
}

RUN_TESTS(redis_test(the_servers_deepest_reply_is_read), redis_test(replies_have_types),
          redis_test(arguments_stay_data),
          redis_test(arguments_of_any_size_and_number_arrive_whole),
          redis_test(commands_that_would_upset_the_connection_are_refused),
          redis_test(many_tasks_share_one_connection_and_replies_stay_aligned),
          redis_test(a_cancelled_command_tells_whether_it_was_sent),
          redis_test(a_transaction_gives_each_reply_or_runs_nothing),
          redis_test(a_transaction_whose_multi_is_refused_does_not_claim_that_nothing_ran),
          redis_test(other_tasks_cannot_interleave_a_transaction),
          redis_test(a_session_watches_keys_and_never_reconnects),
          redis_test(an_idle_client_holds_no_scope_but_the_root),
          redis_test(destroying_ends_every_op), redis_test(any_thread_may_use_a_client),
          redis_test(a_session_belongs_to_the_loop_that_first_uses_it),
          redis_test(shielded_commands_work_in_a_cancelled_root_scope))
