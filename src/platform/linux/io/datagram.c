/* Linux's calls on datagram sockets, which send and receive UDP in batches. */
#include "platform/io/counters.h"
#include "platform/io/parts.h"
#include "platform/linux/io/socket.h"
#include "platform/linux/libc.h"

#include <assert.h>
#include <limits.h>
#include <netinet/udp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/un.h>

enum {
    SOCKET_BUFFER = 4 << 20, /* A limit, not an allocation. net.core.[rw]mem_max caps it. */
    SLOT_SIZE = 65536 + 192, /* The odd cache lines keep slots out of each other's cache sets. */
    SPARE_SLOTS = 2,         /* With these, the slots together hold the largest Unix datagram. */
    CONTROL_ROOM = 256,      /* Also for what a user's socket options add, such as timestamps. */
    IPV4_AT = 12,            /* In ::ffff:A.B.C.D. */
};

/* ---- Options ---- */

/* The kernel doubles the size that it is asked for, and reports the doubled size. */
static void grow_buffer(int fd, int option)
{
    if (sley__getsockopt(fd, SOL_SOCKET, option) < 2 * SOCKET_BUFFER)
        (void)sley__setsockopt(fd, SOL_SOCKET, option, SOCKET_BUFFER);
}

static void tune(int fd, bool is_unix)
{
    grow_buffer(fd, SO_RCVBUF);
    grow_buffer(fd, SO_SNDBUF);
    if (!is_unix)
        (void)sley__setsockopt(fd, SOL_UDP, UDP_GRO, 1);
}

static bool can_segment(int fd) { return sley__getsockopt(fd, SOL_UDP, UDP_SEGMENT) >= 0; }

static int is_ipv6_only(int fd) { return sley__getsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY); }

static int report_local(int fd, bool ipv6, bool on)
{
    int status = ipv6 ? sley__setsockopt(fd, IPPROTO_IPV6, IPV6_RECVPKTINFO, on) : 0;
    return status < 0 ? status : sley__setsockopt(fd, IPPROTO_IP, IP_PKTINFO, on);
}

static size_t capacity(int fd)
{
    int size = sley__getsockopt(fd, SOL_SOCKET, SO_RCVBUF);
    return size > 0 ? (size_t)size : 0;
}

/* ---- Sending ---- */

typedef struct send_control {
    _Alignas(struct cmsghdr) char bytes[CMSG_SPACE(sizeof(uint16_t)) +
                                        CMSG_SPACE(sizeof(struct in6_pktinfo))];
} send_control;

static inline void add_control(struct msghdr *message, send_control *control, int level, int type,
                               const void *value, size_t size)
{
    struct cmsghdr header = {.cmsg_len = CMSG_LEN(size), .cmsg_level = level, .cmsg_type = type};
    char *at = control->bytes + message->msg_controllen;
    memset(at, 0, CMSG_SPACE(size));
    memcpy(at, &header, sizeof header);
    memcpy(at + CMSG_LEN(0), value, size);
    message->msg_control = control;
    message->msg_controllen += CMSG_SPACE(size);
}

static void leave_from(struct msghdr *message, send_control *control, const sley__local_ip *local)
{
    if (IN6_IS_ADDR_V4MAPPED(&local->ip)) {
        struct in_pktinfo info = {0};
        memcpy(&info.ipi_spec_dst, local->ip.s6_addr + IPV4_AT, sizeof info.ipi_spec_dst);
        add_control(message, control, IPPROTO_IP, IP_PKTINFO, &info, sizeof info);
    } else {
        struct in6_pktinfo info = {.ipi6_addr = local->ip, .ipi6_ifindex = local->scope};
        add_control(message, control, IPPROTO_IPV6, IPV6_PKTINFO, &info, sizeof info);
    }
}

/* For one datagram, sendto() is cheaper than sendmmsg(): the kernel has no header to copy in. */
static int send_one(int fd, const sley__transmit *t)
{
    ssize_t sent = sendto(fd, t->data, t->size, MSG_DONTWAIT | MSG_NOSIGNAL,
                          t->to ? &t->to->any : NULL, t->to ? sley__ip_addr_length(t->to) : 0);
    sent = sley__count_sent(sley__count_call(sent));
    return sent < 0 ? (int)sent : 1;
}

