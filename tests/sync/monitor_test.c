/* Monitor Objects. */
#include "support/harness.h"

enum { PAIRS = FEWER_IF_SLOW(100) };

static struct {
    sley_monitor monitor;
    size_t values[PAIRS], length, waiting;
    size_t added[7], taken[7]; /* How often each face of the die. */
    bool busy;
} queue;

static sley_monitor *const monitor = &queue.monitor;

static void enter(void) { check_equal(sley_await(sley_monitor_enter(monitor)), 0); }

static void *add(void *roll)
{
    enter();
    queue.values[queue.length++] = *(size_t *)roll;
    queue.added[*(size_t *)roll]++;
    sley_monitor_notify_one(monitor);
    sley_monitor_leave(monitor);
    return NULL;
}

static void *take(void *arg)
{
    enter();
    queue.waiting++;
    while (queue.length == 0)
        check_equal(sley_await(sley_monitor_wait(monitor)), 0);
    queue.waiting--;
    queue.taken[queue.values[--queue.length]]++;
    sley_monitor_leave(monitor);
    return arg;
}

static size_t waiting(void)
{
    enter();
    size_t n = queue.waiting;
    sley_monitor_leave(monitor);
    return n;
}

static void roll_dice(bool takers_first)
{
    pthread_t adders[PAIRS], takers[PAIRS];
    size_t rolls[PAIRS];
    if (takers_first) {
        for (size_t i = 0; i < PAIRS; i++)
            takers[i] = thread_start(take, NULL);
        run_until(waiting() == PAIRS);
        block_for(SLEY_MS(20));
        sley_ns before = process_cpu_time();
        block_for(SLEY_MS(100));
        check(process_cpu_time() - before < SLEY_MS(20));
    }
    for (size_t i = 0; i < PAIRS; i++) {
        rolls[i] = 1 + random_below(6);
        adders[i] = thread_start(add, &rolls[i]);
    }
    for (size_t i = 0; i < PAIRS && !takers_first; i++)
        takers[i] = thread_start(take, NULL);
    for (size_t i = 0; i < PAIRS; i++) {
        thread_join(adders[i]);
        thread_join(takers[i]);
    }
    assert_memory_equal(queue.added, queue.taken, sizeof queue.added);
    assert_int_equal(queue.length, 0);
}

static void threads_take_what_others_add(void **state)
{
    (void)state;
    roll_dice(false);
}

static void takers_that_come_first_sleep_until_there_is_something(void **state)
{
    (void)state;
    roll_dice(true);
}

static ssize_t wait_once(void *name)
{
    enter();
    ssize_t result = sley_await(sley_monitor_wait(monitor));
    check(!queue.busy);
    queue.busy = true;
    check_equal(sley_await(sley_yield()), 0);
    queue.busy = false;
    trace("%s", (char *)name);
    sley_monitor_leave(monitor);
    return result;
}

static void notify_one_releases_one_and_notify_all_the_rest(void **state)
{
    (void)state;
    sley_future *a = sley_spawn(sley_task(wait_once, "a"));
    sley_future *b = sley_spawn(sley_task(wait_once, "b"));
    sley_future *c = sley_spawn(sley_task(wait_once, "c"));
    sley_monitor_notify_one(monitor);
    assert_int_equal(join_and_release(a), 0);
    let_others_run();
    assert_trace("a");
    sley_monitor_notify_all(monitor);
    assert_int_equal(join_and_release(b), 0);
    assert_int_equal(join_and_release(c), 0);
    assert_trace("b c");
}

static ssize_t visit(void *arg)
{
    (void)arg;
    ssize_t result = sley_await(sley_timeout(0, sley_monitor_enter(monitor)));
    if (result == 0)
        sley_monitor_leave(monitor);
    return result;
}

static bool others_can_enter(void)
{
    return join_and_release(sley_spawn(sley_task(visit, NULL))) == 0;
}

static void assert_leaves_after(int levels)
{
    while (levels-- > 0) {
        assert_false(others_can_enter());
        sley_monitor_leave(monitor);
    }
    assert_true(others_can_enter());
}

