/* A pool in a simulation: its jobs run on the one loop, in an order that its workers could give. */
#include "simulation/sim_pool.h"

#include "core/loop/tick.h"
#include "platform/sim/sim.h"

#include <sley/combine.h>
#include <sley/strand.h>

#include <stdlib.h>

enum { CPUS = 4 };

typedef struct sim_pool {
    sley_pool pool; /* Has no worker. Its counts, flags and shared queue are used without locks. */
    const void *thread; /* Tells the simulation's thread from others. */
    size_t workers;
    sley__executor_scope root;
    sley__job runner;
    bool runner_queued;
    sley_ns last_call;
    sley__list waits;
} sim_pool;

typedef enum wait_kind { JOIN, ATTACH, DESTROY } wait_kind;

typedef struct pool_wait {
    sley_op op;
    sley__link link;
    sim_pool *self;
    wait_kind kind;
} pool_wait;

static int check_thread(const sim_pool *self)
{
    return self->thread == &sley__tls.loop ? 0
                                           : sley__sim_refuse("a second thread's use of a pool");
}

/* ---- Running jobs ---- */

static bool is_over(const sim_pool *self, wait_kind kind)
{
    const sley_pool *pool = &self->pool;
    bool drained = sley__queue_empty(&pool->shared.jobs) && pool->reserved == 0 &&
                   sley__executor_scope_empty(&self->root);
    if (kind == DESTROY)
        return drained;
    return pool->stopped || (pool->joined && drained && pool->guards == 0);
}

static bool can_run_job(const sim_pool *self)
{
    const sley_pool *pool = &self->pool;
    return !sley__queue_empty(&pool->shared.jobs) &&
           (pool->closed || (self->workers > 0 && !pool->stopped));
}

/* Has `runner` look at the pool in the next tick. */
static void schedule(sim_pool *self)
{
    if (self->runner_queued || (!can_run_job(self) && sley__list_empty(&self->waits)))
        return;
    sley_loop *loop = sley__loop_get();
    if (!loop)
        return;
    self->runner_queued = true;
    sley_executor_ref(&self->pool.executor);
    sley__loop_queue(loop, &self->runner);
}

/* Each worker could have taken one of the oldest jobs, and any of them could be the quickest. */
static sley__job *take_job(sim_pool *self)
{
    sley__queue *jobs = &self->pool.shared.jobs, passed = {0};
    for (uint64_t n = sley_sim_random(self->workers); n > 0 && jobs->first->next; n--)
        sley__queue_push(&passed, sley__queue_pop(jobs));
    sley__job *job = sley__queue_pop(jobs);
    if (!sley__queue_empty(jobs))
        sley__queue_append(&passed, *jobs);
    *jobs = passed;
    self->pool.shared.length--;
    return job;
}

static void cancel_ops(sim_pool *self, sley_loop *loop)
{
    if (!sley__executor_scope_empty(&self->root))
        sley__op_cancel(&self->root.scope.branch.op, loop);
}

/* An empty scope cannot be cancelled, so it has a member meanwhile. */
static void run_cancelled(sim_pool *self, sley_loop *loop, sley__job *job)
{
    static const sley__op_class cls = {.name = "closing",
                                       .start = sley__op_stay_pending,
                                       .destroy = sley__op_leave_on_stack,
                                       .starts_cancelled = true};
    sley_op member = {.cls = &cls};
    sley__scope_adopt(&self->root.scope, loop, &member);
    cancel_ops(self, loop);
    sley__executor_scope_run(&self->root, loop, job);
    sley__op_end(&member, loop, 0);
}

static pool_wait *first_that_is_over(const sim_pool *self)
{
    sley__list_for_each (link, &self->waits) {
        pool_wait *wait = sley__container_of(link, pool_wait, link);
        if (is_over(self, wait->kind))
            return wait;
    }
    return NULL;
}

static void end_wait(pool_wait *wait, sley_loop *loop, ssize_t result)
{
    sley__list_remove(&wait->self->waits, &wait->link);
    sley__op_end(&wait->op, loop, result);
}

/* Workers may be quicker or slower than the loop, so the seed decides how many jobs a tick has. */
static void run_jobs(sley__job *job, sley_loop *loop)
{
    sim_pool *self = sley__container_of(job, sim_pool, runner);
    while (can_run_job(self) && (!sley__sim || sley_sim_random(3) > 0)) {
        if (self->pool.closed)
            run_cancelled(self, loop, take_job(self));
        else
            sley__executor_scope_run(&self->root, loop, take_job(self));
        if (!sley__loop_next_turn(loop))
            break;
    }
    self->runner_queued = false;
    if (can_run_job(self))
        schedule(self);
    for (pool_wait *wait; (wait = first_that_is_over(self));)
        end_wait(wait, loop, 0);
    sley_executor_unref(&self->pool.executor);
}

static void attach(sley__executor_scope *root, sley_loop *loop)
{
    (void)loop;
    sley_executor_ref(&sley__container_of(root, sim_pool, root)->pool.executor);
}

static void detach(sley__executor_scope *root)
{
    sim_pool *self = sley__container_of(root, sim_pool, root);
    schedule(self);
    sley_executor_unref(&self->pool.executor);
}

/* ---- As an executor ---- */

static bool within(const sley__scope *scope, const sley_executor *ex)
{
    if (scope->strand)
        return sley_strand_executor(scope->strand)->closing == ex->closing;
    const sley_op *op = &scope->branch.op;
    while (op && op != &((const sim_pool *)ex)->root.scope.branch.op)
        op = op->parent;
    return op;
}

static bool running_in(const sley_executor *ex, const sley_loop *here)
{
    return sley__running_within(ex, here, within);
}

