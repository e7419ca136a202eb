/* Requests, responses, routes and serving, as an HTTP/1.1 client sees them. */
#include "http1_peer.h"

#include <stdio.h>

/* The parser as it is built for a processor without SSE2. The library has the usual build. */
#undef __SSE2__
#include "../src/http1_parser.c" /* NOLINT(bugprone-suspicious-include): see above. */

static struct http1_site site;
static sley_web_router *router;
static sley_event entered, release, ended;

static int clear(void **state)
{
    (void)state;
    site = (struct http1_site){0};
    router = NULL;
    entered = release = ended = (sley_event){0};
    return 0;
}

static int stop(void **state)
{
    (void)state;
    if (site.listener)
        http1_close(&site);
    sley_web_router_destroy(router);
    return 0;
}

#define TEST(name) static void name(__attribute__((unused)) void **state)
#define HANDLER(name) static ssize_t name(sley_web_request *req, __attribute__((unused)) void *arg)

static const char *or_none(const char *text) { return text ? text : "none"; }

static void ask(sley_stream *s, const char *request, int status, const char *body)
{
    http1_put(s, request);
    check(http1_gets(s, status, body));
}

static sley_stream *serve_and_call(sley_web_handler *handler, const char *text)
{
    http1_open(&site, handler, NULL, NULL);
    return http1_call(&site, text);
}

/* ---- Syntax ---- */

static const struct {
    const char *text;
    int status;
} bad_requests[] = {
    {"GET / HTTP/1.1\r\n\r\n", 400},
    {"GET / HTTP/1.1\nHost: a\n\n", 400},
    {"GET  / HTTP/1.1\r\nHost: a\r\n\r\n", 400},
    {"GET / http/1.1\r\nHost: a\r\n\r\n", 400},
    {"GET /\r\n\r\n", 400},
    {"GET / HTTP/3.0\r\n\r\n", 505},
    {"GET / HTTP/1.1\r\nHost: a b\r\n\r\n", 400},
    {"GET / HTTP/1.1\r\nHost: a/b\r\n\r\n", 400},
    {"GET / HTTP/1.1\r\nHost: a:x\r\n\r\n", 400},
    {"POST / HTTP/1.0\r\n" CHUNKED "\r\n", 400},
    {REQUEST("GET a", ""), 400},
    {REQUEST("GET *", ""), 400},
    {REQUEST("GET /a#b", ""), 400},
    {REQUEST("GET /a\x7f", ""), 400},
    {REQUEST("GET http://user@a/", ""), 400},
    {REQUEST("GET http:///", ""), 400},
    {REQUEST("CONNECT a:443", ""), 501},
    {REQUEST("GET /", "Host: again\r\n"), 400},
    {REQUEST("GET /", "A : b\r\n"), 400},
    {REQUEST("GET /", ": b\r\n"), 400},
    {REQUEST("GET /", "A: b\r\n folded\r\n"), 400},
    {REQUEST("GET /", "A: b\rc\r\n"), 400},
    {REQUEST("GET /", "A: 0123456789abcdef0123456789\x01\r\n"), 400},
    {REQUEST("GET /", "Expect: more\r\n"), 417},
    {REQUEST("POST /", "Content-Length: +1\r\n"), 400},
    {REQUEST("POST /", "Content-Length:\r\n"), 400},
    {REQUEST("POST /", "Content-Length: 1, 1\r\n"), 400},
    {REQUEST("POST /", "Content-Length: 1\r\ncontent-length: 1\r\n"), 400},
    {REQUEST("POST /", "Content-Length: 18446744073709551617\r\n"), 400},
    {REQUEST("POST /", "Content-Length: 0\r\n" CHUNKED), 400},
    {REQUEST("POST /", CHUNKED CHUNKED), 400},
    {REQUEST("POST /", "Transfer-Encoding: chunked, gzip\r\n"), 400},
    {REQUEST("POST /", "Transfer-Encoding: identity\r\n"), 400},
    {REQUEST("POST /", "Transfer-Encoding: gzip, chunked\r\n"), 501},
};

static const char *const bad_chunks[] = {
    "\r\n",        "-1\r\n",        "0x1\r\n",       "1 \r\n",     "1\nx",
    "1\r\nxy\r\n", "1;\r\n",        "1;a=\"\r\n",    "1;a\nb\r\n", "10000000000000001\r\n",
    "0\r\nA\r\n",  "0\r\n a:b\r\n", "0\r\nA: b\n\n",
};

