/* Stream conformance: writes are whole and in order, and wait for a slow reader. */
#include "support/conformance/conformance.h"
#include "support/net.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

static struct iovec pattern_part(size_t offset, size_t size)
{
    return (struct iovec){(void *)pattern_at(offset), size};
}

/* A copy of the pattern that can be scrubbed, which shows a buffer that is used too late. */
static char *pattern_copy(size_t size)
{
    char *copy = malloc(size);
    assert_non_null(copy);
    return memcpy(copy, pattern_at(0), size);
}

static void scrub_and_free(char *copy, size_t size)
{
    explicit_bzero(copy, size);
    free(copy);
}

/* ---- Whole and in order ---- */

static void parts_of_one_write_arrive_joined(void **state)
{
    struct stream_pair *p = *state;
    char words[] = "fourthreetwo1";
    struct iovec parts[] = {{words + 12, 1}, {words + 9, 3}, {NULL, 0}, {words + 4, 5}, {words, 4}};
    sley_op *write = sley_writev(p->writer, parts, COUNT_OF(parts));
    explicit_bzero(parts, sizeof parts);
    assert_int_equal(run_in_task(write), 13);
    assert_true(receives(p->reader, "1twothreefour"));
}

static void write_may_have_more_parts_than_a_system_call(void **state)
{
    struct stream_pair *p = *state;
    static struct iovec parts[3000];
    size_t size = 0;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        parts[i] = pattern_part(size, i % 1000 == 500 ? KIB(700) : i % 200);
        size += parts[i].iov_len;
    }
    sley_future *writing = sley_spawn(sley_writev(p->writer, parts, COUNT_OF(parts)));
    assert_rest_arrives(p, 0, size);
    assert_int_equal(join_and_release(writing), size);
}

static void empty_writes_succeed_and_do_not_end_the_stream(void **state)
{
    struct stream_pair *p = *state;
    struct iovec empty[] = {{NULL, 0}, {NULL, 0}};
    assert_int_equal(sley_await(sley_write(p->writer, "", 0)), 0);
    assert_int_equal(run_in_task(sley_write(p->writer, NULL, 0)), 0);
    assert_int_equal(sley_await(sley_writev(p->writer, empty, 2)), 0);
    assert_int_equal(sley_await(sley_writev(p->writer, NULL, 0)), 0);
    assert_int_equal(sley_try_write(p->writer, "", 0), 0);
    assert_int_equal(sley_await(sley_flush(p->writer)), 0);
    send_bytes(p->writer, pattern_at(0), 5);
    assert_rest_arrives(p, 0, 5);
}

static void write_too_large_to_count_is_refused(void **state)
{
    struct stream_pair *p = *state;
    struct iovec wrapping[] = {pattern_part(0, SIZE_MAX), pattern_part(0, 2)};
    assert_int_equal(sley_await(sley_write(p->writer, pattern_at(0), SIZE_MAX)), -EINVAL);
    assert_int_equal(sley_await(sley_writev(p->writer, wrapping, 2)), -EINVAL);
    assert_int_equal(sley_try_write(p->writer, pattern_at(0), SIZE_MAX), -EINVAL);
    assert_rest_arrives(p, 0, 0);
}

static void buffer_is_free_for_other_use_once_its_write_has_ended(void **state)
{
    struct stream_pair *p = *state;
    static char received[MIB(2)];
    for (size_t size = 2; size <= sizeof received; size *= 4) {
        char *copy = pattern_copy(size);
        sley_future *reading = sley_spawn(sley_read_exact(p->reader, received, size));
        ssize_t written = run_in_task(sley_write(p->writer, copy, size));
        scrub_and_free(copy, size);
        assert_int_equal(written, size);
        assert_int_equal(join_and_release(reading), size);
        assert_true(pattern_matches(received, size, 0));
    }
}

enum { AUTHORS = 5, RECORDS = 40 };

struct record_header {
    uint32_t author;
    uint32_t number;
    uint32_t size;
};

struct author {
    sley_stream *writer;
    uint32_t id;
};

static size_t body_offset(struct record_header header)
{
    return ((size_t)header.author * 1000) + header.number;
}

static ssize_t write_records(void *arg)
{
    const struct author *author = arg;
    for (uint32_t number = 0; number < RECORDS; number++) {
        size_t size = 1 + random_below(random_below(4) == 0 ? KIB(600) : 300);
        struct record_header header = {author->id, number, (uint32_t)size};
        struct iovec parts[] = {{&header, sizeof header}, pattern_part(body_offset(header), size)};
        check_equal(sley_await(sley_writev(author->writer, parts, 2)), sizeof header + size);
        if (random_below(2))
            sley_await(sley_yield());
    }
    return 0;
}

