/* TLS connections on loopback, with sley at both ends. */
#include "fixture.h"

#include "support/conformance/conformance.h"

#include <stdio.h>
#include <string.h>

static struct fixture fixture;
static sley_tls *settings[32];
static size_t settings_count;

static int set_up(void **state, int version)
{
    fixture = (struct fixture){.version = version, .listening = server_open(LOOPBACK4, NULL)};
    *state = &fixture;
    return 0;
}

int set_up_1_2(void **state) { return set_up(state, SLEY_TLS_1_2); }
int set_up_1_3(void **state) { return set_up(state, SLEY_TLS_1_3); }

static void destroy_settings(void)
{
    while (settings_count != 0)
        sley_tls_destroy(settings[--settings_count]);
}

static void close_ends(struct fixture *f)
{
    sley_stream_close(f->client.s);
    sley_stream_close(f->server.s);
    f->client = f->server = (struct end){0};
}

int tls_tear_down(void **state)
{
    destroy_settings();
    close_ends(*state);
    server_close(&fixture.listening);
    return 0;
}

static const char *path_of(const char *name, const char *suffix)
{
    char file[32];
    (void)snprintf(file, sizeof file, "%s.%s", name, suffix);
    return certificate_path(file);
}

const char *pem_of(const char *name) { return path_of(name, "pem"); }
const char *key_of(const char *name) { return path_of(name, "key"); }

int set_certificate(sley_tls *tls, const char *host, const char *name)
{
    return sley_tls_set_certificate(tls, host, pem_of(name), key_of(name), NULL);
}

static sley_tls *make(int (*create)(sley_tls **, const sley_tls_options *, char *),
                      const char *name, sley_tls_options options)
{
    if (name) {
        options.cert_file = pem_of(name);
        options.key_file = key_of(name);
    }
    if (options.max_version == 0)
        options.max_version = fixture.version;
    assert_true(settings_count < COUNT_OF(settings));
    char why[SLEY_TLS_WHY] = "stale";
    int result = create(&settings[settings_count], &options, why);
    assert_string_equal(why, "");
    assert_int_equal(result, 0);
    return settings[settings_count++];
}

sley_tls *client_with(const char *name, sley_tls_options options)
{
    if (!options.ca_file && !options.insecure)
        options.ca_file = pem_of("ca");
    return make(sley_tls_client_create, name, options);
}

sley_tls *server_with(const char *name, sley_tls_options options)
{
    return make(sley_tls_server_create, name, options);
}

void connect_ends(struct fixture *f)
{
    close_ends(f);
    assert_int_equal(sley_await(sley_all_ok(sley_connect(&f->client.s, f->listening.address, NULL),
                                            sley_accept(f->listening.listener, &f->server.s))),
                     0);
}

bool secure_ends(struct fixture *f, const char *host, sley_tls *client, sley_tls *server)
{
    struct end *c = &f->client, *s = &f->server;
    (void)sley_await(sley_all_of(sley_into(&c->result, sley_tls_start(c->s, host, client, c->why)),
                                 sley_into(&s->result, sley_tls_accept(s->s, server, s->why))));
    if (s->result == 0)
        (void)sley_await(write_text(s->s, "!"));
    char greeting = 0;
    if (c->result == 0 && (c->result = sley_await(sley_read(c->s, &greeting, 1))) < 0)
        (void)snprintf(c->why, sizeof c->why, "%s", sley_tls_why(c->s));
    (void)sley_tls_get_info(c->s, &c->info);
    (void)sley_tls_get_info(s->s, &s->info);
    return greeting == '!';
}

bool link_ends(struct fixture *f, const char *host, sley_tls *client, sley_tls *server)
{
    connect_ends(f);
    return secure_ends(f, host, client, server);
}

void assert_links(struct fixture *f, const char *host, sley_tls *client, sley_tls *server)
{
    if (!link_ends(f, host, client, server))
        fail_msg("for %s the client says '%s' and the server '%s'", host, f->client.why,
                 f->server.why);
}

void link_well(struct fixture *f)
{
    assert_links(f, "localhost", client_with(NULL, DEFAULTS), server_with("good", DEFAULTS));
    assert_int_equal(f->client.info.version, f->version);
}

void assert_says(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("'%s' is not in: %s", part, text);
}

void assert_failed(const struct end *end, int error, const char *words)
{
    assert_says(end->why, words);
    assert_int_equal(end->result, error);
}

ssize_t echo_over_tls(sley_stream *s, void *server)
{
    ssize_t result = sley_await(sley_tls_accept(s, server, NULL));
    return result < 0 ? result : echo_until_end(s, NULL);
}

static int open_tls_pair(sley_stream **writer, sley_stream **reader)
{
    int result = open_tcp_pair(writer, reader);
    if (result < 0)
        return result;
    return (int)sley_await(sley_all_ok(sley_tls_start(*writer, "localhost", settings[0], NULL),
                                       sley_tls_accept(*reader, settings[1], NULL)));
}

int run_tls_conformance(int version, int argc, char **argv)
{
    static const struct stream_kind tls = {open_tls_pair, .duplex = true, .shows_reset = true};
    fixture.version = version;
    (void)client_with(NULL, DEFAULTS);
    (void)server_with("good", DEFAULTS);
    int status = run_stream_conformance(&tls, argc, argv);
    destroy_settings();
    return status;
}
