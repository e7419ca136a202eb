/* Sends and receives datagrams, in batches over UDP. */
#include "platform/io/datagram.h"

#include "base/compiler.h"
#include "platform/io/counters.h"
#include "platform/io/socket.h"
#include "platform/linux/libc.h"
#include "platform/sim/sim.h"

#include <assert.h>
#include <errno.h>
#include <netinet/udp.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/un.h>

enum {
    SOCKET_BUFFER = 4 << 20, /* A limit, not an allocation. net.core.[rw]mem_max caps it. */
    SLOT_SIZE = 65536 + 192, /* The odd cache lines keep slots out of each other's cache sets. */
    SPARE_SLOTS = 2,         /* With them, the slots together hold the largest Unix datagram. */
    CONTROL_ROOM = 256,      /* Also for what a user's socket options add, such as timestamps. */
};

struct sley__recv_scratch {
    size_t holders;
    struct mmsghdr messages[SLEY__UDP_BATCH];
    struct iovec parts[SLEY__UDP_BATCH];
    sley__ip_addr senders[SLEY__UDP_BATCH];
    _Alignas(struct cmsghdr) char controls[SLEY__UDP_BATCH][CONTROL_ROOM];
    struct sockaddr_un unix_sender;
    _Alignas(64) char slots[SLEY__UDP_BATCH + SPARE_SLOTS][SLOT_SIZE];
};

static SLEY__THREAD_LOCAL sley__recv_scratch *thread_scratch;

/* The kernel doubles what it is asked for, and reports the doubled size. */
static void grow_buffer(int fd, int option)
{
    if (sley__socket_get(fd, SOL_SOCKET, option) < 2 * SOCKET_BUFFER)
        (void)sley__socket_set(fd, SOL_SOCKET, option, SOCKET_BUFFER);
}

void sley__udp_grow_buffers(int fd)
{
    grow_buffer(fd, SO_RCVBUF);
    grow_buffer(fd, SO_SNDBUF);
}

bool sley__udp_can_segment(int fd) { return sley__socket_get(fd, SOL_UDP, UDP_SEGMENT) >= 0; }

void sley__udp_receive_joined(int fd) { (void)sley__socket_set(fd, SOL_UDP, UDP_GRO, 1); }

int sley__udp_report_local(int fd, bool ipv6, bool on)
{
    int status = ipv6 ? sley__socket_set(fd, IPPROTO_IPV6, IPV6_RECVPKTINFO, on) : 0;
    return status < 0 ? status : sley__socket_set(fd, IPPROTO_IP, IP_PKTINFO, on);
}

/* ---- Sending ---- */

enum { IPV4_AT = 12 }; /* In ::ffff:A.B.C.D. */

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

static void leave_from(struct msghdr *message, send_control *control, const struct in6_addr *local)
{
    if (IN6_IS_ADDR_V4MAPPED(local)) {
        struct in_pktinfo info = {0};
        memcpy(&info.ipi_spec_dst, local->s6_addr + IPV4_AT, sizeof info.ipi_spec_dst);
        add_control(message, control, IPPROTO_IP, IP_PKTINFO, &info, sizeof info);
    } else {
        struct in6_pktinfo info = {.ipi6_addr = *local};
        add_control(message, control, IPPROTO_IPV6, IPV6_PKTINFO, &info, sizeof info);
    }
}

/* A simulated socket cannot segment, so each parcel is one datagram. */
static int send_simulated(int fd, const sley__parcel parcels[], size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const sley__parcel *parcel = &parcels[i];
        struct msghdr message = {.msg_name = (void *)parcel->to,
                                 .msg_iov = &(struct iovec){(void *)parcel->data, parcel->size},
                                 .msg_iovlen = 1};
        ssize_t sent = sley__sim_send_datagram(fd, &message, parcel->local);
        if (sent < 0)
            return i > 0 ? (int)i : (int)sent;
    }
    return (int)count;
}

/* The kernel has no header to read in this way, which shows when a datagram leaves alone. */
static int send_plain(int fd, const sley__parcel *parcel)
{
    const sley__ip_addr *to = parcel->to;
    ssize_t sent = sendto(fd, parcel->data, parcel->size, MSG_DONTWAIT | MSG_NOSIGNAL,
                          to ? &to->any : NULL, to ? sley__ip_addr_length(to) : 0);
    sley__tls.counters.calls++;
    return sley__count_sent(sent) < 0 ? -errno : 1;
}

