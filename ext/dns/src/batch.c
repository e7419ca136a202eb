/* Groups a loop's queries into batches, each with a channel that ends with its last waiter.
 *
 * c-ares cannot cancel one query, but this way an abandoned one is soon gone. Each batch also has a
 * source port of its own, and few ids that could collide.
 *
 * Opening a channel reads the system's settings, which costs as much as a query. So a loop's only
 * batch, if it has left no query or socket behind, rests a while for the next queries to take over.
 *
 * Starting and cancelling only change slots and set the alarm. All else happens in advance(), so
 * c-ares is never entered from its own callbacks. */
#include "channel.h"

#include <stdlib.h>
#include <string.h>

/* A batch's queries, and its replies, fit a socket's default buffer. */
enum { BATCH_SIZE = 64 };
/* A batch waits this long at most for the one before it, lest a burst flood a server. */
#define BATCH_GAP SLEY_MS(10)
/* A channel that is older is not taken over, since the system's settings may have changed. */
#define CHANNEL_LIFE SLEY_S(1)

typedef struct sley__dns_slot {
    struct batch *batch;
    sley__dns_query *query; /* NULL once it is withdrawn or completed. */
    int result;             /* 0 until it is known. */
    bool asked;             /* c-ares has it, and has not called back. */
} slot;

typedef struct batch {
    struct batch *older, *newer;
    struct batch **newest; /* The loop's. */
    sley__dns_servers servers;
    sley_ns timeout;
    sley__dns_channel channel;
    int status; /* From opening the channel. */
    sley_alarm alarm;
    sley_ns opened; /* 0 until the channel is. */
    sley_ns began;  /* 0 until its turn comes. */
    size_t used;    /* 0 while it rests. */
    size_t waiting;
    slot slots[BATCH_SIZE];
    char server_text[]; /* "" for the system's. */
} batch;

static void advance(void *arg);

static void advance_soon(batch *b) { sley_alarm_set(&b->alarm, 0, advance, b); }

/* ---- Taking turns ---- */

/* The first from `b` on, in one direction, that has those servers. */
static batch *with_servers(batch *b, const char *server_text, bool newer)
{
    while (b && strcmp(b->server_text, server_text) != 0)
        b = newer ? b->newer : b->older;
    return b;
}

static sley_ns turn_of(batch *b)
{
    batch *before = with_servers(b->older, b->server_text, false);
    if (!before)
        return 0;
    return before->began ? before->began + BATCH_GAP : SLEY_FOREVER;
}

static void nudge_next(batch *b)
{
    batch *next = with_servers(b->newer, b->server_text, true);
    if (next)
        advance_soon(next);
}

/* ---- Advancing ---- */

static void on_reply(void *arg, int status, int timeouts, unsigned char *reply, int size)
{
    (void)timeouts;
    slot *s = arg;
    int error = s->batch->channel.error;
    s->asked = false;
    /* When c-ares runs out of tries, the query is asked anew until its own limit. Newer releases
     * shorten their waits once a server has been quick, and would give up after a few seconds. */
    if (s->query && error && (status == ARES_ECONNREFUSED || status == ARES_ETIMEOUT))
        s->result = sley__dns_fail(s->query, error, "cannot open, use or watch a socket");
    else if (s->query && status != ARES_ETIMEOUT && status != ARES_EDESTRUCTION)
        s->result = sley__dns_answer(s->query, status, reply, size);
}

static bool is_to_ask(const slot *s) { return s->query && !s->asked && !s->result; }

static bool is_asked(const slot *s) { return s->asked; }

static bool any_slot(const batch *b, bool (*is)(const slot *))
{
    for (size_t i = 0; i < b->used; i++)
        if (is(&b->slots[i]))
            return true;
    return false;
}

static void ask_queries(batch *b)
{
    for (size_t i = 0; i < b->used; i++) {
        slot *s = &b->slots[i];
        if (!is_to_ask(s))
            continue;
        s->asked = true;
        if (b->status == ARES_SUCCESS)
            ares_query(b->channel.ares, s->query->name, SLEY__DNS_CLASS_IN, (int)s->query->type,
                       on_reply, s);
        else
            on_reply(s, b->status, 0, NULL, 0);
        s->query->answer->sent |= s->result == 0;
    }
}

/* Completing one op may start or withdraw others, in this batch too. */
static void complete_answered(batch *b)
{
    for (size_t i = 0; i < b->used; i++) {
        slot *s = &b->slots[i];
        sley__dns_query *q = s->query;
        if (q && s->result) {
            s->query = NULL;
            b->waiting--;
            sley_op_complete(q->op, s->result);
        }
    }
}

