/* Shapes on streams. Both ends of each connection are on the one thread. */
#include "shapes.h"

#include <sley/tls.h>

typedef struct {
    sley_stream *client, *server;
} pair;

static char *message;
static sley_listener *listener;
static char address[SLEY_ADDR_TEXT];

static void listen_at(const char *local)
{
    sley_addr addr;
    CHECK(sley_listen(&listener, local, NULL) == 0 && sley_listener_addr(listener, &addr) == 0);
    sley_addr_format(&addr, address);
}

static sley_op *connect_pair(pair *p)
{
    return sley_all_ok(sley_connect(&p->client, address, NULL), sley_accept(listener, &p->server));
}

static pair pair_at(const char *local)
{
    static long made;
    pair p;
    if (made++ % PAIRS_FOR_A_PORT == 0)
        listen_at(local);
    CHECK(sley_await(connect_pair(&p)) == 0);
    reset_on_close(sley_stream_fd(p.client));
    reset_on_close(sley_stream_fd(p.server));
    return p;
}

static pair tcp_pair(void) { return pair_at("127.0.0.1:0"); }

static pair unix_pair(void)
{
    static long made;
    char name[SLEY_ADDR_TEXT];
    snprintf(name, sizeof name, "unix:@sley-bench-%d-%ld", getpid(), made++);
    return pair_at(name);
}

static sley_op *shake_hands(const pair *p)
{
    static sley_tls *client, *server;
    if (!client) {
        sley_tls_options asks = {.insecure = true, .no_resumption = true};
        sley_tls_options shows = {.cert_file = variable("BENCH_CERT"),
                                  .key_file = variable("BENCH_KEY"),
                                  .no_resumption = true};
        CHECK(sley_tls_client_create(&client, &asks, NULL) == 0);
        CHECK(sley_tls_server_create(&server, &shows, NULL) == 0);
    }
    return sley_all_ok(sley_tls_start(p->client, "localhost", client, NULL),
                       sley_tls_accept(p->server, server, NULL));
}

static pair tls_pair(void)
{
    pair p = tcp_pair();
    CHECK(sley_await(shake_hands(&p)) == 0);
    return p;
}

/* A layer that only copies, so that the cost is sley's. */
static ssize_t decode(sley_layer *layer, void *unused, void *out, size_t room)
{
    (void)unused;
    const void *in;
    size_t size = sley_layer_peek(layer, &in);
    if (size == 0)
        return -EAGAIN;
    size = size < room ? size : room;
    memcpy(out, in, size);
    sley_layer_consume(layer, size);
    return (ssize_t)size;
}

static int encode(sley_layer *layer, void *unused, const void *data, size_t size)
{
    (void)unused;
    return sley_layer_emit(layer, data, size);
}

static pair layered_pair(void)
{
    static const sley_layer_class copier = {.decode = decode, .encode = encode};
    pair p = tcp_pair();
    CHECK(sley_stream_push_layer(p.client, &copier, NULL) == 0);
    CHECK(sley_stream_push_layer(p.server, &copier, NULL) == 0);
    return p;
}

/* ---- Round trips ---- */

static sley_op *read_whole(actor *a)
{
    return sley_read_exact(a->in, a->buffer, (size_t)given.size);
}

static sley_op *read_in_time(actor *a) { return sley_timeout(SLEY_S(10), read_whole(a)); }

static sley_op *read_line(actor *a)
{
    return sley_read_until(a->in, a->buffer, (size_t)given.size, "\n", 1);
}

static sley_op *write_whole(sley_stream *s, char *data)
{
    return sley_write(s, data, (size_t)given.size);
}

static sley_op *write_halves(sley_stream *s, char *data)
{
    size_t half = (size_t)given.size / 2;
    return sley_writev(s, (struct iovec[]){{data, half}, {data + half, half}}, 2);
}

static sley_op *(*receive)(actor *) = read_whole;
static sley_op *(*transmit)(sley_stream *, char *) = write_whole;

static sley_op *ask(actor *a)
{
    if (a->turn % 2)
        return receive(a);
    if (a->turn)
        count_message(a->buffer, a->last);
    return transmit(a->out, message);
}

static sley_op *answer(actor *a) { return a->turn % 2 ? transmit(a->out, a->buffer) : receive(a); }

static void launch_end(step_fn *step, sley_stream *in, sley_stream *out)
{
    message = message ? message : new_message();
    launch((actor){step, .in = in, .out = out, .buffer = new_message()});
}

static void round_trips(pair connect(void))
{
    pair *pairs = zeroed(given.count, sizeof *pairs);
    for (long i = 0; i < given.count; i++)
        pairs[i] = connect();
    for (long i = 0; i < given.count; i++) {
        launch_end(ask, pairs[i].client, pairs[i].client);
        launch_end(answer, pairs[i].server, pairs[i].server);
    }
    free(pairs);
}

static pair watched_pair(void)
{
    pair p = tcp_pair();
    CHECK(sley_start(sley_peer_gone(p.server)) == 0);
    return p;
}

static void tcp_watched(void) { round_trips(watched_pair); }
static void tcp(void) { round_trips(tcp_pair); }
static void unix_stream(void) { round_trips(unix_pair); }
static void layer(void) { round_trips(layered_pair); }
static void tls(void) { round_trips(tls_pair); }

static void tcp_timeout(void)
{
    receive = read_in_time;
    tcp();
}

