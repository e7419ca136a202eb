/* What a web server needs for browsers: cookies, forms, redirects and server-sent events.
 *
 * Text that is passed here stays text. It is encoded or refused, and cannot end its header or its
 * event early. */
#ifndef SLEY_WEB_BROWSER_H
#define SLEY_WEB_BROWSER_H

#include <sley/web.h>

SLEY_BEGIN_DECLS

/* ---- Cookies ---- */

/** Returns: the value of the request's first cookie called `name`, without its quotes and with its
 *          percent escapes decoded. NULL if there is none, or if there is no memory. */
SLEY_API const char *sley_web_cookie(sley_web_request *req, const char *name);

/** Which requests that come from other sites carry a cookie. */
typedef enum sley_web_same_site {
    /** Only those for a link that the user follows. */
    SLEY_WEB_SAME_SITE_LAX,
    /** None of them. */
    SLEY_WEB_SAME_SITE_STRICT,
    /** All of them. This implies `secure`. */
    SLEY_WEB_SAME_SITE_NONE,
} sley_web_same_site;

/** The attributes of a cookie. */
typedef struct sley_web_cookie_options {
    /** It is sent for this path and those below it: "/" by default. */
    const char *path;
    /** It is sent to this domain and those below it. NULL: to the request's host alone. */
    const char *domain;
    /** How long it lasts, such as SLEY_S(3600): at least a second, and rounded up to seconds. With
     * 0 it lasts until the browser closes, and a negative value deletes it. */
    sley_ns max_age;
    /** SLEY_WEB_SAME_SITE_LAX by default. */
    sley_web_same_site same_site;
    /** It is sent over TLS alone. That is always so if the server has `tls`. */
    bool secure;
    /** The page's scripts may read it. By default it is HttpOnly. */
    bool for_scripts;
    uint64_t reserved[4];
} sley_web_cookie_options;

/**
 * Adds a Set-Cookie header to the response. `value` may be any string: what a cookie cannot hold is
 * percent-encoded, and sley_web_cookie() gives the same string back.
 *
 * Returns: 0; a failure of sley_web_add_header(); or, logged and with nothing set: -EINVAL if
 * `name` is no token, or for a bad option, such as a path with a semicolon; -EMSGSIZE if the name
 *          and the encoded value have over 4,096 bytes, since browsers drop such a cookie.
 */
SLEY_API int sley_web_set_cookie(sley_web_request *req, const char *name, const char *value,
                                 const sley_web_cookie_options *options);

/* ---- Forms ---- */

/** One field of a form. Its strings are decoded, and are all the client's word. */
typedef struct sley_web_form_field {
    /** NULL after a form's last field. */
    const char *name;
    /** The field's text, or the file's bytes. A zero byte follows them. */
    const char *value;
    /** Of `value`. */
    size_t size;
    /** For a file, its name without any folder; "" if none was chosen, or for "." and "..". NULL
     * for another field. */
    const char *filename;
    /** The part's Content-Type, or NULL. */
    const char *type;
} sley_web_form_field;

/**
 * Reads the body as sley_web_read_body() does, and points `*form` at an array of its fields, in
 * their order. It takes application/x-www-form-urlencoded and multipart/form-data, and needs memory
 * for the body twice.
 *
 * Yields:  the number of fields. Otherwise, with `*form` NULL, a failure that a handler can simply
 *          return to have it answered: -ENOTSUP (415) for another Content-Type, with the body
 *          unread; -EPROTO (400) if it is malformed; -EMSGSIZE (413) past 1,000 fields; or one of
 *          sley_web_read_body().
 * Cancel:  as sley_web_read_body().
 * Thread:  the request's.
 * Borrows: `form` until the op ends.
 */
SLEY_API SLEY_USE sley_op *sley_web_read_form(sley_web_request *req,
                                              const sley_web_form_field **form);

/** Returns: the first field called `name`, from `form` on; or NULL. Pass the field after a match to
 *          find the next. */
SLEY_API const sley_web_form_field *sley_web_form_find(const sley_web_form_field *form,
                                                       const char *name);

/** Returns: the text of the first field called `name`. NULL if there is none, or if it holds a zero
 *          byte. */
SLEY_API const char *sley_web_form_text(const sley_web_form_field *form, const char *name);

/* ---- Redirects ---- */

/**
 * Responds with `status`, which is 301, 302, 303, 307 or 308, and a Location of `url`. Bytes that a
 * URL cannot hold are percent-encoded, backslashes among them. The URL may lead to any site, so
 * check one that a client has supplied.
 *
 * Yields:  as sley_web_respond(); -EINVAL, logged, for another `status` or no `url`.
 * Cancel:  as sley_web_respond().
 * Thread:  the request's.
 * Borrows: `url` until the op ends.
 */
SLEY_API SLEY_USE sley_op *sley_web_redirect(sley_web_request *req, int status, const char *url);

/* ---- Server-sent events ---- */

/** One event for a browser's EventSource. One with nothing set is sent as a comment, which keeps
 * proxies from closing a quiet stream. */
typedef struct sley_web_event {
    /** Any text. Each of its line endings arrives as "\n". Without it, no listener is called. */
    const char *data;
    /** The event's type, in one line. NULL: "message". */
    const char *name;
    /** One line, which a client that reconnects sends back as its Last-Event-ID header. */
    const char *id;
    /** How long the client is to wait before it reconnects, rounded up to ms. 0: as before. */
    sley_ns retry;
    uint64_t reserved[2];
} sley_web_event;

/**
 * sley_web_begin() for a stream of events, with the headers that keep caches and nginx from holding
 * them back.
 */
SLEY_API SLEY_USE sley_op *sley_web_begin_events(sley_web_request *req);

/**
 * sley_web_write() of one event. It is formatted in this call, so nothing is borrowed.
 *
 * Yields:  as sley_web_write(); -EINVAL, logged, for a line ending in `name` or `id`, or a negative
 *          `retry`.
 */
SLEY_API SLEY_USE sley_op *sley_web_send_event(sley_web_request *req, const sley_web_event *event);

SLEY_END_DECLS

#endif
