/* What was written to a socket arrives, however the socket, its loop or its process ends. */
#include "support/net.h"
#include "support/streams.h"

#include <errno.h>
#include <linux/sockios.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* Runs the loop until it has no work. The peer must get everything with no more help than that. */
static void assert_run_delivers(struct connection *c, size_t size)
{
    struct drain drain;
    drain_start(&drain, c->peer);
    check(sley_run() >= 0);
    assert_drained(&drain, size, 0);
}

/* ---- With nothing unsent ---- */

static void peer_sees_the_close_of_an_unused_stream_without_the_loop_running(void **state)
{
    struct connection *c = *state;
    close_stream(&c->stream);
    assert_int_equal(raw_end(c->peer), 0);
}

static void peer_sees_the_close_of_a_stream_being_read_without_the_loop_running(void **state)
{
    struct connection *c = *state;
    char byte;
    sley_future *reading = sley_spawn(sley_read(c->stream, &byte, 1));
    send_text(c->stream, "bye");
    let_others_run();
    close_stream(&c->stream);
    assert_true(raw_receives(c->peer, "bye"));
    assert_int_equal(raw_end(c->peer), 0);
    assert_int_equal(join_and_release(reading), -EBADF);
}

static void peer_sees_the_close_while_a_duplicate_holds_the_socket(void **state)
{
    struct connection *c = *state;
    char byte;
    assert_int_equal(park_then_cancel(sley_read(c->stream, &byte, 1)), -ECANCELED);
    int duplicate = dup(sley_stream_fd(c->stream));
    close_stream(&c->stream);
    assert_int_equal(raw_end(c->peer), 0);
    assert_true(sley_run() >= 0);
    raw_send(c->peer, "for nobody");
    assert_loop_idles();
    close(duplicate);
}

static void close_gives_the_descriptor_back_though_the_peer_stays(void **state)
{
    struct connection *c = *state;
    raw_send(c->peer, "question");
    assert_true(receives(c->stream, "question"));
    size_t descriptors = open_descriptor_count();
    assert_int_equal(sley_try_write(c->stream, "answer", 6), 6);
    close_stream(&c->stream);
    sley_ns start = steady_now();
    assert_true(sley_run() >= 0);
    assert_prompt(start);
    assert_int_equal(open_descriptor_count(), descriptors - 1);
    assert_true(raw_receives(c->peer, "answer"));
    assert_int_equal(raw_end(c->peer), 0);
}

static void end_of_a_pair_that_closes_with_unread_input_still_delivers(void **state)
{
    (void)state;
    sley_stream *closing, *staying;
    assert_int_equal(sley_stream_pair(&closing, &staying), 0);
    send_text(staying, "unread");
    assert_int_equal(sley_await(sley_flush(staying)), 0);
    send_text(closing, "last words");
    sley_stream_close(closing);
    assert_true(sley_run() >= 0);
    assert_true(receives(staying, "last words"));
    sley_stream_close(staying);
}

static void stream_that_reuses_a_descriptor_gets_only_its_own_input(void **state)
{
    struct connection *c = *state;
    for (int round = 0; round < 100; round++) {
        char buf[8];
        sley_future *reading = sley_spawn(sley_read_exact(c->stream, buf, sizeof buf));
        if (round % 2)
            let_others_run();
        raw_send(c->peer, "old");
        close_stream(&c->stream);
        struct connection old = *c;
        *c = connection_open();
        raw_send(c->peer, "new");
        assert_true(receives(c->stream, "new"));
        assert_int_equal(join_and_release(reading), -EBADF);
        connection_close(&old);
    }
}

/* ---- Lingering ---- */

static void unread_input_does_not_cost_the_unsent_output(void **state)
{
    struct connection *c = *state;
    raw_send(c->peer, "never read");
    size_t written = write_until_stalled(c->stream);
    close_stream(&c->stream);
    assert_run_delivers(c, written);
}

static void input_after_the_close_does_not_cost_what_the_kernel_still_holds(void **state)
{
    skip_if_emulated("lacks SIOCOUTQNSD");
    struct connection *c = *state;
    size_t written = 0;
    for (int queued = 0; queued < (int)KIB(80); written += KIB(8)) {
        send_bytes(c->stream, pattern_at(written), KIB(8));
        assert_int_equal(ioctl(sley_stream_fd(c->stream), SIOCOUTQNSD, &queued), 0);
    }
    close_stream(&c->stream);
    let_input_arrive();
    raw_send(c->peer, "after the close");
    let_input_arrive();
    assert_run_delivers(c, written);
}

static atomic_bool uploaded;

static void *upload(void *arg)
{
    const struct connection *c = arg;
    check_equal(raw_send_pattern(c->peer, 0, MIB(16)), MIB(16));
    uploaded = true;
    return NULL;
}

