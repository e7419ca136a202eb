/* Looks up names on threads of their own.
 *
 * getaddrinfo() cannot be interrupted, so a query belongs to no op: ops wait for it, and may leave.
 * All that ask for one name meanwhile share one query. So however often a dead name is asked for,
 * it takes one thread. */
#include "io/net/resolve.h"

#include "core/loop/loop.h"
#include "platform/host/fork.h"
#include "platform/io/names.h"
#include "sync/blocking.h"

#include <sley/library.h>
#include <sley/resolve.h>

#include <stdlib.h>
#include <string.h>

static sley__blocking_pool pool = {
    .name = "sley-names", .max_threads = 16, .max_queued = SIZE_MAX, .idle = SLEY_MS(500)};

typedef struct question {
    sley__name name;
    int family;   /* Of the addresses that are wanted, or AF_UNSPEC. */
    bool reverse; /* The host is a literal address, and its name is wanted. */
} question;

typedef struct query {
    sley__blocking_job job;
    sley__entry entry;
    question question;
    const sley__names *names; /* The table of the thread that asked. */
    const void *world; /* Its simulation, if any. Each has its own hosts and its own threads. */
    sley__list lookups;
    bool answered;
    sley_addr *addrs;
    char host[SLEY_HOST_TEXT]; /* The answer to a reverse question. */
    atomic_size_t readers; /* The look-ups that have yet to copy the answer, plus one at first. */
} query;

typedef struct lookup {
    sley_op op;
    sley__link link;
    sley__job job;
    sley_loop *loop;
    query *query;
    sley_addr *out, **all; /* The caller's array, or else where to store an allocated one. */
    char *host;            /* In their place, for a reverse question. */
    size_t cap;
    question question;
} lookup;

/* Guards the queries that have no answer yet, and their lists. */
static sley__lock lock;
static sley__table queries;

static void forget_queries(void)
{
    queries = (sley__table){0};
    sley__lock_release(&lock, 0);
}

SLEY__AT_FORK(NULL, NULL, forget_queries)

/* ---- Queries ---- */

static void remove_query(query *q)
{
    sley__table_remove(&queries, &q->entry);
    if (queries.keys == 0)
        sley__table_free(&queries);
}

static void release(query *q)
{
    if (--q->readers == 0) {
        free(q->addrs);
        sley__op_free(&q->job.op);
    }
}

static ssize_t ask(sley__blocking_job *job)
{
    query *q = (query *)job;
    const sley__name *name = &q->question.name;
    if (q->question.reverse)
        return q->names->reverse(q->host, name->host);
    return q->names->resolve(&q->addrs, name->host, name->service, q->question.family);
}

static ssize_t store_host(const lookup *self, const query *q)
{
    if (q->job.result < 0)
        return q->job.result;
    if ((size_t)q->job.result >= self->cap)
        return -EMSGSIZE;
    memcpy(self->host, q->host, (size_t)q->job.result + 1);
    return q->job.result;
}

static ssize_t store_answer(const lookup *self, const query *q)
{
    const sley__name *name = &self->question.name;
    if (self->question.reverse)
        return store_host(self, q);
    if (q->job.result == -EINVAL)
        sley_log("bad address \"%s:%s\": the port is neither a number nor in /etc/services",
                 name->host, name->service);
    if (q->job.result < 0)
        return q->job.result;
    size_t count = (size_t)q->job.result < self->cap ? (size_t)q->job.result : self->cap;
    sley_addr *out = self->all ? (*self->all = malloc(count * sizeof *out)) : self->out;
    if (!out)
        return -ENOMEM;
    for (size_t i = 0; i < count; i++) {
        out[i] = q->addrs[i];
        if (!*name->service)
            sley__addr_set_port(&out[i], name->port);
    }
    return (ssize_t)count;
}

static void end_lookup(sley__job *job, sley_loop *loop)
{
    lookup *self = sley__container_of(job, lookup, job);
    ssize_t result = sley__op_cancelled(&self->op) ? -ECANCELED : store_answer(self, self->query);
    release(self->query);
    sley__op_end(&self->op, loop, result);
}

static void report_answer(sley__blocking_job *job)
{
    query *q = (query *)job;
    sley__lock_acquire(&lock);
    remove_query(q);
    q->answered = true;
    sley__lock_release(&lock, 0);
    for (sley__link *link; (link = sley__list_pop(&q->lookups));) {
        lookup *self = sley__container_of(link, lookup, link);
        q->readers++;
        sley__loop_send(self->loop, &self->job);
    }
    release(q);
}

static uint64_t key_of(const question *asked)
{
    uint64_t kind = 1 + 2 * (uint64_t)asked->family + asked->reverse;
    return sley__key_with(sley__key_with(kind, asked->name.host), asked->name.service);
}

static bool same_question(const question *a, const question *b)
{
    return a->family == b->family && a->reverse == b->reverse &&
           !strcmp(a->name.host, b->name.host) && !strcmp(a->name.service, b->name.service);
}

