/* Pools: several loops that share callbacks and unstarted ops. */
#include "support/workers.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <unistd.h>

struct countdown {
    sley_executor *executor;
    int count;
};

static void count_down_by_post(void *arg)
{
    struct countdown *countdown = arg;
    if (--countdown->count > 0)
        check_equal(sley_post(countdown->executor, count_down_by_post, countdown), 0);
}

static void count_down_by_dispatch(void *arg)
{
    struct countdown *countdown = arg;
    check(sley_running_in(countdown->executor));
    if (--countdown->count > 0)
        check_equal(sley_dispatch(countdown->executor, count_down_by_dispatch, countdown), 0);
    check_equal(countdown->count, 0);
}

static void join_waits_for_callbacks_and_for_what_they_submit(void **state)
{
    (void)state;
    sley_pool *pool = pool_of(1);
    sley_executor *executor = sley_pool_executor(pool);
    int increments = 0;
    struct countdown posted = {executor, 10};
    struct countdown dispatched = {executor, 10};
    assert_false(sley_running_in(executor));
    assert_int_equal(sley_post(executor, increment, &increments), 0);
    assert_int_equal(sley_defer(executor, count_down_by_post, &posted), 0);
    assert_int_equal(sley_dispatch(executor, count_down_by_dispatch, &dispatched), 0);
    assert_int_equal(sley_await(sley_pool_join(pool)), 0);
    assert_int_equal(increments, 1);
    assert_int_equal(posted.count, 0);
    assert_int_equal(dispatched.count, 0);
    sley_pool_destroy(pool);
}

static void join_waits_for_started_ops_and_their_children(void **state)
{
    (void)state;
    sley_pool *pool = pool_of(2);
    sley_op *child = step("child", sley_sleep(SLEY_MS(20)));
    assert_int_equal(sley_start_on(sley_pool_executor(pool), starts(child)), 0);
    assert_int_equal(sley_await(sley_pool_join(pool)), 0);
    assert_trace("+child -child");
    sley_pool_destroy(pool);
}

static void join_waits_for_a_work_guard_and_can_time_out(void **state)
{
    (void)state;
    sley_pool *pool = pool_of(2);
    sley_work_begin(sley_pool_executor(pool));
    assert_int_equal(sley_await(sley_timeout(SLEY_MS(20), sley_pool_join(pool))), -ETIMEDOUT);
    sley_future *join = sley_spawn(sley_pool_join(pool));
    sley_work_end(sley_pool_executor(pool));
    assert_int_equal(join_and_release(join), 0);
    sley_pool_destroy(pool);
}

struct meeting {
    sley_executor *executor;
    int size;
    atomic_int arrived;
};

static void arrive(void *arg)
{
    struct meeting *meeting = arg;
    count_up(&meeting->arrived);
    block_until(&meeting->arrived, meeting->size);
}

static void post_the_others_then_arrive(void *arg)
{
    struct meeting *meeting = arg;
    for (int i = 1; i < meeting->size; i++)
        check_equal(sley_post(meeting->executor, arrive, meeting), 0);
    arrive(meeting);
}

static void queue_the_others_as_ops_then_arrive(void *arg)
{
    struct meeting *meeting = arg;
    for (int i = 1; i < meeting->size; i++)
        check_equal(sley_start_on(meeting->executor, calls(arrive, meeting)), 0);
    arrive(meeting);
}

static void blocked_callback_does_not_hold_back_what_it_queued(void **state)
{
    (void)state;
    sley_fn *const leaders[] = {post_the_others_then_arrive, queue_the_others_as_ops_then_arrive};
    for (int round = 0; round < 60; round++) {
        struct meeting meeting = {.size = 2 + round % 3};
        sley_pool *pool = pool_of(meeting.size);
        meeting.executor = sley_pool_executor(pool);
        block_for(SLEY_US(round * 30));
        assert_int_equal(sley_post(meeting.executor, leaders[round % 2], &meeting), 0);
        pool_finish(pool);
        assert_int_equal(atomic_load(&meeting.arrived), meeting.size);
    }
}

