/* Reads a request's body, under its limits of size and time. */
#include "request.h"

#include <stdlib.h>

/* Each of these many bytes has `body_timeout` to arrive. */
enum { TIMED_BYTES = 64 * 1024 };

typedef struct reading {
    sley_web_request *req;
    void *target;
    size_t cap;
} reading;

static ssize_t read_from_protocol(void *arg)
{
    const reading *r = arg;
    return r->req->protocol->read(r->req, r->target, r->cap);
}

/* Gives 0, or the failure that every read yields. */
static int check_size(sley_web_request *req)
{
    sley__web_body *body = &req->body;
    uint64_t known = req->body_size == SLEY_WEB_UNKNOWN_SIZE ? body->received : req->body_size;
    if (body->error == 0 && known > body->most)
        body->error = -EMSGSIZE;
    return body->error;
}

static ssize_t receive(sley_web_request *req, void *buf, size_t cap)
{
    sley__web_body *body = &req->body;
    if (check_size(req) < 0 || body->ended || req->body_size == 0)
        return body->error;
    sley_ns start = sley_now();
    sley_op *read = sley_task_copy(read_from_protocol, &(reading){req, buf, cap}, sizeof(reading));
    ssize_t n = sley_await(sley_timeout(req->site->options.body_timeout - body->waited, read));
    body->waited += sley_now() - start;
    body->ended = n == 0;
    if (n < 0 && n != -ECANCELED && n != -ENOMEM)
        body->error = (int)n;
    if (n <= 0)
        return n;
    if (body->received % TIMED_BYTES + (size_t)n >= TIMED_BYTES)
        body->waited = 0;
    body->received += (size_t)n;
    return check_size(req) < 0 ? body->error : n;
}

/* Runs one of the reads below, which exclude each other. */
static ssize_t read_alone(const reading *r, ssize_t (*read)(const reading *r))
{
    int status = sley__web_request_admit(r->req);
    if (status < 0)
        return status;
    if (r->req->body.reading)
        return -EBUSY;
    r->req->body.reading = true;
    ssize_t result = sley_cancelled() ? -ECANCELED : read(r);
    r->req->body.reading = false;
    return result;
}

/* ---- Piece by piece ---- */

static ssize_t read_piece(const reading *r)
{
    sley__web_body *body = &r->req->body;
    if (!r->target || r->cap == 0)
        return -EINVAL;
    size_t left = body->kept_size - body->taken, size = left < r->cap ? left : r->cap;
    if (size == 0)
        return receive(r->req, r->target, r->cap);
    memcpy(r->target, body->kept + body->taken, size);
    body->taken += size;
    return (ssize_t)size;
}

static ssize_t web_read(void *arg) { return read_alone(arg, read_piece); }

sley_op *sley_web_read(sley_web_request *req, void *buf, size_t cap)
{
    return sley_task_copy(web_read, &(reading){req, buf, cap}, sizeof(reading));
}

/* ---- Whole ---- */

/* Memory follows what has arrived, so that a declared size alone takes little. The spare byte lets
 * a read find the end, and then holds the zero. */
static bool grow(sley_web_request *req)
{
    enum { FIRST = 16 * 1024 };
    sley__web_body *body = &req->body;
    uint64_t most = req->body_size < body->most ? req->body_size : body->most;
    uint64_t to_come = most - body->received;
    size_t step = body->capacity > FIRST ? body->capacity : FIRST;
    size_t capacity = body->kept_size + (to_come < step ? (size_t)to_come + 1 : step);
    char *kept = capacity <= PTRDIFF_MAX ? realloc(body->kept, capacity) : NULL;
    if (kept) {
        body->kept = kept;
        body->capacity = capacity;
    }
    return kept != NULL;
}

static ssize_t read_whole(const reading *r)
{
    sley__web_body *body = &r->req->body;
    if (!r->target)
        return -EINVAL;
    ssize_t n = check_size(r->req);
    for (bool more = n == 0; more; more = n > 0) {
        if (body->kept_size == body->capacity && !grow(r->req))
            return -ENOMEM;
        n = receive(r->req, body->kept + body->kept_size, body->capacity - body->kept_size);
        body->kept_size += n > 0 ? (size_t)n : 0;
    }
    if (n < 0)
        return n;
    body->kept[body->kept_size] = '\0';
    *(const char **)r->target = body->kept + body->taken;
    return (ssize_t)(body->kept_size - body->taken);
}

static ssize_t web_read_body(void *arg) { return read_alone(arg, read_whole); }

sley_op *sley_web_read_body(sley_web_request *req, const char **body)
{
    if (body)
        *body = NULL;
    return sley_task_copy(web_read_body, &(reading){req, (void *)body, 0}, sizeof(reading));
}

void sley_web_set_max_body(sley_web_request *req, uint64_t most) { req->body.most = most; }

/* Not inlined, so that other requests do not have its buffer on their stacks. */
__attribute__((noinline)) bool sley__web_body_skip(sley_web_request *req)
{
    char dropped[4096];
    ssize_t n;
    req->body.most = req->body.received + SLEY__WEB_MOST_SKIPPED;
    while ((n = receive(req, dropped, sizeof dropped)) > 0)
        continue;
    return n == 0;
}
