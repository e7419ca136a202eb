/* Leads a test's own system calls to the simulated kernel, so that raw peers work there too.
 *
 * The linker's --wrap sends each call here: see CMakeLists.txt. Sockets block, as the tests expect.
 * The real loopback delivers a packet within the call that sends it, so these calls let the time
 * pass that a simulated packet needs. */
#include "support/harness.h"
#include "support/harness/parts.h"

#include "platform/sim/world.h"

#include <poll.h>
#include <signal.h>
#include <string.h>

#define ROUND_TRIP SLEY_US(60)
#define LONGEST_PAUSE SLEY_MS(1)
#define PATIENCE SLEY_S(10)

/* Declares real_NAME, and begins the definition of the call's stand-in. */
#define STAND_IN(type, name, ...)                               \
    type real_##name(__VA_ARGS__) __asm__("__real_" #name);     \
    type stand_in_##name(__VA_ARGS__) __asm__("__wrap_" #name); \
    type stand_in_##name(__VA_ARGS__)

static ssize_t with_errno(ssize_t result)
{
    if (result >= 0)
        return result;
    errno = (int)-result;
    return -1;
}

static int once_delivered(ssize_t result)
{
    sley__sim_pass(ROUND_TRIP);
    return (int)with_errno(result);
}

/* The simulation's other threads run meanwhile. Gives the events, or 0 after `limit`. */
static int wait_for(int fd, int events, sley_ns limit)
{
    sley_ns end = sley__sim_now() + limit, pause = ROUND_TRIP;
    int found;
    while (!(found = sley__sim_events(fd, events)) && sley__sim_now() < end) {
        sley__sim_sleep(pause);
        pause = pause < LONGEST_PAUSE ? 2 * pause : pause;
    }
    return found;
}

static bool may_try_again(int fd, int events, int flags)
{
    return !(flags & MSG_DONTWAIT) && wait_for(fd, events, PATIENCE);
}

static sley_addr addr_of(const void *address, socklen_t length)
{
    sley_addr addr = {.length = length};
    memcpy(&addr.storage, address, length);
    return addr;
}

static void store_addr(void *out, socklen_t *room, const void *address, socklen_t length)
{
    if (out) {
        memcpy(out, address, length < *room ? length : *room);
        *room = length;
    }
}

/* ---- A socket's life ---- */

STAND_IN(int, socket, int family, int type, int protocol)
{
    if (!sley__sim)
        return real_socket(family, type, protocol);
    return (int)with_errno(sley__sim_open(family, type & ~SOCK_CLOEXEC));
}

STAND_IN(int, close, int fd)
{
    if (!sley__sim_owns(fd))
        return real_close(fd);
    int status = sley__sim_socket_at(fd) ? 0 : -EBADF;
    sley__sim_close(fd);
    return once_delivered(status);
}

STAND_IN(int, shutdown, int fd, int how)
{
    return sley__sim_owns(fd) ? once_delivered(sley__sim_shutdown(fd, how))
                              : real_shutdown(fd, how);
}

/* Tests set SO_LINGER only to close with a reset. No other option has any effect. */
STAND_IN(int, setsockopt, int fd, int level, int name, const void *value, socklen_t size)
{
    if (!sley__sim_owns(fd))
        return real_setsockopt(fd, level, name, value, size);
    if (level == SOL_SOCKET && name == SO_LINGER)
        sley__sim_abort(fd);
    return 0;
}

STAND_IN(int, bind, int fd, const struct sockaddr *address, socklen_t length)
{
    if (!sley__sim_owns(fd))
        return real_bind(fd, address, length);
    sley_addr addr = addr_of(address, length);
    return (int)with_errno(sley__sim_bind(fd, &addr, SLEY__BIND_PLAINLY, false));
}

STAND_IN(int, listen, int fd, int backlog)
{
    return sley__sim_owns(fd) ? (int)with_errno(sley__sim_listen(fd, backlog))
                              : real_listen(fd, backlog);
}

STAND_IN(int, connect, int fd, const struct sockaddr *address, socklen_t length)
{
    if (!sley__sim_owns(fd))
        return real_connect(fd, address, length);
    sley_addr addr = addr_of(address, length);
    int status = sley__sim_sockets.connect(fd, &addr);
    if (status == -EINPROGRESS && may_try_again(fd, POLLOUT, 0))
        status = sley__sim_sockets.connect(fd, &addr);
    return (int)with_errno(status);
}

STAND_IN(int, accept4, int fd, struct sockaddr *address, socklen_t *length, int flags)
{
    if (!sley__sim_owns(fd))
        return real_accept4(fd, address, length, flags);
    sley_addr peer = {0};
    (void)wait_for(fd, POLLIN, PATIENCE);
    int accepted = sley__sim_accept(fd, &peer);
    store_addr(address, length, &peer.storage, peer.length);
    return (int)with_errno(accepted);
}

STAND_IN(int, accept, int fd, struct sockaddr *address, socklen_t *length)
{
    return stand_in_accept4(fd, address, length, 0);
}

static int ask_for_addr(int (*ask)(int, sley_addr *), int fd, void *address, socklen_t *length)
{
    sley_addr addr = {0};
    int status = ask(fd, &addr);
    store_addr(address, length, &addr.storage, addr.length);
    return (int)with_errno(status);
}

STAND_IN(int, getsockname, int fd, struct sockaddr *address, socklen_t *length)
{
    return sley__sim_owns(fd) ? ask_for_addr(sley__sim_sockets.local_addr, fd, address, length)
                              : real_getsockname(fd, address, length);
}

STAND_IN(int, getpeername, int fd, struct sockaddr *address, socklen_t *length)
{
    return sley__sim_owns(fd) ? ask_for_addr(sley__sim_sockets.peer_addr, fd, address, length)
                              : real_getpeername(fd, address, length);
}

