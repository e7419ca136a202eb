/* Loopback peers made of plain system calls, to watch sley's sockets from outside. */
#include "net.h"

#include "harness/parts.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

bool has_ipv6(void)
{
    struct sockaddr_in6 loopback = {.sin6_family = AF_INET6, .sin6_addr = in6addr_loopback};
    int fd = socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return false;
    bool bound = bind(fd, (struct sockaddr *)&loopback, sizeof loopback) == 0;
    close(fd);
    return bound;
}

static void set_option(int fd, int level, int name, int value)
{
    check_equal(setsockopt(fd, level, name, &value, sizeof value), 0);
}

static int socket_for(sley_addr *addr, const char *address)
{
    needs_raw_sockets();
    check_equal(sley_addr_parse(addr, address), 0);
    int fd = socket(addr->storage.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    return fd;
}

void raw_local_addr(int fd, sley_addr *out)
{
    *out = (sley_addr){.length = sizeof out->storage};
    check_equal(getsockname(fd, (struct sockaddr *)&out->storage, &out->length), 0);
}

struct port closed_port(const char *local)
{
    sley_addr addr;
    struct port port = {.fd = socket_for(&addr, local)};
    check_equal(bind(port.fd, (struct sockaddr *)&addr.storage, addr.length), 0);
    raw_local_addr(port.fd, &addr);
    sley_addr_format(&addr, port.address);
    return port;
}

struct port listening_port(const char *local)
{
    struct port port = closed_port(local);
    check_equal(listen(port.fd, SOMAXCONN), 0);
    return port;
}

struct port silent_port(int *filler)
{
    struct port port = listening_port(LOOPBACK4);
    *filler = raw_connect(port.address);
    raw_wait(port.fd, POLLIN);
    check_equal(listen(port.fd, 0), 0);
    return port;
}

/* Blocking calls are repeated throughout, because a signal can interrupt them. */

int raw_connect(const char *address)
{
    sley_addr addr;
    int fd = socket_for(&addr, address);
    check_equal(uninterrupted(connect(fd, (struct sockaddr *)&addr.storage, addr.length)), 0);
    return fd;
}

int raw_accept(int listener)
{
    int fd = (int)uninterrupted(accept4(listener, NULL, NULL, SOCK_CLOEXEC));
    check(fd >= 0);
    return fd;
}

static bool poll_one(int fd, int events, int timeout_ms)
{
    struct pollfd entry = {.fd = fd, .events = (short)events};
    return uninterrupted(poll(&entry, 1, timeout_ms)) == 1;
}

bool raw_ready(int fd, int events) { return poll_one(fd, events, 0); }

enum { PATIENCE_MS = 10000 };

void raw_wait(int fd, int events) { check(poll_one(fd, events, PATIENCE_MS)); }

void raw_send(int fd, const char *text)
{
    check_equal(uninterrupted(send(fd, text, strlen(text), MSG_NOSIGNAL)), strlen(text));
}

size_t raw_send_pattern(int fd, size_t offset, size_t size)
{
    size_t sent = 0;
    while (sent < size) {
        size_t piece = size - sent < MIB(1) ? size - sent : MIB(1);
        ssize_t n = uninterrupted(send(fd, pattern_at(offset + sent), piece, MSG_NOSIGNAL));
        if (n < 0)
            break;
        sent += (size_t)n;
    }
    return sent;
}

ssize_t raw_recv(int fd, void *buf, size_t cap)
{
    if (!poll_one(fd, POLLIN, PATIENCE_MS))
        return -ETIMEDOUT;
    ssize_t n = recv(fd, buf, cap, MSG_DONTWAIT);
    return n < 0 ? -errno : n;
}

ssize_t raw_end(int fd)
{
    char byte;
    return raw_recv(fd, &byte, 1);
}

bool raw_receives(int fd, const char *text)
{
    for (char byte = 0; *text; text++)
        if (!check_equal(raw_recv(fd, &byte, 1), 1) || !check_equal(byte, *text))
            return false;
    return true;
}

void raw_reset(int fd)
{
    struct linger at_once = {.l_onoff = 1};
    check_equal(setsockopt(fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once), 0);
    close(fd);
}

void limit_kernel_buffers(int fd)
{
    if (sley_sim_seed()) /* It holds that much anyway. */
        return;
    /* The kernel doubles these. */
    set_option(fd, SOL_SOCKET, SO_SNDBUF, (int)KIB(128));
    set_option(fd, SOL_SOCKET, SO_RCVBUF, (int)KIB(128));
}

static void *drain_to_end(void *arg)
{
    struct drain *drain = arg;
    char buf[KIB(64)];
    while ((drain->end = raw_recv(drain->fd, buf, sizeof buf)) > 0) {
        drain->intact = drain->intact && pattern_matches(buf, (size_t)drain->end, drain->size);
        drain->size += (size_t)drain->end;
    }
    return NULL;
}

void drain_start(struct drain *drain, int fd)
{
    *drain = (struct drain){.fd = fd, .intact = true};
    drain->thread = thread_start(drain_to_end, drain);
}

void assert_drained(struct drain *drain, size_t size, ssize_t end)
{
    thread_join(drain->thread);
    assert_int_equal(drain->size, size);
    assert_int_equal(drain->end, end);
    assert_true(drain->intact);
}

struct server server_open(const char *local, const sley_socket_options *options)
{
    struct server server = {0};
    sley_addr addr;
    if (check_equal(sley_listen(&server.listener, local, options), 0) &&
        check_equal(sley_listener_addr(server.listener, &addr), 0))
        sley_addr_format(&addr, server.address);
    return server;
}

void server_close(struct server *server)
{
    sley_listener_close(server->listener);
    server->listener = NULL;
}

void close_stream(sley_stream **stream)
{
    sley_stream_close(*stream);
    *stream = NULL;
}

struct connection connection_open(void)
{
    struct server server = server_open(LOOPBACK4, NULL);
    struct connection c = {.peer = raw_connect(server.address)};
    check_equal(sley_await(sley_accept(server.listener, &c.stream)), 0);
    server_close(&server);
    limit_kernel_buffers(c.peer);
    limit_kernel_buffers(sley_stream_fd(c.stream));
    return c;
}

void connection_reset_peer(struct connection *c)
{
    if (c->peer >= 0)
        raw_reset(c->peer);
    c->peer = -1;
}

void connection_close(struct connection *c)
{
    connection_reset_peer(c);
    close_stream(&c->stream);
}

int server_set_up(void **state)
{
    static struct server server;
    server = server_open(LOOPBACK4, NULL);
    *state = &server;
    return server.listener ? 0 : -1;
}

int server_tear_down(void **state)
{
    descriptors_restore();
    server_close(*state);
    return 0;
}

int connection_set_up(void **state)
{
    static struct connection connection;
    connection = connection_open();
    *state = &connection;
    return connection.stream ? 0 : -1;
}

int connection_tear_down(void **state)
{
    descriptors_restore();
    connection_close(*state);
    return 0;
}

static struct rlimit usual_limit;

void descriptors_use_up(void)
{
    if (simulated_kernel) {
        simulated_kernel->use_up_descriptors(true);
        return;
    }
    check_equal(getrlimit(RLIMIT_NOFILE, &usual_limit), 0);
    int lowest_free = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
    close(lowest_free);
    struct rlimit limit = {(rlim_t)lowest_free, usual_limit.rlim_max};
    check_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
}

void descriptors_restore(void)
{
    if (simulated_kernel)
        simulated_kernel->use_up_descriptors(false);
    if (usual_limit.rlim_cur > 0)
        check_equal(setrlimit(RLIMIT_NOFILE, &usual_limit), 0);
    usual_limit.rlim_cur = 0;
}
