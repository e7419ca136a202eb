/* Makes, binds and destroys clients. */
#include "client.h"

#include "../../text.h"

#include <stdlib.h>
#include <string.h>

enum { MIB = 1 << 20, LARGEST_REPLY = 1024 * MIB };

static const char *problem_with(const char *address, const sley_redis_options *o)
{
    if (!address || !*address)
        return "it needs an address, such as 127.0.0.1:6379";
    if (strstr(address, "://") && !o->connect)
        return "the address is a URL: give HOST:PORT, and the password and database as options";
    if (o->user && !o->password)
        return "a user needs a password";
    if (o->database < 0 || o->connect_timeout < 0 || o->patience < 0 || o->reply_timeout < 0)
        return "the database and the times cannot be negative";
    if (o->reserved[0] | o->reserved[1] | o->reserved[2] | o->reserved[3])
        return "the reserved words of its options are not zero: zero the struct first";
    return o->max_reply > LARGEST_REPLY ? "max_reply cannot be over 1 GiB" : NULL;
}

static void fill_in_defaults(sley_redis_options *o)
{
    o->connect_timeout = o->connect_timeout ? o->connect_timeout : SLEY_S(2);
    o->patience = o->patience ? o->patience : SLEY_S(2);
    o->reply_timeout = o->reply_timeout ? o->reply_timeout : SLEY_S(30);
    o->max_reply = o->max_reply ? o->max_reply : 64 * MIB;
    o->max_backlog = o->max_backlog ? o->max_backlog : 4 * MIB;
}

int sley_redis_create(sley_redis **out, const char *address, const sley_redis_options *options)
{
    sley_redis_options o = options ? *options : (sley_redis_options){0};
    const char *problem = out ? problem_with(address, &o) : "it needs a place for the client";
    if (out)
        *out = NULL;
    if (problem) {
        sley_log("sley_redis_create: %s", problem);
        return -EINVAL;
    }
    sley_redis *r = calloc(1, sizeof *r + sley__text_room(address) + sley__text_room(o.user) +
                                  sley__text_room(o.password));
    if (!r)
        return -ENOMEM;
    char *room = (char *)(r + 1);
    r->address = sley__text_keep(&room, address);
    o.user = sley__text_keep(&room, o.user);
    o.password = sley__text_keep(&room, o.password);
    fill_in_defaults(&o);
    r->options = o;
    atomic_init(&r->refs, 1);
    sley__redis_link_init(&r->shared, r, o.session ? ROUTE_SESSION : ROUTE_SHARED);
    sley__redis_link_init(&r->subscriber, r, ROUTE_SUBSCRIBER);
    sley__redis_link_init(&r->killer, r, ROUTE_KILLER);
    *out = r;
    return 0;
}

/* ---- References ---- */

/* Keeps `refs` far from zero while part of the count is elsewhere. */
#define KEPT_BIAS (SIZE_MAX / 2)

static _Thread_local __attribute__((tls_model("initial-exec"))) char this_thread;

static bool kept_here(sley_redis *r)
{
    return atomic_load_explicit(&r->keeper, memory_order_relaxed) == &this_thread;
}

void sley__redis_keep(sley_redis *r)
{
    r->refs += KEPT_BIAS;
    r->keeper = &this_thread;
}

void sley__redis_unkeep(sley_redis *r)
{
    r->keeper = NULL;
    r->refs += r->kept_refs - KEPT_BIAS;
    r->kept_refs = 0;
}

sley_redis *sley__redis_ref(sley_redis *r)
{
    if (r && kept_here(r))
        r->kept_refs++;
    else if (r)
        r->refs++;
    return r;
}

static void free_client(sley_redis *r)
{
    for (redis_link *link; (link = r->blocking);) {
        r->blocking = link->next;
        free(link);
    }
    sley__redis_subscriptions_free(&r->subscriptions);
    sley__redis_inbox_free(&r->inbox);
    sley_executor_unref(r->home);
    free(r);
}

void sley__redis_unref(sley_redis *r)
{
    while (r && !kept_here(r)) {
        if (--r->refs > 0)
            return;
        sley_redis *next = r->next_copy;
        free_client(r);
        r = next;
    }
    if (r)
        r->kept_refs--;
}

