/* HTTP/1.1's limits at their defaults, under a cap on memory and CPU time. Those on time are passed
 * on the simulation. */
#include "http1_peer.h"

#include "support/capped.h"

#include <stdlib.h>

static struct http1_site site;
static char filler[64 * 1024];

static void simulate(sley_web_handler *handler)
{
    check_equal(sley_loop_open(&(sley_loop_options){.backend = "sim"}), 0);
    http1_open(&site, handler, NULL, NULL);
}

static bool took_seconds(sley_ns start, int seconds)
{
    return check_equal((sley_now() - start) / SLEY_S(1), seconds);
}

/* Sends `piece` again and again, until the server answers. Gives the status. */
static int flood(const char *head, const char *piece, sley_ns pause)
{
    sley_stream *s = http1_call(&site, head);
    size_t size = strlen(piece), count = pause ? 1 : sizeof filler / size;
    for (size_t i = 0; i < count * size; i++)
        filler[i] = piece[i % size];
    const void *answer;
    while (sley_await(sley_any_of(
               sley_peek(s, &answer, 1),
               sley_sequence(sley_write(s, filler, count * size), sley_sleep(pause)))) == 1)
        continue;
    int status = http1_get(s);
    sley_stream_close(s);
    return status;
}

CAPPED_TEST(endless_input_is_refused)
{
    http1_open(&site, http1_echo, NULL, NULL);
    check_equal(flood("", "\r\n", 0), 400);
    check_equal(flood("GET /", "x", 0), 414);
    check_equal(flood("GET / HTTP/1.1\r\nA: ", "x", 0), 431);
    check_equal(flood("GET / HTTP/1.1\r\n", "A:\r\n", 0), 431);
    check_equal(flood(REQUEST("POST /", "Content-Length: 999999999999\r\n"), "x", 0), 413);
    check_equal(flood(REQUEST("POST /", CHUNKED), "10\r\n0123456789abcdef\r\n", 0), 413);
    check_equal(flood(REQUEST("POST /", CHUNKED), "0", 0), 400);
    check_equal(flood(REQUEST("POST /", CHUNKED) "1;", "x", 0), 400);
    check_equal(flood(REQUEST("POST /", CHUNKED) "0\r\n", "A: b\r\n", 0), 400);
    http1_close(&site);
}

static int status_for(int fields, int head_size, int body_size)
{
    sley_stream *s = http1_call(&site, "");
    ssize_t size = sley_await(
        sley_printf(s, "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n", body_size));
    for (int i = 3; i < fields; i++)
        size += sley_await(sley_printf(s, "A: b\r\n"));
    int padding = head_size - (int)size - (int)strlen("B: \r\n\r\n");
    (void)sley_await(sley_printf(s, "B: %0*d\r\n\r\n%*s", padding, 0, body_size, ""));
    int status = http1_get(s);
    check(status != 200 || http1_reply.size == (size_t)body_size);
    sley_stream_close(s);
    return status;
}

CAPPED_TEST(a_request_may_reach_each_limit_and_not_pass_it)
{
    http1_open(&site, http1_echo, NULL, NULL);
    check_equal(status_for(100, 16384, 1 << 20), 200);
    check_equal(status_for(101, 16384, 0), 431);
    check_equal(status_for(100, 16385, 0), 431);
    check_equal(status_for(100, 16384, (1 << 20) + 1), 413);
    http1_close(&site);
    http1_open(&site, http1_echo, NULL, &(sley_web_options){.max_head = 100, .max_body = 5});
    check_equal(status_for(3, 100, 5), 200);
    check_equal(status_for(3, 101, 0), 431);
    check_equal(status_for(3, 100, 6), 413);
    http1_close(&site);
}

