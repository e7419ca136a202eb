/* Drives libcurl's multi handles on each loop. */
#ifndef SLEY_HTTP_ENGINE_H
#define SLEY_HTTP_ENGINE_H

#include "transfer.h"

enum { SLEY__HTTP_SPARE_HANDLES = 64 };

/* An easy handle, which keeps its buffers and TLS sessions. */
typedef struct sley__http_spare {
    CURL *easy;
    bool has_defaults;
} sley__http_spare;

/* libcurl asks for events only while it has transfers, so an idle engine is no work. */
typedef struct sley__http_engine {
    CURLM *multi;
    sley_alarm timeout, retry;
    struct sley__http_watched *watches; /* By descriptor. */
    size_t watch_count;
    bool adding, acting; /* Inside curl_multi_add_handle(), or curl_multi_socket_action(). */
    long transfers, most_transfers;
    sley__http_spare spare[SLEY__HTTP_SPARE_HANDLES];
    size_t spare_count;
} sley__http_engine;

/* The calling thread's, for HTTP/2 if `*http2` is true, which is cleared if libcurl lacks that.
 * NULL if it cannot be set up. */
sley__http_engine *sley__http_this_engine(bool *http2);

CURLMcode sley__http_engine_add(sley__http_engine *e, CURL *easy);

/* libcurl's callbacks. Their arguments are the transfer, and the engine. */
curl_socket_t sley__http_open_socket(void *transfer, curlsocktype purpose,
                                     struct curl_sockaddr *address);
int sley__http_close_socket(void *e, curl_socket_t fd);

#endif
