/* Connecting, logging in and reconnecting, with a real server. */
#include "fixture.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void note_status(const sley_redis_status *status, void *count)
{
    ++*(int *)count;
    check((status->error != 0) == (status->why[0] != '\0'));
    if (status->error)
        trace("%d", (int)(status->retry_after / SLEY_MS(1)));
    else
        trace("up");
}

static void bad_options_are_refused_with_a_reason(void **state)
{
    (void)state;
    sley_redis *r;
    assert_int_equal(sley_redis_create(&r, NULL, NULL), -EINVAL);
    assert_logged_once("needs an address");
    assert_int_equal(sley_redis_create(&r, "redis://127.0.0.1:1/0", NULL), -EINVAL);
    assert_logged_once("URL");
    assert_int_equal(sley_redis_create(&r, "127.0.0.1:1", &(sley_redis_options){.user = "u"}),
                     -EINVAL);
    assert_logged_once("password");
    assert_null(r);

    assert_int_equal(sley_redis_create(&r, "127.0.0.1", NULL), 0);
    assert_contains(ask(r, "PING"), "ENOTCONN cannot connect to 127.0.0.1");
    sley_redis_destroy(r);
    assert_true(log_take("port") > 0);
}

static void every_connection_logs_in_and_selects(void **state)
{
    struct fixture *f = *state;
    assert_answer("+OK", f->other, "ACL", "SETUSER", "ann", "on", ">p w", "~*", "&*", "+@all",
                  "-ping");
    assert_answer("+OK", f->other, "CONFIG", "SET", "requirepass", "secret");
    assert_contains(ask(f->client, "INCR", "n"), "EACCES");
    reopen(f, f->address, (sley_redis_options){.password = "wrong"});
    assert_contains(ask(f->client, "INCR", "n"), "WRONGPASS");
    reopen(f, f->address, (sley_redis_options){.password = "secret", .database = 999});
    assert_contains(ask(f->client, "INCR", "n"), "DB index is out of range");
    reopen(f, f->address, (sley_redis_options){.password = "secret"});
    assert_answer("0", f->client, "DBSIZE");

    reopen(f, f->address, (sley_redis_options){.user = "ann", .password = "p w", .database = 3});
    assert_answer("1", f->client, "RPUSH", "list", "x");
    assert_answer("0", f->other, "DBSIZE");
    assert_answer("1", f->other, "CLIENT", "KILL", "USER", "ann");
    block_for(SLEY_MS(15));
    assert_answer("1", f->client, "DBSIZE");
    assert_answer("['list' 'x']", f->client, "BLPOP", "list", "1");
    assert_answer("['subscribe' 'news' 1]", f->client, "SUBSCRIBE", "news");
}

static void attempts_back_off_and_the_hook_hears_of_each(void **state)
{
    struct fixture *f = *state;
    int reports = 0;
    reopen(f, f->address,
           (sley_redis_options){.status = note_status, .arg = &reports, .patience = AGES});
    assert_answer("+PONG", f->client, "PING");
    daemon_kill(&f->server);
    sley_ns killed = steady_now();
    run_until(reports == 6);
    assert_elapsed(killed, SLEY_MS(10 + 20 + 40 + 80));
    daemon_start(&f->server);
    assert_answer("+PONG", f->client, "PING");
    daemon_kill(&f->server);
    run_until(reports == 8);
    reopen(f, f->address, (sley_redis_options){0});
    sley_run();
    assert_trace("up 10 20 40 80 160 up 10");
}

static void a_dead_server_fails_commands_until_it_is_back(void **state)
{
    struct fixture *f = *state;
    daemon_kill(&f->server);
    reopen(f, f->address, (sley_redis_options){.patience = SLEY_MS(50)});
    assert_contains(ask(f->client, "INCR", "n"), "ENOTCONN cannot connect to 127.0.0.1");
    assert_int_equal(sley_await(sley_timeout(0, sley_redis_command(f->client, NULL, "INCR", "n"))),
                     -ENOTCONN);
    assert_contains(ask(f->client, "BLPOP", "list", "0"), "Connection refused");
    assert_contains(ask(f->client, "SUBSCRIBE", "news"), "Connection refused");
    daemon_start(&f->server);
    run_until(strcmp(ask(f->client, "PING"), "+PONG") == 0);
    assert_answer("nil", f->client, "GET", "n");
    assert_answer("nil", f->client, "BLPOP", "list", "0.01");
}

