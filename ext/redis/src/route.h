/* Checks a command, and tells which connection it needs. */
#ifndef SLEY_REDIS_ROUTE_H
#define SLEY_REDIS_ROUTE_H

#include <sley/redis.h>

typedef enum redis_route {
    ROUTE_SHARED,
    ROUTE_SESSION,
    ROUTE_BLOCKING,
    ROUTE_SUBSCRIBER,
    ROUTE_KILLER, /* It ends a running script, so it must not queue behind that script. */
    ROUTE_REFUSED,
} redis_route;

/* Which connection a command needs. If it is refused or needs a session, `*problem` says so. */
redis_route sley__redis_route(const sley_redis_args *command, const char **problem);

#endif
