/* Requests on the simulation, answered by the test's own functions. */
#include "client.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LINES(...) ((const char *const[]){__VA_ARGS__, NULL})

enum { LARGE = 300000 };

/* What `printf hello | gzip -n` writes. */
static const char hello_gzip[] = "\x1f\x8b\x08\0\0\0\0\0\0\x03\xcb\x48\xcd\xc9\xc9\x07\0\x86\xa6"
                                 "\x10\x36\x05\0\0\0";

static sley_future *serving;
static int effects; /* Of requests to /slow. */

static ssize_t reach(const char *url, void *arg)
{
    (void)arg;
    if (strstr(url, "https://far.test"))
        return sley_await(sley_sleep(SLEY_S(3)));
    return strstr(url, "https://down.test") ? -ECONNREFUSED : 0;
}

static ssize_t send_all(sley_http_sim_reply *reply, const char *header, const void *body,
                        size_t size)
{
    int error = sley_http_sim_respond(reply, 200, LINES(header));
    return error ? error : sley_http_sim_send(reply, body, size);
}

static ssize_t describe(const sley_http_request *request, sley_http_sim_reply *reply)
{
    char text[256];
    int size = snprintf(text, sizeof text, "%s %s", request->method, request->url);
    for (const char *const *line = request->headers; *line; line++)
        size += snprintf(text + size, sizeof text - (size_t)size, " [%s]", *line);
    size += snprintf(text + size, sizeof text - (size_t)size, " <%s>",
                     request->body ? (const char *)request->body : "");
    return send_all(reply, "Server:  test ", text, (size_t)size);
}

/* The path says what to do. That of a redirect is /STATUS?LOCATION. */
static ssize_t answer(const sley_http_request *request, sley_http_sim_reply *reply, void *arg)
{
    (void)arg;
    const char *path = strchr(strstr(request->url, "//") + 2, '/') + 1;
    if (path[0] == '3') {
        char line[128];
        (void)snprintf(line, sizeof line, "Location: %s", path[3] ? path + 4 : path);
        return sley_http_sim_respond(reply, (int)strtol(path, NULL, 10), LINES(line));
    }
    if (strcmp(path, "slow") == 0) {
        ssize_t result = sley_await(sley_sleep(SLEY_S(10)));
        effects += result == 0;
        return result < 0 ? result : sley_http_sim_respond(reply, 204, NULL);
    }
    if (strcmp(path, "echo") == 0)
        return send_all(reply, NULL, request->body, request->body_size);
    if (strcmp(path, "gzip") == 0 || strcmp(path, "gzip-cut") == 0)
        return send_all(reply, "Content-Encoding: gzip", hello_gzip, path[4] ? 20 : 25);
    if (strcmp(path, "short") == 0)
        return send_all(reply, "Content-Length: 9", "half", 4);
    if (strcmp(path, "reset") == 0)
        return send_all(reply, NULL, "half", 4) < 0 ? -EIO : -ECONNRESET;
    return strcmp(path, "silent") == 0 ? 0 : describe(request, reply);
}

static sley_op *serve(void)
{
    return sley_http_sim_serve(&(sley_http_sim_server){.answer = answer, .connect = reach});
}

static int set_up(void **state)
{
    (void)state;
    sley_loop_close();
    effects = 0;
    int error = sley_loop_open(&(sley_loop_options){.backend = "sim"});
    serving = sley_spawn(serve());
    return error;
}

static int tear_down(void **state)
{
    (void)state;
    sley_future_release(serving);
    sley_http_response_free(&response);
    return 0;
}

static void assert_gets(ssize_t result, const char *body)
{
    assert_int_equal(result, 200);
    assert_string_equal(response.body, body);
}

static void request_and_response_pass_whole(void **state)
{
    (void)state;
    assert_gets(
        FETCH(.url = "a.test/x", .headers = LINES("A: 1", "B:"), .body = "hi", .body_size = 2),
        "POST https://a.test/x [A: 1] [B:] <hi>");
    assert_string_equal(sley_http_header(&response, "server"), "test");
    assert_string_equal(response.url, "https://a.test/x");
    assert_true(response.sent);
    assert_gets(FETCH(.url = "a.test/x", .method = "HEAD"), "");
    assert_gets(FETCH(.url = "a.test/gzip"), "hello");
}

