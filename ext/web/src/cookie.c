/* Reads a request's cookies, and sets a response's (RFC 6265). */
#include "escape.h"
#include "request.h"
#include "url.h"

#include <sley/web_browser.h>

#include <inttypes.h>

/* Browsers drop a cookie, or ignore an attribute, that is larger. */
enum { MOST_COOKIE_BYTES = 4096, MOST_ATTRIBUTE_BYTES = 1024 };

/* ---- Reading ---- */

/* A value that would get a zero byte is left as it is. */
static const char *decode(sley_web_request *req, const char *at, const char *end)
{
    while (end > at && sley__web_is_space(end[-1]))
        end--;
    if (end - at >= 2 && *at == '"' && end[-1] == '"') {
        at++;
        end--;
    }
    char *value = sley_web_alloc(req, (size_t)(end - at) + 1);
    if (!value)
        return NULL;
    size_t size = sley__web_decode(value, at, end, false);
    return strlen(value) == size ? value : sley__web_keep(req, at, (size_t)(end - at));
}

/* Gives where the value of the cookie `name` begins in `list`, or NULL. */
static const char *find(const char *list, const char *name)
{
    size_t size = strlen(name);
    for (const char *at = list; *(at += strspn(at, "; \t")); at += strcspn(at, ";")) {
        if (strncmp(at, name, size) != 0)
            continue;
        const char *equals = at + size + strspn(at + size, " \t");
        if (*equals == '=')
            return equals + 1 + strspn(equals + 1, " \t");
    }
    return NULL;
}

const char *sley_web_cookie(sley_web_request *req, const char *name)
{
    for (size_t i = 0; name && i < req->field_count; i++) {
        const sley__web_field *field = &req->fields[i];
        const char *value =
            sley__text_equal_nocase(field->name, "Cookie") ? find(field->value, name) : NULL;
        if (value)
            return decode(req, value, value + strcspn(value, ";"));
    }
    return NULL;
}

/* ---- Setting ---- */

static bool is_attribute(const char *text)
{
    return sley__web_is_value(text) && !strchr(text, ';') && strlen(text) <= MOST_ATTRIBUTE_BYTES;
}

/* Gives NULL, or what is wrong. */
static const char *check(const char *name, const char *value, const sley_web_cookie_options *o)
{
    static const sley_web_cookie_options zeroed;
    if (!name || !*name || name[sley__web_token_size(name)] != '\0')
        return "its name is no token";
    if (!value)
        return "its value is NULL";
    if (!is_attribute(o->path) || (o->domain && !is_attribute(o->domain)))
        return "its path or domain has a semicolon, a control character or over 1,024 bytes";
    if (o->path[0] != '/')
        return "its path does not begin with a slash";
    if (o->max_age > 0 && o->max_age < SLEY_S(1))
        return "its max_age is under a second: that counts nanoseconds, so write SLEY_S(n)";
    if ((unsigned)o->same_site > SLEY_WEB_SAME_SITE_NONE ||
        memcmp(o->reserved, zeroed.reserved, sizeof o->reserved) != 0)
        return "an option is set that this version does not know";
    return NULL;
}

static int refuse(const char *name, int error, const char *why)
{
    sley_log("the cookie \"%.100s\" is not set: %s", name ? name : "", why);
    return error;
}

static int add(sley_web_request *req, const char *name, const char *value,
               const sley_web_cookie_options *o)
{
    static const char *const same_site[] = {"Lax", "Strict", "None"};
    char age[40] = "", line[MOST_COOKIE_BYTES + 2 * MOST_ATTRIBUTE_BYTES + 128];
    if (o->max_age != 0)
        (void)snprintf(age, sizeof age, "; Max-Age=%" PRId64,
                       o->max_age < 0 ? 0 : (o->max_age - 1) / SLEY_S(1) + 1);
    bool secure = o->secure || o->same_site == SLEY_WEB_SAME_SITE_NONE || req->site->options.tls;
    (void)snprintf(line, sizeof line, "%s=%s; Path=%s%s%s%s; SameSite=%s%s%s", name, value, o->path,
                   o->domain ? "; Domain=" : "", o->domain ? o->domain : "", age,
                   same_site[o->same_site], secure ? "; Secure" : "",
                   o->for_scripts ? "" : "; HttpOnly");
    return sley_web_add_header(req, "Set-Cookie", line);
}

int sley_web_set_cookie(sley_web_request *req, const char *name, const char *value,
                        const sley_web_cookie_options *options)
{
    sley_web_cookie_options o = options ? *options : (sley_web_cookie_options){0};
    o.path = o.path ? o.path : "/";
    const char *why = check(name, value, &o);
    if (why)
        return refuse(name, -EINVAL, why);
    if (strlen(value) <= MOST_COOKIE_BYTES && !(value = sley__web_escape(req, value, "\",;\\%")))
        return -ENOMEM;
    if (strlen(name) + strlen(value) > MOST_COOKIE_BYTES)
        return refuse(name, -EMSGSIZE, "it has over 4,096 bytes, so browsers would drop it");
    return add(req, name, value, &o);
}
