/* Unix stream sockets: their files and names, their peers, and the descriptors that they pass. */
#include "support/conformance/conformance.h"
#include "support/framing.h"
#include "support/net.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

/* ---- Addresses ---- */

struct place {
    char folder[32];
    char address[SLEY_ADDR_TEXT];
    const char *path;
};

static int make_place(void **state)
{
    static struct place p;
    p = (struct place){.folder = "/tmp/sley-unix-XXXXXX", .path = p.address + strlen("unix:")};
    assert_non_null(mkdtemp(p.folder));
    (void)snprintf(p.address, sizeof p.address, "unix:%s/socket", p.folder);
    *state = &p;
    return 0;
}

/* Fails if a test has left a file. */
static int remove_place(void **state) { return rmdir(((struct place *)*state)->folder); }

#define place_test(fn) cmocka_unit_test_setup_teardown(fn, make_place, remove_place)

static int raw_bind(const char *address)
{
    sley_addr addr;
    assert_int_equal(sley_addr_parse(&addr, address), 0);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_int_equal(bind(fd, (struct sockaddr *)&addr.storage, addr.length), 0);
    return fd;
}

static void assert_addr(const sley_addr *addr, const char *expected)
{
    char text[SLEY_ADDR_TEXT];
    assert_string_equal(sley_addr_format(addr, text), expected);
}

static void assert_serves(sley_listener *l, const char *address)
{
    sley_stream *client;
    sley_addr addr;
    sley_future *serving = sley_spawn(sley_serve(l, echo_until_end, NULL, NULL));
    assert_int_equal(sley_await(sley_connect(&client, address, NULL)), 0);
    send_text(client, "echo");
    assert_true(receives(client, "echo"));
    assert_int_equal(sley_stream_peer_addr(client, &addr), 0);
    assert_addr(&addr, address);
    sley_stream_close(client);
    sley_listener_close(l);
    assert_int_equal(join_and_release(serving), 0);
}

static void listener_serves_a_path_and_removes_its_file(void **state)
{
    const struct place *p = *state;
    sley_listener *l;
    sley_stream *s;
    assert_int_equal(sley_listen(&l, p->address, NULL), 0);
    assert_serves(l, p->address);
    assert_int_equal(sley_await(sley_connect(&s, p->address, NULL)), -ENOENT);
}

static void abstract_names_serve_both_ends(void **state)
{
    const struct place *p = *state;
    char address[SLEY_ADDR_TEXT], local[SLEY_ADDR_TEXT];
    (void)snprintf(address, sizeof address, "unix:@%s", p->folder);
    (void)snprintf(local, sizeof local, "unix:@%s-client", p->folder);
    sley_listener *l, *second;
    sley_stream *client, *server;
    assert_int_equal(sley_listen(&l, address, NULL), 0);
    assert_int_equal(sley_listen(&second, address, NULL), -EADDRINUSE);
    sley_socket_options options = {.local_address = local};
    assert_int_equal(
        sley_await(sley_all_ok(sley_connect(&client, address, &options), sley_accept(l, &server))),
        0);
    sley_addr peer;
    assert_int_equal(sley_stream_peer_addr(server, &peer), 0);
    assert_addr(&peer, local);
    sley_stream_close(client);
    sley_stream_close(server);
    options.local_address = p->address;
    assert_int_equal(sley_await(sley_connect(&client, address, &options)), -EINVAL);
    assert_logged_once("unix:@NAME");
    assert_serves(l, address);
    assert_int_equal(sley_await(sley_connect(&client, address, NULL)), -ECONNREFUSED);
}

static void stale_socket_file_does_not_stop_a_restart(void **state)
{
    const struct place *p = *state;
    sley_listener *l;
    close(raw_bind(p->address));
    assert_int_equal(sley_listen(&l, p->address, NULL), 0);
    assert_serves(l, p->address);
}

static void live_socket_is_neither_removed_nor_disturbed(void **state)
{
    const struct place *p = *state;
    sley_listener *l;
    int live = raw_bind(p->address);
    assert_int_equal(sley_listen(&l, p->address, NULL), -EADDRINUSE);
    assert_int_equal(listen(live, 1), 0);
    assert_int_equal(sley_listen(&l, p->address, NULL), -EADDRINUSE);
    assert_false(raw_ready(live, POLLIN));
    assert_int_equal(sley_listener_from_fd(&l, live), 0);
    assert_serves(l, p->address);
    assert_int_equal(unlink(p->path), 0);
}