static void burst_from_outside_wakes_every_worker(void **state)
{
    (void)state;
    sley_pool *pool = pool_of(4);
    struct meeting meetings[50];
    for (size_t i = 0; i < COUNT_OF(meetings); i++) {
        meetings[i] = (struct meeting){.size = 4};
        for (int j = 0; j < 4; j++)
            assert_int_equal(sley_post(sley_pool_executor(pool), arrive, &meetings[i]), 0);
        block_until(&meetings[i].arrived, 4);
    }
    pool_finish(pool);
}

struct busy_pair {
    sley_executor *executor;
    atomic_int spinning, posted, posted_ran;
};

static ssize_t yield_until_the_post_has_run(void *arg)
{
    struct busy_pair *pair = arg;
    count_up(&pair->spinning);
    block_until(&pair->posted, 1); /* So that the poster is on the other worker. */
    while (!atomic_load(&pair->posted_ran))
        check_equal(sley_await(sley_yield()), 0);
    return 0;
}

static void post_and_block(void *arg)
{
    struct busy_pair *pair = arg;
    check_equal(sley_post(pair->executor, count_up, &pair->posted_ran), 0);
    count_up(&pair->posted);
    block_until(&pair->posted_ran, 1);
}

static void worker_that_is_never_idle_relieves_a_blocked_one(void **state)
{
    (void)state;
    sley_pool *pool = pool_of(2);
    for (int round = 0; round < 10; round++) {
        struct busy_pair pair = {.executor = sley_pool_executor(pool)};
        sley_op *spinner = sley_task(yield_until_the_post_has_run, &pair);
        assert_int_equal(sley_start_on(pair.executor, spinner), 0);
        block_until(&pair.spinning, 1);
        assert_int_equal(sley_post(pair.executor, post_and_block, &pair), 0);
        assert_int_equal(sley_await(sley_pool_join(pool)), 0);
    }
    sley_pool_destroy(pool);
}

struct handover {
    sley_executor *target;
    int written; /* Not atomic: the end of the turn must publish it. */
    atomic_int read;
};

static void read_what_the_turn_wrote(void *arg)
{
    struct handover *handover = arg;
    check(sley_running_in(handover->target));
    check_equal(handover->written, 1);
    count_up(&handover->read);
}

static void defer_then_work(void *arg)
{
    struct handover *handover = arg;
    check_equal(sley_defer(handover->target, read_what_the_turn_wrote, handover), 0);
    block_for(SLEY_MS(20));
    handover->written = 1;
}

static void deferred_callback_begins_on_no_thread_before_its_turn_has_ended(void **state)
{
    (void)state;
    sley_pool *pool = pool_of(4);
    sley_pool *other = pool_of(1);
    sley_executor *source = sley_pool_executor(pool);
    sley_strand *strand = strand_on(source);
    sley_executor *targets[] = {source, sley_pool_executor(other), sley_strand_executor(strand),
                                this_executor()};
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        struct handover by_callback = {.target = targets[i]};
        struct handover by_task = {.target = targets[i]};
        assert_int_equal(sley_post(source, defer_then_work, &by_callback), 0);
        assert_int_equal(sley_start_on(source, calls(defer_then_work, &by_task)), 0);
        run_until(atomic_load(&by_callback.read) && atomic_load(&by_task.read));
    }
    sley_strand_destroy(strand);
    pool_finish(pool);
    pool_finish(other);
}

struct endless {
    sley_executor *executor;
    atomic_int interruptions;
};

static void defer_until_interrupted_twice(void *arg)
{
    struct endless *endless = arg;
    if (atomic_load(&endless->interruptions) < 2)
        check_equal(sley_defer(endless->executor, defer_until_interrupted_twice, endless), 0);
}

static void endless_defer_starves_neither_posts_nor_timers(void **state)
{
    (void)state;
    sley_pool *pool = pool_of(1);
    struct endless endless = {.executor = sley_pool_executor(pool)};
    assert_int_equal(sley_post(endless.executor, defer_until_interrupted_twice, &endless), 0);
    block_for(SLEY_MS(5));
    sley_op *timer =
        sley_sequence(sley_sleep(SLEY_MS(10)), calls(count_up, &endless.interruptions));
    assert_int_equal(sley_start_on(endless.executor, timer), 0);
    assert_int_equal(sley_post(endless.executor, count_up, &endless.interruptions), 0);
    pool_finish(pool);
    assert_int_equal(atomic_load(&endless.interruptions), 2);
}

