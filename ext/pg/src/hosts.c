/* Turns a connection string's hosts into addresses, since libpq's own look-up blocks and cannot be
 * cancelled. The names stay beside the addresses, for certificates and the password file. */
#include "hosts.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ADDRESSES_PER_NAME = 16 };
#define DEFAULT_CONNECT_TIMEOUT SLEY_S(10)

/* ---- The settings ---- */

typedef struct settings {
    const char *conninfo;
    PQconninfoOption *all;
} settings;

/* Only a PGconn has the string merged with the environment and the service file. The invalid
 * `sslmode` stops libpq before it connects, and the password keeps it from the password file. */
static ssize_t read_settings(void *arg)
{
    settings *self = arg;
    const char *keys[] = {"dbname", "sslmode", "password", NULL};
    const char *values[] = {self->conninfo, "-", "-", NULL};
    PGconn *conn = PQconnectStartParams(keys, values, true);
    self->all = PQconninfo(conn);
    PQfinish(conn);
    return self->all ? 0 : -ENOMEM;
}

static const PQconninfoOption *find_setting(const settings *self, const char *key)
{
    const PQconninfoOption *option = self->all;
    while (strcmp(option->keyword, key) != 0)
        option++;
    return option;
}

static const char *value_of(const settings *self, const char *key)
{
    const char *value = find_setting(self, key)->val;
    return value ? value : "";
}

/* In libpq, zero or less means no limit. Gives a negative time for what is not a number. */
static sley_ns parse_timeout(const char *text)
{
    if (!*text)
        return DEFAULT_CONNECT_TIMEOUT;
    char *end;
    long long seconds = strtoll(text, &end, 10);
    if (end == text || end[strspn(end, " ")] != '\0')
        return -1;
    return seconds > 0 && seconds <= INT32_MAX ? SLEY_S(seconds) : SLEY_FOREVER;
}

static size_t count_items(const char *list)
{
    size_t count = *list != '\0';
    for (; *list; list++)
        count += *list == ',';
    return count;
}

/* Copies the list's first item and moves past it. The last item stays, since one port serves all
 * hosts. Tells whether the item fits. */
static bool take_item(const char **list, char out[SLEY_HOST_TEXT])
{
    size_t size = strcspn(*list, ",");
    if (size >= SLEY_HOST_TEXT)
        return false;
    memcpy(out, *list, size);
    out[size] = '\0';
    if ((*list)[size] == ',')
        *list += size + 1;
    return true;
}

/* ---- Looking up ---- */

static ssize_t add_target(sley__pg_hosts *hosts, const sley__pg_target *target)
{
    sley__pg_target *targets = realloc(hosts->targets, (hosts->count + 1) * sizeof *targets);
    if (!targets)
        return -ENOMEM;
    hosts->targets = targets;
    targets[hosts->count++] = *target;
    return 0;
}

/* Anything else is a Unix socket, libpq's default one included, or an IPv6 address. */
static bool is_name(const char *host) { return *host && *host != '@' && !strpbrk(host, "/\\:"); }

static void format_without_port(const sley_addr *address, char out[SLEY_HOST_TEXT])
{
    char text[SLEY_ADDR_TEXT];
    bool bracketed = *sley_addr_format(address, text) == '[';
    const char *start = text + bracketed;
    (void)snprintf(out, SLEY_HOST_TEXT, "%.*s", (int)strcspn(start, bracketed ? "]" : ":"), start);
}

