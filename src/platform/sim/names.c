/* The names of simulated sockets: who is bound where. Every IP address is a host of this world. */
#include "platform/sim/world.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

enum { IPV4_AT = 12, FIRST_PORT = 32768, PORTS = 28232 };

static const struct in6_addr any_ipv4 = {.s6_addr = {[10] = 0xff, 0xff}};
static const struct in6_addr loopback_ipv4 = {.s6_addr = {[10] = 0xff, 0xff, 127, 0, 0, 1}};

static bool same_host(const struct in6_addr *a, const struct in6_addr *b)
{
    return memcmp(a->s6_addr, b->s6_addr, sizeof a->s6_addr) == 0;
}

bool sley__sim_host_is_any(const struct in6_addr *host)
{
    return same_host(host, &in6addr_any) || same_host(host, &any_ipv4);
}

static bool same_endpoint(const sley__sim_endpoint *a, const sley__sim_endpoint *b)
{
    return a->port == b->port && same_host(&a->host, &b->host);
}

/* ---- To and from the kernel's forms ---- */

int sley__sim_name_read(sley__sim_name *out, int family, const void *address, socklen_t length)
{
    sa_family_t given = ((const struct sockaddr *)address)->sa_family;
    if (given != family && (family != AF_INET6 || given != AF_INET))
        return -EAFNOSUPPORT;
    if (given == AF_UNIX) {
        const char *path = (const char *)address + sizeof given;
        if (length < sizeof given || length > sizeof given + SLEY__UNIX_PATH_SIZE)
            return -EINVAL;
        size_t size = length - sizeof given;
        out->path.length = (uint8_t)(size && path[0] ? strnlen(path, size) : size);
        memcpy(out->path.bytes, path, out->path.length);
    } else if (given == AF_INET) {
        const struct sockaddr_in *in = address;
        out->endpoint = (sley__sim_endpoint){any_ipv4, ntohs(in->sin_port)};
        memcpy(out->endpoint.host.s6_addr + IPV4_AT, &in->sin_addr, sizeof in->sin_addr);
    } else {
        const struct sockaddr_in6 *in6 = address;
        out->endpoint = (sley__sim_endpoint){in6->sin6_addr, ntohs(in6->sin6_port)};
    }
    return 0;
}

socklen_t sley__sim_name_write(void *address, int family, const sley__sim_name *name)
{
    if (family == AF_UNIX) {
        char *path = (char *)address + sizeof(sa_family_t);
        size_t size = name->path.length;
        ((struct sockaddr *)address)->sa_family = AF_UNIX;
        memset(path, 0, SLEY__UNIX_PATH_SIZE);
        memcpy(path, name->path.bytes, size);
        size += size && size < SLEY__UNIX_PATH_SIZE && path[0];
        return (socklen_t)(sizeof(sa_family_t) + size);
    }
    if (family == AF_INET) {
        struct sockaddr_in *in = address;
        *in = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(name->endpoint.port)};
        memcpy(&in->sin_addr, name->endpoint.host.s6_addr + IPV4_AT, sizeof in->sin_addr);
        return sizeof *in;
    }
    *(struct sockaddr_in6 *)address = (struct sockaddr_in6){.sin6_family = AF_INET6,
                                                            .sin6_port = htons(name->endpoint.port),
                                                            .sin6_addr = name->endpoint.host};
    return sizeof(struct sockaddr_in6);
}

/* ---- Finding ---- */

static sley__list *bucket_of(const sley__sim_name *name, bool is_unix)
{
    size_t hash = is_unix ? 0 : name->endpoint.port;
    for (size_t i = 0; is_unix && i < name->path.length; i++)
        hash = hash * 31 + (unsigned char)name->path.bytes[i];
    return &sley__sim->bound[hash % SLEY__SIM_BUCKETS];
}

static sley__sim_socket *bound_at(sley__link *link)
{
    return sley__container_of(link, sley__sim_socket, bound_link);
}

static sley__sim_socket *find_unix(const sley__sim_name *name)
{
    sley__list_for_each (link, bucket_of(name, true)) {
        sley__sim_socket *s = bound_at(link);
        if (s->family == AF_UNIX && s->name.path.length == name->path.length &&
            memcmp(s->name.path.bytes, name->path.bytes, name->path.length) == 0)
            return s;
    }
    return NULL;
}

/* Whether `s`, if it is bound to `bound`, takes what is sent to `host`. */
static bool covers(const sley__sim_socket *s, const struct in6_addr *bound,
                   const struct in6_addr *host)
{
    bool ipv4 = IN6_IS_ADDR_V4MAPPED(host);
    return same_host(bound, host) || (same_host(bound, &in6addr_any) && !(ipv4 && s->ipv6_only)) ||
           (same_host(bound, &any_ipv4) && ipv4);
}

static bool holds_port(const sley__sim_socket *s, int type, uint16_t port)
{
    return s->family != AF_UNIX && s->type == type && s->name.endpoint.port == port;
}

