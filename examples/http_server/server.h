/* Answers the requests of one HTTP connection. */
#ifndef SERVER_H
#define SERVER_H

#include <sley/sley.h>

struct site {
    /* A descriptor of the folder with static files, or -1. */
    int folder;
    /* How long a client has to send a request's whole head, or to take a piece of a response. */
    sley_ns idle;
};

/* Returns a negative errno if the connection is to be reset. */
ssize_t answer_requests(sley_stream *s, const struct site *site);

#endif
