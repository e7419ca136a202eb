/* Making TCP connections: addresses, refusals and cancelling. */
#include "support/names.h"
#include "support/net.h"
#include "support/streams.h"

#include <errno.h>
#include <linux/ipv6.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* What an out-pointer holds before the call that must clear it. */
static max_align_t untouched;
#define UNTOUCHED ((void *)&untouched)

static void assert_connects_on(const char *local)
{
    struct port port = listening_port(local);
    sley_stream *stream;
    assert_int_equal(sley_await(sley_connect(&stream, port.address, NULL)), 0);
    struct connection c = {stream, raw_accept(port.fd)};
    close(port.fd);

    sley_addr addr;
    char text[SLEY_ADDR_TEXT];
    assert_int_equal(sley_stream_peer_addr(stream, &addr), 0);
    assert_string_equal(sley_addr_format(&addr, text), port.address);
    sley_addr seen_by_peer = {.length = sizeof seen_by_peer.storage};
    assert_int_equal(
        getpeername(c.peer, (struct sockaddr *)&seen_by_peer.storage, &seen_by_peer.length), 0);
    assert_int_equal(sley_stream_local_addr(stream, &addr), 0);
    assert_true(sley_addr_equal(&addr, &seen_by_peer));

    send_text(stream, "ping");
    assert_true(raw_receives(c.peer, "ping"));
    raw_send(c.peer, "pong");
    assert_true(receives(stream, "pong"));
    connection_close(&c);
}

static void connects_over_ipv4(void **state)
{
    (void)state;
    assert_connects_on(LOOPBACK4);
}

static void connects_over_ipv6(void **state)
{
    (void)state;
    if (!has_ipv6())
        skip_because("there is no IPv6");
    assert_connects_on(LOOPBACK6);
}

static void connect_copies_its_address_and_does_nothing_until_it_is_run(void **state)
{
    (void)state;
    struct port port = listening_port(LOOPBACK4);
    sley_stream *stream;
    sley_op *connect = sley_connect(&stream, port.address, NULL);
    memset(port.address, 0, sizeof port.address);
    let_input_arrive();
    assert_false(raw_ready(port.fd, POLLIN));
    assert_int_equal(sley_await(connect), 0);
    sley_stream_close(stream);
    close(port.fd);
}

static void closed_port_refuses_at_once_beside_a_long_sleep(void **state)
{
    (void)state;
    struct port port = closed_port(LOOPBACK4);
    sley_stream *stream = UNTOUCHED;
    ssize_t result;
    sley_ns start = steady_now();
    assert_int_equal(
        sley_await(sley_any_of(sley_into(&result, sley_connect(&stream, port.address, NULL)),
                               sley_sleep(AGES))),
        0);
    assert_prompt(start);
    assert_int_equal(result, -ECONNREFUSED);
    assert_null(stream);
    close(port.fd);
}

static ssize_t knock_and_give_up_at_random(void *address)
{
    for (int attempt = 0; attempt < FEWER_IF_SLOW(100); attempt++) {
        sley_stream *stream = UNTOUCHED;
        ssize_t result;
        sley_op *patience =
            random_below(2) ? sley_yield() : sley_sleep((sley_ns)random_below(SLEY_US(200)));
        sley_await(sley_any_of(sley_into(&result, sley_connect(&stream, address, NULL)), patience));
        check(result == -ECONNREFUSED || result == -ECANCELED);
        check(stream == NULL);
    }
    return 0;
}

static void cancelled_connects_to_a_closed_port_never_look_like_success(void **state)
{
    (void)state;
    struct port port = closed_port(LOOPBACK4);
    sley_op *tasks[32];
    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        tasks[i] = sley_task(knock_and_give_up_at_random, port.address);
    assert_int_equal(sley_await(sley_all_of_n(tasks, COUNT_OF(tasks))), 0);
    close(port.fd);
}

static void connect_that_gets_no_answer_times_out_and_keeps_no_descriptor(void **state)
{
    (void)state;
    int filler;
    struct port port = silent_port(&filler);
    sley_stream *stream = UNTOUCHED;
    assert_int_equal(park_then_cancel(sley_connect(&stream, port.address, NULL)), -ECANCELED);
    assert_null(stream);

    size_t descriptors = open_descriptor_count();
    sley_ns start = steady_now();
    assert_int_equal(
        sley_await(sley_timeout(SLEY_MS(20), sley_connect(&stream, port.address, NULL))),
        -ETIMEDOUT);
    assert_elapsed(start, SLEY_MS(20));
    run_until(open_descriptor_count() <= descriptors);
    close(filler);
    close(port.fd);
}