struct gate {
    atomic_int entered;
    atomic_int open;
    atomic_int passed;
};

static void pass_gate(void *arg)
{
    struct gate *gate = arg;
    count_up(&gate->entered);
    block_until(&gate->open, 1);
    block_for(SLEY_MS(5));
    count_up(&gate->passed);
}

static void stopped_pool_finishes_its_turn_and_keeps_the_rest_for_destroy(void **state)
{
    (void)state;
    sley_pool *pool = pool_of(1);
    struct gate gate = {0};
    for (int i = 0; i < 5; i++)
        assert_int_equal(sley_post(sley_pool_executor(pool), pass_gate, &gate), 0);
    block_until(&gate.entered, 1);
    sley_pool_stop(pool);
    count_up(&gate.open);
    assert_int_equal(sley_await(sley_pool_join(pool)), 0);
    assert_int_equal(atomic_load(&gate.passed), 1);
    block_for(SLEY_MS(20));
    assert_int_equal(atomic_load(&gate.entered), 1);
    sley_pool_destroy(pool);
    assert_int_equal(atomic_load(&gate.passed), 5);
}

static void count_if_cancelled(ssize_t result, void *counter)
{
    if (check_equal(result, -ECANCELED))
        count_up(counter);
}

static ssize_t wait_until_cancelled(void *counter)
{
    count_if_cancelled(sley_await(never()), counter);
    return 0;
}

static void destroy_cancels_ops_runs_callbacks_and_ignores_guards(void **state)
{
    (void)state;
    const int sizes[] = {0, 1, 4};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        sley_pool *pool = pool_of(sizes[i]);
        sley_executor *executor = sley_pool_executor(pool);
        atomic_int ended = 0;
        sley_work_begin(executor);
        for (int j = 0; j < 100; j++) {
            assert_int_equal(sley_post(executor, count_up, &ended), 0);
            assert_int_equal(sley_start_on(executor, sley_task(wait_until_cancelled, &ended)), 0);
            sley_op *handler = sley_then(never(), count_if_cancelled, &ended);
            assert_int_equal(sley_start_on(executor, handler), 0);
        }
        sley_pool_destroy(pool);
        assert_int_equal(atomic_load(&ended), 300);
        sley_work_end(executor);
    }
}

static void destroyed_pool_answers_with_shutdown(void **state)
{
    (void)state;
    sley_pool *pool = pool_of(2);
    sley_executor *closed = sley_executor_ref(sley_pool_executor(pool));
    sley_pool_destroy(pool);
    assert_int_equal(sley_post(closed, note, "ran"), -ESHUTDOWN);
    assert_logged_once("");
    assert_int_equal(sley_start_on(closed, calls(note, "ran")), -ESHUTDOWN);
    assert_logged_once("");
    assert_int_equal(sley_await(sley_on(closed, calls(note, "ran"))), -ESHUTDOWN);
    assert_logged_once("");
    assert_int_equal(join_and_release(sley_spawn_on(closed, calls(note, "ran"))), -ESHUTDOWN);
    assert_logged_once("");
    assert_trace("");
    sley_executor_unref(closed);
}

static void stop_releases_every_attached_thread(void **state)
{
    (void)state;
    sley_pool *pool = pool_of(0);
    struct meeting meeting = {.executor = sley_pool_executor(pool), .size = 4};
    sley_work_begin(meeting.executor);
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        threads[i] = thread_start(attach_to, pool);
    assert_int_equal(sley_post(meeting.executor, post_the_others_then_arrive, &meeting), 0);
    block_until(&meeting.arrived, 4);
    block_for(SLEY_MS(10));

    sley_ns start = steady_now();
    sley_pool_stop(pool);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal((intptr_t)thread_join(threads[i]), 1);
    assert_prompt(start);
    sley_work_end(meeting.executor);
    sley_pool_destroy(pool);
}