/* ---- Transfers ---- */

STAND_IN(int, poll, struct pollfd entries[], nfds_t count, int timeout_ms)
{
    if (count != 1 || !sley__sim_owns(entries->fd))
        return real_poll(entries, count, timeout_ms);
    sley__sim_pass(ROUND_TRIP);
    sley_ns limit = timeout_ms < 0 ? PATIENCE : SLEY_MS(timeout_ms);
    entries->revents = (short)wait_for(entries->fd, entries->events, limit);
    return entries->revents != 0;
}

static ssize_t send_bytes(int fd, const char *data, size_t size, int flags)
{
    size_t sent = 0;
    ssize_t result;
    do {
        result = sley__sim_sockets.send(fd, data + sent, size - sent);
        sent += result > 0 ? (size_t)result : 0;
    } while (sent < size &&
             (result > 0 || (result == -EAGAIN && may_try_again(fd, POLLOUT, flags))));
    return sent ? (ssize_t)sent : result;
}

static ssize_t send_datagram(const sley__sim_socket *s, struct iovec bytes, const sley_addr *to)
{
    if (s->family == AF_UNIX)
        return sley__sim_datagrams.send_unix(s->fd, to, &bytes, 1);
    sley__ip_addr ip;
    memcpy(&ip, &to->storage, sizeof ip);
    sley__transmit transmit = {
        .to = to->length ? &ip : NULL, .data = bytes.iov_base, .size = (uint16_t)bytes.iov_len};
    int status = sley__sim_datagrams.send(s->fd, &transmit, 1);
    return status < 0 ? status : (ssize_t)bytes.iov_len;
}

STAND_IN(ssize_t, sendto, int fd, const void *data, size_t size, int flags,
         const struct sockaddr *address, socklen_t length)
{
    const sley__sim_socket *s = sley__sim_socket_at(fd);
    if (!s)
        return real_sendto(fd, data, size, flags, address, length);
    if (s->type == SOCK_STREAM)
        return once_delivered(send_bytes(fd, data, size, flags));
    sley_addr to = address ? addr_of(address, length) : (sley_addr){0};
    return once_delivered(send_datagram(s, (struct iovec){(void *)data, size}, &to));
}

STAND_IN(ssize_t, send, int fd, const void *data, size_t size, int flags)
{
    return stand_in_sendto(fd, data, size, flags, NULL, 0);
}

/* The seed cuts sley's reads short, but not those of the peer that watches it. */
static ssize_t receive_bytes(int fd, struct iovec room)
{
    sley__sim_rule whole = {.faults.whole_reads = true};
    sley__list_push_front(&sley__sim->rules, &whole.link);
    ssize_t result = sley__sim_recv(fd, room.iov_base, room.iov_len);
    sley__list_remove(&sley__sim->rules, &whole.link);
    return result;
}

static ssize_t receive_datagram(int fd, struct iovec room, void *address, socklen_t *length)
{
    sley__recv_scratch *scratch = sley__sim_datagrams.create_scratch();
    sley__datagram datagram;
    /* This call takes a single datagram, from a UDP socket too. */
    ssize_t result = sley__sim_datagrams.receive_unix(fd, scratch, &datagram);
    if (result > 0) {
        result = (ssize_t)(datagram.size < room.iov_len ? datagram.size : room.iov_len);
        if (result > 0)
            memcpy(room.iov_base, datagram.data, (size_t)result);
        store_addr(address, length, datagram.from, datagram.from_length);
    }
    sley__sim_datagrams.destroy_scratch(scratch);
    return result;
}

STAND_IN(ssize_t, recvfrom, int fd, void *buffer, size_t capacity, int flags,
         struct sockaddr *address, socklen_t *length)
{
    const sley__sim_socket *s = sley__sim_socket_at(fd);
    if (!s)
        return real_recvfrom(fd, buffer, capacity, flags, address, length);
    struct iovec room = {buffer, capacity};
    if (!sley__sim_events(fd, POLLIN))
        sley__sim_pass(ROUND_TRIP);
    (void)may_try_again(fd, POLLIN, flags);
    return with_errno(s->type == SOCK_STREAM ? receive_bytes(fd, room)
                                             : receive_datagram(fd, room, address, length));
}

STAND_IN(ssize_t, recv, int fd, void *buffer, size_t capacity, int flags)
{
    return stand_in_recvfrom(fd, buffer, capacity, flags, NULL, NULL);
}

/* What _FORTIFY_SOURCE makes of a recv() whose size is not constant. */
// NOLINTNEXTLINE(bugprone-reserved-identifier)
STAND_IN(ssize_t, __recv_chk, int fd, void *buffer, size_t capacity, size_t size, int flags)
{
    return check(capacity <= size) ? stand_in_recv(fd, buffer, capacity, flags) : -1;
}

/* ---- Signals ---- */

/* A signal that sley does not catch goes to the test's own handler. */
STAND_IN(int, raise, int signo)
{
    return sley__sim && sley__sim_deliver_signal(signo) ? 0 : real_raise(signo);
}

/* ---- Descriptors ---- */

static size_t count_descriptors(void) { return sley__sim->open_count; }

static void use_up_descriptors(bool used_up)
{
    size_t lowest_free = 0;
    while (sley__sim_socket_at(sley__sim->first_fd + (int)lowest_free))
        lowest_free++;
    sley__sim->most_sockets = used_up ? lowest_free : SIZE_MAX;
}

__attribute__((constructor)) static void tell_the_harness(void)
{
    static const struct simulated_kernel calls = {count_descriptors, use_up_descriptors};
    simulated_kernel = sley__sim ? &calls : NULL;
}
