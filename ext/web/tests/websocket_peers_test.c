/* WebSocket against Python's websockets, in both roles, with and without TLS. */
#include "support/daemon.h"
#include "ws_fixture.h"

static const char script[] = SLEY_TEST_SUPPORT "/websockets_peer.py";
#define PEER "python3", "-B", script

static void serve_python(bool secure)
{
    char url[128];
    struct ws_site site = {.options.protocols = WORDS("echo")};
    if (secure) {
        char cert[512];
        (void)snprintf(cert, sizeof cert, "%s", certificate_path("good.pem"));
        sley_tls_options showing = {cert, certificate_path("good.key"), .alpn = sley_web_alpn()};
        assert_int_equal(sley_tls_server_create(&site.web.tls, &showing, NULL), 0);
    }
    ws_site_open(&site);
    (void)snprintf(url, sizeof url, "%s://localhost%s/", secure ? "wss" : "ws",
                   strrchr(site.listening.address, ':'));
    const char *folder = secure ? certificate_path("") : "";
    assert_int_equal(sley_await(sley_process_run(WORDS(PEER, folder, url), NULL)), 0);
    assert_int_equal(ws_site_result(&site), 0);
    ws_site_close(&site);
    sley_tls_destroy(site.web.tls);
}

static void converse(sley_ws *ws)
{
    static const size_t sizes[] = {1, 125, 126, 2000, 65536, KIB(300)};
    sley_ws_message m;
    assert_string_equal(sley_ws_protocol(ws), "echo");
    assert_int_equal(sley_await(sley_ws_send_text(ws, "caf\xc3\xa9")), 0);
    assert_true(ws_receives(ws, "caf\xc3\xa9"));
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        assert_int_equal(sley_await(sley_ws_send(ws, SLEY_WS_BINARY, pattern_at(i), sizes[i])), 0);
        assert_int_equal(sley_await(sley_ws_receive(ws, &m)), 1);
        assert_true(m.kind == SLEY_WS_BINARY && m.size == sizes[i]);
        assert_true(pattern_matches(m.data, m.size, i));
    }
    assert_int_equal(sley_await(sley_ws_shutdown(ws, SLEY_WS_NORMAL, "done")), 0);
    assert_int_equal(sley_ws_close_code(ws, NULL), SLEY_WS_NORMAL);
}

static void call_python(bool secure)
{
    char port[16], url[128], why[SLEY_WS_WHY];
    sley_process *python;
    sley_stream *output;
    sley_ws *ws;
    sley_process_options piped = {.output = {SLEY_STDIO_PIPE, .stream = &output}};
    const char *folder = secure ? certificate_path("") : "";
    assert_int_equal(sley_process_spawn(&python, WORDS(PEER, folder), &piped), 0);
    assert_true(sley_await(sley_read_line(output, port, sizeof port)) > 0);
    (void)snprintf(url, sizeof url, "%s://localhost:%s", secure ? "wss" : "ws", port);

    sley_ws_options options = {.protocols = WORDS("other", "echo"), .close_timeout = AGES};
    if (secure) {
        assert_int_equal(sley_await(sley_ws_connect(&ws, url, NULL, why)), -EKEYREJECTED);
        assert_non_null(strstr(why, "certificate"));
        sley_tls_options trusting = {.ca_file = certificate_path("ca.pem")};
        assert_int_equal(sley_tls_client_create(&options.tls, &trusting, NULL), 0);
    }
    assert_int_equal(sley_await(sley_ws_connect(&ws, url, &options, NULL)), 0);
    sley_tls_destroy(options.tls);
    converse(ws);
    sley_ws_close(ws);
    assert_int_equal(sley_await(sley_process_wait(python)), 0);
    sley_process_release(python);
    sley_stream_close(output);
}

static void pythons_client_is_served(void **state)
{
    (void)state;
    serve_python(false);
    serve_python(true);
}

static void pythons_server_is_called(void **state)
{
    (void)state;
    call_python(false);
    call_python(true);
}

RUN_TESTS(cmocka_unit_test(pythons_client_is_served), cmocka_unit_test(pythons_server_is_called))
