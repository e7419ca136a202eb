/* Runs a request as a task, which feeds the user's sink, beside one that asks the user's source. */
#include "transfer.h"

#include "../../text.h"

#include <stdlib.h>

static void give_up(sley__http_transfer *t, ssize_t error)
{
    sley__http_fail(t, error, "the request was given up %s it was sent",
                    t->response->sent ? "after" : "before");
}

/* ---- From the source ---- */

/* Gives how much the source has put into `buffer`, or the transfer's error. */
static ssize_t ask_source(sley__http_transfer *t, char *buffer, size_t given)
{
    const sley_http_request *r = t->request;
    size_t left = r->body_size ? r->body_size - given : SIZE_MAX;
    size_t cap = left < SLEY__HTTP_WINDOW ? left : SLEY__HTTP_WINDOW;
    ssize_t size = r->source(buffer, cap, r->arg);
    if (sley_cancelled())
        return -ECANCELED;
    if (size < 0)
        return sley__http_fail(t, size, "the source failed: %s", sley_strerror(size));
    if ((size_t)size > cap)
        return sley__http_fail(t, -EINVAL, "the source gave more than it had room for");
    if (size == 0 && r->body_size)
        return sley__http_fail(t, -EINVAL, "the source ended %zu bytes short of body_size", left);
    return size;
}

typedef struct upload {
    sley__http_transfer *transfer;
    char buffer[SLEY__HTTP_WINDOW];
} upload;

static ssize_t run_source(void *arg)
{
    upload *u = arg;
    sley__http_transfer *t = u->transfer;
    for (size_t given = 0; !t->outgoing_is_last;) {
        ssize_t size = sley_await(sley_event_wait(&t->hungry));
        sley_event_reset(&t->hungry);
        if (size == 0)
            size = ask_source(t, u->buffer, given);
        if (size < 0)
            return sley_cancelled() ? size : sley__http_fail(t, size, "%s", sley_strerror(size));
        given += (size_t)size;
        t->outgoing = u->buffer;
        t->outgoing_size = (size_t)size;
        t->outgoing_taken = 0;
        t->outgoing_is_last = size == 0 || given == t->request->body_size;
        sley__http_resume(t, CURLPAUSE_SEND);
    }
    return 0;
}

/* ---- To the sink ---- */

static int give_to_sink(sley__http_transfer *t, const char *data, size_t size)
{
    if (sley__http_count_body(t, size) < 0)
        return t->error;
    ssize_t result = t->request->sink(data, size, t->request->arg);
    if (result >= 0) {
        t->response->body_size += size;
        /* One read can expand to many parts, which must not hold the loop or outlast a cancel. */
        if (t->decoder && size == SLEY__HTTP_WINDOW)
            result = sley_await(sley_yield());
    }
    if (result == -ECANCELED)
        give_up(t, result);
    else if (result < 0)
        sley__http_fail(t, result, "the sink failed: %s", sley_strerror(result));
    return result < 0 ? t->error : 0;
}

/* libcurl fills one buffer while the sink has the other. False if the sink can get no more. */
static bool feed_sink(sley__http_transfer *t, sley__http_bytes *held)
{
    sley__http_bytes emptied = {held->data, 0, held->cap};
    *held = t->incoming;
    t->incoming = emptied;
    sley__http_resume(t, CURLPAUSE_RECV);
    return sley__http_decode(t, held->data, held->size, give_to_sink) == 0;
}

/* A sink also gets what came before a failure. */
static void receive(sley__http_transfer *t)
{
    sley__http_bytes held = {0};
    for (;;) {
        ssize_t status = 0;
        sley_event_reset(&t->changed);
        if (t->request->sink && t->incoming.size > 0) {
            status = sley_cancelled() ? -ECANCELED : 0;
            if (status == 0 && !feed_sink(t, &held))
                break;
        } else if (t->turned_away) {
            t->turned_away = false;
            sley__http_resume(t, CURLPAUSE_SEND);
        } else if (t->ended || t->error) {
            break;
        } else {
            status = sley_await(sley_event_wait(&t->changed));
        }
        if (status < 0) {
            give_up(t, status);
            break;
        }
    }
    free(held.data);
}