static void writes_of_several_tasks_never_interleave(void **state)
{
    struct stream_pair *p = *state;
    static char body[KIB(600)];
    for (uint32_t id = 0; id < AUTHORS; id++) {
        struct author author = {p->writer, id};
        assert_int_equal(sley_start(sley_task_copy(write_records, &author, sizeof author)), 0);
    }
    uint32_t next[AUTHORS] = {0};
    for (int i = 0; i < AUTHORS * RECORDS; i++) {
        struct record_header header;
        assert_int_equal(sley_await(sley_read_exact(p->reader, &header, sizeof header)),
                         sizeof header);
        assert_in_range(header.author, 0, AUTHORS - 1);
        assert_int_equal(header.number, next[header.author]++);
        assert_in_range(header.size, 1, sizeof body);
        assert_int_equal(sley_await(sley_read_exact(p->reader, body, header.size)), header.size);
        assert_true(pattern_matches(body, header.size, body_offset(header)));
    }
    assert_rest_arrives(p, 0, 0);
}

static void try_write_does_not_cut_into_a_large_write(void **state)
{
    struct stream_pair *p = *state;
    static char received[MIB(4)];
    sley_future *writing = sley_spawn(sley_write(p->writer, pattern_at(0), MIB(4)));
    sley_future *reading = sley_spawn(sley_read_exact(p->reader, received, MIB(4)));
    ssize_t result;
    run_until((result = sley_try_write(p->writer, pattern_at(MIB(4)), 10)) != -EAGAIN);
    assert_int_equal(result, 10);
    assert_int_equal(join_and_release(writing), MIB(4));
    assert_int_equal(join_and_release(reading), MIB(4));
    assert_true(pattern_matches(received, MIB(4), 0));
    assert_rest_arrives(p, MIB(4), MIB(4) + 10);
}

static void both_ends_may_write_a_lot_at_once(void **state)
{
    struct stream_pair *p = *state;
    static char received[2][MIB(3)];
    if (!p->kind->duplex)
        skip_because("not for this kind of stream");
    assert_int_equal(sley_await(sley_all_ok(sley_write(p->writer, pattern_at(0), MIB(3)),
                                            sley_write(p->reader, pattern_at(1), MIB(3)),
                                            sley_read_exact(p->reader, received[0], MIB(3)),
                                            sley_read_exact(p->writer, received[1], MIB(3)))),
                     0);
    assert_true(pattern_matches(received[0], MIB(3), 0));
    assert_true(pattern_matches(received[1], MIB(3), 1));
}

/* ---- Back-pressure ---- */

static void unsent_counts_output_until_the_kernel_has_it(void **state)
{
    struct stream_pair *p = *state;
    assert_int_equal(sley_stream_unsent(p->writer), 0);
    assert_int_equal(sley_try_write(p->writer, "abc", 3), 3);
    assert_in_range(sley_stream_unsent(p->writer), 3, 100); /* A layer may add framing. */
    assert_int_equal(sley_await(sley_flush(p->writer)), 0);
    assert_int_equal(sley_stream_unsent(p->writer), 0);
    assert_true(receives(p->reader, "abc"));
}

static void output_for_a_stalled_reader_is_bounded_and_not_lost(void **state)
{
    struct stream_pair *p = *state;
    size_t size = write_until_stalled(p->writer);
    assert_in_range(sley_stream_unsent(p->writer), 1, MIB(1));
    assert_rest_arrives(p, 0, size);
}

static void stream_that_is_no_longer_read_stops_receiving(void **state)
{
    struct stream_pair *p = *state;
    char byte;
    sley_future *first_read = sley_spawn(sley_read(p->reader, &byte, 1));
    size_t size = write_until_stalled(p->writer);
    assert_int_equal(join_and_release(first_read), 1);
    assert_in_range(size, 1, MIB(4));
    assert_loop_idles();
    assert_rest_arrives(p, 1, size);
}

static void mark_that_a_large_read_raised_comes_down_again(void **state)
{
    struct stream_pair *p = *state;
    char *buf = malloc(MIB(16));
    ssize_t result = park_then_cancel(sley_read_exact(p->reader, buf, MIB(16)));
    free(buf);
    assert_int_equal(result, -ECANCELED);
    size_t size = write_until_stalled(p->writer);
    assert_in_range(size, 1, MIB(4));
    assert_rest_arrives(p, 0, size);
}

static void writes_above_the_mark_wait_and_go_out_in_order(void **state)
{
    struct stream_pair *p = *state;
    size_t size = write_until_stalled(p->writer);
    sley_future *first = sley_spawn(sley_write(p->writer, pattern_at(size), KIB(20)));
    sley_future *second = sley_spawn(sley_write(p->writer, pattern_at(size + KIB(20)), 1));
    ssize_t result;
    assert_false(sley_future_done(first, &result));
    assert_false(sley_future_done(second, &result));
    assert_rest_arrives(p, 0, size + KIB(20) + 1);
    assert_int_equal(join_and_release(first), KIB(20));
    assert_int_equal(join_and_release(second), 1);
}

