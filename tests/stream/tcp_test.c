/* A TCP stream as its peer and the kernel see it: segments, options, resets and the loop. */
#include "support/net.h"
#include "support/streams.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <unistd.h>

/* ---- Options ---- */

static int option_of(int fd, int level, int name)
{
    int value = 0;
    socklen_t size = sizeof value;
    assert_int_equal(getsockopt(fd, level, name, &value, &size), 0);
    return value;
}

static void sockets_have_no_delay_keepalive_and_close_on_exec(void **state)
{
    struct server *server = *state;
    sley_stream *ends[2];
    assert_int_equal(sley_await(sley_connect(&ends[0], server->address, NULL)), 0);
    assert_int_equal(sley_await(sley_accept(server->listener, &ends[1])), 0);
    assert_int_equal(fcntl(sley_listener_fd(server->listener), F_GETFD), FD_CLOEXEC);
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        int fd = sley_stream_fd(ends[i]);
        assert_true(option_of(fd, IPPROTO_TCP, TCP_NODELAY));
        assert_true(option_of(fd, SOL_SOCKET, SO_KEEPALIVE));
        assert_int_equal(fcntl(fd, F_GETFD), FD_CLOEXEC);
        sley_stream_close(ends[i]);
    }
}

/* ---- When output leaves ---- */

enum { REPLIES = 16 };

static uint32_t segments_received(int fd)
{
    struct tcp_info info = {0};
    socklen_t size = sizeof info;
    assert_int_equal(getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size), 0);
    if (size == sizeof(int))
        skip_if_emulated("gives only the first word of TCP_INFO");
    return info.tcpi_data_segs_in;
}

static ssize_t reply_once(void *stream) { return sley_await(write_text(stream, "reply")); }

static ssize_t reply_in_a_row(void *stream)
{
    for (int i = 0; i < REPLIES; i++)
        check_equal(reply_once(stream), 5);
    return 0;
}

static ssize_t reply_from_many_tasks(void *stream)
{
    for (int i = 0; i < REPLIES; i++)
        check_equal(sley_start(sley_task(reply_once, stream)), 0);
    return 0;
}

static void assert_replies_share_a_segment(struct connection *c, sley_task_fn *reply)
{
    /* A task that the system preempts can use up its turn, and so end the tick early. */
    uint32_t segments = 0;
    for (int attempt = 0; attempt < 5 && segments != 1; attempt++) {
        uint32_t before = segments_received(c->peer);
        assert_int_equal(sley_start(sley_task(reply, c->stream)), 0);
        assert_true(sley_run() >= 0);
        for (int i = 0; i < REPLIES; i++)
            assert_true(raw_receives(c->peer, "reply"));
        segments = segments_received(c->peer) - before;
    }
    assert_int_equal(segments, 1);
}

static void sixteen_small_replies_cost_one_segment(void **state)
{
    assert_replies_share_a_segment(*state, reply_in_a_row);
}

static void replies_of_sixteen_tasks_cost_one_segment(void **state)
{
    assert_replies_share_a_segment(*state, reply_from_many_tasks);
}

static void one_poll_sends_what_was_written(void **state)
{
    struct connection *c = *state;
    assert_int_equal(sley_try_write(c->stream, "data", 4), 4);
    assert_true(sley_poll() >= 0);
    assert_true(raw_receives(c->peer, "data"));
}

static void write_of_a_plain_thread_ends_only_when_the_kernel_has_it(void **state)
{
    struct connection *c = *state;
    assert_int_equal(sley_await(write_text(c->stream, "bare")), 4);
    assert_true(raw_receives(c->peer, "bare"));
    assert_int_equal(sley_await(sley_timeout(AGES, write_text(c->stream, "wrapped"))), 7);
    assert_true(raw_receives(c->peer, "wrapped"));

    struct drain drain;
    drain_start(&drain, c->peer);
    size_t written = 0;
    for (size_t size = 1; size <= MIB(4); size *= 2) {
        check_equal(sley_await(sley_write(c->stream, pattern_at(written), size)), size);
        check_equal(sley_stream_unsent(c->stream), 0);
        written += size;
    }
    check_equal(shutdown(sley_stream_fd(c->stream), SHUT_WR), 0);
    assert_drained(&drain, written, 0);
}

/* ---- Half-close and resets ---- */

