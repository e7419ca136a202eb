/* Shapes of tasks and combinators. Threads share nothing here. */
#include "shapes.h"

static __thread sley_op **ops;
static __thread long ended;

static void make_ops(void) { ops = zeroed(given.count, sizeof *ops); }

/* For actors with one op to a round. */
static void count_round(const actor *a) { count_ops(a->turn ? given.count : 0); }

static void post_again(void *ex)
{
    count_ops(1);
    CHECK(sley_post(ex, post_again, ex) == 0);
}

static void post(void)
{
    for (long i = 0; i < given.count; i++)
        post_again(here());
}

static sley_op *yield(actor *a)
{
    count_turn(a);
    return sley_yield();
}

static void complete(void *op) { sley_op_complete(op, 0); }
static void complete_soon(sley_op *op) { CHECK(sley_post(here(), complete, op) == 0); }

static sley_op *own_op(actor *a)
{
    static const sley_op_class posted = {.name = "posted", .start = complete_soon};
    count_turn(a);
    return sley_op_new(&posted, 0);
}

static ssize_t identity(void *number) { return (intptr_t)number; }

static sley_op *join(actor *a)
{
    CHECK(!a->turn || a->last == a->turn - 1);
    count_turn(a);
    sley_future *child = sley_spawn(sley_task(identity, as_arg(a->turn)));
    sley_op *wait = sley_join(child);
    sley_future_release(child);
    return wait;
}

static ssize_t pass_gate(void *gate)
{
    ended += sley_await(sley_event_wait(gate)) == 0;
    return 0;
}

static ssize_t start_and_release(void *gate)
{
    sley_event_reset(gate);
    for (long i = 0; i < given.count; i++)
        CHECK(sley_start(sley_task(pass_gate, gate)) == 0);
    sley_event_set(gate, 0);
    return 0;
}

static sley_op *round_in_scope(const actor *a, sley_task_fn *body)
{
    static __thread sley_event gate;
    CHECK(ended == a->turn * given.count);
    count_round(a);
    return sley_scope(sley_task(body, &gate));
}

static sley_op *tasks(actor *a) { return round_in_scope(a, start_and_release); }

static void scope_blocks(void)
{
    for (sley_event gate = {0};; count_ops(given.count)) {
        ended = 0;
        {
            SLEY_SCOPE;
            start_and_release(&gate);
        }
        CHECK(ended == given.count);
    }
}

static ssize_t join_and_release(sley_future *child)
{
    ssize_t result = sley_await(sley_join(child));
    sley_future_release(child);
    return result;
}

static void futures(void)
{
    sley_future **children = zeroed(given.count, sizeof *children);
    for (sley_event gate = {0};; count_ops(given.count)) {
        ended = 0;
        sley_event_reset(&gate);
        for (long i = 0; i < given.count; i++)
            children[i] = sley_spawn(sley_task(pass_gate, &gate));
        sley_event_set(&gate, 0);
        for (long i = 0; i < given.count; i++)
            CHECK(join_and_release(children[i]) == 0);
        CHECK(ended == given.count);
    }
}

typedef struct {
    long first, size;
} subtree;

static ssize_t sum_leaves(void *arg)
{
    const subtree *tree = arg;
    if (tree->size == 1)
        return tree->first;
    subtree parts[FAN_OUT];
    sley_future *children[FAN_OUT];
    long size = tree->size / FAN_OUT, sum = 0;
    for (int i = 0; i < FAN_OUT; i++) {
        parts[i] = (subtree){tree->first + i * size, size};
        children[i] = sley_spawn(sley_task(sum_leaves, &parts[i]));
    }
    for (int i = 0; i < FAN_OUT; i++)
        sum += join_and_release(children[i]);
    return sum;
}

static void skynet(void)
{
    for (;;)
        count_tree(sum_leaves(&(subtree){0, given.count}));
}

static ssize_t wait_for_cancel(void *gate)
{
    ended += sley_await(sley_event_wait(gate)) == -ECANCELED;
    return 0;
}

static ssize_t start_and_cancel(void *gate)
{
    for (long i = 0; i < given.count; i++)
        CHECK(sley_start(sley_task(wait_for_cancel, gate)) == 0);
    sley_scope_cancel(0);
    return 0;
}

/* A scope that is cancelled from inside yields its body's result. */
static sley_op *cancel(actor *a) { return round_in_scope(a, start_and_cancel); }

static sley_op *of_yields(const actor *a, sley_op *combine(sley_op *const[], size_t))
{
    count_round(a);
    for (long i = 0; i < given.count; i++)
        ops[i] = sley_yield();
    return combine(ops, (size_t)given.count);
}

static sley_op *all_of(actor *a) { return of_yields(a, sley_all_of_n); }

static sley_op *sequence(actor *a) { return of_yields(a, sley_sequence_n); }

static sley_op *any_of(actor *a)
{
    sley_channel **channels = a->in;
    if (!channels) {
        a->in = channels = zeroed(given.count, sizeof *channels);
        for (long i = 0; i < given.count; i++)
            CHECK(sley_channel_create(&channels[i], sizeof(long), 1) == 0);
    }
    CHECK(!a->turn || (a->last == given.count - 1 && a->number == a->turn - 1));
    count_round(a);
    CHECK(sley_channel_try_send(channels[given.count - 1], &a->turn) == 0);
    for (long i = 0; i < given.count; i++)
        ops[i] = sley_channel_recv(channels[i], &a->number);
    return sley_any_of_n(ops, (size_t)given.count);
}

static sley_op *nested(const actor *a, sley_op *wrap(sley_op *, long))
{
    count_round(a);
    sley_op *op = sley_yield();
    for (long level = 0; level < given.count; level++)
        op = wrap(op, level);
    return op;
}

static sley_op *beside_yield(sley_op *op, long level)
{
    (void)level;
    return sley_all_of(op, sley_yield());
}

static sley_op *in_scope(sley_op *op, long level)
{
    (void)level;
    return sley_scope(op);
}

static sley_op *limited(sley_op *op, long level) { return sley_timeout(SLEY_S(10 + level), op); }

static sley_op *deep_all(actor *a) { return nested(a, beside_yield); }

static sley_op *deep_scope(actor *a) { return nested(a, in_scope); }

static sley_op *deep_timeout(actor *a) { return nested(a, limited); }

static ssize_t yield_once(void *unused)
{
    (void)unused;
    return sley_await(sley_yield());
}

static void first_await(void)
{
    for (;; count_ops(1))
        CHECK(sley_await(sley_task(yield_once, NULL)) == 0);
}

const shape flow_shapes[] = {
    {"post", .on_each_thread = post},
    {"yield", .many = yield},
    {"own-op", .many = own_op},
    {"join", .one = join},
    {"tasks", .one = tasks},
    {"cancel", .one = cancel},
    {"all-of", .on_each_thread = make_ops, .one = all_of},
    {"any-of", .on_each_thread = make_ops, .one = any_of},
    {"sequence", .on_each_thread = make_ops, .one = sequence},
    {"deep-all", .one = deep_all},
    {"deep-scope", .one = deep_scope},
    {"deep-timeout", .one = deep_timeout},
    {"futures", .task = futures},
    {"scope-block", .task = scope_blocks},
    {"skynet", .task = skynet},
    {"first-await", .first = first_await},
    {0},
};
