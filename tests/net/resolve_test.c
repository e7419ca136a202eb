/* Looking up names, and connecting to them. */
#include "support/harness/parts.h"
#include "support/names.h"
#include "support/net.h"
#include "support/streams.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define HOSTS                                                            \
    "127.0.0.1 localhost\n"                                              \
    "127.0.0.1 twice.test\n127.0.0.1 twice.test\n"                       \
    "127.0.0.2 three.test\n127.0.0.3 three.test\n127.0.0.4 three.test\n" \
    "::1 both.test\n127.0.0.1 both.test\n"                               \
    "127.0.0.2 mixed.test\n127.0.0.3 mixed.test\n127.0.0.4 mixed.test\n::1 mixed.test\n"

/* Defines a test whose body runs among private names, and so uses check() only. */
#define PRIVATE_TEST(name)                      \
    static void name##_body(void);              \
    static void name(void **state)              \
    {                                           \
        (void)state;                            \
        assert_among_names(name##_body, HOSTS); \
    }                                           \
    static void name##_body(void)

#define ATTEMPT_DELAY SLEY_MS(250)
enum { THREADS = 16 };

static bool is(const sley_addr *addr, const char *expected)
{
    char text[SLEY_ADDR_TEXT];
    return strcmp(sley_addr_format(addr, text), expected) == 0;
}

static bool resolves_to(const char *address, const char *expected)
{
    sley_addr found[4];
    return check_equal(sley_await(sley_resolve(address, found, 4)), 1) && is(found, expected);
}

static ssize_t resolve(const char *address)
{
    sley_addr found;
    return sley_await(sley_resolve(address, &found, 1));
}

/* ---- Text ---- */

static void literals_are_answered_at_once_without_a_thread(void **state)
{
    (void)state;
    const char *literals[] = {"127.0.0.1:80", "[::1]:80", "[fe80::1%lo]:80", "unix:/run/a"};
    size_t threads = thread_count();
    for (size_t i = 0; i < COUNT_OF(literals); i++) {
        sley_addr found;
        sley_future *future = sley_spawn(sley_resolve(literals[i], &found, 1));
        assert_true(sley_future_done(future, NULL));
        assert_int_equal(join_and_release(future), 1);
        assert_true(is(&found, literals[i]));
    }
    assert_true(thread_count() <= threads);
}

static void localhost_and_services_are_known_to_the_system(void **state)
{
    (void)state;
    needs_the_real_world("resolver");
    sley_addr found[4];
    assert_true(sley_await(sley_resolve_family("localhost:http", AF_INET, found, 4)) >= 1);
    assert_true(is(found, "127.0.0.1:80"));
    assert_true(resolves_to("127.0.0.9:http", "127.0.0.9:80"));
}

PRIVATE_TEST(names_resolve_as_people_type_them)
{
    check(resolves_to("localhost:80", "127.0.0.1:80"));
    check(resolves_to("LOCALHOST:65535", "127.0.0.1:65535"));
    check(resolves_to(" localhost:0\n", "127.0.0.1:0"));
    check(resolves_to("localhost:http", "127.0.0.1:80"));
    check(resolves_to("localhost:ntp", "127.0.0.1:123"));
    check(resolves_to("127.0.0.9:http", "127.0.0.9:80"));
    check(resolves_to("[fe80::1%lo]:http", "[fe80::1%lo]:80"));
    check(resolves_to(":http", "[::]:80"));
    check(resolves_to("twice.test:1", "127.0.0.1:1"));
}

PRIVATE_TEST(bad_text_is_refused_with_its_cause_and_asks_no_server)
{
    static const char *const cases[][2] = {
        {"localhost", "no port"},
        {"localhost:", "no port"},
        {"localhost:70000", "0 to 65535"},
        {"localhost:-1", "0 to 65535"},
        {"localhost:+80", "0 to 65535"},
        {"a.test:nonesuch", "/etc/services"},
        {"::1:80", "brackets"},
        {"[localhost]:80", "not an IPv6"},
        {"local host:80", "space"},
        {"localhost :80", "space"},
        {"tcp://localhost:80", "URL"},
        {"localhost:80/a", "a path"},
        {"me@localhost:80", "a user"},
        {"1.2.3:http", "four numbers"},
        {"", "empty"},
        {NULL, "NULL"},
    };
    log_capture();
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        sley_stream *stream;
        check_equal(resolve(cases[i][0]), -EINVAL);
        check_equal(sley_await(sley_connect(&stream, cases[i][0], NULL)), -EINVAL);
        check_equal(log_take(cases[i][1]), 2);
    }
    check_equal(sley_await(sley_resolve("localhost:80", &(sley_addr){0}, 0)), -EINVAL);
    check_equal(log_take("needs room"), 1);
    if (!sley_sim_seed())
        check_equal(name_server_names_asked(), 0);
}

