/* Writes server-sent events, in the format of the HTML standard. */
#include "request.h"

#include <sley/web_browser.h>

#include <inttypes.h>
#include <stdlib.h>

static ssize_t web_begin_events(void *arg)
{
    sley_web_request *req = arg;
    int result = sley__web_request_admit(req);
    if (result == 0)
        result = sley_web_set_header(req, "Cache-Control", "no-cache");
    if (result == 0)
        result = sley_web_set_header(req, "X-Accel-Buffering", "no");
    if (result < 0)
        return result;
    return sley_await(sley_web_begin(req, 200, "text/event-stream", SLEY_WEB_UNKNOWN_SIZE));
}

sley_op *sley_web_begin_events(sley_web_request *req) { return sley_task(web_begin_events, req); }

/* With no `bytes`, it only counts them. */
typedef struct text {
    char *bytes;
    size_t size;
} text;

static void put(text *out, const char *bytes, size_t size)
{
    if (out->bytes)
        memcpy(out->bytes + out->size, bytes, size);
    out->size += size;
}

/* Each line of `value`, however it ends, becomes a field of its own. */
static void put_field(text *out, const char *prefix, const char *value)
{
    while (value) {
        size_t size = strcspn(value, "\r\n");
        put(out, prefix, strlen(prefix));
        put(out, value, size);
        put(out, "\n", 1);
        value += size;
        value = *value == '\0' ? NULL : value + (value[0] == '\r' && value[1] == '\n' ? 2 : 1);
    }
}

static void put_event(text *out, const sley_web_event *event)
{
    put_field(out, "event: ", event->name);
    put_field(out, "id: ", event->id);
    if (event->retry > 0) {
        char ms[24];
        (void)snprintf(ms, sizeof ms, "%" PRId64, (event->retry - 1) / SLEY_MS(1) + 1);
        put_field(out, "retry: ", ms);
    }
    put_field(out, "data: ", event->data);
    if (out->size == 0)
        put_field(out, ":", "");
    put(out, "\n", 1);
}

static bool has_line_ending(const char *value) { return value && strpbrk(value, "\r\n"); }

/* Gives NULL, or what is wrong. */
static const char *check(const sley_web_event *event)
{
    static const sley_web_event zeroed;
    if (!event)
        return "it is NULL";
    if (has_line_ending(event->name) || has_line_ending(event->id))
        return "its name or its id has a line ending";
    if (event->retry < 0)
        return "its retry is negative";
    if (memcmp(event->reserved, zeroed.reserved, sizeof event->reserved) != 0)
        return "a member is set that this version does not know";
    return NULL;
}

static ssize_t refuse_event(void *why)
{
    sley_log("an event is not sent: %s", (const char *)why);
    return -EINVAL;
}

sley_op *sley_web_send_event(sley_web_request *req, const sley_web_event *event)
{
    const char *why = check(event);
    if (why)
        return sley_task(refuse_event, (void *)why);
    text counted = {0};
    put_event(&counted, event);
    text out = {malloc(counted.size), 0};
    if (!out.bytes)
        return NULL;
    put_event(&out, event);
    return sley_finally(sley_web_write(req, out.bytes, out.size), free, out.bytes);
}
