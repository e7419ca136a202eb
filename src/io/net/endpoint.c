/* Opens sockets for addresses, and reads their addresses back. */
#include "io/net/endpoint.h"

#include "core/loop/turn.h"
#include "core/op/op_info.h"
#include "io/net/addr.h"
#include "io/transport/linger.h"
#include "platform/io/socket.h"

static int open_family(int family, int type)
{
    int fd;
    do
        fd = sley__socket_open(family, type);
    while (sley__out_of_descriptors(fd) && sley__linger_shed());
    return fd;
}

static int open_ipv6_only(int type)
{
    int fd = open_family(AF_INET6, type);
    int status = fd < 0 ? 0 : sley__socket_refuse_ipv4(fd);
    if (status == 0)
        return fd;
    sley__fd_close(fd);
    return status;
}

int sley__endpoint_open(sley_addr *addr, int type, const sley_socket_options *options)
{
    if (options->ipv6_only && addr->storage.ss_family == AF_INET6)
        return open_ipv6_only(type);
    int fd = open_family(addr->storage.ss_family, type);
    if (fd != -EAFNOSUPPORT || !sley__addr_is_every_interface(addr))
        return fd;
    sley__addr_narrow_to_ipv4(addr);
    return open_family(AF_INET, type);
}

int sley__endpoint_set_up(int fd, const sley_addr *addr, const sley_socket_options *options)
{
    int status = 0;
    if (options->setup)
        SLEY__CALL_USER(status = options->setup(fd, addr, options->setup_arg));
    return status < 0 ? status : 0;
}

int sley__endpoint_local_addr(int fd, sley_addr *out)
{
    *out = (sley_addr){0};
    int status = sley__socket_local_addr(fd, out);
    sley__addr_unmap(out);
    return status;
}

bool sley__endpoint_reached_itself(int fd, sley_addr *peer)
{
    sley_addr found = {0};
    if (sley__addr_is_wildcard(peer) && sley__socket_peer_addr(fd, &found) == 0)
        *peer = found;
    return sley__endpoint_local_addr(fd, &found) == 0 && sley_addr_equal(&found, peer);
}

void sley__describe_addr(sley__op_info *out, const char *what, const sley_addr *addr)
{
    char text[SLEY_ADDR_TEXT];
    if (out->detailed)
        sley__op_info_add(out, "%s %s", what, sley_addr_format(addr, text));
}

void sley__describe_socket(sley__op_info *out, int fd)
{
    sley_addr local;
    sley__op_info_add(out, "fd %d", fd);
    if (out->detailed && sley__endpoint_local_addr(fd, &local) == 0)
        sley__describe_addr(out, "at", &local);
}
