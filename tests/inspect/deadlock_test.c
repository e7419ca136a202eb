/* Reports of waits that can never end, and silence about those that can. */
#include "support/reports.h"
#include "support/steps.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Longer than a wait lasts before it is examined. */
#define A_WHILE SLEY_MS(800)

static void assert_reported(const char *text)
{
    while (log_take(text) == 0)
        sley_await(sley_sleep(SLEY_MS(10)));
}

typedef struct locks {
    sley_mutex *first, *second;
    sley_ns limit;
    atomic_int *holders;
} locks;

static ssize_t lock_both(void *arg)
{
    const locks *l = arg;
    check_equal(sley_await(sley_mutex_lock(l->first)), 0);
    for (++*l->holders; *l->holders < 2;)
        sley_await(sley_sleep(SLEY_MS(1)));
    ssize_t result = sley_await(sley_timeout(l->limit, sley_mutex_lock(l->second)));
    if (result == 0)
        sley_mutex_unlock(l->second);
    sley_mutex_unlock(l->first);
    return result;
}

typedef struct cycle {
    sley_mutex a, b;
    atomic_int holders;
    locks ways[2];
    sley_future *tasks[2];
} cycle;

static void cycle_begin(cycle *c, sley_executor *other, sley_ns limit)
{
    *c = (cycle){
        .ways = {{&c->a, &c->b, SLEY_FOREVER, &c->holders}, {&c->b, &c->a, limit, &c->holders}}};
    c->tasks[0] = sley_spawn(sley_named("ab", sley_task(lock_both, &c->ways[0])));
    c->tasks[1] = sley_spawn_on(other, sley_named("ba", sley_task(lock_both, &c->ways[1])));
}

static void cycle_end(cycle *c)
{
    sley_future_cancel(c->tasks[0]);
    join_and_release(c->tasks[0]);
    assert_int_equal(join_and_release(c->tasks[1]), 0);
}

static void assert_cycle_is_reported(sley_executor *other)
{
    cycle c;
    cycle_begin(&c, other, SLEY_FOREVER);
    assert_reported("deadlock: these waits form a cycle");
    cycle_end(&c);
    assert_logged_once("held up by task lock_both \"ab\"");
    assert_logged_once("held up by task lock_both \"ba\"");
    assert_true(log_take("mutex_lock: mutex 0x") > 0);
    assert_int_equal(log_take("deadlock:"), 0);
    log_take("");
}

static void a_cycle_of_two_mutexes_is_reported_on_a_busy_loop(void **state)
{
    (void)state;
    assert_cycle_is_reported(sley_loop_executor(sley_this_loop()));
}

static void a_cycle_across_threads_is_reported(void **state)
{
    (void)state;
    sley_pool *pool;
    assert_int_equal(sley_pool_create(&pool, 1), 0);
    assert_cycle_is_reported(sley_pool_executor(pool));
    sley_pool_destroy(pool);
}

static void a_cycle_that_a_timeout_will_break_is_not(void **state)
{
    (void)state;
    cycle c;
    cycle_begin(&c, sley_loop_executor(sley_this_loop()), AGES);
    sley_await(sley_sleep(A_WHILE));
    cycle_end(&c);
    assert_int_equal(log_take(""), 0);
}

/* ---- The shapes of real programs ---- */

enum { SHAPES = 12 };

/* Takes `first`, and once the other side has its own, wants `second`. */
typedef struct side {
    locks locks;
    sley_op *(*first_lock)(sley_op *lock), *(*second_lock)(sley_op *lock);
} side;

static sley_pool *shape_pool;

static sley_op *bare(sley_op *op) { return op; }
static sley_op *in_sequence(sley_op *op) { return sley_sequence(op, sley_yield()); }
static sley_op *in_race(sley_op *op) { return sley_any_of(op, sley_key_wait(0)); }
static sley_op *in_all_ok(sley_op *op) { return sley_scope_ok(sley_all_ok(op, sley_key_wait(0))); }
static sley_op *on_pool(sley_op *op) { return sley_on(sley_pool_executor(shape_pool), op); }
static sley_op *started_on_pool(sley_op *op) { return sley_scope(on_pool(starts(op))); }
static sley_op *on_pool_twice(sley_op *op) { return on_pool(sley_on(this_executor(), op)); }
static sley_op *against_sleep(sley_op *op) { return sley_any_of(op, sley_sleep(AGES)); }
static sley_op *timed_on_pool(sley_op *op) { return sley_timeout(AGES, on_pool_twice(op)); }

static sley_op *against_join(sley_op *op)
{
    sley_future *other = sley_spawn(sley_key_wait(0));
    op = sley_any_of(op, sley_join(other));
    sley_future_release(other);
    return op;
}

static ssize_t take_both(void *arg)
{
    const side *s = arg;
    check_equal(sley_await(s->first_lock(sley_mutex_lock(s->locks.first))), 0);
    for (++*s->locks.holders; *s->locks.holders < 2;)
        sley_await(sley_sleep(SLEY_MS(1)));
    return sley_await(s->second_lock(sley_mutex_lock(s->locks.second)));
}