struct relay {
    sley_pool *pool;
    atomic_int second_ran;
};

static void work_then_post(void *arg)
{
    struct relay *relay = arg;
    block_for(SLEY_MS(50));
    check_equal(sley_post(sley_pool_executor(relay->pool), count_up, &relay->second_ran), 0);
}

static void *attach_until_the_relay_ends(void *arg)
{
    struct relay *relay = arg;
    void *count = attach_to(relay->pool);
    check_equal(atomic_load(&relay->second_ran), 1);
    return count;
}

static void attached_threads_stay_until_the_last_callback_has_run(void **state)
{
    (void)state;
    struct relay relay = {.pool = pool_of(0)};
    assert_int_equal(sley_post(sley_pool_executor(relay.pool), work_then_post, &relay), 0);
    pthread_t first = thread_start(attach_until_the_relay_ends, &relay);
    pthread_t second = thread_start(attach_until_the_relay_ends, &relay);
    assert_int_equal(sley_await(sley_pool_join(relay.pool)), 0);
    assert_int_equal((intptr_t)thread_join(first) + (intptr_t)thread_join(second), 2);
    sley_pool_destroy(relay.pool);
}

static size_t default_pool_size(void)
{
    size_t before = thread_count();
    sley_pool *pool = NULL;
    check_equal(sley_pool_create(&pool, -1), 0);
    size_t size = thread_count() - before;
    sley_pool_destroy(pool);
    return size;
}

static void *do_nothing(void *arg) { return arg; }

static int size_a_pool_for_one_cpu(const char *arg)
{
    (void)arg;
    /* A sanitizer starts a thread of its own with the first one. */
    thread_join(thread_start(do_nothing, NULL));
    block_for(SLEY_MS(50));
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    check_equal(sched_setaffinity(0, sizeof one, &one), 0);
    check_equal(default_pool_size(), 1);
    return 0;
}

static void default_size_respects_the_affinity_mask(void **state)
{
    (void)state;
    assert_child_succeeds(size_a_pool_for_one_cpu, NULL);
}

static void workers_open_their_back_ends_at_once(void **state)
{
    (void)state;
    size_t before = open_descriptor_count();
    sley_pool *pool = pool_of(3);
    assert_true(open_descriptor_count() >= before + 3);
    sley_pool_destroy(pool);
}

static int make_a_pool_without_descriptors(const char *arg)
{
    (void)arg;
    struct rlimit plenty;
    check_equal(getrlimit(RLIMIT_NOFILE, &plenty), 0);
    size_t before = open_descriptor_count();
    check_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){before + 8, plenty.rlim_max}), 0);
    sley_pool *pool = NULL;
    check_equal(sley_pool_create(&pool, 16), -EMFILE);
    check(pool == NULL);
    check_equal(open_descriptor_count(), before);
    check_equal(setrlimit(RLIMIT_NOFILE, &plenty), 0);
    check_equal(sley_pool_create(&pool, 16), 0);
    pool_finish(pool);
    return 0;
}

static void pool_that_cannot_be_made_leaves_nothing_behind(void **state)
{
    (void)state;
    if (UNDER_SANITIZER)
        skip(); /* They need descriptors of their own. */
    assert_child_succeeds(make_a_pool_without_descriptors, NULL);
}

static void pool_takes_more_work_after_a_join(void **state)
{
    (void)state;
    sley_pool *pool = pool_of(2);
    int count = 0;
    for (int round = 1; round <= 500; round++) {
        sley_op *work = sley_sequence(sley_sleep(round % 2), calls(increment, &count));
        assert_int_equal(sley_start_on(sley_pool_executor(pool), work), 0);
        assert_int_equal(sley_await(sley_pool_join(pool)), 0);
        assert_int_equal(count, round);
    }
    sley_pool_destroy(pool);
}

static void destroy_pool(void *pool) { sley_pool_destroy(pool); }

