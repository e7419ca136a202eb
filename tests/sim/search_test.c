/* The search over seeds: how it explains a failure, checks itself, cancels and finds leaks. */
#include "aggregator_trial.h"
#include "support/harness.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SERVER "10.0.0.1:80"
#define SEARCH(test, arg, ...) search(test, arg, (sley_sim_search_options){__VA_ARGS__})

enum { SEEDS = UNDER_SANITIZER ? 30 : 200 };

static int64_t search(sley_task_fn *test, void *arg, sley_sim_search_options options)
{
    sley_loop_close();
    return sley_sim_search(test, arg, &options);
}

static void assert_shows(const struct child *child, const char *text)
{
    if (!strstr(child->output, text))
        fail_msg("\"%s\" is not in:\n%s", text, child->output);
}

/* ---- Explaining ---- */

static sley_event never;

static ssize_t wait_for_ever(void *arg)
{
    (void)arg;
    return sley_await(sley_named("the reply", sley_event_wait(&never)));
}

static ssize_t fail_beside_a_waiter(void *arg)
{
    sley_start(sley_task(wait_for_ever, arg));
    return -EPROTO;
}

static ssize_t hang_on_a_worker(void *arg)
{
    sley_pool *pool;
    check_equal(sley_pool_create(&pool, 2), 0);
    ssize_t result = sley_await(sley_on(sley_pool_executor(pool), sley_task(wait_for_ever, arg)));
    sley_pool_destroy(pool);
    return result;
}

static ssize_t leave_slow_work(void *arg)
{
    (void)arg;
    return sley_start(sley_shield(SLEY_FOREVER, sley_named("stubborn", sley_sleep(SLEY_S(99999)))));
}

static ssize_t ignore_the_cancel(void *arg)
{
    (void)arg;
    while (sley_await(sley_sleep(SLEY_S(1))) != 0) {
    }
    return 0;
}

static int search_by_name(const char *name)
{
    if (strcmp(name, "spin") == 0)
        return (int)SEARCH(ignore_the_cancel, NULL, .cancel_anywhere = true);
    sley_task_fn *test = strcmp(name, "fail") == 0   ? fail_beside_a_waiter
                         : strcmp(name, "hang") == 0 ? hang_on_a_worker
                                                     : leave_slow_work;
    return (int)SEARCH(test, NULL, .first_seed = 5);
}

static void assert_explains(const char *name, const char *how, const char *in_the_dump)
{
    struct child child;
    run_in_child(&child, search_by_name, name);
    assert_shows(&child, how);
    assert_shows(&child, in_the_dump);
    assert_int_equal(child.exit_code, 5);
}

static void failure_and_hang_come_with_a_dump(void **state)
{
    (void)state;
    assert_explains("fail", "seed 5 failed: Protocol error", "\"the reply\"");
    assert_explains("hang", "seed 5 did not end within 86400 s", "\"the reply\"");
    assert_explains("close", "seed 5 left work that does not end", "\"stubborn\"");
}

static void task_that_ignores_its_cancel_is_reported(void **state)
{
    (void)state;
    struct child child;
    run_in_child(&child, search_by_name, "spin");
    assert_shows(&child, "goes on without end; replay it with: SLEY_SEED=");
    assert_shows(&child, "the test was cancelled at this wait");
    assert_shows(&child, "[cancelled]");
    assert_int_equal(child.signal, SIGABRT);
}

/* ---- Repeats ---- */

static ssize_t count_runs(void *runs)
{
    static const char key;
    int *in_this_run = sley_sim_local(&key, sizeof *in_this_run);
    check(in_this_run == sley_sim_local(&key, sizeof *in_this_run));
    ++*(int *)runs;
    return (*in_this_run)++;
}

static void some_seeds_run_twice_with_fresh_state(void **state)
{
    int runs = 0;
    assert_null(sley_sim_local(state, 1));
    assert_int_equal(SEARCH(count_runs, &runs, .seeds = 100), 0);
    assert_int_equal(runs, 102);
    assert_int_equal(SEARCH(count_runs, &runs, .seeds = 100, .no_repeats = true), 0);
    assert_int_equal(runs, 202);
}

