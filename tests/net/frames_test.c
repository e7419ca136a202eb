/* A demux on a stream: its limits and its life. The conformance suite has the framing itself. */
#include "support/frames.h"
#include "support/net.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

static struct fixture {
    sley_stream *stream, *peer;
    sley_demux *demux;
    size_t unmatched, measured;
    void (*on_unmatched)(void);
    char frame[256];
} f;

static void count_unmatched(const void *frame, size_t size, void *arg)
{
    (void)arg;
    f.unmatched++;
    if (f.on_unmatched)
        f.on_unmatched();
    check(frame_is(frame, 99, size));
}

static ssize_t counted_frame_size(const void *data, size_t size, void *arg)
{
    f.measured++;
    return sley_prefixed_frame_size(data, size, arg);
}

static void destroy_demux(void)
{
    sley_demux_destroy(f.demux);
    f.demux = NULL;
}

static void close_own_end(void) { close_stream(&f.stream); }

static int set_up(void **state)
{
    (void)state;
    f = (struct fixture){0};
    struct server server = server_open(LOOPBACK4, NULL);
    assert_int_equal(sley_await(sley_all_ok(sley_connect(&f.stream, server.address, NULL),
                                            sley_accept(server.listener, &f.peer))),
                     0);
    server_close(&server);
    sley_demux_options options = frame_options();
    options.unmatched = count_unmatched;
    options.frame_size = counted_frame_size;
    return sley_demux_stream(&f.demux, f.stream, &options);
}

static int tear_down(void **state)
{
    (void)state;
    close_own_end();
    close_stream(&f.peer);
    destroy_demux();
    return 0;
}

static sley_op *expect(uint32_t seq)
{
    return sley_recv_by_seq(f.demux, seq, f.frame, sizeof f.frame);
}

/* In one write, 20 bytes each. */
static void send_together(const uint32_t seqs[], size_t count)
{
    char bytes[200];
    for (size_t i = 0; i < count; i++)
        frame_make(bytes + 20 * i, seqs[i], 20);
    send_bytes(f.peer, bytes, 20 * count);
}

static ssize_t wait_one_by_one(void *arg)
{
    (void)arg;
    for (uint32_t seq = 1; seq <= 5; seq++)
        check(sley_await(expect(seq)) == 20 && frame_is(f.frame, seq, 20));
    return 0;
}

static void waits_that_follow_each_other_miss_nothing(void **state)
{
    (void)state;
    sley_future *task = sley_spawn(sley_task(wait_one_by_one, NULL));
    send_together((uint32_t[]){1, 2, 99, 3, 4, 5}, 6);
    assert_int_equal(join_and_release(task), 0);
    assert_int_equal(f.unmatched, 1);
}

static void frame_over_the_buffer_fails_its_own_wait_only(void **state)
{
    (void)state;
    ssize_t large;
    start_into(&large, expect(1));
    sley_future *small = sley_spawn(expect(2));
    frame_send(f.peer, 1, sizeof f.frame + 1);
    frame_send(f.peer, 2, 30);
    assert_int_equal(join_and_release(small), 30);
    assert_int_equal(large, -EMSGSIZE);
}

static void default_limit_is_16_mib(void **state)
{
    (void)state;
    void *frame;
    sley_future *wait = sley_spawn(sley_recv_by_seq_alloc(f.demux, 1, &frame));
    frame_send(f.peer, 1, MIB(16));
    assert_int_equal(join_and_release(wait), MIB(16));
    assert_true(frame_is(frame, 1, MIB(16)));
    free(frame);
    frame_header(f.frame, 2, MIB(16) + 1);
    send_bytes(f.peer, f.frame, FRAME_HEADER);
    assert_int_equal(sley_await(expect(2)), -EMSGSIZE);
}

/* Copying the 12 MiB again for each of the last bytes would take over a minute. */
static void large_frame_by_the_byte_is_not_gone_over_again(void **state)
{
    (void)state;
    const size_t tail = FEWER_IF_SLOW(20000), size = MIB(12) + tail;
    void *frame;
    sley_future *wait = sley_spawn(sley_recv_by_seq_alloc(f.demux, 0, &frame));
    frame_header(f.frame, 0, size);
    send_bytes(f.peer, f.frame, FRAME_HEADER);
    size_t at = size - FRAME_HEADER - tail;
    send_bytes(f.peer, pattern_at(0), at);
    sley_ns start = process_cpu_time();
    for (; at < size - FRAME_HEADER; at++) {
        send_bytes(f.peer, pattern_at(at), 1);
        assert_true(sley_poll() >= 0);
    }
    assert_int_equal(join_and_release(wait), size);
    assert_true(process_cpu_time() - start < 2 * SLACK);
    assert_in_range(f.measured, 1, 5);
    assert_true(frame_is(frame, 0, size));
    free(frame);
}

