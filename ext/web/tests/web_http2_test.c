/* HTTP/2, frame by frame: handlers, flow control, cancelling, draining and every limit. */
#include "h2_peer.h"

#include "support/capped.h"

#include <stdlib.h>

static struct h2_site site;
static struct h2_peer *p;
static sley_event released;

static struct {
    size_t began, running, most_running, cancelled, progress;
    ssize_t result; /* Of the latest handler that has ended. */
} handlers;

/* ---- Handlers ---- */

static size_t number_in(sley_web_request *req)
{
    return strtoul(sley_web_raw_query(req), NULL, 10);
}

static ssize_t describe(sley_web_request *req)
{
    ssize_t result = sley_await(sley_sequence(
        sley_web_begin(req, 200, "text/plain", SLEY_WEB_UNKNOWN_SIZE),
        sley_web_printf(req, "%d %s %s %s", sley_web_version(req), sley_web_method(req),
                        sley_web_host(req), sley_web_raw_query(req))));
    const char *name, *value;
    for (size_t i = 0; result >= 0 && (value = sley_web_header_at(req, i, &name)); i++)
        result = sley_await(sley_web_printf(req, "|%s=%s", name, value));
    return result;
}

static ssize_t echo(sley_web_request *req)
{
    const char *body;
    ssize_t size = sley_await(sley_web_read_body(req, &body));
    return size < 0 ? size : sley_await(sley_web_respond(req, 200, NULL, body, (size_t)size));
}

/* Once it is released, checks a body of any size. */
static ssize_t swallow(sley_web_request *req)
{
    char piece[5000];
    sley_web_set_max_body(req, UINT64_MAX);
    ssize_t n = sley_await(sley_event_wait(&released));
    while (n >= 0 && (n = sley_await(sley_web_read(req, piece, sizeof piece))) > 0) {
        check(pattern_matches(piece, (size_t)n, handlers.progress));
        handlers.progress += (size_t)n;
    }
    return n < 0 ? n : sley_await(sley_web_text(req, 200, NULL));
}

static ssize_t stream_pattern(sley_web_request *req)
{
    ssize_t result = sley_await(sley_web_begin(req, 200, NULL, SLEY_WEB_UNKNOWN_SIZE));
    for (size_t at = 0; result >= 0 && at < number_in(req); at += KIB(64))
        if ((result = sley_await(sley_web_write(req, pattern_at(at), KIB(64)))) > 0)
            handlers.progress += KIB(64);
    return result;
}

/* Its first write is cancelled midway, and its second before it has begun. */
static ssize_t write_impatiently(sley_web_request *req)
{
    char *copy = sley_web_alloc(req, KIB(100));
    memcpy(copy, pattern_at(0), KIB(100));
    check_equal(sley_await(sley_web_begin(req, 200, NULL, SLEY_WEB_UNKNOWN_SIZE)), 0);
    check_equal(sley_await(sley_timeout(1, sley_web_write(req, copy, KIB(100)))), KIB(100));
    memset(copy, 0, KIB(100));
    check_equal(sley_await(sley_timeout(1, sley_web_write(req, "lost", 4))), -ETIMEDOUT);
    handlers.progress++;
    return sley_await(sley_web_write(req, pattern_at(KIB(100)), 10));
}

static ssize_t set_headers(sley_web_request *req)
{
    static char large[30000];
    memset(large, '~', sizeof large - 1);
    check_equal(sley_web_set_header(req, "X-Mixed", "Case"), 0);
    check_equal(sley_web_set_header(req, "Upgrade", "other"), 0);
    check_equal(sley_web_set_header(req, "Connection", "close"), 0);
    check_equal(sley_web_add_header(req, "X-Large", large), 0);
    check_equal(sley_web_add_header(req, "X-Large", large), 0);
    return sley_await(sley_web_text(req, 200, "set"));
}

