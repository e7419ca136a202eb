/* sley-pg against a real server. It is one program, since each would have to start its own. */
#include "fixture.h"

#include "support/names.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SLEEP "select pg_sleep(600)"
#define BACKEND "select pg_backend_pid()"
#define END_ITSELF "select pg_terminate_backend(pg_backend_pid()), pg_sleep(600)"

static sley_op *query(const char *sql) { return sley_pg_query(db, &result, sql); }
static sley_op *script(const char *sql) { return sley_pg_script(db, &result, sql); }

static void prepare(const char *sql)
{
    assert_int_equal(sley_await(sley_pg_script(other, NULL, sql)), 0);
}

static long backend(void) { return strtol(ask(db, BACKEND), NULL, 10); }

/* ---- Statements ---- */

static void values_stay_values(void **state)
{
    (void)state;
    const char *text = "'); drop table notes; -- \\ $2 \"é\"\n";
    assert_answer(text, db, "select $1::text", text);
    assert_answer("true", db, "select ($1::text is null and $2 = '')::text", NULL, "");
    assert_answer("5", db, "select $1::int + $2", "2", "3");
    assert_fails(sley_pg_query(db, &result, "select $1::text", "\xff"), -EREMOTEIO, false, "UTF8");

    char changing[] = "before";
    sley_op *op = sley_pg_query(db, &result, "select $1", changing);
    changing[0] = 'X';
    assert_string_equal(first_value(op), "before");
}

static void bytes_make_the_round_trip(void **state)
{
    (void)state;
    char bytes[256], back[256];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (char)i;
    const char *values[] = {bytes, "text", ""};
    const size_t sizes[] = {sizeof bytes, SLEY_PG_STRING, 0};
    assert_int_equal(
        sley_await(sley_pg_query_n(db, &result, "select $1, $2, $3", values, sizes, 3)), 0);
    assert_int_equal(sley_pg_bytes(&result, 0, 0, back, sizeof back), sizeof bytes);
    assert_memory_equal(back, bytes, sizeof bytes);
    assert_int_equal(sley_pg_bytes(&result, 0, 0, back, sizeof back - 1), -EMSGSIZE);
    assert_int_equal(sley_pg_bytes(&result, 0, 1, back, sizeof back), -EINVAL);
    assert_int_equal(sley_pg_bytes(&result, 0, 2, NULL, 0), 0);
    assert_int_equal(sley_pg_bytes(&result, 0, 3, back, sizeof back), -ENODATA);
}

static void results_are_read_by_place_and_by_name(void **state)
{
    (void)state;
    int64_t n;
    assert_int_equal(sley_await(query("select n, null as \"No\", '1x', 9223372036854775808 "
                                      "from generate_series(-1, 1) n")),
                     0);
    reopen((sley_pg_options){0}, " "); /* The result outlives its client. */
    assert_true(result.rows == 3 && result.columns == 4 && !result.why[0] && !result.sqlstate[0]);
    assert_true(sley_pg_integer(&result, 0, sley_pg_column(&result, "n"), &n) == 0 && n == -1);
    assert_int_equal(sley_pg_integer(&result, 0, 1, &n), -ENODATA);
    assert_int_equal(sley_pg_integer(&result, 0, 2, &n), -EINVAL);
    assert_int_equal(sley_pg_integer(&result, 0, 3, &n), -ERANGE);
    assert_int_equal(sley_pg_column(&result, "No"), 1);
    assert_string_equal(sley_pg_column_name(&result, 1), "No");
    assert_null(sley_pg_column_name(&result, 4));
    assert_null(sley_pg_text(&result, 3, 0));
    assert_null(sley_pg_text(&result, 0, sley_pg_column(&result, "no")));
    sley_pg_result_clear(&result);
    assert_int_equal(sley_await(query("insert into notes values (1), (2)")), 0);
    assert_true(result.affected == 2 && result.rows == 0);
}

