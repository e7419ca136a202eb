/* A TCP echo server: echo ADDRESS */
#include <sley/sley.h>

#include <signal.h>
#include <stdio.h>

/* Peeking borrows the stream's own buffer, so an idle connection holds none. */
static ssize_t echo(sley_stream *s, void *arg)
{
    (void)arg;
    for (;;) {
        const void *data;
        ssize_t n = sley_await(sley_peek(s, &data, 1));
        if (n > 0)
            n = sley_await(sley_write(s, data, (size_t)n));
        if (n <= 0)
            return n;
        sley_consume(s, (size_t)n);
    }
}

static ssize_t serve_until_signal(sley_listener *listener, sley_signals *signals)
{
    sley_addr bound;
    char text[SLEY_ADDR_TEXT];
    ssize_t served = sley_listener_addr(listener, &bound);
    if (served < 0)
        return served;
    printf("listening on %s\n", sley_addr_format(&bound, text));
    fflush(stdout);

    ssize_t winner = sley_await(sley_any_of(
        sley_into(&served, sley_serve(listener, echo, NULL, NULL)), sley_signals_wait(signals)));
    return winner == 0 ? served : winner;
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fprintf(stderr, "usage: echo ADDRESS\nfor example: echo 127.0.0.1:7000\n");
        return 2;
    }
    sley_listener *listener = NULL;
    sley_signals *signals = NULL;
    ssize_t result = sley_signals_create(&signals, (int[]){SIGINT, SIGTERM}, 2);
    if (result >= 0)
        result = sley_listen(&listener, argv[1], NULL);
    if (result >= 0)
        result = serve_until_signal(listener, signals);
    if (result < 0)
        fprintf(stderr, "echo: cannot serve %s: %s\n", argv[1], sley_strerror(result));
    sley_listener_close(listener);
    sley_signals_destroy(signals);
    return result < 0;
}
