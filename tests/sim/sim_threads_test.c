/* Simulated threads: the bugs that they find, blocking calls, and how they begin and end. */
#include "support/workers.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SERVER "10.0.0.1:80"
#define HOUR SLEY_S(3600)

enum { SEEDS = UNDER_SANITIZER ? 50 : 1000 };

static void simulate(int64_t seed)
{
    check_equal(sley_loop_close(), 0);
    check_equal(sley_loop_open(&(sley_loop_options){.backend = "sim", .seed = seed}), 0);
}

static int64_t search(sley_task_fn *test, void *arg, int64_t first_seed, int64_t seeds)
{
    sley_loop_close();
    sley_sim_search_options options = {.first_seed = first_seed, .seeds = seeds};
    return sley_sim_search(test, arg, &options);
}

static void assert_shows(const struct child *child, const char *text)
{
    if (!strstr(child->output, text))
        fail_msg("\"%s\" is not in:\n%s", text, child->output);
}

/* ---- Planted bugs ---- */

/* The first seed that fails does so again on its own, and the mended program passes every seed. */
static void check_found_and_replayed(sley_task_fn *test)
{
    bool mended = false;
    int64_t seed = search(test, &mended, 1, 1000);
    check(seed > 0);
    check_equal(search(test, &mended, seed, 1), seed);
    mended = true;
    check_equal(search(test, &mended, 1, SEEDS), 0);
}

static ssize_t say_hello(void *stream)
{
    ssize_t result = sley_await(sley_write(stream, "hello", 5));
    return result < 0 ? result : 0;
}

/* The bug: each step is sent to the pool, though the stream belongs to the first worker to use it.
 * A strand stays on one worker while it has a stream. */
static ssize_t greet_in_two_steps(void *mended)
{
    sley_pool *pool;
    sley_strand *strand;
    sley_stream *a, *b;
    check_equal(sley_pool_create(&pool, 2), 0);
    check_equal(sley_strand_create(&strand, sley_pool_executor(pool)), 0);
    check_equal(sley_stream_pair(&a, &b), 0);
    sley_executor *ex = *(bool *)mended ? sley_strand_executor(strand) : sley_pool_executor(pool);
    ssize_t result = sley_await(
        sley_sequence(sley_on(ex, sley_task(say_hello, a)), sley_on(ex, sley_task(say_hello, a))));
    sley_stream_close(a);
    sley_stream_close(b);
    sley_strand_destroy(strand);
    sley_pool_destroy(pool);
    return result;
}

static int find_wrong_worker(const char *arg)
{
    (void)arg;
    check_found_and_replayed(greet_in_two_steps);
    return 0;
}

static void stream_used_on_the_wrong_worker_is_found(void **state)
{
    (void)state;
    struct child child;
    run_in_child(&child, find_wrong_worker, "");
    assert_int_equal(child.exit_code, 0);
    assert_shows(&child, sley_strerror(-EXDEV));
}

struct account {
    int balance;
};

/* The await never parks, so on one loop no update can be lost. */
static ssize_t deposit(void *arg)
{
    struct account *account = arg;
    int balance = account->balance;
    ssize_t result = sley_await(gives(0));
    account->balance = balance + 1;
    return result;
}

static ssize_t deposit_twice(void *mended)
{
    sley_pool *pool;
    sley_strand *strand;
    struct account account = {0};
    check_equal(sley_pool_create(&pool, 2), 0);
    check_equal(sley_strand_create(&strand, sley_pool_executor(pool)), 0);
    sley_executor *ex = *(bool *)mended ? sley_strand_executor(strand) : sley_pool_executor(pool);
    ssize_t result = sley_await(sley_all_ok(sley_on(ex, sley_task(deposit, &account)),
                                            sley_on(ex, sley_task(deposit, &account))));
    sley_strand_destroy(strand);
    sley_pool_destroy(pool);
    return result < 0 ? result : 2 - account.balance;
}

