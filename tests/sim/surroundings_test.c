/* What a simulation has beside its sockets: signals, names and pipes. */
#include "support/streams.h"

#include <signal.h>

#define HOUR SLEY_S(3600)

static int simulate(void **state)
{
    (void)state;
    (void)sley_loop_close();
    return sley_loop_open(&(sley_loop_options){.backend = "sim", .seed = 1});
}
#define simulated_test(fn) cmocka_unit_test_setup(fn, simulate)

/* ---- Signals ---- */

static void signal_reaches_each_kind_of_wait_at_the_time_it_is_raised(void **state)
{
    (void)state;
    sley_signals *set;
    sley_pool *pool;
    ssize_t results[3];
    assert_int_equal(sley_signals_create(&set, (int[]){SIGINT, SIGTERM}, 2), 0);
    assert_int_equal(sley_pool_create(&pool, 2), 0);
    sley_future *waits = sley_spawn(
        sley_all_of(sley_into(&results[0], sley_on(sley_pool_executor(pool), sley_signal(SIGTERM))),
                    sley_into(&results[1], sley_signals_wait(set)),
                    sley_into(&results[2], sley_until_signal(sley_sleep(SLEY_FOREVER)))));
    assert_int_equal(sley_await(sley_sleep(HOUR)), 0);
    assert_false(sley_future_done(waits, NULL));
    sley_ns raised = sley_now();
    assert_int_equal(sley_sim_raise(SIGTERM), 0);
    assert_int_equal(join_and_release(waits), -EINTR);
    assert_true(sley_now() - raised < SLEY_MS(1));
    assert_true(results[0] == SIGTERM && results[1] == SIGTERM && results[2] == -EINTR);
    sley_pool_destroy(pool);
    sley_signals_destroy(set);
}

static void signal_that_nothing_catches_is_reported(void **state)
{
    (void)state;
    assert_int_equal(park_then_cancel(sley_signal(SIGTERM)), -ECANCELED);
    assert_int_equal(sley_sim_raise(SIGTERM), -ESRCH);
    assert_logged_once("nothing in the simulation catches");
    assert_int_equal(sley_sim_raise(0), -EINVAL);
    assert_int_equal(sley_sim_raise(65), -EINVAL);
    assert_int_equal(log_take("there is no signal"), 2);
    assert_int_equal(sley_loop_close(), 0);
    assert_int_equal(sley_sim_raise(SIGTERM), -ENOTSUP);
    assert_logged_once("needs a simulation");
}

static int press_control_c(const char *unused)
{
    (void)unused;
    (void)signal(SIGINT, SIG_DFL);
    check_equal(simulate(NULL), 0);
    check_equal(sley_start(sley_signal(SIGINT)), 0);
    return raise(SIGINT);
}

static void real_signal_still_ends_the_process(void **state)
{
    (void)state;
    struct child child;
    run_in_child(&child, press_control_c, NULL);
    assert_int_equal(child.signal, SIGINT);
}

static void set_can_be_destroyed_on_either_side_of_its_simulation(void **state)
{
    sley_signals *real, *simulated;
    assert_int_equal(sley_signals_create(&real, (int[]){SIGTERM}, 1), 0);
    assert_int_equal(simulate(state), 0);
    sley_signals_destroy(real);
    assert_true(signal(SIGTERM, SIG_DFL) == SIG_DFL);
    assert_int_equal(sley_signals_create(&simulated, (int[]){SIGTERM}, 1), 0);
    assert_int_equal(sley_sim_raise(SIGTERM), 0);
    assert_int_equal(sley_loop_close(), 0);
    sley_signals_destroy(simulated);
}

/* ---- Names ---- */

static void set_host(const char *name, sley_sim_host host)
{
    assert_int_equal(sley_sim_set_host(name, &host), 0);
}

/* Gives the result, and traces the addresses. */
static ssize_t resolve(const char *address)
{
    sley_addr found[4];
    char text[SLEY_ADDR_TEXT];
    ssize_t count = sley_await(sley_resolve(address, found, COUNT_OF(found)));
    for (ssize_t i = 0; i < count; i++)
        trace("%s", sley_addr_format(&found[i], text));
    return count;
}

static void host_has_the_addresses_that_were_set_last(void **state)
{
    (void)state;
    set_host("DB.test.", (sley_sim_host){.addresses = " 10.0.0.2, FD00:0::1 10.0.0.1 fd00::1\n"});
    assert_int_equal(resolve("db.TEST:5432"), 3);
    assert_trace("10.0.0.2:5432 [fd00::1]:5432 10.0.0.1:5432");
    set_host("db.test", (sley_sim_host){.addresses = "10.0.0.9"});
    assert_int_equal(resolve("db.test.:1"), 1);
    assert_trace("10.0.0.9:1");
    set_host("db.test", (sley_sim_host){.addresses = "10.0.0.9", .error = -SLEY_ENAMEAGAIN});
    assert_int_equal(resolve("db.test:1"), -SLEY_ENAMEAGAIN);
    assert_int_equal(sley_sim_set_host("db.test", NULL), 0);
    assert_int_equal(resolve("db.test:1"), -SLEY_ENONAME);
}

