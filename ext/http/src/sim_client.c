/* Does libcurl's part of a transfer on the simulation.
 *
 * A task takes the body from the same callback as libcurl, gives the reply to the same callbacks,
 * and follows redirects. So checks, limits, decompression, sinks and sources are the real ones.
 * The functions that give an int give 0 or the transfer's error. */
#include "sim_call.h"

#include "../../text.h"

#include <stdlib.h>

enum { LARGEST_PART = 16 * 1024 };

typedef struct sley__http_simulated simulated;

/* ---- Waiting ---- */

static int await_step(sley__http_transfer *t, sley_op *op)
{
    ssize_t result = sley_await(op);
    return result < 0 ? sley__http_fail(t, result, "%s", sley_strerror(result)) : t->error;
}

/* The news may be the server's, the end of a pause, or that the transfer is given up. */
static int await_news(sley__http_transfer *t)
{
    sley_event *news = &t->simulated->call->client_news;
    if (!t->error)
        await_step(t, sley_event_wait(news));
    sley_event_reset(news);
    return t->error;
}

void sley__http_sim_wake(sley__http_transfer *t)
{
    if (t->simulated->call)
        sley_event_set(&t->simulated->call->client_news, 0);
}

/* ---- Where the request goes ---- */

/* Without the path, user and password: what must stay the same for credentials to be sent on. */
static bool same_origin(CURLU *a, CURLU *b)
{
    static const CURLUPart parts[] = {CURLUPART_SCHEME, CURLUPART_HOST, CURLUPART_PORT};
    bool same = true;
    for (size_t i = 0; same && i < sizeof parts / sizeof *parts; i++) {
        char *one = NULL, *other = NULL;
        (void)curl_url_get(a, parts[i], &one, CURLU_DEFAULT_PORT);
        (void)curl_url_get(b, parts[i], &other, CURLU_DEFAULT_PORT);
        same = one && other && sley__text_equal_nocase(one, other);
        curl_free(one);
        curl_free(other);
    }
    return same;
}

/* `target` is relative to the present URL, if there is one. */
static int aim_at(sley__http_transfer *t, const char *target)
{
    simulated *s = t->simulated;
    bool was_secure = s->url && !sley__http_is_plain(s->url);
    unsigned flags = s->url ? CURLU_URLENCODE | CURLU_ALLOW_SPACE : CURLU_DEFAULT_SCHEME;
    char *url = NULL;
    CURLUcode code =
        curl_url_set(s->place, CURLUPART_URL, target, flags | CURLU_NON_SUPPORT_SCHEME);
    if (code == CURLUE_OK)
        code = curl_url_get(s->place, CURLUPART_URL, &url, 0);
    if (code == CURLUE_OUT_OF_MEMORY)
        return sley__http_check(t, CURLE_OUT_OF_MEMORY);
    if (code != CURLUE_OK)
        return sley__http_fail_unreached(t, -EINVAL, curl_url_strerror(code));
    curl_free(s->url);
    s->url = url;
    if (!sley__http_is_plain(url) && !sley__text_starts_nocase(url, "https:"))
        return sley__http_fail_unreached(t, -EPROTONOSUPPORT, "the scheme is not http or https");
    if (was_secure && sley__http_is_plain(url) && !t->request->insecure_redirects)
        return sley__http_fail_insecure_redirect(t);
    return 0;
}

static int follow(sley__http_transfer *t, const char *location)
{
    static const char *const credentials[] = {"Authorization:", "Cookie:", "Host:", NULL};
    simulated *s = t->simulated;
    if (s->redirects++ == sley__http_redirect_limit(t->request))
        return sley__http_check(t, CURLE_TOO_MANY_REDIRECTS);
    CURLU *before = curl_url_dup(s->place);
    if (!before)
        return sley__http_check(t, CURLE_OUT_OF_MEMORY);
    if (aim_at(t, location) == 0 && !same_origin(before, s->place))
        sley__http_drop_headers(t, credentials);
    curl_url_cleanup(before);
    return t->error ? t->error : sley__http_prepare_redirect(t);
}

/* ---- Sending ---- */

static int connect_to_server(sley__http_transfer *t)
{
    simulated *s = t->simulated;
    const char *method = t->body_dropped ? "GET" : sley__http_method_of(t->request);
    if (await_step(t, sley__sim_travel()) < 0)
        return t->error;
    int error = sley__http_call_open(&s->call, s->url, method, t->header_list);
    if (error == -ENOTSUP)
        sley_log("an HTTP fetch cannot be simulated without a server: run sley_http_sim_serve");
    while (!error && !s->call->connected && !s->call->ended)
        if (await_news(t) < 0)
            return t->error;
    if (!error && !s->call->connected)
        error = s->call->error;
    return error ? sley__http_fail_unreached(t, error, sley_strerror(error)) : 0;
}