static void only_the_winning_connect_gives_a_stream(void **state)
{
    (void)state;
    struct port port = listening_port(LOOPBACK4);
    for (int round = 0; round < 20; round++) {
        sley_stream *streams[] = {UNTOUCHED, UNTOUCHED};
        ssize_t winner = sley_await(sley_any_of(sley_connect(&streams[0], port.address, NULL),
                                                sley_connect(&streams[1], port.address, NULL)));
        assert_in_range(winner, 0, 1);
        assert_null(streams[!winner]);
        send_text(streams[winner], "won");
        sley_stream_close(streams[winner]);
    }
    close(port.fd);
}

static void ops_on_what_a_failed_open_left_behind_fail(void **state)
{
    (void)state;
    char buf[1];
    sley_stream *stream = UNTOUCHED;
    assert_int_equal(sley_await(sley_accept(NULL, &stream)), -EBADF);
    assert_null(stream);
    assert_int_equal(sley_await(sley_serve(NULL, echo_until_end, NULL, NULL)), -EBADF);
    assert_int_equal(sley_await(sley_read(NULL, buf, sizeof buf)), -EBADF);
    assert_int_equal(sley_await(write_text(NULL, "x")), -EBADF);
    assert_int_equal(sley_try_write(NULL, "x", 1), -EBADF);
    assert_int_equal(sley_await(sley_flush(NULL)), -EBADF);
    sley_stream_close(NULL);
    sley_listener_close(NULL);
}

static void connect_reports_that_descriptors_have_run_out(void **state)
{
    struct server *server = *state;
    sley_stream *first;
    sley_stream *second = UNTOUCHED;
    assert_int_equal(sley_await(sley_connect(&first, server->address, NULL)), 0);
    descriptors_use_up();
    assert_int_equal(sley_await(sley_connect(&second, server->address, NULL)), -EMFILE);
    assert_null(second);
    descriptors_restore();
    assert_int_equal(sley_await(sley_connect(&second, server->address, NULL)), 0);
    sley_stream_close(first);
    sley_stream_close(second);
}

static void assert_bad_address(const char *address, const char *cause)
{
    sley_stream *stream = UNTOUCHED;
    assert_int_equal(sley_await(sley_connect(&stream, address, NULL)), -EINVAL);
    assert_null(stream);
    assert_logged_once(cause);

    sley_listener *listener = UNTOUCHED;
    assert_int_equal(sley_listen(&listener, address, NULL), -EINVAL);
    assert_null(listener);
    assert_logged_once(cause);
}

static void bad_address_is_refused_with_its_cause(void **state)
{
    (void)state;
    assert_bad_address(NULL, "NULL");
    assert_bad_address("", "empty");
    assert_bad_address("127.0.0.1", "no port");
    assert_bad_address("[::1]:", "no port");

    /* A lax parser would read each of these as the test's own port. */
    static const struct {
        const char *host;
        long long added;
        const char *tail;
        const char *cause;
    } cases[] = {
        {"127.0.0.1", 65536, "", "65535"},       {"127.0.0.1", 1LL << 32, "", "65535"},
        {"127.0.0.1", -65536, "", "port"},       {"127.0.0.1", 0, "!", "port"},
        {"::ffff:127.0.0.1", 0, "", "brackets"}, {"[::ffff:127.0.0.1", 0, "", "]"},
        {"tcp://127.0.0.1", 0, "", "scheme"},
    };
    struct port port = listening_port(LOOPBACK4);
    long number = strtol(strrchr(port.address, ':') + 1, NULL, 10);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char address[SLEY_ADDR_TEXT];
        (void)snprintf(address, sizeof address, "%s:%lld%s", cases[i].host, number + cases[i].added,
                       cases[i].tail);
        assert_bad_address(address, cases[i].cause);
    }
    assert_false(raw_ready(port.fd, POLLIN));
    close(port.fd);
}

