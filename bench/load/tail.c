/* Open-loop load for a TCP echo server on 127.0.0.1. Prints the 50th, 99th and 99.9th percentile
 * of latency in microseconds, the share of the time that it was busy, and the flood's MB/s.
 *
 * Requests of 64 bytes fall due at random, BENCH_RATE a second, on each connection in turn, whether
 * or not the earlier ones have come back. Latency counts from when a request was due, so a stall
 * counts against every request that it delays. With BENCH_FLOOD=1 one more connection sends as
 * fast as the server echoes. */
#include "../ring.h"
#include "../streams.h"
#include "load.h"

#include <errno.h>
#include <math.h>

enum { REQUEST = 64, SENDS_IN_A_TURN = 16, FLOOD_PIECE = 64 * 1024, FLOOD_PIECES = 4 };

#define WARM_UP_S 0.05
#define PATIENCE_S 1.0

/* Request i goes to connection i % connection_count, and is its number over and over. */
typedef struct {
    int fd;
    size_t sent, received; /* bytes */
} connection;

static connection connections[MAX_CONNECTIONS], flood = {.fd = -1};
static long connection_count, total, begun, answered;
static int64_t start, *due, *done; /* The last two count from the first. */

static long request_at(const connection *c, size_t offset)
{
    return (long)(offset / REQUEST) * connection_count + (c - connections);
}

/* Writes the requests that cover `size` bytes from `offset`, and gives the first of those bytes. */
static const char *bytes_at(const connection *c, size_t offset, size_t size)
{
    static long words[(BUFFER + REQUEST) / sizeof(long)];
    size_t skipped = offset % REQUEST;
    for (size_t at = 0; at < skipped + size; at += REQUEST) {
        long request = request_at(c, offset + at);
        for (size_t i = 0; i < REQUEST / sizeof(long); i++)
            words[at / sizeof(long) + i] = request;
    }
    return (char *)words + skipped;
}

static size_t send_some(connection *c, const char *data, size_t size)
{
    ssize_t taken = send(c->fd, data, size, MSG_DONTWAIT | MSG_NOSIGNAL);
    CHECK(taken > 0 || errno == EAGAIN);
    return taken > 0 ? (size_t)taken : 0;
}

/* A generator that has fallen behind catches up with one write for all that a connection is due. */
static bool send_due(void)
{
    int64_t now = now_ns() - start;
    int sends = 0;
    for (; begun < total && due[begun] <= now && sends < SENDS_IN_A_TURN; begun++) {
        connection *c = &connections[begun % connection_count];
        if (request_at(c, c->sent) > begun)
            continue;
        size_t end = c->sent / REQUEST * REQUEST;
        while (end + REQUEST - c->sent <= BUFFER && request_at(c, end) < total &&
               due[request_at(c, end)] <= now)
            end += REQUEST;
        c->sent += send_some(c, bytes_at(c, c->sent, end - c->sent), end - c->sent);
        sends++;
        if (request_at(c, c->sent) <= begun)
            break;
    }
    return sends > 0;
}

static void on_reply(const struct io_uring_cqe *cqe, int64_t now)
{
    connection *c = &connections[cqe->user_data];
    CHECK(cqe->res > 0 || cqe->res == -ENOBUFS);
    if (!(cqe->flags & IORING_CQE_F_MORE))
        receive((int)cqe->user_data, cqe->user_data);
    if (cqe->res < 0)
        return;
    unsigned slot = cqe->flags >> IORING_CQE_BUFFER_SHIFT;
    size_t size = (size_t)cqe->res, end = c->received + size;
    CHECK(end <= c->sent && memcmp(slots[slot], bytes_at(c, c->received, size), size) == 0);
    release_slot(slot);
    for (size_t at = c->received / REQUEST * REQUEST; at + REQUEST <= end; at += REQUEST) {
        done[request_at(c, at)] = now;
        answered++;
    }
    c->received = end;
}

