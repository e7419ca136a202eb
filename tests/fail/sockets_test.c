/* Faults in sockets, and in what is built on them. */
#include "sweep.h"

#include "support/framing.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void close_both(sley_stream *a, sley_stream *b)
{
    sley_stream_close(a);
    sley_stream_close(b);
}

static void tcp(void)
{
    sley_stream *client, *server;
    sley_addr near, far;
    if (connect_pair(&client, &server) && ok(sley_stream_local_addr(client, &near)) &&
        ok(sley_stream_peer_addr(server, &far)) && check(sley_addr_equal(&near, &far)) &&
        succeeds(transfer(client, server, KIB(100))) && is(sley_try_write(server, "bye", 3), 3))
        succeeds(sley_stream_unbind(server));
    close_both(client, server);
}

static ssize_t write_and_close(void *stream)
{
    sley_stream **s = stream;
    ssize_t result = sley_await(sley_write(*s, traffic_at(0), KIB(40)));
    sley_stream_close(*s);
    *s = NULL;
    return result;
}

/* Nobody can be told of a failure here, so the peer must see all of the bytes or a reset. */
static void lingering_close(void)
{
    static char got[KIB(41)];
    sley_stream *client, *server;
    if (connect_pair(&client, &server) && succeeds(sley_task(write_and_close, &server))) {
        ssize_t size = 0, result;
        while ((result = sley_await(sley_read(client, got + size, sizeof got - (size_t)size))) > 0)
            size += result;
        if (ok(result))
            check(size == KIB(40) && memcmp(got, traffic_at(0), KIB(40)) == 0);
    }
    close_both(client, server);
}

/* A large write that is cancelled halfway copies the rest, or else resets the stream. */
static void cancelled_write(void)
{
    sley_stream *a, *b;
    ssize_t written = 0;
    if (ok(sley_stream_pair(&a, &b)) &&
        check_equal(
            setsockopt(sley_stream_fd(a), SOL_SOCKET, SO_SNDBUF, &(int){16000}, sizeof(int)), 0) &&
        succeeds(sley_any_of(sley_into(&written, sley_write(a, traffic_at(0), KIB(100))),
                             sley_sequence(sley_yield(), sley_yield()))) &&
        (written == -ECANCELED || is(written, KIB(100))))
        succeeds(
            sley_all_ok(expect_traffic(b, written < 0 ? 0 : KIB(100)), sley_stream_shutdown(a)));
    close_both(a, b);
}

static ssize_t echo(sley_stream *s, void *unused)
{
    (void)unused;
    return sley_await(sley_copy(s, s));
}

static ssize_t visit(void *address)
{
    sley_stream *s = NULL;
    if (succeeds(sley_connect(&s, address, NULL)))
        succeeds(unless_starved(transfer(s, s, 50)));
    sley_stream_close(s);
    return 0;
}

static void serve_with(sley_serve_options options)
{
    sley_listener *listener;
    char address[SLEY_ADDR_TEXT];
    ssize_t served = 0, visited = 0;
    if (listen_anywhere(&listener, address) &&
        succeeds(sley_any_of(sley_into(&served, sley_serve(listener, echo, NULL, &options)),
                             sley_into(&visited, sley_task(visit, address)))) &&
        is(served, -ECANCELED))
        ok(visited);
    sley_listener_close(listener);
}

static void serving(void) { serve_with((sley_serve_options){.max_connections = 1, .grace = 1}); }

static void serving_on_a_pool(void)
{
    sley_pool *pool;
    if (!ok(sley_pool_create(&pool, 1)))
        return;
    serve_with((sley_serve_options){.executor = sley_pool_executor(pool)});
    sley_pool_destroy(pool);
}

static sley_op *echo_until_draining(sley_stream *s, void *unused)
{
    (void)unused;
    return sley_any_of(sley_copy(s, s), sley_draining());
}

static void serving_ops(void)
{
    sley_listener *listener;
    char address[SLEY_ADDR_TEXT];
    ssize_t served = 0, visited = 0;
    if (listen_anywhere(&listener, address) &&
        succeeds(sley_any_of(sley_into(&served, sley_serve_ops(listener, echo_until_draining, NULL,
                                                               &(sley_serve_options){.grace = 1})),
                             sley_into(&visited, sley_task(visit, address)))) &&
        is(served, -ECANCELED))
        ok(visited);
    sley_listener_close(listener);
}

static void peer_gone(void)
{
    sley_stream *client, *server;
    if (connect_pair(&client, &server))
        succeeds(sley_all_ok(sley_peer_gone(server), sley_stream_shutdown(client)));
    close_both(client, server);
}

static void names(void)
{
    sley_listener *listener;
    sley_stream *s = NULL;
    sley_addr found[4];
    char address[SLEY_ADDR_TEXT], name[SLEY_ADDR_TEXT];
    if (listen_anywhere(&listener, address)) {
        (void)snprintf(name, sizeof name, "localhost%s", strchr(address, ':'));
        if (succeeds(sley_resolve(name, found, COUNT_OF(found))))
            succeeds(
                sley_connect(&s, name, &(sley_socket_options){.local_address = "127.0.0.1:0"}));
    }
    sley_listener_close(listener);
    sley_stream_close(s);
}