static void clean_end_comes_after_the_last_frame(void **state)
{
    (void)state;
    ssize_t missing;
    start_into(&missing, expect(1));
    send_together((uint32_t[]){99, 99}, 2);
    close_stream(&f.peer);
    assert_int_equal(sley_await(sley_demux_wait_closed(f.demux)), 0);
    assert_int_equal(f.unmatched, 2);
    assert_int_equal(sley_await(sley_demux_wait_closed(f.demux)), 0);
    assert_int_equal(sley_await(expect(2)), -ENODATA);
    run_until(missing != PENDING);
    assert_int_equal(missing, -ENODATA);
}

static void assert_ends_waits(void (*action)(void), ssize_t error)
{
    assert_int_equal(park_then_cancel(sley_demux_wait_closed(f.demux)), -ECANCELED);
    sley_future *wait = sley_spawn(expect(1)),
                *closed = sley_spawn(sley_demux_wait_closed(f.demux));
    sley_op *late = expect(2);
    let_input_arrive();
    action();
    assert_int_equal(join_and_release(wait), error);
    assert_int_equal(join_and_release(closed), error);
    assert_int_equal(sley_await(late), error);
}

static void reset_by_peer(void) { sley_stream_reset(f.peer); }
static void reset_here(void) { sley_stream_reset(f.stream); }

static void *destroy_on_thread(void *demux)
{
    sley_demux_destroy(demux);
    return NULL;
}

static void destroy_from_afar(void)
{
    thread_join(thread_start(destroy_on_thread, f.demux));
    f.demux = NULL;
}

#define ENDING_TEST(name, action, error)  \
    static void name(void **state)        \
    {                                     \
        (void)state;                      \
        assert_ends_waits(action, error); \
    }

ENDING_TEST(reset_by_the_peer_ends_waits, reset_by_peer, -ECONNRESET)
ENDING_TEST(own_reset_ends_waits, reset_here, -ECONNABORTED)
ENDING_TEST(close_ends_waits, close_own_end, -EBADF)
ENDING_TEST(destroy_ends_waits, destroy_demux, -EBADF)
ENDING_TEST(destroy_from_another_thread_ends_waits, destroy_from_afar, -EBADF)

static void hook_may_close_the_stream(void **state)
{
    (void)state;
    f.on_unmatched = close_own_end;
    send_together((uint32_t[]){99, 99}, 2);
    assert_int_equal(sley_await(expect(1)), -EBADF);
    assert_int_equal(f.unmatched, 1);
}

static void input_after_a_destroy_stays_readable(void **state)
{
    (void)state;
    f.on_unmatched = destroy_demux;
    send_together((uint32_t[]){99, 7}, 2);
    run_until(f.unmatched == 1);
    assert_int_equal(sley_await(sley_read_exact(f.stream, f.frame, 20)), 20);
    assert_true(frame_is(f.frame, 7, 20));
}

static void held_frames_stay_readable_around_those_that_were_taken(void **state)
{
    (void)state;
    f.on_unmatched = destroy_demux;
    sley_future *wait = sley_spawn(expect(2));
    send_together((uint32_t[]){99, 1, 2, 3}, 4);
    run_until(f.unmatched == 1);
    /* The wait got its frame only if that had arrived with the first. */
    bool taken = join_and_release(wait) == 20;
    for (uint32_t seq = 1; seq <= 3; seq += taken ? 2 : 1) {
        assert_int_equal(sley_await(sley_read_exact(f.stream, f.frame, 20)), 20);
        assert_true(frame_is(f.frame, seq, 20));
    }
}

static ssize_t ask_for_a_second_part(void *arg)
{
    (void)arg;
    check_equal(sley_await(expect(1)), 20);
    frame_send(f.peer, 2, 22);
    check_equal(sley_await(sley_flush(f.peer)), 0);
    for (ssize_t size = 21; size <= 22; size++)
        check_equal(sley_await(expect(2)), size);
    return 0;
}

static void frames_with_one_number_keep_their_order_behind_a_held_one(void **state)
{
    (void)state;
    char bytes[61];
    frame_make(bytes, 1, 20);
    frame_make(bytes + 20, 99, 20);
    frame_make(bytes + 40, 2, 21);
    sley_future *task = sley_spawn(sley_task(ask_for_a_second_part, NULL));
    send_bytes(f.peer, bytes, sizeof bytes);
    assert_int_equal(join_and_release(task), 0);
    assert_int_equal(f.unmatched, 1);
}