static void assert_fails(ssize_t result, int error, bool sent)
{
    assert_int_equal(result, error);
    assert_int_equal(response.sent, sent);
    assert_true(response.why[0] && !response.body);
}

static void failures_and_limits_give_the_real_errors(void **state)
{
    (void)state;
    assert_fails(FETCH(.url = "a.test/x", .headers = LINES("A: 1\nB: 2")), -EINVAL, false);
    assert_fails(FETCH(.url = "http://[bad/"), -EINVAL, false);
    assert_fails(FETCH(.url = "ftp://a.test/"), -EPROTONOSUPPORT, false);
    assert_fails(FETCH(.url = "down.test/", .method = "POST"), -ECONNREFUSED, false);
    assert_fails(FETCH(.url = "a.test/silent"), -ECONNRESET, true);
    assert_fails(FETCH(.url = "a.test/reset"), -ECONNRESET, true);
    assert_int_equal(response.status, 200);
    assert_fails(FETCH(.url = "a.test/short"), -ENODATA, true);
    assert_fails(FETCH(.url = "a.test/gzip-cut"), -ENODATA, true);
    assert_fails(FETCH(.url = "a.test/gzip", .max_body = 4), -EMSGSIZE, true);
    assert_int_equal(sley_future_stop(serving), -ECANCELED);
    assert_fails(FETCH(.url = "a.test/x"), -ECONNREFUSED, false);
}

static ssize_t post_to(const char *url)
{
    return FETCH(.url = url, .body = "hi", .body_size = 2,
                 .headers = LINES("Content-Type: a/b", "Authorization: key"));
}

static void redirects_follow_the_real_rules(void **state)
{
    (void)state;
    assert_gets(post_to("a.test/302?/x"), "GET https://a.test/x [Authorization: key] <>");
    assert_gets(post_to("a.test/307?//b.test/x"), "POST https://b.test/x [Content-Type: a/b] <hi>");
    assert_string_equal(response.url, "https://b.test/x");
    assert_fails(post_to("a.test/303?//down.test/"), -EINPROGRESS, true);
    assert_fails(FETCH(.url = "a.test/301?http://a.test/x"), -EPROTONOSUPPORT, true);
    assert_gets(FETCH(.url = "a.test/301?http://a.test/x", .insecure_redirects = true),
                "GET http://a.test/x <>");
    assert_fails(FETCH(.url = "a.test/301"), -ELOOP, true);
    assert_int_equal(FETCH(.url = "a.test/301?/x", .max_redirects = 1), 200);
    assert_int_equal(FETCH(.url = "a.test/301", .max_redirects = -1), 301);
    assert_fails(
        FETCH(.url = "a.test/307?/x", .source = give_pattern, .arg = &(struct flow){.size = 9}),
        -ESPIPE, true);
}

static ssize_t cancel_after_a_second(const char *method, const char *url)
{
    sley_http_response_free(&response);
    sley_future *f =
        sley_spawn(sley_http_fetch(&(sley_http_request){.url = url, .method = method}, &response));
    assert_int_equal(sley_await(sley_sleep(SLEY_S(1))), 0);
    sley_future_cancel(f);
    return join_and_release(f);
}

static void cancelled_request_takes_effect_only_if_it_was_sent(void **state)
{
    (void)state;
    assert_fails(cancel_after_a_second("POST", "far.test/slow"), -ECANCELED, false);
    assert_fails(cancel_after_a_second("GET", "a.test/slow"), -ECANCELED, true);
    assert_fails(cancel_after_a_second("POST", "a.test/slow"), -EINPROGRESS, true);
    assert_int_equal(effects, 0);
    assert_int_equal(sley_await(sley_sleep(SLEY_S(60))), 0);
    assert_int_equal(effects, 2);
}

static ssize_t fetch_under_a_shield(void *url)
{
    sley_scope_cancel(0);
    return sley_await(sley_shield(SLEY_FOREVER, sley_http_get(url, NULL)));
}

static void shielded_request_ends_in_a_cancelled_scope(void **state)
{
    (void)state;
    assert_int_equal(sley_await(sley_scope(sley_task(fetch_under_a_shield, "a.test/slow"))), 204);
}