typedef struct shape {
    const char *name;
    sley_op *(*task)(sley_op *), *(*first_lock)(sley_op *), *(*second_lock)(sley_op *);
} shape;

typedef struct shaped_cycles {
    const shape *shapes;
    size_t count, reported;
    struct {
        sley_mutex a, b;
        atomic_int holders;
        side sides[2];
    } cycles[SHAPES];
} shaped_cycles;

/* They wait side by side, so that the test takes the time of one. */
static ssize_t make_cycles_and_watch(void *arg)
{
    shaped_cycles *all = arg;
    for (size_t i = 0; i < all->count; i++) {
        const shape *s = &all->shapes[i];
        sley_mutex *mutexes[] = {&all->cycles[i].a, &all->cycles[i].b};
        for (int k = 0; k < 2; k++) {
            side *one = &all->cycles[i].sides[k];
            *one = (side){{mutexes[k], mutexes[!k], SLEY_FOREVER, &all->cycles[i].holders},
                          s->first_lock,
                          s->second_lock};
            sley_start(s->task(sley_named(s->name, sley_task(take_both, one))));
        }
    }
    for (size_t seen = 0; seen < all->reported; seen += log_take("deadlock: these waits"))
        sley_await(sley_sleep(SLEY_MS(10)));
    if (all->reported == 0)
        sley_await(sley_sleep(A_WHILE));
    sley_scope_cancel(0);
    return 0;
}

static void run_shapes(const shape shapes[], size_t count, size_t reported)
{
    shaped_cycles all = {.shapes = shapes, .count = count, .reported = reported};
    assert_int_equal(sley_pool_create(&shape_pool, 2), 0);
    sley_await(sley_scope(sley_task(make_cycles_and_watch, &all)));
    sley_pool_destroy(shape_pool);
}

static void a_cycle_is_reported_in_each_usual_shape(void **state)
{
    (void)state;
    static const shape shapes[SHAPES] = {
        {"until a signal", sley_until_signal, bare, bare},
        {"in a race", in_race, bare, bare},
        {"in all_ok", in_all_ok, bare, bare},
        {"on a pool", on_pool, bare, bare},
        {"started on a pool", started_on_pool, bare, bare},
        {"there and back", on_pool_twice, bare, bare},
        {"held through a sequence", bare, in_sequence, bare},
        {"held through a race", bare, in_race, bare},
        {"wanted in a sequence", bare, bare, in_sequence},
        {"wanted in a race", bare, bare, in_race},
        {"wanted on a pool", bare, bare, on_pool},
        {"all at once", on_pool, in_sequence, in_race},
    };
    run_shapes(shapes, SHAPES, SHAPES);
    for (size_t i = 0; i < SHAPES; i++) {
        char line[80];
        (void)snprintf(line, sizeof line, "held up by task take_both \"%s\"", shapes[i].name);
        assert_int_equal(log_take(line), 2);
    }
    log_take("");
}

static void a_cycle_that_a_timer_or_another_task_can_break_is_not(void **state)
{
    (void)state;
    static const shape shapes[] = {
        {"a race against a sleep", against_sleep, bare, bare},
        {"a lock against a sleep", bare, bare, against_sleep},
        {"a timeout two threads away", timed_on_pool, bare, bare},
        {"a lock or a join", bare, bare, against_join},
    };
    run_shapes(shapes, COUNT_OF(shapes), 0);
    assert_int_equal(log_take(""), 0);
}

/* ---- Joins ---- */

static ssize_t join_later(void *future)
{
    sley_await(sley_yield());
    return sley_await(sley_join(*(sley_future **)future));
}

static void a_task_that_joins_itself_is_reported(void **state)
{
    (void)state;
    sley_future *self = sley_spawn(sley_task(join_later, &self));
    assert_reported("deadlock: a task joins itself");
    assert_logged_once("join: future 0x");
    log_take("");
    assert_int_equal(sley_future_stop(self), -ECANCELED);
    sley_future_release(self);
}

static void tasks_that_join_each_other_are_reported(void **state)
{
    (void)state;
    sley_future *b, *a = sley_spawn(sley_task(join_later, &b));
    b = sley_spawn(sley_task(join_later, &a));
    assert_reported("deadlock: these waits form a cycle");
    log_take("");
    sley_future_stop(a);
    join_and_release(b);
    sley_future_release(a);
}

static ssize_t race_a_join(void *future)
{
    sley_await(sley_yield());
    return sley_await(in_race(sley_join(*(sley_future **)future)));
}

static ssize_t lock_twice(void *m)
{
    sley_await(sley_mutex_lock(m));
    return sley_await(sley_mutex_lock(m));
}

