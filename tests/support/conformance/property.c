/* Stream conformance: however a stream is cut, read and interrupted, the same bytes come back. */
#include "support/conformance/conformance.h"

#include <errno.h>
#include <string.h>

enum { MAX_INPUT = 1 << 19, MAX_PIECE = 1 << 17, MAX_DELIMITER = 6 };

struct run {
    struct stream_pair pair;
    char input[MAX_INPUT];
    size_t size;
    size_t taken; /* By the reader. */
    char buf[MAX_PIECE];
};

static size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

/* From 1 to `most`. Each order of magnitude is as likely as the next. */
static size_t random_size(size_t most)
{
    return 1 + random_below(smaller(most, (size_t)2 << random_below(18)));
}

static sley_ns random_moment(void) { return (sley_ns)random_below(SLEY_US(60)); }

/* Runs op in one of several ways that may cancel it. Gives op's result, or -ECANCELED.
 * What op lends lasts only until the caller parks, so such an op is never spawned. */
static ssize_t await_with_interruptions(sley_op *op, bool lends)
{
    ssize_t result = PENDING;
    switch (random_below(lends ? 4 : 5)) {
    case 0:
        return sley_await(op);
    case 1:
        result = sley_await(sley_timeout(random_moment(), op));
        return result == -ETIMEDOUT ? -ECANCELED : result;
    case 2:
        sley_await(sley_any_of(sley_into(&result, op), sley_yield()));
        return result;
    case 3:
        sley_await(sley_any_of(sley_sleep(random_moment()), sley_into(&result, op)));
        return result;
    default: {
        sley_future *future = sley_spawn(op);
        for (size_t turns = random_below(3); turns > 0; turns--)
            sley_await(sley_sleep(0));
        sley_future_cancel(future);
        return join_and_release(future);
    }
    }
}

/* ---- The writer ---- */

static ssize_t write_somehow(sley_stream *s, char *bytes, size_t size)
{
    size_t cut = random_below(size + 1);
    struct iovec parts[] = {{bytes, cut}, {bytes + cut, size - cut}};
    switch (random_below(3)) {
    case 0:
        return await_with_interruptions(sley_write(s, bytes, size), false);
    case 1:
        return await_with_interruptions(sley_writev(s, parts, 2), false);
    default:
        return sley_try_write(s, bytes, size);
    }
}

static ssize_t write_input(void *arg)
{
    struct run *run = arg;
    sley_stream *s = run->pair.writer;
    for (size_t sent = 0; sent < run->size;) {
        size_t size = random_size(smaller(run->size - sent, random_below(8) ? 500 : MAX_PIECE));
        ssize_t result = write_somehow(s, run->input + sent, size);
        if (result != -ECANCELED && result != -EAGAIN) {
            if (!check_equal(result, size))
                return -EBADMSG;
            sent += size;
        }
        if (random_below(2))
            sley_await(sley_sleep(random_below(4) ? 0 : random_moment()));
    }
    return sley_await(end_of_output(&run->pair));
}

/* ---- The reader. Each step gives whether its result was the one that the input calls for. ---- */

static size_t left(const struct run *run) { return run->size - run->taken; }

static bool comes_next(const struct run *run, const void *bytes, ssize_t n)
{
    return check((size_t)n <= left(run)) &&
           check(memcmp(bytes, run->input + run->taken, (size_t)n) == 0);
}

static bool take(struct run *run, ssize_t n)
{
    if (n <= 0)
        return true;
    bool right = comes_next(run, run->buf, n);
    run->taken += (size_t)n;
    return right;
}

static bool read_some(struct run *run, size_t cap)
{
    ssize_t n = await_with_interruptions(sley_read(run->pair.reader, run->buf, cap), false);
    return n == -ECANCELED || (check(n > 0 && (size_t)n <= cap) && take(run, n));
}

static bool read_exactly(struct run *run, size_t size)
{
    ssize_t expected = size <= left(run) ? (ssize_t)size : -ENODATA;
    ssize_t n = await_with_interruptions(sley_read_exact(run->pair.reader, run->buf, size), false);
    return n == -ECANCELED || (check_equal(n, expected) && take(run, n));
}

static void fill_with_few_letters(char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        bytes[i] = "aaab\n"[random_below(6)]; /* The sixth is a zero byte. */
}

static bool read_to_delimiter(struct run *run, size_t cap)
{
    char delimiter[MAX_DELIMITER];
    size_t size = random_size(smaller(MAX_DELIMITER, cap));
    fill_with_few_letters(delimiter, size);
    if (cap == left(run))
        cap--; /* Else a miss would be both too long and cut short. */
    if (cap < size)
        return true;

    ssize_t expected = cap < left(run) ? -EMSGSIZE : -ENODATA;
    for (size_t end = size; expected < 0 && end <= smaller(cap, left(run)); end++)
        if (memcmp(run->input + run->taken + end - size, delimiter, size) == 0)
            expected = (ssize_t)end;
    ssize_t n = await_with_interruptions(
        sley_read_until(run->pair.reader, run->buf, cap, delimiter, size), false);
    return n == -ECANCELED || (check_equal(n, expected) && take(run, n));
}

static bool peek_and_consume(struct run *run, size_t min)
{
    const void *data = NULL;
    ssize_t n = await_with_interruptions(sley_peek(run->pair.reader, &data, min), true);
    if (n == -ECANCELED)
        return check(data == NULL);
    if (min > left(run))
        return check_equal(n, -ENODATA);
    if (!check(n >= (ssize_t)min) || !comes_next(run, data, n))
        return false;
    size_t consumed = random_size((size_t)n + 1) - 1;
    sley_consume(run->pair.reader, consumed);
    run->taken += consumed;
    return true;
}

static ssize_t read_input(void *arg)
{
    static bool (*const steps[])(struct run * run, size_t size) = {
        read_some, read_exactly, read_to_delimiter, peek_and_consume};
    struct run *run = arg;
    while (left(run) > 0) {
        size_t size = random_size(random_below(40) ? 500 : MAX_PIECE);
        if (!steps[random_below(COUNT_OF(steps))](run, size))
            return -EBADMSG;
        if (random_below(20) == 0)
            sley_await(sley_sleep(random_moment()));
    }
    return read_end(run->pair.reader);
}

static void random_cuts_reads_and_cancels_give_the_same_bytes_back(void **state)
{
    (void)state;
    static struct run run;
    fill_with_few_letters(run.input, sizeof run.input);
    for (int round = 0; round < 40; round++) {
        run.pair = stream_pair_open();
        run.size = round % 4 ? random_size(MAX_INPUT) : MAX_INPUT;
        run.taken = 0;
        ssize_t result =
            sley_await(sley_all_ok(sley_task(read_input, &run), sley_task(write_input, &run)));
        stream_pair_close(&run.pair);
        if (result != 0)
            fail_msg("round %d, byte %zu of %zu: %s", round, run.taken, run.size,
                     sley_strerror(result));
    }
}

const struct CMUnitTest stream_property_tests[] = {
    cmocka_unit_test(random_cuts_reads_and_cancels_give_the_same_bytes_back),
    {0},
};