/* ---- Cancelling ---- */

static void cancelled_write_that_had_not_begun_takes_nothing(void **state)
{
    struct stream_pair *p = *state;
    sley_future *ahead = sley_spawn(sley_write(p->writer, pattern_at(0), MIB(4)));
    assert_int_equal(park_then_cancel(write_text(p->writer, "small")), -ECANCELED);
    assert_int_equal(park_then_cancel(sley_write(p->writer, pattern_at(7), MIB(8))), -ECANCELED);
    assert_rest_arrives(p, 0, MIB(4));
    assert_int_equal(join_and_release(ahead), MIB(4));
}

static void cancelled_flush_or_shutdown_loses_nothing(void **state)
{
    struct stream_pair *p = *state;
    size_t size = write_until_stalled(p->writer);
    assert_int_equal(park_then_cancel(sley_flush(p->writer)), -ECANCELED);
    assert_int_equal(park_then_cancel(sley_stream_shutdown(p->writer)), -ECANCELED);
    sley_future *more = sley_spawn(sley_write(p->writer, pattern_at(size), 10));
    assert_rest_arrives(p, 0, size + 10);
    assert_int_equal(join_and_release(more), 10);
}

/* Writes `size` bytes of the pattern, interrupts that once the reader has seen the first, and
 * gives the write's result. */
static ssize_t interrupt_midway(struct stream_pair *p, size_t size, bool by_closing)
{
    char *copy = pattern_copy(size);
    sley_future *writing = sley_spawn(sley_write(p->writer, copy, size));
    /* The reader stays idle, or it might take in all of the write. */
    run_until(raw_ready(sley_stream_fd(p->reader), POLLIN));
    ssize_t result;
    check(!sley_future_done(writing, &result));
    if (by_closing)
        close_stream(&p->writer);
    else
        sley_future_cancel(writing);
    result = join_and_release(writing);
    scrub_and_free(copy, size);
    return result;
}

/* What arrives is a true beginning of the output, and does not pass for the whole. */
static void assert_reader_sees_a_reset(struct stream_pair *p, size_t written)
{
    size_t size = 0;
    ssize_t end = read_pattern_to_end(p->reader, &size);
    assert_int_equal(end, p->kind->shows_reset ? -ECONNRESET : 0);
    assert_in_range(size, 0, written - 1);
}

static void write_cancelled_with_little_left_is_finished(void **state)
{
    struct stream_pair *p = *state;
    assert_int_equal(interrupt_midway(p, MIB(1), false), MIB(1));
    sley_future *next = sley_spawn(sley_write(p->writer, pattern_at(MIB(1)), 10));
    assert_rest_arrives(p, 0, MIB(1) + 10);
    assert_int_equal(join_and_release(next), 10);
}

static void write_cancelled_with_much_left_resets_the_stream(void **state)
{
    struct stream_pair *p = *state;
    assert_int_equal(interrupt_midway(p, MIB(2), false), -ECONNABORTED);
    assert_int_equal(sley_await(write_text(p->writer, "more")), -ECONNABORTED);
    assert_reader_sees_a_reset(p, MIB(2));
}

static void write_that_a_close_interrupts_with_little_left_is_finished(void **state)
{
    struct stream_pair *p = *state;
    assert_int_equal(interrupt_midway(p, MIB(1), true), MIB(1));
    size_t size = 0;
    assert_int_equal(read_pattern_to_end(p->reader, &size), 0);
    assert_int_equal(size, MIB(1));
}

static void write_that_a_close_interrupts_is_not_silently_torn(void **state)
{
    struct stream_pair *p = *state;
    ssize_t result = interrupt_midway(p, MIB(8), true);
    assert_true(result == -EBADF || result == -ECONNABORTED);
    assert_reader_sees_a_reset(p, MIB(8));
}

/* ---- Ending the output ---- */

static void shutdown_ends_the_sending_side_only(void **state)
{
    struct stream_pair *p = *state;
    if (p->kind->is_terminal)
        skip_because("not for this kind of stream");
    assert_int_equal(sley_try_write(p->writer, pattern_at(0), 100), 100);
    assert_rest_arrives(p, 0, 100);
    assert_int_equal(sley_await(sley_stream_shutdown(p->writer)), 0);
    assert_int_equal(sley_await(write_text(p->writer, "late")), -EPIPE);
    assert_int_equal(sley_try_write(p->writer, "late", 4), -EPIPE);
    if (p->kind->duplex) {
        send_text(p->reader, "answer");
        assert_true(receives(p->writer, "answer"));
    }
}

