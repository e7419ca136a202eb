/* Waiting for signals. */
#include "support/harness.h"

#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

static sley_signals *catching(const int signos[], size_t n)
{
    sley_signals *set;
    assert_int_equal(sley_signals_create(&set, signos, n), 0);
    return set;
}
#define CATCHING(...) catching((int[]){__VA_ARGS__}, COUNT_OF(((int[]){__VA_ARGS__})))

static ssize_t wait_for(sley_signals *set) { return sley_await(sley_signals_wait(set)); }

static void assert_holds_nothing(sley_signals *set)
{
    assert_int_equal(sley_await(sley_timeout(SLEY_MS(2), sley_signals_wait(set))), -ETIMEDOUT);
}

static volatile sig_atomic_t own_arrivals;

/* ISO C lets a system forget a handler as it calls it. */
static void own_handler(int signo)
{
    (void)signal(signo, own_handler);
    own_arrivals++;
}

static void a_wait_gets_either_signal_from_the_loop(void **state)
{
    (void)state;
    sley_signals *set = CATCHING(SIGINT, SIGTERM);
    for (int i = 0; i < 2; i++) {
        int signo = i ? SIGINT : SIGTERM;
        ssize_t result;
        start_into(&result, sley_signals_wait(set));
        assert_int_equal(raise(signo), 0);
        assert_int_equal(result, PENDING);
        sley_run();
        assert_int_equal(result, signo);
    }
    assert_holds_nothing(set);
    sley_signals_destroy(set);
}

static void arrivals_are_held_counted_and_given_lowest_first(void **state)
{
    (void)state;
    sley_signals *set = CATCHING(SIGINT, SIGTERM);
    assert_int_equal(raise(SIGTERM) | raise(SIGINT) | raise(SIGTERM), 0);
    assert_int_equal(wait_for(set), SIGINT);
    assert_int_equal(wait_for(set), SIGTERM);
    assert_int_equal(wait_for(set), SIGTERM);
    assert_holds_nothing(set);
    sley_signals_destroy(set);
}

static void any_signal_up_to_the_last_can_be_caught(void **state)
{
    (void)state;
    skip_if_emulated("cannot raise SIGRTMAX");
    const int signos[] = {SIGHUP, SIGUSR1, SIGTSTP, SIGRTMAX};
    sley_signals *set = catching(signos, COUNT_OF(signos));
    for (size_t i = 0; i < COUNT_OF(signos); i++) {
        assert_int_equal(raise(signos[i]), 0);
        assert_int_equal(wait_for(set), signos[i]);
    }
    sley_signals_destroy(set);
}

static void one_arrival_ends_the_oldest_wait_only(void **state)
{
    (void)state;
    sley_signals *set = CATCHING(SIGINT);
    ssize_t older, newer;
    start_into(&older, sley_signals_wait(set));
    assert_int_equal(raise(SIGINT), 0);
    start_into(&newer, sley_signals_wait(set));
    run_until(older != PENDING);
    assert_int_equal(older, SIGINT);
    assert_int_equal(newer, PENDING);
    sley_signals_destroy(set);
    sley_run();
    assert_int_equal(newer, -EBADF);
}

static void two_sets_each_get_it_once(void **state)
{
    (void)state;
    sley_signals *sets[] = {CATCHING(SIGINT), CATCHING(SIGINT, SIGINT)};
    assert_int_equal(raise(SIGINT), 0);
    for (size_t i = 0; i < COUNT_OF(sets); i++) {
        assert_int_equal(wait_for(sets[i]), SIGINT);
        assert_holds_nothing(sets[i]);
        sley_signals_destroy(sets[i]);
    }
}

enum { ROUNDS = 300, LISTENERS = 3 };
static atomic_int heard;

static void *listen_on_own_loop(void *set)
{
    for (int i = 0; i < ROUNDS; i++) {
        check_equal(wait_for(set), SIGINT);
        heard++;
        sley_signals *brief; /* Catchers come and go while the handler runs elsewhere. */
        check_equal(sley_signals_create(&brief, (int[]){SIGINT, SIGTERM}, 2), 0);
        sley_signals_destroy(brief);
    }
    return NULL;
}

