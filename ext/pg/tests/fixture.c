/* Starts the tests' server, and runs the relay in front of it. */
#include "fixture.h"

#include <sley/tls.h>

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

sley_pg *db, *other;
sley_pg_result result;
struct relay relay;

static struct daemon server;
static struct server front;
static sley_future *relaying;
static enum tampering tampering;

/* The server takes only a key that others cannot read. */
static void give_to_server(const char *setting, const char *name)
{
    char path[512];
    (void)snprintf(path, sizeof path, "%s/%s", server.folder, name);
    assert_int_equal(rename(certificate_path(name), path), 0);
    assert_int_equal(chmod(path, 0600), 0);
    daemon_configure(&server, "%s = '%s'", setting, path);
}

static void start_server(void)
{
    daemon_open(&server, "postgres");
    daemon_configure(&server, "ssl = on");
    give_to_server("ssl_cert_file", "good.pem");
    give_to_server("ssl_key_file", "good.key");
    daemon_start(&server);
    daemon_keep(&server);
}

const char *server_port(void) { return strchr(server.ports[0].address, ':') + 1; }

void reopen(sley_pg_options options, const char *format, ...)
{
    char conninfo[1024];
    size_t size = (size_t)snprintf(conninfo, sizeof conninfo, "%s ",
                                   postgres_conninfo(server.ports[0].address));
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(conninfo + size, sizeof conninfo - size, format, arguments);
    va_end(arguments);
    if (!options.max_connections)
        options.max_connections = 1;
    sley_pg_destroy(db);
    assert_int_equal(sley_pg_create(&db, conninfo, &options), 0);
}

int pg_set_up(void **state)
{
    (void)state;
    if (!server.pid)
        start_server();
    reopen((sley_pg_options){0}, " ");
    assert_int_equal(sley_pg_create(&other, postgres_conninfo(server.ports[0].address), NULL), 0);
    return (int)sley_await(sley_pg_script(
        other, NULL, "drop table if exists notes; create table notes (n int primary key)"));
}

int pg_tear_down(void **state)
{
    (void)state;
    sley_pg_result_clear(&result);
    sley_pg_destroy(db);
    sley_pg_destroy(other);
    db = other = NULL;
    if (relaying) {
        (void)sley_future_stop(relaying);
        sley_future_release(relaying);
        server_close(&front);
        relaying = NULL;
    }
    return 0;
}

const char *first_value(sley_op *op)
{
    static char text[SLEY_PG_WHY];
    const char *value = sley_await(op) < 0 ? result.why : sley_pg_text(&result, 0, 0);
    (void)snprintf(text, sizeof text, "%s", value ? value : "NULL");
    sley_pg_result_clear(&result);
    return text;
}

bool has_failed(ssize_t actual, ssize_t status, bool doubt, const char *words)
{
    bool as_expected = actual == status && result.in_doubt == doubt && strstr(result.why, words) &&
                       !result.opaque && result.rows == 0;
    if (!as_expected)
        print_error("it gave %zd, in_doubt %d: %s\n", actual, result.in_doubt, result.why);
    return as_expected;
}

void wait_for_waiters(const char *count)
{
    const char *sql = "select count(*) from pg_stat_activity "
                      "where wait_event = 'PgSleep' or wait_event_type = 'Lock'";
    for (bool reached = false; !reached;) {
        sley_pg_result rows; /* The statement that is waited for may be using `result`. */
        assert_int_equal(sley_await(sley_pg_query(other, &rows, sql)), 0);
        reached = strcmp(sley_pg_text(&rows, 0, 0), count) == 0;
        sley_pg_result_clear(&rows);
    }
}

ssize_t cancel_once_waiting(sley_op *op)
{
    sley_future *future = sley_spawn(op);
    wait_for_waiters("1");
    sley_future_cancel(future);
    return join_and_release(future);
}

/* ---- The relay ---- */

static ssize_t pass_on_whole_answers(void *streams)
{
    static const char ready[] = "Z\0\0\0\5I";
    static char answer[1 << 16];
    const size_t mark = sizeof ready - 1, record = 1 << 14;
    sley_stream *back = ((sley_stream **)streams)[0], *client = ((sley_stream **)streams)[1];
    for (size_t size = 0;;) {
        ssize_t got = sley_await(sley_read(back, answer + size, sizeof answer - size));
        if (got <= 0)
            return got;
        size += (size_t)got;
        if (size < mark || memcmp(answer + size - mark, ready, mark) != 0)
            continue;
        size_t first = size > record ? size - record : 0;
        (void)sley_await(sley_sequence(sley_write(client, answer, first), sley_flush(client),
                                       sley_write(client, answer + first, size - first)));
        size = 0;
    }
}

static ssize_t relay_with_tls(sley_stream *client)
{
    sley_tls *tls;
    sley_stream *back = NULL;
    sley_tls_options options = {.cert_file = certificate_path("renewed.pem"),
                                .key_file = certificate_path("renewed.key")};
    if (check_equal(sley_tls_server_create(&tls, &options, NULL), 0) &&
        check_equal(
            sley_await(sley_sequence(sley_write(client, "S", 1), sley_tls_accept(client, tls, NULL),
                                     sley_connect(&back, server.ports[0].address, NULL))),
            0)) {
        sley_stream *streams[] = {back, client};
        (void)sley_await(sley_any_of(sley_copy(client, back),
                                     sley_task(pass_on_whole_answers, (void *)streams)));
    }
    sley_stream_close(back);
    sley_tls_destroy(tls);
    return 0;
}

static ssize_t relay_connection(sley_stream *client, void *unused)
{
    (void)unused;
    static const char cancel_code[] = {0x04, (char)0xd2, 0x16, 0x2e};
    char head[8];
    if (sley_await(sley_read_exact(client, head, sizeof head)) < 0)
        return 0;
    if (tampering == END_WITH_FULL_RECORD)
        return relay_with_tls(client);
    if (memcmp(head + 4, cancel_code, sizeof cancel_code) == 0) {
        bool first = relay.requests++ == 0;
        sley_event_set(&relay.arrived, 0);
        if (tampering == LOSE_FIRST_CANCEL && first)
            return 0;
        if (tampering == HOLD_CANCELS && sley_await(sley_event_wait(&relay.released)) < 0)
            return 0;
    }
    sley_stream *back;
    if (sley_await(sley_connect(&back, server.ports[0].address, NULL)) == 0 &&
        sley_await(sley_write(back, head, sizeof head)) >= 0)
        (void)sley_await(sley_any_of(sley_copy(client, back), sley_copy(back, client)));
    sley_stream_close(back);
    return 0;
}

void reopen_through_relay(sley_pg_options options, enum tampering how)
{
    relay = (struct relay){0};
    tampering = how;
    front = server_open(LOOPBACK4, NULL);
    relaying = sley_spawn(sley_serve(front.listener, relay_connection, NULL, NULL));
    reopen(options, "port=%s sslmode=%s", strchr(front.address, ':') + 1,
           how == END_WITH_FULL_RECORD ? "require" : "disable");
}