static ptrdiff_t parse_portably(const char *text, size_t size)
{
    char padded[512 + SLEY__HTTP1_PADDING] = "";
    sley__http1_head head;
    return sley__http1_parse_head(&head, memcpy(padded, text, size), size);
}

static void expect_refusal(const char *first, const char *second, int status)
{
    char text[512];
    (void)snprintf(text, sizeof text, "%s%s%s", first, second, REQUEST("GET /smuggled", ""));
    sley_stream *s = http1_call(&site, text);
    bool refused = check_equal(http1_get(s), status) && check(http1_has("Connection: close"));
    if (!check_equal(http1_finish(s), 0) || !refused)
        print_error("for %s\n", text);
}

TEST(what_is_ambiguous_gets_its_status_and_a_close)
{
    http1_open(&site, http1_echo, NULL, NULL);
    for (size_t i = 0; i < COUNT_OF(bad_requests); i++) {
        const char *text = bad_requests[i].text;
        expect_refusal(text, "", bad_requests[i].status);
        check_equal(parse_portably(text, strlen(text)), -bad_requests[i].status);
    }
    for (size_t i = 0; i < COUNT_OF(bad_chunks); i++)
        expect_refusal(REQUEST("POST /", CHUNKED), bad_chunks[i], 400);
}

HANDLER(describe)
{
    const char *body, *last = NULL, *name;
    for (size_t i = 0; sley_web_header_at(req, i, &name); i++)
        last = name;
    sley_addr peer;
    check_equal(sley_stream_peer_addr(sley_web_stream(req), &peer), 0);
    ssize_t size = sley_await(sley_web_read_body(req, &body));
    if (size < 0)
        return size;
    return sley_await(sley_web_respondf(
        req, 200, NULL, "%s %d %s %s %s ?%s q=%s x=%s last=%s [%s]", sley_web_method(req),
        sley_web_version(req), sley_web_host(req), sley_web_path(req), sley_web_raw_path(req),
        sley_web_raw_query(req), or_none(sley_web_query(req, "q")),
        or_none(sley_web_header(req, "x-y")), or_none(last), body));
}

static const char *const good_requests[][2] = {
    {"\r\nGET /a%20b?r&%71=1+%2B%z&q=2 HTTP/1.1\r\nhOsT:\t[::1]:80 \r\nX-Y:  \xc3\xa9\tz \r\n\r\n",
     "GET 11 [::1]:80 /a b /a%20b ?r&%71=1+%2B%z&q=2 q=1 +%z x=\xc3\xa9\tz last=X-Y []"},
    {"GET HTTP://a_b:1?q HTTP/1.1\r\nHost: other\r\nX-Y:\r\n\r\n",
     "GET 11 a_b:1 / / ?q q= x= last=X-Y []"},
    {"PUT /..a/.b?q=%00 HTTP/1.0\r\nConnection: x, Keep-Alive\r\nContent-Length: 002\r\n\r\nhi",
     "PUT 10  /..a/.b /..a/.b ?q=%00 q=none x=none last=Content-Length [hi]"},
    {REQUEST("POST /", "transfer-encoding: CHUNKED\r\n") "02 ; a = \"\\\";\";b\r\nhi\r\n"
                                                         "A\r\n0123456789\r\n0\r\nX-Y: z\r\n\r\n",
     "POST 11 here / / ? q=none x=none last=transfer-encoding [hi0123456789]"},
};

TEST(what_real_clients_send_works_however_it_is_split)
{
    sley_stream *s = serve_and_call(describe, "");
    for (size_t i = 0; i < COUNT_OF(good_requests); i++) {
        const char *text = good_requests[i][0];
        size_t head_size = (size_t)(strstr(text, "\r\n\r\n") + 4 - text);
        for (size_t cut = 0; text[cut]; cut++) {
            check_equal(parse_portably(text, cut), cut < head_size ? 0 : head_size);
            check_equal(sley_await(sley_write(s, text, cut)), cut);
            for (int ticks = 0; ticks < 3; ticks++)
                let_others_run();
            ask(s, text + cut, 200, good_requests[i][1]);
        }
    }
    sley_stream_close(s);
}

static ssize_t send_pipeline(void *s)
{
    for (int i = 0; i < 2000; i++)
        check(sley_await(sley_printf(s, "GET /%d HTTP/1.1\r\nHost: a\r\nPad: %*d\r\n\r\n", i,
                                     i % 97 == 0 ? 9000 : i % 300, 0)) > 0);
    return sley_await(sley_stream_shutdown(s));
}