static bool is_open_to(const sley__sim_socket *s, const sley__sim_endpoint *from)
{
    if (s->type == SOCK_STREAM)
        return s->listening;
    return !from || !s->connected || same_endpoint(&s->peer.endpoint, from);
}

sley__sim_socket *sley__sim_find(int type, const sley__sim_name *to, const sley__sim_endpoint *from)
{
    sley__sim_socket *found = from ? NULL : find_unix(to);
    if (!from)
        return found && found->type == type && is_open_to(found, NULL) ? found : NULL;
    /* If several sockets share the port, one sender always reaches the same socket. */
    uint64_t best = 0;
    sley__list_for_each (link, bucket_of(to, false)) {
        sley__sim_socket *s = bound_at(link);
        if (!holds_port(s, type, to->endpoint.port) ||
            !covers(s, &s->name.endpoint.host, &to->endpoint.host) || !is_open_to(s, from))
            continue;
        uint64_t rank = (s->serial + 1) * (from->port + (uint64_t)sley__sim->seed);
        rank = rank * UINT64_C(0x9e3779b97f4a7c15) >> 1 | (uint64_t)s->connected << 63;
        if (!found || rank > best)
            found = s, best = rank;
    }
    return found;
}

int sley__sim_why_absent(int type, const sley__sim_name *name)
{
    const sley__sim_socket *other = find_unix(name);
    if (other)
        return other->type == type ? -ECONNREFUSED : -EPROTOTYPE;
    return name->path.length && name->path.bytes[0] ? -ENOENT : -ECONNREFUSED;
}

/* ---- Binding ---- */

static bool is_taken(const sley__sim_socket *s, const sley__sim_name *name, bool may_share)
{
    if (s->family == AF_UNIX)
        return find_unix(name);
    const struct in6_addr *host = &name->endpoint.host;
    sley__list_for_each (link, bucket_of(name, false)) {
        const sley__sim_socket *other = bound_at(link);
        if (!holds_port(other, s->type, name->endpoint.port) ||
            !(covers(other, &other->name.endpoint.host, host) ||
              covers(s, host, &other->name.endpoint.host)))
            continue;
        if (!may_share || !((s->reuses_port && other->reuses_port) || other->end))
            return true;
    }
    return false;
}

static bool choose_name(const sley__sim_socket *s, sley__sim_name *name)
{
    for (int tries = 0; tries < PORTS; tries++) {
        unsigned number = sley__sim->ports_given++;
        if (s->family == AF_UNIX) {
            name->path = (sley__unix_name){.length = 6};
            (void)snprintf(name->path.bytes + 1, 6, "%05x", number & 0xfffff);
        } else {
            name->endpoint.port = (uint16_t)(FIRST_PORT + number % PORTS);
        }
        if (!is_taken(s, name, false))
            return true;
    }
    return false;
}

static int bind_to(sley__sim_socket *s, sley__sim_name *name)
{
    bool is_unix = s->family == AF_UNIX;
    bool named = is_unix ? name->path.length != 0 : name->endpoint.port != 0;
    if (s->bound)
        return -EINVAL;
    if (named ? is_taken(s, name, true) : !choose_name(s, name))
        return -EADDRINUSE;
    s->name = *name;
    s->bound = true;
    sley__list_push(bucket_of(name, is_unix), &s->bound_link);
    return 0;
}

int sley__sim_bind(int fd, const sley_addr *addr, sley__bind_purpose purpose, bool reuse_port)
{
    (void)purpose;
    sley__sim_socket *s;
    sley__sim_name name = {0};
    int status = sley__sim_socket_get(&s, fd);
    if (status == 0)
        status = sley__sim_name_read(&name, s->family, &addr->storage, addr->length);
    if (status < 0)
        return status;
    s->reuses_port = reuse_port;
    return bind_to(s, &name);
}

void sley__sim_unbind(sley__sim_socket *s)
{
    if (s->bound)
        sley__list_remove(bucket_of(&s->name, s->family == AF_UNIX), &s->bound_link);
    s->bound = false;
}

int sley__sim_route(sley__sim_socket *s, sley__sim_endpoint *to, sley__sim_endpoint *from)
{
    bool ipv4 = IN6_IS_ADDR_V4MAPPED(&to->host);
    if (ipv4 ? to->host.s6_addr[IPV4_AT] >= 224 : IN6_IS_ADDR_MULTICAST(&to->host))
        return sley__sim_refuse("multicast or broadcast");
    if (!s->bound &&
        bind_to(s, &(sley__sim_name){.endpoint.host = ipv4 ? any_ipv4 : in6addr_any}) < 0)
        return -EADDRNOTAVAIL;
    const struct in6_addr *loopback = ipv4 ? &loopback_ipv4 : &in6addr_loopback;
    *from = s->name.endpoint;
    if (sley__sim_host_is_any(&from->host))
        from->host = *loopback;
    if (sley__sim_host_is_any(&to->host))
        to->host = *loopback;
    return IN6_IS_ADDR_V4MAPPED(&from->host) == ipv4 ? 0 : -ENETUNREACH;
}
