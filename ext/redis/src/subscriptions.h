/* Remembers a client's subscriptions, to renew them on a new connection. */
#ifndef SLEY_REDIS_SUBSCRIPTIONS_H
#define SLEY_REDIS_SUBSCRIPTIONS_H

#include "list.h"
#include "script.h"

/* Channels and patterns. They follow what the server confirms, so they are right after a cancelled
 * command too. Empty when zeroed. */
typedef struct redis_subscriptions {
    struct redis_subscription *tree; /* By name. */
    redis_list in_order;
    uint64_t random;
} redis_subscriptions;

/* Takes the two strings that a confirmation begins with. Gives 0 or -ENOBUFS. */
int sley__redis_subscriptions_note(redis_subscriptions *all, const sley_redis_value *kind,
                                   const sley_redis_value *subject);

/* Adds the commands that renew them. */
void sley__redis_subscriptions_renew(const redis_subscriptions *all, redis_script *script);
void sley__redis_subscriptions_free(redis_subscriptions *all);

#endif