static void errors_have_their_code_and_keep_the_connection(void **state)
{
    (void)state;
    long before = backend();
    assert_fails(query("insert into notes values (1), (1)"), -EREMOTEIO, false, "already exists");
    assert_string_equal(result.sqlstate, "23505");
    assert_fails(query("select 1; select 2"), -EREMOTEIO, false, "multiple commands");
    assert_answer("NULL", db, "");
    assert_int_equal(backend(), before);
}

static void a_statement_whose_commit_fails_is_a_failure(void **state)
{
    (void)state;
    prepare("alter table notes add m int unique deferrable initially deferred");
    assert_fails(query("insert into notes values (1, 0), (2, 0) returning n"), -EREMOTEIO, false,
                 "duplicate");
    assert_notes("");
}

static void a_script_is_whole_unless_it_commits(void **state)
{
    (void)state;
    assert_string_equal(first_value(script("insert into notes values (1); select 'last'")), "last");
    assert_fails(script("insert into notes values (2); select 1/0"), -EREMOTEIO, false, "zero");
    assert_fails(script("begin; insert into notes values (3); commit; select 1/0"), -EREMOTEIO,
                 true, "zero");
    assert_true(has_failed(
        cancel_once_waiting(script("begin; insert into notes values (4); commit; " SLEEP)),
        -EINPROGRESS, true, "cancel"));
    assert_notes("1 3 4");
}

static void a_statement_that_can_commit_on_its_way_fails_in_doubt(void **state)
{
    (void)state;
    assert_fails(query("/* a /* nested */ comment */ -- and a line\n"
                       "DO $$begin insert into notes values (1); commit; perform 1/0; end$$"),
                 -EREMOTEIO, true, "zero");
    assert_notes("1");
    assert_fails(query("create index concurrently broken on notes ((1 / (n - 1)))"), -EREMOTEIO,
                 true, "zero");
    prepare("drop index broken");
    assert_fails(query("/* call */ select 1/0"), -EREMOTEIO, false, "zero");
}

static void copy_is_refused(void **state)
{
    (void)state;
    assert_fails(query("copy notes from stdin"), -ENOTSUP, false, "COPY");
    assert_fails(query("copy (select generate_series(1, 1000000000)) to stdout"), -ENOTSUP, true,
                 "COPY");
    assert_fails(script("select 1; copy notes from stdin; select 2"), -ENOTSUP, false, "COPY");
    assert_answer("1", db, "select 1");
}

static void no_transaction_stays_open_in_the_pool(void **state)
{
    (void)state;
    assert_fails(script("begin; insert into notes values (1)"), -EINVAL, false, "rolled back");
    assert_logged_once("use sley_pg_transaction");
    assert_fails(script("begin; select 1/0"), -EREMOTEIO, false, "zero");
    assert_answer("NULL", db, "insert into notes values (2)");
    assert_notes("2");
}

static void bad_arguments_are_refused(void **state)
{
    (void)state;
    sley_pg *none = db;
    assert_int_equal(sley_pg_create(&none, "hots=a", NULL), -EINVAL);
    assert_null(none);
    assert_logged_once("\"hots\"");
    assert_int_equal(sley_pg_create(&none, "password=open sesame", NULL), -EINVAL);
    assert_int_equal(log_take("sesame"), 0);
    assert_logged_once("cannot read the connection string");
    assert_int_equal(sley_pg_create(&none, "", &(sley_pg_options){.cancel_timeout = -1}), -EINVAL);
    assert_int_equal(sley_pg_create(&none, "", &(sley_pg_options){.reserved = {1}}), -EINVAL);
    assert_int_equal(log_take("sley_pg_create needs"), 2);

    const char *values[] = {""};
    assert_fails(query(NULL), -EINVAL, false, "needs");
    assert_fails(sley_pg_script(NULL, &result, ""), -EINVAL, false, "needs");
    assert_fails(sley_pg_lease(db, &result, NULL, NULL), -EINVAL, false, "needs");
    assert_fails(sley_pg_query_n(db, &result, "", values, NULL, 65536), -E2BIG, false, "at most");
    assert_fails(sley_pg_query_n(db, &result, "", values, (size_t[]){1 << 30}, 1), -E2BIG, false,
                 "at most");
    assert_int_equal(log_take("sley-pg"), 5);
}

