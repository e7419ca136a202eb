/* The name or address that a server has to prove. */
#include "internal.h"
#include "platform.h"

#include <openssl/x509v3.h>
#include <string.h>

static const char spaces[] = " \t\r\n\v\f";

/* OpenSSL checks nothing for an empty name, and takes a leading dot for any subdomain. */
static bool is_name(const char *host)
{
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyz0123456789-_.";
    return host[0] && host[0] != '.' && !host[strspn(host, allowed)] && !strstr(host, "..") &&
           host[strlen(host) - 1] != '.';
}

int sley__tls_host_parse(char out[SLEY__TLS_HOST], const char *text, bool with_port, char *why)
{
    text = text ? text : "";
    const char *start = text + strspn(text, spaces), *end = start + strlen(start);
    if (with_port && strncmp(start, "unix:", 5) == 0)
        return sley__tls_say(why, -EINVAL,
                             "a Unix socket has no name to verify: connect to it, and give "
                             "sley_tls_start() one");
    if (with_port && !(end = strrchr(start, ':')))
        return sley__tls_say(why, -EINVAL, "\"%.100s\" has no port: write HOST:PORT", text);
    while (end > start && strchr(spaces, end[-1]))
        end--;
    if (end - start >= 2 && start[0] == '[' && end[-1] == ']')
        start++, end--;
    const char *zone = memchr(start, '%', (size_t)(end - start));
    if (zone)
        end = zone;
    else if (end > start && end[-1] == '.')
        end--;
    size_t size = end - start < SLEY__TLS_HOST ? (size_t)(end - start) : 0;
    for (size_t i = 0; i < size; i++)
        out[i] = (char)(start[i] >= 'A' && start[i] <= 'Z' ? start[i] - 'A' + 'a' : start[i]);
    out[size] = 0;
    if (sley__tls_is_ip_address(out) || (!zone && is_name(out)))
        return 0;
    return sley__tls_say(why, -EINVAL, "\"%.100s\" gives no ASCII host name or IP address", text);
}

#if OPENSSL_VERSION_MAJOR >= 4
/* sley has checked the name. OpenSSL's own check refuses some that resolve, such as "b". */
static int accept_name(const char *name, size_t size)
{
    (void)name, (void)size;
    return 1;
}
#endif

bool sley__tls_host_expect(SSL *ssl, const char *host)
{
    X509_VERIFY_PARAM *checks = SSL_get0_param(ssl);
    if (sley__tls_is_ip_address(host)) /* RFC 6066 allows no address as a server name. */
        return X509_VERIFY_PARAM_set1_ip_asc(checks, host) == 1;
#if OPENSSL_VERSION_MAJOR >= 4
    X509_VERIFY_PARAM_set1_host_input_validation(checks, accept_name);
#endif
    X509_VERIFY_PARAM_set_hostflags(checks, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS |
                                                X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
    return X509_VERIFY_PARAM_set1_host(checks, host, 0) == 1 &&
           SSL_set_tlsext_host_name(ssl, host) == 1;
}
