/* Keeps a client's pool, and gives each op a connection to itself. */
#include "internal.h"

#include <stdlib.h>
#include <string.h>

enum { DEFAULT_CONNECTIONS = 10, MOST_CONNECTIONS = 1 << 20 };
#define DEFAULT_CANCEL_TIMEOUT SLEY_S(5)

/* ---- The pool's items ---- */

/* The op that leases an item connects it, so that a failure's words reach that op's result. */
static ssize_t allocate_item(void *out)
{
    void *item = calloc(1, sizeof(sley__pg_connection));
    *(void **)out = item;
    return item ? 0 : -ENOMEM;
}

static sley_op *make_item(void **out, void *unused)
{
    (void)unused;
    return sley_task(allocate_item, (void *)out);
}

static void destroy_item(void *item, void *unused)
{
    (void)unused;
    sley__pg_disconnect(item);
    free(item);
}

/* A server that closes an idle connection first says why, which libpq reports as a notice. The end
 * of the stream takes a further read to see, and may not have arrived. */
static bool is_still_open(sley__pg_connection *connection)
{
    if (connection->simulated || sley_sim_offline())
        return connection->simulated && sley__pg_sim_is_serving();
    connection->heard = false;
    do {
        if (!PQconsumeInput(connection->conn))
            return false;
    } while (sley__pg_drop_notifications(connection->conn));
    return !connection->heard;
}

static ssize_t lease_from_pool(sley__pg_client *client, sley_pg_result *result,
                               sley__pg_connection **out)
{
    void *item;
    ssize_t status = 0;
    if (!sley_lease_try(client->pool, &item))
        status = sley_await(sley_lease(client->pool, &item));
    if (status < 0)
        return sley__pg_fail_plainly(result, status);

    sley__pg_connection *connection = item;
    connection->client = client;
    if (!sley__pg_is_up(connection) || !is_still_open(connection)) {
        sley__pg_disconnect(connection);
        status = sley__pg_connect(connection, result);
    }
    if (status < 0)
        sley_lease_drop(client->pool, connection);
    else
        *out = connection;
    return status;
}

/* ---- The handles of transactions and leases ---- */

static const char innermost_handle; /* A key for sley_with(). */

typedef struct body {
    sley_pg handle;
    sley_pg_body_fn *fn;
    void *arg;
} body;

static ssize_t call_body(void *arg)
{
    body *self = arg;
    return self->fn(&self->handle, self->arg);
}

ssize_t sley__pg_run_body(sley_pg *db, sley__pg_connection *connection, sley_pg_body_fn *fn,
                          void *arg)
{
    body self = {{.client = db->client, .connection = connection, .source = db}, fn, arg};
    connection->failed_with = 0;
    return sley_await(sley_with(&innermost_handle, &self.handle, sley_task(call_body, &self)));
}

/* An inner transaction has the outer one's turn until its body ends. */
static ssize_t wait_for_turn(sley_pg *db, sley_pg_result *result)
{
    for (const sley_pg *inner = sley_context(&innermost_handle); inner; inner = inner->source)
        if (inner->source == db)
            return sley__pg_misuse(result, -EDEADLK,
                                   "a nested body used the outer connection: use the one that it "
                                   "was given");
    ssize_t status = sley_await(sley_mutex_lock(&db->turn));
    return status < 0 ? sley__pg_fail_plainly(result, status) : 0;
}

/* ---- Either ---- */

ssize_t sley__pg_acquire(sley_pg *db, sley_pg_result *result, sley__pg_connection **out)
{
    if (sley_cancelled())
        return sley__pg_fail_plainly(result, -ECANCELED);
    if (!db->connection)
        return lease_from_pool(db->client, result, out);
    *out = db->connection;
    return sley_mutex_try_lock(&db->turn) ? 0 : wait_for_turn(db, result);
}

void sley__pg_release(sley_pg *db, sley__pg_connection *connection)
{
    /* The server has dealt with a stray cancel request by now, but a proxy may confirm one before
     * passing it on. It must not stop another user's statement. */
    if (db->connection)
        sley_mutex_unlock(&db->turn);
    else if (sley__pg_state(connection) == PQTRANS_IDLE && !connection->stray_cancel)
        sley_lease_return(db->client->pool, connection);
    else
        sley_lease_drop(db->client->pool, connection);
}

/* ---- Creating and destroying ---- */

static int check_conninfo(const char *conninfo)
{
    char *why = NULL;
    PQconninfoOption *parsed = PQconninfoParse(conninfo, &why);
    int status = parsed ? 0 : why ? -EINVAL : -ENOMEM;
    if (why) {
        /* libpq goes on to quote the text at fault, which may be a password. */
        bool secret = strstr(conninfo, "password") || strchr(conninfo, '@');
        sley_log("sley_pg_create cannot read the connection string: %.*s",
                 (int)strcspn(why, secret ? "\"\n" : "\n"), why);
    }
    PQfreemem(why);
    PQconninfoFree(parsed);
    return status;
}

static bool options_are_valid(const sley_pg_options *options)
{
    static const sley_pg_options defaults;
    return options->max_connections <= MOST_CONNECTIONS && options->idle_timeout >= 0 &&
           options->connect_timeout >= 0 && options->cancel_timeout >= 0 &&
           memcmp(options->reserved, defaults.reserved, sizeof defaults.reserved) == 0;
}

int sley_pg_create(sley_pg **out, const char *conninfo, const sley_pg_options *options)
{
    sley_pg_options chosen = options ? *options : (sley_pg_options){0};
    if (out)
        *out = NULL;
    if (!out || !conninfo || !options_are_valid(&chosen)) {
        sley_log("sley_pg_create needs a place for the client, a connection string, %d connections "
                 "at most, no negative time, and zero in `reserved`",
                 MOST_CONNECTIONS);
        return -EINVAL;
    }
    int status = check_conninfo(conninfo);
    if (status < 0)
        return status;
    if (!chosen.max_connections)
        chosen.max_connections = DEFAULT_CONNECTIONS;
    if (!chosen.cancel_timeout)
        chosen.cancel_timeout = DEFAULT_CANCEL_TIMEOUT;

    size_t size = strlen(conninfo) + 1;
    sley__pg_client *client = calloc(1, sizeof *client + size);
    if (!client)
        return -ENOMEM;
    client->handle.client = client;
    client->options = chosen;
    memcpy(client->conninfo, conninfo, size);
    sley_lease_options pool = {.limit = chosen.max_connections,
                               .make = make_item,
                               .destroy = destroy_item,
                               .idle_timeout = chosen.idle_timeout};
    status = sley_lease_pool_create(&client->pool, &pool);
    if (status < 0)
        free(client);
    else
        *out = &client->handle;
    return status;
}

void sley_pg_destroy(sley_pg *db)
{
    if (db && db->connection) {
        sley_log("sley_pg_destroy is for a client: a leased connection goes back by itself");
    } else if (db) {
        sley_lease_pool_destroy(db->client->pool);
        free(db->client);
    }
}
