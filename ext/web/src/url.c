/* Splits and decodes the parts of a URL. */
#include "url.h"

#include "request.h"

/* The byte that an escape such as "%2F" stands for, or -1. */
static int escaped_byte(const char *at, const char *end)
{
    if (end - at < 3 || *at != '%')
        return -1;
    int high = sley__web_hex_digit(at[1]), low = sley__web_hex_digit(at[2]);
    return high < 0 || low < 0 ? -1 : high * 16 + low;
}

/* ---- The path ---- */

static bool decode_path(char *out, const char *at, const char *end)
{
    for (; at < end; at += *at == '%' ? 3 : 1) {
        int byte = *at == '%' ? escaped_byte(at, end) : (unsigned char)*at;
        if (byte <= 0)
            return false;
        *out++ = (char)byte;
    }
    *out = '\0';
    return true;
}

/* Such a segment would let a path slip past a wrapper, or out of a folder. */
static bool has_dot_segment(const char *path)
{
    while ((path = strstr(path, "/."))) {
        path += path[2] == '.' ? 3 : 2;
        if (*path == '/' || *path == '\0')
            return true;
    }
    return false;
}

int sley__web_split_target(sley_web_request *req)
{
    char *raw = req->target, *end = raw;
    bool has_escape = false, has_dot = false;
    for (; *end != '\0' && *end != '?'; end++) {
        has_escape |= *end == '%';
        has_dot |= *end == '.';
    }
    req->raw_query = *end == '?' ? end + 1 : end;
    *end = '\0';
    req->path = raw;
    if (*raw != '/')
        return strcmp(raw, "*") == 0 && strcmp(req->method, "OPTIONS") == 0 ? 0 : 400;
    if (has_escape) {
        char *path = sley_web_alloc(req, (size_t)(end - raw) + 1);
        if (!path || !decode_path(path, raw, end))
            return path ? 400 : 500;
        req->path = path;
    }
    return (has_escape || has_dot) && has_dot_segment(req->path) ? 400 : 0;
}

/* ---- Queries and forms ---- */

/* Decodes one byte, and moves past it. A "%" that begins no escape is itself, as in browsers. */
static char next_byte(const char **at, const char *end, bool plus_is_space)
{
    char plain = **at;
    int byte = escaped_byte(*at, end);
    *at += byte < 0 ? 1 : 3;
    return (char)(byte >= 0 ? byte : plain == '+' && plus_is_space ? ' ' : plain);
}

static bool decodes_to(const char *at, const char *end, const char *name)
{
    while (at < end && *name)
        if (next_byte(&at, end, true) != *name++)
            return false;
    return at == end && *name == '\0';
}

size_t sley__web_decode(char *out, const char *at, const char *end, bool plus_is_space)
{
    size_t size = 0;
    while (at < end)
        out[size++] = next_byte(&at, end, plus_is_space);
    out[size] = '\0';
    return size;
}

static const char *decode_value(sley_web_request *req, const char *at, const char *end)
{
    char *value = sley_web_alloc(req, (size_t)(end - at) + 1);
    if (!value)
        return NULL;
    size_t size = sley__web_decode(value, at, end, true);
    return strlen(value) == size ? value : NULL;
}

static const char *find_or_end(const char *at, const char *end, char c)
{
    const char *found = memchr(at, c, (size_t)(end - at));
    return found ? found : end;
}

const char *sley_web_query(sley_web_request *req, const char *name)
{
    for (const char *at = req->raw_query, *end = at + strlen(at); name && at < end;) {
        const char *pair_end = find_or_end(at, end, '&'), *equals = find_or_end(at, pair_end, '=');
        if (decodes_to(at, equals, name))
            return equals == pair_end ? "" : decode_value(req, equals + 1, pair_end);
        at = pair_end + (pair_end < end);
    }
    return NULL;
}
