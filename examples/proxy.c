/* Relays each connection to a target: proxy LISTEN TARGET [IDLE_SECONDS [GRACE_SECONDS]]
 *
 * The end of either direction is passed on, and so is a reset. A connection on which nothing moves
 * is dropped. After SIGINT or SIGTERM, those that are open may go on for the grace. */
#include "serving.h"

#include <stdlib.h>

#define CONNECT_LIMIT SLEY_S(10)

enum { LOOKS = 4, MOST_SECONDS = 1000000 };

static const char *target_address;
static sley_ns idle_limit = SLEY_S(300);

static sley_op *pass_on(sley_stream *from, sley_stream *to, size_t *copied)
{
    return sley_sequence(sley_copy_n(from, to, SIZE_MAX, copied), sley_stream_shutdown(to));
}

/* It looks at the counts now and then, so the bytes themselves never touch a timer. */
static ssize_t fail_when_idle(void *arg)
{
    const size_t *copied = arg;
    for (int idle_looks = 0; idle_looks < LOOKS;) {
        size_t before = copied[0] + copied[1];
        ssize_t result = sley_await(sley_sleep(idle_limit / LOOKS));
        if (result < 0)
            return result;
        idle_looks = copied[0] + copied[1] == before ? idle_looks + 1 : 0;
    }
    return -ETIMEDOUT;
}

static ssize_t relay(sley_stream *client, void *arg)
{
    (void)arg;
    sley_stream *target;
    ssize_t result =
        sley_await(sley_timeout(CONNECT_LIMIT, sley_connect(&target, target_address, NULL)));
    if (result < 0) {
        if (!sley_cancelled())
            fprintf(stderr, "proxy: cannot reach %s: %s\n", target_address, sley_strerror(result));
        return result;
    }
    size_t copied[2] = {0};
    sley_op *both_ways =
        sley_all_ok(pass_on(client, target, &copied[0]), pass_on(target, client, &copied[1]));
    result = -ENOMEM;
    (void)sley_await(sley_any_of(sley_into(&result, both_ways), sley_task(fail_when_idle, copied)));
    if (result < 0)
        sley_stream_reset(target); /* sley_serve resets the client. */
    sley_stream_close(target);
    return result;
}

static bool parse_seconds(const char *text, sley_ns *out)
{
    char *end;
    double seconds = strtod(text, &end);
    bool valid = end != text && *end == '\0' && seconds >= 0 && seconds <= MOST_SECONDS;
    if (valid)
        *out = (sley_ns)(seconds * 1e9);
    return valid;
}

int main(int argc, char **argv)
{
    sley_serve_options options = {.grace = SLEY_S(5)};
    if (argc < 3 || argc > 5 || (argc > 3 && !parse_seconds(argv[3], &idle_limit)) ||
        (argc > 4 && !parse_seconds(argv[4], &options.grace))) {
        fputs("usage: proxy LISTEN TARGET [IDLE_SECONDS [GRACE_SECONDS]]\n"
              "for example: proxy 127.0.0.1:8080 localhost:80\n"
              "IDLE_SECONDS is 300 by default, or 0 for no limit. GRACE_SECONDS is 5.\n",
              stderr);
        return 2;
    }
    if (idle_limit == 0)
        idle_limit = SLEY_FOREVER;
    target_address = argv[2];
    return serve_until_signal("proxy", argv[1], relay, NULL, &options);
}
