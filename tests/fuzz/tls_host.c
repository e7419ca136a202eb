/* The name that TLS verifies is in its final form, and is the one that is connected to. */
#include "fuzz.h"

#include "../../ext/tls/src/internal.h"
#include "io/net/addr.h"

#include <strings.h>

static void check_openssl_takes(const char *host)
{
    static SSL_CTX *context;
    if (!context)
        context = SSL_CTX_new(TLS_client_method());
    SSL *ssl = SSL_new(context);
    require(ssl && sley__tls_host_expect(ssl, host));
    SSL_free(ssl);
}

static void check_against_connect(const char *host, const char *text)
{
    sley_addr literal;
    sley__name name;
    if (sley__addr_parse_or_name(&literal, &name, text) == 1) {
        size_t size = strlen(host);
        require(strncasecmp(name.host, host, size) == 0);
        const char *rest = name.host + size;
        require(!*rest || *rest == '%' || strcmp(rest, ".") == 0);
    }
    lines_logged();
}

static void check_host(const char *text, bool with_port)
{
    char host[SLEY__TLS_HOST], again[SLEY__TLS_HOST], why[SLEY_TLS_WHY] = "";
    if (sley__tls_host_parse(host, text, with_port, why) != 0) {
        require(why[0]);
        return;
    }
    require(host[0] && host[0] != '.' && strcasestr(text, host));
    require(!host[strspn(host, "abcdefghijklmnopqrstuvwxyz0123456789-_.:")]);
    require(sley__tls_host_parse(again, host, false, why) == 0 && strcmp(host, again) == 0);
    check_openssl_takes(host);
    if (with_port)
        check_against_connect(host, text);
}

void fuzz_tls_host(input in)
{
    char *text = text_of(in);
    check_host(text, false);
    check_host(text, true);
    free(text);
}
