/* Random trees of combinators, driven in a random order and compared with a model. */
#include "support/steps.h"

#include <errno.h>

enum { MAX_NODES = 400, MAX_CHILDREN = 4, MAX_DEPTH = 4, TREES = UNDER_SANITIZER ? 2000 : 20000 };

enum kind {
    ALL_OF,
    ANY_OF,
    ALL_OK,
    ANY_OK,
    SEQUENCE,
    SHIELD,
    TIMEOUT,
    SCOPE,
    /* The model leaves these two out. */
    TASK,
    THEN,
    LEAF,
};

enum leaf_kind { AT_ONCE, STOPS_WHEN_CANCELLED, ENDS_WHEN_CANCELLED, ENDS_WHEN_TOLD, LEAF_KINDS };

struct progress {
    bool started;
    bool cancelled;
    ssize_t result; /* PENDING until it has ended. */
};

struct node {
    enum kind kind;
    struct node *parent;
    struct node *children[MAX_CHILDREN];
    size_t child_count;
    enum leaf_kind leaf_kind;
    ssize_t leaf_result;

    struct progress real;
    sley_op *leaf_op;
    int clean_ups;

    struct progress model;
    size_t next_child;
    int holds; /* Running children, and calls that are going through them. */
    bool advancing;
    bool decided;
    ssize_t outcome;
};

struct tree {
    struct node nodes[MAX_NODES];
    size_t size;
};

/* ---- The model ---- */

/* A sequence whose child had to wait goes on in the loop's next tick. */
static struct node *queued_sequences[MAX_NODES];
static size_t queued_count;

static void model_start(struct node *node);
static void model_cancel(struct node *node);
static void model_child_ended(struct node *node, size_t index, ssize_t result);

static bool is_running(const struct progress *progress)
{
    return progress->started && progress->result == PENDING;
}

static void model_end(struct node *node, ssize_t result)
{
    node->model.result = result;
    for (size_t i = 0; node->parent && i < node->parent->child_count; i++)
        if (node->parent->children[i] == node)
            model_child_ended(node->parent, i, result);
}

static void model_release(struct node *node)
{
    if (--node->holds == 0)
        model_end(node, node->outcome);
}

static void model_cancel_children(struct node *node)
{
    node->holds++;
    for (size_t i = 0; i < node->child_count; i++)
        model_cancel(node->children[i]);
    model_release(node);
}

static void model_start_child(struct node *node)
{
    node->holds++;
    model_start(node->children[node->next_child++]);
}

/* A cancelled sequence starts what a cancelled task's await would. */
static bool resists_cancelling(const struct node *node)
{
    return node->kind == SHIELD ||
           (node->kind > SHIELD && node->kind < LEAF && resists_cancelling(node->children[0]));
}

static void model_advance_sequence(struct node *node)
{
    node->advancing = true;
    while (node->holds == 1 && node->outcome >= 0 && node->next_child < node->child_count) {
        if (node->model.cancelled && !resists_cancelling(node->children[node->next_child]))
            node->outcome = -ECANCELED;
        else
            model_start_child(node);
    }
    node->advancing = false;
    model_release(node);
}

static void model_tick(void)
{
    size_t count = queued_count;
    for (size_t i = 0; i < count; i++)
        model_advance_sequence(queued_sequences[i]);
    queued_count -= count;
    for (size_t i = 0; i < queued_count; i++)
        queued_sequences[i] = queued_sequences[count + i];
}

static void model_decide(struct node *node, ssize_t outcome)
{
    node->decided = true;
    node->outcome = outcome;
    model_cancel_children(node);
}

static void model_child_ended(struct node *node, size_t index, ssize_t result)
{
    bool failed = result < 0;
    if (node->decided) {
        /* A loser changes nothing. */
    } else if (node->kind == ALL_OF) {
        node->outcome = node->outcome == 0 && failed ? result : node->outcome;
    } else if (node->kind == ALL_OK) {
        if (failed)
            model_decide(node, result);
    } else if (node->kind == ANY_OF && failed && node->model.cancelled) {
        node->outcome = -ECANCELED;
    } else if (node->kind == ANY_OF || (node->kind == ANY_OK && !failed)) {
        model_decide(node, (ssize_t)index);
    } else {
        node->outcome = result;
    }
    if (node->kind == SEQUENCE && !node->advancing && node->next_child < node->child_count)
        queued_sequences[queued_count++] = node;
    else
        model_release(node);
}

