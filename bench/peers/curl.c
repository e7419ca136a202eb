/* Bare libcurl: the multi-socket interface on epoll, with easy handles that are set up once. */
#include "peer.h"

#include <curl/curl.h>
#include <sys/epoll.h>

enum { EVENTS = 64 };

typedef struct {
    char *data;
    size_t size;
} body;

static int poller;
static int64_t deadline = -1;

static size_t keep(char *data, size_t one, size_t size, void *arg)
{
    body *b = arg;
    CHECK(one == 1 && size <= given.size - b->size);
    memcpy(b->data + b->size, data, size);
    b->size += size;
    return size;
}

static int on_socket(CURL *easy, curl_socket_t fd, int what, void *multi, void *known)
{
    struct epoll_event event = {
        (what & CURL_POLL_IN ? EPOLLIN : 0) | (what & CURL_POLL_OUT ? EPOLLOUT : 0), {.fd = fd}};
    int change = what == CURL_POLL_REMOVE ? EPOLL_CTL_DEL : known ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
    CHECK(epoll_ctl(poller, change, fd, &event) == 0);
    if (change == EPOLL_CTL_ADD)
        curl_multi_assign(multi, fd, &poller);
    return 0;
}

static int on_timer(CURLM *multi, long ms, void *arg)
{
    deadline = ms < 0 ? -1 : now_ns() + ms * MILLION;
    return 0;
}

static void step(CURLM *multi)
{
    struct epoll_event events[EVENTS];
    int running;
    int64_t left = deadline - now_ns();
    if (deadline >= 0 && left <= 0) {
        deadline = -1;
        curl_multi_socket_action(multi, CURL_SOCKET_TIMEOUT, 0, &running);
        return;
    }
    int n = epoll_wait(poller, events, EVENTS, deadline < 0 ? -1 : (int)(left / MILLION) + 1);
    for (int i = 0; i < n; i++) {
        int ready = (events[i].events & EPOLLIN ? CURL_CSELECT_IN : 0) |
                    (events[i].events & EPOLLOUT ? CURL_CSELECT_OUT : 0);
        curl_multi_socket_action(multi, events[i].data.fd, ready, &running);
    }
}

static void fetch(void)
{
    body *bodies = zeroed(given.count, sizeof *bodies);
    char url[64];
    snprintf(url, sizeof url, "http://127.0.0.1:%d/%ld.bin", server_port(), given.size);
    CHECK(curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK && (poller = epoll_create1(0)) >= 0);
    CURLM *multi = curl_multi_init();
    curl_multi_setopt(multi, CURLMOPT_SOCKETFUNCTION, on_socket);
    curl_multi_setopt(multi, CURLMOPT_SOCKETDATA, multi);
    curl_multi_setopt(multi, CURLMOPT_TIMERFUNCTION, on_timer);
    for (int i = 0; i < given.count; i++) {
        bodies[i].data = zeroed(given.size, 1);
        CURL *easy = curl_easy_init();
        curl_easy_setopt(easy, CURLOPT_URL, url);
        curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
        curl_easy_setopt(easy, CURLOPT_ACCEPT_ENCODING, ""); /* The same request as sley's. */
        curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, keep);
        curl_easy_setopt(easy, CURLOPT_WRITEDATA, &bodies[i]);
        curl_easy_setopt(easy, CURLOPT_PRIVATE, &bodies[i]);
        CHECK(curl_multi_add_handle(multi, easy) == CURLM_OK);
    }
    for (;;) {
        step(multi);
        int more;
        for (CURLMsg *message; (message = curl_multi_info_read(multi, &more)); count_ops(1)) {
            CURL *easy = message->easy_handle;
            body *b;
            long status;
            CHECK(message->data.result == CURLE_OK);
            curl_easy_getinfo(easy, CURLINFO_PRIVATE, (char **)&b);
            curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &status);
            CHECK(status == 200 && b->size == given.size);
            b->size = 0;
            curl_multi_remove_handle(multi, easy);
            CHECK(curl_multi_add_handle(multi, easy) == CURLM_OK);
        }
    }
}

void run_given_case(void) { run_from((peer_shape[]){{"http", fetch}, {0}}); }
