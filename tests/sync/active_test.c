/* Active objects. */
#include "support/workers.h"

#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>

/* The servant, and the object around it. */
struct fixture {
    sley_active *active;
    sley_pool *pool;
    sem_t release;
    atomic_bool occupied;
    sley_event go_on;
    sley_loop *loop;
    bool inside;
    ssize_t count;
};

static int set_up(void **state)
{
    struct fixture *f = *state = calloc(1, sizeof *f);
    return sem_init(&f->release, 0, 0);
}

static void destroy(struct fixture *f)
{
    sley_active_destroy(f->active);
    f->active = NULL;
}

static int tear_down(void **state)
{
    struct fixture *f = *state;
    destroy(f);
    sley_pool_destroy(f->pool);
    sem_destroy(&f->release);
    free(f);
    return 0;
}

static struct fixture *create(void **state, size_t capacity, sley_executor *executor)
{
    struct fixture *f = *state;
    sley_active_options options = {.capacity = capacity, .executor = executor};
    assert_int_equal(sley_active_create(&f->active, f, &options), 0);
    return f;
}

static sley_executor *make_pool(void **state, int threads)
{
    struct fixture *f = *state;
    assert_int_equal(sley_pool_create(&f->pool, threads), 0);
    return sley_pool_executor(f->pool);
}

/* ---- Methods and guards ---- */

static ssize_t block_thread(void *servant, void *arg)
{
    (void)arg;
    struct fixture *f = servant;
    f->occupied = true;
    wait_on_semaphore(&f->release);
    return 0;
}

static ssize_t wait_to_go_on(void *servant, void *arg)
{
    (void)arg;
    struct fixture *f = servant;
    f->occupied = true;
    return sley_await(sley_event_wait(&f->go_on));
}

static ssize_t add_one(void *servant, void *arg)
{
    (void)arg;
    return ++((struct fixture *)servant)->count;
}

static ssize_t say(void *servant, void *word)
{
    trace("%s", (char *)word);
    return add_one(servant, NULL);
}

static ssize_t give_back(void *servant, void *arg)
{
    (void)servant;
    return *(ssize_t *)arg;
}

static bool after_two(void *servant, void *arg)
{
    (void)arg;
    return ((struct fixture *)servant)->count >= 2;
}

static bool refuse(void *servant, void *arg)
{
    (void)servant, (void)arg;
    return false;
}

static sley_future *submit_with(struct fixture *f, sley_method *method, void *arg,
                                sley_call_options options)
{
    sley_future *future;
    check_equal(sley_active_submit(&future, f->active, method, arg, &options), 0);
    return future;
}

static sley_future *submit(struct fixture *f, sley_method *method, void *arg)
{
    return submit_with(f, method, arg, (sley_call_options){0});
}

static sley_op *call(struct fixture *f, sley_method *method, void *arg)
{
    return sley_active_call(f->active, method, arg, NULL);
}

/* The object's thread is blocked until `release` is posted. */
static void occupy(struct fixture *f)
{
    assert_int_equal(sley_active_submit(NULL, f->active, block_thread, NULL, NULL), 0);
    run_until(f->occupied);
}

/* ---- Calls and futures ---- */

static void future_is_not_ready_and_then_gives_the_value_or_the_error(void **state)
{
    struct fixture *f = create(state, 0, NULL);
    occupy(f);
    sley_future *value = submit(f, give_back, &(ssize_t){42});
    sley_future *error = submit(f, give_back, &(ssize_t){-EDOM});
    assert_false(sley_future_done(value, NULL));
    sem_post(&f->release);
    assert_int_equal(join_and_release(error), -EDOM);
    assert_true(sley_future_done(value, NULL));
    assert_int_equal(join_and_release(value), 42);
}

static void *submit_and_end(void *f)
{
    sley_await(sley_yield()); /* The thread now has a loop to close. */
    return submit(f, add_one, NULL);
}

static void submitted_calls_outlive_their_threads(void **state)
{
    struct fixture *f = create(state, 0, NULL);
    sley_future *futures[5];
    occupy(f);
    for (int i = 0; i < 5; i++)
        futures[i] = thread_join(thread_start(submit_and_end, f));
    for (int i = 0; i < 5; i++)
        assert_false(sley_future_done(futures[i], NULL));
    sem_post(&f->release);
    for (int i = 0; i < 5; i++)
        assert_int_equal(join_and_release(futures[i]), i + 1);
}

enum { CLIENT_CALLS = 300 };

