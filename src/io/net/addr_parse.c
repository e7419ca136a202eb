/* Reads socket addresses and names from text. */
#include "io/net/addr.h"

#include "platform/io/names.h"

#include <sley/library.h>

#include <errno.h>
#include <stdint.h>
#include <string.h>

#define SPACES " \t\r\n\v\f"
#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

typedef struct span {
    const char *at;
    size_t size;
} span;

/* The two halves of "HOST:PORT", neither of them interpreted. */
typedef struct host_port {
    char host[256]; /* Without its brackets. Empty for ":PORT". */
    char port[32];
    bool bracketed;
} host_port;

static span trimmed(const char *text)
{
    span s = {text + strspn(text, SPACES), 0};
    s.size = strlen(s.at);
    while (s.size > 0 && strchr(SPACES, s.at[s.size - 1]))
        s.size--;
    return s;
}

static bool copy_text(char *out, size_t cap, const char *begin, const char *end)
{
    size_t size = (size_t)(end - begin);
    if (size >= cap)
        return false;
    memcpy(out, begin, size);
    out[size] = '\0';
    return true;
}

static bool consists_of(const char *text, const char *characters)
{
    return *text && text[strspn(text, characters)] == '\0';
}

/* Reads a string of digits. Returns -1 above `most`. */
static int64_t decimal(const char *digits, int64_t most)
{
    int64_t value = 0;
    for (; *digits; digits++) {
        value = (value * 10) + (*digits - '0');
        if (value > most)
            return -1;
    }
    return value;
}

static int refuse(const char *text, const char *why)
{
    enum { SHOWN = 120 }; /* A huge text must not push the cause off the line. */
    sley_log("bad address \"%.*s%s\": %s", SHOWN, text, strlen(text) > SHOWN ? "..." : "", why);
    return -EINVAL;
}

static int split(host_port *out, const char *text)
{
    span s = trimmed(text);
    const char *end = s.at + s.size;
    if (s.size == 0)
        return refuse(text, "it is empty; write HOST:PORT, as in 127.0.0.1:80");
    if (strstr(s.at, "://"))
        return refuse(text, "it is a URL; drop the scheme and write HOST:PORT");
    if (strcspn(s.at, SPACES) < s.size)
        return refuse(text, "it has a space inside");

    out->bracketed = *s.at == '[';
    const char *host = s.at + out->bracketed;
    const char *host_end = strchr(host, out->bracketed ? ']' : ':');
    if (out->bracketed && !host_end)
        return refuse(text, "its \"[\" has no \"]\"");
    const char *colon = host_end ? host_end + out->bracketed : end;
    if (*colon == ':' && !out->bracketed && strchr(colon + 1, ':'))
        return refuse(text, "it has several colons; an IPv6 host needs brackets, "
                            "as in [::1]:80");
    if (strspn(s.at, DIGITS) == s.size)
        return refuse(text, "a port alone needs a colon, as in :80");
    if (*colon != ':' || colon + 1 == end)
        return refuse(text, "it has no port; write HOST:PORT, as in 127.0.0.1:80");
    if (!copy_text(out->host, sizeof out->host, host, host_end))
        return refuse(text, "the host is too long");
    if (!copy_text(out->port, sizeof out->port, colon + 1, end))
        return refuse(text, "the port is too long");
    return 0;
}

/* Each of these parsers returns NULL, or the reason for refusing. */

static const char *parse_unix(sley_addr *out, span path)
{
    bool abstract = path.size > 0 && *path.at == '@';
    size_t size = path.size + !abstract; /* Only a file's name ends in a zero byte. */
    if (size == 1)
        return "it has no path; write unix:PATH or unix:@NAME";
    if (size > SLEY__UNIX_PATH_SIZE)
        return "the path is longer than 107 bytes";
    *out =
        (sley_addr){.storage.ss_family = AF_UNIX, .length = (socklen_t)(SLEY__UNIX_PATH_AT + size)};
    size_t skipped = abstract; /* The "@" stays a zero byte. */
    memcpy((char *)&out->storage + SLEY__UNIX_PATH_AT + skipped, path.at + skipped,
           path.size - skipped);
    return NULL;
}