static void sets_on_several_threads_each_get_every_arrival(void **state)
{
    (void)state;
    sley_signals *sets[LISTENERS];
    pthread_t threads[LISTENERS];
    for (int i = 0; i < LISTENERS; i++) {
        sets[i] = CATCHING(SIGINT);
        threads[i] = thread_start(listen_on_own_loop, sets[i]);
    }
    for (int round = 1; round <= ROUNDS; round++) {
        assert_int_equal(raise(SIGINT), 0);
        run_until(heard == round * LISTENERS);
    }
    for (int i = 0; i < LISTENERS; i++) {
        thread_join(threads[i]);
        assert_holds_nothing(sets[i]);
        sley_signals_destroy(sets[i]);
    }
}

static void a_cancelled_wait_leaves_the_set_catching(void **state)
{
    (void)state;
    sley_signals *set = CATCHING(SIGTERM);
    assert_int_equal(park_then_cancel(sley_signals_wait(set)), -ECANCELED);
    assert_int_equal(raise(SIGTERM), 0);
    assert_int_equal(wait_for(set), SIGTERM);
    sley_signals_destroy(set);
}

static void what_a_destroyed_set_held_is_gone(void **state)
{
    (void)state;
    sley_signals *set = CATCHING(SIGINT);
    assert_int_equal(raise(SIGINT), 0);
    sley_signals_destroy(set);
    set = CATCHING(SIGINT);
    assert_holds_nothing(set);
    sley_signals_destroy(set);
}

static void the_last_catcher_restores_the_earlier_action(void **state)
{
    (void)state;
    own_arrivals = 0;
    void (*earlier)(int) = signal(SIGINT, own_handler);
    sley_signals *first = CATCHING(SIGINT);
    sley_signals *second = CATCHING(SIGINT);
    sley_signals_destroy(first);
    assert_int_equal(raise(SIGINT), 0);
    assert_int_equal(own_arrivals, 0);
    sley_signals_destroy(second);
    assert_int_equal(raise(SIGINT), 0);
    assert_int_equal(own_arrivals, 1);

    assert_int_equal(park_then_cancel(sley_signal(SIGINT)), -ECANCELED);
    assert_int_equal(raise(SIGINT), 0);
    assert_int_equal(own_arrivals, 2);
    (void)signal(SIGINT, earlier);
}

static void a_single_wait_catches_one_arrival(void **state)
{
    (void)state;
    ssize_t result;
    start_into(&result, sley_signal(SIGTERM));
    errno = ERANGE;
    assert_int_equal(raise(SIGTERM), 0);
    assert_int_equal(errno, ERANGE);
    sley_run();
    assert_int_equal(result, SIGTERM);
    assert_true(signal(SIGTERM, SIG_DFL) == SIG_DFL);
}

static void a_single_wait_that_is_cancelled_reports_what_had_arrived(void **state)
{
    (void)state;
    sley_future *wait = sley_spawn(sley_signal(SIGTERM));
    assert_int_equal(raise(SIGTERM), 0);
    sley_future_cancel(wait);
    assert_int_equal(join_and_release(wait), SIGTERM);
}

static void what_cannot_be_caught_is_refused_and_changes_nothing(void **state)
{
    (void)state;
    const int bad[] = {-1, 0, 9999, SIGKILL, HAS_POSIX ? SIGSTOP : SIGILL, SIGSEGV};
    sley_signals *set;
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_int_equal(sley_signals_create(&set, (int[]){SIGINT, bad[i]}, 2), -EINVAL);
        assert_null(set);
        assert_logged_once("cannot wait for signal");
        assert_true(signal(SIGINT, SIG_DFL) == SIG_DFL);
        assert_int_equal(sley_await(sley_signal(bad[i])), -EINVAL);
        assert_logged_once("cannot wait for signal");
    }
    assert_int_equal(sley_signals_create(&set, NULL, 0), -EINVAL);
    assert_logged_once("at least one");
}

static void an_idle_set_is_not_work_and_outlives_its_loop(void **state)
{
    (void)state;
    sley_signals *set = CATCHING(SIGINT);
    assert_holds_nothing(set);
    assert_int_equal(sley_run(), 0);
    ssize_t result;
    start_into(&result, sley_signals_wait(set));
    assert_int_equal(sley_loop_close(), 0);
    assert_int_equal(result, -ECANCELED);
    assert_int_equal(raise(SIGINT), 0);
    assert_int_equal(wait_for(set), SIGINT);
    sley_signals_destroy(set);
}

static void *misuse_then_destroy(void *set)
{
    check_equal(wait_for(set), -EXDEV);
    sley_signals_destroy(set);
    return NULL;
}