/* ---- Wildcard peers, in a network of the test's own ---- */

static void check_reaches(const char *local, const char *address, const char *from,
                          const char *peer)
{
    sley_listener *listener;
    sley_stream *stream;
    sley_addr addr = {0};
    char text[SLEY_ADDR_TEXT];
    check_equal(sley_listen(&listener, local, NULL), 0);
    sley_socket_options options = {.local_address = from};
    check_equal(sley_await(sley_connect(&stream, address, &options)), 0);
    check_equal(sley_stream_peer_addr(stream, &addr), 0);
    check(strcmp(sley_addr_format(&addr, text), peer) == 0);
    sley_stream_close(stream);
    sley_listener_close(listener);
}

static void reach_this_machine(void)
{
    check_reaches(":7000", ":7000", NULL, "[::1]:7000");
    check_reaches(":7001", ":7001", LOOPBACK4, "127.0.0.1:7001");
    check_reaches("127.0.0.1:7002", ":7002", NULL, "127.0.0.1:7002");
    check_reaches(":7003", "0.0.0.0:7003", NULL, "127.0.0.1:7003");

    int fd = socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct in6_ifreq loopback = {in6addr_loopback, 128, (int)if_nametoindex("lo")};
    check_equal(ioctl(fd, SIOCDIFADDR, &loopback), 0);
    close(fd);
    check_reaches(":7004", "[::]:7004", NULL, "127.0.0.1:7004");
    check_reaches(":80", ":http", NULL, "127.0.0.1:80");
}

static void wildcard_peer_is_this_machine_with_or_without_an_ipv6_loopback(void **state)
{
    (void)state;
    if (!has_ipv6())
        skip_because("there is no IPv6");
    assert_in_private_names(reach_this_machine, "");
}

/* The setting belongs to this network namespace. */
static void allow_only_ports(const char *range)
{
    FILE *setting = fopen("/proc/sys/net/ipv4/ip_local_port_range", "we");
    if (!setting || fputs(range, setting) < 0 || fclose(setting) != 0)
        exit(EXIT_SKIPPED);
}

static void connect_from_the_port_that_is_asked_for(void)
{
    const char *addresses[] = {"127.0.0.1:50000", "0.0.0.0:50000", ":50000"};
    allow_only_ports("50000 50000");
    for (size_t i = 0; i < COUNT_OF(addresses); i++) {
        sley_stream *stream;
        check_equal(sley_await(sley_connect(&stream, addresses[i], NULL)), -ECONNREFUSED);
    }
    allow_only_ports("50000 50001");
    for (size_t i = 0; i < 10 * COUNT_OF(addresses); i++) {
        sley_udp *u;
        sley_addr addr;
        char text[SLEY_ADDR_TEXT];
        check_equal(sley_addr_parse(&addr, addresses[i % COUNT_OF(addresses)]), 0);
        check(sley_udp_open_to(&u, &addr) == 0 && sley_udp_addr(u, &addr) == 0);
        check(strcmp(sley_addr_format(&addr, text), "127.0.0.1:50001") == 0);
        sley_udp_close(u);
    }
}

static void no_socket_connects_to_itself(void **state)
{
    (void)state;
    assert_in_private_names(connect_from_the_port_that_is_asked_for, "");
}

RUN_TESTS(cmocka_unit_test(connects_over_ipv4), cmocka_unit_test(connects_over_ipv6),
          cmocka_unit_test(connect_copies_its_address_and_does_nothing_until_it_is_run),
          cmocka_unit_test(closed_port_refuses_at_once_beside_a_long_sleep),
          cmocka_unit_test(cancelled_connects_to_a_closed_port_never_look_like_success),
          cmocka_unit_test(connect_that_gets_no_answer_times_out_and_keeps_no_descriptor),
          cmocka_unit_test(only_the_winning_connect_gives_a_stream),
          cmocka_unit_test(ops_on_what_a_failed_open_left_behind_fail),
          server_test(connect_reports_that_descriptors_have_run_out),
          cmocka_unit_test(wildcard_peer_is_this_machine_with_or_without_an_ipv6_loopback),
          cmocka_unit_test(no_socket_connects_to_itself),
          cmocka_unit_test(bad_address_is_refused_with_its_cause))
