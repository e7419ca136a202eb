/* Loopback peers made of plain system calls, to watch sley's sockets from outside.
 * Only what is named assert_* needs the test's own stack. */
#ifndef SLEY_TESTS_NET_H
#define SLEY_TESTS_NET_H

#include "harness.h"
#include "pattern.h"

#define LOOPBACK4 "127.0.0.1:0"
#define LOOPBACK6 "[::1]:0"

bool has_ipv6(void);

/* ---- Raw sockets. The calls that wait block the thread, and so its loop. ---- */

struct port {
    int fd;
    char address[SLEY_ADDR_TEXT];
};

/* Bound but not listening: it refuses connections, and no other program can take it. */
struct port closed_port(const char *local);
struct port listening_port(const char *local);
/* Its backlog is full, so a connect waits. Close *filler with it. */
struct port silent_port(int *filler);

int raw_connect(const char *address);
int raw_accept(int listener);
bool raw_ready(int fd, int events);
void raw_wait(int fd, int events);
void raw_send(int fd, const char *text);
/* Sends the pattern from `offset` on. Gives how much went out before an error, if any. */
size_t raw_send_pattern(int fd, size_t offset, size_t size);
/* Gives a byte count, 0 at the end, or a negative errno. */
ssize_t raw_recv(int fd, void *buf, size_t cap);
/* Gives what ends the input: 0 or a negative errno. A byte count means that it has not ended. */
ssize_t raw_end(int fd);
bool raw_receives(int fd, const char *text);
/* Closes with a reset, which also leaves no port in TIME_WAIT. */
void raw_reset(int fd);
void raw_local_addr(int fd, sley_addr *out);
/* Keeps what the kernel holds for a socket near 256 KiB each way. */
void limit_kernel_buffers(int fd);

/* Reads a socket to its end, on a thread of its own, and compares it with the pattern. */
struct drain {
    pthread_t thread;
    int fd;
    size_t size;
    bool intact;
    ssize_t end; /* 0 or a negative errno. */
};
void drain_start(struct drain *drain, int fd);
/* Waits for the thread without running the loop. */
void assert_drained(struct drain *drain, size_t size, ssize_t end);

/* ---- One side is sley's ---- */

struct server {
    sley_listener *listener;
    char address[SLEY_ADDR_TEXT];
};
struct server server_open(const char *local, const sley_socket_options *options);
/* These two may be called again. */
void server_close(struct server *server);
void close_stream(sley_stream **stream);

struct connection {
    sley_stream *stream; /* Unbound at first. */
    int peer;
};
struct connection connection_open(void);
void connection_reset_peer(struct connection *c);
void connection_close(struct connection *c);

/* Fixtures: *state is a struct server or a struct connection. */
#define server_test(fn) cmocka_unit_test_setup_teardown(fn, server_set_up, server_tear_down)
#define connection_test(fn) \
    cmocka_unit_test_setup_teardown(fn, connection_set_up, connection_tear_down)
int server_set_up(void **state);
int server_tear_down(void **state);
int connection_set_up(void **state);
int connection_tear_down(void **state);

/* ---- Running out of descriptors. Both fixtures bring them back. ---- */

/* Lowers this process's limit so that a new descriptor needs an old one to be closed first. */
void descriptors_use_up(void);
void descriptors_restore(void);

#endif