struct client {
    struct fixture *f;
    sley_loop *loop;
    int served;
    struct request {
        struct client *client;
        int number;
    } requests[CLIENT_CALLS];
};

static ssize_t check_turn(void *servant, void *arg)
{
    struct fixture *f = servant;
    struct request *request = arg;
    if (f->count++ == 0)
        f->loop = sley_this_loop();
    check(f->loop == sley_this_loop());
    check(request->client->loop != sley_this_loop());
    check(!f->inside);
    f->inside = true;
    sley_await(sley_yield());
    f->inside = false;
    return check_equal(request->client->served++, request->number);
}

static void *run_client(void *arg)
{
    struct client *client = arg;
    client->loop = sley_this_loop();
    for (int i = 0; i < CLIENT_CALLS; i++) {
        client->requests[i] = (struct request){client, i};
        sley_start(call(client->f, check_turn, &client->requests[i]));
    }
    sley_run();
    return NULL;
}

static void methods_run_one_at_a_time_on_one_thread_in_each_clients_order(void **state)
{
    struct fixture *f = create(state, 50, NULL);
    struct client clients[4];
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) {
        clients[i] = (struct client){.f = f};
        threads[i] = thread_start(run_client, &clients[i]);
    }
    for (int i = 0; i < 4; i++) {
        thread_join(threads[i]);
        assert_int_equal(clients[i].served, CLIENT_CALLS);
    }
}

static void call_after_the_list_ran_dry_is_served(void **state)
{
    struct fixture *f = create(state, 0, NULL);
    assert_int_equal(sley_await(call(f, add_one, NULL)), 1);
    sley_ns cpu = process_cpu_time();
    block_for(SLEY_MS(50));
    assert_true(process_cpu_time() - cpu < SLEY_MS(20));
    assert_int_equal(run_in_task(call(f, add_one, NULL)), 2);
}

/* ---- Priorities, guards and room ---- */

static void higher_priority_runs_first(void **state)
{
    struct fixture *f = create(state, 0, NULL);
    static struct {
        char *word;
        int priority;
    } calls[] = {{"-1", -1}, {"1", 1}, {"0a", 0}, {"3", 3}, {"2a", 2}, {"2b", 2}, {"0b", 0}};
    occupy(f);
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        sley_future_release(
            submit_with(f, say, calls[i].word, (sley_call_options){.priority = calls[i].priority}));
    assert_int_equal(sley_active_submit(NULL, f->active, say, "0c", NULL), 0);
    sem_post(&f->release);
    destroy(f);
    assert_trace("3 2a 2b 1 0a 0b 0c -1");
}

struct ranked {
    int priority, index;
    sley_future *future;
};

static int by_rank(const void *left, const void *right)
{
    const struct ranked *a = left, *b = right;
    return a->priority != b->priority ? b->priority - a->priority : a->index - b->index;
}

static bool always(void *servant, void *arg) { return !refuse(servant, arg); }

static void random_priorities_and_cancels_keep_the_order(void **state)
{
    enum { CALLS = 3000 };
    struct fixture *f = create(state, 0, this_executor());
    static struct ranked calls[CALLS];
    for (int i = 0; i < CALLS; i++) {
        sley_call_options options = {.priority = (int)random_below(i % 2 ? 1000 : 3) - 1,
                                     .guard = random_below(4) ? NULL : always};
        calls[i] = (struct ranked){.priority = options.priority,
                                   .index = i,
                                   .future = submit_with(f, add_one, NULL, options)};
        if (random_below(3) == 0)
            sley_future_cancel(calls[random_below((size_t)i + 1)].future);
    }
    qsort(calls, CALLS, sizeof *calls, by_rank);
    ssize_t turn = 0;
    for (int i = 0; i < CALLS; i++) {
        sley_future_cancel(calls[random_below(CALLS)].future);
        ssize_t result = sley_await(sley_join(calls[i].future));
        if (result != -ECANCELED)
            assert_int_equal(result, ++turn);
    }
    assert_int_equal(turn, f->count);
    assert_true(turn > CALLS / 4);
    for (int i = 0; i < CALLS; i++)
        sley_future_release(calls[i].future);
}

static void guarded_call_lets_others_pass_and_keeps_its_place(void **state)
{
    struct fixture *f = create(state, 0, NULL);
    sley_future *guarded = submit_with(f, say, "guarded", (sley_call_options){.guard = after_two});
    assert_int_equal(sley_await(call(f, say, "a")), 1);
    occupy(f);
    assert_false(sley_future_done(guarded, NULL));
    sley_future_release(submit(f, say, "b"));
    sley_future *last = submit(f, say, "c");
    sem_post(&f->release);
    assert_int_equal(join_and_release(guarded), 3);
    assert_int_equal(join_and_release(last), 4);
    assert_trace("a b guarded c");
}