static void file_that_is_no_socket_is_never_removed(void **state)
{
    const struct place *p = *state;
    sley_listener *l, *second;
    assert_int_equal(sley_listen(&l, p->address, NULL), 0);
    assert_int_equal(unlink(p->path), 0);
    assert_int_equal(close(creat(p->path, 0600)), 0);
    sley_listener_close(l);
    assert_int_equal(sley_listen(&second, p->address, NULL), -EADDRINUSE);
    assert_logged_once("no socket");
    assert_int_equal(unlink(p->path), 0);
}

static void *close_listener(void *l)
{
    sley_listener_close(l);
    return NULL;
}

static void path_is_free_when_a_close_from_another_thread_returns(void **state)
{
    const struct place *p = *state;
    sley_listener *l;
    sley_stream *s;
    assert_int_equal(sley_listen(&l, p->address, NULL), 0);
    sley_future *accepting = sley_spawn(sley_accept(l, &s));
    (void)thread_join(thread_start(close_listener, l));
    assert_int_equal(sley_listen(&l, p->address, NULL), 0);
    assert_int_equal(join_and_release(accepting), -EBADF);
    assert_serves(l, p->address);
}

static void connect_waits_for_room_in_a_full_backlog(void **state)
{
    const struct place *p = *state;
    int listener = raw_bind(p->address);
    assert_int_equal(listen(listener, 0), 0);
    sley_stream *first, *second;
    assert_int_equal(sley_await(sley_connect(&first, p->address, NULL)), 0);
    assert_int_equal(sley_await(sley_timeout(SLEY_MS(5), sley_connect(&second, p->address, NULL))),
                     -ETIMEDOUT);
    assert_null(second);
    sley_future *connecting = sley_spawn(sley_connect(&second, p->address, NULL));
    assert_loop_idles();
    close(accept(listener, NULL, NULL));
    assert_int_equal(join_and_release(connecting), 0);
    sley_stream_close(first);
    connecting = sley_spawn(sley_connect(&first, p->address, NULL));
    close(listener);
    assert_int_equal(join_and_release(connecting), -ECONNREFUSED);
    sley_stream_close(second);
    assert_int_equal(unlink(p->path), 0);
}

/* ---- Connections ---- */

static int open_pair(void **state)
{
    static struct stream_pair p;
    *state = &p;
    return open_unix_pair(&p.writer, &p.reader);
}

static int close_pair(void **state)
{
    descriptors_restore();
    stream_pair_close(*state);
    return 0;
}

#define pair_test(fn) cmocka_unit_test_setup_teardown(fn, open_pair, close_pair)

static void close_with_unread_input_is_a_clean_end(void **state)
{
    struct stream_pair *p = *state;
    send_text(p->reader, "never read");
    send_text(p->writer, "goodbye");
    close_stream(&p->writer);
    assert_true(receives(p->reader, "goodbye"));
    assert_int_equal(read_end(p->reader), 0);
}

static void close_reaches_a_peer_that_is_stuck_writing(void **state)
{
    struct stream_pair *p = *state;
    size_t written = write_until_stalled(p->writer);
    close_stream(&p->writer);
    assert_int_equal(sley_await(sley_write(p->reader, pattern_at(0), MIB(4))), MIB(4));
    size_t size = 0;
    assert_int_equal(read_pattern_to_end(p->reader, &size), 0);
    assert_int_equal(size, written);
}

static int connect_and_leave(const char *address)
{
    sley_stream *s;
    check_equal(sley_await(sley_connect(&s, address, NULL)), 0);
    sley_stream_close(s);
    return 0;
}

static void credentials_name_the_process_that_connected(void **state)
{
    const struct place *p = *state;
    sley_listener *l;
    sley_stream *s;
    struct child child;
    sley_credentials peer;
    assert_int_equal(sley_listen(&l, p->address, NULL), 0);
    run_in_child(&child, connect_and_leave, p->address);
    assert_int_equal(sley_await(sley_accept(l, &s)), 0);
    assert_int_equal(sley_stream_peer_credentials(s, &peer), 0);
    assert_true(peer.pid == child.pid && peer.uid == geteuid() && peer.gid == getegid());
    sley_stream_close(s);
    sley_listener_close(l);
}

