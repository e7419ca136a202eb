/* Missing objects, buffers and places for results are refused, and cost nothing that was there. */
#include "support/datagrams.h"
#include "support/net.h"
#include "support/steps.h"
#include "support/streams.h"

#include <limits.h>
#include <unistd.h>

#define assert_gives(op, result) assert_int_equal(sley_await(op), result)
#define assert_explained(result, words)        \
    do {                                       \
        assert_int_equal((result), (-EINVAL)); \
        assert_logged_once(words);             \
    } while (0)

#define TOO_LARGE ((size_t)SSIZE_MAX + 1)

static char buf[8];
static sley_addr addr;

static void calls_on_a_missing_object_give_ebadf(void **state)
{
    (void)state;
    const void *data;
    sley_change change;
    sley_demux *demux;
    assert_gives(sley_read_exact(NULL, buf, 1), -EBADF);
    assert_gives(sley_read_until(NULL, buf, 1, "x", 1), -EBADF);
    assert_gives(sley_peek(NULL, &data, 1), -EBADF);
    assert_gives(sley_stream_unbind(NULL), -EBADF);
    assert_gives(sley_changes_wait(NULL, &change), -EBADF);
    assert_gives(sley_signals_wait(NULL), -EBADF);
    assert_int_equal(sley_stream_fd(NULL), -EBADF);
    assert_int_equal(sley_stream_peer_addr(NULL, &addr), -EBADF);
    assert_int_equal(sley_stream_local_addr(NULL, &addr), -EBADF);
    assert_int_equal(sley_stream_take_fd(NULL), -EBADF);
    assert_int_equal(sley_stream_push_layer(NULL, &(sley_layer_class){0}, NULL), -EBADF);
    assert_int_equal(sley_demux_stream(&demux, NULL, NULL), -EBADF);
    assert_int_equal(sley_listener_addr(NULL, &addr), -EBADF);
    assert_int_equal(sley_listener_fd(NULL), -EBADF);
    assert_int_equal(sley_udp_addr(NULL, &addr), -EBADF);
    assert_int_equal(sley_udp_fd(NULL), -EBADF);
    assert_int_equal(sley_udp_allow_broadcast(NULL, true), -EBADF);
    assert_int_equal(sley_udp_set_multicast(NULL, NULL), -EBADF);
    assert_int_equal(sley_file_fd(NULL), -EBADF);
    assert_int_equal(sley_changes_add(NULL, "."), -EBADF);
    assert_int_equal(sley_changes_remove(NULL, 1), -EBADF);
}

static void stream_refuses_bad_buffers_and_stays_whole(void **state)
{
    struct connection *c = *state;
    sley_stream *s = c->stream;
    sley_demux *demux;
    raw_send(c->peer, "kept");
    assert_gives(sley_read(s, NULL, 1), -EINVAL);
    assert_gives(sley_read_exact(s, NULL, 1), -EINVAL);
    assert_gives(sley_read_exact(s, buf, TOO_LARGE), -EINVAL);
    assert_gives(sley_read_until(s, NULL, 1, "k", 1), -EINVAL);
    assert_gives(sley_read_until(s, buf, 1, NULL, 1), -EINVAL);
    assert_gives(sley_read_until(s, buf, 1, "k", TOO_LARGE), -EINVAL);
    assert_gives(sley_peek(s, NULL, 1), -EINVAL);
    assert_gives(sley_write(s, NULL, 1), -EINVAL);
    assert_gives(sley_writev(s, NULL, 1), -EINVAL);
    assert_gives(sley_writev(s, &(struct iovec){buf, 1}, SIZE_MAX), -EINVAL);
    assert_int_equal(sley_try_write(s, NULL, 1), -EINVAL);
    assert_int_equal(sley_try_write(s, buf, TOO_LARGE), -EINVAL);
    assert_int_equal(sley_stream_peer_addr(s, NULL), -EINVAL);
    assert_int_equal(sley_stream_local_addr(s, NULL), -EINVAL);
    assert_int_equal(sley_stream_peer_credentials(s, NULL), -EINVAL);
    assert_int_equal(sley_stream_push_layer(s, NULL, NULL), -EINVAL);
    assert_int_equal(sley_demux_stream(NULL, s, NULL), -EINVAL);
    assert_explained(sley_demux_stream(&demux, s, NULL), "frame_size");
    assert_true(receives(s, "kept"));
    send_text(s, "first");
    assert_true(raw_receives(c->peer, "first"));
}

