/* A PostgreSQL client on libpq: statements and transactions as ops, on a pool of connections.
 *
 * Every op here has the same results for the same causes:
 *
 *   No effect:  -EREMOTEIO for an error from the server; -ECANCELED; -ENOTCONN if there is no
 *               connection, a refused login included; -EINVAL, -E2BIG or -EDEADLK, logged; -ENOMEM.
 *   In doubt:   -ECONNRESET if the connection was lost; -EINPROGRESS if the server did not confirm
 *               a cancel in time; -ENOBUFS if the answer found no memory.
 *
 * `in_doubt` in the result has the last word. No statement is ever sent twice. */
#ifndef SLEY_PG_H
#define SLEY_PG_H

#include <sley/sley.h>

SLEY_BEGIN_DECLS

/** Where statements run: a client, which leases a connection of its pool for each op, or the one
 * connection of a transaction or a lease. Any tasks and threads may share either. */
typedef struct sley_pg sley_pg;

/* ---- The client ---- */

/** Hears a notice or a warning from the server. `severity` is a word such as "NOTICE". It may be
 * called on any thread, on several at once, and must not await. */
typedef void sley_pg_notice_fn(const char *severity, const char *message, void *arg);

/** For sley_pg_create(). */
typedef struct sley_pg_options {
    /** The most connections; 10 by default, and 1,048,576 at most. Further ops wait their turn. */
    size_t max_connections;
    /** A connection that has been idle for about this long is closed; never by default. */
    sley_ns idle_timeout;
    /** For looking up each name, and for connecting and logging in at each address. By default it
     * is libpq's setting `connect_timeout`, or 10 s without that. */
    sley_ns connect_timeout;
    /** How long the server has to confirm a cancel, and again a rollback, before the connection is
     * closed instead; 5 s by default. */
    sley_ns cancel_timeout;
    /** Optional. Without it, notices are dropped. */
    sley_pg_notice_fn *notice;
    /** For `notice`. */
    void *arg;
    uint64_t reserved[4];
} sley_pg_options;

/**
 * Makes a client, which connects when an op needs it to. `conninfo` is libpq's connection string or
 * URI, and is copied. libpq's environment variables and files fill in what it leaves out.
 *
 * Returns: 0; -ENOMEM; or -EINVAL, logged. On failure `*out` is NULL.
 * Thread:  any.
 * Borrows: `options->arg` until the client is destroyed.
 */
SLEY_API int sley_pg_create(sley_pg **out, const char *conninfo, const sley_pg_options *options);

/**
 * Closes the connections and frees the client, without waiting. Its ops must have ended. NULL is
 * ignored. For the connection of a transaction or a lease it only logs a line.
 *
 * Thread:  any.
 */
SLEY_API void sley_pg_destroy(sley_pg *db);

/* ---- Results ---- */

/** Room for the words that say why something failed. */
enum { SLEY_PG_WHY = 512 };

/** An op's constructor empties it, so clear it before it is used again. After a failure it owns
 * nothing. It may outlive the client, and move to another thread. */
typedef struct sley_pg_result {
    /** How many rows came back. */
    size_t rows;
    /** How many values each row has. */
    size_t columns;
    /** How many rows the statement inserted, updated, deleted or selected. */
    uint64_t affected;
    /** The op failed, but may have taken effect, or may yet. */
    bool in_doubt;
    /** The code of the server's error, such as "23505" for a duplicate key; otherwise empty. */
    char sqlstate[6];
    /** Why an op that started has failed, on one line. */
    char why[SLEY_PG_WHY];
    /** Holds the rows. */
    void *opaque;
} sley_pg_result;

/** Frees the rows, and leaves none. NULL is ignored. */
SLEY_API void sley_pg_result_clear(sley_pg_result *result);

/** Returns: a value as PostgreSQL prints it, valid until the result is cleared; NULL for SQL's
 *          NULL, and where there is no such row or column. Both count from 0. */
SLEY_API const char *sley_pg_text(const sley_pg_result *result, size_t row, size_t column);

/** Reads a value as a whole number.
 *
 * Returns: 0; -ENODATA where sley_pg_text() gives NULL; -EINVAL for other text; -ERANGE. */
SLEY_API int sley_pg_integer(const sley_pg_result *result, size_t row, size_t column, int64_t *out);