static void model_start(struct node *node)
{
    node->model.started = true;
    if (node->kind == LEAF) {
        if (node->leaf_kind == AT_ONCE)
            model_end(node, node->leaf_result);
        return;
    }
    node->holds++;
    if (node->kind == SEQUENCE) {
        model_advance_sequence(node);
        return;
    }
    while (!node->decided && node->next_child < node->child_count)
        model_start_child(node);
    model_release(node);
}

static void model_cancel(struct node *node)
{
    if (!is_running(&node->model) || node->model.cancelled || node->kind == SHIELD)
        return;
    node->model.cancelled = true;
    if (node->kind != LEAF)
        model_cancel_children(node);
    else if (node->leaf_kind == STOPS_WHEN_CANCELLED)
        model_end(node, -ECANCELED);
    else if (node->leaf_kind == ENDS_WHEN_CANCELLED)
        model_end(node, node->leaf_result);
}

/* ---- The real ops ---- */

static struct node *node_of(sley_op *op) { return *(struct node **)sley_op_state(op); }

static void leaf_end(struct node *node, ssize_t result)
{
    sley_op *op = node->leaf_op;
    node->leaf_op = NULL;
    node->leaf_result = result;
    sley_op_complete(op, result);
}

static void leaf_start(sley_op *op)
{
    struct node *node = node_of(op);
    check(!node->real.started);
    node->real.started = true;
    node->leaf_op = op;
    if (node->leaf_kind == AT_ONCE)
        leaf_end(node, node->leaf_result);
}

static void leaf_cancel(sley_op *op)
{
    struct node *node = node_of(op);
    check(node->leaf_op == op && !node->real.cancelled);
    node->real.cancelled = true;
    if (node->leaf_kind == STOPS_WHEN_CANCELLED)
        leaf_end(node, -ECANCELED);
    else if (node->leaf_kind == ENDS_WHEN_CANCELLED)
        leaf_end(node, node->leaf_result);
}

static void leaf_destroy(sley_op *op) { node_of(op)->clean_ups++; }

static void count_clean_up(ssize_t result, void *arg)
{
    struct node *node = arg;
    check_equal(result, node->children[0]->real.result);
    node->clean_ups++;
}

static sley_op *build(struct node *node);

static ssize_t await_child(void *arg)
{
    struct node *node = arg;
    node->real.started = true;
    return sley_await(build(node->children[0]));
}

static sley_op *build_bare(struct node *node)
{
    static const sley_op_class leaf_class = {
        .name = "leaf", .start = leaf_start, .cancel = leaf_cancel, .destroy = leaf_destroy};
    static sley_op *(*const combinators[])(sley_op *const[],
                                           size_t) = {[ALL_OF] = sley_all_of_n,
                                                      [ANY_OF] = sley_any_of_n,
                                                      [ALL_OK] = sley_all_ok_n,
                                                      [ANY_OK] = sley_any_ok_n,
                                                      [SEQUENCE] = sley_sequence_n};

    if (node->kind == TASK)
        return sley_task(await_child, node);
    if (node->kind == LEAF) {
        sley_op *op = sley_op_new(&leaf_class, sizeof node);
        *(struct node **)sley_op_state(op) = node;
        return op;
    }
    sley_op *ops[MAX_CHILDREN] = {0};
    for (size_t i = 0; i < node->child_count; i++)
        ops[i] = build(node->children[i]);
    switch (node->kind) {
    case SHIELD:
        return shielded(ops[0]);
    case TIMEOUT:
        return sley_timeout(AGES, ops[0]);
    case SCOPE:
        return sley_scope(ops[0]);
    case THEN:
        return sley_then(ops[0], count_clean_up, node);
    default:
        return combinators[node->kind](ops, node->child_count);
    }
}

static sley_op *build(struct node *node) { return sley_into(&node->real.result, build_bare(node)); }

/* ---- Driving both ---- */

