/* Windows' calls on sockets. Each socket is in non-blocking mode, and in no completion port. */
#include "platform/windows/io/socket.h"

#include "platform/io/parts.h"
#include "platform/windows/io/descriptor.h"
#include "platform/windows/io/handle_kind.h"
#include "platform/windows/io/table.h"
#include "platform/windows/io/tcp_table.h"

#include <limits.h>
#include <mstcpip.h>
#include <mswsock.h>

enum {
    /* A send that finds any room takes all that it is given, into the kernel's own memory. */
    MOST_IN_A_SEND = 256 * 1024,
    ROOM_OF_A_WRITABLE_SOCKET = 16 * 1024, /* On Linux: a third of its buffer, or a whole packet. */
    MOST_PARTS = 64,
    PLAIN_BACKLOG = 200, /* A longer one has to be asked for with a negative number. */
    IPV4_AT = 12,        /* In ::ffff:A.B.C.D. */
};

#ifndef SIO_UDP_NETRESET
#define SIO_UDP_NETRESET _WSAIOW(IOC_VENDOR, 15)
#endif

static bool under_wine;

bool sley__is_under_wine(void) { return under_wine; }

static BOOL CALLBACK start_winsock(INIT_ONCE *once, void *parameter, void **context)
{
    (void)once, (void)parameter, (void)context;
    under_wine = GetProcAddress(GetModuleHandleW(L"ntdll"), "wine_get_version");
    return WSAStartup(MAKEWORD(2, 2), &(WSADATA){0}) == 0;
}

void sley__winsock_start(void)
{
    static INIT_ONCE once;
    (void)InitOnceExecuteOnce(&once, start_winsock, NULL, NULL);
}

/* ---- Options ---- */

int sley__getsockopt(int fd, int level, int option)
{
    int value = 0, size = sizeof value;
    int status =
        sley__winsock_call(getsockopt(sley__socket_of(fd), level, option, (char *)&value, &size));
    return status < 0 ? status : value;
}

int sley__setsockopt(int fd, int level, int option, int value)
{
    return sley__winsock_call(
        setsockopt(sley__socket_of(fd), level, option, (const char *)&value, sizeof value));
}

int sley__socket_control(int fd, DWORD code, const void *value, DWORD size)
{
    return sley__winsock_call(
        WSAIoctl(sley__socket_of(fd), code, (void *)value, size, NULL, 0, &(DWORD){0}, NULL, NULL));
}

static int type_of(int fd)
{
    sley__winsock_start();
    return sley__getsockopt(fd, SOL_SOCKET, SO_TYPE);
}

bool sley__is_socket(int fd)
{
    return GetFileType(sley__handle_of(fd)) == FILE_TYPE_PIPE &&
           !sley__has_one_direction(sley__handle_of(fd)) && type_of(fd) >= 0;
}

static int local_addr(int fd, sley_addr *out)
{
    out->length = sizeof out->storage;
    return sley__winsock_call(
        getsockname(sley__socket_of(fd), (struct sockaddr *)&out->storage, &out->length));
}

static int peer_addr(int fd, sley_addr *out)
{
    out->length = sizeof out->storage;
    return sley__winsock_call(
        getpeername(sley__socket_of(fd), (struct sockaddr *)&out->storage, &out->length));
}

/* By default, an ICMP error from any peer fails a receive of a UDP socket. Only a connected one can
 * tell whom the error concerns. Not every provider knows these codes. */
static void report_icmp_errors(int fd, BOOL on)
{
    (void)sley__socket_control(fd, SIO_UDP_CONNRESET, &on, sizeof on);
    (void)sley__socket_control(fd, SIO_UDP_NETRESET, &(BOOL){FALSE}, sizeof(BOOL));
}

int sley__socket_prepare(int fd)
{
    sley_addr peer;
    if (type_of(fd) == SOCK_DGRAM)
        report_icmp_errors(fd, peer_addr(fd, &peer) == 0);
    return sley__winsock_call(ioctlsocket(sley__socket_of(fd), (long)FIONBIO, &(u_long){1}));
}

/* ---- Opening ---- */

static int tune(int fd)
{
    int status = sley__setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    return status < 0 ? status : sley__setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
}

