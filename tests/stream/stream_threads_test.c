/* Streams and listeners belong to one loop at a time. */
#include "support/net.h"
#include "support/streams.h"

#include <errno.h>
#include <unistd.h>

static void on_another_thread(void *(*fn)(void *arg), void *arg)
{
    thread_join(thread_start(fn, arg));
}

static void *answer_and_close(void *arg)
{
    struct connection *c = arg;
    check(receives(c->stream, "question"));
    send_text(c->stream, "answer");
    close_stream(&c->stream);
    return NULL;
}

static void assert_another_thread_answers(struct connection *c)
{
    on_another_thread(answer_and_close, c);
    assert_true(raw_receives(c->peer, "answer"));
    assert_int_equal(raw_end(c->peer), 0);
}

/* ---- Born unbound ---- */

static void accepted_stream_may_go_to_another_thread(void **state)
{
    struct connection *c = *state;
    raw_send(c->peer, "question");
    let_input_arrive();
    assert_another_thread_answers(c);
}

static void connected_stream_may_go_to_another_thread(void **state)
{
    (void)state;
    struct port port = listening_port(LOOPBACK4);
    struct connection c;
    assert_int_equal(sley_await(sley_connect(&c.stream, port.address, NULL)), 0);
    c.peer = raw_accept(port.fd);
    raw_send(c.peer, "question");
    assert_another_thread_answers(&c);
    connection_close(&c);
    close(port.fd);
}

static void *accept_and_answer(void *listener)
{
    struct connection c;
    if (check_equal(sley_await(sley_accept(listener, &c.stream)), 0))
        answer_and_close(&c);
    return NULL;
}

static void listener_may_go_to_another_thread(void **state)
{
    struct server *server = *state;
    int client = raw_connect(server->address);
    raw_send(client, "question");
    on_another_thread(accept_and_answer, server->listener);
    assert_true(raw_receives(client, "answer"));
    close(client);
}

/* ---- The wrong thread ---- */

static void check_wrong_thread(ssize_t result)
{
    check_equal(result, -EXDEV);
    check_equal(log_take("thread"), 1);
}

static void *misuse_stream(void *stream)
{
    char buf[8];
    const void *data;
    struct iovec part = {buf, 1};
    check_wrong_thread(sley_await(sley_read(stream, buf, sizeof buf)));
    check_wrong_thread(sley_await(sley_read_exact(stream, buf, 1)));
    check_wrong_thread(sley_await(read_line(stream, buf, sizeof buf)));
    check_wrong_thread(sley_await(sley_peek(stream, &data, 1)));
    check_wrong_thread(sley_await(write_text(stream, "stray")));
    check_wrong_thread(sley_await(sley_writev(stream, &part, 1)));
    check_wrong_thread(sley_try_write(stream, "stray", 5));
    check_wrong_thread(sley_await(sley_flush(stream)));
    check_wrong_thread(sley_await(sley_stream_shutdown(stream)));
    check_wrong_thread(sley_await(sley_stream_unbind(stream)));
    return NULL;
}

static void bound_stream_refuses_other_threads_and_stays_whole(void **state)
{
    struct connection *c = *state;
    raw_send(c->peer, "first second\n");
    assert_true(receives(c->stream, "first "));
    on_another_thread(misuse_stream, c->stream);
    assert_true(receives(c->stream, "second\n"));
    send_text(c->stream, "mine");
    assert_true(raw_receives(c->peer, "mine"));
}

static void *misuse_listener(void *listener)
{
    sley_stream *stream;
    check_wrong_thread(sley_await(sley_accept(listener, &stream)));
    check(stream == NULL);
    check_wrong_thread(sley_await(sley_serve(listener, echo_until_end, NULL, NULL)));
    return NULL;
}

static void bound_listener_refuses_other_threads_and_keeps_its_clients(void **state)
{
    struct server *server = *state;
    struct connection c;
    assert_int_equal(park_then_cancel(sley_accept(server->listener, &c.stream)), -ECANCELED);
    c.peer = raw_connect(server->address);
    on_another_thread(misuse_listener, server->listener);
    assert_int_equal(sley_await(sley_accept(server->listener, &c.stream)), 0);
    connection_close(&c);
}

/* ---- Closing from elsewhere ---- */

static void *close_this_stream(void *stream)
{
    sley_stream_close(stream);
    return NULL;
}

static void close_from_another_thread_fails_waits_and_sends_the_rest(void **state)
{
    struct connection *c = *state;
    size_t written = write_until_stalled(c->stream);
    char byte;
    sley_future *reading = sley_spawn(sley_read(c->stream, &byte, 1));
    pthread_t closer = thread_start(close_this_stream, c->stream);
    c->stream = NULL;
    assert_int_equal(join_and_release(reading), -EBADF);
    thread_join(closer);
    struct drain drain;
    drain_start(&drain, c->peer);
    check(sley_run() >= 0);
    assert_drained(&drain, written, 0);
}

static void *replace_listener(void *arg)
{
    struct server *server = arg;
    server_close(server);
    *server = server_open(server->address, NULL);
    return NULL;
}

static void close_from_another_thread_frees_the_port_at_once(void **state)
{
    struct server *server = *state;
    sley_stream *stream;
    sley_future *accepting = sley_spawn(sley_accept(server->listener, &stream));
    let_others_run();
    on_another_thread(replace_listener, server);
    assert_int_equal(join_and_release(accepting), -EBADF);
}