static void name_of_an_address(void)
{
    sley_addr found;
    char name[SLEY_HOST_TEXT];
    if (gives(sley_resolve_family("localhost:80", AF_INET, &found, 1), 1) &&
        succeeds(sley_resolve_reverse(&found, name, sizeof name)))
        check(*name != '\0');
}

static void copy_between_sockets(void)
{
    sley_stream *source, *in, *out = NULL, *sink = NULL;
    if (connect_pair(&source, &in) && ok(sley_stream_pair(&out, &sink)))
        succeeds(sley_all_ok(expect_traffic(sink, KIB(120)), send_traffic(source, KIB(120)),
                             sley_sequence(sley_copy(in, out), sley_stream_shutdown(out))));
    close_both(source, in);
    close_both(out, sink);
}

static bool push_layer(sley_stream *s)
{
    struct framing *state = calloc(1, sizeof *state);
    if (ok(state ? sley_stream_push_layer(s, &framing_class, state) : -ENOMEM))
        return true;
    free(state);
    return false;
}

static void layers(void)
{
    sley_stream *a, *b;
    if (ok(sley_stream_pair(&a, &b)) && push_layer(a) && push_layer(b) && push_layer(a) &&
        push_layer(b) && succeeds(sley_all_ok(sley_handshake(a), sley_handshake(b))))
        succeeds(transfer(a, b, KIB(40)));
    close_both(a, b);
}

static void unix_streams(void)
{
    sley_listener *listener;
    sley_stream *client = NULL, *server = NULL;
    sley_credentials peer;
    char got[2];
    if (ok(sley_listen(&listener, "unix:stream", NULL)) &&
        succeeds(sley_all_ok(sley_accept(listener, &server),
                             sley_connect(&client, "unix:stream", NULL))) &&
        ok(sley_stream_peer_credentials(server, &peer)) && check_equal(peer.pid, getpid()) &&
        ok(sley_stream_expect_fds(server, 4)) &&
        gives(sley_write_fds(client, "ab", 2, (int[]){STDERR_FILENO, STDERR_FILENO}, 2), 2) &&
        gives(sley_read_exact(server, got, 2), 2))
        check_equal(close(sley_stream_take_fd(server)), 0);
    sley_listener_close(listener);
    check(access("stream", F_OK) < 0);
    close_both(client, server);
}

static void adopted_sockets(void)
{
    int stream = socket(AF_UNIX, SOCK_STREAM, 0), datagram = socket(AF_UNIX, SOCK_DGRAM, 0);
    struct sockaddr unnamed = {.sa_family = AF_UNIX};
    sley_listener *listener = NULL;
    sley_udp *u = NULL;
    int ends[2] = {-1, -1};
    sley_stream *a = NULL, *b = NULL;
    if (ok(datagram < 0 || socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0 ? -errno : 0) &&
        check(bind(stream, &unnamed, sizeof unnamed.sa_family) == 0 && listen(stream, 1) == 0) &&
        ok(sley_listener_from_fd(&listener, stream)) && ok(sley_udp_from_fd(&u, datagram)) &&
        ok(sley_stream_from_fd(&a, ends[0])) && ok(sley_stream_from_fd(&b, ends[1])))
        succeeds(transfer(a, b, 200));
    const void *handles[] = {listener, u, a, b};
    int fds[] = {stream, datagram, ends[0], ends[1]};
    for (size_t i = 0; i < COUNT_OF(fds); i++)
        if (!handles[i] && fds[i] >= 0)
            check_equal(close(fds[i]), 0);
    sley_listener_close(listener);
    sley_udp_close(u);
    close_both(a, b);
}

/* ---- Datagrams ---- */

enum { DATAGRAMS = 3, DATAGRAM_SIZE = 1000 };

struct route {
    sley_udp *from, *to;
    const sley_addr *address;
};

static ssize_t send_and_receive(void *arg)
{
    const struct route *r = arg;
    bool going = true;
    for (size_t i = 0; going && i < DATAGRAMS; i++)
        going =
            gives(sley_udp_send(r->from, traffic_at(i), DATAGRAM_SIZE, r->address), DATAGRAM_SIZE);
    going = going && succeeds(sley_udp_flush(r->from));
    for (size_t i = 0; going && i < DATAGRAMS; i++) {
        char got[DATAGRAM_SIZE];
        sley_addr sender;
        going = gives(sley_udp_recv(r->to, got, sizeof got, &sender), sizeof got) &&
                check(memcmp(got, traffic_at(i), sizeof got) == 0);
    }
    return 0;
}

static void exchange_datagrams(const char *near, const char *far)
{
    sley_addr address;
    struct route r = {.address = &address};
    if (ok(sley_udp_open(&r.from, near, NULL)) && ok(sley_udp_open(&r.to, far, NULL)) &&
        ok(sley_udp_addr(r.to, &address)))
        succeeds(sley_task(send_and_receive, &r));
    sley_udp_close(r.from);
    sley_udp_close(r.to);
}

