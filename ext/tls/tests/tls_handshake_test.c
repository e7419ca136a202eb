/* What a handshake agrees on, and what it refuses. */
#include "fixture.h"

#include "support/authorities.h"
#include "support/workers.h"

#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define NAMES(...) ((const char *[]){__VA_ARGS__, NULL})

/* ---- Verifying the server ---- */

static void hosts_are_verified_as_people_type_them(void **state)
{
    struct fixture *f = *state;
    sley_tls *client = client_with(NULL, OPTIONS(.no_resumption = true));
    sley_tls *server = server_with("good", DEFAULTS);
    static const char *const hosts[][2] = {
        {"localhost", "localhost"},
        {" LocalHost. ", "localhost"},
        {"127.0.0.1", ""},
        {"::1", ""},
        {"[0::1]", ""},
        {"[::1%lo]", ""},
    };
    for (size_t i = 0; i < COUNT_OF(hosts); i++) {
        assert_links(f, hosts[i][0], client, server);
        assert_string_equal(f->server.info.server_name, hosts[i][1]);
        assert_string_equal(f->client.info.peer, "CN=good");
        assert_true(f->client.info.verified && !f->server.info.verified);
        assert_int_equal(f->server.info.version, f->version);
        assert_says(f->client.info.cipher, "SHA");
    }
}

static void a_short_or_odd_name_is_verified_too(void **state)
{
    struct fixture *f = *state;
    sley_tls *client = client_with(NULL, DEFAULTS), *server = server_with("good", DEFAULTS);
    const char *hosts[] = {"b", "a-.test"};
    for (size_t i = 0; i < COUNT_OF(hosts); i++) {
        assert_false(link_ends(f, hosts[i], client, server));
        assert_failed(&f->client, -EKEYREJECTED, "wrong name");
    }
}

