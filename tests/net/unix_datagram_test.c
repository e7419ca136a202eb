/* Unix datagram sockets: names, files, pairs, and destinations that are full. */
#include "support/net.h"
#include "support/streams.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct fixture {
    sley_udp *sender, *slow, *quick;
    sley_addr slow_addr, quick_addr;
    char folder[32], address[64];
    const char *path;
} f;

static sley_udp *open_at(const char *local, sley_addr *bound)
{
    sley_udp *u;
    assert_int_equal(sley_udp_open(&u, local, NULL), 0);
    assert_int_equal(sley_udp_addr(u, bound), 0);
    return u;
}

static int set_up(void **state)
{
    (void)state;
    f = (struct fixture){.folder = "/tmp/sley-test-XXXXXX"};
    assert_non_null(mkdtemp(f.folder));
    (void)snprintf(f.address, sizeof f.address, "unix:%s/socket", f.folder);
    f.path = f.address + strlen("unix:");
    f.sender = open_at("unix:", &(sley_addr){0});
    f.slow = open_at(f.address, &f.slow_addr);
    f.quick = open_at("unix:", &f.quick_addr);
    return 0;
}

static void close_socket(sley_udp **u)
{
    sley_udp_close(*u);
    *u = NULL;
}

static int tear_down(void **state)
{
    (void)state;
    close_socket(&f.sender);
    close_socket(&f.slow);
    close_socket(&f.quick);
    return rmdir(f.folder);
}

static sley_op *send_number(sley_udp *u, size_t number, const sley_addr *to)
{
    return sley_udp_send(u, pattern_at(number), 8, to);
}

static sley_addr assert_number(sley_udp *u, size_t number)
{
    char buf[9];
    sley_addr from;
    assert_int_equal(sley_await(sley_udp_recv(u, buf, sizeof buf, &from)), 8);
    assert_true(pattern_matches(buf, 8, number));
    return from;
}

/* Sends numbers from 0 on until one would wait, and gives that one. */
static size_t fill(const sley_addr *to)
{
    size_t number = 0;
    while (sley_await(sley_any_of(send_number(f.sender, number, to), sley_sleep(0))) == 0)
        number++;
    return number;
}

static void replies_reach_paths_and_abstract_names(void **state)
{
    (void)state;
    assert_int_equal(sley_await(send_number(f.sender, 1, &f.slow_addr)), 8);
    sley_addr from = assert_number(f.slow, 1);
    assert_int_equal(sley_await(send_number(f.slow, 2, &from)), 8);
    from = assert_number(f.sender, 2);
    assert_true(sley_addr_equal(&from, &f.slow_addr));
}

static void pair_carries_empty_and_large_datagrams(void **state)
{
    (void)state;
    static char buf[KIB(200)];
    sley_udp *a, *b;
    sley_addr from;
    assert_int_equal(sley_udp_pair(&a, &b), 0);
    assert_int_equal(sley_await(sley_udp_send(a, NULL, 0, NULL)), 0);
    assert_int_equal(sley_await(sley_udp_send(a, pattern_at(0), sizeof buf, NULL)), sizeof buf);
    assert_int_equal(sley_await(sley_udp_send(a, pattern_at(0), MIB(16), NULL)), -EMSGSIZE);
    assert_int_equal(sley_await(sley_udp_recv(b, buf, sizeof buf, NULL)), 0);
    assert_int_equal(sley_await(sley_udp_recv(b, buf, sizeof buf, &from)), sizeof buf);
    assert_true(pattern_matches(buf, sizeof buf, 0));
    assert_int_equal(sley_await(send_number(b, 1, &from)), 8);
    assert_number(a, 1);
    sley_udp_close(a);
    assert_int_equal(sley_await(send_number(b, 1, NULL)), -ECONNREFUSED);
    sley_udp_close(b);
}

