/* UDP sockets on loopback: sley's, and plain ones to talk to them. */
#include "datagrams.h"

#include <string.h>
#include <sys/time.h>
#include <unistd.h>

int plain_udp_open(const char *local, sley_addr *bound)
{
    needs_raw_sockets();
    struct timeval patience = {.tv_sec = SLACK / SLEY_S(1)};
    check_equal(sley_addr_parse(bound, local), 0);
    int fd = socket(bound->storage.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    check_equal(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience), 0);
    check_equal(setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){4 << 20}, sizeof(int)), 0);
    check_equal(bind(fd, (struct sockaddr *)&bound->storage, bound->length), 0);
    check_equal(getsockname(fd, (struct sockaddr *)&bound->storage, &bound->length), 0);
    return fd;
}

void plain_udp_connect(int fd, const sley_addr *to)
{
    check_equal(connect(fd, (const struct sockaddr *)&to->storage, to->length), 0);
}

void plain_udp_send(int fd, const void *data, size_t size)
{
    check_equal(send(fd, data, size, 0), size);
}

void assert_datagram(int fd, const char *text)
{
    char got[256] = "";
    assert_int_equal(recv(fd, got, sizeof got - 1, 0), strlen(text));
    assert_string_equal(got, text);
}

void assert_no_datagram(int fd) { assert_int_equal(recv(fd, NULL, 0, MSG_DONTWAIT), -1); }

void udp_pair_open(struct udp_pair *pair, const char *local)
{
    assert_int_equal(sley_udp_open(&pair->u, local, NULL), 0);
    assert_int_equal(sley_udp_addr(pair->u, &pair->addr), 0);
    pair->peer = plain_udp_open(local, &pair->peer_addr);
    plain_udp_connect(pair->peer, &pair->addr);
}

void udp_pair_close(struct udp_pair *pair)
{
    sley_udp_close(pair->u);
    close(pair->peer);
}

int udp_pair_set_up(void **state)
{
    static struct udp_pair pair;
    udp_pair_open(&pair, "127.0.0.1:0");
    *state = &pair;
    return 0;
}

int udp_pair_tear_down(void **state)
{
    udp_pair_close(*state);
    return 0;
}
