/* Runs a program on sley, through the public calls alone. */
#include "runner.h"

#include "cpp/stepper.h"
#include "support/workers.h"

/* In a simulation one step of the clock is a short wait and two are a long one, which sley times
 * in different ways. */
#define SIMULATED_QUARTER SLEY_MS(60)
#define REAL_QUARTER SLEY_US(4)

struct live {
    const struct node *node;
    ssize_t result;
    sley_op *leaf; /* While it waits. */
    sley_future *future;
    int undestroyed;
    /* While its code runs: */
    const sley_loop *loop;
    int next_step;
    ssize_t last; /* The result of the last await, or else the node's own value. */
};

static struct {
    const struct program *program;
    struct history *history;
    sley_pool *pool;
    sley_strand *strands[EXECUTORS];
    sley_executor *executors[EXECUTORS];
    sley_ns quarter, began;
    atomic_int outstanding; /* Callbacks, and ops that nobody awaits. */
    sley_event over;
    _Atomic(const char *) complaint;
    atomic_bool strand_taken;
    /* Not atomic: a strand must publish them. */
    int strand_users; /* Its tasks, handlers and callbacks that have begun and not ended. */
    const sley_loop *strand_loop;
} run;

static struct live lives[MAX_NODES];

static struct live *of(const struct node *node) { return &lives[node->id]; }

static void record(enum happening what, const struct live *live, ssize_t value)
{
    history_add(run.history, what, live->node, value);
}

static void expect(bool holds, const char *complaint)
{
    if (!holds)
        run.complaint = complaint;
}

static void add_work(void) { atomic_fetch_add_explicit(&run.outstanding, 1, memory_order_relaxed); }

static void end_work(void *unused)
{
    (void)unused;
    if (--run.outstanding == 0)
        sley_event_set(&run.over, 0);
}

/* ---- Leaves ---- */

static struct live *live_of(sley_op *op) { return *(struct live **)sley_op_state(op); }

static void complete(struct live *live, ssize_t result)
{
    sley_op *op = live->leaf;
    live->leaf = NULL;
    if (op)
        sley_op_complete(op, result);
}

void runner_finish(const struct node *leaf) { complete(of(leaf), leaf->value); }

static void finish_later(void *arg)
{
    runner_finish(((struct live *)arg)->node);
    end_work(NULL);
}

static void leaf_start(sley_op *op)
{
    struct live *live = live_of(op);
    record(BEGAN, live, 0);
    live->leaf = op;
    if (live->node->habit == AT_ONCE) {
        runner_finish(live->node);
    } else if (run.pool) {
        add_work();
        expect(sley_post(this_executor(), finish_later, live) == 0, "a post failed");
    }
}

static void leaf_cancel(sley_op *op)
{
    struct live *live = live_of(op);
    record(CANCELLED, live, 0);
    if (live->node->habit != IGNORES_CANCEL)
        complete(live, live->node->habit == STOPS_WHEN_CANCELLED ? -ECANCELED : live->node->value);
}

static void leaf_destroy(sley_op *op) { live_of(op)->undestroyed--; }

static sley_op *leaf_new(struct live *live)
{
    static const sley_op_class cls = {"leaf", leaf_start, leaf_cancel, leaf_destroy};
    sley_op *op = sley_op_new(&cls, sizeof live);
    *(struct live **)sley_op_state(op) = live;
    live->undestroyed++;
    return op;
}

/* ---- Steps ---- */

static sley_op *build(const struct node *node);
static ssize_t take_steps(const struct node *node, int first);

static sley_ns span(int time) { return time == NEVER ? SLEY_FOREVER : time * run.quarter; }

static void run_callback(void *arg)
{
    struct live *live = arg;
    record(BEGAN, live, 0);
    take_steps(live->node, 0);
    end_work(NULL);
}

static void run_handler(ssize_t result, void *arg)
{
    struct live *live = arg;
    record(BEGAN, live, result);
    take_steps(live->node, 1);
}

static ssize_t run_task(void *arg)
{
    struct live *live = arg;
    record(BEGAN, live, 0);
    return take_steps(live->node, 0);
}

