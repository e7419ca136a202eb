/* Builds a router from the patterns of its routes and wrappers. */
#include "router.h"

#include <stdlib.h>

int sley_web_router_create(sley_web_router **out)
{
    *out = calloc(1, sizeof **out);
    return *out ? 0 : -ENOMEM;
}

static void free_below(sley__web_node *node);

static void free_node(sley__web_node *node)
{
    if (node)
        free_below(node);
    free(node);
}

static void free_below(sley__web_node *node)
{
    for (size_t i = 0; i < node->literal_count; i++)
        free_node(node->literals[i]);
    free(node->literals);
    free_node(node->segment);
    free_node(node->rest);
    for (sley__web_route *route; (route = node->routes);) {
        node->routes = route->next;
        free(route);
    }
}

void sley_web_router_destroy(sley_web_router *router)
{
    if (!router)
        return;
    free_below(&router->root);
    for (sley__web_wrapper *wrapper; (wrapper = router->wrappers);) {
        router->wrappers = wrapper->next;
        free(wrapper);
    }
    free(router);
}

int sley__web_router_failure(const sley_web_router *router)
{
    return router ? router->failure : -EINVAL;
}

/* A router that lacks a route or a login must not serve as if it were whole. */
static int refuse(sley_web_router *router, const char *pattern, int error, const char *why)
{
    sley_log("\"%.200s\" was not added to the router: %s", pattern ? pattern : "",
             why ? why : sley_strerror(error));
    if (router && router->failure == 0)
        router->failure = error;
    return error;
}

/* ---- Routes ---- */

typedef struct segment {
    enum { LITERAL, ONE, REST } kind;
    const char *text; /* Or the parameter's name. */
    size_t size;
} segment;

typedef struct parts {
    segment method, segments[SLEY__WEB_MOST_SEGMENTS];
    size_t count, names;
} parts;

static bool is_named_earlier(const parts *p, const segment *s)
{
    for (const segment *other = p->segments; other < s; other++)
        if (other->kind != LITERAL && other->size == s->size &&
            memcmp(other->text, s->text, s->size) == 0)
            return true;
    return false;
}

/* These two give NULL, or what is wrong. */
static const char *parse_segment(parts *p, const char *text, size_t size)
{
    segment *s = &p->segments[p->count++];
    *s = (segment){LITERAL, text, size};
    if (strcspn(text, "{}?") >= size)
        return text[0] == ':' || (text[0] == '*' && size == 1)
                   ? "a parameter is written {name}, and the rest of a path {name...}"
                   : NULL;
    size_t name_size = strcspn(text + 1, "{}?./");
    bool rest = strncmp(text + 1 + name_size, "...}", 4) == 0;
    if (text[0] != '{' || text[size - 1] != '}' || name_size == 0 ||
        size != name_size + (rest ? 5 : 2))
        return "a segment is literal, {name} or {name...}, and a pattern has no query";
    *s = (segment){rest ? REST : ONE, text + 1, name_size};
    p->names++;
    if (rest && text[size] != '\0')
        return "{name...} comes last";
    return is_named_earlier(p, s) ? "two parameters have one name" : NULL;
}

static const char *parse_pattern(parts *p, const char *text)
{
    *p = (parts){.method = {LITERAL, text, sley__web_token_size(text)}};
    const char *at = text + p->method.size;
    size_t spaces = strspn(at, " ");
    if (at[spaces] != '/' || (spaces == 0) != (p->method.size == 0))
        return "a pattern looks like \"GET /users/{id}\", or like \"/users\"";
    for (size_t i = 0; i < p->method.size; i++)
        if (text[i] >= 'a' && text[i] <= 'z')
            return "a method is written in capitals";
    const char *why = NULL;
    for (at += spaces; *at && !why;) {
        if (p->count == SLEY__WEB_MOST_SEGMENTS)
            return "it has over 32 segments";
        size_t size = strcspn(++at, "/");
        why = parse_segment(p, at, size);
        at += size;
    }
    return why;
}

