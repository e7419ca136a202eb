/* Faults in the HTTP client, those of libcurl's constructors included. */
#include "sweep.h"

#include <sley/http.h>

#include <curl/curl.h>
#include <stdio.h>
#include <string.h>

STAND_IN(CURL *, faulty_curl_easy_init(void), curl_easy_init(), FAULT_MEMORY, ENOMEM, NULL)
STAND_IN(CURLM *, faulty_curl_multi_init(void), curl_multi_init(), FAULT_MEMORY, ENOMEM, NULL)
STAND_IN(CURLMcode, faulty_curl_multi_add_handle(CURLM *multi, CURL *easy),
         curl_multi_add_handle(multi, easy), FAULT_MEMORY, ENOMEM, CURLM_OUT_OF_MEMORY)
STAND_IN(struct curl_slist *, faulty_curl_slist_append(struct curl_slist *list, const char *line),
         curl_slist_append(list, line), FAULT_MEMORY, ENOMEM, NULL)

static const char *start_nginx(void)
{
    daemon_open(&peer, "nginx");
    daemon_configure(&peer,
                     "server { listen %s; location /old { return 302 /; }"
                     " location / { add_header Echo $http_echo; return 200 hello; } }",
                     peer.ports[0].address);
    daemon_start(&peer);
    return peer.ports[0].address;
}

static bool fetch(sley_http_request request, const char *path, sley_http_response *response)
{
    char url[128];
    (void)snprintf(url, sizeof url, "http://%s%s", scenario_peer(), path);
    request.url = url;
    request.headers = (const char *[]){"Echo: me", NULL};
    if (!gives(sley_http_fetch(&request, response), 200))
        return false;
    const char *echo = sley_http_header(response, "echo");
    return check(echo && strcmp(echo, "me") == 0 && response->url && response->body_size == 5);
}

static void redirected_get(void)
{
    sley_http_response response;
    if (fetch((sley_http_request){0}, "/old", &response))
        check(strcmp(response.body, "hello") == 0);
    sley_http_response_free(&response);
}

static ssize_t give(void *buf, size_t cap, void *given)
{
    (void)cap;
    *(char *)buf = 'x';
    return ++*(int *)given == 1;
}

static ssize_t take(const void *data, size_t size, void *unused)
{
    (void)data, (void)size, (void)unused;
    return sley_await(sley_yield());
}

static void streamed_post(void)
{
    sley_http_response response;
    int given = 0;
    fetch((sley_http_request){.source = give, .sink = take, .arg = &given}, "/", &response);
    sley_http_response_free(&response);
}

static ssize_t redirect_then_echo(const sley_http_request *request, sley_http_sim_reply *reply,
                                  void *unused)
{
    (void)unused;
    if (strstr(request->url, "/old"))
        return sley_http_sim_respond(reply, 307, (const char *[]){"Location: /new", NULL});
    int error = sley_http_sim_respond(reply, 200, NULL);
    return error ? error : sley_http_sim_send(reply, request->body, request->body_size);
}

static void simulated_put(void)
{
    sley_http_request request = {
        .url = "a.test/old", .method = "PUT", .body = "hi", .body_size = 2};
    sley_http_response response;
    sley_loop_close();
    if (!ok(sley_loop_open(&(sley_loop_options){.backend = "sim"})))
        return;
    sley_future *server =
        sley_spawn(sley_http_sim_serve(&(sley_http_sim_server){.answer = redirect_then_echo}));
    if (gives(sley_http_fetch(&request, &response), 200))
        check(strcmp(response.body, "hi") == 0);
    is(sley_future_stop(server), -ECANCELED);
    sley_future_release(server);
    sley_http_response_free(&response);
    sley_loop_close();
}

SWEEP(SCENARIO(simulated_put, .also = {ENOTSUP, ECONNREFUSED, EINPROGRESS}),
      SCENARIO(redirected_get, .set_up = start_nginx),
      SCENARIO(streamed_post, .set_up = start_nginx))
