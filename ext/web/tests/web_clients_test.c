/* The server against real clients: curl, h2load and nghttp, and nginx as a proxy in front. */
#include "h2_peer.h"

#include "support/daemon.h"
#include "support/scratch.h"

#include <sley/web_browser.h>
#include <sley/web_files.h>

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

enum { LARGE = 3000001, UPLOAD = 700001 };

static sley_pool *pool;
static sley_tls *tls;
static sley_web_router *router;
static struct h2_site plain, secure;
static sley_event subscriber_left;
static atomic_int greetings;

/* ---- The site ---- */

#define HANDLER(name) static ssize_t name(sley_web_request *req, __attribute__((unused)) void *arg)

HANDLER(greet)
{
    greetings++;
    return sley_await(sley_web_respondf(req, 200, NULL, "hello %d", sley_web_version(req)));
}

HANDLER(echo)
{
    const char *body;
    ssize_t size = sley_await(sley_web_read_body(req, &body));
    return size < 0 ? size : sley_await(sley_web_respond(req, 200, NULL, body, (size_t)size));
}

HANDLER(log_in)
{
    const sley_web_form_field *form;
    ssize_t result = sley_await(sley_web_read_form(req, &form));
    if (result < 0)
        return result;
    const sley_web_form_field *photo = sley_web_form_find(form, "photo");
    if (photo)
        check(strcmp(photo->filename, "a \"b\".png") == 0 && photo->size == UPLOAD &&
              pattern_matches(photo->value, UPLOAD, 0));
    result = sley_web_set_cookie(req, "user", sley_web_form_text(form, "user"), NULL);
    return result < 0 ? result : sley_await(sley_web_redirect(req, 303, "/me"));
}

HANDLER(show_user) { return sley_await(sley_web_text(req, 200, sley_web_cookie(req, "user"))); }

/* In HTTP/1.0 only a write tells a client that has gone from one that has half-closed. */
HANDLER(subscribe)
{
    sley_ns pause = sley_web_version(req) == 10 ? SLEY_MS(10) : AGES;
    sley_web_event event = {.data = "first"};
    ssize_t result = sley_await(sley_web_begin_events(req));
    for (; result >= 0; event.data = NULL)
        result = sley_await(sley_sequence(sley_web_send_event(req, &event), sley_sleep(pause)));
    sley_event_set(&subscriber_left, 0);
    return result;
}

HANDLER(fail_midway)
{
    ssize_t result = sley_await(sley_sequence(sley_web_begin(req, 200, NULL, SLEY_WEB_UNKNOWN_SIZE),
                                              sley_web_write(req, "part", 4)));
    return result < 0 ? result : -EIO;
}

static int set_up(void **state)
{
    sley_tls_options identity = {certificate_path("good.pem"), certificate_path("good.key"),
                                 .alpn = sley_web_alpn()};
    assert_int_equal(sley_tls_server_create(&tls, &identity, NULL), 0);
    assert_int_equal(sley_pool_create(&pool, 2), 0);
    assert_int_equal(sley_web_router_create(&router), 0);
    sley_web_route(router, "/", greet, NULL);
    sley_web_route(router, "POST /echo", echo, NULL);
    sley_web_route(router, "POST /login", log_in, NULL);
    sley_web_route(router, "GET /me", show_user, NULL);
    sley_web_route(router, "GET /events", subscribe, NULL);
    sley_web_route(router, "GET /fail", fail_midway, NULL);
    sley_web_route(router, "GET /{path...}", sley_web_files, ".");
    sley_web_options options = {.executor = sley_pool_executor(pool)};
    plain = h2_site_open(sley_web_dispatch, router, &options);
    options.tls = tls;
    secure = h2_site_open(sley_web_dispatch, router, &options);

    int result = scratch_enter(state);
    put_file("large", pattern_at(0), LARGE);
    put_file("upload", pattern_at(0), UPLOAD);
    return result;
}

static int tear_down(void **state)
{
    h2_site_close(&plain);
    h2_site_close(&secure);
    sley_web_router_destroy(router);
    sley_pool_destroy(pool);
    sley_tls_destroy(tls);
    return scratch_leave(state);
}

