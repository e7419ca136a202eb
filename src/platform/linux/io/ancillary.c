/* What a Unix socket carries beside its bytes. */
#include "platform/io/ancillary.h"

#include "platform/io/counters.h"
#include "platform/io/descriptor.h"
#include "platform/linux/libc.h"
#include "platform/sim/sim.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

/* With room to spare for the messages that a user's socket options add. */
typedef union control {
    char bytes[CMSG_SPACE(SLEY_MAX_FDS * sizeof(int)) + 512];
    struct cmsghdr header;
} control;

ssize_t sley__unix_send_fds(int fd, struct iovec bytes, const int fds[], size_t count)
{
    if (sley__simulated())
        return sley__sim_refuse("passing descriptors");
    size_t size = count * sizeof *fds;
    control c = {{0}};
    c.header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(c.bytes + CMSG_LEN(0), fds, size);
    struct msghdr message = {
        .msg_iov = &bytes, .msg_iovlen = 1, .msg_control = &c, .msg_controllen = CMSG_SPACE(size)};
#ifdef __GLIBC__
    ssize_t sent = sendmsg(fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
#else /* musl copies the descriptors into a buffer that is too small for as many as Linux takes. \
       */
    ssize_t sent = syscall(SYS_sendmsg, (long)fd, &message, (long)(MSG_DONTWAIT | MSG_NOSIGNAL));
#endif
    return sley__count_sent(sley__count_call(sent));
}

ssize_t sley__unix_recv(int fd, struct iovec room, sley__rights *rights, bool peek)
{
    if (sley__simulated()) {
        rights->count = 0;
        rights->truncated = false;
        return sley__sim_refuse("passing descriptors");
    }
    control c;
    struct msghdr message = {
        .msg_iov = &room, .msg_iovlen = 1, .msg_control = &c, .msg_controllen = sizeof c};
    ssize_t size = recvmsg(fd, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC | (peek ? MSG_PEEK : 0));
    size = sley__count_call(size);
    rights->count = 0;
    rights->truncated = size > 0 && message.msg_flags & MSG_CTRUNC;
    if (size < 0)
        return size;
    for (struct cmsghdr *h = CMSG_FIRSTHDR(&message); h; h = CMSG_NXTHDR(&message, h)) {
        if (h->cmsg_level == SOL_SOCKET && h->cmsg_type == SCM_RIGHTS) {
            rights->count = (h->cmsg_len - CMSG_LEN(0)) / sizeof(int);
            memcpy(rights->fds, CMSG_DATA(h), rights->count * sizeof(int));
        }
    }
    for (size_t i = 0; i < rights->count; i++)
        (void)sley__fd_own(rights->fds[i]);
    return peek ? size : sley__count_received(size);
}

ssize_t sley__unix_recv_bytes(int fd, struct iovec room, bool *dropped)
{
    if (sley__simulated()) {
        *dropped = false;
        return sley__sim_recv(fd, room.iov_base, room.iov_len);
    }
    struct msghdr message = {.msg_iov = &room, .msg_iovlen = 1};
    ssize_t size = recvmsg(fd, &message, MSG_DONTWAIT);
    *dropped = size > 0 && message.msg_flags & MSG_CTRUNC;
    return sley__count_received(sley__count_call(size));
}

int sley__unix_credentials(int fd, sley_credentials *out)
{
    if (sley__simulated())
        return sley__sim_refuse("a peer's credentials");
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
        return -errno;
    *out = (sley_credentials){peer.pid, peer.uid, peer.gid};
    return 0;
}
