/* What the files that implement a request share, above the protocols. */
#ifndef SLEY_WEB_REQUEST_H
#define SLEY_WEB_REQUEST_H

#include "protocol.h"

/* The most of an unread body that is skipped to keep its connection. */
enum { SLEY__WEB_MOST_SKIPPED = 64 * 1024 };

/* Gives 0, or why the running task may not use the request. */
static inline int sley__web_request_admit(const sley_web_request *req)
{
    return !req ? -EINVAL : req->loop == sley_this_loop() ? 0 : -EXDEV;
}

/* Leaves a response unsent and with no headers. Its other members are set as it is sent. */
static inline void sley__web_response_clear(sley__web_response *r)
{
    r->state = SLEY__WEB_UNSENT;
    r->type = NULL;
    r->type_size = r->field_count = r->field_bytes = 0;
}

/* A string of the `size` bytes at `text`, in the request's memory; or NULL. */
char *sley__web_keep(sley_web_request *req, const char *text, size_t size);

/* Reads and drops the rest of the body. False if that is too long, or fails. */
bool sley__web_body_skip(sley_web_request *req);

/* Completes the response of a handler that has given `result`. As sley__web_request_run(). */
ssize_t sley__web_response_finish(sley_web_request *req, ssize_t result);

/* The first failure in setting the router up, or 0. */
int sley__web_router_failure(const sley_web_router *router);

#endif
