/* TLS connections on loopback, with sley at both ends. All of this needs the test's own stack. */
#ifndef SLEY_TLS_TESTS_FIXTURE_H
#define SLEY_TLS_TESTS_FIXTURE_H

#include "support/daemon.h"
#include "support/streams.h"

#include <sley/tls.h>

/* Runs a test once for each version, which is then the most that settings allow. */
#define tls_test(fn)                                    \
    {#fn "_1_2", fn, set_up_1_2, tls_tear_down, NULL},  \
    {                                                   \
#fn "_1_3", fn, set_up_1_3, tls_tear_down, NULL \
    }
#define tls_test_once(fn) cmocka_unit_test_setup_teardown(fn, set_up_1_3, tls_tear_down)
int set_up_1_2(void **state);
int set_up_1_3(void **state);
int tls_tear_down(void **state);

struct end {
    sley_stream *s;
    ssize_t result;
    char why[SLEY_TLS_WHY];
    sley_tls_info info;
};

/* Each test's *state. Teardown closes the streams, and destroys the settings made below. */
struct fixture {
    int version;
    struct server listening;
    struct end client, server;
};

/* They show the certificate `name`, unless that is NULL. A client trusts the test's authority. */
sley_tls *client_with(const char *name, sley_tls_options options);
sley_tls *server_with(const char *name, sley_tls_options options);
#define DEFAULTS ((sley_tls_options){0})
#define OPTIONS(...) ((sley_tls_options){__VA_ARGS__})

/* NAME.pem and NAME.key among the test's certificates. */
const char *pem_of(const char *name);
const char *key_of(const char *name);
int set_certificate(sley_tls *tls, const char *host, const char *name);

/* Replaces the fixture's streams with a plain connection. */
void connect_ends(struct fixture *f);
/* Runs both handshakes on them, and then has the server greet the client, which is when a TLS 1.3
 * client gets its ticket or its refusal. Gives whether that all worked. */
bool secure_ends(struct fixture *f, const char *host, sley_tls *client, sley_tls *server);
bool link_ends(struct fixture *f, const char *host, sley_tls *client, sley_tls *server);
void assert_links(struct fixture *f, const char *host, sley_tls *client, sley_tls *server);
/* With good settings. */
void link_well(struct fixture *f);

void assert_says(const char *text, const char *part);
void assert_failed(const struct end *end, int error, const char *words);

/* For sley_serve(), with a server's settings. */
ssize_t echo_over_tls(sley_stream *s, void *server);

int run_tls_conformance(int version, int argc, char **argv);

#endif