static void end_that_arrives_with_the_last_byte_is_seen(void **state)
{
    struct connection *c = *state;
    char buf[8];
    sley_future *reading = sley_spawn(sley_read(c->stream, buf, sizeof buf));
    let_others_run();
    assert_int_equal(send(c->peer, "x", 1, MSG_MORE), 1);
    assert_int_equal(shutdown(c->peer, SHUT_WR), 0);
    assert_int_equal(join_and_release(reading), 1);
    assert_int_equal(read_end(c->stream), 0);
}

static void urgent_byte_does_not_hide_the_input_behind_it(void **state)
{
    struct connection *c = *state;
    char buf[4];
    sley_future *reading = sley_spawn(sley_read_exact(c->stream, buf, sizeof buf));
    let_others_run();
    raw_send(c->peer, "ab");
    assert_int_equal(send(c->peer, "!", 1, MSG_OOB), 1);
    raw_send(c->peer, "cd");
    assert_int_equal(sley_await(sley_timeout(SLACK, sley_join(reading))), 4);
    sley_future_release(reading);
    assert_memory_equal(buf, "abcd", 4);
}

static void writing_goes_on_after_the_end_of_input_until_the_peer_resets(void **state)
{
    struct connection *c = *state;
    assert_int_equal(shutdown(c->peer, SHUT_WR), 0);
    assert_int_equal(read_end(c->stream), 0);
    sley_future *writing = sley_spawn(sley_write(c->stream, pattern_at(0), MIB(16)));
    for (size_t size = 0; size < MIB(1);) {
        char buf[KIB(64)];
        run_until(raw_ready(c->peer, POLLIN));
        ssize_t n = raw_recv(c->peer, buf, sizeof buf);
        assert_true(n > 0 && pattern_matches(buf, (size_t)n, size));
        size += (size_t)n;
    }
    connection_reset_peer(c);
    assert_true(is_broken_connection(join_and_release(writing)));
}

static void reset_is_not_taken_for_a_clean_end(void **state)
{
    struct connection *c = *state;
    char buf[8];
    sley_future *reading = sley_spawn(read_line(c->stream, buf, sizeof buf));
    let_others_run();
    raw_send(c->peer, "abc");
    connection_reset_peer(c);
    assert_int_equal(join_and_release(reading), -ECONNRESET);
    assert_true(receives(c->stream, "abc"));
    /* The kernel tells only once. */
    assert_int_equal(read_end(c->stream), -ECONNRESET);
    assert_int_equal(read_end(c->stream), -ECONNRESET);
    assert_true(is_broken_connection(sley_await(write_text(c->stream, "late"))));
}

static void assert_send_error_follows_the_input(struct connection *c)
{
    raw_send(c->peer, "last words");
    connection_reset_peer(c);
    raw_wait(sley_stream_fd(c->stream), POLLHUP);
    ssize_t error = sley_await(write_text(c->stream, "too late"));
    assert_true(is_broken_connection(error));
    assert_int_equal(run_in_task(write_text(c->stream, "and again")), error);
    assert_true(receives(c->stream, "last words"));
    assert_int_equal(read_end(c->stream), -ECONNRESET);
}

static void after_a_send_error_reads_give_the_input_and_then_the_error(void **state)
{
    assert_send_error_follows_the_input(*state);
}

static void send_error_follows_the_input_of_a_stream_that_was_being_read(void **state)
{
    struct connection *c = *state;
    char byte;
    assert_int_equal(park_then_cancel(sley_read(c->stream, &byte, 1)), -ECANCELED);
    assert_send_error_follows_the_input(c);
}

static void peer_address_is_known_after_a_reset(void **state)
{
    struct connection *c = *state;
    sley_addr expected;
    sley_addr addr;
    raw_local_addr(c->peer, &expected);
    connection_reset_peer(c);
    assert_int_equal(read_end(c->stream), -ECONNRESET);
    assert_int_equal(sley_stream_peer_addr(c->stream, &addr), 0);
    assert_true(sley_addr_equal(&addr, &expected));
}

static void reset_reaches_the_peer_before_the_stream_is_closed(void **state)
{
    struct connection *c = *state;
    char byte;
    sley_future *reading = sley_spawn(sley_read(c->stream, &byte, 1));
    let_others_run();
    assert_int_equal(sley_try_write(c->stream, "dropped", 7), 7);
    sley_stream_reset(c->stream);
    sley_stream_reset(c->stream);
    assert_int_equal(join_and_release(reading), -ECONNABORTED);
    run_until(raw_ready(c->peer, POLLIN));
    assert_int_equal(raw_end(c->peer), -ECONNRESET);
}

/* ---- The loop ---- */

