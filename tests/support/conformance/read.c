/* Stream conformance: what reads give, and what they leave behind. */
#include "support/conformance/conformance.h"
#include "support/net.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define LOWER "abcdefghijklmnopqrstuvwxyz"

/* Runs a read while the bytes arrive `step` at a time, and gives its result. */
static ssize_t read_in_steps(struct stream_pair *p, sley_op *read, const char *bytes, size_t size,
                             size_t step)
{
    sley_future *reading = sley_spawn(read);
    for (size_t at = 0; at < size; at += step) {
        send_bytes(p->writer, bytes + at, size - at < step ? size - at : step);
        let_others_run();
    }
    return join_and_release(reading);
}

static void end_output(struct stream_pair *p) { assert_int_equal(sley_await(end_of_output(p)), 0); }

/* ---- Plain reads ---- */

static void read_gives_what_has_arrived_up_to_its_capacity(void **state)
{
    struct stream_pair *p = *state;
    char buf[] = "........";
    send_text(p->writer, "abcde");
    assert_int_equal(sley_await(sley_read(p->reader, buf, 3)), 3);
    assert_string_equal(buf, "abc.....");
    assert_int_equal(sley_await(sley_read(p->reader, buf, 8)), 2);
    assert_memory_equal(buf, "de", 2);
}

static void read_that_is_never_run_takes_nothing(void **state)
{
    struct stream_pair *p = *state;
    char buf[8];
    send_text(p->writer, "data");
    sley_op *read = sley_read(p->reader, buf, sizeof buf);
    let_input_arrive();
    sley_discard(read);
    assert_true(receives(p->reader, "data"));
}

static void read_into_no_room_is_refused_rather_than_taken_for_the_end(void **state)
{
    struct stream_pair *p = *state;
    char buf[1];
    send_text(p->writer, "data");
    assert_int_equal(sley_await(sley_read(p->reader, buf, 0)), -EINVAL);
    assert_int_equal(sley_await(sley_read_until(p->reader, buf, sizeof buf, "", 0)), -EINVAL);
    assert_true(receives(p->reader, "data"));
}

static void asking_for_no_bytes_does_not_wait(void **state)
{
    struct stream_pair *p = *state;
    char buf[1];
    const void *data;
    assert_int_equal(sley_await(sley_read_exact(p->reader, buf, 0)), 0);
    assert_int_equal(sley_await(sley_peek(p->reader, &data, 0)), 0);
    send_text(p->writer, "data");
    assert_true(receives(p->reader, "data"));
}

static void handler_runs_later_even_if_the_bytes_are_already_there(void **state)
{
    struct stream_pair *p = *state;
    char buf[8];
    ssize_t result;
    send_text(p->writer, "-data");
    assert_true(receives(p->reader, "-"));
    start_into(&result, sley_read(p->reader, buf, sizeof buf));
    assert_int_equal(result, PENDING);
    assert_int_equal(sley_run(), 1);
    assert_int_equal(result, 4);
    assert_memory_equal(buf, "data", 4);
}

static void waiting_reads_are_served_oldest_first(void **state)
{
    struct stream_pair *p = *state;
    char first[4];
    char second[8];
    char third[2];
    sley_op *reads = sley_all_ok(sley_read_exact(p->reader, first, sizeof first),
                                 read_line(p->reader, second, sizeof second),
                                 sley_read_exact(p->reader, third, sizeof third));
    assert_int_equal(read_in_steps(p, reads, "a\nbcde\nfg", 9, 1), 0);
    assert_memory_equal(first, "a\nbc", 4);
    assert_memory_equal(second, "de\n", 3);
    assert_memory_equal(third, "fg", 2);
}

static void cancelling_the_oldest_read_lets_the_next_one_through(void **state)
{
    struct stream_pair *p = *state;
    char large[64];
    char small[3];
    sley_future *oldest = sley_spawn(sley_read_exact(p->reader, large, sizeof large));
    sley_future *next = sley_spawn(sley_read_exact(p->reader, small, sizeof small));
    send_text(p->writer, "abc");
    let_input_arrive();
    sley_future_cancel(oldest);
    assert_int_equal(join_and_release(oldest), -ECANCELED);
    assert_int_equal(join_and_release(next), 3);
    assert_memory_equal(small, "abc", 3);
}

/* ---- Exact reads ---- */

static void exact_read_ends_once_when_its_buffer_is_full(void **state)
{
    struct stream_pair *p = *state;
    char buf[64];
    assert_int_equal(read_in_steps(p, sley_read_exact(p->reader, buf, 64), pattern_at(0), 64, 16),
                     64);
    assert_true(pattern_matches(buf, 64, 0));
}