static void *greet(void *stream)
{
    check(receives(stream, "hi"));
    send_text(stream, "hello");
    return NULL;
}

static void stream_may_be_closed_after_its_thread_has_ended(void **state)
{
    struct connection *c = *state;
    raw_send(c->peer, "hi");
    on_another_thread(greet, c->stream);
    close_stream(&c->stream);
    assert_true(raw_receives(c->peer, "hello"));
    assert_int_equal(raw_end(c->peer), 0);
}

/* ---- Unbinding ---- */

static void unbinding_is_refused_while_a_read_waits(void **state)
{
    struct connection *c = *state;
    char byte;
    sley_future *reading = sley_spawn(sley_read(c->stream, &byte, 1));
    assert_int_equal(sley_await(sley_stream_unbind(c->stream)), -EBUSY);
    raw_send(c->peer, "x");
    assert_int_equal(join_and_release(reading), 1);
}

static void closing_a_loop_unbinds_its_streams(void **state)
{
    struct connection *c = *state;
    raw_send(c->peer, "a question");
    assert_true(receives(c->stream, "a "));
    assert_int_equal(sley_loop_close(), 0);
    assert_another_thread_answers(c);
}

static void unbound_stream_takes_its_input_along_and_loses_no_output(void **state)
{
    struct connection *c = *state;
    raw_send(c->peer, "a ques");
    assert_true(receives(c->stream, "a "));
    assert_int_equal(sley_try_write(c->stream, "an ", 3), 3);
    assert_int_equal(sley_await(sley_stream_unbind(c->stream)), 0);
    raw_send(c->peer, "tion");
    let_input_arrive();
    on_another_thread(answer_and_close, c);
    assert_true(raw_receives(c->peer, "an answer"));
}

enum { HOPS = 40, BYTES_PER_HOP = 50001 };

struct relay {
    struct connection *connection;
    size_t offset;
};

static void *send_for_every_hop(void *arg)
{
    const struct connection *c = arg;
    size_t size = (size_t)HOPS * BYTES_PER_HOP;
    check_equal(raw_send_pattern(c->peer, 0, size), size);
    return NULL;
}

static void *read_a_share_and_unbind(void *arg)
{
    struct relay *relay = arg;
    sley_stream *stream = relay->connection->stream;
    char buf[BYTES_PER_HOP];
    check_equal(sley_await(sley_read_exact(stream, buf, sizeof buf)), sizeof buf);
    check(pattern_matches(buf, sizeof buf, relay->offset));
    relay->offset += sizeof buf;
    check_equal(sley_await(sley_stream_unbind(stream)), 0);
    return NULL;
}

static void stream_moves_between_threads_while_input_pours_in(void **state)
{
    struct relay relay = {*state, 0};
    pthread_t sender = thread_start(send_for_every_hop, relay.connection);
    for (int hop = 0; hop < HOPS; hop += 2) {
        read_a_share_and_unbind(&relay);
        on_another_thread(read_a_share_and_unbind, &relay);
    }
    thread_join(sender);
}

static void close_from_another_thread_reaches_the_peer_while_the_loop_stands_still(void **state)
{
    struct connection *c = *state;
    send_text(c->stream, "bound");
    on_another_thread(close_this_stream, c->stream);
    c->stream = NULL;
    assert_true(raw_receives(c->peer, "bound"));
    assert_int_equal(raw_end(c->peer), 0);
}

static void unbinding_that_waits_for_output_gives_way_to_a_read_or_a_close(void **state)
{
    struct connection *c = *state;
    size_t written = write_until_stalled(c->stream);
    char byte;
    sley_future *unbinding = sley_spawn(sley_stream_unbind(c->stream));
    sley_future *reading = sley_spawn(sley_read(c->stream, &byte, 1));
    assert_int_equal(join_and_release(unbinding), -EBUSY);
    raw_send(c->peer, "x");
    assert_int_equal(join_and_release(reading), 1);

    unbinding = sley_spawn(sley_stream_unbind(c->stream));
    close_stream(&c->stream);
    assert_int_equal(join_and_release(unbinding), -EBADF);
    struct drain drain;
    drain_start(&drain, c->peer);
    check(sley_run() >= 0);
    assert_drained(&drain, written, 0);
}

RUN_TESTS(connection_test(accepted_stream_may_go_to_another_thread),
          cmocka_unit_test(connected_stream_may_go_to_another_thread),
          server_test(listener_may_go_to_another_thread),
          connection_test(bound_stream_refuses_other_threads_and_stays_whole),
          server_test(bound_listener_refuses_other_threads_and_keeps_its_clients),
          connection_test(close_from_another_thread_fails_waits_and_sends_the_rest),
          server_test(close_from_another_thread_frees_the_port_at_once),
          connection_test(stream_may_be_closed_after_its_thread_has_ended),
          connection_test(unbinding_is_refused_while_a_read_waits),
          connection_test(closing_a_loop_unbinds_its_streams),
          connection_test(unbound_stream_takes_its_input_along_and_loses_no_output),
          connection_test(stream_moves_between_threads_while_input_pours_in),
          connection_test(close_from_another_thread_reaches_the_peer_while_the_loop_stands_still),
          connection_test(unbinding_that_waits_for_output_gives_way_to_a_read_or_a_close))