static ssize_t answer(sley_web_request *req)
{
    const char *name = sley_web_path(req) + 1;
    if (strcmp(name, "describe") == 0)
        return describe(req);
    if (strcmp(name, "echo") == 0)
        return echo(req);
    if (strcmp(name, "swallow") == 0)
        return swallow(req);
    if (strcmp(name, "stream") == 0)
        return stream_pattern(req);
    if (strcmp(name, "impatient") == 0)
        return write_impatiently(req);
    if (strcmp(name, "headers") == 0)
        return set_headers(req);
    if (strcmp(name, "fail") == 0)
        return -EIO;
    if (strcmp(name, "fail-later") == 0)
        return sley_await(sley_sequence(sley_web_begin(req, 200, NULL, SLEY_WEB_UNKNOWN_SIZE),
                                        sley_web_write(req, "part", 4),
                                        sley_event_wait(&released)));
    if (strcmp(name, "silent") == 0)
        return sley_await(sley_sequence(sley_web_begin(req, 200, NULL, SLEY_WEB_UNKNOWN_SIZE),
                                        sley_event_wait(&released)));
    if (strcmp(name, "whole") == 0)
        return sley_await(sley_web_respond(req, 200, NULL, pattern_at(0), number_in(req)));
    sley_op *hello = sley_web_text(req, 200, "hello");
    if (strcmp(name, "wait") == 0)
        return sley_await(sley_sequence(sley_event_wait(&released), hello));
    if (strcmp(name, "linger") == 0)
        return sley_await(sley_sequence(hello, sley_event_wait(&released)));
    return sley_await(hello);
}

static ssize_t count_and_answer(sley_web_request *req, void *unused)
{
    (void)unused;
    handlers.began++;
    if (++handlers.running > handlers.most_running)
        handlers.most_running = handlers.running;
    ssize_t result = answer(req);
    handlers.cancelled += sley_cancelled();
    handlers.running--;
    return handlers.result = result;
}

/* ---- Fixtures ---- */

static void start(sley_web_options options)
{
    memset(&handlers, 0, sizeof handlers);
    sley_event_reset(&released);
    site = h2_site_open(count_and_answer, NULL, &options);
    p = h2_connect(&site);
}

static void stop(void)
{
    sley_event_set(&released, 0);
    h2_disconnect(p);
    h2_site_close(&site);
    check_equal(handlers.running, 0);
}

static void reconnect(void)
{
    h2_disconnect(p);
    p = h2_connect(&site);
}

static int set_up(void **state)
{
    (void)state;
    start((sley_web_options){.grace = AGES});
    return 0;
}

static int set_up_simulated(void **state)
{
    if (sley_sim_seed() == 0) {
        assert_int_equal(sley_loop_close(), 0);
        assert_int_equal(sley_loop_open(&(sley_loop_options){.backend = "sim"}), 0);
    }
    return set_up(state);
}

static int tear_down(void **state)
{
    (void)state;
    stop();
    return 0;
}

/* Each test has a server with the default limits, and `p` connected to it. */
#define served(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
#define simulated(name) cmocka_unit_test_setup_teardown(name, set_up_simulated, tear_down)

#define ATTACK(name)                  \
    static void name##_attack(void);  \
    CAPPED_TEST(name)                 \
    {                                 \
        start((sley_web_options){0}); \
        name##_attack();              \
        reconnect();                  \
        check(says_hello());          \
        stop();                       \
    }                                 \
    static void name##_attack(void)

static bool is_hello(const struct h2_reply *r)
{
    return r->ended && r->status == 200 && strcmp(r->body, "hello") == 0;
}

static bool says_hello(void) { return is_hello(h2_fetch(p, "GET /", "")); }

static bool was_reset(const struct h2_reply *r, uint32_t code)
{
    return check(r->reset && !r->ended) && check_equal(r->reset_code, code);
}

static bool took(sley_ns since, sley_ns limit)
{
    return sley_now() - since >= limit - SLEY_MS(1) && sley_now() - since < limit + SLEY_MS(100);
}

/* `count` headers that each have a value of `size` bytes. Valid until the next call. */
static const char *many_headers(size_t count, const char *name, size_t size)
{
    static char text[KIB(100)];
    char *at = text;
    for (size_t i = 0; i < count; i++) {
        at += sprintf(at, "%s: ", name);
        at = (char *)memset(at, 'a', size) + size;
        *at++ = '\n';
    }
    *at = '\0';
    return text;
}

/* ---- Requests and responses ---- */

static void a_handler_sees_the_head_as_in_http_1(void **state)
{
    (void)state;
    const char *headers = "cookie: a=1\nx-note:  spaced \ncookie: b=2\nhost: SITE.test\n";
    assert_string_equal(h2_fetch(p, "PUT /describe?q=1", headers)->body,
                        "20 PUT SITE.test q=1|x-note=spaced|host=SITE.test|cookie=a=1; b=2");
}