HANDLER(say_path) { return sley_await(sley_web_text(req, 200, sley_web_path(req))); }

TEST(pipelined_heads_of_all_sizes_are_answered_in_order)
{
    sley_stream *s = serve_and_call(say_path, "");
    sley_future *sending = sley_spawn(sley_task(send_pipeline, s));
    char path[16];
    for (int i = 0; i < 2000 && snprintf(path, sizeof path, "/%d", i) > 0; i++)
        assert_true(http1_gets(s, 200, path));
    assert_int_equal(join_and_release(sending), 0);
    assert_int_equal(http1_finish(s), 0);
}

/* ---- Bodies ---- */

TEST(continue_is_sent_only_when_the_body_is_read)
{
#define EXPECTING REQUEST("POST /", "Expect: 100-continue\r\nContent-Length: 2\r\n")
    sley_stream *s = serve_and_call(http1_echo, EXPECTING);
    assert_int_equal(http1_get(s), 100);
    ask(s, "hi", 200, "hi");
    sley_stream_close(s);
    http1_close(&site);
    s = serve_and_call(say_path, EXPECTING);
    assert_true(http1_gets(s, 200, "/") && http1_has("Connection: close"));
    assert_int_equal(http1_finish(s), 0);
}

TEST(a_small_unread_body_is_skipped_and_a_large_one_closes)
{
    sley_stream *s = serve_and_call(say_path, REQUEST("POST /1", "Content-Length: 4\r\n") "GE");
    assert_true(http1_gets(s, 200, "/1"));
    ask(s, "T " REQUEST("POST /2", CHUNKED) "1\r\nx\r\n0\r\n\r\n\r\n", 200, "/2");
    ask(s, REQUEST("POST /3", "Content-Length: 65537\r\n"), 200, "/3");
    assert_true(http1_has("Connection: close"));
    assert_int_equal(http1_finish(s), 0);
}

HANDLER(relay)
{
    char piece[4];
    ssize_t n = sley_await(sley_web_begin(req, 200, NULL, SLEY_WEB_UNKNOWN_SIZE));
    while (n >= 0 && (n = sley_await(sley_web_read(req, piece, sizeof piece))) > 0)
        n = sley_await(sley_web_write(req, piece, (size_t)n));
    return n;
}

TEST(a_body_is_relayed_piece_by_piece_and_one_cut_short_does_not_look_whole)
{
    sley_stream *s = serve_and_call(relay, "");
    ask(s, REQUEST("POST /", "Content-Length: 10\r\n") "0123456789", 200, "0123456789");
    http1_put(s, "POST / HTTP/1.0\r\nConnection: keep-alive\r\nContent-Length: 2\r\n\r\nhi");
    assert_true(http1_get_head(s) == 200 && http1_has("Connection: close") && !http1_has(CHUNKED));
    assert_int_equal(http1_finish(s), 2);

    s = http1_call(&site, REQUEST("POST /", "Content-Length: 10\r\n") "012");
    assert_int_equal(sley_await(sley_stream_shutdown(s)), 0);
    assert_int_equal(http1_finish(s), -ECONNRESET);
}

/* ---- Responses ---- */

HANDLER(misbehave)
{
    const char *how = sley_web_path(req) + 1;
    check_equal(sley_web_set_header(req, "Content-Encoding", "gzip"), 0);
    if (strcmp(how, "fail") == 0 || strcmp(how, "forget") == 0)
        return how[1] == 'a' ? -EIO : 0;
    bool sized = strcmp(how, "short") == 0;
    check_equal(sley_await(sley_web_begin(req, 200, NULL, sized ? 3 : SLEY_WEB_UNKNOWN_SIZE)), 0);
    check_equal(sley_await(sley_web_printf(req, "%d", 12)), 2);
    if (sized)
        check_equal(sley_await(sley_web_write(req, "34", 2)), -EMSGSIZE);
    return sized ? 0 : -EIO;
}

