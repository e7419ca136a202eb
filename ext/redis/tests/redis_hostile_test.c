/* A mock server that sends what no Redis would. */
#include "fixture.h"

#include <stdlib.h>
#include <string.h>

/* Each connection answers the greeting, and its first ECHO with `answer` and then `filler` without
 * end. */
struct mock {
    const char *answer;
    const char *filler;
    bool hangs_up, drips;
    sley_redis_options options;
    const char *command; /* ECHO by default. */
};

static ssize_t send_answer(sley_stream *s, const struct mock *mock)
{
    size_t size = strlen(mock->answer), step = mock->drips ? 1 : size;
    ssize_t result = 0;
    for (size_t at = 0; result >= 0 && at < size; at += step)
        result = sley_await(
            sley_sequence(sley_write(s, mock->answer + at, step), sley_flush(s), sley_yield()));
    return result;
}

static ssize_t play(sley_stream *s, void *arg)
{
    const struct mock *mock = arg;
    char text[60000];
    ssize_t result = sley_await(sley_sequence(sley_read_until(s, text, sizeof text, "PING\r\n", 6),
                                              sley_write(s, "+PONG\r\n", 7),
                                              sley_read_until(s, text, sizeof text, "ask\r\n", 5)));
    if (result > 0)
        result = send_answer(s, mock);
    for (size_t i = 0; mock->filler && i < sizeof text; i++)
        text[i] = mock->filler[i % strlen(mock->filler)];
    while (mock->filler && result >= 0)
        result = sley_await(sley_write(s, text, sizeof text));
    while (!mock->hangs_up && sley_await(sley_read(s, text, sizeof text)) > 0)
        continue;
    return 0;
}

static ssize_t second_result;

/* Sends two commands at once, and describes the end of the first. With a status hook, it also
 * waits for the error that the hook stores. */
static const char *outcome(struct server *server, struct mock mock)
{
    sley_redis *r;
    sley_future *serving = sley_spawn(sley_serve(server->listener, play, &mock, NULL));
    assert_int_equal(sley_redis_create(&r, server->address, &mock.options), 0);
    const char *name = mock.command ? mock.command : "ECHO";
    sley_future *first = sley_spawn(sley_redis_command(r, &last_reply, name, "ask"));
    sley_future *second = sley_spawn(sley_redis_command(r, NULL, name, "more"));
    ssize_t result = join_and_release(first);
    if (mock.options.status)
        run_until(*(int *)mock.options.arg != 0);
    second_result = sley_future_stop(second);
    sley_future_release(second);
    sley_redis_destroy(r);
    sley_future_stop(serving);
    sley_future_release(serving);
    return describe(result);
}

#define assert_outcome(part, ...) assert_contains(outcome(*state, (struct mock){__VA_ARGS__}), part)

static void malformed_replies_fail_the_connection(void **state)
{
    assert_outcome("EPROTO disconnected from 127.0.0.1", .answer = "HTTP/1.1 400 Bad Request\r\n");
    assert_int_equal(second_result, -ECONNRESET);
    assert_outcome("EPROTO", .answer = ":12x\r\n");
    assert_outcome("EPROTO", .answer = ":99999999999999999999\r\n");
    assert_outcome("EPROTO", .answer = "$-2\r\n");
    assert_outcome("EPROTO", .answer = "*2\r\n$1\r\na\r\n*-2\r\n");
    assert_outcome("EPROTO", .answer = "", .filler = "*1\r\n");
    assert_outcome("1 MiB", .answer = "+", .filler = "x\r");
    assert_outcome("1 MiB", .answer = "+", .filler = "\n");
    const char *answers[] = {":9223372036854775808\r\n",
                             ":-9223372036854775809\r\n",
                             ":\r\n",
                             ":-\r\n",
                             ": 1\r\n",
                             "$1\r\nab\r\n",
                             "$\r\n",
                             "$?\r\n",
                             "#x\r\n",
                             "_x\r\n",
                             "%-1\r\n",
                             "=2\r\nab\r\n",
                             "\r\n",
                             "\x16\x03"};
    for (size_t i = 0; i < COUNT_OF(answers); i++)
        assert_outcome("EPROTO", .answer = answers[i]);
}

static void integers_reach_both_ends_of_their_range(void **state)
{
    assert_outcome("[9223372036854775807 -9223372036854775808 5 0]",
                   .answer =
                       "*4\r\n:9223372036854775807\r\n:-9223372036854775808\r\n:+5\r\n:0\r\n");
}

static void arrays_nest_64_deep_and_no_deeper(void **state)
{
    char answer[300], *end = answer;
    for (int depth = 0; depth < 65; depth++)
        end = stpcpy(end, "*1\r\n");
    stpcpy(end, ":7\r\n");
    assert_outcome("64 deep", .answer = answer);
    const char *text = outcome(*state, (struct mock){.answer = answer + strlen("*1\r\n")});
    assert_int_equal(strspn(text, "["), 64);
    assert_contains(text, "[7]");
}