static void other_names_are_refused_until_a_default_is_set(void **state)
{
    assert_int_equal(resolve("a.test:1"), -ENOTSUP);
    assert_logged_once("sley_sim_set_host");
    set_host(NULL, (sley_sim_host){.addresses = "10.0.0.7"});
    assert_int_equal(resolve("a.test:1") + resolve("localhost:2"), 2);
    set_host("localhost", (sley_sim_host){.addresses = "::1"});
    assert_int_equal(resolve("localhost:3"), 1);
    assert_trace("10.0.0.7:1 127.0.0.1:2 [::1]:3");
    assert_int_equal(simulate(state), 0);
    assert_int_equal(resolve("a.test:1"), -ENOTSUP);
    assert_logged_once("sley_sim_set_host");
}

static void slow_name_holds_up_only_those_who_wait_for_it(void **state)
{
    (void)state;
    sley_addr found = {0};
    set_host("slow.test", (sley_sim_host){"10.0.0.1", .delay = HOUR, .jitter = SLEY_S(1)});
    sley_ns start = sley_now();
    assert_int_equal(sley_await(sley_timeout(SLEY_S(5), sley_resolve("slow.test:1", &found, 1))),
                     -ETIMEDOUT);
    assert_int_equal(resolve("localhost:1"), 1);
    assert_in_range(sley_now() - start, SLEY_S(5), SLEY_S(5) + SLEY_MS(1));
    assert_int_equal(resolve("slow.test:1"), 1);
    assert_in_range(sley_now() - start, HOUR, HOUR + SLEY_S(2));
    assert_int_equal(found.length, 0);
    /* The simulation ends while this one is under way. */
    assert_int_equal(sley_await(sley_timeout(SLEY_S(5), sley_resolve("slow.test:1", &found, 1))),
                     -ETIMEDOUT);
}

static void bad_host_is_refused_and_changes_nothing(void **state)
{
    (void)state;
    static const char seventeen[] = "::1 ::2 ::3 ::4 ::5 ::6 ::7 ::8 ::9 ::a ::b ::c ::d ::e ::f "
                                    "::10 ::11";
    static const struct {
        const char *name, *words;
        sley_sim_host host;
    } cases[] = {
        {"a.test:80", "a name alone", {.addresses = "10.0.0.2"}},
        {"", "a name alone", {.addresses = "10.0.0.2"}},
        {"a.test", "no ports", {.addresses = "10.0.0.2:80"}},
        {"a.test", "IP addresses", {.addresses = "10.0.0.2 b.test"}},
        {"a.test", "up to 16", {.addresses = seventeen}},
        {"a.test", "from 0 to a year", {.delay = -1}},
        {"a.test", "negative", {.error = EIO}},
        {"a.test", "reserved", {.reserved = {1}}},
    };
    set_host("a.test", (sley_sim_host){.addresses = "10.0.0.1"});
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(sley_sim_set_host(cases[i].name, &cases[i].host), -EINVAL);
        assert_logged_once(cases[i].words);
    }
    assert_int_equal(resolve("a.test:1"), 1);
    assert_trace("10.0.0.1:1");
}

/* ---- Pipes. The conformance tests run on them too. ---- */

static void pipe_is_simulated_and_breaks_when_its_reader_leaves(void **state)
{
    (void)state;
    sley_stream *reader, *writer;
    size_t descriptors = open_descriptor_count();
    assert_int_equal(sley_pipe(&reader, &writer), 0);
    assert_int_equal(open_descriptor_count(), descriptors);
    assert_true(write_until_stalled(writer) > 0);
    sley_stream_close(reader);
    assert_int_equal(sley_await(sley_flush(writer)), -EPIPE);
    sley_stream_close(writer);
}

RUN_TESTS(simulated_test(signal_reaches_each_kind_of_wait_at_the_time_it_is_raised),
          simulated_test(signal_that_nothing_catches_is_reported),
          cmocka_unit_test(real_signal_still_ends_the_process),
          cmocka_unit_test(set_can_be_destroyed_on_either_side_of_its_simulation),
          simulated_test(host_has_the_addresses_that_were_set_last),
          simulated_test(other_names_are_refused_until_a_default_is_set),
          simulated_test(slow_name_holds_up_only_those_who_wait_for_it),
          simulated_test(bad_host_is_refused_and_changes_nothing),
          simulated_test(pipe_is_simulated_and_breaks_when_its_reader_leaves))
