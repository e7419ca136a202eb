/* The HTTP client against nginx: HTTP/1.1, HTTP/2 and TLS. */
#include "client.h"

#include <curl/curl.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum site { PLAIN, SECURE, EXPIRED, WRONG_NAME, SELF_SIGNED, MUTUAL, BRIEF, OTHER };

static struct daemon nginx;
static const char *ca;

static const char routes[] =
    "root files; client_max_body_size 0; absolute_redirect off; gzip_types *;"
    "location /hello { add_header X-Connection $connection always; return 200 hello; }"
    "location /echo { return 200 '$request_method|$content_length|$http_x_note|"
    "$http_authorization'; }"
    "location /who { return 200 $ssl_client_s_dn; }"
    "location /store/ { dav_methods PUT DELETE; }"
    "location /gzip/ { gzip on; alias files/store/; }"
    "location /loop { return 302 /loop; }"
    "location /301 { return 301 $arg_to; }"
    "location /303 { return 303 $arg_to; }"
    "location /307 { return 307 $arg_to; }";

static void add_secure_site(enum site site, const char *name, const char *more)
{
    char pem[32], key[32];
    (void)snprintf(pem, sizeof pem, "%s.pem", name);
    (void)snprintf(key, sizeof key, "%s.key", name);
    daemon_configure(&nginx,
                     "server { listen %s ssl http2; ssl_certificate %s; ssl_certificate_key %s;"
                     "ssl_client_certificate %s; %s %s"
                     /* Through a proxy, so that it reads a body before it answers. */
                     "location ~ ^/(echo|30) { proxy_pass http://%s; } }",
                     nginx.ports[site].address, certificate_path(pem), certificate_path(key), ca,
                     more, routes, nginx.ports[PLAIN].address);
}

static const char *path_of(const char *name)
{
    static char path[512];
    (void)snprintf(path, sizeof path, "%s/files%s", nginx.folder, name);
    return path;
}