static void other_streams_refuse_what_only_unix_sockets_can_do(void **state)
{
    struct connection *c = *state;
    sley_credentials peer;
    assert_int_equal(sley_stream_peer_credentials(c->stream, &peer), -ENOTSUP);
    assert_int_equal(sley_stream_expect_fds(c->stream, 1), -ENOTSUP);
    assert_int_equal(sley_stream_take_fd(c->stream), -ENOTSUP);
    assert_int_equal(sley_await(sley_write_fds(c->stream, "x", 1, &c->peer, 1)), -ENOTSUP);
}

/* ---- Passing descriptors. Each is an eventfd that holds its number. ---- */

static ssize_t send_numbered(sley_stream *s, size_t offset, size_t size, unsigned first,
                             unsigned count)
{
    int fds[SLEY_MAX_FDS];
    for (unsigned i = 0; i < count; i++)
        fds[i] = eventfd(first + i, 0);
    ssize_t result = sley_await(sley_write_fds(s, pattern_at(offset), size, fds, count));
    for (unsigned i = 0; i < count; i++)
        close(fds[i]);
    return result;
}

static void assert_takes(sley_stream *s, unsigned first, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        eventfd_t number = 0;
        int fd = sley_stream_take_fd(s);
        assert_int_equal(fcntl(fd, F_GETFD), FD_CLOEXEC);
        assert_int_equal(eventfd_read(fd, &number), 0);
        assert_int_equal(number, first + i);
        close(fd);
    }
}

static void descriptors_arrive_in_order_with_their_bytes(void **state)
{
    struct stream_pair *p = *state;
    char buf[12];
    assert_int_equal(sley_stream_expect_fds(p->reader, SIZE_MAX), 0);
    assert_int_equal(sley_try_write(p->writer, pattern_at(0), 4), 4);
    assert_int_equal(send_numbered(p->writer, 4, 4, 1, 2), 4);
    assert_int_equal(send_numbered(p->writer, 8, 4, 3, SLEY_MAX_FDS), 4);
    assert_int_equal(sley_await(sley_read_exact(p->reader, buf, 12)), 12);
    assert_true(pattern_matches(buf, 12, 0));
    assert_takes(p->reader, 1, 2 + SLEY_MAX_FDS);
    assert_int_equal(sley_stream_take_fd(p->reader), -EAGAIN);
}

enum { MESSAGES = 150 };
static size_t message_sizes[MESSAGES];

static ssize_t send_messages(void *writer)
{
    size_t offset = 0;
    for (unsigned i = 0; i < MESSAGES; offset += message_sizes[i++]) {
        int fd = eventfd(i + 1, 0);
        ssize_t result;
        do
            result = sley_await(
                sley_timeout((sley_ns)random_below(SLEY_US(200)),
                             sley_write_fds(writer, pattern_at(offset), message_sizes[i], &fd, 1)));
        while (result == -ETIMEDOUT);
        check_equal(result, message_sizes[i]);
        close(fd);
    }
    return 0;
}

static void descriptor_just_behind_a_full_read_arrives_once(void **state)
{
    struct stream_pair *p = *state;
    static char buf[KIB(16)];
    assert_int_equal(sley_stream_expect_fds(p->reader, SIZE_MAX), 0);
    assert_int_equal(sley_await(sley_write(p->writer, pattern_at(0), sizeof buf)), sizeof buf);
    assert_int_equal(send_numbered(p->writer, sizeof buf, 4, 1, 1), 4);
    assert_int_equal(sley_await(sley_read(p->reader, buf, sizeof buf)), sizeof buf);
    assert_int_equal(sley_await(sley_read(p->reader, buf, sizeof buf)), 4);
    assert_takes(p->reader, 1, 1);
    assert_int_equal(sley_stream_take_fd(p->reader), -EAGAIN);
}

