/* Statements on the simulation, which a function of the test's answers in place of a server. */
#include "internal.h"

#include "../../sim_server.h"
#include "../../text.h"

#include <stdlib.h>

typedef struct server {
    sley__sim_server calls;
    sley_pg_sim_fn *fn;
    void *arg;
    uint64_t connections; /* How many have been made. */
} server;

/* The client and the server each have a reference, since either may be done first. The statement's
 * sizes and strings follow its values in the same allocation. */
struct sley_pg_sim_reply {
    sley__sim_call call;
    int references;
    sley_event cancelled, answered;
    ssize_t status;
    PGresult *rows;
    sley_pg_result error;
    sley_pg_sim_statement statement;
    const char *values[];
};

static server *simulations_server(void)
{
    static const char key;
    return sley_sim_local(&key, sizeof(server));
}

static void release(sley_pg_sim_reply *reply)
{
    if (--reply->references == 0) {
        PQclear(reply->rows);
        free(reply);
    }
}

/* ---- The server ---- */

static ssize_t call_function(void *arg)
{
    sley_pg_sim_reply *reply = arg;
    const server *s = simulations_server();
    return s->fn(&reply->statement, reply, s->arg);
}

/* If the server stops meanwhile, the status stays that of a lost connection. */
static ssize_t answer(void *arg)
{
    sley_pg_sim_reply *reply = arg;
    ssize_t status;
    sley_op *run = sley_any_of(sley_event_wait(&reply->cancelled),
                               sley_into(&status, sley_task(call_function, reply)));
    if (sley_await(sley_sequence(sley__sim_travel(), run, sley__sim_travel())) == 0)
        reply->status = status;
    return 0;
}

static void finish(void *arg)
{
    sley_pg_sim_reply *reply = arg;
    sley_event_set(&reply->answered, 0);
    release(reply);
}

static bool name_columns(PGresult *rows, const char *const names[], size_t n)
{
    PGresAttDesc *columns = calloc(n, sizeof *columns);
    for (size_t i = 0; columns && i < n; i++)
        columns[i].name = (char *)(names && names[i] ? names[i] : "?column?");
    bool named = columns && PQsetResultAttrs(rows, (int)n, columns);
    free(columns);
    return named;
}

int sley_pg_sim_add_row(sley_pg_sim_reply *reply, const char *const names[],
                        const char *const values[], size_t n)
{
    size_t columns = reply ? (size_t)PQnfields(reply->rows) : 0;
    if (!reply || !values || n == 0 || n > UINT16_MAX || (columns && n != columns)) {
        sley_log("sley_pg_sim_add_row needs a reply, and as many values as the first row has");
        return -EINVAL;
    }
    if (!columns && !name_columns(reply->rows, names, n))
        return -ENOMEM;
    int row = PQntuples(reply->rows);
    for (size_t i = 0; i < n; i++)
        if (!PQsetvalue(reply->rows, row, (int)i, (char *)values[i],
                        values[i] ? (int)strlen(values[i]) : -1))
            return -ENOMEM;
    return 0;
}

int sley_pg_sim_error(sley_pg_sim_reply *reply, const char *sqlstate, const char *message)
{
    if (!reply || !sqlstate || !message) {
        sley_log("sley_pg_sim_error needs a reply, a code and a message");
        return -EINVAL;
    }
    (void)snprintf(reply->error.sqlstate, sizeof reply->error.sqlstate, "%s", sqlstate);
    return (int)sley__pg_fail(&reply->error, -EREMOTEIO, "%s", message);
}

static ssize_t serve(void *arg)
{
    const server *given = arg;
    if (!given->fn) {
        sley_log("sley_pg_sim_serve needs a function");
        return -EINVAL;
    }
    server *s = simulations_server();
    int error = sley__sim_server_check((sley__sim_server *)s, "sley_pg_sim_serve");
    if (error)
        return error;
    s->fn = given->fn;
    s->arg = given->arg;
    return sley__sim_server_run(&s->calls);
}

sley_op *sley_pg_sim_serve(sley_pg_sim_fn *fn, void *arg)
{
    return sley_scope(sley_task_copy(serve, &(server){.fn = fn, .arg = arg}, sizeof(server)));
}

/* ---- The client ---- */

ssize_t sley__pg_sim_connect(sley__pg_connection *connection, sley_pg_result *result)
{
    ssize_t status = sley_await(sley__sim_travel());
    server *s = simulations_server();
    if (status < 0 || (!s && sley_sim_seed()))
        return sley__pg_fail_plainly(result, status < 0 ? status : -ENOMEM);
    if (!s || s->calls.state == SLEY__SIM_NEVER_SERVED)
        return sley__pg_misuse(result, -ENOTSUP,
                               "a statement cannot be simulated without a server: run "
                               "sley_pg_sim_serve");
    if (s->calls.state == SLEY__SIM_STOPPED)
        return sley__pg_fail(result, -ENOTCONN, "the simulated server has stopped");
    connection->simulated = ++s->connections;
    connection->simulated_state = PQTRANS_IDLE;
    return 0;
}