/* Called under the lock. If two questions hash to one key, the later query is not shared. */
static query *find(const question *asked, uint64_t key)
{
    sley__entry *entry = sley__table_find(&queries, key);
    query *q = entry ? sley__container_of(entry, query, entry) : NULL;
    return q && q->names == sley__tls.io->names && same_question(&q->question, asked) ? q : NULL;
}

/* ---- Ops ---- */

static ssize_t lookup_start(sley_op *op, sley_loop *loop)
{
    static const sley__blocking_class cls = {
        .op.name = "query", .work = ask, .report = report_answer};
    lookup *self = (lookup *)op;
    query *fresh = sley__blocking_new(&cls, sizeof *fresh, &pool);
    if (!fresh)
        return -ENOMEM;
    *fresh = (query){.job = {.op = fresh->job.op, .pool = &pool},
                     .question = self->question,
                     .names = sley__tls.io->names,
                     .world = sley__tls.world,
                     .readers = 1};
    self->loop = loop;
    uint64_t key = key_of(&self->question);

    sley__lock_acquire(&lock);
    query *shared = find(&self->question, key);
    if (!shared)
        sley__table_add(&queries, &fresh->entry, key);
    self->query = shared ? shared : fresh;
    sley__list_push(&self->query->lookups, &self->link);
    sley__lock_release(&lock, 0);

    if (shared)
        release(fresh);
    else
        sley__blocking_submit(&fresh->job);
    return SLEY__PENDING;
}

static void lookup_cancel(sley_op *op, sley_loop *loop)
{
    lookup *self = (lookup *)op;
    query *q = self->query;
    sley__lock_acquire(&lock);
    bool waiting = !q->answered; /* Otherwise the look-up's job will end it. */
    if (waiting)
        sley__list_remove(&q->lookups, &self->link);
    bool withdrawn = waiting && sley__list_empty(&q->lookups) && sley__blocking_withdraw(&q->job);
    if (withdrawn)
        remove_query(q);
    sley__lock_release(&lock, 0);
    if (withdrawn)
        release(q);
    if (waiting)
        sley__op_end(op, loop, -ECANCELED);
}

/* `asked` has the question, and the place for its answer. */
static sley_op *lookup_new(const lookup *asked)
{
    static const sley__op_class cls = {
        .name = "resolve", .start = lookup_start, .cancel = lookup_cancel};
    lookup *self = sley__op_new(&cls, sizeof *self);
    if (self) {
        sley_op op = self->op;
        *self = *asked;
        self->op = op;
        self->job.run = end_lookup;
    }
    return (sley_op *)self;
}

sley_op *sley__resolve_all(const sley__name *name, sley_addr **out)
{
    return lookup_new(&(lookup){.question.name = *name, .all = out, .cap = SIZE_MAX});
}

typedef struct literal {
    sley_op op;
    sley_addr *out, addr;
} literal;

static ssize_t literal_start(sley_op *op, sley_loop *loop)
{
    (void)loop;
    *((literal *)op)->out = ((literal *)op)->addr;
    return 1;
}

sley_op *sley_resolve_family(const char *address, int family, sley_addr out[], size_t cap)
{
    static const sley__op_class cls = {.name = "resolve", .start = literal_start};
    if (!out || cap == 0) {
        sley_log("sley_resolve needs room for at least one address");
        return sley__op_ready(-EINVAL);
    }
    if (family != AF_UNSPEC && family != AF_INET && family != AF_INET6) {
        sley_log("sley_resolve_family takes AF_INET, AF_INET6 or AF_UNSPEC, not %d", family);
        return sley__op_ready(-EINVAL);
    }
    sley_addr addr;
    sley__name name;
    int status = sley__addr_parse_or_name(&addr, &name, address);
    if (status < 0)
        return sley__op_ready(status);
    if (status > 0)
        return lookup_new(&(lookup){.question = {name, .family = family}, .out = out, .cap = cap});
    if (family == AF_INET && sley__addr_is_every_interface(&addr))
        sley__addr_narrow_to_ipv4(&addr);
    if (family != AF_UNSPEC && family != addr.storage.ss_family)
        return sley__op_ready(-SLEY_ENONAME);
    literal *self = sley__op_new(&cls, sizeof *self);
    if (self)
        *self = (literal){self->op, out, addr};
    return (sley_op *)self;
}

sley_op *sley_resolve(const char *address, sley_addr out[], size_t cap)
{
    return sley_resolve_family(address, AF_UNSPEC, out, cap);
}

sley_op *sley_resolve_reverse(const sley_addr *addr, char *name, size_t cap)
{
    sley_addr plain = addr ? *addr : (sley_addr){0};
    sley__addr_unmap(&plain);
    int family = plain.storage.ss_family;
    if (!name || (family != AF_INET && family != AF_INET6)) {
        sley_log("sley_resolve_reverse needs an IP address, and a place for its name");
        return sley__op_ready(-EINVAL);
    }
    lookup asked = {.question.reverse = true, .cap = cap};
    asked.host = name;
    size_t at = family == AF_INET ? offsetof(struct sockaddr_in, sin_addr)
                                  : offsetof(struct sockaddr_in6, sin6_addr);
    sley__ip_format((const char *)&plain.storage + at, family, asked.question.name.host);
    return lookup_new(&asked);
}