static void each_bad_certificate_is_refused_with_its_reason(void **state)
{
    struct fixture *f = *state;
    sley_tls *client = client_with(NULL, DEFAULTS);
    static const char *const cases[][3] = {
        {"expired", "localhost", "expired"},
        {"self-signed", "localhost", "unknown issuer"},
        {"wrong-name", "localhost", "wrong name: it is not for localhost"},
        {"wrong-name", "127.0.0.1", "wrong name"},
        {"good", "127.0.0.2", "wrong name"},
        {"good", "sub.localhost", "wrong name"},
        {"client", "client", "purpose"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_false(link_ends(f, cases[i][1], client, server_with(cases[i][0], DEFAULTS)));
        assert_failed(&f->client, -EKEYREJECTED, cases[i][2]);
        assert_failed(&f->server, -EACCES, "refused this end's certificate");
        assert_int_equal(sley_await(write_text(f->client.s, "secret")), -EKEYREJECTED);
        assert_int_equal(sley_tls_get_info(f->client.s, &f->client.info), -ENOTCONN);
    }
}

static void the_default_is_to_trust_only_the_system(void **state)
{
    struct fixture *f = *state;
    sley_tls *server = server_with("good", DEFAULTS), *client;
    assert_false(link_ends(f, "localhost", NULL, server));
    assert_failed(&f->client, -EKEYREJECTED, "unknown issuer");

    assert_int_equal(setenv("SSL_CERT_FILE", pem_of("ca"), 1), 0);
    assert_int_equal(sley_tls_client_create(&client, NULL, NULL), 0);
    assert_int_equal(unsetenv("SSL_CERT_FILE"), 0);
    assert_links(f, "localhost", client, server);
    sley_tls_destroy(client);
}

static void an_authority_counts_while_the_system_trusts_it_for_servers(void **state)
{
    struct fixture *f = *state;
    sley_tls *server = server_with("good", DEFAULTS);
    for (enum standing standing = AUTHORITY_TRUSTED; standing <= AUTHORITY_UNKNOWN; standing++) {
        sley_tls *client;
        set_standing(pem_of("ca"), standing);
        assert_int_equal(sley_tls_client_create(&client, NULL, NULL), 0);
        set_standing(pem_of("ca"), AUTHORITY_UNKNOWN);
        assert_int_equal(link_ends(f, "localhost", client, server), standing == AUTHORITY_TRUSTED);
        if (standing != AUTHORITY_TRUSTED)
            assert_failed(&f->client, -EKEYREJECTED, "unknown issuer");
        sley_tls_destroy(client);
    }
}

static void the_paths_of_files_are_utf8(void **state)
{
    struct fixture *f = *state;
    run_shell(certificate_path("."),
              "cp ca.pem 文ca.pem; cp good.pem 文é.pem; cp good.key 文é.key");
    sley_tls *client, *server;
    assert_int_equal(
        sley_tls_client_create(&client,
                               &(sley_tls_options){.ca_file = certificate_path("文ca.pem")}, NULL),
        0);
    sley_tls_options files = {.cert_file = certificate_path("文é.pem"),
                              .key_file = certificate_path("文é.key")};
    assert_int_equal(sley_tls_server_create(&server, &files, NULL), 0);
    assert_links(f, "localhost", client, server);
    sley_tls_destroy(client);
    sley_tls_destroy(server);
}

static void an_insecure_client_takes_anything_and_vouches_for_nothing(void **state)
{
    struct fixture *f = *state;
    assert_links(f, "other.test", client_with(NULL, OPTIONS(.insecure = true)),
                 server_with("self-signed", DEFAULTS));
    assert_false(f->client.info.verified);
    assert_string_equal(f->client.info.peer, "");
}

static void a_host_that_would_weaken_the_check_is_refused(void **state)
{
    struct fixture *f = *state;
    sley_tls *client = client_with(NULL, DEFAULTS);
    char long_name[300] = {0};
    memset(long_name, 'a', sizeof long_name - 1);
    const char *hosts[] = {NULL,  "",    " ",   ".",       "[]",  ".test", "*.test",
                           "a b", "a%b", "a:1", long_name, "a..", "a..b"};
    connect_ends(f);
    for (size_t i = 0; i < COUNT_OF(hosts); i++) {
        assert_int_equal(sley_await(sley_tls_start(f->client.s, hosts[i], client, NULL)), -EINVAL);
        assert_logged_once("host name");
    }
    static const char *const addresses[][2] = {
        {":443", "host name"}, {"localhost", "no port"}, {"unix:nowhere", "Unix"}, {NULL, "port"}};
    for (size_t i = 0; i < COUNT_OF(addresses); i++) {
        sley_stream *s = f->client.s;
        f->client.result = sley_await(sley_tls_connect(&s, addresses[i][0], client, f->client.why));
        assert_failed(&f->client, -EINVAL, addresses[i][1]);
        assert_null(s);
    }
}

/* ---- Negotiating ---- */

static void the_server_shows_the_certificate_for_the_name_asked(void **state)
{
    struct fixture *f = *state;
    sley_tls *client = client_with(NULL, OPTIONS(.insecure = true, .no_resumption = true));
    sley_tls *server = server_with("good", DEFAULTS);
    assert_int_equal(set_certificate(server, "*.test", "expired"), 0);
    assert_int_equal(set_certificate(server, "ElseWhere.test", "wrong-name"), 0);
    assert_int_equal(set_certificate(server, "b", "self-signed"), 0);
    assert_int_equal(set_certificate(server, "*.test", "renewed"), 0);
    static const char *const cases[][2] = {
        {"elsewhere.test", "/CN=wrong-name"},
        {"a.test", "/CN=renewed"},
        {"b", "/CN=self-signed"},
        {"a.b.test", "/CN=good"},
        {"test", "/CN=good"},
        {"127.0.0.1", "/CN=good"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_links(f, cases[i][0], client, server);
        char subject[64];
        const X509 *shown = SSL_get0_peer_certificate(sley_tls_ssl(f->client.s));
        assert_string_equal(
            X509_NAME_oneline(X509_get_subject_name(shown), subject, sizeof subject), cases[i][1]);
    }
}

static void the_server_picks_its_best_protocol_or_refuses(void **state)
{
    struct fixture *f = *state;
    sley_tls *server = server_with("good", OPTIONS(.alpn = NAMES("h2", "http/1.1")));
    assert_links(f, "localhost", client_with(NULL, OPTIONS(.alpn = NAMES("http/1.1", "h2"))),
                 server);
    assert_string_equal(f->client.info.alpn, "h2");
    assert_string_equal(f->server.info.alpn, "h2");
    assert_links(f, "localhost", client_with(NULL, DEFAULTS), server);
    assert_string_equal(f->server.info.alpn, "");
    assert_false(
        link_ends(f, "localhost", client_with(NULL, OPTIONS(.alpn = NAMES("ftp"))), server));
    assert_failed(&f->client, -EPROTO, "no application protocol");
}

static int lower_the_security_level(void *ctx, void *version)
{
    SSL_CTX_set_security_level(ctx, 0);
    if (version) {
        check(SSL_CTX_set_min_proto_version(ctx, *(int *)version));
        check(SSL_CTX_set_max_proto_version(ctx, *(int *)version));
    }
    return 0;
}

static void versions_out_of_range_are_refused(void **state)
{
    struct fixture *f = *state;
    sley_tls_options lax = {.prepare = lower_the_security_level}, old = lax;
    old.arg = &(int){TLS1_1_VERSION};
    assert_false(link_ends(f, "localhost", client_with(NULL, old), server_with("good", lax)));
    assert_failed(&f->server, -EPROTO, "unsupported protocol");
    assert_false(link_ends(f, "localhost", client_with(NULL, lax), server_with("good", old)));
    assert_failed(&f->client, -EPROTO, "protocol");
    assert_false(link_ends(f, "localhost", client_with(NULL, OPTIONS(.max_version = SLEY_TLS_1_2)),
                           server_with("good", OPTIONS(.min_version = SLEY_TLS_1_3))));
    assert_failed(&f->client, -EPROTO, "protocol version");
}

/* ---- Verifying the client ---- */

static void a_server_with_authorities_demands_a_good_certificate(void **state)
{
    struct fixture *f = *state;
    sley_tls *server = server_with("good", OPTIONS(.ca_file = pem_of("ca")));
    assert_links(f, "localhost", client_with("client", DEFAULTS), server);
    assert_true(f->server.info.verified);
    assert_string_equal(f->server.info.peer, "CN=client");

    assert_false(link_ends(f, "localhost", client_with(NULL, DEFAULTS), server));
    assert_failed(&f->server, -EKEYREJECTED, "no certificate");
    assert_failed(&f->client, f->version == SLEY_TLS_1_3 ? -EACCES : -EPROTO, "alert");
    assert_false(link_ends(f, "localhost", client_with("expired", DEFAULTS), server));
    assert_failed(&f->server, -EKEYREJECTED, "expired");
    assert_failed(&f->client, -EACCES, "expired");
}

static void an_optional_certificate_may_be_absent_but_not_bad(void **state)
{
    struct fixture *f = *state;
    sley_tls *server =
        server_with("good", OPTIONS(.ca_file = pem_of("ca"), .client_cert_optional = true));
    assert_links(f, "localhost", client_with(NULL, DEFAULTS), server);
    assert_false(f->server.info.verified);
    assert_false(link_ends(f, "localhost", client_with("self-signed", DEFAULTS), server));
    assert_failed(&f->server, -EKEYREJECTED, "unknown issuer");
}

/* ---- Resuming ---- */

static bool resumes(struct fixture *f, const char *host, sley_tls *client, sley_tls *server)
{
    assert_links(f, host, client, server);
    assert_int_equal(f->client.info.resumed, f->server.info.resumed);
    return f->client.info.resumed;
}

static void later_connections_resume_and_know_their_peers(void **state)
{
    struct fixture *f = *state;
    sley_tls *client = client_with("client", DEFAULTS);
    sley_tls *server = server_with("good", OPTIONS(.ca_file = pem_of("ca")));
    assert_false(resumes(f, "localhost", client, server));
    for (int i = 0; i < 3; i++) {
        sley_stream_reset(f->client.s);
        assert_true(resumes(f, "localhost", client, server));
        assert_string_equal(f->client.info.peer, "CN=good");
        assert_string_equal(f->server.info.peer, "CN=client");
        assert_string_equal(f->server.info.server_name, "localhost");
    }
    assert_int_equal(set_certificate(client, NULL, "renewed"), 0);
    assert_false(resumes(f, "localhost", client, server));
    assert_string_equal(f->server.info.peer, "CN=renewed");
}

static void either_end_can_forbid_resuming(void **state)
{
    struct fixture *f = *state;
    for (int side = 0; side < 2; side++) {
        sley_tls *client = client_with(NULL, OPTIONS(.no_resumption = side == 0));
        sley_tls *server = server_with("good", OPTIONS(.no_resumption = side == 1));
        assert_false(resumes(f, "localhost", client, server));
        assert_false(resumes(f, "localhost", client, server));
    }
}

static void a_session_never_crosses_hosts_or_settings(void **state)
{
    struct fixture *f = *state;
    sley_tls *client = client_with(NULL, DEFAULTS), *server = server_with("good", DEFAULTS);
    assert_links(f, "127.0.0.1", client, server);
    assert_false(
        link_ends(f, "127.0.0.2", client, server)); /* Neither names a host to the server. */
    assert_failed(&f->client, -EKEYREJECTED, "wrong name");
    assert_false(
        link_ends(f, "127.0.0.1", client, server_with("good", OPTIONS(.ca_file = pem_of("ca")))));
    assert_failed(&f->server, -EKEYREJECTED, "no certificate");

    server = server_with("self-signed", DEFAULTS);
    assert_links(f, "localhost", client_with(NULL, OPTIONS(.insecure = true)), server);
    assert_false(link_ends(f, "localhost", client, server));
    assert_failed(&f->client, -EKEYREJECTED, "unknown issuer");
}

/* Has a client offer the session of the fixture's connection, whatever sley would do. */
static bool server_resumes_it(struct fixture *f, const char *host, sley_tls *client,
                              sley_tls *server)
{
    SSL_SESSION *session = SSL_SESSION_dup(SSL_get0_session(sley_tls_ssl(f->client.s)));
    SSL_CTX *ctx = SSL_get_SSL_CTX(sley_tls_ssl(f->client.s));
    SSL_CTX_set_app_data(ctx, session);
    bool resumed = link_ends(f, host, client, server) && f->server.info.resumed;
    SSL_CTX_set_app_data(ctx, NULL);
    SSL_SESSION_free(session);
    return resumed;
}

static void offer_session(const SSL *ssl, int where, int value)
{
    (void)value;
    SSL_SESSION *session = SSL_CTX_get_app_data(SSL_get_SSL_CTX(ssl));
    if (session && where == SSL_CB_HANDSHAKE_START)
        check(SSL_set_session((SSL *)ssl, session));
}

static int offer_sessions(void *ctx, void *arg)
{
    (void)arg;
    SSL_CTX_set_info_callback(ctx, offer_session);
    return 0;
}

static void a_server_resumes_only_for_the_same_name(void **state)
{
    struct fixture *f = *state;
    sley_tls *client = client_with(NULL, OPTIONS(.insecure = true, .prepare = offer_sessions));
    sley_tls *server = server_with("good", DEFAULTS);
    assert_links(f, "a.test", client, server);
    server_close(&f->listening); /* The client has no session of its own for another port. */
    f->listening = server_open(LOOPBACK4, NULL);
    assert_true(server_resumes_it(f, "a.test", client, server));
    assert_false(server_resumes_it(f, "b.test", client, server));
    assert_string_equal(f->server.info.server_name, "b.test");
}

/* Sleeps that long on a simulated clock, by which keys age and OpenSSL's sessions do not. */
static bool resumes_after(struct fixture *f, sley_ns pause, sley_tls *client, sley_tls *server)
{
    assert_int_equal(sley_await(sley_sleep(pause)), 0);
    assert_int_equal(sley_stream_pair(&f->client.s, &f->server.s), 0);
    assert_true(secure_ends(f, "localhost", client, server));
    sley_stream_close(f->client.s);
    sley_stream_close(f->server.s);
    f->client.s = f->server.s = NULL;
    return f->server.info.resumed;
}

static void simulate(void)
{
    sley_loop_close();
    assert_int_equal(sley_loop_open(&(sley_loop_options){.backend = "sim"}), 0);
}

#define MINUTES(n) SLEY_S(60 * (n))

static void a_ticket_key_seals_for_two_hours_and_opens_for_two_more(void **state)
{
    struct fixture *f = *state;
    sley_tls *server = server_with("good", DEFAULTS);
    sley_tls *first = client_with(NULL, DEFAULTS), *second = client_with(NULL, DEFAULTS),
             *late = client_with(NULL, DEFAULTS);
    simulate();
    assert_false(resumes_after(f, 0, first, server));
    assert_false(resumes_after(f, MINUTES(119), second, server));
    assert_false(resumes_after(f, MINUTES(2), late, server));
    assert_true(resumes_after(f, MINUTES(118), first, server));
    assert_false(resumes_after(f, MINUTES(2), second, server));
    assert_true(resumes_after(f, 0, late, server));

    /* No handshake comes for two periods, and then both keys have expired. */
    assert_false(resumes_after(f, MINUTES(240), second, server));
    assert_true(resumes_after(f, 0, second, server));
    sley_loop_close();
}

static int set_ticket_key(void *ctx, void *arg)
{
    (void)arg;
    char key[80] = "one key for a whole fleet";
    return SSL_CTX_set_tlsext_ticket_keys(ctx, key, sizeof key) == 1 ? 0 : -EINVAL;
}

static void a_ticket_key_from_prepare_is_kept(void **state)
{
    struct fixture *f = *state;
    sley_tls *client = client_with(NULL, DEFAULTS);
    sley_tls *one = server_with("good", OPTIONS(.prepare = set_ticket_key));
    sley_tls *another = server_with("good", OPTIONS(.prepare = set_ticket_key));
    simulate();
    assert_false(resumes_after(f, 0, client, one));
    assert_true(resumes_after(f, 0, client, another));
    assert_true(resumes_after(f, MINUTES(600), client, one));
    sley_loop_close();
}

/* Writes brief.pem: the good certificate, with its key, signed again to expire then. */
static void issue_until(time_t end)
{
    BIO *files[] = {BIO_new_file(pem_of("good"), "r"), BIO_new_file(key_of("ca"), "r"),
                    BIO_new_file(pem_of("brief"), "w")};
    X509 *certificate = PEM_read_bio_X509(files[0], NULL, NULL, NULL);
    EVP_PKEY *key = PEM_read_bio_PrivateKey(files[1], NULL, NULL, NULL);
    assert_non_null(ASN1_TIME_set(X509_getm_notAfter(certificate), end));
    assert_true(X509_sign(certificate, key, EVP_sha256()) > 0);
    assert_true(PEM_write_bio_X509(files[2], certificate));
    X509_free(certificate);
    EVP_PKEY_free(key);
    for (size_t i = 0; i < COUNT_OF(files); i++)
        BIO_free(files[i]);
}

static void a_session_ends_with_the_certificate_that_it_rests_on(void **state)
{
    struct fixture *f = *state;
    sley_tls_options brief = {
        .cert_file = pem_of("brief"), .key_file = key_of("good"), .ca_file = pem_of("ca")};
    time_t end = time(NULL) + 3;
    issue_until(end);
    sley_tls *clients[] = {client_with("client", DEFAULTS), client_with(NULL, brief)};
    sley_tls *servers[] = {server_with(NULL, brief),
                           server_with("good", OPTIONS(.ca_file = pem_of("ca")))};
    for (size_t i = 0; i < 2; i++)
        if (!link_ends(f, "localhost", clients[i], servers[i]))
            assert_true(time(NULL) >= end); /* The machine has stalled. */
    while (time(NULL) <= end)
        block_for(SLEY_MS(50));
    assert_false(link_ends(f, "localhost", clients[0], servers[0]));
    assert_failed(&f->client, -EKEYREJECTED, "expired");
    assert_false(link_ends(f, "localhost", clients[1], servers[1]));
    assert_failed(&f->server, -EKEYREJECTED, "expired");
}

/* ---- Settings ---- */

struct visits {
    const char *address;
    sley_tls *client;
    atomic_int good, renewed;
    atomic_bool over;
};

static ssize_t visit_again_and_again(void *arg)
{
    struct visits *v = arg;
    while (!v->over) {
        sley_stream *s;
        sley_tls_info info;
        if (!check_equal(sley_await(sley_tls_connect(&s, v->address, v->client, NULL)), 0))
            return -1;
        send_text(s, "ping");
        check(receives(s, "ping"));
        check_equal(sley_tls_get_info(s, &info), 0);
        count_up(strcmp(info.peer, "CN=good") == 0 ? &v->good : &v->renewed);
        sley_stream_close(s);
    }
    return 0;
}

static void a_certificate_is_replaced_while_a_pool_serves(void **state)
{
    struct fixture *f = *state;
    sley_tls *server = server_with("good", DEFAULTS);
    struct visits full = {f->listening.address,
                          .client = client_with(NULL, OPTIONS(.no_resumption = true))};
    struct visits resuming = {f->listening.address, .client = client_with(NULL, DEFAULTS)};
    sley_pool *pool = pool_of(3);
    sley_executor *ex = sley_pool_executor(pool);
    sley_future *serving = sley_spawn(sley_serve(f->listening.listener, echo_over_tls, server,
                                                 &(sley_serve_options){.executor = ex}));
    assert_int_equal(sley_await(sley_tls_connect(&f->client.s, full.address, full.client, NULL)),
                     0);
    sley_future *visitors[6];
    for (size_t i = 0; i < COUNT_OF(visitors); i++)
        visitors[i] =
            sley_spawn_on(ex, sley_task(visit_again_and_again, i % 2 ? &full : &resuming));

    for (int round = 0; round < 10; round++) {
        assert_int_equal(set_certificate(server, NULL, round % 2 ? "good" : "renewed"), 0);
        atomic_int *shown = round % 2 ? &full.good : &full.renewed;
        int target = *shown + 4;
        while (*shown < target)
            assert_int_equal(sley_await(sley_sleep(SLEY_MS(1))), 0);
    }
    full.over = resuming.over = true;
    for (size_t i = 0; i < COUNT_OF(visitors); i++)
        assert_int_equal(join_and_release(visitors[i]), 0);
    send_text(f->client.s, "still here");
    assert_true(receives(f->client.s, "still here"));
    sley_future_cancel(serving);
    assert_int_equal(join_and_release(serving), -ECANCELED);
    pool_finish(pool);
}

static int refuse(void *ctx, void *arg)
{
    (void)ctx, (void)arg;
    return -EPERM;
}

static void bad_settings_are_refused_with_their_cause(void **state)
{
    (void)state;
    char long_name[257] = "";
    const char *many_names[130] = {0};
    memset(long_name, 'a', sizeof long_name - 1);
    for (size_t i = 0; i < COUNT_OF(many_names) - 1; i++)
        many_names[i] = long_name + 1;
    const char *pem = pem_of("good"), *key = key_of("good");
    run_shell(certificate_path("."),
              "openssl pkey -in good.key -aes128 -passout pass:word -out locked.key\n"
              "{ cat good.pem; sed 3d ca.pem; } >torn.pem");
    const struct {
        sley_tls_options options;
        int error;
        const char *words;
    } cases[] = {
        {{0}, -EINVAL, "certificate file is needed"},
        {{.cert_file = pem_of("none")}, -ENOENT, "none.pem"},
        {{.cert_file = pem, .key_file = key_of("none")}, -ENOENT, "none.key"},
        {{.cert_file = key}, -EINVAL, "no PEM certificate"},
        {{.cert_file = pem}, -EINVAL, "no PEM private key"},
        {{.cert_file = pem_of("torn"), .key_file = key}, -EINVAL, "damaged"},
        {{.cert_file = pem, .key_file = key_of("locked")}, -EINVAL, "password"},
        {{.cert_file = pem, .key_file = key_of("renewed")}, -EINVAL, "does not match"},
        {{.ca_file = pem_of("none")}, -ENOENT, "none.pem"},
        {{.ca_file = key}, -EINVAL, "no PEM certificates"},
        {{.client_cert_optional = true}, -EINVAL, "ca_file"},
        {{.insecure = true}, -EINVAL, "for a client"},
        {{.alpn = NAMES("h2", "")}, -EINVAL, "ALPN"},
        {{.alpn = NAMES(long_name)}, -EINVAL, "ALPN"},
        {{.alpn = many_names}, -EINVAL, "ALPN"},
        {{.min_version = TLS1_1_VERSION}, -EINVAL, "version"},
        {{.min_version = SLEY_TLS_1_3, .max_version = SLEY_TLS_1_2}, -EINVAL, "above"},
        {{.handshake_timeout = -1}, -EINVAL, "negative"},
        {{.prepare = refuse}, -EPERM, "prepare"},
        {{.reserved[3] = 1}, -EINVAL, "reserved"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct end made;
        sley_tls *tls = (void *)&made;
        made.result = sley_tls_server_create(&tls, &cases[i].options, made.why);
        assert_failed(&made, cases[i].error, cases[i].words);
        assert_null(tls);
        assert_int_equal(sley_tls_server_create(&tls, &cases[i].options, NULL), cases[i].error);
        assert_logged_once(cases[i].words);
    }
}

static void one_file_can_hold_the_chain_and_the_key(void **state)
{
    struct fixture *f = *state;
    const char *path = pem_of("all");
    run_shell(certificate_path("."), "cat good.key good.pem ca.pem >all.pem");
    assert_links(f, "localhost", client_with(NULL, DEFAULTS),
                 server_with(NULL, OPTIONS(.cert_file = path)));
    assert_int_equal(sk_X509_num(SSL_get_peer_cert_chain(sley_tls_ssl(f->client.s))), 2);
}

static void certificates_may_be_saved_with_trust_settings(void **state)
{
    struct fixture *f = *state;
    const char *chain = pem_of("chain"), *trusted = pem_of("trusted");
    run_shell(certificate_path("."),
              "openssl x509 -in ca.pem -trustout -addtrust clientAuth >trusted.pem && "
              "cat good.key good.pem trusted.pem >chain.pem");
    assert_links(f, "localhost", client_with("client", DEFAULTS),
                 server_with(NULL, OPTIONS(.cert_file = chain, .ca_file = trusted)));
    const SSL *ssl = sley_tls_ssl(f->client.s);
    assert_int_equal(sk_X509_num(SSL_get_peer_cert_chain(ssl)), 2);
    assert_int_equal(sk_X509_NAME_num(SSL_get0_peer_CA_list(ssl)), 1);
}

static void settings_of_the_other_side_are_refused(void **state)
{
    struct fixture *f = *state;
    sley_tls *client = client_with(NULL, DEFAULTS), *server = server_with("good", DEFAULTS);
    connect_ends(f);
    assert_int_equal(sley_await(sley_tls_start(f->client.s, "localhost", server, NULL)), -EINVAL);
    assert_logged_once("sley_tls_client_create");
    assert_int_equal(sley_await(sley_tls_accept(f->server.s, client, NULL)), -EINVAL);
    assert_int_equal(sley_await(sley_tls_accept(f->server.s, NULL, NULL)), -EINVAL);
    assert_int_equal(log_take("sley_tls_server_create"), 2);
    assert_int_equal(set_certificate(client, "localhost", "client"), -EINVAL);
    assert_logged_once("one certificate");
    assert_int_equal(sley_await(sley_tls_accept(NULL, server, NULL)), -EBADF);
}

RUN_TESTS(tls_test(hosts_are_verified_as_people_type_them),
          tls_test_once(a_short_or_odd_name_is_verified_too),
          tls_test(each_bad_certificate_is_refused_with_its_reason),
          tls_test_once(the_default_is_to_trust_only_the_system),
          tls_test_once(an_authority_counts_while_the_system_trusts_it_for_servers),
          tls_test_once(the_paths_of_files_are_utf8),
          tls_test(an_insecure_client_takes_anything_and_vouches_for_nothing),
          tls_test_once(a_host_that_would_weaken_the_check_is_refused),
          tls_test(the_server_shows_the_certificate_for_the_name_asked),
          tls_test(the_server_picks_its_best_protocol_or_refuses),
          tls_test_once(versions_out_of_range_are_refused),
          tls_test(a_server_with_authorities_demands_a_good_certificate),
          tls_test(an_optional_certificate_may_be_absent_but_not_bad),
          tls_test(later_connections_resume_and_know_their_peers),
          tls_test(either_end_can_forbid_resuming),
          tls_test(a_session_never_crosses_hosts_or_settings),
          tls_test(a_server_resumes_only_for_the_same_name),
          tls_test(a_ticket_key_seals_for_two_hours_and_opens_for_two_more),
          tls_test(a_ticket_key_from_prepare_is_kept),
          tls_test_once(a_session_ends_with_the_certificate_that_it_rests_on),
          tls_test(a_certificate_is_replaced_while_a_pool_serves),
          tls_test_once(bad_settings_are_refused_with_their_cause),
          tls_test_once(one_file_can_hold_the_chain_and_the_key),
          tls_test(certificates_may_be_saved_with_trust_settings),
          tls_test_once(settings_of_the_other_side_are_refused))