static void a_response_has_its_headers_but_none_about_the_connection(void **state)
{
    (void)state;
    struct h2_reply *r = h2_fetch(p, "GET /headers", "");
    assert_string_equal(r->body, "set");
    check(strstr(r->head, " GMT\ncontent-type: text/plain; charset=utf-8\ncontent-length: 3\n"
                          "x-mixed: Case\nx-large: ~~~"));
    check(says_hello());
}

static void head_gets_no_body(void **state)
{
    (void)state;
    struct h2_reply *r = h2_fetch(p, "HEAD /", "");
    check(r->ended && r->size == 0 && strstr(r->head, "content-length: 5\n"));
    r = h2_fetch(p, "HEAD /stream?100000000", "");
    check(r->ended && r->size == 0 && handlers.result == -EPIPE);
}

static void bad_requests_reach_no_handler(void **state)
{
    (void)state;
    check_equal(h2_fetch(p, "GET /a/../b", "")->status, 400);
    check_equal(h2_fetch(p, "GET /%00", "")->status, 400);
    check_equal(h2_fetch(p, "GET /", "host: other.test\n")->status, 400);
    check_equal(h2_fetch(p, NULL, ":method: CONNECT\n:authority: site.test:1\n")->status, 501);
    const char *malformed[] = {"x: a\rb\n", "X: a\n", "x y: a\n", "transfer-encoding: chunked\n",
                               "content-length: 3\n"};
    for (size_t i = 0; i < COUNT_OF(malformed); i++) {
        struct h2_reply *r = h2_fetch(p, "GET /", malformed[i]);
        /* Some versions of nghttp2 end the connection, and others the stream. */
        check(!r->status && (r->reset ? r->reset_code : p->goaway_code) != NGHTTP2_NO_ERROR);
        reconnect();
    }
    check_equal(handlers.began, 0);
    check(says_hello());
}

static void a_slow_handler_holds_up_no_other(void **state)
{
    (void)state;
    struct h2_reply *slow = h2_ask(p, "GET /wait", "", false);
    check(says_hello() && !slow->status);
    sley_event_set(&released, 0);
    check(is_hello(h2_await(p, slow)));
}

static void a_body_with_trailers_is_read_whole(void **state)
{
    (void)state;
    uint8_t trailers[32];
    struct h2_reply *r = h2_ask(p, "POST /echo", "", true);
    h2_upload(p, r, pattern_at(0), MIB(1), false);
    h2_send(p, NGHTTP2_HEADERS, NGHTTP2_FLAG_END_HEADERS | NGHTTP2_FLAG_END_STREAM, r->id, trailers,
            h2_encode(trailers, NULL, "x-sum: 1\n"));
    check(h2_await(p, r)->ended && r->size == MIB(1) && r->is_pattern);
}

static void a_body_that_is_cut_short_never_looks_whole(void **state)
{
    (void)state;
    struct h2_reply *r = h2_ask(p, "POST /echo", "content-length: 10\n", true);
    h2_upload(p, r, "short", 5, false);
    h2_sync(p);
    h2_upload(p, r, NULL, 0, true);
    h2_await(p, r);
    check(!r->status);
    run_until(handlers.running == 0);
    check(handlers.began == 1 && handlers.result < 0);
}

static void continue_is_sent_at_the_first_read(void **state)
{
    (void)state;
    struct h2_reply *r = h2_ask(p, "POST /swallow", "expect: 100-continue\n", true);
    h2_sync(p);
    check_equal(r->continues, 0);
    sley_event_set(&released, 0);
    h2_until(p, r->continues);
    h2_upload(p, r, pattern_at(0), 10, true);
    check(h2_await(p, r)->status == 200 && r->continues == 1 && handlers.progress == 10);
}

static void an_unread_body_is_skipped_for_5_s_and_then_stopped(void **state)
{
    (void)state;
    struct h2_reply *r = h2_ask(p, "POST /", "", true);
    h2_upload(p, r, pattern_at(0), MIB(1), true);
    check(says_hello() && is_hello(r) && !r->reset);
    sley_ns since = sley_now();
    r = h2_ask(p, "POST /", "", true);
    h2_until(p, r->reset);
    check(is_hello(r) && r->reset_code == NGHTTP2_NO_ERROR && took(since, SLEY_S(5)));
}

/* ---- Flow control ---- */