static void long_waits_that_others_can_end_are_not_reported(void **state)
{
    (void)state;
    enum { CHAIN = 2000 };
    sley_mutex m = {0};
    sley_future *relocker = sley_spawn(sley_task(lock_twice, &m));
    sley_future *b, *a = sley_spawn(sley_task(race_a_join, &b));
    b = sley_spawn(sley_task(race_a_join, &a));
    sley_future *last = sley_spawn(sley_key_wait(1));
    for (int i = 0; i < CHAIN; i++) {
        sley_future *next = sley_spawn(sley_join(last));
        sley_future_release(last);
        last = next;
    }
    sley_await(sley_sleep(A_WHILE));
    sley_mutex_unlock(&m);
    sley_key_notify(1, 7);
    assert_int_equal(join_and_release(relocker), 0);
    assert_int_equal(join_and_release(last), 7);
    sley_future_stop(a);
    join_and_release(b);
    sley_future_release(a);
    assert_int_equal(log_take(""), 0);
}

/* ---- A process that nothing can wake ---- */

static void print_until_the_wait(const char *line, void *unused)
{
    (void)unused;
    puts(line);
    if (strstr(line, "key_wait")) {
        (void)fflush(stdout);
        _exit(0);
    }
}

static int wait_for_nobody(const char *after_a_pool)
{
    sley_pool *pool;
    if (*after_a_pool && check_equal(sley_pool_create(&pool, 1), 0)) {
        sley_await(sley_on(sley_pool_executor(pool), sley_sleep(SLEY_MS(5))));
        sley_pool_destroy(pool);
    }
    sley_log_set_hook(print_until_the_wait, NULL);
    watchdog_set(20);
    sley_await(sley_key_wait(9));
    return 1;
}

static void a_keyed_wait_in_an_idle_process_is_reported(void **state)
{
    (void)state;
    skip_if_emulated("has a thread of its own, so no process is idle");
    struct child children[3];
    /* ThreadSanitizer has a thread of its own once the program has had one. */
    size_t count = UNDER_TSAN ? 1 : 3;
    child_start(&children[0], wait_for_nobody, "");
    if (count > 1) {
        child_start(&children[1], wait_for_nobody, "after a pool");
        child_start_with(&children[2], wait_for_nobody,
                         (const char *const[]){"SLEY_DUMP_SIGNAL", "USR1", NULL});
    }
    for (size_t i = 0; i < count; i++) {
        child_wait(&children[i]);
        assert_count(children[i].output, "deadlock: nothing can end these waits", 1);
        assert_has(children[i].output, "key_wait: key 9");
    }
}

static void notify(void *unused)
{
    (void)unused;
    sley_key_notify(9, 5);
}

static void *notify_late(void *executor)
{
    block_for(SLEY_MS(1300));
    sley_post(executor, notify, NULL);
    return NULL;
}

static void a_keyed_wait_that_another_thread_could_end_is_not(void **state)
{
    (void)state;
    pthread_t thread = thread_start(notify_late, sley_loop_executor(sley_this_loop()));
    assert_int_equal(sley_await(sley_key_wait(9)), 5);
    thread_join(thread);
    assert_int_equal(log_take(""), 0);
}

static ssize_t join_once_known(void *future)
{
    sley_await(sley_yield());
    return sley_await(sley_join(*(sley_future **)future));
}

static void a_long_name_is_cut_between_characters(void **state)
{
    (void)state;
    sley_future *future = sley_spawn(sley_named(long_name(), sley_task(join_once_known, &future)));
    assert_reported("deadlock:");
    sley_future_cancel(future);
    join_and_release(future);
    assert_logged_once(END_OF_LONG_NAME " on thread");
    log_take("");
}

static void *wait_for_event(void *event)
{
    check_equal(sley_await(sley_event_wait(event)), 0);
    return NULL;
}

/* Each looks for a deadlock after a second. That must not read all the others. */
static void many_idle_threads_cost_little_to_watch(void **state)
{
    (void)state;
    if (UNDER_SANITIZER)
        skip_because("a sanitizer makes each thread costly");
    skip_if_emulated("makes each thread costly");
    pthread_t threads[FEWER_IF_SLOW(300)];
    sley_event go = {0};
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        threads[i] = thread_start(wait_for_event, &go);
    sley_ns before = process_cpu_time();
    block_for(SLEY_MS(1300));
    sley_ns spent = process_cpu_time() - before;
    sley_event_set(&go, 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        thread_join(threads[i]);
    assert_in_range(spent, 0, SLEY_MS(100));
}

RUN_TESTS(cmocka_unit_test(many_idle_threads_cost_little_to_watch),
          cmocka_unit_test(a_cycle_of_two_mutexes_is_reported_on_a_busy_loop),
          cmocka_unit_test(a_cycle_across_threads_is_reported),
          cmocka_unit_test(a_cycle_that_a_timeout_will_break_is_not),
          cmocka_unit_test(a_cycle_is_reported_in_each_usual_shape),
          cmocka_unit_test(a_cycle_that_a_timer_or_another_task_can_break_is_not),
          cmocka_unit_test(a_task_that_joins_itself_is_reported),
          cmocka_unit_test(tasks_that_join_each_other_are_reported),
          cmocka_unit_test(a_long_name_is_cut_between_characters),
          cmocka_unit_test(long_waits_that_others_can_end_are_not_reported),
          cmocka_unit_test(a_keyed_wait_in_an_idle_process_is_reported),
          cmocka_unit_test(a_keyed_wait_that_another_thread_could_end_is_not))
