/* The options that apply to a socket before it is bound or connected. */
#include "support/net.h"

#include <netinet/in.h>
#include <stdio.h>
#include <string.h>

static const char *with_port_of(char out[SLEY_ADDR_TEXT], const char *host, const char *address)
{
    (void)snprintf(out, SLEY_ADDR_TEXT, "%s%s", host, strrchr(address, ':'));
    return out;
}

static void assert_reaches(const struct server *server, const char *host)
{
    char address[SLEY_ADDR_TEXT];
    sley_stream *client, *accepted;
    assert_int_equal(
        sley_await(sley_connect(&client, with_port_of(address, host, server->address), NULL)), 0);
    assert_int_equal(sley_await(sley_accept(server->listener, &accepted)), 0);
    sley_stream_close(client);
    sley_stream_close(accepted);
}

static void ipv6_only_listener_stands_beside_an_ipv4_one(void **state)
{
    struct server *four = *state;
    if (!has_ipv6())
        skip_because("there is no IPv6");
    char address[SLEY_ADDR_TEXT];
    sley_listener *both;
    assert_int_equal(sley_listen(&both, with_port_of(address, "[::]", four->address), NULL),
                     -EADDRINUSE);
    struct server six = server_open(address, &(sley_socket_options){.ipv6_only = true});
    assert_reaches(four, "127.0.0.1");
    assert_reaches(&six, "[::1]");
    server_close(&six);
}

static void ipv6_only_datagram_socket_stands_beside_an_ipv4_one(void **state)
{
    (void)state;
    if (!has_ipv6())
        skip_because("there is no IPv6");
    sley_socket_options options = {.ipv6_only = true};
    sley_udp *four, *six;
    sley_addr bound;
    char text[SLEY_ADDR_TEXT], address[SLEY_ADDR_TEXT];
    assert_int_equal(sley_udp_open(&four, LOOPBACK4, &options), 0);
    assert_int_equal(sley_udp_addr(four, &bound), 0);
    with_port_of(address, "[::]", sley_addr_format(&bound, text));
    assert_int_equal(sley_udp_open(&six, address, NULL), -EADDRINUSE);
    assert_int_equal(sley_udp_open(&six, address, &options), 0);
    sley_udp_close(four);
    sley_udp_close(six);
}

enum { BUFFER_SIZE = 20000 }; /* Linux reports twice the size that was set. */

static int set_buffer_before_the_bind(int fd, const sley_addr *addr, void *calls)
{
    sley_addr local = {.length = sizeof local.storage};
    /* Windows has no address for a socket that is not bound. */
    check_equal(getsockname(fd, (struct sockaddr *)&local.storage, &local.length) == 0, HAS_POSIX);
    check_equal(((struct sockaddr_in *)&local.storage)->sin_port, 0);
    check_equal(addr->storage.ss_family, AF_INET);
    ++*(int *)calls;
    return setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){BUFFER_SIZE}, sizeof(int)) < 0 ? -errno : 0;
}

static void assert_has_the_buffer(int fd)
{
    int size;
    assert_int_equal(getsockopt(fd, SOL_SOCKET, SO_RCVBUF, &size, &(socklen_t){sizeof size}), 0);
    assert_int_equal(size, HAS_POSIX ? 2 * BUFFER_SIZE : BUFFER_SIZE);
}

static void setup_runs_before_the_bind_or_connect_and_has_the_last_word(void **state)
{
    (void)state;
    needs_the_real_world("socket options");
    int calls = 0;
    sley_socket_options options = {.setup = set_buffer_before_the_bind, .setup_arg = &calls};
    struct server server = server_open(LOOPBACK4, &options);
    sley_stream *client;
    sley_udp *u;
    assert_int_equal(sley_await(sley_connect(&client, server.address, &options)), 0);
    assert_int_equal(sley_udp_open(&u, LOOPBACK4, &options), 0);
    assert_int_equal(calls, 3);
    assert_has_the_buffer(sley_listener_fd(server.listener));
    assert_has_the_buffer(sley_stream_fd(client));
    assert_has_the_buffer(sley_udp_fd(u));
    sley_udp_close(u);
    sley_stream_close(client);
    server_close(&server);
}

static int refuse(int fd, const sley_addr *addr, void *arg)
{
    (void)fd, (void)addr, (void)arg;
    return -EPERM;
}

static void failed_setup_fails_the_call_and_leaves_nothing_open(void **state)
{
    struct server *server = *state;
    sley_socket_options options = {.setup = refuse};
    char name[SLEY_ADDR_TEXT];
    sley_listener *l;
    sley_stream *s;
    sley_udp *u;
    assert_int_equal(sley_listen(&l, LOOPBACK4, &options), -EPERM);
    assert_int_equal(sley_udp_open(&u, LOOPBACK4, &options), -EPERM);
    assert_int_equal(sley_await(sley_connect(&s, server->address, &options)), -EPERM);
    with_port_of(name, "localhost", server->address);
    assert_int_equal(sley_await(sley_connect(&s, name, &options)), -EPERM);
    assert_true(!l && !s && !u);
}

RUN_TESTS(server_test(ipv6_only_listener_stands_beside_an_ipv4_one),
          cmocka_unit_test(ipv6_only_datagram_socket_stands_beside_an_ipv4_one),
          cmocka_unit_test(setup_runs_before_the_bind_or_connect_and_has_the_last_word),
          server_test(failed_setup_fails_the_call_and_leaves_nothing_open))
