/* Seeded stress with more threads than cores: ops are cancelled, timed out and orphaned at random,
 * and each must still end exactly once. */
#include "support/workers.h"

#include <errno.h>
#include <stdlib.h>

enum { WORKERS = 6, CLIENTS = 4, STRANDS = 3, SCALE = UNDER_SANITIZER ? 1 : 4 };

struct world {
    sley_executor *executors[1 + STRANDS];
    atomic_int made;
    atomic_int handled;
    atomic_int stop;
};

static sley_ns random_moment(uint64_t *random)
{
    return random_below_from(random, 3) ? SLEY_US((sley_ns)random_below_from(random, 200)) : 0;
}

static sley_executor *random_executor(const struct world *world, uint64_t *random)
{
    return world->executors[random_below_from(random, COUNT_OF(world->executors))];
}

struct racer {
    sley_ns delay;
    int begun; /* Not atomic: the end of the race must publish both. */
    int ended;
};

static ssize_t run_race(void *arg)
{
    struct racer *racer = arg;
    racer->begun++;
    ssize_t result = racer->delay > 0 ? sley_await(sley_sleep(racer->delay)) : 0;
    racer->ended++;
    return result;
}

struct client {
    struct world *world;
    uint64_t random;
};

static void *race_branches(void *arg)
{
    struct client *client = arg;
    for (int round = 0; round < 300 * SCALE; round++) {
        struct racer racers[3];
        ssize_t results[COUNT_OF(racers)];
        sley_op *ops[COUNT_OF(racers)];
        for (size_t i = 0; i < COUNT_OF(racers); i++) {
            racers[i] = (struct racer){.delay = random_moment(&client->random)};
            sley_executor *executor = random_executor(client->world, &client->random);
            ops[i] = sley_into(&results[i], sley_on(executor, sley_task(run_race, &racers[i])));
        }
        ssize_t winner = sley_await(sley_any_of_n(ops, COUNT_OF(ops)));
        if (check(winner >= 0 && winner < (ssize_t)COUNT_OF(ops)))
            check_equal(results[winner], 0);
        for (size_t i = 0; i < COUNT_OF(racers); i++) {
            check_equal(racers[i].begun, 1);
            check_equal(racers[i].ended, 1);
        }
    }
    return NULL;
}

static void count_handled(ssize_t result, void *handled)
{
    (void)result;
    count_up(handled);
}

struct subtree {
    struct world *world;
    atomic_int *running;
    uint64_t random;
    int depth;
};

static sley_op *random_tree(struct subtree tree);

static struct subtree branch_of(struct subtree *tree)
{
    uint64_t seed = random_below_from(&tree->random, SIZE_MAX);
    return (struct subtree){tree->world, tree->running, seed, tree->depth + 1};
}

static ssize_t start_one_and_await_another(void *arg)
{
    struct subtree *tree = arg;
    atomic_fetch_add(tree->running, 1);
    check_equal(sley_start(random_tree(branch_of(tree))), 0);
    ssize_t result = sley_await(random_tree(branch_of(tree)));
    atomic_fetch_sub(tree->running, 1);
    return result;
}

/* A wait on the wall clock makes its thread sleep in the back end, where others must wake it. */
static sley_op *random_leaf(uint64_t *random)
{
    sley_ns delay = random_moment(random);
    if (random_below_from(random, 4) == 0)
        return sley_sleep_until_wall(sley_wall_now() + delay);
    return gives_after(delay, random_below_from(random, 8) ? 0 : -EIO);
}

static sley_op *random_bare_tree(struct subtree *tree)
{
    enum { MAX_DEPTH = 5 };
    uint64_t *random = &tree->random;
    if (tree->depth == MAX_DEPTH)
        return random_leaf(random);
    size_t kind = random_below_from(random, 10);
    if (kind < 2)
        return sley_task_copy(start_one_and_await_another, tree, sizeof *tree);
    sley_op *child = random_tree(branch_of(tree));
    switch (kind) {
    case 2:
        return sley_any_of(child, random_tree(branch_of(tree)));
    case 3:
        return sley_all_ok(child, random_tree(branch_of(tree)));
    case 4:
        return sley_timeout(random_moment(random), child);
    case 5:
        return sley_shield(random_moment(random), child);
    case 6:
        return sley_scope_ok(child);
    default:
        return sley_on(random_executor(tree->world, random), child);
    }
}