static void exact_read_that_times_out_leaves_its_bytes(void **state)
{
    struct stream_pair *p = *state;
    char buf[64];
    send_text(p->writer, "twenty bytes exactly");
    assert_int_equal(sley_await(sley_timeout(SLEY_MS(10), sley_read_exact(p->reader, buf, 64))),
                     -ETIMEDOUT);
    assert_true(receives(p->reader, "twenty bytes exactly"));
}

static void large_exact_read_that_is_cancelled_leaves_its_bytes(void **state)
{
    struct stream_pair *p = *state;
    char *buf = malloc(MIB(4));
    sley_future *reading = sley_spawn(sley_read_exact(p->reader, buf, MIB(4)));
    send_bytes(p->writer, pattern_at(0), MIB(3));
    sley_future_cancel(reading);
    ssize_t result = join_and_release(reading);
    free(buf);
    assert_int_equal(result, -ECANCELED);
    assert_rest_arrives(p, 0, MIB(3));
}

static void large_exact_read_gets_its_bytes_across_timeouts(void **state)
{
    struct stream_pair *p = *state;
    static char buf[KIB(600)];
    for (size_t sent = 0; sent < KIB(500); sent += KIB(100)) {
        sley_future *reading = sley_spawn(sley_read_exact(p->reader, buf, sizeof buf));
        send_bytes(p->writer, pattern_at(sent), KIB(100));
        let_input_arrive();
        sley_future_cancel(reading);
        assert_int_equal(join_and_release(reading), -ECANCELED);
        memset(buf, 0, sizeof buf);
    }
    sley_future *writing = sley_spawn(sley_write(p->writer, pattern_at(KIB(500)), KIB(101)));
    assert_int_equal(sley_await(sley_read_exact(p->reader, buf, sizeof buf)), sizeof buf);
    assert_true(pattern_matches(buf, sizeof buf, 0));
    assert_int_equal(join_and_release(writing), KIB(101));
    assert_rest_arrives(p, KIB(600), KIB(601));
}

static void large_exact_read_that_the_end_cuts_short_leaves_its_bytes(void **state)
{
    struct stream_pair *p = *state;
    static char buf[KIB(200)];
    sley_future *reading = sley_spawn(sley_read_exact(p->reader, buf, sizeof buf));
    send_bytes(p->writer, pattern_at(0), KIB(150));
    let_input_arrive();
    end_output(p);
    assert_int_equal(join_and_release(reading), -ENODATA);
    memset(buf, 0, sizeof buf);
    assert_int_equal(sley_await(sley_read_exact(p->reader, buf, KIB(150))), KIB(150));
    assert_true(pattern_matches(buf, KIB(150), 0));
}

static void consuming_under_a_large_exact_read_takes_the_first_bytes(void **state)
{
    struct stream_pair *p = *state;
    static char buf[KIB(200)];
    const void *data;
    send_bytes(p->writer, pattern_at(0), 10);
    assert_int_equal(sley_await(sley_peek(p->reader, &data, 10)), 10);
    sley_future *reading = sley_spawn(sley_read_exact(p->reader, buf, sizeof buf));
    send_bytes(p->writer, pattern_at(10), KIB(100));
    let_input_arrive();
    sley_consume(p->reader, 10);
    send_bytes(p->writer, pattern_at(10 + KIB(100)), KIB(100));
    assert_int_equal(join_and_release(reading), sizeof buf);
    assert_true(pattern_matches(buf, sizeof buf, 10));
}

static void large_exact_reads_that_race_may_share_their_memory(void **state)
{
    struct stream_pair *p = *state;
    struct stream_pair other = stream_pair_open();
    static char buf[KIB(200)];
    sley_future *racing =
        sley_spawn(sley_any_of(sley_timeout(AGES, sley_read_exact(p->reader, buf, sizeof buf)),
                               sley_read_exact(other.reader, buf, sizeof buf)));
    send_bytes(p->writer, pattern_at(0), KIB(100));
    let_input_arrive();
    send_bytes(other.writer, pattern_at(7), sizeof buf);
    assert_int_equal(join_and_release(racing), 1);
    assert_true(pattern_matches(buf, sizeof buf, 7));
    assert_rest_arrives(p, 0, KIB(100));
    stream_pair_close(&other);
}

/* ---- Reading up to a delimiter ---- */

static const size_t steps[] = {52, 1, 10};
static const char *const delimiters[] = {"Z", "XYZ"};

