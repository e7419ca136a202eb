/* The HTTP client over TLS: which authorities it trusts, and which connections it shares. */
#include "client.h"

#include "support/authorities.h"
#include "support/scratch.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

enum site { PLAIN, HTTP1, HTTP2, SELF_SIGNED };

static struct daemon nginx;
static struct port backend; /* nginx passes /held on to it, and the test answers when it likes. */
static const char *ca;

static const char *at(enum site site, const char *path)
{
    return url_of(site == PLAIN ? "http" : "https", nginx.ports[site].address, path);
}

static void add_site(enum site site, const char *options, const char *pem, const char *key)
{
    daemon_configure(&nginx,
                     "server { listen %s %s; ssl_certificate %s; ssl_certificate_key %s;"
                     "location / { return 200 $uri; }"
                     "location /once { keepalive_timeout 0; return 200; }"
                     "location /held { proxy_pass http://%s; }"
                     "location /down { return 302 %s; }"
                     "location /up { return 302 %s; } }",
                     nginx.ports[site].address, options, certificate_path(pem),
                     certificate_path(key), backend.address, at(PLAIN, "/"), at(HTTP2, "/down"));
}

static int set_up(void **state)
{
    ca = certificate_path("ca.pem");
    backend = listening_port(LOOPBACK4);
    daemon_open(&nginx, "nginx");
    add_site(PLAIN, "", "good.pem", "good.key");
    add_site(HTTP1, "ssl", "good.pem", "good.key");
    add_site(HTTP2, "ssl http2", "good.pem", "good.key");
    add_site(SELF_SIGNED, "ssl", "self-signed.pem", "self-signed.key");
    daemon_start(&nginx);
    return scratch_enter(state);
}

static int tear_down(void **state)
{
    unsetenv("SSL_CERT_FILE");
    unsetenv("SSL_CERT_DIR");
    daemon_close(&nginx);
    close(backend.fd);
    return scratch_leave(state);
}

static sley_future *spawn_get(const char *url, const char *ca_file, sley_http_response *r)
{
    return sley_spawn(sley_http_fetch(&(sley_http_request){.url = url, .ca_file = ca_file}, r));
}

static void answer_held_request(void)
{
    char request[1024];
    run_until(raw_ready(backend.fd, POLLIN));
    int peer = raw_accept(backend.fd);
    assert_true(raw_recv(peer, request, sizeof request) > 0);
    raw_send(peer, "HTTP/1.0 200 OK\r\nContent-Length: 5\r\n\r\n/held");
    close(peer);
}

/* ---- Connections ---- */

/* A balancer whose first server has no HTTP/2. */
static ssize_t balance(sley_stream *client, void *count)
{
    sley_stream *server;
    enum site site = (*(int *)count)++ == 0 ? HTTP1 : HTTP2;
    if (sley_await(sley_connect(&server, nginx.ports[site].address, NULL)) == 0) {
        sley_await(sley_any_of(sley_copy(client, server), sley_copy(server, client)));
        sley_stream_close(server);
    }
    return 0;
}

static void a_host_of_mixed_versions_gives_each_request_its_own_response(void **state)
{
    (void)state;
    int count = 0;
    struct server balancer = server_open(LOOPBACK4, NULL);
    sley_future *serving = sley_spawn(sley_serve(balancer.listener, balance, &count, NULL));
    const char *const paths[] = {"/held", "/a", "/b", "/c", "/d"};
    sley_http_response responses[COUNT_OF(paths)];
    sley_future *gets[COUNT_OF(paths)];
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        gets[i] = spawn_get(url_of("https", balancer.address, paths[i]), ca, &responses[i]);
        run_until(responses[i].sent);
    }
    answer_held_request();
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        assert_int_equal(join_and_release(gets[i]), 200);
        assert_string_equal(responses[i].body, paths[i]);
        assert_int_equal(responses[i].version, i == 0 ? 1 : 2);
        sley_http_response_free(&responses[i]);
    }
    (void)sley_future_stop(serving);
    sley_future_release(serving);
    server_close(&balancer);
}

static void a_post_reaches_a_server_that_has_just_restarted(void **state)
{
    (void)state;
    for (int version = 1; version <= 2; version++) {
        sley_http_request post = {
            .url = at(HTTP2, "/"), .method = "POST", .version = version, .ca_file = ca};
        assert_int_equal(fetch(post), 200);
        daemon_kill(&nginx);
        daemon_start(&nginx);
        assert_int_equal(fetch(post), 200);
    }
}

static void a_redirect_from_https_to_http_is_refused(void **state)
{
    (void)state;
    assert_int_equal(FETCH(.url = at(HTTP2, "/down"), .ca_file = ca), -EPROTONOSUPPORT);
    assert_why("from https to http");
    assert_int_equal(FETCH(.url = at(PLAIN, "/up"), .ca_file = ca), -EPROTONOSUPPORT);
    assert_int_equal(FETCH(.url = at(PLAIN, "/up"), .ca_file = ca, .insecure_redirects = true),
                     200);
    assert_string_equal(response.url, at(PLAIN, "/"));
    assert_int_equal(FETCH(.url = at(PLAIN, "/down"), .ca_file = ca), 200);
}

/* ---- Authorities ---- */

static void put_certificate(const char *path, const char *name)
{
    put_text(path, text_of(certificate_path(name)));
}