static void one_poll_serves_a_due_timer_and_a_readable_socket(void **state)
{
    struct connection *c = *state;
    for (int round = 0; round < 3; round++) {
        char byte;
        ssize_t read_result;
        ssize_t sleep_result;
        start_into(&read_result, sley_read(c->stream, &byte, 1));
        if (round == 2)
            assert_int_equal(sley_poll(), 0);
        start_into(&sleep_result, sley_sleep(SLEY_MS(1)));
        raw_send(c->peer, "x");
        block_for(SLEY_MS(10));
        assert_int_equal(sley_poll(), 2);
        assert_int_equal(read_result, 1);
        assert_int_equal(sleep_result, 0);
    }
}

static void open_sockets_that_nobody_waits_for_do_not_keep_run_alive(void **state)
{
    struct connection *c = *state;
    struct server server = server_open(LOOPBACK4, NULL);
    sley_stream *accepted;
    char byte;
    assert_int_equal(park_then_cancel(sley_accept(server.listener, &accepted)), -ECANCELED);
    assert_int_equal(park_then_cancel(sley_read(c->stream, &byte, 1)), -ECANCELED);
    raw_send(c->peer, "read, and unread");
    assert_true(receives(c->stream, "read"));
    assert_int_equal(sley_run(), 0);
    server_close(&server);
}

static void waiting_read_keeps_run_alive(void **state)
{
    struct connection *c = *state;
    char byte;
    ssize_t result;
    start_into(&result, sley_read(c->stream, &byte, 1));
    sley_ns start = steady_now();
    assert_int_equal(sley_run_for(SLEY_MS(20)), 0);
    assert_elapsed(start, SLEY_MS(20));
    raw_send(c->peer, "x");
    assert_int_equal(sley_run(), 1);
    assert_int_equal(result, 1);
}

static void closing_the_loop_cancels_every_kind_of_wait(void **state)
{
    struct connection *c = *state;
    size_t threads = thread_count();
    struct server accepting = server_open(LOOPBACK4, NULL);
    struct server serving = server_open(LOOPBACK4, NULL);
    int filler;
    struct port silent = silent_port(&filler);
    int client = raw_connect(serving.address);
    sley_stream *unborn[2];
    char buf[2][8];
    sley_op *ops[] = {
        sley_read(c->stream, buf[0], 8),
        in_task(read_line(c->stream, buf[1], 8)),
        sley_accept(accepting.listener, &unborn[0]),
        sley_connect(&unborn[1], silent.address, NULL),
        sley_serve(serving.listener, echo_until_end, NULL, NULL),
        sley_sleep(AGES),
    };
    ssize_t results[COUNT_OF(ops)];
    for (size_t i = 0; i < COUNT_OF(ops); i++)
        start_into(&results[i], ops[i]);
    raw_send(client, "served");
    run_until(raw_ready(client, POLLIN));

    sley_ns start = steady_now();
    assert_int_equal(sley_loop_close(), 0);
    assert_prompt(start);
    for (size_t i = 0; i < COUNT_OF(ops); i++)
        assert_int_equal(results[i], -ECANCELED);
    assert_int_equal(thread_count(), threads);
    server_close(&accepting);
    server_close(&serving);
    close(client);
    close(filler);
    close(silent.fd);
}

RUN_TESTS(server_test(sockets_have_no_delay_keepalive_and_close_on_exec),
          connection_test(sixteen_small_replies_cost_one_segment),
          connection_test(replies_of_sixteen_tasks_cost_one_segment),
          connection_test(one_poll_sends_what_was_written),
          connection_test(write_of_a_plain_thread_ends_only_when_the_kernel_has_it),
          connection_test(end_that_arrives_with_the_last_byte_is_seen),
          connection_test(urgent_byte_does_not_hide_the_input_behind_it),
          connection_test(writing_goes_on_after_the_end_of_input_until_the_peer_resets),
          connection_test(reset_is_not_taken_for_a_clean_end),
          connection_test(after_a_send_error_reads_give_the_input_and_then_the_error),
          connection_test(send_error_follows_the_input_of_a_stream_that_was_being_read),
          connection_test(peer_address_is_known_after_a_reset),
          connection_test(reset_reaches_the_peer_before_the_stream_is_closed),
          connection_test(one_poll_serves_a_due_timer_and_a_readable_socket),
          connection_test(open_sockets_that_nobody_waits_for_do_not_keep_run_alive),
          connection_test(waiting_read_keeps_run_alive),
          connection_test(closing_the_loop_cancels_every_kind_of_wait))