static void a_handler_that_does_not_read_holds_back_only_its_own_stream(void **state)
{
    (void)state;
    struct h2_reply *r = h2_ask(p, "POST /swallow", "", true);
    h2_upload(p, r, pattern_at(0), NGHTTP2_INITIAL_WINDOW_SIZE, false);
    struct h2_reply *other = h2_ask(p, "POST /echo", "", true);
    h2_upload(p, other, pattern_at(0), KIB(300), true);
    check(h2_await(p, other)->size == KIB(300) && r->window == 0);
    sley_event_set(&released, 0);
    h2_upload(p, r, pattern_at(NGHTTP2_INITIAL_WINDOW_SIZE), MIB(2), true);
    check_equal(h2_await(p, r)->status, 200);
    check_equal(handlers.progress, NGHTTP2_INITIAL_WINDOW_SIZE + MIB(2));
}

static void a_closed_window_holds_back_only_its_own_handler(void **state)
{
    (void)state;
    p->keeps_windows = true;
    struct h2_reply *r = h2_ask(p, "GET /stream?1048576", "", false);
    h2_until(p, r->size == NGHTTP2_INITIAL_WINDOW_SIZE);
    check(says_hello() && r->size == NGHTTP2_INITIAL_WINDOW_SIZE && handlers.progress == 0);
    h2_send_number(p, NGHTTP2_WINDOW_UPDATE, r->id, MIB(1));
    check(h2_await(p, r)->ended && r->size == MIB(1) && r->is_pattern);
}

static void a_cancelled_write_is_sent_whole_or_not_at_all(void **state)
{
    (void)state;
    p->keeps_windows = true;
    struct h2_reply *r = h2_ask(p, "GET /impatient", "", false);
    run_until(handlers.progress > 0);
    h2_send_number(p, NGHTTP2_WINDOW_UPDATE, r->id, MIB(1));
    check(h2_await(p, r)->ended && r->size == KIB(100) + 10 && r->is_pattern);
}

static void a_long_download_does_not_starve_a_later_one(void **state)
{
    (void)state;
    h2_open_windows(p);
    struct h2_reply *first = h2_ask(p, "GET /stream?1000000000", "", false);
    struct h2_reply *second = h2_ask(p, "GET /stream?1048576", "", false);
    h2_until(p, second->ended || first->size > MIB(8));
    check(second->ended && second->is_pattern && first->is_pattern);
}

/* ---- Resets ---- */

static void a_reset_cancels_its_handler_alone(void **state)
{
    (void)state;
    p->keeps_windows = true;
    struct h2_reply *kept = h2_ask(p, "GET /wait", "", false);
    const char *lines[] = {"GET /wait", "POST /echo", "GET /whole?1000000"};
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        struct h2_reply *r = h2_ask(p, lines[i], "", true);
        run_until(handlers.running == 2);
        h2_send_number(p, NGHTTP2_RST_STREAM, r->id, NGHTTP2_CANCEL);
        run_until(handlers.running == 1);
        check(handlers.cancelled == i + 1 && handlers.result < 0);
    }
    sley_event_set(&released, 0);
    check(is_hello(h2_await(p, kept)));
}

static void a_client_that_goes_cancels_the_handlers_that_have_not_responded(void **state)
{
    (void)state;
    check(is_hello(h2_fetch(p, "GET /linger", "")));
    h2_ask(p, "GET /wait", "", false);
    run_until(handlers.running == 2);
    reconnect();
    run_until(handlers.running == 1);
    sley_event_set(&released, 0);
    run_until(handlers.running == 0);
    check_equal(handlers.cancelled, 1);
}

static void a_client_that_half_closes_gets_the_answers_to_its_whole_requests(void **state)
{
    (void)state;
    p->keeps_windows = true;
    struct h2_reply *whole = h2_ask(p, "GET /wait", "", false);
    struct h2_reply *cut = h2_ask(p, "POST /echo", "", true);
    run_until(handlers.running == 2);
    check_equal(sley_await(sley_stream_shutdown(p->stream)), 0);
    check(h2_await(p, cut)->reset);
    h2_until(p, p->pongs >= 3);
    sley_event_set(&released, 0);
    check(is_hello(h2_await(p, whole)));
    h2_until(p, false);
    check(p->end == 0 && handlers.cancelled == 1);
}

static void a_client_that_goes_cancels_a_handler_that_streams_for_head(void **state)
{
    (void)state;
    check(h2_fetch(p, "HEAD /silent", "")->ended && says_hello() && handlers.running == 1);
    reconnect();
    run_until(handlers.running == 0);
    check_equal(handlers.cancelled, 1);
}

