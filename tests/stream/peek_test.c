/* How long the bytes that a peek lends stay in place, and when their memory is given up.
 *
 * The stream is a cached file, whose peeks each fill a new buffer without waiting. */
#include "support/scratch.h"
#include "support/streams.h"

enum { PEEKS = 6 }; /* Too few for the caller to be made to yield among them. */

static sley_stream *open_pattern(size_t size)
{
    sley_stream *s = NULL;
    put_file("pattern", pattern_at(0), size);
    assert_int_equal(sley_await(sley_file_open_stream(&s, "pattern", O_RDONLY, 0)), 0);
    return s;
}

static void note_turn(void *parked) { *(bool *)parked = true; }

/* Gives 0, or 1 if the caller had to park. */
static ssize_t peek_and_look_back(void *s)
{
    static bool parked;
    const void *data[PEEKS];
    size_t offsets[PEEKS + 1] = {0};
    check_equal(sley_await(sley_yield()), 0);
    parked = false;
    check_equal(sley_post(sley_loop_executor(sley_this_loop()), note_turn, &parked), 0);
    for (size_t i = 0; i < PEEKS && !parked; i++) {
        ssize_t size = sley_await(sley_peek(s, &data[i], 1));
        if (!check(size > 0))
            break;
        offsets[i + 1] = offsets[i] + (size_t)size;
        sley_consume(s, (size_t)size);
    }
    for (size_t i = 0; i < PEEKS && !parked; i++)
        check(pattern_matches(data[i], offsets[i + 1] - offsets[i], offsets[i]));
    return parked;
}

static void assert_loans_last(bool in_a_task)
{
    sley_stream *s = open_pattern(MIB(1));
    ssize_t parked =
        in_a_task ? run_in_task(sley_task(peek_and_look_back, s)) : peek_and_look_back(s);
    sley_stream_close(s);
    if (parked)
        skip_because("this file system makes reads wait");
}

static void every_loan_lasts_until_the_task_parks(void **state)
{
    (void)state;
    assert_loans_last(true);
}

static void every_loan_lasts_until_the_thread_waits(void **state)
{
    (void)state;
    assert_loans_last(false);
}

/* Gives by how much the process grew on the way. */
static ssize_t peek_to_the_end(void *s)
{
    size_t before = resident_bytes();
    const void *data;
    for (ssize_t size; (size = sley_await(sley_peek(s, &data, 1))) > 0;) {
        sley_consume(s, (size_t)size);
        check_equal(sley_await(sley_yield()), 0);
    }
    size_t after = resident_bytes();
    return after > before ? (ssize_t)(after - before) : 0;
}

static void loans_are_given_up_while_a_later_one_is_in_use(void **state)
{
    (void)state;
    if (UNDER_SANITIZER)
        skip_because("a sanitizer keeps freed memory");
    sley_stream *s = open_pattern(MIB(16));
    assert_in_range(peek_to_the_end(s), 0, MIB(4));
    sley_stream_close(s);
    s = open_pattern(MIB(16));
    assert_in_range(run_in_task(sley_task(peek_to_the_end, s)), 0, MIB(4));
    sley_stream_close(s);
}

RUN_TESTS(scratch_test(every_loan_lasts_until_the_task_parks),
          scratch_test(every_loan_lasts_until_the_thread_waits),
          scratch_test(loans_are_given_up_while_a_later_one_is_in_use))
