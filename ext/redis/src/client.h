/* What the parts of the client share. Only the atomics are for other threads than its own. */
#ifndef SLEY_REDIS_CLIENT_H
#define SLEY_REDIS_CLIENT_H

#include "reader.h"
#include "route.h"
#include "script.h"
#include "subscriptions.h"

#include <sley/sley.h>

#include <stdatomic.h>

enum { SHORT_SCRIPT = 128 };

/* The state of a command's or a transaction's op. */
typedef struct redis_request {
    redis_entry entry;
    sley_op *op;
    sley_redis *client;
    sley_redis_reply *reply;
    struct redis_link *link;
    redis_script script;
    uint64_t first; /* The number of its first reply, once it is sent. */
    int error;      /* That it is going to yield. */
    redis_route route;
    bool sent, transaction;
    char room[SHORT_SCRIPT]; /* Where `script` begins. */
} redis_request;

/* A line to the server, which outlasts its connections. It runs in the background from its first
 * request on, and is started again if it gets one after it has stopped.
 *
 * Replies are numbered, and one whose request is not in `sent` is dropped. So a cancelled request
 * leaves nothing behind. */
typedef struct redis_link {
    sley_redis *client;
    redis_route route;
    redis_list unsent, sent;
    sley_stream *stream;
    uint64_t asked, answered;
    sley_ns active_at;           /* When bytes last came, or a reply last became due. */
    sley_ns outage_began, pause; /* The pause comes after the attempt that is under way. */
    bool up;                     /* Requests may be written. */
    bool running;
    bool began;    /* This run's task has got a stack. */
    bool draining; /* The root scope is cancelled: it stops when it has no request. */
    bool spent;    /* A session's one connection has been made. */
    int refusal;   /* While not 0, requests fail with it at once. */
    sley_event stop, writable, lost;
    redis_reader reader;
    size_t peeked; /* How many of the stream's buffered bytes the reader has been given. */
    char why[SLEY_REDIS_WHY];         /* Of the last failure. */
    char attempt_why[SLEY_REDIS_WHY]; /* Of the connection or attempt under way. */

    /* For blocking commands. */
    int64_t id; /* The server's for this connection, or 0. */
    bool unblocking;
    bool killing;        /* The client has asked the server to close this connection. */
    unsigned rejections; /* How many UNBLOCKED errors the cancelled command has got. */
    sley_event finished;
    struct redis_link *next, *next_spare;
} redis_link;

typedef struct redis_inbox {
    redis_list mail;
    redis_list receivers;
    size_t size;
    unsigned gaps;  /* After the last mail. */
    bool broken;    /* The connection was lost, and has not come back. */
    bool forbidden; /* The server has refused to renew a subscription. */
    sley_event room;
} redis_inbox;

struct sley_redis {
    /* Each op has a reference. While the shared link runs, its thread is the `keeper`, and counts
     * its own in `kept_refs`, with no atomic step. Only the sum has meaning. */
    atomic_size_t refs;
    _Atomic(const void *) keeper;
    size_t kept_refs;

    _Atomic(sley_executor *) home; /* Where it is bound, or last was. */
    atomic_bool bound;
    redis_entry entry;
    redis_list *clients; /* Those of its loop, among which `entry` is while it is bound. */
    atomic_bool closed;
    /* Each further loop that uses a client gets a copy of it. The user's client heads the chain of
     * copies, and each member has a reference to the next. */
    _Atomic(sley_redis *) next_copy;
    atomic_bool destroyed; /* Set at once, whereas `closed` may wait for the client's thread. */
    sley_redis_options options; /* With the defaults filled in. */
    const char *address;
    redis_link shared, subscriber, killer;
    redis_link *blocking, *spare;
    redis_subscriptions subscriptions;
    redis_inbox inbox;
};

/* ---- client.c ---- */

sley_redis *sley__redis_ref(sley_redis *r);
void sley__redis_unref(sley_redis *r);

/* Makes the calling thread the keeper, and ends that. The caller holds a reference meanwhile. */
void sley__redis_keep(sley_redis *r);
void sley__redis_unkeep(sley_redis *r);

/* For an op that starts. It exchanges the op's reference for one to the client that serves the
 * calling thread's loop. Gives 0, -EBADF, -ENOMEM or -EXDEV. */
int sley__redis_bind(sley_redis **client);

/* ---- command.c ---- */

void sley__redis_explain(const redis_request *request, const char *why);

/* ---- link.c: requests and replies ---- */

void sley__redis_link_init(redis_link *link, sley_redis *r, redis_route route);

/* Whether the server owes it a reply. */
static inline bool sley__redis_link_owed(const redis_link *link)
{
    return link->asked != link->answered;
}

/* Whether it connects only for a request, and hangs up when it has been without one a while. */
static inline bool sley__redis_link_on_demand(const redis_link *link)
{
    return link->route == ROUTE_BLOCKING || link->route == ROUTE_KILLER;
}

void sley__redis_link_submit(redis_link *link, redis_request *request);

/* Ends a request that was submitted. `why` may be NULL. */
void sley__redis_link_finish(redis_request *request, int result, const char *why);
void sley__redis_link_fail(redis_list *requests, int error, const char *why);

/* Awaits the next reply that is no message, in `reader.reply`. A failure fills `attempt_why`. */
int sley__redis_link_read(redis_link *link);

/* Awaits the end of a connection that is logged in, serving requests, and gives what ended it. */
int sley__redis_link_converse(redis_link *link);

/* ---- connect.c: keeping a link connected ---- */

void sley__redis_link_start(redis_link *link);
void sley__redis_link_stop(redis_link *link);
void sley__redis_link_stop_if_drained(redis_link *link);

/* ---- blocking.c ---- */

/* A link for one blocking command, or NULL if there is no memory. */
redis_link *sley__redis_blocking_take(sley_redis *r);
void sley__redis_blocking_finished(redis_link *link);
void sley__redis_unblock(redis_link *link);

/* Sees each reply to a blocking command. Gives true if it has dealt with the reply, and false if
 * that is to be delivered like any other. It may await. */
bool sley__redis_blocking_intercept(redis_link *link, const sley_redis_value *value);

/* ---- inbox.c: messages ---- */

void sley__redis_inbox_close(redis_inbox *inbox);
void sley__redis_inbox_free(redis_inbox *inbox);
bool sley__redis_inbox_full(const sley_redis *r);

/* Sees each value on the subscriber's link. Gives 1 if it has taken it, 0 if it is a reply, or
 * -ENOBUFS. */
int sley__redis_inbox_offer(sley_redis *r, sley_redis_value *value);

void sley__redis_inbox_connected(sley_redis *r, bool up);

#endif
