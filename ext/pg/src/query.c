/* The ops that run a statement or a script. */
#include "internal.h"

#include <stdlib.h>
#include <string.h>

/* The protocol counts values in 16 bits, and the server takes no message of 1 GiB. */
enum { MOST_VALUES = 65535, MOST_BYTES = (1 << 30) - (1 << 20) };

/* The statement's arrays and strings follow it in the same allocation. */
typedef struct query {
    sley_pg *db;
    sley_pg_result *result;
    ssize_t refusal; /* Of the arguments. */
    sley__pg_statement statement;
    const char *values[];
} query;

static ssize_t run_query(void *arg)
{
    const query *self = arg;
    sley_pg_result unwanted = {0}, *result = self->result ? self->result : &unwanted;
    if (self->refusal == -EINVAL)
        return sley__pg_misuse(result, -EINVAL, "a statement needs a client, its SQL and values");
    if (self->refusal == -E2BIG)
        return sley__pg_misuse(result, -E2BIG, "a statement has 65,535 values and 1 GiB at most");

    sley__pg_connection *connection;
    ssize_t status = sley__pg_acquire(self->db, result, &connection);
    if (status < 0)
        return status;
    if (connection->depth == 0)
        connection->committed = false;
    status = sley__pg_execute(connection, &self->statement, result);
    if (!self->db->connection && sley__pg_in_transaction(connection)) {
        sley__pg_tidy(connection, "ROLLBACK");
        sley_pg_result_clear(result);
        result->in_doubt |= connection->committed;
        if (status == 0)
            status = sley__pg_misuse(result, -EINVAL,
                                     "a statement left a transaction open, which was rolled back: "
                                     "use sley_pg_transaction");
    }
    sley__pg_release(self->db, connection);
    sley_pg_result_clear(&unwanted);
    return status;
}

static bool is_bytes(const size_t sizes[], size_t i) { return sizes && sizes[i] != SLEY_PG_STRING; }

static size_t size_of(const char *const values[], const size_t sizes[], size_t i)
{
    return !values[i] ? 0 : is_bytes(sizes, i) ? sizes[i] : strlen(values[i]);
}

/* Gives the room that the strings take, or why the arguments are refused. */
static ssize_t measure(const char *sql, const char *const values[], const size_t sizes[], size_t n)
{
    if (!sql || (n > 0 && !values))
        return -EINVAL;
    if (n > MOST_VALUES)
        return -E2BIG;
    size_t room = strlen(sql) + 1;
    for (size_t i = 0; i < n && room <= MOST_BYTES; i++) {
        size_t size = size_of(values, sizes, i);
        room += size < MOST_BYTES ? size + 1 : MOST_BYTES;
    }
    return room <= MOST_BYTES ? (ssize_t)room : -E2BIG;
}

static const char *copy_string(char **room, const char *bytes, size_t size)
{
    char *copy = memcpy(*room, bytes, size);
    copy[size] = '\0';
    *room += size + 1;
    return copy;
}

static void copy_statement(query *self, const char *sql, const char *const values[],
                           const size_t sizes[], size_t n)
{
    sley__pg_statement *s = &self->statement;
    s->count = (int)n;
    s->values = self->values;
    s->types = (Oid *)(s->values + n);
    s->sizes = (int *)(s->types + n);
    s->formats = s->sizes + n;
    char *room = (char *)(s->formats + n);
    s->sql = copy_string(&room, sql, strlen(sql));
    for (size_t i = 0; i < n; i++) {
        size_t size = size_of(values, sizes, i);
        s->values[i] = values[i] ? copy_string(&room, values[i], size) : NULL;
        s->sizes[i] = (int)size;
        /* Without the type, the server would read four bytes as an integer if it wanted one. */
        s->types[i] = is_bytes(sizes, i) ? SLEY__PG_BYTEA : 0;
        s->formats[i] = is_bytes(sizes, i);
    }
}

static sley_op *new_query(sley_pg *db, sley_pg_result *result, bool script, const char *sql,
                          const char *const values[], const size_t sizes[], size_t n)
{
    const size_t per_value = sizeof(char *) + sizeof(Oid) + 2 * sizeof(int);
    sley__pg_result_empty(result);
    ssize_t room = db ? measure(sql, values, sizes, n) : -EINVAL;
    query *self = malloc(sizeof *self + (room < 0 ? 0 : n * per_value + (size_t)room));
    if (!self)
        return NULL;
    *self = (query){db, result, room < 0 ? room : 0, {.script = script}};
    if (room >= 0)
        copy_statement(self, sql, values, sizes, n);
    sley_op *task = sley_named(script ? "pg_script" : "pg_query", sley_task(run_query, self));
    return sley_finally(task, free, self);
}

sley_op *sley_pg_query_n(sley_pg *db, sley_pg_result *result, const char *sql,
                         const char *const values[], const size_t sizes[], size_t n)
{
    return new_query(db, result, false, sql, values, sizes, n);
}

sley_op *sley_pg_script(sley_pg *db, sley_pg_result *result, const char *sql)
{
    return new_query(db, result, true, sql, NULL, NULL, 0);
}