static int find_lost_update(const char *arg)
{
    (void)arg;
    check_found_and_replayed(deposit_twice);
    return 0;
}

static void update_lost_between_two_workers_is_found(void **state)
{
    (void)state;
    struct child child;
    run_in_child(&child, find_lost_update, "");
    assert_int_equal(child.exit_code, 0);
    assert_shows(&child, "failed with 1; replay it");
}

/* ---- What each thread has to itself ---- */

static ssize_t keep_own_state(void *arg)
{
    static const sley_local_class cls = {.size = sizeof(int)};
    int *local = sley_loop_local(&cls), own = *(int *)arg;
    check_equal(*local, 0);
    *local = own;
    for (int i = 0; i < 50; i++) {
        errno = own;
        check_equal(sley_sim_stall(SLEY_MS(1)), 0);
        check_equal(errno, own);
        check_equal(*(int *)sley_loop_local(&cls), own);
    }
    return 0;
}

static void each_worker_has_its_own_errno_and_loop_state(void **state)
{
    (void)state;
    simulate(1);
    size_t threads = thread_count();
    sley_pool *pool = pool_of(2);
    sley_executor *ex = sley_pool_executor(pool);
    sley_ns start = sley_now();
    assert_int_equal(sley_await(sley_all_ok(sley_on(ex, sley_task(keep_own_state, &(int){EIO})),
                                            sley_on(ex, sley_task(keep_own_state, &(int){EDOM})))),
                     0);
    assert_in_range(sley_now() - start, SLEY_MS(50), SLEY_MS(55));
    assert_true(thread_count() <= threads);
    sley_pool_destroy(pool);
}

static ssize_t open_loops(void *unused)
{
    (void)unused;
    check_equal(sley_loop_open(&(sley_loop_options){.backend = "epoll"}), -ENOTSUP);
    check_equal(sley_loop_open(&(sley_loop_options){.backend = "sim", .seed = 2}), -ENOTSUP);
    check_equal(sley_await(sley_sleep(HOUR)), 0);
    return sley_sim_seed();
}

static void loop_of_a_simulated_thread_is_in_its_simulation(void **state)
{
    (void)state;
    simulate(7);
    assert_int_equal(sley_await(sley_blocking(open_loops, NULL)), 7);
    assert_int_equal(log_take("cannot be simulated"), 2);
}

/* ---- Blocking calls ---- */

static ssize_t count_call(void *calls) { return ++*(int *)calls; }

static void slow_calls_queue_for_their_threads_and_can_be_cancelled_there(void **state)
{
    (void)state;
    int calls = 0;
    simulate(1);
    assert_int_equal(sley_blocking_configure(&(sley_blocking_options){.threads = 1}), 0);
    assert_int_equal(sley_sim_set_blocking_delay(HOUR, SLEY_S(1)), 0);
    sley_ns start = sley_now();
    ssize_t begun, queued;
    start_into(&begun, sley_timeout(SLEY_S(1), sley_blocking(count_call, &calls)));
    start_into(&queued, sley_timeout(SLEY_S(1), sley_blocking(count_call, &calls)));
    sley_run();
    assert_int_equal(begun, 1);
    assert_int_equal(queued, -ETIMEDOUT);
    assert_int_equal(calls, 1);
    assert_in_range(sley_now() - start, HOUR, HOUR + SLEY_S(2));

    simulate(1); /* It has neither the limit nor the delay. */
    start = sley_now();
    assert_int_equal(sley_await(sley_blocking(count_call, &calls)), 2);
    assert_in_range(sley_now() - start, 0, SLEY_MS(1));
    assert_int_equal(sley_sim_set_blocking_delay(-1, 0), -EINVAL);
    assert_logged_once("from 0 to a year");
    sley_loop_close();
    assert_int_equal(sley_sim_set_blocking_delay(0, 0), -ENOTSUP);
    assert_logged_once("needs a simulation");
}