static int send_udp(int fd, const sley__transmit transmits[], size_t count)
{
    if (count == 1 && transmits->size <= transmits->segment && !transmits->local)
        return send_one(fd, transmits);
    struct mmsghdr messages[SLEY__UDP_BATCH];
    struct iovec parts[SLEY__UDP_BATCH];
    send_control controls[SLEY__UDP_BATCH];
    assert(count <= SLEY__UDP_BATCH);
    for (size_t i = 0; i < count; i++) {
        const sley__transmit *t = &transmits[i];
        parts[i] = (struct iovec){(void *)t->data, t->size};
        messages[i].msg_hdr = (struct msghdr){
            .msg_name = (void *)t->to,
            .msg_namelen = t->to ? sley__ip_addr_length(t->to) : 0,
            .msg_iov = &parts[i],
            .msg_iovlen = 1,
        };
        if (t->size > t->segment)
            add_control(&messages[i].msg_hdr, &controls[i], SOL_UDP, UDP_SEGMENT, &t->segment,
                        sizeof t->segment);
        if (t->local)
            leave_from(&messages[i].msg_hdr, &controls[i], t->local);
    }
    int sent =
        (int)sley__count_call(sendmmsg(fd, messages, (unsigned)count, MSG_DONTWAIT | MSG_NOSIGNAL));
    for (int i = 0; i < sent; i++)
        sley__tls.counters.sent += messages[i].msg_len;
    return sent;
}

static ssize_t send_parts(int fd, const sley_addr *to, const struct iovec parts[], size_t count)
{
    struct msghdr message = {.msg_name = to->length ? (void *)&to->storage : NULL,
                             .msg_namelen = to->length,
                             .msg_iov = (struct iovec *)parts,
                             .msg_iovlen = count};
    return sley__count_sent(sley__count_call(sendmsg(fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL)));
}

/* The kernel takes IOV_MAX parts at most, so more are copied into one. */
static ssize_t send_unix(int fd, const sley_addr *to, const struct iovec parts[], size_t count)
{
    if (count <= IOV_MAX)
        return send_parts(fd, to, parts, count);
    size_t size = sley__parts_size(parts, count);
    char *whole = malloc(size + 1);
    if (!whole)
        return -ENOMEM;
    sley__parts_gather(whole, parts, size);
    ssize_t sent = send_parts(fd, to, &(struct iovec){whole, size}, 1);
    free(whole);
    return sent;
}

/* ---- Receiving ---- */

typedef struct scratch {
    struct mmsghdr messages[SLEY__UDP_BATCH];
    struct iovec parts[SLEY__UDP_BATCH];
    sley__ip_addr senders[SLEY__UDP_BATCH];
    _Alignas(struct cmsghdr) char controls[SLEY__UDP_BATCH][CONTROL_ROOM];
    struct sockaddr_un unix_sender;
    _Alignas(64) char slots[SLEY__UDP_BATCH + SPARE_SLOTS][SLOT_SIZE];
} scratch;

