/* A server on the test's own loop, and an HTTP/2 client that writes frames as it is told, so that
 * it can also break the rules. It works on the simulation and in child processes, and uses check().
 */
#ifndef SLEY_WEB_TESTS_H2_PEER_H
#define SLEY_WEB_TESTS_H2_PEER_H

#include "support/harness.h"
#include "support/pattern.h"

#include <sley/web.h>

#include <nghttp2/nghttp2.h>

struct h2_site {
    sley_listener *listener;
    sley_future *serving;
    char address[SLEY_ADDR_TEXT];
};

struct h2_site h2_site_open(sley_web_handler *handler, void *arg, const sley_web_options *options);
void h2_site_close(struct h2_site *site);

/* What has come on one stream. */
struct h2_reply {
    int32_t id;
    int status, continues;
    char head[1024]; /* The beginning of its headers, each as "name: value\n". */
    char body[1024]; /* The beginning of its body. */
    size_t size;
    bool is_pattern; /* The body so far is that of pattern_at(0). */
    bool ended, reset;
    uint32_t reset_code;
    size_t window; /* What the client may still send. */
};

struct h2_peer {
    sley_stream *stream;
    nghttp2_hd_inflater *inflater;
    int32_t next_id;
    bool keeps_windows; /* It sends no WINDOW_UPDATE for what it reads. */
    uint32_t most_streams;
    size_t pongs;
    bool got_goaway;
    uint32_t goaway_code;
    int32_t goaway_last;
    ssize_t end;                  /* PENDING; or what ended the input, 0 or a negative errno. */
    struct h2_reply replies[256]; /* Of the latest streams. */
};

/* Connects, and reads the server's settings. It does not acknowledge them. */
struct h2_peer *h2_connect(const struct h2_site *site);
void h2_disconnect(struct h2_peer *p);

void h2_send(struct h2_peer *p, uint8_t type, uint8_t flags, int32_t id, const void *data,
             size_t size);
/* For RST_STREAM and WINDOW_UPDATE. */
void h2_send_number(struct h2_peer *p, uint8_t type, int32_t id, uint32_t number);
/* Makes every window as large as it can be. */
void h2_open_windows(struct h2_peer *p);

/* Encodes `line`, such as "GET /", and `headers`, each as "name: value\n". Gives the size. */
size_t h2_encode(uint8_t *out, const char *line, const char *headers);
/* Takes the next stream, and sends nothing. */
struct h2_reply *h2_new_stream(struct h2_peer *p);
/* Opens a stream. With `more`, a body is to follow. */
struct h2_reply *h2_ask(struct h2_peer *p, const char *line, const char *headers, bool more);
/* Sends a piece of a body as the stream's window allows, unless the stream is reset first. */
void h2_upload(struct h2_peer *p, struct h2_reply *r, const void *data, size_t size, bool last);
/* Waits until the stream has ended, or is reset. */
struct h2_reply *h2_await(struct h2_peer *p, struct h2_reply *r);
#define h2_fetch(p, line, headers) h2_await(p, h2_ask(p, line, headers, false))

/* Reads one frame. False at the end of the input. */
bool h2_step(struct h2_peer *p);
#define h2_until(p, condition)           \
    while (!(condition) && h2_step(p)) { \
    }
/* Waits until the server has handled all that was sent, and has read what that gave at once. */
void h2_sync(struct h2_peer *p);
/* Reads to the end of the input, and tells whether a GOAWAY with `code` came before it. */
bool h2_goes_away(struct h2_peer *p, uint32_t code);

#endif