enum { COUNTERS = 20000 };

struct counting {
    sley_redis *client;
    int begun, ended;
    ssize_t results[COUNTERS];
};

static ssize_t count_each_once(void *arg)
{
    struct counting *c = arg;
    while (c->begun < COUNTERS) {
        int index = c->begun++;
        char field[16];
        snprintf(field, sizeof field, "%d", index);
        c->results[index] =
            sley_await(sley_redis_command(c->client, NULL, "HINCRBY", "h", field, "1"));
        c->ended++;
    }
    return 0;
}

/* The server logs each write before it answers, so the counters show what ran, and how often. */
static void no_command_runs_twice_when_the_server_is_killed_mid_pipeline(void **state)
{
    static struct counting c;
    struct fixture *f = *state;
    daemon_kill(&f->server);
    daemon_configure(&f->server, "appendonly yes");
    daemon_configure(&f->server, "appendfsync no");
    daemon_start(&f->server);
    reopen(f, f->address, (sley_redis_options){.patience = AGES});
    c.client = f->client;
    sley_future *tasks[100];
    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        tasks[i] = sley_spawn(sley_task(count_each_once, &c));
    for (int kills = 1; kills <= 3; kills++) {
        while (c.ended < kills * COUNTERS / 4)
            sley_run_one();
        daemon_kill(&f->server);
        daemon_start(&f->server);
    }
    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        assert_int_equal(join_and_release(tasks[i]), 0);

    sley_redis_reply all;
    assert_int_equal(sley_await(sley_redis_command(f->client, &all, "HGETALL", "h")), 0);
    static bool ran[COUNTERS];
    for (size_t i = 0; i < all.value.count; i += 2) {
        ran[strtol(all.value.elements[i].text, NULL, 10)] = true;
        assert_string_equal(all.value.elements[i + 1].text, "1");
    }
    sley_redis_reply_clear(&all);
    size_t unknown = 0;
    for (int i = 0; i < COUNTERS; i++) {
        unknown += c.results[i] == -ECONNRESET;
        assert_true(c.results[i] == -ECONNRESET || (c.results[i] == 0 && ran[i]));
    }
    assert_in_range(unknown, 1, 3 * COUNT_OF(tasks));
}

static sley_op *connect_if_allowed(sley_stream **out, const char *address, char *why, void *arg)
{
    const char **real_address = arg;
    check(strcmp(address, "any text") == 0 && why[0] == '\0');
    if (*real_address)
        return sley_connect(out, *real_address, NULL);
    snprintf(why, SLEY_REDIS_WHY, "the certificate has expired");
    return sley_timeout(0, sley_sleep(AGES));
}

static void a_connect_function_makes_the_stream_and_says_why_not(void **state)
{
    struct fixture *f = *state;
    static const char *real_address;
    reopen(
        f, "any text",
        (sley_redis_options){.connect = connect_if_allowed, .arg = &real_address, .patience = 1});
    assert_answer("ENOTCONN cannot connect to any text: the certificate has expired", f->client,
                  "PING");
    real_address = f->address;
    run_until(strcmp(ask(f->client, "PING"), "+PONG") == 0);
}

static void destroy_client(const sley_redis_status *status, void *arg)
{
    struct fixture *f = arg;
    check_equal(status->error, 0);
    check(f->client);
    sley_redis_destroy(f->client);
    f->client = NULL;
}

static void the_hook_may_destroy_the_client(void **state)
{
    struct fixture *f = *state;
    reopen(f, f->address, (sley_redis_options){.status = destroy_client, .arg = f});
    assert_contains(ask(f->client, "PING"), "EBADF");
    sley_run();
}

static void it_works_over_a_unix_socket(void **state)
{
    struct fixture *f = *state;
    char address[sizeof f->server.folder + 32];
    snprintf(address, sizeof address, "unix:%s/socket", f->server.folder);
    daemon_kill(&f->server);
    daemon_configure(&f->server, "unixsocket socket");
    daemon_start(&f->server);
    reopen(f, address, (sley_redis_options){0});
    assert_contains(ask(f->client, "CLIENT", "INFO"), "flags=U");
    assert_int_equal(sley_await(sley_timeout(
                         SLEY_MS(20), sley_redis_command(f->client, NULL, "BLPOP", "l", "0"))),
                     -ETIMEDOUT);
}

