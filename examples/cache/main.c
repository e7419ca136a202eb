/* A cache that speaks memcached's text protocol: cache ADDRESS [MEGABYTES]
 *
 * Every connection is a task on one thread, so the store needs no lock: it can change only at an
 * await. Replies to pipelined commands leave in one send, with no code for that here. */
#include "../serving.h"
#include "store.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_LINE = 16 * 1024, LONGEST_KEY = 250, LARGEST_VALUE = 1024 * 1024 };
enum { LONGEST_RELATIVE_S = 30 * 24 * 60 * 60, MOST_MEGABYTES = 1024 * 1024 };

struct request {
    sley_stream *s;
    const char *verb;
    char *rest; /* The words that have not been taken. */
    bool quiet;
};

static bool is(const struct request *r, const char *verb) { return strcmp(r->verb, verb) == 0; }
static const char *next_word(struct request *r) { return strtok_r(NULL, " ", &r->rest); }
static bool is_key(const char *word) { return word && strlen(word) <= LONGEST_KEY; }

static bool parse_number(const char *word, uint64_t most, uint64_t *out)
{
    if (!word || *word < '0' || *word > '9')
        return false;
    char *end;
    errno = 0;
    *out = strtoull(word, &end, 10);
    return *end == '\0' && errno == 0 && *out <= most;
}

/* 0 is never, a negative time is now, and past 30 days it counts from 1970. */
static bool parse_expiry(const char *word, sley_ns *out)
{
    uint64_t seconds;
    if (!word || !parse_number(word + (*word == '-'), UINT32_MAX, &seconds))
        return false;
    sley_ns after = SLEY_S((sley_ns)seconds) - (seconds > LONGEST_RELATIVE_S ? sley_wall_now() : 0);
    *out = seconds == 0 ? SLEY_FOREVER : sley_now() + (*word == '-' ? 0 : after);
    return true;
}

/* Tells whether nothing is left but `noreply`. */
static bool at_end(struct request *r)
{
    const char *word = next_word(r);
    r->quiet = word && strcmp(word, "noreply") == 0;
    return !word || (r->quiet && !next_word(r));
}

static ssize_t reply(const struct request *r, const char *text)
{
    return r->quiet ? 0 : sley_await(sley_printf(r->s, "%s\r\n", text));
}

static ssize_t refuse(const struct request *r) { return reply(r, "CLIENT_ERROR bad command line"); }

/* For a request whose end cannot be found. sley_serve sends the words, and then resets. */
static ssize_t hang_up(const struct request *r, const char *text)
{
    (void)sley_await(sley_printf(r->s, "%s\r\n", text));
    return -EPROTO;
}

static ssize_t get(struct request *r)
{
    const char *key = next_word(r);
    if (!key)
        return reply(r, "ERROR");
    for (; key; key = next_word(r)) {
        struct item *item = store_find(key);
        if (!item)
            continue;
        char version[24] = "";
        if (is(r, "gets"))
            snprintf(version, sizeof version, " %" PRIu64, item->version);
        item->holders++; /* A write can wait, and another client replace the item meanwhile. */
        ssize_t result =
            sley_await(sley_sequence(sley_printf(r->s, "VALUE %s %" PRIu32 " %zu%s\r\n", key,
                                                 item->flags, item->size, version),
                                     sley_write(r->s, item->data, item->size + 2)));
        item_release(item);
        if (result < 0)
            return result;
    }
    return reply(r, "END");
}

/* Replaces `old` by an item like it, whose value is the two pieces. */
static bool rewrite(const struct item *old, const char *head, size_t head_size, const char *tail,
                    size_t tail_size)
{
    struct item *item = item_new(old->key, head_size + tail_size);
    if (!item)
        return false;
    memcpy(item->data, head, head_size);
    memcpy(item->data + head_size, tail, tail_size);
    item->flags = old->flags;
    item->expiry = old->expiry;
    bool stored = store_put(item);
    item_release(item);
    return stored;
}

static const char *apply(const struct request *r, struct item *item, uint64_t version)
{
    const struct item *old = store_find(item->key);
    if (is(r, "cas") && (!old || old->version != version))
        return old ? "EXISTS" : "NOT_FOUND";
    if (!is(r, "set") && is(r, "add") == (old != NULL))
        return "NOT_STORED";
    bool stored;
    if (old && (is(r, "append") || is(r, "prepend"))) {
        const struct item *head = is(r, "append") ? old : item, *tail = head == old ? item : old;
        if (head->size + tail->size > LARGEST_VALUE)
            return "SERVER_ERROR object too large for cache";
        stored = rewrite(old, head->data, head->size, tail->data, tail->size);
    } else {
        stored = store_put(item);
    }
    return stored ? "STORED" : "SERVER_ERROR out of memory";
}