static sley_op *build_detached(const struct node *step)
{
    add_work();
    return sley_finally(build(operand(step)), end_work, NULL);
}

static ssize_t take_step(const struct node *step)
{
    static int (*const submit[])(sley_executor *, sley_fn *, void *) = {
        [POST] = sley_post, [DISPATCH] = sley_dispatch, [DEFER] = sley_defer};
    sley_executor *ex = run.executors[step->executor];
    switch (step->kind) {
    case AWAIT:
        return sley_await(build(operand(step)));
    case START:
        return sley_start(build_detached(step));
    case START_ON:
        return sley_start_on(ex, build_detached(step));
    case SPAWN:
        of(step)->future = sley_spawn(build_detached(step));
        return 0;
    case SPAWN_ON:
        of(step)->future = sley_spawn_on(ex, build_detached(step));
        return 0;
    case CANCEL:
        runner_cancel(step->target);
        return 0;
    case STOP:
        return sley_future_stop(of(step->target)->future);
    case SCOPE_CANCEL:
        sley_scope_cancel(span(step->time));
        return 0;
    case FINISH:
        runner_finish(step->target);
        return 0;
    default:
        add_work();
        return submit[step->kind](ex, run_callback, of(step));
    }
}

/* `users` is 1 as the code begins, -1 as it ends, and otherwise 0. */
static void check_place(enum executor ex, int users)
{
    expect(sley_running_in(run.executors[ex]), "code ran outside its executor");
    if (ex == STRAND || ex == NESTED_STRAND) {
        expect(!atomic_exchange_explicit(&run.strand_taken, true, memory_order_relaxed),
               "two threads were in one strand");
        expect(run.strand_users == 0 || run.strand_loop == sley_this_loop(),
               "a strand moved while it had a task");
        run.strand_loop = sley_this_loop();
        run.strand_users += users;
        atomic_store_explicit(&run.strand_taken, false, memory_order_relaxed);
    }
}

static void begin_steps(struct live *live, int first)
{
    live->loop = sley_this_loop();
    live->next_step = first;
    live->last = live->node->value;
    check_place(live->node->executor, 1);
}

/* Gives the next step, or NULL after the last. */
static const struct node *begin_step(struct live *live)
{
    if (live->next_step == live->node->child_count) {
        check_place(live->node->executor, -1);
        return NULL;
    }
    const struct node *step = live->node->children[live->next_step];
    record(STEPPING, of(step), sley_cancelled());
    return step;
}

static void end_step(struct live *live, ssize_t result)
{
    const struct node *step = live->node->children[live->next_step++];
    record(STEPPED, of(step), result);
    live->last = step->kind == AWAIT ? result : live->last;
    expect(sley_this_loop() == live->loop, "a task changed its thread");
    check_place(live->node->executor, 0);
}

static ssize_t take_steps(const struct node *node, int first)
{
    struct live *live = of(node);
    begin_steps(live, first);
    for (const struct node *step; (step = begin_step(live));)
        end_step(live, take_step(step));
    return live->last;
}

/* The op that a coroutine awaits for `step`, or NULL if the step does not wait. */
static sley_op *wait_of(const struct node *step)
{
    if (step->kind != STOP)
        return step->kind == AWAIT ? build(operand(step)) : NULL;
    sley_future *future = of(step->target)->future;
    sley_future_cancel(future);
    return sley_future_done(future, NULL) ? NULL : sley_shield(SLEY_FOREVER, sley_join(future));
}

/* run_task() for a coroutine, from one await to the next. */
static sley_op *step_coroutine(ssize_t *result, void *arg)
{
    struct live *live = arg;
    if (live->loop) {
        end_step(live, *result);
    } else {
        record(BEGAN, live, 0);
        begin_steps(live, 0);
    }
    for (const struct node *step; (step = begin_step(live)); end_step(live, take_step(step))) {
        sley_op *wait = wait_of(step);
        if (wait)
            return wait;
    }
    *result = live->last;
    return NULL;
}

