/* Windows' socket options for multicast and broadcast. */
#include "platform/windows/io/socket.h"

int sley__windows_allow_broadcast(int fd, bool allow)
{
    return sley__setsockopt(fd, SOL_SOCKET, SO_BROADCAST, allow);
}

static int set_option(int fd, int level, int option, const void *value, int size)
{
    return sley__winsock_call(setsockopt(sley__socket_of(fd), level, option, value, size));
}

int sley__windows_set_membership(int fd, const sley_addr *group, int interface_index, bool joins)
{
    const sley__ip_addr *ip = (const sley__ip_addr *)&group->storage;
    if (ip->any.sa_family == AF_INET6) {
        struct ipv6_mreq request = {ip->ipv6.sin6_addr, (unsigned)interface_index};
        return set_option(fd, IPPROTO_IPV6, joins ? IPV6_ADD_MEMBERSHIP : IPV6_DROP_MEMBERSHIP,
                          &request, sizeof request);
    }
    struct ip_mreq request = {ip->ipv4.sin_addr,
                              {.s_addr = sley__interface_as_ipv4(interface_index)}};
    return set_option(fd, IPPROTO_IP, joins ? IP_ADD_MEMBERSHIP : IP_DROP_MEMBERSHIP, &request,
                      sizeof request);
}

int sley__windows_route_multicast(int fd, int family, const sley__multicast_route *route)
{
    bool ipv6 = family == AF_INET6;
    int level = ipv6 ? IPPROTO_IPV6 : IPPROTO_IP;
    int status = ipv6 ? sley__setsockopt(fd, level, IPV6_MULTICAST_IF, route->interface_index)
                      : sley__setsockopt(fd, level, IP_MULTICAST_IF,
                                         (int)sley__interface_as_ipv4(route->interface_index));
    /* The two families give these options the same numbers. */
    if (status == 0)
        status = sley__setsockopt(fd, level, IP_MULTICAST_TTL, route->hops);
    return status < 0 ? status : sley__setsockopt(fd, level, IP_MULTICAST_LOOP, route->loops_back);
}