static void a_server_that_cannot_save_still_serves_reads(void **state)
{
    struct fixture *f = *state;
    char path[sizeof f->server.folder + 16];
    snprintf(path, sizeof path, "%s/dump.rdb", f->server.folder);
    assert_answer("+OK", f->other, "SET", "key", "value");
    assert_int_equal(mkdir(path, 0700), 0); /* No file can take that name. */
    assert_answer("+OK", f->other, "CONFIG", "SET", "save", "3600 1", "hz", "100");
    assert_contains(ask(f->other, "BGSAVE"), "started");
    run_until(strstr(ask(f->other, "PING"), "MISCONF"));

    assert_answer("'value'", f->client, "GET", "key");
    assert_answer("['subscribe' 'news' 1]", f->client, "SUBSCRIBE", "news");
    assert_contains(ask(f->client, "SET", "key", "other"), "EREMOTEIO MISCONF");
    assert_int_equal(rmdir(path), 0);
}

static void a_replica_without_its_master_can_be_promoted(void **state)
{
    struct fixture *f = *state;
    struct server silent = server_open(LOOPBACK4, NULL);
    assert_answer("+OK", f->other, "CONFIG", "SET", "replica-serve-stale-data", "no");
    assert_answer("+OK", f->other, "REPLICAOF", "127.0.0.1", strrchr(silent.address, ':') + 1);
    assert_contains(ask(f->client, "GET", "key"), "EREMOTEIO MASTERDOWN");
    assert_answer("+OK", f->client, "REPLICAOF", "NO", "ONE");
    assert_answer("nil", f->client, "GET", "key");
    server_close(&silent);
}

static void a_server_that_loads_for_long_can_be_asked_how_far_it_is(void **state)
{
    struct fixture *f = *state;
    assert_answer("nil", f->other, "EVAL", "for i = 1, 20000 do redis.call('SET', i, i) end", "0");
    assert_answer("+OK", f->other, "SAVE");
    daemon_kill(&f->server);
    daemon_configure(&f->server, "key-load-delay 1000");
    daemon_configure(&f->server, "loading-process-events-interval-bytes 1024");
    daemon_start(&f->server);
    reopen(f, f->address, (sley_redis_options){.patience = SLEY_MS(1), .connect_timeout = AGES});
    assert_contains(ask(f->client, "INFO", "persistence"), "loading:1");
    assert_contains(ask(f->client, "GET", "1"), "EREMOTEIO LOADING");
}

static void a_script_that_never_ends_can_be_killed(void **state)
{
    struct fixture *f = *state;
    reopen(f, f->address, (sley_redis_options){.database = 2});
    assert_answer("+OK", f->client, "CONFIG", "SET", "lua-time-limit", "1");
    sley_future *script =
        sley_spawn(sley_redis_command(f->client, NULL, "EVAL", "while true do end", "0"));
    run_until(strstr(ask(f->other, "PING"), "EREMOTEIO BUSY"));

    sley_redis *newcomer;
    assert_int_equal(sley_redis_create(&newcomer, f->address, NULL), 0);
    assert_contains(ask(newcomer, "GET", "key"), "EREMOTEIO BUSY");
    sley_redis_destroy(newcomer);
    assert_answer("+OK", f->client, "script", "kill");
    assert_int_equal(join_and_release(script), -EREMOTEIO);
    assert_contains(ask(f->client, "FUNCTION", "KILL"), "NOTBUSY");
}

RUN_TESTS(cmocka_unit_test(bad_options_are_refused_with_a_reason),
          redis_test(every_connection_logs_in_and_selects),
          redis_test(attempts_back_off_and_the_hook_hears_of_each),
          redis_test(a_dead_server_fails_commands_until_it_is_back),
          redis_test(no_command_runs_twice_when_the_server_is_killed_mid_pipeline),
          redis_test(a_connect_function_makes_the_stream_and_says_why_not),
          redis_test(a_server_that_cannot_save_still_serves_reads),
          redis_test(a_replica_without_its_master_can_be_promoted),
          redis_test(a_server_that_loads_for_long_can_be_asked_how_far_it_is),
          redis_test(a_script_that_never_ends_can_be_killed),
          redis_test(the_hook_may_destroy_the_client), redis_test(it_works_over_a_unix_socket))