static void peer_that_reads_only_after_a_long_upload_gets_everything(void **state)
{
    struct connection *c = *state;
    size_t written = write_until_stalled(c->stream);
    close_stream(&c->stream);
    pthread_t uploader = thread_start(upload, c);
    run_until(uploaded);
    thread_join(uploader);
    assert_run_delivers(c, written);
}

static void close_returns_at_once_and_run_waits_for_it_without_spinning(void **state)
{
    struct connection *c = *state;
    size_t written = write_until_stalled(c->stream);
    sley_ns start = steady_now();
    close_stream(&c->stream);
    assert_true(sley_run_for(SLEY_MS(50)) >= 0);
    assert_elapsed(start, SLEY_MS(50));
    assert_loop_idles();
    assert_run_delivers(c, written);
}

static void peer_that_ended_its_own_side_first_gets_everything(void **state)
{
    struct connection *c = *state;
    assert_int_equal(shutdown(c->peer, SHUT_WR), 0);
    size_t written = write_until_stalled(c->stream);
    close_stream(&c->stream);
    assert_loop_idles();
    assert_run_delivers(c, written);
}

static void lingering_ends_when_the_peer_resets(void **state)
{
    struct connection *c = *state;
    write_until_stalled(c->stream);
    close_stream(&c->stream);
    let_others_run();
    connection_reset_peer(c);
    sley_ns start = steady_now();
    assert_true(sley_run() >= 0);
    assert_prompt(start);
}

/* A close that lingers in a process with no descriptor to spare, and a client that waits for one.
 */
struct shortage {
    struct server server;
    struct connection next;
    int fillers[8];
    size_t written;
};

static void shortage_begin(struct shortage *s, struct connection *c)
{
    s->server = server_open(LOOPBACK4, NULL);
    s->next = (struct connection){.peer = raw_connect(s->server.address)};
    /* No descriptor below the lingering one is free, so the end of the linger makes room. */
    for (size_t i = 0; i < COUNT_OF(s->fillers); i++)
        s->fillers[i] = closed_port(LOOPBACK4).fd;
    s->written = write_until_stalled(c->stream);
    close_stream(&c->stream);
    descriptors_use_up();
}

static ssize_t try_to_accept(struct shortage *s)
{
    return sley_await(sley_accept(s->server.listener, &s->next.stream));
}

static void shortage_end_by_accepting(struct shortage *s)
{
    ssize_t result;
    sley_ns end = steady_now() + SLEY_S(2) + SLACK;
    while ((result = try_to_accept(s)) == -EMFILE && steady_now() < end)
        check_equal(sley_await(sley_sleep(SLEY_MS(10))), 0);
    descriptors_restore();
    assert_int_equal(result, 0);
    for (size_t i = 0; i < COUNT_OF(s->fillers); i++)
        close(s->fillers[i]);
    connection_close(&s->next);
    server_close(&s->server);
}

static void assert_cut_short(struct connection *c, size_t written)
{
    struct drain drain;
    drain_start(&drain, c->peer);
    thread_join(drain.thread);
    assert_int_equal(drain.end, -ECONNRESET);
    assert_true(drain.intact && drain.size < written);
}

static void newcomer_waits_for_a_lingering_close_whose_peer_reads(void **state)
{
    struct connection *c = *state;
    struct shortage s;
    shortage_begin(&s, c);
    assert_int_equal(try_to_accept(&s), -EMFILE);
    assert_int_equal(sley_await(sley_sleep(SLEY_MS(5))), 0);
    assert_int_equal(try_to_accept(&s), -EMFILE);
    struct drain drain;
    drain_start(&drain, c->peer);
    shortage_end_by_accepting(&s);
    assert_drained(&drain, s.written, 0);
}

static void peer_that_takes_nothing_keeps_a_newcomer_out_for_two_seconds(void **state)
{
    struct connection *c = *state;
    struct shortage s;
    sley_ns start = steady_now();
    shortage_begin(&s, c);
    shortage_end_by_accepting(&s);
    assert_true(steady_now() - start >= SLEY_S(2));
    assert_logged_once("out of descriptors");
    assert_cut_short(c, s.written);
}

static void lingering_ends_at_the_limit_that_was_set(void **state)
{
    struct connection *c = *state;
    assert_int_equal(sley_stream_set_linger(c->stream, SLEY_MS(40)), 0);
    size_t written = write_until_stalled(c->stream);
    sley_ns start = steady_now();
    close_stream(&c->stream);
    assert_true(sley_run() >= 0);
    assert_elapsed(start, SLEY_MS(40));
    assert_logged_once("too slow");
    assert_cut_short(c, written);
}

