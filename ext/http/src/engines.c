/* Chooses a request's engine from those of its loop.
 *
 * A multi handle keeps one set of parsed authorities, and the connections and TLS sessions that
 * were verified with it. So each set has engines of its own, which end when its files change.
 * Each HTTP version has its own too, or libcurl would reuse a connection of the other. */
#include "engine.h"

enum { MAX_ENGINES = 16 };

/* A request to an http URL needs authorities only if it is redirected, so it seldom checks them. */
#define PLAIN_CHECK_INTERVAL SLEY_S(1)

typedef sley__http_engine engine;

typedef struct engines {
    engine *first; /* The most recently used. */
} engines;

/* Takes the engine out of the list. It ends with its last transfer. */
static void retire(engine **link)
{
    engine *e = *link;
    *link = e->next;
    e->retired = true;
    if (e->transfers == 0)
        sley__http_engine_destroy(e);
}

static void close_engines(void *arg)
{
    engines *all = arg;
    while (all->first)
        retire(&all->first);
}

/* Takes the engine that fits out of the list. If there is none, it makes room for one. */
static engine *take_engine(engines *all, const sley__http_authorities *authorities, bool http2,
                           sley_ns max_age)
{
    engine **link = &all->first;
    for (size_t count = 1; *link; link = &(*link)->next, count++) {
        engine *e = *link;
        bool fits = e->http2 == http2 && sley__http_trust_is_for(e->trust, authorities);
        if (fits && sley__http_trust_is_current(e->trust, max_age)) {
            *link = e->next;
            return e;
        }
        if (fits || count == MAX_ENGINES) {
            retire(link);
            break;
        }
    }
    return NULL;
}

engine *sley__http_join_engine(const sley_http_request *request)
{
    static const sley_local_class cls = {sizeof(engines), close_engines};
    engines *all = sley__http_initialise() ? sley_loop_local(&cls) : NULL;
    if (!all)
        return NULL;
    bool http2 = sley__http_libcurl.has_http2 && sley__http_wants_http2(request);
    sley__http_authorities authorities = sley__http_find_authorities(request->ca_file);
    sley_ns max_age = sley__http_is_plain(request->url) ? PLAIN_CHECK_INTERVAL : 0;
    engine *e = take_engine(all, &authorities, http2, max_age);
    if (!e)
        e = sley__http_engine_create(&authorities, http2);
    if (e) {
        e->next = all->first;
        all->first = e;
        e->transfers++;
    }
    return e;
}

void sley__http_leave_engine(engine *e)
{
    if (--e->transfers == 0 && e->retired)
        sley__http_engine_destroy(e);
}
