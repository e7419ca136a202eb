/* What the tests of the HTTP client share. */
#include "client.h"
#include "curl_lookups.h"

#include <stdio.h>
#include <string.h>

sley_http_response response;
sem_t lookup_began, lookup_may_end;

ssize_t fetch(sley_http_request request)
{
    sley_http_response_free(&response);
    return sley_await(sley_http_fetch(&request, &response));
}

const char *url_of(const char *scheme, const char *address, const char *path)
{
    static char urls[8][256];
    static size_t next;
    char *url = urls[next++ % COUNT_OF(urls)];
    (void)snprintf(url, sizeof urls[0], "%s://%s%s", scheme, address, path);
    return url;
}

void assert_why(const char *words)
{
    if (!strstr(response.why, words))
        fail_msg("'%s' is not in '%s'", words, response.why);
}

ssize_t give_pattern(void *buf, size_t cap, void *flow)
{
    struct flow *f = flow;
    size_t size = 1 + random_below(cap);
    size = size < f->size - f->given ? size : f->size - f->given;
    memcpy(buf, pattern_at(f->given), size);
    f->given += size;
    return random_below(4) == 0 && sley_await(sley_yield()) < 0 ? -ECANCELED : (ssize_t)size;
}

ssize_t take_pattern(const void *data, size_t size, void *flow)
{
    struct flow *f = flow;
    bool stalls = f->taken < f->stall_at && f->taken + size >= f->stall_at;
    if (stalls)
        sley_event_set(&f->stalled, 0);
    ssize_t waited = stalls                 ? sley_await(sley_event_wait(&f->go))
                     : random_below(2) == 0 ? sley_await(sley_yield())
                                            : 0;
    check(size > 0 && pattern_matches(data, size, f->taken));
    f->taken += size;
    f->largest_part = size > f->largest_part ? size : f->largest_part;
    return waited;
}

static void on_lookup(const char *name)
{
    if (strcmp(name, "slow.test") == 0) {
        sem_post(&lookup_began);
        sem_wait(&lookup_may_end);
        sem_post(&lookup_may_end); /* Newer releases of libcurl look up each family apart. */
    }
}
