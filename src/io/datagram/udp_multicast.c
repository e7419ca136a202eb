/* Multicast and broadcast on a UDP socket. */
#include "io/datagram/udp.h"

#include "base/options.h"
#include "platform/io/names.h"

#include <sley/library.h>

#include <stdio.h>
#include <string.h>

enum { MOST_HOPS = 255 };

static int refuse_family(const char *what)
{
    sley_log("the socket's family has no %s: one opened at \":PORT\" has IPv4 and IPv6", what);
    return -EAFNOSUPPORT;
}

/* Gives the interface's index, 0 for NULL, or a negative errno. */
static int find_interface(const char *name)
{
    int index = name ? sley__interface_index(name) : 0;
    if (index == -ENODEV)
        sley_log("there is no network interface \"%s\": give a name such as eth0", name);
    return index;
}

/* Takes a bare host, or any address whose port does not matter. */
static int parse_group(sley_addr *group, sley__ip_addr *ip, const char *text)
{
    char full[2 * SLEY_ADDR_TEXT];
    text = text ? text + strspn(text, " \t") : "";
    int size = (int)strnlen(text, SLEY_ADDR_TEXT);
    while (size > 0 && strchr(" \t\r\n", text[size - 1]))
        size--;
    const char *colon = strchr(text, ':');
    if (colon && *text != '[' && strchr(colon + 1, ':'))
        (void)snprintf(full, sizeof full, "[%.*s]:0", size, text);
    else
        (void)snprintf(full, sizeof full, "%.*s%s", size, text,
                       size == 0 || !colon || text[size - 1] == ']' ? ":0" : "");
    if (sley_addr_parse(group, full) < 0)
        return -EINVAL;
    memcpy(ip, &group->storage, sizeof *ip);
    if (ip->any.sa_family == AF_INET
            ? IN_MULTICAST(ntohl(ip->ipv4.sin_addr.s_addr))
            : ip->any.sa_family == AF_INET6 && IN6_IS_ADDR_MULTICAST(&ip->ipv6.sin6_addr))
        return 0;
    sley_log("\"%.*s\" is no multicast group: those lie in 224.0.0.0/4 and ff00::/8", size, text);
    return -EINVAL;
}

static int set_membership(sley_udp *u, const char *text, const char *interface, bool joins)
{
    sley_addr group;
    sley__ip_addr ip;
    int status = sley__udp_check_thread(u);
    if (status == 0)
        status = parse_group(&group, &ip, text);
    if (status != 0)
        return status;
    bool ipv6 = ip.any.sa_family == AF_INET6;
    if (!(ipv6 ? u->speaks_ipv6 : u->speaks_ipv4))
        return refuse_family(ipv6 ? "IPv6 multicast" : "IPv4 multicast");
    int index = !interface && ipv6 ? (int)ip.ipv6.sin6_scope_id : find_interface(interface);
    if (index < 0)
        return index;
    status = sley__datagram_calls()->set_membership(u->fd, &group, index, joins);
    if (status == -ENODEV && index == 0)
        sley_log("no route leads to the group %s: name an interface", text);
    return status;
}

int sley_udp_join(sley_udp *u, const char *group, const char *interface)
{
    return set_membership(u, group, interface, true);
}

int sley_udp_leave(sley_udp *u, const char *group, const char *interface)
{
    return set_membership(u, group, interface, false);
}

int sley_udp_set_multicast(sley_udp *u, const sley_multicast_options *options)
{
    int status = sley__options_known(options) ? sley__udp_check_thread(u) : -EINVAL;
    if (status != 0)
        return status;
    if (u->is_unix)
        return refuse_family("multicast");
    sley_multicast_options o = options ? *options : (sley_multicast_options){0};
    if (o.hops < 0 || o.hops > MOST_HOPS) {
        sley_log("a multicast cannot make %d hops: give 1 to %d, or 0 for 1", o.hops, MOST_HOPS);
        return -EINVAL;
    }
    int index = find_interface(o.interface);
    if (index < 0)
        return index;
    sley__multicast_route route = {index, o.hops != 0 ? o.hops : 1, !o.no_loopback};
    if (u->speaks_ipv4)
        status = sley__datagram_calls()->route_multicast(u->fd, AF_INET, &route);
    if (status == 0 && u->speaks_ipv6)
        status = sley__datagram_calls()->route_multicast(u->fd, AF_INET6, &route);
    return status;
}

int sley_udp_allow_broadcast(sley_udp *u, bool allow)
{
    int status = sley__udp_check_thread(u);
    if (status != 0)
        return status;
    if (!u->speaks_ipv4)
        return refuse_family("broadcast");
    return sley__datagram_calls()->allow_broadcast(u->fd, allow);
}
