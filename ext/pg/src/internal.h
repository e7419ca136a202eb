/* What the files of sley-pg share. A function here that waits does so by awaiting, in a task. */
#ifndef SLEY_PG_INTERNAL_H
#define SLEY_PG_INTERNAL_H

#include <sley/pg.h>
#include <sley/sley.h>

#include <libpq-fe.h>

typedef struct sley__pg_client sley__pg_client;

/* An item of the pool. One op at a time uses it, on that op's thread. */
typedef struct sley__pg_connection {
    const sley__pg_client *client;
    PGconn *conn;      /* NULL until it is made, and once it has been given up. */
    unsigned depth;    /* How many sley_pg_transaction() ops are open on it. */
    bool heard;        /* A notice has arrived since this was last reset. */
    bool committed;    /* Work may have been committed since this was last reset. */
    bool stray_cancel; /* A cancel request was sent that did not stop a statement. */
    /* On the simulation these stand in for `conn`. The number is 0 where that would be NULL. */
    uint64_t simulated;
    PGTransactionStatusType simulated_state;
    /* The last statement that failed, for the result of the transaction or lease around it. */
    ssize_t failed_with;
    sley_pg_result failure;
} sley__pg_connection;

struct sley_pg {
    sley__pg_client *client;
    /* The rest is only for the handle that the body of a transaction or a lease gets. */
    sley__pg_connection *connection;
    const sley_pg *source; /* What the transaction or lease was started on. */
    sley_mutex turn;
};

struct sley__pg_client {
    sley_pg handle;
    sley_lease_pool *pool;
    sley_pg_options options;
    char conninfo[];
};

/* ---- client.c ---- */

/* Gets a connection of `db` that no other op uses, until sley__pg_release(). */
ssize_t sley__pg_acquire(sley_pg *db, sley_pg_result *result, sley__pg_connection **out);
void sley__pg_release(sley_pg *db, sley__pg_connection *connection);

/* Runs the body of a transaction or a lease that was started on `db`. */
ssize_t sley__pg_run_body(sley_pg *db, sley__pg_connection *connection, sley_pg_body_fn *fn,
                          void *arg);

/* ---- connect.c ---- */

ssize_t sley__pg_connect(sley__pg_connection *connection, sley_pg_result *result);
void sley__pg_disconnect(sley__pg_connection *connection);

/* PQTRANS_UNKNOWN for a connection that is not up. */
PGTransactionStatusType sley__pg_state(const sley__pg_connection *connection);
bool sley__pg_is_up(const sley__pg_connection *connection);
bool sley__pg_in_transaction(const sley__pg_connection *connection);

/* Describes the wait that libpq asks for between two steps of making a connection. */
sley_op *sley__pg_polled(int fd, PostgresPollingStatusType need);

/* ---- cancel.c ---- */

/* Asks the server to stop what `conn` is running. Gives 0 once the server has passed the request
 * on. After a failure, a cancel included, the request may still arrive. */
ssize_t sley__pg_request_cancel(PGconn *conn);

/* ---- statement.c ---- */

/* The arguments of PQsendQueryParams(). */
typedef struct sley__pg_statement {
    const char *sql;
    bool script; /* It has no values, and may be several statements. */
    int count;
    const char **values;
    Oid *types;
    int *sizes, *formats;
} sley__pg_statement;

/* Sends the statement and hears its outcome. Afterwards the connection is between two statements,
 * or has been given up. */
ssize_t sley__pg_execute(sley__pg_connection *connection, const sley__pg_statement *statement,
                         sley_pg_result *result);

/* Runs `sql` even in a cancelled task, and gives the connection up unless that succeeds in time. */
void sley__pg_tidy(sley__pg_connection *connection, const char *sql);

/* Wraps an op so that it runs in a cancelled task too, for `cancel_timeout` at most. */
sley_op *sley__pg_despite_cancel(const sley__pg_connection *connection, sley_op *op);

/* These look at the first word alone. `words` are in lower case. */
bool sley__pg_begins_with(const char *sql, const char *words);
bool sley__pg_is_commit(const char *sql);

/* Whether, outside a transaction, it can commit a part of its work and then fail. */
bool sley__pg_may_commit_midway(const char *sql);

/* Frees what LISTEN has brought in, which libpq would keep for ever. Tells whether there was any.
 */
bool sley__pg_drop_notifications(PGconn *conn);

/* ---- sim.c ---- */

ssize_t sley__pg_sim_connect(sley__pg_connection *connection, sley_pg_result *result);
bool sley__pg_sim_is_serving(void);
/* The part of sley__pg_execute() that talks to the server. */
ssize_t sley__pg_sim_converse(sley__pg_connection *connection, const sley__pg_statement *statement,
                              sley_pg_result *result);

/* ---- result.c ---- */

enum { SLEY__PG_BYTEA = 17 }; /* The type's number, which is the same in every server. */

void sley__pg_result_empty(sley_pg_result *result);
/* Takes `rows` over. */
void sley__pg_result_fill(sley_pg_result *result, PGresult *rows);
/* Copies the code and the words of the server's error. */
void sley__pg_result_explain(sley_pg_result *result, const PGresult *error);

/* Each puts the cause in `result->why`, and gives `status`. Misuse is logged too. */
__attribute__((format(printf, 3, 4))) ssize_t sley__pg_fail(sley_pg_result *result, ssize_t status,
                                                            const char *format, ...);
ssize_t sley__pg_misuse(sley_pg_result *result, ssize_t status, const char *why);
/* For a failure that its errno says all about. */
ssize_t sley__pg_fail_plainly(sley_pg_result *result, ssize_t status);

#endif
