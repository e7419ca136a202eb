/* Gives each blocking command a link of its own, and unblocks those that are cancelled.
 *
 * While a server pauses writes, as in a failover, it postpones a blocking command before running
 * it. A plain CLIENT UNBLOCK of such a command crashes Redis 6.2 to 7.4, so the client asks for an
 * error reply instead. Redis 6.2 and 7.0 send that error, but keep the command and run it after the
 * pause. So the client follows the error with a CLIENT ID on the same connection, the fence, which
 * the server answers only once the command is gone. If the command stays, its connection is killed.
 */
#include "client.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

redis_link *sley__redis_blocking_take(sley_redis *r)
{
    redis_link *link = r->spare;
    if (link) {
        r->spare = link->next_spare;
    } else if ((link = calloc(1, sizeof *link))) {
        sley__redis_link_init(link, r, ROUTE_BLOCKING);
        link->next = r->blocking;
        r->blocking = link;
    }
    return link;
}

/* A link is not spare while an UNBLOCK is on its way, which would hit the next command. */
void sley__redis_blocking_finished(redis_link *link)
{
    if (link->unblocking) {
        sley_event_set(&link->finished, 0);
    } else {
        link->next_spare = link->client->spare;
        link->client->spare = link;
    }
}

/* ---- Replies ---- */

static void finish_cancelled(redis_link *link)
{
    if (link->sent.first)
        sley__redis_link_finish(REDIS_ITEM(link->sent.first, redis_request), -ECANCELED,
                                "it was cancelled, and took nothing");
}

/* A fence that cannot be written is never answered, and the unblocking then times out. */
static void send_fence(redis_link *link)
{
    static const char fence[] = "*2\r\n$6\r\nCLIENT\r\n$2\r\nID\r\n";
    sley_await(sley_write(link->stream, fence, sizeof fence - 1));
}

bool sley__redis_blocking_intercept(redis_link *link, const sley_redis_value *value)
{
    bool rejected = sley__redis_error_is(value, "UNBLOCKED");
    if (rejected && link->unblocking) {
        link->answered--; /* The fence's reply, or the command's real one, is still to come. */
        if (link->rejections++ == 0)
            send_fence(link);
        return true;
    }
    /* No blocking command gives an integer, so that is the fence's reply. */
    bool fenced = link->rejections > 0;
    if (rejected || (fenced && value->type != SLEY_REDIS_INTEGER))
        sley__redis_link_stop(link); /* Another reply may follow, which no request expects. */
    bool took_nothing =
        value->type == SLEY_REDIS_NIL ||
        (fenced && (value->type == SLEY_REDIS_INTEGER || value->type == SLEY_REDIS_ERROR));
    if (!link->unblocking || !took_nothing)
        return false;
    finish_cancelled(link);
    return true;
}

/* ---- Unblocking ---- */

enum { GONE, POSTPONED };

typedef struct unblocker {
    redis_link *link;
    char id[24];
    bool may_kill;
} unblocker;

/* An UNBLOCK can overtake the command, so it is repeated until that has been answered. A command
 * that is rejected twice has outlived the first UNBLOCK. */
static ssize_t insist(void *arg)
{
    const unblocker *u = arg;
    redis_link *link = u->link;
    sley_redis *r = link->client;
    for (sley_ns pause = SLEY_MS(1); link->sent.first; pause *= 2) {
        ssize_t result =
            sley_await(sley_redis_command(r, NULL, "CLIENT", "UNBLOCK", u->id, "ERROR"));
        if (result >= 0 && u->may_kill && link->rejections > 1 && r->shared.up && link->sent.first)
            return POSTPONED;
        if (result >= 0)
            result = sley_await(sley_any_of(sley_event_wait(&link->finished), sley_sleep(pause)));
        if (result < 0)
            return result;
    }
    return GONE;
}

/* After a restart of the server, the id is some other client's. Only an `insist` that has won and
 * succeeded leaves no UNBLOCK unanswered. */
static ssize_t insist_while_connected(unblocker *u)
{
    ssize_t result;
    sley_await(
        sley_any_of(sley_event_wait(&u->link->lost), sley_into(&result, sley_task(insist, u))));
    return result;
}

/* A kill discards replies that the server has not yet sent. An UNBLOCK in the same transaction
 * tells that the command was still waiting, and so had none. Gives -EREMOTEIO if nothing was
 * killed. */
static ssize_t kill_connection(const unblocker *u)
{
    redis_link *link = u->link;
    sley_redis_reply reply;
    link->killing = true;
    ssize_t result = sley_await(sley_redis_transaction(
        link->client, &reply, SLEY_REDIS_ARGS("CLIENT", "UNBLOCK", u->id, "ERROR"),
        SLEY_REDIS_ARGS("CLIENT", "KILL", "ID", u->id)));
    const sley_redis_value *counts = reply.value.elements;
    if (reply.value.count == 2 && counts[0].integer == 1 && counts[1].integer == 1)
        finish_cancelled(link);
    else if (result != -EREMOTEIO) /* The pause has just ended, and a reply may be on its way. */
        sley_await(sley_any_of(sley_event_wait(&link->finished), sley_event_wait(&link->lost)));
    sley_redis_reply_clear(&reply);
    link->killing = false;
    return result == -EREMOTEIO ? result : -ECONNRESET;
}

/* Gives 0 if the command is gone and its connection can serve the next one. */
static ssize_t unblock(void *arg)
{
    redis_link *link = arg;
    if (!link->id)
        return -EPERM;
    /* A transaction would make a session forget the keys that it watches. */
    unblocker u = {.link = link, .may_kill = !link->client->options.session};
    snprintf(u.id, sizeof u.id, "%" PRId64, link->id);
    ssize_t result = insist_while_connected(&u);
    if (result == POSTPONED && (result = kill_connection(&u)) == -EREMOTEIO) {
        u.may_kill = false;
        result = insist_while_connected(&u);
    }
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
    link->rejections = 0;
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