static void assert_trusts(const char *ca_file, bool the_ca, bool the_self_signed)
{
    assert_int_equal(FETCH(.url = at(HTTP2, "/"), .ca_file = ca_file),
                     the_ca ? 200 : -EKEYREJECTED);
    assert_int_equal(FETCH(.url = at(SELF_SIGNED, "/"), .ca_file = ca_file),
                     the_self_signed ? 200 : -EKEYREJECTED);
}

static void a_withdrawn_authority_is_not_trusted_by_the_next_request(void **state)
{
    (void)state;
    put_certificate("trusted.pem", "ca.pem");
    assert_trusts("trusted.pem", true, false);
    sley_future *under_way = spawn_get(at(HTTP2, "/held"), "trusted.pem", NULL);
    run_until(raw_ready(backend.fd, POLLIN));

    put_certificate("next.pem", "self-signed.pem");
    assert_int_equal(rename("next.pem", "trusted.pem"), 0);
    assert_trusts("trusted.pem", false, true);
    answer_held_request();
    assert_int_equal(join_and_release(under_way), 200);

    put_certificate("trusted.pem", "ca.pem");
    assert_trusts("trusted.pem", true, false);
}

static void the_default_is_what_the_system_trusts(void **state)
{
    (void)state;
    set_standing(ca, AUTHORITY_TRUSTED);
    ssize_t signed_by_it = FETCH(.url = at(HTTP1, "/"));
    ssize_t self_signed = FETCH(.url = at(SELF_SIGNED, "/"));
    set_standing(ca, AUTHORITY_UNKNOWN);
    assert_int_equal(signed_by_it, 200);
    assert_int_equal(self_signed, -EKEYREJECTED);
}

static void the_path_of_the_authorities_is_utf8(void **state)
{
    (void)state;
    put_certificate("文é.pem", "ca.pem");
    assert_trusts("文é.pem", true, false);
    setenv("SSL_CERT_FILE", "文é.pem", 1);
    assert_trusts(NULL, true, false);
}

static void rehash(const char *folder)
{
    const char *const command[] = {"openssl", "rehash", folder, NULL};
    assert_int_equal(sley_await(sley_process_run(command, NULL)), 0);
}

static void the_environment_names_the_authorities(void **state)
{
    (void)state;
    assert_int_equal(mkdir("folder", 0700), 0);
    put_certificate("folder/one.pem", "self-signed.pem");
    rehash("folder");
    assert_trusts(NULL, false, false);
    setenv("SSL_CERT_DIR", "absent:folder", 1);
    assert_trusts(NULL, false, true);
    setenv("SSL_CERT_FILE", "absent.pem", 1);
    assert_true(FETCH(.url = at(HTTP1, "/once")) < 0);
    assert_why("absent.pem");
    setenv("SSL_CERT_FILE", ca, 1);
    assert_trusts(NULL, true, true);
    assert_trusts(ca, true, false);
    assert_int_equal(unlink("folder/one.pem"), 0);
    assert_trusts(NULL, true, false);
    unsetenv("SSL_CERT_DIR");
    assert_trusts(NULL, true, false);
}

static void a_bundle_is_parsed_once_for_all_connections(void **state)
{
    (void)state;
    static char bundle[KIB(200)], events[KIB(4)];
    memset(bundle, '\n', sizeof bundle);
    memcpy(bundle, text_of(ca), strlen(text_of(ca)));
    put_file("bundle.pem", bundle, sizeof bundle);
    setenv("SSL_CERT_FILE", "bundle.pem", 1);
    assert_int_equal(FETCH(.url = at(HTTP1, "/once")), 200);
    int opens = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    assert_true(inotify_add_watch(opens, "bundle.pem", IN_OPEN) >= 0);
    for (int i = 0; i < 3; i++) {
        assert_int_equal(FETCH(.url = at(HTTP1, "/once"), .ca_file = ca), 200);
        assert_int_equal(FETCH(.url = at(HTTP1, "/once")), 200);
    }
    assert_int_equal(read(opens, events, sizeof events), -1);
    close(opens);
}

static void many_files_of_authorities_hold_few_connections(void **state)
{
    (void)state;
    size_t descriptors = 0;
    for (int i = 0; i < 24; i++) {
        char path[32];
        (void)snprintf(path, sizeof path, "%d.pem", i);
        put_certificate(path, "ca.pem");
        assert_int_equal(FETCH(.url = at(HTTP1, "/"), .ca_file = path), 200);
        if (i == 15)
            descriptors = open_descriptor_count();
    }
    assert_int_equal(open_descriptor_count(), descriptors);
}

#define tls_test(fn) cmocka_unit_test_setup_teardown(fn, set_up, tear_down)

RUN_TESTS(tls_test(a_host_of_mixed_versions_gives_each_request_its_own_response),
          tls_test(a_post_reaches_a_server_that_has_just_restarted),
          tls_test(a_redirect_from_https_to_http_is_refused),
          tls_test(a_withdrawn_authority_is_not_trusted_by_the_next_request),
          tls_test(the_default_is_what_the_system_trusts),
          tls_test(the_path_of_the_authorities_is_utf8),
          tls_test(the_environment_names_the_authorities),
          tls_test(a_bundle_is_parsed_once_for_all_connections),
          tls_test(many_files_of_authorities_hold_few_connections))
