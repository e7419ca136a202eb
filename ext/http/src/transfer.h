/* One request under way, as the files of this library share it. */
#ifndef SLEY_HTTP_TRANSFER_H
#define SLEY_HTTP_TRANSFER_H

#include <sley/http.h>
#include <sley/sley.h>

#include <curl/curl.h>

/* How much of a streamed body waits in sley before its producer is held back. */
enum { SLEY__HTTP_WINDOW = 64 * 1024 };

typedef struct sley__http_bytes {
    char *data;
    size_t size, cap;
} sley__http_bytes;

/* It lives on the stack of the request's task. libcurl's callbacks only fill it in and set its
 * events, so no code of the user's runs inside libcurl. */
typedef struct sley__http_transfer {
    const sley_http_request *request;
    sley_http_response *response;
    struct sley__http_engine *engine;
    CURL *easy;
    bool http2;         /* It offers that to the server. */
    bool customised;    /* It has set options that not every request sets. */
    sley_event changed; /* It has ended or failed, or has something for the sink. */
    int error;          /* The first failure. */
    bool ended;
    int paused; /* CURLPAUSE_RECV and CURLPAUSE_SEND. */
    char curl_why[CURL_ERROR_SIZE];

    /* Sending. */
    struct curl_slist *header_list;
    bool only_reads; /* Its method is one that changes nothing. */
    bool unanswered; /* The request went out, and the server has said nothing since. */
    const char *outgoing;
    size_t outgoing_size, outgoing_taken;
    bool outgoing_is_last;
    bool turned_away;  /* libcurl has stopped sending, but cannot end while that is paused. */
    sley_event hungry; /* libcurl has taken all that the source gave. */

    /* Receiving. */
    sley__http_bytes head; /* Names and values, each followed by a zero byte. */
    size_t head_fields, head_total;
    bool in_head;
    sley__http_bytes incoming;
    size_t received, max_body;
    bool resuming;
} sley__http_transfer;

/* ---- handle.c. Those that give an int give 0 or the transfer's error. ---- */

/* Sets `http2`, `engine` and `easy`. */
int sley__http_acquire(sley__http_transfer *t);
int sley__http_begin(sley__http_transfer *t);
/* Ends a pause of one direction. */
void sley__http_resume(sley__http_transfer *t, int direction);
/* Undoes begin and acquire, as far as they went. */
void sley__http_release(sley__http_transfer *t);

/* ---- request.c ---- */

bool sley__http_wants_http2(const sley_http_request *request);
int sley__http_set_request(sley__http_transfer *t);

/* ---- response.c ---- */

int sley__http_set_receivers(sley__http_transfer *t);
/* Puts the status and headers into the response, unless they are there. */
int sley__http_publish_head(sley__http_transfer *t);
int sley__http_publish_body(sley__http_transfer *t);

/* ---- failure.c. These keep the first failure, wake the task, and give `t->error`. ---- */

__attribute__((format(printf, 3, 4))) int sley__http_fail(sley__http_transfer *t, ssize_t error,
                                                          const char *format, ...);
/* CURLE_OK is no failure. */
int sley__http_check(sley__http_transfer *t, CURLcode code);

#define sley__http_set(t, option, value) \
    sley__http_check(t, curl_easy_setopt((t)->easy, option, value))

#endif
