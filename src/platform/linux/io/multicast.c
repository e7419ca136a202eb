/* The socket options of multicast. */
#include "platform/io/multicast.h"

#include "platform/io/socket.h"
#include "platform/sim/sim.h"

#include <errno.h>
#include <net/if.h>
#include <netinet/in.h>

int sley__interface_find(const char *name)
{
    unsigned index = if_nametoindex(name);
    if (index != 0)
        return (int)index;
    /* That is what glibc says when it cannot open the socket to ask through. */
    return errno == ENOENT ? -EMFILE : -errno;
}

int sley__multicast_member(int fd, const struct sockaddr_storage *group, int interface, bool joins)
{
    if (sley__simulated())
        return sley__sim_refuse("multicast");
    bool ipv6 = group->ss_family == AF_INET6;
    int level = ipv6 ? IPPROTO_IPV6 : IPPROTO_IP;
    struct group_req request = {.gr_interface = (uint32_t)interface, .gr_group = *group};
    if (setsockopt(fd, level, joins ? MCAST_JOIN_GROUP : MCAST_LEAVE_GROUP, &request,
                   sizeof request) < 0)
        return -errno;
    /* Or it would hear every group that any socket on the machine has joined. */
    (void)sley__socket_set(fd, level, ipv6 ? IPV6_MULTICAST_ALL : IP_MULTICAST_ALL, 0);
    return 0;
}

static int set_interface(int fd, bool ipv6, int interface)
{
    if (ipv6)
        return sley__socket_set(fd, IPPROTO_IPV6, IPV6_MULTICAST_IF, interface);
    struct ip_mreqn request = {.imr_ifindex = interface};
    return setsockopt(fd, IPPROTO_IP, IP_MULTICAST_IF, &request, sizeof request) < 0 ? -errno : 0;
}

int sley__multicast_route(int fd, int family, int interface, int hops, bool loops_back)
{
    if (sley__simulated())
        return sley__sim_refuse("multicast");
    bool ipv6 = family == AF_INET6;
    int level = ipv6 ? IPPROTO_IPV6 : IPPROTO_IP;
    int status = set_interface(fd, ipv6, interface);
    if (status == 0)
        status = sley__socket_set(fd, level, ipv6 ? IPV6_MULTICAST_HOPS : IP_MULTICAST_TTL, hops);
    if (status == 0)
        status =
            sley__socket_set(fd, level, ipv6 ? IPV6_MULTICAST_LOOP : IP_MULTICAST_LOOP, loops_back);
    return status;
}