static int refuse_ipv4(int fd) { return sley__setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, 1); }

static int lacks_unix(void) { return sley__lacks("a Unix socket"); }

static int open_socket(int family, int type)
{
    if (family == AF_UNIX)
        return lacks_unix();
    sley__winsock_start();
    int fd = sley__own_handle((HANDLE)WSASocketW(family, type, 0, NULL, 0,
                                                 WSA_FLAG_OVERLAPPED | WSA_FLAG_NO_HANDLE_INHERIT));
    if (fd < 0)
        return fd;
    int status = sley__socket_prepare(fd);
    if (status == 0 && family == AF_INET6)
        status = sley__setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    if (status == 0 && type == SOCK_STREAM)
        status = tune(fd);
    if (status == 0)
        return fd;
    sley__fd_close(fd);
    return status;
}

static int protocol_of(int fd, WSAPROTOCOL_INFOW *out)
{
    return sley__winsock_call(getsockopt(sley__socket_of(fd), SOL_SOCKET, SO_PROTOCOL_INFOW,
                                         (char *)out, &(int){sizeof *out}));
}

static int kind_of(int fd)
{
    if (!sley__is_foreign_socket(fd))
        return sley__host_descriptors.is_open(fd) ? -ENOTSOCK : -EBADF;
    WSAPROTOCOL_INFOW info;
    int status = protocol_of(fd, &info);
    if (status < 0)
        return status;
    if (info.iAddressFamily == AF_UNIX)
        return lacks_unix();
    if (info.iSocketType != SOCK_STREAM)
        return info.iProtocol == IPPROTO_UDP ? SLEY__SOCKET_DATAGRAM : SLEY__SOCKET_OTHER;
    int listens = sley__getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN);
    if (listens < 0)
        return listens;
    return listens ? SLEY__SOCKET_LISTENER : SLEY__SOCKET_STREAM;
}

/* ---- Addresses and connections ---- */

/* With SO_REUSEADDR a TCP socket would take the port from one that is listening. Windows binds to a
 * port whose connections are still closing without that. */
static int bind_socket(int fd, const sley_addr *addr, sley__bind_purpose purpose, bool reuse_port)
{
    if (reuse_port && purpose != SLEY__BIND_PLAINLY)
        return sley__lacks("reuse_port for TCP");
    int status = reuse_port ? sley__setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, 1) : 0;
    if (status < 0)
        return status;
    return sley__winsock_call(
        bind(sley__socket_of(fd), (const struct sockaddr *)&addr->storage, addr->length));
}

static int listen_on(int fd, int backlog)
{
    if (backlog > PLAIN_BACKLOG && backlog != SOMAXCONN)
        backlog = backlog < UINT16_MAX ? -backlog : -UINT16_MAX;
    return sley__winsock_call(listen(sley__socket_of(fd), backlog));
}

/* The new socket has the listener's options and mode, but children may inherit it. */
static int accept_next(int fd, sley_addr *peer)
{
    int accepted;
    do {
        peer->length = sizeof peer->storage;
        peer->storage.ss_family = AF_UNSPEC;
        accepted = sley__own_handle(
            (HANDLE)accept(sley__socket_of(fd), (struct sockaddr *)&peer->storage, &peer->length));
        /* Wine accepts a connection that has been reset, but has no address for it. */
        int family = peer->storage.ss_family;
        if (accepted >= 0 && family != AF_INET && family != AF_INET6) {
            sley__fd_close(accepted);
            accepted = -ECONNRESET;
        }
    } while (accepted == -ECONNRESET);
    if (accepted >= 0)
        (void)SetHandleInformation(sley__handle_of(accepted), HANDLE_FLAG_INHERIT, 0);
    return accepted;
}

/* NULL for an address of IPv6 proper. */
static uint8_t *ipv4_bytes_of(sley__ip_addr *ip)
{
    if (ip->any.sa_family == AF_INET)
        return (uint8_t *)&ip->ipv4.sin_addr;
    return IN6_IS_ADDR_V4MAPPED(&ip->ipv6.sin6_addr) ? ip->ipv6.sin6_addr.s6_addr + IPV4_AT : NULL;
}