static sley__web_node *add_literal(sley__web_node *node, const segment *s)
{
    size_t place = 0, count = node->literal_count;
    sley__web_node *child = sley__web_find_literal(node, s->text, s->size, &place);
    if (child)
        return child;
    sley__web_node **literals = realloc(node->literals, (count + 1) * sizeof(sley__web_node *));
    if (!literals)
        return NULL;
    node->literals = literals;
    if (!(child = calloc(1, sizeof *child + s->size)))
        return NULL;
    child->text = memcpy(child + 1, s->text, s->size);
    child->size = s->size;
    memmove(literals + place + 1, literals + place, (count - place) * sizeof(sley__web_node *));
    node->literal_count++;
    return literals[place] = child;
}

static sley__web_node *add_child(sley__web_node *node, const segment *s)
{
    if (s->kind == LITERAL)
        return add_literal(node, s);
    sley__web_node **child = s->kind == ONE ? &node->segment : &node->rest;
    if (!*child)
        *child = calloc(1, sizeof **child);
    return *child;
}

/* `room` is zeroed. */
static const char *keep(char **room, const segment *s)
{
    const char *copy = memcpy(*room, s->text, s->size);
    *room += s->size + 1;
    return copy;
}

static sley__web_route *new_route(const parts *p, size_t text_size)
{
    sley__web_route *route = calloc(1, sizeof *route + p->names * sizeof(char *) + text_size + 1);
    if (!route)
        return NULL;
    char *room = (char *)(route->names + p->names);
    route->method = keep(&room, &p->method);
    for (size_t i = 0, named = 0; i < p->count; i++)
        if (p->segments[i].kind != LITERAL)
            route->names[named++] = keep(&room, &p->segments[i]);
    return route;
}

int sley_web_route(sley_web_router *router, const char *pattern, sley_web_handler *handler,
                   void *arg)
{
    parts p;
    if (!router || !pattern || !handler)
        return refuse(router, pattern, -EINVAL, "a route needs a router, a pattern and a handler");
    const char *why = parse_pattern(&p, pattern);
    if (why)
        return refuse(router, pattern, -EINVAL, why);
    sley__web_node *node = &router->root;
    for (size_t i = 0; node && i < p.count; i++)
        node = add_child(node, &p.segments[i]);
    sley__web_route *route = node ? new_route(&p, strlen(pattern)) : NULL;
    if (!route)
        return refuse(router, pattern, -ENOMEM, NULL);

    sley__web_route **last = &node->routes;
    for (; *last; last = &(*last)->next) {
        if (strcmp((*last)->method, route->method) == 0) {
            free(route);
            return refuse(router, pattern, -EEXIST, "an earlier route matches the same requests");
        }
    }
    route->handler = handler;
    route->arg = arg;
    *last = route;
    return 0;
}

/* ---- Wrappers ---- */

int sley_web_wrap(sley_web_router *router, const char *path, sley_web_handler *wrapper, void *arg)
{
    if (!router || !path || !wrapper)
        return refuse(router, path, -EINVAL, "a wrapper needs a router, a path and a handler");
    /* A path that was meant as a pattern would cover nothing, and leave a login off. */
    if (path[0] != '/' || strpbrk(path, "{}?*") || strstr(path, "/:"))
        return refuse(router, path, -EINVAL, "a wrapper's path is literal, such as \"/admin\"");
    size_t size = strlen(path) + 1;
    sley__web_wrapper *added = malloc(sizeof *added + size), **last = &router->wrappers;
    if (!added)
        return refuse(router, path, -ENOMEM, NULL);
    *added = (sley__web_wrapper){.handler = wrapper, .arg = arg};
    memcpy(added->path, path, size);
    while (*last)
        last = &(*last)->next;
    *last = added;
    return 0;
}