static void close_fails_waiting_ops_and_sends_what_was_written(void **state)
{
    struct stream_pair *p = *state;
    size_t written = write_until_stalled(p->writer);
    sley_future *write = sley_spawn(write_text(p->writer, "never taken"));
    sley_future *flush = sley_spawn(sley_flush(p->writer));
    close_stream(&p->writer);
    assert_int_equal(join_and_release(write), -EBADF);
    assert_int_equal(join_and_release(flush), -EBADF);
    size_t size = 0;
    assert_int_equal(read_pattern_to_end(p->reader, &size), 0);
    assert_int_equal(size, written);
}

static void reset_drops_unsent_output_and_fails_writes(void **state)
{
    struct stream_pair *p = *state;
    size_t written = write_until_stalled(p->writer);
    sley_future *waiting = sley_spawn(write_text(p->writer, "never taken"));
    sley_stream_reset(p->writer);
    assert_int_equal(join_and_release(waiting), -ECONNABORTED);
    assert_int_equal(sley_await(write_text(p->writer, "more")), -ECONNABORTED);
    assert_int_equal(sley_stream_unsent(p->writer), 0);
    assert_reader_sees_a_reset(p, written);
}

/* Tells whether SIGPIPE, if the system has it, would have ended the process, and sees that it will.
 */
static bool sigpipe_is_fatal(void)
{
    sigset_t blocked;
    return !HAS_POSIX ||
           (signal(SIGPIPE, SIG_DFL) == SIG_DFL &&
            pthread_sigmask(SIG_BLOCK, NULL, &blocked) == 0 && !sigismember(&blocked, SIGPIPE));
}

static void writing_to_a_reader_that_has_gone_fails_without_a_signal(void **state)
{
    struct stream_pair *p = *state;
    (void)sigpipe_is_fatal();
    close_stream(&p->reader);
    assert_true(is_broken_connection(sley_await(write_until_failure(p->writer))));
    assert_true(is_broken_connection(sley_await(sley_write(p->writer, pattern_at(0), MIB(2)))));
    assert_true(is_broken_connection(sley_try_write(p->writer, "x", 1)));
    assert_true(is_broken_connection(sley_await(sley_flush(p->writer))));
    assert_true(sigpipe_is_fatal());
}

static void waiting_writes_fail_when_the_reader_goes(void **state)
{
    struct stream_pair *p = *state;
    sley_future *large = sley_spawn(sley_write(p->writer, pattern_at(0), MIB(16)));
    sley_future *behind = sley_spawn(write_text(p->writer, "small"));
    let_input_arrive();
    sley_stream_reset(p->reader);
    close_stream(&p->reader);
    assert_true(is_broken_connection(join_and_release(large)));
    assert_true(is_broken_connection(join_and_release(behind)));
}

const struct CMUnitTest stream_write_tests[] = {
    cmocka_unit_test(parts_of_one_write_arrive_joined),
    cmocka_unit_test(write_may_have_more_parts_than_a_system_call),
    cmocka_unit_test(empty_writes_succeed_and_do_not_end_the_stream),
    cmocka_unit_test(write_too_large_to_count_is_refused),
    cmocka_unit_test(buffer_is_free_for_other_use_once_its_write_has_ended),
    cmocka_unit_test(writes_of_several_tasks_never_interleave),
    cmocka_unit_test(try_write_does_not_cut_into_a_large_write),
    cmocka_unit_test(both_ends_may_write_a_lot_at_once),
    cmocka_unit_test(unsent_counts_output_until_the_kernel_has_it),
    cmocka_unit_test(output_for_a_stalled_reader_is_bounded_and_not_lost),
    cmocka_unit_test(stream_that_is_no_longer_read_stops_receiving),
    cmocka_unit_test(mark_that_a_large_read_raised_comes_down_again),
    cmocka_unit_test(writes_above_the_mark_wait_and_go_out_in_order),
    cmocka_unit_test(cancelled_write_that_had_not_begun_takes_nothing),
    cmocka_unit_test(cancelled_flush_or_shutdown_loses_nothing),
    cmocka_unit_test(write_cancelled_with_little_left_is_finished),
    cmocka_unit_test(write_cancelled_with_much_left_resets_the_stream),
    cmocka_unit_test(write_that_a_close_interrupts_with_little_left_is_finished),
    cmocka_unit_test(write_that_a_close_interrupts_is_not_silently_torn),
    cmocka_unit_test(shutdown_ends_the_sending_side_only),
    cmocka_unit_test(close_fails_waiting_ops_and_sends_what_was_written),
    cmocka_unit_test(reset_drops_unsent_output_and_fails_writes),
    cmocka_unit_test(writing_to_a_reader_that_has_gone_fails_without_a_signal),
    cmocka_unit_test(waiting_writes_fail_when_the_reader_goes),
    {0},
};