static void destroy_in_a_task_lets_the_last_ops_use_the_loop_of_that_task(void **state)
{
    (void)state;
    sley_pool *pool = pool_of(2);
    sley_op *last_words = shielded(sley_on(this_executor(), calls(note, "goodbye")));
    sley_op *work = in_task(last_words);
    assert_int_equal(sley_start_on(sley_pool_executor(pool), work), 0);
    assert_int_equal(run_in_task(calls(destroy_pool, pool)), 0);
    assert_trace("goodbye");
}

static void stop_pool(void *pool) { sley_pool_stop(pool); }

static void attached_thread_keeps_the_ops_that_a_stop_left_unfinished(void **state)
{
    (void)state;
    sley_pool *pool = pool_of(0);
    sley_op *work = step("a", sley_sequence(calls(stop_pool, pool), sley_sleep(SLEY_MS(5))));
    assert_int_equal(sley_start_on(sley_pool_executor(pool), work), 0);
    assert_int_equal(sley_pool_attach(pool), 1);
    sley_pool_destroy(pool);
    assert_trace("+a");
    assert_int_equal(sley_run(), 1);
    assert_trace("-a");
}

static void bad_size_is_refused(void **state)
{
    (void)state;
    sley_pool *pool = (sley_pool *)state;
    assert_int_equal(sley_pool_create(&pool, -2), -EINVAL);
    assert_null(pool);
    assert_logged_once("-2");
}

static void null_in_place_of_a_pool_is_refused(void **state)
{
    (void)state;
    assert_int_equal(sley_pool_create(NULL, 1), -EINVAL);
    assert_logged_once("sley_pool_create");
    assert_int_equal(sley_pool_attach(NULL), -EINVAL);
    assert_logged_once("sley_pool_attach");
    assert_int_equal(sley_await(sley_pool_join(NULL)), -EINVAL);
    assert_logged_once("sley_pool_join");
    sley_pool_stop(NULL);
    sley_pool_destroy(NULL);
}

static void idle_pool_uses_no_cpu_and_leaves_no_thread(void **state)
{
    (void)state;
    pool_finish(pool_of(1));
    block_for(SLEY_MS(20));
    size_t threads_before = thread_count();
    sley_pool *pool = pool_of(4);
    atomic_int ran = 0;
    for (int i = 0; i < 1000; i++)
        assert_int_equal(sley_post(sley_pool_executor(pool), count_up, &ran), 0);
    assert_int_equal(sley_start_on(sley_pool_executor(pool), never()), 0);
    block_until(&ran, 1000);
    sley_ns before = process_cpu_time();
    block_for(SLEY_MS(300));
    assert_in_range(process_cpu_time() - before, 0, SLEY_MS(30));
    sley_pool_destroy(pool);
    /* A joined thread stays listed for a moment. */
    run_until(thread_count() <= threads_before);
}

static ssize_t tell_if_signals_are_blocked(void *arg)
{
    (void)arg;
    sigset_t blocked;
    check_equal(pthread_sigmask(SIG_BLOCK, NULL, &blocked), 0);
    return sigismember(&blocked, SIGINT) && sigismember(&blocked, SIGTERM) &&
           !sigismember(&blocked, SIGSEGV);
}

static void workers_leave_asynchronous_signals_to_the_threads_of_the_program(void **state)
{
    (void)state;
    sley_pool *pool = pool_of(1);
    sley_op *ask = sley_on(sley_pool_executor(pool), sley_task(tell_if_signals_are_blocked, NULL));
    assert_int_equal(sley_await(ask), true);
    assert_int_equal(tell_if_signals_are_blocked(NULL), false);
    pool_finish(pool);
}

static int exit_beside_a_blocked_worker(const char *arg)
{
    (void)arg;
    static struct gate gate;
    static sley_pool *pool;
    check_equal(sley_pool_create(&pool, 2), 0);
    check_equal(sley_post(sley_pool_executor(pool), pass_gate, &gate), 0);
    block_until(&gate.entered, 1);
    return 0;
}

static void workers_do_not_delay_exit(void **state)
{
    (void)state;
    sley_ns start = steady_now();
    assert_child_succeeds(exit_beside_a_blocked_worker, NULL);
    assert_prompt(start);
}

