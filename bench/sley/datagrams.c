/* Shapes on datagrams. Both ends are on the one thread. */
#include "shapes.h"

static char *message;
static sley_demux *replies;

static sley_op *answer(actor *a)
{
    return a->turn % 2 ? sley_udp_send(a->in, a->buffer, (size_t)a->last, a->out)
                       : sley_udp_recv(a->in, a->buffer, (size_t)given.size, a->out);
}

/* Gives a client's socket, connected to a new `server`. */
static sley_udp *new_client(actor *server)
{
    sley_udp *near, *far;
    sley_addr *addr = zeroed(1, sizeof *addr);
    CHECK(sley_udp_open(&near, "127.0.0.1:0", NULL) == 0);
    CHECK(sley_udp_open(&far, "127.0.0.1:0", NULL) == 0);
    CHECK(sley_udp_addr(far, addr) == 0 && sley_udp_connect(near, addr) == 0);
    *server = (actor){answer, .in = far, .out = addr, .buffer = new_message()};
    return near;
}

static sley_op *ask(actor *a)
{
    if (a->turn % 2)
        return sley_udp_recv(a->in, a->buffer, (size_t)given.size, NULL);
    if (a->turn)
        count_message(a->buffer, a->last);
    return sley_udp_send(a->in, message, (size_t)given.size, a->out);
}

static void udp(void)
{
    message = new_message();
    for (long i = 0; i < given.count; i++) {
        actor server;
        launch((actor){ask, .in = new_client(&server), .buffer = new_message()});
        launch(server);
    }
}

static void unix_datagrams(void)
{
    sley_udp *near, *far;
    message = new_message();
    CHECK(sley_udp_pair(&near, &far) == 0);
    launch((actor){ask, .in = near, .buffer = new_message()});
    launch((actor){answer, .in = far, .buffer = new_message()});
}

/* The request goes to a group on loopback, and its one member answers the sender. */
static void multicast(void)
{
    sley_udp *near, *member;
    sley_addr *group = zeroed(1, sizeof *group);
    message = new_message();
    CHECK(sley_udp_open(&near, "127.0.0.1:0", NULL) == 0);
    CHECK(sley_udp_set_multicast(near, &(sley_multicast_options){.device = "lo"}) == 0);
    CHECK(sley_udp_open(&member, "239.255.0.1:0", NULL) == 0 && sley_udp_addr(member, group) == 0);
    CHECK(sley_udp_join(member, "239.255.0.1", "lo") == 0);
    launch((actor){ask, .in = near, .out = group, .buffer = new_message()});
    launch((actor){answer, .in = member, .out = zeroed(1, sizeof *group), .buffer = new_message()});
}

static bool first_byte(const void *data, size_t size, uint64_t *seq, void *unused)
{
    (void)size, (void)unused;
    *seq = *(const uint8_t *)data;
    return true;
}

static sley_op *call(actor *a)
{
    if (a->turn % 2)
        return sley_recv_by_seq(replies, (uint64_t)a->number, a->buffer, (size_t)given.size);
    if (a->turn)
        count_message(a->buffer, a->last);
    ((char *)a->out)[0] = (char)a->number;
    return sley_udp_send(a->in, a->out, (size_t)given.size, NULL);
}

static void udp_calls(void)
{
    actor server;
    sley_udp *client = new_client(&server);
    CHECK(sley_demux_udp(&replies, client, &(sley_demux_options){.seq_of = first_byte}) == 0);
    for (long i = 0; i < given.count; i++)
        launch((actor){call, .number = i, client, new_message(), new_message()});
    launch(server);
}

/* The receive starts first, so that the back end has to report the datagram. */
static void first_socket(void)
{
    for (;; count_ops(1)) {
        sley_udp *s;
        sley_addr self;
        char byte = 0;
        CHECK(sley_udp_open(&s, "127.0.0.1:0", NULL) == 0 && sley_udp_addr(s, &self) == 0);
        sley_op *receive = sley_udp_recv(s, &byte, 1, NULL);
        CHECK(sley_await(sley_all_ok(receive, sley_udp_send(s, "x", 1, &self))) >= 0);
        CHECK(byte == 'x');
    }
}

const shape datagram_shapes[] = {
    {"udp", .once = udp},
    {"unix-datagram", .once = unix_datagrams},
    {"multicast", .once = multicast},
    {"udp-calls", .once = udp_calls},
    {"first-socket", .first = first_socket},
    {0},
};
