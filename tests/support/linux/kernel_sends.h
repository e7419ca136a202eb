/* Stands in for Linux's calls that send datagrams. */
#ifndef SLEY_TESTS_LINUX_KERNEL_SENDS_H
#define SLEY_TESTS_LINUX_KERNEL_SENDS_H

#include "support/staged_sends.h"

#include <sys/syscall.h>

#ifdef __GLIBC__
typedef int send_flags;
typedef __CONST_SOCKADDR_ARG destination;
#define ADDRESS_IN(to) ((to).__sockaddr__)
#else
typedef unsigned send_flags;
typedef const struct sockaddr *destination;
#define ADDRESS_IN(to) (to)
#endif

int sendmmsg(int fd, struct mmsghdr *vmessages, unsigned int vlen, send_flags flags)
{
    if ((vlen = kernel_admits(vlen)) == 0) {
        errno = EAGAIN;
        return -1;
    }
    int sent = (int)syscall(SYS_sendmmsg, fd, vmessages, vlen, flags);
    kernel.calls++;
    kernel.parcels += sent > 0 ? (size_t)sent : 0;
    return sent;
}

ssize_t sendto(int fd, const void *buf, size_t n, int flags, destination addr, socklen_t addr_len)
{
    struct mmsghdr message = {.msg_hdr = {.msg_name = (void *)ADDRESS_IN(addr),
                                          .msg_namelen = addr_len,
                                          .msg_iov = &(struct iovec){(void *)buf, n},
                                          .msg_iovlen = 1}};
    return sendmmsg(fd, &message, 1, (send_flags)flags) < 0 ? -1 : (ssize_t)message.msg_len;
}

#endif