static void full_list_refuses_submits_and_suspends_calls(void **state)
{
    struct fixture *f = create(state, 2, NULL);
    sley_future *refused;
    ssize_t urgent;
    occupy(f);
    sley_future_release(submit(f, say, "a"));
    sley_future_release(submit(f, say, "b"));
    assert_int_equal(sley_active_submit(&refused, f->active, say, "no", NULL), -EAGAIN);
    assert_null(refused);
    start_into(&urgent,
               sley_active_call(f->active, say, "urgent", &(sley_call_options){.priority = 9}));
    assert_int_equal(park_then_cancel(call(f, say, "no")), -ECANCELED);
    sem_post(&f->release);
    assert_int_equal(sley_await(call(f, say, "c")), 4);
    assert_trace("a urgent b c");
    run_until(urgent == 2);
}

static void cancelling_a_held_call_admits_the_one_outside(void **state)
{
    struct fixture *f = create(state, 1, this_executor());
    sley_future *held = submit_with(f, say, "no", (sley_call_options){.guard = refuse});
    sley_future *outside = sley_spawn(call(f, add_one, NULL));
    let_others_run();
    assert_false(sley_future_done(outside, NULL));
    assert_int_equal(sley_future_stop(held), -ECANCELED);
    assert_int_equal(join_and_release(outside), 1);
    sley_future_release(held);
}

/* ---- Cancelling ---- */

static void listed_call_is_cancelled_at_once_while_the_thread_is_blocked(void **state)
{
    struct fixture *f = create(state, 0, NULL);
    occupy(f);
    sley_future *future = submit(f, add_one, NULL);
    assert_int_equal(sley_await(sley_timeout(SLEY_MS(1), call(f, add_one, NULL))), -ETIMEDOUT);
    assert_int_equal(sley_future_stop(future), -ECANCELED);
    sley_future_release(future);
    sem_post(&f->release);
    assert_int_equal(sley_await(call(f, add_one, NULL)), 1);
}

static ssize_t nap(void *servant, void *arg)
{
    ssize_t result = sley_await(sley_sleep(SLEY_MS(2)));
    return result < 0 ? result : add_one(servant, arg);
}

static void cancel_reaches_the_awaits_of_the_running_method_alone(void **state)
{
    struct fixture *f = create(state, 0, NULL);
    sley_future *waiting = sley_spawn(call(f, wait_to_go_on, NULL));
    sley_future *next = submit(f, nap, NULL);
    run_until(f->occupied);
    assert_int_equal(sley_future_stop(waiting), -ECANCELED);
    sley_future_release(waiting);
    assert_int_equal(join_and_release(next), 1);
}

static void method_that_ignores_a_cancel_reports_its_result(void **state)
{
    struct fixture *f = create(state, 0, NULL);
    sley_future *busy = submit(f, block_thread, NULL), *next = submit(f, nap, NULL);
    run_until(f->occupied);
    sley_future_cancel(busy);
    assert_false(sley_future_done(busy, NULL));
    sem_post(&f->release);
    assert_int_equal(join_and_release(busy), 0);
    assert_int_equal(join_and_release(next), 1);
}

/* ---- Executors ---- */

static ssize_t runs_in(void *servant, void *executor)
{
    (void)servant;
    return sley_running_in(executor);
}

static void object_with_an_executor_runs_there_and_is_no_work_when_idle(void **state)
{
    sley_strand *strand;
    assert_int_equal(sley_strand_create(&strand, make_pool(state, 2)), 0);
    struct fixture *f = *state;
    sley_executor *executors[] = {this_executor(), sley_pool_executor(f->pool),
                                  sley_strand_executor(strand)};
    for (size_t i = 0; i < COUNT_OF(executors); i++) {
        size_t threads = thread_count();
        create(state, 0, executors[i]);
        assert_int_equal(sley_await(call(f, runs_in, executors[i])), true);
        assert_true(thread_count() <= threads);
        assert_true(sley_run() >= 0);
        assert_int_equal(sley_await(sley_pool_join(f->pool)), 0);
        destroy(f);
    }
    sley_strand_destroy(strand);
}

