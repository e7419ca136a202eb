/* Proactor: an echo server and its client, made of completion handlers alone.
 * Each step starts an op and returns. The handler comes later, with the I/O already done. */
#include <sley/sley.h>

#include <stdio.h>
#include <string.h>

static const char *const lines[] = {"one\n", "two\n", "three\n"};
enum { LINES = sizeof lines / sizeof *lines };

/* What a task would keep on its stack. */
struct side {
    sley_stream *stream;
    char buffer[64];
    int echoed;
};

/* ---- The server ---- */

static void on_request(ssize_t size, void *arg);

static void read_request(ssize_t result, void *arg)
{
    struct side *server = arg;
    if (result < 0) {
        sley_stream_close(server->stream);
        return;
    }
    sley_op *read = sley_read(server->stream, server->buffer, sizeof server->buffer);
    sley_start(sley_then(read, on_request, server));
}

static void on_request(ssize_t size, void *arg)
{
    struct side *server = arg;
    if (size <= 0) {
        sley_stream_close(server->stream);
        return;
    }
    sley_op *write = sley_write(server->stream, server->buffer, (size_t)size);
    sley_start(sley_then(write, read_request, server));
}

/* ---- The client ---- */

static void on_reply(ssize_t size, void *arg);

static void send_line(ssize_t result, void *arg)
{
    struct side *client = arg;
    if (result < 0 || client->echoed == LINES) {
        sley_stream_close(client->stream);
        return;
    }
    const char *line = lines[client->echoed];
    sley_op *write = sley_write(client->stream, line, strlen(line));
    sley_op *read = sley_read_until(client->stream, client->buffer, sizeof client->buffer, "\n", 1);
    sley_start(sley_then(sley_sequence(write, read), on_reply, client));
    printf("started: %s", line);
}

static void on_reply(ssize_t size, void *arg)
{
    struct side *client = arg;
    const char *line = lines[client->echoed];
    bool same = size == (ssize_t)strlen(line) && memcmp(client->buffer, line, strlen(line)) == 0;
    if (same)
        printf("completed: %s", line);
    client->echoed += same;
    send_line(same ? 0 : -EPROTO, client);
}

int main(void)
{
    struct side server = {0}, client = {0};
    sley_listener *listener;
    sley_addr bound;
    char address[SLEY_ADDR_TEXT];
    int error = sley_listen(&listener, "127.0.0.1:0", NULL);
    if (error || (error = sley_listener_addr(listener, &bound))) {
        fprintf(stderr, "proactor: cannot listen: %s\n", sley_strerror(error));
        return 1;
    }
    sley_addr_format(&bound, address);
    sley_op *accept = sley_timeout(SLEY_S(10), sley_accept(listener, &server.stream));
    sley_start(sley_then(accept, read_request, &server));
    sley_start(sley_then(sley_connect(&client.stream, address, NULL), send_line, &client));
    sley_run();
    sley_listener_close(listener);
    return client.echoed != LINES;
}