static void until(void)
{
    receive = read_line;
    tcp();
}

static void gather(void)
{
    transmit = write_halves;
    tcp();
}

static void pipes(void)
{
    pair there, back;
    CHECK(sley_pipe(&there.server, &there.client) == 0);
    CHECK(sley_pipe(&back.client, &back.server) == 0);
    launch_end(ask, back.client, there.client);
    launch_end(answer, there.server, back.server);
}

static void copy(void)
{
    pair near = tcp_pair(), far = tcp_pair();
    CHECK(sley_start(sley_copy(near.server, far.client)) == 0);
    CHECK(sley_start(sley_copy(far.client, near.server)) == 0);
    launch_end(ask, near.client, near.client);
    launch_end(answer, far.server, far.server);
}

static sley_op *pass_descriptor(actor *a)
{
    static const int passed[] = {STDERR_FILENO};
    if (a->turn % 2)
        return read_whole(a);
    if (a->turn) {
        CHECK(close(sley_stream_take_fd(a->in)) == 0);
        count_message(a->buffer, a->last);
    }
    return sley_write_fds(a->out, message, (size_t)given.size, passed, 1);
}

static void descriptors(void)
{
    pair p = unix_pair();
    CHECK(sley_stream_expect_fds(p.server, 1) == 0);
    launch_end(pass_descriptor, p.server, p.client);
}

/* ---- One way ---- */

/* The writer counts, as it can be millions of small messages ahead of the reader. It does not try
 * a large write, which that would copy. */
static sley_op *pour(actor *a)
{
    count_turn(a);
    while (given.size < PIECE && sley_try_write(a->out, message, (size_t)given.size) > 0)
        count_ops(1);
    return write_whole(a->out, message);
}

static sley_op *drain(actor *a)
{
    CHECK(!a->turn || a->last > 0);
    return sley_read(a->in, a->buffer, PIECE);
}

static void flood(void)
{
    pair p = tcp_pair();
    launch_end(pour, NULL, p.client);
    launch((actor){drain, .in = p.server, .buffer = zeroed(PIECE, 1)});
}

/* ---- Frames: a length of all of it, the caller's number, and the rest of a message ---- */

static bool number_of(const void *frame, size_t size, uint64_t *seq, void *unused)
{
    (void)unused;
    uint32_t header[2];
    CHECK(size >= sizeof header);
    memcpy(header, frame, sizeof header);
    *seq = header[1];
    return true;
}

/* With this hook the demux reads from the start, which the echo of a large first request needs. */
static void on_missed(const void *frame, size_t size, void *unused)
{
    (void)frame, (void)unused;
    fprintf(stderr, "nobody waited for a frame of %zu bytes\n", size);
    _exit(1);
}

/* The reply is the next request. */
static sley_op *call(actor *a)
{
    if (a->turn % 2) {
        a->buffer[given.size - 1] = 0;
        return sley_recv_by_seq(a->in, (uint64_t)a->number, a->buffer, (size_t)given.size);
    }
    if (a->turn)
        count_message(a->buffer, a->last);
    a->buffer[given.size - 1] = '\n';
    return write_whole(a->out, a->buffer);
}

static sley_op *reflect(actor *a)
{
    return a->turn % 2 ? sley_write(a->in, a->buffer, (size_t)a->last)
                       : sley_read(a->in, a->buffer, PIECE);
}

static void frames(void)
{
    static sley_length_prefix prefix = {.width = 4, .little_endian = true, .counts_header = true};
    sley_demux_options options = {.seq_of = number_of,
                                  .unmatched = on_missed,
                                  .frame_size = sley_prefixed_frame_size,
                                  .arg = &prefix};
    sley_demux *replies;
    pair p = tcp_pair();
    CHECK(sley_demux_stream(&replies, p.client, &options) == 0);
    for (long i = 0; i < given.count; i++) {
        uint32_t header[] = {(uint32_t)given.size, (uint32_t)i};
        char *frame = memcpy(new_message(), header, sizeof header);
        launch((actor){call, .number = i, .in = replies, .out = p.client, .buffer = frame});
    }
    launch((actor){reflect, .in = p.server, .buffer = zeroed(PIECE, 1)});
}

/* ---- New connections ---- */

static pair fresh;

static sley_op *reconnect(actor *a)
{
    if (a->turn) {
        sley_stream_reset(fresh.client);
        sley_stream_close(fresh.client);
        sley_stream_close(fresh.server);
        count_ops(1);
    }
    return connect_pair(&fresh);
}

static sley_op *reconnect_securely(actor *a)
{
    return a->turn % 2 ? shake_hands(&fresh) : reconnect(a);
}

static void listen_on_tcp(void) { listen_at("127.0.0.1:0"); }

const shape stream_shapes[] = {
    {"tcp", .once = tcp},
    {"unix", .once = unix_stream},
    {"pipe", .once = pipes},
    {"tls", .once = tls},
    {"layer", .once = layer},
    {"tcp-watched", .once = tcp_watched},
    {"tcp-timeout", .once = tcp_timeout},
    {"until", .once = until},
    {"writev", .once = gather},
    {"copy", .once = copy},
    {"pass-fd", .once = descriptors},
    {"flood", .once = flood},
    {"frames", .once = frames},
    {"connect", .once = listen_on_tcp, .one = reconnect},
    {"handshake", .once = listen_on_tcp, .one = reconnect_securely},
    {0},
};