static void note_notice(const char *severity, const char *message, void *arg)
{
    trace("%s/%s/%.7s", (const char *)arg, severity, message);
}

static int hear_notices(const char *conninfo)
{
    sley_pg *client;
    check_equal(sley_pg_create(&client, conninfo, NULL), 0);
    check_equal(sley_await(sley_pg_query(client, NULL, "do $$ begin raise warning 'w'; end $$")),
                0);
    sley_pg_destroy(client);
    return 0;
}

static void notices_go_to_the_hook_or_nowhere(void **state)
{
    (void)state;
    /* The server warns of this setting as the role logs in. */
    prepare("create role noisy login; alter role noisy set default_text_search_config = 'gone'");
    reopen((sley_pg_options){.notice = note_notice, .arg = "arg"}, "user=noisy");
    assert_answer("NULL", db, "do $$ begin raise notice 'hello'; end $$");
    assert_trace("arg/WARNING/invalid arg/NOTICE/hello");

    char address[32], conninfo[320];
    (void)snprintf(address, sizeof address, ":%s", server_port());
    (void)snprintf(conninfo, sizeof conninfo, "%s user=noisy", postgres_conninfo(address));
    struct child child;
    run_in_child(&child, hear_notices, conninfo);
    assert_int_equal(child.exit_code, 0);
    assert_string_equal(child.output, "");
}

/* ---- Cancels ---- */

static void a_cancel_stops_the_statement_on_the_server(void **state)
{
    (void)state;
    assert_true(
        has_failed(cancel_once_waiting(query("insert into notes select 1 from pg_sleep(600)")),
                   -ECANCELED, false, "cancel"));
    assert_answer("0", other, "select count(*) from pg_stat_activity where wait_event = 'PgSleep'");
    assert_notes("");
    assert_fails(script("set local statement_timeout = 1; " SLEEP), -EREMOTEIO, false, "timeout");
}

static void a_lost_cancel_request_is_repeated(void **state)
{
    (void)state;
    reopen_through_relay((sley_pg_options){0}, LOSE_FIRST_CANCEL);
    assert_int_equal(cancel_once_waiting(query(SLEEP)), -ECANCELED);
    assert_true(relay.requests >= 2);
}

static ssize_t outrun_a_cancel(sley_pg *connection, void *unused)
{
    (void)unused;
    sley_op *insert =
        sley_pg_query(connection, NULL, "insert into notes select 1 from pg_advisory_xact_lock(1)");
    ssize_t status;
    (void)sley_await(sley_any_of(sley_key_wait(1), sley_into(&status, insert)));
    check_equal(status, 0);
    trace("ended");
    return sley_await(sley_pg_query(connection, NULL, "select pg_sleep(0.05)"));
}

static void a_late_cancel_does_not_stop_the_next_statement(void **state)
{
    (void)state;
    reopen_through_relay((sley_pg_options){.cancel_timeout = AGES}, HOLD_CANCELS);
    prepare("select pg_advisory_lock(1)");
    sley_future *lease = sley_spawn(sley_pg_lease(db, NULL, outrun_a_cancel, NULL));
    wait_for_waiters("1");
    (void)sley_key_notify(1, 0);
    assert_int_equal(sley_await(sley_event_wait(&relay.arrived)), 0);
    prepare("select pg_advisory_unlock(1)");
    run_until(strcmp(ask(other, "select count(*) from notes"), "1") == 0);
    prepare("select pg_sleep(0.01)");
    assert_trace("");
    sley_event_set(&relay.released, 0);
    assert_int_equal(join_and_release(lease), 0);
    assert_trace("ended");
}

