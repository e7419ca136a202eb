/* Sends and receives datagrams, in batches over UDP. No call blocks; failure is a negative errno.
 */
#ifndef SLEY_PLATFORM_IO_DATAGRAM_H
#define SLEY_PLATFORM_IO_DATAGRAM_H

#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

enum {
    SLEY__UDP_BATCH = 64,        /* The most that one call sends or receives. */
    SLEY__UDP_MAX_SEGMENTS = 64, /* In one parcel. */
    SLEY__UDP_MAX_IPV4 = 65507,  /* Bytes in a datagram, and in a parcel. */
    SLEY__UDP_MAX_IPV6 = 65527,
};

/* An IP address and port: a fifth of the size of a sley_addr. */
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

/* Lets the socket's buffers hold a burst, as far as the system allows. */
void sley__udp_grow_buffers(int fd);

/* Whether the kernel can cut a parcel into datagrams. One that cannot would send it whole. */
bool sley__udp_can_segment(int fd);

/* Lets datagrams that were sent or arrived together be received as one, where the kernel can. */
void sley__udp_receive_joined(int fd);

/* Whether each datagram tells which of this machine's addresses it came to. */
int sley__udp_report_local(int fd, bool ipv6, bool on);

/* One datagram, or several that the kernel cuts apart every `segment` bytes. */
typedef struct sley__parcel {
    const sley__ip_addr *to;      /* NULL for the connected peer. */
    const struct in6_addr *local; /* Where it leaves from. NULL for the kernel's choice. */
    const void *data;
    uint16_t size;
    uint16_t segment;
} sley__parcel;

/* Gives how many parcels were sent, or why the first was not. On a connected socket that can also
 * be the ICMP error of an earlier datagram. */
int sley__udp_send(int fd, const sley__parcel parcels[], size_t count);

/* Room for one batch of the largest datagrams, committed only as far as they reach. A thread has
 * one, for all its sockets, for as long as any of them holds it. */
typedef struct sley__recv_scratch sley__recv_scratch;
sley__recv_scratch *sley__recv_scratch_hold(void); /* NULL without memory. */
void sley__recv_scratch_release(sley__recv_scratch *scratch);

typedef struct sley__datagram {
    const void *from;
    socklen_t from_length;
    uint32_t segment;      /* Not 0 if it stands for several, joined as in a parcel. */
    struct in6_addr local; /* Zero unless it was reported, and a reply can leave from it. */
    const void *data;
    size_t size;
} sley__datagram;

/* Gives how many arrived. They stay valid until `scratch` is used again. */
int sley__udp_receive(int fd, sley__recv_scratch *scratch, sley__datagram out[SLEY__UDP_BATCH]);

/* The same for a Unix socket, but one at a time, because it may be megabytes large. */
int sley__unix_receive(int fd, sley__recv_scratch *scratch, sley__datagram *out);

/* Gives the datagram's size. `length` is 0 for the connected peer. */
ssize_t sley__unix_send(int fd, const struct sockaddr_storage *to, socklen_t length,
                        const struct iovec parts[], size_t count);

#endif
