/* A UDP socket's addresses: its own, its peer's, and which destinations it can reach. */
#include "io/datagram/udp.h"

#include "io/net/addr.h"
#include "io/net/endpoint.h"
#include "platform/io/socket.h"

#include <sley/library.h>

#include <string.h>

SLEY__COLD static int refuse_destination(const sley_addr *addr, int error, const char *why)
{
    char text[SLEY_ADDR_TEXT];
    sley_log("cannot send datagrams to %s: %s", sley_addr_format(addr, text), why);
    return error;
}

int sley__udp_refuse_family(const sley_addr *addr)
{
    return refuse_destination(addr, -EAFNOSUPPORT,
                              "the socket's own address is of another family; one opened at \":0\" "
                              "reaches IPv4 and IPv6, and one at \"unix:\" reaches Unix sockets");
}

int sley__udp_destination(const sley_udp *u, const sley_addr *addr, sley__ip_addr *out)
{
    sley_addr plain;
    if (addr->storage.ss_family == AF_INET6) {
        plain = *addr;
        sley__addr_unmap(&plain);
        if (u->speaks_ipv4 && sley__addr_is_every_interface(&plain))
            sley__addr_narrow_to_ipv4(&plain); /* ":PORT" is this machine, in either family. */
        addr = &plain;
    }
    memset(out, 0, sizeof *out);
    if (addr->storage.ss_family == AF_INET && u->speaks_ipv4) {
        memcpy(out, &addr->storage, offsetof(struct sockaddr_in, sin_zero));
    } else if (addr->storage.ss_family == AF_INET6 && u->speaks_ipv6) {
        memcpy(out, &addr->storage, sizeof out->ipv6);
        out->ipv6.sin6_flowinfo = 0;
    } else {
        return sley__udp_refuse_family(addr);
    }
    return out->ipv4.sin_port ? 0 : refuse_destination(addr, -EINVAL, "nothing listens on port 0");
}

static int connect_unix(sley_udp *u, const sley_addr *peer)
{
    if (peer->storage.ss_family != AF_UNIX)
        return sley__udp_refuse_family(peer);
    int status = sley__socket_connect(u->fd, peer);
    if (status == 0)
        u->unix_peer = *peer;
    return status;
}

int sley_udp_connect(sley_udp *u, const sley_addr *peer)
{
    sley__ip_addr ip;
    int status = peer ? sley__udp_check_thread(u) : -EINVAL;
    if (status == 0 && u->is_unix)
        return connect_unix(u, peer);
    if (status == 0)
        status = sley__udp_destination(u, peer, &ip);
    if (status != 0)
        return status;
    sley_addr addr;
    sley__addr_store(&addr, &ip, sley__ip_addr_length(&ip));
    status = sley__socket_connect(u->fd, &addr);
    if (status < 0)
        return status;
    u->outbox.peer = ip;
    if (u->reports_local) /* Connecting has bound the socket to one address. */
        (void)sley__datagram_calls()->report_local(u->fd, u->speaks_ipv6, false);
    u->reports_local = false;
    return 0;
}

/* For an IPv4 peer, a socket of both families would look the route up again at every send. */
static const char *local_for(sley_addr peer)
{
    sley__addr_unmap(&peer);
    if (peer.storage.ss_family == AF_INET || sley__addr_is_every_interface(&peer))
        return "0.0.0.0:0";
    return peer.storage.ss_family == AF_UNIX ? "unix:" : ":0";
}

/* Stores the socket in `*out` also if connecting it fails. */
static int open_and_connect(sley_udp **out, const sley_addr *peer)
{
    int status = sley_udp_open(out, local_for(*peer), NULL);
    return status < 0 ? status : sley_udp_connect(*out, peer);
}

int sley_udp_open_to(sley_udp **out, const sley_addr *peer)
{
    if (out)
        *out = NULL;
    if (!out || !peer)
        return -EINVAL;
    sley_udp *u;
    int status = open_and_connect(&u, peer);
    sley_addr reached = *peer;
    if (status == 0 && sley__endpoint_reached_itself(u->fd, &reached)) {
        sley_udp *same_port = u; /* While it is open, the next socket gets another port. */
        status = open_and_connect(&u, peer);
        sley_udp_close(same_port);
    }
    if (status == 0)
        *out = u;
    else
        sley_udp_close(u);
    return status;
}

int sley_udp_addr(const sley_udp *u, sley_addr *out)
{
    if (!u || !out)
        return u ? -EINVAL : -EBADF;
    return sley__endpoint_local_addr(u->fd, out);
}