static void source_and_stalled_sink_lose_nothing(void **state)
{
    (void)state;
    struct flow flow = {.size = LARGE, .stall_at = 1};
    sley_http_request request = {
        .url = "a.test/echo", .source = give_pattern, .sink = take_pattern, .arg = &flow};
    sley_future *f = sley_spawn(sley_http_fetch(&request, &response));
    assert_int_equal(sley_await(sley_sequence(sley_event_wait(&flow.stalled), sley_sleep(AGES))),
                     0);
    sley_event_set(&flow.go, 0);
    assert_int_equal(join_and_release(f), 200);
    assert_int_equal(flow.taken, LARGE);
    assert_in_range(flow.largest_part, 1, 100000);
}

static ssize_t misuse(const sley_http_request *request, sley_http_sim_reply *reply, void *arg)
{
    (void)request, (void)arg;
    check_equal(sley_http_sim_send(reply, "early", 5), -EINVAL);
    check_equal(sley_http_sim_respond(reply, 100, NULL), -EINVAL);
    check_equal(sley_http_sim_respond(reply, 200, LINES("A: 1\r\nB: 2")), -EINVAL);
    check_equal(sley_http_sim_respond(reply, 201, NULL), 0);
    check_equal(sley_http_sim_respond(reply, 202, NULL), -EINVAL);
    return 0;
}

static void misuse_is_refused_and_named(void **state)
{
    (void)state;
    assert_int_equal(sley_await(serve()), -EBUSY);
    assert_logged_once("running already");
    assert_int_equal(sley_await(sley_http_sim_serve(NULL)), -EINVAL);
    assert_logged_once("needs `answer`");
    (void)sley_future_stop(serving);
    sley_start(sley_http_sim_serve(&(sley_http_sim_server){.answer = misuse}));
    assert_int_equal(FETCH(.url = "a.test"), 201);
    assert_int_equal(log_take("sley_http_sim_respond"), 4);
    sley_loop_close();
    assert_int_equal(sley_await(serve()), -ENOTSUP);
    assert_logged_once("needs a simulation");
}

/* Those of client.h draw on the harness's random numbers, which a seed does not replay. */
static ssize_t give_zeros(void *buf, size_t cap, void *arg)
{
    (void)arg;
    memset(buf, 0, cap);
    return (ssize_t)cap;
}

static ssize_t take_slowly(const void *data, size_t size, void *taken)
{
    (void)data;
    *(size_t *)taken += size;
    return sley_await(sley_sleep(SLEY_MS(1)));
}

static ssize_t fetch_from_a_pool(void *arg)
{
    (void)arg;
    size_t taken = 0;
    sley_http_request streamed = {.url = "a.test/echo",
                                  .source = give_zeros,
                                  .body_size = LARGE / 2,
                                  .sink = take_slowly,
                                  .arg = &taken};
    sley_pool *pool;
    ssize_t result = sley_pool_create(&pool, 2);
    if (result < 0)
        return result;
    sley_op *both =
        sley_all_ok(sley_http_get("far.test/302?/gzip", NULL),
                    sley_on(sley_pool_executor(pool), sley_http_fetch(&streamed, NULL)));
    result = -ECANCELED;
    sley_await(sley_any_of(serve(), sley_into(&result, both)));
    sley_pool_destroy(pool);
    return result < 0 ? result : taken != streamed.body_size;
}

static void requests_replay_and_survive_any_cancel_or_shortage(void **state)
{
    (void)state;
    sley_loop_close();
    sley_sim_search_options options = {
        .seeds = UNDER_SANITIZER ? 20 : 100, .cancel_anywhere = true, .fail_anywhere = true};
    assert_int_equal(sley_sim_search(fetch_from_a_pool, NULL, &options), 0);
    log_take("memory");
}

#define sim_test(fn) cmocka_unit_test_setup_teardown(fn, set_up, tear_down)

RUN_TESTS(sim_test(request_and_response_pass_whole),
          sim_test(failures_and_limits_give_the_real_errors),
          sim_test(redirects_follow_the_real_rules),
          sim_test(cancelled_request_takes_effect_only_if_it_was_sent),
          sim_test(shielded_request_ends_in_a_cancelled_scope),
          sim_test(source_and_stalled_sink_lose_nothing), sim_test(misuse_is_refused_and_named),
          cmocka_unit_test(requests_replay_and_survive_any_cancel_or_shortage))