int sley__udp_send(int fd, const sley__parcel parcels[], size_t count)
{
    if (sley__simulated())
        return send_simulated(fd, parcels, count);
    if (count == 1 && parcels->size <= parcels->segment && !parcels->local)
        return send_plain(fd, parcels);
    struct mmsghdr messages[SLEY__UDP_BATCH];
    struct iovec parts[SLEY__UDP_BATCH];
    send_control controls[SLEY__UDP_BATCH];
    assert(count <= SLEY__UDP_BATCH);
    for (size_t i = 0; i < count; i++) {
        const sley__parcel *parcel = &parcels[i];
        parts[i] = (struct iovec){(void *)parcel->data, parcel->size};
        messages[i].msg_hdr = (struct msghdr){
            .msg_name = (void *)parcel->to,
            .msg_namelen = parcel->to ? sley__ip_addr_length(parcel->to) : 0,
            .msg_iov = &parts[i],
            .msg_iovlen = 1,
        };
        if (parcel->size > parcel->segment)
            add_control(&messages[i].msg_hdr, &controls[i], SOL_UDP, UDP_SEGMENT, &parcel->segment,
                        sizeof parcel->segment);
        if (parcel->local)
            leave_from(&messages[i].msg_hdr, &controls[i], parcel->local);
    }
    int sent = sendmmsg(fd, messages, (unsigned)count, MSG_DONTWAIT | MSG_NOSIGNAL);
    sley__tls.counters.calls++;
    for (int i = 0; i < sent; i++)
        sley__tls.counters.sent += messages[i].msg_len;
    return sent < 0 ? -errno : sent;
}

ssize_t sley__unix_send(int fd, const struct sockaddr_storage *to, socklen_t length,
                        const struct iovec parts[], size_t count)
{
    struct msghdr message = {.msg_name = length ? (void *)to : NULL,
                             .msg_namelen = length,
                             .msg_iov = (struct iovec *)parts,
                             .msg_iovlen = count};
    if (sley__simulated())
        return sley__sim_send_datagram(fd, &message, NULL);
    ssize_t sent = sley__count_sent(sendmsg(fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL));
    sley__tls.counters.calls++;
    return sent < 0 ? -errno : sent;
}

/* ---- Receiving ---- */