static void closing_the_executor_ends_every_call(void **state)
{
    struct fixture *f = create(state, 0, make_pool(state, 1));
    sley_future *running = submit(f, wait_to_go_on, NULL), *listed = submit(f, add_one, NULL);
    run_until(f->occupied);
    sley_pool_destroy(f->pool);
    f->pool = NULL;
    assert_int_equal(join_and_release(running), -ECANCELED);
    assert_int_equal(join_and_release(listed), -ESHUTDOWN);
    assert_int_equal(sley_await(call(f, add_one, NULL)), -ESHUTDOWN);
    assert_logged_once("executor is closed");
    assert_int_equal(f->count, 0);
}

/* ---- Destroying ---- */

static void let_go_on(void *arg) { sley_event_set(&((struct fixture *)arg)->go_on, 0); }

static void destroy_runs_what_can_run_and_resolves_the_rest(void **state)
{
    struct fixture *f = create(state, 4, NULL);
    sley_future *running = submit(f, wait_to_go_on, NULL);
    run_until(f->occupied);
    sley_future *freed = submit_with(f, add_one, NULL, (sley_call_options){.guard = after_two});
    sley_future *stuck = submit_with(f, add_one, NULL, (sley_call_options){.guard = refuse});
    sley_future *first = submit(f, add_one, NULL), *second = submit(f, add_one, NULL);
    sley_future *outside = sley_spawn(call(f, add_one, NULL));
    sley_op *late = call(f, add_one, NULL);
    assert_int_equal(sley_post(this_executor(), let_go_on, f), 0);
    destroy(f);
    assert_int_equal(f->count, 3);
    assert_true(sley_future_done(stuck, NULL));
    assert_int_equal(join_and_release(running), 0);
    assert_int_equal(join_and_release(first), 1);
    assert_int_equal(join_and_release(second), 2);
    assert_int_equal(join_and_release(freed), 3);
    assert_int_equal(join_and_release(stuck), -EPIPE);
    assert_int_equal(join_and_release(outside), -EPIPE);
    assert_int_equal(sley_await(late), -EPIPE);
}

static ssize_t leave_a_sleep_behind(void *servant, void *result)
{
    (void)servant;
    start_into(result, sley_sleep(AGES));
    return 0;
}

static void destroy_from_callback(void *f) { destroy(f); }

static void destroy_in_a_callback_waits_for_what_methods_started(void **state)
{
    struct fixture *f = create(state, 0, NULL);
    ssize_t slept;
    sley_future_release(submit(f, leave_a_sleep_behind, &slept));
    assert_int_equal(sley_post(this_executor(), destroy_from_callback, f), 0);
    assert_int_equal(sley_run(), 1);
    assert_int_equal(slept, -ECANCELED);
}

/* ---- Misuse ---- */

static ssize_t call_self(void *servant, void *arg)
{
    *(sley_future **)arg = submit(servant, add_one, NULL);
    return sley_await(sley_timeout(AGES, call(servant, add_one, NULL)));
}

static void method_may_submit_to_its_object_but_not_wait_for_it(void **state)
{
    struct fixture *f = create(state, 0, NULL);
    sley_future *later;
    assert_int_equal(sley_await(call(f, call_self, &later)), -EDEADLK);
    assert_logged_once("its own active object");
    assert_int_equal(join_and_release(later), 1);
}

static ssize_t destroy_self(void *servant, void *arg)
{
    destroy(servant);
    return add_one(servant, arg);
}

static void destroy_inside_a_method_is_logged_and_does_not_wait(void **state)
{
    sley_executor *executors[] = {NULL, this_executor()};
    for (int i = 0; i < 2; i++) {
        size_t threads = thread_count();
        struct fixture *f = create(state, 0, executors[i]);
        assert_int_equal(sley_await(call(f, destroy_self, NULL)), i + 1);
        assert_logged_once("cannot wait here");
        run_until(thread_count() <= threads);
    }
}

static void bad_arguments_are_refused(void **state)
{
    struct fixture *f = create(state, 0, NULL);
    assert_int_equal(sley_active_create(NULL, f, NULL), -EINVAL);
    assert_logged_once("needs a place");
    assert_int_equal(sley_await(call(f, NULL, NULL)), -EINVAL);
    assert_logged_once("sley_active_call needs");
    assert_int_equal(sley_active_submit(NULL, NULL, add_one, NULL, NULL), -EINVAL);
    assert_logged_once("sley_active_submit needs");
    sley_discard(call(f, add_one, NULL));
    sley_active_destroy(NULL);
}

/* ---- Stress ---- */

enum { STRESS_THREADS = 4, STRESS_CALLS = 60 };

struct attempt {
    int runs;
    bool awaits;
    ssize_t result;
    sley_op *op;
    sley_future *future;
};

