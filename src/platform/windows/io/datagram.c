/* Windows' calls on UDP sockets, which move one datagram each. */
#include "platform/windows/io/socket.h"
#include "platform/windows/io/table.h"

#include <mswsock.h>

enum {
    SOCKET_BUFFER = 4 << 20, /* A limit, not an allocation. */
    SLOT_SIZE = 65536,
    SLOT_ALIGNMENT = 64,
    CONTROL_ROOM = 256, /* Also for what a user's socket options add. */
    IPV4_AT = 12,       /* In ::ffff:A.B.C.D. */
};

/* ---- Options ---- */

static void tune(int fd, bool is_unix)
{
    (void)is_unix;
    const int buffers[] = {SO_RCVBUF, SO_SNDBUF};
    for (size_t i = 0; i < ARRAYSIZE(buffers); i++)
        if (sley__getsockopt(fd, SOL_SOCKET, buffers[i]) < SOCKET_BUFFER)
            (void)sley__setsockopt(fd, SOL_SOCKET, buffers[i], SOCKET_BUFFER);
}

static bool can_segment(int fd)
{
    (void)fd;
    return false;
}

static int is_ipv6_only(int fd) { return sley__getsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY); }

/* An IPv6 socket refuses IPv4's option if it, or the machine, has no IPv4. */
static int report_local(int fd, bool ipv6, bool on)
{
    int status = sley__setsockopt(fd, IPPROTO_IP, IP_PKTINFO, on);
    return ipv6 ? sley__setsockopt(fd, IPPROTO_IPV6, IPV6_PKTINFO, on) : status;
}

static size_t capacity(int fd)
{
    int size = sley__getsockopt(fd, SOL_SOCKET, SO_RCVBUF);
    return size > 0 ? (size_t)size : 0;
}

/* Windows reports "port unreachable" as a reset. */
static int checked(int result)
{
    int status = sley__winsock_call(result);
    return status == -ECONNRESET ? -ECONNREFUSED : status;
}

/* ---- Sending ---- */

typedef struct packet_info {
    WSACMSGHDR header;
    union {
        IN_PKTINFO ipv4;
        IN6_PKTINFO ipv6;
    };
} packet_info;

static WSABUF leave_from(packet_info *info, const sley__local_ip *local)
{
    if (IN6_IS_ADDR_V4MAPPED(&local->ip)) {
        info->header = (WSACMSGHDR){WSA_CMSG_LEN(sizeof info->ipv4), IPPROTO_IP, IP_PKTINFO};
        memcpy(&info->ipv4.ipi_addr, local->ip.s6_addr + IPV4_AT, sizeof info->ipv4.ipi_addr);
        return (WSABUF){WSA_CMSG_SPACE(sizeof info->ipv4), (char *)info};
    }
    info->header = (WSACMSGHDR){WSA_CMSG_LEN(sizeof info->ipv6), IPPROTO_IPV6, IPV6_PKTINFO};
    info->ipv6 = (IN6_PKTINFO){local->ip, local->scope};
    return (WSABUF){WSA_CMSG_SPACE(sizeof info->ipv6), (char *)info};
}

/* `*family` is the socket's, or AF_UNSPEC until that is needed. */
static int send_one(int fd, int *family, const sley__transmit *t)
{
    sley__ip_addr to = t->to ? sley__reachable_peer(t->to) : (sley__ip_addr){0};
    if (to.any.sa_family == AF_INET && *family == AF_UNSPEC)
        *family = sley__socket_family(fd);
    if (to.any.sa_family == AF_INET && *family == AF_INET6)
        sley__map_to_ipv6(&to);
    packet_info info = {0};
    WSAMSG message = {.name = t->to ? &to.any : NULL,
                      .namelen = t->to ? sley__ip_addr_length(&to) : 0,
                      .lpBuffers = &(WSABUF){t->size, (char *)t->data},
                      .dwBufferCount = 1,
                      .Control = t->local ? leave_from(&info, t->local) : (WSABUF){0}};
    DWORD sent = 0;
    int status = checked(WSASendMsg(sley__socket_of(fd), &message, 0, &sent, NULL, NULL));
    (void)sley__count_sent(sent);
    return status;
}

static int send_udp(int fd, const sley__transmit transmits[], size_t count)
{
    int family = AF_UNSPEC;
    for (size_t i = 0; i < count; i++) {
        int status = send_one(fd, &family, &transmits[i]);
        if (status < 0)
            return i > 0 ? (int)i : status;
    }
    return (int)count;
}

/* ---- Receiving ---- */

/* Windows charges for committed memory, touched or not. So the datagrams lie end to end, and the
 * room for them is committed as they need it. */
typedef struct scratch {
    size_t committed;
    sley__ip_addr senders[SLEY__UDP_BATCH];
    _Alignas(SLOT_ALIGNMENT) char room[SLEY__UDP_BATCH * SLOT_SIZE];
} scratch;