static void assert_full_peer_holds_up_only_its_own(const sley_addr *to)
{
    size_t count = fill(to);
    sley_future *first = sley_spawn(send_number(f.sender, count, to));
    sley_future *second = sley_spawn(send_number(f.sender, count + 1, &f.slow_addr));
    sley_future *flush = sley_spawn(sley_udp_flush(f.sender));
    assert_int_equal(park_then_cancel(send_number(f.sender, 0, to)), -ECANCELED);
    assert_int_equal(sley_await(send_number(f.sender, 7, &f.quick_addr)), 8);
    assert_number(f.quick, 7);
    assert_loop_idles();
    assert_false(sley_future_done(first, NULL) || sley_future_done(flush, NULL));
    for (size_t i = 0; i < count + 2; i++)
        assert_number(f.slow, i);
    assert_int_equal(join_and_release(first), 8);
    assert_int_equal(join_and_release(second), 8);
    assert_int_equal(join_and_release(flush), 0);
    assert_int_equal(park_then_cancel(sley_udp_recv(f.slow, NULL, 0, NULL)), -ECANCELED);
}

static void full_peer_holds_up_only_its_own_sends(void **state)
{
    (void)state;
    assert_full_peer_holds_up_only_its_own(&f.slow_addr);
}

static void full_connected_peer_holds_up_only_its_own_sends(void **state)
{
    (void)state;
    assert_int_equal(sley_udp_connect(f.sender, &f.slow_addr), 0);
    assert_full_peer_holds_up_only_its_own(NULL);
}

static void full_peer_is_waited_for_with_no_descriptor_to_spare(void **state)
{
    (void)state;
    descriptors_use_up();
    assert_full_peer_holds_up_only_its_own(&f.slow_addr);
    descriptors_restore();
}

static void waiting_send_learns_that_its_peer_has_gone(void **state)
{
    (void)state;
    sley_future *send = sley_spawn(send_number(f.sender, fill(&f.quick_addr), &f.quick_addr));
    close_socket(&f.quick);
    assert_int_equal(join_and_release(send), -ECONNREFUSED);
}

static void close_ends_waiting_sends_and_flushes(void **state)
{
    (void)state;
    sley_future *send = sley_spawn(send_number(f.sender, fill(&f.slow_addr), &f.slow_addr));
    sley_future *flush = sley_spawn(sley_udp_flush(f.sender));
    close_socket(&f.sender);
    assert_int_equal(join_and_release(send), -EBADF);
    assert_int_equal(join_and_release(flush), -EBADF);
}

static void bad_destinations_fail_their_own_send(void **state)
{
    (void)state;
    sley_addr ip;
    assert_int_equal(sley_addr_parse(&ip, "127.0.0.1:9"), 0);
    assert_int_equal(sley_await(send_number(f.sender, 0, &ip)), -EAFNOSUPPORT);
    assert_logged_once("another family");
    assert_int_equal(sley_await(send_number(f.sender, 0, NULL)), -EDESTADDRREQ);
    close_socket(&f.slow);
    assert_int_equal(sley_await(send_number(f.sender, 0, &f.slow_addr)), -ENOENT);
}

static void only_a_stale_file_is_replaced(void **state)
{
    (void)state;
    sley_udp *u;
    assert_int_equal(sley_udp_open(&u, f.address, NULL), -EADDRINUSE);
    assert_int_equal(sley_await(send_number(f.sender, 1, &f.slow_addr)), 8);
    assert_number(f.slow, 1);
    close_socket(&f.slow);

    int fd = socket(AF_UNIX, SOCK_DGRAM, 0);
    assert_int_equal(bind(fd, (struct sockaddr *)&f.slow_addr.storage, f.slow_addr.length), 0);
    close(fd);
    f.slow = open_at(f.address, &f.slow_addr);

    assert_int_equal(unlink(f.path), 0);
    close(open(f.path, O_CREAT | O_WRONLY, 0600));
    close_socket(&f.slow);
    assert_int_equal(sley_udp_open(&u, f.address, NULL), -EADDRINUSE);
    assert_logged_once("no socket");
    assert_int_equal(unlink(f.path), 0);
}

#define unix_test(fn) cmocka_unit_test_setup_teardown(fn, set_up, tear_down)

RUN_TESTS(unix_test(replies_reach_paths_and_abstract_names),
          unix_test(pair_carries_empty_and_large_datagrams),
          unix_test(full_peer_holds_up_only_its_own_sends),
          unix_test(full_connected_peer_holds_up_only_its_own_sends),
          unix_test(full_peer_is_waited_for_with_no_descriptor_to_spare),
          unix_test(waiting_send_learns_that_its_peer_has_gone),
          unix_test(close_ends_waiting_sends_and_flushes),
          unix_test(bad_destinations_fail_their_own_send), unix_test(only_a_stale_file_is_replaced))
