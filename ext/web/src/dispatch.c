/* Finds the route and the wrappers of a request, and calls them. */
#include "router.h"

/* ---- Matching. A path is split where the client wrote a slash, so "%2F" stays inside its segment.
 * Segments are compared in their decoded form. ---- */

typedef struct search {
    sley_web_request *req;
    sley__web_field *values; /* Of the parameters so far, in the decoded path. */
    size_t count;
    /* If set, no route is taken, and the methods of all that match are listed here. */
    char *allowed;
} search;

enum { ALLOW_CAPACITY = 256 };

static void allow(char *list, const char *method)
{
    size_t used = strlen(list);
    if (!sley__web_list_has(list, method) && used + strlen(method) + 2 < ALLOW_CAPACITY)
        (void)snprintf(list + used, ALLOW_CAPACITY - used, "%s%s", used ? ", " : "", method);
}

static const sley__web_route *route_at(const sley__web_node *node, const search *s)
{
    const char *method = s->req->method;
    const sley__web_route *second_best = NULL;
    for (const sley__web_route *route = node->routes; route; route = route->next) {
        if (!s->allowed && strcmp(route->method, method) == 0)
            return route;
        bool is_get = strcmp(route->method, "GET") == 0;
        if (s->allowed) {
            allow(s->allowed, route->method);
            if (is_get)
                allow(s->allowed, "HEAD");
        } else if (is_get ? strcmp(method, "HEAD") == 0 : !*route->method && !second_best) {
            second_best = route;
        }
    }
    return second_best;
}

static void add_value(search *s, const char *text, size_t size)
{
    s->values[s->count++] = (sley__web_field){.value = text, .value_size = (uint32_t)size};
}

/* `raw` and `path` are at the same slash, or at their ends. It recurses as deep as the tree is. */
static const sley__web_route *find(const sley__web_node *node, search *s, const char *raw,
                                   const char *path)
{
    if (*raw == '\0')
        return route_at(node, s);
    size_t size = 0, count = s->count, unused;
    for (raw++, path++; *raw != '/' && *raw != '\0'; size++)
        raw += *raw == '%' ? 3 : 1;

    const sley__web_node *literal = sley__web_find_literal(node, path, size, &unused);
    const sley__web_route *route = literal ? find(literal, s, raw, path + size) : NULL;
    if (!route && node->segment && size != 0) {
        add_value(s, path, size);
        if (!(route = find(node->segment, s, raw, path + size)))
            s->count = count;
    }
    if (!route && node->rest && (route = route_at(node->rest, s)))
        add_value(s, path, strlen(path));
    return route;
}

static bool keep_params(sley_web_request *req, const sley__web_route *route, const search *s)
{
    sley__web_field *params = sley_web_alloc(req, s->count * sizeof *params);
    if (!params)
        return false;
    for (size_t i = 0; i < s->count; i++) {
        params[i].name = route->names[i];
        params[i].value = sley__web_keep(req, s->values[i].value, s->values[i].value_size);
        if (!params[i].value)
            return false;
        req->ends_in_param = s->values[i].value[s->values[i].value_size] == '\0';
    }
    req->params = params;
    req->param_count = s->count;
    return true;
}

const char *sley_web_param(sley_web_request *req, const char *name)
{
    for (size_t i = 0; name && i < req->param_count; i++)
        if (strcmp(req->params[i].name, name) == 0)
            return req->params[i].value;
    return NULL;
}

/* The handler of a request that has no route. */
static ssize_t answer_unrouted(sley_web_request *req, void *arg)
{
    const sley_web_router *router = arg;
    if (req->path[0] != '/') /* "OPTIONS *" asks only whether the server is there. */
        return sley_await(sley_web_respond(req, 204, NULL, NULL, 0));
    sley__web_field values[SLEY__WEB_MOST_SEGMENTS];
    char allowed[ALLOW_CAPACITY] = "";
    (void)find(&router->root, &(search){req, values, 0, allowed}, req->target, req->path);
    int status = allowed[0] ? sley_web_set_header(req, "Allow", allowed) : 0;
    return status < 0 ? status : sley_await(sley_web_text(req, allowed[0] ? 405 : 404, NULL));
}

