/* What the DNS client asks of the system. No other file of it asks which system that is. */
#include "platform.h"

#ifndef _WIN32

#include "../../fork.h"

#include <arpa/inet.h>

static void initialise(void) { ares_library_init(ARES_LIB_INIT_ALL); }

void sley__dns_start_ares(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, initialise);
}

int sley__dns_socket_open(int family, int type, int protocol)
{
    return sley__open_private_socket(family, type | SOCK_NONBLOCK, protocol);
}

int sley__dns_socket_close(int fd) { return close(fd); }

ssize_t sley__dns_socket_send(int fd, const struct iovec *parts, int count)
{
    struct msghdr message = {.msg_iov = (struct iovec *)parts, .msg_iovlen = (size_t)count};
    return sendmsg(fd, &message, MSG_NOSIGNAL);
}

ssize_t sley__dns_socket_receive(int fd, void *buffer, size_t capacity, struct sockaddr *from,
                                 ares_socklen_t *from_size)
{
    return recvfrom(fd, buffer, capacity, 0, from, from_size);
}

bool sley__dns_would_block(void) { return errno == EAGAIN; }
void sley__dns_pretend_to_block(void) { errno = EAGAIN; }

int sley__dns_shortage(void)
{
    return errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS ? -errno : 0;
}

#else

/* c-ares leaves it to its caller to start Winsock. */
static BOOL CALLBACK initialise(INIT_ONCE *once, void *parameter, void **context)
{
    (void)once, (void)parameter, (void)context;
    return WSAStartup(MAKEWORD(2, 2), &(WSADATA){0}) == 0 &&
           ares_library_init(ARES_LIB_INIT_ALL) == ARES_SUCCESS;
}

void sley__dns_start_ares(void)
{
    static INIT_ONCE once = INIT_ONCE_STATIC_INIT;
    (void)InitOnceExecuteOnce(&once, initialise, NULL, NULL);
}

int sley__dns_socket_open(int family, int type, int protocol)
{
    SOCKET made = WSASocketW(family, type, protocol, NULL, 0,
                             WSA_FLAG_OVERLAPPED | WSA_FLAG_NO_HANDLE_INHERIT);
    if (made == INVALID_SOCKET)
        return -1;
    if (ioctlsocket(made, (long)FIONBIO, &(u_long){1}) == 0)
        return (int)made;
    int error = WSAGetLastError();
    closesocket(made);
    WSASetLastError(error);
    return -1;
}

int sley__dns_socket_close(int fd) { return closesocket((SOCKET)fd); }

/* c-ares gives a datagram as one part. */
ssize_t sley__dns_socket_send(int fd, const struct iovec *parts, int count)
{
    (void)count;
    return send((SOCKET)fd, parts->iov_base, (int)parts->iov_len, 0);
}

ssize_t sley__dns_socket_receive(int fd, void *buffer, size_t capacity, struct sockaddr *from,
                                 ares_socklen_t *from_size)
{
    return recvfrom((SOCKET)fd, buffer, (int)capacity, 0, from, from_size);
}

bool sley__dns_would_block(void) { return WSAGetLastError() == WSAEWOULDBLOCK; }
void sley__dns_pretend_to_block(void) { WSASetLastError(WSAEWOULDBLOCK); }

int sley__dns_shortage(void)
{
    int error = WSAGetLastError();
    return error == WSAEMFILE ? -EMFILE : error == WSAENOBUFS ? -ENOBUFS : 0;
}

#endif

/* ---- Both systems have these calls, but in different headers ---- */

int sley__dns_parse_literal(const char *text, struct in6_addr *address)
{
    if (inet_pton(AF_INET, text, address) == 1)
        return AF_INET;
    return inet_pton(AF_INET6, text, address) == 1 ? AF_INET6 : AF_UNSPEC;
}

void sley__dns_format_literal(int family, const void *address, char text[INET6_ADDRSTRLEN])
{
    (void)inet_ntop(family, address, text, INET6_ADDRSTRLEN);
}