/* ---- Running clients ---- */

static char output[16384];

/* Runs a command, and gives its status, with what it has printed in `output`. */
static ssize_t run(const char *const argv[])
{
    sley_capture capture = {output, sizeof output, 0, 0};
    return sley_await(
        sley_process_run(argv, &(sley_run_options){.output = &capture, .truncate = true}));
}

#define RUN(...) run((const char *const[]){__VA_ARGS__, NULL})

/* How a client reaches the site. */
struct way {
    const char *scheme, *address, *flag;
    const char *greeting; /* The handler's, and then the version that curl has used. */
};

/* Valid until the next call. */
static const char *url(const struct way *way, const char *path)
{
    static char text[SLEY_ADDR_TEXT + 64];
    (void)snprintf(text, sizeof text, "%s://localhost%s%s", way->scheme, strrchr(way->address, ':'),
                   path);
    return text;
}

#define CURL_ARGUMENTS(way, path)                                                               \
    "curl", "-q", "-s", "-m20", "-4", "--noproxy", "*", "--cacert", certificate_path("ca.pem"), \
        (way)->flag, url(way, path)
#define CURL(way, path, ...) RUN(CURL_ARGUMENTS(way, path), __VA_ARGS__)

#define assert_prints(status, expected)        \
    do {                                       \
        assert_int_equal(status, 0);           \
        assert_string_equal(output, expected); \
    } while (0)

static void transfer_with_curl(const struct way *way)
{
    assert_prints(CURL(way, "/", "-w", " %{http_version}"), way->greeting);
    assert_int_equal(CURL(way, "/echo", "--data-binary", "@upload", "-o", "echoed", "-H",
                          "Expect: 100-continue", "--expect100-timeout", "600"),
                     0);
    assert_true(holds_pattern("echoed", UPLOAD));
    assert_prints(CURL(way, "/echo", "--data-binary", "@large", "-o", "refusal", "-H",
                       "Expect: 100-continue", "--expect100-timeout", "600", "-w", "%{http_code}"),
                  "413");

    assert_prints(CURL(way, "/", "-d", "unread", "-w", " %{http_version}"), way->greeting);

    put_file("resumed", pattern_at(0), 1234567);
    assert_prints(CURL(way, "/large", "-C", "-", "-o", "resumed", "--etag-save", "etag", "-w",
                       "%{http_code}"),
                  "206");
    assert_true(holds_pattern("resumed", LARGE));
    assert_prints(CURL(way, "/large", "--etag-compare", "etag", "-w", "%{http_code}"), "304");
}

static void browse_with_curl(const struct way *way)
{
    /* curl 7.88 cannot use a connection by prior knowledge twice, so it follows no redirect here.
     */
    assert_int_equal(CURL(way, "/login", "-c", "jar", "--data-urlencode", "user=a; \"b\"&\xc3\xa9",
                          "-w", "%{redirect_url}"),
                     0);
    assert_string_equal(output, url(way, "/me"));
    assert_prints(CURL(way, "/me", "-b", "jar"), "a; \"b\"&\xc3\xa9");
    assert_prints(CURL(way, "/login", "-F", "user=ann", "-F", "photo=@upload;filename=a \"b\".png",
                       "-w", "%{http_code}"),
                  "303");
    assert_true(CURL(way, "/fail", "-f") > 0);
    assert_logged_once("the handler failed");
}

/* An event arrives while its handler still runs, which the client's end then stops. */
static void subscribe_with_curl(const struct way *way)
{
    sley_process *curl;
    sley_stream *events;
    char line[64];
    sley_event_reset(&subscriber_left);
    sley_process_options options = {.output = {SLEY_STDIO_PIPE, .stream = &events}};
    const char *const argv[] = {CURL_ARGUMENTS(way, "/events"), "-N", NULL};
    assert_int_equal(sley_process_spawn(&curl, argv, &options), 0);
    assert_true(sley_await(sley_read_line(events, line, sizeof line)) > 0);
    assert_string_equal(line, "data: first");
    assert_int_equal(sley_process_kill(curl, SIGTERM), 0);
    assert_int_equal(sley_await(sley_process_wait(curl)), SLEY_SIGNALLED + SIGTERM);
    assert_int_equal(sley_await(sley_event_wait(&subscriber_left)), 0);
    sley_stream_close(events);
    sley_process_release(curl);
}

