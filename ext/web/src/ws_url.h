/* Splits the URL of a WebSocket into what a client needs to connect. */
#ifndef SLEY_WEB_WS_URL_H
#define SLEY_WEB_WS_URL_H

#include <stdbool.h>

typedef struct ws_url {
    bool secure;
    char *address;     /* "HOST:PORT", at the start of the one allocation that holds all four. */
    char *host;        /* For the Host header, which leaves a default port out. */
    char *target;      /* The path and the query, fit for a request line. */
    char *credentials; /* In base 64, for basic authentication; or NULL. */
} ws_url;

/* Gives 0, -ENOMEM, or -EINVAL with the cause in `*why`. After a success, free `out->address`. */
int sley__ws_url_parse(ws_url *out, const char *text, const char **why);

#endif
