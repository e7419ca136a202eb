/* A request's life, its memory, and what its head says. */
#include "request.h"

#include "url.h"

#include <stdalign.h>
#include <stdlib.h>

/* ---- Memory ---- */

struct sley__web_block {
    struct sley__web_block *next;
    max_align_t bytes[];
};

static void *alloc_block(sley__web_arena *arena, size_t size)
{
    enum { ROOM = 2000 };
    bool shared = size < ROOM / 2;
    struct sley__web_block *block =
        size > PTRDIFF_MAX - sizeof *block ? NULL : malloc(sizeof *block + (shared ? ROOM : size));
    if (!block)
        return NULL;
    block->next = arena->blocks;
    arena->blocks = block;
    if (shared) {
        arena->room = (char *)block->bytes + size;
        arena->left = ROOM - size;
    }
    return block->bytes;
}

void *sley_web_alloc(sley_web_request *req, size_t size)
{
    sley__web_arena *arena = &req->arena;
    size_t gap = -(uintptr_t)arena->room % alignof(max_align_t);
    if (size >= arena->left || gap > arena->left - size)
        return alloc_block(arena, size);
    char *start = arena->room + gap;
    arena->room = start + size;
    arena->left -= gap + size;
    return start;
}

char *sley__web_keep(sley_web_request *req, const char *text, size_t size)
{
    char *copy = sley_web_alloc(req, size + 1);
    if (copy) {
        memcpy(copy, text, size);
        copy[size] = '\0';
    }
    return copy;
}

/* ---- Life ---- */

void sley__web_request_init(sley_web_request *req, const sley__web_protocol *protocol,
                            const sley__web_site *site, sley_stream *stream, void *room,
                            size_t room_size)
{
    req->protocol = protocol;
    req->site = site;
    req->stream = stream;
    req->loop = sley_this_loop();
    req->param_count = 0;
    req->routing = NULL;
    req->arena = (sley__web_arena){.room = room, .left = room_size};
    req->body = (sley__web_body){.most = site->options.max_body};
    sley__web_response_clear(&req->response);
    req->response.close = false;
}

static ssize_t call_handler(sley_web_request *req)
{
    SLEY_SCOPE;
    return req->site->handler(req, req->site->arg);
}

ssize_t sley__web_request_run(sley_web_request *req)
{
    int status = sley__web_split_target(req);
    if (status != 0) {
        req->response.close = true;
        return sley__web_request_refuse(req, status);
    }
    ssize_t result = call_handler(req);
    return req->response.state == SLEY__WEB_WHOLE ? 0 : sley__web_response_finish(req, result);
}

void sley__web_request_release(sley_web_request *req)
{
    if (req->body.kept)
        free(req->body.kept);
    for (struct sley__web_block *block; (block = req->arena.blocks);) {
        req->arena.blocks = block->next;
        free(block);
    }
}

/* ---- The head ---- */

const char *sley_web_method(const sley_web_request *req) { return req->method; }
const char *sley_web_path(const sley_web_request *req) { return req->path; }
const char *sley_web_raw_path(const sley_web_request *req) { return req->target; }
const char *sley_web_raw_query(const sley_web_request *req) { return req->raw_query; }
const char *sley_web_host(const sley_web_request *req) { return req->host; }
int sley_web_version(const sley_web_request *req) { return req->version; }
const sley_stream *sley_web_stream(const sley_web_request *req) { return req->stream; }

const char *sley_web_header(const sley_web_request *req, const char *name)
{
    size_t size = name ? strlen(name) : 0;
    for (size_t i = 0; name && i < req->field_count; i++)
        if (req->fields[i].name_size == size && sley__text_starts_nocase(req->fields[i].name, name))
            return req->fields[i].value;
    return NULL;
}

const char *sley_web_header_at(const sley_web_request *req, size_t index, const char **name)
{
    bool exists = index < req->field_count;
    if (name)
        *name = exists ? req->fields[index].name : NULL;
    return exists ? req->fields[index].value : NULL;
}