/* Lets the request through, and waits until nothing is left of it or of its statement. */
static void release_the_request(size_t descriptors)
{
    sley_event_set(&relay.released, 0);
    wait_for_waiters("0");
    run_until(open_descriptor_count() <= descriptors);
}

static void an_unconfirmed_cancel_leaves_the_outcome_in_doubt(void **state)
{
    (void)state;
    reopen_through_relay((sley_pg_options){.cancel_timeout = SLEY_MS(100)}, HOLD_CANCELS);
    size_t descriptors = open_descriptor_count();
    assert_true(has_failed(cancel_once_waiting(query(SLEEP)), -EINPROGRESS, true, "unknown"));
    assert_answer("1", db, "select 1");
    prepare("select pg_terminate_backend(pid) from pg_stat_activity where wait_event = 'PgSleep'");
    reopen((sley_pg_options){0}, " ");
    release_the_request(descriptors);
}

/* ---- Transactions and leases ---- */

/* Runs each statement of a list that ends with NULL, and stops at a failure. */
static ssize_t run_all(sley_pg *connection, void *list)
{
    ssize_t status = 0;
    for (const char **sql = (const char **)list; *sql && status == 0; sql++)
        status = sley_await(sley_pg_query(connection, NULL, *sql));
    return status;
}

static ssize_t ignore_failure(sley_pg *connection, void *list)
{
    (void)run_all(connection, list);
    (void)sley_await(sley_pg_query(connection, NULL, "insert into notes values (9)"));
    return 7;
}

static ssize_t give_up(sley_pg *connection, void *list)
{
    check_equal(run_all(connection, list), 0);
    return -ENOENT;
}

#define LIST(...) ((void *)(const char *[]){__VA_ARGS__, NULL})
#define TRANSACTION(fn, ...) sley_pg_transaction(db, &result, fn, LIST(__VA_ARGS__))
#define INSERT "insert into notes values (1)"

static void a_transaction_commits_only_if_its_body_succeeds(void **state)
{
    (void)state;
    long before = backend();
    assert_fails(TRANSACTION(give_up, INSERT), -ENOENT, false, "No such");
    assert_fails(TRANSACTION(run_all, INSERT, INSERT), -EREMOTEIO, false, "duplicate");
    assert_fails(TRANSACTION(ignore_failure, INSERT, "select 1/0"), -EREMOTEIO, false, "zero");
    assert_string_equal(result.sqlstate, "22012");
    assert_notes("");
    assert_int_equal(sley_await(TRANSACTION(ignore_failure, INSERT)), 7);
    assert_notes("1 9");
    assert_int_equal(backend(), before);
}

static ssize_t succeed_though_cancelled(sley_pg *connection, void *list)
{
    check_equal(run_all(connection, list), 0);
    sley_event_set(&relay.arrived, 0);
    check_equal(sley_await(sley_sleep(AGES)), -ECANCELED);
    return 0;
}

static void a_cancelled_transaction_rolls_back(void **state)
{
    (void)state;
    assert_true(has_failed(cancel_once_waiting(TRANSACTION(run_all, INSERT, SLEEP)), -ECANCELED,
                           false, "cancel"));
    ssize_t status;
    sley_event_reset(&relay.arrived);
    (void)sley_await(
        sley_any_of(sley_event_wait(&relay.arrived),
                    sley_into(&status, TRANSACTION(succeed_though_cancelled, INSERT))));
    assert_int_equal(status, -ECANCELED);
    assert_answer("0", other, "select count(*) from pg_stat_activity where state like 'idle in%'");
    assert_notes("");
}

static void run_at_commit(const char *sql)
{
    char text[512];
    (void)snprintf(text, sizeof text,
                   "drop function if exists late cascade; create function late() returns trigger "
                   "language plpgsql as $$ begin execute '%s'; return null; end $$; "
                   "create constraint trigger late after insert on notes initially deferred "
                   "for each row execute function late()",
                   sql);
    prepare(text);
}

