/* What the server examples share: listening, saying so, and stopping at a signal. */
#ifndef SERVING_H
#define SERVING_H

#include <sley/sley.h>

#include <signal.h>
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

/* Serves until SIGINT or SIGTERM, and gives the program's exit status. */
static inline int serve_until_signal(const char *program, const char *address, sley_serve_fn *fn,
                                     void *arg, const sley_serve_options *options)
{
    sley_signals *signals = NULL;
    sley_listener *listener = NULL;
    ssize_t result = sley_signals_create(&signals, (int[]){SIGINT, SIGTERM}, 2);
    if (result >= 0)
        result = sley_listen(&listener, address, NULL);
    if (result >= 0)
        result = announce(stdout, listener);
    if (result >= 0) {
        /* The port is freed at once, for a successor, while connections have their grace. */
        ssize_t served = 0;
        sley_future *serving =
            sley_spawn(sley_into(&served, sley_serve(listener, fn, arg, options)));
        result = sley_await(sley_any_of(sley_join(serving), sley_signals_wait(signals)));
        sley_listener_close(listener);
        listener = NULL;
        if (result >= 0)
            result = result == 0 ? served : 0;
        (void)sley_future_stop(serving);
        sley_future_release(serving);
    }
    if (result < 0)
        fprintf(stderr, "%s: cannot serve %s: %s\n", program, address, sley_strerror(result));
    sley_listener_close(listener);
    sley_signals_destroy(signals);
    return result < 0;
}

#endif
