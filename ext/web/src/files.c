/* Answers a request with a file. */
#include "date.h"
#include "folder.h"
#include "media_type.h"
#include "request.h"
#include "validators.h"

#include <sley/web_browser.h>
#include <sley/web_files.h>

#include <inttypes.h>

static bool only_reads(const sley_web_request *req)
{
    return strcmp(req->method, "GET") == 0 || strcmp(req->method, "HEAD") == 0;
}

/* ---- The op ---- */

static int set_validators(sley_web_request *req, const sley__web_validators *v)
{
    char date[SLEY__WEB_DATE_TEXT];
    sley__web_date_format(date, v->modified);
    int result = sley_web_set_header(req, "ETag", v->etag);
    return result < 0 ? result : sley_web_set_header(req, "Last-Modified", date);
}

static int set_range(sley_web_request *req, int status, sley__web_range range, uint64_t total)
{
    char text[80];
    if (status == 206)
        (void)snprintf(text, sizeof text, "bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64, range.offset,
                       range.offset + range.size - 1, total);
    else if (status == 416)
        (void)snprintf(text, sizeof text, "bytes */%" PRIu64, total);
    else
        return status == 200 ? sley_web_set_header(req, "Accept-Ranges", "bytes") : 0;
    return sley_web_set_header(req, "Content-Range", text);
}

static ssize_t respond_with(sley_web_request *req, sley__web_file *file, const char *type)
{
    sley__web_validators v = sley__web_validators_of(file->size, file->modified);
    sley__web_range range = {0, file->size};
    int status = only_reads(req) ? sley__web_check_conditions(req, &v) : 200;
    if (status == 200 && strcmp(req->method, "GET") == 0)
        status = sley__web_range_parse(&range, sley__web_current_range(req, &v), file->size);

    ssize_t result = set_validators(req, &v);
    if (result < 0 || (result = set_range(req, status, range, file->size)) < 0)
        return result;
    if (status >= 300)
        return sley_await(sley_web_respond(req, status, NULL, NULL, 0));
    if (range.size == 0)
        return sley_await(sley_web_respond(req, status, type, NULL, 0));
    result = sley_await(sley_web_begin(req, status, type, range.size));
    if (result < 0 || !req->response.has_body)
        return result;
    int64_t sent = sley__web_file_send(file, req, range);
    return sent < 0 ? (ssize_t)sent : (uint64_t)sent < range.size ? -ENODATA : 0;
}

typedef struct sending {
    sley_web_request *req;
    const char *folder, *name, *type;
} sending;

static ssize_t web_send_file(void *arg)
{
    const sending *s = arg;
    sley__web_file file;
    ssize_t result = sley__web_request_admit(s->req);
    if (result == 0 && (!s->folder || !s->name)) {
        sley_log("sley_web_send_file needs a folder and a name");
        return -EINVAL;
    }
    if (result < 0 || (result = sley__web_file_open(&file, s->req, s->folder, s->name)) < 0)
        return result;
    /* A Content-Type that the handler has set goes before the name's. */
    bool has_type = s->type || s->req->response.type;
    result = respond_with(s->req, &file, has_type ? s->type : sley__web_media_type(s->name));
    sley__web_file_close(&file);
    return result;
}

sley_op *sley_web_send_file(sley_web_request *req, const char *folder, const char *name,
                            const char *type)
{
    return sley_task_copy(web_send_file, &(sending){req, folder, name, type}, sizeof(sending));
}

/* ---- The handler ---- */

/* Joins strings, up to a NULL, in the request's memory. */
static char *join(sley_web_request *req, const char *const parts[])
{
    size_t size = 0;
    for (size_t i = 0; parts[i]; i++)
        size += strlen(parts[i]);
    char *text = sley_web_alloc(req, size + 1);
    for (size_t i = 0, at = 0; text && parts[i]; at += strlen(parts[i++]))
        memcpy(text + at, parts[i], strlen(parts[i]) + 1);
    return text;
}

/* The URL is relative, so it leads to no other site, and holds behind a proxy that adds a prefix.
 */
static ssize_t redirect_into_folder(sley_web_request *req)
{
    const char *last = strrchr(sley_web_raw_path(req), '/'), *query = req->raw_query;
    const char *url = join(req, (const char *[]){".", last, *query ? "/?" : "/", query, NULL});
    return url ? sley_await(sley_web_redirect(req, 301, url)) : -ENOMEM;
}

ssize_t sley_web_files(sley_web_request *req, void *folder)
{
    if (!only_reads(req)) {
        int result = sley_web_set_header(req, "Allow", "GET, HEAD");
        return result < 0 ? result : sley_await(sley_web_text(req, 405, NULL));
    }
    bool from_param = req->param_count != 0 && req->ends_in_param;
    const char *name = from_param ? req->params[req->param_count - 1].value : req->path + 1;
    bool wants_index = req->path[strlen(req->path) - 1] == '/';
    if (wants_index && !(name = join(req, (const char *[]){name, "index.html", NULL})))
        return -ENOMEM;

    ssize_t result = sley_await(sley_web_send_file(req, folder, name, NULL));
    if (sley_web_responded(req))
        return result;
    if (result == -EISDIR && !wants_index)
        return redirect_into_folder(req);
    if (result == -ENOENT || result == -EISDIR || result == -EACCES)
        return sley_await(sley_web_text(req, result == -EACCES ? 403 : 404, NULL));
    return result;
}
