/* Which addresses datagrams reach and leave from: wildcards, groups and broadcasts.
 * Whatever is not plain loopback happens in a network namespace with nothing but `lo`. */
#include "support/datagrams.h"
#include "support/names.h"
#include "support/net.h"

#include <arpa/inet.h>
#include <linux/ipv6.h>
#include <net/if.h>
#include <net/route.h>
#include <netinet/ip_icmp.h>
#include <netinet/udp.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

static sley_udp *open_at(const char *local)
{
    sley_udp *u;
    check_equal(sley_udp_open(&u, local, &(sley_socket_options){.reuse_port = true}), 0);
    return u;
}

/* `host`, at the port of `u`. */
static sley_addr at_port_of(const sley_udp *u, const char *host)
{
    sley_addr addr;
    char own[SLEY_ADDR_TEXT], text[2 * SLEY_ADDR_TEXT];
    check_equal(sley_udp_addr(u, &addr), 0);
    (void)snprintf(text, sizeof text, "%s%s", host, strrchr(sley_addr_format(&addr, own), ':'));
    check_equal(sley_addr_parse(&addr, text), 0);
    return addr;
}

static sley_op *say(sley_udp *u, const char *text, sley_addr to)
{
    return sley_udp_send(u, text, strlen(text), &to);
}

static sley_addr hears(sley_udp *u, const char *text)
{
    char buf[64] = "";
    sley_addr from = {0};
    check_equal(sley_await(sley_timeout(SLACK, sley_udp_recv(u, buf, sizeof buf - 1, &from))),
                strlen(text));
    check(strcmp(buf, text) == 0);
    return from;
}

static void tell(sley_udp *u, const char *text, sley_addr to)
{
    check_equal(sley_await(sley_sequence(say(u, text, to), sley_udp_flush(u))), 0);
}

static void hears_from(sley_udp *u, const char *text, sley_addr expected)
{
    sley_addr from = hears(u, text);
    check(sley_addr_equal(&from, &expected));
}

/* The replies are queued together and are of one size, so they would share a send if they could. */
static void check_replies_leave_from(const char *local, const char *client_local, const char *first,
                                     const char *second)
{
    sley_udp *server = open_at(local), *client = open_at(client_local);
    sley_addr asked[2] = {at_port_of(server, first), at_port_of(server, second)}, from[2];
    for (size_t i = 0; i < 2; i++) {
        tell(client, "ask", asked[i]);
        from[i] = hears(server, "ask");
    }
    check_equal(sley_await(sley_all_ok(say(server, "1", from[0]), say(server, "2", from[0]),
                                       say(server, "3", from[1]), say(server, "4", from[0]))),
                0);
    hears_from(client, "1", asked[0]);
    hears_from(client, "2", asked[0]);
    hears_from(client, "3", asked[1]);
    hears_from(client, "4", asked[0]);
    check_equal(
        inet_pton(AF_INET6, strchr(first, '[') ? "fd00::99" : "::ffff:192.0.2.1", &from[0].local),
        1);
    tell(server, "an address that is gone", from[0]);
    hears(client, "an address that is gone");
    sley_udp_close(server);
    sley_udp_close(client);
}

static void add_address(const char *host)
{
    int fd = socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct in6_ifreq request = {.ifr6_prefixlen = 128, .ifr6_ifindex = (int)if_nametoindex("lo")};
    check_equal(inet_pton(AF_INET6, host, &request.ifr6_addr), 1);
    check_equal(ioctl(fd, SIOCSIFADDR, &request), 0);
    struct sockaddr_in6 added = {.sin6_family = AF_INET6,
                                 .sin6_addr = request.ifr6_addr,
                                 .sin6_scope_id = if_nametoindex("lo")};
    run_until(bind(fd, (struct sockaddr *)&added, sizeof added) == 0);
    close(fd);
    block_for(SLEY_MS(20)); /* Its route follows it. */
}

