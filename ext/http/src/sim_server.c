/* The server's side of requests on the simulation: runs the test's functions for each. */
#include "sim_call.h"

#include "../../text.h"

#include <stdlib.h>

typedef sley__http_call call;

typedef struct server {
    sley__sim_server calls;
    sley_http_sim_server functions;
} server;

static server *simulations_server(void)
{
    static const char key;
    return sley_sim_local(&key, sizeof(server));
}

/* ---- A call's life ---- */

static void release(call *c)
{
    if (--c->references > 0)
        return;
    free(c->body.data);
    free(c->head.data);
    free(c->output.data);
    free(c);
}

static void finish(void *arg)
{
    call *c = arg;
    c->ended = true;
    sley_event_set(&c->client_news, 0);
    release(c);
}

/* To the client, a server that is stopped has gone away. */
static int as_seen_by_client(ssize_t result, int if_stopped)
{
    if (result == -ECANCELED)
        return if_stopped;
    return result < 0 ? (int)result : 0;
}

static ssize_t receive_and_answer(call *c, const sley_http_sim_server *functions)
{
    ssize_t result = sley_await(sley_event_wait(&c->server_news));
    if (result < 0 || !c->sent || (result = sley_await(sley__sim_travel())) < 0)
        return result;
    c->request.body = c->body.data;
    c->request.body_size = c->body.size;
    return functions->answer(&c->request, c, functions->arg);
}

static ssize_t answer(void *arg)
{
    call *c = arg;
    const sley_http_sim_server functions = simulations_server()->functions;
    ssize_t result = functions.connect ? functions.connect(c->request.url, functions.arg) : 0;
    c->error = as_seen_by_client(result, -ECONNREFUSED);
    if (c->error)
        return 0;
    c->connected = true;
    sley_event_set(&c->client_news, 0);
    c->error = as_seen_by_client(receive_and_answer(c, &functions), -ECONNRESET);
    return 0;
}

/* The lines are in libcurl's form, where "Name:" is not sent, and "Name;" is sent empty. */
static void keep_headers(call *c, const struct curl_slist *line, char **room)
{
    for (size_t count = 0; line; line = line->next) {
        size_t name = strcspn(line->data, ":;");
        const char *rest = line->data + name;
        if (!rest[0] || (rest[0] == ':' && !rest[1 + strspn(rest + 1, " \t")]))
            continue;
        char *copy = *room;
        c->headers[count++] = sley__text_keep(room, line->data);
        copy[name] = ':';
    }
}

int sley__http_call_open(call **out, const char *url, const char *method,
                         const struct curl_slist *headers)
{
    size_t count = 0, size = sley__text_room(url) + sley__text_room(method);
    for (const struct curl_slist *line = headers; line; line = line->next, count++)
        size += sley__text_room(line->data);
    call *c = calloc(1, sizeof *c + (count + 1) * sizeof *c->headers + size);
    if (!c)
        return -ENOMEM;
    char *room = (char *)&c->headers[count + 1];
    keep_headers(c, headers, &room);
    c->request.headers = c->headers;
    c->request.url = sley__text_keep(&room, url);
    c->request.method = sley__text_keep(&room, method);
    c->call = (sley__sim_call){.answer = answer, .finish = finish};
    c->references = 2;
    c->error = -ECONNREFUSED;
    int error = sley__sim_server_call((sley__sim_server *)simulations_server(), &c->call);
    if (error)
        free(c);
    else
        *out = c;
    return error;
}

void sley__http_call_abandon(call *c)
{
    if (!c)
        return;
    c->abandoned = true;
    sley_event_set(&c->server_news, 0);
    release(c);
}

/* ---- Replying ---- */

static int refuse(const char *why)
{
    sley_log("%s", why);
    return -EINVAL;
}

static bool add_line(sley__http_bytes *head, const char *line)
{
    return sley__http_bytes_add(head, line, strlen(line)) && sley__http_bytes_add(head, "\r\n", 2);
}

int sley_http_sim_respond(sley_http_sim_reply *reply, int status, const char *const *headers)
{
    if (!reply || reply->status || status < 200 || status > 999)
        return refuse("sley_http_sim_respond is called once for a reply, with a status from 200 to "
                      "999");
    char status_line[sizeof "HTTP/1.1 999"];
    (void)snprintf(status_line, sizeof status_line, "HTTP/1.1 %d", status);
    reply->head.size = 0;
    bool added = add_line(&reply->head, status_line);
    for (; added && headers && *headers; headers++) {
        if (strpbrk(*headers, "\r\n") || !strchr(*headers, ':'))
            return refuse("sley_http_sim_respond takes headers of the form 'Name: value'");
        added = add_line(&reply->head, *headers);
    }
    if (!added || !add_line(&reply->head, ""))
        return -ENOMEM;
    reply->status = status;
    sley_event_set(&reply->client_news, 0);
    return reply->abandoned ? -EPIPE : 0;
}

int sley_http_sim_send(sley_http_sim_reply *reply, const void *data, size_t size)
{
    if (!reply || !reply->status || (!data && size > 0) || size > SIZE_MAX / 4)
        return refuse("sley_http_sim_send needs bytes to send, and sley_http_sim_respond first");
    if (reply->abandoned)
        return -EPIPE;
    if (size > 0 && !sley__http_bytes_add(&reply->output, data, size))
        return -ENOMEM;
    sley_event_set(&reply->client_news, 0);
    return 0;
}

/* ---- The op ---- */

static ssize_t serve(void *arg)
{
    const sley_http_sim_server *functions = arg;
    const uint64_t *reserved = functions->reserved;
    if (!functions->answer || (reserved[0] | reserved[1] | reserved[2] | reserved[3]))
        return refuse("sley_http_sim_serve needs `answer`, and reserved words that are zero");
    server *s = simulations_server();
    int error = sley__sim_server_check((sley__sim_server *)s, "sley_http_sim_serve");
    if (error)
        return error;
    s->functions = *functions;
    return sley__sim_server_run(&s->calls);
}

sley_op *sley_http_sim_serve(const sley_http_sim_server *functions)
{
    const sley_http_sim_server none = {0};
    return sley_scope(sley_task_copy(serve, functions ? functions : &none, sizeof none));
}
