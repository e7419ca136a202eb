/* What the tests of the HTTP client share. No name that they use reaches a resolver: the program's
 * own getaddrinfo() knows none. */
#ifndef SLEY_HTTP_TESTS_CLIENT_H
#define SLEY_HTTP_TESTS_CLIENT_H

#include "support/daemon.h"

#include <sley/http.h>

#include <semaphore.h>

/* What the last fetch gave. The next frees it. */
extern sley_http_response response;

ssize_t fetch(sley_http_request request);
#define FETCH(...) fetch((sley_http_request){__VA_ARGS__})

/* Valid for the next seven calls. */
const char *url_of(const char *scheme, const char *address, const char *path);

void assert_why(const char *words);

/* For a source and a sink of the pattern, whose `arg` this is. */
struct flow {
    size_t size; /* What the source has to give. */
    size_t given, taken;
    size_t largest_part;
    size_t stall_at; /* If not 0, the sink sets `stalled` there, and waits for `go`. */
    sley_event stalled, go;
    void *easy;
};
ssize_t give_pattern(void *buf, size_t cap, void *flow);
ssize_t take_pattern(const void *data, size_t size, void *flow);

/* A look-up of slow.test posts the first, and blocks until the second is posted. */
extern sem_t lookup_began, lookup_may_end;

#endif
