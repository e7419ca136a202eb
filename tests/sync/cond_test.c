/* Conditions, and the misuse of their mutexes. */
#include "support/harness.h"

static sley_mutex mutex;
static sley_cond cond;

/* Starts a wait, which leaves the mutex unlocked. */
static sley_future *spawn_wait(sley_ns limit)
{
    check(sley_mutex_try_lock(&mutex));
    return sley_spawn(sley_timeout(limit, sley_cond_wait(&cond, &mutex)));
}

static void assert_ends_with_the_lock(sley_future *wait, ssize_t result)
{
    assert_int_equal(join_and_release(wait), result);
    assert_false(sley_mutex_try_lock(&mutex));
    sley_mutex_unlock(&mutex);
}

static void unlocking_an_unlocked_mutex_logs_and_changes_nothing(void **state)
{
    (void)state;
    sley_mutex_unlock(&mutex);
    assert_logged_once("not locked");
    assert_true(sley_mutex_try_lock(&mutex));
    assert_false(sley_mutex_try_lock(&mutex));
    sley_mutex_unlock(&mutex);
}

static void a_wait_without_its_lock_is_refused(void **state)
{
    (void)state;
    assert_int_equal(sley_await(sley_cond_wait(&cond, &mutex)), -EPERM);
    assert_logged_once("without its lock");

    assert_int_equal(sley_await(sley_mutex_lock(&mutex)), 0);
    assert_int_equal(run_in_task(sley_cond_wait(&cond, &mutex)), -EPERM);
    assert_logged_once("without its lock");
    assert_false(sley_mutex_try_lock(&mutex));
    sley_mutex_unlock(&mutex);
}

static void a_task_under_the_holder_may_wait(void **state)
{
    (void)state;
    assert_int_equal(sley_await(in_task(sley_mutex_lock(&mutex))), 0);
    for (int i = 0; i < 2; i++)
        assert_int_equal(
            sley_await(sley_any_of(in_task(sley_cond_wait(&cond, &mutex)), sley_yield())), 1);
    assert_int_equal(sley_await(sley_timeout(0, sley_cond_wait(&cond, &mutex))), -ETIMEDOUT);
    sley_mutex_unlock(&mutex);
}

static void a_notify_wakes_only_those_who_wait(void **state)
{
    (void)state;
    sley_cond_notify_one(&cond);
    sley_cond_notify_all(&cond);
    assert_ends_with_the_lock(spawn_wait(SLEY_MS(1)), -ETIMEDOUT);
}

static void locking_again_cannot_be_cancelled(void **state)
{
    (void)state;
    for (int notified = 0; notified < 2; notified++) {
        sley_future *wait = spawn_wait(AGES);
        assert_true(sley_mutex_try_lock(&mutex));
        if (notified)
            sley_cond_notify_one(&cond);
        sley_future_cancel(wait);
        let_others_run();
        assert_false(sley_future_done(wait, NULL));
        sley_mutex_unlock(&mutex);
        assert_ends_with_the_lock(wait, notified ? 0 : -ECANCELED);
    }
}

static void a_cancelled_wait_uses_up_no_notify(void **state)
{
    (void)state;
    sley_future *first = spawn_wait(AGES), *second = spawn_wait(AGES);
    sley_future_cancel(first);
    sley_cond_notify_one(&cond);
    assert_ends_with_the_lock(first, -ECANCELED);
    assert_ends_with_the_lock(second, 0);
}

static ssize_t wait_when_cancelled(void *arg)
{
    (void)arg;
    check_equal(sley_await(sley_sleep(AGES)), -ECANCELED);
    return sley_await(sley_cond_wait(&cond, &mutex));
}

static void a_wait_that_never_starts_never_unlocks(void **state)
{
    (void)state;
    ssize_t rival;
    assert_true(sley_mutex_try_lock(&mutex));
    start_into(&rival, sley_mutex_lock(&mutex));
    assert_int_equal(sley_await(sley_timeout(0, sley_task(wait_when_cancelled, NULL))), -ETIMEDOUT);
    let_others_run();
    assert_int_equal(rival, PENDING);
    sley_mutex_unlock(&mutex);
    run_until(rival == 0);
    sley_mutex_unlock(&mutex);
}

static void count_and_unlock(ssize_t result, void *count)
{
    *(size_t *)count += result == 0;
    sley_mutex_unlock(&mutex);
}

static void notify_all_wakes_a_million_handlers(void **state)
{
    (void)state;
    size_t n = UNDER_SANITIZER ? 50000 : 1000000, count = 0;
    for (size_t i = 0; i < n; i++) {
        assert_true(sley_mutex_try_lock(&mutex));
        assert_int_equal(
            sley_start(sley_then(sley_cond_wait(&cond, &mutex), count_and_unlock, &count)), 0);
    }
    sley_cond_notify_all(&cond);
    assert_true(sley_run() > 0);
    assert_int_equal(count, n);
}

enum { TAKERS = 6, EACH = 500 };
static size_t tickets;
static sley_cond taken;

static void *take_tickets(void *seed)
{
    check_equal(sley_await(sley_mutex_lock(&mutex)), 0);
    for (int left = EACH; left > 0; left--) {
        while (tickets == 0) {
            sley_ns limit = (sley_ns)random_below_from(seed, 40000);
            ssize_t result = sley_await(
                sley_timeout(limit % 2 ? limit : SLEY_FOREVER, sley_cond_wait(&cond, &mutex)));
            check(result == 0 || result == -ETIMEDOUT);
        }
        tickets--;
        sley_cond_notify_one(&taken);
    }
    sley_mutex_unlock(&mutex);
    return NULL;
}

static void threads_that_time_out_at_random_miss_no_ticket(void **state)
{
    (void)state;
    pthread_t threads[TAKERS];
    uint64_t seeds[TAKERS];
    for (size_t i = 0; i < TAKERS; i++) {
        seeds[i] = random_next();
        threads[i] = thread_start(take_tickets, &seeds[i]);
    }
    assert_int_equal(sley_await(sley_mutex_lock(&mutex)), 0);
    for (int i = 0; i < TAKERS * EACH; i++) {
        tickets = 1;
        sley_cond_notify_one(&cond);
        assert_int_equal(sley_await(sley_cond_wait(&taken, &mutex)), 0);
        assert_int_equal(tickets, 0);
    }
    sley_mutex_unlock(&mutex);
    for (size_t i = 0; i < TAKERS; i++)
        thread_join(threads[i]);
}

RUN_TESTS(cmocka_unit_test(unlocking_an_unlocked_mutex_logs_and_changes_nothing),
          cmocka_unit_test(a_wait_without_its_lock_is_refused),
          cmocka_unit_test(a_task_under_the_holder_may_wait),
          cmocka_unit_test(a_notify_wakes_only_those_who_wait),
          cmocka_unit_test(locking_again_cannot_be_cancelled),
          cmocka_unit_test(a_cancelled_wait_uses_up_no_notify),
          cmocka_unit_test(a_wait_that_never_starts_never_unlocks),
          cmocka_unit_test(notify_all_wakes_a_million_handlers),
          cmocka_unit_test(threads_that_time_out_at_random_miss_no_ticket))
