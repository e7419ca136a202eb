/* Holds a client's messages until they are received. */
#include "client.h"

#include <stdlib.h>

/* Gaps are reported in this order. */
enum { GAP_DROPPED = 1, GAP_LOST = 2, GAP_BACK = 4, GAP_FORBIDDEN = 8 };

typedef struct redis_mail {
    sley_redis_message message;
    redis_entry entry;
    unsigned gaps; /* Before it. */
} redis_mail;

typedef struct redis_receiver {
    redis_entry entry;
    sley_op *op;
    sley_redis *client;
    sley_redis_message **out;
} redis_receiver;

/* ---- Messages ---- */

static size_t size_of(const redis_mail *mail)
{
    enum { ALLOCATION_OVERHEAD = 96 };
    const sley_redis_message *m = &mail->message;
    return sizeof *mail + ALLOCATION_OVERHEAD + m->channel.size + m->pattern.size + m->data.size;
}

void sley_redis_message_free(sley_redis_message *message)
{
    if (!message)
        return;
    sley__redis_value_clear(&message->channel);
    sley__redis_value_clear(&message->pattern);
    sley__redis_value_clear(&message->data);
    free(message);
}

static int take_gap(unsigned *gaps)
{
    static const int results[] = {-ENOBUFS, -ECONNRESET, -ERESTART, -EACCES};
    int first = __builtin_ctz(*gaps);
    *gaps &= *gaps - 1;
    return results[first];
}

static void finish(redis_inbox *inbox, redis_receiver *receiver, int result)
{
    redis_list_remove(&inbox->receivers, &receiver->entry);
    sley_op_complete(receiver->op, result);
}

static void serve_receivers(redis_inbox *inbox)
{
    for (redis_receiver *receiver;
         (receiver = REDIS_ITEM(inbox->receivers.first, redis_receiver));) {
        redis_mail *mail = REDIS_ITEM(inbox->mail.first, redis_mail);
        unsigned *gaps = mail ? &mail->gaps : &inbox->gaps;
        if (*gaps) {
            finish(inbox, receiver, take_gap(gaps));
        } else if (mail) {
            redis_list_remove(&inbox->mail, &mail->entry);
            inbox->size -= size_of(mail);
            *receiver->out = &mail->message;
            sley_event_set(&inbox->room, 0);
            finish(inbox, receiver, 0);
        } else {
            return;
        }
    }
}

bool sley__redis_inbox_full(const sley_redis *r) { return r->inbox.size >= r->options.max_backlog; }

/* `parts` are the pattern, if there are three, the channel and the data. */
static void post(sley_redis *r, sley_redis_value parts[], size_t count)
{
    redis_inbox *inbox = &r->inbox;
    /* A full inbox stops the reading, unless a reply is due. */
    bool overflows = sley__redis_inbox_full(r) && sley__redis_link_owed(&r->subscriber);
    redis_mail *mail = overflows ? NULL : calloc(1, sizeof *mail);
    if (mail) {
        if (count == 3)
            sley__redis_value_move(&mail->message.pattern, parts++);
        sley__redis_value_move(&mail->message.channel, &parts[0]);
        sley__redis_value_move(&mail->message.data, &parts[1]);
        mail->gaps = inbox->gaps;
        inbox->gaps = 0;
        inbox->size += size_of(mail);
        redis_list_append(&inbox->mail, &mail->entry);
    } else {
        inbox->gaps |= GAP_DROPPED;
    }
    serve_receivers(inbox);
}

int sley__redis_inbox_offer(sley_redis *r, sley_redis_value *value)
{
    sley_redis_value *parts = (sley_redis_value *)value->elements;
    size_t strings = 0;
    while (strings < value->count && parts[strings].type == SLEY_REDIS_STRING)
        strings++;
    if (strings == 2 && sley__redis_link_owed(&r->subscriber))
        return sley__redis_subscriptions_note(&r->subscriptions, &parts[0], &parts[1]);
    if (strings < 3 || strings > 4 ||
        !sley__redis_value_is(&parts[0], strings == 3 ? "message" : "pmessage"))
        return 0;
    post(r, parts + 1, strings - 1);
    return 1;
}

void sley__redis_inbox_connected(sley_redis *r, bool up)
{
    redis_inbox *inbox = &r->inbox;
    bool subscribed = r->subscriptions.tree != NULL;
    if (up && inbox->broken)
        inbox->gaps |= GAP_BACK | (inbox->forbidden ? GAP_FORBIDDEN : 0U);
    else if (!up && subscribed)
        inbox->gaps = (inbox->gaps & GAP_DROPPED) | GAP_LOST;
    inbox->broken = !up && subscribed;
    inbox->forbidden = false;
    serve_receivers(inbox);
}

/* ---- The inbox ---- */

void sley__redis_inbox_close(redis_inbox *inbox)
{
    while (inbox->receivers.first)
        finish(inbox, REDIS_ITEM(inbox->receivers.first, redis_receiver), -EBADF);
}

void sley__redis_inbox_free(redis_inbox *inbox)
{
    for (redis_entry *at = inbox->mail.first, *next; at; at = next) {
        next = at->next;
        sley_redis_message_free(&REDIS_ITEM(at, redis_mail)->message);
    }
    inbox->mail = (redis_list){0};
}

/* ---- Receiving ---- */

static void start(sley_op *op)
{
    redis_receiver *receiver = sley_op_state(op);
    int error = receiver->out ? sley__redis_bind(&receiver->client) : -EINVAL;
    if (error) {
        sley_op_complete(op, error);
        return;
    }
    redis_inbox *inbox = &receiver->client->inbox;
    if (inbox->broken && !receiver->client->subscriber.running) /* Its loop has closed since. */
        sley__redis_link_start(&receiver->client->subscriber);
    redis_list_append(&inbox->receivers, &receiver->entry);
    serve_receivers(inbox);
}

static void cancel(sley_op *op)
{
    redis_receiver *receiver = sley_op_state(op);
    finish(&receiver->client->inbox, receiver, -ECANCELED);
}

static void destroy(sley_op *op)
{
    sley__redis_unref(((redis_receiver *)sley_op_state(op))->client);
}

sley_op *sley_redis_receive(sley_redis *r, sley_redis_message **out)
{
    static const sley_op_class cls = {"redis_receive", start, cancel, destroy};
    if (out)
        *out = NULL;
    sley_op *op = sley_op_new(&cls, sizeof(redis_receiver));
    if (op)
        *(redis_receiver *)sley_op_state(op) =
            (redis_receiver){.op = op, .client = sley__redis_ref(r), .out = out};
    return op;
}