static void a_failed_handler_gives_500_or_resets_its_stream(void **state)
{
    (void)state;
    check_equal(h2_fetch(p, "GET /fail", "")->status, 500);
    struct h2_reply *r = h2_ask(p, "GET /fail-later", "", false);
    h2_until(p, r->size == 4);
    sley_event_set(&released, -EIO);
    was_reset(h2_await(p, r), NGHTTP2_INTERNAL_ERROR);
    check_equal(log_take("the handler failed"), 2);
    check(says_hello());
}

/* ---- Draining ---- */

static void draining_says_goaway_and_lets_begun_requests_end(void **state)
{
    (void)state;
    struct h2_peer *idle = h2_connect(&site);
    struct h2_reply *r = h2_ask(p, "GET /wait", "", false);
    run_until(handlers.running == 1);
    sley_future_cancel(site.serving);
    check(h2_goes_away(idle, NGHTTP2_NO_ERROR) && idle->end == 0);
    h2_disconnect(idle);

    h2_until(p, p->got_goaway);
    check_equal(p->goaway_last, r->id);
    h2_ask(p, "GET /", "", false);
    h2_sync(p);
    sley_event_set(&released, 0);
    check(h2_goes_away(p, NGHTTP2_NO_ERROR) && p->end == 0 && is_hello(r));
    check(handlers.began == 1 && handlers.cancelled == 0);
}

static void draining_gives_a_client_5_s_to_read_the_end_of_its_response(void **state)
{
    (void)state;
    sley_ns since = sley_now();
    struct h2_reply *r = h2_ask(p, "GET /whole?60000", "", false);
    run_until(handlers.began == 1 && handlers.running == 0);
    sley_future_cancel(site.serving);
    do { /* The client answers each piece with a window update. */
        check_equal(sley_await(sley_sleep(SLEY_MS(200))), 0);
        check_equal(sley_await(sley_flush(p->stream)), 0);
    } while (h2_step(p));
    check(r->ended && r->size == 60000 && p->got_goaway && p->end == 0);
    check_equal(sley_await(sley_join(site.serving)), -ECANCELED);
    check(took(since, SLEY_S(5)));
}

static void the_end_of_the_grace_cancels_the_handlers(void **state)
{
    (void)state;
    struct h2_reply *r = h2_ask(p, "GET /fail-later", "", false);
    h2_until(p, r->size == 4);
    sley_ns since = sley_now();
    sley_future_cancel(site.serving);
    h2_until(p, false);
    check(took(since, AGES) && !r->ended && handlers.cancelled == 1);
}

/* ---- Limits on time, with their defaults ---- */

static void an_idle_connection_is_closed_after_60_s_whatever_its_pings(void **state)
{
    (void)state;
    struct h2_reply *r = h2_ask(p, "GET /wait", "", false);
    check_equal(sley_await(sley_sleep(SLEY_S(200))), 0);
    sley_event_set(&released, 0);
    check(is_hello(h2_await(p, r)));
    sley_ns since = sley_now();
    check_equal(sley_await(sley_sleep(SLEY_S(40))), 0);
    h2_sync(p);
    check(h2_goes_away(p, NGHTTP2_NO_ERROR) && took(since, SLEY_S(60)));
}

static void a_head_has_10_s_however_it_trickles(void **state)
{
    (void)state;
    h2_ask(p, "GET /wait", "", false);
    int32_t id = h2_new_stream(p)->id;
    sley_ns since = sley_now();
    h2_send(p, NGHTTP2_HEADERS, 0, id, "\x82", 1);
    check_equal(sley_await(sley_sleep(SLEY_S(7))), 0);
    h2_send(p, NGHTTP2_CONTINUATION, 0, id, "\x86", 1);
    check(h2_goes_away(p, NGHTTP2_NO_ERROR) && took(since, SLEY_S(10)));

    reconnect();
    since = sley_now();
    check_equal(sley_await(sley_write(p->stream, "\0\0", 2)), 2);
    check(h2_goes_away(p, NGHTTP2_NO_ERROR) && took(since, SLEY_S(10)));
}

static void a_stalled_body_gets_408_after_30_s(void **state)
{
    (void)state;
    sley_ns since = sley_now();
    struct h2_reply *r = h2_ask(p, "POST /echo", "", true);
    h2_upload(p, r, "a", 1, false);
    check(h2_await(p, r)->status == 408 && took(since, SLEY_S(30)));
    check(says_hello());
}