/* ---- Ops ---- */

static sley_op *build_group(const struct node *node)
{
    static sley_op *(*const combine[])(sley_op *const[], size_t) = {
        sley_all_of_n, sley_any_of_n, sley_all_ok_n, sley_any_ok_n, sley_sequence_n};
    sley_op *ops[MAX_CHILDREN] = {0};
    for (int i = 0; i < node->child_count; i++)
        ops[i] = build(node->children[i]);
    return combine[node->kind](ops, (size_t)node->child_count);
}

static sley_op *build_bare(const struct node *node)
{
    if (is_group(node))
        return build_group(node);
    sley_op *op = node->kind < TASK ? build(operand(node)) : NULL;
    switch (node->kind) {
    case TIMEOUT:
        return sley_timeout(span(node->time), op);
    case DEADLINE:
        return sley_deadline(run.began + span(node->time), op);
    case SHIELD:
        return sley_shield(span(node->time), op);
    case SCOPE:
        return sley_scope(op);
    case SCOPE_OK:
        return sley_scope_ok(op);
    case THEN:
        return sley_then(op, run_handler, of(node));
    case ON:
        return sley_on(run.executors[node->executor], op);
    case TASK:
        if (node->stackless)
            return stepping_coroutine(step_coroutine, of(node));
        op = sley_task(run_task, of(node));
        return node->own_stack ? sley_stack_size(128 * 1024, op) : op;
    case LEAF:
        return leaf_new(of(node));
    case SLEEP:
        return sley_sleep(span(node->time));
    case YIELD:
        return sley_yield();
    case JOIN:
        return sley_join(of(node->target)->future);
    default:
        return sley_scope_wait();
    }
}

static void record_end(void *arg)
{
    struct live *live = arg;
    record(ENDED, live, live->result);
}

static sley_op *build(const struct node *node)
{
    sley_op *op = build_bare(node);
    return node->watched ? sley_finally(sley_into(&of(node)->result, op), record_end, of(node))
                         : op;
}

/* ---- For the driver ---- */

static void add_strand(enum executor ex, enum executor inner)
{
    run.strands[ex] = strand_on(run.executors[inner]);
    run.executors[ex] = sley_strand_executor(run.strands[ex]);
}

void runner_open(bool threaded)
{
    run.quarter = threaded ? REAL_QUARTER : SIMULATED_QUARTER;
    run.pool = threaded ? pool_of(3) : NULL;
    run.executors[LOOP] = this_executor();
    run.executors[OTHER] = sley_pool_executor(run.pool);
    run.strands[OTHER] = NULL;
    if (!threaded)
        add_strand(OTHER, LOOP);
    add_strand(STRAND, threaded ? OTHER : LOOP);
    add_strand(NESTED_STRAND, STRAND);
}

void runner_close(void)
{
    for (int i = 0; i < EXECUTORS; i++)
        sley_strand_destroy(run.strands[i]);
    if (run.pool)
        pool_finish(run.pool);
}

void runner_begin(const struct program *program, struct history *history)
{
    for (int i = 0; i < program->size; i++)
        lives[i] = (struct live){.node = &program->nodes[i], .result = PENDING};
    history->length = 0;
    run.program = program;
    run.history = history;
    run.began = sley_now();
    sley_event_reset(&run.over);
    take_step(program->nodes);
}

void runner_poll(void) { expect(sley_poll() >= 0, "a poll failed"); }
void runner_move_clock(void) { sley_sim_stall(span(CLOCK_STEP)); }
void runner_cancel(const struct node *spawn) { sley_future_cancel(of(spawn)->future); }

bool runner_wait(int time)
{
    return sley_await(sley_timeout(span(time), sley_event_wait(&run.over))) == 0;
}

const char *runner_end(void)
{
    expect(run.outstanding == 0, "work is left over");
    for (int i = 0; i < run.program->size; i++) {
        expect(lives[i].undestroyed == 0, "a leaf was not destroyed exactly once");
        sley_future_release(lives[i].future);
    }
    return run.complaint;
}