/* ---- Wrappers ---- */

/* What is left to call. It is in the request's memory, since a wrapper may start sley_web_next()
 * and return. */
typedef struct sley__web_routing {
    const sley__web_wrapper *wrappers;
    sley_web_handler *handler;
    void *arg;
} routing;

/* Here "%2F" and "//" count as one slash, since a handler of files may read them so. A login then
 * covers every spelling of its path. */
static bool covers(const char *prefix, const char *path)
{
    for (;;) {
        prefix += strspn(prefix, "/");
        path += strspn(path, "/");
        size_t size = strcspn(prefix, "/");
        if (size == 0)
            return true;
        if (strncmp(prefix, path, size) != 0 || (path[size] != '/' && path[size] != '\0'))
            return false;
        prefix += size;
        path += size;
    }
}

static ssize_t call_next(sley_web_request *req, const routing *left)
{
    const sley__web_wrapper *wrapper = left->wrappers;
    while (wrapper && !covers(wrapper->path, req->path))
        wrapper = wrapper->next;
    routing *outer = req->routing, *inner = NULL;
    if (wrapper) {
        if (!(inner = sley_web_alloc(req, sizeof *inner)))
            return -ENOMEM;
        *inner = (routing){wrapper->next, left->handler, left->arg};
    }
    req->routing = inner;
    ssize_t result = wrapper ? wrapper->handler(req, wrapper->arg) : left->handler(req, left->arg);
    req->routing = outer;
    return result;
}

typedef struct continuation {
    sley_web_request *req;
    const routing *left;
} continuation;

static ssize_t web_next(void *arg)
{
    const continuation *c = arg;
    int status = sley__web_request_admit(c->req);
    if (status == 0 && !c->left) {
        sley_log("sley_web_next is for a wrapper: see sley_web_wrap");
        return -EINVAL;
    }
    return status < 0 ? status : call_next(c->req, c->left);
}

sley_op *sley_web_next(sley_web_request *req)
{
    continuation c = {req, req ? req->routing : NULL};
    return sley_scope(sley_task_copy(web_next, &c, sizeof c));
}

/* ---- Dispatching ---- */

/* The route that find() would try first: all literal, and for this very method. Most requests have
 * such a route, which needs no search. */
static const sley__web_route *find_literal_route(const sley__web_node *node,
                                                 const sley_web_request *req)
{
    const char *at = req->path;
    if (at != req->target)
        return NULL;
    for (size_t unused; node && *at == '/';) {
        const char *segment = ++at;
        while (*at != '/' && *at != '\0')
            at++;
        node = sley__web_find_literal(node, segment, (size_t)(at - segment), &unused);
    }
    const sley__web_route *route = node ? node->routes : NULL;
    while (route && strcmp(route->method, req->method) != 0)
        route = route->next;
    return route;
}

/* Not inlined, so that the handler's stack does not hold the search. */
__attribute__((noinline)) static int search_routes(routing *out, sley_web_request *req,
                                                   const sley_web_router *router)
{
    sley__web_field values[SLEY__WEB_MOST_SEGMENTS];
    search s = {req, values, 0, NULL};
    const sley__web_route *route =
        req->path[0] == '/' ? find(&router->root, &s, req->target, req->path) : NULL;
    *out = route ? (routing){router->wrappers, route->handler, route->arg}
                 : (routing){router->wrappers, answer_unrouted, (void *)router};
    return !route || s.count == 0 || keep_params(req, route, &s) ? 0 : -ENOMEM;
}

ssize_t sley_web_dispatch(sley_web_request *req, void *router)
{
    const sley_web_router *self = router;
    int status = sley__web_router_failure(self);
    if (status < 0)
        return status;
    const sley__web_route *route = find_literal_route(&self->root, req);
    if (route && !self->wrappers && !req->routing)
        return route->handler(req, route->arg);
    routing chosen;
    if (route)
        chosen = (routing){self->wrappers, route->handler, route->arg};
    else
        status = search_routes(&chosen, req, self);
    return status < 0 ? status : call_next(req, &chosen);
}
