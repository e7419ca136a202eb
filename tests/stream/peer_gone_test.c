/* sley_peer_gone on each kind of stream. */
#include "support/conformance/conformance.h"
#include "support/framing.h"
#include "support/streams.h"

#include <stdio.h>
#include <unistd.h>

typedef int pair_fn(sley_stream **peer, sley_stream **s);

static int pipe_pair(sley_stream **peer, sley_stream **s) { return sley_pipe(s, peer); }

static int layered_pair(sley_stream **peer, sley_stream **s)
{
    int status = open_tcp_pair(peer, s);
    return status < 0 ? status : frame_pair(*peer, *s, 1);
}

static pair_fn *const pairs[] = {open_tcp_pair, sley_stream_pair, pipe_pair, layered_pair};

static sley_future *watch(sley_stream *s)
{
    sley_future *gone = sley_spawn(sley_peer_gone(s));
    let_input_arrive();
    assert_false(sley_future_done(gone, &(ssize_t){0}));
    return gone;
}

static void end_of_input_is_seen_behind_unread_input_which_stays(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        sley_stream *peer, *s;
        assert_int_equal(pairs[i](&peer, &s), 0);
        sley_future *sent = sley_spawn(sley_sequence(write_text(peer, "ab"), sley_flush(peer)));
        assert_true(receives(s, "a"));
        assert_int_equal(join_and_release(sent), 0);
        sley_future *first = watch(s);
        send_text(peer, "c");
        sley_future *second = watch(s);
        assert_false(sley_future_done(first, &(ssize_t){0}));
        assert_int_equal(sley_await(sley_stream_shutdown(peer)), 0);
        assert_int_equal(join_and_release(first), 0);
        assert_int_equal(join_and_release(second), 0);
        ssize_t again = PENDING;
        assert_int_equal(
            sley_await(sley_any_of(sley_into(&again, sley_peer_gone(s)), sley_sleep(0))), 0);
        assert_int_equal(again, 0);
        assert_true(receives(s, "bc"));
        assert_int_equal(read_end(s), 0);
        assert_int_equal(sley_await(sley_peer_gone(s)), 0);
        sley_stream_close(peer);
        sley_stream_close(s);
    }
}

static void end_of_input_is_seen_when_the_stream_has_stopped_reading_ahead(void **state)
{
    (void)state;
    sley_stream *peer, *s;
    assert_int_equal(open_tcp_pair(&peer, &s), 0);
    send_text(peer, "a");
    assert_true(receives(s, "a"));
    sley_future *gone = watch(s);
    static const char flood[72 * 1024];
    send_bytes(peer, flood, sizeof flood);
    sley_stream_close(peer);
    assert_int_equal(join_and_release(gone), 0);
    static char got[sizeof flood];
    assert_int_equal(sley_await(sley_read_exact(s, got, sizeof got)), sizeof got);
    sley_stream_close(s);
}

static void reset_is_told_from_an_end_and_still_reaches_a_read(void **state)
{
    (void)state;
    for (int reading = 0; reading < 2; reading++) {
        sley_stream *peer, *s;
        char byte;
        assert_int_equal(open_tcp_pair(&peer, &s), 0);
        sley_future *read = reading ? sley_spawn(sley_read(s, &byte, 1)) : NULL, *gone = watch(s);
        sley_stream_reset(peer);
        assert_int_equal(join_and_release(gone), -ECONNRESET);
        assert_int_equal(read ? join_and_release(read) : read_end(s), -ECONNRESET);
        assert_int_equal(sley_await(sley_peer_gone(s)), -ECONNRESET);
        sley_stream_close(peer);
        sley_stream_close(s);
    }
}

static void own_close_or_reset_ends_the_wait_and_an_unbind_is_refused(void **state)
{
    (void)state;
    for (size_t i = 0; i < 2 * COUNT_OF(pairs); i++) {
        sley_stream *peer, *s;
        bool resets = i % 2;
        assert_int_equal(pairs[i / 2](&peer, &s), 0);
        sley_future *gone = watch(s);
        assert_int_equal(sley_await(sley_stream_unbind(s)), -EBUSY);
        (resets ? sley_stream_reset : sley_stream_close)(s);
        assert_int_equal(join_and_release(gone), resets ? -ECONNABORTED : -EBADF);
        sley_stream_close(resets ? s : NULL);
        sley_stream_close(peer);
    }
    assert_int_equal(sley_await(sley_peer_gone(NULL)), -EBADF);
}

static void writer_of_a_pipe_learns_that_the_reader_has_gone(void **state)
{
    (void)state;
    for (int shuts_down = 0; shuts_down < 2; shuts_down++) {
        sley_stream *reader, *writer;
        assert_int_equal(sley_pipe(&reader, &writer), 0);
        sley_future *gone = watch(writer);
        if (shuts_down)
            assert_int_equal(sley_await(sley_stream_shutdown(writer)), 0);
        sley_stream_close(reader);
        assert_int_equal(join_and_release(gone), shuts_down ? -EBADF : -EPIPE);
        sley_stream_close(writer);
    }
}

static void file_has_no_peer(void **state)
{
    (void)state;
    needs_the_real_world("file descriptor");
    sley_stream *s;
    assert_int_equal(sley_stream_from_fd(&s, temporary_file()), 0);
    assert_int_equal(read_end(s), 0);
    sley_future *gone = watch(s);
    sley_stream_close(s);
    assert_int_equal(join_and_release(gone), -EBADF);
}

RUN_TESTS(cmocka_unit_test(end_of_input_is_seen_behind_unread_input_which_stays),
          cmocka_unit_test(end_of_input_is_seen_when_the_stream_has_stopped_reading_ahead),
          cmocka_unit_test(reset_is_told_from_an_end_and_still_reaches_a_read),
          cmocka_unit_test(own_close_or_reset_ends_the_wait_and_an_unbind_is_refused),
          cmocka_unit_test(writer_of_a_pipe_learns_that_the_reader_has_gone),
          cmocka_unit_test(file_has_no_peer))
