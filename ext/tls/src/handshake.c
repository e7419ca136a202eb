/* The ops that begin a TLS connection. */
#include "internal.h"

#include <stdlib.h>
#include <string.h>

typedef struct attempt {
    sley_tls *tls;
    bool server;
    char *why;
    sley_stream **out; /* NULL if the stream is given. */
    sley_stream *stream;
    sley_op *handshake; /* Made early, as it keeps the handle valid if the stream is closed. */
    char words[SLEY_TLS_WHY];
    char target[]; /* A host, or with `out` an address. */
} attempt;

static void attempt_free(void *arg)
{
    attempt *a = arg;
    sley_discard(a->handshake);
    sley_tls_destroy(a->tls);
    free(a);
}

static int check(attempt *a, char host[SLEY__TLS_HOST])
{
    char words[SLEY_TLS_WHY];
    int result = 0;
    if (a->server != (a->tls && a->tls->server))
        result = sley__tls_say(words, -EINVAL, "this needs settings from sley_tls_%s_create()",
                               a->server ? "server" : "client");
    else if (!a->server)
        result = sley__tls_host_parse(host, a->target, a->out != NULL, words);
    return sley__tls_report(a->why, result, words);
}

static int shake_hands(attempt *a, sley_tls *tls, const char *host)
{
    sley__tls_connection *c = a->handshake ? sley__tls_connection_new(tls, host) : NULL;
    if (!c)
        return -ENOMEM;
    int result = sley__tls_connection_push(c, a->stream);
    if (result == 0) {
        sley_op *handshake = a->handshake;
        a->handshake = NULL;
        result = (int)sley_await(sley_timeout(tls->handshake_timeout, handshake));
    }
    if (result < 0 && c->why)
        (void)sley__tls_say(a->words, result, "%s", c->why);
    else if (result == -ETIMEDOUT)
        (void)sley__tls_say(a->words, result, "the TLS handshake timed out");
    else if (result == -ECONNRESET || result == -EPIPE)
        (void)sley__tls_say(a->words, result, "the peer hung up during the TLS handshake");
    sley__tls_connection_unref(c);
    return result;
}

static int connect_and_shake_hands(attempt *a, sley_tls *tls, const char *host)
{
    int result = (int)sley_await(sley_connect(&a->stream, a->target, NULL));
    if (result < 0)
        return sley__tls_say(a->words, result, "cannot connect to %.150s: %s", a->target,
                             sley_strerror(result));
    a->handshake = sley_handshake(a->stream);
    result = shake_hands(a, tls, host);
    if (result == 0 && sley_cancelled()) /* It has lost a race, and only winners take effect. */
        result = -ECANCELED;
    if (result == 0)
        *a->out = a->stream;
    else
        sley_stream_close(a->stream);
    return result;
}

static ssize_t run(void *arg)
{
    attempt *a = arg;
    char host[SLEY__TLS_HOST];
    int result = check(a, host);
    if (result < 0)
        return result;
    sley_tls *tls = a->tls;
    if (!tls)
        result = sley__tls_default_client(&tls, a->words);
    if (result == 0)
        result = a->out ? connect_and_shake_hands(a, tls, host)
                        : shake_hands(a, tls, a->server ? NULL : host);
    if (result < 0)
        (void)sley__tls_say(a->why, result, "%s", a->words[0] ? a->words : sley_strerror(result));
    return result;
}

static sley_op *attempt_op(const attempt *fields, const char *target)
{
    if (fields->why)
        fields->why[0] = 0;
    size_t size = target ? strlen(target) : 0;
    attempt *a = calloc(1, sizeof *a + size + 1);
    if (!a)
        return NULL;
    *a = *fields;
    if (target)
        memcpy(a->target, target, size + 1);
    (void)sley__tls_ref(a->tls);
    if (!a->out)
        a->handshake = sley_handshake(a->stream);
    return sley_finally(sley_task(run, a), attempt_free, a);
}

/* NOLINTBEGIN(readability-non-const-parameter): the ops write through `why`. */

sley_op *sley_tls_connect(sley_stream **out, const char *address, sley_tls *client, char *why)
{
    if (!out)
        return sley_connect(out, address, NULL); /* It refuses that. */
    *out = NULL;
    return attempt_op(&(attempt){.tls = client, .why = why, .out = out}, address);
}

sley_op *sley_tls_start(sley_stream *s, const char *host, sley_tls *client, char *why)
{
    return attempt_op(&(attempt){.tls = client, .why = why, .stream = s}, host);
}

sley_op *sley_tls_accept(sley_stream *s, sley_tls *server, char *why)
{
    return attempt_op(&(attempt){.tls = server, .server = true, .why = why, .stream = s}, NULL);
}

/* NOLINTEND(readability-non-const-parameter) */
