/* Gives each blocking command a link of its own, and unblocks those that are cancelled. */
#include "client.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

redis_link *sley__redis_blocking_take(sley_redis *r)
{
    redis_link *link = SLIST_FIRST(&r->spare);
    if (link) {
        SLIST_REMOVE_HEAD(&r->spare, in_spare);
    } else if ((link = calloc(1, sizeof *link))) {
        sley__redis_link_init(link, r, ROUTE_BLOCKING);
        SLIST_INSERT_HEAD(&r->blocking, link, in_all);
    }
    return link;
}

/* A link is not spare while an UNBLOCK is on its way, which would hit the next command. */
void sley__redis_blocking_finished(redis_link *link)
{
    if (link->unblocking)
        sley_event_set(&link->finished, 0);
    else
        SLIST_INSERT_HEAD(&link->client->spare, link, in_spare);
}

/* An UNBLOCK can overtake the command, so it is repeated until that has been answered. */
static ssize_t insist(void *arg)
{
    redis_link *link = arg;
    char id[24];
    snprintf(id, sizeof id, "%" PRId64, link->id);
    ssize_t result = link->id ? 0 : -EPERM;
    for (sley_ns pause = SLEY_MS(1); result >= 0 && !TAILQ_EMPTY(&link->sent); pause *= 2) {
        result = sley_await(sley_redis_command(link->client, NULL, "CLIENT", "UNBLOCK", id));
        if (result >= 0)
            result = sley_await(sley_any_of(sley_event_wait(&link->finished), sley_sleep(pause)));
    }
    return result < 0 ? result : 0;
}

/* Only an `insist` that has won and succeeded leaves no UNBLOCK unanswered. */
static ssize_t unblock(void *arg)
{
    redis_link *link = arg;
    ssize_t result;
    /* After a restart of the server, the id is some other client's. */
    sley_await(
        sley_any_of(sley_event_wait(&link->lost), sley_into(&result, sley_task(insist, link))));
    return result;
}

static void unblocked(ssize_t result, void *arg)
{
    redis_link *link = arg;
    if (result < 0) {
        sley__redis_link_stop(link);
        sley__redis_link_fail(&link->sent, -EINPROGRESS,
                              "it was cancelled, and the server would not unblock it");
    }
    link->unblocking = false;
    sley__redis_blocking_finished(link);
    sley__redis_unref(link->client);
}

void sley__redis_unblock(redis_link *link)
{
    sley_redis *r = sley__redis_ref(link->client);
    link->unblocking = true;
    sley_event_reset(&link->finished);
    sley_op *op = sley_timeout(r->options.connect_timeout, sley_task(unblock, link));
    sley_start_on(r->home, sley_then(sley_shield(SLEY_FOREVER, op), unblocked, link));
}