static void datagram_socket_refuses_bad_buffers_and_stays_whole(void **state)
{
    struct udp_pair *p = *state;
    assert_gives(sley_udp_sendv(p->u, NULL, 1, &p->peer_addr), -EINVAL);
    assert_int_equal(sley_udp_connect(p->u, NULL), -EINVAL);
    assert_int_equal(sley_udp_addr(p->u, NULL), -EINVAL);
    assert_int_equal(sley_demux_udp(NULL, p->u, NULL), -EINVAL);
    assert_gives(sley_udp_send(p->u, "first", 5, &p->peer_addr), 5);
    assert_datagram(p->peer, "first");
}

static void nothing_is_opened_or_taken_without_a_place_for_it(void **state)
{
    struct server *server = *state;
    sley_stream *stream;
    sley_udp *u;
    int client = raw_connect(server->address);
    assert_gives(sley_accept(server->listener, NULL), -EINVAL);
    assert_int_equal(sley_listener_addr(server->listener, NULL), -EINVAL);
    assert_explained(sley_await(sley_connect(NULL, server->address, NULL)), "store the stream");
    assert_explained(sley_listen(NULL, LOOPBACK4, NULL), "store the listener");
    assert_explained(sley_listener_from_fd(NULL, client), "store the listener");
    assert_explained(sley_stream_from_fd(NULL, client), "store the stream");
    assert_explained(sley_pipe(NULL, &stream), "two places");
    assert_explained(sley_pipe(&stream, NULL), "two places");
    assert_explained(sley_stream_pair(&stream, &stream), "two places");
    assert_explained(sley_process_spawn(NULL, (const char *[]){"true", NULL}, NULL), "a place");
    assert_int_equal(sley_udp_open(NULL, LOOPBACK4, NULL), -EINVAL);
    assert_int_equal(sley_udp_from_fd(NULL, client), -EINVAL);
    assert_int_equal(sley_udp_pair(NULL, &u), -EINVAL);
    assert_int_equal(sley_udp_pair(&u, NULL), -EINVAL);
    assert_int_equal(sley_changes_open(NULL), -EINVAL);
    assert_gives(sley_path_stat(".", NULL), -EINVAL);
    assert_gives(sley_dir_list(NULL, "."), -EINVAL);

    assert_gives(sley_accept(server->listener, &stream), 0);
    raw_send(client, "still here");
    assert_true(receives(stream, "still here"));
    raw_reset(client);
    sley_stream_close(stream);
}

static void options_that_contradict_each_other_are_explained(void **state)
{
    (void)state;
    const char *const argv[] = {"true", NULL};
    sley_stream *stream;
    const struct {
        sley_run_options options;
        const char *words;
    } cases[] = {
        {{.process.input.kind = SLEY_STDIO_MERGE}, "a kind that it cannot have"},
        {{.process.errors.kind = SLEY_STDIO_PIPE}, "go together"},
        {{.process.input = {SLEY_STDIO_PIPE, .stream = &stream}}, "instead of pipes"},
        {{.process.output = {SLEY_STDIO_PIPE, .stream = &stream}}, "instead of pipes"},
        {{.process.errors = {SLEY_STDIO_PIPE, .stream = &stream}}, "instead of pipes"},
        {{.input_size = 1}, "but no input"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_explained(sley_await(sley_process_run(argv, &cases[i].options)), cases[i].words);

    if (!HAS_POSIX) /* There are no Unix sockets. */
        return;
    sley_listener *listener;
    sley_socket_options shared = {.reuse_port = true};
    assert_explained(sley_listen(&listener, "unix:@sley-shared", &shared), "reuse_port");
}

static void wrapper_with_nothing_to_add_gives_its_op(void **state)
{
    (void)state;
    assert_gives(sley_into(NULL, gives(7)), 7);
    assert_gives(sley_named(NULL, gives(7)), 7);
    assert_gives(sley_then(gives(7), NULL, NULL), 7);
    assert_gives(sley_finally(gives(7), NULL, NULL), 7);
}

static void alarm_needs_itself_and_a_callback(void **state)
{
    (void)state;
    sley_alarm alarm = {0};
    assert_explained(sley_alarm_set(NULL, 0, note, "rang"), "needs an alarm");
    assert_explained(sley_alarm_set(&alarm, 0, NULL, NULL), "needs an alarm");
}

RUN_TESTS(cmocka_unit_test(calls_on_a_missing_object_give_ebadf),
          connection_test(stream_refuses_bad_buffers_and_stays_whole),
          udp_pair_test(datagram_socket_refuses_bad_buffers_and_stays_whole),
          server_test(nothing_is_opened_or_taken_without_a_place_for_it),
          cmocka_unit_test(options_that_contradict_each_other_are_explained),
          cmocka_unit_test(wrapper_with_nothing_to_add_gives_its_op),
          cmocka_unit_test(alarm_needs_itself_and_a_callback))
