/* What all back ends share: starting requests, and counting those that are active. */
#include "platform/io/backend.h"

#include "base/ascii.h"
#include "platform/io/socket.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

bool sley__backend_name_is(const char *text, const char *name)
{
    static const char spaces[] = " \t\r\n";
    if (!text)
        return false;
    const char *word = text + strspn(text, spaces);
    size_t length = strlen(name);
    return sley__starts_nocase(word, name) && word[length + strspn(word + length, spaces)] == '\0';
}

int sley__backend_init(sley__backend *backend, const sley__backend_class *cls)
{
    *backend = (sley__backend){.cls = cls, .scratch = malloc(SLEY__SCRATCH_SIZE)};
    return backend->scratch ? 0 : -ENOMEM;
}

void sley__backend_deinit(sley__backend *backend) { free(backend->scratch); }

int sley__backend_open_notifier(sley__backend *backend, struct sley__notifier **out)
{
    int status = backend->cls->open_notifier(backend, out);
    backend->requests += status == 0;
    return status;
}

static void note_work(sley__backend *backend)
{
    backend->news = NULL;
    if (sley__unlikely(backend->on_request))
        backend->on_request();
}

static void begin(sley__backend *backend, sley__request *request, sley__request_kind kind, int fd,
                  sley__done_fn *done)
{
    assert(!sley__request_active(request));
    *request = (sley__request){.kind = (uint8_t)kind, .fd = fd, .done = done};
    backend->requests++;
    note_work(backend);
}

static int undo_if_failed(sley__backend *backend, sley__request *request, int status)
{
    if (status < 0)
        sley__request_retire(backend, request);
    return status;
}

SLEY__INLINE int start_poll(sley__backend *backend, sley__request *request, int fd, int events,
                            bool would_block, sley__done_fn *done)
{
    if (fd < 0)
        return -EBADF;
    begin(backend, request, SLEY__REQUEST_POLL, fd, done);
    request->events = (uint16_t)events;
    return undo_if_failed(backend, request, backend->cls->poll(backend, request, would_block));
}

int sley__backend_poll(sley__backend *backend, sley__request *request, int fd, int events,
                       sley__done_fn *done)
{
    return start_poll(backend, request, fd, events, false, done);
}

int sley__backend_await_input(sley__backend *backend, sley__request *request, int fd,
                              bool would_block, sley__done_fn *done)
{
    return start_poll(backend, request, fd, POLLIN, would_block, done);
}

int sley__backend_receive(sley__backend *backend, sley__request *request, int fd,
                          sley__done_fn *done)
{
    begin(backend, request, SLEY__REQUEST_RECEIVE, fd, done);
    return undo_if_failed(backend, request, backend->cls->receive(backend, request));
}

void sley__backend_pause(sley__backend *backend, sley__request *request)
{
    if (request->kind != SLEY__REQUEST_RECEIVE || request->pausing)
        return;
    request->pausing = true;
    backend->cls->pause(backend, request);
    note_work(backend);
}

void sley__backend_send(sley__backend *backend, sley__request *request, int fd, const void *data,
                        uint32_t size, sley__done_fn *done)
{
    begin(backend, request, SLEY__REQUEST_SEND, fd, done);
    request->data = data;
    request->size = size;
    backend->cls->send(backend, request);
}

bool sley__backend_make_sends(sley__backend *backend, sley__list *sends)
{
    bool complete = true;
    while (!sley__list_empty(sends)) {
        sley__request *request = sley__container_of(sley__list_pop(sends), sley__request, link);
        ssize_t sent = sley__socket_send(request->fd, request->data, request->size);
        complete &= sent == (ssize_t)request->size;
        sley__request_end(backend, request, sent);
    }
    return complete;
}

void sley__backend_cancel(sley__backend *backend, sley__request *request)
{
    if (!sley__request_active(request))
        return;
    assert(request->kind != SLEY__REQUEST_SEND);
    backend->news = NULL;
    backend->cls->cancel(backend, request);
    sley__request_retire(backend, request);
}
