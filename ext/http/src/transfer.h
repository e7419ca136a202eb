/* One request under way, as the files of this library share it. */
#ifndef SLEY_HTTP_TRANSFER_H
#define SLEY_HTTP_TRANSFER_H

#include "platform.h"

#include <sley/http.h>

/* How much of a streamed body waits in sley before its producer is held back. */
enum { SLEY__HTTP_WINDOW = 64 * 1024 };

typedef struct sley__http_bytes {
    char *data;
    size_t size, cap;
} sley__http_bytes;

/* The Content-Encoding that sley has to undo. */
typedef enum sley__http_coding {
    SLEY__HTTP_IDENTITY,
    SLEY__HTTP_GZIP,
    SLEY__HTTP_DEFLATE,
    SLEY__HTTP_UNKNOWN_CODING,
} sley__http_coding;

/* What a transfer on the simulation has in place of libcurl's own state. */
struct sley__http_simulated {
    sley_future *task;
    sley_http_sim_reply *call; /* NULL between requests. */
    CURLU *place;
    char *url; /* The same, as text. */
    int status, redirects;
};

/* It lives on the stack of the request's task. libcurl's callbacks only fill it in and set its
 * events, so no code of the user's runs inside libcurl. */
typedef struct sley__http_transfer {
    const sley_http_request *request;
    sley_http_response *response;
    /* One of these two is NULL. */
    struct sley__http_engine *engine;
    struct sley__http_simulated *simulated;
    CURL *easy;         /* On the simulation it only takes options. */
    int socket;         /* That on which the request last went out, or -1 if that is not known. */
    bool customised;    /* It has set options that not every request sets. */
    sley_event changed; /* It has ended or failed, or has something for the sink. */
    int error;          /* The first failure. */
    bool ended;
    int paused; /* CURLPAUSE_RECV and CURLPAUSE_SEND. */
    char curl_why[CURL_ERROR_SIZE];

    /* Sending. */
    struct curl_slist *header_list;
    bool only_reads; /* Its method is one that changes nothing. */
    bool repeatable; /* Its method has the same effect if the request arrives twice. */
    bool is_post, is_head, asks_for_range;
    bool unanswered;   /* The request went out, and the server has said nothing since. */
    int redirect;      /* The status of a redirect, until the next request goes out; otherwise 0. */
    bool body_dropped; /* A redirect has turned it into a GET. */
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
    size_t received, max_body; /* Both count bytes after decompression. */
    uint64_t stated_length;    /* The Content-Length of a body that is not compressed, or 0. */
    bool ends_at_close;        /* Only the end of the connection ends the body. */
    sley__http_coding coding;
    struct sley__http_decoder *decoder; /* NULL until the first byte of a compressed body. */
    bool resuming;
} sley__http_transfer;

/* ---- libcurl.c ---- */

/* The release that is loaded may be newer than the headers that sley was built with. */
typedef struct sley__http_libcurl_facts {
    bool has_http2;
    /* Once a host has an HTTP/2 connection, older releases also share the busy HTTP/1.1 connections
     * beside it, and requests get each other's responses. */
    bool multiplexes_safely;
    /* It takes a CURLOPT_CAPATH of NULL to mean the system's folder, rather than none. */
    bool restores_ca_folder;
    bool names_socket;               /* CURLINFO_ACTIVESOCKET works during a transfer. */
    const char *ca_file, *ca_folder; /* The system's authorities. Either may be NULL. */
} sley__http_libcurl_facts;

extern sley__http_libcurl_facts sley__http_libcurl;

/* Fills in sley__http_libcurl. False if libcurl cannot be set up. */
bool sley__http_initialise(void);

/* ---- handle.c. Those that give an int give 0 or the transfer's error. ---- */

/* Sets `engine` and `easy`. */
int sley__http_acquire(sley__http_transfer *t);
int sley__http_begin(sley__http_transfer *t);
/* Ends a pause of one direction. */
void sley__http_resume(sley__http_transfer *t, int direction);
/* Undoes begin and acquire, as far as they went. */
void sley__http_release(sley__http_transfer *t);

