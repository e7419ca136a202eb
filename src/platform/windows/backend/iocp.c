/* The iocp back end: learns through a completion port what is ready, and then makes calls that do
 * not block. Input and connections stay in the kernel until then, so cancelling loses nothing. */
#include "platform/io/clock.h"
#include "platform/io/counters.h"
#include "platform/io/quiet.h"
#include "platform/windows/backend/handle_waits.h"
#include "platform/windows/backend/socket_polls.h"
#include "platform/windows/host/error.h"
#include "platform/windows/io/file_time.h"
#include "platform/windows/io/pipe_end.h"
#include "platform/windows/io/socket.h"
#include "platform/windows/io/table.h"

#include <sley/library.h>

#include <stdlib.h>

enum { BATCH = 256 };

typedef struct iocp {
    sley__backend base;
    HANDLE port;
    sley__readiness requests;
    sley__socket_polls sockets;
    sley__handle_waits handles;
    sley__list sends;
    sley__quiet quiet;
    /* A port's own timeout counts ticks of 15.6 ms, and may end early. So a timer ends sleeps. */
    HANDLE timer;
    PTP_WAIT timer_waker;
    sley_ns timer_deadline;          /* SLEY_FOREVER unless a packet from the timer is to come. */
    HANDLE wall_timer;               /* NULL until it is needed. */
    OVERLAPPED_ENTRY packets[BATCH]; /* Too large for a small stack. */
} iocp;

static iocp *iocp_of(sley__backend *backend) { return (iocp *)backend; }

/* ---- Requests ---- */

static int iocp_poll(sley__backend *backend, sley__request *request, bool would_block)
{
    (void)would_block;
    iocp *self = iocp_of(backend);
    sley__quiet_end(&self->quiet);
    if (request->events == SLEY__POLL_SIGNALLED || sley__is_pipe_end(request->fd))
        return sley__handle_waits_add(&self->handles, request);
    int status = sley__socket_polls_add(&self->sockets, request);
    if (status == 0 || status == -ENOMEM || sley__is_socket(request->fd))
        return status;
    return sley__fd_is_open(request->fd) ? sley__lacks("waiting for a handle that is no socket")
                                         : -EBADF;
}

static int iocp_receive(sley__backend *backend, sley__request *request)
{
    sley__quiet_end(&iocp_of(backend)->quiet);
    return sley__socket_polls_add(&iocp_of(backend)->sockets, request);
}

static void iocp_send(sley__backend *backend, sley__request *request)
{
    sley__quiet_end(&iocp_of(backend)->quiet);
    sley__list_push(&iocp_of(backend)->sends, &request->link);
}

static void iocp_pause(sley__backend *backend, sley__request *request)
{
    sley__readiness_make_due(&iocp_of(backend)->requests, request);
}

static void iocp_cancel(sley__backend *backend, sley__request *request)
{
    if (sley__waits_for_handle(request))
        sley__handle_waits_cancel(&iocp_of(backend)->handles, request);
    else
        sley__readiness_cancel(&iocp_of(backend)->requests, request);
}

static void iocp_release(sley__backend *backend, int fd)
{
    sley__socket_polls_release(&iocp_of(backend)->sockets, fd);
}

static void iocp_submit(sley__backend *backend)
{
    (void)sley__backend_make_sends(backend, &iocp_of(backend)->sends);
}

/* ---- Timers ---- */

/* Windows has had precise timers since version 1803 of Windows 10. */
static HANDLE create_timer(void)
{
    HANDLE timer =
        CreateWaitableTimerExW(NULL, NULL, CREATE_WAITABLE_TIMER_HIGH_RESOLUTION, TIMER_ALL_ACCESS);
    return timer ? timer : CreateWaitableTimerExW(NULL, NULL, 0, TIMER_ALL_ACCESS);
}

