/* Runs SQL through libpq's non-blocking calls, with cancel: postgres CONNINFO SQL [SECONDS]
 *
 * It is the model for wrapping any C library that gives out its descriptor:
 *   - where the library would block, await sley_fd_wait();
 *   - give its calls that always block to sley_blocking();
 *   - when cancelled, clean up under sley_shield(), and report what really happened;
 *   - wrap the whole in sley_task(), which makes it an op like any other. */
#include <sley/sley.h>

#include <libpq-fe.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CANCEL_GRACE SLEY_S(5)
#define SQLSTATE_CANCELLED "57014"

/* ---- Connecting ---- */

typedef struct connecting {
    PGconn **out;
    const char *conninfo;
} connecting;

/* It looks the host's name up, which blocks. */
static ssize_t begin_connecting(void *arg)
{
    const connecting *c = arg;
    *c->out = PQconnectStart(c->conninfo);
    return *c->out ? 0 : -ENOMEM;
}

static ssize_t run_connect(void *arg)
{
    ssize_t result = sley_await(sley_blocking(begin_connecting, arg));
    if (result < 0)
        return result;
    PGconn *conn = *((const connecting *)arg)->out;
    PostgresPollingStatusType need = PGRES_POLLING_WRITING;
    while (need != PGRES_POLLING_OK && PQstatus(conn) != CONNECTION_BAD) {
        /* The descriptor can change at each step. */
        int events = need == PGRES_POLLING_READING ? POLLIN : POLLOUT;
        result = sley_await(sley_fd_wait(PQsocket(conn), events));
        if (result < 0)
            return result;
        need = PQconnectPoll(conn);
    }
    return need == PGRES_POLLING_OK && PQsetnonblocking(conn, 1) == 0 ? 0 : -EIO;
}

/* Yields 0; or -EIO, with PQerrorMessage() saying why. `*out` is the caller's to PQfinish(). */
static sley_op *pg_connect(PGconn **out, const char *conninfo)
{
    return sley_task_copy(run_connect, &(connecting){out, conninfo}, sizeof(connecting));
}

/* ---- Querying ---- */

typedef struct query {
    PGconn *conn;
    const char *sql;
    PGresult **out;
} query;

/* Sends what is left to send, and keeps the last result. It can be cancelled and run again. */
static ssize_t collect(void *arg)
{
    const query *q = arg;
    for (;;) {
        int unsent = PQflush(q->conn);
        while (!PQisBusy(q->conn)) {
            PGresult *result = PQgetResult(q->conn);
            if (!result)
                return 0;
            PQclear(*q->out);
            *q->out = result;
            ExecStatusType status = PQresultStatus(result);
            if (status == PGRES_COPY_IN || status == PGRES_COPY_OUT || status == PGRES_COPY_BOTH)
                return -ENOTSUP;
        }
        ssize_t ready =
            sley_await(sley_fd_wait(PQsocket(q->conn), POLLIN | (unsent ? POLLOUT : 0)));
        if (ready < 0)
            return ready;
        if (!PQconsumeInput(q->conn))
            return -EIO;
    }
}

static ssize_t send_cancel(void *cancel)
{
    char why[256];
    return PQcancel(cancel, why, sizeof why) ? 0 : -EIO;
}

/* Leaving would not stop the server, so ask it to, and hear how the query ended. */
static ssize_t call_off(const query *q)
{
    PGcancel *cancel = PQgetCancel(q->conn);
    sley_op *steps =
        sley_sequence(sley_blocking(send_cancel, cancel), sley_task(collect, (void *)q));
    ssize_t result = sley_await(sley_shield(CANCEL_GRACE, steps));
    PQfreeCancel(cancel);
    if (result < 0)
        return -EINPROGRESS;
    const char *code = PQresultErrorField(*q->out, PG_DIAG_SQLSTATE);
    return code && strcmp(code, SQLSTATE_CANCELLED) == 0 ? -ECANCELED : 0;
}

static ssize_t run_query(void *arg)
{
    const query *q = arg;
    if (sley_cancelled())
        return -ECANCELED;
    ssize_t result = PQsendQuery(q->conn, q->sql) ? collect(arg) : -EIO;
    if (result == -ECANCELED)
        result = call_off(q);
    return result == 0 && PQresultStatus(*q->out) == PGRES_FATAL_ERROR ? -EIO : result;
}

/* Yields 0; or -EIO, with PQerrorMessage() saying why. `*out` is the caller's to PQclear().
 * Cancelled, it yields -ECANCELED if the server stopped the query, the usual result if that came
 * too late, and -EINPROGRESS if the outcome is unknown. Only that leaves the connection unusable.
 */
static sley_op *pg_query(PGconn *conn, const char *sql, PGresult **out)
{
    return sley_task_copy(run_query, &(query){conn, sql, out}, sizeof(query));
}

/* ---- The program ---- */

static ssize_t await_unless_interrupted(sley_ns deadline, sley_op *op)
{
    ssize_t result;
    sley_await(sley_any_of(sley_signal(SIGINT), sley_into(&result, sley_deadline(deadline, op))));
    return result;
}

static void print_rows(const PGresult *rows)
{
    for (int row = 0; row < PQntuples(rows); row++)
        for (int column = 0, last = PQnfields(rows) - 1; column <= last; column++)
            printf("%s%c", PQgetvalue(rows, row, column), column < last ? '\t' : '\n');
}

int main(int argc, char **argv)
{
    char *end = "";
    double seconds = argc == 4 ? strtod(argv[3], &end) : 1e9;
    if (argc < 3 || argc > 4 || *end || !(seconds > 0 && seconds <= 1e9)) {
        fprintf(stderr, "usage: postgres CONNINFO SQL [SECONDS]\n"
                        "for example: postgres dbname=shop 'select pg_sleep(10)' 0.5\n");
        return 2;
    }
    sley_ns deadline = sley_now() + SLEY_MS(1000 * seconds);
    PGconn *conn = NULL;
    PGresult *rows = NULL;
    ssize_t result = await_unless_interrupted(deadline, pg_connect(&conn, argv[1]));
    if (result == 0)
        result = await_unless_interrupted(deadline, pg_query(conn, argv[2], &rows));

    if (result == 0)
        print_rows(rows);
    else if (result == -EIO)
        fprintf(stderr, "postgres: %s", PQerrorMessage(conn));
    else if (result == -EINPROGRESS)
        fprintf(stderr,
                "postgres: the server did not confirm the cancel: the outcome is unknown\n");
    else if (result == -ENOTSUP)
        fprintf(stderr, "postgres: COPY is beyond this example\n");
    else
        fprintf(stderr, "postgres: %s\n", sley_strerror(result));
    PQclear(rows);
    PQfinish(conn);
    return result < 0;
}