CAPPED_TEST(slow_clients_are_dropped_on_time)
{
    simulate(http1_echo);
    sley_ns start = sley_now();
    check_equal(flood("GET /", "x", SLEY_MS(300)), 408);
    took_seconds(start, 10);
    start = sley_now();
    check_equal(flood(REQUEST("POST /", "Content-Length: 999\r\n"), "x", SLEY_MS(300)), 408);
    took_seconds(start, 30);

    start = sley_now();
    sley_stream *silent = http1_call(&site, ""), *used = http1_call(&site, "");
    check_equal(sley_await(sley_sleep(SLEY_S(59))), 0);
    http1_put(used, REQUEST("GET /", "") "\r\n");
    check_equal(http1_get(used), 200);
    check_equal(http1_finish(silent), 0);
    took_seconds(start, 60);
    check_equal(http1_finish(used), 0);
    took_seconds(start, 119);
    http1_close(&site);
}

static ssize_t count_upload(sley_web_request *req, void *arg)
{
    (void)arg;
    static char piece[64 * 1024];
    sley_web_set_max_body(req, UINT64_MAX);
    ssize_t n, total = 0;
    while ((n = sley_await(sley_web_read(req, piece, sizeof piece))) > 0)
        total += n;
    return n < 0 ? n : sley_await(sley_web_respondf(req, 200, NULL, "%ld", (long)total));
}

CAPPED_TEST(a_steady_upload_may_outlast_the_time_limit_and_raise_its_size_limit)
{
    simulate(count_upload);
    sley_stream *s = http1_call(&site, REQUEST("PUT /", "Content-Length: 6553600\r\n"));
    for (int i = 0; i < 100; i++)
        check_equal(sley_await(sley_sequence(sley_write(s, filler, sizeof filler),
                                             sley_sleep(i < 10 ? SLEY_S(20) : 0))),
                    0);
    check(http1_gets(s, 200, "6553600"));
    sley_stream_close(s);
    http1_close(&site);
}

static ssize_t answer_at_length(sley_web_request *req, void *arg)
{
    (void)arg;
    if (strcmp(sley_web_path(req), "/stream") != 0)
        return sley_await(sley_web_respond(req, 200, NULL, filler, 500));
    ssize_t result = sley_await(sley_web_begin(req, 200, NULL, SLEY_WEB_UNKNOWN_SIZE));
    while (result >= 0)
        result = sley_await(sley_web_write(req, filler, sizeof filler));
    check_equal(result, -ETIMEDOUT);
    return result;
}

CAPPED_TEST(a_client_that_never_reads_is_reset)
{
    simulate(answer_at_length);
    sley_ns start = sley_now();
    sley_stream *s = http1_call(&site, REQUEST("GET /stream", ""));
    check_equal(sley_await(sley_peer_gone(s)), -ECONNRESET);
    took_seconds(start, 30);
    sley_stream_close(s);

    s = http1_call(&site, "");
    start = sley_now();
    while (sley_await(sley_printf(s, REQUEST("GET /", ""))) > 0)
        continue;
    took_seconds(start, 30);
    sley_stream_close(s);
    http1_close(&site);
}

static ssize_t add_headers(sley_web_request *req, void *arg)
{
    (void)arg;
    memset(filler, 'x', sizeof filler - 1);
    check_equal(sley_web_add_header(req, "AB", filler), -EMSGSIZE);
    int added = 0;
    while (sley_web_add_header(req, "A", "0123456789") == 0)
        added++;
    check(logged("100 headers"));
    return sley_await(sley_web_respondf(req, 200, NULL, "%d", added));
}

CAPPED_TEST(a_response_has_a_hundred_headers_at_most)
{
    simulate(add_headers);
    sley_stream *s = http1_call(&site, REQUEST("GET /", ""));
    check(http1_gets(s, 200, "100"));
    sley_stream_close(s);
    http1_close(&site);
}

/* ---- What an idle connection takes. Its clients are in another process. ---- */

enum { CROWD = 4000 };

static bool allow_crowd(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_max > 2 * CROWD + 100 &&
           setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}) == 0;
}

static int be_crowd(const char *address)
{
    static sley_stream *streams[2 * CROWD];
    (void)snprintf(site.address, sizeof site.address, "%s", address);
    for (size_t i = 0; i < COUNT_OF(streams); i++) {
        streams[i] = http1_call(&site, REQUEST("GET /", ""));
        check_equal(http1_get(streams[i]), 200);
    }
    for (size_t i = 0; i < COUNT_OF(streams); i++)
        sley_stream_reset(streams[i]), sley_stream_close(streams[i]);
    return sley_loop_close();
}