/** Copies the bytes of a value of the type bytea to `buf`.
 *
 * Returns: their count; -ENODATA where sley_pg_text() gives NULL; -EINVAL for another type;
 *          -EMSGSIZE if there are more than `cap`, which the length of the text never is; -ENOMEM.
 */
SLEY_API ssize_t sley_pg_bytes(const sley_pg_result *result, size_t row, size_t column, void *buf,
                               size_t cap);

/** Returns: the first column with exactly that name; or SIZE_MAX, in which every value is NULL. */
SLEY_API size_t sley_pg_column(const sley_pg_result *result, const char *name);

/** Returns: a column's name, valid until the result is cleared; NULL if there is no such column. */
SLEY_API const char *sley_pg_column_name(const sley_pg_result *result, size_t column);

/* ---- Statements ---- */

/** In the `sizes` of sley_pg_query_n(): the value is a C string. */
#define SLEY_PG_STRING SIZE_MAX

/**
 * Describes one statement, in which $1 to $n stand for the `values`. Those travel apart from the
 * SQL, and so are never read as SQL. A value is a C string, which the server converts to the type
 * that it needs, or NULL for SQL's NULL. If there are `sizes`, a value whose size is not
 * SLEY_PG_STRING is a bytea of that many bytes. Everything is copied. `result` may be NULL.
 *
 * Yields:  0, with the rows in `*result`; or a failure from the top of this file. Also -EREMOTEIO
 *          for several statements; -ENOTSUP for a COPY from or to the client, which closes the
 *          connection; -EINVAL, logged, if it leaves a transaction open on a client, which is
 *          rolled back; -E2BIG for more than 65,535 values or 1 GiB.
 * Cancel:  asks the server to stop, and waits for up to `cancel_timeout`. Yields -ECANCELED if the
 *          statement was stopped or never sent, its usual result if the cancel came too late, and
 *          -EINPROGRESS if the server did not say.
 * Thread:  any.
 * Borrows: `db` and `result` until the op ends.
 */
SLEY_API SLEY_USE sley_op *sley_pg_query_n(sley_pg *db, sley_pg_result *result, const char *sql,
                                           const char *const values[], const size_t sizes[],
                                           size_t n);

/** The second half of sley_pg_query(). Use that instead. */
static inline SLEY_USE sley_op *sley_pg_query_(sley_pg *db, sley_pg_result *result,
                                               const char *const strings[], size_t n)
{
    return sley_pg_query_n(db, result, strings[0], n > 1 ? strings + 1 : NULL, NULL, n - 1);
}

#ifdef __cplusplus
extern "C++" template <size_t n>
SLEY_USE sley_op *sley_pg_list_(sley_pg *db, sley_pg_result *result,
                                const char *const (&strings)[n])
{
    return sley_pg_query_(db, result, strings, n);
}
#define sley_pg_query(db, result, ...) ::sley_pg_list_(db, result, {__VA_ARGS__})
#else
/** As sley_pg_query_n(), with the SQL and then each value as arguments. */
#define sley_pg_query(db, result, ...)                        \
    sley_pg_query_(db, result, (const char *[]){__VA_ARGS__}, \
                   sizeof((const char *[]){__VA_ARGS__}) / sizeof(const char *))
#endif

/**
 * As sley_pg_query_n(), for any number of statements that have no values, such as a schema. They
 * are one transaction, unless they hold their own BEGIN and COMMIT. `*result` gets the rows of the
 * last. A failure after a COMMIT among them is in doubt, and a cancel then yields -EINPROGRESS.
 */
SLEY_API SLEY_USE sley_op *sley_pg_script(sley_pg *db, sley_pg_result *result, const char *sql);

/* ---- Transactions and leases ---- */

/** The body of a transaction or a lease: a task in a scope of its own. Ops on `connection` run one
 * at a time. `connection` is valid until that scope ends. */
typedef ssize_t sley_pg_body_fn(sley_pg *connection, void *arg);

