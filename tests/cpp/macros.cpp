/* Uses the headers' macros and templates, for headers.sh to compile. */
#include "../install/user.cpp" // NOLINT(bugprone-suspicious-include)

#include <sley/pg.h>
#include <sley/redis.h>

sley_op *pg_macros(sley_pg *db, const std::string &name, char *value)
{
    return sley_sequence(
        sley_pg_query(db, nullptr, "select 1"),
        sley_pg_query(db, nullptr, "select $1, $2, $3", name.c_str(), value, nullptr));
}

sley_op *redis_macros(sley_redis *r, const std::string &key, char *value)
{
    return sley_sequence(sley_redis_command(r, nullptr, "SET", key.c_str(), value),
                         sley_redis_transaction(r, nullptr, SLEY_REDIS_ARGS("PING"),
                                                SLEY_REDIS_ARGS("INCR", key.c_str())));
}
