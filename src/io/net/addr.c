/* Socket addresses as values: their text, their families and their equality. */
#include "io/net/addr.h"

#include "platform/io/names.h"

#include <stdio.h>
#include <string.h>

void sley__addr_store(sley_addr *out, const void *socket_address, size_t size)
{
    memset(out, 0, sizeof *out);
    memcpy(&out->storage, socket_address, size);
    out->length = (socklen_t)size;
}

static struct sockaddr_in as_ipv4(const sley_addr *addr)
{
    struct sockaddr_in in;
    memcpy(&in, &addr->storage, sizeof in);
    return in;
}

static struct sockaddr_in6 as_ipv6(const sley_addr *addr)
{
    struct sockaddr_in6 in6;
    memcpy(&in6, &addr->storage, sizeof in6);
    return in6;
}

/* ---- Formatting ---- */

/* The bytes that name a Unix socket. An abstract name begins with a zero byte. */
typedef struct unix_name {
    const char *at;
    size_t size;
} unix_name;

static unix_name name_of(const sley_addr *addr)
{
    unix_name name = {sley__addr_unix_path(addr), 0};
    if (addr->length > SLEY__UNIX_PATH_AT)
        name.size = addr->length - SLEY__UNIX_PATH_AT;
    if (name.size > SLEY__UNIX_PATH_SIZE)
        name.size = SLEY__UNIX_PATH_SIZE;
    if (*name.at)
        name.size = strnlen(name.at, name.size);
    return name;
}

static void format_unix(const sley_addr *addr, char *text)
{
    unix_name name = name_of(addr);
    /* A file's name must not read back as an abstract one. */
    text += sprintf(text, SLEY__UNIX_PREFIX "%s", name.size > 0 && *name.at == '@' ? "./" : "");
    for (size_t i = 0; i < name.size; i++)
        *text++ = (char)(name.at[i] ? name.at[i] : '@');
    *text = '\0';
}

static void format_ipv4(struct sockaddr_in in, char *text)
{
    char host[SLEY__HOST_TEXT];
    sley__ip_format(&in.sin_addr, AF_INET, host);
    (void)snprintf(text, SLEY_ADDR_TEXT, "%s:%u", host, ntohs(in.sin_port));
}

static void format_ipv6(struct sockaddr_in6 in6, char *text)
{
    char host[SLEY__HOST_TEXT];
    char scope[SLEY__HOST_TEXT] = "";
    sley__ip_format(&in6.sin6_addr, AF_INET6, host);
    if (in6.sin6_scope_id && !sley__interface_name(in6.sin6_scope_id, scope))
        (void)snprintf(scope, sizeof scope, "%u", (unsigned)in6.sin6_scope_id);
    (void)snprintf(text, SLEY_ADDR_TEXT, "[%s%s%s]:%u", host, *scope ? "%" : "", scope,
                   ntohs(in6.sin6_port));
}

const char *sley_addr_format(const sley_addr *addr, char text[SLEY_ADDR_TEXT])
{
    switch (addr ? addr->storage.ss_family : AF_UNSPEC) {
    case AF_INET:
        format_ipv4(as_ipv4(addr), text);
        break;
    case AF_INET6:
        format_ipv6(as_ipv6(addr), text);
        break;
    case AF_UNIX:
        format_unix(addr, text);
        break;
    default:
        (void)snprintf(text, SLEY_ADDR_TEXT, "(no address)");
    }
    return text;
}

/* ---- The two IP families ---- */

/* Both families keep the port at the same offset. */
void sley__addr_set_port(sley_addr *addr, uint16_t port)
{
    in_port_t stored = htons(port);
    memcpy((char *)&addr->storage + offsetof(struct sockaddr_in, sin_port), &stored, sizeof stored);
}

bool sley__addr_is_every_interface(const sley_addr *addr)
{
    struct sockaddr_in6 in6 = as_ipv6(addr);
    return in6.sin6_family == AF_INET6 && IN6_IS_ADDR_UNSPECIFIED(&in6.sin6_addr);
}

/* Both :: and ::ffff:A.B.C.D end in their IPv4 form. */
void sley__addr_narrow_to_ipv4(sley_addr *addr)
{
    struct sockaddr_in6 in6 = as_ipv6(addr);
    struct sockaddr_in in = {.sin_family = AF_INET, .sin_port = in6.sin6_port};
    memcpy(&in.sin_addr, in6.sin6_addr.s6_addr + 12, sizeof in.sin_addr);
    sley__addr_store(addr, &in, sizeof in);
}

void sley__addr_unmap(sley_addr *addr)
{
    struct sockaddr_in6 in6 = as_ipv6(addr);
    if (in6.sin6_family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(&in6.sin6_addr))
        sley__addr_narrow_to_ipv4(addr);
}

bool sley__addr_is_wildcard(const sley_addr *addr)
{
    sley_addr plain = *addr;
    sley__addr_unmap(&plain);
    if (plain.storage.ss_family == AF_INET)
        return as_ipv4(&plain).sin_addr.s_addr == htonl(INADDR_ANY);
    return sley__addr_is_every_interface(&plain);
}

static bool ipv4_equal(struct sockaddr_in a, struct sockaddr_in b)
{
    return a.sin_port == b.sin_port && a.sin_addr.s_addr == b.sin_addr.s_addr;
}

static bool ipv6_equal(struct sockaddr_in6 a, struct sockaddr_in6 b)
{
    return a.sin6_port == b.sin6_port && a.sin6_scope_id == b.sin6_scope_id &&
           IN6_ARE_ADDR_EQUAL(&a.sin6_addr, &b.sin6_addr);
}

static bool unix_equal(unix_name a, unix_name b)
{
    return a.size == b.size && !memcmp(a.at, b.at, a.size);
}

bool sley_addr_equal(const sley_addr *a, const sley_addr *b)
{
    sley_addr x = *a;
    sley_addr y = *b;
    sley__addr_unmap(&x);
    sley__addr_unmap(&y);
    if (x.storage.ss_family != y.storage.ss_family)
        return false;
    switch (x.storage.ss_family) {
    case AF_INET:
        return ipv4_equal(as_ipv4(&x), as_ipv4(&y));
    case AF_INET6:
        return ipv6_equal(as_ipv6(&x), as_ipv6(&y));
    case AF_UNIX:
        return unix_equal(name_of(&x), name_of(&y));
    default:
        return x.storage.ss_family == AF_UNSPEC;
    }
}
