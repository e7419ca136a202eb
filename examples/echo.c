/* A TCP echo server: echo ADDRESS [THREADS] */
#include "serving.h"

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
    int error = threads == 1 ? 0 : sley_pool_create(&pool, threads ? (int)threads : -1);
    if (error < 0) {
        fprintf(stderr, "echo: cannot start its threads: %s\n", sley_strerror(error));
        return 1;
    }
    sley_serve_options options = {.executor = pool ? sley_pool_executor(pool) : NULL};
    int status = serve_until_signal("echo", argv[1], echo, NULL, &options);
    sley_pool_destroy(pool);
    return status;
}
