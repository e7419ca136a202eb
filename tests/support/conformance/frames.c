/* Conformance: a demux finds the frames of any kind of stream. */
#include "support/frames.h"
#include "support/conformance/conformance.h"

#include <stdlib.h>

enum { WAITS = 10, LARGEST = 519 };

struct wait {
    ssize_t result;
    char frame[LARGEST];
};

static sley_demux *open_demux(const struct stream_pair *pair, sley_demux_options options)
{
    sley_demux *d;
    assert_int_equal(sley_demux_stream(&d, pair->reader, &options), 0);
    return d;
}

static sley_op *expect(sley_demux *d, uint32_t seq, struct wait *wait)
{
    return sley_recv_by_seq(d, seq, wait->frame, sizeof wait->frame);
}

static void start_waits(sley_demux *d, struct wait waits[], uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        start_into(&waits[i].result, expect(d, i, &waits[i]));
}

static void assert_waits_fail(struct wait waits[], size_t count, ssize_t error)
{
    for (size_t i = 0; i < count; i++) {
        run_until(waits[i].result != PENDING);
        assert_int_equal(waits[i].result, error);
    }
}

static void assert_shuffled_frames_arrive(const struct stream_pair *pair, size_t piece)
{
    sley_demux *d = open_demux(pair, frame_options());
    struct wait waits[WAITS];
    sley_future *tasks[WAITS];
    size_t sizes[WAITS] = {FRAME_HEADER, LARGEST}, total = 0;
    char bytes[WAITS * LARGEST];
    for (uint32_t i = 0; i < WAITS; i++) {
        uint32_t seq = (7 * i + 3) % WAITS;
        if (seq > 1)
            sizes[seq] = FRAME_HEADER + random_below(64);
        total += frame_make(bytes + total, seq, sizes[seq]);
        tasks[i] = sley_spawn(in_task(expect(d, i, &waits[i])));
    }
    for (size_t at = 0; at < total; at += piece) {
        send_bytes(pair->writer, bytes + at, piece < total - at ? piece : total - at);
        let_others_run();
    }
    for (uint32_t i = 0; i < WAITS; i++) {
        assert_int_equal(join_and_release(tasks[i]), sizes[i]);
        assert_true(frame_is(waits[i].frame, i, sizes[i]));
    }
    sley_demux_destroy(d);
}

static void each_task_gets_its_own_frame(void **state)
{
    assert_shuffled_frames_arrive(*state, 100);
}
static void frames_arrive_by_the_byte(void **state) { assert_shuffled_frames_arrive(*state, 1); }
static void frames_arrive_in_one_write(void **state)
{
    assert_shuffled_frames_arrive(*state, MIB(1));
}

static void assert_claim_breaks(const struct stream_pair *pair, size_t claim, ssize_t error)
{
    sley_demux_options options = frame_options();
    options.max_size = 100;
    sley_demux *d = open_demux(pair, options);
    struct wait waits[3];
    start_waits(d, waits, 3);
    char bytes[100 + FRAME_HEADER];
    frame_header(bytes + frame_make(bytes, 2, 100), 0, claim);
    send_bytes(pair->writer, bytes, sizeof bytes);
    assert_waits_fail(waits, 2, error);
    assert_int_equal(waits[2].result, 100);
    assert_int_equal(sley_await(expect(d, 5, waits)), error);
    assert_int_equal(sley_await(sley_demux_wait_closed(d)), error);
    sley_demux_destroy(d);
}

static void frame_below_its_header_fails_every_wait(void **state)
{
    assert_claim_breaks(*state, FRAME_HEADER - 1, -EBADMSG);
}

static void frame_over_the_limit_fails_every_wait(void **state)
{
    assert_claim_breaks(*state, 101, -EMSGSIZE);
}

static void end_within_a_frame_fails_every_wait(void **state)
{
    struct stream_pair *pair = *state;
    sley_demux *d = open_demux(pair, frame_options());
    struct wait waits[3] = {0};
    start_waits(d, waits, 3);
    char bytes[40];
    send_bytes(pair->writer, bytes, frame_make(bytes, 1, sizeof bytes) - 1);
    assert_int_equal(sley_await(end_of_output(pair)), 0);
    assert_waits_fail(waits, 3, -ENODATA);
    assert_memory_equal(waits[1].frame, waits[0].frame, sizeof bytes);
    assert_int_equal(sley_await(sley_demux_wait_closed(d)), -ENODATA);
    sley_demux_destroy(d);
}