PRIVATE_TEST(no_more_addresses_are_stored_than_there_is_room_for)
{
    sley_addr found[4] = {0};
    check_equal(sley_await(sley_resolve("three.test:7", found, 2)), 2);
    check_equal(found[2].length, 0);
    check_equal(sley_await(sley_resolve("three.test:7", found, 4)), 3);
    check_equal(found[3].length, 0);
}

/* ---- The name server ---- */

static void check_fails_with(int error, const char *words)
{
    sley_stream *stream;
    check_equal(resolve("a.test:80"), -error);
    check_equal(sley_await(sley_connect(&stream, "a.test:80", NULL)), -error);
    check(stream == NULL);
    check(strstr(sley_strerror(-error), words) != NULL);
}

PRIVATE_TEST(unknown_name_is_no_such_name)
{
    name_server_answer(VERDICT_NO_SUCH_NAME);
    check_fails_with(SLEY_ENONAME, "No such name");
}

PRIVATE_TEST(failing_server_means_try_again)
{
    append_to_settings("/etc/resolv.conf",
                       "options timeout:1\n"); /* musl waits for a better answer. */
    name_server_answer(VERDICT_FAILURE);
    check_fails_with(SLEY_ENAMEAGAIN, "try again");
}

PRIVATE_TEST(lack_of_descriptors_is_not_taken_for_no_such_name)
{
    check_equal(resolve("localhost:80"), 1);
    descriptors_use_up();
    check_equal(resolve("localhost:80"), -EMFILE);
    descriptors_restore();
}

/* A sanitizer starts a thread of its own along with the program's first. */
static void *do_nothing(void *arg) { return arg; }

static size_t threads_at_rest(void)
{
    thread_join(thread_start(do_nothing, NULL));
    return thread_count();
}

static void wait_for_threads(size_t count)
{
    while (thread_count() > count)
        block_for(SLEY_MS(10));
}

PRIVATE_TEST(cancel_returns_at_once_and_the_late_answer_touches_nothing)
{
    size_t threads = threads_at_rest();
    sley_addr *freed = malloc(sizeof *freed), kept = {0};
    sley_future *lookups = sley_spawn(
        sley_all_of(sley_resolve("a.test:1", freed, 1), sley_resolve("b.test:1", &kept, 1)));
    name_server_wait_for(2);
    sley_future_cancel(lookups);
    check(sley_future_done(lookups, NULL));
    check_equal(join_and_release(lookups), -ECANCELED);
    free(freed);
    check(resolves_to("localhost:80", "127.0.0.1:80"));

    name_server_answer(VERDICT_LOOPBACK);
    wait_for_threads(threads + 1);
    check_equal(sley_poll(), 0);
    check_equal(kept.length, 0);
}

PRIVATE_TEST(one_dead_name_takes_one_thread_however_often_it_is_asked_for)
{
    size_t threads = threads_at_rest();
    for (int i = 0; i < 4 * THREADS; i++) {
        sley_addr found;
        char address[32];
        (void)snprintf(address, sizeof address, "dead.test:%d", i);
        sley_future *lookup = sley_spawn(sley_resolve(address, &found, 1));
        name_server_wait_for(1);
        check_equal(sley_await(sley_sleep(SLEY_US(200))), 0);
        check_equal(sley_future_stop(lookup), -ECANCELED);
        sley_future_release(lookup);
    }
    check_equal(thread_count(), threads + 1);
    check(resolves_to("localhost:80", "127.0.0.1:80"));

    sley_addr first, second;
    sley_future *both = sley_spawn(sley_all_of(sley_resolve("dead.test:1", &first, 1),
                                               sley_resolve("dead.test:2", &second, 1)));
    name_server_answer(VERDICT_LOOPBACK);
    check_equal(join_and_release(both), 0);
    check(is(&first, "127.0.0.1:1") && is(&second, "127.0.0.1:2"));
}

