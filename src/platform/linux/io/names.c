/* Asks the C library about the names of hosts and of network interfaces. */
#include "platform/linux/io/socket.h"

#include "base/ascii.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>

_Static_assert(SLEY__UNIX_PATH_SIZE + sizeof(sa_family_t) == sizeof(struct sockaddr_un),
               "a Unix address is a family and a path");
_Static_assert(SLEY__HOST_TEXT >= INET6_ADDRSTRLEN && SLEY__HOST_TEXT >= IF_NAMESIZE,
               "the C library's texts have to fit");

/* ---- Hosts ---- */

static int errno_for(int status, int cause)
{
    /* A library that cannot open its files may say that there is no such name. */
    if (cause == EMFILE || cause == ENFILE || cause == ENOMEM)
        return cause;
    switch (status) {
    case EAI_AGAIN:
    case EAI_FAIL:
        return SLEY_ENAMEAGAIN;
    case EAI_SERVICE:
        return EINVAL;
    case EAI_MEMORY:
        return ENOMEM;
    case EAI_SYSTEM:
        return cause ? cause : EIO;
    default:
        return SLEY_ENONAME;
    }
}

static ssize_t collect(sley_addr **out, const struct addrinfo *first)
{
    size_t most = 1, count = 0;
    for (const struct addrinfo *entry = first->ai_next; entry; entry = entry->ai_next)
        most++;
    sley_addr *list = *out = calloc(most, sizeof *list);
    if (!list)
        return -ENOMEM;
    for (const struct addrinfo *entry = first; entry; entry = entry->ai_next)
        count = sley__addrs_add(list, count, entry->ai_addr, entry->ai_addrlen);
    return (ssize_t)count;
}

static ssize_t look_up(sley_addr **out, const char *host, const char *service, int family,
                       int flags)
{
    static const int types[] = {SOCK_STREAM, SOCK_DGRAM}; /* Some services have only the second. */
    struct addrinfo *first = NULL;
    int status = EAI_SERVICE;
    for (size_t i = 0; i < sizeof types / sizeof *types && status == EAI_SERVICE; i++) {
        errno = 0;
        status = getaddrinfo(
            host, *service ? service : NULL,
            &(struct addrinfo){.ai_flags = flags, .ai_family = family, .ai_socktype = types[i]},
            &first);
    }
    if (status != 0)
        return -errno_for(status, errno);
    ssize_t count = collect(out, first);
    freeaddrinfo(first);
    return count;
}

/* AI_ADDRCONFIG is left out: it hides ::1 from a machine that has no other IPv6 address, and
 * addresses that cannot be reached are sorted last anyway. */
static ssize_t resolve(sley_addr **out, const char *host, const char *service, int family)
{
    /* musl matches /etc/hosts by case, and would ask a server about "LOCALHOST". */
    return look_up(out, sley__equal_nocase(host, "localhost") ? "localhost" : host, service, family,
                   0);
}

static ssize_t reverse(char name[SLEY_HOST_TEXT], const char *ip)
{
    sley_addr *addr = NULL;
    ssize_t count = sley__resolve_literal(&addr, ip, "");
    if (!addr)
        return count;
    errno = 0;
    int status = getnameinfo((const struct sockaddr *)&addr->storage, addr->length, name,
                             SLEY_HOST_TEXT, NULL, 0, NI_NAMEREQD);
    ssize_t result = status == 0 ? (ssize_t)strlen(name) : -errno_for(status, errno);
    free(addr);
    return result;
}

const sley__names sley__linux_names = {.resolve = resolve, .reverse = reverse};

ssize_t sley__resolve_literal(sley_addr **out, const char *host, const char *service)
{
    return look_up(out, host, service, AF_UNSPEC, AI_NUMERICHOST);
}

bool sley__ip_parse(void *ip, int family, const char *text)
{
    return inet_pton(family, text, ip) == 1;
}

void sley__ip_format(const void *ip, int family, char text[SLEY__HOST_TEXT])
{
    inet_ntop(family, ip, text, SLEY__HOST_TEXT);
}

/* ---- Interfaces ---- */

int sley__interface_index(const char *name)
{
    unsigned index = if_nametoindex(name);
    if (index != 0)
        return (int)index;
    /* glibc gives ENOENT when it cannot open the socket that it asks through. */
    return errno == ENOENT ? -EMFILE : -errno;
}

bool sley__interface_name(uint32_t index, char name[SLEY__HOST_TEXT])
{
    return if_indextoname(index, name) != NULL;
}
