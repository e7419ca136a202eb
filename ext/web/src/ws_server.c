/* Answers a WebSocket handshake, and runs the user's function on the connection. */
#include "field.h"
#include "ws_connection.h"
#include "ws_key.h"

typedef struct ws_service {
    sley_web_request *request;
    sley_ws_fn *fn;
    void *arg;
    sley_ws_options options;
    sley_ws *ws;
} ws_service;

/* ---- Judging the request ---- */

/* Gives the next header called `name`, from `*index` on, or NULL. */
static const char *next_header(const sley_web_request *request, const char *name, size_t *index)
{
    const char *value, *its_name;
    while ((value = sley_web_header_at(request, (*index)++, &its_name)))
        if (sley__text_equal_nocase(its_name, name))
            break;
    return value;
}

/* Gives "" if the header is missing or repeated. */
static const char *only_header(const sley_web_request *request, const char *name)
{
    size_t index = 0;
    const char *value = next_header(request, name, &index);
    return value && !next_header(request, name, &index) ? value : "";
}

static bool header_lists(const sley_web_request *request, const char *name, const char *word,
                         bool (*has)(const char *list, const char *word))
{
    size_t index = 0;
    for (const char *list; (list = next_header(request, name, &index));)
        if (has(list, word))
            return true;
    return false;
}

/* Unlike other lists, one of subprotocols distinguishes letter case. */
static bool has_protocol(const char *list, const char *protocol)
{
    for (const char *at = list; *at; at += strcspn(at, ",")) {
        at += strspn(at, ", \t");
        size_t size = strcspn(at, ", \t");
        if (size != 0 && size == strlen(protocol) && memcmp(at, protocol, size) == 0)
            return true;
    }
    return false;
}

static const char *choose_protocol(const ws_service *service)
{
    for (const char *const *own = service->options.protocols; own && *own; own++)
        if (header_lists(service->request, "Sec-WebSocket-Protocol", *own, has_protocol))
            return *own;
    return NULL;
}

/* A page from "https://" counts on a plain connection too, since a proxy may have ended the TLS.
 * Browsers leave the scheme's default port out of an origin, and a proxy may add it to the host. */
static bool is_own_origin(const sley_web_request *request, const char *origin)
{
    bool secure = sley__text_starts_nocase(origin, "https://");
    if (!secure &&
        (!sley__text_starts_nocase(origin, "http://") || sley_tls_ssl(sley_web_stream(request))))
        return false;
    const char *authority = strchr(origin, '/') + 2, *host = sley_web_host(request);
    if (*authority == '\0' || !sley__text_starts_nocase(host, authority))
        return false;
    const char *rest = host + strlen(authority);
    return *rest == '\0' || strcmp(rest, secure ? ":443" : ":80") == 0;
}

/* A browser sends the user's cookies with a handshake from any site's page, and only the Origin
 * tells them apart. Other clients send none, and have no cookies but their own. */
static bool admits_origin(const ws_service *service)
{
    if (!sley_web_header(service->request, "Origin"))
        return true;
    const char *origin = only_header(service->request, "Origin");
    for (const char *const *listed = service->options.origins; listed && *listed; listed++)
        if (strcmp(*listed, "*") == 0 || sley__text_equal_nocase(*listed, origin))
            return true;
    return is_own_origin(service->request, origin);
}

static sley_op *ask_for_upgrade(sley_web_request *request, const char *text)
{
    if (sley_web_set_header(request, "Sec-WebSocket-Version", "13") < 0 ||
        (sley_web_version(request) == 11 &&
         sley_web_set_header(request, "Upgrade", "websocket") < 0))
        text = NULL; /* The status alone still says what is wrong. */
    return sley_web_text(request, 426, text);
}