bool sley__pg_sim_is_serving(void)
{
    const server *s = simulations_server();
    return s && s->calls.state == SLEY__SIM_SERVING;
}

static sley_pg_sim_reply *new_reply(const sley__pg_statement *from, uint64_t connection)
{
    size_t count = (size_t)from->count, room_size = sley__text_room(from->sql);
    for (size_t i = 0; i < count; i++)
        room_size += sizeof(char *) + sizeof(size_t) + (size_t)from->sizes[i] + 1;
    sley_pg_sim_reply *reply = calloc(1, sizeof *reply + room_size);
    if (!reply || !(reply->rows = PQmakeEmptyPGresult(NULL, PGRES_TUPLES_OK))) {
        free(reply);
        return NULL;
    }
    size_t *sizes = (size_t *)(reply->values + count);
    char *room = (char *)(sizes + count);
    reply->statement = (sley_pg_sim_statement){sley__text_keep(&room, from->sql), reply->values,
                                               sizes, count, connection};
    for (size_t i = 0; i < count; room += sizes[i++] + 1) {
        sizes[i] = (size_t)from->sizes[i];
        reply->values[i] = from->values[i] ? memcpy(room, from->values[i], sizes[i]) : NULL;
    }
    reply->call = (sley__sim_call){.answer = answer, .finish = finish};
    reply->references = 1;
    reply->status = -ECONNRESET;
    return reply;
}

/* Gives what the test's function returned, or why that is not known. */
static ssize_t ask(const sley__pg_connection *connection, sley_pg_sim_reply *reply)
{
    if (sley__sim_server_call((sley__sim_server *)simulations_server(), &reply->call) < 0)
        return -ECONNRESET;
    reply->references++;
    ssize_t waited = sley_await(sley_event_wait(&reply->answered));
    if (waited == -ECANCELED) {
        sley_event_set(&reply->cancelled, 0);
        if (sley_await(sley__pg_despite_cancel(connection, sley_event_wait(&reply->answered))) < 0)
            return -EINPROGRESS;
    } else if (waited < 0) {
        return -ENOBUFS;
    }
    bool answered =
        reply->status >= 0 || reply->status == -EREMOTEIO || reply->status == -ECANCELED;
    return answered ? reply->status : -ECONNRESET;
}

static bool is_rollback(const char *sql) { return sley__pg_begins_with(sql, "rollback"); }

/* The state that PostgreSQL would be in after the statement. */
static PGTransactionStatusType next_state(PGTransactionStatusType state, const char *sql, bool ok)
{
    if (state == PQTRANS_IDLE)
        return ok && sley__pg_begins_with(sql, "begin") ? PQTRANS_INTRANS : PQTRANS_IDLE;
    if (sley__pg_is_commit(sql) ||
        (ok && is_rollback(sql) && !sley__pg_begins_with(sql, "rollback to")))
        return PQTRANS_IDLE;
    return ok ? PQTRANS_INTRANS : PQTRANS_INERROR;
}

static ssize_t report(sley_pg_sim_reply *reply, ssize_t status, sley_pg_result *result)
{
    if (status >= 0) {
        sley__pg_result_fill(result, reply->rows);
        reply->rows = NULL;
        result->affected = (uint64_t)status;
        return 0;
    }
    if (status == -EREMOTEIO && reply->error.why[0]) {
        *result = reply->error;
        return status;
    }
    result->in_doubt = status != -EREMOTEIO && status != -ECANCELED;
    return sley__pg_fail_plainly(result, status);
}

ssize_t sley__pg_sim_converse(sley__pg_connection *connection, const sley__pg_statement *statement,
                              sley_pg_result *result)
{
    sley_pg_sim_reply *reply = new_reply(statement, connection->simulated);
    if (!reply) {
        sley__pg_disconnect(connection);
        return sley__pg_fail_plainly(result, -ENOMEM);
    }
    PGTransactionStatusType state = connection->simulated_state;
    ssize_t status = state == PQTRANS_INERROR && !is_rollback(statement->sql)
                         ? sley_pg_sim_error(reply, "25P02", "the transaction has failed")
                         : ask(connection, reply);
    status = report(reply, status, result);
    release(reply);
    connection->simulated_state = next_state(state, statement->sql, status == 0);
    if (result->in_doubt)
        sley__pg_disconnect(connection);
    return status;
}