static struct node *grow(struct tree *tree, struct node *parent, int depth, enum kind kinds)
{
    struct node *node = &tree->nodes[tree->size++];
    *node = (struct node){.parent = parent, .real.result = PENDING, .model.result = PENDING};
    if (depth == MAX_DEPTH || random_below(MAX_DEPTH + 1) < (size_t)depth) {
        node->kind = LEAF;
        node->leaf_kind = (enum leaf_kind)random_below(LEAF_KINDS);
        /* Each result names its leaf, and none is an errno value. */
        node->leaf_result = (random_below(3) ? 1 : -1) * (1000 + (ssize_t)tree->size);
        return node;
    }
    node->kind = (enum kind)random_below(kinds);
    node->child_count = node->kind <= SEQUENCE ? 1 + random_below(MAX_CHILDREN) : 1;
    for (size_t i = 0; i < node->child_count; i++)
        node->children[i] = grow(tree, node, depth + 1, kinds);
    return node;
}

static struct node *random_running_leaf(struct tree *tree)
{
    size_t first = random_below(tree->size);
    for (size_t i = 0; i < tree->size; i++) {
        struct node *node = &tree->nodes[(first + i) % tree->size];
        if (node->leaf_op)
            return node;
    }
    return NULL;
}

static void assert_leaves_match_the_model(const struct tree *tree)
{
    for (size_t i = 0; i < tree->size; i++) {
        const struct node *node = &tree->nodes[i];
        if (node->kind != LEAF)
            continue;
        assert_int_equal(node->real.started, node->model.started);
        assert_int_equal(node->real.cancelled, node->model.cancelled);
    }
}

static void random_trees_behave_as_the_model_does(void **state)
{
    (void)state;
    static struct tree tree;
    for (int round = 0; round < TREES; round++) {
        tree.size = 0;
        struct node *root = grow(&tree, NULL, 0, TASK);
        model_start(root);
        sley_future *future = sley_spawn(build(root));
        while (is_running(&root->model)) {
            assert_leaves_match_the_model(&tree);
            assert_false(sley_future_done(future, NULL));
            struct node *leaf = random_running_leaf(&tree);

            if (random_below(8) == 0) {
                model_cancel(root);
                sley_future_cancel(future);
            } else if (!leaf || random_below(3) == 0) {
                model_tick();
                assert_true(sley_poll() >= 0);
            } else {
                model_end(leaf, leaf->leaf_result);
                leaf_end(leaf, leaf->leaf_result);
            }
        }
        assert_leaves_match_the_model(&tree);
        assert_int_equal(join_and_release(future), root->model.result);
        for (size_t i = 0; i < tree.size; i++) {
            const struct node *node = &tree.nodes[i];
            assert_int_equal(node->real.result,
                             node->model.started ? node->model.result : -ECANCELED);
        }
    }
}

/* What holds whatever the order: each op ended and was cleaned up once, and told the truth. */
static void assert_accounted_for(const struct node *node)
{
    assert_int_not_equal(node->real.result, PENDING);
    assert_int_equal(node->clean_ups, node->kind == LEAF || node->kind == THEN);
    if (node->kind == LEAF)
        assert_int_equal(node->real.result, node->real.started ? node->leaf_result : -ECANCELED);
    if (node->kind == LEAF || (node->kind == TASK && !node->real.started))
        return;
    for (size_t i = 0; i < node->child_count; i++) {
        assert_accounted_for(node->children[i]);
        bool needs_all = node->kind != ANY_OF && node->kind != ANY_OK;
        if (needs_all && node->real.result >= 0)
            assert_true(node->children[i]->real.result >= 0);
    }
    if (node->kind > SEQUENCE)
        assert_int_equal(node->real.result, node->children[0]->real.result);
    if (node->kind == ANY_OK && node->real.result >= 0)
        assert_true(node->children[node->real.result]->real.result >= 0);
}

static void random_trees_with_tasks_and_handlers_account_for_every_op(void **state)
{
    (void)state;
    static struct tree tree;
    for (int round = 0; round < TREES; round++) {
        tree.size = 0;
        struct node *root = grow(&tree, NULL, 0, LEAF);
        sley_future *future = sley_spawn(build(root));
        while (!sley_future_done(future, NULL)) {
            struct node *leaf = random_running_leaf(&tree);
            if (random_below(16) == 0)
                sley_future_cancel(future);
            else if (leaf && random_below(2))
                leaf_end(leaf, leaf->leaf_result);
            else
                assert_true(sley_poll_one() >= 0);
        }
        assert_accounted_for(root);
        assert_int_equal(join_and_release(future), root->real.result);
    }
}

RUN_TESTS(cmocka_unit_test(random_trees_behave_as_the_model_does),
          cmocka_unit_test(random_trees_with_tasks_and_handlers_account_for_every_op))
