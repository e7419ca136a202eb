/* Datagrams and frames on a loop that is busy, stalled or flooded. */
#include "support/datagrams.h"
#include "support/frames.h"
#include "support/net.h"

#include <string.h>
#include <unistd.h>

enum { MESSAGE_SIZE = 20, MOST_CALLS = 2000, COPIES = 3, NO_WAIT = 1000000, LARGE = 60000 };

#define LIMIT SLEY_MS(20)

static struct fixture {
    struct udp_pair *pair;
    sley_demux *demux;
    size_t unmatched, looks;
    bool flooding;
    ssize_t results[MOST_CALLS];
    char got[LARGE];
} f;

static void reply(uint32_t seq, size_t size)
{
    static char frame[LARGE];
    plain_udp_send(f.pair->peer, frame, frame_make(frame, seq, size));
}

static void count_unmatched(const void *message, size_t size, void *arg)
{
    (void)message, (void)size, (void)arg;
    f.unmatched++;
}

/* While `flooding`, each datagram that sley looks at is replaced, so the socket is never empty. */
static bool seq_of(const void *message, size_t size, uint64_t *seq, void *arg)
{
    f.looks++;
    if (f.flooding)
        reply(NO_WAIT, MESSAGE_SIZE);
    return frame_options().seq_of(message, size, seq, arg);
}

static sley_demux_options options(void)
{
    sley_demux_options o = frame_options();
    o.seq_of = seq_of;
    o.unmatched = count_unmatched;
    return o;
}

static int set_up(void **state)
{
    udp_pair_set_up(state);
    f = (struct fixture){.pair = *state};
    sley_demux_options o = options();
    return sley_demux_udp(&f.demux, f.pair->u, &o);
}

static void destroy_demux(void)
{
    sley_demux_destroy(f.demux);
    f.demux = NULL;
}

static int tear_down(void **state)
{
    destroy_demux();
    return udp_pair_tear_down(state);
}

static sley_op *expect(uint32_t seq) { return sley_recv_by_seq(f.demux, seq, f.got, MESSAGE_SIZE); }
static sley_op *receive(void) { return sley_udp_recv(f.pair->u, f.got, sizeof f.got, NULL); }

/* How many small datagrams the kernel surely holds for the socket, up to `most`. */
static uint32_t kernel_room(uint32_t most)
{
    int size = 0;
    check_equal(
        getsockopt(sley_udp_fd(f.pair->u), SOL_SOCKET, SO_RCVBUF, &size, &(socklen_t){sizeof size}),
        0);
    if (!HAS_POSIX) /* Wine reports the size that was asked for, whatever Linux has granted. */
        size = KIB(200);
    return (uint32_t)size / 1280 < most ? (uint32_t)size / 1280 : most;
}

/* Stalls past LIMIT. Each of the first `count` ops must still give its message. */
static void assert_all_beat_their_timeouts(size_t count)
{
    block_for(2 * LIMIT);
    sley_run();
    for (size_t i = 0; i < count; i++)
        assert_int_equal(f.results[i], MESSAGE_SIZE);
}

/* ---- What arrived in time beats its timeout ---- */

static void replies_beat_their_timeouts_among_duplicates(void **state)
{
    (void)state;
    uint32_t calls = kernel_room(COPIES * MOST_CALLS) / COPIES;
    for (uint32_t seq = 0; seq < calls; seq++)
        start_into(&f.results[seq], sley_timeout(LIMIT, expect(seq)));
    for (uint32_t i = 0; i < COPIES * calls; i++)
        reply(i / COPIES, MESSAGE_SIZE);
    assert_all_beat_their_timeouts(calls);
    run_until(f.unmatched >= (COPIES - 1) * calls);
    assert_int_equal(f.unmatched, (COPIES - 1) * calls);
}

static void receives_beat_their_timeouts_with_or_without_a_demux(void **state)
{
    (void)state;
    uint32_t count = kernel_room(MOST_CALLS);
    for (int round = 0; round < 2; round++) {
        for (uint32_t i = 0; i < count; i++)
            start_into(&f.results[i], sley_timeout(LIMIT, receive()));
        for (uint32_t i = 0; i < count; i++)
            reply(i, MESSAGE_SIZE);
        assert_all_beat_their_timeouts(count);
        destroy_demux();
    }
}

static void assert_frames_beat_their_timeouts(sley_stream *stream, int peer, uint32_t calls)
{
    static char bytes[COPIES * MOST_CALLS * MESSAGE_SIZE];
    sley_demux_options o = options();
    destroy_demux();
    assert_int_equal(sley_demux_stream(&f.demux, stream, &o), 0);
    size_t size = 0;
    for (uint32_t i = 0; i < COPIES * calls; i++)
        size += frame_make(bytes + size, i / COPIES, MESSAGE_SIZE);
    for (uint32_t seq = 0; seq < calls; seq++)
        start_into(&f.results[seq], sley_timeout(LIMIT, in_task(expect(seq))));
    assert_int_equal(send(peer, bytes, size, MSG_DONTWAIT), size);
    assert_all_beat_their_timeouts(calls);
    destroy_demux();
}

static void frames_beat_their_timeouts_among_duplicates(void **state)
{
    (void)state;
    struct connection c = connection_open();
    assert_frames_beat_their_timeouts(c.stream, c.peer, 500);
    connection_close(&c);

    sley_stream *near, *far;
    assert_int_equal(sley_stream_pair(&near, &far), 0);
    assert_frames_beat_their_timeouts(near, sley_stream_fd(far), MOST_CALLS);
    sley_stream_close(near);
    sley_stream_close(far);
}