static sley_future *spawn_flood(int round)
{
    static sley_addr found;
    static sley_op *ops[2000];
    for (size_t i = 0; i < COUNT_OF(ops); i++) {
        char address[48];
        (void)snprintf(address, sizeof address, "n%d-%zu.test:80", round, i);
        ops[i] = sley_resolve(address, &found, 1);
    }
    return sley_spawn(sley_all_of_n(ops, COUNT_OF(ops)));
}

PRIVATE_TEST(flood_of_dead_names_takes_sixteen_threads_and_leaves_no_backlog)
{
    size_t threads = threads_at_rest(), memory = 0;
    for (int round = 0; round < 20; round++) {
        sley_future *flood = spawn_flood(round);
        name_server_wait_for(THREADS);
        check_equal(sley_future_stop(flood), -ECANCELED);
        sley_future_release(flood);
        memory = round == 1 ? resident_bytes() : memory;
    }
    check_equal(thread_count(), threads + THREADS);
    check_equal(name_server_names_asked(), THREADS);
    check(UNDER_SANITIZER || resident_bytes() < memory + (4 << 20));
    check(resolves_to("127.0.0.1:80", "127.0.0.1:80"));
    name_server_answer(VERDICT_LOOPBACK);
    check(resolves_to("alive.test:80", "127.0.0.1:80"));
}

PRIVATE_TEST(closing_the_loop_cancels_lookups_and_leaves_nothing)
{
    size_t threads = threads_at_rest(), descriptors = open_descriptor_count();
    sley_addr found;
    sley_stream *stream;
    ssize_t results[3];
    start_into(&results[0], sley_resolve("a.test:80", &found, 1));
    start_into(&results[1], sley_connect(&stream, "b.test:80", NULL));
    start_into(&results[2], sley_sleep(AGES));
    name_server_wait_for(2);
    check_equal(sley_loop_close(), 0);
    for (size_t i = 0; i < COUNT_OF(results); i++)
        check_equal(results[i], -ECANCELED);
    name_server_answer(VERDICT_NO_SUCH_NAME);
    wait_for_threads(threads + 1);
    check_equal(open_descriptor_count(), descriptors);
}

PRIVATE_TEST(silent_server_does_not_delay_exit)
{
    static sley_addr found;
    check_equal(sley_start(sley_resolve("a.test:80", &found, 1)), 0);
    name_server_wait_for(1);
    watchdog_set(5);
}

static void *resolve_and_cancel_at_random(void *seed)
{
    for (int i = 0; i < 300; i++) {
        sley_addr found = {0};
        sley_ns patience = (sley_ns)random_below_from(seed, SLEY_US(300));
        const char *address = random_below_from(seed, 2) ? "localhost:5" : "twice.test:5";
        ssize_t result = sley_await(sley_timeout(patience, sley_resolve(address, &found, 1)));
        check(result == 1 ? is(&found, "127.0.0.1:5") : result == -ETIMEDOUT && !found.length);
    }
    return NULL;
}

PRIVATE_TEST(threads_that_share_queries_and_cancel_at_random_get_all_or_nothing)
{
    pthread_t threads[4];
    uint64_t seeds[COUNT_OF(threads)];
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        seeds[i] = random_next();
        threads[i] = thread_start(resolve_and_cancel_at_random, &seeds[i]);
    }
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        thread_join(threads[i]);
}

/* ---- Connecting ---- */

struct peers {
    ssize_t count;
    char text[4][SLEY_ADDR_TEXT];
};

static struct peers peers_of(const char *address)
{
    sley_addr found[4];
    struct peers peers = {.count = sley_await(sley_resolve(address, found, 4))};
    for (ssize_t i = 0; i < peers.count; i++)
        sley_addr_format(&found[i], peers.text[i]);
    return peers;
}

static void fall_silent(const char *address)
{
    struct port port = listening_port(address);
    (void)raw_connect(address);
    raw_wait(port.fd, POLLIN);
    check_equal(listen(port.fd, 0), 0);
}

/* Gives how long it took. */
static sley_ns check_connects(const char *address, const char *local, const char *peer)
{
    check(sley_loop_backend(sley_this_loop()) != NULL);
    size_t descriptors = open_descriptor_count();
    sley_ns start = steady_now();
    sley_stream *stream;
    sley_socket_options options = {.local_address = local};
    check_equal(sley_await(sley_connect(&stream, address, &options)), 0);
    sley_ns took = steady_now() - start;
    sley_addr addr = {0};
    check_equal(sley_stream_peer_addr(stream, &addr), 0);
    check(is(&addr, peer));
    check_equal(open_descriptor_count(), descriptors + 1);
    sley_stream_close(stream);
    check(sley_run() >= 0);
    return took;
}