static void a_window_that_trickles_resets_its_stream_after_30_s(void **state)
{
    (void)state;
    p->keeps_windows = true;
    sley_ns since = sley_now();
    struct h2_reply *r = h2_ask(p, "GET /whole?200000", "", false);
    check_equal(sley_await(sley_sleep(SLEY_S(20))), 0);
    h2_send_number(p, NGHTTP2_WINDOW_UPDATE, r->id, 1);
    check(was_reset(h2_await(p, r), NGHTTP2_INTERNAL_ERROR) && took(since, SLEY_S(30)));
    check(handlers.result == -ETIMEDOUT && says_hello());
}

static void an_unread_socket_is_reset_after_30_s(void **state)
{
    (void)state;
    h2_open_windows(p);
    sley_ns since = sley_now();
    h2_ask(p, "GET /stream?1000000000", "", false);
    check_equal(sley_await(sley_peer_gone(p->stream)), -ECONNRESET);
    check(took(since, SLEY_S(30)) && handlers.progress < MIB(16));
}

static void streams_that_share_a_slow_link_are_not_timed_out(void **state)
{
    (void)state;
    h2_open_windows(p);
    struct h2_reply *last = NULL;
    for (int i = 0; i < 20; i++)
        last = h2_ask(p, "GET /whole?262144", "", false);
    sley_ns since = sley_now();
    while (!last->ended && !last->reset && h2_step(p))
        check_equal(sley_await(sley_sleep(SLEY_MS(400))), 0);
    check(last->ended && last->is_pattern && sley_now() - since > SLEY_S(100));
}

/* ---- Budgets, on a clock that does not depend on the machine ---- */

static void ask_and_reset(size_t count)
{
    for (size_t i = 0; i < count; i++)
        h2_send_number(p, NGHTTP2_RST_STREAM, h2_ask(p, "GET /wait", "", false)->id,
                       NGHTTP2_CANCEL);
}

static void a_client_may_reset_500_streams_and_then_25_a_second(void **state)
{
    (void)state;
    ask_and_reset(500);
    h2_sync(p);
    check_equal(sley_await(sley_sleep(SLEY_S(4))), 0);
    ask_and_reset(100);
    check(says_hello());
    ask_and_reset(3);
    h2_goes_away(p, NGHTTP2_ENHANCE_YOUR_CALM);
}

static void send_unasked_pongs(size_t count)
{
    for (size_t i = 0; i < count; i++)
        h2_send(p, NGHTTP2_PING, NGHTTP2_FLAG_ACK, 0, "8 bytes.", 8);
}

static void a_client_may_send_1000_idle_frames_and_then_100_a_second(void **state)
{
    (void)state;
    send_unasked_pongs(1000);
    h2_sync(p);
    check_equal(sley_await(sley_sleep(SLEY_S(4))), 0);
    send_unasked_pongs(400);
    check(says_hello());
    send_unasked_pongs(110);
    h2_goes_away(p, NGHTTP2_ENHANCE_YOUR_CALM);
}

static void frames_that_go_with_responses_are_not_limited(void **state)
{
    (void)state;
    for (int i = 0; i < 1500; i++)
        check(says_hello());
    h2_open_windows(p);
    struct h2_reply *r = h2_fetch(p, "GET /whole?4194304", "");
    for (size_t i = 0; i < 2 * r->size / 1024; i++)
        h2_send_number(p, NGHTTP2_WINDOW_UPDATE, 0, 1);
    check(r->ended && says_hello());
}

/* ---- Limits on size and number, under a cap on memory and time ---- */

ATTACK(the_101st_stream_is_refused)
{
    check_equal(p->most_streams, 100);
    for (int i = 0; i < 100; i++)
        h2_upload(p, h2_ask(p, "POST /swallow", "", true), pattern_at(0), KIB(63), false);
    was_reset(h2_fetch(p, "GET /", ""), NGHTTP2_REFUSED_STREAM);
    check_equal(handlers.began, 100);
}

ATTACK(handlers_of_closed_streams_do_not_pile_up)
{
    for (int i = 0; i < 200; i++)
        check(is_hello(h2_fetch(p, "GET /linger", "")));
    was_reset(h2_fetch(p, "GET /linger", ""), NGHTTP2_REFUSED_STREAM);
}

