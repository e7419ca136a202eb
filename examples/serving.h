/* What the server examples share: listening, saying so, and stopping at a signal. */
#ifndef SERVING_H
#define SERVING_H

#include <sley/sley.h>

#include <stdio.h>

static inline int announce(FILE *out, const sley_listener *listener)
{
    sley_addr bound;
    char text[SLEY_ADDR_TEXT];
    int status = sley_listener_addr(listener, &bound);
    if (status == 0) {
        fprintf(out, "listening on %s\n", sley_addr_format(&bound, text));
        fflush(out);
    }
    return status;
}

struct service {
    const char *address;
    sley_serve_fn *fn;
    void *arg;
    const sley_serve_options *options;
};

static inline ssize_t listen_and_serve(void *arg)
{
    const struct service *s = arg;
    sley_listener *listener;
    ssize_t result = sley_listen(&listener, s->address, NULL);
    if (result >= 0)
        result = announce(stdout, listener);
    sley_future *serving = NULL;
    if (result >= 0) {
        serving = sley_spawn(sley_serve(listener, s->fn, s->arg, s->options));
        result = sley_await(sley_join(serving));
    }
    /* The port is freed at once, for a successor, while connections have their grace. */
    sley_listener_close(listener);
    (void)sley_future_stop(serving);
    sley_future_release(serving);
    return result;
}

/* Serves until SIGINT or SIGTERM, and gives the program's exit status. */
static inline int serve_until_signal(const char *program, const char *address, sley_serve_fn *fn,
                                     void *arg, const sley_serve_options *options)
{
    struct service service = {address, fn, arg, options};
    ssize_t result = sley_await(sley_until_signal(sley_task(listen_and_serve, &service)));
    if (result >= 0 || result == -EINTR)
        return 0;
    fprintf(stderr, "%s: cannot serve %s: %s\n", program, address, sley_strerror(result));
    return 1;
}

#endif