TEST(a_failure_gives_500_or_a_reset)
{
    sley_stream *s = serve_and_call(misbehave, "");
    ask(s, REQUEST("GET /fail", ""), 500, "Internal Server Error");
    assert_false(http1_has("gzip"));
    assert_logged_once("GET /fail: the handler failed");
    ask(s, REQUEST("GET /forget", ""), 500, "Internal Server Error");
    assert_logged_once("without a response");
    http1_put(s, REQUEST("GET /midway", ""));
    assert_int_equal(http1_finish(s), -ECONNRESET);
    assert_int_equal(http1_finish(http1_call(&site, "GET /old HTTP/1.0\r\n\r\n")), -ECONNRESET);
    assert_int_equal(log_take("the handler failed"), 2);
    assert_int_equal(http1_finish(http1_call(&site, REQUEST("GET /short", ""))), -ECONNRESET);
    assert_int_equal(log_take("the size given"), 2);
}

HANDLER(set_headers)
{
    static const char *const refused[][2] = {
        {"A", "b\r\nSet-Cookie: c"}, {"A", "0123456789abcdef\n"}, {"A\r\nB", "c"}, {"", "c"},
        {"content-length", "0"},     {"Transfer-Encoding", "x"},  {"A", NULL}};
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        check_equal(sley_web_set_header(req, refused[i][0], refused[i][1]), -EINVAL);
    check_equal(log_take("was not set"), COUNT_OF(refused));
    check_equal(log_take("\n"), 0);
    check_equal(sley_await(sley_web_respond(req, 200, "text/plain\r\nA: b", NULL, 0)), -EINVAL);
    check_equal(sley_await(sley_web_text(req, 99, "")), -EINVAL);
    check_equal(sley_await(sley_web_write(req, "x", 1)), -EINVAL);
    check_equal(sley_await(sley_web_next(req)), -EINVAL);
    check_equal(log_take(""), 4);

    check_equal(sley_web_add_header(req, "A", "1") + sley_web_add_header(req, "B", "1"), 0);
    check_equal(sley_web_add_header(req, "A", "2") + sley_web_add_header(req, "B", " 2 "), 0);
    check_equal(sley_web_set_header(req, "a", "3"), 0);
    check_equal(sley_web_set_header(req, "Connection", "close"), 0);
    check(!sley_web_responded(req));
    check_equal(sley_await(sley_web_text(req, 201, NULL)), 0);
    check_equal(sley_await(sley_web_text(req, 200, "again")), -EALREADY);
    check_equal(sley_web_set_header(req, "C", "late"), -EALREADY);
    check_equal(log_take(""), 2);
    return 0;
}

TEST(text_cannot_break_out_of_a_header)
{
    sley_stream *s = serve_and_call(set_headers, REQUEST("GET /", ""));
    assert_true(http1_gets(s, 201, "Created"));
    assert_string_equal(strstr(http1_reply.head, " GMT\r\n") + 6,
                        "Content-Type: text/plain; charset=utf-8\r\nContent-Length: 7\r\n"
                        "Connection: close\r\nB: 1\r\nB: 2\r\na: 3\r\n\r\n");
    assert_int_equal(http1_finish(s), 0);
}

HANDLER(write_for_ever)
{
    if (strcmp(sley_web_path(req), "/empty") == 0)
        return sley_await(sley_web_text(req, 204, "dropped"));
    ssize_t result = sley_await(sley_web_begin(req, 200, NULL, SLEY_WEB_UNKNOWN_SIZE));
    while (result >= 0)
        result = sley_await(sley_web_write(req, "x", 1));
    return result;
}

TEST(head_and_204_have_no_body)
{
    sley_stream *s = serve_and_call(write_for_ever, REQUEST("HEAD /", "") REQUEST("GET /empty", "")
                                                        REQUEST("HEAD /", "Connection: close\r\n"));
    assert_int_equal(http1_get_head(s), 200);
    assert_true(http1_get_head(s) == 204 && !http1_has("Content-Length"));
    assert_int_equal(http1_get_head(s), 200);
    assert_int_equal(http1_finish(s), 0);
}

enum { LARGE = 700000 };

HANDLER(write_side_by_side)
{
    char *large = sley_web_alloc(req, LARGE);
    memset(large, 'x', LARGE);
    if (strcmp(sley_web_path(req), "/whole") == 0)
        return sley_await(sley_web_respond(req, 200, NULL, large, LARGE));
    sley_stream *near, *far;
    check_equal(sley_stream_pair(&near, &far), 0);
    http1_put(near, "copied");
    sley_stream_close(near);
    bool sized = strcmp(sley_web_path(req), "/sized") == 0;
    ssize_t result = sley_await(
        sley_sequence(sley_web_begin(req, 200, NULL, sized ? LARGE + 7 : SLEY_WEB_UNKNOWN_SIZE),
                      sley_all_of(sley_web_copy(req, far, UINT64_MAX), sley_web_write(req, "!", 1)),
                      sley_web_write(req, large, LARGE)));
    sley_stream_close(far);
    return result;
}