static void random_cancels_neither_lose_nor_repeat_a_descriptor(void **state)
{
    struct stream_pair *p = *state;
    static char buf[KIB(512)];
    for (size_t i = 0; i < MESSAGES; i++)
        message_sizes[i] = 1 + random_below((size_t)1 << random_below(20));
    assert_int_equal(sley_stream_expect_fds(p->reader, 2), 0);
    sley_future *sending = sley_spawn(sley_task(send_messages, p->writer));
    size_t offset = 0;
    for (unsigned i = 0; i < MESSAGES; i++) {
        for (size_t left = message_sizes[i]; left != 0;) {
            sley_op *read = random_below(2) ? sley_read(p->reader, buf, left)
                                            : sley_read_exact(p->reader, buf, left);
            ssize_t n = sley_await(sley_timeout((sley_ns)random_below(SLEY_US(50)), read));
            if (n == -ETIMEDOUT)
                continue;
            assert_true(n > 0 && pattern_matches(buf, (size_t)n, offset));
            if (left == message_sizes[i])
                assert_takes(p->reader, i + 1, 1);
            left -= (size_t)n;
            offset += (size_t)n;
        }
    }
    assert_int_equal(join_and_release(sending), 0);
    assert_int_equal(sley_stream_take_fd(p->reader), -EAGAIN);
}

static void close_closes_the_descriptors_that_were_not_taken(void **state)
{
    struct stream_pair *p = *state;
    char byte;
    size_t before = open_descriptor_count();
    assert_int_equal(sley_stream_expect_fds(p->reader, 8), 0);
    assert_int_equal(send_numbered(p->writer, 0, 2, 1, 3), 2);
    assert_int_equal(send_numbered(p->writer, 2, 2, 4, 3), 2);
    assert_int_equal(sley_await(sley_read(p->reader, &byte, 1)), 1);
    assert_int_equal(open_descriptor_count(), before + 3);
    close_stream(&p->reader);
    assert_int_equal(open_descriptor_count(), before - 1);
}

static void read_fails_and_loses_nothing_while_descriptors_find_no_room(void **state)
{
    struct stream_pair *p = *state;
    char buf[4];
    assert_int_equal(sley_stream_expect_fds(p->reader, 2), 0);
    assert_int_equal(send_numbered(p->writer, 0, 4, 1, 2), 4);
    assert_int_equal(send_numbered(p->writer, 4, 4, 3, 1), 4);
    descriptors_use_up();
    assert_int_equal(sley_await(sley_read(p->reader, buf, 4)), -EMFILE);
    descriptors_restore();
    assert_int_equal(sley_await(sley_read(p->reader, buf, 4)), 4);
    assert_int_equal(sley_await(sley_read(p->reader, buf, 4)), -ETOOMANYREFS);
    assert_takes(p->reader, 1, 2);
    assert_rest_arrives(&(struct stream_pair){&(struct stream_kind){0}, p->writer, p->reader}, 4,
                        8);
    assert_takes(p->reader, 3, 1);
}

static void descriptors_that_nobody_expects_are_dropped_with_one_log_line(void **state)
{
    struct stream_pair *p = *state;
    char buf[4];
    size_t before = open_descriptor_count();
    assert_int_equal(send_numbered(p->writer, 0, 2, 1, 3), 2);
    assert_int_equal(send_numbered(p->writer, 2, 2, 4, 3), 2);
    assert_int_equal(sley_await(sley_read_exact(p->reader, buf, 4)), 4);
    assert_int_equal(open_descriptor_count(), before);
    assert_logged_once("sley_stream_expect_fds");
}

static void bad_write_of_descriptors_sends_nothing_and_breaks_nothing(void **state)
{
    struct stream_pair *p = *state;
    const int fds[SLEY_MAX_FDS + 1] = {-1};
    assert_int_equal(sley_await(sley_write_fds(p->writer, "x", 1, fds, 1)), -EBADF);
    assert_int_equal(sley_await(sley_write_fds(p->writer, "", 0, fds + 1, 1)), -EINVAL);
    assert_int_equal(sley_await(sley_write_fds(p->writer, "x", 1, fds, COUNT_OF(fds))), -EINVAL);
    assert_int_equal(log_take("sley_write_fds"), 2);
    assert_int_equal(frame_pair(p->writer, p->reader, 1), 0);
    assert_int_equal(sley_await(sley_write_fds(p->writer, "x", 1, fds + 1, 1)), -ENOTSUP);
    send_text(p->writer, "fine");
    assert_true(receives(p->reader, "fine"));
}