/* Searches the alphabet, however it arrives, and expects `rest` to be left. */
static void assert_alphabet_search(struct stream_pair *p, size_t cap, ssize_t result,
                                   const char *rest)
{
    for (size_t d = 0; d < COUNT_OF(delimiters); d++) {
        for (size_t s = 0; s < COUNT_OF(steps); s++) {
            char buf[64];
            const char *delimiter = delimiters[d];
            sley_op *read = sley_read_until(p->reader, buf, cap, delimiter, strlen(delimiter));
            assert_int_equal(read_in_steps(p, read, UPPER LOWER, 52, steps[s]), result);
            if (result > 0)
                assert_memory_equal(buf, UPPER, 26);
            assert_true(receives(p->reader, rest));
        }
    }
}

static void delimiter_read_takes_the_delimiter_and_no_more(void **state)
{
    assert_alphabet_search(*state, 64, 26, LOWER);
}

static void delimiter_may_end_on_the_last_byte_of_the_buffer(void **state)
{
    assert_alphabet_search(*state, 26, 26, LOWER);
}

static void delimiter_beyond_the_buffer_fails_and_takes_nothing(void **state)
{
    assert_alphabet_search(*state, 25, -EMSGSIZE, UPPER LOWER);
}

static void full_buffer_without_a_delimiter_fails_without_waiting_for_more(void **state)
{
    struct stream_pair *p = *state;
    char buf[4];
    send_text(p->writer, "abcd");
    assert_int_equal(sley_await(read_line(p->reader, buf, sizeof buf)), -EMSGSIZE);
    assert_true(receives(p->reader, "abcd"));
}

static void lines_of_one_write_are_read_one_by_one(void **state)
{
    struct stream_pair *p = *state;
    const char *lines = "a\nb\nc\n";
    send_text(p->writer, lines);
    for (; *lines; lines += 2) {
        char buf[16];
        assert_int_equal(sley_await(read_line(p->reader, buf, sizeof buf)), 2);
        assert_memory_equal(buf, lines, 2);
    }
}

static void delimiter_is_found_after_a_false_start_wherever_the_input_is_cut(void **state)
{
    struct stream_pair *p = *state;
    const char *const inputs[] = {"aaab", "\0\0\0b"};
    for (size_t i = 0; i < COUNT_OF(inputs); i++) {
        for (size_t cut = 1; cut < 4; cut++) {
            char buf[16];
            const char *input = inputs[i];
            sley_future *reading =
                sley_spawn(sley_read_until(p->reader, buf, sizeof buf, input + 1, 3));
            send_bytes(p->writer, input, cut);
            let_input_arrive();
            send_bytes(p->writer, input + cut, 4 - cut);
            assert_int_equal(join_and_release(reading), 4);
            assert_memory_equal(buf, input, 4);
        }
    }
}

