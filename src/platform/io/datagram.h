/* The calls on datagram sockets. None blocks, and a failure is a negative errno. */
#ifndef SLEY_PLATFORM_IO_DATAGRAM_H
#define SLEY_PLATFORM_IO_DATAGRAM_H

#include "platform/io.h"

#include <sley/udp.h>

enum {
    SLEY__UDP_BATCH = 64,        /* The most that one call sends or receives. */
    SLEY__UDP_MAX_SEGMENTS = 64, /* In one transmit. */
    SLEY__UDP_MAX_IPV4 = 65507,  /* Bytes in a datagram, and in a transmit. */
    SLEY__UDP_MAX_IPV6 = 65527,
};

/* An IP address and port, in a fifth of the size of a sley_addr. */
typedef union sley__ip_addr {
    uint64_t words[4];
    struct sockaddr_in6 ipv6;
    struct sockaddr_in ipv4;
    struct sockaddr any;
} sley__ip_addr;

static inline socklen_t sley__ip_addr_length(const sley__ip_addr *ip)
{
    return ip->any.sa_family == AF_INET ? sizeof ip->ipv4 : sizeof ip->ipv6;
}

/* The address of this machine that a datagram came to, or is to leave from. Zero for any. */
typedef struct sley__local_ip {
    struct in6_addr ip; /* IPv4 as ::ffff:A.B.C.D. */
    uint32_t scope;     /* The interface of a link-local address, and otherwise 0. */
} sley__local_ip;

/* One send: a datagram, or several that the kernel cuts apart every `segment` bytes. */
typedef struct sley__transmit {
    const sley__ip_addr *to;     /* NULL for the connected peer. */
    const sley__local_ip *local; /* NULL for the kernel's choice. */
    const void *data;
    uint16_t size;
    uint16_t segment;
} sley__transmit;

typedef struct sley__datagram {
    const void *from; /* A socket address. */
    socklen_t from_length;
    uint32_t segment;     /* Not 0 if the kernel has joined several, which are cut as above. */
    sley__local_ip local; /* Zero unless it was reported, and a reply can leave from it. */
    const void *data;
    size_t size;
} sley__datagram;

/* Room for one batch of the largest datagrams, committed only as far as they reach. */
typedef struct sley__recv_scratch sley__recv_scratch;

typedef struct sley__multicast_route {
    int interface_index; /* With 0, the routing table chooses. */
    int hops;
    bool loops_back;
} sley__multicast_route;

typedef struct sley__datagrams {
    /* Prepares a new socket for bursts, as far as the system allows: enlarges its buffers, and lets
     * UDP datagrams that arrive together be received as one. */
    void (*tune)(int fd, bool is_unix);
    /* Whether the kernel can cut a transmit into datagrams. One that cannot would send it whole. */
    bool (*can_segment)(int fd);
    /* 1 if an IPv6 socket refuses IPv4, and otherwise 0. */
    int (*is_ipv6_only)(int fd);
    /* Sets whether each datagram tells which of this machine's addresses it came to. */
    int (*report_local)(int fd, bool ipv6, bool on);
    /* How many bytes the kernel may hold for the socket to receive. */
    size_t (*capacity)(int fd);

    /* Gives how many transmits were sent, or why the first was not. That can also be the ICMP error
     * of an earlier datagram. */
    int (*send)(int fd, const sley__transmit transmits[], size_t count);
    /* Gives the datagram's size. `to` has the length 0 for the connected peer. */
    ssize_t (*send_unix)(int fd, const sley_addr *to, const struct iovec parts[], size_t count);

    sley__recv_scratch *(*create_scratch)(void); /* NULL if there is no memory. */
    void (*destroy_scratch)(sley__recv_scratch *scratch);
    /* Gives how many datagrams arrived, -EAGAIN, or an ICMP error. Fewer than a batch mean that the
     * socket is empty. They stay valid until `scratch` is used again. */
    int (*receive)(int fd, sley__recv_scratch *scratch, sley__datagram out[SLEY__UDP_BATCH]);
    /* The same, but for one datagram only, because it may be megabytes large. */
    int (*receive_unix)(int fd, sley__recv_scratch *scratch, sley__datagram *out);
    /* Drops the error reports that a user's socket options make the kernel keep. The socket polls
     * with POLLERR for as long as it has one. */
    void (*discard_error_reports)(int fd);

    int (*allow_broadcast)(int fd, bool allow);
    /* Joins or leaves a group. With an `interface_index` of 0, the routing table chooses. */
    int (*set_membership)(int fd, const sley_addr *group, int interface_index, bool joins);
    /* Sets how datagrams leave for the groups of one family. */
    int (*route_multicast)(int fd, int family, const sley__multicast_route *route);
} sley__datagrams;

/* The calling thread's. Only io/datagram makes these calls, so they have no wrappers. */
static inline const sley__datagrams *sley__datagram_calls(void) { return sley__tls.io->datagrams; }

#endif