/* ---- Sharing the loop ---- */

static size_t flooded;

static ssize_t read_flood(void *s)
{
    char buf[KIB(4)];
    ssize_t n;
    while ((n = sley_await(sley_read(s, buf, sizeof buf))) > 0 &&
           pattern_matches(buf, (size_t)n, flooded))
        flooded += (size_t)n;
    return n;
}

static void flood_goes_on_in_small_steps_while_another_stream_converses(void **state)
{
    struct stream_pair *p = *state;
    sley_stream *asker, *asked;
    assert_int_equal(open_unix_pair(&asker, &asked), 0);
    flooded = 0;
    sley_future *writing = sley_spawn(sley_sequence(sley_write(p->writer, pattern_at(0), MIB(16)),
                                                    sley_stream_shutdown(p->writer)));
    sley_future *reading = sley_spawn(sley_task(read_flood, p->reader));
    size_t before = 0;
    for (int round = 0; round < 30; round++) {
        before = round == 10 ? flooded : before;
        send_text(asker, "ping");
        assert_true(receives(asked, "ping"));
    }
    size_t meanwhile = flooded - before;
    assert_int_equal(join_and_release(writing), 0);
    assert_int_equal(join_and_release(reading), 0);
    assert_int_equal(flooded, MIB(16));
    sley_stream_close(asker);
    sley_stream_close(asked);
    assert_in_range(meanwhile, 1, 20 * KIB(24));
}

enum { TICKS = 100 };

static size_t busy_awaits;

static ssize_t never_wait(void *s)
{
    char byte;
    while (sley_await(sley_read_exact(s, &byte, 0)) == 0)
        busy_awaits++;
    return 0;
}

static ssize_t send_a_piece_each_tick(void *s)
{
    for (size_t at = 0; at < TICKS; at++)
        if (sley_try_write(s, pattern_at(at), 1) != 1 || sley_await(sley_yield()) < 0)
            return -EIO;
    return 0;
}

static void task_that_never_waits_gets_short_turns_while_a_stream_converses(void **state)
{
    struct stream_pair *p = *state;
    char buf[TICKS];
    busy_awaits = 0;
    sley_future *busy = sley_spawn(sley_task(never_wait, p->writer));
    ssize_t result = sley_await(sley_all_ok(sley_task(send_a_piece_each_tick, p->writer),
                                            sley_read_exact(p->reader, buf, sizeof buf)));
    size_t meanwhile = busy_awaits;
    sley_future_cancel(busy);
    (void)join_and_release(busy);
    assert_int_equal(result, 0);
    assert_in_range(meanwhile, 1, TICKS * 160);
}

RUN_TESTS(place_test(listener_serves_a_path_and_removes_its_file),
          place_test(abstract_names_serve_both_ends),
          place_test(stale_socket_file_does_not_stop_a_restart),
          place_test(live_socket_is_neither_removed_nor_disturbed),
          place_test(file_that_is_no_socket_is_never_removed),
          place_test(path_is_free_when_a_close_from_another_thread_returns),
          place_test(connect_waits_for_room_in_a_full_backlog),
          pair_test(flood_goes_on_in_small_steps_while_another_stream_converses),
          pair_test(task_that_never_waits_gets_short_turns_while_a_stream_converses),
          pair_test(close_with_unread_input_is_a_clean_end),
          pair_test(close_reaches_a_peer_that_is_stuck_writing),
          place_test(credentials_name_the_process_that_connected),
          connection_test(other_streams_refuse_what_only_unix_sockets_can_do),
          pair_test(descriptors_arrive_in_order_with_their_bytes),
          pair_test(descriptor_just_behind_a_full_read_arrives_once),
          pair_test(random_cancels_neither_lose_nor_repeat_a_descriptor),
          pair_test(close_closes_the_descriptors_that_were_not_taken),
          pair_test(read_fails_and_loses_nothing_while_descriptors_find_no_room),
          pair_test(descriptors_that_nobody_expects_are_dropped_with_one_log_line),
          pair_test(bad_write_of_descriptors_sends_nothing_and_breaks_nothing))