sley__ip_addr sley__reachable_peer(const void *addr)
{
    sley__ip_addr ip = {.any = *(const struct sockaddr *)addr};
    memcpy(&ip, addr, (size_t)sley__ip_addr_length(&ip));
    uint8_t *ipv4 = ipv4_bytes_of(&ip);
    if (ipv4 && memcmp(ipv4, &(uint32_t){INADDR_ANY}, sizeof(uint32_t)) == 0)
        memcpy(ipv4, &(uint32_t){htonl(INADDR_LOOPBACK)}, sizeof(uint32_t));
    else if (!ipv4 && IN6_IS_ADDR_UNSPECIFIED(&ip.ipv6.sin6_addr))
        ip.ipv6.sin6_addr = in6addr_loopback;
    return ip;
}

int sley__socket_family(int fd)
{
    WSAPROTOCOL_INFOW info;
    int status = protocol_of(fd, &info);
    return status < 0 ? status : info.iAddressFamily;
}

void sley__map_to_ipv6(sley__ip_addr *ip)
{
    struct sockaddr_in ipv4 = ip->ipv4;
    ip->ipv6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = ipv4.sin_port};
    memset(ip->ipv6.sin6_addr.s6_addr + IPV4_AT - 2, 0xff, 2);
    memcpy(ip->ipv6.sin6_addr.s6_addr + IPV4_AT, &ipv4.sin_addr, sizeof ipv4.sin_addr);
}

/* Windows answers a refusal by trying again for 2 s, which on loopback gains nothing. Versions of
 * Windows 10 before 1709 read the special count below as 254 tries. */
static void refuse_quickly(int fd, sley__ip_addr *peer)
{
    enum { DEFAULT_RTT = 0xffff, NO_RETRIES = 0xfe, BUILD_1709 = 16299 };
    NTSYSAPI LONG NTAPI RtlGetVersion(OSVERSIONINFOW * version);
    const uint8_t *ipv4 = ipv4_bytes_of(peer);
    if (ipv4 ? ipv4[0] != INADDR_LOOPBACK >> 24 : !IN6_IS_ADDR_LOOPBACK(&peer->ipv6.sin6_addr))
        return;
    OSVERSIONINFOW version = {.dwOSVersionInfoSize = sizeof version};
    (void)RtlGetVersion(&version);
    TCP_INITIAL_RTO_PARAMETERS limits = {DEFAULT_RTT,
                                         version.dwBuildNumber >= BUILD_1709 ? NO_RETRIES : 1};
    (void)sley__socket_control(fd, SIO_TCP_INITIAL_RTO, &limits, sizeof limits);
}

static int connect_to(int fd, const sley_addr *peer)
{
    sley__ip_addr ip = sley__reachable_peer(&peer->storage);
    bool is_udp = type_of(fd) == SOCK_DGRAM;
    /* After an attempt has failed, connect() would begin another. */
    int failure = is_udp ? 0 : sley__getsockopt(fd, SOL_SOCKET, SO_ERROR);
    if (failure != 0)
        return failure < 0 ? failure : sley__errno_of((DWORD)failure);
    if (!is_udp)
        refuse_quickly(fd, &ip);
    if (ip.any.sa_family == AF_INET && sley__socket_family(fd) == AF_INET6)
        sley__map_to_ipv6(&ip);
    int status =
        sley__winsock_call(connect(sley__socket_of(fd), &ip.any, sley__ip_addr_length(&ip)));
    if (status == 0 && is_udp)
        report_icmp_errors(fd, TRUE);
    if (status == -EAGAIN || status == -EALREADY)
        return -EINPROGRESS;
    return status == -EISCONN ? 0 : status;
}

/* ---- Bytes ---- */

static ssize_t recv_bytes(int fd, void *buffer, size_t capacity)
{
    int most = capacity < INT_MAX ? (int)capacity : INT_MAX;
    return sley__count_received(sley__winsock_call(recv(sley__socket_of(fd), buffer, most, 0)));
}

