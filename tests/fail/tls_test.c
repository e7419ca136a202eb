/* Faults in TLS, those of OpenSSL's constructors included. */
#include "sweep.h"

#include <sley/tls.h>

#include <openssl/ssl.h>
#include <stdio.h>
#include <string.h>

#define MAKER(type, stand_in, call) STAND_IN(type, stand_in, call, FAULT_MEMORY, ENOMEM, NULL)

MAKER(SSL_CTX *, faulty_SSL_CTX_new(const SSL_METHOD *method), SSL_CTX_new(method))
MAKER(SSL *, faulty_SSL_new(SSL_CTX *context), SSL_new(context))
MAKER(BIO *, faulty_BIO_new(const BIO_METHOD *method), BIO_new(method))
MAKER(BIO_METHOD *, faulty_BIO_meth_new(int type, const char *name), BIO_meth_new(type, name))
MAKER(SSL_SESSION *, faulty_SSL_SESSION_dup(const SSL_SESSION *session), SSL_SESSION_dup(session))
MAKER(OPENSSL_STACK *, faulty_OPENSSL_sk_new_null(void), OPENSSL_sk_new_null())

static const char *make_certificates(void) { return certificate_path(""); }

typedef char path[512];

static const char *file_of(path out, const char *name)
{
    (void)snprintf(out, sizeof(path), "%s%s", scenario_peer(), name);
    return out;
}

static sley_tls *client, *server;

static bool make_settings(int version)
{
    path ca, cert, key;
    char why[SLEY_TLS_WHY];
    const char *const alpn[] = {"h2", NULL};
    sley_tls_options trusting = {
        .ca_file = file_of(ca, "ca.pem"), .alpn = alpn, .max_version = version};
    sley_tls_options showing = {file_of(cert, "good.pem"), file_of(key, "good.key"), .alpn = alpn};
    return ok(sley_tls_client_create(&client, &trusting, why)) &&
           ok(sley_tls_server_create(&server, &showing, why)) &&
           ok(sley_tls_set_certificate(server, "localhost", cert, key, why));
}

static void settings(void)
{
    client = server = NULL;
    make_settings(0);
    sley_tls_destroy(client);
    sley_tls_destroy(server);
}

/* The settings are slow to make, so every trial has those of the first run, and resumes. */
static void converse(int version)
{
    sley_stream *near = NULL, *far = NULL;
    sley_tls_info info;
    char why[2][SLEY_TLS_WHY];
    if ((server || make_settings(version)) && ok(sley_stream_pair(&near, &far)) &&
        succeeds(sley_all_ok(sley_tls_start(near, "localhost", client, why[0]),
                             sley_tls_accept(far, server, why[1]))) &&
        ok(sley_tls_get_info(near, &info)) && check(info.verified && strcmp(info.alpn, "h2") == 0))
        succeeds(transfer(far, near, KIB(20)));
    sley_stream_close(near);
    sley_stream_close(far);
}

static void tls_1_2(void) { converse(SLEY_TLS_1_2); }

static void tls_1_3(void) { converse(SLEY_TLS_1_3); }

static ssize_t visit(void *address)
{
    sley_stream *s = NULL;
    char why[SLEY_TLS_WHY];
    ssize_t result = sley_await(sley_tls_connect(&s, address, client, why));
    if (result == 0)
        result = sley_await(expect_traffic(s, 10));
    sley_stream_close(s);
    return result;
}

static ssize_t accept_and_greet(void *listener)
{
    sley_stream *s = NULL;
    ssize_t result = sley_await(sley_accept(listener, &s));
    if (result == 0)
        result = sley_await(sley_sequence(sley_tls_accept(s, server, NULL), send_traffic(s, 10)));
    sley_stream_close(s);
    return result;
}

static void over_tcp(void)
{
    sley_listener *listener = NULL;
    char address[SLEY_ADDR_TEXT];
    if ((server || make_settings(SLEY_TLS_1_2)) && listen_anywhere(&listener, address))
        succeeds(sley_all_ok(sley_task(accept_and_greet, listener), sley_task(visit, address)));
    sley_listener_close(listener);
}

#define WITH_CERTIFICATES .set_up = make_certificates
/* Over TCP a client keeps a ticket for each port, and on Windows a pair of streams is TCP too. */
SWEEP(SCENARIO(settings, WITH_CERTIFICATES),
      SCENARIO(tls_1_2, WITH_CERTIFICATES, .keeps_memory = !HAS_POSIX),
      SCENARIO(tls_1_3, WITH_CERTIFICATES, .sample = 7, .keeps_memory = !HAS_POSIX),
      SCENARIO(over_tcp, WITH_CERTIFICATES, .sample = 3, .keeps_memory = true))