PRIVATE_TEST(first_address_that_answers_is_the_only_one_tried)
{
    struct peers peers = peers_of("three.test:80");
    (void)listening_port(peers.text[0]);
    struct port second = listening_port(peers.text[1]);
    check_connects("three.test:80", NULL, peers.text[0]);
    check(!raw_ready(second.fd, POLLIN));
}

PRIVATE_TEST(refusals_move_on_without_the_delay)
{
    struct peers peers = peers_of("three.test:80");
    (void)listening_port(peers.text[2]);
    bool quick = false;
    for (int tries = 0; tries < 10 && !quick; tries++)
        quick = check_connects("three.test:80", NULL, peers.text[2]) < ATTEMPT_DELAY;
    check(quick);
    sley_stream *stream;
    check_equal(sley_await(sley_connect(&stream, "three.test:81", NULL)), -ECONNREFUSED);
    check(stream == NULL);
}

PRIVATE_TEST(silent_addresses_get_a_head_start_each_and_leave_nothing)
{
    struct peers peers = peers_of("three.test:80");
    fall_silent(peers.text[0]);
    fall_silent(peers.text[1]);
    (void)listening_port(peers.text[2]);
    sley_ns took = check_connects("three.test:80", NULL, peers.text[2]);
    check(took >= 2 * ATTEMPT_DELAY && took < 2 * ATTEMPT_DELAY + SLACK);
}

PRIVATE_TEST(families_take_turns)
{
    if (!has_ipv6() || !(ON_GLIBC || sley_sim_seed()))
        exit(EXIT_SKIPPED);
    append_to_settings("/etc/gai.conf", "precedence ::ffff:0:0/96 100\n");
    struct peers peers = peers_of("mixed.test:80");
    check(strcmp(peers.text[3], "[::1]:80") == 0);
    for (size_t i = 1; i < 4; i++)
        (void)listening_port(peers.text[i]);
    check_connects("mixed.test:80", NULL, "[::1]:80");
}

PRIVATE_TEST(cancelled_race_leaves_nothing_and_tries_no_more)
{
    struct peers peers = peers_of("three.test:80");
    for (size_t i = 0; i < 3; i++)
        fall_silent(peers.text[i]);
    check(sley_loop_backend(sley_this_loop()) != NULL);
    size_t descriptors = open_descriptor_count();
    sley_stream *stream;
    sley_future *race = sley_spawn(sley_connect(&stream, "three.test:80", NULL));
    check_equal(sley_await(sley_sleep(ATTEMPT_DELAY + SLEY_MS(50))), 0);
    check(open_descriptor_count() > descriptors);
    check_equal(sley_future_stop(race), -ECANCELED);
    sley_future_release(race);
    check(stream == NULL);
    check_equal(sley_await(sley_sleep(ATTEMPT_DELAY)), 0);
    check_equal(open_descriptor_count(), descriptors);
    sley_discard(sley_connect(&stream, "three.test:80", NULL));
}

PRIVATE_TEST(only_the_winner_among_connects_to_names_gives_a_stream)
{
    (void)listening_port("0.0.0.0:80");
    check(sley_loop_backend(sley_this_loop()) != NULL);
    size_t descriptors = open_descriptor_count();
    for (int round = 0; round < 50; round++) {
        sley_stream *s[3];
        ssize_t winner = sley_await(sley_any_of(
            sley_connect(&s[0], "both.test:80", NULL), sley_connect(&s[1], "both.test:80", NULL),
            sley_timeout(AGES, sley_connect(&s[2], "three.test:80", NULL))));
        for (ssize_t i = 0; i < 3; i++) {
            check_equal(s[i] != NULL, i == winner);
            sley_stream_close(s[i]);
        }
    }
    run_until(open_descriptor_count() <= descriptors);
}