/* Sends up to `room` bytes of those that follow the first `skipped`. */
static ssize_t send_range(int fd, const struct iovec parts[], size_t count, size_t skipped,
                          size_t room)
{
    WSABUF buffers[MOST_PARTS];
    DWORD used = 0, sent = 0;
    for (size_t i = 0; i < count && used < MOST_PARTS && room > 0; i++) {
        size_t start = skipped < parts[i].iov_len ? skipped : parts[i].iov_len;
        size_t size = parts[i].iov_len - start < room ? parts[i].iov_len - start : room;
        if (size != 0)
            buffers[used++] = (WSABUF){(ULONG)size, (char *)parts[i].iov_base + start};
        skipped -= start;
        room -= size;
    }
    if (used == 0)
        return 0;
    int status =
        sley__winsock_call(WSASend(sley__socket_of(fd), buffers, used, &sent, 0, NULL, NULL));
    return status < 0 ? status : sley__count_sent(sent);
}

/* Wine reports a send as whole when Linux has taken a part, and keeps the rest. It drops that rest
 * if the peer ends its own output meanwhile. So each send there is one that Linux has room for. */
static ssize_t send_under_wine(int fd, const struct iovec parts[], size_t count)
{
    size_t size = sley__parts_size(parts, count), sent = 0;
    while (sent < size && sent < MOST_IN_A_SEND) {
        ssize_t piece = sley__socket_events(fd, POLLOUT)
                            ? send_range(fd, parts, count, sent, ROOM_OF_A_WRITABLE_SOCKET)
                            : -EAGAIN;
        if (piece <= 0)
            return sent != 0 ? (ssize_t)sent : piece;
        sent += (size_t)piece;
    }
    return (ssize_t)sent;
}

static ssize_t send_parts(int fd, const struct iovec parts[], size_t count)
{
    return under_wine ? send_under_wine(fd, parts, count)
                      : send_range(fd, parts, count, 0, MOST_IN_A_SEND);
}

static ssize_t send_bytes(int fd, const void *data, size_t size)
{
    return send_parts(fd, &(struct iovec){(void *)data, size}, 1);
}

/* A listener cannot be stopped, so it gives -ENOTCONN. */
static int shut_down(int fd, int how)
{
    sley__tcp_table_forget(fd);
    return sley__winsock_call(shutdown(sley__socket_of(fd), how));
}

static void reset(int fd)
{
    struct linger abortive = {.l_onoff = 1, .l_linger = 0};
    (void)setsockopt(sley__socket_of(fd), SOL_SOCKET, SO_LINGER, (const char *)&abortive,
                     sizeof abortive);
}

/* WSAPoll() calls urgent data POLLRDBAND, and the end of the peer's output POLLHUP. */
int sley__socket_events(int fd, int events)
{
    WSAPOLLFD query = {.fd = sley__socket_of(fd),
                       .events = (short)((events & (POLLIN | POLLRDHUP) ? POLLRDNORM : 0) |
                                         (events & POLLPRI ? POLLRDBAND : 0) | (events & POLLOUT))};
    if (sley__winsock_call(WSAPoll(&query, 1, 0)) < 0)
        return POLLNVAL;
    int found = query.revents & (POLLOUT | POLLNVAL);
    found |= (query.revents & POLLRDNORM ? POLLIN : 0) | (query.revents & POLLRDBAND ? POLLPRI : 0);
    if (query.revents & (POLLHUP | POLLERR))
        found |= POLLIN | POLLRDHUP;
    if (query.revents & POLLERR)
        found |= POLLOUT | POLLERR | POLLHUP;
    return found & (events | POLLERR | POLLHUP | POLLNVAL);
}

/* No Unix socket is ever opened or adopted, so the calls on those are left out. */
const sley__sockets sley__windows_sockets = {
    .open = open_socket,
    .open_pair = sley__windows_open_pair,
    .kind = kind_of,
    .tune = tune,
    .refuse_ipv4 = refuse_ipv4,
    .bind = bind_socket,
    .listen = listen_on,
    .accept = accept_next,
    .connect = connect_to,
    .local_addr = local_addr,
    .peer_addr = peer_addr,
    .recv = recv_bytes,
    .send = send_bytes,
    .sendv = send_parts,
    .shutdown = shut_down,
    .reset = reset,
    .resets_at_close = true,
    .undelivered = sley__windows_undelivered,
    .is_last_holder = sley__is_last_handle,
};

void sley__socket_file_remove(sley__socket_file *file) { *file = (sley__socket_file){0}; }