static void only_a_commit_that_is_cut_off_is_in_doubt(void **state)
{
    (void)state;
    assert_fails(TRANSACTION(run_all, INSERT, END_ITSELF), -ENOTCONN, false, "terminating");
    assert_fails(TRANSACTION(ignore_failure, INSERT, END_ITSELF), -ENOTCONN, false, "terminating");
    run_at_commit("select 1/0");
    assert_fails(TRANSACTION(run_all, INSERT), -EREMOTEIO, false, "zero");
    run_at_commit(SLEEP);
    assert_true(
        has_failed(cancel_once_waiting(TRANSACTION(run_all, INSERT)), -ECANCELED, false, "cancel"));
    run_at_commit(END_ITSELF);
    assert_fails(TRANSACTION(run_all, INSERT), -ECONNRESET, true, "terminating");
    assert_notes("");
}

static void a_body_cannot_go_on_outside_its_transaction(void **state)
{
    (void)state;
    assert_fails(TRANSACTION(ignore_failure, INSERT, "commit"), -ENOTCONN, true,
                 "ended the transaction");
    assert_logged_once("ended the transaction");
    assert_notes("1");
}

static ssize_t use_outer(sley_pg *inner, void *outer)
{
    (void)inner;
    return sley_await(sley_pg_query(outer, NULL, "select 1"));
}

static ssize_t nest(sley_pg *connection, void *unused)
{
    (void)unused;
    check_equal(sley_await(sley_pg_transaction(connection, NULL, use_outer, connection)), -EDEADLK);
    check_equal(
        sley_await(sley_all_of(
            sley_pg_transaction(connection, NULL, run_all, LIST(INSERT, INSERT)),
            sley_pg_transaction(connection, NULL, run_all, LIST("insert into notes values (2)")),
            sley_pg_query(connection, NULL, "insert into notes values (3)"))),
        -EREMOTEIO);
    sley_pg_destroy(connection);
    return sley_start(sley_pg_query(connection, NULL, "insert into notes values (4)"));
}

static void nested_transactions_take_turns_and_fail_alone(void **state)
{
    (void)state;
    assert_int_equal(sley_await(sley_pg_transaction(db, &result, nest, NULL)), 0);
    assert_logged_once("outer connection");
    assert_logged_once("sley_pg_destroy");
    assert_notes("2 3 4");
}

static ssize_t commit_after_failure(sley_pg *connection, void *list)
{
    (void)run_all(connection, list);
    return run_all(connection, LIST(" COMMIT"));
}

#define LEASE(fn, ...) sley_pg_lease(db, &result, fn, LIST(__VA_ARGS__))

static void a_lease_leaves_nothing_behind(void **state)
{
    (void)state;
    assert_int_equal(
        cancel_once_waiting(LEASE(run_all, "set application_name = 'mine'",
                                  "select pg_advisory_lock(2)", "begin", INSERT, SLEEP)),
        -ECANCELED);
    assert_answer("", db, "show application_name");
    assert_answer("t", other, "select pg_try_advisory_xact_lock(2)");
    assert_fails(LEASE(run_all, "begin", INSERT), -EINVAL, false, "rolled back");
    assert_logged_once("left a transaction open");
    assert_fails(LEASE(commit_after_failure, "begin", INSERT, INSERT), -EREMOTEIO, false,
                 "duplicate");
    assert_notes("");
}

/* ---- Connections ---- */

static void a_connection_that_the_server_closed_is_replaced(void **state)
{
    (void)state;
    const char *modes[] = {"disable", "require"};
    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        char pid[32];
        reopen((sley_pg_options){0}, "sslmode=%s", modes[i]);
        (void)snprintf(pid, sizeof pid, "%ld", backend());
        assert_answer("NULL", db, "listen news");
        prepare("notify news");
        assert_answer("t", other, "select pg_terminate_backend($1)", pid);
        run_until(strcmp(ask(other, "select 1 from pg_stat_activity where pid = $1", pid), "1") !=
                  0);
        assert_answer("1", db, "select 1");
        assert_fails(query(END_ITSELF), -ECONNRESET, true, "terminating");
        assert_answer("2", db, "select 2");
    }
}

