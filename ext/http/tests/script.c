/* A server on the test's own loop that sends the replies that the test gives it. */
#include "script.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct script script;

static ssize_t say(sley_stream *s, const char *text)
{
    return sley_await(sley_write(s, text, strlen(text)));
}

static ssize_t skip_body(sley_stream *s)
{
    char body[64];
    const char *field = strstr(script.head, "Content-Length:");
    size_t size = field ? strtoul(strchr(field, ':') + 1, NULL, 10) : 0;
    return size && check(size <= sizeof body) ? sley_await(sley_read_exact(s, body, size)) : 0;
}

static ssize_t reply(sley_stream *s)
{
    const char *first = script.first_reply;
    script.first_reply = NULL;
    if (!first && script.reply_size)
        return sley_await(sley_write(s, script.reply, script.reply_size));
    return say(s, first ? first : script.reply);
}

static ssize_t play(sley_stream *s, void *arg)
{
    (void)arg;
    do {
        char head[sizeof script.head];
        ssize_t size = sley_await(sley_read_until(s, head, sizeof head - 1, "\r\n\r\n", 4));
        if (size <= 0)
            return 0;
        (void)snprintf(script.head, sizeof script.head, "%.*s", (int)size, head);
        if (++script.requests == script.drop_request || (script.reads_body && skip_body(s) < 0) ||
            reply(s) < 0)
            return 0;
    } while (script.ending == KEEP_ALIVE);
    while (script.ending == REPEAT && say(s, script.repeated) > 0)
        continue;
    if (script.ending == STALL)
        sley_await(sley_sleep(AGES));
    return 0;
}

const char *scripted(const char *reply, enum ending ending)
{
    script.reply = reply;
    script.reply_size = 0;
    script.ending = ending;
    return script.url;
}

int script_set_up(void **state)
{
    (void)state;
    static char url[256];
    memset(&script, 0, sizeof script);
    script.server = server_open(LOOPBACK4, NULL);
    (void)snprintf(url, sizeof url, "%s", url_of("http", script.server.address, "/"));
    script.url = url;
    script.reply = HELLO;
    script.serving = sley_spawn(sley_serve(script.server.listener, play, NULL, NULL));
    return 0;
}

int script_tear_down(void **state)
{
    (void)state;
    (void)sley_future_stop(script.serving);
    sley_future_release(script.serving);
    server_close(&script.server);
    return 0;
}
