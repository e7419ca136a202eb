/* What a Unix socket carries beside its bytes on Linux: descriptors and credentials. */
#include "platform/io/counters.h"
#include "platform/linux/io/socket.h"
#include "platform/linux/libc.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

/* With room to spare for the messages that a user's socket options add. */
typedef union control {
    char bytes[CMSG_SPACE(SLEY_MAX_FDS * sizeof(int)) + 512];
    struct cmsghdr header;
} control;

ssize_t sley__linux_send_fds(int fd, struct iovec bytes, const int fds[], size_t count)
{
    size_t size = count * sizeof *fds;
    control c = {{0}};
    c.header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(c.bytes + CMSG_LEN(0), fds, size);
    struct msghdr message = {
        .msg_iov = &bytes, .msg_iovlen = 1, .msg_control = &c, .msg_controllen = CMSG_SPACE(size)};
#ifdef __GLIBC__
    ssize_t sent = sendmsg(fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
#else
    /* musl's sendmsg() copies the descriptors into a buffer that holds fewer than Linux takes. */
    ssize_t sent = syscall(SYS_sendmsg, (long)fd, &message, (long)(MSG_DONTWAIT | MSG_NOSIGNAL));
#endif
    return sley__count_sent(sley__count_call(sent));
}

ssize_t sley__linux_recv_fds(int fd, struct iovec room, sley__received_fds *out, bool peek)
{
    control c;
    struct msghdr message = {
        .msg_iov = &room, .msg_iovlen = 1, .msg_control = &c, .msg_controllen = sizeof c};
    ssize_t size = recvmsg(fd, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC | (peek ? MSG_PEEK : 0));
    size = sley__count_call(size);
    out->count = 0;
    out->truncated = size > 0 && message.msg_flags & MSG_CTRUNC;
    if (size < 0)
        return size;
    for (struct cmsghdr *h = CMSG_FIRSTHDR(&message); h; h = CMSG_NXTHDR(&message, h)) {
        if (h->cmsg_level == SOL_SOCKET && h->cmsg_type == SCM_RIGHTS) {
            out->count = (h->cmsg_len - CMSG_LEN(0)) / sizeof(int);
            memcpy(out->fds, CMSG_DATA(h), out->count * sizeof(int));
        }
    }
    for (size_t i = 0; i < out->count; i++)
        (void)sley__fd_own(out->fds[i]);
    return peek ? size : sley__count_received(size);
}

ssize_t sley__linux_recv_bytes(int fd, struct iovec room, bool *dropped)
{
    struct msghdr message = {.msg_iov = &room, .msg_iovlen = 1};
    ssize_t size = recvmsg(fd, &message, MSG_DONTWAIT);
    *dropped = size > 0 && message.msg_flags & MSG_CTRUNC;
    return sley__count_received(sley__count_call(size));
}

int sley__linux_peer_credentials(int fd, sley_credentials *out)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
        return -errno;
    *out = (sley_credentials){peer.pid, peer.uid, peer.gid};
    return 0;
}