static void an_idle_connection_is_closed_in_time(void **state)
{
    (void)state;
    reopen((sley_pg_options){.idle_timeout = SLEY_MS(1)}, " ");
    size_t descriptors = open_descriptor_count();
    assert_answer("1", db, "select 1");
    run_until(open_descriptor_count() == descriptors);
}

static const char *port_of(const struct port *port) { return strchr(port->address, ':') + 1; }

static void hosts_that_refuse_or_are_silent_are_passed_over(void **state)
{
    (void)state;
    int filler;
    struct port closed = closed_port(LOOPBACK4), mute = listening_port(LOOPBACK4);
    struct port full = silent_port(&filler);
    sley_pg_options hasty = {.connect_timeout = SLEY_MS(20)};
    reopen((sley_pg_options){0}, "port=%s", port_of(&closed));
    assert_fails(query("select 1"), -ENOTCONN, false, "refused");
    reopen(hasty, "host=127.0.0.1,127.0.0.1 port=%s,%s", port_of(&full), port_of(&mute));
    assert_fails(query("select 1"), -ENOTCONN, false, "did not answer in time");
    assert_non_null(strstr(result.why, port_of(&mute)));
    reopen((sley_pg_options){0}, "port=%s", port_of(&mute));
    assert_int_equal(sley_await(sley_timeout(SLEY_MS(20), query("select 1"))), -ETIMEDOUT);

    /* The real server has the same limit, so on a loaded machine it needs a longer one. */
    for (ssize_t status = -1; status < 0; hasty.connect_timeout *= 2) {
        assert_true(hasty.connect_timeout < 2 * SLACK);
        reopen(hasty, "host=/nonexistent,127.0.0.1,127.0.0.1,localhost port=,%s,%s,%s",
               port_of(&closed), port_of(&mute), server_port());
        status = sley_await(query("select 1"));
    }
    assert_string_equal(result.why, "");
    close(closed.fd);
    close(mute.fd);
    close(full.fd);
    close(filler);
}