static const char *parse_ipv4(sley_addr *out, const char *host, in_port_t port)
{
    struct sockaddr_in in = {.sin_family = AF_INET, .sin_port = port};
    if (sley__ip_parse(&in.sin_addr, AF_INET, host)) {
        sley__addr_store(out, &in, sizeof in);
        return NULL;
    }
    if (consists_of(host, DIGITS "."))
        return "an IPv4 host is four numbers from 0 to 255, without leading zeros";
    return "the host is a name, but a number is needed here, such as 127.0.0.1 or [::1]";
}

static const char *parse_ipv6(sley_addr *out, char *host, in_port_t port)
{
    struct sockaddr_in6 in6 = {.sin6_family = AF_INET6, .sin6_port = port};
    char *scope = strchr(host, '%');
    if (scope)
        *scope++ = '\0';
    if (!sley__ip_parse(&in6.sin6_addr, AF_INET6, host))
        return "what the brackets hold is not an IPv6 address";
    if (scope) {
        int64_t index = sley__interface_index(scope);
        if (index < 0 && consists_of(scope, DIGITS))
            index = decimal(scope, UINT32_MAX);
        if (index == -EMFILE)
            return "no descriptor is free to look up the interface with";
        if (index <= 0)
            return "what follows \"%\" is not a network interface";
        in6.sin6_scope_id = (uint32_t)index;
    }
    sley__addr_store(out, &in6, sizeof in6);
    return NULL;
}

static const char *parse_port(uint16_t *out, const char *text)
{
    int64_t number = consists_of(text, DIGITS) ? decimal(text, UINT16_MAX) : -1;
    *out = (uint16_t)number;
    return number < 0 ? "the port must be a number from 0 to 65535" : NULL;
}

static const char *parse_host(sley_addr *out, host_port *parts, in_port_t port)
{
    if (parts->bracketed)
        return parse_ipv6(out, parts->host, port);
    if (*parts->host)
        return parse_ipv4(out, parts->host, port);
    struct sockaddr_in6 every = {.sin6_family = AF_INET6, .sin6_port = port};
    sley__addr_store(out, &every, sizeof every);
    return NULL;
}

static const char *parse_ip(sley_addr *out, host_port *parts)
{
    uint16_t port;
    const char *why = parse_port(&port, parts->port);
    return why ? why : parse_host(out, parts, htons(port));
}

static bool host_is_name(const host_port *parts)
{
    return !parts->bracketed && *parts->host && !consists_of(parts->host, DIGITS ".");
}

static bool port_is_name(const host_port *parts)
{
    return consists_of(parts->port, LETTERS DIGITS "-_.") && strpbrk(parts->port, LETTERS);
}

static const char *parse_name(sley__name *out, host_port *parts)
{
    *out = (sley__name){0};
    const char *host = *parts->host ? parts->host : "::";
    memcpy(out->host, host, strlen(host) + 1);
    if (strpbrk(parts->host, "/@?#") || strpbrk(parts->port, "/@?#"))
        return "it has a user, a path or a query; write HOST:PORT alone";
    sley_addr literal;
    const char *why = host_is_name(parts) ? NULL : parse_host(&literal, parts, 0);
    if (why || !port_is_name(parts))
        return why ? why : parse_port(&out->port, parts->port);
    memcpy(out->service, parts->port, strlen(parts->port) + 1);
    return NULL;
}

/* With a NULL `name`, it takes only literals. */
int sley__addr_parse_or_name(sley_addr *out, sley__name *name, const char *text)
{
    if (!out || !text) {
        sley_log("bad address: %s is NULL", text ? "the place for it" : "its text");
        return -EINVAL;
    }
    const size_t prefix = strlen(SLEY__UNIX_PREFIX);
    const char *why;
    bool named = false;
    span s = trimmed(text);
    if (strncmp(s.at, SLEY__UNIX_PREFIX, prefix) == 0) {
        why = parse_unix(out, (span){s.at + prefix, s.size - prefix});
    } else {
        host_port parts;
        if (split(&parts, text) < 0)
            return -EINVAL;
        named = name && (host_is_name(&parts) || port_is_name(&parts));
        why = named ? parse_name(name, &parts) : parse_ip(out, &parts);
    }
    return why ? refuse(text, why) : named;
}

int sley_addr_parse(sley_addr *out, const char *text)
{
    return sley__addr_parse_or_name(out, NULL, text);
}