static int send_request(sley__http_transfer *t)
{
    sley__http_call *call = t->simulated->call;
    t->response->sent = true;
    for (bool more = !t->body_dropped && (t->request->body || t->request->source); more;) {
        char part[LARGEST_PART];
        size_t size = sley__http_give_body(part, 1, sizeof part, t);
        if (size == CURL_READFUNC_PAUSE)
            await_news(t);
        else if (!sley__http_bytes_add(&call->body, part, size))
            sley__http_check(t, CURLE_OUT_OF_MEMORY);
        more = size > 0 && !t->error && !call->ended;
    }
    call->sent = !t->error;
    sley_event_set(&call->server_news, 0);
    return t->error;
}

/* ---- Receiving ---- */

static int fail_as_server_did(sley__http_transfer *t, int error)
{
    return sley__http_fail(t, error, "the simulated server failed: %s", sley_strerror(error));
}

static int receive_head(sley__http_transfer *t)
{
    const sley__http_call *call = t->simulated->call;
    while (!call->status && !call->ended)
        if (await_news(t) < 0)
            return t->error;
    if (await_step(t, sley__sim_travel()) < 0)
        return t->error;
    if (!call->status)
        return call->error ? fail_as_server_did(t, call->error)
                           : sley__http_check(t, CURLE_GOT_NOTHING);
    t->simulated->status = call->status;
    for (char *line = call->head.data; *line && !t->error;) {
        size_t size = strcspn(line, "\n") + 1;
        (void)sley__http_take_line(line, 1, size, t);
        line += size;
    }
    return t->error;
}

/* The seed decides where a body is cut into parts. Gives how many bytes were taken. */
static size_t deliver_part(sley__http_transfer *t, size_t offset, size_t most)
{
    size_t size = most < LARGEST_PART ? most : LARGEST_PART;
    if (sley_sim_random(2))
        size = 1 + (size_t)sley_sim_random(size);
    if (await_step(t, sley__sim_travel()) < 0)
        return 0;
    char *part = t->simulated->call->output.data + offset;
    return sley__http_take_body(part, 1, size, t) == size ? size : 0;
}

static int receive_body(sley__http_transfer *t)
{
    const sley__http_call *call = t->simulated->call;
    const char *stated = sley__http_head_value(t, "Content-Length");
    uint64_t length = stated ? strtoull(stated, NULL, 10) : UINT64_MAX;
    bool has_length = stated;
    for (size_t taken = 0; taken < length && !t->error;) {
        size_t arrived = call->output.size < length ? call->output.size : (size_t)length;
        if (taken < arrived && !(t->paused & CURLPAUSE_RECV))
            taken += deliver_part(t, taken, arrived - taken);
        else if (taken < arrived || !call->ended)
            await_news(t);
        else if (call->error)
            return fail_as_server_did(t, call->error);
        else
            return sley__http_check(t, has_length ? CURLE_PARTIAL_FILE : CURLE_OK);
    }
    return t->error;
}

/* ---- The task ---- */

static void hang_up(simulated *s)
{
    sley__http_call *call = s->call;
    s->call = NULL;
    sley__http_call_abandon(call);
}

static ssize_t run_transfer(void *arg)
{
    sley__http_transfer *t = arg;
    aim_at(t, t->request->url);
    while (!t->error && connect_to_server(t) == 0 && send_request(t) == 0 && receive_head(t) == 0) {
        bool may_follow = t->redirect && t->request->max_redirects >= 0;
        const char *location = may_follow ? sley__http_head_value(t, "Location") : NULL;
        if (!location || !location[0]) {
            if (sley__http_has_body(t, t->simulated->status))
                receive_body(t);
            break;
        }
        hang_up(t->simulated);
        follow(t, location);
    }
    hang_up(t->simulated);
    t->ended = true;
    sley_event_set(&t->changed, 0);
    return 0;
}

/* Shielded, since the request may be under a shield in a scope that is cancelled. */
int sley__http_sim_begin(sley__http_transfer *t)
{
    simulated *s = t->simulated;
    s->place = curl_url();
    if (s->place)
        s->task = sley_spawn(sley_shield(SLEY_FOREVER, sley_task(run_transfer, t)));
    return sley_future_done(s->task, NULL) && !t->ended ? sley__http_check(t, CURLE_OUT_OF_MEMORY)
                                                        : 0;
}

/* A task that is still under way has a transfer that has failed, and sees that when it wakes. */
void sley__http_sim_release(sley__http_transfer *t)
{
    simulated *s = t->simulated;
    sley__http_sim_wake(t);
    (void)sley_future_stop(s->task);
    sley_future_release(s->task);
    curl_free(s->url);
    curl_url_cleanup(s->place);
}
