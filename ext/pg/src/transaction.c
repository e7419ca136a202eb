/* The ops that keep a connection while a body runs: transactions and leases. */
#include "internal.h"

typedef struct block {
    sley_pg *db;
    sley_pg_result *result;
    sley_pg_body_fn *fn;
    void *arg;
    ssize_t (*run)(const struct block *self, sley__pg_connection *connection);
} block;

/* If the body passes on the failure of one of its statements, the result gets that one's words. */
static ssize_t run_body(const block *self, sley__pg_connection *connection)
{
    ssize_t status = sley__pg_run_body(self->db, connection, self->fn, self->arg);
    if (status < 0 && status == connection->failed_with)
        *self->result = connection->failure;
    else if (status < 0)
        (void)sley__pg_fail_plainly(self->result, status);
    return status;
}

/* ---- Transactions ---- */

typedef struct commands {
    const char *begin, *commit, *rollback;
} commands;

static const commands outermost = {"BEGIN", "COMMIT", "ROLLBACK"};
/* Of several savepoints with one name, the server takes the newest. */
static const commands nested = {"SAVEPOINT sley", "RELEASE sley", "ROLLBACK TO sley; RELEASE sley"};

static ssize_t command(sley__pg_connection *connection, const char *sql, sley_pg_result *result)
{
    sley__pg_statement statement = {.sql = sql, .script = true};
    ssize_t status = sley__pg_execute(connection, &statement, result);
    sley_pg_result_clear(result);
    return status;
}

/* For a failure before COMMIT was sent, when a connection that is gone means a rollback. */
static ssize_t without_doubt(const sley__pg_connection *connection, ssize_t status,
                             sley_pg_result *result)
{
    result->in_doubt = connection->committed;
    if (sley__pg_is_up(connection) || result->in_doubt)
        return status;
    if (status == -EINPROGRESS)
        return sley__pg_fail_plainly(result, -ECANCELED);
    return status == -ECONNRESET ? -ENOTCONN : status;
}

static ssize_t run_statements(const block *self, sley__pg_connection *connection)
{
    connection->depth++;
    ssize_t status = run_body(self, connection);
    connection->depth--;
    if (status >= 0 && sley_cancelled())
        return sley__pg_fail_plainly(self->result, -ECANCELED);
    if (status >= 0 && sley__pg_state(connection) != PQTRANS_INTRANS) {
        *self->result = connection->failure; /* The body has ignored it. */
        return sley__pg_is_up(connection) ? -EREMOTEIO : -ENOTCONN;
    }
    return status;
}

static ssize_t run_transaction(const block *self, sley__pg_connection *connection)
{
    const commands *sql = sley__pg_in_transaction(connection) ? &nested : &outermost;
    if (connection->depth == 0)
        connection->committed = false;
    ssize_t status = command(connection, sql->begin, self->result);
    if (status < 0)
        return without_doubt(connection, status, self->result);

    status = run_statements(self, connection);
    if (status < 0) {
        status = without_doubt(connection, status, self->result);
    } else {
        ssize_t committed = command(connection, sql->commit, self->result);
        if (committed < 0)
            status = committed;
    }
    if (status < 0 && sley__pg_in_transaction(connection))
        sley__pg_tidy(connection, sql->rollback);
    return status;
}

/* ---- Leases ---- */

static ssize_t run_lease(const block *self, sley__pg_connection *connection)
{
    ssize_t status = run_body(self, connection);
    if (self->db->connection)
        return status; /* The connection stays with the outer body. */
    if (sley__pg_in_transaction(connection)) {
        sley__pg_tidy(connection, "ROLLBACK");
        if (status >= 0)
            status = sley__pg_misuse(self->result, -EINVAL,
                                     "a lease left a transaction open, which was rolled back");
    }
    sley__pg_tidy(connection, "DISCARD ALL");
    return status;
}

/* ---- Either ---- */

static ssize_t run_block(void *arg)
{
    block self = *(const block *)arg;
    sley_pg_result unwanted = {0};
    if (!self.result)
        self.result = &unwanted;
    if (!self.db || !self.fn)
        return sley__pg_misuse(self.result, -EINVAL,
                               "a transaction or a lease needs a client and a body");
    sley__pg_connection *connection;
    ssize_t status = sley__pg_acquire(self.db, self.result, &connection);
    if (status < 0)
        return status;
    status = self.run(&self, connection);
    sley__pg_release(self.db, connection);
    return status;
}

static sley_op *new_block(const char *name, block self)
{
    sley__pg_result_empty(self.result);
    return sley_named(name, sley_task_copy(run_block, &self, sizeof self));
}

sley_op *sley_pg_transaction(sley_pg *db, sley_pg_result *result, sley_pg_body_fn *fn, void *arg)
{
    return new_block("pg_transaction", (block){db, result, fn, arg, run_transaction});
}

sley_op *sley_pg_lease(sley_pg *db, sley_pg_result *result, sley_pg_body_fn *fn, void *arg)
{
    return new_block("pg_lease", (block){db, result, fn, arg, run_lease});
}
