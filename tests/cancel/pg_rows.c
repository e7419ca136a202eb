/* Rows for the PostgreSQL client. Each op inserts rows, which a second client counts. */
#include "driver.h"

#include "support/daemon.h"

#include <sley/pg.h>

#include <stdio.h>

static struct daemon server;
static sley_pg *client, *other;
static sley_pg_result result;
static sley_future *unlocking;
static char key[32];

static int set_up(void **state)
{
    (void)state;
    if (!server.pid) {
        daemon_open(&server, "postgres");
        daemon_start(&server);
        daemon_keep(&server);
    }
    const sley_pg_options one = {.max_connections = 1};
    const char *conninfo = postgres_conninfo(server.ports[0].address);
    assert_int_equal(sley_pg_create(&client, conninfo, &one), 0);
    assert_int_equal(sley_pg_create(&other, conninfo, &one), 0);
    return (int)sley_await(
        sley_pg_script(other, NULL, "create table if not exists marks (key int)"));
}

static int tear_down(void **state)
{
    (void)state;
    sley_pg_destroy(client);
    sley_pg_destroy(other);
    return 0;
}

static int64_t number_from(sley_pg *db, const char *sql)
{
    sley_pg_result rows;
    int64_t number = -1;
    check_equal(sley_await(sley_pg_query(db, &rows, sql, key)), 0);
    check_equal(sley_pg_integer(&rows, 0, 0, &number), 0);
    sley_pg_result_clear(&rows);
    return number;
}

static void open_connected(void)
{
    static unsigned serial;
    (void)snprintf(key, sizeof key, "%u", ++serial);
    check_equal(number_from(client, "select $1::int"), serial);
}

static void open_unconnected(void)
{
    open_connected();
    sley_pg_destroy(client);
    check_equal(sley_pg_create(&client, postgres_conninfo(server.ports[0].address), NULL), 0);
}

static void open_locked(void)
{
    open_connected();
    check_equal(number_from(other, "select 1 from pg_advisory_lock($1)"), 1);
}

static void unlock(void)
{
    unlocking =
        sley_spawn_on(elsewhere(), sley_pg_script(other, NULL, "select pg_advisory_unlock_all()"));
}

#define INSERT \
    "insert into marks select $1 from pg_advisory_xact_lock($1::int), generate_series(1, 2)"
MAKER(make_query, sley_pg_query_n(client, LEND(result), INSERT, (const char *[]){key}, NULL, 1))

static sley_op *make_script(void)
{
    char sql[160];
    (void)snprintf(sql, sizeof sql, "insert into marks values (%s); insert into marks values (%s)",
                   key, key);
    return sley_pg_script(client, LEND(result), sql);
}

static ssize_t insert_twice(sley_pg *connection, void *unused)
{
    (void)unused;
    const char *sql = "insert into marks values ($1)";
    return sley_await(sley_sequence(sley_pg_query(connection, NULL, sql, key),
                                    sley_pg_query(connection, NULL, sql, key)));
}

static ssize_t transact(sley_pg *connection, void *unused)
{
    return sley_await(sley_pg_transaction(connection, NULL, insert_twice, unused));
}

MAKER(make_transaction, sley_pg_transaction(client, LEND(result), insert_twice, NULL))
MAKER(make_lease, sley_pg_lease(client, LEND(result), transact, NULL))

/* The op's own client must see what the other does: it is in no transaction, and hears no old
 * answer. */
static void audit(ssize_t status)
{
    const char *sql = "select count(*) from marks where key = $1";
    int64_t count = took_effect(status, 0) ? 2 : 0;
    if (this_row->release)
        check_equal(join_and_release(unlocking), 0);
    check(!result.in_doubt);
    sley_pg_result_clear(&result);
    check_equal(number_from(client, sql), count);
    check_equal(number_from(other, sql), count);
}

#define TRAITS (WORKS | ANY_THREAD)

static const struct row rows[] = {
    ROW(sley_pg_query_n, "", open_locked, make_query, unlock, audit, TRAITS, 5),
    ROW(sley_pg_query_n, "_that_connects", open_unconnected, make_query, NULL, audit, TRAITS, 8),
    ROW(sley_pg_script, "", open_connected, make_script, NULL, audit, TRAITS, 4),
    ROW(sley_pg_transaction, "", open_connected, make_transaction, NULL, audit, TRAITS, 2),
    ROW(sley_pg_lease, "", open_connected, make_lease, NULL, audit, TRAITS, 4),
};

RUN_ROWS(rows, set_up, tear_down)
