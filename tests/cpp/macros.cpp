/* Uses the headers' macros and templates, for headers.sh to compile. */
#include "../install/user.cpp" // NOLINT(bugprone-suspicious-include)

#include <sley/redis.h>

sley_op *redis_macros(sley_redis *r, const std::string &key, char *value)
{
    return sley_sequence(sley_redis_command(r, nullptr, "SET", key.c_str(), value),
                         sley_redis_transaction(r, nullptr, SLEY_REDIS_ARGS("PING"),
                                                SLEY_REDIS_ARGS("INCR", key.c_str())));
}