static void use_curl(struct way way)
{
    transfer_with_curl(&way);
    browse_with_curl(&way);
    subscribe_with_curl(&way);
}

/* ---- Tests ---- */

static void curl_speaks_http_1(void **state)
{
    (void)state;
    use_curl((struct way){"http", plain.address, "--http1.1", "hello 11 1.1"});
    use_curl((struct way){"https", secure.address, "--http1.1", "hello 11 1.1"});
    /* An offer to upgrade to HTTP/2 is passed over. */
    struct way offering = {"http", plain.address, "--http2", NULL};
    assert_prints(CURL(&offering, "/", "-f"), "hello 11");
}

static void curl_speaks_http_2(void **state)
{
    (void)state;
    use_curl((struct way){"http", plain.address, "--http2-prior-knowledge", "hello 20 2"});
    use_curl((struct way){"https", secure.address, "--http2", "hello 20 2"});
}

static void nginx_proxies_to_it(void **state)
{
    (void)state;
    struct daemon nginx;
    daemon_open(&nginx, "nginx");
    daemon_configure(&nginx,
                     "client_max_body_size 0; upstream site { server %s; keepalive 4; }"
                     "server { listen %s; location / { proxy_pass http://site;"
                     "proxy_http_version 1.1; proxy_set_header Connection ''; } }"
                     "server { listen %s; location / { proxy_pass http://site; } }",
                     plain.address, nginx.ports[0].address, nginx.ports[1].address);
    daemon_start(&nginx);
    use_curl((struct way){"http", nginx.ports[0].address, "--http1.1", "hello 11 1.1"});
    /* By default nginx speaks HTTP/1.0 to its upstream. */
    struct way by_default = {"http", nginx.ports[1].address, "--http1.1", "hello 10 1.1"};
    transfer_with_curl(&by_default);
    subscribe_with_curl(&by_default);
    daemon_close(&nginx);
}

static void h2load_and_nghttp_get_every_response(void **state)
{
    (void)state;
    const struct way ways[] = {{"http", plain.address, NULL, NULL},
                               {"https", secure.address, NULL, NULL}};
    for (const struct way *way = ways; way < ways + COUNT_OF(ways); way++) {
        greetings = 0;
        assert_int_equal(RUN("h2load", "-n3000", "-c2", "-m100", url(way, "/")), 0);
        assert_true(strstr(output, "3000 succeeded") && greetings == 3000);
        assert_int_equal(RUN("h2load", "--h1", "-n600", "-c2", "-m8", url(way, "/")), 0);
        assert_true(strstr(output, "600 succeeded") && greetings == 3600);
        assert_int_equal(RUN("h2load", "-n8", "-m8", "-dupload", url(way, "/echo")), 0);
        assert_true(strstr(output, "8 succeeded") && strstr(output, "(5600008) data"));
        /* With windows of 4 KiB. */
        assert_int_equal(RUN("h2load", "-n4", "-m4", "-w12", "-W12", url(way, "/upload")), 0);
        assert_true(strstr(output, "4 succeeded") && strstr(output, "(2800004) data"));

        put_text("note", "padded");
        assert_prints(RUN("nghttp", "--no-verify-peer", "--padding=200", "--trailer=x-sum: 1",
                          "-dnote", "--header-table-size=0", "--expect-continue",
                          url(way, "/echo")),
                      "padded");
        assert_prints(RUN("nghttp", "--no-verify-peer", "-m3", url(way, "/")),
                      "hello 20hello 20hello 20");
    }
}

#define served(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

RUN_TESTS(served(curl_speaks_http_1), served(curl_speaks_http_2), served(nginx_proxies_to_it),
          served(h2load_and_nghttp_get_every_response))