struct census {
    size_t requests, bytes;
    sley_counters counters;
    sley_event done;
};

/* It measures the second half of the crowd, so that what the loop takes once does not count. */
static ssize_t take_census(sley_web_request *req, void *arg)
{
    struct census *census = arg;
    if (++census->requests % CROWD == 0) {
        census->bytes = resident_bytes() - census->bytes;
        sley_executor *here = sley_loop_executor(sley_this_loop());
        check_equal(sley_await(sley_counters_read(here, &census->counters)), 0);
    }
    if (census->requests == 2 * (size_t)CROWD)
        sley_event_set(&census->done, 0);
    return sley_await(sley_web_text(req, 200, NULL));
}

static void an_idle_connection_has_no_stack_and_takes_a_kibibyte_at_most(void **state)
{
    (void)state;
    if (UNDER_SANITIZER || !allow_crowd())
        skip_because("it measures memory, and needs 8,100 descriptors");
    struct census census = {0};
    struct child crowd;
    http1_open(&site, take_census, &census, NULL);
    child_start(&crowd, be_crowd, site.address);
    assert_int_equal(sley_await(sley_event_wait(&census.done)), 0);
    assert_int_equal(sley_await(sley_sleep(SLEY_MS(1))), 0);
    http1_close(&site);
    child_wait(&crowd);
    print_message("%zu bytes for each\n", census.bytes / CROWD);
    assert_in_range(census.counters.tasks, 1, 5);
    assert_in_range(census.bytes / CROWD, 0, 1024);
}

/* ---- The whole server under the simulation's faults ---- */

static ssize_t echo_over_a_bad_network(void *arg)
{
    (void)arg;
    static const char request[] = REQUEST("POST /", CHUNKED) "2\r\nhi\r\n0\r\n\r\n";
    sley_listener *listener;
    sley_stream *s = NULL;
    ssize_t result = sley_listen(&listener, "127.0.0.1:80", NULL);
    if (result < 0)
        return result;
    (void)sley_sim_set_faults(NULL, NULL, &(sley_sim_faults){.jitter = SLEY_MS(9), .loss = 0.1});
    sley_future *serving = sley_spawn(
        sley_web_serve(listener, http1_echo, NULL, &(sley_web_options){.grace = SLEY_S(1)}));
    result = sley_await(sley_connect(&s, "127.0.0.1:80", NULL));
    for (size_t at = 0; result >= 0 && at < 2 * strlen(request); at++)
        result = sley_await(sley_sequence(sley_write(s, request + at % strlen(request), 1),
                                          sley_sleep(SLEY_MS(sley_sim_random(2)))));
    for (int i = 0; i < 2 && result >= 0; i++)
        if ((result = http1_get(s)) >= 0 && strcmp(http1_reply.body, "hi") != 0)
            result = -EBADMSG;
    sley_stream_close(s);
    (void)sley_future_stop(serving);
    sley_future_release(serving);
    sley_listener_close(listener);
    return result < 0 ? result : 0;
}

CAPPED_TEST(every_seed_passes_and_a_cancel_anywhere_leaks_nothing)
{
    sley_sim_search_options options = {.seeds = 40, .cancel_anywhere = true};
    if (!check_equal(sley_sim_search(echo_over_a_bad_network, NULL, &options), 0))
        print_error("%s\n", last_line);
}

RUN_TESTS(cmocka_unit_test(endless_input_is_refused),
          cmocka_unit_test(a_request_may_reach_each_limit_and_not_pass_it),
          cmocka_unit_test(slow_clients_are_dropped_on_time),
          cmocka_unit_test(a_steady_upload_may_outlast_the_time_limit_and_raise_its_size_limit),
          cmocka_unit_test(a_client_that_never_reads_is_reset),
          cmocka_unit_test(a_response_has_a_hundred_headers_at_most),
          cmocka_unit_test(an_idle_connection_has_no_stack_and_takes_a_kibibyte_at_most),
          cmocka_unit_test(every_seed_passes_and_a_cancel_anywhere_leaks_nothing))