/* A negative time counts from now, and a positive one is on the wall clock. */
static void set_timer(HANDLE timer, int64_t time)
{
    sley__tls.counters.calls++;
    (void)SetWaitableTimer(timer, &(LARGE_INTEGER){.QuadPart = time}, 0, NULL, NULL, FALSE);
}

static void CALLBACK on_timer(PTP_CALLBACK_INSTANCE instance, void *port, PTP_WAIT waker,
                              TP_WAIT_RESULT result)
{
    (void)instance, (void)waker, (void)result;
    (void)PostQueuedCompletionStatus(port, 0, SLEY__PACKET_TIMER, NULL);
}

/* The timer is never moved to a later time: one early return is cheaper than many moves. */
static void wake_by(iocp *self, sley_ns deadline)
{
    if (deadline >= self->timer_deadline)
        return;
    sley_ns left = deadline - sley__clock_real();
    set_timer(self->timer, -((left > 0 ? left / SLEY__FILE_TIME_NS : 0) + 1));
    if (self->timer_deadline == SLEY_FOREVER)
        SetThreadpoolWait(self->timer_waker, self->timer, NULL);
    self->timer_deadline = deadline;
}

/* Windows moves a timer that is set to an absolute time when the clock is stepped. */
static int iocp_wall_timer(sley__backend *backend, sley__request *request, sley_ns utc,
                           sley__done_fn *done)
{
    iocp *self = iocp_of(backend);
    if (!self->wall_timer && !(self->wall_timer = CreateWaitableTimerW(NULL, TRUE, NULL)))
        return sley__last_error();
    set_timer(self->wall_timer, sley__file_time_of(utc) + 1);
    if (sley__request_active(request))
        return 0;
    return sley__backend_poll(backend, request, sley__fd_of(self->wall_timer), SLEY__POLL_SIGNALLED,
                              done);
}

/* ---- Waiting ---- */

/* Gives the number of packets, and tells in `*woken` if one was not a poll's. */
static ULONG take_packets(iocp *self, DWORD timeout_ms, bool *woken)
{
    ULONG count = 0;
    sley__tls.counters.calls++;
    if (!GetQueuedCompletionStatusEx(self->port, self->packets, BATCH, &count, timeout_ms, FALSE))
        return 0;
    for (const OVERLAPPED_ENTRY *packet = self->packets; packet < self->packets + count; packet++) {
        if (packet->lpCompletionKey == SLEY__PACKET_TIMER)
            self->timer_deadline = SLEY_FOREVER;
        if (packet->lpCompletionKey == SLEY__PACKET_POLL)
            sley__socket_polls_note(&self->sockets, packet);
        else
            *woken = true;
    }
    return count;
}

static bool iocp_due(sley__backend *backend)
{
    const iocp *self = iocp_of(backend);
    return !sley__list_empty(&self->requests.due) || !sley__list_empty(&self->sends);
}

/* Takes all the packets that there are. A socket that has reported is not polled again until the
 * next wait, so a flood cannot prolong this. */
static void collect(iocp *self, sley_ns deadline)
{
    bool woken = false;
    sley__socket_polls_update(&self->sockets);
    while (self->sockets.widening > 0)
        (void)take_packets(self, INFINITE, &woken);
    DWORD timeout_ms = 0;
    if (deadline > 0 && !woken && !iocp_due(&self->base) &&
        sley__list_empty(&self->sockets.changed)) {
        timeout_ms = sley__handle_waits_prepare_sleep(&self->handles);
        wake_by(self, deadline);
    }
    while (take_packets(self, timeout_ms, &woken) == BATCH)
        timeout_ms = 0;
    sley__handle_waits_check(&self->handles);
}

static void iocp_wait(sley__backend *backend, sley_ns deadline)
{
    iocp *self = iocp_of(backend);
    if (!sley__backend_make_sends(backend, &self->sends))
        deadline = 0;
    if (deadline <= 0 && !sley__backend_busy(backend))
        return;
    collect(self, deadline);
    size_t served = sley__readiness_serve(&self->requests, backend);
    sley__quiet_note_wait(&self->quiet, served == 0 && deadline <= 0);
}