/**
 * Describes BEGIN, a call of `fn`, and COMMIT. If `fn` fails, it rolls back instead. On the
 * connection of another transaction it is a savepoint, and undoes only its own statements.
 * `result` may be NULL. It gets no rows, but says why the transaction failed.
 *
 * Yields:  what `fn` returned; or the failure of BEGIN or COMMIT. -EREMOTEIO if `fn` ignored an
 *          error, after which the server can only roll back. If the connection is lost or given up
 *          before COMMIT, nothing is in doubt, so -ECONNRESET from `fn` becomes -ENOTCONN and
 *          -EINPROGRESS becomes -ECANCELED. A statement of `fn` that ends the transaction yields
 *          -EINVAL, logged, and closes the connection.
 * Cancel:  cancels `fn` and rolls back. Yields the failure of `fn`, or else -ECANCELED. Once COMMIT
 *          is sent, it is cancelled as any statement is, and so may succeed or be in doubt.
 * Thread:  any.
 * Borrows: `db`, `result` and `arg` until the op ends.
 */
SLEY_API SLEY_USE sley_op *sley_pg_transaction(sley_pg *db, sley_pg_result *result,
                                               sley_pg_body_fn *fn, void *arg);

/**
 * Describes a call of `fn` with a connection to itself, for state that outlasts a transaction:
 * settings, advisory locks, temporary tables, cursors. Before the connection goes back to the pool,
 * an open transaction is rolled back and that state is discarded. `result` may be NULL.
 *
 * Yields:  what `fn` returned; or why there is no connection. -EINVAL, logged, if `fn` succeeded
 *          but left a transaction open. Each statement's own result says whether it took effect.
 * Cancel:  cancels `fn`, and yields what that returns.
 * Thread:  any.
 * Borrows: `db`, `result` and `arg` until the op ends.
 */
SLEY_API SLEY_USE sley_op *sley_pg_lease(sley_pg *db, sley_pg_result *result, sley_pg_body_fn *fn,
                                         void *arg);

/* ---- On the simulation, where libpq sends nothing and a test answers every statement ---- */

/** A statement as the test gets it. A script is one statement here. */
typedef struct sley_pg_sim_statement {
    const char *sql;           /**< As the op was given it. */
    const char *const *values; /**< Each is NULL, or has a zero after its bytes. */
    const size_t *sizes;       /**< Of each value. */
    size_t count;              /**< Of `values`. */
    uint64_t connection;       /**< Counts up from 1, and is never used again once it is closed. */
} sley_pg_sim_statement;

/** What the test answers to one statement. It is valid until the function returns. */
typedef struct sley_pg_sim_reply sley_pg_sim_reply;

/** Stands in for all servers. Each statement gets a task that calls it, and that is cancelled when
 * the statement is. That includes sley-pg's own: "BEGIN", "COMMIT", "ROLLBACK", those of savepoints
 * and "DISCARD ALL". It may await, which is how a test adds a delay.
 *
 * Returns: 0 or more, which becomes `affected`; what sley_pg_sim_error() returned; -ECANCELED; or
 *          any other failure, for a lost connection. */
typedef ssize_t sley_pg_sim_fn(const sley_pg_sim_statement *statement, sley_pg_sim_reply *reply,
                               void *arg);

/** Describes answering the statements of all the simulation's loops, until it is cancelled. Before
 * it has started an op gives -ENOTSUP, logged, and after it has ended -ENOTCONN.
 *
 * Yields:  -ENOMEM; or, logged, -EINVAL, -ENOTSUP outside a simulation, and -EBUSY if another is
 *          running.
 * Cancel:  cancels the calls of `fn`, and yields -ECANCELED once they have returned.
 * Borrows: `arg` until the op ends. */
SLEY_API SLEY_USE sley_op *sley_pg_sim_serve(sley_pg_sim_fn *fn, void *arg);

/** Adds a copy of a row of `n` values, each a string or NULL. The `names` of the first row name the
 * columns, and may be NULL.
 *
 * Returns: 0; -ENOMEM; or -EINVAL, logged, if `n` is 0 or differs from the first row's. */
SLEY_API int sley_pg_sim_add_row(sley_pg_sim_reply *reply, const char *const names[],
                                 const char *const values[], size_t n);

/** Makes the answer an error from the server. Both strings are copied.
 *
 * Returns: -EREMOTEIO, for the function to return; or -EINVAL, logged, for a NULL argument. */
SLEY_API int sley_pg_sim_error(sley_pg_sim_reply *reply, const char *sqlstate, const char *message);

SLEY_END_DECLS

#endif