static void a_wait_gives_up_every_level_and_takes_them_back(void **state)
{
    (void)state;
    size_t roll = 4;
    enter();
    enter();
    pthread_t adder = thread_start(add, &roll);
    take(NULL);
    thread_join(adder);
    assert_leaves_after(2);
}

static void a_wait_that_times_out_has_every_level(void **state)
{
    (void)state;
    enter();
    enter();
    assert_int_equal(sley_await(sley_timeout(SLEY_MS(1), sley_monitor_wait(monitor))), -ETIMEDOUT);
    assert_leaves_after(2);
}

static void a_task_that_the_owner_calls_is_the_owner_too(void **state)
{
    (void)state;
    assert_int_equal(sley_await(in_task(sley_monitor_enter(monitor))), 0);
    assert_int_equal(sley_await(sley_task(visit, NULL)), 0);
    assert_int_equal(sley_await(in_task(sley_timeout(0, sley_monitor_wait(monitor)))), -ETIMEDOUT);
    assert_leaves_after(1);
}

static void *leave(void *arg)
{
    sley_monitor_leave(monitor);
    return arg;
}

static void only_the_owner_may_leave_or_wait(void **state)
{
    (void)state;
    leave(NULL);
    assert_logged_once("not called by the monitor's owner");
    assert_int_equal(sley_await(sley_monitor_wait(monitor)), -EPERM);
    assert_logged_once("without its lock");

    enter();
    thread_join(thread_start(leave, NULL));
    assert_logged_once("not called by the monitor's owner");
    assert_int_equal(run_in_task(sley_monitor_wait(monitor)), -EPERM);
    assert_logged_once("without its lock");
    assert_leaves_after(1);
}

static void an_enter_that_nobody_awaits_is_refused(void **state)
{
    (void)state;
    assert_int_equal(join_and_release(sley_spawn(sley_monitor_enter(monitor))), -EPERM);
    assert_logged_once("sley_monitor_enter has no owner");
    assert_int_equal(sley_await(sley_all_of(sley_monitor_enter(monitor))), -EPERM);
    assert_logged_once("sley_monitor_enter has no owner");
    assert_true(others_can_enter());
}

static void an_enter_in_a_race_ends_it_and_has_not_entered(void **state)
{
    (void)state;
    ssize_t entered;
    sley_op *attempt = sley_into(&entered, sley_monitor_enter(monitor));
    assert_int_equal(sley_await(sley_any_of(attempt, sley_sleep(AGES))), 0);
    assert_int_equal(entered, -EPERM);
    assert_logged_once("not in sley_any_of");
    assert_true(others_can_enter());
}

static void ignore_result(ssize_t result, void *arg) { (void)result, (void)arg; }

static void the_owner_is_found_through_every_wrapper(void **state)
{
    (void)state;
    ssize_t entered;
    sley_op *wrapped[] = {
        sley_into(&entered, sley_monitor_enter(monitor)),
        sley_named("enter", sley_monitor_enter(monitor)),
        sley_deadline(SLEY_FOREVER, sley_monitor_enter(monitor)),
        sley_shield(AGES, sley_monitor_enter(monitor)),
        sley_scope(sley_monitor_enter(monitor)),
        sley_scope_ok(sley_monitor_enter(monitor)),
        sley_then(sley_monitor_enter(monitor), ignore_result, NULL),
    };
    for (size_t i = 0; i < COUNT_OF(wrapped); i++) {
        assert_int_equal(sley_await(wrapped[i]), 0);
        assert_leaves_after(1);
    }
}

RUN_TESTS(cmocka_unit_test(threads_take_what_others_add),
          cmocka_unit_test(takers_that_come_first_sleep_until_there_is_something),
          cmocka_unit_test(notify_one_releases_one_and_notify_all_the_rest),
          cmocka_unit_test(a_wait_gives_up_every_level_and_takes_them_back),
          cmocka_unit_test(a_wait_that_times_out_has_every_level),
          cmocka_unit_test(a_task_that_the_owner_calls_is_the_owner_too),
          cmocka_unit_test(only_the_owner_may_leave_or_wait),
          cmocka_unit_test(an_enter_that_nobody_awaits_is_refused),
          cmocka_unit_test(an_enter_in_a_race_ends_it_and_has_not_entered),
          cmocka_unit_test(the_owner_is_found_through_every_wrapper))