static sley__recv_scratch *create_scratch(void)
{
    scratch *s = mmap(NULL, sizeof *s, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (s == MAP_FAILED)
        return NULL;
    (void)madvise(s, sizeof *s, MADV_NOHUGEPAGE);
    for (size_t i = 0; i < SLEY__UDP_BATCH; i++) {
        s->parts[i] = (struct iovec){s->slots[i], SLOT_SIZE};
        s->messages[i].msg_hdr = (struct msghdr){
            .msg_name = &s->senders[i],
            .msg_namelen = sizeof s->senders[i],
            .msg_iov = &s->parts[i],
            .msg_iovlen = 1,
            .msg_control = s->controls[i],
            .msg_controllen = CONTROL_ROOM,
        };
    }
    return (sley__recv_scratch *)s;
}

static void destroy_scratch(sley__recv_scratch *s) { (void)munmap(s, sizeof(scratch)); }

/* A socket of both families gets both reports for an IPv4 datagram. IPv4's is preferred: for a
 * broadcast or a multicast, it names the interface's own address. */
static void read_control(const struct cmsghdr *control, sley__datagram *datagram)
{
    const unsigned char *value = CMSG_DATA(control);
    size_t size = control->cmsg_len - CMSG_LEN(0);
    int level = control->cmsg_level, type = control->cmsg_type;
    sley__local_ip *local = &datagram->local;
    if (level == SOL_UDP && type == UDP_GRO && size == sizeof datagram->segment) {
        memcpy(&datagram->segment, value, size);
    } else if (level == IPPROTO_IP && type == IP_PKTINFO && size == sizeof(struct in_pktinfo)) {
        local->ip = (struct in6_addr){.s6_addr = {[IPV4_AT - 2] = 0xff, 0xff}};
        memcpy(local->ip.s6_addr + IPV4_AT, value + offsetof(struct in_pktinfo, ipi_spec_dst),
               sizeof(struct in_addr));
    } else if (level == IPPROTO_IPV6 && type == IPV6_PKTINFO &&
               size == sizeof(struct in6_pktinfo)) {
        struct in6_pktinfo info;
        memcpy(&info, value, size);
        if (!IN6_IS_ADDR_MULTICAST(&info.ipi6_addr) && !IN6_IS_ADDR_V4MAPPED(&info.ipi6_addr))
            local->ip = info.ipi6_addr;
        if (IN6_IS_ADDR_LINKLOCAL(&info.ipi6_addr))
            local->scope = info.ipi6_ifindex;
    }
}

static int receive_udp(int fd, sley__recv_scratch *room, sley__datagram out[SLEY__UDP_BATCH])
{
    scratch *s = (scratch *)room;
    int count =
        (int)sley__count_call(recvmmsg(fd, s->messages, SLEY__UDP_BATCH, MSG_DONTWAIT, NULL));
    for (int i = 0; i < count; i++) {
        struct msghdr *message = &s->messages[i].msg_hdr;
        out[i] = (sley__datagram){.from = &s->senders[i],
                                  .from_length = message->msg_namelen,
                                  .data = s->slots[i],
                                  .size = s->messages[i].msg_len};
        sley__tls.counters.received += out[i].size;
        for (struct cmsghdr *c = CMSG_FIRSTHDR(message); c; c = CMSG_NXTHDR(message, c))
            read_control(c, &out[i]);
        message->msg_namelen = sizeof s->senders[i];
        message->msg_controllen = CONTROL_ROOM;
    }
    return count;
}

static int receive_unix(int fd, sley__recv_scratch *room, sley__datagram *out)
{
    scratch *s = (scratch *)room;
    struct sockaddr_un *from = &s->unix_sender;
    socklen_t length = sizeof *from;
    ssize_t size = sley__count_call(recvfrom(
        fd, s->slots, sizeof s->slots, MSG_DONTWAIT | MSG_TRUNC, (struct sockaddr *)from, &length));
    if (sley__count_received(size) < 0 || (size_t)size > sizeof s->slots)
        return size < 0 ? (int)size : -EMSGSIZE;
    from->sun_family = AF_UNIX; /* For a sender with no name, the kernel stores nothing. */
    if (length < sizeof from->sun_family || length > sizeof *from)
        length = length > sizeof *from ? sizeof *from : sizeof from->sun_family;
    *out = (sley__datagram){
        .from = from, .from_length = length, .data = s->slots, .size = (size_t)size};
    return 1;
}

/* IP_RECVERR and SO_TIMESTAMPING fill the socket's error queue. What one call leaves there makes
 * the next poll report POLLERR again. */
static void discard_error_reports(int fd)
{
    struct mmsghdr reports[SLEY__UDP_BATCH] = {0};
    (void)sley__count_call(
        recvmmsg(fd, reports, SLEY__UDP_BATCH, MSG_DONTWAIT | MSG_ERRQUEUE, NULL));
}

const sley__datagrams sley__linux_datagrams = {
    .tune = tune,
    .can_segment = can_segment,
    .is_ipv6_only = is_ipv6_only,
    .report_local = report_local,
    .capacity = capacity,
    .send = send_udp,
    .send_unix = send_unix,
    .create_scratch = create_scratch,
    .destroy_scratch = destroy_scratch,
    .receive = receive_udp,
    .receive_unix = receive_unix,
    .discard_error_reports = discard_error_reports,
    .allow_broadcast = sley__linux_allow_broadcast,
    .set_membership = sley__linux_set_membership,
    .route_multicast = sley__linux_route_multicast,
};