static void line_loses_its_ending_wherever_the_input_is_cut(void **state)
{
    struct stream_pair *p = *state;
    static const char *const cases[][2] = {
        {"one\n", "one"}, {"two\r\n", "two"}, {"\n", ""}, {"\r\n", ""}, {"a\rb\r\r\n", "a\rb\r"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        for (size_t size = strlen(cases[i][0]), step = 1; step <= size; step++) {
            char line[] = "........";
            sley_op *read = sley_read_line(p->reader, line, size);
            assert_int_equal(read_in_steps(p, read, cases[i][0], size, step), size);
            assert_string_equal(line, cases[i][1]);
            assert_int_equal(line[size], '.');
        }
}

static void last_line_needs_no_ending(void **state)
{
    struct stream_pair *p = *state;
    char line[5];
    send_text(p->writer, "a\nlast");
    assert_int_equal(sley_await(sley_read_line(p->reader, line, sizeof line)), 2);
    assert_int_equal(park_then_cancel(sley_read_line(p->reader, line, sizeof line)), -ECANCELED);
    end_output(p);
    assert_int_equal(sley_await(sley_read_line(p->reader, line, 4)), -EMSGSIZE);
    assert_int_equal(sley_await(sley_read_line(p->reader, line, sizeof line)), 4);
    assert_string_equal(line, "last");
    assert_int_equal(sley_await(sley_read_line(p->reader, line, sizeof line)), 0);
}

static void line_that_cannot_be_a_string_fails_and_takes_nothing(void **state)
{
    struct stream_pair *p = *state;
    char line[8];
    send_bytes(p->writer, "a\0b\n", 4);
    assert_int_equal(sley_await(sley_read_line(p->reader, line, 0)), -EINVAL);
    assert_int_equal(sley_await(sley_read_line(p->reader, line, 3)), -EMSGSIZE);
    assert_int_equal(sley_await(sley_read_line(p->reader, line, sizeof line)), -EILSEQ);
    assert_int_equal(sley_await(sley_read_until(p->reader, line, sizeof line, "\n", 1)), 4);
    assert_memory_equal(line, "a\0b\n", 4);
}

static void delimiter_is_copied(void **state)
{
    struct stream_pair *p = *state;
    char buf[16];
    char delimiter[] = "cd";
    sley_op *read = sley_read_until(p->reader, buf, sizeof buf, delimiter, 2);
    explicit_bzero(delimiter, sizeof delimiter);
    assert_int_equal(read_in_steps(p, read, "abcd\0\0", 6, 6), 4);
}

static void cancelled_search_leaves_its_bytes_in_order(void **state)
{
    struct stream_pair *p = *state;
    char buf[64];
    send_text(p->writer, "abcdefgh");
    assert_int_equal(park_then_cancel(sley_read_until(p->reader, buf, 64, "\r\n\r\n", 4)),
                     -ECANCELED);
    send_text(p->writer, "\r\n\r\n");
    assert_int_equal(sley_await(sley_read_until(p->reader, buf, 64, "\r\n\r\n", 4)), 12);
    assert_memory_equal(buf, "abcdefgh\r\n\r\n", 12);
}

static void search_for_another_delimiter_starts_from_the_beginning(void **state)
{
    struct stream_pair *p = *state;
    char buf[64];
    send_text(p->writer, "ab|cdefgh");
    assert_int_equal(sley_await(sley_timeout(SLEY_MS(5), read_line(p->reader, buf, 64))),
                     -ETIMEDOUT);
    send_text(p->writer, "|");
    assert_int_equal(sley_await(sley_read_until(p->reader, buf, 64, "|", 1)), 3);
}

#define LINES_SIZE FEWER_IF_SLOW(MIB(4))

/* Gives the processor time for lines that arrive in small pieces, full of false starts. */
static sley_ns time_to_read_lines(struct stream_pair *p, size_t line_size)
{
    char piece[KIB(1)];
    for (size_t i = 0; i < sizeof piece; i++)
        piece[i] = "\r\n\rx"[i % 4];
    char *line = malloc(line_size + 4);
    sley_ns start = process_cpu_time();
    for (size_t total = 0; total < LINES_SIZE; total += line_size) {
        sley_future *reading =
            sley_spawn(sley_read_until(p->reader, line, line_size + 4, "\r\n\r\n", 4));
        for (size_t sent = 0; sent < line_size; sent += sizeof piece) {
            send_bytes(p->writer, piece, sizeof piece);
            sley_poll();
        }
        send_text(p->writer, "\r\n\r\n");
        check_equal(join_and_release(reading), line_size + 4);
    }
    free(line);
    return process_cpu_time() - start;
}

static void search_takes_time_in_proportion_to_its_size(void **state)
{
    /* Searching or copying from the beginning each time would make this ratio near 256. */
    sley_ns short_lines = time_to_read_lines(*state, KIB(16));
    sley_ns one_long_line = time_to_read_lines(*state, LINES_SIZE);
    assert_in_range(one_long_line, 0, (5 * short_lines) + SLEY_MS(50));
}

/* ---- Peeking ---- */

static void peek_lends_input_until_it_is_consumed(void **state)
{
    struct stream_pair *p = *state;
    const void *data;
    send_text(p->writer, "abcdef");
    assert_int_equal(sley_await(sley_peek(p->reader, &data, 1)), 6);
    assert_memory_equal(data, "abcdef", 6);
    sley_consume(p->reader, 0);
    sley_consume(p->reader, 2);
    assert_int_equal(sley_await(sley_peek(p->reader, &data, 4)), 4);
    assert_memory_equal(data, "cdef", 4);
    sley_consume(p->reader, 1);
    assert_true(receives(p->reader, "def"));
}

static ssize_t peek_at_pattern(sley_stream *s, size_t min)
{
    const void *data;
    ssize_t n = sley_await(sley_peek(s, &data, min));
    check(n > 0 ? pattern_matches(data, (size_t)n, 0) : data == NULL);
    return n;
}

static ssize_t peek_at_forty_bytes(void *s) { return peek_at_pattern(s, 40); }

static void peek_waits_for_its_minimum_and_lends_it_in_one_piece(void **state)
{
    struct stream_pair *p = *state;
    sley_op *peek = sley_task(peek_at_forty_bytes, p->reader);
    assert_int_equal(read_in_steps(p, peek, pattern_at(0), 42, 7), 42);
    assert_rest_arrives(p, 0, 42);
}

static void cancelled_peek_lends_nothing_and_takes_nothing(void **state)
{
    struct stream_pair *p = *state;
    send_bytes(p->writer, pattern_at(0), 39);
    assert_int_equal(park_then_cancel(sley_task(peek_at_forty_bytes, p->reader)), -ECANCELED);
    assert_rest_arrives(p, 0, 39);
}

static void consuming_more_than_is_there_takes_nothing(void **state)
{
    struct stream_pair *p = *state;
    send_bytes(p->writer, pattern_at(0), 4);
    assert_int_equal(peek_at_pattern(p->reader, 4), 4);
    sley_consume(p->reader, 5);
    assert_logged_once("consume");
    assert_rest_arrives(p, 0, 4);
}

static void lent_input_stays_in_place_while_more_arrives(void **state)
{
    struct stream_pair *p = *state;
    const void *data;
    send_bytes(p->writer, pattern_at(0), 10);
    assert_int_equal(sley_await(sley_peek(p->reader, &data, 10)), 10);
    for (size_t sent = 10; sent < KIB(30); sent += 1000) {
        assert_int_equal(sley_try_write(p->writer, pattern_at(sent), 1000), 1000);
        let_others_run();
        assert_true(pattern_matches(data, 10, 0));
    }
    assert_rest_arrives(p, 0, 31010);
}

static void peek_reaches_sixteen_mebibytes_and_no_further(void **state)
{
    struct stream_pair *p = *state;
    assert_int_equal(peek_at_pattern(p->reader, MIB(16) + 1), -EMSGSIZE);
    assert_int_equal(peek_at_pattern(p->reader, SIZE_MAX), -EMSGSIZE);
    sley_future *writing = sley_spawn(sley_write(p->writer, pattern_at(0), MIB(16)));
    assert_int_equal(peek_at_pattern(p->reader, MIB(16)), MIB(16));
    sley_consume(p->reader, MIB(16) - 5);
    assert_int_equal(join_and_release(writing), MIB(16));
    assert_rest_arrives(p, MIB(16) - 5, MIB(16));
}

/* ---- The end of the input ---- */

static void every_kind_of_read_gives_zero_at_a_clean_end_again_and_again(void **state)
{
    struct stream_pair *p = *state;
    char buf[8];
    const void *data;
    end_output(p);
    for (int round = 0; round < 2; round++) {
        assert_int_equal(sley_await(sley_read(p->reader, buf, sizeof buf)), 0);
        assert_int_equal(sley_await(sley_read_exact(p->reader, buf, sizeof buf)), 0);
        assert_int_equal(sley_await(read_line(p->reader, buf, sizeof buf)), 0);
        assert_int_equal(sley_await(sley_peek(p->reader, &data, 1)), 0);
    }
}

static void reads_that_the_end_cuts_short_fail_and_take_nothing(void **state)
{
    struct stream_pair *p = *state;
    char buf[8];
    sley_future *waiting = sley_spawn(read_line(p->reader, buf, sizeof buf));
    send_bytes(p->writer, pattern_at(0), 3);
    close_stream(&p->writer);
    assert_int_equal(join_and_release(waiting), -ENODATA);
    assert_int_equal(sley_await(sley_read_exact(p->reader, buf, 4)), -ENODATA);
    assert_int_equal(peek_at_pattern(p->reader, 4), -ENODATA);
    size_t size = 0;
    assert_int_equal(read_pattern_to_end(p->reader, &size), 0);
    assert_int_equal(size, 3);
}

static void end_that_arrives_with_the_last_byte_is_seen(void **state)
{
    struct stream_pair *p = *state;
    char buf[8];
    sley_future *waiting = sley_spawn(sley_read(p->reader, buf, sizeof buf));
    let_others_run();
    assert_int_equal(sley_try_write(p->writer, "x", 1), 1);
    close_stream(&p->writer);
    assert_int_equal(join_and_release(waiting), 1);
    assert_int_equal(read_end(p->reader), 0);
}

static ssize_t write_a_megabyte_and_close(void *arg)
{
    struct stream_pair *p = arg;
    check_equal(sley_await(sley_write(p->writer, pattern_at(0), 1000000)), 1000000);
    close_stream(&p->writer);
    return 0;
}

static void everything_written_before_a_close_is_read_in_odd_sizes(void **state)
{
    struct stream_pair *p = *state;
    static char buf[70001];
    const size_t caps[] = {1, 7, 4095, 13, 4097, sizeof buf, 331};
    assert_int_equal(sley_start(sley_task(write_a_megabyte_and_close, p)), 0);
    size_t size = 0;
    for (size_t i = 0; size < 1000000; i++) {
        size_t cap = caps[i % COUNT_OF(caps)];
        ssize_t n = sley_await(sley_read(p->reader, buf, cap));
        assert_in_range(n, 1, cap);
        assert_true(pattern_matches(buf, (size_t)n, size));
        size += (size_t)n;
    }
    assert_int_equal(read_end(p->reader), 0);
}

static void close_fails_waiting_reads_and_reaches_the_peer(void **state)
{
    struct stream_pair *p = *state;
    char buf[2][8];
    ssize_t by_handler;
    start_into(&by_handler, sley_read(p->reader, buf[0], 8));
    sley_future *by_task = sley_spawn(in_task(read_line(p->reader, buf[1], 8)));
    let_others_run();
    close_stream(&p->reader);
    assert_int_equal(by_handler, PENDING);
    assert_int_equal(join_and_release(by_task), -EBADF);
    run_until(by_handler != PENDING);
    assert_int_equal(by_handler, -EBADF);
    if (p->kind->duplex)
        assert_int_equal(read_end(p->writer), 0);
}

/* ---- Beside other ops ---- */

static void ops_that_were_made_before_the_close_fail(void **state)
{
    struct stream_pair *p = *state;
    char buf[8];
    send_text(p->writer, "data");
    sley_op *ops[] = {sley_read(p->reader, buf, sizeof buf), write_text(p->writer, "late"),
                      sley_flush(p->writer), sley_stream_shutdown(p->writer)};
    stream_pair_close(p);
    for (size_t i = 0; i < COUNT_OF(ops); i++)
        assert_int_equal(sley_await(ops[i]), -EBADF);
}

static void only_the_winning_read_takes_bytes(void **state)
{
    struct stream_pair *p = *state;
    struct stream_pair other = stream_pair_open();
    sley_stream *readers[] = {p->reader, other.reader};
    for (int round = 0; round < 40; round++) {
        char buf[2][4];
        ssize_t results[2];
        sley_op *race = sley_any_of(
            sley_into(&results[0], sley_timeout(AGES, sley_read(readers[0], buf[0], 4))),
            sley_named("line", sley_into(&results[1], read_line(readers[1], buf[1], 4))));
        /* Both lines leave in one tick, so both reads could end in the next. */
        sley_future *racing = sley_spawn(round % 2 ? race : sley_sequence(sley_sleep(0), race));
        assert_int_equal(sley_try_write(round % 4 < 2 ? p->writer : other.writer, "abc\n", 4), 4);
        assert_int_equal(sley_try_write(round % 4 < 2 ? other.writer : p->writer, "abc\n", 4), 4);
        assert_in_range(join_and_release(racing), 0, 1);
        size_t loser = results[0] == 4;
        assert_int_equal(results[!loser], 4);
        assert_int_equal(results[loser], -ECANCELED);
        assert_true(receives(readers[loser], "abc\n"));
    }
    assert_rest_arrives(p, 0, 0);
    assert_rest_arrives(&other, 0, 0);
    stream_pair_close(&other);
}

static void only_one_of_two_racing_reads_of_a_stream_takes_bytes(void **state)
{
    struct stream_pair *p = *state;
    char buf[2][2];
    sley_op *race = sley_any_of(sley_read(p->reader, buf[0], 2), sley_read(p->reader, buf[1], 2));
    assert_int_equal(read_in_steps(p, race, "abcd", 4, 4), 0);
    assert_memory_equal(buf[0], "ab", 2);
    assert_true(receives(p->reader, "cd"));
}

enum { NUMBERS = HAS_POSIX ? 100000 : 10000, TIMER_WON = 1 };

static ssize_t write_numbers(void *writer)
{
    for (uint32_t number = 0; number < NUMBERS; number++) {
        if (!check_equal(sley_await(sley_write(writer, &number, sizeof number)), sizeof number))
            break;
        if (number % 10000 == 0) /* However slow the reader is, it has to run dry. */
            sley_await(sley_key_wait(TIMER_WON));
        else if (random_below(50) == 0)
            sley_await(sley_sleep((sley_ns)random_below(SLEY_US(20))));
    }
    return 0;
}

static void reads_that_race_a_short_timer_get_everything_once(void **state)
{
    struct stream_pair *p = *state;
    sley_future *writing = sley_spawn(sley_task(write_numbers, p->writer));
    size_t timeouts = 0;
    for (uint32_t expected = 0; expected < NUMBERS;) {
        uint32_t number;
        ssize_t winner = sley_await(sley_any_of(sley_read_exact(p->reader, &number, sizeof number),
                                                sley_sleep((sley_ns)random_below(SLEY_US(10)))));
        if (winner == 0)
            assert_int_equal(number, expected++);
        else
            timeouts += sley_key_notify(TIMER_WON, 0);
    }
    assert_int_equal(join_and_release(writing), 0);
    assert_int_equal(timeouts, NUMBERS / 10000);
    assert_rest_arrives(p, 0, 0);
}

/* Reads with a rival that is always ready, as a busy channel is. Gives the read's result. */
static ssize_t read_without_parking(sley_stream *s, void *buf, size_t cap)
{
    ssize_t count = -ECANCELED;
    for (sley_ns end = sley_now() + SLEY_S(5); count == -ECANCELED && sley_now() < end;) {
        check(sley_await(sley_any_of(sley_into(&count, sley_read(s, buf, cap)),
                                     sley_all_of_n(NULL, 0))) >= 0);
        let_others_run();
    }
    return count;
}

static void read_whose_rival_is_always_ready_gets_its_bytes(void **state)
{
    struct stream_pair *p = *state;
    char buf[8];
    send_text(p->writer, "a");
    assert_int_equal(read_without_parking(p->reader, buf, sizeof buf), 1);
    assert_int_equal(buf[0], 'a');
    end_output(p);
    assert_int_equal(read_without_parking(p->reader, buf, sizeof buf), 0);
}

static void flood_beside_a_conversation_reaches_a_read_whose_rival_is_always_ready(void **state)
{
    struct stream_pair *p = *state;
    struct stream_pair other = stream_pair_open();
    static char buf[KIB(64)];
    sley_future *writing = sley_spawn(sley_write(p->writer, pattern_at(0), MIB(1)));
    assert_int_equal(sley_await(sley_read_exact(p->reader, buf, sizeof buf)), sizeof buf);
    for (size_t offset = sizeof buf; offset < MIB(1);) {
        send_text(other.writer, "x");
        assert_true(receives(other.reader, "x"));
        ssize_t count = read_without_parking(p->reader, buf, sizeof buf);
        assert_in_range(count, 1, sizeof buf);
        assert_true(pattern_matches(buf, (size_t)count, offset));
        offset += (size_t)count;
    }
    assert_int_equal(join_and_release(writing), MIB(1));
    stream_pair_close(&other);
}

static ssize_t read_past_the_end(void *reader)
{
    char byte;
    ssize_t n;
    while ((n = sley_await(sley_read(reader, &byte, 1))) == 0)
        continue;
    return n;
}

static void reads_that_are_always_ready_starve_neither_timers_nor_tasks(void **state)
{
    struct stream_pair *p = *state;
    end_output(p);
    assert_int_equal(read_end(p->reader), 0);
    sley_ns start = steady_now();
    sley_future *reading = sley_spawn(sley_timeout(AGES, sley_task(read_past_the_end, p->reader)));
    assert_int_equal(run_in_task(sley_sequence(sley_yield(), sley_sleep(SLEY_MS(1)))), 0);
    sley_future_cancel(reading);
    assert_int_equal(join_and_release(reading), -ECANCELED);
    assert_int_equal(sley_await(sley_timeout(SLEY_MS(50), sley_task(read_past_the_end, p->reader))),
                     -ETIMEDOUT);
    assert_elapsed(start, SLEY_MS(50));
}

struct peeker {
    sley_stream *stream;
    bool in_race;
    bool stopped;
};

/* Tells whether it was stopped, which takes a turn of something else. */
static ssize_t peek_until_stopped(void *arg)
{
    struct peeker *peeker = arg;
    for (int peeks = 0; peeks < 1000 && !peeker->stopped; peeks++) {
        const void *data = NULL;
        sley_op *peek = sley_peek(peeker->stream, &data, 1);
        check(sley_await(peeker->in_race ? sley_any_of(peek, sley_sleep(AGES)) : peek) >= 0);
        check(data && *(const char *)data == 'x');
    }
    return peeker->stopped;
}

static void stop_peeker(void *peeker) { ((struct peeker *)peeker)->stopped = true; }

static void peeks_that_are_always_ready_let_others_run(void **state)
{
    struct stream_pair *p = *state;
    const void *data;
    send_text(p->writer, "x");
    assert_int_equal(sley_await(sley_peek(p->reader, &data, 1)), 1);
    for (int in_race = 0; in_race < 2; in_race++) {
        struct peeker peeker = {p->reader, .in_race = in_race};
        assert_int_equal(sley_post(sley_loop_executor(sley_this_loop()), stop_peeker, &peeker), 0);
        assert_int_equal(sley_await(sley_task(peek_until_stopped, &peeker)), true);
    }
}

static void unbind_whose_rival_is_always_ready_wins(void **state)
{
    struct stream_pair *p = *state;
    send_text(p->writer, "ab");
    assert_true(receives(p->reader, "a"));
    ssize_t winner = 1;
    for (sley_ns end = sley_now() + SLEY_S(5); winner == 1 && sley_now() < end;)
        winner = sley_await(sley_any_of(sley_stream_unbind(p->reader), sley_all_of_n(NULL, 0)));
    assert_int_equal(winner, 0);
    assert_true(receives(p->reader, "b"));
}

const struct CMUnitTest stream_read_tests[] = {
    cmocka_unit_test(read_gives_what_has_arrived_up_to_its_capacity),
    cmocka_unit_test(read_that_is_never_run_takes_nothing),
    cmocka_unit_test(read_into_no_room_is_refused_rather_than_taken_for_the_end),
    cmocka_unit_test(asking_for_no_bytes_does_not_wait),
    cmocka_unit_test(handler_runs_later_even_if_the_bytes_are_already_there),
    cmocka_unit_test(waiting_reads_are_served_oldest_first),
    cmocka_unit_test(cancelling_the_oldest_read_lets_the_next_one_through),
    cmocka_unit_test(exact_read_ends_once_when_its_buffer_is_full),
    cmocka_unit_test(exact_read_that_times_out_leaves_its_bytes),
    cmocka_unit_test(large_exact_read_that_is_cancelled_leaves_its_bytes),
    cmocka_unit_test(large_exact_read_gets_its_bytes_across_timeouts),
    cmocka_unit_test(large_exact_read_that_the_end_cuts_short_leaves_its_bytes),
    cmocka_unit_test(consuming_under_a_large_exact_read_takes_the_first_bytes),
    cmocka_unit_test(large_exact_reads_that_race_may_share_their_memory),
    cmocka_unit_test(delimiter_read_takes_the_delimiter_and_no_more),
    cmocka_unit_test(delimiter_may_end_on_the_last_byte_of_the_buffer),
    cmocka_unit_test(delimiter_beyond_the_buffer_fails_and_takes_nothing),
    cmocka_unit_test(full_buffer_without_a_delimiter_fails_without_waiting_for_more),
    cmocka_unit_test(lines_of_one_write_are_read_one_by_one),
    cmocka_unit_test(delimiter_is_found_after_a_false_start_wherever_the_input_is_cut),
    cmocka_unit_test(delimiter_is_copied),
    cmocka_unit_test(line_loses_its_ending_wherever_the_input_is_cut),
    cmocka_unit_test(last_line_needs_no_ending),
    cmocka_unit_test(line_that_cannot_be_a_string_fails_and_takes_nothing),
    cmocka_unit_test(cancelled_search_leaves_its_bytes_in_order),
    cmocka_unit_test(search_for_another_delimiter_starts_from_the_beginning),
    cmocka_unit_test(search_takes_time_in_proportion_to_its_size),
    cmocka_unit_test(peek_lends_input_until_it_is_consumed),
    cmocka_unit_test(peek_waits_for_its_minimum_and_lends_it_in_one_piece),
    cmocka_unit_test(cancelled_peek_lends_nothing_and_takes_nothing),
    cmocka_unit_test(consuming_more_than_is_there_takes_nothing),
    cmocka_unit_test(lent_input_stays_in_place_while_more_arrives),
    cmocka_unit_test(peek_reaches_sixteen_mebibytes_and_no_further),
    cmocka_unit_test(every_kind_of_read_gives_zero_at_a_clean_end_again_and_again),
    cmocka_unit_test(reads_that_the_end_cuts_short_fail_and_take_nothing),
    cmocka_unit_test(end_that_arrives_with_the_last_byte_is_seen),
    cmocka_unit_test(everything_written_before_a_close_is_read_in_odd_sizes),
    cmocka_unit_test(close_fails_waiting_reads_and_reaches_the_peer),
    cmocka_unit_test(ops_that_were_made_before_the_close_fail),
    cmocka_unit_test(only_the_winning_read_takes_bytes),
    cmocka_unit_test(only_one_of_two_racing_reads_of_a_stream_takes_bytes),
    cmocka_unit_test(reads_that_race_a_short_timer_get_everything_once),
    cmocka_unit_test(read_whose_rival_is_always_ready_gets_its_bytes),
    cmocka_unit_test(flood_beside_a_conversation_reaches_a_read_whose_rival_is_always_ready),
    cmocka_unit_test(reads_that_are_always_ready_starve_neither_timers_nor_tasks),
    cmocka_unit_test(peeks_that_are_always_ready_let_others_run),
    cmocka_unit_test(unbind_whose_rival_is_always_ready_wins),
    {0},
};
