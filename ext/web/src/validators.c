/* Compares a request's conditional headers with a file's validators. */
#include "validators.h"

#include "date.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

sley__web_validators sley__web_validators_of(uint64_t size, sley_ns modified)
{
    /* Last-Modified may not lie after the response's Date. */
    sley_ns now = sley_wall_now();
    sley__web_validators v = {.modified = (modified < now ? modified : now) / SLEY_S(1)};
    (void)snprintf(v.etag, sizeof v.etag, "\"%" PRIx64 "-%" PRIx64 "\"", (uint64_t)modified, size);
    return v;
}

/* Whether a list of entity tags is "*" or has `etag`. A tag marked W/ counts only with `weak`. */
static bool list_matches(const char *list, const char *etag, bool weak)
{
    if (strcmp(list, "*") == 0)
        return true;
    for (const char *tag = list; (tag = strchr(tag, '"'));) {
        if (strncmp(tag, etag, strlen(etag)) == 0 && (weak || tag == list || tag[-1] != '/'))
            return true;
        if (!(tag = strchr(tag + 1, '"')))
            break;
        tag++;
    }
    return false;
}

/* A header that holds no date is ignored. */
static bool has_date(int64_t *seconds, const sley_web_request *req, const char *name)
{
    const char *text = sley_web_header(req, name);
    return text && sley__web_date_parse(seconds, text);
}

int sley__web_check_conditions(const sley_web_request *req, const sley__web_validators *v)
{
    int64_t since;
    const char *tags = sley_web_header(req, "If-Match");
    if (tags ? !list_matches(tags, v->etag, false)
             : has_date(&since, req, "If-Unmodified-Since") && v->modified > since)
        return 412;
    tags = sley_web_header(req, "If-None-Match");
    if (tags ? list_matches(tags, v->etag, true)
             : has_date(&since, req, "If-Modified-Since") && v->modified <= since)
        return 304;
    return 200;
}

const char *sley__web_current_range(const sley_web_request *req, const sley__web_validators *v)
{
    int64_t date;
    const char *version = sley_web_header(req, "If-Range");
    bool current = !version || strcmp(version, v->etag) == 0 ||
                   (sley__web_date_parse(&date, version) && date == v->modified);
    return current ? sley_web_header(req, "Range") : NULL;
}
