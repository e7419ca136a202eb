/* A WebSocket server on loopback, and a raw client that writes and checks its frames by hand.
 * All of it works in a task and on the simulation. */
#ifndef SLEY_WEB_TESTS_WS_FIXTURE_H
#define SLEY_WEB_TESTS_WS_FIXTURE_H

#include "support/net.h"
#include "support/streams.h"

#include <sley/websocket.h>

#include <stdio.h>
#include <string.h>

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* The first bytes of frames. */
enum { MORE = 0x00, TEXT_BEGINS = 0x01, BINARY_BEGINS = 0x02, LAST = 0x80 };
enum { WHOLE_TEXT = 0x81, WHOLE_BINARY = 0x82, CLOSE = 0x88, PING = 0x89, PONG = 0x8a };

struct ws_site {
    /* Set these first. By default it echoes. */
    sley_ws_fn *fn;
    void *arg;
    sley_ws_options options;
    sley_web_options web;

    struct server listening;
    sley_future *serving;
    sley_ws *ws;        /* While the latest connection's function runs. */
    sley_event opened;  /* Set as that function begins. */
    sley_event release; /* Lets ws_hold() return. */
    sley_event served;  /* Set to what the latest sley_ws_serve() has yielded. */
    char seen[512];     /* The latest request's target, Host, Authorization and X-Extra. */
};

/* The site's handler, whose `arg` is the site. */
sley_web_handler ws_site_handle;

void ws_site_open(struct ws_site *site);
void ws_site_close(struct ws_site *site);
/* Waits for `served`, and resets it. */
ssize_t ws_site_result(struct ws_site *site);

sley_ws_fn ws_echo;
/* Leaves `site->ws` to the test, and returns what `release` is set to. */
sley_ws_fn ws_hold;

#define WS_KEY "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n"
#define WS_UPGRADE "Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
#define WS_REQUEST "GET / HTTP/1.1\r\nHost: example.org\r\n" WS_UPGRADE WS_KEY

/* Sends `request`, and stores the head of the answer as a string. */
sley_stream *ws_raw_ask(const struct ws_site *site, const char *request, char head[1024]);
/* A connection whose handshake is over, and whose function has begun. */
sley_stream *ws_raw_open(struct ws_site *site);

/* Writes a frame as a client does to `out`, which has room for 14 more bytes, and gives its size.
 */
size_t ws_frame(char *out, int first, const void *payload, size_t size);
void ws_put(sley_stream *s, int first, const void *payload, size_t size);
void ws_put_text(sley_stream *s, int first, const char *text);

/* Whether this frame comes next, as a server writes it. */
bool ws_gets(sley_stream *s, int first, const void *payload, size_t size);
bool ws_gets_text(sley_stream *s, int first, const char *text);
bool ws_gets_close(sley_stream *s, int code);

/* Whether the next message is this text. */
bool ws_receives(sley_ws *ws, const char *text);

#endif
