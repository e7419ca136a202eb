/* A web server on loopback, and a client that speaks HTTP/1.1 to it byte for byte. */
#ifndef SLEY_WEB_TESTS_HTTP1_PEER_H
#define SLEY_WEB_TESTS_HTTP1_PEER_H

#include "support/harness.h"

#include <sley/web.h>

#include <string.h>

/* A request with more header lines, which may be "". */
#define REQUEST(line, fields) line " HTTP/1.1\r\nHost: here\r\n" fields "\r\n"
#define CHUNKED "Transfer-Encoding: chunked\r\n"

struct http1_site {
    sley_listener *listener;
    char address[SLEY_ADDR_TEXT];
    sley_future *serving;
};

void http1_open(struct http1_site *site, sley_web_handler *handler, void *arg,
                const sley_web_options *options);
void http1_close(struct http1_site *site);

/* Connects, and sends `text`. */
sley_stream *http1_call(const struct http1_site *site, const char *text);
void http1_put(sley_stream *s, const char *text);

/* The last response that was read. Only the beginning of a long body is kept. */
extern struct http1_reply {
    char head[4096], body[4096];
    size_t size;
} http1_reply;

/* These give the status, or a negative errno if the head, or the whole response, does not come. */
int http1_get_head(sley_stream *s);
int http1_get(sley_stream *s);

/* Whether the next response has that status and that body. */
bool http1_gets(sley_stream *s, int status, const char *body);
/* Whether the last response's head holds `text`. */
bool http1_has(const char *text);
/* Reads to the end and closes. Gives the number of bytes, or the error that ended them. */
ssize_t http1_finish(sley_stream *s);

/* A handler that returns the body, which it reads whole. */
ssize_t http1_echo(sley_web_request *req, void *arg);

#endif