static void reply_everywhere(void)
{
    check_replies_leave_from("0.0.0.0:0", LOOPBACK4, "127.0.0.2", "127.0.0.3");
    check_replies_leave_from(":0", LOOPBACK4, "127.0.0.2", "127.0.0.3");
    if (!has_ipv6())
        return;
    add_address("fd00::2");
    add_address("fe80::2");
    check_replies_leave_from(":0", LOOPBACK6, "[fd00::2]", "[::1]");
    /* The client's address has no scope, so only the request tells which interface is meant. */
    check_replies_leave_from(":0", "[fd00::2]:0", "[fe80::2%lo]", "[fd00::2]");
}

static void reply_leaves_from_the_address_that_was_asked(void **state)
{
    (void)state;
    assert_in_private_names(reply_everywhere, "");
}

/* Plays a router that cannot pass on a datagram from `client` to `server`. */
static void report_too_big(const sley_udp *client, const sley_udp *server)
{
    sley_addr from = at_port_of(client, "127.0.0.1"), to = at_port_of(server, "127.0.0.1");
    struct sockaddr_in source, target;
    memcpy(&source, &from.storage, sizeof source);
    memcpy(&target, &to.storage, sizeof target);
    struct {
        struct icmphdr icmp;
        struct iphdr ip;
        struct udphdr udp;
    } report = {
        {.type = ICMP_DEST_UNREACH, .code = ICMP_FRAG_NEEDED, .un.frag.mtu = htons(1280)},
        {.version = 4,
         .ihl = 5,
         .tot_len = htons(1428),
         .protocol = IPPROTO_UDP,
         .saddr = source.sin_addr.s_addr,
         .daddr = target.sin_addr.s_addr},
        {.source = source.sin_port, .dest = target.sin_port},
    };
    uint16_t words[sizeof report / 2];
    memcpy(words, &report, sizeof report);
    uint32_t sum = 0;
    for (size_t i = 0; i < COUNT_OF(words); i++)
        sum += words[i];
    report.icmp.checksum = (uint16_t)(UINT16_MAX - sum % UINT16_MAX);
    int fd = socket(AF_INET, SOCK_RAW | SOCK_CLOEXEC, IPPROTO_ICMP);
    check_equal(sendto(fd, &report, sizeof report, 0, (struct sockaddr *)&source, sizeof source),
                sizeof report);
    close(fd);
    raw_wait(sley_udp_fd(client), POLLERR);
}

static void meet_a_narrow_route(void)
{
    sley_udp *server = open_at(LOOPBACK4), *client;
    sley_addr to = at_port_of(server, "127.0.0.1");
    check_equal(sley_udp_open_to(&client, &to), 0);
    report_too_big(client, server);
    tell(server, "next", at_port_of(client, "127.0.0.1"));
    hears(client, "next");
    check_equal(sley_await(sley_udp_flush(client)), -EMSGSIZE);

    report_too_big(client, server);
    check_equal(sley_await(say(client, "still sent", to)), 10);
    hears(server, "still sent");
    tell(server, "reply", at_port_of(client, "127.0.0.1"));
    hears(client, "reply");
    check_equal(sley_await(sley_udp_flush(client)), -EMSGSIZE);
    sley_udp_close(server);
    sley_udp_close(client);
}

static void too_big_from_a_router_fails_a_flush_and_no_receive(void **state)
{
    (void)state;
    assert_in_private_names(meet_a_narrow_route, "");
}

/* A direct datagram marks the point by which one for a group would have arrived. */
static void misses_the_rest(sley_udp *sender, sley_udp *u)
{
    tell(sender, "mark", at_port_of(u, "127.0.0.1"));
    hears(u, "mark");
}

static void check_group(const char *group, const char *other, const char *host,
                        const char *other_host)
{
    sley_udp *first = open_at(":5000"), *second = open_at(":5000"), *sender = open_at(":0");
    check_equal(
        sley_udp_set_multicast(sender, &(sley_multicast_options){.interface = "lo", .hops = 3}), 0);
    check_equal(sley_udp_join(first, group, "lo"), 0);
    check_equal(sley_udp_join(first, host, "lo"), -EADDRINUSE);
    check_equal(sley_udp_join(second, group, "lo"), 0);
    check_equal(sley_udp_join(second, other, "lo"), 0);
    tell(sender, "other", at_port_of(first, other_host));
    tell(sender, "both", at_port_of(first, host));
    hears(first, "both");
    hears(second, "other");
    hears(second, "both");
    check_equal(sley_udp_leave(second, group, "lo"), 0);
    check_equal(sley_udp_leave(second, group, "lo"), -EADDRNOTAVAIL);
    tell(sender, "first", at_port_of(first, host));
    tell(sender, "other", at_port_of(first, other_host));
    hears(first, "first");
    hears(second, "other");
    sley_udp_close(first);
    sley_udp_close(second);
    sley_udp_close(sender);
}

