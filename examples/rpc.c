/* Many calls on one connection, answered in any order.
 *
 *     rpc serve ADDRESS
 *     rpc call ADDRESS TEXT...
 *
 * A frame is a 4-byte length of its text, a 4-byte number, and the text. The server answers with
 * the text in capitals. If the text begins with a number, it first takes that many milliseconds. */
#include "serving.h"

#include <stdlib.h>
#include <string.h>

enum { HEADER = 8, LONGEST_TEXT = 1000, MOST_IN_FLIGHT = 1024, PATIENCE_MS = 5000 };

struct frame {
    uint32_t length, seq; /* Big-endian. */
    char text[LONGEST_TEXT + 1];
};

static sley_length_prefix prefix = {.width = 4, .header_size = HEADER};

/* ---- The server ---- */

struct request {
    sley_stream *s;
    sley_semaphore *room;
    struct frame frame;
};

/* Converts a number to the byte order of the wire, or back. */
static uint32_t big_endian(uint32_t number)
{
    const uint8_t *bytes = (const uint8_t *)&number;
    return (uint32_t)bytes[0] << 24 | (uint32_t)bytes[1] << 16 | (uint32_t)bytes[2] << 8 | bytes[3];
}

static ssize_t answer(void *arg)
{
    struct request *r = arg;
    size_t length = big_endian(r->frame.length);
    r->frame.text[length] = '\0';
    long delay_ms = strtol(r->frame.text, NULL, 10);
    for (size_t i = 0; i < length; i++)
        if (r->frame.text[i] >= 'a' && r->frame.text[i] <= 'z')
            r->frame.text[i] -= 'a' - 'A';
    ssize_t result = 0;
    if (delay_ms > 0)
        result = sley_await(
            sley_sleep(SLEY_MS(delay_ms < 2L * PATIENCE_MS ? delay_ms : 2L * PATIENCE_MS)));
    if (result >= 0)
        result = sley_await(sley_write(r->s, &r->frame, HEADER + length));
    sley_semaphore_release(r->room, 1);
    return result;
}

/* Gives the frame's size, or 0 at a clean end. */
static ssize_t read_frame(sley_stream *s, struct frame *frame)
{
    const void *data;
    ssize_t size = sley_await(sley_peek(s, &data, HEADER));
    if (size > 0)
        size = sley_prefixed_frame_size(data, (size_t)size, &prefix);
    if (size > HEADER + LONGEST_TEXT)
        return -EMSGSIZE;
    return size > 0 ? sley_await(sley_read_exact(s, frame, (size_t)size)) : size;
}

static ssize_t serve_calls(sley_stream *s, void *arg)
{
    (void)arg;
    sley_semaphore room = {0};
    sley_semaphore_release(&room, MOST_IN_FLIGHT);
    struct request r = {.s = s, .room = &room};
    ssize_t result;
    SLEY_SCOPE; /* The answers use `room`. */
    while ((result = read_frame(s, &r.frame)) > 0 &&
           (result = sley_await(sley_semaphore_acquire(&room, 1))) >= 0 &&
           (result = sley_start(sley_task_copy(answer, &r, sizeof r))) >= 0)
        continue;
    if (result < 0)
        sley_scope_cancel(0);
    return result;
}

/* ---- The client ---- */

struct call {
    sley_stream *s;
    sley_demux *replies;
    int *failures;
    uint32_t seq;
    const char *text;
};

static bool seq_of(const void *message, size_t size, uint64_t *seq, void *arg)
{
    (void)size; /* The prefix's header_size vouches for it. */
    (void)arg;
    uint32_t header[2];
    memcpy(header, message, sizeof header);
    *seq = big_endian(header[1]);
    return true;
}

static ssize_t call(void *arg)
{
    const struct call *c = arg;
    size_t length = strlen(c->text);
    uint32_t header[] = {big_endian((uint32_t)length), big_endian(c->seq)};
    struct iovec request[] = {{header, sizeof header}, {(void *)c->text, length}};
    struct frame reply;
    ssize_t size = 0, result = -EMSGSIZE;
    if (length <= LONGEST_TEXT)
        result = sley_await(sley_timeout(
            SLEY_MS(PATIENCE_MS),
            sley_all_ok(
                sley_into(&size, sley_recv_by_seq(c->replies, c->seq, &reply, sizeof reply)),
                sley_writev(c->s, request, 2))));
    if (result >= 0)
        printf("%u: %.*s\n", c->seq, (int)(size - HEADER), reply.text);
    else
        fprintf(stderr, "rpc: call %u: %s\n", c->seq,
                result == -ENODATA ? "the server closed the connection" : sley_strerror(result));
    *c->failures += result < 0;
    return result;
}

static int make_calls(const char *address, char **texts)
{
    int failures = 0;
    struct call c = {.failures = &failures};
    sley_demux_options options = {
        .seq_of = seq_of, .frame_size = sley_prefixed_frame_size, .arg = &prefix};
    ssize_t result =
        sley_await(sley_timeout(SLEY_MS(PATIENCE_MS), sley_connect(&c.s, address, NULL)));
    if (result >= 0)
        result = sley_demux_stream(&c.replies, c.s, &options);
    while (result >= 0 && (c.text = texts[c.seq++]))
        result = sley_start(sley_task_copy(call, &c, sizeof c));
    (void)sley_await(sley_scope_wait());
    if (result < 0)
        fprintf(stderr, "rpc: cannot call %s: %s\n", address, sley_strerror(result));
    sley_demux_destroy(c.replies);
    sley_stream_close(c.s);
    return result < 0 || failures != 0 || fflush(stdout) != 0;
}

int main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], "serve") == 0)
        return serve_until_signal("rpc", argv[2], serve_calls, NULL, NULL);
    if (argc > 3 && strcmp(argv[1], "call") == 0)
        return make_calls(argv[2], argv + 3);
    fputs("usage: rpc serve ADDRESS\n       rpc call ADDRESS TEXT...\n"
          "for example: rpc call 127.0.0.1:7000 '300 slow' quick\n",
          stderr);
    return 2;
}
