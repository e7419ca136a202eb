/* Runs one statement on a connection, and works out what became of it. */
#include "internal.h"

#include <string.h>

#define QUERY_CANCELED "57014"

/* Most statements end sooner than a cancel request could arrive, which costs the server a process.
 */
#define FIRST_CANCEL_AFTER SLEY_MS(1)
#define SECOND_CANCEL_AFTER SLEY_MS(50)
#define LONGEST_PAUSE SLEY_S(1)

typedef struct exchange {
    sley__pg_connection *connection;
    PGresult *answer;    /* The first error, or else the last result. */
    bool committed;      /* One of the results was that of a COMMIT. */
    bool commits_midway; /* The statement may commit a part of its work, and no result says so. */
    /* The rest is for a cancel. */
    sley_event ended;
    unsigned requests;
    bool unconfirmed; /* A request may still be on its way. */
} exchange;

static sley_ns doubled(sley_ns pause)
{
    return pause < LONGEST_PAUSE / 2 ? 2 * pause : LONGEST_PAUSE;
}

static bool is_error(const PGresult *answer)
{
    return answer && PQresultStatus(answer) == PGRES_FATAL_ERROR;
}

static bool is_copy(const PGresult *answer)
{
    ExecStatusType status = PQresultStatus(answer);
    return status == PGRES_COPY_IN || status == PGRES_COPY_OUT || status == PGRES_COPY_BOTH;
}

static bool has_tag(PGresult *answer, const char *tag)
{
    return answer && strcmp(PQcmdStatus(answer), tag) == 0;
}

bool sley__pg_drop_notifications(PGconn *conn)
{
    bool any = false;
    for (PGnotify *notification; (notification = PQnotifies(conn)); any = true)
        PQfreemem(notification);
    return any;
}

/* ---- Hearing the answer ---- */

static void keep(exchange *self, PGresult *next)
{
    self->committed |= has_tag(next, "COMMIT");
    if (is_error(self->answer)) {
        PQclear(next);
    } else {
        PQclear(self->answer);
        self->answer = next;
    }
}

/* Sends what is unsent, and reads until the server is ready for another statement. Only that shows
 * success, since the commit that follows a statement's own result can fail. It can be cancelled and
 * run again.
 *
 * A read of libpq's may take half of a TLS record. The socket does not show the half that OpenSSL
 * then holds, so after a read on TLS the wait has a limit. */
static ssize_t collect(void *arg)
{
    exchange *self = arg;
    PGconn *conn = self->connection->conn;
    for (sley_ns limit = 0;;) {
        int unsent = PQflush(conn);
        if (unsent < 0 || PQstatus(conn) == CONNECTION_BAD)
            return -ECONNRESET;
        while (!PQisBusy(conn)) {
            PGresult *next = PQgetResult(conn);
            if (!next)
                return 0;
            bool copies = is_copy(next);
            keep(self, next);
            if (copies)
                return -ENOTSUP;
        }
        sley_op *wait = sley_fd_wait(PQsocket(conn), unsent ? POLLIN | POLLOUT : POLLIN);
        ssize_t ready = sley_await(limit ? sley_timeout(limit, wait) : wait);
        if (ready < 0 && ready != -ETIMEDOUT)
            return ready == -ECANCELED ? ready : -ENOBUFS;
        if (!PQconsumeInput(conn))
            return -ECONNRESET;
        if (PQsslInUse(conn))
            limit = ready < 0 ? doubled(limit) : SLEY_MS(1);
    }
}

/* ---- Cancelling ---- */

sley_op *sley__pg_despite_cancel(const sley__pg_connection *connection, sley_op *op)
{
    return sley_shield(SLEY_FOREVER, sley_timeout(connection->client->options.cancel_timeout, op));
}

static ssize_t collect_and_tell(void *arg)
{
    exchange *self = arg;
    sley_event_set(&self->ended, collect(self) == 0);
    return 0;
}

/* The server ignores a request that overtakes its statement, so one is not enough. */
static ssize_t request_until_ended(void *arg)
{
    exchange *self = arg;
    sley_ns pause = FIRST_CANCEL_AFTER;
    while (sley_await(sley_timeout(pause, sley_event_wait(&self->ended))) == -ETIMEDOUT) {
        pause = ++self->requests == 1 ? SECOND_CANCEL_AFTER : doubled(pause);
        self->unconfirmed |= sley__pg_request_cancel(self->connection->conn) < 0;
    }
    return 0;
}

/* Closing the connection would not stop the statement. It waits for each request to be confirmed
 * too, since one that is still on its way would stop the next statement. */
static ssize_t call_off(exchange *self)
{
    sley_op *both =
        sley_all_ok(sley_task(collect_and_tell, self), sley_task(request_until_ended, self));
    (void)sley_await(sley__pg_despite_cancel(self->connection, both));
    ssize_t answered = false;
    (void)sley_event_is_set(&self->ended, &answered);
    return answered ? 0 : -EINPROGRESS;
}

/* ---- The outcome ---- */

static ssize_t explain_no_answer(const exchange *self, ssize_t status, sley_pg_result *result)
{
    result->in_doubt = PQresultStatus(self->answer) != PGRES_COPY_IN;
    if (status == -ENOTSUP)
        return sley__pg_fail(result, status, "sley-pg does not support COPY from or to the client");
    if (status == -EINPROGRESS)
        return sley__pg_fail(result, status,
                             "the server did not confirm the cancel: the outcome is unknown");
    if (status != -ECONNRESET)
        return sley__pg_fail_plainly(result, status);
    if (!is_error(self->answer))
        return sley__pg_fail(result, status, "%s", PQerrorMessage(self->connection->conn));
    sley__pg_result_explain(result, self->answer);
    return status;
}

