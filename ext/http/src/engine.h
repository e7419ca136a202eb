/* Drives one of libcurl's multi handles on a loop. */
#ifndef SLEY_HTTP_ENGINE_H
#define SLEY_HTTP_ENGINE_H

#include "connections.h"
#include "transfer.h"
#include "trust.h"

enum { SLEY__HTTP_SPARE_HANDLES = 64 };

/* An easy handle, which keeps its buffers and TLS sessions. */
typedef struct sley__http_spare {
    CURL *easy;
    bool has_defaults;
} sley__http_spare;

/* libcurl asks for events only while it has transfers, so an idle engine is no work. */
typedef struct sley__http_engine {
    struct sley__http_engine *next; /* In the loop's list, unless it is retired. */
    bool retired;                   /* It takes no new transfer, and ends with its last. */
    bool http2;                     /* Its transfers offer that to the server. */
    sley__http_trust *trust;
    CURLM *multi;
    sley_alarm timeout, retry;
    struct sley__http_watched *watches; /* By descriptor. */
    size_t watch_count;
    sley__http_connections connections;
    bool adding, acting; /* Inside curl_multi_add_handle(), or curl_multi_socket_action(). */
    long transfers, most_transfers;
    sley__http_spare spare[SLEY__HTTP_SPARE_HANDLES];
    size_t spare_count;
} sley__http_engine;

/* ---- engines.c ---- */

/* Counts a transfer into the engine for it on this loop. NULL if that cannot be set up. */
sley__http_engine *sley__http_join_engine(const sley_http_request *request);
void sley__http_leave_engine(sley__http_engine *e);

/* ---- engine.c ---- */

/* NULL if there is no memory. */
sley__http_engine *sley__http_engine_create(const sley__http_authorities *authorities, bool http2);
void sley__http_engine_destroy(sley__http_engine *e);

CURLMcode sley__http_engine_add(sley__http_engine *e, CURL *easy);

/* For just before a request goes out. If the server has closed the connection that libcurl reuses,
 * this gives true and shuts it down: libcurl then sends nothing on it, and takes another. */
bool sley__http_shut_if_stale(sley__http_transfer *t, int local_port, const char *ip, int port);
/* Notes the major version of HTTP in which the transfer's connection has answered. */
void sley__http_note_version(sley__http_transfer *t, int version);

/* For the start and end of a pause in receiving. libcurl 8.5 would go on reading a connection of
 * HTTP/1.1 meanwhile, into memory, and fail the transfer at 64 MB. */
void sley__http_hold_input(sley__http_transfer *t, bool hold);

/* libcurl's callbacks. Their arguments are the transfer, and the engine. */
curl_socket_t sley__http_open_socket(void *transfer, curlsocktype purpose,
                                     struct curl_sockaddr *address);
int sley__http_close_socket(void *e, curl_socket_t fd);

#endif
