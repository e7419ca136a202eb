/* Listening and accepting: no client is lost, and no port is held for too long. */
#include "support/net.h"
#include "support/streams.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

/* Expects `stream` to be the other end of `client`, and closes both. */
static void assert_connected_to(sley_stream *stream, int client)
{
    sley_addr expected;
    sley_addr addr;
    raw_local_addr(client, &expected);
    assert_int_equal(sley_stream_peer_addr(stream, &addr), 0);
    assert_true(sley_addr_equal(&addr, &expected));
    connection_close(&(struct connection){stream, client});
}

static void assert_accepts(struct server *server, int client)
{
    sley_stream *stream;
    assert_int_equal(sley_await(sley_timeout(SLACK, sley_accept(server->listener, &stream))), 0);
    assert_connected_to(stream, client);
}

/* ---- Ports ---- */

static void taken_port_is_refused(void **state)
{
    struct server *server = *state;
    sley_listener *second = server->listener;
    assert_int_equal(sley_listen(&second, server->address, NULL), -EADDRINUSE);
    assert_null(second);
    assert_int_equal(
        sley_listen(&second, server->address, &(sley_socket_options){.reuse_port = true}),
        HAS_POSIX ? -EADDRINUSE : -ENOTSUP);
    assert_int_equal(log_take("reuse_port"), !HAS_POSIX);
    assert_accepts(server, raw_connect(server->address));
}

static void listeners_that_reuse_a_port_share_its_clients(void **state)
{
    (void)state;
    const sley_socket_options options = {.reuse_port = true};
    struct server first = server_open(LOOPBACK4, &options);
    struct server second = server_open(first.address, &options);
    size_t accepted[2] = {0};
    for (int i = 0; i < 64; i++) {
        int client = raw_connect(first.address);
        sley_stream *streams[2];
        ssize_t winner = sley_await(sley_any_of(sley_accept(first.listener, &streams[0]),
                                                sley_accept(second.listener, &streams[1])));
        assert_in_range(winner, 0, 1);
        assert_connected_to(streams[winner], client);
        accepted[winner]++;
    }
    assert_true(accepted[0] > 0 && accepted[1] > 0);
    server_close(&first);
    server_close(&second);
}

static void backlog_option_reaches_the_kernel(void **state)
{
    (void)state;
    skip_if_emulated("gives only the first word of TCP_INFO");
    struct server server = server_open(LOOPBACK4, &(sley_socket_options){.backlog = 7});
    struct tcp_info info;
    socklen_t size = sizeof info;
    assert_int_equal(
        getsockopt(sley_listener_fd(server.listener), IPPROTO_TCP, TCP_INFO, &info, &size), 0);
    assert_int_equal(info.tcpi_sacked, 7); /* For a listener, this field is the backlog. */
    server_close(&server);

    assert_int_equal(
        sley_listen(&server.listener, LOOPBACK4, &(sley_socket_options){.backlog = -1}), -EINVAL);
    assert_logged_once("backlog");
}

static void port_is_free_again_while_old_connections_fade(void **state)
{
    struct server *server = *state;
    int client = raw_connect(server->address);
    sley_stream *stream;
    assert_int_equal(sley_await(sley_accept(server->listener, &stream)), 0);
    sley_stream_close(stream);
    assert_int_equal(raw_end(client), 0);
    close(client);
    server_close(server);
    *server = server_open(server->address, NULL);
}

static void new_listener_on_the_same_port_and_descriptor_gets_the_new_clients(void **state)
{
    struct server *server = *state;
    for (int round = 0; round < 100; round++) {
        sley_stream *stream;
        sley_future *old_accept = sley_spawn(sley_accept(server->listener, &stream));
        if (round % 2)
            let_others_run();
        /* The loop gets no turn between these two. */
        server_close(server);
        *server = server_open(server->address, NULL);
        assert_non_null(server->listener);

        int client = raw_connect(server->address);
        assert_int_equal(join_and_release(old_accept), -EBADF);
        assert_null(stream);
        assert_accepts(server, client);
    }
}

static void close_turns_away_the_clients_that_were_queued(void **state)
{
    struct server *server = *state;
    sley_stream *stream;
    sley_future *accepting = sley_spawn(sley_accept(server->listener, &stream));
    let_others_run();
    int clients[] = {raw_connect(server->address), raw_connect(server->address)};
    server_close(server);
    assert_int_equal(join_and_release(accepting), -EBADF);
    for (size_t i = 0; i < COUNT_OF(clients); i++) {
        run_until(raw_ready(clients[i], POLLIN));
        ssize_t end = raw_end(clients[i]);
        assert_true(end == 0 || end == -ECONNRESET);
        close(clients[i]);
    }
}

/* ---- Accepting ---- */

static void clients_stay_in_the_backlog_until_an_accept_waits(void **state)
{
    struct server *server = *state;
    sley_stream *first;
    sley_future *accepting = sley_spawn(sley_accept(server->listener, &first));
    let_others_run();
    int clients[8];
    for (size_t i = 0; i < COUNT_OF(clients); i++)
        clients[i] = raw_connect(server->address);
    size_t descriptors = open_descriptor_count();
    assert_int_equal(join_and_release(accepting), 0);
    assert_loop_idles();
    assert_int_equal(open_descriptor_count(), descriptors + 1);

    assert_connected_to(first, clients[0]);
    for (size_t i = 1; i < COUNT_OF(clients); i++)
        assert_accepts(server, clients[i]);
}