static ssize_t connect_from(const char *local, const char *address, const char *seen)
{
    sley_stream *stream;
    sley_socket_options options = {.local_address = local};
    ssize_t result = sley_await(sley_connect(&stream, address, &options));
    sley_addr addr;
    char text[SLEY_ADDR_TEXT];
    if (result == 0 && check_equal(sley_stream_local_addr(stream, &addr), 0))
        check(strncmp(sley_addr_format(&addr, text), seen, strlen(seen)) == 0);
    sley_stream_close(stream);
    return result;
}

PRIVATE_TEST(connection_leaves_from_the_local_address)
{
    (void)listening_port(has_ipv6() ? ":80" : "0.0.0.0:80");
    log_capture();
    check_equal(connect_from("127.0.0.7:0", "127.0.0.1:80", "127.0.0.7:"), 0);
    check_equal(connect_from(":4000", "127.0.0.1:80", "127.0.0.1:4000"), 0);
    check_equal(connect_from("127.0.0.8:4001", "both.test:80", "127.0.0.8:4001"), 0);
    check_equal(connect_from(":80", "localhost:80", ""), -EADDRINUSE);
    if (!sley_sim_seed()) /* A simulation has every address. */
        check_equal(connect_from("192.0.2.1:0", "localhost:80", ""), -EADDRNOTAVAIL);
    check_equal(connect_from("[::1]:0", "localhost:80", ""), -EAFNOSUPPORT);
    check_equal(connect_from("127.0.0.1:0", "[::1]:80", ""), -EAFNOSUPPORT);
    check_equal(log_take("family of the local address"), 2);
    check_equal(connect_from("127.0.0.1", "localhost:80", ""), -EINVAL);
    check_equal(log_take("no port"), 1);
}

PRIVATE_TEST(attempts_can_share_a_fixed_local_port)
{
    struct peers peers = peers_of("three.test:80");
    fall_silent(peers.text[0]);
    (void)listening_port(peers.text[1]);
    check_connects("three.test:80", ":4000", peers.text[1]);
}

PRIVATE_TEST(race_of_addresses_does_not_delay_exit)
{
    static sley_stream *stream;
    struct peers peers = peers_of("three.test:80");
    for (size_t i = 0; i < 3; i++)
        fall_silent(peers.text[i]);
    check(sley_loop_backend(sley_this_loop()) != NULL);
    size_t descriptors = open_descriptor_count();
    check_equal(sley_start(sley_connect(&stream, "three.test:80", NULL)), 0);
    check_equal(sley_await(sley_sleep(ATTEMPT_DELAY / 2)), 0);
    run_until(open_descriptor_count() > descriptors);
    watchdog_set(5);
}

RUN_TESTS(cmocka_unit_test(literals_are_answered_at_once_without_a_thread),
          cmocka_unit_test(localhost_and_services_are_known_to_the_system),
          cmocka_unit_test(names_resolve_as_people_type_them),
          cmocka_unit_test(bad_text_is_refused_with_its_cause_and_asks_no_server),
          cmocka_unit_test(no_more_addresses_are_stored_than_there_is_room_for),
          cmocka_unit_test(unknown_name_is_no_such_name),
          cmocka_unit_test(failing_server_means_try_again),
          cmocka_unit_test(lack_of_descriptors_is_not_taken_for_no_such_name),
          cmocka_unit_test(cancel_returns_at_once_and_the_late_answer_touches_nothing),
          cmocka_unit_test(one_dead_name_takes_one_thread_however_often_it_is_asked_for),
          cmocka_unit_test(flood_of_dead_names_takes_sixteen_threads_and_leaves_no_backlog),
          cmocka_unit_test(closing_the_loop_cancels_lookups_and_leaves_nothing),
          cmocka_unit_test(silent_server_does_not_delay_exit),
          cmocka_unit_test(threads_that_share_queries_and_cancel_at_random_get_all_or_nothing),
          cmocka_unit_test(first_address_that_answers_is_the_only_one_tried),
          cmocka_unit_test(refusals_move_on_without_the_delay),
          cmocka_unit_test(silent_addresses_get_a_head_start_each_and_leave_nothing),
          cmocka_unit_test(families_take_turns),
          cmocka_unit_test(cancelled_race_leaves_nothing_and_tries_no_more),
          cmocka_unit_test(only_the_winner_among_connects_to_names_gives_a_stream),
          cmocka_unit_test(connection_leaves_from_the_local_address),
          cmocka_unit_test(attempts_can_share_a_fixed_local_port),
          cmocka_unit_test(race_of_addresses_does_not_delay_exit))