static ssize_t fill_a_cache(void *is_full)
{
    ssize_t result = *(bool *)is_full ? 0 : sley_await(sley_sleep(SLEY_MS(1)));
    *(bool *)is_full = true;
    return result;
}

static void state_that_outlasts_a_run_is_reported(void **state)
{
    (void)state;
    assert_int_equal(SEARCH(fill_a_cache, &(bool){false}, .first_seed = 3), 3);
    assert_logged_once("seed 3 gave two different runs");
    assert_logged_once("keeps state from run to run");
}

/* ---- Cancelling and failing anywhere ---- */

typedef enum bug { NO_BUG, LOSES_STREAM, LOSES_FUTURE, LOSES_OP } bug;

/* What a planted bug loses is kept here, so that the test can free it afterwards. */
struct planted {
    bug bug;
    bool on_pool;
    sley_stream *stream;
    sley_future *future;
    sley_op *op;
};

static ssize_t echo(sley_stream *s, void *arg)
{
    (void)arg;
    return sley_await(sley_copy(s, s));
}

static ssize_t ask(sley_stream *s)
{
    char reply[4];
    return sley_await(
        sley_sequence(sley_write(s, "ping", 4), sley_read_exact(s, reply, sizeof reply)));
}

/* Only the pause, one wait among many, has a faulty way out. */
static ssize_t client(void *arg)
{
    struct planted *p = arg;
    sley_stream *s;
    ssize_t result = sley_await(sley_connect(&s, SERVER, NULL));
    if (result < 0)
        return result;
    for (int i = 0; i < 10 && result >= 0; i++)
        result = ask(s);
    sley_future *timer = sley_spawn(sley_sleep(SLEY_S(1)));
    sley_op *next = sley_sleep(SLEY_S(1));
    bool cut_short = result >= 0 && (result = sley_await(sley_sleep(SLEY_MS(5)))) < 0;
    bug shown = cut_short ? p->bug : NO_BUG;
    (void)sley_future_stop(timer);
    shown == LOSES_OP ? (void)(p->op = next) : sley_discard(next);
    shown == LOSES_FUTURE ? (void)(p->future = timer) : sley_future_release(timer);
    shown == LOSES_STREAM ? (void)(p->stream = s) : sley_stream_close(s);
    return result < 0 ? result : 0;
}

static ssize_t client_and_server(void *arg)
{
    struct planted *p = arg;
    sley_listener *listener = NULL;
    sley_pool *pool = NULL;
    ssize_t result = sley_listen(&listener, SERVER, NULL);
    if (result == 0 && p->on_pool)
        result = sley_pool_create(&pool, 2);
    if (result == 0) {
        sley_op *asking = sley_task(client, p);
        result = -ECANCELED;
        sley_await(sley_any_of(
            sley_serve(listener, echo, NULL, NULL),
            sley_into(&result, pool ? sley_on(sley_pool_executor(pool), asking) : asking)));
    }
    sley_pool_destroy(pool);
    sley_listener_close(listener);
    return result;
}

static void assert_found_once(struct planted p, sley_sim_search_options options, int64_t *seed,
                              const char *leak)
{
    int64_t found = search(client_and_server, &p, options);
    assert_in_range(found, 1, 1000);
    assert_true(*seed == 0 || found == *seed);
    *seed = found;
    char line[100];
    (void)snprintf(line, sizeof line, "all that it made; replay it with: SLEY_SEED=%d ",
                   (int)found);
    assert_logged_once(line);
    assert_logged_once(options.fail_anywhere ? "allocation was made to fail" : "was cancelled at");
    assert_logged_once(leak);
    assert_int_equal(log_take("never "), 0);
    log_take("");
    assert_true(p.stream || p.future || p.op);
    sley_stream_close(p.stream);
    sley_future_release(p.future);
    sley_discard(p.op);
}

static void assert_found_and_replayed(struct planted p, sley_sim_search_options options,
                                      const char *leak)
{
    int64_t seed = 0;
    char text[24];
    assert_found_once(p, options, &seed, leak);
    (void)snprintf(text, sizeof text, "%d", (int)seed);
    setenv("SLEY_SEED", text, 1);
    assert_found_once(p, options, &seed, leak);
    unsetenv("SLEY_SEED");
}

