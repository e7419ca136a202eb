/* TLS with other programs at the far end. */
#include "fixture.h"

#include <stdio.h>

static const char *version_flag(const struct fixture *f)
{
    return f->version == SLEY_TLS_1_2 ? "-tls1_2" : "-tls1_3";
}

static void connect_to(struct fixture *f, const struct daemon *d, sley_tls *client)
{
    struct end *c = &f->client;
    close_stream(&c->s);
    c->result = sley_await(sley_tls_connect(&c->s, d->ports[0].address, client, c->why));
    (void)sley_tls_get_info(c->s, &c->info);
}

static void a_client_talks_to_s_server_and_resumes(void **state)
{
    struct fixture *f = *state;
    struct daemon d;
    daemon_open(&d, "s_server");
    const char *const words[] = {
        "-rev",         "-alpn",        "two",  "-Verify",      "1",       "-verify_return_error",
        "-cert",        pem_of("good"), "-key", key_of("good"), "-CAfile", pem_of("ca"),
        version_flag(f)};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        daemon_configure(&d, "%s", words[i]);
    daemon_start(&d);
    sley_tls *client = client_with("client", OPTIONS(.alpn = (const char *[]){"one", "two", NULL}));
    for (int round = 0; round < 2; round++) {
        connect_to(f, &d, client);
        assert_string_equal(f->client.why, "");
        assert_string_equal(f->client.info.alpn, "two");
        assert_int_equal(f->client.info.resumed, round);
        send_text(f->client.s, "stressed\nCLOSE\n");
        assert_true(receives(f->client.s, "desserts\n"));
        assert_int_equal(read_end(f->client.s), 0);
    }
    daemon_close(&d);
}

static void a_client_names_its_host_to_nginx(void **state)
{
    struct fixture *f = *state;
    struct daemon d;
    daemon_open(&d, "nginx");
    static const char *const sites[][2] = {{"other", "expired"}, {"localhost", "good"}};
    for (size_t i = 0; i < COUNT_OF(sites); i++)
        daemon_configure(&d,
                         "server { listen %s ssl; server_name %s; ssl_protocols TLSv1.2 TLSv1.3;"
                         "ssl_certificate %s; ssl_certificate_key %s;"
                         "return 200 \"$ssl_server_name $ssl_session_reused\"; }",
                         d.ports[0].address, sites[i][0], pem_of(sites[i][1]), key_of(sites[i][1]));
    daemon_start(&d);
    sley_tls *client = client_with(NULL, DEFAULTS);
    connect_to(f, &d, client);
    assert_failed(&f->client, -EKEYREJECTED, "expired");
    assert_null(f->client.s);

    for (int round = 0; round < 2; round++) {
        close_stream(&f->client.s);
        assert_int_equal(sley_await(sley_connect(&f->client.s, d.ports[0].address, NULL)), 0);
        assert_int_equal(sley_await(sley_tls_start(f->client.s, "localhost", client, NULL)), 0);
        send_text(f->client.s, "GET / HTTP/1.0\r\n\r\n");
        char head[512];
        assert_true(sley_await(sley_read_until(f->client.s, head, sizeof head, "\r\n\r\n", 4)) > 0);
        assert_true(receives(f->client.s, round == 0 ? "localhost ." : "localhost r"));
        assert_int_equal(read_end(f->client.s), 0);
    }
    daemon_close(&d);
}

/* Answers a request's head with what the handshake agreed on. */
static ssize_t describe_client(sley_stream *s, void *server)
{
    char text[2048];
    sley_tls_info info;
    ssize_t result = sley_await(sley_tls_accept(s, server, NULL));
    if (result == 0)
        result = sley_await(sley_read_until(s, text, sizeof text, "\r\n\r\n", 4));
    if (result <= 0 || !check_equal(sley_tls_get_info(s, &info), 0))
        return result;
    (void)snprintf(text, sizeof text, "HTTP/1.0 200 OK\r\n\r\n<%s|%s|%s|%s>", info.server_name,
                   info.alpn, info.peer, info.resumed ? "resumed" : "new");
    return sley_await(write_text(s, text));
}

/* Runs a client against that, and gives its status. */
static ssize_t serve_one(struct fixture *f, sley_tls *server, const char *const argv[],
                         const char *expected)
{
    static char text[16384];
    sley_capture output = {text, .capacity = sizeof text};
    sley_run_options options = {.input = "GET /\r\n\r\n",
                                .input_size = 9,
                                .output = &output,
                                .process.errors.kind = SLEY_STDIO_MERGE};
    ssize_t status;
    assert_int_equal(
        sley_await(sley_any_of(sley_into(&status, sley_process_run(argv, &options)),
                               sley_serve(f->listening.listener, describe_client, server, NULL))),
        0);
    assert_says(text, expected);
    return status;
}

static sley_tls *demanding_server(void)
{
    return server_with(
        "good", OPTIONS(.ca_file = pem_of("ca"), .alpn = (const char *[]){"http/1.1", NULL}));
}

static void a_server_talks_to_s_client_and_resumes(void **state)
{
    struct fixture *f = *state;
    sley_tls *server = demanding_server();
    for (int round = 0; round < 2; round++) {
        const char *const argv[] = {"openssl",
                                    "s_client",
                                    "-quiet",
                                    version_flag(f),
                                    "-connect",
                                    f->listening.address,
                                    "-servername",
                                    "localhost",
                                    "-alpn",
                                    "h2,http/1.1",
                                    "-verify_return_error",
                                    "-CAfile",
                                    pem_of("ca"),
                                    "-cert",
                                    pem_of("client"),
                                    "-key",
                                    key_of("client"),
                                    round ? "-sess_in" : "-sess_out",
                                    pem_of("session"),
                                    NULL};
        assert_int_equal(serve_one(f, server, argv,
                                   round ? "<localhost|http/1.1|CN=client|resumed>"
                                         : "<localhost|http/1.1|CN=client|new>"),
                         0);
    }
}

static void a_server_talks_to_curl_unless_its_certificate_is_bad(void **state)
{
    struct fixture *f = *state;
    sley_tls *server = demanding_server();
    char url[SLEY_ADDR_TEXT + 16];
    (void)snprintf(url, sizeof url, "https://%s/", f->listening.address);
    for (int bad = 0; bad < 2; bad++) {
        const char *name = bad ? "expired" : "client";
        const char *const argv[] = {"curl",       "-q",         "-sS",    "--noproxy",  "*",
                                    "--cacert",   pem_of("ca"), "--cert", pem_of(name), "--key",
                                    key_of(name), url,          NULL};
        ssize_t status = serve_one(f, server, argv, bad ? "curl: (" : "<|http/1.1|CN=client|new>");
        assert_int_equal(status != 0, bad);
    }
}

RUN_TESTS(tls_test(a_client_talks_to_s_server_and_resumes),
          tls_test(a_client_names_its_host_to_nginx),
          tls_test(a_server_talks_to_s_client_and_resumes),
          tls_test(a_server_talks_to_curl_unless_its_certificate_is_bad))
