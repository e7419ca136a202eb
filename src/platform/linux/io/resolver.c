/* Asks the C library for the addresses of a name. */
#include "platform/io/resolver.h"

#include "platform/sim/sim.h"

#include <netdb.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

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

static bool among(const sley_addr list[], size_t count, const struct addrinfo *entry)
{
    for (size_t i = 0; i < count; i++)
        if (list[i].length == entry->ai_addrlen &&
            memcmp(&list[i].storage, entry->ai_addr, entry->ai_addrlen) == 0)
            return true;
    return false;
}

static ssize_t collect(sley_addr **out, const struct addrinfo *first)
{
    size_t most = 1, count = 0;
    for (const struct addrinfo *entry = first->ai_next; entry; entry = entry->ai_next)
        most++;
    sley_addr *list = *out = calloc(most, sizeof *list);
    if (!list)
        return -ENOMEM;
    for (const struct addrinfo *entry = first; entry; entry = entry->ai_next) {
        if (among(list, count, entry))
            continue;
        memcpy(&list[count].storage, entry->ai_addr, entry->ai_addrlen);
        list[count++].length = entry->ai_addrlen;
    }
    return (ssize_t)count;
}

static ssize_t collect_and_free(sley_addr **out, struct addrinfo *first)
{
    ssize_t count = collect(out, first);
    freeaddrinfo(first);
    return count;
}

/* Asks no server. */
static ssize_t ask_simulated(sley_addr **out, const char *host, const char *service)
{
    struct addrinfo *first, hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICHOST};
    bool is_local = strcmp(host, "localhost") == 0;
    int status =
        getaddrinfo(is_local ? "127.0.0.1" : host, *service ? service : NULL, &hints, &first);
    if (status == EAI_NONAME)
        return sley__sim_refuse("looking up a name other than localhost");
    return status ? -errno_for(status, 0) : collect_and_free(out, first);
}

/* No AI_ADDRCONFIG: it hides ::1 from a machine that has no other IPv6 address, and addresses that
 * cannot be reached are sorted last anyway. */
ssize_t sley__resolver_ask(sley_addr **out, const char *host, const char *service)
{
    /* musl minds the case in /etc/hosts, and would ask a server for this machine's own name. */
    if (strcasecmp(host, "localhost") == 0)
        host = "localhost";
    if (sley__simulated())
        return ask_simulated(out, host, service);
    static const int types[] = {SOCK_STREAM, SOCK_DGRAM}; /* Some services have only the second. */
    struct addrinfo *first = NULL;
    int status = EAI_SERVICE;
    for (size_t i = 0; i < sizeof types / sizeof *types && status == EAI_SERVICE; i++) {
        errno = 0;
        status = getaddrinfo(host, *service ? service : NULL,
                             &(struct addrinfo){.ai_socktype = types[i]}, &first);
    }
    if (status != 0)
        return -errno_for(status, errno);
    return collect_and_free(out, first);
}