struct caller {
    struct fixture *f;
    uint64_t seed;
    atomic_int *described;
};

static ssize_t count_run(void *servant, void *arg)
{
    struct fixture *f = servant;
    struct attempt *attempt = arg;
    check(!f->inside);
    f->inside = true;
    if (attempt->awaits)
        sley_await(sley_sleep(SLEY_US(20)));
    f->inside = false;
    f->count++;
    return ++attempt->runs;
}

static bool count_is_even(void *servant, void *arg)
{
    (void)arg;
    struct fixture *f = servant;
    check(!f->inside);
    return f->count % 2 == 0;
}

/* The ops are made before the object may be destroyed, and run while it is. */
static void *call_at_random(void *arg)
{
    struct caller *caller = arg;
    uint64_t *seed = &caller->seed;
    struct attempt attempts[STRESS_CALLS] = {0}, *end = attempts + STRESS_CALLS;
    for (struct attempt *at = attempts; at < end; at++) {
        sley_call_options options = {0};
        if (random_below_from(seed, 2))
            options = (sley_call_options){.priority = (int)random_below_from(seed, 3) - 1,
                                          .guard = random_below_from(seed, 4) ? 0 : count_is_even};
        at->awaits = random_below_from(seed, 4) == 0;
        if (random_below_from(seed, 5) == 0)
            at->result =
                sley_active_submit(&at->future, caller->f->active, count_run, at, &options);
        else
            at->op = sley_active_call(caller->f->active, count_run, at, &options);
    }
    count_up(caller->described);
    block_until(caller->described, STRESS_THREADS);
    for (struct attempt *at = attempts; at < end; at++) {
        sley_ns patience = SLEY_US(random_below_from(seed, 300));
        if (at->op)
            sley_start(sley_timeout(patience, sley_into(&at->result, at->op)));
        if (at->future && random_below_from(seed, 2))
            sley_future_cancel(at->future);
        if (random_below_from(seed, 4) == 0)
            sley_run();
    }
    sley_run();
    for (struct attempt *at = attempts; at < end; at++) {
        ssize_t result = at->future ? join_and_release(at->future) : at->result;
        check_equal(at->runs, result == 1);
        check(result == 1 || result == -ECANCELED || result == -EPIPE || result == -EAGAIN);
    }
    return NULL;
}

static void each_call_runs_once_or_reports_that_it_did_not(void **state)
{
    sley_executor *pool = make_pool(state, 3);
    for (int round = 0; round < 40; round++) {
        struct fixture *f = create(state, random_below(3) * 4, round % 2 ? pool : NULL);
        atomic_int described = 0;
        struct caller callers[STRESS_THREADS];
        pthread_t threads[STRESS_THREADS];
        for (int i = 0; i < STRESS_THREADS; i++) {
            callers[i] = (struct caller){f, random_next(), &described};
            threads[i] = thread_start(call_at_random, &callers[i]);
        }
        block_until(&described, STRESS_THREADS);
        block_for(SLEY_US(random_below(4000)));
        destroy(f);
        for (int i = 0; i < STRESS_THREADS; i++)
            thread_join(threads[i]);
    }
    assert_true(((struct fixture *)*state)->count > 0);
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

RUN_TESTS(TEST(future_is_not_ready_and_then_gives_the_value_or_the_error),
          TEST(submitted_calls_outlive_their_threads),
          TEST(methods_run_one_at_a_time_on_one_thread_in_each_clients_order),
          TEST(call_after_the_list_ran_dry_is_served), TEST(higher_priority_runs_first),
          TEST(random_priorities_and_cancels_keep_the_order),
          TEST(guarded_call_lets_others_pass_and_keeps_its_place),
          TEST(full_list_refuses_submits_and_suspends_calls),
          TEST(cancelling_a_held_call_admits_the_one_outside),
          TEST(listed_call_is_cancelled_at_once_while_the_thread_is_blocked),
          TEST(cancel_reaches_the_awaits_of_the_running_method_alone),
          TEST(method_that_ignores_a_cancel_reports_its_result),
          TEST(object_with_an_executor_runs_there_and_is_no_work_when_idle),
          TEST(closing_the_executor_ends_every_call),
          TEST(destroy_runs_what_can_run_and_resolves_the_rest),
          TEST(destroy_in_a_callback_waits_for_what_methods_started),
          TEST(method_may_submit_to_its_object_but_not_wait_for_it),
          TEST(destroy_inside_a_method_is_logged_and_does_not_wait),
          TEST(bad_arguments_are_refused), TEST(each_call_runs_once_or_reports_that_it_did_not))
