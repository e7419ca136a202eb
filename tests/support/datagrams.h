/* UDP sockets on loopback: sley's, and plain ones to talk to them. */
#ifndef SLEY_TESTS_DATAGRAMS_H
#define SLEY_TESTS_DATAGRAMS_H

#include "harness.h"

/* A sley socket, and a plain one that is connected to it. */
struct udp_pair {
    sley_udp *u;
    sley_addr addr;
    int peer;
    sley_addr peer_addr;
};

/* `local` is the address of both, such as "[::1]:0". */
void udp_pair_open(struct udp_pair *pair, const char *local);
void udp_pair_close(struct udp_pair *pair);

/* A fixture: the test's state is an open pair on 127.0.0.1. */
int udp_pair_set_up(void **state);
int udp_pair_tear_down(void **state);
#define udp_pair_test(fn) cmocka_unit_test_setup_teardown(fn, udp_pair_set_up, udp_pair_tear_down)

/* A blocking socket bound to `local`, whose receives give up after SLACK. */
int plain_udp_open(const char *local, sley_addr *bound);
void plain_udp_connect(int fd, const sley_addr *to);
void plain_udp_send(int fd, const void *data, size_t size);

/* The next datagram is exactly this text; there is none. */
void assert_datagram(int fd, const char *text);
void assert_no_datagram(int fd);

#endif