static void cancel_within_a_frame_spoils_no_other(void **state)
{
    const struct stream_pair *pair = *state;
    sley_demux *d = open_demux(pair, frame_options());
    struct wait first, second;
    char bytes[60];
    frame_make(bytes + frame_make(bytes, 1, 40), 2, 20);
    sley_future *cancelled = sley_spawn(expect(d, 1, &first));
    send_bytes(pair->writer, bytes, 20);
    let_input_arrive();
    assert_int_equal(sley_future_stop(cancelled), -ECANCELED);
    sley_future_release(cancelled);
    assert_int_equal(
        sley_await(sley_all_ok(expect(d, 2, &second), sley_write(pair->writer, bytes + 20, 40))),
        0);
    assert_true(frame_is(second.frame, 2, 20));
    sley_demux_destroy(d);
}

/* ---- Frames of any size, cut anywhere, while waits come and go ---- */

enum { FRAMES = 300 };

static struct model {
    sley_demux *demux;
    size_t sizes[FRAMES];
    unsigned deliveries[FRAMES];
    uint32_t next_unmatched;
} model;

static void note_delivery(const void *frame, size_t size, uint32_t seq)
{
    check(size == model.sizes[seq] && frame_is(frame, seq, size));
    model.deliveries[seq]++;
}

static void note_unmatched(const void *frame, size_t size, void *arg)
{
    uint64_t seq;
    if (!check(frame_options().seq_of(frame, size, &seq, arg) && seq < FRAMES))
        return;
    check(seq >= model.next_unmatched);
    model.next_unmatched = (uint32_t)seq + 1;
    note_delivery(frame, size, (uint32_t)seq);
}

/* A wait for an even number is there from the start and stays, so it must get its frame. */
static ssize_t wait_at_random(void *arg)
{
    uint32_t seq = *(uint32_t *)arg;
    void *frame;
    if (seq % 2 != 0)
        check_equal(sley_await(sley_sleep(SLEY_US(1) * (sley_ns)random_below(3000))), 0);
    sley_ns patience = seq % 2 != 0 ? SLEY_US(1) * (sley_ns)random_below(3000) : AGES;
    ssize_t size =
        sley_await(sley_timeout(patience, sley_recv_by_seq_alloc(model.demux, seq, &frame)));
    if (size >= 0)
        note_delivery(frame, (size_t)size, seq);
    else
        check(seq % 2 != 0 && (size == -ETIMEDOUT || size == -ENODATA));
    free(frame);
    return 0;
}

static void every_frame_is_delivered_once(void **state)
{
    struct stream_pair *pair = *state;
    sley_demux_options options = frame_options();
    options.unmatched = note_unmatched;
    model = (struct model){.demux = open_demux(pair, options)};
    char *bytes = malloc(FRAMES * (KIB(128) + FRAME_HEADER));
    assert_non_null(bytes);
    size_t total = 0;
    for (uint32_t seq = 0; seq < FRAMES; seq++) {
        model.sizes[seq] = FRAME_HEADER + random_below((size_t)1 << random_below(18));
        total += frame_make(bytes + total, seq, model.sizes[seq]);
    }
    sley_future *tasks[FRAMES];
    for (uint32_t seq = 0; seq < FRAMES; seq++)
        tasks[seq] = sley_spawn(sley_task_copy(wait_at_random, &seq, sizeof seq));
    for (size_t at = 0, piece; at < total; at += piece) {
        piece = 1 + random_below((size_t)1 << random_below(18));
        piece = piece < total - at ? piece : total - at;
        send_bytes(pair->writer, bytes + at, piece);
        if (random_below(2))
            let_others_run();
    }
    assert_int_equal(sley_await(end_of_output(pair)), 0);
    assert_int_equal(sley_await(sley_demux_wait_closed(model.demux)), 0);
    for (size_t seq = 0; seq < FRAMES; seq++) {
        assert_int_equal(join_and_release(tasks[seq]), 0);
        assert_int_equal(model.deliveries[seq], 1);
    }
    sley_demux_destroy(model.demux);
    free(bytes);
}

const struct CMUnitTest stream_frame_tests[] = {
    cmocka_unit_test(each_task_gets_its_own_frame),
    cmocka_unit_test(frames_arrive_by_the_byte),
    cmocka_unit_test(frames_arrive_in_one_write),
    cmocka_unit_test(frame_below_its_header_fails_every_wait),
    cmocka_unit_test(frame_over_the_limit_fails_every_wait),
    cmocka_unit_test(end_within_a_frame_fails_every_wait),
    cmocka_unit_test(cancel_within_a_frame_spoils_no_other),
    cmocka_unit_test(every_frame_is_delivered_once),
    {0},
};