static void linger_limit_is_for_sockets_and_is_not_negative(void **state)
{
    struct connection *c = *state;
    sley_stream *reader, *writer;
    assert_int_equal(sley_stream_set_linger(NULL, 1), -EBADF);
    assert_int_equal(sley_stream_set_linger(c->stream, -1), -EINVAL);
    assert_int_equal(sley_pipe(&reader, &writer), 0);
    assert_int_equal(sley_stream_set_linger(writer, 1), -ENOTSOCK);
    sley_stream_close(reader);
    sley_stream_close(writer);
}

/* ---- The end of a loop or a thread ---- */

static void assert_loop_close_delivers(struct connection *c, bool close_first)
{
    size_t written = write_until_stalled(c->stream);
    if (close_first)
        close_stream(&c->stream);
    struct drain drain;
    drain_start(&drain, c->peer);
    check_equal(sley_loop_close(), 0);
    close_stream(&c->stream);
    assert_drained(&drain, written, 0);
}

static void loop_close_waits_for_a_lingering_close(void **state)
{
    assert_loop_close_delivers(*state, true);
}

static void loop_close_sends_the_output_of_a_stream_that_is_still_open(void **state)
{
    assert_loop_close_delivers(*state, false);
}

struct farewell {
    struct connection *connection;
    struct drain drain;
    size_t written;
};

static void *write_close_and_end(void *arg)
{
    struct farewell *farewell = arg;
    farewell->written = write_until_stalled(farewell->connection->stream);
    close_stream(&farewell->connection->stream);
    drain_start(&farewell->drain, farewell->connection->peer);
    /* Wine starts no thread while this one closes its loop, so the drain has to be running. */
    while (!HAS_POSIX && __atomic_load_n(&farewell->drain.size, __ATOMIC_RELAXED) == 0)
        block_for(SLEY_MS(1));
    return NULL;
}

static void thread_that_ends_sends_its_output_first(void **state)
{
    struct farewell farewell = {.connection = *state};
    thread_join(thread_start(write_close_and_end, &farewell));
    assert_drained(&farewell.drain, farewell.written, 0);
}

/* ---- The end of the process ---- */

static sley_stream *child_stream;

/* Connects, writes until it stalls, and tells the parent how much that was. */
static void connect_and_stall(const char *address)
{
    check_equal(sley_await(sley_connect(&child_stream, address, NULL)), 0);
    limit_kernel_buffers(sley_stream_fd(child_stream));
    printf("%zu\n", write_until_stalled(child_stream));
    (void)fflush(stdout);
}

static int exit_after_closing(const char *address)
{
    connect_and_stall(address);
    close_stream(&child_stream);
    return 0;
}

static void must_not_run(void *arg)
{
    (void)arg;
    _exit(3);
}

static int exit_without_closing(const char *address)
{
    connect_and_stall(address);
    check_equal(sley_post(sley_loop_executor(sley_this_loop()), must_not_run, NULL), 0);
    return 0;
}

static int exit_after_a_short_reply(const char *address)
{
    check_equal(sley_await(sley_connect(&child_stream, address, NULL)), 0);
    raw_wait(sley_stream_fd(child_stream), POLLIN);
    printf("%zd\n", sley_try_write(child_stream, pattern_at(0), 10));
    (void)fflush(stdout);
    return 0;
}

static ssize_t stall_and_exit(void *address)
{
    connect_and_stall(address);
    exit(0);
}

static int exit_inside_a_task(const char *address)
{
    run_in_task(sley_task(stall_and_exit, (void *)address));
    return 1;
}

static ssize_t stall(void *address)
{
    connect_and_stall(address);
    return 0;
}

static int exit_beside_a_pool(const char *address)
{
    static sley_pool *pool;
    check_equal(sley_pool_create(&pool, 2), 0);
    return (int)sley_await(sley_on(sley_pool_executor(pool), sley_task(stall, (void *)address)));
}

static void assert_exit_delivers(child_fn *fn)
{
    struct port port = listening_port(LOOPBACK4);
    struct child child;
    child_start(&child, fn, port.address);
    raw_wait(port.fd, POLLIN);
    int peer = raw_accept(port.fd);
    close(port.fd);
    raw_send(peer, "never read");
    raw_wait(child.output_fd, POLLIN);
    /* An exit that does not wait gets the time to lose its output. */
    block_for(SLEY_MS(30));

    struct drain drain;
    drain_start(&drain, peer);
    child_wait(&child);
    if (!check_equal(child.exit_code, 0))
        print_error("%s", child.output);
    size_t written = strtoul(child.output, NULL, 10);
    check(written > 0);
    assert_drained(&drain, written, 0);
    close(peer);
}

static void exit_waits_for_a_lingering_close(void **state)
{
    (void)state;
    assert_exit_delivers(exit_after_closing);
}

static void exit_sends_the_output_of_an_open_stream_and_runs_no_callback(void **state)
{
    (void)state;
    assert_exit_delivers(exit_without_closing);
}