/* One member of its root is that of run_cancelled(). */
static bool past_last_call(sim_pool *self)
{
    return sley__last_call_is_past(&self->last_call, self->root.scope.members > 1);
}

static int reserve(sley_executor *ex, sley_loop *here)
{
    sim_pool *self = (sim_pool *)ex;
    if (check_thread(self) < 0)
        return -ENOTSUP;
    if (self->pool.closed && (!here || !running_in(ex, here) || past_last_call(self)))
        return -ESHUTDOWN;
    sley_executor_ref(ex);
    self->pool.reserved++;
    return 0;
}

static void deliver(sley_executor *ex, sley_loop *here, sley__job *job)
{
    (void)here;
    sim_pool *self = (sim_pool *)ex;
    if (job) {
        sley__queue_push(&self->pool.shared.jobs, job);
        self->pool.shared.length++;
    }
    self->pool.reserved--;
    schedule(self);
    sley_executor_unref(ex);
}

static int submit(sley_executor *ex, sley_loop *here, sley__job *job)
{
    int error = reserve(ex, here);
    if (!error)
        deliver(ex, here, job);
    return error;
}

static sley__scope *root(sley_executor *ex, sley_loop *here)
{
    (void)here;
    return &((sim_pool *)ex)->root.scope;
}

static void guard(sley_executor *ex, int change)
{
    sim_pool *self = (sim_pool *)ex;
    self->pool.guards += (size_t)change;
    if (check_thread(self) == 0)
        schedule(self);
}

static void free_pool(sley_executor *ex) { free(ex); }

/* ---- Waiting for it ---- */

static ssize_t wait_start(sley_op *op, sley_loop *loop)
{
    (void)loop;
    pool_wait *wait = (pool_wait *)op;
    sim_pool *self = wait->self;
    if (check_thread(self) < 0)
        return -ENOTSUP;
    if (wait->kind == JOIN && sley__pool_holds_caller(&self->pool, "sley_pool_join"))
        return -EDEADLK;
    self->pool.joined |= wait->kind == JOIN;
    schedule(self);
    if (is_over(self, wait->kind))
        return 0;
    sley__list_push(&self->waits, &wait->link);
    return SLEY__PENDING;
}

static void wait_cancel(sley_op *op, sley_loop *loop)
{
    if (((pool_wait *)op)->kind == JOIN)
        end_wait((pool_wait *)op, loop, -ECANCELED);
}

static void wait_destroy(sley_op *op)
{
    sley_executor_unref(&((pool_wait *)op)->self->pool.executor);
    sley__op_free(op);
}

static sley_op *wait_new(sley_pool *pool, wait_kind kind)
{
    static const sley__op_class cls = {
        .name = "pool_join", .start = wait_start, .cancel = wait_cancel, .destroy = wait_destroy};
    pool_wait *wait = sley__op_new(&cls, sizeof *wait);
    if (wait) {
        wait->self = (sim_pool *)sley_executor_ref(&pool->executor);
        wait->kind = kind;
    }
    return kind == JOIN ? (sley_op *)wait : sley_shield(SLEY_FOREVER, (sley_op *)wait);
}

/* ---- Its life ---- */

static ssize_t attach_thread(sley_pool *pool)
{
    sim_pool *self = (sim_pool *)sley_executor_ref(&pool->executor);
    size_t before = sley__tls.loop->turns;
    ssize_t result = check_thread(self);
    if (result == 0) {
        self->workers++;
        result = sley_await(wait_new(pool, ATTACH));
        self->workers--;
    }
    sley_executor_unref(&pool->executor);
    return result < 0 ? result : (ssize_t)(sley__tls.loop->turns - before);
}

static sley_op *join(sley_pool *pool) { return wait_new(pool, JOIN); }

static void stop(sley_pool *pool)
{
    if (check_thread((sim_pool *)pool) < 0)
        return;
    pool->stopped = true;
    schedule((sim_pool *)pool);
}

/* A callback cannot wait, so there the pool ends by itself afterwards. */
static void destroy(sley_pool *pool)
{
    static const sley__op_class cls = {.name = "pool_destroy",
                                       .start = wait_start,
                                       .destroy = sley__op_leave_on_stack,
                                       .starts_cancelled = true};
    sim_pool *self = (sim_pool *)pool;
    if (check_thread(self) < 0)
        return;
    pool->stopped = true;
    pool->closed = true;
    cancel_ops(self, sley__tls.loop);
    schedule(self);
    pool_wait wait = {
        .op = {.cls = &cls, .flags = SLEY__OP_RESISTS}, .self = self, .kind = DESTROY};
    if (!is_over(self, DESTROY) && sley__tls.loop && sley__tls.loop->task)
        sley_await(&wait.op);
    sley_executor_unref(&pool->executor);
}

static const sley__executor_class executor_class = {.submit = submit,
                                                    .reserve = reserve,
                                                    .deliver = deliver,
                                                    .running_in = running_in,
                                                    .try_call = sley__executor_try_call,
                                                    .root = root,
                                                    .guard = guard,
                                                    .free = free_pool,
                                                    .only_loop = sley_this_loop};

int sley__sim_pool_create(sley_pool **out, int threads)
{
    static const sley__pool_ops ops = {attach_thread, join, stop, destroy};
    sim_pool *self = sley__executor_new(&executor_class, sizeof *self);
    if (!self)
        return -ENOMEM;
    self->pool.ops = &ops;
    self->pool.executor.closing = &self->pool.closed;
    self->thread = (const void *)&sley__tls.loop;
    self->workers = threads < 0 ? CPUS : (size_t)threads;
    self->runner.run = run_jobs;
    self->root = (sley__executor_scope){.attach = attach, .detach = detach};
    sley__executor_scope_init(&self->root);
    *out = &self->pool;
    return 0;
}
