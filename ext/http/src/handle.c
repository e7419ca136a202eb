/* Gives each transfer an easy handle, and takes it back for reuse. */
#include "engine.h"

enum { SPARE_CONNECTIONS = 64 };

static void set_defaults(sley__http_transfer *t)
{
    sley__http_set(t, CURLOPT_NOSIGNAL, 1L);
    /* A cancel leaves getaddrinfo() to end on its own thread, rather than wait for it. */
    sley__http_set(t, CURLOPT_QUICK_EXIT, 1L);
    sley__http_set(t, CURLOPT_OPENSOCKETFUNCTION, sley__http_open_socket);
    sley__http_set(t, CURLOPT_CLOSESOCKETFUNCTION, sley__http_close_socket);
    sley__http_set(t, CURLOPT_CLOSESOCKETDATA, t->engine);
    /* Fewer reads for a large body. It is refused if the handle has kept an earlier buffer. */
    (void)curl_easy_setopt(t->easy, CURLOPT_BUFFERSIZE, (long)SLEY__HTTP_WINDOW);
    sley__http_set(t, CURLOPT_DEFAULT_PROTOCOL, "https");
    sley__http_set(t, CURLOPT_PROTOCOLS_STR, "http,https"); /* This holds for redirects too. */
    sley__http_set(t, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    sley__http_set(t, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    sley__http_set(t, CURLOPT_ACCEPT_ENCODING, "gzip");
    sley__http_set(t, CURLOPT_HTTP_CONTENT_DECODING, 0L);
    /* With no limit at all, libcurl would ignore a length that overflows. */
    sley__http_set(t, CURLOPT_MAXFILESIZE_LARGE, (curl_off_t)INT64_MAX);
    sley__http_set(t, CURLOPT_HTTP_VERSION,
                   (long)(t->engine->http2 ? CURL_HTTP_VERSION_2TLS : CURL_HTTP_VERSION_1_1));
    sley__http_trust_apply(t->engine->trust, t);
}

/* A reset and the defaults cost a tenth of a small request, so they are spared where possible.
 * Nothing here can fail, which would spoil a request that has succeeded. */
static sley__http_spare make_spare(const sley__http_transfer *t)
{
    if (t->customised) {
        curl_easy_reset(t->easy);
    } else {
        (void)curl_easy_setopt(t->easy, CURLOPT_HTTPHEADER, (struct curl_slist *)NULL);
        (void)curl_easy_setopt(t->easy, CURLOPT_ERRORBUFFER, (char *)NULL);
    }
    return (sley__http_spare){t->easy, .has_defaults = !t->customised};
}

int sley__http_acquire(sley__http_transfer *t)
{
    t->socket = -1;
    if (t->simulated) {
        t->easy = sley__http_initialise() ? curl_easy_init() : NULL;
        return t->easy ? 0 : sley__http_fail(t, -ENOMEM, "libcurl cannot be set up");
    }
    sley__http_engine *e = t->engine = sley__http_join_engine(t->request);
    sley__http_spare spare = {0};
    if (e)
        spare = e->spare_count ? e->spare[--e->spare_count]
                               : (sley__http_spare){.easy = curl_easy_init()};
    t->easy = spare.easy;
    if (!t->easy)
        return sley__http_fail(t, -ENOMEM, "libcurl cannot be set up");
    /* libcurl's own limit shrinks with the transfers, and would close a burst's connections. */
    if (e->transfers > e->most_transfers) {
        e->most_transfers = e->transfers;
        curl_multi_setopt(e->multi, CURLMOPT_MAXCONNECTS, e->transfers + SPARE_CONNECTIONS);
    }
    if (!spare.has_defaults)
        set_defaults(t);
    sley__http_set(t, CURLOPT_PRIVATE, (void *)t);
    sley__http_set(t, CURLOPT_ERRORBUFFER, t->curl_why);
    return sley__http_set(t, CURLOPT_OPENSOCKETDATA, t);
}

int sley__http_begin(sley__http_transfer *t)
{
    if (t->simulated)
        return sley__http_sim_begin(t);
    CURLMcode code = sley__http_engine_add(t->engine, t->easy);
    if (code == CURLM_OK)
        return 0;
    return sley__http_fail(t, code == CURLM_OUT_OF_MEMORY ? -ENOMEM : -EIO, "%s",
                           curl_multi_strerror(code));
}

void sley__http_resume(sley__http_transfer *t, int direction)
{
    if (!(t->paused & direction) || t->ended || t->error)
        return;
    t->paused &= ~direction;
    if (t->simulated) {
        sley__http_sim_wake(t);
        return;
    }
    if (direction == CURLPAUSE_RECV)
        sley__http_hold_input(t, false);
    t->resuming = true;
    sley__http_check(t, curl_easy_pause(t->easy, t->paused));
    t->resuming = false;
}

void sley__http_release(sley__http_transfer *t)
{
    sley__http_engine *e = t->engine;
    if (t->simulated) {
        sley__http_sim_release(t);
        curl_easy_cleanup(t->easy);
    } else if (t->easy) {
        sley__http_hold_input(t, false);
        curl_multi_remove_handle(e->multi, t->easy);
        /* A reset keeps cookies and the like, which the user may have turned on. */
        if (!t->request->prepare && !t->error && e->spare_count < SLEY__HTTP_SPARE_HANDLES)
            e->spare[e->spare_count++] = make_spare(t);
        else
            curl_easy_cleanup(t->easy);
    }
    curl_slist_free_all(t->header_list);
    if (e)
        sley__http_leave_engine(e);
}