/* ---- Binding and closing ---- */

static void unbind(sley_redis *r)
{
    redis_list_remove(r->clients, &r->entry);
    r->bound = false;
}

/* The loop's ops have ended, and so have the links. */
static void unbind_all(void *clients)
{
    for (sley_redis *r = REDIS_ITEM(((redis_list *)clients)->first, sley_redis), *next; r;
         r = next) {
        next = REDIS_ITEM(r->entry.next, sley_redis);
        unbind(r);
        sley__redis_unref(r);
    }
}

static int try_to_bind(sley_redis *r, sley_executor *here)
{
    /* A loop's clients, to each of which it has a reference. */
    static const sley_local_class cls = {sizeof(redis_list), unbind_all};
    redis_list *clients = sley_loop_local(&cls);
    if (!clients)
        return -ENOMEM;
    if (!atomic_exchange(&r->bound, true)) {
        sley_executor_unref(atomic_exchange(&r->home, sley_executor_ref(here)));
        r->clients = clients;
        redis_list_append(clients, &r->entry);
        sley__redis_ref(r);
    }
    return 0;
}

static void close_link(redis_link *link)
{
    static const char why[] = "the client was destroyed";
    sley__redis_link_stop(link);
    sley__redis_link_fail(&link->sent, -ECONNABORTED, why);
    sley__redis_link_fail(&link->unsent, -EBADF, why);
}

static void close_at_home(void *arg)
{
    sley_redis *r = arg;
    r->closed = true;
    for (redis_link *link = r->blocking; link; link = link->next)
        close_link(link);
    close_link(&r->shared);
    close_link(&r->subscriber);
    close_link(&r->killer);
    sley__redis_inbox_close(&r->inbox);
    if (r->bound) {
        unbind(r);
        r->refs--; /* The loop's, which is not the last. */
    }
    sley__redis_unref(r);
}

/* Takes over a reference. */
static void close_anywhere(sley_redis *r)
{
    if (r->bound && r->home) {
        if (r->home == sley_loop_executor(sley_this_loop())) {
            close_at_home(r);
            return;
        }
        if (sley_post(r->home, close_at_home, r) == 0)
            return;
    }
    r->closed = true;
    sley__redis_unref(r);
}

void sley_redis_destroy(sley_redis *r)
{
    if (!r)
        return;
    r->destroyed = true;
    for (sley_redis *copy = r->next_copy; copy; copy = copy->next_copy)
        close_anywhere(sley__redis_ref(copy));
    close_anywhere(r);
}

/* ---- A client for each loop ---- */

static int append_copy(sley_redis *last)
{
    sley_redis *copy, *none = NULL;
    int error = sley_redis_create(&copy, last->address, &last->options);
    if (!error && !atomic_compare_exchange_strong(&last->next_copy, &none, copy))
        sley__redis_unref(copy);
    return error;
}

/* Finds the member of the chain that is bound to `here`, or else binds the first that is free. */
static int find_or_bind(sley_redis **out, sley_redis *first, sley_executor *here)
{
    for (*out = first; *out; *out = (*out)->next_copy)
        if ((*out)->home == here && (*out)->bound)
            return 0;
    for (sley_redis *r = first;; r = r->next_copy) {
        int error = r->bound ? 0 : try_to_bind(r, here);
        if (error)
            return error;
        if (r->home == here) {
            if (first->destroyed) { /* Another thread's destroy may have missed this one. */
                close_at_home(sley__redis_ref(r));
                return -EBADF;
            }
            *out = r;
            return 0;
        }
        if (first->options.session) {
            sley_log("a Redis session was used away from its loop: use sley_on");
            return -EXDEV;
        }
        if (!r->next_copy && (error = append_copy(r)))
            return error;
    }
}

int sley__redis_bind(sley_redis **client)
{
    sley_redis *first = *client, *own;
    if (!first || first->destroyed)
        return -EBADF;
    sley_executor *here = sley_loop_executor(sley_this_loop());
    int error = find_or_bind(&own, first, here);
    if (error)
        return error;
    if (own != first) {
        *client = sley__redis_ref(own);
        sley__redis_unref(first);
    }
    return (*client)->closed ? -EBADF : 0;
}