ATTACK(rapid_resets_end_the_connection)
{
    ask_and_reset(5000);
    check(h2_goes_away(p, NGHTTP2_ENHANCE_YOUR_CALM) && handlers.most_running <= 200);
}

ATTACK(resets_that_the_client_provokes_end_the_connection)
{
    for (int i = 0; i < 5000 && !p->got_goaway; i++) {
        struct h2_reply *r = h2_ask(p, "GET /stream?1000000", "", false);
        h2_until(p, r->status);
        h2_send_number(p, NGHTTP2_WINDOW_UPDATE, r->id, INT32_MAX);
        h2_send_number(p, NGHTTP2_WINDOW_UPDATE, r->id, INT32_MAX);
        h2_await(p, r);
    }
    /* Later versions of nghttp2 do not let it happen even once. */
    bool at_once = p->next_id == 3;
    check(p->got_goaway &&
          h2_goes_away(p, at_once ? NGHTTP2_FLOW_CONTROL_ERROR : NGHTTP2_ENHANCE_YOUR_CALM));
}

ATTACK(large_heads_get_431_or_414)
{
    static char line[KIB(20)] = "GET /";
    check(is_hello(h2_fetch(p, "GET /", many_headers(1, "x", 16000))));
    check_equal(h2_fetch(p, "GET /", many_headers(1, "x", 17000))->status, 431);
    check(is_hello(h2_fetch(p, "GET /", many_headers(100, "x", 1))));
    check_equal(h2_fetch(p, "GET /", many_headers(101, "x", 1))->status, 431);
    check(is_hello(h2_fetch(p, "GET /", many_headers(300, "cookie", 10))));
    memset(line + 5, 'a', sizeof line - 6);
    check_equal(h2_fetch(p, line, "")->status, 414);
    h2_ask(p, "GET /", many_headers(9, "x", 8000), false);
    h2_goes_away(p, NGHTTP2_ENHANCE_YOUR_CALM);
}

/* One field of 4,000 bytes enters HPACK's table, and each later byte stands for it. */
ATTACK(a_head_that_decodes_to_megabytes_ends_the_connection)
{
    static uint8_t block[16384];
    size_t start = h2_encode(block, "GET /", "");
    size_t size = start + h2_encode(block + start, NULL, many_headers(1, "x", 4000));
    block[start] = 0x40;
    memset(block + size, 0x80 | 62, sizeof block - size);
    h2_send(p, NGHTTP2_HEADERS, NGHTTP2_FLAG_END_HEADERS, 1, block, sizeof block);
    check(h2_goes_away(p, NGHTTP2_ENHANCE_YOUR_CALM) && handlers.began == 0);
}

ATTACK(an_eighth_continuation_ends_the_connection)
{
    uint8_t block[64];
    for (int count = 7; count <= 8; count++) {
        struct h2_reply *r = h2_new_stream(p);
        h2_send(p, NGHTTP2_HEADERS, NGHTTP2_FLAG_END_STREAM, r->id, block,
                h2_encode(block, "GET /", ""));
        for (int i = 1; i <= count; i++)
            h2_send(p, NGHTTP2_CONTINUATION, i == count ? NGHTTP2_FLAG_END_HEADERS : 0, r->id, "",
                    0);
        check_equal(is_hello(h2_await(p, r)), count == 7);
    }
    h2_goes_away(p, NGHTTP2_ENHANCE_YOUR_CALM);
}

ATTACK(a_flood_of_any_frame_ends_the_connection)
{
    static const struct {
        uint8_t type;
        int32_t id;
        const char *payload;
        size_t size;
    } frames[] = {
        {NGHTTP2_PING, 0, "8 bytes.", 8},
        {NGHTTP2_SETTINGS, 0, "", 0},
        {NGHTTP2_PRIORITY, 1, "\0\0\0\0\1", 5},
        {NGHTTP2_WINDOW_UPDATE, 1, "\0\0\0\1", 4},
        {NGHTTP2_DATA, 1, "", 0},
        {0xf7, 0, "", 0},
    };
    for (size_t i = 0; i < COUNT_OF(frames); i++) {
        reconnect();
        h2_ask(p, "POST /echo", "", true);
        for (int n = 0; n < 8000; n++)
            h2_send(p, frames[i].type, 0, frames[i].id, frames[i].payload, frames[i].size);
        h2_goes_away(p, NGHTTP2_ENHANCE_YOUR_CALM);
    }
}