static ssize_t race_two_calls(void *wins)
{
    int calls = 0;
    ssize_t first;
    sley_await(sley_all_of(sley_into(&first, sley_blocking(count_call, &calls)),
                           sley_blocking(count_call, &calls)));
    *(int *)wins += first == 1;
    return calls - 2;
}

static void seed_decides_which_call_ends_first(void **state)
{
    (void)state;
    int wins = 0;
    assert_int_equal(search(race_two_calls, &wins, 1, 100), 0);
    assert_in_range(wins, 20, 85);
}

/* ---- Ending ---- */

static ssize_t method_that_sleeps(void *servant, void *arg)
{
    (void)servant, (void)arg;
    sley_await(sley_sleep(HOUR));
    trace("method");
    return 0;
}

static void threads_end_with_their_simulation_and_can_be_destroyed_later(void **state)
{
    (void)state;
    sley_active *active;
    simulate(1);
    sley_pool *pool = pool_of(2);
    assert_int_equal(sley_active_create(&active, NULL, NULL), 0);
    assert_int_equal(sley_active_submit(NULL, active, method_that_sleeps, NULL, NULL), 0);
    assert_int_equal(sley_start_on(sley_pool_executor(pool), step("op", never())), 0);
    assert_int_equal(sley_await(sley_sleep(SLEY_MS(1))), 0);
    assert_int_equal(sley_loop_close(), 0);
    assert_trace("+op !op method");
    assert_int_equal(sley_post(sley_pool_executor(pool), note, "late"), -ESHUTDOWN);
    assert_logged_once("closed");
    sley_pool_destroy(pool);
    sley_active_destroy(active);
}

static void exit_now(void *unused)
{
    (void)unused;
    exit(0);
}

static ssize_t listen_for_good(void *unused)
{
    (void)unused;
    static sley_listener *listener;
    static sley_stream *accepted;
    check_equal(sley_listen(&listener, SERVER, NULL), 0);
    return sley_await(sley_accept(listener, &accepted));
}

static int exit_with_threads_alive(const char *from_worker)
{
    static sley_pool *pool;
    simulate(1);
    check_equal(sley_pool_create(&pool, 2), 0);
    sley_start_on(sley_pool_executor(pool), sley_task(listen_for_good, NULL));
    sley_await(sley_sleep(SLEY_MS(1)));
    if (!*from_worker)
        exit(0);
    sley_post(sley_pool_executor(pool), exit_now, NULL);
    sley_await(sley_sleep(HOUR));
    return 1;
}

static void exit_from_any_simulated_thread_is_prompt_and_quiet(void **state)
{
    (void)state;
    for (int from_worker = 0; from_worker < 2; from_worker++) {
        struct child child;
        run_in_child(&child, exit_with_threads_alive, from_worker ? "from a worker" : "");
        assert_string_equal(child.output, "");
        assert_int_equal(child.exit_code, 0);
    }
}

