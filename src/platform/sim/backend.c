/* The simulated back end: it polls the world's sockets, and sleeps as a simulated thread. */
#include "platform/io/backend.h"

#include "platform/sim/world.h"

#include <errno.h>
#include <stdlib.h>

/* A tick takes up to TICK nanoseconds, so that time passes for a loop that is never idle. While the
 * loop stays busy that rises to LONGEST_TICK, so that simulated seconds are soon over. */
enum { TICK = 2000, LONGEST_TICK = 200000 };

typedef struct simulator {
    sley__backend base;
    sley__list sends, due;
    uint64_t busy_ticks; /* Since it last slept. */
    int wall_timer_fd;   /* Negative until it is needed. */
    sley__world *world;
    atomic_bool woken;
    _Atomic uint32_t news; /* Its thread sleeps on this. Counts wakes and due requests. */
} simulator;

static simulator *simulator_of(sley__backend *backend)
{
    return sley__container_of(backend, simulator, base);
}

static sley__request *take_first(sley__list *list)
{
    sley__link *link = sley__list_pop(list);
    return link ? sley__container_of(link, sley__request, link) : NULL;
}

/* ---- Requests ---- */

static int simulator_receive(sley__backend *backend, sley__request *request)
{
    if (!sley__sim_owns(request->fd))
        return sley__sim_refuse("waiting for a real descriptor");
    sley__list *requests = sley__sim_requests(request->fd);
    if (!requests)
        return -EBADF;
    request->data = simulator_of(backend); /* Only a send has data of its own. */
    sley__list_push(requests, &request->link);
    sley__sim_mark_changed(request->fd);
    return 0;
}

static int simulator_poll(sley__backend *backend, sley__request *request, bool would_block)
{
    (void)would_block;
    return simulator_receive(backend, request);
}

static void simulator_send(sley__backend *backend, sley__request *request)
{
    sley__list_push(&simulator_of(backend)->sends, &request->link);
}

static int simulator_wall_timer(sley__backend *backend, sley__request *request, sley_ns utc,
                                sley__done_fn *done)
{
    int *fd = &simulator_of(backend)->wall_timer_fd;
    if (*fd < 0)
        *fd = sley__sim_wall_timer_open();
    if (*fd < 0)
        return *fd;
    sley__sim_wall_timer_set(*fd, utc);
    if (sley__request_active(request))
        return 0;
    return sley__backend_poll(backend, request, *fd, POLLIN, done);
}

static void simulator_pause(sley__backend *backend, sley__request *request)
{
    (void)backend;
    sley__sim_mark_changed(request->fd);
}

static void simulator_cancel(sley__backend *backend, sley__request *request)
{
    sley__list *list = request->due ? &simulator_of(backend)->due : sley__sim_requests(request->fd);
    sley__list_remove(list, &request->link);
}

static void simulator_release(sley__backend *backend, int fd) { (void)backend, (void)fd; }

/* ---- Waiting ---- */

static int ready_events(const sley__request *request)
{
    if (request->kind == SLEY__REQUEST_POLL)
        return sley__sim_events(request->fd, request->events);
    return request->pausing ? POLLIN : sley__sim_events(request->fd, POLLIN);
}

/* The seed decides in which order they are served. */
void sley__sim_find_due(void)
{
    for (int fd; (fd = sley__sim_take_changed()) >= 0;) {
        sley__list *requests = sley__sim_requests(fd), waiting = sley__list_take(requests);
        for (sley__request *request; (request = take_first(&waiting));) {
            int events = ready_events(request);
            if (!events) {
                sley__list_push(requests, &request->link);
                continue;
            }
            simulator *s = (simulator *)request->data;
            s->news++;
            request->events = (uint16_t)events;
            request->due = true;
            if (sley_sim_random(2))
                sley__list_push_front(&s->due, &request->link);
            else
                sley__list_push(&s->due, &request->link);
        }
    }
}

static void receive_once(simulator *s, sley__request *request)
{
    ssize_t size = request->pausing
                       ? -EAGAIN
                       : sley__sim_recv(request->fd, s->base.scratch, SLEY__SCRATCH_SIZE);
    if (size <= 0 && (size != -EAGAIN || request->pausing)) {
        sley__request_end(&s->base, request, size);
        return;
    }
    (void)simulator_receive(&s->base, request);
    if (size > 0)
        request->done(request, size, s->base.scratch);
}

static void simulator_wake(sley__backend *backend)
{
    simulator *s = simulator_of(backend);
    s->woken = true;
    s->news++;
    if (sley__sim != s->world)
        sley__sim_wake_from_outside(&s->world->scheduler);
}

static void sleep_until(simulator *s, sley_ns deadline)
{
    uint32_t seen = s->news;
    if (!sley__list_empty(&s->due) || sley__sim_now() >= deadline ||
        atomic_exchange(&s->woken, false))
        return;
    s->busy_ticks = 0;
    s->world->scheduler.report_deadlock = s->base.report_deadlock;
    sley__sim_wait(&s->news, seen, deadline);
    s->woken = false;
}

static void simulator_submit(sley__backend *backend)
{
    (void)sley__backend_make_sends(backend, &simulator_of(backend)->sends);
}

static void simulator_wait(sley__backend *backend, sley_ns deadline)
{
    simulator *s = simulator_of(backend);
    bool may_sleep = sley__backend_make_sends(backend, &s->sends);
    s->busy_ticks += TICK + s->busy_ticks < LONGEST_TICK;
    sley__sim_pass(1 + (sley_ns)sley_sim_random(TICK + s->busy_ticks));
    (void)sley__sim_preempt();
    sley__sim_find_due();
    if (may_sleep)
        sleep_until(s, deadline);
    for (sley__request *request; (request = take_first(&s->due));) {
        request->due = false;
        if (request->kind == SLEY__REQUEST_RECEIVE)
            receive_once(s, request);
        else
            sley__request_end(backend, request, request->events);
    }
}

static int simulator_open_notifier(sley__backend *backend, struct sley__notifier **out)
{
    (void)backend, (void)out;
    return sley__sim_refuse("another main loop");
}

/* ---- Opening and closing ---- */

static void simulator_close(sley__backend *backend)
{
    simulator *s = simulator_of(backend);
    if (s->wall_timer_fd >= 0)
        sley__sim_close(s->wall_timer_fd);
    sley__backend_deinit(backend);
    free(s);
}

/* A world has only this back end, so the name does not matter. */
static int simulator_open(sley__backend **out, const char *name)
{
    static const sley__backend_class cls = {
        .name = "sim",
        .close = simulator_close,
        .poll = simulator_poll,
        .receive = simulator_receive,
        .send = simulator_send,
        .wall_timer = simulator_wall_timer,
        .pause = simulator_pause,
        .cancel = simulator_cancel,
        .release = simulator_release,
        .submit = simulator_submit,
        .wait = simulator_wait,
        .wake = simulator_wake,
        .open_notifier = simulator_open_notifier,
    };
    (void)name;
    simulator *s = calloc(1, sizeof *s);
    if (!s)
        return -ENOMEM;
    s->wall_timer_fd = -1;
    s->world = sley__sim;
    int status = sley__backend_init(&s->base, &cls);
    s->base.requests = 1; /* Always busy, so that every tick and every sleep comes here. */
    if (status < 0)
        simulator_close(&s->base);
    else
        *out = &s->base;
    return status;
}

const sley__backends sley__sim_backends = {.open = simulator_open};