static sley_op *random_tree(struct subtree tree)
{
    count_up(&tree.world->made);
    return sley_then(random_bare_tree(&tree), count_handled, &tree.world->handled);
}

static void run_random_tree(struct client *client)
{
    uint64_t *random = &client->random;
    atomic_int running = 0;
    struct subtree root = {client->world, &running, random_below_from(random, SIZE_MAX), 0};
    sley_op *scope = sley_scope(random_tree(root));
    sley_future *future = random_below_from(random, 2)
                              ? sley_spawn(scope)
                              : sley_spawn_on(random_executor(client->world, random), scope);
    (void)sley_await(sley_timeout(4 * random_moment(random), sley_join(future)));
    (void)sley_future_stop(future);
    check(sley_future_done(future, NULL));
    sley_future_release(future);
    check_equal(atomic_load(&running), 0);
}

static void *run_random_trees(void *client)
{
    for (int round = 0; round < 200 * SCALE; round++)
        run_random_tree(client);
    return NULL;
}

static void *submit_until_stopped(void *arg)
{
    struct client *client = arg;
    struct world *world = client->world;
    while (!atomic_load(&world->stop)) {
        if (sley_post(random_executor(world, &client->random), count_up, &world->handled) == 0)
            count_up(&world->made);
        run_random_tree(client);
    }
    return NULL;
}

/* With a `lifetime`, the pool is destroyed under the clients after that long. */
static void stress(void *(*client_body)(void *client), sley_ns lifetime)
{
    struct world world = {0};
    sley_pool *pool = pool_of(WORKERS);
    sley_strand *strands[STRANDS];
    world.executors[0] = sley_executor_ref(sley_pool_executor(pool));
    for (size_t i = 0; i < STRANDS; i++) {
        strands[i] = strand_on(world.executors[0]);
        world.executors[1 + i] = sley_strand_executor(strands[i]);
    }
    struct client clients[CLIENTS];
    pthread_t threads[CLIENTS];
    for (size_t i = 0; i < CLIENTS; i++) {
        clients[i] = (struct client){&world, random_next()};
        threads[i] = thread_start(client_body, &clients[i]);
    }
    if (lifetime > 0) {
        block_for(lifetime);
        sley_pool_destroy(pool);
        count_up(&world.stop);
    }
    for (size_t i = 0; i < CLIENTS; i++)
        thread_join(threads[i]);
    if (lifetime == 0)
        pool_finish(pool);
    for (size_t i = 0; i < STRANDS; i++)
        sley_strand_destroy(strands[i]);
    sley_executor_unref(world.executors[0]);
    assert_int_equal(atomic_load(&world.handled), atomic_load(&world.made));
}

static void any_of_across_threads_has_one_winner_and_outlasts_its_losers(void **state)
{
    (void)state;
    stress(race_branches, 0);
}

static void random_trees_across_threads_end_inside_their_scope(void **state)
{
    (void)state;
    stress(run_random_trees, 0);
}

static void pool_destroyed_at_a_random_moment_loses_nothing(void **state)
{
    (void)state;
    for (int round = 0; round < 15 * SCALE; round++) {
        stress(submit_until_stopped, 1 + (sley_ns)random_below(SLEY_MS(10)));
        log_take("closed");
    }
}

static void set_to_seven(void *event) { sley_event_set(event, 7); }

static void *free_events_at_once(void *arg)
{
    struct client *client = arg;
    for (int round = 0; round < 1000 * SCALE; round++) {
        sley_event *event = calloc(1, sizeof *event);
        sley_executor *executor = random_executor(client->world, &client->random);
        check_equal(sley_post(executor, set_to_seven, event), 0);
        ssize_t result = 0;
        do
            result = sley_await(
                sley_timeout(random_moment(&client->random) / 8, sley_event_wait(event)));
        while (result == -ETIMEDOUT);
        check_equal(result, 7);
        free(event);
    }
    return NULL;
}

static void event_can_be_freed_as_soon_as_its_wait_returns(void **state)
{
    (void)state;
    stress(free_events_at_once, 0);
}

RUN_TESTS(cmocka_unit_test(any_of_across_threads_has_one_winner_and_outlasts_its_losers),
          cmocka_unit_test(random_trees_across_threads_end_inside_their_scope),
          cmocka_unit_test(pool_destroyed_at_a_random_moment_loses_nothing),
          cmocka_unit_test(event_can_be_freed_as_soon_as_its_wait_returns))