static ssize_t put(struct request *r)
{
    const char *key = next_word(r);
    uint64_t flags, size, version = 0;
    sley_ns expiry;
    if (!is_key(key) || !parse_number(next_word(r), UINT32_MAX, &flags) ||
        !parse_expiry(next_word(r), &expiry) || !parse_number(next_word(r), UINT64_MAX, &size) ||
        (is(r, "cas") && !parse_number(next_word(r), UINT64_MAX, &version)) || !at_end(r))
        return hang_up(r, "CLIENT_ERROR bad command line");
    if (size > LARGEST_VALUE)
        return hang_up(r, "SERVER_ERROR object too large for cache");
    struct item *item = item_new(key, size);
    if (!item)
        return hang_up(r, "SERVER_ERROR out of memory");
    item->flags = (uint32_t)flags;
    item->expiry = expiry;
    ssize_t result =
        sley_await(sley_timeout(SLEY_S(30), sley_read_exact(r->s, item->data, size + 2)));
    if (result > 0)
        result = memcmp(item->data + size, "\r\n", 2) == 0
                     ? reply(r, apply(r, item, version))
                     : hang_up(r, "CLIENT_ERROR bad data chunk");
    item_release(item);
    return result;
}

static ssize_t count(struct request *r)
{
    const char *key = next_word(r);
    uint64_t step, value;
    if (!is_key(key) || !parse_number(next_word(r), UINT64_MAX, &step) || !at_end(r))
        return refuse(r);
    const struct item *item = store_find(key);
    if (!item)
        return reply(r, "NOT_FOUND");
    char text[24] = "";
    if (item->size < sizeof text)
        memcpy(text, item->data, item->size);
    if (strlen(text) != item->size || !parse_number(text, UINT64_MAX, &value))
        return reply(r, "CLIENT_ERROR the value is not a number");
    value = is(r, "incr") ? value + step : value > step ? value - step : 0;
    size_t size = (size_t)snprintf(text, sizeof text, "%" PRIu64, value);
    return reply(r, rewrite(item, text, size, "", 0) ? text : "SERVER_ERROR out of memory");
}

static ssize_t forget(struct request *r)
{
    const char *key = next_word(r);
    if (!is_key(key) || !at_end(r))
        return refuse(r);
    struct item *item = store_find(key);
    if (!item)
        return reply(r, "NOT_FOUND");
    store_remove(item);
    return reply(r, "DELETED");
}

static ssize_t forget_all(struct request *r)
{
    if (!at_end(r))
        return reply(r, "CLIENT_ERROR flush_all takes no delay");
    store_clear();
    return reply(r, "OK");
}

static ssize_t answer(struct request *r)
{
    if (is(r, "get") || is(r, "gets"))
        return get(r);
    if (is(r, "set") || is(r, "add") || is(r, "replace") || is(r, "append") || is(r, "prepend") ||
        is(r, "cas"))
        return put(r);
    if (is(r, "incr") || is(r, "decr"))
        return count(r);
    if (is(r, "delete"))
        return forget(r);
    if (is(r, "flush_all"))
        return forget_all(r);
    if (is(r, "stats") && !next_word(r))
        return sley_await(sley_printf(r->s, "STAT bytes %zu\r\nEND\r\n", store_bytes()));
    return reply(r, is(r, "version") && !next_word(r) ? "VERSION 1.0.0" : "ERROR");
}

static ssize_t serve_client(sley_stream *s, void *arg)
{
    (void)arg;
    char line[LONGEST_LINE];
    for (;;) {
        struct request r = {.s = s};
        ssize_t result; /* At a shutdown, a client that has no command under way is let go. */
        if (sley_await(sley_any_of(sley_into(&result, sley_read_line(s, line, sizeof line)),
                                   sley_draining())) == 1)
            return 0;
        if (result == -EMSGSIZE || result == -EILSEQ)
            return hang_up(&r, "CLIENT_ERROR the line is too long, or not text");
        if (result <= 0 || (size_t)result == strlen(line)) /* A command that was cut off. */
            return result;
        if (strcmp(line, "quit") == 0)
            return 0;
        r.verb = strtok_r(line, " ", &r.rest);
        result = r.verb ? answer(&r) : reply(&r, "ERROR");
        if (result < 0)
            return result;
    }
}

int main(int argc, char **argv)
{
    uint64_t megabytes = 64;
    if (argc < 2 || argc > 3 ||
        (argc == 3 && (!parse_number(argv[2], MOST_MEGABYTES, &megabytes) || megabytes < 2))) {
        fputs("usage: cache ADDRESS [MEGABYTES]\nfor example: cache 127.0.0.1:11211 256\n"
              "MEGABYTES is from 2 to 1048576, and 64 by default.\n",
              stderr);
        return 2;
    }
    store_set_capacity(megabytes << 20);
    sley_serve_options options = {.grace = SLEY_S(2)};
    int status = serve_until_signal("cache", argv[1], serve_client, NULL, &options);
    store_clear();
    return status;
}