ATTACK(a_large_body_gets_413)
{
    check_equal(h2_await(p, h2_ask(p, "POST /echo", "content-length: 1048577\n", true))->status,
                413);
    struct h2_reply *r = h2_ask(p, "POST /echo", "", true);
    h2_upload(p, r, pattern_at(0), MIB(8), true);
    check_equal(h2_await(p, r)->status, 413);
}

ATTACK(unread_responses_are_not_copied)
{
    struct h2_peer *peers[2];
    (void)pattern_at(0);
    size_t before = resident_bytes();
    for (size_t i = 0; i < COUNT_OF(peers); i++) {
        peers[i] = h2_connect(&site);
        h2_send(peers[i], NGHTTP2_SETTINGS, 0, 0, "\0\4\0\0\0\0", 6); /* Windows begin closed. */
        for (int n = 0; n < 100; n++)
            h2_ask(peers[i], "GET /whole?8000000", "", false);
    }
    run_until(handlers.began == 200);
    check_equal(handlers.running, 200);
    check(UNDER_SANITIZER || resident_bytes() < before + MIB(16));
    for (size_t i = 0; i < COUNT_OF(peers); i++)
        h2_disconnect(peers[i]);
}

static void the_limit_on_streams_is_an_option(void **state)
{
    (void)state;
    stop();
    start((sley_web_options){.max_streams = 1200});
    for (int i = 0; i < 1200; i++)
        h2_ask(p, "GET /wait", "", false);
    was_reset(h2_fetch(p, "GET /", ""), NGHTTP2_REFUSED_STREAM);
    check(p->most_streams == 1200 && handlers.running == 1200);
}

RUN_TESTS(served(a_handler_sees_the_head_as_in_http_1),
          served(a_response_has_its_headers_but_none_about_the_connection),
          served(head_gets_no_body), served(bad_requests_reach_no_handler),
          served(a_slow_handler_holds_up_no_other), served(a_body_with_trailers_is_read_whole),
          served(a_body_that_is_cut_short_never_looks_whole),
          served(continue_is_sent_at_the_first_read),
          simulated(an_unread_body_is_skipped_for_5_s_and_then_stopped),
          served(a_handler_that_does_not_read_holds_back_only_its_own_stream),
          served(a_closed_window_holds_back_only_its_own_handler),
          served(a_cancelled_write_is_sent_whole_or_not_at_all),
          simulated(a_long_download_does_not_starve_a_later_one),
          served(a_reset_cancels_its_handler_alone),
          served(a_client_that_goes_cancels_the_handlers_that_have_not_responded),
          served(a_client_that_half_closes_gets_the_answers_to_its_whole_requests),
          served(a_client_that_goes_cancels_a_handler_that_streams_for_head),
          served(a_failed_handler_gives_500_or_resets_its_stream),
          served(draining_says_goaway_and_lets_begun_requests_end),
          simulated(draining_gives_a_client_5_s_to_read_the_end_of_its_response),
          simulated(the_end_of_the_grace_cancels_the_handlers),
          simulated(an_idle_connection_is_closed_after_60_s_whatever_its_pings),
          simulated(a_head_has_10_s_however_it_trickles),
          simulated(a_stalled_body_gets_408_after_30_s),
          simulated(a_window_that_trickles_resets_its_stream_after_30_s),
          simulated(an_unread_socket_is_reset_after_30_s),
          simulated(streams_that_share_a_slow_link_are_not_timed_out),
          simulated(a_client_may_reset_500_streams_and_then_25_a_second),
          simulated(a_client_may_send_1000_idle_frames_and_then_100_a_second),
          simulated(frames_that_go_with_responses_are_not_limited),
          cmocka_unit_test(the_101st_stream_is_refused),
          cmocka_unit_test(handlers_of_closed_streams_do_not_pile_up),
          cmocka_unit_test(rapid_resets_end_the_connection),
          cmocka_unit_test(resets_that_the_client_provokes_end_the_connection),
          cmocka_unit_test(large_heads_get_431_or_414),
          cmocka_unit_test(a_head_that_decodes_to_megabytes_ends_the_connection),
          cmocka_unit_test(an_eighth_continuation_ends_the_connection),
          cmocka_unit_test(a_flood_of_any_frame_ends_the_connection),
          cmocka_unit_test(a_large_body_gets_413),
          cmocka_unit_test(unread_responses_are_not_copied),
          served(the_limit_on_streams_is_an_option))