static bool take_replies_so_far(void)
{
    unsigned head, seen = 0;
    struct io_uring_cqe *cqe;
    CHECK(io_uring_submit_and_get_events(&ring) >= 0);
    int64_t now = now_ns() - start;
    io_uring_for_each_cqe (&ring, head, cqe) {
        on_reply(cqe, now);
        seen++;
    }
    io_uring_cq_advance(&ring, seen);
    return seen > 0;
}

/* The echo is counted but not copied, so that the flood costs the server more than this side. */
static bool keep_flooding(void)
{
    static char piece[FLOOD_PIECE];
    ssize_t size = recv(flood.fd, piece, sizeof piece, MSG_DONTWAIT | MSG_TRUNC);
    CHECK(size > 0 || (size < 0 && errno == EAGAIN));
    flood.received += size > 0 ? (size_t)size : 0;
    if (flood.sent - flood.received > sizeof piece * (FLOOD_PIECES - 1))
        return size > 0;
    flood.sent += send_some(&flood, piece, sizeof piece);
    return true;
}

static bool turn(long *requests)
{
    bool busy = send_due();
    *requests -= answered;
    busy |= take_replies_so_far();
    *requests += answered;
    return (flood.fd >= 0 && keep_flooding()) || busy;
}

/* One exchange on each proves that the server has accepted it. They overlap, since a busy server
 * may be slow to look. */
static void open_all(int port)
{
    char byte = 0;
    ring_init();
    for (int i = 0; i < connection_count; i++) {
        connections[i].fd = connect_to(loopback(port));
        CHECK(send(connections[i].fd, &byte, 1, MSG_NOSIGNAL) == 1);
    }
    for (int i = 0; i < connection_count; i++) {
        CHECK(recv(connections[i].fd, &byte, 1, 0) == 1);
        CHECK(io_uring_register_files_update(&ring, (unsigned)i, &connections[i].fd, 1) == 1);
        receive(i, (uint64_t)i);
    }
    if (setting("BENCH_FLOOD", 0))
        flood.fd = with_large_buffer(connect_to(loopback(port)));
}

static void make_schedule(double rate, double seconds)
{
    total = (long)(rate * seconds);
    due = calloc((size_t)total + 1, sizeof *due);
    done = calloc((size_t)total + 1, sizeof *done);
    CHECK(due && done);
    double at = 0;
    for (long i = 0; i < total; i++) {
        at -= log((double)(random_below(1U << 30) + 1) / (1U << 30)) * 1e9 / rate;
        due[i] = (int64_t)at;
        done[i] = -1;
    }
}

/* A request that never came back counts with the time that it has waited. */
static void print_latencies(long first)
{
    long count = total - first;
    int64_t now = now_ns() - start;
    CHECK(count > 0);
    double *us = calloc((size_t)count, sizeof *us);
    CHECK(us);
    for (long i = first; i < total; i++)
        us[i - first] = (double)((done[i] < 0 ? now : done[i]) - due[i]) / 1e3;
    print_figure(median(us, count), "p50 us"); /* This sorts them. */
    print_figure(us[count * 99 / 100], "p99 us");
    print_figure(us[count * 999 / 1000], "p99.9 us");
    free(us);
}

int main(int argc, char **argv)
{
    load l = load_from_arguments(argc, argv, MAX_CONNECTIONS, 1);
    int rate = setting("BENCH_RATE", 0);
    CHECK(l.type == SOCK_STREAM && rate > 0);
    connection_count = l.connections;
    make_schedule(rate, WARM_UP_S + l.seconds);
    open_all(l.port);

    start = now_ns();
    tally t = load_drive(turn, WARM_UP_S + l.seconds);
    double flood_mb_s = average((int64_t)flood.received, t.wall_ns) * 1e3;
    for (int ms = 0; answered < total && ms < PATIENCE_S * 1e3; ms++)
        load_drive(turn, 1e-3);
    CHECK(answered > 0);
    print_latencies((long)(rate * WARM_UP_S));
    print_figure(average(t.busy_ns, t.wall_ns), "load busy");
    if (flood.fd >= 0)
        print_figure(flood_mb_s, "flood MB/s");
    return 0;
}