static void bad_settings_are_explained(void **state)
{
    (void)state;
    const char *cases[][2] = {{"user=stranger", "does not exist"},
                              {"target_session_attrs=standby", "not in hot standby"},
                              {"port=1,2", "differ in length"},
                              {"sslmode=sometimes", "sslmode"},
                              {"connect_timeout=soon", "connect_timeout"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        reopen((sley_pg_options){0}, "%s", cases[i][0]);
        assert_fails(query("select 1"), -ENOTCONN, false, cases[i][1]);
    }
}

static void tls_checks_the_name_and_carries_much(void **state)
{
    (void)state;
    const char *tls = "sslmode=verify-full sslrootcert=";
    reopen((sley_pg_options){0}, "%s%s host=elsewhere.test hostaddr=127.0.0.1", tls,
           certificate_path("ca.pem"));
    assert_fails(query("select 1"), -ENOTCONN, false, "does not match host name");
    reopen((sley_pg_options){0}, "%s%s host=localhost", tls, certificate_path("ca.pem"));
    assert_answer("t", db, "select ssl from pg_stat_ssl where pid = pg_backend_pid()");

    static char large[8 << 20];
    memset(large, 'x', sizeof large - 1);
    assert_int_equal(sley_await(sley_pg_query(db, &result, "select $1", large)), 0);
    assert_int_equal(strcmp(sley_pg_text(&result, 0, 0), large), 0);
    sley_pg_result_clear(&result);
    assert_int_equal(cancel_once_waiting(query(SLEEP)), -ECANCELED);
}

/* Part of a row is in libpq's buffer of 16 KiB, so its read leaves the record's end in OpenSSL. */
static void the_end_of_a_tls_record_is_not_waited_for(void **state)
{
    (void)state;
    reopen_through_relay((sley_pg_options){0}, END_WITH_FULL_RECORD);
    assert_int_equal(sley_await(query("select repeat('x', 1000) from generate_series(1, 20)")), 0);
    assert_int_equal(result.rows, 20);
}

static void cancel_a_look_up(void)
{
    check_equal(sley_pg_create(&db, "host=slow.test", NULL), 0);
    sley_future *future = sley_spawn(query("select 1"));
    name_server_wait_for(1);
    check_equal(sley_future_stop(future), -ECANCELED);
    sley_future_release(future);
    name_server_answer(VERDICT_NO_SUCH_NAME);
    check(has_failed(sley_await(query("select 1")), -ENOTCONN, false, "slow.test"));
    sley_pg_destroy(db);
}

static void a_look_up_holds_neither_the_loop_nor_a_cancel(void **state)
{
    (void)state;
    assert_in_private_names(cancel_a_look_up, "");
}

/* ---- Where it runs ---- */

static ssize_t add_note(sley_pg *connection, void *unused)
{
    (void)unused;
    return run_all(connection, LIST("lock notes", "insert into notes select count(*) from notes"));
}

static void workers_and_handlers_share_a_bounded_pool(void **state)
{
    (void)state;
    sley_pool *pool;
    sley_op *ops[40];
    reopen((sley_pg_options){.max_connections = 3}, "application_name=shared");
    assert_int_equal(sley_pool_create(&pool, 3), 0);
    for (size_t i = 0; i < COUNT_OF(ops); i++)
        ops[i] = sley_on(sley_pool_executor(pool), sley_pg_transaction(db, NULL, add_note, NULL));
    assert_int_equal(sley_await(sley_all_of_n(ops, COUNT_OF(ops))), 0);
    sley_pool_destroy(pool);
    assert_answer("t", other,
                  "select count(*) between 1 and 3 from pg_stat_activity "
                  "where application_name = 'shared'");
    ssize_t status;
    start_into(&status, query("select count(*) from notes"));
    run_until(status != PENDING);
    assert_int_equal(status, 0);
    assert_string_equal(sley_pg_text(&result, 0, 0), "40");
}

/* ---- On the simulation ---- */

static ssize_t play_server(const sley_pg_sim_statement *statement, sley_pg_sim_reply *reply,
                           void *unused)
{
    (void)unused;
    const char *sql = statement->sql;
    trace("%d:%s", (int)statement->connection, sql);
    if (strcmp(sql, "echo") == 0) {
        check(statement->count == 2 && statement->sizes[0] == 4);
        check_equal(sley_pg_sim_add_row(reply, (const char *[]){"a", "b"}, statement->values, 2),
                    0);
        check_equal(sley_pg_sim_add_row(reply, NULL, statement->values, 1), -EINVAL);
        return 7;
    }
    if (strcmp(sql, "slow") == 0)
        return sley_await(sley_sleep(AGES));
    if (strcmp(sql, "deaf") == 0)
        return sley_await(sley_shield(SLEY_FOREVER, sley_sleep(AGES)));
    if (strcmp(sql, "bad") == 0)
        return sley_pg_sim_error(reply, "23505", "taken");
    return strcmp(sql, "crash") == 0 ? -EPIPE : 0;
}

static ssize_t nest_a_failure(sley_pg *connection, void *list)
{
    check_equal(sley_await(sley_pg_transaction(connection, NULL, run_all, list)), -EREMOTEIO);
    return 0;
}

static void a_function_answers_on_the_simulation(void **state)
{
    (void)state;
    assert_answer("1", db, "select 1"); /* This real connection must not be used there. */
    assert_int_equal(sley_loop_close(), 0);
    assert_int_equal(sley_loop_open(&(sley_loop_options){.backend = "sim"}), 0);
    assert_fails(query(INSERT), -ENOTSUP, false, "without a server");
    assert_logged_once("sley_pg_sim_serve");

    sley_future *server = sley_spawn(sley_pg_sim_serve(play_server, NULL));
    char byte;
    assert_int_equal(sley_await(sley_pg_query(db, &result, "echo", "\\x41", NULL)), 0);
    assert_logged_once("as many values");
    assert_true(result.rows == 1 && result.affected == 7 && sley_pg_column(&result, "b") == 1);
    assert_true(sley_pg_bytes(&result, 0, 0, &byte, 1) == 1 && byte == 'A');
    assert_null(sley_pg_text(&result, 0, 1));
    sley_pg_result_clear(&result);
    assert_fails(sley_timeout(SLEY_S(1), query("slow")), -ETIMEDOUT, false, "cancel");
    assert_fails(sley_timeout(SLEY_S(1), query("deaf")), -EINPROGRESS, true, "");
    assert_fails(query("crash"), -ECONNRESET, true, "");
    assert_trace("1:echo 1:slow 1:deaf 2:crash");

    assert_fails(TRANSACTION(ignore_failure, "bad"), -EREMOTEIO, false, "taken");
    assert_string_equal(result.sqlstate, "23505");
    assert_fails(TRANSACTION(run_all, "crash"), -ENOTCONN, false, "");
    assert_trace("3:BEGIN 3:bad 3:ROLLBACK 3:BEGIN 3:crash");
    assert_int_equal(sley_await(TRANSACTION(nest_a_failure, "bad")), 0);
    assert_trace("4:BEGIN 4:SAVEPOINT sley 4:bad 4:ROLLBACK TO sley; RELEASE sley 4:COMMIT");

    assert_int_equal(sley_future_stop(server), -ECANCELED);
    sley_future_release(server);
    assert_fails(query("echo"), -ENOTCONN, false, "stopped");
}

RUN_TESTS(pg_test(values_stay_values), pg_test(bytes_make_the_round_trip),
          pg_test(results_are_read_by_place_and_by_name),
          pg_test(errors_have_their_code_and_keep_the_connection),
          pg_test(a_statement_whose_commit_fails_is_a_failure),
          pg_test(a_script_is_whole_unless_it_commits),
          pg_test(a_statement_that_can_commit_on_its_way_fails_in_doubt), pg_test(copy_is_refused),
          pg_test(no_transaction_stays_open_in_the_pool), pg_test(bad_arguments_are_refused),
          pg_test(notices_go_to_the_hook_or_nowhere),
          pg_test(a_cancel_stops_the_statement_on_the_server),
          pg_test(a_lost_cancel_request_is_repeated),
          pg_test(a_late_cancel_does_not_stop_the_next_statement),
          pg_test(an_unconfirmed_cancel_leaves_the_outcome_in_doubt),
          pg_test(a_transaction_commits_only_if_its_body_succeeds),
          pg_test(a_cancelled_transaction_rolls_back),
          pg_test(only_a_commit_that_is_cut_off_is_in_doubt),
          pg_test(a_body_cannot_go_on_outside_its_transaction),
          pg_test(nested_transactions_take_turns_and_fail_alone),
          pg_test(a_lease_leaves_nothing_behind),
          pg_test(a_connection_that_the_server_closed_is_replaced),
          pg_test(an_idle_connection_is_closed_in_time),
          pg_test(hosts_that_refuse_or_are_silent_are_passed_over),
          pg_test(bad_settings_are_explained), pg_test(tls_checks_the_name_and_carries_much),
          pg_test(the_end_of_a_tls_record_is_not_waited_for),
          cmocka_unit_test(a_look_up_holds_neither_the_loop_nor_a_cancel),
          pg_test(workers_and_handlers_share_a_bounded_pool),
          pg_test(a_function_answers_on_the_simulation))
