/* Rows for the HTTP client, against a server on loopback that answers when it is released. */
#include "driver.h"

#include "support/net.h"
#include "support/streams.h"

#include <sley/http.h>

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

static struct server server;
static sley_future *serving;
static sley_event released;
static sley_http_response response;
static size_t given, taken;

/* Each trial's request has a number. One that is said to be unsent must never arrive, however late,
 * and none may arrive twice. */
static size_t number;
static atomic_int arrivals[4096];

static ssize_t answer(sley_stream *s, void *unused)
{
    (void)unused;
    char head[1024] = "";
    while (sley_await(sley_read_until(s, head, sizeof head - 1, "\r\n\r\n", 4)) > 0) {
        size_t seen = strtoul(strchr(head, '/') + 1, NULL, 10);
        check(seen == 0 || arrivals[seen]++ == 0);
        if ((head[0] == 'P' && sley_await(sley_read_exact(s, head, 4)) != 4) ||
            sley_await(sley_event_wait(&released)) < 0)
            break;
        (void)sley_await(write_text(s, "HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nbody"));
    }
    return 0;
}

static int set_up(void **state)
{
    (void)state;
    server = server_open(LOOPBACK4, NULL);
    serving = sley_spawn_on(elsewhere(), sley_serve(server.listener, answer, NULL, NULL));
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    (void)sley_future_stop(serving);
    sley_future_release(serving);
    server_close(&server);
    return 0;
}

static const char *url_for(size_t request)
{
    static char url[SLEY_ADDR_TEXT + 32];
    (void)snprintf(url, sizeof url, "http://%s/%zu", server.address, request);
    return url;
}

static void hold_answers(void)
{
    if (++number == COUNT_OF(arrivals))
        abort();
    given = taken = 0;
    sley_event_reset(&released);
}

static void release_answers(void) { sley_event_set(&released, 0); }

static ssize_t give(void *buf, size_t cap, void *unused)
{
    (void)unused;
    ssize_t result = sley_await(sley_yield());
    if (result < 0 || given == 4 || !check(cap != 0))
        return result;
    *(char *)buf = "data"[given++];
    return 1;
}

static ssize_t take(const void *data, size_t size, void *unused)
{
    (void)unused;
    ssize_t result = sley_await(sley_yield());
    if (result == 0 && check(taken + size <= 4 && memcmp(data, &"body"[taken], size) == 0))
        taken += size;
    return result;
}

#define FETCH(...) \
    sley_http_fetch(&(sley_http_request){.url = url_for(number), __VA_ARGS__}, LEND(response))
MAKER(make_get, sley_http_get(url_for(number), LEND(response)))
MAKER(make_post, FETCH(.body = lend_bytes("data", 4), .body_size = 4))
MAKER(make_streamed, FETCH(.source = give, .body_size = 4, .sink = take))

static void audit_fetch(ssize_t result)
{
    bool reads = this_row->make == make_get;
    if (result >= 0) {
        check(result == 200 && response.sent && arrivals[number] == 1 && response.body_size == 4);
        check(response.body ? strcmp(response.body, "body") == 0 : taken == 4);
    } else {
        check_equal(result, response.sent && !reads ? -EINPROGRESS : -ECANCELED);
        check(!response.body && (this_row->make != make_streamed || response.body_size == taken));
        check(response.sent || arrivals[number]++ == 0);
    }
    sley_http_response_free(&response);
    /* Every other trial finds a connection to reuse. */
    if (number % 2 == 0)
        check_equal(sley_await(sley_http_get(url_for(0), NULL)), 200);
}

#define FETCHING(make, traits) hold_answers, make, release_answers, audit_fetch, WORKS | (traits), 3

static const struct row rows[] = {
    ROW(sley_http_get, "", FETCHING(make_get, ANY_THREAD)),
    ROW(sley_http_fetch, "_that_posts", FETCHING(make_post, ANY_THREAD | LOOSE)),
    ROW(sley_http_fetch, "_with_source_and_sink", FETCHING(make_streamed, LOOSE)),
};

RUN_ROWS(rows, set_up, tear_down)