static ssize_t fork_and_use_a_pool(void *inherited)
{
    pid_t pid = fork();
    if (pid == 0) {
        bool mended = true;
        sley_pool_destroy(inherited);
        _exit(search(deposit_twice, &mended, 1, 3) == 0 ? 7 : 1);
    }
    int status = 0;
    check_equal(uninterrupted(waitpid(pid, &status, 0)), pid);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

static void forked_child_leaves_the_simulated_threads_behind(void **state)
{
    (void)state;
    simulate(1);
    sley_pool *pool = pool_of(2);
    assert_int_equal(fork_and_use_a_pool(pool), 7);
    assert_int_equal(sley_await(sley_blocking(fork_and_use_a_pool, pool)), 7);
    assert_int_equal(sley_await(sley_on(sley_pool_executor(pool), gives(1))), 1);
    sley_pool_destroy(pool);
}

/* ---- Real threads ---- */

struct outsider {
    sley_pool *pool;
    sley_event done;
};

static void *work_from_outside(void *arg)
{
    struct outsider *outsider = arg;
    check_equal(sley_await(sley_on(sley_pool_executor(outsider->pool), gives_after(HOUR, 5))), 5);
    sley_pool_destroy(outsider->pool);
    sley_event_set(&outsider->done, 0);
    return NULL;
}

static void real_thread_uses_and_destroys_a_simulated_pool(void **state)
{
    (void)state;
    simulate(1);
    struct outsider outsider = {.pool = pool_of(2)};
    pthread_t thread = thread_start(work_from_outside, &outsider);
    assert_int_equal(sley_await(sley_event_wait(&outsider.done)), 0);
    thread_join(thread);
}

/* ---- Dumps and deadlocks ---- */

static ssize_t stall_for_an_hour(void *unused)
{
    (void)unused;
    return sley_sim_stall(HOUR);
}

static int dump_while_a_worker_stalls(const char *arg)
{
    (void)arg;
    sley_pool *pool;
    simulate(1);
    check_equal(sley_pool_create(&pool, 2), 0);
    sley_executor *ex = sley_pool_executor(pool);
    sley_start_on(ex, sley_named("hog", sley_task(stall_for_an_hour, NULL)));
    sley_start_on(ex, sley_named("acceptor", sley_task(listen_for_good, NULL)));
    sley_await(sley_sleep(SLEY_S(1)));
    sley_ns before = sley_now();
    sley_dump_process(STDOUT_FILENO);
    check(sley_now() - before < SLEY_US(1));
    sley_pool_destroy(pool);
    return 0;
}

static void dump_shows_every_loop_and_takes_no_time(void **state)
{
    (void)state;
    struct child child;
    run_in_child(&child, dump_while_a_worker_stalls, "");
    assert_int_equal(child.exit_code, 0);
    assert_shows(&child, "thread 10000001 \"sley-worker\"");
    assert_shows(&child, "thread 10000002 \"sley-worker\"");
    assert_shows(&child, "\"hog\": running");
    assert_shows(&child, "\"acceptor\": waiting");
}

static void print_until_the_accept(const char *line, void *unused)
{
    (void)unused;
    puts(line);
    if (strstr(line, SERVER)) {
        (void)fflush(stdout);
        _exit(0);
    }
}

static int wait_for_a_worker_that_waits(const char *arg)
{
    (void)arg;
    sley_pool *pool;
    simulate(1);
    check_equal(sley_pool_create(&pool, 2), 0);
    sley_log_set_hook(print_until_the_accept, NULL);
    sley_await(sley_on(sley_pool_executor(pool), sley_task(listen_for_good, NULL)));
    return 1;
}

static void deadlock_is_reported_with_the_waits_of_every_loop(void **state)
{
    (void)state;
    skip_if_emulated("has a thread of its own, so no process is idle");
    struct child child;
    run_in_child(&child, wait_for_a_worker_that_waits, "");
    assert_int_equal(child.exit_code, 0);
    assert_shows(&child, "deadlock: nothing can end these waits");
    assert_shows(&child, "sley-worker");
}

RUN_TESTS(cmocka_unit_test(stream_used_on_the_wrong_worker_is_found),
          cmocka_unit_test(update_lost_between_two_workers_is_found),
          cmocka_unit_test(each_worker_has_its_own_errno_and_loop_state),
          cmocka_unit_test(loop_of_a_simulated_thread_is_in_its_simulation),
          cmocka_unit_test(slow_calls_queue_for_their_threads_and_can_be_cancelled_there),
          cmocka_unit_test(seed_decides_which_call_ends_first),
          cmocka_unit_test(threads_end_with_their_simulation_and_can_be_destroyed_later),
          cmocka_unit_test(exit_from_any_simulated_thread_is_prompt_and_quiet),
          cmocka_unit_test(forked_child_leaves_the_simulated_threads_behind),
          cmocka_unit_test(real_thread_uses_and_destroys_a_simulated_pool),
          cmocka_unit_test(dump_shows_every_loop_and_takes_no_time),
          cmocka_unit_test(deadlock_is_reported_with_the_waits_of_every_loop))