/* ---- Finishing keeps up with starting ---- */

static void each_tick_finishes_as_many_calls_as_it_starts(void **state)
{
    (void)state;
    uint32_t calls = kernel_room(COPIES * 400) / COPIES;
    for (uint32_t first = 0; first < 10 * calls; first += calls) {
        for (uint32_t i = 0; i < calls; i++)
            start_into(&f.results[i], expect(first + i));
        for (uint32_t i = 0; i < COPIES * calls; i++)
            reply(first + i / COPIES, MESSAGE_SIZE);
        sley_poll();
        for (uint32_t i = 0; i < calls; i++)
            assert_int_equal(f.results[i], MESSAGE_SIZE);
    }
}

static ssize_t wait_for_each_in_turn(void *count)
{
    for (uint32_t seq = 0; seq < *(uint32_t *)count; seq++)
        check(sley_await(expect(seq)) == MESSAGE_SIZE && frame_is(f.got, seq, MESSAGE_SIZE));
    return 0;
}

/* More than one turn's worth, so that the task is made to yield between two of them. */
static void waits_that_follow_each_other_get_a_whole_burst(void **state)
{
    (void)state;
    uint32_t count = kernel_room(MOST_CALLS);
    sley_future *task = sley_spawn(sley_timeout(SLACK, sley_task(wait_for_each_in_turn, &count)));
    for (uint32_t seq = 0; seq < count; seq++)
        reply(seq, MESSAGE_SIZE);
    assert_int_equal(join_and_release(task), 0);
    assert_int_equal(f.unmatched, 0);
}

static ssize_t take_one_in_each_tick(void *arg)
{
    (void)arg;
    check_equal(sley_await(receive()), LARGE); /* This one parks, so the next is in a new tick. */
    while (sley_await(receive()) >= 0)
        sley_await(sley_yield());
    return 0;
}

/* Requests come three times as fast as they are served, until they are far more than sley holds. */
static void replies_pass_requests_that_pile_up_on_the_same_socket(void **state)
{
    (void)state;
    sley_future *server = sley_spawn(sley_task(take_one_in_each_tick, NULL));
    size_t before = resident_bytes();
    for (uint32_t seq = 0; seq < 400; seq++) {
        start_into(&f.results[0], expect(seq));
        for (int i = 0; i < 3; i++)
            reply(NO_WAIT, LARGE);
        reply(seq, MESSAGE_SIZE);
        sley_poll();
        if (!check_equal(f.results[0], MESSAGE_SIZE))
            break;
    }
    size_t after = resident_bytes(), unmatched_while_served = f.unmatched;
    sley_future_stop(server);
    sley_future_release(server);
    assert_int_equal(unmatched_while_served, 0);
    if (!UNDER_SANITIZER)
        assert_in_range(after, 0, before + MIB(24));
}

/* ---- Bounds ---- */

static void endless_datagrams_starve_no_timer(void **state)
{
    (void)state;
    start_into(&f.results[0], expect(0));
    for (int i = 0; i < 200; i++)
        reply(NO_WAIT, MESSAGE_SIZE);
    f.flooding = true;
    assert_int_equal(sley_await(sley_sleep(SLEY_MS(1))), 0);
    f.flooding = false;
    assert_true(f.looks > 200);
    reply(0, MESSAGE_SIZE);
    run_until(f.results[0] == MESSAGE_SIZE);
}

static void sockets_keep_no_memory_after_a_burst(void **state)
{
    (void)state;
    if (UNDER_SANITIZER)
        skip();
    enum { SOCKETS = 50, BURST = 300, EACH = 1200 };
    sley_udp *sockets[SOCKETS];
    size_t before = resident_bytes();
    for (size_t i = 0; i < SOCKETS; i++) {
        sley_addr self;
        assert_int_equal(sley_udp_open(&sockets[i], LOOPBACK4, NULL), 0);
        assert_int_equal(sley_udp_addr(sockets[i], &self), 0);
        for (int n = 0; n < BURST; n++)
            assert_int_equal(sley_start(sley_udp_send(sockets[i], f.got, EACH, &self)), 0);
        for (int n = 0; n < BURST; n++)
            assert_int_equal(sley_await(sley_udp_recv(sockets[i], f.got, EACH, NULL)), EACH);
    }
    assert_in_range(resident_bytes(), 0, before + MIB(4));
    for (size_t i = 0; i < SOCKETS; i++)
        sley_udp_close(sockets[i]);
}

#define flood_test(fn) cmocka_unit_test_setup_teardown(fn, set_up, tear_down)

RUN_TESTS(flood_test(replies_beat_their_timeouts_among_duplicates),
          flood_test(receives_beat_their_timeouts_with_or_without_a_demux),
          flood_test(frames_beat_their_timeouts_among_duplicates),
          flood_test(each_tick_finishes_as_many_calls_as_it_starts),
          flood_test(waits_that_follow_each_other_get_a_whole_burst),
          flood_test(replies_pass_requests_that_pile_up_on_the_same_socket),
          flood_test(endless_datagrams_starve_no_timer),
          cmocka_unit_test(sockets_keep_no_memory_after_a_burst))
