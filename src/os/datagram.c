/* Sends and receives UDP datagrams in batches. */
#include "os/datagram.h"

#include "base/compiler.h"
#include "os/socket.h"

#include <assert.h>
#include <errno.h>
#include <netinet/udp.h>
#include <string.h>
#include <sys/mman.h>

enum {
    SOCKET_BUFFER = 4 << 20, /* A limit, not an allocation. net.core.[rw]mem_max caps it. */
    SLOT_SIZE = 65536 + 192, /* The odd cache lines keep slots out of each other's cache sets. */
};

struct sley__landing {
    size_t holders;
    struct mmsghdr messages[SLEY__UDP_BATCH];
    struct iovec parts[SLEY__UDP_BATCH];
    sley__ip_addr senders[SLEY__UDP_BATCH];
    _Alignas(64) char slots[SLEY__UDP_BATCH][SLOT_SIZE];
};

static SLEY__THREAD_LOCAL sley__landing *thread_landing;

static int get_option(int fd, int level, int option)
{
    int value;
    socklen_t length = sizeof value;
    return getsockopt(fd, level, option, &value, &length) < 0 ? -errno : value;
}

/* The kernel doubles what it is asked for, and reports the doubled size. */
static void grow_buffer(int fd, int option)
{
    if (get_option(fd, SOL_SOCKET, option) < 2 * SOCKET_BUFFER)
        (void)sley__socket_set(fd, SOL_SOCKET, option, SOCKET_BUFFER);
}

void sley__udp_grow_buffers(int fd)
{
    grow_buffer(fd, SO_RCVBUF);
    grow_buffer(fd, SO_SNDBUF);
}

bool sley__udp_can_segment(int fd) { return get_option(fd, SOL_UDP, UDP_SEGMENT) >= 0; }

typedef struct segment_control {
    _Alignas(struct cmsghdr) char bytes[CMSG_SPACE(sizeof(uint16_t))];
} segment_control;

static void ask_to_segment(struct msghdr *message, segment_control *control, uint16_t segment)
{
    struct cmsghdr header = {
        .cmsg_len = CMSG_LEN(sizeof segment), .cmsg_level = SOL_UDP, .cmsg_type = UDP_SEGMENT};
    *control = (segment_control){0};
    memcpy(control->bytes, &header, sizeof header);
    memcpy(control->bytes + CMSG_LEN(0), &segment, sizeof segment);
    message->msg_control = control;
    message->msg_controllen = sizeof *control;
}

int sley__udp_send(int fd, const sley__parcel parcels[], size_t count)
{
    struct mmsghdr messages[SLEY__UDP_BATCH];
    struct iovec parts[SLEY__UDP_BATCH];
    segment_control controls[SLEY__UDP_BATCH];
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
            ask_to_segment(&messages[i].msg_hdr, &controls[i], parcel->segment);
    }
    int sent = sendmmsg(fd, messages, (unsigned)count, MSG_DONTWAIT | MSG_NOSIGNAL);
    return sent < 0 ? -errno : sent;
}

static sley__landing *map_landing(void)
{
    sley__landing *landing = mmap(NULL, sizeof *landing, PROT_READ | PROT_WRITE,
                                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (landing == MAP_FAILED)
        return NULL;
    (void)madvise(landing, sizeof *landing, MADV_NOHUGEPAGE);
    for (size_t i = 0; i < SLEY__UDP_BATCH; i++) {
        landing->parts[i] = (struct iovec){landing->slots[i], SLOT_SIZE};
        landing->messages[i].msg_hdr = (struct msghdr){
            .msg_name = &landing->senders[i],
            .msg_namelen = sizeof landing->senders[i],
            .msg_iov = &landing->parts[i],
            .msg_iovlen = 1,
        };
    }
    return landing;
}

sley__landing *sley__landing_hold(void)
{
    if (!thread_landing)
        thread_landing = map_landing();
    if (thread_landing)
        thread_landing->holders++;
    return thread_landing;
}

void sley__landing_release(sley__landing *landing)
{
    assert(landing == thread_landing);
    if (--landing->holders > 0)
        return;
    (void)munmap(landing, sizeof *landing);
    thread_landing = NULL;
}

int sley__udp_receive(int fd, sley__landing *landing, sley__datagram out[SLEY__UDP_BATCH])
{
    int count = recvmmsg(fd, landing->messages, SLEY__UDP_BATCH, MSG_DONTWAIT, NULL);
    if (count < 0)
        return -errno;
    for (int i = 0; i < count; i++) {
        struct mmsghdr *message = &landing->messages[i];
        out[i] = (sley__datagram){&landing->senders[i], landing->slots[i], message->msg_len};
        message->msg_hdr.msg_namelen = sizeof landing->senders[i];
    }
    return count;
}