static void another_thread_may_destroy_a_set_but_not_wait_on_it(void **state)
{
    (void)state;
    sley_signals *set = CATCHING(SIGINT);
    ssize_t result;
    start_into(&result, sley_signals_wait(set));
    thread_join(thread_start(misuse_then_destroy, set));
    assert_logged_once("thread");
    sley_run();
    assert_int_equal(result, -EBADF);
}

static void a_forked_child_has_the_earlier_action(void **state)
{
    (void)state;
    sley_signals *set = CATCHING(SIGTERM);
    pid_t child = fork();
    if (child == 0)
        _exit(raise(SIGTERM));
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGTERM);
    assert_holds_nothing(set);
    sley_signals_destroy(set);
}

static ssize_t signal_and_clean_up(void *signo)
{
    check_equal(raise(*(int *)signo), 0);
    ssize_t result = sley_await(sley_sleep(AGES));
    check_equal(raise(*(int *)signo), 0);
    check_equal(sley_await(sley_shield(AGES, sley_sleep(SLEY_MS(1)))), 0);
    trace("clean");
    return result;
}

static void until_signal_cancels_its_op_and_waits_for_its_clean_up(void **state)
{
    (void)state;
    for (int i = 0; i < 2; i++) {
        int signo = i ? SIGINT : SIGTERM;
        void (*earlier)(int) = signal(signo, own_handler);
        own_arrivals = 0;
        assert_int_equal(sley_await(sley_until_signal(sley_task(signal_and_clean_up, &signo))),
                         -EINTR);
        assert_trace("clean");
        assert_int_equal(own_arrivals, 0);
        assert_ptr_equal(signal(signo, earlier), own_handler);
    }
}

static ssize_t signal_and_give(void *result)
{
    check_equal(raise(SIGTERM), 0);
    check_equal(sley_await(sley_sleep(AGES)), -ECANCELED);
    return *(ssize_t *)result;
}

static void until_signal_gives_any_other_result_as_it_is(void **state)
{
    (void)state;
    ssize_t results[] = {7, -EIO};
    for (size_t i = 0; i < COUNT_OF(results); i++)
        assert_int_equal(sley_await(sley_until_signal(sley_task(signal_and_give, &results[i]))),
                         results[i]);
    assert_int_equal(sley_await(sley_until_signal(sley_sleep(SLEY_MS(1)))), 0);
    assert_int_equal(park_then_cancel(sley_until_signal(sley_sleep(AGES))), -ECANCELED);
    assert_int_equal(sley_await(sley_until_signal(NULL)), -ENOMEM);
}

static void until_signal_that_never_runs_discards_its_op(void **state)
{
    (void)state;
    ssize_t result = PENDING;
    sley_discard(sley_until_signal(sley_into(&result, sley_sleep(0))));
    assert_int_equal(result, -ECANCELED);
}

RUN_TESTS(cmocka_unit_test(until_signal_cancels_its_op_and_waits_for_its_clean_up),
          cmocka_unit_test(until_signal_gives_any_other_result_as_it_is),
          cmocka_unit_test(until_signal_that_never_runs_discards_its_op),
          cmocka_unit_test(a_wait_gets_either_signal_from_the_loop),
          cmocka_unit_test(arrivals_are_held_counted_and_given_lowest_first),
          cmocka_unit_test(any_signal_up_to_the_last_can_be_caught),
          cmocka_unit_test(one_arrival_ends_the_oldest_wait_only),
          cmocka_unit_test(two_sets_each_get_it_once),
          cmocka_unit_test(sets_on_several_threads_each_get_every_arrival),
          cmocka_unit_test(a_cancelled_wait_leaves_the_set_catching),
          cmocka_unit_test(what_a_destroyed_set_held_is_gone),
          cmocka_unit_test(the_last_catcher_restores_the_earlier_action),
          cmocka_unit_test(a_single_wait_catches_one_arrival),
          cmocka_unit_test(a_single_wait_that_is_cancelled_reports_what_had_arrived),
          cmocka_unit_test(what_cannot_be_caught_is_refused_and_changes_nothing),
          cmocka_unit_test(an_idle_set_is_not_work_and_outlives_its_loop),
          cmocka_unit_test(another_thread_may_destroy_a_set_but_not_wait_on_it),
          cmocka_unit_test(a_forked_child_has_the_earlier_action))
