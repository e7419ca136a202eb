/* Connects to a WebSocket server, and does the client's half of the handshake. */
#include "field.h"
#include "ws_connection.h"
#include "ws_key.h"
#include "ws_url.h"

#include <stdlib.h>

enum { MAX_HEAD = 16 * 1024 };

typedef struct ws_dial {
    sley_ws **out;
    const char *text;
    sley_ws_options options;
    char *why;

    ws_url url;
    char key[WS_KEY_LENGTH + 1];
    char cause[SLEY_WS_WHY];
    sley_stream *stream;
    const char *protocol;
} ws_dial;

_Static_assert((int)SLEY_WS_WHY >= (int)SLEY_TLS_WHY, "TLS writes its failure to the same place");

__attribute__((format(printf, 3, 4))) static int fail(ws_dial *dial, int error, const char *format,
                                                      ...)
{
    va_list arguments;
    va_start(arguments, format);
    sley__text_say(dial->cause, sizeof dial->cause, format, arguments);
    va_end(arguments);
    return error;
}

static bool is_header(const char *line, const char *name)
{
    return sley__text_starts_nocase(line, name) && line[strlen(name)] == ':';
}

static bool is_header_line(const char *line)
{
    size_t name_size = sley__web_token_size(line);
    return name_size != 0 && line[name_size] == ':' && sley__web_is_value(line);
}

/* ---- The request ---- */

static bool is_reserved(const char *line)
{
    return sley__text_starts_nocase(line, "Sec-WebSocket-") || is_header(line, "Upgrade") ||
           is_header(line, "Connection") || is_header(line, "Content-Length") ||
           is_header(line, "Transfer-Encoding");
}

/* A header's value is not quoted, since it may be a secret. */
static int check_options(ws_dial *dial)
{
    for (const char *const *line = dial->options.headers; line && *line; line++)
        if (!is_header_line(*line) || is_reserved(*line))
            return fail(dial, -EINVAL,
                        "the header '%.*s' is not one line of NAME: VALUE, or is sley's to write",
                        (int)sley__web_token_size(*line), *line);
    for (const char *const *name = dial->options.protocols; name && *name; name++)
        if (**name == '\0' || (*name)[sley__web_token_size(*name)] != '\0')
            return fail(dial, -EINVAL, "the subprotocol '%s' is not one word", *name);
    return 0;
}

static bool user_sets(const ws_dial *dial, const char *name)
{
    for (const char *const *line = dial->options.headers; line && *line; line++)
        if (is_header(*line, name))
            return true;
    return false;
}

/* The writes of one turn go out together. */
static ssize_t send_request(const ws_dial *dial)
{
    sley_stream *s = dial->stream;
    ssize_t result = sley_await(sley_printf(s, "GET %s HTTP/1.1\r\n", dial->url.target));
    if (result >= 0 && !user_sets(dial, "Host"))
        result = sley_await(sley_printf(s, "Host: %s\r\n", dial->url.host));
    if (result >= 0 && dial->url.credentials && !user_sets(dial, "Authorization"))
        result = sley_await(sley_printf(s, "Authorization: Basic %s\r\n", dial->url.credentials));
    for (const char *const *line = dial->options.headers; result >= 0 && line && *line; line++)
        result = sley_await(sley_printf(s, "%s\r\n", *line));
    for (const char *const *name = dial->options.protocols; result >= 0 && name && *name; name++) {
        const char *before = name == dial->options.protocols ? "Sec-WebSocket-Protocol: " : ", ";
        result = sley_await(sley_printf(s, "%s%s%s", before, *name, name[1] ? "" : "\r\n"));
    }
    if (result < 0)
        return result;
    return sley_await(sley_printf(s,
                                  "Upgrade: websocket\r\nConnection: Upgrade\r\n"
                                  "Sec-WebSocket-Key: %s\r\nSec-WebSocket-Version: 13\r\n\r\n",
                                  dial->key));
}

/* ---- The answer ---- */

typedef struct ws_answer {
    size_t budget; /* What is left of MAX_HEAD. */
    bool upgrades, connection_upgrades, accepts;
    char line[MAX_HEAD];
} ws_answer;

static ssize_t read_line(ws_dial *dial, ws_answer *answer)
{
    ssize_t size = answer->budget == 0
                       ? -EMSGSIZE
                       : sley_await(sley_read_line(dial->stream, answer->line, answer->budget));
    if (size == -EMSGSIZE || size == -EILSEQ)
        return fail(dial, -EPROTO, "the server's answer is not text, or is over 16 KiB");
    if (size < 0)
        return size;
    size_t length = strlen(answer->line);
    if (length == (size_t)size || size == 0)
        return fail(dial, -ECONNRESET, "the server closed the connection before it had answered");
    answer->budget -= (size_t)size;
    while (length > 0 && sley__web_is_space(answer->line[length - 1]))
        answer->line[--length] = '\0';
    return 0;
}

/* Gives 0 for what is no status line. */
static int status_of(const char *line)
{
    if (strncmp(line, "HTTP/1.", 7) != 0 || line[7] == '\0' || line[8] != ' ' ||
        strspn(line + 9, "0123456789") != 3)
        return 0;
    return (int)strtol(line + 9, NULL, 10);
}