static void udp(void) { exchange_datagrams("127.0.0.1:0", "127.0.0.1:0"); }

static void unix_datagrams(void)
{
    (void)mknod("stale", S_IFSOCK | 0600, 0);
    exchange_datagrams("unix:", "unix:stale");
}

static void reply_from_the_address_asked(void)
{
    sley_udp *server, *client = NULL;
    sley_addr asked, sender;
    char byte;
    if (ok(sley_udp_open(&server, "0.0.0.0:0", NULL)) && ok(sley_udp_addr(server, &asked)) &&
        ok(sley_udp_open(&client, "127.0.0.1:0", NULL))) {
        ((struct sockaddr_in *)&asked.storage)->sin_addr.s_addr = htonl(INADDR_LOOPBACK + 1);
        if (succeeds(sley_sequence(sley_udp_send(client, "?", 1, &asked), sley_udp_flush(client),
                                   sley_udp_recv(server, &byte, 1, &sender))) &&
            succeeds(sley_sequence(sley_udp_send(server, "!", 1, &sender), sley_udp_flush(server),
                                   sley_udp_recv(client, &byte, 1, &sender))))
            check(sley_addr_equal(&sender, &asked));
    }
    sley_udp_close(server);
    sley_udp_close(client);
}

static void udp_options(void)
{
    sley_udp *u, *first = NULL, *second = NULL;
    if (ok(sley_udp_open(&u, "0.0.0.0:0", &(sley_socket_options){.reuse_port = true})) &&
        ok(sley_udp_allow_broadcast(u, true)) && ok(sley_udp_join(u, "239.1.2.3", "lo")) &&
        ok(sley_udp_set_multicast(u, &(sley_multicast_options){.interface = "lo"})) &&
        ok(sley_udp_leave(u, "239.1.2.3", "lo")) && ok(sley_udp_pair(&first, &second)))
        succeeds(sley_task(send_and_receive, &(struct route){first, second, NULL}));
    sley_udp_close(u);
    sley_udp_close(first);
    sley_udp_close(second);
}

/* ---- Replies by number. A message is its size, its number and a letter. ---- */

static bool second_byte(const void *message, size_t size, uint64_t *seq, void *unused)
{
    (void)unused;
    *seq = size > 1 ? ((const unsigned char *)message)[1] : 0;
    return size > 1;
}

static sley_length_prefix prefix = {.width = 1, .counts_header = true};
static const sley_demux_options numbered = {
    .seq_of = second_byte, .frame_size = sley_prefixed_frame_size, .arg = &prefix};

static void expect_replies(sley_demux *d, sley_op *send)
{
    char first[3];
    void *second = NULL;
    sley_addr from;
    if (succeeds(unless_starved(sley_all_ok(sley_recv_by_seq_from(d, 1, first, sizeof first, &from),
                                            sley_recv_by_seq_alloc(d, 2, &second), send))))
        check(first[2] == 'a' && ((char *)second)[2] == 'b');
    faulty_free(second);
}

static void demux(void)
{
    sley_udp *u;
    sley_demux *d = NULL;
    sley_addr self;
    if (ok(sley_udp_open(&u, "127.0.0.1:0", NULL)) && ok(sley_udp_addr(u, &self)) &&
        ok(sley_udp_connect(u, &self)) && ok(sley_demux_udp(&d, u, &numbered)))
        expect_replies(d, sley_all_ok(sley_udp_send(u, "\3\11z", 3, NULL),
                                      sley_udp_send(u, "\3\2b", 3, NULL),
                                      sley_udp_send(u, "\3\1a", 3, NULL)));
    sley_demux_destroy(d);
    sley_udp_close(u);
}

static void frames(void)
{
    sley_stream *client, *server;
    sley_demux *d = NULL;
    if (connect_pair(&client, &server) && ok(sley_demux_stream(&d, client, &numbered)))
        expect_replies(
            d, sley_all_ok(sley_demux_wait_closed(d),
                           sley_sequence(sley_write(server, "\3\11z\3\2", 5), sley_flush(server),
                                         sley_yield(), sley_write(server, "b\3\1a", 4),
                                         sley_stream_shutdown(server))));
    sley_demux_destroy(d);
    close_both(client, server);
}

SWEEP(SCENARIO(tcp), SCENARIO(lingering_close), SCENARIO(serving), SCENARIO(serving_on_a_pool),
      SCENARIO(serving_ops), SCENARIO(peer_gone), SCENARIO(names, .kept_threads = 16),
      SCENARIO(name_of_an_address, .kept_threads = 16), SCENARIO(copy_between_sockets),
      SCENARIO(layers), SCENARIO(unix_streams), SCENARIO(adopted_sockets), SCENARIO(udp),
      SCENARIO(unix_datagrams), SCENARIO(reply_from_the_address_asked), SCENARIO(udp_options),
      SCENARIO(demux), SCENARIO(frames), SCENARIO(cancelled_write))
