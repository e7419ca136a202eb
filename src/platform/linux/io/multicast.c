/* Linux's socket options for multicast and broadcast. */
#include "platform/linux/io/socket.h"

int sley__linux_allow_broadcast(int fd, bool allow)
{
    return sley__setsockopt(fd, SOL_SOCKET, SO_BROADCAST, allow);
}

int sley__linux_set_membership(int fd, const sley_addr *group, int interface_index, bool joins)
{
    bool ipv6 = group->storage.ss_family == AF_INET6;
    int level = ipv6 ? IPPROTO_IPV6 : IPPROTO_IP;
    struct group_req request = {.gr_interface = (uint32_t)interface_index,
                                .gr_group = group->storage};
    if (setsockopt(fd, level, joins ? MCAST_JOIN_GROUP : MCAST_LEAVE_GROUP, &request,
                   sizeof request) < 0)
        return -errno;
    /* By default a socket hears every group that any socket on the machine has joined. */
    (void)sley__setsockopt(fd, level, ipv6 ? IPV6_MULTICAST_ALL : IP_MULTICAST_ALL, 0);
    return 0;
}

static int set_interface(int fd, bool ipv6, int index)
{
    if (ipv6)
        return sley__setsockopt(fd, IPPROTO_IPV6, IPV6_MULTICAST_IF, index);
    struct ip_mreqn request = {.imr_ifindex = index};
    return setsockopt(fd, IPPROTO_IP, IP_MULTICAST_IF, &request, sizeof request) < 0 ? -errno : 0;
}

int sley__linux_route_multicast(int fd, int family, const sley__multicast_route *route)
{
    bool ipv6 = family == AF_INET6;
    int level = ipv6 ? IPPROTO_IPV6 : IPPROTO_IP;
    int status = set_interface(fd, ipv6, route->interface_index);
    if (status == 0)
        status =
            sley__setsockopt(fd, level, ipv6 ? IPV6_MULTICAST_HOPS : IP_MULTICAST_TTL, route->hops);
    if (status == 0)
        status = sley__setsockopt(fd, level, ipv6 ? IPV6_MULTICAST_LOOP : IP_MULTICAST_LOOP,
                                  route->loops_back);
    return status;
}