static void resp3_values_take_their_resp2_form(void **state)
{
    static const char *const cases[][2] = {
        {",3.25\r\n", "'3.25'"},
        {"*4\r\n#t\r\n#f\r\n_\r\n,-inf\r\n", "[1 0 nil '-inf']"},
        {"(123456789012345678901234567890\r\n", "'123456789012345678901234567890'"},
        {"=8\r\ntxt:some\r\n", "'some'"},
        {"!8\r\nERR oh\r\n\r\n", "EREMOTEIO ERR oh\r\n"},
        {"%2\r\n+a\r\n~1\r\n:1\r\n+b\r\n%0\r\n", "[+a [1] +b []]"},
        {"|1\r\n+ttl\r\n:9\r\n*2\r\n:1\r\n|0\r\n|1\r\n+a\r\n*1\r\n+b\r\n:2\r\n", "[1 2]"},
        {">2\r\n+invalidate\r\n*1\r\n+key\r\n*1\r\n:4\r\n", "[4]"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        for (int drips = 0; drips < 2; drips++)
            assert_string_equal(
                outcome(*state, (struct mock){.answer = cases[i][0], .drips = drips}), cases[i][1]);
}

static void hostile_lengths_take_bounded_memory(void **state)
{
    size_t before = resident_bytes();
    sley_redis_options small = {.max_reply = 1 << 20};
    assert_outcome("EMSGSIZE", .answer = "*2147483647\r\n");
    assert_outcome("EMSGSIZE", .answer = "%9223372036854775807\r\n");
    assert_outcome("EMSGSIZE", .answer = "", .filler = "*1000000\r\n");
    assert_outcome("max_reply", .answer = "$9223372036854775000\r\n", .filler = "x",
                   .options = small);
    assert_outcome("EMSGSIZE", .answer = "*20000\r\n", .filler = "$4\r\nfour\r\n",
                   .options = small);
    if (!UNDER_SANITIZER)
        assert_true(resident_bytes() < before + (16 << 20));
}

static void a_cut_off_reply_is_no_reply(void **state)
{
    assert_outcome("ECONNRESET", .answer = "*3\r\n$1\r\na\r\n$5\r\nab", .hangs_up = true);
    assert_outcome("'whole'", .answer = "$5\r\nwhole\r\n", .hangs_up = true);
}

static void a_reply_may_arrive_byte_by_byte(void **state)
{
    assert_outcome("['a\r\nb' [nil -7 nil] +OK]", .drips = true,
                   .answer = "*3\r\n$4\r\na\r\nb\r\n*3\r\n$-1\r\n:-7\r\n*-1\r\n+OK\r\n");
}

static void a_silent_server_is_dropped(void **state)
{
    sley_ns start = steady_now();
    assert_outcome("reply_timeout", .answer = "$5\r\n", .options.reply_timeout = SLEY_MS(100));
    assert_elapsed(start, SLEY_MS(100));

    /* Nothing accepts now, so the kernel's handshake is all that the client gets. */
    sley_redis *r;
    sley_redis_options options = {.connect_timeout = SLEY_MS(20), .patience = 1};
    assert_int_equal(sley_redis_create(&r, ((struct server *)*state)->address, &options), 0);
    assert_contains(ask(r, "PING"), "timed out");
    sley_redis_destroy(r);
}

static void note_first_error(const sley_redis_status *status, void *error)
{
    if (!*(int *)error)
        *(int *)error = status->error;
}

static void a_reply_that_nobody_asked_for_fails_the_connection(void **state)
{
    int error = 0;
    assert_outcome("1", .answer = ":1\r\n:2\r\n:3\r\n",
                   .options = {.status = note_first_error, .arg = &error});
    assert_int_equal(error, -EPROTO);
}

static void random_replies_neither_crash_nor_leak(void **state)
{
    static const char *const parts[] = {"*1\r\n",
                                        "*2\r\n",
                                        "*3\r\n",
                                        "*4\r\n",
                                        "*0\r\n",
                                        "*-1\r\n",
                                        "$-1\r\n",
                                        "$0\r\n\r\n",
                                        ":5\r\n",
                                        "+OK\r\n",
                                        "-E\r\n",
                                        "$3\r\n",
                                        "\r\n",
                                        "$7\r\nmessage\r\n",
                                        "$8\r\npmessage\r\n",
                                        "$9\r\nsubscribe\r\n",
                                        "$11\r\nunsubscribe\r\n",
                                        "%1\r\n",
                                        "|1\r\n",
                                        ">3\r\n",
                                        "_\r\n"};
    for (int round = 0; round < 400; round++) {
        char answer[256] = "", *end = answer;
        for (size_t n = 1 + random_below(10); n > 0; n--)
            end = stpcpy(end, parts[random_below(COUNT_OF(parts))]);
        const char *text =
            outcome(*state, (struct mock){.answer = answer,
                                          .hangs_up = true,
                                          .command = round % 2 ? "SUBSCRIBE" : NULL});
        if (text[0] == 'E')
            assert_true(strstr(text, "EPROTO") || strstr(text, "ECONNRESET") ||
                        strstr(text, "EREMOTEIO"));
    }
}

RUN_TESTS(server_test(malformed_replies_fail_the_connection),
          server_test(integers_reach_both_ends_of_their_range),
          server_test(arrays_nest_64_deep_and_no_deeper),
          server_test(resp3_values_take_their_resp2_form),
          server_test(hostile_lengths_take_bounded_memory),
          server_test(a_cut_off_reply_is_no_reply), server_test(a_reply_may_arrive_byte_by_byte),
          server_test(a_silent_server_is_dropped),
          server_test(a_reply_that_nobody_asked_for_fails_the_connection),
          server_test(random_replies_neither_crash_nor_leak))