static void try_to_destroy_and_attach(void *pool)
{
    sley_pool_destroy(pool);
    check_equal(log_take(""), 1);
    check_equal(sley_pool_attach(pool), -EDEADLK);
    check_equal(log_take(""), 1);
    sley_scope_cancel(0);
    check_equal(log_take(""), 1);
}

static void misuse_from_a_worker_is_explained_and_changes_nothing(void **state)
{
    (void)state;
    sley_pool *pool = pool_of(1);
    sley_executor *executor = sley_pool_executor(pool);
    sley_future *misuse = sley_spawn_on(executor, calls(try_to_destroy_and_attach, pool));
    assert_int_equal(join_and_release(misuse), 0);
    assert_int_equal(join_and_release(sley_spawn_on(executor, in_task(sley_pool_join(pool)))),
                     -EDEADLK);
    assert_logged_once("");
    assert_int_equal(join_and_release(sley_spawn_on(executor, gives_after(1, 7))), 7);
    pool_finish(pool);
}

static ssize_t park_then_fail_a_call(void *rounds_done)
{
    pid_t home = gettid();
    for (int i = 0; i < 20; i++) {
        errno = 0;
        check_equal(sley_await(sley_sleep(i % 2 ? 0 : SLEY_US(50))), 0);
        check_equal(i % 3 ? close(-1) : access("", F_OK), -1);
        check_equal(errno, i % 3 ? EBADF : ENOENT);
        check_equal(gettid(), home);
        count_up(rounds_done);
    }
    return 0;
}

static void task_resumes_on_the_thread_where_it_began(void **state)
{
    (void)state;
    sley_pool *pool = pool_of(4);
    atomic_int rounds_done = 0;
    for (int i = 0; i < 200; i++) {
        sley_op *task = sley_task(park_then_fail_a_call, &rounds_done);
        assert_int_equal(sley_start_on(sley_pool_executor(pool), task), 0);
    }
    pool_finish(pool);
    assert_int_equal(atomic_load(&rounds_done), 200 * 20);
}

RUN_TESTS(cmocka_unit_test(join_waits_for_callbacks_and_for_what_they_submit),
          cmocka_unit_test(join_waits_for_started_ops_and_their_children),
          cmocka_unit_test(join_waits_for_a_work_guard_and_can_time_out),
          cmocka_unit_test(blocked_callback_does_not_hold_back_what_it_queued),
          cmocka_unit_test(worker_that_is_never_idle_relieves_a_blocked_one),
          cmocka_unit_test(burst_from_outside_wakes_every_worker),
          cmocka_unit_test(deferred_callback_begins_on_no_thread_before_its_turn_has_ended),
          cmocka_unit_test(endless_defer_starves_neither_posts_nor_timers),
          cmocka_unit_test(stopped_pool_finishes_its_turn_and_keeps_the_rest_for_destroy),
          cmocka_unit_test(destroy_cancels_ops_runs_callbacks_and_ignores_guards),
          cmocka_unit_test(destroyed_pool_answers_with_shutdown),
          cmocka_unit_test(stop_releases_every_attached_thread),
          cmocka_unit_test(attached_threads_stay_until_the_last_callback_has_run),
          cmocka_unit_test(default_size_respects_the_affinity_mask),
          cmocka_unit_test(workers_open_their_back_ends_at_once),
          cmocka_unit_test(pool_that_cannot_be_made_leaves_nothing_behind),
          cmocka_unit_test(pool_takes_more_work_after_a_join),
          cmocka_unit_test(destroy_in_a_task_lets_the_last_ops_use_the_loop_of_that_task),
          cmocka_unit_test(attached_thread_keeps_the_ops_that_a_stop_left_unfinished),
          cmocka_unit_test(bad_size_is_refused),
          cmocka_unit_test(null_in_place_of_a_pool_is_refused),
          cmocka_unit_test(idle_pool_uses_no_cpu_and_leaves_no_thread),
          cmocka_unit_test(workers_leave_asynchronous_signals_to_the_threads_of_the_program),
          cmocka_unit_test(workers_do_not_delay_exit),
          cmocka_unit_test(misuse_from_a_worker_is_explained_and_changes_nothing),
          cmocka_unit_test(task_resumes_on_the_thread_where_it_began))
