/* The HTTP client on its way to a server: redirects, proxies, and connections that have closed. */
#include "script.h"

#include <curl/curl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const char *redirect(int status, const char *location)
{
    static char reply[512];
    (void)snprintf(reply, sizeof reply,
                   "HTTP/1.1 %d Moved\r\nLocation: %s\r\nContent-Length: 10\r\n\r\n0123456789",
                   status, location);
    script.first_reply = reply;
    script.reads_body = true;
    return script.url;
}

static void only_the_final_body_counts_against_the_limit(void **state)
{
    (void)state;
    assert_int_equal(FETCH(.url = redirect(302, "/"), .max_body = 5), 200);
    assert_string_equal(response.body, "hello");
    assert_int_equal(FETCH(.url = redirect(302, "/"), .max_body = 4), -EMSGSIZE);
    assert_int_equal(FETCH(.url = redirect(302, "/"), .max_body = 9, .max_redirects = -1),
                     -EMSGSIZE);
}

static void the_headers_of_a_body_go_only_where_it_goes(void **state)
{
    (void)state;
    static const struct {
        const char *method;
        int status;
        bool keeps_body;
    } cases[] = {{"POST", 301, false}, {"POST", 302, false}, {"POST", 303, false},
                 {"PUT", 303, false},  {"PUT", 302, true},   {"POST", 307, true}};
    const char *headers[] = {"Content-Length: 3", "content-type: a/b", "Note: kept", NULL};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(FETCH(.url = redirect(cases[i].status, "/next"), .method = cases[i].method,
                               .headers = headers, .body = "abc", .body_size = 3),
                         200);
        assert_memory_equal(script.head, cases[i].keeps_body ? cases[i].method : "GET", 3);
        assert_int_equal(strstr(script.head, "Content-Length") != NULL, cases[i].keeps_body);
        assert_int_equal(strstr(script.head, "a/b") != NULL, cases[i].keeps_body);
        assert_non_null(strstr(script.head, "Note: kept"));
    }
    assert_int_equal(FETCH(.url = redirect(303, "/next"), .source = give_pattern, .body_size = 3,
                           .arg = &(struct flow){.size = 3}),
                     200);
    assert_memory_equal(script.head, "GET /next", 9);
}

static void a_request_that_took_effect_never_reads_as_unsent(void **state)
{
    (void)state;
    struct port closed = closed_port(LOOPBACK4);
    const struct {
        const char *location;
        int error;
    } cases[] = {{url_of("http", closed.address, "/"), -ECONNREFUSED},
                 {"http://absent.test/", -SLEY_ENONAME},
                 {url_of("ftp", closed.address, "/"), -EPROTONOSUPPORT}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(FETCH(.url = redirect(303, cases[i].location)), cases[i].error);
        assert_int_equal(FETCH(.url = redirect(303, cases[i].location), .method = "POST"),
                         -EINPROGRESS);
        assert_true(response.sent);
        assert_why("was sent, but");
    }
    close(closed.fd);
}

static void a_small_body_is_sent_without_waiting_for_leave(void **state)
{
    (void)state;
    script.reads_body = true;
    assert_int_equal(FETCH(.url = script.url, .method = "PUT", .body = "x", .body_size = 1), 200);
    assert_null(strstr(script.head, "Expect"));
    assert_int_equal(FETCH(.url = script.url, .method = "PATCH", .source = give_pattern,
                           .body_size = 9, .arg = &(struct flow){.size = 9}),
                     200);
    assert_null(strstr(script.head, "Expect"));
    script.reads_body = false;
    assert_int_equal(FETCH(.url = scripted("HTTP/1.1 413 No\r\nContent-Length: 0\r\n\r\n", HANG_UP),
                           .method = "PUT", .body = "x", .body_size = 1,
                           .headers = (const char *[]){"Expect: 100-continue", NULL}),
                     413);
    assert_non_null(strstr(script.head, "Expect: 100-continue"));
}

static int use_script_as_proxy(void *easy, void *arg)
{
    (void)arg;
    check_equal(curl_easy_setopt(easy, CURLOPT_PROXY, script.url), CURLE_OK);
    check_equal(curl_easy_setopt(easy, CURLOPT_NOPROXY, ""), CURLE_OK);
    return 0;
}

static void a_proxys_refusal_is_named(void **state)
{
    (void)state;
    sley_http_request request = {.url = "https://absent.test/", .prepare = use_script_as_proxy};
    scripted("HTTP/1.1 407 Who\r\nProxy-Authenticate: Basic\r\nContent-Length: 0\r\n\r\n", HANG_UP);
    assert_int_equal(fetch(request), -EACCES);
    assert_why("407");
    assert_false(response.sent);
    scripted("HTTP/1.1 502 No\r\nContent-Length: 0\r\n\r\n", KEEP_ALIVE);
    assert_int_equal(fetch(request), -EHOSTUNREACH);
    assert_why("502");
}

/* Accepts a connection, and answers its request once that has come up to `end`. */
static int accept_and_answer(const struct port *port, const char *end)
{
    char request[1024] = "";
    run_until(raw_ready(port->fd, POLLIN));
    int peer = raw_accept(port->fd);
    for (size_t size = 0; !strstr(request, end);) {
        run_until(raw_ready(peer, POLLIN));
        ssize_t more = raw_recv(peer, request + size, sizeof request - 1 - size);
        assert_true(more > 0);
        size += (size_t)more;
    }
    raw_send(peer, HELLO);
    return peer;
}

static ssize_t give_word(void *buf, size_t cap, void *arg)
{
    (void)cap, (void)arg;
    memcpy(buf, "word", 4);
    return 4;
}

static void a_post_avoids_connections_that_the_server_has_given_up(void **state)
{
    (void)state;
    enum { POOLED = 8 };
    for (int round = 0; round < 4; round++) {
        struct port port = listening_port(LOOPBACK4);
        sley_http_request post = {.url = url_of("http", port.address, "/"),
                                  .body = round % 2 ? NULL : "word",
                                  .source = round % 2 ? give_word : NULL,
                                  .body_size = 4};
        sley_future *posts[POOLED];
        int peers[POOLED];
        for (int i = 0; i < POOLED; i++)
            posts[i] = sley_spawn(sley_http_fetch(&post, NULL));
        for (int i = 0; i < POOLED; i++)
            peers[i] = accept_and_answer(&port, "word");
        for (int i = 0; i < POOLED; i++)
            assert_int_equal(join_and_release(posts[i]), 200);
        for (int i = 0; i < POOLED; i++) {
            if (round < 2)
                assert_int_equal(shutdown(peers[i], SHUT_WR), 0);
            else
                raw_send(peers[i], "HTTP/1.1 408 Idle\r\nContent-Length: 0\r\n\r\n");
        }

        sley_future *next = sley_spawn(sley_http_fetch(&post, NULL));
        close(accept_and_answer(&port, "word"));
        assert_int_equal(join_and_release(next), 200);
        for (int i = 0; i < POOLED; i++) {
            assert_true(!raw_ready(peers[i], POLLIN) || raw_end(peers[i]) <= 0);
            close(peers[i]);
        }
        close(port.fd);
    }
}

RUN_TESTS(script_test(only_the_final_body_counts_against_the_limit),
          script_test(the_headers_of_a_body_go_only_where_it_goes),
          script_test(a_request_that_took_effect_never_reads_as_unsent),
          script_test(a_small_body_is_sent_without_waiting_for_leave),
          script_test(a_proxys_refusal_is_named),
          cmocka_unit_test(a_post_avoids_connections_that_the_server_has_given_up))