static ssize_t add_host(sley__pg_hosts *hosts, sley__pg_target *target, sley_pg_result *result)
{
    const char *host = target->fields[SLEY__PG_HOST];
    if (*target->fields[SLEY__PG_ADDRESS] || !is_name(host))
        return add_target(hosts, target);

    char name[SLEY_HOST_TEXT + sizeof ":1"];
    sley_addr found[ADDRESSES_PER_NAME];
    (void)snprintf(name, sizeof name, "%s:1", host); /* The port plays no part. */
    ssize_t count =
        sley_await(sley_timeout(hosts->timeout, sley_resolve(name, found, ADDRESSES_PER_NAME)));
    if (count == -ECANCELED || count == -ENOMEM)
        return count;
    if (count < 0)
        return sley__pg_fail(result, 0, "cannot look up \"%s\": %s", host, sley_strerror(count));
    ssize_t status = 0;
    for (ssize_t i = 0; i < count && status == 0; i++) {
        format_without_port(&found[i], target->fields[SLEY__PG_ADDRESS]);
        status = add_target(hosts, target);
    }
    return status;
}

static ssize_t add_hosts(sley__pg_hosts *hosts, const settings *from, sley_pg_result *result)
{
    const char *lists[] = {value_of(from, "host"), value_of(from, "hostaddr"),
                           value_of(from, "port")};
    size_t names = count_items(lists[SLEY__PG_HOST]), ports = count_items(lists[SLEY__PG_PORT]);
    size_t count = count_items(lists[SLEY__PG_ADDRESS]);
    if (count == 0)
        count = names ? names : 1;
    if ((names && names != count) || (ports > 1 && ports != count))
        return sley__pg_fail(result, -ENOTCONN, "host, hostaddr and port differ in length");

    ssize_t status = 0;
    for (size_t i = 0; i < count && status == 0; i++) {
        sley__pg_target target;
        for (int field = 0; field < SLEY__PG_FIELDS; field++)
            if (!take_item(&lists[field], target.fields[field]))
                return sley__pg_fail(result, -ENOTCONN, "a host or a port is too long");
        const char *default_port = find_setting(from, "port")->compiled;
        if (!*target.fields[SLEY__PG_PORT])
            (void)take_item(&default_port, target.fields[SLEY__PG_PORT]);
        status = add_host(hosts, &target, result);
    }
    return status;
}

ssize_t sley__pg_hosts_find(sley__pg_hosts *hosts, const sley__pg_client *client,
                            sley_pg_result *result)
{
    settings merged = {.conninfo = client->conninfo};
    ssize_t status = sley_await(sley_blocking(read_settings, &merged));
    if (status < 0)
        return status;
    hosts->timeout = client->options.connect_timeout;
    if (!hosts->timeout)
        hosts->timeout = parse_timeout(value_of(&merged, "connect_timeout"));
    status = hosts->timeout < 0
                 ? sley__pg_fail(result, -ENOTCONN, "connect_timeout is not a whole number")
                 : add_hosts(hosts, &merged, result);
    PQconninfoFree(merged.all);
    return status;
}

/* ---- The list ---- */

char *sley__pg_hosts_join(const sley__pg_hosts *hosts, int field)
{
    char *list = malloc(hosts->count * SLEY_HOST_TEXT + 1);
    size_t size = 0;
    for (size_t i = 0; list && i < hosts->count; i++)
        size += (size_t)snprintf(list + size, SLEY_HOST_TEXT + 1, "%s%s", i ? "," : "",
                                 hosts->targets[i].fields[field]);
    return list;
}

static bool is_current(const sley__pg_target *target, const PGconn *conn)
{
    const char *current[] = {PQhost(conn), PQhostaddr(conn), PQport(conn)};
    for (int field = 0; field < SLEY__PG_FIELDS; field++)
        if (*target->fields[field] && strcmp(target->fields[field], current[field]) != 0)
            return false;
    return true;
}

/* libpq prints an address in its shortest form, so one that was written otherwise matches nothing.
 * It is then taken for the first. */
size_t sley__pg_hosts_current(const sley__pg_hosts *hosts, const PGconn *conn)
{
    for (size_t i = 0; i < hosts->count; i++)
        if (is_current(&hosts->targets[i], conn))
            return i;
    return 0;
}

void sley__pg_hosts_remove(sley__pg_hosts *hosts, size_t index)
{
    hosts->count--;
    memmove(hosts->targets + index, hosts->targets + index + 1,
            (hosts->count - index) * sizeof *hosts->targets);
}
