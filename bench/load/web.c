/* Closed-loop load for the web servers on 127.0.0.1.
 *
 * Each connection sends DEPTH requests in one write, and sends again once all are answered. With
 * "http" a request is the shortest GET, with "browser" it has a browser's headers, and with "ws" it
 * is a binary WebSocket message of BENCH_SIZE bytes. Every byte that comes back is compared with
 * what is due, except for the time in a Date header. */
#include "../case.h"
#include "closed_loop.h"

enum { MAX_DEPTH = 16, MAX_MESSAGE = 32 * 1024, DATE_SIZE = 29 };

static const char shortest_get[] = "GET / HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n";

static const char browser_get[] =
    "GET / HTTP/1.1\r\n"
    "Host: 127.0.0.1\r\n"
    "User-Agent: Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7) AppleWebKit/605.1.15 "
    "(KHTML, like Gecko) Version/17.4 Safari/605.1.15\r\n"
    "Accept: text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8\r\n"
    "Accept-Encoding: gzip, deflate, br\r\n"
    "Accept-Language: en-GB,en;q=0.9,de;q=0.7\r\n"
    "Cookie: id=7c1e5b0a94d2f8361b7ea05c4d9f2368; consent=yes; cart=3f9a02c71be\r\n"
    "Sec-Fetch-Dest: document\r\n"
    "Sec-Fetch-Mode: navigate\r\n"
    "Sec-Fetch-Site: none\r\n"
    "Connection: keep-alive\r\n\r\n";
_Static_assert(sizeof browser_get - 1 == 491, "README.md states this size");

/* The key and its answer are the example in RFC 6455. */
static const char handshake[] = "GET /ws HTTP/1.1\r\nHost: 127.0.0.1\r\n"
                                "Connection: Upgrade\r\nUpgrade: websocket\r\n"
                                "Sec-WebSocket-Version: 13\r\n"
                                "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\r\n";
static const char accepted[] = "s3pPLMBiTxaQ9kYGzzhZRbK+xOo=";

typedef struct {
    size_t size;
    char bytes[MAX_DEPTH * (MAX_MESSAGE + 8)];
} batch;

/* One round of any connection. `ignored` has all bits set where an answer may differ. */
static batch requests, answers, ignored;
static int depth;

static struct {
    size_t received;
    bool answered; /* Since the warm-up. */
} connections[MAX_CONNECTIONS];

static void append(batch *b, const void *bytes, size_t size)
{
    memcpy(b->bytes + b->size, bytes, size);
    b->size += size;
}

/* ---- What a round is ---- */

/* Gives the answer, which is whole once it holds `last`. */
static const char *ask(int fd, const char *request, const char *last)
{
    static char text[2048];
    CHECK(write(fd, request, strlen(request)) == (ssize_t)strlen(request));
    text[0] = '\0';
    for (size_t size = 0; !strstr(text, last); text[size] = '\0') {
        ssize_t count = read(fd, text + size, sizeof text - 1 - size);
        CHECK(count > 0);
        size += (size_t)count;
    }
    return text;
}

static void plan_gets(const char *request, const char *answer)
{
    const char *date = strcasestr(answer, "\nDate: ");
    CHECK(strncmp(answer, "HTTP/1.1 200 ", 13) == 0 && date);
    for (int i = 0; i < depth; i++) {
        memset(ignored.bytes + answers.size + (date - answer) + strlen("\nDate: "), ~0, DATE_SIZE);
        append(&requests, request, strlen(request));
        append(&answers, answer, strlen(answer));
    }
}

static void append_frame(batch *b, const uint8_t *payload, size_t size, const uint8_t *mask)
{
    bool is_long = size > 125;
    uint8_t header[] = {0x82, (uint8_t)((mask ? 0x80 : 0) | (is_long ? 126 : size)),
                        (uint8_t)(size >> 8), (uint8_t)size};
    append(b, header, is_long ? 4 : 2);
    if (mask)
        append(b, mask, 4);
    for (size_t i = 0; i < size; i++)
        append(b, &(uint8_t){mask ? payload[i] ^ mask[i % 4] : payload[i]}, 1);
}

static void plan_messages(void)
{
    static uint8_t noise[4 + MAX_MESSAGE];
    size_t size = (size_t)parse_number(variable("BENCH_SIZE"));
    CHECK(size <= MAX_MESSAGE);
    for (int i = 0; i < depth; i++) {
        for (size_t at = 0; at < 4 + size; at++)
            noise[at] = (uint8_t)random_below(256);
        append_frame(&requests, noise + 4, size, noise);
        append_frame(&answers, noise + 4, size, NULL);
    }
}

/* One exchange proves that the server has accepted. The first also shows what its answers are. */
static void open_connection(int file, int port, const char *kind)
{
    struct sockaddr_in address = loopback(port);
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(connect(fd, (struct sockaddr *)&address, sizeof address) == 0);
    CHECK(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0);
    reset_on_close(fd);
    if (strcmp(kind, "ws") == 0) {
        const char *answer = ask(fd, handshake, "\r\n\r\n");
        CHECK(strncmp(answer, "HTTP/1.1 101 ", 13) == 0 && strstr(answer, accepted));
        if (file == 0)
            plan_messages();
    } else {
        const char *request = strcmp(kind, "browser") == 0 ? browser_get : shortest_get;
        const char *answer = ask(fd, request, "\r\n\r\nHello, World!");
        if (file == 0)
            plan_gets(request, answer);
    }
    CHECK(io_uring_register_files_update(&ring, (unsigned)file, &fd, 1) == 1);
    close(fd);
}

/* ---- Rounds ---- */

static void begin_round(int file)
{
    connections[file].received = 0;
    send_whole(file, requests.bytes, requests.size);
}

static void match(int file, const char *data, int size)
{
    size_t at = connections[file].received;
    char differs = 0;
    CHECK(at + (size_t)size <= answers.size);
    for (size_t i = 0; i < (size_t)size; i++)
        differs |= (char)((data[i] ^ answers.bytes[at + i]) & ~ignored.bytes[at + i]);
    CHECK(!differs);
    connections[file].received += (size_t)size;
}

static int on_reply(const struct io_uring_cqe *cqe)
{
    int file = (int)cqe->user_data;
    if (!take_input(cqe, match) || connections[file].received < answers.size)
        return 0;
    connections[file].answered = true;
    begin_round(file);
    return depth;
}

static bool turn(long *finished) { return ring_turn(on_reply, finished); }

int main(int argc, char **argv)
{
    load l = load_from_arguments(argc, argv, MAX_CONNECTIONS, MAX_DEPTH);
    depth = l.depth;
    ring_init();
    for (int file = 0; file < l.connections; file++)
        open_connection(file, l.port, argv[1]);
    for (int file = 0; file < l.connections; file++) {
        receive(file, (uint64_t)file);
        begin_round(file);
    }
    load_warm_up(turn);
    for (int file = 0; file < l.connections; file++)
        connections[file].answered = false;
    load_measure(&l, turn);
    for (int file = 0; file < l.connections; file++)
        load_await_turn(turn, &connections[file].answered);
    return 0;
}
