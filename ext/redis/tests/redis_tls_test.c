/* A real server over TLS, through a connect function. */
#include "fixture.h"

#include <sley/tls.h>

#include <string.h>

static sley_op *connect_with_tls(sley_stream **out, const char *address, char *why, void *tls)
{
    return sley_tls_connect(out, address, tls, why);
}

/* Restarts the server with that certificate, and points the fixture's client at its TLS port. */
static sley_tls *use_tls(struct fixture *f, const char *cert, const char *key, sley_ns patience)
{
    const char *address = f->server.ports[1].address;
    daemon_kill(&f->server);
    daemon_configure(&f->server, "tls-port %s", strrchr(address, ':') + 1);
    daemon_configure(&f->server, "tls-auth-clients no");
    daemon_configure(&f->server, "tls-cert-file %s", certificate_path(cert));
    daemon_configure(&f->server, "tls-key-file %s", certificate_path(key));
    daemon_start(&f->server);
    assert_answer("+PONG", f->other, "PING"); /* Both ports listen by now. */
    sley_tls *tls;
    sley_tls_options trust = {.ca_file = certificate_path("ca.pem")};
    assert_int_equal(sley_tls_client_create(&tls, &trust, NULL), 0);
    reopen(f, address,
           (sley_redis_options){.connect = connect_with_tls, .arg = tls, .patience = patience});
    return tls;
}

static ssize_t count(void *r)
{
    ssize_t result = 0;
    for (int i = 0; i < 20 && result == 0; i++)
        result = sley_await(sley_redis_command(r, NULL, "INCR", "n"));
    return result;
}

static void every_kind_of_connection_works_and_comes_back(void **state)
{
    static char large[500000];
    struct fixture *f = *state;
    sley_tls *tls = use_tls(f, "good.pem", "good.key", AGES);
    sley_redis *r = f->client;
    assert_int_equal(run_side_by_side(100, count, r), 0);
    assert_answer("'2000'", r, "GET", "n");
    memset(large, 'x', sizeof large - 1);
    assert_answer("499999", r, "APPEND", "large", large);

    sley_future *pop = sley_spawn(sley_redis_command(r, NULL, "BLPOP", "list", "0"));
    run_until(server_info(f, "blocked_clients") == 1);
    sley_future_cancel(pop);
    assert_int_equal(join_and_release(pop), -ECANCELED);

    sley_redis_message *message;
    assert_answer("['subscribe' 'news' 1]", r, "SUBSCRIBE", "news");
    daemon_kill(&f->server);
    daemon_start(&f->server);
    assert_int_equal(sley_await(sley_redis_receive(r, &message)), -ECONNRESET);
    assert_int_equal(sley_await(sley_redis_receive(r, &message)), -ERESTART);
    assert_answer("1", r, "PUBLISH", "news", "back");
    assert_int_equal(sley_await(sley_redis_receive(r, &message)), 0);
    assert_string_equal(message->data.text, "back");
    sley_redis_message_free(message);
    reopen(f, f->address, (sley_redis_options){0});
    sley_tls_destroy(tls);
}

static void a_bad_certificate_is_named(void **state)
{
    struct fixture *f = *state;
    sley_tls *tls = use_tls(f, "expired.pem", "expired.key", 1);
    const char *outcome = ask(f->client, "PING");
    assert_contains(outcome, "ENOTCONN");
    assert_contains(outcome, "expired");
    reopen(f, f->address, (sley_redis_options){0});
    sley_tls_destroy(tls);
}

RUN_TESTS(redis_test(every_kind_of_connection_works_and_comes_back),
          redis_test(a_bad_certificate_is_named))