static void resource_lost_at_a_cancel_is_found_and_replays(void **state)
{
    (void)state;
    sley_sim_search_options cancel = {.cancel_anywhere = true};
    assert_int_equal(SEARCH(client_and_server, &(struct planted){.bug = LOSES_STREAM}, .seeds = 20),
                     0);
    for (int on_pool = 0; on_pool < 2; on_pool++) {
        assert_found_and_replayed((struct planted){.bug = LOSES_STREAM, .on_pool = on_pool}, cancel,
                                  "never closed: 1 x stream");
        assert_found_and_replayed((struct planted){.bug = LOSES_FUTURE, .on_pool = on_pool}, cancel,
                                  "never released: 1 x future");
        assert_found_and_replayed((struct planted){.bug = LOSES_OP, .on_pool = on_pool}, cancel,
                                  "never run or discarded: 1 x op (sleep)");
    }
}

static void resource_lost_at_a_failed_allocation_is_found_and_replays(void **state)
{
    (void)state;
    assert_found_and_replayed((struct planted){.bug = LOSES_STREAM, .on_pool = true},
                              (sley_sim_search_options){.fail_anywhere = true},
                              "never closed: 1 x stream");
}

static void sound_programs_pass_however_they_are_disturbed(void **state)
{
    (void)state;
    sley_sim_search_options all = {.seeds = SEEDS, .cancel_anywhere = true, .fail_anywhere = true};
    assert_int_equal(search(client_and_server, &(struct planted){0}, all), 0);
    assert_int_equal(search(client_and_server, &(struct planted){.on_pool = true}, all), 0);
    all.seeds = SEEDS / 5;
    all.fail_anywhere = false;
    assert_int_equal(search(aggregator_trial, &(struct trial_counts){0}, all), 0);
    log_take("memory"); /* sley_serve() logs a shortage. */
}

enum { STEPS = 5 };

/* Notes the step at which it learns of the cancel, and whether that step's sleep had ended. */
static ssize_t note_the_cancel(void *seen)
{
    for (int step = 0; step < STEPS; step++) {
        ssize_t result = sley_await(sley_sleep(SLEY_S(1)));
        if (sley_cancelled()) {
            *(unsigned *)seen |= 1U << (2 * step + (result == 0));
            return -ECANCELED;
        }
    }
    return 0;
}

static void cancel_comes_at_both_ends_of_every_wait(void **state)
{
    (void)state;
    unsigned seen = 0;
    assert_int_equal(SEARCH(note_the_cancel, &seen, .seeds = 20, .cancel_anywhere = true), 0);
    assert_int_equal(seen, (1U << 2 * STEPS) - 1);
}

static ssize_t break_a_rule_if_cancelled(void *arg)
{
    (void)arg;
    (void)sley_await(sley_sleep(SLEY_S(1)));
    return sley_cancelled() ? 42 : 0;
}

static void positive_result_fails_a_disturbed_run(void **state)
{
    (void)state;
    assert_int_equal(SEARCH(break_a_rule_if_cancelled, NULL, .cancel_anywhere = true), 1);
    assert_logged_once("seed 1 failed with 42");
    assert_logged_once("was cancelled at");
    log_take("");
}

RUN_TESTS(cmocka_unit_test(failure_and_hang_come_with_a_dump),
          cmocka_unit_test(task_that_ignores_its_cancel_is_reported),
          cmocka_unit_test(some_seeds_run_twice_with_fresh_state),
          cmocka_unit_test(state_that_outlasts_a_run_is_reported),
          cmocka_unit_test(resource_lost_at_a_cancel_is_found_and_replays),
          cmocka_unit_test(resource_lost_at_a_failed_allocation_is_found_and_replays),
          cmocka_unit_test(sound_programs_pass_however_they_are_disturbed),
          cmocka_unit_test(cancel_comes_at_both_ends_of_every_wait),
          cmocka_unit_test(positive_result_fails_a_disturbed_run))
