/* One request to the simulated server and its reply, as the two sides share them. */
#ifndef SLEY_HTTP_SIM_CALL_H
#define SLEY_HTTP_SIM_CALL_H

#include "transfer.h"

#include "../../sim_server.h"

/* The client and the server each have a reference, since either may be done first. */
struct sley_http_sim_reply {
    sley__sim_call call;
    int references;
    sley_event client_news, server_news; /* Each side waits on its own for the other to act. */

    /* The client writes these. The server reads only `request.url` until `sent` is set. */
    sley_http_request request;
    sley__http_bytes body;
    bool sent, abandoned;

    /* The server writes these. */
    bool connected, ended;
    int error;
    int status;
    sley__http_bytes head; /* Whole lines, as on the wire. */
    sley__http_bytes output;

    const char *headers[]; /* And then the text of the request's strings. */
};

typedef sley_http_sim_reply sley__http_call;

/* Copies the request but for its body, and hands it to the server. Gives 0 or a negative errno. */
int sley__http_call_open(sley__http_call **out, const char *url, const char *method,
                         const struct curl_slist *headers);

/* The client is done with the call. NULL is ignored. */
void sley__http_call_abandon(sley__http_call *call);

#endif