static void use_ipv4_groups(void)
{
    check_group(" 239.1.2.3\n", "239.1.2.4:5000", "239.1.2.3", "239.1.2.4");
}

/* The loopback interface is born with no route to IPv6 groups. */
static void use_ipv6_groups(void)
{
    int fd = socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct in6_rtmsg route = {.rtmsg_dst.s6_addr = {0xff},
                              .rtmsg_dst_len = 8,
                              .rtmsg_type = 2 /* Local. */,
                              .rtmsg_flags = RTF_UP | RTF_LOCAL,
                              .rtmsg_ifindex = (int)if_nametoindex("lo")};
    check_equal(ioctl(fd, SIOCADDRT, &route), 0);
    close(fd);
    check_group("ff05::123", "[ff05::124]", "[ff05::123]", "[ff05::124]");
}

static void members_of_an_ipv4_group_hear_it(void **state)
{
    (void)state;
    skip_if_emulated("lacks the socket options for multicast");
    assert_in_private_names(use_ipv4_groups, "");
}

static void members_of_an_ipv6_group_hear_it(void **state)
{
    (void)state;
    skip_if_emulated("lacks the socket options for multicast");
    if (!has_ipv6())
        skip_because("there is no IPv6");
    assert_in_private_names(use_ipv6_groups, "");
}

static void broadcast(void)
{
    sley_udp *server = open_at(":0"), *client = open_at(LOOPBACK4);
    sley_addr everyone = at_port_of(server, "127.255.255.255");
    check_equal(sley_await(sley_sequence(say(client, "no", everyone), sley_udp_flush(client))),
                -EACCES);
    misses_the_rest(client, server);
    check_equal(sley_udp_allow_broadcast(client, true), 0);
    tell(client, "who", everyone);
    tell(server, "me", hears(server, "who"));
    hears_from(client, "me", at_port_of(server, "127.0.0.1"));
    sley_udp_close(server);
    sley_udp_close(client);
}

static void broadcast_needs_leave_and_can_be_answered(void **state)
{
    (void)state;
    assert_in_private_names(broadcast, "");
}

static void datagrams_that_arrive_joined_are_received_apart(void **state)
{
    struct udp_pair *pair = *state;
    for (int round = 0; round < 200; round++) {
        size_t segment = 1 + random_below(1000), total = 1 + random_below(64 * segment);
        assert_int_equal(
            setsockopt(pair->peer, SOL_UDP, UDP_SEGMENT, &(int){(int)segment}, sizeof(int)), 0);
        plain_udp_send(pair->peer, pattern_at(0), total);
        plain_udp_send(pair->peer, "", 0);
        char buf[1000];
        for (size_t at = 0, size = 1; size != 0; at += size) {
            sley_addr from;
            size = total - at < segment ? total - at : segment;
            assert_int_equal(sley_await(sley_udp_recv(pair->u, buf, sizeof buf, &from)), size);
            assert_true(pattern_matches(buf, size, at) && sley_addr_equal(&from, &pair->peer_addr));
        }
    }
}

RUN_TESTS(cmocka_unit_test(reply_leaves_from_the_address_that_was_asked),
          cmocka_unit_test(too_big_from_a_router_fails_a_flush_and_no_receive),
          cmocka_unit_test(members_of_an_ipv4_group_hear_it),
          cmocka_unit_test(members_of_an_ipv6_group_hear_it),
          cmocka_unit_test(broadcast_needs_leave_and_can_be_answered),
          udp_pair_test(datagrams_that_arrive_joined_are_received_apart))