/* ---- sim_client.c: the same for a simulated transfer ---- */

int sley__http_sim_begin(sley__http_transfer *t);
void sley__http_sim_wake(sley__http_transfer *t);
void sley__http_sim_release(sley__http_transfer *t);

/* ---- request.c ---- */

/* Whether the URL, which may be NULL, is an http one. */
bool sley__http_is_plain(const char *url);
bool sley__http_wants_http2(const sley_http_request *request);
const char *sley__http_method_of(const sley_http_request *request);
int sley__http_redirect_limit(const sley_http_request *request);
int sley__http_set_request(sley__http_transfer *t);
/* Prepares for the request that libcurl sends next, if it follows a response with this status. */
void sley__http_note_redirect(sley__http_transfer *t, int status);

/* Before the request that follows a redirect: drops or rewinds the body. Gives `t->error`. */
int sley__http_prepare_redirect(sley__http_transfer *t);
/* Drops the request's headers that begin with any of `prefixes`, which end with NULL. */
void sley__http_drop_headers(sley__http_transfer *t, const char *const *prefixes);
/* libcurl's callback for the request's body. `arg` is the transfer. */
size_t sley__http_give_body(char *buffer, size_t one, size_t cap, void *arg);

/* ---- response.c ---- */

/* A zero byte follows, outside `size`. False if there is no memory. */
bool sley__http_bytes_add(sley__http_bytes *bytes, const char *data, size_t size);
/* libcurl's callbacks for a line of a head, and a part of a body. `arg` is the transfer. */
size_t sley__http_take_line(char *line, size_t one, size_t size, void *arg);
size_t sley__http_take_body(char *data, size_t one, size_t size, void *arg);
/* The first header of that name in the latest head, or NULL. */
const char *sley__http_head_value(const sley__http_transfer *t, const char *name);
bool sley__http_has_body(const sley__http_transfer *t, long status);
/* Where the redirects have led so far. */
const char *sley__http_url_of(const sley__http_transfer *t);
int sley__http_set_receivers(sley__http_transfer *t);
/* Puts the status and headers into the response, unless they are there. */
int sley__http_publish_head(sley__http_transfer *t);
int sley__http_publish_body(sley__http_transfer *t);
/* Counts a part of the body, once decompressed. Gives 0, or an error if that passes `max_body`. */
int sley__http_count_body(sley__http_transfer *t, size_t size);

/* ---- decode.c. Those that give an int give 0, or the transfer's error if they fail. ---- */

/* The coding of a body after one more Content-Encoding header. */
sley__http_coding sley__http_add_coding(sley__http_coding so_far, const char *names);

typedef int sley__http_part_fn(sley__http_transfer *t, const char *data, size_t size);
/* Gives `take` what the next `size` bytes of the body, at least 1, decompress to. */
int sley__http_decode(sley__http_transfer *t, const char *data, size_t size,
                      sley__http_part_fn *take);
/* Fails unless the compressed stream is complete. */
int sley__http_end_decoding(sley__http_transfer *t);
void sley__http_free_decoder(sley__http_transfer *t);

/* ---- failure.c. These keep the first failure, wake the task, and give `t->error`. ---- */

__attribute__((format(printf, 3, 4))) int sley__http_fail(sley__http_transfer *t, ssize_t error,
                                                          const char *format, ...);
/* For an error which says that no server was reached. If an earlier attempt or the request before a
 * redirect may have taken effect, the result is -EINPROGRESS instead. */
int sley__http_fail_unreached(sley__http_transfer *t, int error, const char *why);
int sley__http_fail_insecure_redirect(sley__http_transfer *t);
/* CURLE_OK is no failure. */
int sley__http_check(sley__http_transfer *t, CURLcode code);

#define sley__http_set(t, option, value) \
    sley__http_check(t, curl_easy_setopt((t)->easy, option, value))

#endif