/* The pattern, and then zeros up to `size`. */
static void make_file(const char *name, size_t pattern, size_t size)
{
    int fd = open(path_of(name), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    assert_int_equal(write(fd, pattern_at(0), pattern), pattern);
    if (size > pattern)
        assert_int_equal(pwrite(fd, "", 1, (off_t)size - 1), 1);
    close(fd);
}

static int set_up(void **state)
{
    (void)state;
    ca = certificate_path("ca.pem");
    daemon_open(&nginx, "nginx");
    daemon_configure(&nginx, "server { listen %s; listen %s; %s }", nginx.ports[PLAIN].address,
                     nginx.ports[OTHER].address, routes);
    add_secure_site(SECURE, "good", "");
    add_secure_site(EXPIRED, "expired", "");
    add_secure_site(WRONG_NAME, "wrong-name", "");
    add_secure_site(SELF_SIGNED, "self-signed", "");
    add_secure_site(MUTUAL, "good", "ssl_verify_client on;");
    add_secure_site(BRIEF, "good", "keepalive_requests 20;");
    assert_int_equal(mkdir(path_of(""), 0700), 0);
    assert_int_equal(mkdir(path_of("/store"), 0700), 0);
    daemon_start(&nginx);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    daemon_close(&nginx);
    return 0;
}

static const char *at(enum site site, const char *path)
{
    return url_of(site == PLAIN || site == OTHER ? "http" : "https", nginx.ports[site].address,
                  path);
}

/* The version that a request gets which asks for that one. Not every libcurl has HTTP/2. */
static int granted(int version)
{
    return curl_version_info(CURLVERSION_NOW)->features & CURL_VERSION_HTTP2 ? version : 1;
}

static const struct way {
    enum site site;
    int version;
} ways[] = {{PLAIN, 1}, {SECURE, 2}, {SECURE, 1}};

#define for_each_way(w) for (const struct way *(w) = ways; (w) < ways + COUNT_OF(ways); (w)++)
#define BY(w, path) .url = at((w)->site, path), .version = (w)->version, .ca_file = ca

static void a_get_gives_the_status_headers_and_body(void **state)
{
    (void)state;
    for_each_way(w)
    {
        assert_int_equal(FETCH(BY(w, "/hello")), 200);
        assert_int_equal(response.version, granted(w->version));
        assert_string_equal(response.body, "hello");
        assert_int_equal(response.body_size, 5);
        assert_string_equal(sley_http_header(&response, "CONTENT-length"), "5");
        assert_null(sley_http_header(&response, "Absent"));
        assert_true(response.sent);
        assert_string_equal(response.why, "");
        assert_int_equal(FETCH(BY(w, "/absent")), 404);
    }
    assert_int_equal(sley_await(sley_http_get(at(PLAIN, "/hello"), NULL)), 200);
    assert_int_equal(FETCH(.url = at(BRIEF, "/hello") + strlen("https://"), .ca_file = ca), 200);
    assert_int_equal(response.version, granted(2));
}

static void methods_headers_and_bodies_reach_the_server(void **state)
{
    (void)state;
    const char *headers[] = {"X-Note: 100% %s", NULL};
    make_file("/store/large", 0, MIB(100));
    for_each_way(w)
    {
        assert_int_equal(FETCH(BY(w, "/echo"), .body = "a\0b", .body_size = 3, .headers = headers),
                         200);
        assert_string_equal(response.body, "POST|3|100% %s|");
        assert_int_equal(FETCH(BY(w, "/echo"), .method = "PATCH"), 200);
        assert_string_equal(response.body, "PATCH|0||");
        assert_int_equal(FETCH(BY(w, "/echo")), 200);
        assert_string_equal(response.body, "GET|||");
        assert_int_equal(FETCH(BY(w, "/store/large"), .method = "HEAD"), 200);
        assert_string_equal(response.body, "");

        assert_int_equal(
            FETCH(BY(w, "/store/a"), .method = "PUT", .body = pattern_at(0), .body_size = MIB(2)),
            201);
        assert_int_equal(FETCH(BY(w, "/store/a")), 200);
        assert_int_equal(response.body_size, MIB(2));
        assert_true(pattern_matches(response.body, MIB(2), 0));
        assert_int_equal(FETCH(BY(w, "/store/a"), .method = "DELETE"), 204);
    }
}

static void nothing_of_one_request_passes_to_the_next(void **state)
{
    (void)state;
    make_file("/store/a", 100, 100);
    char user_at_host[SLEY_ADDR_TEXT + 8];
    (void)snprintf(user_at_host, sizeof user_at_host, "me:pw@%s", nginx.ports[PLAIN].address);
    const sley_http_request firsts[] = {
        {.headers = (const char *[]){"X-Note: mine", NULL}},
        {.url = url_of("http", user_at_host, "/echo")},
        {.method = "HEAD"},
        {.body = "x", .body_size = 1},
        {.max_redirects = -1, .max_body = 50, .version = 1},
        {.no_compression = true},
    };
    for (size_t i = 0; i < COUNT_OF(firsts); i++) {
        sley_http_request first = firsts[i];
        first.url = first.url ? first.url : at(PLAIN, "/echo");
        assert_int_equal(fetch(first), 200);
        assert_int_equal(FETCH(.url = at(PLAIN, "/301?to=/echo")), 200);
        assert_string_equal(response.body, "GET|||");
        assert_int_equal(FETCH(.url = at(PLAIN, "/gzip/a")), 200);
        assert_non_null(sley_http_header(&response, "Content-Encoding"));
    }
}

static void bodies_of_any_size_stream_both_ways(void **state)
{
    (void)state;
    for_each_way(w)
    {
        for (size_t round = 0; round < 12; round++) {
            struct flow flow = {.size = round ? random_below(KIB(2) << round) : 0};
            assert_int_equal(FETCH(BY(w, "/store/a"), .method = "PUT", .source = give_pattern,
                                   .body_size = round % 2 ? flow.size : 0, .arg = &flow),
                             201);
            assert_int_equal(FETCH(BY(w, round % 3 ? "/store/a" : "/gzip/a"), .sink = take_pattern,
                                   .arg = &flow),
                             200);
            assert_int_equal(flow.taken, flow.size);
            assert_int_equal(response.body_size, flow.size);
            assert_null(response.body);
            assert_int_equal(unlink(path_of("/store/a")), 0);
        }
    }
}

static int keep_handle(void *easy, void *flow)
{
    ((struct flow *)flow)->easy = easy;
    return 0;
}

static void a_slow_sink_holds_the_server_back(void **state)
{
    (void)state;
    make_file("/store/a", MIB(24), MIB(24));
    for (enum site site = PLAIN; site <= SECURE; site++) {
        struct flow flow = {.stall_at = KIB(100)};
        sley_http_request request = {.url = at(site, "/store/a"),
                                     .ca_file = ca,
                                     .sink = take_pattern,
                                     .prepare = keep_handle,
                                     .arg = &flow};
        sley_future *fetching = sley_spawn(sley_http_fetch(&request, NULL));
        assert_int_equal(sley_await(sley_event_wait(&flow.stalled)), 0);
        assert_int_equal(FETCH(.url = at(site, "/hello"), .ca_file = ca), 200);
        sley_ns cpu = process_cpu_time();
        assert_int_equal(sley_await(sley_sleep(SLEY_MS(100))), 0);
        assert_in_range(process_cpu_time() - cpu, 0, SLEY_MS(50));
        curl_off_t received = 0;
        curl_easy_getinfo(flow.easy, CURLINFO_SIZE_DOWNLOAD_T, &received);
        assert_in_range(received, KIB(100), KIB(400));
        sley_event_set(&flow.go, 0);
        assert_int_equal(join_and_release(fetching), 200);
        assert_int_equal(flow.taken, MIB(24));
        assert_in_range(flow.largest_part, 1, KIB(128));
    }
}

static void redirects_are_followed_within_limits(void **state)
{
    (void)state;
    assert_int_equal(FETCH(.url = at(PLAIN, "/301?to=/hello")), 200);
    assert_string_equal(response.url, at(PLAIN, "/hello"));
    assert_null(sley_http_header(&response, "Location"));
    assert_int_equal(FETCH(.url = at(PLAIN, "/301?to=/hello"), .max_redirects = -1), 301);
    assert_string_equal(sley_http_header(&response, "Location"), "/hello");
    assert_int_equal(FETCH(.url = at(PLAIN, "/loop")), -ELOOP);

    char path[600];
    const char *headers[] = {"Authorization: secret", NULL};
    (void)snprintf(path, sizeof path, "/301?to=%s", at(OTHER, "/echo"));
    assert_int_equal(FETCH(.url = at(PLAIN, path), .headers = headers), 200);
    assert_string_equal(response.body, "GET|||");
}

static void no_other_scheme_is_used(void **state)
{
    (void)state;
    char path[600];
    make_file("/private", 10, 10);
    struct port ftp = listening_port(LOOPBACK4);
    const char *urls[] = {url_of("file", "", path_of("/private")), url_of("ftp", ftp.address, "/")};
    for (size_t i = 0; i < COUNT_OF(urls); i++) {
        assert_int_equal(FETCH(.url = urls[i]), -EPROTONOSUPPORT);
        assert_false(response.sent);
        (void)snprintf(path, sizeof path, "/301?to=%s", urls[i]);
        assert_int_equal(FETCH(.url = at(PLAIN, path)), -EPROTONOSUPPORT);
        assert_null(response.body);
    }
    assert_false(raw_ready(ftp.fd, POLLIN));
    close(ftp.fd);
}

static void a_redirect_keeps_method_and_body_together(void **state)
{
    (void)state;
    static const struct {
        const char *method, *path, *seen;
    } cases[] = {{"POST", "/301?to=/echo", "GET|||"},
                 {"POST", "/307?to=/echo", "POST|3||"},
                 {"PUT", "/301?to=/echo", "PUT|3||"},
                 {"PUT", "/303?to=/echo", "GET|||"},
                 {"DELETE", "/303?to=/echo", "GET|||"}};
    for_each_way(w)
    {
        for (size_t i = 0; i < COUNT_OF(cases); i++) {
            assert_int_equal(FETCH(BY(w, cases[i].path), .method = cases[i].method, .body = "abc",
                                   .body_size = 3),
                             200);
            assert_string_equal(response.body, cases[i].seen);
        }
        assert_in_range(
            FETCH(BY(w, "/307?to=/store/a"), .method = "PUT", .body = "abc", .body_size = 3), 201,
            204);
        assert_int_equal(FETCH(BY(w, "/store/a")), 200);
        assert_string_equal(response.body, "abc");
    }
}

static ssize_t discard(const void *data, size_t size, void *arg)
{
    (void)data, (void)size, (void)arg;
    return sley_await(sley_yield());
}

static void compression_is_undone_and_a_bomb_is_bounded(void **state)
{
    (void)state;
    make_file("/store/small", 0, MIB(1));
    make_file("/store/bomb", 0, MIB(2000));
    assert_int_equal(FETCH(.url = at(PLAIN, "/gzip/small"), .max_body = MIB(1)), 200);
    assert_string_equal(sley_http_header(&response, "Content-Encoding"), "gzip");
    assert_int_equal(response.body_size, MIB(1));
    assert_int_equal(FETCH(.url = at(PLAIN, "/gzip/small"), .max_body = MIB(1) - 1), -EMSGSIZE);
    assert_int_equal(FETCH(.url = at(PLAIN, "/gzip/small"), .no_compression = true), 200);
    assert_null(sley_http_header(&response, "Content-Encoding"));

    size_t before = resident_bytes();
    assert_int_equal(FETCH(.url = at(PLAIN, "/gzip/bomb")), -EMSGSIZE);
    assert_why("max_body");
    assert_null(response.body);
    daemon_kill(&nginx); /* It is still compressing. */
    daemon_start(&nginx);
    assert_int_equal(FETCH(.url = at(PLAIN, "/gzip/bomb"), .sink = discard, .max_body = MIB(40)),
                     -EMSGSIZE);
    assert_in_range(response.body_size, MIB(39), MIB(40));
    assert_true(resident_bytes() < before + MIB(UNDER_SANITIZER ? 400 : 40));
}

static long connection_of(const sley_http_response *r)
{
    return strtol(sley_http_header(r, "X-Connection"), NULL, 10);
}

static void connections_are_reused_and_hold_nothing_open(void **state)
{
    (void)state;
    for_each_way(w)
    {
        sley_http_request request = {BY(w, "/hello")};
        assert_int_equal(fetch(request), 200);
        long first = connection_of(&response);
        sley_http_response_free(&response);
        assert_int_equal(sley_await(sley_scope(sley_http_fetch(&request, &response))), 200);
        assert_int_equal(connection_of(&response), first);
        assert_true(sley_run() >= 0);
        assert_int_equal(sley_loop_close(), 0);
    }
}

static void a_burst_shares_one_http2_connection(void **state)
{
    (void)state;
    if (curl_version_info(CURLVERSION_NOW)->version_num < CURL_VERSION_BITS(8, 5, 0))
        skip_because("libcurl before 8.5 cannot share a connection safely");
    static sley_http_response responses[50];
    sley_op *ops[COUNT_OF(responses)];
    sley_http_request request = {.url = at(SECURE, "/hello"), .ca_file = ca};
    for (size_t i = 0; i < COUNT_OF(ops); i++)
        ops[i] = sley_http_fetch(&request, &responses[i]);
    assert_int_equal(sley_await(sley_all_of_n(ops, COUNT_OF(ops))), 0);
    long first = connection_of(&responses[0]);
    for (size_t i = 0; i < COUNT_OF(ops); i++) {
        assert_int_equal(connection_of(&responses[i]), first);
        sley_http_response_free(&responses[i]);
    }
}

static ssize_t fetch_many(void *url)
{
    for (int i = 0; i < 15; i++) {
        sley_http_request request = {.url = url, .ca_file = ca, .method = i % 4 ? "GET" : "POST"};
        sley_http_response r;
        if (!check_equal(sley_await(sley_http_fetch(&request, &r)), 200))
            print_error("%s\n", r.why);
        sley_http_response_free(&r);
    }
    return 0;
}

static void no_request_fails_because_a_connection_is_retired(void **state)
{
    (void)state;
    for (int i = 0; i < 8; i++)
        sley_start(sley_task(fetch_many, (void *)at(BRIEF, "/hello")));
    assert_int_equal(sley_await(sley_scope_wait()), 0);
}

static void both_versions_to_one_host_keep_their_responses_apart(void **state)
{
    (void)state;
    enum { AT_ONCE = 16 };
    for (int round = 0; round < 5; round++) {
        sley_http_response responses[AT_ONCE];
        sley_op *ops[AT_ONCE];
        int versions[AT_ONCE];
        char notes[AT_ONCE][32];
        const char *headers[AT_ONCE][2] = {0};
        const char *url = at(SECURE, "/echo");
        for (int i = 0; i < AT_ONCE; i++) {
            (void)snprintf(notes[i], sizeof notes[i], "X-Note: %d", i);
            headers[i][0] = notes[i];
            sley_http_request request = {.url = url,
                                         .ca_file = ca,
                                         .headers = headers[i],
                                         .version = 1 + (int)random_below(2)};
            ops[i] = sley_http_fetch(&request, &responses[i]);
            versions[i] = request.version;
        }
        assert_int_equal(sley_await(sley_all_of_n(ops, AT_ONCE)), 0);
        for (int i = 0; i < AT_ONCE; i++) {
            assert_int_equal(responses[i].version, granted(versions[i]));
            assert_int_equal(strtol(responses[i].body + strlen("GET||"), NULL, 10), i);
            sley_http_response_free(&responses[i]);
        }
    }
}

static void it_works_on_a_pool_and_in_a_strand(void **state)
{
    (void)state;
    sley_pool *pool;
    sley_strand *strand;
    assert_int_equal(FETCH(.url = at(SECURE, "/hello"), .ca_file = ca), 200);
    assert_int_equal(sley_pool_create(&pool, 3), 0);
    assert_int_equal(sley_strand_create(&strand, sley_pool_executor(pool)), 0);
    sley_op *ops[8];
    void *url = (void *)at(PLAIN, "/hello");
    for (size_t i = 0; i < COUNT_OF(ops); i++)
        ops[i] = sley_on(i % 2 ? sley_pool_executor(pool) : sley_strand_executor(strand),
                         sley_task(fetch_many, url));
    assert_int_equal(sley_await(sley_all_of_n(ops, COUNT_OF(ops))), 0);
    sley_strand_destroy(strand);
    sley_pool_destroy(pool);
}

static void assert_why_by_library(const char *of_openssl, const char *of_schannel)
{
    assert_why(strstr(curl_version(), "Schannel") ? of_schannel : of_openssl);
}

static void bad_certificates_are_refused_before_anything_is_sent(void **state)
{
    (void)state;
    static const char *const words[][2] = {[EXPIRED] = {"expired", "not time valid"},
                                           [WRONG_NAME] = {"name", "not OK"},
                                           [SELF_SIGNED] = {"self", "untrusted root"}};
    for (enum site site = EXPIRED; site <= SELF_SIGNED; site++) {
        assert_int_equal(FETCH(.url = at(site, "/hello"), .ca_file = ca), -EKEYREJECTED);
        assert_why_by_library(words[site][0], words[site][1]);
        assert_false(response.sent);
    }
    assert_int_equal(FETCH(.url = at(SECURE, "/hello"), .ca_file = path_of("/absent")), -EINVAL);
    assert_why("absent");
    assert_int_equal(FETCH(.url = url_of("https", nginx.ports[PLAIN].address, "/"), .ca_file = ca),
                     -EPROTO);
}

static void trust_does_not_pass_to_the_next_request(void **state)
{
    (void)state;
    assert_int_equal(FETCH(.url = at(SECURE, "/hello"), .ca_file = ca), 200);
    assert_int_equal(FETCH(.url = at(SECURE, "/hello")), -EKEYREJECTED);
    assert_why_by_library("issuer", "UNTRUSTED_ROOT");
}

static void a_client_certificate_is_shown(void **state)
{
    (void)state;
    assert_int_equal(FETCH(.url = at(MUTUAL, "/who"), .ca_file = ca,
                           .cert_file = certificate_path("client.pem"),
                           .key_file = certificate_path("client.key")),
                     200);
    assert_string_equal(response.body, "CN=client");
    assert_int_equal(FETCH(.url = at(MUTUAL, "/who"), .ca_file = ca), 400);
}

static int set_range(void *easy, void *arg)
{
    (void)arg;
    return curl_easy_setopt(easy, CURLOPT_RANGE, "0-9") == CURLE_OK ? 0 : -EINVAL;
}

static void get_redirects(void *easy, void *count)
{
    curl_easy_getinfo(easy, CURLINFO_REDIRECT_COUNT, count);
}

static void the_easy_handle_is_open_to_one_request_alone(void **state)
{
    (void)state;
    long redirects = 0;
    make_file("/store/a", 100, 100);
    assert_int_equal(FETCH(.url = at(PLAIN, "/301?to=/store/a"), .prepare = set_range,
                           .inspect = get_redirects, .arg = &redirects),
                     206);
    assert_int_equal(response.body_size, 10);
    assert_int_equal(redirects, 1);
    assert_int_equal(FETCH(.url = at(PLAIN, "/store/a")), 200);
}

static void a_server_that_dies_fails_the_transfer_and_can_come_back(void **state)
{
    (void)state;
    for_each_way(w)
    {
        /* Larger than all the buffers on its way. */
        make_file("/store/a", 1, MIB(500));
        sley_http_request request = {BY(w, "/store/a"), .sink = discard};
        sley_http_response_free(&response);
        sley_future *fetching = sley_spawn(sley_http_fetch(&request, &response));
        run_until(response.body_size > 0);
        daemon_kill(&nginx);
        ssize_t result = join_and_release(fetching);
        assert_true(result == -ENODATA || result == -ECONNRESET);
        assert_int_equal(FETCH(BY(w, "/hello")), -ECONNREFUSED);
        assert_false(response.sent);
        daemon_start(&nginx);
        assert_int_equal(FETCH(BY(w, "/hello")), 200);
    }
}

static ssize_t wait_turns(void *count)
{
    for (size_t left = *(size_t *)count; left > 0 && sley_await(sley_sleep(SLEY_US(20))) == 0;)
        left--;
    return 0;
}

static void a_cancel_at_any_moment_tells_the_truth_and_harms_no_other(void **state)
{
    (void)state;
    for_each_way(w)
    {
        for (size_t round = 0; round < 40; round++) {
            char path[32];
            (void)snprintf(path, sizeof path, "/store/%d-%zu", (int)(w - ways), round);
            struct flow flow = {.size = KIB(200)};
            sley_http_request put = {BY(w, path), .method = "PUT", .source = give_pattern,
                                     .arg = &flow};
            size_t turns = random_below(round + 1);
            ssize_t result;
            sley_http_response cut;
            sley_await(sley_any_of(sley_into(&result, sley_http_fetch(&put, &cut)),
                                   sley_task(wait_turns, &turns)));
            assert_true(result == 201 || result == (cut.sent ? -EINPROGRESS : -ECANCELED));
            ssize_t found = FETCH(BY(w, path));
            assert_true(found == 200 ? cut.sent && response.body_size == flow.size
                                     : found == 404 && result < 0);
            sley_http_response_free(&cut);
        }
    }
}

#define nginx_test(fn) cmocka_unit_test_setup_teardown(fn, set_up, tear_down)

RUN_TESTS(nginx_test(a_get_gives_the_status_headers_and_body),
          nginx_test(methods_headers_and_bodies_reach_the_server),
          nginx_test(nothing_of_one_request_passes_to_the_next),
          nginx_test(bodies_of_any_size_stream_both_ways),
          nginx_test(a_slow_sink_holds_the_server_back),
          nginx_test(redirects_are_followed_within_limits), nginx_test(no_other_scheme_is_used),
          nginx_test(a_redirect_keeps_method_and_body_together),
          nginx_test(compression_is_undone_and_a_bomb_is_bounded),
          nginx_test(connections_are_reused_and_hold_nothing_open),
          nginx_test(a_burst_shares_one_http2_connection),
          nginx_test(no_request_fails_because_a_connection_is_retired),
          nginx_test(both_versions_to_one_host_keep_their_responses_apart),
          nginx_test(it_works_on_a_pool_and_in_a_strand),
          nginx_test(bad_certificates_are_refused_before_anything_is_sent),
          nginx_test(trust_does_not_pass_to_the_next_request),
          nginx_test(a_client_certificate_is_shown),
          nginx_test(the_easy_handle_is_open_to_one_request_alone),
          nginx_test(a_server_that_dies_fails_the_transfer_and_can_come_back),
          nginx_test(a_cancel_at_any_moment_tells_the_truth_and_harms_no_other))