TEST(large_and_concurrent_writes_arrive_whole_and_in_order)
{
    sley_stream *s =
        serve_and_call(write_side_by_side,
                       REQUEST("GET /whole", "") REQUEST("GET /", "") REQUEST("GET /sized", ""));
    assert_true(http1_get(s) == 200 && http1_reply.size == LARGE);
    assert_true(http1_get(s) == 200 && http1_reply.size == LARGE + 7);
    assert_memory_equal(http1_reply.body, "copied!", 7);
    assert_true(http1_get(s) == 200 && http1_reply.size == LARGE + 7);
    sley_stream_close(s);
}

HANDLER(switch_protocols)
{
    sley_stream *s;
    ssize_t result = sley_await(sley_web_upgrade(req, "echo", &s));
    return result == -EPROTO ? sley_await(sley_web_text(req, 426, ""))
                             : sley_await(sley_copy(s, s));
}

TEST(an_upgrade_hands_over_the_bytes_after_the_head)
{
    sley_stream *s = serve_and_call(switch_protocols, "");
    ask(s, REQUEST("GET /", "Upgrade: echo\r\n"), 426, "");
    ask(s, REQUEST("GET /", "Connection: upgrade\r\nUpgrade: a, Echo\r\n") "early", 101, "");
    assert_true(http1_has("Connection: Upgrade\r\nUpgrade: echo\r\n"));
    assert_int_equal(sley_await(sley_stream_shutdown(s)), 0);
    assert_int_equal(http1_finish(s), 5);
}

/* ---- Routes ---- */

HANDLER(say_route)
{
    return sley_await(sley_web_respondf(req, 200, NULL, "%s %s %s", (char *)arg,
                                        or_none(sley_web_param(req, "id")),
                                        or_none(sley_web_param(req, "rest"))));
}

static sley_stream *serve_routes(void)
{
    static const char *const patterns[] = {
        "/files/{rest...}",         "GET /users/{id}", "GET /users/me",
        "DELETE /users/{id}",       "GET /",           "GET /a b",
        "PUT /users/{id}/{rest...}"};
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        check_equal(sley_web_route(router, patterns[i], say_route, (void *)patterns[i]), 0);
    return http1_open(&site, sley_web_dispatch, router, NULL), http1_call(&site, "");
}

TEST(the_most_literal_route_for_the_method_wins)
{
    assert_int_equal(sley_web_router_create(&router), 0);
    sley_stream *s = serve_routes();
    ask(s, REQUEST("GET /?x", ""), 200, "GET / none none");
    ask(s, REQUEST("GET /a%20b", ""), 200, "GET /a b none none");
    ask(s, REQUEST("GET /users/me", ""), 200, "GET /users/me none none");
    ask(s, REQUEST("GET /users/a%2Fb", ""), 200, "GET /users/{id} a/b none");
    ask(s, REQUEST("DELETE /users/me", ""), 200, "DELETE /users/{id} me none");
    ask(s, REQUEST("PUT /users/me/a/%62", ""), 200, "PUT /users/{id}/{rest...} me a/b");
    ask(s, REQUEST("ANY /files/", ""), 200, "/files/{rest...} none ");
    ask(s, REQUEST("GET /users/", ""), 404, "Not Found");
    ask(s, REQUEST("GET /files", ""), 404, "Not Found");
    const char *const invalid[] = {REQUEST("GET /files/%2e./x", ""), REQUEST("GET /files/%zz", "")};
    for (size_t i = 0; i < COUNT_OF(invalid); i++) {
        sley_stream *refused = http1_call(&site, invalid[i]);
        assert_true(http1_gets(refused, 400, "Bad Request") && http1_has("Connection: close"));
        assert_int_equal(http1_finish(refused), 0);
    }
    ask(s, REQUEST("OPTIONS *", ""), 204, "");
    ask(s, REQUEST("POST /users/me", ""), 405, "Method Not Allowed");
    assert_true(http1_has("Allow: GET, HEAD, DELETE\r\n"));
    http1_put(s, REQUEST("HEAD /", "Connection: close\r\n"));
    assert_true(http1_get_head(s) == 200 && http1_has("Content-Length: 15"));
    assert_int_equal(http1_finish(s), 0);
}