static int note_protocol(ws_dial *dial, const char *value)
{
    for (const char *const *name = dial->options.protocols; name && *name; name++) {
        if (!dial->protocol && strcmp(*name, value) == 0) {
            dial->protocol = *name;
            return 0;
        }
    }
    return fail(dial, -EPROTO, "the server chose the subprotocol '%s', which was not offered",
                value);
}

static int note_header(ws_dial *dial, ws_answer *answer)
{
    const char *line = answer->line;
    if (!is_header_line(line))
        return fail(dial, -EPROTO, "the server's answer has a line that is no header");
    const char *value = strchr(line, ':') + 1;
    value += strspn(value, " \t");
    if (is_header(line, "Upgrade")) {
        answer->upgrades = sley__text_equal_nocase(value, "websocket");
    } else if (is_header(line, "Connection")) {
        answer->connection_upgrades |= sley__web_list_has(value, "upgrade");
    } else if (is_header(line, "Sec-WebSocket-Accept")) {
        char expected[WS_ACCEPT_LENGTH + 1];
        sley__ws_key_accept(expected, dial->key);
        answer->accepts = strcmp(value, expected) == 0;
    } else if (is_header(line, "Sec-WebSocket-Extensions") && *value) {
        return fail(dial, -EPROTO, "the server uses the extension '%s', which was not offered",
                    value);
    } else if (is_header(line, "Sec-WebSocket-Protocol") && *value) {
        return note_protocol(dial, value);
    }
    return 0;
}

/* Gives the status of a head from 100 to 199, or else a failure. */
static ssize_t read_head(ws_dial *dial, ws_answer *answer)
{
    ssize_t result = read_line(dial, answer);
    if (result < 0)
        return result;
    int status = status_of(answer->line);
    if (status / 100 != 1)
        return fail(dial, status == 401 || status == 403 ? -EACCES : -EPROTO,
                    "the server answered '%s'", answer->line);
    while ((result = read_line(dial, answer)) == 0 && answer->line[0] != '\0')
        if (status == 101 && (result = note_header(dial, answer)) < 0)
            break;
    return result < 0 ? result : status;
}

static ssize_t read_answer(ws_dial *dial)
{
    ws_answer *answer = calloc(1, sizeof *answer);
    if (!answer)
        return -ENOMEM;
    answer->budget = MAX_HEAD;
    ssize_t result;
    do
        result = read_head(dial, answer);
    while (result >= 0 && result != 101);
    if (result >= 0 && !(answer->upgrades && answer->connection_upgrades))
        result = fail(dial, -EPROTO, "the server's answer does not upgrade to WebSocket");
    else if (result >= 0 && !answer->accepts)
        result = fail(dial, -EPROTO, "the server's answer lacks the right Sec-WebSocket-Accept");
    free(answer);
    return result < 0 ? result : 0;
}

/* ---- The op ---- */

static ssize_t shake_hands(void *arg)
{
    ws_dial *dial = arg;
    const char *address = dial->url.address;
    ssize_t result = sley__ws_key_make(dial->key);
    if (result == 0)
        result = sley_await(dial->url.secure ? sley_tls_connect(&dial->stream, address,
                                                                dial->options.tls, dial->cause)
                                             : sley_connect(&dial->stream, address, NULL));
    if (result == 0)
        result = send_request(dial);
    return result < 0 ? result : read_answer(dial);
}

static ssize_t open_connection(ws_dial *dial)
{
    ws_limits limits;
    const char *cause = NULL;
    if (!dial->out || !dial->text || !sley__ws_limits_read(&limits, &dial->options))
        return fail(dial, -EINVAL,
                    "it needs a place for the connection, a URL and no negative time");
    ssize_t result = check_options(dial);
    if (result == 0)
        result = sley__ws_url_parse(&dial->url, dial->text, &cause);
    if (result < 0)
        return cause ? fail(dial, (int)result, "%s", cause) : result;
    result = sley_await(sley_timeout(limits.connect_timeout, sley_task(shake_hands, dial)));
    free(dial->url.address);
    /* The answer may have come just as this op lost a race, and a loser must open nothing. */
    if (result < 0 || sley_cancelled()) {
        sley_stream_close(dial->stream);
        return result < 0 ? result : -ECANCELED;
    }
    *dial->out = sley__ws_open(dial->stream, true, dial->protocol, &limits);
    return *dial->out ? 0 : -ENOMEM;
}

static ssize_t connect_and_explain(void *arg)
{
    ws_dial *dial = arg;
    ssize_t result = open_connection(dial);
    const char *cause = result == 0 ? "" : dial->cause[0] ? dial->cause : sley_strerror(result);
    if (dial->why)
        (void)snprintf(dial->why, SLEY_WS_WHY, "%s", cause);
    else if (result == -EINVAL)
        sley_log("sley_ws_connect: %s", cause);
    return result;
}

sley_op *sley_ws_connect(sley_ws **out, const char *url, const sley_ws_options *options, char *why)
{
    ws_dial dial = {.out = out, .text = url, .why = why};
    if (options)
        dial.options = *options;
    if (out)
        *out = NULL;
    if (why)
        *why = '\0';
    return sley_named("ws_connect", sley_task_copy(connect_and_explain, &dial, sizeof dial));
}
