/* The epoll back end: sends with plain system calls, and sleeps in its epoll set. */
#include "platform/linux/backend/common.h"

#include "platform/io/descriptor.h"
#include "platform/io/quiet.h"

#include <stdlib.h>
#include <sys/timerfd.h>

typedef struct poller {
    sley__linux_backend common;
    int timer_fd; /* The timeout of epoll_wait is coarse, and subject to timer slack. */
    sley_ns timer_deadline;
    sley__list sends;
    sley__quiet quiet;
} poller;

static poller *poller_of(sley__backend *backend) { return (poller *)backend; }
static sley__epoll_set *set_of(sley__backend *backend) { return &poller_of(backend)->common.set; }

static int poller_poll(sley__backend *backend, sley__request *request, bool would_block)
{
    sley__quiet_end(&poller_of(backend)->quiet);
    return sley__epoll_set_poll(set_of(backend), request, would_block);
}

static int poller_receive(sley__backend *backend, sley__request *request)
{
    sley__quiet_end(&poller_of(backend)->quiet);
    return sley__epoll_set_receive(set_of(backend), request);
}

static void poller_send(sley__backend *backend, sley__request *request)
{
    sley__quiet_end(&poller_of(backend)->quiet);
    sley__list_push(&poller_of(backend)->sends, &request->link);
}

static void poller_pause(sley__backend *backend, sley__request *request)
{
    sley__epoll_set_pause(set_of(backend), request);
}

static void poller_cancel(sley__backend *backend, sley__request *request)
{
    sley__epoll_set_cancel(set_of(backend), request);
}

static void poller_release(sley__backend *backend, int fd)
{
    sley__epoll_set_release(set_of(backend), fd);
}

static void poller_submit(sley__backend *backend)
{
    (void)sley__backend_make_sends(backend, &poller_of(backend)->sends);
}

static size_t collect_and_serve(poller *p, bool block)
{
    if (sley__epoll_set_collect(&p->common.set, block, p->timer_fd))
        p->timer_deadline = SLEY_FOREVER;
    return sley__epoll_set_serve(&p->common.set);
}

/* Flattened, since every tick of a server comes here. */
__attribute__((flatten)) static void poller_wait(sley__backend *backend, sley_ns deadline)
{
    poller *p = poller_of(backend);
    sley__epoll_set *set = set_of(backend);
    bool sent_all = sley__list_empty(&p->sends) || sley__backend_make_sends(backend, &p->sends);
    bool block = sent_all && deadline > 0 && !sley__epoll_set_due(set);
    if (!block && !sley__backend_busy(backend))
        return;
    /* The timer is never moved to a later time: one early return is cheaper than many moves. */
    if (block && deadline < p->timer_deadline) {
        sley__timerfd_set(p->timer_fd, deadline);
        p->timer_deadline = deadline;
    }
    size_t served = collect_and_serve(p, block);
    /* Serving hundreds of sockets takes milliseconds. What arrives meanwhile joins this tick too,
     * or it would wait for the whole of a long one. */
    if (served >= SLEY__EPOLL_BATCH)
        (void)collect_and_serve(p, false);
    sley__quiet_note_wait(&p->quiet, served == 0 && !block);
}

static int poller_open_notifier(sley__backend *backend, struct sley__notifier **out)
{
    int status = sley__notifier_open(out, set_of(backend)->fd);
    return status < 0 ? status : 0;
}

static bool poller_due(sley__backend *backend)
{
    return sley__epoll_set_due(set_of(backend)) || !sley__list_empty(&poller_of(backend)->sends);
}

__attribute__((flatten)) static bool poller_is_quiet(sley__backend *backend)
{
    return sley__quiet_lasts(&poller_of(backend)->quiet) && !poller_due(backend);
}

static void poller_close(sley__backend *backend)
{
    poller *p = poller_of(backend);
    sley__close_if_open(p->timer_fd);
    sley__linux_backend_deinit(&p->common);
    free(p);
}

int sley__epoll_open(sley__backend **out)
{
    static const sley__backend_class cls = {
        .name = "epoll",
        .close = poller_close,
        .poll = poller_poll,
        .receive = poller_receive,
        .send = poller_send,
        .wall_timer = sley__linux_wall_timer,
        .pause = poller_pause,
        .cancel = poller_cancel,
        .release = poller_release,
        .submit = poller_submit,
        .wait = poller_wait,
        .wake = sley__linux_wake,
        .open_notifier = poller_open_notifier,
        .due = poller_due,
        .is_quiet = poller_is_quiet,
    };
    poller *p = calloc(1, sizeof *p);
    if (!p)
        return -ENOMEM;
    int status = sley__linux_backend_init(&p->common, &cls);
    p->timer_fd = sley__fd_own(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
    p->timer_deadline = SLEY_FOREVER;
    if (status == 0)
        status =
            p->timer_fd < 0 ? p->timer_fd : sley__epoll_set_add_waker(&p->common.set, p->timer_fd);
    if (status == 0)
        status = sley__epoll_set_add_waker(&p->common.set, p->common.wake_fd);
    if (status < 0)
        poller_close(&p->common.base);
    else
        *out = &p->common.base;
    return status;
}