static void iocp_wake(sley__backend *backend)
{
    sley__tls.counters.calls++;
    (void)PostQueuedCompletionStatus(iocp_of(backend)->port, 0, SLEY__PACKET_WAKE, NULL);
}

static bool iocp_is_quiet(sley__backend *backend)
{
    return sley__quiet_lasts(&iocp_of(backend)->quiet) && !iocp_due(backend);
}

static int iocp_open_notifier(sley__backend *backend, struct sley__notifier **out)
{
    (void)backend, (void)out;
    return sley__lacks("a descriptor for another main loop to poll");
}

/* ---- Opening and closing ---- */

static void iocp_close(sley__backend *backend)
{
    iocp *self = iocp_of(backend);
    sley__handle_waits_close(&self->handles);
    sley__socket_polls_abandon(&self->sockets);
    for (bool woken; self->sockets.under_way > 0;)
        (void)take_packets(self, INFINITE, &woken);
    sley__socket_polls_free(&self->sockets);
    free(self->requests.entries);
    if (self->timer_waker)
        sley__pool_wait_close(self->timer_waker);
    const HANDLE handles[] = {self->timer, self->wall_timer, self->port};
    for (size_t i = 0; i < ARRAYSIZE(handles); i++)
        if (handles[i])
            CloseHandle(handles[i]);
    sley__backend_deinit(backend);
    free(self);
}

static int open_handles(iocp *self)
{
    if (!(self->port = CreateIoCompletionPort(INVALID_HANDLE_VALUE, NULL, 0, 0)) ||
        !(self->timer = create_timer()))
        return sley__last_error();
    self->sockets = (sley__socket_polls){.port = self->port, .requests = &self->requests};
    self->handles = (sley__handle_waits){.port = self->port, .requests = &self->requests};
    self->timer_waker = CreateThreadpoolWait(on_timer, self->port, NULL);
    return self->timer_waker ? 0 : -ENOMEM;
}

static int open_iocp(sley__backend **out)
{
    static const sley__backend_class cls = {
        .name = "iocp",
        .close = iocp_close,
        .poll = iocp_poll,
        .receive = iocp_receive,
        .send = iocp_send,
        .wall_timer = iocp_wall_timer,
        .pause = iocp_pause,
        .cancel = iocp_cancel,
        .release = iocp_release,
        .submit = iocp_submit,
        .wait = iocp_wait,
        .wake = iocp_wake,
        .open_notifier = iocp_open_notifier,
        .due = iocp_due,
        .is_quiet = iocp_is_quiet,
    };
    iocp *self = calloc(1, sizeof *self);
    if (!self)
        return -ENOMEM;
    self->sockets.requests = &self->requests;
    self->timer_deadline = SLEY_FOREVER;
    int status = sley__backend_init(&self->base, &cls);
    if (status == 0)
        status = open_handles(self);
    if (status < 0)
        iocp_close(&self->base);
    else
        *out = &self->base;
    return status;
}

static int open_backend(sley__backend **out, const char *name)
{
    if (!name || sley__backend_name_is(name, "") || sley__backend_name_is(name, "iocp"))
        return open_iocp(out);
    if (sley__backend_name_is(name, "sim")) {
        sley_log("I/O on a loop that was opened outside the simulation cannot be simulated: leave "
                 "it out, or use the back end iocp");
        return -ENOTSUP;
    }
    sley_log("there is no back end \"%s\": choose iocp or sim", name);
    bool is_linux = sley__backend_name_is(name, "io_uring") || sley__backend_name_is(name, "epoll");
    return is_linux ? -ENOTSUP : -EINVAL;
}

const sley__backends sley__windows_backends = {.open = open_backend};