static sley__recv_scratch *map_scratch(void)
{
    sley__recv_scratch *scratch = mmap(NULL, sizeof *scratch, PROT_READ | PROT_WRITE,
                                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (scratch == MAP_FAILED)
        return NULL;
    (void)madvise(scratch, sizeof *scratch, MADV_NOHUGEPAGE);
    for (size_t i = 0; i < SLEY__UDP_BATCH; i++) {
        scratch->parts[i] = (struct iovec){scratch->slots[i], SLOT_SIZE};
        scratch->messages[i].msg_hdr = (struct msghdr){
            .msg_name = &scratch->senders[i],
            .msg_namelen = sizeof scratch->senders[i],
            .msg_iov = &scratch->parts[i],
            .msg_iovlen = 1,
            .msg_control = scratch->controls[i],
            .msg_controllen = CONTROL_ROOM,
        };
    }
    return scratch;
}

sley__recv_scratch *sley__recv_scratch_hold(void)
{
    if (!thread_scratch)
        thread_scratch = map_scratch();
    if (thread_scratch)
        thread_scratch->holders++;
    return thread_scratch;
}

void sley__recv_scratch_release(sley__recv_scratch *scratch)
{
    assert(scratch == thread_scratch);
    if (--scratch->holders > 0)
        return;
    (void)munmap(scratch, sizeof *scratch);
    thread_scratch = NULL;
}

/* IPv4's report is preferred on a socket of both families: for a broadcast or a multicast, it names
 * the interface's own address. */
static void read_control(const struct cmsghdr *control, sley__datagram *datagram)
{
    const unsigned char *value = CMSG_DATA(control);
    size_t size = control->cmsg_len - CMSG_LEN(0);
    int level = control->cmsg_level, type = control->cmsg_type;
    if (level == SOL_UDP && type == UDP_GRO && size == sizeof datagram->segment) {
        memcpy(&datagram->segment, value, size);
    } else if (level == IPPROTO_IP && type == IP_PKTINFO && size == sizeof(struct in_pktinfo)) {
        datagram->local = (struct in6_addr){.s6_addr = {[IPV4_AT - 2] = 0xff, 0xff}};
        memcpy(datagram->local.s6_addr + IPV4_AT, value + offsetof(struct in_pktinfo, ipi_spec_dst),
               sizeof(struct in_addr));
    } else if (level == IPPROTO_IPV6 && type == IPV6_PKTINFO &&
               size == sizeof(struct in6_pktinfo)) {
        struct in6_pktinfo info;
        memcpy(&info, value, size);
        if (!IN6_IS_ADDR_MULTICAST(&info.ipi6_addr) && !IN6_IS_ADDR_V4MAPPED(&info.ipi6_addr))
            datagram->local = info.ipi6_addr;
    }
}

/* Gives 1, or a negative errno. */
static int receive_one_simulated(int fd, void *from, struct iovec room, sley__datagram *out)
{
    struct msghdr message = {.msg_name = from, .msg_iov = &room, .msg_iovlen = 1};
    *out = (sley__datagram){.from = from, .data = room.iov_base};
    ssize_t size = sley__sim_recv_datagram(fd, &message, &out->local);
    out->from_length = message.msg_namelen;
    out->size = (size_t)size;
    return size < 0 ? (int)size : 1;
}

/* An error is left for a call of its own. */
static int receive_simulated(int fd, sley__recv_scratch *scratch,
                             sley__datagram out[SLEY__UDP_BATCH])
{
    int count = 0;
    do {
        int status =
            receive_one_simulated(fd, &scratch->senders[count], scratch->parts[count], &out[count]);
        if (status < 0)
            return status;
    } while (++count < SLEY__UDP_BATCH && sley__sim_events(fd, POLLIN) & POLLIN);
    return count;
}

int sley__udp_receive(int fd, sley__recv_scratch *scratch, sley__datagram out[SLEY__UDP_BATCH])
{
    if (sley__simulated())
        return receive_simulated(fd, scratch, out);
    int count = recvmmsg(fd, scratch->messages, SLEY__UDP_BATCH, MSG_DONTWAIT, NULL);
    sley__tls.counters.calls++;
    if (count < 0)
        return -errno;
    for (int i = 0; i < count; i++) {
        struct msghdr *message = &scratch->messages[i].msg_hdr;
        out[i] = (sley__datagram){.from = &scratch->senders[i],
                                  .from_length = message->msg_namelen,
                                  .data = scratch->slots[i],
                                  .size = scratch->messages[i].msg_len};
        sley__tls.counters.received += out[i].size;
        for (struct cmsghdr *c = CMSG_FIRSTHDR(message); c; c = CMSG_NXTHDR(message, c))
            read_control(c, &out[i]);
        message->msg_namelen = sizeof scratch->senders[i];
        message->msg_controllen = CONTROL_ROOM;
    }
    return count;
}

int sley__unix_receive(int fd, sley__recv_scratch *scratch, sley__datagram *out)
{
    struct sockaddr_un *from = &scratch->unix_sender;
    if (sley__simulated())
        return receive_one_simulated(fd, from,
                                     (struct iovec){scratch->slots, sizeof scratch->slots}, out);
    socklen_t length = sizeof *from;
    ssize_t size = recvfrom(fd, scratch->slots, sizeof scratch->slots, MSG_DONTWAIT | MSG_TRUNC,
                            (struct sockaddr *)from, &length);
    sley__tls.counters.calls++;
    if (sley__count_received(size) < 0 || (size_t)size > sizeof scratch->slots)
        return size < 0 ? -errno : -EMSGSIZE;
    from->sun_family = AF_UNIX; /* For a sender with no name, the kernel stores nothing. */
    if (length < sizeof from->sun_family || length > sizeof *from)
        length = length > sizeof *from ? sizeof *from : sizeof from->sun_family;
    *out = (sley__datagram){
        .from = from, .from_length = length, .data = scratch->slots, .size = (size_t)size};
    return 1;
}