/* Gives whether the request is refused, and then the op that says so. */
static bool refuses(const ws_service *service, sley_op **answer)
{
    sley_web_request *request = service->request;
    if (sley_web_version(request) != 11 ||
        !header_lists(request, "Upgrade", "websocket", sley__web_list_has))
        *answer = ask_for_upgrade(request, "This is a WebSocket, which needs HTTP/1.1.\n");
    else if (strcmp(sley_web_method(request), "GET") != 0 ||
             !sley__ws_key_is_valid(only_header(request, "Sec-WebSocket-Key")))
        *answer = sley_web_text(request, 400, "A WebSocket handshake is a GET with one key.\n");
    else if (strcmp(only_header(request, "Sec-WebSocket-Version"), "13") != 0)
        *answer = ask_for_upgrade(request, "This WebSocket needs version 13.\n");
    else if (!admits_origin(service))
        *answer = sley_web_text(request, 403, "This WebSocket does not admit that Origin.\n");
    else
        return false;
    return true;
}

/* ---- Serving the connection ---- */

static ssize_t upgrade(sley_web_request *request, const char *protocol, sley_stream **stream)
{
    char accept[WS_ACCEPT_LENGTH + 1];
    sley__ws_key_accept(accept, only_header(request, "Sec-WebSocket-Key"));
    int error = sley_web_set_header(request, "Sec-WebSocket-Accept", accept);
    if (error == 0 && protocol)
        error = sley_web_set_header(request, "Sec-WebSocket-Protocol", protocol);
    return error < 0 ? error : sley_await(sley_web_upgrade(request, "websocket", stream));
}

static ssize_t call_function(void *arg)
{
    const ws_service *service = arg;
    return service->fn(service->ws, service->arg);
}

static void on_draining(ssize_t result, void *ws)
{
    if (result == 0)
        sley__ws_close_after_replies(ws, SLEY_WS_GOING_AWAY);
}

static int code_after(ssize_t result)
{
    if (sley_cancelled() || (result >= 0 && sley_is_draining()))
        return SLEY_WS_GOING_AWAY;
    return result < 0 ? SLEY_WS_INTERNAL_ERROR : SLEY_WS_NORMAL;
}

static ssize_t converse(ws_service *service)
{
    sley_ws *ws = service->ws;
    ssize_t result = -ENOMEM;
    sley_future *draining = sley_spawn(sley_then(sley_draining(), on_draining, ws));
    if (!sley_future_done(draining, &result) || result == 0)
        result = sley_await(sley_scope(sley_task(call_function, service)));
    (void)sley_future_stop(draining);
    sley_future_release(draining);

    sley__ws_abandon(ws, code_after(result));
    (void)sley_await(sley_ws_ended(ws));
    sley__ws_end(ws, -ECONNABORTED);
    sley__ws_unref(ws);
    return result;
}

static ssize_t serve(void *arg)
{
    ws_service *service = arg;
    ws_limits limits;
    if (!service->request || !service->fn || !sley__ws_limits_read(&limits, &service->options)) {
        sley_log("sley_ws_serve needs a request, a function, and no negative time in its options");
        return -EINVAL;
    }
    sley_op *refusal;
    if (refuses(service, &refusal))
        return sley_await(refusal);
    sley_stream *stream = NULL;
    const char *protocol = choose_protocol(service);
    ssize_t result = upgrade(service->request, protocol, &stream);
    if (result == -EPROTO)
        return sley_await(
            sley_web_text(service->request, 400,
                          "A WebSocket handshake has Connection: Upgrade, and no body.\n"));
    if (result < 0)
        return result;
    service->ws = sley__ws_open(stream, false, protocol, &limits);
    return service->ws ? converse(service) : -ENOMEM;
}

sley_op *sley_ws_serve(sley_web_request *request, sley_ws_fn *fn, void *arg,
                       const sley_ws_options *options)
{
    ws_service service = {.request = request, .fn = fn, .arg = arg};
    if (options)
        service.options = *options;
    return sley_named("ws_serve", sley_task_copy(serve, &service, sizeof service));
}
