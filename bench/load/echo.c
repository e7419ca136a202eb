/* Closed-loop load for the echo servers on 127.0.0.1.
 *
 * Each connection sends DEPTH 64-byte requests in one write, and sends again once
 * all have come back and matched. Under TLS each write is one record. */
#include "closed_loop.h"

#include <netinet/udp.h>
#include <openssl/ssl.h>

enum { REQUEST = 64, MAX_DEPTH = 16 };

typedef struct {
    char sent[MAX_DEPTH * REQUEST];
    int received;
    long rounds;
    bool answered; /* Since the warm-up. */
    SSL *ssl;
    char record[MAX_DEPTH * REQUEST + 64];
} connection;

static connection connections[MAX_CONNECTIONS];
static int depth;
static SSL_CTX *tls;

static void send_round(int file)
{
    connection *c = &connections[file];
    for (int i = 0; i < depth; i++) {
        long serial = c->rounds * MAX_DEPTH + i;
        for (int digit = 0; digit < 8; digit++)
            c->sent[i * REQUEST + digit] = (char)('a' + (serial >> 4 * digit & 15));
    }
    c->received = 0;
    int size = depth * REQUEST;
    if (tls) {
        CHECK(SSL_write(c->ssl, c->sent, size) == size);
        size = BIO_read(SSL_get_wbio(c->ssl), c->record, sizeof c->record);
    }
    send_whole(file, tls ? c->record : c->sent, (size_t)size);
}

/* After the handshake and one exchange, the ring carries the records. */
static SSL *greet_over_tls(int fd)
{
    char byte = '\n';
    SSL *ssl = SSL_new(tls);
    CHECK(ssl && SSL_set_fd(ssl, fd) && SSL_connect(ssl) == 1);
    CHECK(SSL_version(ssl) == TLS1_3_VERSION);
    CHECK(SSL_write(ssl, &byte, 1) == 1 && SSL_read(ssl, &byte, 1) == 1 && byte == '\n');
    SSL_set_bio(ssl, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    return ssl;
}

static int open_connection(int file, int type, int port)
{
    struct sockaddr_in address = loopback(port);
    struct linger reset = {1, 0}; /* Leaves no ports in TIME_WAIT. */
    int on = 1, fd = socket(AF_INET, type, 0);
    CHECK(connect(fd, (struct sockaddr *)&address, sizeof address) == 0);
    if (type == SOCK_STREAM) {
        CHECK(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0);
        CHECK(setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof reset) == 0);
        if (tls)
            connections[file].ssl = greet_over_tls(fd);
        else
            CHECK(send(fd, "\n", 1, 0) == 1);
    } else if (depth > 1) { /* The kernel cuts each write into one datagram a request. */
        CHECK(setsockopt(fd, SOL_UDP, UDP_SEGMENT, &(int){REQUEST}, sizeof(int)) == 0);
    }
    return fd;
}

/* The echo of one byte proves that the server has accepted. All connections have sent theirs by
 * now, since a server beside long turns may take one of those for each look. */
static void begin_rounds(int file, int type, int fd)
{
    char byte;
    CHECK(type != SOCK_STREAM || tls || (recv(fd, &byte, 1, 0) == 1 && byte == '\n'));
    CHECK(io_uring_register_files_update(&ring, (unsigned)file, &fd, 1) == 1);
    close(fd);
    for (int i = 0; i < depth; i++) {
        char *request = connections[file].sent + i * REQUEST;
        snprintf(request, REQUEST, "%0*d", REQUEST - 1, file);
        request[REQUEST - 1] = '\n';
    }
    receive(file, (uint64_t)file);
    send_round(file);
}

static void match(int file, const char *data, int size)
{
    connection *c = &connections[file];
    CHECK(c->received + size <= depth * REQUEST);
    CHECK(memcmp(data, c->sent + c->received, (size_t)size) == 0);
    c->received += size;
}

static void match_records(int file, const char *data, int size)
{
    const connection *c = &connections[file];
    char plain[MAX_DEPTH * REQUEST];
    BIO *input = SSL_get_rbio(c->ssl);
    CHECK(BIO_write(input, data, size) == size);
    while (BIO_pending(input) > 0 && (size = SSL_read(c->ssl, plain, sizeof plain)) > 0)
        match(file, plain, size);
    CHECK(size > 0 || SSL_get_error(c->ssl, size) == SSL_ERROR_WANT_READ);
}

/* Returns how many requests this completion finished. */
static int on_reply(const struct io_uring_cqe *cqe)
{
    int file = (int)cqe->user_data;
    connection *c = &connections[file];
    if (!take_input(cqe, tls ? match_records : match) || c->received < depth * REQUEST)
        return 0;
    c->rounds++;
    c->answered = true;
    send_round(file);
    return depth;
}

static bool turn(long *requests) { return ring_turn(on_reply, requests); }

int main(int argc, char **argv)
{
    static int fds[MAX_CONNECTIONS];
    load l = load_from_arguments(argc, argv, MAX_CONNECTIONS, MAX_DEPTH);
    depth = l.depth;
    if (strcmp(argv[1], "tls") == 0) {
        tls = SSL_CTX_new(TLS_client_method());
        CHECK(tls && SSL_CTX_set_ciphersuites(tls, "TLS_AES_128_GCM_SHA256"));
    }
    ring_init();
    for (int file = 0; file < l.connections; file++)
        fds[file] = open_connection(file, l.type, l.port);
    for (int file = 0; file < l.connections; file++)
        begin_rounds(file, l.type, fds[file]);

    load_warm_up(turn);
    for (int file = 0; file < l.connections; file++)
        connections[file].answered = false;
    load_measure(&l, turn);
    for (int file = 0; file < l.connections; file++)
        load_await_turn(turn, &connections[file].answered);
    return 0;
}
