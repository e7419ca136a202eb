/* Chooses a back end, and keeps the books on requests for all of them. */
#include "platform/io/backend.h"

#include "base/ascii.h"
#include "platform/host/checkers.h"
#include "platform/io/counters.h"
#include "platform/io/socket.h"

#include <sley/library.h>

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* In order of preference. The class is NULL if it is not built in. */
static const struct {
    const char *name;
    const sley__backend_class *cls;
} choices[] = {
#ifdef SLEY_HAVE_URING
    {"io_uring", &sley__uring_class},
#else
    {"io_uring", NULL},
#endif
    {"epoll", &sley__epoll_class},
    {"sim", &sley__sim_class}, /* Only by name. */
};

enum { CHOICES = sizeof choices / sizeof choices[0] };

static const char spaces[] = " \t\r\n";

static bool is_named(const char *text, const char *name)
{
    const char *word = text + strspn(text, spaces);
    size_t length = strlen(name);
    return sley__starts_nocase(word, name) && word[length + strspn(word + length, spaces)] == '\0';
}

bool sley__backend_is_sim(const char *name) { return name && is_named(name, "sim"); }

/* Leaves `*out` NULL if no back end is demanded. */
static int find_class(const sley__backend_class **out, const char *name)
{
    *out = NULL;
    if (!name || is_named(name, ""))
        return 0;
    for (size_t i = 0; i < CHOICES; i++) {
        if (!is_named(name, choices[i].name))
            continue;
        *out = choices[i].cls;
        if (*out)
            return 0;
        sley_log("this build has no %s back end: build with liburing 2.3 or later, or use epoll",
                 choices[i].name);
        return -ENOTSUP;
    }
    sley_log("there is no back end \"%s\": choose io_uring, epoll or sim", name);
    return -EINVAL;
}

int sley__backend_open(sley__backend **out, const char *name)
{
    const sley__backend_class *demanded;
    int status = find_class(&demanded, name);
    *out = NULL;
    if (status < 0)
        return status;
    /* valgrind lets no other thread run while one waits in io_uring, and then heeds no signal. */
    if (sley__under_memcheck() && (!demanded || demanded == choices[0].cls)) {
        if (demanded)
            sley_log("valgrind cannot follow io_uring, so this loop uses epoll");
        demanded = &sley__epoll_class;
    }
    if (demanded)
        return demanded->open(out);
    for (size_t i = 0; i < CHOICES; i++) {
        if (!choices[i].cls || choices[i].cls == &sley__sim_class)
            continue;
        status = choices[i].cls->open(out);
        /* A shortage of descriptors passes, and should not decide the back end for good. */
        if (status == 0 || status == -EMFILE || status == -ENFILE)
            break;
    }
    return status;
}

void sley__backend_close(sley__backend *backend) { backend->cls->close(backend); }

int sley__backend_init(sley__backend *backend, const sley__backend_class *cls)
{
    int fd = sley__fd_own(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    *backend = (sley__backend){.cls = cls, .wake_fd = fd};
    if (fd < 0)
        return fd;
    backend->scratch = malloc(SLEY__SCRATCH_SIZE);
    return backend->scratch ? 0 : -ENOMEM;
}

void sley__backend_deinit(sley__backend *backend)
{
    if (backend->wake_fd >= 0)
        sley__fd_close(backend->wake_fd);
    free(backend->scratch);
}

/* Back ends watch the eventfd for edges and never read it: its 64-bit count cannot fill up. */
void sley__backend_wake(sley__backend *backend)
{
    sley__tls.counters.calls++;
    (void)eventfd_write(backend->wake_fd, 1);
}

int sley__backend_expose(sley__backend *backend, int bell_fd)
{
    int fd = backend->cls->expose(backend, bell_fd);
    backend->requests += fd >= 0;
    return fd;
}

static void tell_loop(const sley__backend *backend)
{
    if (sley__unlikely(backend->on_request))
        backend->on_request();
}

static void begin(sley__backend *backend, sley__request *request, sley__request_kind kind, int fd,
                  sley__done_fn *done)
{
    assert(!sley__request_active(request));
    *request = (sley__request){.kind = (uint8_t)kind, .fd = fd, .done = done};
    backend->requests++;
    tell_loop(backend);
}

static int undo_if_failed(sley__backend *backend, sley__request *request, int status)
{
    if (status < 0)
        sley__request_retire(backend, request);
    return status;
}

int sley__backend_poll(sley__backend *backend, sley__request *request, int fd, int events,
                       sley__done_fn *done)
{
    if (fd < 0)
        return -EBADF;
    begin(backend, request, SLEY__REQUEST_POLL, fd, done);
    request->events = (uint16_t)events;
    bool drained = events == (POLLIN | SLEY__POLL_DRAINED);
    return undo_if_failed(backend, request, backend->cls->poll(backend, request, drained));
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
    tell_loop(backend);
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

bool sley__backend_file(sley__backend *backend, sley__request *request,
                        struct sley__file_call *call, sley__done_fn *done)
{
    begin(backend, request, SLEY__REQUEST_FILE, -1, done);
    request->data = call;
    bool taken = backend->cls->file && backend->cls->file(backend, request);
    if (!taken)
        sley__request_retire(backend, request);
    return taken;
}

void sley__backend_cancel(sley__backend *backend, sley__request *request)
{
    if (!sley__request_active(request))
        return;
    assert(request->kind != SLEY__REQUEST_SEND && request->kind != SLEY__REQUEST_FILE);
    backend->cls->cancel(backend, request);
    sley__request_retire(backend, request);
}