static void destroy(batch *b)
{
    nudge_next(b);
    if (b->older)
        b->older->newer = b->newer;
    *(b->newer ? &b->newer->older : b->newest) = b->older;
    sley_alarm_clear(&b->alarm);
    sley__dns_channel_close(&b->channel);
    free(b);
}

static bool may_rest(const batch *b)
{
    const sley__dns_channel *c = &b->channel;
    return !b->older && !b->newer && c->ares && b->status == ARES_SUCCESS && !c->error &&
           !c->sockets && !any_slot(b, is_asked) && sley_now() < b->opened + CHANNEL_LIFE;
}

static void rest_or_destroy(batch *b)
{
    if (may_rest(b)) {
        b->used = 0;
        b->began = 0;
        sley_alarm_set(&b->alarm, b->opened + CHANNEL_LIFE, advance, b);
    } else {
        destroy(b);
    }
}

static sley_ns next_duty(batch *b)
{
    if (!b->began)
        return turn_of(b);
    struct timeval left;
    if (any_slot(b, is_to_ask))
        return 0;
    if (!ares_timeout(b->channel.ares, NULL, &left))
        return SLEY_FOREVER;
    return sley_now() + SLEY_S(left.tv_sec) + SLEY_US(left.tv_usec);
}

static void advance(void *arg)
{
    batch *b = arg;
    if (b->waiting > 0 && !b->began && turn_of(b) <= sley_now()) {
        b->began = sley_now();
        if (!b->opened) {
            b->opened = b->began;
            b->status = sley__dns_channel_open(&b->channel, &b->servers, b->timeout);
        }
        nudge_next(b);
    }
    if (b->waiting > 0 && b->began) {
        if (b->channel.edns == SLEY__EDNS_REFUSED) { /* The queries that are left are asked anew. */
            sley__dns_channel_close(&b->channel);
            b->channel.edns = SLEY__EDNS_OFF;
            b->status = sley__dns_channel_open(&b->channel, &b->servers, b->timeout);
        }
        if (b->status == ARES_SUCCESS)
            ares_process_fd(b->channel.ares, ARES_SOCKET_BAD, ARES_SOCKET_BAD); /* Its timeouts. */
        ask_queries(b);
        complete_answered(b);
    }
    if (b->waiting == 0)
        rest_or_destroy(b);
    else
        sley_alarm_set(&b->alarm, next_duty(b), advance, b);
}

/* ---- Joining and leaving ---- */

static batch *create(batch **newest, const char *server_text, sley_ns timeout)
{
    size_t text_size = strlen(server_text) + 1;
    batch *b = calloc(1, sizeof *b + text_size);
    if (!b)
        return NULL;
    memcpy(b->server_text, server_text, text_size);
    b->timeout = timeout;
    b->channel = (sley__dns_channel){.processed = advance, .arg = b};
    b->newest = newest;
    b->older = *newest;
    if (b->older)
        b->older->newer = b;
    return *newest = b;
}

/* Timeouts within a factor of two share a batch, whose retries suit them all. */
static bool has_room_for(const batch *b, sley_ns timeout)
{
    if (!b || timeout / 2 > b->timeout || b->timeout / 2 > timeout)
        return false;
    /* The loop may not have run since it began to rest. */
    return b->used > 0 ? b->used < BATCH_SIZE : sley_now() < b->opened + CHANNEL_LIFE;
}

/* A closing loop cancels the ops and runs the alarms that this sets, which leaves no other. */
static void destroy_resting(void *newest)
{
    batch *b = *(batch **)newest;
    if (b && b->used == 0) {
        *(batch **)newest = NULL; /* It was the only one. */
        destroy(b);
    }
}

int sley__dns_enqueue(sley__dns_query *q)
{
    static const sley_local_class cls = {sizeof(batch *), destroy_resting};
    sley__dns_servers servers;
    const char *fault = sley__dns_parse_servers(&servers, q->options.servers);
    if (fault)
        return sley__dns_fail(q, -EINVAL, fault);
    const char *server_text = q->options.servers ? q->options.servers : "";
    batch **newest = sley_loop_local(&cls);
    batch *b = newest ? with_servers(*newest, server_text, false) : NULL;
    if (newest && !has_room_for(b, q->options.timeout)) {
        destroy_resting((void *)newest);
        b = create(newest, server_text, q->options.timeout);
        if (b)
            b->servers = servers;
    }
    if (!b)
        return sley__dns_answer(q, ARES_ENOMEM, NULL, 0);
    q->slot = &b->slots[b->used++];
    *q->slot = (slot){.batch = b, .query = q};
    b->waiting++;
    advance_soon(b);
    return 0;
}

void sley__dns_withdraw(sley__dns_query *q)
{
    batch *b = q->slot->batch;
    q->slot->query = NULL;
    if (--b->waiting == 0)
        advance_soon(b);
}
