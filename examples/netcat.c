/* Joins standard input and output to a connection: netcat [-l] ADDRESS
 *
 * The end of either direction is passed on, and the other goes on. */
#include "serving.h"

#include <string.h>
#include <unistd.h>

struct session {
    const char *address;
    bool listens;
    sley_stream *in, *out, *peer;
    sley_listener *listener;
};

static sley_op *pass_on(sley_stream *from, sley_stream *to)
{
    return sley_sequence(sley_copy(from, to), sley_stream_shutdown(to));
}

static ssize_t accept_one(struct session *s)
{
    ssize_t result = sley_listen(&s->listener, s->address, NULL);
    if (result >= 0)
        result = announce(stderr, s->listener); /* Standard output is the peer's. */
    if (result >= 0)
        result = sley_await(sley_accept(s->listener, &s->peer));
    sley_listener_close(s->listener);
    return result;
}

static ssize_t converse(void *arg)
{
    struct session *s = arg;
    ssize_t result =
        s->listens ? accept_one(s) : sley_await(sley_connect(&s->peer, s->address, NULL));
    if (result < 0)
        return result;
    if (!isatty(STDIN_FILENO))
        return sley_await(sley_all_ok(pass_on(s->in, s->peer), pass_on(s->peer, s->out)));
    /* Someone at a terminal wants their prompt back once the peer is done. */
    ssize_t results[2];
    sley_op *typing = sley_sequence(pass_on(s->in, s->peer), sley_sleep(SLEY_FOREVER));
    result = sley_await(sley_any_of(sley_into(&results[0], typing),
                                    sley_into(&results[1], sley_copy(s->peer, s->out))));
    return result < 0 ? result : results[result];
}

int main(int argc, char **argv)
{
    struct session s = {.address = argv[argc - 1],
                        .listens = argc == 3 && strcmp(argv[1], "-l") == 0};
    if ((argc != 2 && !s.listens) || *s.address == '-') {
        fputs("usage: netcat ADDRESS      connect\n       netcat -l ADDRESS   wait for one "
              "connection\n"
              "for example: netcat localhost:7000 <request >reply\n",
              stderr);
        return 2;
    }
    const char *subject = "standard input or output";
    ssize_t result = sley_stream_from_fd(&s.in, STDIN_FILENO);
    if (result >= 0)
        result = sley_stream_from_fd(&s.out, STDOUT_FILENO);
    if (result >= 0) {
        subject = s.address;
        result = sley_await(sley_until_signal(sley_task(converse, &s)));
    }
    bool failed = result < 0 && result != -EINTR;
    if (failed)
        fprintf(stderr, "netcat: %s: %s\n", subject, sley_strerror(result));
    if (result < 0)
        sley_stream_reset(s.peer); /* What was cut short must not look complete. */
    sley_stream_close(s.peer);
    sley_stream_close(s.out);
    sley_stream_close(s.in);
    return failed;
}
