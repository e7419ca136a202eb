/* Tells the kind of a statement from its first words. */
#include "internal.h"

#include "../../text.h"

/* Skips spaces and comments. Those in slashes and stars can be nested. */
static const char *first_word(const char *sql)
{
    for (size_t depth = 0; *sql;) {
        if (sql[0] == '/' && sql[1] == '*') {
            depth++;
            sql += 2;
        } else if (depth > 0 && sql[0] == '*' && sql[1] == '/') {
            depth--;
            sql += 2;
        } else if (depth > 0 || strchr(" \t\r\n\f\v;", *sql)) {
            sql++;
        } else if (sql[0] == '-' && sql[1] == '-') {
            sql += strcspn(sql, "\r\n");
        } else {
            break;
        }
    }
    return sql;
}

bool sley__pg_begins_with(const char *sql, const char *words)
{
    return sley__text_starts_nocase(first_word(sql), words);
}

bool sley__pg_is_commit(const char *sql)
{
    return sley__pg_begins_with(sql, "commit") || sley__pg_begins_with(sql, "end");
}

static bool mentions(const char *sql, const char *word)
{
    while (*sql && !sley__text_starts_nocase(sql, word))
        sql++;
    return *sql;
}

bool sley__pg_may_commit_midway(const char *sql)
{
    static const char *const schema_changes[] = {"alter", "create", "drop", "reindex"};
    for (size_t i = 0; i < sizeof schema_changes / sizeof *schema_changes; i++)
        if (sley__pg_begins_with(sql, schema_changes[i]))
            return mentions(sql, "concurrently");
    return sley__pg_begins_with(sql, "call") || sley__pg_begins_with(sql, "do");
}
