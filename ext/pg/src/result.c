/* Fills in results, and reads their values. */
#include "internal.h"

#include "../../text.h"

#include <stdlib.h>

/* ---- Filling in ---- */

void sley__pg_result_empty(sley_pg_result *result)
{
    if (result)
        *result = (sley_pg_result){0};
}

void sley__pg_result_fill(sley_pg_result *result, PGresult *rows)
{
    result->rows = (size_t)PQntuples(rows);
    result->columns = (size_t)PQnfields(rows);
    result->affected = strtoull(PQcmdTuples(rows), NULL, 10);
    result->opaque = rows;
}

ssize_t sley__pg_fail(sley_pg_result *result, ssize_t status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    sley__text_say(result->why, sizeof result->why, format, arguments);
    va_end(arguments);
    /* libpq ends its messages with a newline, which has become a space. */
    for (size_t end = strlen(result->why); end > 0 && result->why[end - 1] == ' '; end--)
        result->why[end - 1] = '\0';
    return status;
}

ssize_t sley__pg_fail_plainly(sley_pg_result *result, ssize_t status)
{
    return sley__pg_fail(result, status, "%s", sley_strerror(status));
}

ssize_t sley__pg_misuse(sley_pg_result *result, ssize_t status, const char *why)
{
    sley_log("sley-pg: %s", why);
    return sley__pg_fail(result, status, "%s", why);
}

void sley__pg_result_explain(sley_pg_result *result, const PGresult *error)
{
    const char *code = PQresultErrorField(error, PG_DIAG_SQLSTATE);
    const char *message = PQresultErrorField(error, PG_DIAG_MESSAGE_PRIMARY);
    const char *detail = PQresultErrorField(error, PG_DIAG_MESSAGE_DETAIL);
    (void)snprintf(result->sqlstate, sizeof result->sqlstate, "%s", code ? code : "");
    (void)sley__pg_fail(result, 0, "%s%s%s", message ? message : PQresultErrorMessage(error),
                        detail ? ": " : "", detail ? detail : "");
}

/* ---- Reading ---- */

void sley_pg_result_clear(sley_pg_result *result)
{
    if (!result)
        return;
    PQclear(result->opaque);
    result->opaque = NULL;
    result->rows = result->columns = 0;
}

const char *sley_pg_text(const sley_pg_result *result, size_t row, size_t column)
{
    if (!result || row >= result->rows || column >= result->columns ||
        PQgetisnull(result->opaque, (int)row, (int)column))
        return NULL;
    return PQgetvalue(result->opaque, (int)row, (int)column);
}

int sley_pg_integer(const sley_pg_result *result, size_t row, size_t column, int64_t *out)
{
    const char *text = sley_pg_text(result, row, column);
    if (!text)
        return -ENODATA;
    const char *digits = text + (*text == '-');
    if (!out || !*digits || digits[strspn(digits, "0123456789")] != '\0')
        return -EINVAL;
    errno = 0;
    long long number = strtoll(text, NULL, 10);
    if (errno == ERANGE)
        return -ERANGE;
    *out = number;
    return 0;
}

ssize_t sley_pg_bytes(const sley_pg_result *result, size_t row, size_t column, void *buf,
                      size_t cap)
{
    const char *text = sley_pg_text(result, row, column);
    if (!text)
        return -ENODATA;
    Oid type = PQftype(result->opaque, (int)column); /* A simulated column has none. */
    if (type != SLEY__PG_BYTEA && type != InvalidOid)
        return -EINVAL;
    size_t size;
    unsigned char *bytes = PQunescapeBytea((const unsigned char *)text, &size);
    if (!bytes)
        return -ENOMEM;
    if (size > 0 && size <= cap)
        memcpy(buf, bytes, size);
    PQfreemem(bytes);
    return size <= cap ? (ssize_t)size : -EMSGSIZE;
}

/* PQfnumber() would read the name as SQL does, with quotes and in lower case. */
size_t sley_pg_column(const sley_pg_result *result, const char *name)
{
    for (size_t column = 0; result && name && column < result->columns; column++)
        if (strcmp(sley_pg_column_name(result, column), name) == 0)
            return column;
    return SIZE_MAX;
}

const char *sley_pg_column_name(const sley_pg_result *result, size_t column)
{
    return result && column < result->columns ? PQfname(result->opaque, (int)column) : NULL;
}
