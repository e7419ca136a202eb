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

typedef struct query {
    sley__blocking_job job;
    sley__entry entry;
    sley__name name;
    const sley__names *names; /* The table of the thread that asked. */
    const void *world; /* Its simulation, if any. Each has its own hosts and its own threads. */
    sley__list lookups;
    bool answered;
    sley_addr *addrs;
    atomic_size_t readers; /* The look-ups that have yet to copy the answer, plus one at first. */
} query;

typedef struct lookup {
    sley_op op;
    sley__link link;
    sley__job job;
    sley_loop *loop;
    query *query;
    sley_addr *out, **all; /* The caller's array, or else where to store an allocated one. */
    size_t cap;
    sley__name name;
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
    return q->names->resolve(&q->addrs, q->name.host, q->name.service);
}

static ssize_t store_answer(const lookup *self, const query *q)
{
    if (q->job.result == -EINVAL)
        sley_log("bad address \"%s:%s\": the port is neither a number nor in /etc/services",
                 self->name.host, self->name.service);
    if (q->job.result < 0)
        return q->job.result;
    size_t count = (size_t)q->job.result < self->cap ? (size_t)q->job.result : self->cap;
    sley_addr *out = self->all ? (*self->all = malloc(count * sizeof *out)) : self->out;
    if (!out)
        return -ENOMEM;
    for (size_t i = 0; i < count; i++) {
        out[i] = q->addrs[i];
        if (!*self->name.service)
            sley__addr_set_port(&out[i], self->name.port);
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

static uint64_t key_of(const sley__name *name)
{
    return sley__key_with(sley__key_with(1 + (uintptr_t)sley__tls.world, name->host),
                          name->service);
}

/* Called under the lock. If two names hash to one key, the later query is not shared. */
static query *find(const sley__name *name, uint64_t key)
{
    sley__entry *entry = sley__table_find(&queries, key);
    query *q = entry ? sley__container_of(entry, query, entry) : NULL;
    bool same = q && q->names == sley__tls.io->names && q->world == sley__tls.world &&
                !strcmp(q->name.host, name->host) && !strcmp(q->name.service, name->service);
    return same ? q : NULL;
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
                     .name = self->name,
                     .names = sley__tls.io->names,
                     .world = sley__tls.world,
                     .readers = 1};
    self->loop = loop;
    uint64_t key = key_of(&self->name);

    sley__lock_acquire(&lock);
    query *shared = find(&self->name, key);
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

static sley_op *lookup_new(const sley__name *name, sley_addr out[], sley_addr **all, size_t cap)
{
    static const sley__op_class cls = {
        .name = "resolve", .start = lookup_start, .cancel = lookup_cancel};
    lookup *self = sley__op_new(&cls, sizeof *self);
    if (self)
        *self = (lookup){.op = self->op,
                         .job.run = end_lookup,
                         .out = out,
                         .all = all,
                         .cap = cap,
                         .name = *name};
    return (sley_op *)self;
}

sley_op *sley__resolve_all(const sley__name *name, sley_addr **out)
{
    return lookup_new(name, NULL, out, SIZE_MAX);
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

sley_op *sley_resolve(const char *address, sley_addr out[], size_t cap)
{
    static const sley__op_class cls = {.name = "resolve", .start = literal_start};
    if (!out || cap == 0) {
        sley_log("sley_resolve needs room for at least one address");
        return sley__op_ready(-EINVAL);
    }
    sley_addr addr;
    sley__name name;
    int status = sley__addr_parse_or_name(&addr, &name, address);
    if (status != 0)
        return status < 0 ? sley__op_ready(status) : lookup_new(&name, out, NULL, cap);
    literal *self = sley__op_new(&cls, sizeof *self);
    if (self)
        *self = (literal){self->op, out, addr};
    return (sley_op *)self;
}
