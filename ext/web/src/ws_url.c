/* Reads a WebSocket's URL as people type it, and much as a browser does. */
#include "ws_url.h"

#include "field.h"
#include "ws_key.h"

#include <errno.h>
#include <stdlib.h>

/* A part of the text. */
typedef struct span {
    const char *at, *end;
} span;

static size_t size_of(span s) { return (size_t)(s.end - s.at); }

/* The first of the characters in `set`, or the end. */
static const char *find(span s, const char *set)
{
    while (s.at < s.end && !strchr(set, *s.at))
        s.at++;
    return s.at;
}

static span trimmed(const char *text)
{
    span s = {text + strspn(text, " \t\r\n"), text + strlen(text)};
    while (s.end > s.at && strchr(" \t\r\n", s.end[-1]))
        s.end--;
    return s;
}

/* Gives false for a scheme that is not a WebSocket's. */
static bool take_scheme(span *s, bool *secure)
{
    static const char *const schemes[] = {"ws://", "wss://", "http://", "https://", "//"};
    for (size_t i = 0; i < sizeof schemes / sizeof *schemes; i++) {
        if (sley__text_starts_nocase(s->at, schemes[i])) {
            s->at += strlen(schemes[i]);
            *secure = i % 2 == 1;
            return true;
        }
    }
    const char *slash = find(*s, "/?#");
    return slash == s->at || slash[-1] != ':';
}

static bool consists_of(span s, const char *others)
{
    for (const char *at = s.at; at < s.end; at++) {
        char c = sley__text_lower(*at);
        if (!(c >= 'a' && c <= 'z') && !(c >= '0' && c <= '9') && !strchr(others, c))
            return false;
    }
    return s.at < s.end;
}

/* sley_connect() would take "unix:80" for the name of a socket file. */
static bool is_host(span s)
{
    if (size_of(s) > 2 && *s.at == '[' && s.end[-1] == ']')
        return consists_of((span){s.at + 1, s.end - 1}, ":.");
    return consists_of(s, ".-_") && !(size_of(s) == 4 && memcmp(s.at, "unix", 4) == 0);
}

/* Reads what follows the host. Gives 0 if that is no port. */
static unsigned port_of(span s, unsigned fallback)
{
    if (s.at < s.end && *s.at++ != ':')
        return 0;
    unsigned port = s.at == s.end ? fallback : 0;
    for (; s.at < s.end; s.at++) {
        if (*s.at < '0' || *s.at > '9' || (port = port * 10 + (unsigned)(*s.at - '0')) > UINT16_MAX)
            return 0;
    }
    return port;
}

/* The byte that a percent sign at the start of `s` stands for, or -1. */
static int escaped_byte(span s)
{
    if (size_of(s) < 3 || *s.at != '%')
        return -1;
    int high = sley__web_hex_digit(s.at[1]), low = sley__web_hex_digit(s.at[2]);
    return high < 0 || low < 0 ? -1 : high * 16 + low;
}

/* Writes up to three bytes for each of `s`, and two more. */
static void write_target(char *out, span s)
{
    if (s.at == s.end || *s.at != '/')
        *out++ = '/';
    for (; s.at < s.end; s.at++) {
        if (consists_of((span){s.at, s.at + 1}, "-._~!$&'()*+,;=:@/?[]") || escaped_byte(s) >= 0)
            *out++ = *s.at;
        else
            out += snprintf(out, sizeof "%00", "%%%02X", (unsigned char)*s.at);
    }
    *out = '\0';
}

/* `scratch` has room for `s` and a colon. */
static void write_credentials(char *out, span s, char *scratch)
{
    size_t size = 0;
    bool has_password = find(s, ":") != s.end;
    while (s.at < s.end) {
        int byte = escaped_byte(s);
        scratch[size++] = byte < 0 ? *s.at : (char)byte;
        s.at += byte < 0 ? 1 : 3;
    }
    if (!has_password)
        scratch[size++] = ':';
    sley__ws_base64(out, scratch, size);
}

static int refuse(const char **why, const char *cause)
{
    *why = cause;
    return -EINVAL;
}

int sley__ws_url_parse(ws_url *out, const char *text, const char **why)
{
    span rest = trimmed(text);
    *out = (ws_url){0};
    if (size_of(rest) > UINT16_MAX)
        return refuse(why, "the URL is longer than 65,535 bytes");
    if (!take_scheme(&rest, &out->secure))
        return refuse(why, "the URL's scheme is neither ws:// nor wss://");
    span authority = {rest.at, find(rest, "/?#")}, host = authority;
    for (const char *sign; (sign = find(host, "@")) != host.end;)
        host.at = sign + 1;
    const char *bracket = find(host, "]");
    host.end = bracket != host.end ? bracket + 1 : find(host, ":");
    if (!is_host(host))
        return refuse(why, "the URL's host is no ASCII name, IPv4 address or [IPv6 address]");
    unsigned usual_port = out->secure ? 443 : 80;
    unsigned port = port_of((span){host.end, authority.end}, usual_port);
    if (port == 0)
        return refuse(why, "the URL's port is no number from 1 to 65535");

    size_t room = 3 * size_of(rest) + sizeof ":65535"; /* Enough for any of the four. */
    if (!(out->address = malloc(4 * room)))
        return -ENOMEM;
    out->host = out->address + room;
    out->target = out->host + room;
    (void)snprintf(out->address, room, "%.*s:%u", (int)size_of(host), host.at, port);
    memcpy(out->host, out->address, strlen(out->address) + 1);
    if (port == usual_port)
        out->host[size_of(host)] = '\0';
    if (host.at > authority.at + 1) {
        out->credentials = out->target + room;
        write_credentials(out->credentials, (span){authority.at, host.at - 1}, out->target);
    }
    rest.at = authority.end;
    write_target(out->target, (span){rest.at, find(rest, "#")});
    return 0;
}