static void demux_has_the_input_to_itself(void **state)
{
    (void)state;
    sley_demux *second;
    sley_demux_options options = frame_options();
    assert_int_equal(sley_demux_stream(&second, f.stream, &options), -EBUSY);
    assert_int_equal(sley_await(sley_read(f.stream, f.frame, 1)), -EBUSY);
    assert_logged_once("while a demux or a copy has its input");
    assert_int_equal(sley_await(sley_stream_unbind(f.stream)), -EBUSY);
    destroy_demux();
    sley_future *read = sley_spawn(sley_read(f.stream, f.frame, 1));
    assert_int_equal(sley_demux_stream(&second, f.stream, &options), -EBUSY);
    assert_int_equal(sley_future_stop(read), -ECANCELED);
    sley_future_release(read);
    options.frame_size = NULL;
    assert_int_equal(sley_demux_stream(&second, f.stream, &options), -EINVAL);
    assert_logged_once("frame_size");
    assert_null(second);
}

static void *take_frame(void *seq)
{
    check_equal(sley_await(expect(*(uint32_t *)seq)), 20);
    return NULL;
}

static void demux_moves_on_when_its_loop_closes(void **state)
{
    (void)state;
    destroy_demux();
    assert_int_equal(sley_await(sley_stream_unbind(f.stream)), 0);
    sley_demux_options options = frame_options();
    assert_int_equal(sley_demux_stream(&f.demux, f.stream, &options), 0);
    for (uint32_t seq = 1; seq <= 2; seq++) {
        send_together(&seq, 1);
        thread_join(thread_start(take_frame, &seq));
    }
}

static ssize_t never_enough(const void *data, size_t size, void *arg)
{
    (void)arg;
    return memchr(data, '!', size) ? -1 : 0;
}

static void frame_that_never_ends_is_refused(void **state)
{
    (void)state;
    sley_demux_options options = frame_options();
    options.frame_size = never_enough;
    options.max_size = 5;
    const char *pieces[] = {"12345", "!"};
    const ssize_t errors[] = {-EMSGSIZE, -EBADMSG};
    for (size_t i = 0; i < 2; i++) {
        destroy_demux();
        send_text(f.peer, pieces[i]);
        const void *data;
        assert_int_equal(sley_await(sley_peek(f.stream, &data, 5 + i)), 5 + i);
        assert_int_equal(sley_demux_stream(&f.demux, f.stream, &options), 0);
        assert_int_equal(sley_await(expect(1)), errors[i]);
    }
}

static void length_prefixes_of_every_shape(void **state)
{
    (void)state;
    static const char bytes[] = "\x01\x02\x00\x03\xff\xff\xff\xff\xff\xff\xff\xff";
    struct {
        sley_length_prefix prefix;
        ssize_t size;
    } cases[] = {
        {{.width = 1}, 2},
        {{.width = 2}, 0x102 + 2},
        {{.width = 3, .little_endian = true}, 0x201 + 3},
        {{.offset = 2, .width = 2}, 7},
        {{.offset = 2, .width = 2, .header_size = 9}, 12},
        {{.offset = 2, .width = 1}, 3},
        {{.width = 4, .counts_header = true}, 0x1020003},
        {{.offset = 2, .width = 2, .counts_header = true}, -EBADMSG},
        {{.offset = 4, .width = 4}, 0xffffffffLL + 8},
        {{.offset = 4, .width = 8}, -EMSGSIZE},
        {{.offset = 5, .width = 8}, 0},
        {{.width = 0}, -EINVAL},
        {{.width = 9}, -EINVAL},
        {{.width = 4, .header_size = 3}, -EINVAL},
        {{.offset = SIZE_MAX, .width = 2}, -EINVAL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(sley_prefixed_frame_size(bytes, 12, &cases[i].prefix), cases[i].size);
        assert_int_equal(log_take("a width of 1 to 8"), cases[i].size == -EINVAL);
    }
}

#define frames_test(fn) cmocka_unit_test_setup_teardown(fn, set_up, tear_down)

RUN_TESTS(frames_test(waits_that_follow_each_other_miss_nothing),
          frames_test(frame_over_the_buffer_fails_its_own_wait_only),
          frames_test(default_limit_is_16_mib),
          frames_test(large_frame_by_the_byte_is_not_gone_over_again),
          frames_test(clean_end_comes_after_the_last_frame),
          frames_test(reset_by_the_peer_ends_waits), frames_test(own_reset_ends_waits),
          frames_test(close_ends_waits), frames_test(destroy_ends_waits),
          frames_test(destroy_from_another_thread_ends_waits),
          frames_test(hook_may_close_the_stream), frames_test(input_after_a_destroy_stays_readable),
          frames_test(held_frames_stay_readable_around_those_that_were_taken),
          frames_test(frames_with_one_number_keep_their_order_behind_a_held_one),
          frames_test(demux_has_the_input_to_itself),
          frames_test(demux_moves_on_when_its_loop_closes),
          frames_test(frame_that_never_ends_is_refused),
          cmocka_unit_test(length_prefixes_of_every_shape))