/* ---- The request's task ---- */

/* Gives the upload's memory, which libcurl may read until the transfer is released. */
static upload *exchange(sley__http_transfer *t)
{
    if (!t->request->source) {
        receive(t);
        return NULL;
    }
    upload *u = malloc(sizeof *u);
    if (u)
        u->transfer = t;
    sley_future *source = u ? sley_spawn(sley_task(run_source, u)) : NULL;
    ssize_t result;
    if (sley_future_done(source, &result) && result == -ENOMEM)
        sley__http_fail(t, result, "there is no memory to run the source");
    receive(t);
    (void)sley_future_stop(source);
    sley_future_release(source);
    return u;
}

typedef struct fetch {
    sley_http_request request;
    sley_http_response *response;
    const char *headers[]; /* And then the text of every string. */
} fetch;

static ssize_t run_fetch(void *arg)
{
    const fetch *f = arg;
    const sley_http_request *request = &f->request;
    sley_http_response unwanted = {0};
    sley__http_transfer t = {.request = request, .response = f->response ? f->response : &unwanted};
    upload *u = NULL;
    struct sley__http_simulated simulated = {0};
    if (sley_sim_seed()) {
        t.simulated = &simulated;
    } else if (sley_sim_offline()) {
        sley_log("an HTTP fetch cannot be simulated on a real thread: it would use the network");
        return sley__http_fail(&t, -ENOTSUP, "libcurl cannot be simulated");
    }
    if (sley__http_acquire(&t) == 0 && sley__http_set_receivers(&t) == 0 &&
        sley__http_set_request(&t) == 0 && sley__http_begin(&t) == 0) {
        u = exchange(&t);
        if (!t.error && sley__http_publish_head(&t) == 0 && sley__http_end_decoding(&t) == 0 &&
            !request->sink)
            sley__http_publish_body(&t);
        if (request->inspect)
            request->inspect(t.easy, request->arg);
    }
    sley__http_release(&t);
    ssize_t result = t.error ? t.error : t.response->status;
    if (result == -ECANCELED && t.response->sent && !t.only_reads)
        result = -EINPROGRESS;
    free(u);
    sley__http_free_decoder(&t);
    free(t.head.data);
    free(t.incoming.data);
    sley_http_response_free(&unwanted);
    return result;
}

/* ---- The op ---- */

static fetch *fetch_new(const sley_http_request *r)
{
    size_t count = 0;
    size_t size = sley__text_room(r->url) + sley__text_room(r->method) +
                  sley__text_room(r->ca_file) + sley__text_room(r->cert_file) +
                  sley__text_room(r->key_file);
    while (r->headers && r->headers[count])
        size += sley__text_room(r->headers[count++]);
    fetch *f = malloc(sizeof *f + (count + 1) * sizeof *f->headers + size);
    if (!f)
        return NULL;
    char *room = (char *)&f->headers[count + 1];
    for (size_t i = 0; i < count; i++)
        f->headers[i] = sley__text_keep(&room, r->headers[i]);
    f->headers[count] = NULL;
    f->request = *r;
    f->request.headers = f->headers;
    f->request.url = sley__text_keep(&room, r->url);
    f->request.method = sley__text_keep(&room, r->method);
    f->request.ca_file = sley__text_keep(&room, r->ca_file);
    f->request.cert_file = sley__text_keep(&room, r->cert_file);
    f->request.key_file = sley__text_keep(&room, r->key_file);
    return f;
}

sley_op *sley_http_fetch(const sley_http_request *request, sley_http_response *response)
{
    if (response)
        *response = (sley_http_response){0};
    if (request && request->body && request->body_size == 0)
        sley_log_mistake("an HTTP request has a body but no body_size, so its body is sent empty");
    fetch *f = fetch_new(request ? request : &(sley_http_request){0});
    if (!f)
        return NULL;
    f->response = response;
    return sley_finally(sley_task(run_fetch, f), free, f);
}

sley_op *sley_http_get(const char *url, sley_http_response *response)
{
    return sley_http_fetch(&(sley_http_request){.url = url}, response);
}
