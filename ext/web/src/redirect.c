/* Sends a client to another URL. */
#include "escape.h"
#include "request.h"

#include <sley/web_browser.h>

typedef struct redirecting {
    sley_web_request *req;
    const char *url;
    int status;
} redirecting;

static ssize_t web_redirect(void *arg)
{
    const redirecting *r = arg;
    int result = sley__web_request_admit(r->req);
    if (result < 0)
        return result;
    if (!r->url || ((r->status < 301 || r->status > 303) && r->status != 307 && r->status != 308)) {
        sley_log("sley_web_redirect needs a URL, and the status 301, 302, 303, 307 or 308");
        return -EINVAL;
    }
    /* A browser reads a backslash as a slash, so "/\host" would lead to another site. */
    const char *url = sley__web_escape(r->req, r->url, "\"<>\\^`{|}");
    result = url ? sley_web_set_header(r->req, "Location", url) : -ENOMEM;
    return result < 0 ? result : sley_await(sley_web_respond(r->req, r->status, NULL, NULL, 0));
}

sley_op *sley_web_redirect(sley_web_request *req, int status, const char *url)
{
    return sley_task_copy(web_redirect, &(redirecting){req, url, status}, sizeof(redirecting));
}