HANDLER(trace_status)
{
    ssize_t result = sley_await(sley_web_next(req));
    trace("%d", sley_web_status(req));
    return result;
}

HANDLER(require_login)
{
    return sley_await(sley_web_header(req, "Authorization") ? sley_web_next(req)
                                                            : sley_web_text(req, 401, ""));
}

TEST(a_wrapper_covers_every_spelling_of_its_path)
{
    assert_int_equal(sley_web_router_create(&router), 0);
    assert_int_equal(sley_web_wrap(router, "/", trace_status, NULL), 0);
    assert_int_equal(sley_web_wrap(router, "/files/secret/", require_login, NULL), 0);
    sley_stream *s = serve_routes();
    ask(s, REQUEST("GET /files/secret", ""), 401, "");
    ask(s, REQUEST("GET /files//%73ecret%2Fa", ""), 401, "");
    ask(s, REQUEST("GET /files/secrets", ""), 200, "/files/{rest...} none secrets");
    ask(s, REQUEST("GET /files/secret", "Authorization: 1\r\n"), 200,
        "/files/{rest...} none secret");
    ask(s, REQUEST("GET /none", "Connection: close\r\n"), 404, "Not Found");
    assert_int_equal(http1_finish(s), 0);
    assert_trace("401 401 200 200 404");
}

TEST(a_router_with_a_bad_route_refuses_to_serve)
{
    static const char *const bad[] = {"",    "GET",      "get /", "GET/", "/{a...}/b", "/a{b}",
                                      "/{}", "/{a}/{a}", "/{a",   "/:id", "/files/*",  "/a?b"};
    assert_int_equal(sley_web_router_create(&router), 0);
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_int_equal(sley_web_route(router, bad[i], say_path, NULL), -EINVAL);
    assert_int_equal(sley_web_route(router, "/{a}", say_path, NULL), 0);
    assert_int_equal(sley_web_route(router, "/{b}", say_path, NULL), -EEXIST);
    assert_int_equal(sley_web_wrap(router, "/admin/*", require_login, NULL), -EINVAL);
    assert_int_equal(log_take("was not added"), COUNT_OF(bad) + 2);
    assert_int_equal(sley_await(sley_web_serve(NULL, sley_web_dispatch, router, NULL)), -EINVAL);
    assert_int_equal(sley_await(sley_web_serve(NULL, NULL, NULL, NULL)), -EINVAL);
    assert_int_equal(
        sley_await(sley_web_serve(NULL, say_path, NULL, &(sley_web_options){.idle_timeout = -1})),
        -EINVAL);
    assert_int_equal(log_take("cannot serve"), 3);
}

/* ---- Clients that go, and servers that stop ---- */

HANDLER(hold)
{
    bool streams = strcmp(sley_web_path(req), "/stream") == 0;
    if (streams)
        check_equal(sley_await(sley_web_begin(req, 200, NULL, SLEY_WEB_UNKNOWN_SIZE)), 0);
    sley_event_set(&entered, 0);
    ssize_t result = sley_await(sley_event_wait(&release));
    if (result < 0)
        check_equal(sley_web_status(req), streams ? 200 : 499);
    sley_event_set(&ended, result);
    if (result < 0)
        return 0; /* Even so, the response must not look whole. */
    return sley_await(streams ? sley_web_write(req, "late", 4) : sley_web_text(req, 200, "late"));
}

static sley_stream *call_held(const char *request)
{
    entered = release = ended = (sley_event){0};
    sley_stream *s = http1_call(&site, request);
    check_equal(sley_await(sley_event_wait(&entered)), 0);
    return s;
}

static const char *const held_requests[] = {REQUEST("GET /", ""), REQUEST("GET /stream", "")};

TEST(a_handler_is_cancelled_when_its_client_closes_or_resets)
{
    http1_open(&site, hold, NULL, NULL);
    for (int i = 0; i < 4; i++) {
        sley_stream *s = call_held(held_requests[i % 2]);
        if (i % 2)
            assert_int_equal(http1_get_head(s), 200);
        if (i >= 2)
            sley_stream_reset(s);
        sley_stream_close(s);
        assert_int_equal(sley_await(sley_event_wait(&ended)), -ECANCELED);
    }
}