/* Makes sure of room for the largest datagram, behind `used` bytes. */
static bool commit(scratch *s, size_t used)
{
    if (used + SLOT_SIZE <= s->committed)
        return true;
    if (!VirtualAlloc(s->room + s->committed, SLOT_SIZE, MEM_COMMIT, PAGE_READWRITE))
        return false;
    s->committed += SLOT_SIZE;
    return true;
}

static void destroy_scratch(sley__recv_scratch *s) { (void)VirtualFree(s, 0, MEM_RELEASE); }

static sley__recv_scratch *create_scratch(void)
{
    void *s = VirtualAlloc(NULL, sizeof(scratch), MEM_RESERVE, PAGE_READWRITE);
    if (!s || VirtualAlloc(s, offsetof(scratch, room), MEM_COMMIT, PAGE_READWRITE))
        return s;
    destroy_scratch(s);
    return NULL;
}

/* Windows names the address that the datagram was sent to, and no reply can leave from a group's or
 * a broadcast's. That of a subnet's broadcast is not told apart here, but fails in the send. */
static void read_control(const WSACMSGHDR *control, sley__local_ip *local)
{
    const packet_info *info = (const packet_info *)control;
    if (control->cmsg_level == IPPROTO_IP && control->cmsg_type == IP_PKTINFO) {
        u_long ip = ntohl(info->ipv4.ipi_addr.s_addr);
        if (IN_MULTICAST(ip) || ip == INADDR_BROADCAST)
            return;
        local->ip = (struct in6_addr){.s6_addr = {[IPV4_AT - 2] = 0xff, 0xff}};
        memcpy(local->ip.s6_addr + IPV4_AT, &info->ipv4.ipi_addr, sizeof info->ipv4.ipi_addr);
    } else if (control->cmsg_level == IPPROTO_IPV6 && control->cmsg_type == IPV6_PKTINFO) {
        const struct in6_addr *ip = &info->ipv6.ipi6_addr;
        if (!IN6_IS_ADDR_MULTICAST(ip) && !IN6_IS_ADDR_V4MAPPED(ip))
            local->ip = *ip;
        if (IN6_IS_ADDR_LINKLOCAL(ip))
            local->scope = info->ipv6.ipi6_ifindex;
    }
}

/* Winsock does not export this call, and each provider may have its own. */
static int find_receive_call(LPFN_WSARECVMSG *out, int fd)
{
    GUID id = WSAID_WSARECVMSG;
    return checked(WSAIoctl(sley__socket_of(fd), SIO_GET_EXTENSION_FUNCTION_POINTER, &id, sizeof id,
                            (void *)out, sizeof *out, &(DWORD){0}, NULL, NULL));
}

static int receive_one(LPFN_WSARECVMSG receive, int fd, sley__ip_addr *sender, char *room,
                       sley__datagram *out)
{
    _Alignas(WSACMSGHDR) char controls[CONTROL_ROOM];
    WSAMSG message = {.name = &sender->any,
                      .namelen = sizeof *sender,
                      .lpBuffers = &(WSABUF){SLOT_SIZE, room},
                      .dwBufferCount = 1,
                      .Control = {sizeof controls, controls}};
    DWORD size = 0;
    int status = checked(receive(sley__socket_of(fd), &message, &size, NULL, NULL));
    if (status < 0)
        return status;
    *out = (sley__datagram){
        .from = sender, .from_length = sley__ip_addr_length(sender), .data = room, .size = size};
    (void)sley__count_received(size);
    for (WSACMSGHDR *c = WSA_CMSG_FIRSTHDR(&message); c; c = WSA_CMSG_NXTHDR(&message, c))
        read_control(c, &out->local);
    return 0;
}

/* An ICMP error that follows datagrams of the same batch is dropped, as the network may drop one.
 */
static int receive_udp(int fd, sley__recv_scratch *room, sley__datagram out[SLEY__UDP_BATCH])
{
    scratch *s = (scratch *)room;
    LPFN_WSARECVMSG receive;
    int count = 0, status = find_receive_call(&receive, fd);
    for (size_t used = 0; status == 0 && count < SLEY__UDP_BATCH;) {
        status = commit(s, used)
                     ? receive_one(receive, fd, &s->senders[count], s->room + used, &out[count])
                     : -ENOMEM;
        if (status == 0)
            used += (out[count++].size + SLOT_ALIGNMENT - 1) & ~(size_t)(SLOT_ALIGNMENT - 1);
    }
    return count > 0 ? count : status;
}

/* Windows keeps no such reports. */
static void discard_error_reports(int fd) { (void)fd; }

const sley__datagrams sley__windows_datagrams = {
    .tune = tune,
    .can_segment = can_segment,
    .is_ipv6_only = is_ipv6_only,
    .report_local = report_local,
    .capacity = capacity,
    .send = send_udp,
    .create_scratch = create_scratch,
    .destroy_scratch = destroy_scratch,
    .receive = receive_udp,
    .discard_error_reports = discard_error_reports,
    .allow_broadcast = sley__windows_allow_broadcast,
    .set_membership = sley__windows_set_membership,
    .route_multicast = sley__windows_route_multicast,
};