static void unread_input_does_not_turn_an_exit_into_a_reset(void **state)
{
    (void)state;
    assert_exit_delivers(exit_after_a_short_reply);
}

static void exit_sends_the_output_of_pool_workers(void **state)
{
    (void)state;
    assert_exit_delivers(exit_beside_a_pool);
}

static void exit_inside_a_task_sends_the_output(void **state)
{
    (void)state;
    assert_exit_delivers(exit_inside_a_task);
}

static int exit_while_accepting(const char *local)
{
    static struct server server;
    server = server_open(local, NULL);
    check_equal(sley_start(sley_accept(server.listener, &child_stream)), 0);
    let_input_arrive();
    (void)fputs(server.address, stdout);
    return 0;
}

static void port_is_free_as_soon_as_a_process_that_was_accepting_has_ended(void **state)
{
    (void)state;
    for (int restart = 0; restart < 5; restart++) {
        struct child child;
        run_in_child(&child, exit_while_accepting, LOOPBACK4);
        assert_int_equal(child.exit_code, 0);
        struct server successor = server_open(child.output, NULL);
        server_close(&successor);
    }
}

static int exit_amid_a_write(const char *address)
{
    check_equal(sley_await(sley_connect(&child_stream, address, NULL)), 0);
    limit_kernel_buffers(sley_stream_fd(child_stream));
    check_equal(sley_start(sley_write(child_stream, pattern_at(0), MIB(16))), 0);
    return 0;
}

static void exit_amid_a_large_write_resets_the_peer_and_says_so(void **state)
{
    (void)state;
    struct port port = listening_port(LOOPBACK4);
    struct child child;
    child_start(&child, exit_amid_a_write, port.address);
    raw_wait(port.fd, POLLIN);
    int peer = raw_accept(port.fd);
    child_wait(&child);
    assert_int_equal(child.exit_code, 0);
    assert_non_null(strstr(child.output, "in the middle of a write"));
    ssize_t end;
    while ((end = raw_end(peer)) > 0)
        continue;
    assert_int_equal(end, -ECONNRESET);
    close(peer);
    close(port.fd);
}

static int exit_while_connecting(const char *address)
{
    check_equal(sley_start(sley_connect(&child_stream, address, NULL)), 0);
    check_equal(sley_poll(), 0);
    return 0;
}

static void exit_does_not_wait_for_a_connect(void **state)
{
    (void)state;
    int filler;
    struct port port = silent_port(&filler);
    sley_ns start = steady_now();
    assert_child_succeeds(exit_while_connecting, port.address);
    assert_prompt(start);
    close(filler);
    close(port.fd);
}

RUN_TESTS(connection_test(peer_sees_the_close_of_an_unused_stream_without_the_loop_running),
          connection_test(peer_sees_the_close_of_a_stream_being_read_without_the_loop_running),
          connection_test(peer_sees_the_close_while_a_duplicate_holds_the_socket),
          connection_test(close_gives_the_descriptor_back_though_the_peer_stays),
          cmocka_unit_test(end_of_a_pair_that_closes_with_unread_input_still_delivers),
          connection_test(stream_that_reuses_a_descriptor_gets_only_its_own_input),
          connection_test(unread_input_does_not_cost_the_unsent_output),
          connection_test(input_after_the_close_does_not_cost_what_the_kernel_still_holds),
          connection_test(peer_that_reads_only_after_a_long_upload_gets_everything),
          connection_test(close_returns_at_once_and_run_waits_for_it_without_spinning),
          connection_test(peer_that_ended_its_own_side_first_gets_everything),
          connection_test(lingering_ends_when_the_peer_resets),
          connection_test(newcomer_waits_for_a_lingering_close_whose_peer_reads),
          connection_test(peer_that_takes_nothing_keeps_a_newcomer_out_for_two_seconds),
          connection_test(lingering_ends_at_the_limit_that_was_set),
          connection_test(linger_limit_is_for_sockets_and_is_not_negative),
          connection_test(loop_close_waits_for_a_lingering_close),
          connection_test(loop_close_sends_the_output_of_a_stream_that_is_still_open),
          connection_test(thread_that_ends_sends_its_output_first),
          cmocka_unit_test(exit_waits_for_a_lingering_close),
          cmocka_unit_test(exit_sends_the_output_of_an_open_stream_and_runs_no_callback),
          cmocka_unit_test(unread_input_does_not_turn_an_exit_into_a_reset),
          cmocka_unit_test(exit_sends_the_output_of_pool_workers),
          cmocka_unit_test(exit_inside_a_task_sends_the_output),
          cmocka_unit_test(port_is_free_as_soon_as_a_process_that_was_accepting_has_ended),
          cmocka_unit_test(exit_amid_a_large_write_resets_the_peer_and_says_so),
          cmocka_unit_test(exit_does_not_wait_for_a_connect))