static ssize_t explain_error(const exchange *self, sley_pg_result *result)
{
    sley__pg_result_explain(result, self->answer);
    /* An error with no code is libpq's own, and says nothing of what the server did. */
    if (!result->sqlstate[0]) {
        result->in_doubt = true;
        return -ENOBUFS;
    }
    if (self->requests == 0 || strcmp(result->sqlstate, QUERY_CANCELED) != 0)
        return -EREMOTEIO;
    return self->committed || self->commits_midway ? -EINPROGRESS : -ECANCELED;
}

static ssize_t judge_answer(exchange *self, const char *sql, sley_pg_result *result)
{
    if (is_error(self->answer))
        return explain_error(self, result);
    /* The server answers a COMMIT of a failed transaction with the tag ROLLBACK, and no error. */
    if (!self->committed && has_tag(self->answer, "ROLLBACK") && sley__pg_is_commit(sql))
        return sley__pg_fail(result, -EREMOTEIO, "the transaction had failed, and was rolled back");
    sley__pg_result_fill(result, self->answer);
    self->answer = NULL;
    return 0;
}

static bool send_statement(PGconn *conn, const sley__pg_statement *s)
{
    if (s->script)
        return PQsendQuery(conn, s->sql);
    return PQsendQueryParams(conn, s->sql, s->count, s->types, s->values, s->sizes, s->formats, 0);
}

static ssize_t converse(sley__pg_connection *connection, const sley__pg_statement *statement,
                        sley_pg_result *result)
{
    exchange self = {.connection = connection,
                     .commits_midway = !sley__pg_in_transaction(connection) &&
                                       sley__pg_may_commit_midway(statement->sql)};
    ssize_t status = send_statement(connection->conn, statement) ? collect(&self) : -ECONNRESET;
    if (status == -ECANCELED)
        status = call_off(&self);
    bool answered = status == 0;
    status = answered ? judge_answer(&self, statement->sql, result)
                      : explain_no_answer(&self, status, result);
    PQclear(self.answer);

    if (!answered || self.unconfirmed || status == -ENOBUFS)
        sley__pg_disconnect(connection);
    else
        (void)sley__pg_drop_notifications(connection->conn);
    connection->stray_cancel |= self.requests > (status == -ECANCELED ? 1U : 0U);
    connection->committed |= self.committed;
    result->in_doubt |= status < 0 && (self.committed || self.commits_midway);
    return status;
}

/* If a statement has ended the transaction of a body, each further one would commit by itself. */
static ssize_t stop_escape(sley__pg_connection *connection, ssize_t status, sley_pg_result *result)
{
    if (connection->depth == 0 || !sley__pg_is_up(connection) ||
        (sley__pg_in_transaction(connection) && !connection->committed))
        return status;
    sley__pg_disconnect(connection);
    sley_pg_result_clear(result);
    connection->committed = result->in_doubt = true;
    return sley__pg_misuse(result, -EINVAL,
                           "a statement ended the transaction of sley_pg_transaction: return from "
                           "its body instead");
}

ssize_t sley__pg_execute(sley__pg_connection *connection, const sley__pg_statement *statement,
                         sley_pg_result *result)
{
    PGTransactionStatusType before = sley__pg_state(connection);
    ssize_t status;
    if (sley_cancelled())
        status = sley__pg_fail_plainly(result, -ECANCELED);
    else if (before == PQTRANS_UNKNOWN)
        status = sley__pg_fail(result, -ENOTCONN, "the connection was lost or closed earlier");
    else if (connection->simulated)
        status = sley__pg_sim_converse(connection, statement, result);
    else
        status = converse(connection, statement, result);
    status = stop_escape(connection, status, result);

    /* Once the transaction or the connection has failed, later failures only repeat that. */
    bool had_failed = before == PQTRANS_UNKNOWN || before == PQTRANS_INERROR;
    if (status < 0 && (!had_failed || !connection->failed_with)) {
        connection->failed_with = status;
        connection->failure = *result;
    }
    return status;
}

typedef struct tidying {
    sley__pg_connection *connection;
    const char *sql;
} tidying;

/* When its time is up it sends no cancel request, since the connection is then closed. */
static ssize_t tidy(void *arg)
{
    const tidying *self = arg;
    exchange talk = {.connection = self->connection};
    bool done = PQsendQuery(self->connection->conn, self->sql) && collect(&talk) == 0 &&
                !is_error(talk.answer);
    PQclear(talk.answer);
    return done ? 0 : -ENOTCONN;
}

static ssize_t tidy_simulated(void *arg)
{
    const tidying *self = arg;
    sley_pg_result result = {0};
    ssize_t status =
        sley__pg_sim_converse(self->connection, &(sley__pg_statement){.sql = self->sql}, &result);
    sley_pg_result_clear(&result);
    return status;
}

void sley__pg_tidy(sley__pg_connection *connection, const char *sql)
{
    if (!sley__pg_is_up(connection))
        return;
    tidying self = {connection, sql};
    sley_op *task = sley_task(connection->simulated ? tidy_simulated : tidy, &self);
    if (sley_await(sley__pg_despite_cancel(connection, task)) < 0)
        sley__pg_disconnect(connection);
}