static void waiting_accepts_are_served_oldest_first(void **state)
{
    struct server *server = *state;
    sley_stream *streams[4];
    sley_future *accepts[4];
    int clients[4];
    for (size_t i = 0; i < 4; i++)
        accepts[i] = sley_spawn(sley_accept(server->listener, &streams[i]));
    let_others_run();
    for (size_t i = 0; i < 4; i++)
        clients[i] = raw_connect(server->address);
    for (size_t i = 0; i < 4; i++) {
        assert_int_equal(join_and_release(accepts[i]), 0);
        assert_connected_to(streams[i], clients[i]);
    }
}

static void accept_cancelled_as_a_client_connects_loses_nobody(void **state)
{
    struct server *server = *state;
    for (int round = 0; round < FEWER_IF_SLOW(10000); round++) {
        sley_stream *stream;
        sley_future *accepting = sley_spawn(sley_accept(server->listener, &stream));
        if (random_below(2))
            sley_poll();
        bool cancel_first = random_below(4) == 0;
        if (cancel_first)
            sley_future_cancel(accepting);
        int client = raw_connect(server->address);
        if (random_below(3) == 0)
            sley_poll();
        sley_future_cancel(accepting);
        ssize_t result = join_and_release(accepting);
        if (result == 0) {
            assert_connected_to(stream, client);
        } else {
            assert_int_equal(result, -ECANCELED);
            assert_null(stream);
            assert_accepts(server, client);
        }
    }
}

static void only_the_winning_accept_takes_a_client(void **state)
{
    struct server other = server_open(LOOPBACK4, NULL);
    struct server *servers[] = {*state, &other};
    for (int round = 0; round < 20; round++) {
        sley_stream *streams[2];
        sley_future *racing = sley_spawn(
            sley_any_of(sley_accept(servers[0]->listener, &streams[0]),
                        sley_timeout(AGES, sley_accept(servers[1]->listener, &streams[1]))));
        if (round % 2)
            let_others_run();
        int clients[] = {raw_connect(servers[0]->address), raw_connect(servers[1]->address)};
        ssize_t winner = join_and_release(racing);
        assert_in_range(winner, 0, 1);
        assert_null(streams[!winner]);
        assert_connected_to(streams[winner], clients[winner]);
        assert_accepts(servers[!winner], clients[!winner]);
    }
    server_close(&other);
}

static void only_one_of_two_racing_accepts_on_a_listener_takes_a_client(void **state)
{
    struct server *server = *state;
    sley_stream *streams[2];
    sley_future *racing = sley_spawn(sley_any_of(sley_accept(server->listener, &streams[0]),
                                                 sley_accept(server->listener, &streams[1])));
    int clients[] = {raw_connect(server->address), raw_connect(server->address)};
    assert_int_equal(join_and_release(racing), 0);
    assert_null(streams[1]);
    assert_connected_to(streams[0], clients[0]);
    assert_accepts(server, clients[1]);
}

static void client_that_reset_in_the_backlog_still_has_its_address(void **state)
{
    struct server *server = *state;
    sley_addr expected;
    sley_addr addr;
    int client = raw_connect(server->address);
    raw_local_addr(client, &expected);
    raw_reset(client);

    sley_stream *stream;
    assert_int_equal(sley_await(sley_accept(server->listener, &stream)), 0);
    assert_int_equal(sley_stream_peer_addr(stream, &addr), 0);
    assert_true(sley_addr_equal(&addr, &expected));
    assert_int_equal(read_end(stream), -ECONNRESET);
    sley_stream_close(stream);
}

static void accept_reports_that_descriptors_have_run_out_and_keeps_the_client(void **state)
{
    struct server *server = *state;
    struct connection open = connection_open();
    int client = raw_connect(server->address);
    descriptors_use_up();
    sley_stream *stream;
    assert_int_equal(sley_await(sley_accept(server->listener, &stream)), -EMFILE);
    assert_null(stream);
    assert_loop_idles();
    raw_send(open.peer, "still served");
    assert_true(receives(open.stream, "still served"));

    descriptors_restore();
    assert_accepts(server, client);
    connection_close(&open);
}

RUN_TESTS(server_test(taken_port_is_refused),
          cmocka_unit_test(listeners_that_reuse_a_port_share_its_clients),
          cmocka_unit_test(backlog_option_reaches_the_kernel),
          server_test(port_is_free_again_while_old_connections_fade),
          server_test(new_listener_on_the_same_port_and_descriptor_gets_the_new_clients),
          server_test(close_turns_away_the_clients_that_were_queued),
          server_test(clients_stay_in_the_backlog_until_an_accept_waits),
          server_test(waiting_accepts_are_served_oldest_first),
          server_test(accept_cancelled_as_a_client_connects_loses_nobody),
          server_test(only_the_winning_accept_takes_a_client),
          server_test(only_one_of_two_racing_accepts_on_a_listener_takes_a_client),
          server_test(client_that_reset_in_the_backlog_still_has_its_address),
          server_test(accept_reports_that_descriptors_have_run_out_and_keeps_the_client))
