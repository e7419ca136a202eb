/* A TCP echo server: echo ADDRESS [THREADS] */
#include <sley/sley.h>

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_THREADS = 4096 };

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

static ssize_t serve_until_signal(sley_listener *listener, sley_signals *signals, sley_pool *pool)
{
    sley_addr bound;
    char text[SLEY_ADDR_TEXT];
    ssize_t served = sley_listener_addr(listener, &bound);
    if (served < 0)
        return served;
    printf("listening on %s\n", sley_addr_format(&bound, text));
    fflush(stdout);

    sley_serve_options options = {.executor = pool ? sley_pool_executor(pool) : NULL};
    ssize_t winner =
        sley_await(sley_any_of(sley_into(&served, sley_serve(listener, echo, NULL, &options)),
                               sley_signals_wait(signals)));
    return winner == 0 ? served : winner;
}

int main(int argc, char **argv)
{
    char *end = NULL;
    long threads = argc == 3 ? strtol(argv[2], &end, 10) : 1;
    if (argc < 2 || argc > 3 || (end && (*end || end == argv[2])) || threads < 0 ||
        threads > MOST_THREADS) {
        fprintf(stderr,
                "usage: echo ADDRESS [THREADS]\nfor example: echo 127.0.0.1:7000 4\n"
                "THREADS is from 1 (the default) to %d, or 0 for one on each CPU.\n",
                MOST_THREADS);
        return 2;
    }
    sley_pool *pool = NULL;
    sley_listener *listener = NULL;
    sley_signals *signals = NULL;
    ssize_t result = sley_signals_create(&signals, (int[]){SIGINT, SIGTERM}, 2);
    if (result >= 0)
        result = sley_listen(&listener, argv[1], NULL);
    if (result >= 0 && threads != 1)
        result = sley_pool_create(&pool, threads ? (int)threads : -1);
    if (result >= 0)
        result = serve_until_signal(listener, signals, pool);
    if (result < 0)
        fprintf(stderr, "echo: cannot serve %s: %s\n", argv[1], sley_strerror(result));
    sley_listener_close(listener);
    sley_pool_destroy(pool);
    sley_signals_destroy(signals);
    return result < 0;
}