TEST(a_client_that_half_closes_gets_its_answer)
{
    http1_open(&site, hold, NULL, NULL);
    for (int i = 0; i < 2; i++) {
        sley_stream *s = call_held(held_requests[i]);
        const void *early;
        assert_int_equal(sley_await(sley_stream_shutdown(s)), 0);
        while (sley_await(sley_peek(s, &early, 1)) > 0 && i == 1) {
            ssize_t size = sley_await(sley_peek(s, &early, 0));
            if (((const char *)early)[size - 1] == '0')
                break;
            assert_true(sley_await(sley_peek(s, &early, (size_t)size + 1)) > 0);
        }
        sley_event_set(&release, 0); /* The server has probed by now. */
        assert_true(http1_gets(s, 200, "late"));
        assert_int_equal(http1_finish(s), 0);
    }
}

TEST(draining_closes_idle_connections_on_every_worker_and_finishes_requests)
{
    sley_pool *pool;
    assert_int_equal(sley_pool_create(&pool, 2), 0);
    http1_open(&site, hold, NULL,
               &(sley_web_options){.executor = sley_pool_executor(pool), .grace = AGES});
    sley_stream *idle[4];
    for (size_t i = 0; i < COUNT_OF(idle); i++) {
        idle[i] = call_held(held_requests[0]);
        sley_event_set(&release, 0);
        assert_int_equal(sley_await(sley_event_wait(&ended)), 0);
        assert_true(http1_gets(idle[i], 200, "late"));
    }
    sley_stream *busy = call_held(held_requests[0]);
    sley_future_cancel(site.serving);
    for (size_t i = 0; i < COUNT_OF(idle); i++)
        assert_int_equal(http1_finish(idle[i]), 0);
    sley_event_set(&release, 0);
    assert_true(http1_gets(busy, 200, "late") && http1_has("Connection: close"));
    assert_int_equal(http1_finish(busy), 0);
    http1_close(&site);
    site.listener = NULL;
    sley_pool_destroy(pool);
}

TEST(the_end_of_the_grace_resets_a_response_that_has_begun)
{
    http1_open(&site, hold, NULL, &(sley_web_options){.grace = SLEY_MS(1)});
    sley_stream *s = call_held(held_requests[1]);
    sley_future_cancel(site.serving);
    assert_int_equal(http1_finish(s), -ECONNRESET);
}

HANDLER(respond_from_elsewhere)
{
    check_equal(sley_await(sley_on(arg, sley_web_text(req, 200, "wrong"))), -EXDEV);
    return sley_start(sley_sequence(sley_yield(), sley_web_text(req, 200, sley_web_alpn()[0])));
}

TEST(a_request_stays_on_its_thread_and_outlives_what_its_handler_starts)
{
    sley_pool *pool;
    assert_int_equal(sley_pool_create(&pool, 1), 0);
    http1_open(&site, respond_from_elsewhere, sley_pool_executor(pool), NULL);
    sley_stream *s = http1_call(&site, REQUEST("GET /", ""));
    assert_true(http1_gets(s, 200, "h2"));
    sley_stream_close(s);
    sley_pool_destroy(pool);
}

#define T(name) cmocka_unit_test_setup_teardown(name, clear, stop)
RUN_TESTS(T(what_is_ambiguous_gets_its_status_and_a_close),
          T(what_real_clients_send_works_however_it_is_split),
          T(pipelined_heads_of_all_sizes_are_answered_in_order),
          T(continue_is_sent_only_when_the_body_is_read),
          T(a_small_unread_body_is_skipped_and_a_large_one_closes),
          T(a_body_is_relayed_piece_by_piece_and_one_cut_short_does_not_look_whole),
          T(a_failure_gives_500_or_a_reset), T(text_cannot_break_out_of_a_header),
          T(head_and_204_have_no_body), T(large_and_concurrent_writes_arrive_whole_and_in_order),
          T(an_upgrade_hands_over_the_bytes_after_the_head),
          T(the_most_literal_route_for_the_method_wins),
          T(a_wrapper_covers_every_spelling_of_its_path),
          T(a_router_with_a_bad_route_refuses_to_serve),
          T(a_handler_is_cancelled_when_its_client_closes_or_resets),
          T(a_client_that_half_closes_gets_its_answer),
          T(draining_closes_idle_connections_on_every_worker_and_finishes_requests),
          T(the_end_of_the_grace_resets_a_response_that_has_begun),
          T(a_request_stays_on_its_thread_and_outlives_what_its_handler_starts))
